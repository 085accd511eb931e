"""The OPC UA bridge: subscribe to variables, and make a row of them at every period."""

import asyncio
import sqlite3
import threading
import time
from contextlib import suppress
from typing import Any

from asyncua import ua
from asyncua.client.client import Client
from asyncua.common.node import Node
from asyncua.common.subscription import DataChangeNotif, Subscription
from asyncua.ua.object_ids import ObjectIds

from nearwise_service.bridges.assembly import SECOND, Row, Values, measured, now
from nearwise_service.bridges.daemon import Backoff, Counts, Misconfigured, describe, log
from nearwise_service.bridges.opcua.endpoint import REQUEST_SECONDS, Endpoint
from nearwise_service.bridges.opcua.nodes import NodeSpec, find_variables
from nearwise_service.bridges.sender import Sender
from nearwise_service.bridges.spool import Spool

POLL_SECONDS = 0.05
SHUTDOWN_SECONDS = 3
SEARCH_SECONDS = 30  # Between searches for the nodes that a restarted server lacks.
UPDATES_PER_PERIOD = 4
ADVICE = {
    "BadUserAccessDenied": "Check --username and the password.",
    "BadIdentityToken": "Check --username and the password.",
    "BadSecurity": "Check --security and --policy, and have the server trust --certificate.",
    "BadCertificate": "Have the server trust --certificate, and check its dates and its URI.",
}


class Variables:
    """One session's subscription. Values do not outlive it, since they may have changed unseen."""

    def __init__(self, period: float, counts: Counts) -> None:
        self.values: Values = {}
        self.failure: str | None = None
        self.unheard: set[str] = set()
        self._counts = counts
        self._interval = min(1000, 1000 * period / UPDATES_PER_PERIOD)
        self._nodes: dict[str, Node] = {}
        self._tags: dict[ua.NodeId, list[str]] = {}
        self._bad: set[ua.NodeId] = set()
        self._subscription: Subscription | None = None

    async def subscribe(self, client: Client, wanted: NodeSpec) -> None:
        """Raises `Misconfigured` if the server lacks the node, or will not report it."""
        if self._subscription is None:
            self._subscription = await client.create_subscription(self._interval, self)
        fresh = self._register(await find_variables(client, wanted))
        if not fresh:
            return
        results = await self._subscription.subscribe_data_change(
            fresh, sampling_interval=ua.Double(self._interval)
        )
        refused = {
            n: r for n, r in zip(fresh, results, strict=True) if isinstance(r, ua.StatusCode)
        }
        for node in refused:
            self.unheard.difference_update(self._tags.pop(node.nodeid))
        for node, status in refused.items():
            raise Misconfigured(f"it will not report {node.nodeid.to_string()} ({status.name})")

    def _register(self, variables: list[tuple[str, Node]]) -> list[Node]:
        """Record which tags each node feeds, and return the nodes that are new."""
        for tag, node in variables:
            if self._nodes.setdefault(tag, node) != node:
                raise Misconfigured(f"two of its nodes are named {tag!r}; write TAG=NODE_ID")
        fresh = []
        for tag, node in variables:
            if not (tags := self._tags.setdefault(node.nodeid, [])):
                fresh.append(node)
                self.unheard.add(tag)
            elif tags[0] in self.values:  # A second name for a node that has already reported.
                self.values[tag] = self.values[tags[0]]
            if tag not in tags:
                tags.append(tag)
        return fresh

    def datachange_notification(self, node: Node, val: Any, data: DataChangeNotif) -> None:
        tags, status = self._tags[node.nodeid], data.monitored_item.Value.StatusCode
        if status is not None and not status.is_good():
            value, fault = None, f"its quality is {status.name}"
        elif isinstance(val, int | float):
            value, fault = measured(val), "its value is out of range"
        else:
            value, fault = None, f"its value is of type {type(val).__name__}, not a number"
        self._counts["received"] += 1
        if value is not None:
            self._bad.discard(node.nodeid)
        elif node.nodeid not in self._bad:
            self._bad.add(node.nodeid)
            self._counts.warn("bad", f"{tags[0]!r} is missing: {fault}.")
        self.unheard.difference_update(tags)
        self.values.update(dict.fromkeys(tags, value))

    def status_change_notification(self, status: ua.StatusChangeNotification) -> None:
        self.failure = f"the subscription ended ({status.Status.name})"


class OpcuaBridge:
    def __init__(
        self,
        endpoint: Endpoint,
        nodes: list[NodeSpec],
        period: float,
        sender: Sender,
        spool: Spool,
        counts: Counts,
    ) -> None:
        self._endpoint, self._nodes, self._period = endpoint, nodes, period
        self._sender, self._spool, self._counts = sender, spool, counts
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
        variables = Variables(self._period, self._counts)
        lacking = await self._subscribe(client, variables, self._nodes)
        searched = time.monotonic()
        while variables.unheard and time.monotonic() < searched + REQUEST_SECONDS:
            await asyncio.sleep(POLL_SECONDS)
        self._has_worked = True
        self._backoff.succeeded()
        log.info("Subscribed to %s. Tags: %d.", self._endpoint, len(variables.values))
        while True:
            await self._take_row(client, variables)
            if lacking and time.monotonic() > searched + SEARCH_SECONDS:
                lacking, searched = (
                    await self._subscribe(client, variables, lacking),
                    time.monotonic(),
                )

    async def _subscribe(
        self, client: Client, variables: Variables, nodes: list[NodeSpec]
    ) -> list[NodeSpec]:
        """Returns those that failed. Once the bridge has worked, they do not stop the others."""
        lacking = []
        for wanted in nodes:
            try:
                await variables.subscribe(client, wanted)
            except Misconfigured as error:
                if not self._has_worked:
                    raise
                log.warning("Some tags are missing from %s: %s.", self._endpoint, error)
                lacking.append(wanted)
        return lacking

    async def _take_row(self, client: Client, variables: Variables) -> None:
        period = round(self._period * SECOND)
        due = (now() // period + 1) * period
        while 0 < (left := due - now()) <= period:
            await asyncio.sleep(left / SECOND)
        row = Row(due, dict(variables.values))
        # An unchanged value and a dead connection are both silent, so ask before vouching for it.
        state = await client.get_node(ObjectIds.Server_ServerStatus_State).read_value()
        if variables.failure or state != ua.ServerState.Running:
            raise ConnectionError(variables.failure or "it is not in the state Running")
        if self._spool.full:
            self._counts.warn("dropped", "A row is lost: --max-pending is reached.")
        else:
            self._spool.add([row])
            self._spool.commit()
