"""Group commit: apply waiting writes in memory, then store them all in one transaction."""

import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from nearwise.errors import InputError, SnapshotError, UnknownIdError
from nearwise_service.errors import Busy, Damaged, Refusal, Unavailable, Vacated
from nearwise_service.runtime.replica import Replica, not_found
from nearwise_service.runtime.resource import (
    CREATE,
    SNAPSHOT,
    Command,
    Resource,
    encode_entry,
    to_json,
)
from nearwise_service.runtime.retries import RequestKey
from nearwise_service.store import (
    Commit,
    History,
    LostRace,
    PendingHistory,
    PendingReceipts,
    Receipt,
    Record,
)

GROUP_SECONDS = 0.02  # Queries wait for a group, so it takes no more writes after this long.
LONG_GROUP_SECONDS = 0.1  # None wait for a group of long writes, which share one copy.
CONTENDED_SECONDS = 10.0
RACES = 8
MAX_ENTRY_BYTES = 64 << 20  # A larger commit is stored as a snapshot, which is kept in parts.
SNAPSHOT_SECONDS = 1.0  # A slower long write brings a snapshot, so no other worker repeats it.
ERASURES = "erasures"  # A stream of history: each deletion yet to be erased, by its time in µs.
REFUSALS = (InputError, SnapshotError, UnknownIdError, Refusal)  # These come before any change.

# When the present request or job began, by the monotonic clock.
began: ContextVar[float] = ContextVar("began")


class Transaction:
    """Collects commands and history. None of it is stored until the whole group commits.

    `created` says whether the present write made the resource, and `key` is that write's.
    `now` is in epoch seconds. A commit that `uses_reserve` may take the last room on the disk.
    """

    def __init__(self, resource: Resource, history: History) -> None:
        self.resource = resource
        self.history = PendingHistory(history)
        self.receipts = PendingReceipts(history.database, history.incarnation)
        self.key: RequestKey | None = None
        self.uses_reserve = False
        self.created = False
        self.with_snapshot = False
        self.now = time.time()
        self._commands: list[Command] = []

    def run(self, command: Command) -> Any:
        """Apply a command to the resource and log it. One that is refused must change nothing."""
        result = self.resource.apply(command)
        self.log(command)
        return result

    def log(self, command: Command) -> None:
        """Log the command that repeats a change which has been made already."""
        self._commands.append(command)

    def erase(self) -> None:
        """Have what this write deletes leave the log, the snapshots and the stored answers soon."""
        self.history.put(ERASURES, [Record(int(self.now * 1e6), b"")])
        self.uses_reserve = True
        self.forget_files()

    def forget_files(self) -> None:
        """Let each file be sent again, since its rows may differ from those now stored.

        The file of which the present write is a part is the exception.
        """
        self.receipts.drop_series(but=self.key and self.key.series)

    def forget_requests(self) -> None:
        """Forget every idempotency key, since what those requests did has all been replaced."""
        self.receipts.clear()

    @property
    def edits(self) -> int:
        return len(self._commands) + self.history.edits + len(self.receipts.added)

    def to_commit(self) -> Commit:
        arrays = (array for command in self._commands for array in command.arrays.values())
        fits = sum(array.nbytes for array in arrays) <= MAX_ENTRY_BYTES
        if not fits or len(entry := encode_entry(self._commands)) > MAX_ENTRY_BYTES:
            entry = encode_entry([Command(SNAPSHOT)])
            self.with_snapshot = True
        return Commit(
            stamp=secrets.randbits(63),
            entry=entry,
            summary=to_json(self.resource.summary()),
            history=self.history,
            receipts=self.receipts,
            now=self.now,
            uses_reserve=self.uses_reserve,
        )


@dataclass(slots=True, eq=False)
class Write:
    """A waiting write: `change(resource, transaction, items)` gives an answer for each item.

    Neighbours in the queue with the same `change` go into one call. A `long` write is made on a
    copy of the resource.
    """

    change: Callable[[Any, Transaction, list[Any]], Sequence[Any]]
    item: Any
    create: Mapping[str, Any] | None
    key: RequestKey | None
    long: bool = False
    began: float = field(default_factory=lambda: began.get(time.monotonic()))
    answer: Any = None
    error: Exception | None = None
    alone: bool = False
    withdrawn: bool = False

    def settle(self, answer: object) -> None:
        self.answer = answer
        self.error = None


class _FailedPartWay(Exception):
    """A write failed part-way, so the copy in memory matches no log."""


class Writer:
    """Writes to one replica. A write's answer or error stands once `write` has counted it."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._transaction: Transaction | None = None
        self._seconds = 0.0

    def write(self, writes: Sequence[Write]) -> int:
        """Commit as many of the writes as fit one group, in order, and return how many."""
        replica = self._replica
        races = 0
        while races < RACES:
            try:
                replica.catch_up()
                return self._write_next(writes)
            except _FailedPartWay:
                replica.drop()
            except LostRace:
                replica.drop()
                races += 1
                replica.contended_until = time.monotonic() + CONTENDED_SECONDS
            except BaseException:
                replica.drop()
                raise
            finally:
                self._transaction = None
        raise Busy(f"Other workers keep changing the {replica.address}. Try again.")

    def _write_next(self, writes: Sequence[Write]) -> int:
        """Put the writes after all that is committed."""
        # A worker that lost a race starts later than the winner, and would lose every next one
        # too. So for a while it takes the resource's lock first, which also saves loading again.
        replica = self._replica
        contended = time.monotonic() < replica.contended_until
        with replica.store.lock(replica.address) if contended else nullcontext():
            if contended:
                replica.catch_up()
            count = self._decide(writes)
            self._commit()
        return count

    def _commit(self) -> None:
        transaction = self._transaction
        if transaction is not None and (transaction.edits or transaction.with_snapshot):
            commit = transaction.to_commit()
            self._replica.commit(commit, self._seconds, transaction.with_snapshot)

    def _decide(self, writes: Sequence[Write]) -> int:
        """Apply writes in memory, for as long as a group may take, and return how many."""
        done = 0
        started = time.perf_counter()
        deadline = started + (LONG_GROUP_SECONDS if writes[0].long else GROUP_SECONDS)
        while done < len(writes) and (not done or time.perf_counter() < deadline):
            together = _together(writes[done:])
            if together[0].withdrawn or self._run(together):
                done += len(together)
        self._seconds = time.perf_counter() - started
        worth_a_snapshot = max(SNAPSHOT_SECONDS, 4 * self._replica.tail.snapshot_seconds)
        is_slow = writes[0].long and self._seconds > worth_a_snapshot
        if is_slow and self._transaction is not None and self._transaction.edits:
            self._transaction.with_snapshot = True
        return done

    def _run(self, writes: list[Write]) -> bool:
        """Settle the writes in one call, or return False with each marked to go alone."""
        edits = None
        try:
            self._check_name(min(write.began for write in writes))
            if self._answer_again(writes[0]):
                return True
            transaction = self._begin(writes[0])
            edits = transaction.edits
            items = [write.item for write in writes]
            answers = writes[0].change(transaction.resource, transaction, items)
        except (Unavailable, Damaged):
            raise
        except Exception as error:
            self._fail(writes, error, edits)
            return len(writes) == 1
        for write, answer in zip(writes, answers, strict=True):
            write.settle(answer)
            if write.key is not None:
                receipt = write.key.receipt(self._replica.address.name, answer)
                transaction.receipts.added[write.key.key] = receipt
        return True

    def _fail(self, writes: list[Write], error: Exception, edits: int | None) -> None:
        for write in writes:
            write.error = error
            write.alone = True
        transaction = self._transaction
        if transaction is None or edits is None:
            return
        if transaction.created:
            self._replica.drop()
            self._transaction = None
        elif not isinstance(error, REFUSALS) or transaction.edits != edits:
            writes[0].withdrawn = len(writes) == 1
            raise _FailedPartWay from error

    def _check_name(self, began: float) -> None:
        """Refuse a write that was meant for the resource which had this name before."""
        replica = self._replica
        if began < replica.found and replica.store.vacated_since(replica.address, began):
            raise Vacated(
                f"The {replica.address} was renamed or deleted during this request, which has "
                "changed nothing. Send it again, to the name that you mean."
            )

    def _answer_again(self, write: Write) -> bool:
        key = write.key
        if key is None:
            return False
        if self._replica.resource is None:
            receipt = self._receipt_before_rename(key)
        else:
            receipt = self._begin(write).receipts.get(key.key)
        if receipt is not None:
            write.settle(key.answer(receipt))
        return receipt is not None

    def _receipt_before_rename(self, key: RequestKey) -> Receipt | None:
        """A retry must not make anew the resource that it went to. A file sent again may."""
        address = self._replica.address
        receipt = None if key.series else self._replica.store.receipt_sent_to(address, key.key)
        return receipt if receipt and receipt.digest == key.digest(address.name) else None

    def _begin(self, write: Write) -> Transaction:
        replica = self._replica
        settings = None
        if replica.resource is None:
            settings = write.create
            if settings is None:
                raise not_found(replica.address)
            replica.create(settings)
        if self._transaction is None:
            history = replica.store.history(replica.head.incarnation)
            self._transaction = Transaction(replica.existing(), history)
        self._transaction.key = write.key
        self._transaction.created = settings is not None
        if settings is not None:
            self._transaction.log(Command(CREATE, settings))
        return self._transaction


def _together(writes: Sequence[Write]) -> list[Write]:
    """The first write, and those right behind it that can share its call."""
    first = writes[0]

    def shares(write: Write) -> bool:
        return write.change is first.change and write.key is None and not write.alone

    return list(takewhile(shares, writes)) or [first]
