"""A worker's copy of one resource: loaded from the store, kept up with it, and snapshotted."""

import logging
import math
import secrets
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from nearwise.errors import NewerFormatError
from nearwise_service.errors import Damaged, NotFound, Unavailable
from nearwise_service.runtime.resource import CREATE, SNAPSHOT, Resource, decode_entry
from nearwise_service.store import Address, Commit, Head, Store

logger = logging.getLogger("nearwise")

NOWHERE = Head(0, 0, 0, 0)
SMALL_SNAPSHOT_BYTES = 2 << 20
MIN_LOG_BYTES = 4 << 20
MIN_REPLAY_SECONDS = 2.0


@dataclass
class Tail:
    """The log after the last snapshot known to be good, which `start` numbers."""

    start: int = 0
    snapshot_bytes: int = 0
    snapshot_seconds: float = 0.0
    nbytes: int = 0
    seconds: float = 0.0

    @property
    def is_costly(self) -> bool:
        """Whether it has grown, in size or in time to replay, to several times a snapshot."""
        large = self.nbytes > max(MIN_LOG_BYTES, 8 * self.snapshot_bytes)
        return large or self.seconds > max(MIN_REPLAY_SECONDS, 20 * self.snapshot_seconds)


class Replica:
    """Only a cache: `drop` is always safe. Its methods block.

    They run one at a time, except that `catch_up` may be called during `fork` or `save_snapshot`.
    """

    def __init__(self, store: Store, kind: type[Resource], name: str, snapshot_every: int) -> None:
        self.store = store
        self.kind = kind
        self.address = Address(kind.kind, name)
        self.contended_until = 0.0
        self.saving: Head | None = None  # The head that a snapshot in progress leads to.
        self._snapshot_every = snapshot_every
        self._unchanging = threading.Lock()
        self.drop()

    def drop(self) -> None:
        self.resource: Resource | None = None
        self.found = math.inf  # When it came to hold this incarnation, by the monotonic clock.
        self.head = NOWHERE
        self.tail = Tail()
        self.nbytes = 0
        self.sent = NOWHERE  # The head that the last commit leads to, known before its outcome.

    def existing(self) -> Resource:
        if self.resource is None:
            raise not_found(self.address)
        return self.resource

    def create(self, settings: Mapping[str, Any]) -> Resource:
        """Start a new incarnation, which its first commit stores."""
        self.resource = self.kind.create(settings)
        self.head = Head(secrets.randbits(63), 0, 0, 0)
        self.found = time.monotonic()
        return self.resource

    def fork(self) -> "Replica":
        """A replica with its own copy of the resource."""
        fork = Replica(self.store, self.kind, self.address.name, self._snapshot_every)
        with self._unchanging:
            fork.resource = None if self.resource is None else self.resource.copy()
            fork.found = self.found
            fork.head = self.head
            fork.tail = replace(self.tail)
            fork.nbytes = self.nbytes
        fork.contended_until = self.contended_until
        return fork

    def catch_up(self) -> None:
        """Reach the store's head. Afterwards `resource` is None only if there is none."""
        if (self.store.head(self.address) or NOWHERE) == self.head:
            return
        with self._unchanging:
            try:
                with self.store.view():
                    head = self.store.head(self.address)
                    if head is None:
                        self.drop()
                    elif not self._follow(head):
                        self._load(head)
                self.nbytes = 0 if self.resource is None else self.resource.nbytes
            except BaseException:
                self.drop()
                raise

    def _follow(self, head: Head) -> bool:
        # Replay may round differently on another processor, so a newer snapshot is adopted.
        same = (head.incarnation, head.snapshot) == (self.head.incarnation, self.head.snapshot)
        if not (same and self.store.has_entry(self.head)):
            return False
        try:
            self._replay(head)
        except Damaged:
            return False
        return True

    def _load(self, head: Head) -> None:
        """Start from the newest snapshot that leads to the head, or else from the first entry."""
        faults = []
        for seq in [*self.store.snapshots(head), 0]:
            try:
                self._restore(head, seq)
                self._replay(head)
            except Damaged as fault:
                faults.append(str(fault))
                if isinstance(fault.__cause__, NewerFormatError):
                    break
            else:
                if faults:
                    logger.warning("Recovered the %s from older data. %s", self.address, faults[0])
                return
        logger.error("Cannot load the %s. %s", self.address, faults[0])
        raise Damaged(
            f"The {self.address} cannot be loaded. {faults[0]} Its stored data is left as it is. "
            "If that is damaged, restore the store from a backup, or DELETE this resource."
        )

    def _restore(self, head: Head, seq: int) -> None:
        self.drop()
        self.found = time.monotonic()
        if seq:
            started = time.perf_counter()
            with reading(f"Snapshot {seq}"):
                data = self.store.snapshot(head, seq)
                self.resource = self.kind.restore(data)
            self.tail = Tail(seq, len(data), time.perf_counter() - started)
        self.head = head._replace(seq=seq)

    def _replay(self, head: Head) -> None:
        started = time.perf_counter()
        for seq, entry in self.store.entries(head, after=self.head.seq):
            self._apply(seq, entry)
        self.tail.seconds += time.perf_counter() - started
        self.head = head

    def _apply(self, seq: int, entry: bytes) -> None:
        with reading(f"Log entry {seq}"):
            for command in decode_entry(entry):
                if command.op == CREATE:
                    self.resource = self.kind.create(command.fields)
                elif command.op == SNAPSHOT:
                    raise Damaged("only its snapshot holds it.")
                else:
                    self.existing().apply(command)
        self.tail.nbytes += len(entry)

    def commit(self, commit: Commit, seconds: float, with_snapshot: bool) -> None:
        """Store a commit that took so many seconds to apply, or raise `LostRace`."""
        resource = self.existing()
        started = time.perf_counter()
        if with_snapshot:
            self._finish_trimming()
            commit = commit._replace(snapshot=(resource.dump(), self.tail.start))
        head = self.sent = commit.after(self.head)
        self.store.commit(self.address, self.head, commit)
        self.head = head
        self.nbytes = resource.nbytes
        self.tail.nbytes += len(commit.entry)
        self.tail.seconds += seconds
        if commit.snapshot:
            self.tail = Tail(head.seq, len(commit.snapshot[0]), time.perf_counter() - started)

    @property
    def unsaved(self) -> int:
        """How many entries the next load would replay."""
        return self.head.seq - self.tail.start

    @property
    def snapshot_is_due(self) -> bool:
        recovered = self.tail.start != self.head.snapshot
        # Writes wait for a snapshot, so a large one comes that much less often.
        every = self._snapshot_every * max(1, self.tail.snapshot_bytes // SMALL_SNAPSHOT_BYTES)
        return recovered or self.unsaved >= every or self.tail.is_costly

    def save_snapshot(self) -> None:
        with self._unchanging:
            if self.resource is None or not self.unsaved:
                return
            self._finish_trimming()
            started = time.perf_counter()
            data = self.resource.dump()
            saved = self.saving = self.head._replace(snapshot=self.head.seq)
            try:
                if self.store.save_snapshot(self.address, self.head, data, self.tail.start):
                    self.head = saved
                    self.tail = Tail(saved.seq, len(data), time.perf_counter() - started)
            finally:
                self.saving = None

    def _finish_trimming(self) -> None:
        """The log is trimmed after each snapshot, beside the writes, which must not outrun that."""
        if not self.store.database.stopping:
            self.store.trim(self.head.incarnation)


def not_found(address: Address) -> NotFound:
    return NotFound(f"There is no {address}. GET /v1/{address.kind}s lists those that exist.")


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Whatever goes wrong in decoding or applying stored data counts as damage to it."""
    try:
        yield
    except (Unavailable, MemoryError):
        raise
    except Exception as error:
        raise Damaged(f"{what} is unreadable: {error}") from error
