"""What has been deleted leaves the store, without holding up other writes."""

import asyncio
import shutil
import struct
import subprocess
import threading
from pathlib import Path

import pytest

from nearwise_service.errors import NotFound
from nearwise_service.runtime import registry
from nearwise_service.runtime.resource import Command
from nearwise_service.store import Address, Record, database
from nearwise_service.store.migrations import migrate
from tests.fixtures.make_store import STORE
from tests.servers import in_process, wait_until
from tests.service.conftest import ModelClient
from tests.service.rows import observations
from tests.service.tally import Tally, add, adding, items, keyed, until, worker

pytestmark = pytest.mark.anyio
SECRET = "a value that must go"


@pytest.fixture(autouse=True)
def prompt(monkeypatch):
    monkeypatch.setattr(registry, "SWEEP_SECONDS", 0.02)
    monkeypatch.setattr(registry, "ERASE_SECONDS", 0)


def files(location):
    """Another process reads them: closing a file here would drop SQLite's locks on it."""
    return subprocess.check_output(["cat", *Path(location).parent.glob("nearwise.db*")])


def stored_bytes(runtime, location):
    """All that a backup holds, and for SQLite all that the disk does."""
    if runtime.store.database.is_local:
        return files(location)
    sql = "SELECT data FROM nearwise_log UNION ALL SELECT data FROM nearwise_snapshots"
    return b"".join(data for (data,) in runtime.store.database.query(sql))


def size(location):
    return sum(file.stat().st_size for file in Path(location).parent.glob("nearwise.db*"))


def put_history(records):
    return lambda _, transaction: transaction.history.put("s", records)


async def test_a_removed_item_leaves_the_store_even_after_a_crash(location):
    def remove(_, transaction):
        transaction.run(Command("remove", {"item": SECRET}))
        transaction.erase()

    async with worker(location, snapshot_every=2) as runtime:
        for item in (1, SECRET, "padding" * 5000, 2, 3):
            await add(runtime, item)
        await runtime.write(Tally, "t", remove)
        assert SECRET.encode() in stored_bytes(runtime, location)
    async with worker(location) as runtime:
        chores = asyncio.create_task(runtime.keep_house())
        await until(lambda: not runtime.store.with_records("erasures", before=1e12))
        await until(lambda: SECRET.encode() not in stored_bytes(runtime, location))
        chores.cancel()
        head = runtime.store.head(Address("tally", "t"))
        assert len(runtime.store.snapshots(head)) == 2
    async with worker(location) as runtime:
        assert await items(runtime) == [1, "padding" * 5000, 2, 3]


async def test_stored_answers_lose_their_lists_and_still_count_once(location):
    def answering(tally, transaction):
        return {"count": adding(1)(tally, transaction), "ids": [SECRET]}

    def send(key):
        return runtime.write(Tally, "t", answering, create={}, request_key=keyed(key))

    async with worker(location) as runtime:
        await send("before")
        await runtime.write(Tally, "t", lambda _, transaction: transaction.erase())
        await send("after")
        await runtime._erase()
        assert await send("before") == {"count": 1, "ids": []}
        assert await send("after") == {"count": 2, "ids": [SECRET]}
        runtime._cleaner.expire([Tally])  # A tally's history expires at once.
        assert await send("after") == {"count": 2, "ids": []}
        assert await items(runtime) == [1, 1]


def test_a_deleted_row_and_replaced_meta_leave_sqlites_files(tmp_path):
    location, value = str(tmp_path / "nearwise.db"), 1.23456789012345
    traces = [SECRET.encode(), b"earlier meta", struct.pack("<d", value), str(value).encode()]
    with in_process(location, snapshot_every=2) as http:
        model, keyed = ModelClient(http), {"Idempotency-Key": "k"}
        model("POST", "/observations", observations(0, 200))
        row = {"id": "x", "features": {"signal": value}, "label": "a", "meta": SECRET}
        model("POST", "/observations?publish=true", row, headers=keyed)
        model("PATCH", "/observations/r1", {"meta": "earlier meta"})
        model("POST", "/observations", observations(200, 300))
        assert all(trace in files(location) for trace in traces[:3])
        model("PATCH", "/observations/r1", {"meta": "later meta"})
        model("DELETE", "/observations/x", status=204)
        wait_until(lambda: not any(map(files(location).__contains__, traces)), seconds=60)
        assert model("GET", "/observations/r1")["meta"] == "later meta"


@pytest.mark.parametrize("fate", ["pushed out", "replaced", "replaced undoably"])
def test_a_row_that_has_left_memory_leaves_sqlites_files(tmp_path, fate):
    location = str(tmp_path / "nearwise.db")
    with in_process(location) as http:
        model = ModelClient(http)
        model("PUT", body={"memory": 10}, status=201)
        row = {"id": "x", "features": {"signal": 1.0}}
        model("POST", "/observations", row | {"meta": SECRET})
        assert SECRET.encode() in files(location)
        if fate == "pushed out":
            model("POST", "/observations", [row | {"id": n} for n in range(10)])
            model("DELETE", "/observations/x", status=404)
        else:
            model("POST", f"/observations?undoable={'undoably' in fate}", row | {"meta": "other"})
            model("POST", "/observations", row | {"id": "y"})
        wait_until(lambda: SECRET.encode() not in files(location), seconds=60)


@pytest.mark.parametrize("released", [False, True], ids=["new", "released"])
async def test_a_deleted_resource_gives_its_disk_space_back(tmp_path, released):
    location = str(tmp_path / "nearwise.db")
    if released:
        shutil.copyfile(STORE, location)
    async with worker(location, first=migrate) as runtime:
        runtime.open_store()
        before = size(location)
        await add(runtime, SECRET * 200_000)
        await runtime.write(Tally, "t", put_history(Record(n, bytes(500)) for n in range(5000)))
        assert size(location) > before + 6_000_000
        await runtime.delete(Tally, "t")
        await until(lambda: size(location) < before + 100_000)
        assert SECRET.encode() not in files(location)


async def test_writes_go_on_during_a_purge_and_a_sweep_finishes_it(location, monkeypatch):
    stepped, release = threading.Event(), threading.Event()
    monkeypatch.setattr(registry, "PURGE_WAIT_SECONDS", 0)

    def count():
        return runtime.store.database.query("SELECT count(*) FROM nearwise_history")[0][0]

    def pause(_):
        if count() < 5000:
            stepped.set()
            release.wait(60)

    async with worker(location) as runtime:
        records = [Record(n, b"x") for n in range(5000)]
        await runtime.write(Tally, "t", put_history(records), create={})
        with monkeypatch.context() as patch:
            patch.setattr(database.time, "sleep", pause)
            await runtime.delete(Tally, "t")
            await until(stepped.is_set)
            with pytest.raises(NotFound):
                await items(runtime)
            assert await add(runtime, "anew") == 1
            runtime.store.database.stopping = True
            release.set()
    assert 0 < count() < 5000
    runtime.store.close()
    async with worker(location) as runtime:
        chores = asyncio.create_task(runtime.keep_house())
        await until(lambda: not count())
        chores.cancel()
        assert await items(runtime) == ["anew"]
