"""Which OPC UA variables to subscribe to, and the tags that they become."""

import re
from collections.abc import AsyncIterator, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from asyncua import ua
from asyncua.client.client import Client
from asyncua.common.node import Node
from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.uaerrors import UaError

from nearwise_service.bridges.daemon import Misconfigured, describe, log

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


async def find_variables(
    client: Client, wanted: NodeSpec, exclude: Sequence[str]
) -> list[tuple[str, Node]]:
    """The variables that `wanted` stands for, with their tags. Raises `Misconfigured` if none."""
    try:
        node = client.get_node(await _resolve(client, wanted.node_id))
        path = [wanted.tag] if wanted.tag else []
        if is_variable := await node.read_node_class() == ua.NodeClass.Variable:
            path = path or [(await node.read_browse_name()).Name]
        walk = _variables(client, node, is_variable, path, exclude, {node.nodeid})
        found = [variable async for variable in walk]
    except (ua.uaerrors.BadNodeIdUnknown, ua.uaerrors.BadNodeIdInvalid):
        raise Misconfigured(f"it has no node {wanted.node_id}") from None
    if not found and not exclude:
        raise Misconfigured(f"it has no variable below {wanted.node_id}")
    return found


def is_excluded(name: str, exclude: Sequence[str]) -> bool:
    """A name such as `Zone[2]` matches itself, though a pattern would read its brackets."""
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in exclude)


def _parse(text: str) -> NodeSpec:
    tag = ""
    node_id = text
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


async def _variables(
    client: Client,
    node: Node,
    is_variable: bool,
    path: list[str],
    exclude: Sequence[str],
    seen: set[ua.NodeId],
) -> AsyncIterator[tuple[str, Node]]:
    """A variable or those below an object, with the members of any that is a structure."""
    tag = ".".join(path)
    if is_excluded(tag, exclude) or node.nodeid.to_string() in exclude:
        return
    if len(seen) > MOST_VARIABLES:
        raise Misconfigured(f"it has over {MOST_VARIABLES:,} nodes there; name a smaller folder")
    children = await _children(node)
    if is_variable and (not children or await _holds_a_number(node)):
        yield tag, node
    for child in children:
        if child.NodeId not in seen:
            seen.add(child.NodeId)
            below = client.get_node(child.NodeId), child.NodeClass == ua.NodeClass.Variable
            names = [*path, child.BrowseName.Name]
            async for variable in _variables(client, *below, names, exclude, seen):
                yield variable


async def _children(node: Node) -> list[ua.ReferenceDescription]:
    try:
        children = await node.get_children_descriptions()
    except (ua.uaerrors.BadUserAccessDenied, ua.uaerrors.BadNotReadable) as error:
        log.warning("Cannot look inside %s: %s", node.nodeid.to_string(), describe(error))
        return []
    return [
        child
        for child in children
        if child.NodeClass in (ua.NodeClass.Variable, ua.NodeClass.Object)
        and child.ReferenceTypeId != ua.NodeId(ua.Int32(ObjectIds.HasProperty))
        and child.NodeId.NamespaceIndex != 0  # That one holds the server's own diagnostics.
    ]


async def _holds_a_number(node: Node) -> bool:
    """Asked of its type, since its value may be bad just now."""
    try:
        kind = await node.read_data_type_as_variant_type()
        rank = await node.read_value_rank()
    except UaError:
        return False
    is_number = ua.VariantType.Boolean.value <= kind.value <= ua.VariantType.Double.value
    return is_number and rank < 0
