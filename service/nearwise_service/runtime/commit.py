"""Group commit: apply waiting writes in memory, then store them all in one transaction."""

import secrets
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple

import orjson

from nearwise.errors import InputError, SnapshotError, UnknownIdError
from nearwise_service.errors import Busy, Conflict, Damaged, Refusal, Unavailable
from nearwise_service.runtime.replica import Replica, not_found
from nearwise_service.runtime.resource import CREATE, Command, Resource, encode_entry
from nearwise_service.store import Commit, Head, History, LostRace, PendingHistory, Receipt

RECEIPT_SECONDS = 7 * 86_400
GROUP_SECONDS = 0.02  # Queries wait for a group, so it takes no more writes after this long.
CONTENDED_SECONDS = 10.0
RACES = 8
REFUSALS = (InputError, SnapshotError, UnknownIdError, Refusal)  # These come before any change.


class RequestKey(NamedTuple):
    """An idempotency key, and a digest of the request that carried it."""

    key: str
    digest: str

    def receipt(self, answer: object) -> Receipt:
        return Receipt(self.digest, zlib.compress(to_json(answer), level=1))

    def answer(self, receipt: Receipt) -> Any:
        """What the first request with this key was told, if this is the same request."""
        if receipt.digest != self.digest:
            raise Conflict(
                "This Idempotency-Key was used for a different request. "
                "Send a new key with each request, and the same one only with its retries."
            )
        return orjson.loads(zlib.decompress(receipt.answer))


class Transaction:
    """Collects commands and history. None of it is stored until the whole group commits.

    `created` says whether the present write made the resource, and `now` is in epoch seconds.
    """

    def __init__(self, resource: Resource, history: History) -> None:
        self.resource = resource
        self.history = PendingHistory(history)
        self.receipts: dict[str, Receipt] = {}
        self.created = False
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

    @property
    def edits(self) -> int:
        return len(self._commands) + self.history.edits + len(self.receipts)

    def commit(self) -> Commit:
        summary = to_json(self.resource.summary())
        entry = encode_entry(self._commands)
        stamp = secrets.randbits(63)
        return Commit(stamp, entry, summary, self.history, self.receipts, self.now)


def to_json(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)


@dataclass(slots=True, eq=False)
class Write:
    """A waiting write: `change(resource, transaction, items)` gives an answer for each item.

    Neighbours in the queue with the same `change` go into one call.
    """

    change: Callable[[Any, Transaction, list[Any]], Sequence[Any]]
    item: Any
    create: Mapping[str, Any] | None
    key: RequestKey | None
    answer: Any = None
    error: Exception | None = None
    alone: bool = False
    withdrawn: bool = False


class _FailedPartWay(Exception):
    """A write failed part-way, so the copy in memory matches no log."""


class Writer:
    """Writes to one replica. A write's answer or error stands once `write` has counted it."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._transaction: Transaction | None = None
        self._contended_until = 0.0

    def write(self, writes: Sequence[Write]) -> int:
        """Commit as many of the writes as fit one group, in order, and return how many."""
        races = 0
        while races < RACES:
            try:
                return self._attempt(writes)
            except _FailedPartWay:
                continue
            except LostRace:
                races += 1
                self._contended_until = time.monotonic() + CONTENDED_SECONDS
        raise Busy(f"Other workers keep changing the {self._replica.address}. Try again.")

    def _attempt(self, writes: Sequence[Write]) -> int:
        # A worker that lost a race starts later than the winner, and would lose every next one
        # too. So for a while it locks the head first, which also saves loading again.
        replica = self._replica
        contended = time.monotonic() < self._contended_until
        replica.catch_up()
        try:
            with replica.store.turn(replica.address) if contended else nullcontext():
                if contended:
                    replica.catch_up()
                started = time.perf_counter()
                count = self._decide(writes, deadline=started + GROUP_SECONDS)
                if self._transaction is not None and self._transaction.edits:
                    seconds = time.perf_counter() - started
                    commit = self._transaction.commit()
                    replica.store.commit(replica.address, replica.head, commit)
                    replica.committed(commit, seconds)
        except BaseException:
            replica.drop()
            raise
        finally:
            self._transaction = None
        return count

    def _decide(self, writes: Sequence[Write], deadline: float) -> int:
        done = 0
        while done < len(writes) and (not done or time.perf_counter() < deadline):
            together = _together(writes[done:])
            if together[0].withdrawn or self._run(together):
                done += len(together)
        return done

    def _run(self, writes: list[Write]) -> bool:
        """Settle the writes in one call, or return False with each marked to go alone."""
        edits = None
        try:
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
            write.answer, write.error = answer, None
            if write.key is not None:
                transaction.receipts[write.key.key] = write.key.receipt(answer)
        return True

    def _fail(self, writes: list[Write], error: Exception, edits: int | None) -> None:
        for write in writes:
            write.error, write.alone = error, True
        transaction = self._transaction
        if transaction is None or edits is None:
            return
        if transaction.created:
            self._replica.drop()
            self._transaction = None
        elif not isinstance(error, REFUSALS) or transaction.edits != edits:
            writes[0].withdrawn = len(writes) == 1
            raise _FailedPartWay from error

    def _answer_again(self, write: Write) -> bool:
        if write.key is None:
            return False
        pending = self._transaction.receipts if self._transaction else {}
        key, replica = write.key.key, self._replica
        receipt = pending.get(key) or replica.store.receipt(replica.address, key)
        if receipt is not None:
            write.answer, write.error = write.key.answer(receipt), None
        return receipt is not None

    def _begin(self, write: Write) -> Transaction:
        replica, settings = self._replica, None
        if replica.resource is None:
            if (settings := write.create) is None:
                raise not_found(replica.address)
            replica.resource = replica.kind.create(settings)
            replica.head = Head(secrets.randbits(63), 0, 0, 0)
        if self._transaction is None:
            history = replica.store.history(replica.head.incarnation)
            self._transaction = Transaction(replica.resource, history)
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
