"""Long writes, work beside a resource, and background jobs: none holds anybody up."""

import asyncio
import threading
import time

import numpy as np
import pytest

from nearwise.errors import InputError
from nearwise_service.api import http
from nearwise_service.errors import NotFound, Unavailable, Vacated
from nearwise_service.runtime import commit, jobs, registry
from nearwise_service.runtime.resource import Command
from nearwise_service.store import Address, postgres
from tests.service.tally import Tally, add, adding, items, keyed, until, worker

pytestmark = pytest.mark.anyio
T = Address("tally", "t")


class LongWrite:
    """A write that applies its command and then, on each try, waits to be let go."""

    def __init__(self, runtime, op="add", item="long", long=True, key=None):
        self.tries, self._go = 0, threading.Semaphore(0)

        def change(_, transaction):
            answer = transaction.run(Command(op, {"item": item}))
            self.tries += 1
            assert self._go.acquire(timeout=60)
            return answer

        write = runtime.write(Tally, "t", change, create={}, long=long, request_key=key)
        self.task = asyncio.create_task(write)

    async def reaches(self, tries):
        await until(lambda: self.tries == tries)

    def goes_on(self, tries=1):
        self._go.release(tries)
        return self.task


async def test_queries_read_the_last_commit_during_a_long_write(location):
    async with worker(location) as runtime:
        await add(runtime, 1)
        write = LongWrite(runtime)
        await write.reaches(1)
        behind = asyncio.create_task(add(runtime, 2))
        assert await items(runtime) == [1]
        assert await runtime.read(Tally, "t", lambda tally: list(tally.items)) == [1]
        assert (await write.goes_on(), await behind) == (2, 3)
        assert await items(runtime) == [1, "long", 2]


async def test_a_long_write_that_fails_leaves_the_original(location):
    def fail(*_):
        raise Unavailable("disk full")

    async with worker(location) as runtime:
        await add(runtime, 1)
        with pytest.raises(InputError):
            await runtime.write(Tally, "t", adding("refused"), long=True)
        with pytest.raises(RuntimeError):
            await runtime.write(Tally, "t", adding("crash"), long=True)
        runtime.store.commit = fail
        with pytest.raises(Unavailable):
            await runtime.write(Tally, "t", adding(2), long=True)
        assert await items(runtime) == [1]


async def test_a_long_write_goes_after_those_acknowledged_meanwhile(location):
    async with worker(location) as slow, worker(location, snapshot_every=3) as steady:
        await add(steady, 0)
        write = LongWrite(slow)
        await write.reaches(1)
        for n in range(1, 10):  # The log is trimmed past the long write's start.
            await add(steady, n)
            assert await items(slow) == list(range(n + 1))
        await write.goes_on(2)
        assert await items(slow) == await items(steady) == [*range(10), "long"]


@pytest.mark.parametrize("succeeded", [False, True], ids=["left free", "taken again"])
@pytest.mark.parametrize("vacate", ["rename", "delete"])
@pytest.mark.parametrize("long", [False, True])
async def test_writes_on_their_way_to_a_vacated_name_are_refused(location, long, vacate, succeeded):
    async with worker(location) as slow, worker(location) as other:
        await add(slow, 0)
        write = LongWrite(slow, long=long)
        await write.reaches(1)
        behind = asyncio.create_task(add(slow, "behind"))
        await asyncio.sleep(0)
        await (slow.rename(Tally, "t", "u") if vacate == "rename" else other.delete(Tally, "t"))
        if succeeded:
            await add(other, "successor")
        for refused in (write.goes_on(2), behind):
            with pytest.raises(Vacated):
                await refused
        assert await add(slow, "later") == 1 + succeeded
        if vacate == "rename":
            assert await items(other, "u") == [0]


@pytest.mark.parametrize("paused", ["before", "after"])
async def test_a_pause_in_reading_the_clock_puts_no_write_on_the_wrong_side_of_a_rename(
    location, paused
):
    async with worker(location) as runtime:
        clock = runtime.store.database.now

        def once_with_a_pause():
            runtime.store.database.now = clock
            time.sleep(0.3 if paused == "before" else 0)
            now = clock()
            time.sleep(0.3 if paused == "after" else 0)
            return now

        await add(runtime, 0)
        earlier = time.monotonic()
        await runtime.rename(Tally, "t", "u")
        later = time.monotonic()

        commit.began.set(earlier)
        runtime.store.database.now = once_with_a_pause
        with pytest.raises(Vacated):
            await add(runtime, "earlier")

        commit.began.set(later)
        runtime.store.database.now = once_with_a_pause
        assert await add(runtime, "later") == 1


async def test_a_long_write_sent_to_two_workers_counts_once(location):
    async with worker(location) as one, worker(location) as two:
        await add(one, 0)
        writes = [LongWrite(each, key=keyed("k")) for each in (one, two)]
        for write in writes:
            await write.reaches(1)
        assert [await write.goes_on() for write in writes] == [2, 2]
        assert await items(one) == await items(two) == [0, "long"]


async def test_a_write_that_lost_a_race_may_outlast_the_time_allowed_a_frozen_one(
    database, monkeypatch
):
    for name in ("SESSION", "LOCK"):
        monkeypatch.setattr(postgres, name, getattr(postgres, name).replace("'10s'", "'1s'"))
    monkeypatch.setattr(postgres, "HEARTBEAT_SECONDS", 0.1)
    url = database.new_database()
    async with worker(url) as slow, worker(url) as steady:
        await add(steady, 0)
        write = LongWrite(slow, long=False)
        await write.reaches(1)
        await add(steady, 1)
        write.goes_on()
        await write.reaches(2)
        waiting = asyncio.create_task(add(steady, 2))
        await asyncio.sleep(1.5)
        sql = "SELECT state FROM pg_stat_activity WHERE datname = current_database()"
        assert ("idle in transaction",) not in steady.store.database.query(sql)
        assert (await write.goes_on(), await waiting) == (3, 4)
        assert await items(slow) == [0, 1, "long", 2]


async def test_a_worker_that_freezes_with_the_lock_loses_it(database, monkeypatch):
    monkeypatch.setattr(postgres, "LOCK", postgres.LOCK.replace("'10s'", "'200ms'"))
    monkeypatch.setattr(postgres, "HEARTBEAT_SECONDS", 600)
    url = database.new_schema()
    async with worker(url) as frozen, worker(url) as other:
        await add(other, 0)
        with pytest.raises(Unavailable), frozen.store.lock(T):
            assert await add(other, 1) == 2


async def test_no_other_worker_repeats_a_slow_write(location, monkeypatch):
    monkeypatch.setattr(commit, "SNAPSHOT_SECONDS", 0)
    async with worker(location) as one, worker(location) as two:
        await add(two, 0)
        await one.write(Tally, "t", adding(1), long=True)
        monkeypatch.delattr(Tally, "apply")
        assert await items(two) == [0, 1]


@pytest.mark.parametrize("size", [{"fields": 5000, "array": 0}, {"fields": 0, "array": 5000}])
async def test_a_command_too_large_to_log_is_stored_as_a_snapshot(location, monkeypatch, size):
    monkeypatch.setattr(commit, "MAX_ENTRY_BYTES", 4000)
    large = Command("add", {"item": 1, "x": "x" * size["fields"]}, {"a": np.zeros(size["array"])})
    async with worker(location) as one, worker(location) as two:
        await one.write(Tally, "t", lambda _, transaction: transaction.run(large), create={})
        await add(two, 2)
        assert max(len(entry) for _, entry in one.store.entries(one.store.head(T), 0)) < 1000
    async with worker(location) as restarted:
        assert await items(restarted) == [1, 2]


async def test_a_query_does_not_wait_for_the_end_of_a_snapshot(location):
    stored, release = threading.Event(), threading.Event()
    async with worker(location, snapshot_every=2) as runtime:
        save = runtime.store.save_snapshot

        def lingering(*arguments):  # As SQLite does in a checkpoint, after its commit.
            saved = save(*arguments)
            stored.set()
            assert release.wait(60)
            return saved

        runtime.store.save_snapshot = lingering
        await add(runtime, 1)
        await add(runtime, 2)
        await until(stored.is_set)
        try:
            assert await asyncio.wait_for(items(runtime), 20) == [1, 2]
        finally:
            release.set()


async def test_a_wide_query_is_not_decoded_behind_batches():
    release = threading.Event()
    sizes = 1 << 20, 8 << 20
    batches = [asyncio.create_task(http.off_loop(size, release.wait, 60)) for size in sizes]
    await asyncio.sleep(0)
    try:
        assert await asyncio.wait_for(http.off_loop(41_000, len, "point"), 20) == 5
    finally:
        release.set()
        await asyncio.gather(*batches)


async def test_long_work_and_slow_browsing_hold_up_no_write(location):
    release = threading.Event()
    async with worker(location) as runtime:
        await add(runtime, 0)
        count = 2 * registry.THREADS
        fits = [runtime.work(Tally, "t", lambda _: release.wait(60)) for _ in range(count)]
        busy = [*map(asyncio.create_task, fits)]
        assert await runtime.browse(Tally, "t", lambda history: history.count("s")) == 0
        plots = [runtime.browse(Tally, "t", lambda _: release.wait(60)) for _ in range(count)]
        busy += map(asyncio.create_task, plots)
        assert await add(runtime, 1) == 2
        assert not any(task.done() for task in busy)
        release.set()
        assert all(await asyncio.gather(*busy))


def counting(up_to, stop_at=None):
    """A job that adds each number in a step of its own, and may hang as if killed."""

    async def run(runtime, name):
        while (step := len(await items(runtime, name))) <= up_to + 1:
            if step == stop_at:
                await asyncio.Event().wait()

            def change(tally, transaction, step=step):
                if len(tally.items) == step:
                    adding(step if step <= up_to else "done")(tally, transaction)

            await runtime.write(Tally, name, change)

    return run


async def finished(runtime, name="t"):
    async with asyncio.timeout(60):
        while "done" not in (found := await items(runtime, name)):
            await asyncio.sleep(0.01)
    return found


async def test_a_job_that_stands_still_is_taken_over(location, monkeypatch):
    monkeypatch.setattr(jobs, "STALLED_SECONDS", 0.05)
    async with (
        worker(location, job=counting(5, stop_at=3)) as killed,
        worker(location, job=counting(5)) as other,
    ):
        watching = asyncio.create_task(other.take_over_jobs())
        await add(killed, "count")
        killed.start_job(Tally, "t")
        assert await finished(other) == ["count", 1, 2, 3, 4, 5, "done"]
        watching.cancel()


async def test_a_starting_worker_takes_a_job_up_at_once(location, monkeypatch):
    monkeypatch.setattr(jobs, "STALLED_SECONDS", 600)
    async with worker(location, job=counting(2)) as runtime:
        await add(runtime, "count")
        watching = asyncio.create_task(runtime.take_over_jobs())
        assert await finished(runtime) == ["count", 1, 2, "done"]
        watching.cancel()


async def test_a_job_runs_once_at_a_time_and_again_if_asked_meanwhile(tmp_path, caplog):
    runs, release = [], asyncio.Event()

    async def run(runtime, name):
        runs.append(name)
        await release.wait()
        raise NotFound("deleted") if len(runs) == 1 else RuntimeError("a fault")

    async with worker(str(tmp_path / "db"), job=run) as runtime:
        for _ in range(3):
            runtime.start_job(Tally, "t")
            await asyncio.sleep(0)
        assert len(runs) == 1
        release.set()
        await until(lambda: "a fault" in caplog.text)
        assert len(runs) == 2
        assert len(caplog.records) == 1
