"""Ask a server about many nodes, so that neither its limits nor one bad value spoil the rest."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from asyncua import ua
from asyncua.client.client import Client
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.status_codes import StatusCodes
from asyncua.ua.uaerrors import UaError, UaStatusCodeError

Question = TypeVar("Question")
Answer = TypeVar("Answer")

MOST_PER_CALL = 500
UNDECODABLE = ua.DataValue(None, ua.StatusCode(ua.UInt32(StatusCodes.BadDecodingError)))


class NodeReader:
    """`max_age` is how old a value may be, in milliseconds, which spares a gateway's devices."""

    def __init__(self, client: Client, max_age: float) -> None:
        self._client = client
        self._max_age = ua.Double(max_age)
        self._per_call = MOST_PER_CALL

    async def read(self, nodes: list[ua.NodeId], attribute: AttributeIds) -> list[ua.DataValue]:
        return await self.in_parts(nodes, lambda part: self._read_part(part, attribute))

    async def in_parts(
        self, questions: list[Question], ask: Callable[[list[Question]], Awaitable[list[Answer]]]
    ) -> list[Answer]:
        """Ask in parts that the server takes. Not every server states its limit."""
        answers: list[Answer] = []
        while part := questions[len(answers) : len(answers) + self._per_call]:
            try:
                answers += await ask(part)
            except ua.uaerrors.BadTooManyOperations:
                if len(part) == 1:
                    raise
                self._per_call = len(part) // 2
        return answers

    async def _read_part(
        self, nodes: list[ua.NodeId], attribute: AttributeIds
    ) -> list[ua.DataValue]:
        """A part that cannot be decoded is halved until the value at fault stands alone."""
        wanted = [ua.ReadValueId(node, ua.IntegerId(attribute)) for node in nodes]
        try:
            return await self._client.uaclient.read(
                ua.ReadParameters(MaxAge=self._max_age, NodesToRead=wanted)
            )
        except UaStatusCodeError:
            raise
        except (UaError, ValueError):
            if len(nodes) == 1:
                return [UNDECODABLE]
        half = len(nodes) // 2
        first = await self._read_part(nodes[:half], attribute)
        return first + await self._read_part(nodes[half:], attribute)
