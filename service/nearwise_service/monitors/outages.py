"""Which tags a monitor has lost, and whether it is blind: the gaps that last, and not each one."""

from collections.abc import Iterable
from itertools import groupby
from typing import Literal, NamedTuple, TypedDict

from nearwise_service.schemas.monitors.answers import Verdict

# Each is the readings of so many seconds, and at least so many readings.
LASTS = (300, 10)
MENDS = (1800, 30)

# An outage is "brief" until it has lasted. It is "mending" from its first good reading after that.
Stage = Literal["brief", "out", "mending"]


class Outage(TypedDict):
    """Its `count` rises with each bad reading and falls with each good one. At 0, it is over."""

    stage: Stage
    count: int


class Outages(TypedDict):
    """Those of the tags that the score goes without, and that of the score itself."""

    tags: dict[str, Outage]
    score: Outage | None


class Patience(NamedTuple):
    """The count at which an outage has lasted, and that from which it then has to fall."""

    lasts: int
    mends: int

    def after(self, outage: Outage | None, is_bad: bool, readings: int) -> Outage | None:
        count = (outage["count"] if outage else 0) + (readings if is_bad else -readings)
        if count <= 0:
            return None
        if outage is None or outage["stage"] == "brief":
            if count < self.lasts:
                return Outage(stage="brief", count=count)
        elif count < self.mends:
            return Outage(stage="mending", count=count)
        return Outage(stage="out", count=self.mends)


def no_outages() -> Outages:
    return Outages(tags={}, score=None)


def followed(outages: Outages, verdicts: Iterable[Verdict], period: float | None) -> Outages:
    """The outages after more readings. Those of a machine that is off say nothing either way."""
    patience = Patience(_readings(LASTS, period), _readings(MENDS, period))
    running = (verdict for verdict in verdicts if verdict["state"] != "off")
    for (is_blind, lacking), alike in groupby(running, _shortfall):
        readings = len(list(alike))
        old = outages["tags"]
        bad = dict.fromkeys(lacking)
        tags = {tag: patience.after(old.get(tag), tag in bad, readings) for tag in old | bad}
        outages = Outages(
            tags={tag: outage for tag, outage in tags.items() if outage},
            score=patience.after(outages["score"], is_blind, readings),
        )
    return outages


def lasting(outages: Outages) -> dict[str, Stage]:
    stages = {tag: outage["stage"] for tag, outage in outages["tags"].items()}
    return {tag: stage for tag, stage in stages.items() if stage != "brief"}


def _shortfall(verdict: Verdict) -> tuple[bool, list[str]]:
    """A frozen tag is lost only if it counts as missing. A set point or a trip is still judged."""
    return verdict["state"] == "no_data", verdict["missing"]


def _readings(rule: tuple[int, int], period: float | None) -> int:
    seconds, fewest = rule
    return max(round(seconds / period), fewest) if period else fewest
