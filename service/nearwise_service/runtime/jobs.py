"""Background jobs, such as a rescore.

A job's progress is part of its resource's state, so it outlasts the worker that ran it. The
resource's summary shows it under "job", and has None there once the job is done. No worker owns a
job: each step checks, as it commits, that the progress is still what it started from.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from nearwise_service.errors import Busy, Damaged, NotFound, Unavailable, Vacated
from nearwise_service.runtime.commit import began
from nearwise_service.store import Address

logger = logging.getLogger("nearwise")

STALLED_SECONDS = 5.0


class Jobs:
    """The jobs that this worker runs, at most one for each resource."""

    def __init__(
        self,
        run: Callable[[Address], Awaitable[None]],
        unfinished: Callable[[], Awaitable[Mapping[Address, Any]]],
    ) -> None:
        """`run` works until a job is done, and `unfinished` gives the progress of every job."""
        self._run = run
        self._unfinished = unfinished
        self._tasks: dict[Address, asyncio.Task[None]] = {}
        self._wanted: set[Address] = set()

    def start(self, address: Address) -> None:
        """Run a resource's job. If one is running, and may be about to end, run again after it."""
        self._wanted.add(address)
        if address not in self._tasks:
            self._tasks[address] = asyncio.create_task(self._keep_running(address))

    async def take_over(self) -> None:
        """Start every unfinished job, and from then on those that stand still, until cancelled."""
        earlier = None
        while True:
            try:
                progress = await self._unfinished()
            except (Unavailable, Damaged):
                progress = {}
            for address in progress.keys() - self._tasks.keys():
                if earlier is None or earlier.get(address) == progress[address]:
                    self.start(address)
            earlier = progress
            await asyncio.sleep(STALLED_SECONDS)

    async def cancel(self) -> None:
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _keep_running(self, address: Address) -> None:
        while address in self._wanted:
            self._wanted.remove(address)
            began.set(time.monotonic())
            try:
                await self._run(address)
            except (NotFound, Vacated):
                pass  # It was deleted, or renamed and so will be found under its new name.
            except Exception as error:
                expected = isinstance(error, Busy | Unavailable | Damaged)
                message = "The job of the %s has stopped, and will be tried again. %s"
                logger.warning(message, address, error, exc_info=not expected)
        del self._tasks[address]
