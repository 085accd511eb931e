"""Recovery from damaged snapshots and log entries."""

from contextlib import closing

import pytest

from nearwise import snapshot
from nearwise_service.errors import Damaged
from nearwise_service.runtime import replica, resource
from nearwise_service.store import Address, open_store
from tests.service.tally import Tally, add, items, worker

pytestmark = pytest.mark.anyio
ALL = list(range(1, 11))


@pytest.fixture
async def sql(location):
    """Runs SQL on a store whose tally has snapshots at 4 and 8, and entries 5 to 10."""
    async with worker(location, snapshot_every=4) as runtime:
        for n in ALL:
            await add(runtime, n)
        await add(runtime, "fine", name="other")
    with closing(open_store(location)) as store:
        store.trim()

        def run(statement, *parameters):
            with store.database.transaction(write=True) as connection:
                cursor = connection.execute(statement, parameters)
                return cursor.fetchall() if statement.startswith("SELECT") else cursor.rowcount

        yield run


def flip_a_bit(sql, table, seq):
    [(data,)] = sql(f"SELECT data FROM nearwise_{table} WHERE seq = ?", seq)
    place = data.index(b"item") + 1
    damaged = data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]
    sql(f"UPDATE nearwise_{table} SET data = ? WHERE seq = ?", damaged, seq)


def everything(sql):
    tables = ("log", "snapshots")
    return [sql(f"SELECT * FROM nearwise_{table} ORDER BY incarnation, seq") for table in tables]


async def test_a_damaged_snapshot_is_rebuilt_from_the_one_before(location, sql, caplog):
    flip_a_bit(sql, "snapshots", 8)
    async with worker(location) as runtime:
        assert await items(runtime) == ALL
        await add(runtime, 11)
    assert "Recovered the tally 't'" in caplog.text
    assert sql("SELECT seq FROM nearwise_snapshots ORDER BY seq") == [(4,), (10,)]


async def test_a_missing_snapshot_is_rebuilt_too(location, sql):
    assert sql("DELETE FROM nearwise_snapshots WHERE seq = 8") == 1
    async with worker(location) as runtime:
        assert await items(runtime) == ALL


async def test_damage_behind_the_newest_snapshot_is_harmless(location, sql):
    flip_a_bit(sql, "snapshots", 4)
    flip_a_bit(sql, "log", 6)
    async with worker(location) as runtime:
        assert await items(runtime) == ALL


@pytest.mark.parametrize(
    ("flipped", "deleted", "named"),
    [
        ([("log", 9)], None, "Log entry 9"),
        ([("snapshots", 8), ("snapshots", 4)], None, "Snapshot 8"),
        ([("snapshots", 8), ("log", 6)], None, "Snapshot 8"),
        ([], 9, "Log entry 9 is missing"),
        ([], 10, "Log entry 10 is missing"),
    ],
)
async def test_beyond_recovery_one_resource_says_so(location, sql, flipped, deleted, named):
    for table, seq in flipped:
        flip_a_bit(sql, table, seq)
    sql("DELETE FROM nearwise_log WHERE seq = ?", deleted or 0)
    before = everything(sql)
    async with worker(location) as runtime:
        with pytest.raises(Damaged, match=named):
            await items(runtime)
        with pytest.raises(Damaged, match="left as it is"):
            await add(runtime, 11)
        assert await items(runtime, "other") == ["fine"]
        assert everything(sql) == before
        await runtime.delete(Tally, "t")
        assert await add(runtime, "anew") == 1


async def test_a_newer_snapshot_is_refused_and_kept(location, sql, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(snapshot, "VERSION", snapshot.VERSION + 1)
        newer = Tally(ALL[:8]).dump()
    sql("UPDATE nearwise_snapshots SET data = ? WHERE seq = 8", newer)
    before = everything(sql)
    async with worker(location, clean_stop=True) as runtime:
        with pytest.raises(Damaged, match="Upgrade nearwise"):
            await items(runtime)
    assert everything(sql) == before


async def test_a_newer_log_entry_is_refused_and_kept(location, sql, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(resource, "ENTRY_FORMAT", resource.ENTRY_FORMAT + 1)
        sql("UPDATE nearwise_log SET data = ? WHERE seq = 10", resource.encode_entry([]))
    before = everything(sql)
    async with worker(location, clean_stop=True) as runtime:
        with pytest.raises(Damaged, match="upgrade nearwise"):
            await add(runtime, 11)
    assert everything(sql) == before


async def test_a_large_snapshot_comes_after_more_commits(location, monkeypatch):
    monkeypatch.setattr(replica, "SMALL_SNAPSHOT_BYTES", 10_000)
    async with worker(location, snapshot_every=2) as runtime:
        for item in ["x" * 30_000, *ALL]:
            await add(runtime, item)
        assert await items(runtime) == ["x" * 30_000, *ALL]
        assert runtime.store.snapshots(runtime.store.head(Address("tally", "t"))) == [8, 2]
