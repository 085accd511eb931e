"""Group commit: apply waiting writes in memory, then store them all in one transaction."""

import secrets
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple

import orjson

from nearwise.errors import InputError, SnapshotError, UnknownIdError
from nearwise_service.errors import Busy, Conflict, Damaged, Refusal, Unavailable
from nearwise_service.runtime.replica import Replica, not_found
from nearwise_service.runtime.resource import CREATE, SNAPSHOT, Command, Resource, encode_entry
from nearwise_service.store import Commit, Head, History, LostRace, PendingHistory, Receipt, Record
from nearwise_service.threads import repeating

RECEIPT_SECONDS = 7 * 86_400
GROUP_SECONDS = 0.02  # Queries wait for a group, so it takes no more writes after this long.
LONG_GROUP_SECONDS = 0.1  # None wait for a group of long writes, which share one copy.
CONTENDED_SECONDS = 10.0
RACES = 8
MAX_ENTRY_BYTES = 64 << 20  # A larger commit is stored as a snapshot, which is kept in parts.
SNAPSHOT_SECONDS = 1.0  # A slower long write brings a snapshot, so no other worker repeats it.
FETCH_SECONDS = 0.5
# A stream of history, which has a record while a snapshot is owed in order to erase deleted data.
ERASURES = "erasures"
FIRST_SNAPSHOT, SECOND_SNAPSHOT = 0, 1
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
        """Have the log and the snapshots, which hold what this write deletes, replaced soon."""
        self.history.put(ERASURES, [Record(FIRST_SNAPSHOT, b"")])

    def snapshot_to_erase(self, owed: int) -> None:
        """Commit one of the two snapshots that `erase` asks for, since the store keeps two."""
        self.with_snapshot = True
        self.history.delete(ERASURES, owed, owed)
        if owed == FIRST_SNAPSHOT:
            self.history.put(ERASURES, [Record(SECOND_SNAPSHOT, b"")])

    @property
    def edits(self) -> int:
        return len(self._commands) + self.history.edits + len(self.receipts)

    def to_commit(self) -> Commit:
        arrays = (array for command in self._commands for array in command.arrays.values())
        fits = sum(array.nbytes for array in arrays) <= MAX_ENTRY_BYTES
        if not fits or len(entry := encode_entry(self._commands)) > MAX_ENTRY_BYTES:
            entry, self.with_snapshot = encode_entry([Command(SNAPSHOT)]), True
        summary = to_json(self.resource.summary())
        return Commit(secrets.randbits(63), entry, summary, self.history, self.receipts, self.now)


def to_json(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)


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
    answer: Any = None
    error: Exception | None = None
    alone: bool = False
    withdrawn: bool = False


class _FailedPartWay(Exception):
    """A write failed part-way, so the copy in memory matches no log."""


class _Meanwhile:
    """The entries that others commit during a long write, fetched before they are trimmed."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._head = replica.head
        self._entries: list[tuple[int, bytes]] = []
        self._nbytes = 0

    def fetch(self) -> None:
        """Raise `LostRace` if some are gone, or there are too many to be worth applying."""
        store, last = self._replica.store, self._head
        with store.view():
            head = store.head(self._replica.address)
            if head is None or head.incarnation != last.incarnation or not store.has_entry(last):
                raise LostRace
            entries = list(store.entries(head, after=last.seq))
        if len(entries) != head.seq - last.seq or self._nbytes > MAX_ENTRY_BYTES:
            raise LostRace
        self._entries += entries
        self._nbytes += sum(len(entry) for _, entry in entries)
        self._head = head

    def try_to_fetch(self) -> None:
        with suppress(LostRace, Unavailable, Damaged):  # `apply` meets the same fault.
            self.fetch()

    def apply(self) -> None:
        """Run the entries so far on top of the long write, or raise `LostRace`."""
        self.fetch()
        try:
            for seq, entry in self._entries:
                self._replica.apply(seq, entry)
        except Damaged:  # One is refused now, such as a new label for a row that has left memory.
            raise LostRace from None
        self._entries, self._replica.head = [], self._head


class Writer:
    """Writes to one replica. A write's answer or error stands once `write` has counted it."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._transaction: Transaction | None = None
        self._seconds = 0.0

    def write(self, writes: Sequence[Write]) -> int:
        """Commit as many of the writes as fit one group, in order, and return how many."""
        replica, races = self._replica, 0
        while races < RACES:
            try:
                replica.catch_up()
                if writes[0].long and replica.kind.reorderable and replica.head.seq and not races:
                    return self._write_first(writes)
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

    def _write_first(self, writes: Sequence[Write]) -> int:
        """Put the writes before any that other workers commit meanwhile, so that those go on.

        The log then has them in another order than the state does, so the state is stored too.
        """
        store, address = self._replica.store, self._replica.address
        meanwhile = _Meanwhile(self._replica)
        with repeating(meanwhile.try_to_fetch, FETCH_SECONDS):
            count = self._decide(writes)
        with suppress(LostRace):
            self._commit()
            return count
        assert self._transaction is not None
        meanwhile.apply()
        with store.lock(address):
            meanwhile.apply()
            if any(store.receipt(address, key) for key in self._transaction.receipts):
                raise LostRace  # The same request went to another worker too, and has won.
            self._transaction.with_snapshot = True
            self._commit()
        return count

    def _commit(self) -> None:
        if (transaction := self._transaction) is not None and transaction.edits:
            commit = transaction.to_commit()
            self._replica.commit(commit, self._seconds, transaction.with_snapshot)

    def _decide(self, writes: Sequence[Write]) -> int:
        """Apply writes in memory, for as long as a group may take, and return how many."""
        done, started = 0, time.perf_counter()
        deadline = started + (LONG_GROUP_SECONDS if writes[0].long else GROUP_SECONDS)
        while done < len(writes) and (not done or time.perf_counter() < deadline):
            together = _together(writes[done:])
            if together[0].withdrawn or self._run(together):
                done += len(together)
        self._seconds = time.perf_counter() - started
        if self._transaction is not None and writes[0].long and self._seconds > SNAPSHOT_SECONDS:
            self._transaction.with_snapshot = True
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
