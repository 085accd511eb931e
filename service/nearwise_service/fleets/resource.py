"""A fleet's own state. Its members are the monitors named `{fleet}.{asset}`."""

from collections.abc import Mapping
from typing import Any, Self

from nearwise.snapshot import pack, unpack
from nearwise_service.monitors.resource import Config
from nearwise_service.runtime.resource import Command, Resource, check_format
from nearwise_service.schemas.fleets import Member

FORMAT = 1
LONGEST_NAME = 63  # With a dot and an asset, that is as long as a monitor's may be.


class Fleet(Resource):
    """Both fields are replaced and never changed, so a query may keep them.

    Attributes:
        config: The settings of a new member.
        assets: By monitor, the names of those assets that a monitor's name cannot spell.
    """

    kind = "fleet"

    def __init__(self, config: Config, assets: dict[str, str]) -> None:
        self.config = config
        self.assets = assets

    @classmethod
    def create(cls, settings: Mapping[str, Any]) -> Self:
        return cls(dict(settings), {})

    @classmethod
    def restore(cls, data: bytes) -> Self:
        header, _ = unpack(data)
        check_format(header["fleet"], FORMAT)
        return cls(header["config"], header["assets"])

    def dump(self) -> bytes:
        return pack({"fleet": FORMAT, "config": self.config, "assets": self.assets}, {})

    def apply(self, command: Command) -> None:
        self.config = self.config | command.fields.get("config", {})
        self.assets = self.assets | command.fields.get("assets", {})

    def summary(self) -> dict[str, Any]:
        return {}

    @property
    def nbytes(self) -> int:
        return 2_000 + 500 * len(self.assets)

    def member(self, monitor: str) -> Member:
        return {"asset": self.assets.get(monitor, monitor.partition(".")[2]), "monitor": monitor}


def fleet_of(monitor: str) -> str | None:
    """The name of the fleet that a monitor belongs to, if there is such a fleet."""
    fleet, dot, _ = monitor.partition(".")
    return fleet if dot else None
