import asyncio
import random
import threading
import time
from itertools import islice

import pytest

from nearwise.errors import InputError
from nearwise_service.errors import Busy, Conflict, NotFound, Unavailable
from nearwise_service.runtime import registry
from nearwise_service.runtime.registry import THREADS
from nearwise_service.runtime.resource import Command
from nearwise_service.store import Address, Record, postgres
from tests.service.tally import Tally, add, adding, items, keyed, until, worker

pytestmark = pytest.mark.anyio
T = Address("tally", "t")


async def test_concurrent_writes_share_commits_and_survive_a_crash(location):
    async with worker(location) as runtime:
        assert await asyncio.gather(*(add(runtime, n) for n in range(200))) == list(range(1, 201))
        assert runtime.store.head(T).seq < 50
    async with worker(location) as runtime:
        assert await items(runtime) == list(range(200))
        assert await runtime.summaries(Tally) == {"t": {"count": 200}}


@pytest.mark.parametrize(("bad", "error"), [("refused", InputError), ("crash", RuntimeError)])
async def test_a_bad_write_takes_no_other_with_it(location, bad, error):
    def together(_, transaction, sent):
        return [transaction.run(Command("add", {"item": item})) for item in sent]

    async with worker(location) as runtime:
        alone = [add(runtime, item) for item in (bad, 1, bad, 2)]
        merged = [runtime.write_together(Tally, "t", together, item) for item in (3, bad, 4)]
        outcomes = await asyncio.gather(*alone, *merged, return_exceptions=True)
        shown = [type(each) if isinstance(each, Exception) else each for each in outcomes]
        assert shown == [error, 1, error, 2, 3, error, 4]
        assert await items(runtime) == [1, 2, 3, 4]
    async with worker(location) as runtime:
        assert await items(runtime) == [1, 2, 3, 4]


async def test_a_refused_first_write_creates_nothing(location):
    async with worker(location) as runtime:
        with pytest.raises(InputError):
            await add(runtime, "refused")
        with pytest.raises(NotFound):
            await items(runtime)
        with pytest.raises(NotFound):
            await runtime.write(Tally, "t", adding(1))
        assert runtime.loaded == 0


async def test_no_query_sees_a_write_that_fails_to_commit(location):
    applied, release = threading.Event(), threading.Event()

    def fail(*_):
        applied.set()
        release.wait(60)
        raise Unavailable("disk full")

    async with worker(location) as runtime:
        await add(runtime, 1)
        runtime.store.commit = fail
        write = asyncio.create_task(add(runtime, 2))
        await until(applied.is_set)
        read = asyncio.create_task(items(runtime))
        await asyncio.sleep(0)
        release.set()
        assert await read == [1]
        with pytest.raises(Unavailable):
            await write


async def test_a_commit_of_unknown_outcome_is_not_acknowledged_and_counts_once(location):
    async with worker(location) as runtime:
        commit = runtime.store.commit

        def lose_the_answer(*arguments):
            commit(*arguments)
            raise Unavailable("connection lost")

        runtime.store.commit = lose_the_answer
        with pytest.raises(Unavailable):
            await add(runtime, 1, key=keyed("k"))
        runtime.store.commit = commit
        assert await add(runtime, 1, key=keyed("k")) == 1
        assert await items(runtime) == [1]


async def test_a_key_counts_once_across_workers_and_within_a_group(location):
    async with worker(location) as one, worker(location) as two:
        sends = (add(runtime, "x", key=keyed("k")) for runtime in (one, two) * 3)
        assert await asyncio.gather(*sends) == [1] * 6
        with pytest.raises(Conflict):
            await add(two, "y", key=keyed("k", "other"))
        assert await items(one) == ["x"]


async def test_a_repeated_delete_spares_the_successor(location):
    async with worker(location) as runtime:
        await add(runtime, "old", key=keyed("add"))
        await runtime.delete(Tally, "t", keyed("delete"))
        await add(runtime, "new", key=keyed("add"))
        await runtime.delete(Tally, "t", keyed("delete"))
        assert await items(runtime) == ["new"]


async def test_a_key_follows_its_resource_and_goes_with_it(location):
    async with worker(location) as runtime:
        await add(runtime, "x", key=keyed("k"))
        for old, new in ("tv", "vu"):
            await runtime.rename(Tally, old, new)
            assert await add(runtime, "x", key=keyed("k")) == 1
            assert list(await runtime.summaries(Tally)) == [new]
        await runtime.write(Tally, "t", lambda *_: None, create={})
        for name in ("t", "u") * 2:
            assert await add(runtime, "x", name, keyed("k")) == 1
            assert await items(runtime, name) == ["x"]
        assert await runtime.answered(Tally, "u", keyed("k")) == 1
        with pytest.raises(Conflict):
            await add(runtime, "y", "u", keyed("k", "other"))
        for name in ("t", "u"):
            await runtime.delete(Tally, name)
        answers = "SELECT 1 FROM nearwise_receipts WHERE length(answer) > 0"
        await until(lambda: not runtime.store.database.query(answers))


async def test_the_keys_of_a_file_lapse_when_anything_else_changes_its_rows(location):
    def replace(_, transaction):
        transaction.forget_files()

    async def resend():
        keys = keyed("plain"), keyed("a", series="A"), keyed("b", series="B")
        await asyncio.gather(*(add(runtime, key.key, key=key) for key in keys))

    async with worker(location) as runtime:
        await resend()
        await runtime.write(Tally, "t", replace, request_key=keyed("a2", series="A"))
        await resend()
        assert await items(runtime) == ["plain", "a", "b", "b"]
        await asyncio.gather(runtime.write(Tally, "t", lambda _, t: t.erase()), resend())
        await resend()
        assert (await items(runtime))[4:] == ["a", "b"]


async def test_a_renamed_resource_keeps_its_state_and_history(location):
    key = keyed("rename")
    async with worker(location) as one, worker(location) as two:
        await add(one, 1)
        await add(one, "other", name="taken")
        await one.write(Tally, "t", lambda _, t: t.history.put("s", [Record(1, b"x")]))
        with pytest.raises(Conflict, match="'taken'"):
            await two.rename(Tally, "t", "taken")
        await two.rename(Tally, "t", "u", key)
        for gone in (items(one), one.rename(Tally, "t", "v")):
            with pytest.raises(NotFound):
                await gone
        assert await add(one, 2, name="u") == 2
        assert await one.browse(Tally, "u", lambda history: history.count("s")) == 1
        await add(one, "successor")
        await one.rename(Tally, "t", "u", key)
        assert await items(two) == ["successor"]


async def test_racing_workers_agree_and_none_starves(location):
    async def send(runtime, sender):
        for n in range(25):
            await add(runtime, [sender, n])

    async with (
        worker(location, snapshot_every=7) as one,
        worker(location, snapshot_every=7) as two,
        worker(location, snapshot_every=7) as three,
    ):
        await asyncio.gather(*(send(r, s) for s, r in enumerate((one, two, three) * 2)))
        agreed = await items(one)
        assert agreed == await items(two) == await items(three)
        for sender in range(6):
            assert [n for who, n in agreed if who == sender] == list(range(25))


async def test_a_worker_sees_at_once_what_another_has_acknowledged(location):
    async with worker(location, snapshot_every=3) as writer, worker(location) as reader:
        for n in range(1, 30):
            await add(writer, n)
            if n % 10 < 3:
                assert await items(reader) == list(range(1, n + 1))


async def test_a_resource_made_again_is_not_mistaken_for_the_old_one(location):
    async with worker(location) as one, worker(location) as two:
        await add(one, "old")
        await two.delete(Tally, "t")
        await add(two, "new")
        await add(one, "newer")
        assert await items(two) == ["new", "newer"]
        await one.delete(Tally, "t")
        with pytest.raises(NotFound):
            await items(two)


@pytest.mark.parametrize("since", [[], ["x"], ["x", "y"], ["x", "y", "z"]])
@pytest.mark.parametrize("first", ["read", "write", "snapshot"])
async def test_a_store_that_falls_back_takes_its_workers_with_it(location, since, first):
    async with worker(location) as stale, worker(location) as other:
        await add(stale, "kept")
        backup = stale.store.head(T)
        for item in ("lost", "lost too"):
            await add(stale, item)
        with stale.store.database.transaction(write=True) as connection:
            connection.execute("UPDATE nearwise_resources SET seq = 1, stamp = ?", [backup.stamp])
            connection.execute("DELETE FROM nearwise_log WHERE seq > 1")
        for item in since:
            await add(other, item)
        if first == "write":
            await add(stale, "new")
        elif first == "snapshot":
            await stale._queues["tally", "t"].save()
        expected = ["kept", *since, *["new"] * (first == "write")]
        assert await items(stale) == await items(other) == expected


async def test_a_clean_stop_leaves_nothing_to_replay(location):
    async with worker(location, clean_stop=True) as runtime:
        await add(runtime, 1)
        await add(runtime, 2)
    async with worker(location) as runtime:
        assert runtime.store.head(T)[1:3] == (2, 2)
        assert await items(runtime) == [1, 2]


async def test_loaded_resources_stay_within_the_budget(location):
    async with worker(location, memory_budget_bytes=3500) as runtime:
        for n in range(20):
            await add(runtime, n, name=f"t{n}")
        await until(lambda: runtime.loaded == 3)
        assert [await items(runtime, f"t{n}") for n in range(20)] == [[n] for n in range(20)]
        await until(lambda: runtime.loaded_bytes == 3000)


async def test_the_budget_holds_while_every_resource_has_requests_waiting(location):
    names, loaded = [f"t{n}" for n in range(3 * THREADS)], []

    async def ask(name, times):
        def count(_):
            loaded.append(
                sum(queue.replica.resource is not None for queue in queues.copy().values())
            )
            if times:
                more.append(asyncio.run_coroutine_threadsafe(ask(name, times - 1), loop))

        await runtime.read(Tally, name, count)

    async with worker(location, memory_budget_bytes=2000) as runtime:
        queues, loop, more = runtime._queues, asyncio.get_running_loop(), []
        for name in names:
            await add(runtime, 1, name)
        await asyncio.gather(*(ask(name, 1) for name in names))
        await asyncio.gather(*map(asyncio.wrap_future, more))
    assert len(loaded) == 2 * len(names)
    assert max(loaded) <= 2 + THREADS


async def test_housekeeping_unloads_the_idle_and_expires_history(location, monkeypatch):
    monkeypatch.setattr(registry, "SWEEP_SECONDS", 0.01)

    def change(_, transaction):
        for stream in ("brief", "lasting"):
            transaction.history.put(stream, [Record(1, b"x")])

    async with worker(location, idle_seconds=0.01) as runtime:
        await runtime.write(Tally, "t", change, create={})
        history = await runtime.browse(Tally, "t", lambda history: history)
        chores = asyncio.create_task(runtime.keep_house())
        await until(lambda: not runtime.loaded and not history.count("brief"))
        chores.cancel()
        assert history.count("lasting") == 1
        assert runtime.store.head(T).snapshot == 1


async def test_too_many_waiting_writes_are_turned_away(location):
    async with worker(location, max_waiting_writes=5) as runtime:
        sends = (add(runtime, n) for n in range(8))
        outcomes = await asyncio.gather(*sends, return_exceptions=True)
        assert [isinstance(outcome, Busy) for outcome in outcomes] == [False] * 5 + [True] * 3
        assert await add(runtime, "later") == 6


async def test_a_slow_write_holds_up_no_other_resource(location):
    release = threading.Event()
    async with worker(location) as runtime:
        slow = runtime.write(Tally, "slow", lambda *_: release.wait(60), create={})
        slow = asyncio.create_task(slow)
        await add(runtime, 1)
        await runtime.check()
        assert not slow.done()
        release.set()
        assert await slow


async def test_slow_queries_hold_up_no_other_resource(location):
    release = threading.Event()
    async with worker(location) as runtime:
        await add(runtime, 1, "slow")
        slow = (runtime.read(Tally, "slow", lambda _: release.wait(20)) for _ in range(THREADS))
        slow = asyncio.gather(*slow)
        for n in range(3):
            await add(runtime, n)
        release.set()
        assert all(await slow)


async def test_a_replay_may_outlast_the_time_allowed_a_frozen_writer(database, monkeypatch):
    url, apply = database.new_schema(), Tally.apply
    async with worker(url) as runtime:
        await add(runtime, 1)
    monkeypatch.setattr(postgres, "SESSION", postgres.SESSION.replace("'10s'", "'200ms'"))
    monkeypatch.setattr(Tally, "apply", lambda *arguments: time.sleep(0.5) or apply(*arguments))
    async with worker(url) as runtime:
        assert await items(runtime) == [1]


async def test_a_watcher_wakes_at_a_write_and_at_a_stop(location):
    async with worker(location) as runtime, asyncio.timeout(60):
        await asyncio.gather(runtime.changed(Tally, "t", 600), add(runtime, 1))
        watcher = asyncio.create_task(runtime.changed(Tally, "t", 600))
        await asyncio.sleep(0)
        runtime.stop_watchers()
        assert await watcher is None


async def test_a_transaction_reads_its_own_history(location):
    chance, expected = random.Random(0), {}

    def change(_, transaction):
        history = transaction.history
        for _ in range(10):
            low = chance.randrange(100)
            if chance.random() < 0.3:
                history.delete("s", low, low + 15)
                for key in range(low, low + 16):
                    expected.pop(key, None)
            else:
                fresh = {key: Record(key, chance.randbytes(3)) for key in range(low, low + 20, 2)}
                history.put("s", fresh.values())
                expected.update(fresh)
            inside = [expected[key] for key in sorted(expected) if 20 <= key <= 90]
            assert list(history.scan("s", 20, 90)) == inside
            assert list(islice(history.scan("s", 20, 90, reverse=True), 5)) == inside[::-1][:5]
            assert history.count("s", 20, 90) == len(inside)
            assert history.get_many("s", range(200)) == expected

    async with worker(location) as runtime:
        for _ in range(5):
            await runtime.write(Tally, "t", change, create={})
        stored = await runtime.browse(Tally, "t", lambda history: list(history.scan("s")))
        assert stored == sorted(expected.values())
