"""The OPC UA bridge: subscribe to variables, and make a row of them at every period."""

import asyncio
import sqlite3
import threading
import time
from contextlib import suppress

from asyncua.client.client import Client

from nearwise_service.bridges.daemon import Backoff, Misconfigured, describe, log
from nearwise_service.bridges.opcua.endpoint import Endpoint
from nearwise_service.bridges.opcua.nodes import NodeSpec
from nearwise_service.bridges.opcua.subscription import Subscription
from nearwise_service.bridges.sender import Sender
from nearwise_service.bridges.values import SECOND, BridgeRow, now

POLL_SECONDS = 0.05
SHUTDOWN_SECONDS = 3
SEARCH_SECONDS = 30  # Between searches for the nodes that the server lacks or refuses.
ADVICE = {
    "BadUserAccessDenied": "Check --username and the password.",
    "BadIdentityToken": "Check --username and the password.",
    "BadSecurity": "Check --security and --policy, and have the server trust --certificate.",
    "BadCertificate": "Have the server trust --certificate, and check its dates and its URI.",
}


class OpcuaBridge:
    def __init__(
        self,
        endpoint: Endpoint,
        nodes: list[NodeSpec],
        exclude: list[str],
        period: float,
        sender: Sender,
    ) -> None:
        self._endpoint = endpoint
        self._nodes = nodes
        self._exclude = exclude
        self._period = period
        self._sender = sender
        self._spool = sender.spool
        self._counts = sender.counts
        self._backoff = Backoff(str(endpoint))
        self._has_worked = False

    async def run(self, stop: threading.Event) -> None:
        """Run until `stop` is set. Only a refusal at the very start ends it sooner."""
        sampling = asyncio.create_task(self._stay_connected())
        try:
            while not (stop.is_set() or sampling.done()):
                await self._deliver()
        finally:
            sampling.cancel()
            with suppress(asyncio.CancelledError):
                await sampling
        deadline = time.monotonic() + SHUTDOWN_SECONDS
        while self._spool.pending and time.monotonic() < deadline:
            await self._deliver()

    async def _deliver(self) -> None:
        if delivery := self._sender.step():
            self._sender.confirm(delivery)
        else:
            await asyncio.sleep(POLL_SECONDS)
        self._counts.report_if_due()

    async def _stay_connected(self) -> None:
        while True:
            try:
                await self._run_connection()
            except sqlite3.Error:
                raise
            except Exception as error:  # asyncua has no one class for a broken exchange.
                self._failed(error)
            while not self._backoff.due:
                await asyncio.sleep(POLL_SECONDS)

    async def _run_connection(self) -> None:
        await self._endpoint.check()
        client = await self._endpoint.client()
        try:
            await client.connect()
            await self._sample(client)
        finally:
            with suppress(Exception):
                await asyncio.wait_for(client.disconnect(), SHUTDOWN_SECONDS)
            client.disconnect_socket()

    def _failed(self, error: Exception) -> None:
        cause = describe(error)
        advice = next((advice for sign, advice in ADVICE.items() if sign in cause), "")
        cause = f"{cause} {advice}".strip()
        if not self._has_worked and (advice or isinstance(error, Misconfigured)):
            raise Misconfigured(f"Cannot use {self._endpoint}: {cause}") from None
        self._backoff.failed(cause)

    async def _sample(self, client: Client) -> None:
        subscription = Subscription(client, self._period, self._exclude, self._counts)
        await subscription.open()
        lacking = await self._subscribe(subscription, self._nodes)
        if subscription.is_empty:
            raise Misconfigured("it will report none of the variables")
        values = await subscription.current_values()
        self._has_worked = True
        self._backoff.succeeded()
        log.info("Subscribed to %s. Tags: %d.", self._endpoint, len(values))
        searched = time.monotonic()
        while True:
            await self._take_row(subscription)
            if lacking and time.monotonic() > searched + SEARCH_SECONDS:
                lacking = await self._subscribe(subscription, lacking)
                searched = time.monotonic()

    async def _subscribe(self, subscription: Subscription, nodes: list[NodeSpec]) -> list[NodeSpec]:
        """Returns those to try again. Once the bridge has worked, an absent node is one."""
        lacking = []
        for wanted in nodes:
            try:
                if not await subscription.add(wanted):
                    lacking.append(wanted)
            except Misconfigured as error:
                if not self._has_worked:
                    raise
                log.warning("Some tags are missing from %s: %s.", self._endpoint, error)
                lacking.append(wanted)
        return lacking

    async def _take_row(self, subscription: Subscription) -> None:
        period = round(self._period * SECOND)
        due = (now() // period + 1) * period
        while 0 < (left := due - now()) <= period:
            await asyncio.sleep(left / SECOND)
        values = await subscription.current_values()
        # A slow server's answer belongs to the period in which it came.
        row = BridgeRow(now() // period * period, values)
        if self._spool.full:
            self._counts.warn("dropped", "A row is lost: --max-pending is reached.")
        else:
            self._spool.add([row])
            self._spool.commit()
