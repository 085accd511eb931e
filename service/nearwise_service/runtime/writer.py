"""Group commit: apply waiting writes in memory, then store them all in one transaction."""

import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from nearwise.errors import InputError, SnapshotError, UnknownIdError
from nearwise_service.errors import Busy, Damaged, Refusal, Unavailable
from nearwise_service.runtime.replica import Replica, not_found
from nearwise_service.runtime.resource import CREATE, Command
from nearwise_service.runtime.transaction import RequestKey, Transaction
from nearwise_service.store import Head, LostRace

GROUP_SECONDS = 0.02  # Queries wait for a group, so it takes no more writes after this long.
CONTENDED_SECONDS = 10.0
RACES = 8
REFUSALS = (InputError, SnapshotError, UnknownIdError, Refusal)  # These come before any change.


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


class _Spoilt(Exception):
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
            except _Spoilt:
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
            raise _Spoilt from error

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
