"""One resource's queues, and the task that serves them in turn."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
from itertools import takewhile
from typing import Any, NamedTuple, TypeVar

from nearwise_service.errors import Unavailable
from nearwise_service.runtime.commit import Write, Writer
from nearwise_service.runtime.replica import Replica
from nearwise_service.runtime.resource import Resource
from nearwise_service.store import Head

logger = logging.getLogger("nearwise")

T = TypeVar("T")
QUICK_BYTES = 160 << 20  # Even one query on a larger resource would hold up the event loop.
READERS = 4  # Threads for the queries on one resource; the rest stay free for other resources.
SNAPSHOT_RETRY_SECONDS = 5.0


class _Read(NamedTuple):
    query: Callable[[Any], Any]
    quick: bool
    future: asyncio.Future[Any]


class ResourceQueue:
    """Reads and writes take turns, a group at a time, so no query sees an uncommitted write.

    A long write is made on a fork of the replica, which takes the replica's place once it has
    committed. Reads go on meanwhile, as they do while a snapshot is written.

    Everything here runs on the event loop. A group costs one hop to a thread, however large.
    """

    def __init__(
        self,
        replica: Replica,
        threads: Executor,
        turns: asyncio.Semaphore,
        served: Callable[["ResourceQueue", bool], None],
    ) -> None:
        self.replica = replica
        self.used = time.monotonic()
        self.trimmed_for = 0  # The last snapshot after which the log's trimming was started.
        self.has_turn = False  # While it has, threads may be using the replica.
        self._fork: Replica | None = None
        self._threads = threads
        self._turns = turns
        self._served = served
        self._reads: list[_Read] = []
        self._writes: list[tuple[Write, asyncio.Future[Any]]] = []
        self._task: asyncio.Task[None] | None = None
        self._roused = asyncio.Event()
        self._changing = False
        self._peeked: list[Head | None] = []
        self._save_wanted = False
        self._save_after = 0.0

    @property
    def is_idle(self) -> bool:
        return self._task is None

    async def read(self, query: Callable[[Any], T], quick: bool) -> T:
        self.used = time.monotonic()
        if quick and self.replica.nbytes < QUICK_BYTES and (resource := self._peek()) is not None:
            return query(resource)
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._reads.append(_Read(query, quick, future))
        self._roused.set()
        self._wake()
        return await future

    def write(self, write: Write) -> asyncio.Future[Any]:
        self.used = time.monotonic()
        future = asyncio.get_running_loop().create_future()
        self._writes.append((write, future))
        self._wake()
        return future

    async def save(self) -> None:
        """Finish what is waiting, and write a snapshot if the log has moved since the last."""
        self._save_wanted = True
        await asyncio.shield(self._wake())

    def _peek(self) -> Resource | None:
        """The resource, if it is known without waiting to be up to date.

        The requests that are ready to run have all arrived, so one look at the store serves them.
        """
        if self._changing:
            return None
        if not self._peeked:
            asyncio.get_running_loop().call_soon(self._peeked.clear)
            self._peeked.append(self.replica.store.peek_head(self.replica.address))
        return self._at(self._peeked[0])

    def _at(self, head: Head | None) -> Resource | None:
        # The store can show a snapshot, or a fork's commit, before its thread comes back to say so.
        if head and head in (self.replica.saving, self.replica.head):
            return self.replica.resource
        return self._fork.resource if self._fork and head == self._fork.sent else None

    async def _latest(self) -> Resource:
        replica = self.replica
        resource = self._peek()
        if resource is None:
            resource = self._at(await self._in_thread(replica.store.head, replica.address))
        if resource is None:
            await self._change(replica.catch_up)
            resource = replica.existing()
        return resource

    def _wake(self) -> asyncio.Task[None]:
        if self._task is None:
            self._task = asyncio.create_task(self._serve())
        return self._task

    async def _serve(self) -> None:
        while True:
            async with self._turns:
                self.has_turn = True
                if self._reads:
                    await self._serve_reads()
                wrote = bool(self._writes)
                if wrote:
                    await self._serve_writes()
                await self._snapshot_if_due()
                self.has_turn = False
            if not (self._reads or self._writes or self._save_wanted):
                self._task = None
            self._served(self, wrote)
            if self._task is None:
                return

    async def _serve_reads(self) -> None:
        reads = self._reads
        self._reads = []
        try:
            resource = await self._latest()
        except Exception as error:
            for read in reads:
                _resolve(read.future, None, error)
            return
        slow: deque[_Read] = deque()
        for read in reads:
            if read.quick and self.replica.nbytes < QUICK_BYTES:
                _resolve(read.future, *_ask(read, resource))
            else:
                slow.append(read)

        async def work_through() -> None:
            while slow:
                read = slow.popleft()
                _resolve(read.future, *await self._in_thread(_ask, read, resource))

        await asyncio.gather(*(work_through() for _ in range(min(READERS, len(slow)))))

    async def _serve_writes(self) -> None:
        long = self._writes[0][0].long
        writes = list(takewhile(lambda write: write.long == long, (w for w, _ in self._writes)))
        failure = None
        try:
            if long:
                count = await self._write_on_fork(writes)
            else:
                count = await self._change(Writer(self.replica).write, writes)
        except Exception as error:
            count = len(writes)
            failure = error
        for write, future in self._writes[:count]:
            _resolve(future, write.answer, failure or write.error)
        del self._writes[:count]

    async def _write_on_fork(self, writes: list[Write]) -> int:
        def write() -> tuple[Replica, int]:
            fork = self._fork = self.replica.fork()
            return fork, Writer(fork).write(writes)

        if self.replica.resource is None:  # Or else the fork and a read would each load it.
            await self._change(self.replica.catch_up)
        try:
            fork, count = await self._beside_reads(write)
        finally:
            self._fork = None
        if fork.resource is not None:
            self.replica = fork
        return count

    async def _beside_reads(self, work: Callable[[], T]) -> T:
        """Do work that changes nothing which a query reads, and serve the reads meanwhile."""
        working = self._in_thread(work)
        working.add_done_callback(lambda _: self._roused.set())
        while not working.done():
            if self._reads:
                await self._serve_reads()
            else:
                self._roused.clear()
                await self._roused.wait()
        return working.result()

    async def _snapshot_if_due(self) -> None:
        wanted = self._save_wanted
        self._save_wanted = False
        if not (wanted or (self.replica.snapshot_is_due and time.monotonic() > self._save_after)):
            return
        try:
            await self._beside_reads(self.replica.save_snapshot)
        except Exception as error:
            self._save_after = time.monotonic() + SNAPSHOT_RETRY_SECONDS
            logger.warning(
                "No snapshot of the %s was written; its log has every write. %s",
                self.replica.address,
                error,
                exc_info=not isinstance(error, Unavailable),
            )

    async def _change(self, work: Callable[..., T], *arguments: object) -> T:
        self._changing = True
        try:
            return await self._in_thread(work, *arguments)
        finally:
            self._changing = False

    def _in_thread(self, work: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)


def _ask(read: _Read, resource: Resource) -> tuple[Any, Exception | None]:
    try:
        return read.query(resource), None
    except Exception as error:
        return None, error


def _resolve(future: asyncio.Future[Any], answer: object, error: Exception | None) -> None:
    if future.done():
        return
    if error is None:
        future.set_result(answer)
    else:
        future.set_exception(error)
