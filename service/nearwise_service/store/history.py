"""A resource's history: named streams of records, each in the order of an integer key."""

import heapq
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from operator import attrgetter
from typing import NamedTuple

from nearwise_service.store.database import Connection, Database

FIRST, LAST = -(2**63), 2**63 - 1
FIRST_PAGE = 32
PAGE = 2_000
RECORDS_A_STATEMENT = 250
KEYS_A_QUERY = 500
ROW_BYTES = 100  # What a record takes beside its data, with its places in two indexes.
IN_STREAM = "FROM nearwise_history WHERE incarnation = ? AND stream = ?"
IN_RANGE = f"{IN_STREAM} AND key >= ? AND key <= ?"


class Record(NamedTuple):
    """One item of a stream."""

    key: int
    data: bytes


as_record = partial(tuple.__new__, Record)  # Several times as fast as `Record._make`.


def bounds(start: int | None, end: int | None) -> tuple[int, int]:
    """A range of keys with both ends included, clipped to what a key can be."""
    low = FIRST if start is None else min(max(start, FIRST), LAST)
    return low, LAST if end is None else min(max(end, FIRST), LAST)


class History:
    """The committed history of one incarnation of a resource. Ranges include both ends."""

    def __init__(self, database: Database, incarnation: int) -> None:
        self.database = database
        self.incarnation = incarnation

    def scan(
        self,
        stream: str,
        start: int | None = None,
        end: int | None = None,
        reverse: bool = False,
        size: int = FIRST_PAGE,
    ) -> Iterator[Record]:
        """The records of a range, fetched as they are consumed, in pages that grow from `size`."""
        start, end = bounds(start, end)
        order = "DESC" if reverse else "ASC"
        sql = f"SELECT key, data {IN_RANGE} ORDER BY key {order} LIMIT ?"
        while start <= end:
            page = self.database.query(sql, self.incarnation, stream, start, end, size)
            yield from map(as_record, page)
            if len(page) < size:
                return
            if reverse:
                end = page[-1][0] - 1
            else:
                start = page[-1][0] + 1
            size = min(4 * size, PAGE)

    def first(self, stream: str, start: int | None = None, end: int | None = None) -> Record | None:
        return next(self.scan(stream, start, end, size=1), None)

    def last(self, stream: str, start: int | None = None, end: int | None = None) -> Record | None:
        return next(self.scan(stream, start, end, reverse=True, size=1), None)

    def get(self, stream: str, key: int) -> Record | None:
        return self.get_many(stream, [key]).get(key)

    def get_many(self, stream: str, keys: Iterable[int]) -> dict[int, Record]:
        """The records that exist among `keys`."""
        wanted = [key for key in keys if FIRST <= key <= LAST]
        found = {}
        for first in range(0, len(wanted), KEYS_A_QUERY):
            some = wanted[first : first + KEYS_A_QUERY]
            sql = f"SELECT key, data {IN_STREAM} AND key IN ({', '.join('?' * len(some))})"
            for row in self.database.query(sql, self.incarnation, stream, *some):
                found[row[0]] = Record._make(row)
        return found

    def count(self, stream: str, start: int | None = None, end: int | None = None) -> int:
        sql = f"SELECT count(*) {IN_RANGE}"
        return int(self.database.query(sql, self.incarnation, stream, *bounds(start, end))[0][0])


class PendingHistory(History):
    """Collects the changes that commit with the log entry, and reads as if they had."""

    def __init__(self, stored: History) -> None:
        super().__init__(stored.database, stored.incarnation)
        self.stored = stored
        self._deleted: list[tuple[str, int, int]] = []
        self._records: dict[str, dict[int, Record]] = {}
        self.edits = 0

    def put(self, stream: str, records: Iterable[Record]) -> None:
        """Add records, or replace those with the same keys, which keep their time of arrival."""
        by_key = {record.key: record for record in records}
        self._records.setdefault(stream, {}).update(by_key)
        self.edits += len(by_key)

    def delete(self, stream: str, start: int | None = None, end: int | None = None) -> None:
        self._deleted.append((stream, *bounds(start, end)))
        self.edits += 1
        for record in self._pending(stream, start, end):
            del self._records[stream][record.key]

    def scan(
        self,
        stream: str,
        start: int | None = None,
        end: int | None = None,
        reverse: bool = False,
        size: int = FIRST_PAGE,
    ) -> Iterator[Record]:
        pending = sorted(self._pending(stream, start, end), key=attrgetter("key"), reverse=reverse)
        replaced = {record.key for record in pending}
        stored = (
            record
            for record in super().scan(stream, start, end, reverse, size)
            if record.key not in replaced and not self._is_deleted(stream, record.key)
        )
        return iter(heapq.merge(stored, pending, key=attrgetter("key"), reverse=reverse))

    def get_many(self, stream: str, keys: Iterable[int]) -> dict[int, Record]:
        pending = self._records.get(stream, {})
        wanted = list(keys)
        rest = (key for key in wanted if key not in pending and not self._is_deleted(stream, key))
        found = super().get_many(stream, rest)
        return found | {key: pending[key] for key in wanted if key in pending}

    def count(self, stream: str, start: int | None = None, end: int | None = None) -> int:
        if self._deleted or self._pending(stream, start, end):
            return sum(1 for _ in self.scan(stream, start, end))
        return super().count(stream, start, end)

    @property
    def nbytes(self) -> int:
        """Roughly what the new records will take in the database."""
        records = chain.from_iterable(map(dict.values, self._records.values()))
        sizes = list(map(len, map(attrgetter("data"), records)))
        return sum(sizes) + ROW_BYTES * len(sizes)

    def write(self, connection: Connection, now: float) -> None:
        """Store the changes: the deletions first, then the new records."""
        for stream, start, end in self._deleted:
            connection.execute(f"DELETE {IN_RANGE}", (self.incarnation, stream, start, end))
        for stream, records in self._records.items():
            each = iter(records.values())
            while fields := list(chain.from_iterable(islice(each, RECORDS_A_STATEMENT))):
                rows = ", ".join(["(?, ?)"] * (len(fields) // 2))
                connection.execute(
                    "INSERT INTO nearwise_history (incarnation, stream, arrived, key, data)"
                    f" SELECT ?, ?, ?, column1, column2 FROM (VALUES {rows}) AS sent WHERE TRUE"
                    " ON CONFLICT (incarnation, stream, key) DO UPDATE SET data = excluded.data",
                    (self.incarnation, stream, now, *fields),
                )

    def _pending(self, stream: str, start: int | None, end: int | None) -> list[Record]:
        start, end = bounds(start, end)
        records = self._records.get(stream, {})
        return [record for key, record in records.items() if start <= key <= end]

    def _is_deleted(self, stream: str, key: int) -> bool:
        return any(of == stream and start <= key <= end for of, start, end in self._deleted)
