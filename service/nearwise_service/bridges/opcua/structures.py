"""Take the numbers out of OPC UA values, which may be arrays and structures.

asyncua can decode a server's structures, but it keeps each definition for good, and drops a whole
notification when one value does not fit. So they come here as bytes, and fail one at a time.
"""

import dataclasses
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from asyncua import ua
from asyncua.client.client import Client
from asyncua.common.structures104 import clean_name
from asyncua.common.ua_utils import data_type_to_variant_type
from asyncua.common.utils import Buffer
from asyncua.ua import ua_binary
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.object_ids import ObjectIdNames, ObjectIds
from asyncua.ua.uaerrors import UaError, UaStatusCodeError

from nearwise_service.bridges.opcua.reader import NodeReader
from nearwise_service.bridges.values import is_waveform

ANY_STRUCTURE = ua.NodeId(ua.Int32(ObjectIds.Structure))
UNIONS = ua.StructureType.Union, ua.StructureType.UnionWithSubtypedValues
SUBTYPED = ua.StructureType.StructureWithSubtypedValues, ua.StructureType.UnionWithSubtypedValues
MISFIT = "its value does not fit its structure's definition"


class Undecodable(Exception):
    """A structure's bytes cannot be told apart into its members."""


class Structures:
    """The definitions that one session has needed, and the decoding of values by them."""

    def __init__(self, client: Client, reader: NodeReader) -> None:
        self._client = client
        self._reader = reader
        self._definitions: dict[ua.NodeId, ua.StructureDefinition | None] = {}
        self._types_by_encoding: dict[ua.NodeId, ua.NodeId] = {}
        self._built_in_types: dict[ua.NodeId, ua.VariantType] = {}

    async def have_changed(self) -> bool:
        """A new PLC program may swap two members, which no value's bytes would show."""
        known = self._definitions
        return await self._read_definitions(list(known)) != list(known.values())

    async def decode(self, value: Any, variable: ua.NodeId) -> Any:
        """A variable's value, with a dict for each of the server's structures in it."""
        try:
            return await self._unwrap(value, variable)
        except (UaError, ValueError, RecursionError):
            raise Undecodable(MISFIT) from None

    async def _unwrap(self, value: Any, variable: ua.NodeId) -> Any:
        if isinstance(value, ua.Variant):
            return await self._unwrap(value.Value, variable)
        if isinstance(value, list):
            return [await self._unwrap(element, variable) for element in value]
        if not isinstance(value, ua.ExtensionObject):
            return value
        if value.TypeId.is_null():
            return None
        data = Buffer(value.Body or b"")
        members = await self._structure(await self._type_of(value, variable), data, variable)
        if len(data):
            raise Undecodable(MISFIT)
        return members

    async def _structure(self, kind: ua.NodeId, data: Buffer, variable: ua.NodeId) -> Any:
        if kind.NamespaceIndex == 0 and isinstance(kind.Identifier, int) and kind != ANY_STRUCTURE:
            standard = ObjectIdNames.get(kind.Identifier, "")
            if hasattr(ua, standard):
                return ua_binary.struct_from_binary(standard, data)
        definition = await self._definition(kind)
        members = {}
        for field in _present(definition, data):
            # Where subtypes are allowed, this flag marks the fields that say their own type.
            is_wrapped = definition.StructureType in SUBTYPED and field.IsOptional
            name = "Value" if definition.StructureType in UNIONS else clean_name(field.Name)
            members[name] = await self._field(field, is_wrapped, data, variable)
        return members

    async def _definition(self, kind: ua.NodeId) -> ua.StructureDefinition:
        """A definition with the fields that it inherits, which some servers leave out."""
        if kind not in self._definitions:
            (self._definitions[kind],) = await self._read_definitions([kind])
        definition = self._definitions[kind]
        if definition is None:
            raise Undecodable("its structure's definition is not known")
        if definition.BaseDataType.NamespaceIndex != 0:
            with suppress(Undecodable):
                base = await self._definition(definition.BaseDataType)
                own = {field.Name for field in definition.Fields}
                inherited = [field for field in base.Fields if field.Name not in own]
                return dataclasses.replace(definition, Fields=inherited + definition.Fields)
        return definition

    async def _field(
        self, field: ua.StructureField, is_wrapped: bool, data: Buffer, variable: ua.NodeId
    ) -> Any:
        kind = field.DataType
        if kind not in self._built_in_types:
            node = self._client.get_node(kind)
            self._built_in_types[kind] = await data_type_to_variant_type(node)
        built_in = self._built_in_types[kind]
        is_structure = built_in == ua.VariantType.ExtensionObject
        if is_wrapped and not is_structure:
            built_in = ua.VariantType.Variant

        async def element() -> Any:
            if is_structure and not is_wrapped and kind != ANY_STRUCTURE:
                return await self._structure(kind, data, variable)
            return await self._unwrap(ua_binary.unpack_uatype(built_in, data), variable)

        if field.ValueRank < 1:
            return await element()
        return [await element() for _ in range(_length(field, data))]

    async def _type_of(self, value: ua.ExtensionObject, variable: ua.NodeId) -> ua.NodeId:
        """The type that its encoding belongs to. Where a server hides that, the variable's type."""
        if value.TypeId not in self._types_by_encoding:
            types = []
            with suppress(UaStatusCodeError):
                types = await self._client.get_node(value.TypeId).get_referenced_nodes(
                    ObjectIds.HasEncoding, ua.BrowseDirection.Inverse
                )
            declared = self._client.get_node(variable).read_data_type
            self._types_by_encoding[value.TypeId] = types[0].nodeid if types else await declared()
        return self._types_by_encoding[value.TypeId]

    async def _read_definitions(
        self, kinds: list[ua.NodeId]
    ) -> list[ua.StructureDefinition | None]:
        answers = await self._reader.read(kinds, AttributeIds.DataTypeDefinition)
        found = [answer.Value and answer.Value.Value for answer in answers]
        return [each if isinstance(each, ua.StructureDefinition) else None for each in found]


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """The plain values and waveforms in a decoded value, by their paths inside it."""
    if isinstance(value, list) and not is_waveform(value):
        for place, element in enumerate(value):
            yield from leaves(element, f"{path}[{place}]")
    elif isinstance(value, dict):
        for name, member in value.items():
            yield from leaves(member, f"{path}.{name}")
    elif dataclasses.is_dataclass(value) and hasattr(value, "data_type"):  # One of the standard's.
        for field in dataclasses.fields(value):
            if field.repr:  # The others tell how it is encoded.
                yield from leaves(getattr(value, field.name), f"{path}.{field.name}")
    else:
        yield path, value


def _present(definition: ua.StructureDefinition, data: Buffer) -> list[ua.StructureField]:
    """The fields that follow, as a union's switch or a mask says (OPC 10000-6, 5.2.7 and 5.2.8)."""
    if definition.StructureType in UNIONS:
        switch = ua_binary.Primitives.UInt32.unpack(data)
        return [field for place, field in enumerate(definition.Fields, 1) if place == switch]
    if definition.StructureType != ua.StructureType.StructureWithOptionalFields:
        return definition.Fields
    mask = ua_binary.Primitives.UInt32.unpack(data)
    present = []
    for field in definition.Fields:
        if not field.IsOptional or mask & 1:
            present.append(field)
        if field.IsOptional:
            mask >>= 1
    return present


def _length(field: ua.StructureField, data: Buffer) -> int:
    """The number of elements in an array. A matrix starts with an array of its dimensions."""
    if field.ValueRank == 1:
        length = ua_binary.Primitives.Int32.unpack(data)
    else:
        length = math.prod(ua_binary.unpack_uatype_array(ua.VariantType.Int32, data) or [0])
    if length > len(data):
        raise Undecodable(MISFIT)
    return int(length)
