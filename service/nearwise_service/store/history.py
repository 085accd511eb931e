"""A resource's history: named streams of records, each in the order of an integer key."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from nearwise_service.store.database import Connection, Database

FIRST, LAST = -(2**63), 2**63 - 1
PAGE = 2_000
KEYS_A_QUERY = 500
IN_STREAM = "FROM nearwise_history WHERE incarnation = ? AND stream = ?"
IN_RANGE = f"{IN_STREAM} AND key >= ? AND key <= ?"


class Record(NamedTuple):
    """One item of a stream. `value` is what `History.peaks` ranks by."""

    key: int
    data: bytes
    value: float | None = None


def bounds(start: int | None, end: int | None) -> tuple[int, int]:
    """A range of keys with both ends included, clipped to what a key can be."""
    low = FIRST if start is None else min(max(start, FIRST), LAST)
    return low, LAST if end is None else min(max(end, FIRST), LAST)


@dataclass
class HistoryChanges:
    """What one commit does to the history: the deletions first, then the new records."""

    deleted: list[tuple[str, int, int]] = field(default_factory=list)
    records: dict[str, dict[int, Record]] = field(default_factory=dict)

    def write(self, connection: Connection, incarnation: int, now: float) -> None:
        for stream, start, end in self.deleted:
            connection.execute(f"DELETE {IN_RANGE}", (incarnation, stream, start, end))
        for stream, records in self.records.items():
            connection.executemany(
                "INSERT INTO nearwise_history (incarnation, stream, arrived, key, data, value)"
                " VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (incarnation, stream, key)"
                " DO UPDATE SET data = excluded.data, value = excluded.value",
                ((incarnation, stream, now, *record) for record in records.values()),
            )


class History:
    """The committed history of one incarnation of a resource. Ranges include both ends."""

    def __init__(self, database: Database, incarnation: int) -> None:
        self._database = database
        self.incarnation = incarnation

    def scan(
        self, stream: str, start: int | None = None, end: int | None = None, reverse: bool = False
    ) -> Iterator[Record]:
        """The records of a range, fetched in growing pages as they are consumed."""
        start, end = bounds(start, end)
        order = "DESC" if reverse else "ASC"
        sql = f"SELECT key, data, value {IN_RANGE} ORDER BY key {order} LIMIT ?"
        size = 32
        while start <= end:
            page = self._database.query(sql, self.incarnation, stream, start, end, size)
            yield from map(Record._make, page)
            if len(page) < size:
                return
            start, end = (start, page[-1][0] - 1) if reverse else (page[-1][0] + 1, end)
            size = min(4 * size, PAGE)

    def get(self, stream: str, key: int) -> Record | None:
        return self.get_many(stream, [key]).get(key)

    def get_many(self, stream: str, keys: Iterable[int]) -> dict[int, Record]:
        """The records that exist among `keys`."""
        wanted = [key for key in keys if FIRST <= key <= LAST]
        found = {}
        for first in range(0, len(wanted), KEYS_A_QUERY):
            some = wanted[first : first + KEYS_A_QUERY]
            sql = f"SELECT key, data, value {IN_STREAM} AND key IN ({', '.join('?' * len(some))})"
            for row in self._database.query(sql, self.incarnation, stream, *some):
                found[row[0]] = Record._make(row)
        return found

    def count(self, stream: str, start: int | None = None, end: int | None = None) -> int:
        sql = f"SELECT count(*) {IN_RANGE}"
        return int(self._database.query(sql, self.incarnation, stream, *bounds(start, end))[0][0])

    def peaks(self, stream: str, start: int, end: int, width: int) -> list[Record]:
        """Thin a range for a plot: from each `width` keys, the record with the highest value."""
        sql = f"""
            SELECT key, data, value {IN_STREAM} AND key IN (
                SELECT key FROM (
                    SELECT key, row_number() OVER (
                        PARTITION BY (key - ?) / ? ORDER BY value IS NULL, value DESC, key
                    ) AS place {IN_RANGE}
                ) AS ranked WHERE place = 1
            ) ORDER BY key"""
        where = self.incarnation, stream
        rows = self._database.query(sql, *where, start, width, *where, start, end)
        return list(map(Record._make, rows))
