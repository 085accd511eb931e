"""A resource's history as a transaction sees it: what is stored, under what is not yet."""

import heapq
from collections.abc import Iterable, Iterator
from operator import attrgetter

from nearwise_service.store import History, HistoryChanges, Record
from nearwise_service.store.history import bounds

__all__ = ["History", "PendingHistory", "Record"]


class PendingHistory:
    """Reads like `History`, and collects the changes that commit with the log entry."""

    def __init__(self, stored: History) -> None:
        self._stored = stored
        self.incarnation = stored.incarnation
        self.changes = HistoryChanges()
        self.edits = 0

    def put(self, stream: str, records: Iterable[Record]) -> None:
        """Add records, or replace those with the same keys, which keep their time of arrival."""
        for record in records:
            self.changes.records.setdefault(stream, {})[record.key] = record
            self.edits += 1

    def delete(self, stream: str, start: int | None = None, end: int | None = None) -> None:
        self.changes.deleted.append((stream, *bounds(start, end)))
        self.edits += 1
        for record in self._pending(stream, start, end):
            del self.changes.records[stream][record.key]

    def scan(
        self, stream: str, start: int | None = None, end: int | None = None, reverse: bool = False
    ) -> Iterator[Record]:
        pending = sorted(self._pending(stream, start, end), key=attrgetter("key"), reverse=reverse)
        replaced = {record.key for record in pending}
        stored = (
            record
            for record in self._stored.scan(stream, start, end, reverse)
            if record.key not in replaced and not self._is_deleted(stream, record.key)
        )
        return iter(heapq.merge(stored, pending, key=attrgetter("key"), reverse=reverse))

    def get(self, stream: str, key: int) -> Record | None:
        return self.get_many(stream, [key]).get(key)

    def get_many(self, stream: str, keys: Iterable[int]) -> dict[int, Record]:
        pending, wanted = self.changes.records.get(stream, {}), list(keys)
        rest = (key for key in wanted if key not in pending and not self._is_deleted(stream, key))
        found = self._stored.get_many(stream, rest)
        return found | {key: pending[key] for key in wanted if key in pending}

    def count(self, stream: str, start: int | None = None, end: int | None = None) -> int:
        if self.changes.deleted or self._pending(stream, start, end):
            return sum(1 for _ in self.scan(stream, start, end))
        return self._stored.count(stream, start, end)

    def _pending(self, stream: str, start: int | None, end: int | None) -> list[Record]:
        start, end = bounds(start, end)
        records = self.changes.records.get(stream, {})
        return [record for key, record in records.items() if start <= key <= end]

    def _is_deleted(self, stream: str, key: int) -> bool:
        return any(of == stream and start <= key <= end for of, start, end in self.changes.deleted)
