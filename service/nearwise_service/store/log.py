"""Each resource's head, log, snapshots and receipts.

A commit swaps the head row, so of two workers that start from the same head only one succeeds.
A unique key on the log could not do that, because trimming frees old sequence numbers.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from nearwise_service.store.database import Connection, Database
from nearwise_service.store.history import IN_STREAM, History, PendingHistory

AT = "kind = ? AND name = ?"
HEAD = f"SELECT incarnation, seq, snapshot, stamp FROM nearwise_resources WHERE {AT}"
ENTRIES_A_QUERY = 32
PART_BYTES = 16 << 20  # Both databases cap one value at about 1 GB.


class Address(NamedTuple):
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name!r}"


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
    """One log entry, and all that is stored with it."""

    stamp: int
    entry: bytes
    summary: bytes
    history: PendingHistory
    receipts: dict[str, Receipt]
    now: float


class LostRace(Exception):
    """Another worker moved the head first. Nothing was written."""


class Store:
    """The durable state of every resource. Any thread may call it."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def check(self) -> None:
        """Raise `Unavailable` or `Damaged` unless the store answers."""
        self.database.query("SELECT version FROM nearwise_format")

    def close(self) -> None:
        self.database.close()

    def head(self, address: Address) -> Head | None:
        rows = self.database.query(HEAD, *address)
        return Head._make(rows[0]) if rows else None

    def is_at(self, address: Address, head: Head) -> bool:
        """True only if the head is known, without waiting, to be `head`. For one thread only."""
        return self.database.peek(HEAD, *address) == [head]

    def summaries(self, kind: str) -> list[tuple[str, int, bytes]]:
        """The name, incarnation and summary of each resource of a kind, by name."""
        sql = "SELECT name, incarnation, summary FROM nearwise_resources WHERE kind = ?"
        return sorted(self.database.query(sql, kind))

    def view(self) -> AbstractContextManager[object]:
        """Within the block, this thread reads the store as of one moment."""
        return self.database.transaction(write=False)

    @contextmanager
    def turn(self, address: Address) -> Iterator[Connection]:
        """Within the block, nobody else changes the resource. Its writes commit at the end."""
        with self.database.transaction(write=True) as connection:
            connection.execute(f"{HEAD} {self.database.lock_rows}", address).fetchall()
            yield connection

    def commit(self, address: Address, head: Head, commit: Commit) -> None:
        """Append the entry after `head`, or raise `LostRace`. After seq 0, create the resource."""
        with self.database.transaction(write=True) as connection:
            if head.seq:
                swap = connection.execute(
                    "UPDATE nearwise_resources SET seq = seq + 1, stamp = ?, summary = ?"
                    f" WHERE {AT} AND incarnation = ? AND seq = ? AND stamp = ?",
                    (commit.stamp, commit.summary, *address, *_entry_at(head)),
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
        sql = "SELECT DISTINCT seq FROM nearwise_snapshots WHERE incarnation = ? ORDER BY seq DESC"
        return [seq for (seq,) in self.database.query(sql, head.incarnation)]

    def snapshot(self, head: Head, seq: int) -> bytes:
        sql = "SELECT data FROM nearwise_snapshots WHERE incarnation = ? AND seq = ? ORDER BY part"
        return b"".join(part for (part,) in self.database.query(sql, head.incarnation, seq))

    def save_snapshot(self, address: Address, head: Head, data: bytes, previous: int) -> bool:
        """Store the state at `head`, unless there is a newer snapshot or the log never led there.

        The snapshot at `previous` and the log after it stay, in case this one is ever damaged.
        """
        with self.database.transaction(write=True) as connection:
            if not self.has_entry(head):
                return False
            swap = connection.execute(
                "UPDATE nearwise_resources SET snapshot = ?"
                f" WHERE {AT} AND incarnation = ? AND snapshot = ?",
                (head.seq, *address, head.incarnation, head.snapshot),
            )
            if not swap.rowcount:
                return False
            kept = head.incarnation, previous
            connection.execute("DELETE FROM nearwise_log WHERE incarnation = ? AND seq <= ?", kept)
            connection.execute(
                "DELETE FROM nearwise_snapshots WHERE incarnation = ? AND seq <> ?", kept
            )
            for part, start in enumerate(range(0, len(data), PART_BYTES)):
                connection.execute(
                    "INSERT INTO nearwise_snapshots VALUES (?, ?, ?, ?)",
                    (head.incarnation, head.seq, part, data[start : start + PART_BYTES]),
                )
        return True

    def receipt(self, address: Address, key: str) -> Receipt | None:
        sql = f"SELECT digest, answer FROM nearwise_receipts WHERE {AT} AND key = ?"
        rows = self.database.query(sql, *address, key)
        return Receipt._make(rows[0]) if rows else None

    def delete(self, address: Address, receipts: dict[str, Receipt], now: float) -> bool:
        """Remove a resource with all that it has stored, and say whether it existed."""
        with self.turn(address) as connection:
            if (head := self.head(address)) is None:
                return False
            for table in ("resources", "receipts"):
                connection.execute(f"DELETE FROM nearwise_{table} WHERE {AT}", address)
            for table in ("log", "snapshots", "history"):
                sql = f"DELETE FROM nearwise_{table} WHERE incarnation = ?"
                connection.execute(sql, (head.incarnation,))
            _keep_receipts(connection, address, receipts, now)
        return True

    def history(self, incarnation: int) -> History:
        return History(self.database, incarnation)

    def expire_history(self, incarnation: int, stream: str, before: float) -> None:
        """Remove the records of a stream that arrived before a time."""
        self._expire(f"{IN_STREAM} AND arrived < ?", incarnation, stream, before)

    def expire_receipts(self, before: float) -> None:
        self._expire("FROM nearwise_receipts WHERE arrived < ?", before)

    def _expire(self, rows: str, *parameters: object) -> None:
        if self.database.query(f"SELECT 1 {rows} LIMIT 1", *parameters):
            with self.database.transaction(write=True) as connection:
                connection.execute(f"DELETE {rows}", parameters)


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
