"""Each resource's head, log, snapshots and receipts.

A commit swaps the head row, so of two workers that start from the same head only one succeeds.
A unique key on the log could not do that, because trimming frees old sequence numbers.
"""

import hashlib
import secrets
import time
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import NamedTuple

from nearwise_service.errors import Unavailable
from nearwise_service.store.database import PAUSE_SECONDS, Connection, Database
from nearwise_service.store.history import History, PendingHistory

AT = "kind = ? AND name = ?"
HEAD = f"SELECT incarnation, seq, snapshot, stamp FROM nearwise_resources WHERE {AT}"
ENTRIES_A_QUERY = 32
PART_BYTES = 8 << 20  # On SQLite, other writes wait for one part at a time.
LARGE_SNAPSHOT_BYTES = 8 << 20
TRIM_BYTES = 2 << 20  # SQLite overwrites what it deletes, so a longer log goes in steps of this.
SPENT = "incarnation = ? AND seq <= ?"  # The log up to the older of the two snapshots.
TRIM = f"DELETE FROM nearwise_log WHERE {SPENT}"
# The parts of snapshots that were written ahead, and which no head has come to name.
UNFINISHED = """(incarnation, seq) NOT IN (
    SELECT incarnation, s.seq FROM nearwise_resources JOIN nearwise_snapshots AS s
    USING (incarnation) WHERE s.seq <= snapshot)"""
OLDER_SNAPSHOTS = """SELECT incarnation, min(s.seq) FROM nearwise_resources
    JOIN nearwise_snapshots AS s USING (incarnation) WHERE s.seq < snapshot GROUP BY incarnation"""
DELETED = "deleted"  # The kind of a deleted resource, until all that it stored has been removed.
# How many rows of each table one transaction removes, so that no write waits long.
ROWS_A_STEP = {"history": 1_000, "receipts": 1_000, "log": 8, "snapshots": 1}

Parts = dict[int, memoryview]


class Address(NamedTuple):
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name!r}"

    @property
    def lock_key(self) -> int:
        return int.from_bytes(hashlib.sha256(str(self).encode()).digest()[:8], signed=True)


class Head(NamedTuple):
    """Where a resource stands: its last entry and its newest snapshot, 0 for none.

    The incarnation is drawn when a resource is made, and tells it from a deleted namesake. The
    stamp is drawn for each entry. A store that falls back, to a backup or to a standby that
    lagged, uses its numbers again, and only the stamp tells the new entries from the lost.
    """

    incarnation: int
    seq: int
    snapshot: int
    stamp: int


class Receipt(NamedTuple):
    """The answer to a write that carried an idempotency key, with a digest of the request."""

    digest: str
    answer: bytes


class Commit(NamedTuple):
    """One log entry, and all that is stored with it.

    `snapshot` is the state after the entry, with the number of the earlier snapshot to keep.
    """

    stamp: int
    entry: bytes
    summary: bytes
    history: PendingHistory
    receipts: dict[str, Receipt]
    now: float
    snapshot: tuple[bytes, int] | None = None

    def after(self, head: Head) -> Head:
        """Where this commit takes a resource."""
        seq = head.seq + 1
        return Head(head.incarnation, seq, seq if self.snapshot else head.snapshot, self.stamp)


class LostRace(Exception):
    """Another worker moved the head first, or has the resource's lock. Nothing was written."""


class Store:
    """The durable state of every resource. Any thread may call it."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.stopping = False
        self.cleaner: Executor | None = None  # It takes the work that no write need wait for.
        self._trimming: Future[None] | None = None

    def check(self) -> None:
        """Raise `Unavailable` or `Damaged` unless the store answers."""
        self.database.query("SELECT version FROM nearwise_format")

    def prepare(self) -> None:
        """Do what is too slow to do once requests are being served."""
        self._remove("snapshots", UNFINISHED)
        for spent in self.database.query(OLDER_SNAPSHOTS) if self.database.is_local else ():
            self._remove("log", SPENT, *spent)
        self.database.prepare()

    def close(self) -> None:
        self.database.close()

    def head(self, address: Address) -> Head | None:
        rows = self.database.query(HEAD, *address)
        return Head._make(rows[0]) if rows else None

    def peek_head(self, address: Address) -> Head | None:
        """The head, if there is one and it can be had without waiting. For one thread only."""
        rows = self.database.peek(HEAD, *address)
        return Head._make(rows[0]) if rows else None

    def summaries(self, kind: str) -> list[tuple[str, int, bytes]]:
        """The name, incarnation and summary of each resource of a kind, by name."""
        sql = "SELECT name, incarnation, summary FROM nearwise_resources WHERE kind = ?"
        return sorted(self.database.query(sql, kind))

    def view(self) -> AbstractContextManager[object]:
        """Within the block, this thread reads the store as of one moment."""
        return self.database.transaction(write=False)

    def lock(self, address: Address) -> AbstractContextManager[object]:
        """Within the block, no other worker commits to the resource."""
        return self.database.lock(address.lock_key)

    def commit(self, address: Address, head: Head, commit: Commit) -> None:
        """Append the entry after `head`, or raise `LostRace`. After seq 0, create the resource."""
        data, previous = commit.snapshot or (b"", 0)
        with (
            self._written_ahead(head, head.seq + 1, data, previous) as parts,
            self.database.transaction(write=True) as connection,
        ):
            if head.seq:
                unlocked, key = self.database.unlocked(address.lock_key)
                swap = connection.execute(
                    "UPDATE nearwise_resources SET seq = seq + 1, stamp = ?, summary = ?"
                    f" WHERE {AT} AND incarnation = ? AND seq = ? AND stamp = ? AND {unlocked}",
                    (commit.stamp, commit.summary, *address, *_entry_at(head), *key),
                )
            else:
                swap = connection.execute(
                    "INSERT INTO nearwise_resources VALUES (?, ?, ?, 1, 0, ?, ?)"
                    " ON CONFLICT DO NOTHING",
                    (*address, head.incarnation, commit.stamp, commit.summary),
                )
            if not swap.rowcount:
                raise LostRace
            connection.execute(
                "INSERT INTO nearwise_log VALUES (?, ?, ?, ?)",
                (head.incarnation, head.seq + 1, commit.stamp, commit.entry),
            )
            commit.history.write(connection, commit.now)
            _keep_receipts(connection, address, commit.receipts, commit.now)
            if commit.snapshot:
                _put_snapshot(connection, address, commit.after(head), parts, previous)
                connection.execute(TRIM, (head.incarnation, previous))

    def has_entry(self, head: Head) -> bool:
        """Whether the log holds the very entry that once led to `head`."""
        sql = "SELECT 1 FROM nearwise_log WHERE incarnation = ? AND seq = ? AND stamp = ?"
        return bool(self.database.query(sql, *_entry_at(head)))

    def entries(self, head: Head, after: int) -> Iterator[tuple[int, bytes]]:
        """The entries that are still stored from `after` (excluded) to the head, in order."""
        sql = (
            "SELECT seq, data FROM nearwise_log"
            " WHERE incarnation = ? AND seq > ? AND seq <= ? ORDER BY seq"
        )
        for start in range(after, head.seq, ENTRIES_A_QUERY):
            end = min(start + ENTRIES_A_QUERY, head.seq)
            yield from self.database.query(sql, head.incarnation, start, end)

    def snapshots(self, head: Head) -> list[int]:
        """The sequence numbers of the stored snapshots, newest first."""
        sql = "SELECT DISTINCT seq FROM nearwise_snapshots WHERE incarnation = ? AND seq <= ?"
        rows = self.database.query(f"{sql} ORDER BY seq DESC", head.incarnation, head.snapshot)
        return [seq for (seq,) in rows]

    def snapshot(self, head: Head, seq: int) -> bytes:
        sql = "SELECT data FROM nearwise_snapshots WHERE incarnation = ? AND seq = ? ORDER BY part"
        return b"".join(part for (part,) in self.database.query(sql, head.incarnation, seq))

    def save_snapshot(self, address: Address, head: Head, data: bytes, previous: int) -> bool:
        """Store the state at `head`, unless there is a newer snapshot or the log never led there.

        The snapshot at `previous` and the log after it stay, in case this one is ever damaged.
        """
        with (
            self._written_ahead(head, head.seq, data, previous) as parts,
            self.database.transaction(write=True) as connection,
        ):
            if not self.has_entry(head):
                return False
            swap = connection.execute(  # It changes nothing, but checks and locks the head.
                "UPDATE nearwise_resources SET snapshot = snapshot"
                f" WHERE {AT} AND incarnation = ? AND snapshot = ?",
                (*address, head.incarnation, head.snapshot),
            )
            if not swap.rowcount:
                return False
            _put_snapshot(connection, address, head, parts, previous)
            if not (step := self._trim_step(head.incarnation, previous)):
                connection.execute(TRIM, (head.incarnation, previous))
        if step and self.cleaner:  # If it is cut short, the next snapshot or start ends it.
            spent = SPENT, head.incarnation, previous
            self._trimming = self.cleaner.submit(self._remove, "log", *spent, step=step)
        return True

    def _trim_step(self, incarnation: int, previous: int) -> int:
        """How many spent entries the cleaner should remove at a time; 0 if all must go at once.

        It takes one log at a time, or busy writers would outrun it and fill the disk.
        """
        busy = self._trimming and not self._trimming.done()
        if busy or self.stopping or not (self.cleaner and self.database.is_local):
            return 0
        sql = f"SELECT count(*), total(length(data)) FROM nearwise_log WHERE {SPENT}"
        [(entries, nbytes)] = self.database.query(sql, incarnation, previous)
        return max(1, int(entries * TRIM_BYTES / nbytes)) if nbytes > TRIM_BYTES else 0

    @contextmanager
    def _written_ahead(self, head: Head, seq: int, data: bytes, previous: int) -> Iterator[Parts]:
        """A snapshot's parts, once most of a large one's work is done in short transactions.

        Nobody reads these parts until the head names their snapshot. Their numbers start at random,
        to tell them from any that another try has left.
        """
        first, starts = secrets.randbits(30), range(0, len(data), PART_BYTES)
        parts = dict(enumerate((memoryview(data)[at : at + PART_BYTES] for at in starts), first))
        if len(data) < LARGE_SNAPSHOT_BYTES or self.stopping:
            yield parts
            return
        if self.has_entry(head) and previous in self.snapshots(head):
            for table in ("snapshots", "log"):
                self._remove(table, "incarnation = ? AND seq < ?", head.incarnation, previous)
        try:
            # On PostgreSQL a long transaction holds up no other resource.
            for part, piece in parts.items() if self.database.is_local else ():
                with self.database.transaction(write=True) as connection:
                    connection.execute(
                        "INSERT INTO nearwise_snapshots SELECT ?, ?, ?, ? WHERE NOT EXISTS (SELECT"
                        " 1 FROM nearwise_resources WHERE incarnation = ? AND snapshot >= ?)",
                        (head.incarnation, seq, part, piece, head.incarnation, seq),
                    )
                time.sleep(PAUSE_SECONDS)
            yield parts
        finally:
            with suppress(Unavailable):  # The next snapshot or the next start removes them too.
                self._remove("snapshots", f"incarnation = ? AND {UNFINISHED}", head.incarnation)

    def receipt(self, address: Address, key: str) -> Receipt | None:
        sql = f"SELECT digest, answer FROM nearwise_receipts WHERE {AT} AND key = ?"
        rows = self.database.query(sql, *address, key)
        return Receipt._make(rows[0]) if rows else None

    def rename(self, address: Address, name: str, receipts: dict[str, Receipt], now: float) -> bool:
        """Move a resource to a free name, and say whether it was done.

        Its receipts stay with the old name, where the retries that they are for will arrive.
        """
        with self.database.transaction(write=True) as connection:
            moved = connection.execute(
                f"UPDATE nearwise_resources SET name = ? WHERE {AT} AND NOT EXISTS ({HEAD})",
                (name, *address, address.kind, name),
            ).rowcount
            _keep_receipts(connection, address, receipts if moved else {}, now)
        return bool(moved)

    def delete(self, address: Address, receipts: dict[str, Receipt], now: float) -> bool:
        """Take a resource out of use, and say whether it existed. `purge` removes its data."""
        with self.database.transaction(write=True) as connection:
            deleted = connection.execute(
                "UPDATE nearwise_resources"
                f" SET kind = ?, name = CAST(incarnation AS TEXT), summary = ? WHERE {AT}",
                (DELETED, b"{}", *address),
            ).rowcount
            if deleted:
                connection.execute(f"DELETE FROM nearwise_receipts WHERE {AT}", address)
                _keep_receipts(connection, address, receipts, now)
        return bool(deleted)

    def forget_receipts(self, address: Address, before: float) -> None:
        """Remove a resource's receipts in steps, since `delete` removes those left all at once."""
        self._remove("receipts", f"{AT} AND arrived < ?", *address, before)

    def purge(self) -> bool:
        """Remove all that deleted resources stored, and say whether there were any."""
        deleted = self.summaries(DELETED)
        for name, incarnation, _ in deleted:
            for table in ("snapshots", "log", "history"):
                self._remove(table, "incarnation = ?", incarnation)
            with self.database.transaction(write=True) as connection:
                connection.execute(f"DELETE FROM nearwise_resources WHERE {AT}", (DELETED, name))
        return bool(deleted)

    def with_records(self, stream: str, before: float) -> list[Address]:
        """The resources that have, in a stream, a record which arrived before a time."""
        sql = (
            "SELECT kind, name FROM nearwise_resources AS r WHERE (SELECT min(arrived)"
            " FROM nearwise_history WHERE incarnation = r.incarnation AND stream = ?) < ?"
        )
        rows = self.database.query(sql, stream, before)
        return [Address(kind, name) for kind, name in rows if kind != DELETED]

    def history(self, incarnation: int) -> History:
        return History(self.database, incarnation)

    def expire_history(self, incarnation: int, stream: str, before: float) -> None:
        """Remove the records of a stream that arrived before a time."""
        condition = "incarnation = ? AND stream = ? AND arrived < ?"
        self._remove("history", condition, incarnation, stream, before)

    def expire_receipts(self, before: float) -> None:
        self._remove("receipts", "arrived < ?", before)

    def _remove(self, table: str, condition: str, *parameters: object, step: int = 0) -> None:
        """Delete rows in many short transactions. Setting `stopping` interrupts it."""
        row_id, rows = self.database.row_id, f"FROM nearwise_{table} WHERE"
        some = f"SELECT {row_id} {rows} {condition} LIMIT"
        while self.database.query(f"{some} 1", *parameters):
            if self.stopping:
                raise Unavailable("The service is stopping.")
            with self.database.transaction(write=True) as connection:
                sql = f"DELETE {rows} {row_id} IN ({some} {step or ROWS_A_STEP[table]})"
                connection.execute(sql, parameters)
            time.sleep(PAUSE_SECONDS)


def _put_snapshot(
    connection: Connection, address: Address, head: Head, parts: Parts, previous: int
) -> None:
    """Have the head name a snapshot, and store those of its parts that were not written ahead."""
    connection.execute(
        f"UPDATE nearwise_resources SET snapshot = ? WHERE {AT}", (head.seq, *address)
    )
    kept, own = (head.incarnation, previous), (head.incarnation, head.seq)
    connection.execute(
        "DELETE FROM nearwise_snapshots WHERE incarnation = ? AND seq <> ?"
        " AND NOT (seq = ? AND part BETWEEN ? AND ?)",
        (*kept, head.seq, min(parts), max(parts)),
    )
    sql = "SELECT part FROM nearwise_snapshots WHERE incarnation = ? AND seq = ?"
    for part in parts.keys() - {part for (part,) in connection.execute(sql, own).fetchall()}:
        connection.execute(
            "INSERT INTO nearwise_snapshots VALUES (?, ?, ?, ?)", (*own, part, parts[part])
        )


def _entry_at(head: Head) -> tuple[int, int, int]:
    return head.incarnation, head.seq, head.stamp


def _keep_receipts(
    connection: Connection, address: Address, receipts: dict[str, Receipt], now: float
) -> None:
    for key, receipt in receipts.items():
        connection.execute(
            "INSERT INTO nearwise_receipts VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            (*address, key, now, *receipt),
        )
