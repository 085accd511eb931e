"""Events and gauges as a second worker shows them, and what survives a restart."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest

from nearwise_service.monitors import events as stored_events
from tests.monitor.client import MonitorClient, at, iso
from tests.monitor.rig import biased, eventful, normal
from tests.ops.workers import working
from tests.servers import in_process

ROWS = eventful()[0]


@pytest.fixture(scope="module")
def store(database):
    return database.new_schema()


@pytest.fixture(scope="module")
def second_http(store):
    with in_process(store, snapshot_every=3) as client:
        yield client


@pytest.fixture
def other(monitor, second_http):
    """The same monitor, on another worker."""
    return MonitorClient(second_http, monitor.name)


def test_events_reach_the_clients_of_another_worker(watching, other):
    with other.events() as events, other.events(verdicts=False) as alarms:
        verdicts = watching.send(np.vstack([biased(20, 1), normal(30, seed=2)]))["verdicts"]
        acknowledged = watching("POST", "/alarms/1/acknowledge")
        received = list(islice(events, 54))
        assert [data for _, kind, data in received if kind == "verdict"] == verdicts
        opened, notice, closed, seen = (data for _, _, data in islice(alarms, 4))
    assert (opened["end"], notice["notice"], seen) == (None, "alarm", acknowledged)
    assert closed == acknowledged | {"acknowledged": False}


def test_a_stream_resumes_after_its_last_event_on_any_worker(alarmed, other):
    with alarmed.events("0") as events:
        whole = list(islice(events, 342))
    for cut in (0, 199, 200, 339):
        with other.events(whole[cut][0]) as events:
            assert list(islice(events, 341 - cut)) == whole[cut + 1 :]
    alarmed.send(biased(1, 1))
    with other.events(after=whole[-1][0]) as events:
        assert next(events)[2]["time"] == iso(340)


def test_a_listener_without_verdicts_has_an_id_to_resume_from_before_any_alarm(watching):
    with watching.http.stream("GET", f"{watching.url}/events?verdicts=false") as reply:
        ids = (line.removeprefix("id: ") for line in reply.iter_lines() if line.startswith("id:"))
        first = next(ids)
        watching.send(normal(5, seed=2))
        second = next(ids)
    assert [first.split("-")[1], second.split("-")[1]] == ["300", "305"]
    watching.send(biased(20, 1))
    for last_id in (first, second):
        with watching.events(last_id, verdicts=False) as events:
            _, kind, alarm = next(events)
        assert (kind, alarm["id"], alarm["end"]) == ("alarm", 1, None)


def test_old_events_are_dropped_and_a_client_that_missed_some_is_told(monitor, monkeypatch):
    monkeypatch.setattr(stored_events, "KEPT_EVENTS", 50)
    monkeypatch.setattr(stored_events, "TRIM_EVERY", 10)
    for _ in range(8):
        monitor.send(normal(25))
    with monitor.events("0") as events:
        assert [next(events)[1], next(events)[2]["time"]] == ["reset", iso(150)]
    with monitor.events("999") as events:
        assert next(events)[1] == "reset"


def test_a_stream_ends_with_its_monitor_and_starts_afresh_with_the_next(monitor, other):
    monitor.send(normal(5))
    with other.events("4") as events:
        last_id = next(events)[0]
        monitor("DELETE", status=204)
        assert list(events) == []
    monitor.send(normal(9), 100)
    with other.events(last_id) as events:
        assert [next(events)[1], next(events)[2]["time"]] == ["reset", iso(100)]


def test_gauges_come_from_the_store(alarmed, other):
    last, gauges = alarmed("GET")["last"], other.gauges()
    assert gauges.pop("reading_age_seconds") == pytest.approx(time.time() - at(339), abs=60)
    states = {"no_baseline": 0, "normal": 0, "drift": 0, "alarm": 1, "no_data": 0, "off": 0}
    assert gauges == states | {
        "score": last["score"],
        "limit": last["limit"],
        "severity": last["severity"],
        "shelved": 0,
        "period_seconds": 60,
        "missing_tags": 0,
        "alarms": 1,
        "notices": 1,
        "worsenings": 0,
        "outside_inputs": 0,
        "unacknowledged": 1,
        "unacknowledged_drift": 0,
    }
    alarmed("POST", "/alarms/1/acknowledge")
    alarmed("POST", "/readings", {"time": at(340), "values": {"a": 50}})
    gauges = other.gauges()
    assert (gauges["no_data"], gauges["missing_tags"], gauges["unacknowledged"]) == (1, 5, 0)
    assert "score" not in gauges
    alarmed("DELETE", status=204)
    assert other.gauges() == {}


def test_a_mark_and_an_acknowledgement_are_seen_through_another_worker(alarmed, other):
    other("GET")
    alarmed("POST", "/alarms/1/acknowledge")
    mark = alarmed("POST", "/labels", {"alarm": 1, "normal": True}, 201)
    assert other("GET", "/labels")["labels"] == [mark]
    (alarm,) = other.alarms()
    assert (alarm["acknowledged"], alarm["normal"], alarm["label_id"]) == (True, True, mark["id"])
    assert other.send(biased(40, 1, seed=2), 340)["verdicts"][-1]["state"] == "normal"
    assert other.rescore()["stale"] == alarmed("GET")["stale"] == []
    assert alarmed.alarms() == []


def tell_a_story(clients):
    """Teach and feed a monitor, each step through the next client, and return every answer."""
    steps = [
        lambda m: m.send(normal(300), 0),
        lambda m: m.set_baseline(0, 299),
        lambda m: m.send(ROWS[:42], 300),
        lambda m: m.send(ROWS[42:65], 342),
        lambda m: m("POST", "/alarms/1/acknowledge"),
        lambda m: m("POST", "/labels", {"alarm": 1, "label": "bias"}, 201),
        lambda m: m.send(ROWS[65:80], 365),
        lambda m: m.send(ROWS[80:105], 380),
        lambda m: m.send(ROWS[105:], 405),
        lambda m: m.alarms(),
        lambda m: m.readings(),
    ]
    return [step(client) for step, client in zip(steps, clients, strict=False)]


@pytest.fixture
def story(http):
    answers = tell_a_story([MonitorClient(http)] * 11)
    assert answers[6]["verdicts"][-1]["fault"] == "bias"
    return answers


def test_workers_that_take_turns_answer_as_one(monitor, other, story):
    assert tell_a_story([monitor, other] * 6) == story


def test_workers_that_race_count_each_reading_once(watching, other):
    def feed(client):
        return [client.send(ROWS[row : row + 5], 300 + row) for row in range(0, 100, 5)]

    with ThreadPoolExecutor() as threads:
        one, two = threads.map(feed, [watching, other])
    assert [answer["verdicts"] for answer in one] == [answer["verdicts"] for answer in two]
    assert sum(answer["accepted"] for answer in one + two) == 100
    assert other("GET")["seen"] == 400


@pytest.mark.parametrize("on_sqlite", [True, False])
def test_a_crash_in_the_middle_of_an_alarm_changes_no_later_answer(store, story, on_sqlite):
    with working(None if on_sqlite else store, NEARWISE_SNAPSHOT_EVERY=4) as server:
        client = MonitorClient(server.http)

        def clients():
            yield from [client] * 7
            server.kill()
            server.start()
            assert client("GET")["alarm"]["acknowledged"]
            yield from [client] * 4

        assert tell_a_story(clients()) == story
