"""Workers that are killed, or frozen and resumed, beside others on the same store."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.ops.ledger import (
    ROUTES,
    Administrator,
    Audit,
    FleetKeeper,
    Ledger,
    Operator,
    over_and_over,
)
from tests.ops.relay import SWAPPED, relaying
from tests.ops.workers import stall_rescores, working
from tests.servers import wait_until

OFTEN = {"NEARWISE_SNAPSHOT_EVERY": 3}


@pytest.fixture
def store(database):
    return database.new_schema()


def test_racing_workers_are_killed_in_turn_while_clients_retry(store):
    with working(store, **OFTEN) as one, working(store, **OFTEN) as two:
        ledger = Ledger(one.http)
        with ledger.writing(one.http, two.http) as advance:
            for victim in (one, two, one, two):
                advance(15)
                victim.restart()
        one.restart()
        assert ledger.audit(one.http) == ledger.audit(two.http) == Audit()


def test_retries_count_once_through_renames_and_deletions(store):
    with working(store) as one, working(store) as two, working(None) as alone:
        for administrator in (Administrator(one.http, two.http), Administrator(alone.http)):
            administrator.take_turn()
            assert administrator.wrong == 0


def test_a_fleets_readings_count_once_and_its_faults_are_shared_through_a_kill(store):
    with working(store) as one, working(store) as two:
        keeper = FleetKeeper(one.http, two.http)
        with over_and_over(keeper.take_turn):
            wait_until(lambda: keeper.requests > 8, "some requests")
            one.restart()
        assert keeper.wrong_members() == 0


def test_a_rescore_outlasts_the_worker_that_began_it(store):
    with working(store) as first, working(store) as second:
        first.restart(stall_rescores)
        ledger = Ledger(first.http)
        operator = Operator(ledger, first.http, second.http)
        for _ in range(10):
            ledger.deliver(first.http, ledger.draft("monitors", 1000))
        operator.set_baseline()
        first.call("POST", "monitors/plant/rescore", {})
        wait_until(lambda: first.call("GET", "monitors/plant")["rescoring"]["done"], "a step")
        first.kill()
        assert operator.is_rescoring()
        assert operator.wrong_scores(second.http) == 0
        assert ledger.audit(second.http) == Audit()


@pytest.mark.parametrize("kind", ROUTES)
def test_a_worker_wakes_to_a_write_that_another_took_long_ago(store, kind):
    with working(store) as sleeper, working(store, **OFTEN) as other, ThreadPoolExecutor() as pool:
        ledger = Ledger(sleeper.http)
        write = ledger.draft(kind)
        with sleeper.frozen():
            late = pool.submit(ledger.offer, sleeper.http, write)
            ledger.deliver(other.http, write)
            for _ in range(10):  # The log is trimmed far past the sleeper's copy.
                ledger.deliver(other.http, ledger.draft(kind))
        assert late.result()
        ledger.deliver(sleeper.http, ledger.draft(kind))
        assert ledger.audit(sleeper.http) == ledger.audit(other.http) == Audit()


def test_a_worker_frozen_inside_a_commit_loses_its_lock_and_acknowledges_nothing(database):
    url, locked, frozen = database.new_schema(), threading.Event(), threading.Event()

    def hold():
        locked.set()
        frozen.wait()

    with (
        relaying(database.port) as relay,
        working(relay.url(url)) as sleeper,
        working(url) as other,
        ThreadPoolExecutor() as pool,
    ):
        ledger = Ledger(sleeper.http)
        write = ledger.draft("models")
        relay.before(SWAPPED, hold)
        late = pool.submit(ledger.offer, sleeper.http, write)
        wait_until(locked.is_set, "the lock")
        with sleeper.frozen():
            frozen.set()
            assert ledger.audit(other.http) == Audit()
            ledger.deliver(other.http, ledger.draft("models"))
        assert not late.result()
        assert ledger.audit(sleeper.http) == Audit()
        ledger.deliver(sleeper.http, write)
        assert ledger.audit(sleeper.http) == ledger.audit(other.http) == Audit()
