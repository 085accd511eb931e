"""What a kind of resource gives the runtime, and the commands that change one."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import orjson
from numpy.typing import NDArray

from nearwise.errors import NewerFormatError, SnapshotError
from nearwise.snapshot import pack, unpack

ENTRY_FORMAT = 2
CREATE = "create"
SNAPSHOT = "snapshot"  # Stands for commands too large to log: a snapshot holds their outcome.


@dataclass(frozen=True, slots=True)
class Command:
    """One change, with all that is needed to make it again: JSON fields and arrays."""

    op: str
    fields: Mapping[str, Any] = field(default_factory=dict)
    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)


class Gauge(NamedTuple):
    """One Prometheus sample. The resource's name is added to its labels."""

    name: str
    help: str
    value: float
    labels: Mapping[str, str] = {}


class Resource(ABC):
    """A state that is rebuilt exactly from a snapshot and the commands after it."""

    kind: ClassVar[str]

    @classmethod
    @abstractmethod
    def create(cls, settings: Mapping[str, Any]) -> Self:
        """Start empty. The settings are logged, so they must leave nothing to a default."""

    @classmethod
    @abstractmethod
    def restore(cls, data: bytes) -> Self:
        """Undo `dump`, or raise `SnapshotError`."""

    @abstractmethod
    def dump(self) -> bytes:
        """The whole state, checksummed. Queries may run meanwhile."""

    def copy(self) -> Self:
        """An equal state that can be changed while queries go on reading this one."""
        return self.restore(self.dump())

    @abstractmethod
    def apply(self, command: Command) -> Any:
        """Make a change, now or on replay: so without the clock, the history or fresh ids."""

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """A little JSON that every commit stores, for whoever needs no more than that.

        Under "job" it has the progress of an unfinished background job, if there is one.
        """

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """Roughly the memory in use, which counts against the worker's budget."""

    @classmethod
    def gauges(cls, summary: Mapping[str, Any]) -> Iterable[Gauge]:
        """What /metrics shows of a resource."""
        return ()

    @classmethod
    def retention(cls, summary: Mapping[str, Any]) -> Mapping[str, float]:
        """For each stream of history that expires, the seconds from a record's arrival."""
        return {}


def to_json(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)


def check_format(found: int, known: int) -> None:
    """Refuse a state or an entry of any other format. Only the migrations read older ones."""
    if found > known:
        raise NewerFormatError("A newer version of nearwise wrote it: upgrade nearwise.")
    if found < known:
        raise SnapshotError("It could not be upgraded, as the service logged when it started.")


def encode_entry(commands: Sequence[Command]) -> bytes:
    """The log entry for the commands of one commit."""
    listed = [[command.op, dict(command.fields), list(command.arrays)] for command in commands]
    arrays = {
        f"{place}.{name}": array
        for place, command in enumerate(commands)
        for name, array in command.arrays.items()
    }
    return pack({"entry": ENTRY_FORMAT, "commands": listed}, arrays)


def decode_entry(data: bytes, format: int = ENTRY_FORMAT) -> list[Command]:
    header, arrays = unpack(data)
    check_format(header["entry"], format)
    return [
        Command(op, fields, {name: arrays[f"{place}.{name}"] for name in names})
        for place, (op, fields, names) in enumerate(header["commands"])
    ]
