"""Each resource's head, log and snapshots.

A commit swaps the head row, so of two workers that start from the same head only one succeeds.
A unique key on the log could not do that, because trimming frees old sequence numbers.
"""

import hashlib
import secrets
import time
from bisect import bisect
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import accumulate
from typing import NamedTuple

from nearwise_service.errors import Damaged, Unavailable
from nearwise_service.store.database import FORMAT, Connection, Database
from nearwise_service.store.history import History, PendingHistory
from nearwise_service.store.receipts import PendingReceipts, Receipt, Receipts

AT = "kind = ? AND name = ?"
HEAD = f"SELECT incarnation, seq, snapshot_seq, stamp FROM nearwise_resources WHERE {AT}"
ENTRIES_A_QUERY = 32
PART_BYTES = 8 << 20  # On SQLite, other writes wait for one part at a time.
# The parts of snapshots that were written ahead, and which no head has come to name.
UNFINISHED = """(incarnation, seq) NOT IN (
    SELECT incarnation, s.seq FROM nearwise_resources JOIN nearwise_snapshots AS s
    USING (incarnation) WHERE s.seq <= snapshot_seq)"""
OLDER_SNAPSHOTS = """SELECT incarnation, min(s.seq) FROM nearwise_resources
    JOIN nearwise_snapshots AS s USING (incarnation) WHERE s.seq < snapshot_seq AND {}
    GROUP BY incarnation"""
DELETED = "deleted"  # The kind of a deleted resource, until all that it stored has been removed.
VACATED = "vacated"  # The key of a name's receipt that tells when a resource last left it.
CLOCK_READINGS = 5
# The most that one transaction of a long removal takes, so that no write waits long.
ROWS_A_STEP = 1_000
BYTES_A_STEP = 2 << 20

Parts = dict[int, memoryview]


class Address(NamedTuple):
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name!r}"

    @property
    def number(self) -> int:
        """Stands for the name, as the key of its lock and the owner of its receipts."""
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


class Commit(NamedTuple):
    """One log entry, and all that is stored with it.

    `snapshot` is the state after the entry, with the number of the earlier snapshot to keep.
    A commit that `uses_reserve` may take the last room on the disk.
    """

    stamp: int
    entry: bytes
    summary: bytes
    history: PendingHistory
    receipts: PendingReceipts
    now: float
    snapshot: tuple[bytes, int] | None = None
    uses_reserve: bool = False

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

    def check(self) -> None:
        """Raise `Unavailable` or `Damaged` unless the store answers."""
        self.database.format()

    def remove_unfinished(self) -> None:
        """Remove the parts of snapshots that a kill cut short."""
        self._remove("snapshots", UNFINISHED)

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
        return sorted(self.database.query(f"{sql} AND format = ?", kind, FORMAT))

    def view(self) -> AbstractContextManager[object]:
        """Within the block, this thread reads the store as of one moment."""
        return self.database.transaction(write=False)

    def lock(self, address: Address) -> AbstractContextManager[object]:
        """Within the block, no other worker commits to the resource."""
        return self.database.lock(address.number)

    def commit(self, address: Address, head: Head, commit: Commit) -> None:
        """Append the entry after `head`, or raise `LostRace`. After seq 0, create the resource."""
        if commit.uses_reserve:
            self.database.deleting(lambda: self._commit(address, head, commit))
        else:
            self._commit(address, head, commit)

    def _commit(self, address: Address, head: Head, commit: Commit) -> None:
        data, previous = commit.snapshot or (b"", 0)
        self.database.admit(
            len(commit.entry) + commit.history.nbytes + len(data), commit.uses_reserve
        )
        with (
            self._written_ahead(head, head.seq + 1, data, previous) as parts,
            self.database.transaction(write=True) as connection,
        ):
            if head.seq:
                unlocked, key = self.database.unlocked(address.number)
                swap = connection.execute(
                    "UPDATE nearwise_resources SET seq = seq + 1, stamp = ?, summary = ?"
                    f" WHERE {AT} AND incarnation = ? AND seq = ? AND stamp = ? AND {unlocked}",
                    (commit.stamp, commit.summary, *address, *_entry_at(head), *key),
                )
            else:
                swap = connection.execute(
                    "INSERT INTO nearwise_resources VALUES (?, ?, ?, 1, 0, ?, ?, ?)"
                    " ON CONFLICT DO NOTHING",
                    (*address, head.incarnation, commit.stamp, commit.summary, FORMAT),
                )
            if not swap.rowcount:
                raise LostRace
            connection.execute(
                "INSERT INTO nearwise_log VALUES (?, ?, ?, ?)",
                (head.incarnation, head.seq + 1, commit.stamp, commit.entry),
            )
            commit.history.write(connection, commit.now)
            commit.receipts.write(connection, commit.now)
            if commit.snapshot:
                _put_snapshot(connection, address, commit.after(head), parts, previous)

    def has_entry(self, head: Head) -> bool:
        """Whether the log holds the very entry that once led to `head`."""
        sql = "SELECT 1 FROM nearwise_log WHERE incarnation = ? AND seq = ? AND stamp = ?"
        return bool(self.database.query(sql, *_entry_at(head)))

    def entries(self, head: Head, after: int) -> Iterator[tuple[int, bytes]]:
        """The entries from `after` (excluded) to the head, in order. A gap is `Damaged`."""
        sql = "SELECT seq, data FROM nearwise_log WHERE incarnation = ? AND seq > ? AND seq <= ?"
        for start in range(after, head.seq, ENTRIES_A_QUERY):
            end = min(start + ENTRIES_A_QUERY, head.seq)
            page = dict(self.database.query(sql, head.incarnation, start, end))
            for seq in range(start + 1, end + 1):
                if seq not in page:
                    raise Damaged(f"Log entry {seq} is missing.")
                yield seq, page[seq]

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
        self.database.admit(len(data), uses_reserve=False)
        with (
            self._written_ahead(head, head.seq, data, previous) as parts,
            self.database.transaction(write=True) as connection,
        ):
            if not self.has_entry(head):
                return False
            swap = connection.execute(  # It changes nothing, but checks and locks the head.
                "UPDATE nearwise_resources SET snapshot_seq = snapshot_seq"
                f" WHERE {AT} AND incarnation = ? AND snapshot_seq = ?",
                (*address, head.incarnation, head.snapshot),
            )
            if not swap.rowcount:
                return False
            _put_snapshot(connection, address, head, parts, previous)
        return True

    def trim(self, incarnation: int | None = None) -> None:
        """Remove the log up to the older of the two snapshots, of one resource or of all."""
        if incarnation is None:
            older = self.database.query(OLDER_SNAPSHOTS.format("TRUE"))
        else:
            older = self.database.query(OLDER_SNAPSHOTS.format("incarnation = ?"), incarnation)
        for spent in older:
            self._remove("log", "incarnation = ? AND seq <= ?", *spent)

    @contextmanager
    def _written_ahead(self, head: Head, seq: int, data: bytes, previous: int) -> Iterator[Parts]:
        """A snapshot's parts, once most of a large one's work is done in short transactions.

        Nobody reads these parts until the head names their snapshot. Their numbers start at random,
        to tell them from any that another try has left.
        """
        pieces = (memoryview(data)[at : at + PART_BYTES] for at in range(0, len(data), PART_BYTES))
        parts = dict(enumerate(pieces, secrets.randbits(30)))
        if len(parts) < 2 or self.database.stopping:
            yield parts
            return
        if self.has_entry(head) and previous in self.snapshots(head):
            self._remove("snapshots", "incarnation = ? AND seq < ?", head.incarnation, previous)
        try:
            # On PostgreSQL a long transaction holds up no other resource.
            for part, piece in parts.items() if self.database.is_local else ():
                with self.database.step() as connection:
                    connection.execute(
                        "INSERT INTO nearwise_snapshots SELECT ?, ?, ?, ? WHERE NOT EXISTS (SELECT"
                        " 1 FROM nearwise_resources WHERE incarnation = ? AND snapshot_seq >= ?)",
                        (head.incarnation, seq, part, piece, head.incarnation, seq),
                    )
            yield parts
        finally:
            with suppress(Unavailable):  # The next snapshot or the next start removes them too.
                self._remove("snapshots", f"incarnation = ? AND {UNFINISHED}", head.incarnation)

    def receipts(self, owner: int) -> Receipts:
        return Receipts(self.database, owner)

    def receipt_sent_to(self, address: Address, key: str) -> Receipt | None:
        """That of a request to this name, whatever name its resource has now."""
        sql = (
            "SELECT owner FROM nearwise_resources JOIN nearwise_receipts AS sent"
            " ON owner = incarnation AND key = ? WHERE kind = ? AND sent.name = ?"
        )
        owners = self.database.query(f"{sql} ORDER BY arrived DESC", key, *address)
        return self.receipts(owners[0][0]).get(key) if owners else None

    def rename(self, address: Address, name: str, receipts: dict[str, Receipt]) -> bool:
        """Move a resource to a free name, and say whether it was done."""
        sql = f"UPDATE nearwise_resources SET name = ? WHERE {AT} AND NOT EXISTS ({HEAD})"
        return self._vacate(address, receipts, sql, name, *address, address.kind, name)

    def delete(self, address: Address, receipts: dict[str, Receipt]) -> bool:
        """Take a resource out of use, and say whether it existed. `purge` removes its data."""
        sql = (
            "UPDATE nearwise_resources"
            f" SET kind = ?, name = CAST(incarnation AS TEXT), summary = ?, format = ? WHERE {AT}"
        )
        parameters = DELETED, b"{}", FORMAT, *address
        return self.database.deleting(lambda: self._vacate(address, receipts, sql, *parameters))

    def _vacate(
        self, address: Address, receipts: dict[str, Receipt], sql: str, *parameters: object
    ) -> bool:
        with self.database.transaction(write=True) as connection:
            if not connection.execute(sql, parameters).rowcount:
                return False
            kept = PendingReceipts(self.database, address.number)
            kept.added = receipts | {VACATED: Receipt(address.name, "", b"")}
            kept.write(connection, self.database.now())
        return True

    def vacated_since(self, address: Address, moment: float) -> bool:
        """Whether a rename or a deletion has freed this name since a time by the monotonic clock.

        A pause between reading the database's clock and ours makes the event seem later than it
        was, never earlier. So one reading that puts it before the moment is proof.
        """
        vacated = self.receipts(address.number).arrival(VACATED)
        if vacated is None:
            return False
        for _ in range(CLOCK_READINGS):
            age = self.database.now() - vacated
            if not 0 <= age <= time.monotonic() - moment:
                return False
        return True

    def purge(self) -> bool:
        """Remove all that deleted resources stored, and say whether there were any."""
        deleted = self.summaries(DELETED)
        for name, incarnation, _ in deleted:
            for table in ("snapshots", "log", "history"):
                self._remove(table, "incarnation = ?", incarnation)
            self._remove("receipts", "owner = ?", incarnation)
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

    def _remove(self, table: str, condition: str, *parameters: object) -> None:
        """Delete rows in many short transactions."""
        row_id = self.database.row_id
        column = "answer" if table == "receipts" else "data"
        rows = f"FROM nearwise_{table} WHERE {condition} LIMIT"
        measure = f"SELECT length({column}) {rows} {ROWS_A_STEP}"
        while sizes := self.database.query(measure, *parameters):
            count = bisect(list(accumulate(size for (size,) in sizes)), BYTES_A_STEP) or 1
            some = f"SELECT {row_id} {rows} {count}"
            with self.database.step() as connection:
                sql = f"DELETE FROM nearwise_{table} WHERE {row_id} IN ({some})"
                connection.execute(sql, parameters)


def _put_snapshot(
    connection: Connection, address: Address, head: Head, parts: Parts, previous: int
) -> None:
    """Have the head name a snapshot, and store those of its parts that were not written ahead."""
    connection.execute(
        f"UPDATE nearwise_resources SET snapshot_seq = ? WHERE {AT}", (head.seq, *address)
    )
    own = (head.incarnation, head.seq)
    connection.execute(
        "DELETE FROM nearwise_snapshots WHERE incarnation = ? AND seq <> ?"
        " AND NOT (seq = ? AND part BETWEEN ? AND ?)",
        (head.incarnation, previous, head.seq, min(parts), max(parts)),
    )
    sql = "SELECT part FROM nearwise_snapshots WHERE incarnation = ? AND seq = ?"
    for part in parts.keys() - {part for (part,) in connection.execute(sql, own).fetchall()}:
        connection.execute(
            "INSERT INTO nearwise_snapshots VALUES (?, ?, ?, ?)", (*own, part, parts[part])
        )


def _entry_at(head: Head) -> tuple[int, int, int]:
    return head.incarnation, head.seq, head.stamp
