"""Removes from the store what has expired, has been deleted, or is no longer needed."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import orjson

from nearwise_service.errors import Damaged, Refusal, Unavailable
from nearwise_service.runtime.commit import ERASURES
from nearwise_service.runtime.resource import Resource
from nearwise_service.runtime.retries import RECEIPT_SECONDS, redact
from nearwise_service.store import Address, History, Store

logger = logging.getLogger("nearwise")

LITTLE_ROOM_BYTES = 256 << 20  # With less on its disk, the store gives back all that it can.


class Cleaner:
    """Its methods block, and work in short transactions, between which writes go on."""

    def __init__(self, store: Store) -> None:
        self.reclaim_due = True  # The worker before this one may have been killed before it.
        self._store = store
        self._purging = threading.Lock()

    def trim(self, incarnation: int) -> None:
        with suppress(Unavailable):  # The next snapshot or purge does what is left.
            self._store.trim(incarnation)

    def purge(self) -> None:
        """Remove deleted resources and spent logs, unless another thread is at it."""
        if not self._purging.acquire(blocking=False):
            return
        database = self._store.database
        with postponing("Deleted data"):
            while self._store.purge():
                self.reclaim_due = True
            self._store.trim()
            room = database.room()
            if self.reclaim_due or (room is not None and room < LITTLE_ROOM_BYTES):
                self.reclaim_due = not database.reclaim()
        self._purging.release()

    def expire(self, kinds: Sequence[type[Resource]]) -> None:
        now = time.time()
        self._store.expire_receipts(now - RECEIPT_SECONDS)
        for kind in kinds:
            for _, incarnation, summary in summaries(self._store, kind):
                retention = kind.retention(summary)
                for stream, seconds in retention.items():
                    self._store.expire_history(incarnation, stream, now - seconds)
                shortest = min(retention.values(), default=RECEIPT_SECONDS)
                if shortest < RECEIPT_SECONDS:
                    self._store.receipts(incarnation).redact(now - shortest, redact)

    def redact_answers(self, history: History, until: int) -> None:
        """Redact those that came before the last deletion up to a time, in microseconds."""
        last = history.last(ERASURES, end=until)
        if last is not None:
            self._store.receipts(history.incarnation).redact((last.key + 1) / 1e6, redact)


def summaries(store: Store, kind: type[Resource]) -> Iterator[tuple[str, int, dict[str, Any]]]:
    """The name, incarnation and summary of each resource of a kind."""
    for name, incarnation, summary in store.summaries(kind.kind):
        try:
            yield name, incarnation, orjson.loads(summary)
        except orjson.JSONDecodeError:
            address = Address(kind.kind, name)
            logger.error("The summary of the %s is damaged. A write renews it.", address)


@contextmanager
def postponing(what: str) -> Iterator[None]:
    """Leave a removal that fails to the next sweep."""
    try:
        yield
    except Exception as error:
        expected = isinstance(error, Refusal | Unavailable | Damaged)
        logger.warning("%s stays in the store for now. %s", what, error, exc_info=not expected)
