"""The runtime: every resource that this worker holds, within its budget of memory."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from operator import attrgetter
from typing import Any, TypeVar

import orjson

from nearwise_service.errors import Busy, Damaged, Unavailable
from nearwise_service.runtime.commit import RECEIPT_SECONDS, RequestKey, Transaction, Write
from nearwise_service.runtime.queue import ResourceQueue
from nearwise_service.runtime.replica import Replica, not_found
from nearwise_service.runtime.resource import Resource
from nearwise_service.settings import Limits, Settings
from nearwise_service.store import Address, History, open_store

logger = logging.getLogger("nearwise")

R = TypeVar("R", bound=Resource)
T = TypeVar("T")
Item = TypeVar("Item")
SWEEP_SECONDS = 60.0
THREADS = 12  # Each holds at most one connection to the store.


class Runtime:
    """Reads and writes resources by kind and name. Call it from one event loop.

    Any number of runtimes can share a store: each sees what any other has acknowledged.
    """

    def __init__(self, settings: Settings, kinds: Sequence[type[Resource]]) -> None:
        self.limits: Limits = settings
        self.kinds = kinds
        self.store = open_store(settings.store)
        self.stopping = False
        self.loaded_bytes = 0
        self.waiting_writes = 0
        self._settings = settings
        self._queues: dict[tuple[str, str], ResourceQueue] = {}
        self._counted: dict[ResourceQueue, int] = {}
        self._watchers: dict[tuple[str, str], set[asyncio.Event]] = {}
        self._threads = ThreadPoolExecutor(THREADS, thread_name_prefix="nearwise")
        # A resource cannot leave memory while it is served, so only so many are served at once.
        self._turns = asyncio.Semaphore(THREADS)
        self._checker = ThreadPoolExecutor(1, thread_name_prefix="nearwise-check")

    @property
    def loaded(self) -> int:
        return len(self._counted)

    async def check(self) -> None:
        """Raise unless the store answers. This waits behind no other work."""
        await asyncio.get_running_loop().run_in_executor(self._checker, self.store.check)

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
    ) -> T:
        """Make a change, and return its answer once it is committed.

        `change` runs in a thread, alone on the resource, and again after a lost race. It should
        refuse before it changes anything: a later error costs a reload. A missing resource is
        made with the settings in `create`. With a `request_key`, the answer must be JSON.
        """
        return await self.write_together(
            kind,
            name,
            lambda resource, transaction, _: [change(resource, transaction)],
            None,
            create=create,
            request_key=request_key,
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
            answer: T = await self._queue(kind, name).write(
                Write(change, item, create, request_key)
            )
        finally:
            self.waiting_writes -= 1
        return answer

    async def browse(self, kind: type[Resource], name: str, query: Callable[[History], T]) -> T:
        """Run a query, in a thread, on the committed history of a resource without loading it."""
        address = Address(kind.kind, name)

        def run() -> T:
            if (head := self.store.head(address)) is None:
                raise not_found(address)
            return query(self.store.history(head.incarnation))

        return await self._in_thread(run)

    async def delete(
        self, kind: type[Resource], name: str, request_key: RequestKey | None = None
    ) -> None:
        """Remove a resource and its history. It is not loaded, so a damaged one can go too."""
        address = Address(kind.kind, name)

        def run() -> None:
            self.store.check()
            with self.store.turn(address):
                if request_key and (receipt := self.store.receipt(address, request_key.key)):
                    request_key.answer(receipt)
                    return
                receipts = {request_key.key: request_key.receipt(None)} if request_key else {}
                if not self.store.delete(address, receipts, time.time()):
                    raise not_found(address)

        await self._in_thread(run)
        if (queue := self._queues.get(address)) is not None and not queue.has_turn:
            self._evict(queue)
        self._notify(address)

    async def summaries(self, kind: type[Resource]) -> dict[str, dict[str, Any]]:
        """The last committed summary of each resource of a kind, by name."""
        return await self._in_thread(
            lambda: {name: summary for name, _, summary in self._summaries(kind)}
        )

    async def changed(self, kind: type[Resource], name: str, timeout: float) -> None:
        """Wait until this worker writes to the resource, or stops, or the time is up."""
        address, event = (kind.kind, name), asyncio.Event()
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
        """Expire old history and receipts, and let idle resources go, until cancelled."""
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            horizon = time.monotonic() - self._settings.idle_seconds
            for queue in [queue for queue in self._counted if queue.used < horizon]:
                if queue in self._counted:
                    await queue.save()
                if queue in self._counted and queue.is_idle and queue.used < horizon:
                    self._evict(queue)
            try:
                await self._in_thread(self._expire)
            except (Unavailable, Damaged) as error:
                logger.warning("Old history stays for now. %s", error)

    def stop_watchers(self) -> None:
        """Tell event streams to end, so that the server need not wait for their clients."""
        self.stopping = True
        for address in self._watchers:
            self._notify(address)

    async def close(self) -> None:
        """Finish the waiting work, write snapshots, and let go of the store."""
        self.stop_watchers()
        await asyncio.gather(*(queue.save() for queue in list(self._queues.values())))
        self._threads.shutdown()
        self._checker.shutdown()
        self.store.close()

    def _expire(self) -> None:
        now = time.time()
        self.store.expire_receipts(now - RECEIPT_SECONDS)
        for kind in self.kinds:
            for _, incarnation, summary in self._summaries(kind):
                for stream, seconds in kind.retention(summary).items():
                    self.store.expire_history(incarnation, stream, now - seconds)

    def _summaries(self, kind: type[Resource]) -> Iterator[tuple[str, int, dict[str, Any]]]:
        for name, incarnation, summary in self.store.summaries(kind.kind):
            try:
                yield name, incarnation, orjson.loads(summary)
            except orjson.JSONDecodeError:
                address = Address(kind.kind, name)
                logger.error("The summary of the %s is damaged. A write renews it.", address)

    def _queue(self, kind: type[Resource], name: str) -> ResourceQueue:
        if (queue := self._queues.get((kind.kind, name))) is None:
            replica = Replica(self.store, kind, name, self._settings.snapshot_every)
            queue = ResourceQueue(replica, self._threads, self._turns, self._served)
            self._queues[replica.address] = queue
        return queue

    def _served(self, queue: ResourceQueue, wrote: bool) -> None:
        self.loaded_bytes += queue.replica.nbytes - self._counted.get(queue, 0)
        self._counted[queue] = queue.replica.nbytes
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

    def _notify(self, address: tuple[str, str]) -> None:
        for event in self._watchers.get(address, ()):
            event.set()

    def _in_thread(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._threads, work)
