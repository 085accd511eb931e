"""One session's subscription, and the newest value of each tag in it."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from asyncua import ua
from asyncua.client.client import Client
from asyncua.common.node import Node
from asyncua.common.subscription import DataChangeNotif
from asyncua.ua.object_ids import ObjectIds

from nearwise_service.bridges.assembly import Values, measured
from nearwise_service.bridges.daemon import Counts, Misconfigured
from nearwise_service.bridges.opcua.nodes import NodeSpec, find_variables, is_excluded

UPDATES_PER_PERIOD = 4
KEEPALIVE_MILLISECONDS = 5000
MOST_PER_CALL = 500


class Subscription:
    """Values do not outlive it, since they may have changed unseen.

    Attributes:
        unheard: The nodes that have yet to report a first value.
        undecoded: Whether a value has come in a structure whose definition is not loaded.
    """

    def __init__(
        self, client: Client, period: float, exclude: Sequence[str], counts: Counts
    ) -> None:
        self.unheard: set[ua.NodeId] = set()
        self.undecoded = False
        self._client, self._exclude, self._counts = client, exclude, counts
        self._interval = min(1000, 1000 * period / UPDATES_PER_PERIOD)
        self._per_call = MOST_PER_CALL
        self._nodes: dict[str, Node] = {}
        self._tags: dict[ua.NodeId, list[str]] = {}
        # By the path inside the node's value, which is "" for a plain number.
        self._members: dict[ua.NodeId, Values] = {}
        self._failure: str | None = None

    @property
    def values(self) -> Values:
        return {
            tag + path: value
            for node, members in self._members.items()
            for tag in self._tags[node]
            for path, value in members.items()
        }

    @property
    def is_empty(self) -> bool:
        return not self._tags

    async def open(self) -> None:
        settings = ua.CreateSubscriptionParameters(
            RequestedPublishingInterval=ua.Double(self._interval),
            RequestedLifetimeCount=ua.UInt32(10_000),
            # asyncua subscribes afresh when these stop coming.
            RequestedMaxKeepAliveCount=ua.UInt32(round(KEEPALIVE_MILLISECONDS / self._interval)),
            PublishingEnabled=True,
        )
        self._subscription = await self._client.create_subscription(settings, self)

    async def add(self, wanted: NodeSpec) -> bool:
        """Subscribe to a node's variables, and return whether the server will report them all.

        Raises `Misconfigured` if the server lacks the node.
        """
        fresh = self._register(await find_variables(self._client, wanted, self._exclude))
        results = await self._monitor(fresh)
        for node, result in zip(fresh, results, strict=True):
            if isinstance(result, ua.StatusCode):
                self.unheard.discard(node.nodeid)
                tag = self._tags.pop(node.nodeid)[0]
                self._counts.warn_once(
                    (tag, result.name),
                    f"{tag!r} is missing: the server will not report {node.nodeid.to_string()} "
                    f"({result.name}). Leave it out with --exclude, or give this user access.",
                )
        return not any(isinstance(result, ua.StatusCode) for result in results)

    async def check(self) -> None:
        """Raise unless the values are current. Unchanged and unreported ones are both silent."""
        state = await self._client.get_node(ObjectIds.Server_ServerStatus_State).read_value()
        if state != ua.ServerState.Running:
            raise ConnectionError("it is not in the state Running")
        # This changes nothing, but fails for a subscription that the server no longer has.
        (status,) = await self._subscription.set_publishing_mode(True)
        if self._failure or not status.is_good():
            raise ConnectionError(f"the subscription ended ({self._failure or status.name})")

    def datachange_notification(self, node: Node, val: Any, data: DataChangeNotif) -> None:
        tag, status = self._tags[node.nodeid][0], data.monitored_item.Value.StatusCode
        self._counts["received"] += 1
        self.unheard.discard(node.nodeid)
        fault = None
        if status is not None and not status.is_good():
            fault = f"its quality is {status.name}"
        elif isinstance(val, ua.ExtensionObject):
            self.undecoded, fault = True, "its structure's definition is not known"
        elif not (members := dict(_numbers(val))):
            fault = f"its value is of type {type(val).__name__}, not a number"
        elif members == {"": None}:
            fault = "its value is out of range"
        if fault:
            members = dict.fromkeys(self._members.get(node.nodeid, [""]))
            self._counts.bad(tag, fault)
        self._members[node.nodeid] = {
            path: value
            for path, value in members.items()
            if not is_excluded(tag + path, self._exclude)
        }

    def status_change_notification(self, status: ua.StatusChangeNotification) -> None:
        self._failure = status.Status.name

    def _register(self, variables: list[tuple[str, Node]]) -> list[Node]:
        """Record which tags each node feeds, and return the nodes that are new."""
        for tag, node in variables:
            if self._nodes.setdefault(tag, node) != node:
                raise Misconfigured(f"two of its nodes are named {tag!r}; write TAG=NODE_ID")
        fresh = []
        for tag, node in variables:
            if not (tags := self._tags.setdefault(node.nodeid, [])):
                fresh.append(node)
                self.unheard.add(node.nodeid)
            if tag not in tags:
                tags.append(tag)
        return fresh

    async def _monitor(self, nodes: list[Node]) -> list[int | ua.StatusCode]:
        """Ask in parts that the server takes. Not every server states its limit."""
        results: list[int | ua.StatusCode] = []
        while part := nodes[len(results) : len(results) + self._per_call]:
            try:
                results += await self._subscription.subscribe_data_change(
                    part, sampling_interval=ua.Double(self._interval)
                )
            except ua.uaerrors.BadTooManyOperations:
                if len(part) == 1:
                    raise
                self._per_call = len(part) // 2
        return results


def _numbers(value: Any, path: str = "") -> Iterator[tuple[str, float | None]]:
    """A number, or those in a structure by their paths. Text and arrays are not measurements."""
    if isinstance(value, int | float):
        yield path, measured(value)
    elif dataclasses.is_dataclass(value) and hasattr(value, "data_type"):
        for member in dataclasses.fields(value):
            if member.repr:  # The others tell how it is encoded.
                yield from _numbers(getattr(value, member.name), f"{path}.{member.name}")
