"""Delivery: each worker looks for news, and the one that claims a receiver's outbox sends it.

Nothing is marked as heard until it has been sent, so a message may be repeated but is never lost.
Writes to monitors take no part: their notices are read from the store.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial

from nearwise_service.errors import Damaged, NotFound, Refusal, Unavailable
from nearwise_service.monitors.resource import Monitor
from nearwise_service.notices.messages import compose
from nearwise_service.notices.news import Heard, Item, news
from nearwise_service.notices.outbox import Outbox, Sending, change
from nearwise_service.notices.receivers import Receiver, receivers_of
from nearwise_service.runtime.cleaning import summaries
from nearwise_service.runtime.commit import Transaction
from nearwise_service.runtime.registry import Runtime
from nearwise_service.schemas.monitors.times import moment
from nearwise_service.schemas.receivers import ReceiverState
from nearwise_service.settings import Settings
from nearwise_service.store import Store

logger = logging.getLogger("nearwise")

POLL_SECONDS = 1.0
REST_SECONDS = 10.0  # After a fault of the store's.

# Given all that is waiting, it may put one item in the place of several that have a common cause.
# That item's `once` keeps those that come later from being announced again. It runs in a thread.
Merge = Callable[[Store, list[Item]], list[Item]]
Changes = Mapping[str, Heard | None]


class Courier:
    """Serves each receiver apart, so that one which fails or hangs holds up no other."""

    def __init__(self, runtime: Runtime, settings: Settings, merge: Merge | None = None) -> None:
        self._runtime = runtime
        self._receivers = receivers_of(settings)
        self._url = settings.dashboard_url
        self._merge = merge
        self._started = time.time()

    async def run(self) -> None:
        """Deliver until cancelled."""
        await asyncio.gather(*map(self._serve, self._receivers))

    async def states(self) -> list[ReceiverState]:
        stored = await self._runtime.summaries(Outbox) if self._receivers else {}
        return [
            _state(receiver, Sending(**stored.get(str(receiver.number), {"since": 0})))
            for receiver in self._receivers
        ]

    async def _serve(self, receiver: Receiver) -> None:
        # A thread of its own, since a receiver that hangs must take none from a request.
        thread = ThreadPoolExecutor(1, thread_name_prefix="nearwise-notify")
        try:
            while True:
                try:
                    await self._look(receiver, thread)
                except Exception as error:
                    expected = isinstance(error, Refusal | Unavailable | Damaged)
                    logger.warning("%s has to wait. %s", receiver, error, exc_info=not expected)
                    await asyncio.sleep(REST_SECONDS)
                await asyncio.sleep(POLL_SECONDS)
        finally:
            thread.shutdown(wait=False)

    async def _look(self, receiver: Receiver, thread: ThreadPoolExecutor) -> None:
        name = str(receiver.number)
        try:
            outbox = await self._runtime.read(Outbox, name, copy, quick=True)
        except NotFound:
            await self._runtime.write(Outbox, name, _nothing, create={"since": self._started})
            return
        delivery = outbox.delivery
        if not delivery.is_due(time.time()):
            return
        items, changes = await self._runtime.survey(partial(self._gather, outbox))
        if not items:
            if changes or delivery.failures:
                await self._commit(name, delivery.cleared(), changes)
            return
        if any(item.due > time.time() for item in items):
            return
        claim = await self._commit(name, delivery.claimed(time.time()), {})
        if claim is None:
            return
        message = compose(items, self._url, receiver.room)
        error = await asyncio.wrap_future(thread.submit(receiver.send, message))
        if error is None:
            keys = [item.once[0] for item in items if item.once]
            await self._commit(name, claim.sent(time.time(), keys), changes)
        else:
            logger.warning(
                "%s did not get a message, which will be sent again. %s", receiver, error
            )
            await self._commit(name, claim.failed(time.time(), error), _begun(outbox, changes))

    def _gather(self, outbox: Outbox, store: Store) -> tuple[list[Item], Changes]:
        now = time.time()
        items: list[Item] = []
        changes: dict[str, Heard | None] = dict.fromkeys(outbox.heard)
        for name, incarnation, summary in summaries(store, Monitor):
            before = outbox.heard.get(str(incarnation), Heard())
            history = store.history(incarnation)
            try:
                found, after = news(name, summary, history, before, outbox.delivery.since, now)
            except Damaged as error:
                logger.error("The notices of the monitor %r cannot be read. %s", name, error)
                found = []
                after = replace(before, notices=summary["notices"])
            items += found
            changes.pop(str(incarnation), None)
            if after != before:
                changes[str(incarnation)] = after
        if items and self._merge is not None:
            with suppress(Damaged):  # They are then told singly.
                items = self._merge(store, items)
        has_told = partial(outbox.delivery.has_told, now=now)
        return [item for item in items if not any(map(has_told, item.once))], changes

    async def _commit(self, name: str, delivery: Sending, changes: Changes) -> Sending | None:
        """Store the next state and return it, unless another worker has had this turn."""

        def commit(outbox: Outbox, transaction: Transaction) -> Sending | None:
            if outbox.delivery.turn != delivery.turn:
                return None
            transaction.uses_reserve = True  # On a full disk readings stop, and that is news.
            transaction.run(change(replace(delivery, turn=delivery.turn + 1), changes))
            return outbox.delivery

        return await self._runtime.write(Outbox, name, commit)


def _begun(outbox: Outbox, changes: Changes) -> Changes:
    """Which monitors have begun to get live readings, so that their stopping is news later."""
    flowing = (key for key, heard in changes.items() if heard and heard.readings == "flowing")
    before = {key: outbox.heard.get(key, Heard()) for key in flowing}
    idle = (key for key, heard in before.items() if heard.readings == "idle")
    return {key: replace(before[key], readings="flowing") for key in idle}


def _nothing(outbox: Outbox, transaction: Transaction) -> None:
    transaction.uses_reserve = True


def _state(receiver: Receiver, delivery: Sending) -> ReceiverState:
    return ReceiverState(
        number=receiver.number,
        service=receiver.service,
        messages=delivery.messages,
        last_sent=None if delivery.last_sent is None else moment(delivery.last_sent),
        failures=delivery.failures,
        failing_since=None if delivery.failing_since is None else moment(delivery.failing_since),
        error=delivery.error,
    )
