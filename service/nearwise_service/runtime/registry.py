"""The runtime: every resource that this worker holds, within its budget of memory."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar

from nearwise_service.errors import Busy, Conflict, Damaged, Unavailable
from nearwise_service.runtime.cleaning import Cleaner, postponing, summaries
from nearwise_service.runtime.commit import ERASURES, Transaction, Write
from nearwise_service.runtime.jobs import Jobs
from nearwise_service.runtime.queue import ResourceQueue
from nearwise_service.runtime.replica import Replica, not_found
from nearwise_service.runtime.resource import Resource
from nearwise_service.runtime.retries import RequestKey
from nearwise_service.settings import Limits, Settings
from nearwise_service.store import Address, History, Receipt, Store, open_store

logger = logging.getLogger("nearwise")

R = TypeVar("R", bound=Resource)
T = TypeVar("T")
Item = TypeVar("Item")
Job = Callable[["Runtime", str], Awaitable[None]]
SWEEP_SECONDS = 60.0
ERASE_SECONDS = 180.0  # Erasing writes two snapshots, so the deletions of this long share them.
PURGE_WAIT_SECONDS = 1.0
# Plots must hold up no write, and fits neither those nor a plot, so each has its own threads.
THREADS = 12  # For the queues, and the store's chores.
BROWSING_THREADS = 4
LONG_WORK_THREADS = 2


class Runtime:
    """Reads and writes resources by kind and name. Call it from one event loop.

    Any number of runtimes can share a store: each sees what any other has acknowledged.
    """

    def __init__(
        self,
        settings: Settings,
        kinds: Sequence[type[Resource]],
        jobs: Mapping[type[Resource], Job] = {},
        first: Callable[[Store], None] | None = None,
    ) -> None:
        """`jobs` has, for some kinds, the function that runs a named resource's background job.

        `first` is done to the store before anything else.
        """
        self.limits: Limits = settings
        self.kinds = kinds
        self.store = open_store(settings.store, first)
        self.stopping = False
        self.loaded_bytes = 0
        self.waiting_writes = 0
        self._settings = settings
        self._queues: dict[Address, ResourceQueue] = {}
        self._counted: dict[ResourceQueue, int] = {}
        self._watchers: dict[Address, set[asyncio.Event]] = {}
        self._threads = ThreadPoolExecutor(THREADS, thread_name_prefix="nearwise")
        # A resource cannot leave memory while it is served, so only so many are served at once.
        self._turns = asyncio.Semaphore(THREADS)
        self._browsing = ThreadPoolExecutor(BROWSING_THREADS, thread_name_prefix="nearwise-browse")
        self._long_work = ThreadPoolExecutor(LONG_WORK_THREADS, thread_name_prefix="nearwise-work")
        self._cleaner = Cleaner(self.store)
        self._runners = {kind.kind: run for kind, run in jobs.items()}
        self._jobs = Jobs(lambda at: self._runners[at.kind](self, at.name), self._unfinished_jobs)

    @property
    def loaded(self) -> int:
        return len(self._counted)

    async def check(self) -> None:
        """Raise unless the store answers."""
        await _in_thread(self._threads, self.store.check)

    async def read(
        self, kind: type[R], name: str, query: Callable[[R], T], *, quick: bool = False
    ) -> T:
        """Run a query on the resource as of now. Several may run at once, but no write does.

        A `quick` one takes well under a millisecond, and so stays on the event loop.
        """
        return await self._queue(kind, name).read(query, quick)

    async def write(
        self,
        kind: type[R],
        name: str,
        change: Callable[[R, Transaction], T],
        *,
        create: Mapping[str, Any] | None = None,
        request_key: RequestKey | None = None,
        long: bool = False,
    ) -> T:
        """Make a change, and return its answer once it is committed.

        `change` runs in a thread, alone on the resource, and again after a lost race. It should
        refuse before it changes anything: a later error costs a reload. A missing resource is
        made with the settings in `create`. With a `request_key`, the answer must be JSON.
        A `long` change is made on a copy of the resource, while queries read the original.
        """
        return await self.write_together(
            kind,
            name,
            lambda resource, transaction, _: [change(resource, transaction)],
            None,
            create=create,
            request_key=request_key,
            long=long,
        )

    async def write_together(
        self,
        kind: type[R],
        name: str,
        change: Callable[[R, Transaction, list[Item]], Sequence[T]],
        item: Item,
        *,
        create: Mapping[str, Any] | None = None,
        request_key: RequestKey | None = None,
        long: bool = False,
    ) -> T:
        """Like `write`, but waiting writes with the same `change` hand it their items in one call.

        If that call is refused, each item is tried alone.
        """
        if self.waiting_writes >= self.limits.max_waiting_writes:
            raise Busy(
                f"{self.waiting_writes} writes are waiting (NEARWISE_MAX_WAITING_WRITES). "
                "Try again shortly, and send rows in batches."
            )
        self.waiting_writes += 1
        try:
            write = Write(change, item, create, request_key, long)
            answer: T = await self._queue(kind, name).write(write)
        finally:
            self.waiting_writes -= 1
        return answer

    async def browse(self, kind: type[Resource], name: str, query: Callable[[History], T]) -> T:
        """Run a query, in a thread, on the committed history of a resource without loading it."""
        return await _in_thread(self._browsing, self._on_history, Address(kind.kind, name), query)

    async def work(self, kind: type[Resource], name: str, work: Callable[[History], T]) -> T:
        """Like `browse`, for work that takes seconds or more. A `write` can commit its result."""
        return await _in_thread(self._long_work, self._on_history, Address(kind.kind, name), work)

    async def answered(self, kind: type[Resource], name: str, key: RequestKey | None) -> Any:
        """The answer that a write with this key has had, or None. It can spare long work."""
        if key is None:
            return None

        def answer() -> Any:
            head = self.store.head(Address(kind.kind, name))
            receipt = head and self.store.receipts(head.incarnation).get(key.key)
            return receipt and key.answer(receipt)

        return await _in_thread(self._browsing, answer)

    async def survey(self, query: Callable[[Store], T], *, long: bool = False) -> T:
        """Like `browse`, or if it is `long` like `work`, for a query on the whole store."""
        return await _in_thread(self._long_work if long else self._browsing, query, self.store)

    def start_job(self, kind: type[Resource], name: str) -> None:
        """Run the background job that a write has just recorded in a resource."""
        self._jobs.start(Address(kind.kind, name))

    def open_store(self) -> None:
        """Do the store's slow chores, before any request is served. This blocks.

        A bad file or format raises `OSError`. A database that is only away may come back.
        """
        database = self.store.database
        try:
            self.store.check()
        except (Unavailable, Damaged) as error:
            if self._settings.demo or database.is_local or isinstance(error, Damaged):
                database.close()
                raise OSError(f"{database}: {error}") from None
            logger.warning("%s The service is not ready until it can be.", error)
        else:
            with postponing("Unused space"):
                self.store.remove_unfinished()

    async def take_over_jobs(self) -> None:
        """Run the background jobs that no worker is getting on with, until cancelled."""
        await self._jobs.take_over()

    async def rename(
        self, kind: type[Resource], name: str, new: str, request_key: RequestKey | None = None
    ) -> None:
        """Give a resource another name. It keeps its history, and the old name is free."""
        address = Address(kind.kind, name)

        def rename(receipts: dict[str, Receipt]) -> None:
            if self.store.head(address) is None:
                raise not_found(address)
            if new != name and not self.store.rename(address, new, receipts):
                taken = Address(kind.kind, new)
                raise Conflict(f"There is a {taken} already. Choose another name, or DELETE it.")

        await self._vacate(address, rename, request_key)

    async def delete(
        self, kind: type[Resource], name: str, request_key: RequestKey | None = None
    ) -> None:
        """Remove a resource and its history. It is not loaded, so a damaged one can go too.

        It is gone at once. If it stored much, that is still being removed when this returns.
        """
        address = Address(kind.kind, name)

        def delete(receipts: dict[str, Receipt]) -> None:
            if not self.store.delete(address, receipts):
                raise not_found(address)

        await self._vacate(address, delete, request_key)
        await asyncio.wait(
            [_in_thread(self._threads, self._cleaner.purge)], timeout=PURGE_WAIT_SECONDS
        )

    async def summaries(self, kind: type[Resource]) -> dict[str, dict[str, Any]]:
        """The last committed summary of each resource of a kind, by name."""
        found = await self.survey(lambda store: list(summaries(store, kind)))
        return {name: summary for name, _, summary in found}

    async def changed(self, kind: type[Resource], name: str, timeout: float) -> None:
        """Wait until this worker writes to the resource, or stops, or the time is up."""
        address = Address(kind.kind, name)
        event = asyncio.Event()
        watchers = self._watchers.setdefault(address, set())
        watchers.add(event)
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(event.wait(), 0 if self.stopping else timeout)
        finally:
            watchers.discard(event)
            if not watchers:
                del self._watchers[address]

    async def keep_house(self) -> None:
        """Let idle resources go, and remove what has expired or been deleted, until cancelled."""
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            horizon = time.monotonic() - self._settings.idle_seconds
            for queue in [queue for queue in self._counted if queue.used < horizon]:
                if queue in self._counted:
                    await queue.save()
                if queue in self._counted and queue.is_idle and queue.used < horizon:
                    self._evict(queue)
            with postponing("Old history"):
                await _in_thread(self._threads, self._cleaner.expire, self.kinds)
            with postponing("Deleted data"):
                await self._erase()
            await _in_thread(self._threads, self._cleaner.purge)

    def stop_watchers(self) -> None:
        """Tell event streams to end, so that the server need not wait for their clients."""
        self.stopping = True
        for address in self._watchers:
            self._notify(address)

    async def close(self) -> None:
        """Finish the waiting work, write snapshots, and let go of the store."""
        self.stop_watchers()
        self.store.database.stopping = True
        await self._jobs.cancel()
        await asyncio.gather(*(queue.save() for queue in list(self._queues.values())))
        for pool in (self._threads, self._browsing, self._long_work):
            pool.shutdown(cancel_futures=True)
        self.store.close()

    def _on_history(self, address: Address, query: Callable[[History], T]) -> T:
        if (head := self.store.head(address)) is None:
            raise not_found(address)
        return query(self.store.history(head.incarnation))

    async def _vacate(
        self, address: Address, move: Callable[[dict[str, Receipt]], None], key: RequestKey | None
    ) -> None:
        """Take a resource away from its name, unless a request with this key has done so."""

        def run() -> None:
            self.store.check()  # This replaces a connection that the database has closed.
            with self.store.lock(address):
                if key and (receipt := self.store.receipts(address.number).get(key.key)):
                    key.answer(receipt)
                else:
                    move({key.key: key.receipt(address.name, None)} if key else {})

        await _in_thread(self._threads, run)
        queue = self._queues.get(address)
        if queue is not None and not queue.has_turn:
            self._evict(queue)
        self._notify(address)

    async def _unfinished_jobs(self) -> dict[Address, Any]:
        return {
            Address(kind.kind, name): summary["job"]
            for kind in self.kinds
            if kind.kind in self._runners
            for name, summary in (await self.summaries(kind)).items()
            if summary.get("job") is not None
        }

    async def _erase(self) -> None:
        """Clear what has been deleted out of logs, snapshots and stored answers."""
        kinds = {kind.kind: kind for kind in self.kinds}
        due = time.time() - ERASE_SECONDS
        for address in await _in_thread(self._threads, self.store.with_records, ERASURES, due):
            with postponing(f"Data deleted from the {address}"):
                await self._erase_from(kinds[address.kind], address)

    async def _erase_from(self, kind: type[Resource], address: Address) -> None:
        # The latest deletions wait, so that a prompt retry still gets its whole answer.
        until = int((time.time() - ERASE_SECONDS / 3) * 1e6)

        def snapshot(_: Resource, transaction: Transaction, is_last: bool) -> None:
            transaction.with_snapshot = True
            transaction.uses_reserve = True
            if is_last:
                transaction.history.delete(ERASURES, end=until)

        await self.work(kind, address.name, partial(self._cleaner.redact_answers, until=until))
        for is_last in (False, True):  # The store keeps two snapshots.
            await self.write(kind, address.name, partial(snapshot, is_last=is_last), long=True)
        self._cleaner.reclaim_due = True

    def _queue(self, kind: type[Resource], name: str) -> ResourceQueue:
        queue = self._queues.get(Address(kind.kind, name))
        if queue is None:
            replica = Replica(self.store, kind, name, self._settings.snapshot_every)
            queue = ResourceQueue(replica, self._threads, self._turns, self._served)
            self._queues[replica.address] = queue
        return queue

    def _served(self, queue: ResourceQueue, wrote: bool) -> None:
        self.loaded_bytes += queue.replica.nbytes - self._counted.get(queue, 0)
        self._counted[queue] = queue.replica.nbytes
        head = queue.replica.head
        if head.snapshot != queue.trimmed_for and not self.store.database.stopping:
            queue.trimmed_for = head.snapshot
            self._threads.submit(self._cleaner.trim, head.incarnation)
        if wrote:
            self._notify(queue.replica.address)
        if queue.is_idle and queue.replica.resource is None:
            self._evict(queue)
        if self.loaded_bytes > self.limits.memory_budget_bytes:
            # The queue just served stays even if it is over the budget alone: it would only be
            # loaded again.
            others = (other for other in self._counted if not (other.has_turn or other is queue))
            for other in sorted(others, key=attrgetter("used")):
                self._evict(other)
                if self.loaded_bytes <= self.limits.memory_budget_bytes:
                    break

    def _evict(self, queue: ResourceQueue) -> None:
        self.loaded_bytes -= self._counted.pop(queue, 0)
        if queue.is_idle and self._queues.get(queue.replica.address) is queue:
            del self._queues[queue.replica.address]
        queue.replica.drop()

    def _notify(self, address: Address) -> None:
        for event in self._watchers.get(address, ()):
            event.set()


def _in_thread(pool: Executor, work: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
    return asyncio.get_running_loop().run_in_executor(pool, work, *arguments)
