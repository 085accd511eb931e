"""One resource's queues, and the task that serves them in turn."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, NamedTuple, TypeVar

from nearwise_service.errors import Unavailable
from nearwise_service.runtime.commit import Write, Writer
from nearwise_service.runtime.replica import Replica
from nearwise_service.runtime.resource import Resource

logger = logging.getLogger("nearwise")

T = TypeVar("T")
QUICK_BYTES = 32 << 20  # Even one query on a larger resource would hold up the event loop.
READERS = 4  # Threads for the queries on one resource; the rest stay free for other resources.
SNAPSHOT_RETRY_SECONDS = 5.0


class _Read(NamedTuple):
    query: Callable[[Any], Any]
    quick: bool
    future: asyncio.Future[Any]


class ResourceQueue:
    """Reads and writes take turns, a group at a time, so no query sees an uncommitted write.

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
        self.has_turn = False  # While it has, threads may be using the replica.
        self._writer = Writer(replica)
        self._threads = threads
        self._turns = turns
        self._served = served
        self._reads: list[_Read] = []
        self._writes: list[tuple[Write, asyncio.Future[Any]]] = []
        self._task: asyncio.Task[None] | None = None
        self._changing = False
        self._save_wanted = False
        self._save_after = 0.0

    @property
    def is_idle(self) -> bool:
        return self._task is None

    async def read(self, query: Callable[[Any], T], quick: bool) -> T:
        self.used = time.monotonic()
        if quick and self.replica.nbytes < QUICK_BYTES and self._is_current():
            return query(self.replica.resource)
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._reads.append(_Read(query, quick, future))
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

    def _is_current(self) -> bool:
        replica = self.replica
        return not self._changing and replica.store.is_at(replica.address, replica.head)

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
                if wrote := bool(self._writes):
                    await self._serve_writes()
                await self._snapshot_if_due()
                self.has_turn = False
            if not (self._reads or self._writes or self._save_wanted):
                self._task = None
            self._served(self, wrote)
            if self._task is None:
                return

    async def _serve_reads(self) -> None:
        reads, self._reads = self._reads, []
        try:
            if not self._is_current():
                await self._change(self.replica.catch_up)
            resource = self.replica.existing()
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
        writes = [write for write, _ in self._writes]
        failure = None
        try:
            count = await self._change(self._writer.write, writes)
        except Exception as error:
            count, failure = len(writes), error
        for write, future in self._writes[:count]:
            _resolve(future, write.answer, failure or write.error)
        del self._writes[:count]

    async def _snapshot_if_due(self) -> None:
        wanted, self._save_wanted = self._save_wanted, False
        if not (wanted or (self.replica.snapshot_is_due and time.monotonic() > self._save_after)):
            return
        try:
            await self._in_thread(self.replica.save_snapshot)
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
