"""One session's subscription, and the newest value of each tag in it."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from asyncua import ua
from asyncua.client.client import Client
from asyncua.common.node import Node
from asyncua.common.subscription import DataChangeNotif
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.uaerrors import UaStructParsingError

from nearwise_service.bridges.daemon import Misconfigured, Totals
from nearwise_service.bridges.opcua.nodes import NodeSpec, find_variables, is_excluded
from nearwise_service.bridges.opcua.reader import NodeReader
from nearwise_service.bridges.opcua.structures import Structures, Undecodable, leaves
from nearwise_service.bridges.values import TOO_LONG, Values, measured

UPDATES_PER_PERIOD = 4
KEEPALIVE_MILLISECONDS = 5000
TRUST_SECONDS = 5  # How long a variable's silence is taken to mean that it has not changed.


class Report(NamedTuple):
    """What the server says of a variable. `fault` names a quality that is not good."""

    value: Any
    fault: str | None

    @classmethod
    def of(cls, data: ua.DataValue) -> "Report":
        status = data.StatusCode
        fault = None if status is None or status.is_good() else status.name
        return cls(data.Value.Value if data.Value else None, fault)


@dataclass
class Variable:
    """A node that is subscribed to.

    Attributes:
        tags: The names that it goes by.
        notified: The last report that the subscription brought.
        trusted_until: From then on, by the monotonic clock, it is read before each row.
        undecoded: A report that `members` does not show yet.
        members: Its numbers, by their paths inside its value.
    """

    tags: list[str] = field(default_factory=list)
    notified: Report | None = None
    trusted_until: float = -math.inf
    undecoded: Report | None = None
    members: Values = field(default_factory=dict)


class Subscription:
    """Values do not outlive it, since they may have changed unseen."""

    def __init__(
        self, client: Client, period: float, exclude: Sequence[str], counts: Totals
    ) -> None:
        self._client = client
        self._exclude = exclude
        self._counts = counts
        self._interval = min(1000, 1000 * period / UPDATES_PER_PERIOD)
        self._reader = NodeReader(client, max_age=self._interval)
        self._structures = Structures(client, self._reader)
        self._nodes: dict[str, Node] = {}
        self._variables: dict[ua.NodeId, Variable] = {}
        self._failure: str | None = None

    @property
    def is_empty(self) -> bool:
        return not self._variables

    async def open(self) -> None:
        settings = ua.CreateSubscriptionParameters(
            RequestedPublishingInterval=ua.Double(self._interval),
            RequestedLifetimeCount=ua.UInt32(10_000),
            # asyncua subscribes afresh when these stop coming.
            RequestedMaxKeepAliveCount=ua.UInt32(round(KEEPALIVE_MILLISECONDS / self._interval)),
            PublishingEnabled=True,
        )
        self._notice_dropped_notifications()
        self._subscription = await self._client.create_subscription(settings, self)

    async def add(self, wanted: NodeSpec) -> bool:
        """Subscribe to a node's variables, and return whether the server will report them all.

        Raises `Misconfigured` if the server lacks the node.
        """
        fresh = self._register(await find_variables(self._client, wanted, self._exclude))
        results = await self._reader.in_parts(fresh, self._monitor)
        for node, result in zip(fresh, results, strict=True):
            if isinstance(result, ua.StatusCode):
                tag = self._variables.pop(node.nodeid).tags[0]
                self._counts.warn_once(
                    (tag, result.name),
                    f"{tag!r} is missing: the server will not report {node.nodeid.to_string()} "
                    f"({result.name}). Leave it out with --exclude, or give this user access.",
                )
        return not any(isinstance(result, ua.StatusCode) for result in results)

    async def current_values(self) -> Values:
        """Every tag's value. Raises `ConnectionError` if only a new subscription can tell them."""
        await self._read_silent()
        for node, variable in self._variables.items():
            report = variable.undecoded
            if report is not None:
                variable.undecoded = None
                variable.members = await self._members(node, variable, report)
        await self._check()
        return {
            tag + path: value
            for variable in self._variables.values()
            for tag in variable.tags
            for path, value in variable.members.items()
        }

    def datachange_notification(self, node: Node, _: Any, data: DataChangeNotif) -> None:
        self._counts["received"] += 1
        variable = self._variables[node.nodeid]
        variable.notified = variable.undecoded = Report.of(data.monitored_item.Value)
        variable.trusted_until = time.monotonic() + TRUST_SECONDS

    def status_change_notification(self, status: ua.StatusChangeNotification) -> None:
        self._failure = status.Status.name

    def _notice_dropped_notifications(self) -> None:
        """asyncua passes over a notification that it cannot decode, and all the changes in it."""
        session = self._client.uaclient.session
        publish = session.publish

        async def watched(acks: list[ua.SubscriptionAcknowledgement]) -> ua.PublishResponse:
            try:
                return await publish(acks)
            except UaStructParsingError:
                for variable in self._variables.values():
                    variable.trusted_until = -math.inf
                raise

        session.publish = watched  # type: ignore[method-assign]

    async def _read_silent(self) -> None:
        """Read the variables that have been silent, as a deleted or unreported one is too.

        One that proves to have changed is read for every row, until its notifications come again.
        """
        now = time.monotonic()
        silent = [node for node, each in self._variables.items() if each.trusted_until < now]
        answers = await self._reader.read(silent, AttributeIds.Value)
        for node, report in zip(silent, map(Report.of, answers), strict=True):
            variable = self._variables[node]
            if variable.trusted_until < now:  # Or else a notification has come meanwhile.
                variable.undecoded = report
                if report == variable.notified:
                    variable.trusted_until = now + TRUST_SECONDS

    async def _check(self) -> None:
        state = await self._client.get_node(ObjectIds.Server_ServerStatus_State).read_value()
        if state != ua.ServerState.Running:
            raise ConnectionError("it is not in the state Running")
        # This changes nothing, but fails for a subscription that the server no longer has.
        (status,) = await self._subscription.set_publishing_mode(True)
        if self._failure or not status.is_good():
            raise ConnectionError(f"the subscription ended ({self._failure or status.name})")
        if await self._structures.have_changed():
            raise ConnectionError("the definition of a structure has changed")

    async def _members(self, node: ua.NodeId, variable: Variable, report: Report) -> Values:
        """A report's numbers. If it cannot be used, the variable's last members are all missing."""
        tag = variable.tags[0]
        cause = f"its quality is {report.fault}"
        if not report.fault:
            try:
                return self._numbers(tag, await self._structures.decode(report.value, node))
            except Undecodable as error:
                cause = str(error)
        self._counts.bad(tag, cause)
        return dict.fromkeys(variable.members or [""])

    def _numbers(self, tag: str, value: Any) -> Values:
        members: Values = {}
        for path, leaf in leaves(value):
            if is_excluded(tag + path, self._exclude):
                continue
            if isinstance(leaf, int | float):
                members[path] = measured(leaf)
                if members[path] is None:
                    self._counts.bad(tag + path, "its value is out of range")
            elif isinstance(leaf, list):
                self._counts.bad(tag + path, TOO_LONG)
            elif not path:  # In a structure, text is to be expected.
                members[path] = None
                self._counts.bad(tag, f"its value is of type {type(leaf).__name__}, not a number")
        return members

    def _register(self, variables: list[tuple[str, Node]]) -> list[Node]:
        """Record which tags each node feeds, and return the nodes that are new."""
        for tag, node in variables:
            if self._nodes.setdefault(tag, node) != node:
                raise Misconfigured(f"two of its nodes are named {tag!r}; write TAG=NODE_ID")
        fresh = []
        for tag, node in variables:
            tags = self._variables.setdefault(node.nodeid, Variable()).tags
            if not tags:
                fresh.append(node)
            if tag not in tags:
                tags.append(tag)
        return fresh

    async def _monitor(self, nodes: list[Node]) -> list[int | ua.StatusCode]:
        interval = ua.Double(self._interval)
        return await self._subscription.subscribe_data_change(nodes, sampling_interval=interval)
