"""One suite for both stores."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import psycopg
import pytest

from nearwise_service.errors import Damaged, Unavailable
from nearwise_service.store import (
    Address,
    Commit,
    Head,
    LostRace,
    PendingHistory,
    PendingReceipts,
    Receipt,
    Record,
    log,
    open_store,
)
from nearwise_service.store.database import FORMAT
from tests.servers import free_port

A = Address("model", "a")
STAMP = 99


@pytest.fixture
def store(location):
    with closing(open_store(location)) as opened:
        yield opened


def commit(store, seq, entry=b"entry", *, incarnation=7, records=(), receipts=None, now=100.0):
    history = PendingHistory(store.history(incarnation))
    history.put("s", records)
    kept = PendingReceipts(store.database, incarnation)
    kept.added = receipts or {}
    change = Commit(STAMP, entry, b"{}", history, kept, now)
    store.commit(A, Head(incarnation, seq, 0, STAMP), change)


def test_entries_come_back_in_order(store):
    for seq in range(70):
        commit(store, seq, bytes([seq, 0]))
    head = store.head(A)
    assert head == Head(7, 70, 0, STAMP)
    assert list(store.entries(head, after=3)) == [(n + 1, bytes([n, 0])) for n in range(3, 70)]
    assert store.summaries("model") == [("a", 7, b"{}")]
    assert store.summaries("monitor") == []


@pytest.mark.parametrize(("seq", "incarnation"), [(0, 8), (1, 7), (3, 7), (2, 8)])
def test_a_commit_on_another_head_writes_nothing(store, seq, incarnation):
    commit(store, 0)
    commit(store, 1)
    extras = {"records": [Record(1, b"x")], "receipts": {"k": Receipt("a", "d", b"a")}}
    with pytest.raises(LostRace):
        commit(store, seq, incarnation=incarnation, **extras)
    assert store.head(A) == Head(7, 2, 0, STAMP)
    assert store.receipts(incarnation).get("k") is None
    assert store.history(incarnation).count("s") == 0


def test_a_trimmed_number_cannot_be_committed_again(store):
    for seq in range(3):
        commit(store, seq)
    store.save_snapshot(A, Head(7, 3, 0, STAMP), b"three", previous=2)
    with pytest.raises(LostRace):
        commit(store, 1)


def logged(store):
    return [seq for (seq,) in store.database.query("SELECT seq FROM nearwise_log ORDER BY seq")]


@pytest.mark.parametrize("part", [4, 100], ids=["large", "small"])
def test_the_previous_snapshot_and_the_log_behind_it_stay(store, monkeypatch, part):
    monkeypatch.setattr(log, "PART_BYTES", part)
    for seq in range(6):
        commit(store, seq)
        if seq % 2:
            assert store.save_snapshot(A, store.head(A), b"state at %d" % (seq + 1), seq - 1)
    head = store.head(A)
    assert store.snapshots(head) == [6, 4]
    assert store.snapshot(head, 4) == b"state at 4"
    store.trim()
    assert logged(store) == [5, 6]
    assert not store.save_snapshot(A, Head(7, 5, 4, STAMP), b"late", previous=4)
    assert store.snapshots(head) == [6, 4]


def test_a_long_log_is_trimmed_in_steps_between_later_writes(store, monkeypatch):
    def between_steps(_):
        commit(store, store.head(A).seq)
        seen.append(logged(store))

    seen = []
    for seq in range(5):
        commit(store, seq)
        if seq >= 3:
            assert store.save_snapshot(A, store.head(A), b"state", 4 * (seq == 4))
    monkeypatch.setattr(log, "BYTES_A_STEP", 2 * len(b"entry"))
    monkeypatch.setattr(
        "nearwise_service.store.database.time", SimpleNamespace(sleep=between_steps)
    )
    store.trim(7)
    assert seen == [[3, 4, 5, 6], [5, 6, 7]]


@pytest.fixture
def in_parts(tmp_path, monkeypatch):
    """A SQLite store with a snapshot at entry 1 of 2, and a way to act between two parts."""
    monkeypatch.setattr(log, "PART_BYTES", 4)

    def after_one_part(action):
        actions = [action]
        pause = SimpleNamespace(sleep=lambda _: actions and actions.pop()())
        monkeypatch.setattr("nearwise_service.store.database.time", pause)

    with closing(open_store(str(tmp_path / "db"))) as store:
        commit(store, 0)
        store.save_snapshot(A, store.head(A), b"one", previous=0)
        commit(store, 1)
        yield store, after_one_part


def stored_bytes(store):
    return store.database.query("SELECT sum(length(data)) FROM nearwise_snapshots")[0][0]


def test_other_writes_commit_between_the_parts_of_a_large_snapshot(in_parts):
    store, after_one_part = in_parts

    def meanwhile():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(commit, store, 2).result(60)
        assert (stored_bytes(store), store.snapshots(store.head(A))) == (3 + 4, [1])

    after_one_part(meanwhile)
    assert store.save_snapshot(A, store.head(A), b"the state at two", previous=1)
    assert store.head(A) == Head(7, 3, 2, STAMP)
    assert store.snapshot(store.head(A), 2) == b"the state at two"


@pytest.mark.parametrize("rival", [b"two", b"another state at two"])
def test_the_parts_of_two_snapshots_of_one_entry_never_mix(in_parts, rival):
    store, after_one_part = in_parts
    head = store.head(A)
    after_one_part(lambda: store.save_snapshot(A, head, rival, previous=1))
    assert not store.save_snapshot(A, head, b"the state at two", previous=1)
    assert store.snapshot(head, 2) == rival


def test_a_snapshot_is_whole_though_another_worker_starts_meanwhile(in_parts):
    store, after_one_part = in_parts
    after_one_part(store.remove_unfinished)
    assert store.save_snapshot(A, store.head(A), b"the state at two", previous=1)
    assert store.snapshot(store.head(A), 2) == b"the state at two"


@pytest.mark.parametrize("killed", [False, True])
def test_a_snapshot_that_is_cut_short_is_never_read_and_is_removed(in_parts, killed):
    store, after_one_part = in_parts

    def fail():
        store.database.stopping = killed  # Then nothing more is written.
        raise Unavailable("disk full")

    after_one_part(fail)
    with pytest.raises(Unavailable):
        store.save_snapshot(A, store.head(A), b"the state at two", previous=1)
    assert (stored_bytes(store), store.snapshots(store.head(A))) == (3 + 4 * killed, [1])
    store.database.stopping = False
    store.remove_unfinished()
    assert stored_bytes(store) == 3


def test_deleting_leaves_nothing(store):
    commit(store, 0, records=[Record(1, b"x")], receipts={"k": Receipt("a", "d", b"a")})
    store.save_snapshot(A, store.head(A), b"one", previous=0)
    assert store.delete(A, {})
    assert not store.delete(A, {})
    assert store.purge()
    for table in ("resources", "log", "snapshots", "history"):
        assert store.database.query(f"SELECT count(*) FROM nearwise_{table}") == [(0,)]
    assert store.database.query("SELECT key FROM nearwise_receipts") == [(log.VACATED,)]


def test_history_is_read_by_range_and_by_key(store):
    records = [Record(key * 10**12, b"%d" % key) for key in range(-50, 650)]
    commit(store, 0, records=records)
    history = store.history(7)
    assert list(history.scan("s")) == records
    assert list(history.scan("s", 0, 99 * 10**12, reverse=True)) == records[50:150][::-1]
    assert history.count("s", start=600 * 10**12, end=10**30) == 50
    wanted = [1, 10**30, *(record.key for record in records)]
    assert history.get_many("s", wanted) == {record.key: record for record in records}
    assert history.get("other", 0) is None


def test_records_and_receipts_expire_by_first_arrival(store):
    commit(store, 0, records=[Record(1, b"old")], receipts={"old": Receipt("a", "d", b"")})
    newer = [Record(1, b"changed"), Record(2, b"new")]
    commit(store, 1, records=newer, receipts={"new": Receipt("a", "d", b"")}, now=200.0)
    assert store.history(7).get("s", 1).data == b"changed"
    store.expire_history(7, "s", before=150.0)
    store.expire_receipts(before=150.0)
    assert [record.key for record in store.history(7).scan("s")] == [2]
    assert (store.receipts(7).get("old"), store.receipts(7).get("new")) == (
        None,
        Receipt("a", "d", b""),
    )


def test_workers_can_start_together_on_an_empty_store(location):
    barrier = threading.Barrier(6)

    def start(_):
        with closing(open_store(location)) as store:
            barrier.wait()
            return store.database.query("SELECT version FROM nearwise_format")

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(start, range(6))) == [[(FORMAT,)]] * 6


def test_a_newer_store_is_refused(store, location):
    with store.database.transaction(write=True) as connection:
        connection.execute("UPDATE nearwise_format SET version = version + 1")
    with closing(open_store(location)) as again, pytest.raises(Damaged, match="upgrade nearwise"):
        again.check()


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text("a,b\n" * 500)
    with pytest.raises(Damaged, match="not a database"):
        open_store(str(file)).check()
    assert file.read_text() == "a,b\n" * 500


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_of_any_encoding_gives_text(database, encoding):
    name = encoding.lower()
    with psycopg.connect(database.url, autocommit=True) as connection:
        connection.execute(
            f"CREATE DATABASE {name} TEMPLATE template0 LOCALE 'C' ENCODING {encoding}"
        )
    with closing(open_store(database.url.removesuffix("postgres") + name)) as store:
        commit(store, 0, receipts={"k": Receipt("a", "d", b"")})
        assert store.summaries("model") == [("a", 7, b"{}")]
        assert store.receipts(7).get("k").digest == "d"


def test_a_connection_that_the_database_closed_is_replaced(database):
    url = database.new_database()
    with closing(open_store(url)) as store, closing(open_store(url)) as other:
        commit(store, 0)
        other.database.query(
            "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
        assert store.head(A) == Head(7, 1, 0, STAMP)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1:{port}/db",
        "postgresql://me@127.0.0.1:{port}/db?password=hunter2",
        "postgresql://me:hunter2%zz@127.0.0.1:{port}/db",
        "postgresql://me:a@hunter2@127.0.0.1:{port}/db",
        "postgresql://me:hunter2/b@127.0.0.1:{port}/db",
        "mysql://me:hunter2@127.0.0.1:{port}/db",
        "host=127.0.0.1 port={port} password=hunter2",
    ],
)
def test_no_message_shows_a_password(url):
    shown = []

    def connect():
        store = open_store(url.format(port=free_port()))
        shown.append(store.database)
        store.check()

    with pytest.raises((ValueError, Unavailable)) as caught:
        connect()
    assert "hunter2" not in " ".join(map(str, [*shown, caught.value, caught.value.__cause__]))
