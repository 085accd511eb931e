"""Which OPC UA variables to subscribe to, and the tags that they become."""

import re
from collections.abc import AsyncIterator, Iterable
from typing import NamedTuple

from asyncua import ua
from asyncua.client.client import Client
from asyncua.common.node import Node
from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.uaerrors import UaError

from nearwise_service.bridges.daemon import Misconfigured

NODE_ID = re.compile(r"(ns=\d+;|nsu=[^;]+;)?[isgb]=.+")
MOST_VARIABLES = 10_000


class NodeSpec(NamedTuple):
    """A variable, or a folder or object that stands for all the variables below it."""

    tag: str | None
    node_id: str


def parse_nodes(lines: Iterable[str]) -> list[NodeSpec]:
    """Read `NODE_ID` or `TAG=NODE_ID` from each line that is neither blank nor a comment."""
    texts = dict.fromkeys(line.strip() for line in lines)
    wanted = [_parse(text) for text in texts if text and not text.startswith("#")]
    if not wanted:
        raise ValueError("Say what to subscribe to, with --node or --nodes-file.")
    return wanted


async def find_variables(client: Client, wanted: NodeSpec) -> list[tuple[str, Node]]:
    """The variables that `wanted` stands for, with their tags. Raises `Misconfigured` if none."""
    try:
        node = client.get_node(await _resolve(client, wanted.node_id))
        if await node.read_node_class() == ua.NodeClass.Variable:
            return [(wanted.tag or (await node.read_browse_name()).Name, node)]
        path = [wanted.tag] if wanted.tag else []
        found = [variable async for variable in _below(client, node, path, {node.nodeid})]
    except (ua.uaerrors.BadNodeIdUnknown, ua.uaerrors.BadNodeIdInvalid):
        raise Misconfigured(f"it has no node {wanted.node_id}") from None
    if not found:
        raise Misconfigured(f"it has no variable below {wanted.node_id}")
    return found


def _parse(text: str) -> NodeSpec:
    tag, node_id = "", text
    if not NODE_ID.fullmatch(text):
        tag, _, node_id = text.partition("=")
    node_id = node_id.strip()
    try:
        if NODE_ID.fullmatch(node_id):
            ua.NodeId.from_string(_split_namespace(node_id)[1])
            return NodeSpec(tag.strip() or None, node_id)
    except UaError:
        pass
    raise ValueError(f"{text!r} is not a node. Write it like 'ns=2;s=FT101' or 'flow=ns=2;i=7'.")


def _split_namespace(node_id: str) -> tuple[str | None, str]:
    if not node_id.startswith("nsu="):
        return None, node_id
    uri, _, rest = node_id.removeprefix("nsu=").partition(";")
    return uri, rest


async def _resolve(client: Client, node_id: str) -> str:
    """Turn a namespace's URI into its index, which may change when the server restarts."""
    uri, rest = _split_namespace(node_id)
    if uri is None:
        return rest
    namespaces = await client.get_namespace_array()
    if uri not in namespaces:
        raise Misconfigured(f"it has no namespace {uri}")
    return f"ns={namespaces.index(uri)};{rest}"


async def _below(
    client: Client, parent: Node, path: list[str], seen: set[ua.NodeId]
) -> AsyncIterator[tuple[str, Node]]:
    for child in await parent.get_children_descriptions():
        is_property = child.ReferenceTypeId == ua.NodeId(ua.Int32(ObjectIds.HasProperty))
        # Namespace 0 holds the server's own diagnostics.
        if is_property or child.NodeId.NamespaceIndex == 0 or child.NodeId in seen:
            continue
        seen.add(child.NodeId)
        if len(seen) > MOST_VARIABLES:
            raise Misconfigured(
                f"it has over {MOST_VARIABLES:,} nodes there; name a smaller folder"
            )
        node, names = client.get_node(child.NodeId), [*path, child.BrowseName.Name]
        if child.NodeClass == ua.NodeClass.Variable:
            yield ".".join(names), node
        elif child.NodeClass == ua.NodeClass.Object:
            async for variable in _below(client, node, names, seen):
                yield variable
