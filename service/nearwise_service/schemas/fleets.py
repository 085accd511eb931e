"""The requests and answers of the fleet routes."""

import re
import zlib
from typing import Annotated, Any

from typing_extensions import TypedDict

from nearwise_service.schemas.common import Moment, Strict, Text, about, example
from nearwise_service.schemas.monitors import requests
from nearwise_service.schemas.monitors.answers import (
    Alarm,
    FittedBaseline,
    Intake,
    LeadingTag,
    Standing,
    StoredRange,
)
from nearwise_service.schemas.monitors.requests import END, START, VALUES

PLAIN_ASSET = re.compile(r"[A-Za-z0-9._-]{1,64}")


def monitor_of(fleet: str, asset: str) -> str:
    """An asset such as "Pump 1" gets a checksum, which keeps it apart from "Pump/1"."""
    if PLAIN_ASSET.fullmatch(asset):
        return f"{fleet}.{asset}"
    plain = "-".join(PLAIN_ASSET.findall(asset))[:55]
    return f"{fleet}.{plain}-{zlib.crc32(asset.encode()):08x}"


class AssetReading(requests.NewReading):
    """One asset's values at one time."""

    model_config = example({"asset": "p1", "time": START, "values": VALUES})

    asset: Text


class AssetTable(requests.ReadingTable):
    """Many readings of one asset."""

    model_config = example({"asset": "p1", "columns": ["flow"], "rows": [[12.1]], "times": [END]})

    asset: Text


class FleetBaseline(Strict):
    """When the whole fleet ran normally."""

    model_config = example({"ranges": [{"start": START, "end": END}]})

    ranges: requests.Ranges


class Member(TypedDict):
    asset: str
    monitor: str


class Failure(Member):
    """A member on which a change could not be made."""

    error: str


class MemberState(Member, Standing):
    """How one member stands."""


class FleetBrief(TypedDict):
    name: str
    states: Annotated[dict[str, int], about("How many members are in each state.")]


class FleetList(TypedDict):
    fleets: list[FleetBrief]


class FleetState(TypedDict):
    """A fleet's settings and members."""

    name: str
    config: dict[str, Any]
    members: Annotated[list[MemberState], about("Worst first.")]
    failed: Annotated[list[Failure], about("Those that this request could not change.")]


class MemberIntake(Member, Intake):
    """The outcome of one asset's readings."""


class FleetIntake(TypedDict):
    """The outcome of sending a fleet readings."""

    accepted: Annotated[int, about("Readings stored for new times, over all members.")]
    members: list[MemberIntake]
    warnings: Annotated[list[str], about("About the file.")]


class MemberBaseline(Member):
    baseline: FittedBaseline


class FleetBaselines(TypedDict):
    members: list[MemberBaseline]
    failed: list[Failure]


class Difference(TypedDict):
    """How one tag of a member differs from the fleet's median at the same times."""

    tag: str
    offset: Annotated[float, about("On average, in the tag's units.")]
    relative: Annotated[float | None, about("As a share of the fleet's average.")]
    oddness: Annotated[float, about("The offset, in deviations of all members' offsets.")]


class Peer(Member):
    oddness: Annotated[float, about("That of its oddest tag. Over 3, it stands apart.")]
    tags: Annotated[list[Difference], about("Those on which it stands apart, oddest first.")]


class Peers(TypedDict):
    members: Annotated[list[Peer], about("Oddest first.")]


class MemberAlarm(Alarm):
    """An alarm in the list of all."""

    monitor: str
    common_cause: Annotated[Moment | None, about("The start of the one that it is part of.")]


class AllAlarms(TypedDict):
    alarms: list[MemberAlarm]
    next: Annotated[str | None, about("Send it as `before` for the next page.")]


class CommonCause(StoredRange):
    """Like alarms that opened on half of a fleet at once, from the first of them to the last."""

    alarms: Annotated[dict[str, list[int]], about("Their ids, by monitor.")]
    severity: Annotated[float, about("The highest of theirs.")]
    unacknowledged: int
    tags: Annotated[list[LeadingTag], about("Those that lead the most of them.")]


class CommonCauses(TypedDict):
    causes: Annotated[list[CommonCause], about("Latest first.")]
