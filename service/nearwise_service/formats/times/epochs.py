"""Times written as numbers."""

import re
from datetime import datetime, timedelta
from typing import NamedTuple

from nearwise.data.messages import quoted
from nearwise.data.times import EPOCH
from nearwise_service.formats.columns.numbers import parse_number
from nearwise_service.formats.columns.survey import Profile
from nearwise_service.formats.table import FormatError
from nearwise_service.signals.epochs import UNITS, unit_of

# A count is known for a time by the range that today's dates fall in.
EARLIEST_SECONDS = 3e8
LATEST_SECONDS = 5e9
EARLIEST_DAY = 29_000
LATEST_DAY = 73_000

_UNIT_IN_NAME = re.compile(r"[(\[](\w+)[)\]]$")


class Epoch(NamedTuple):
    """A unit and an origin of time."""

    name: str
    seconds: float
    origin: datetime = EPOCH

    def moment(self, text: str) -> datetime | None:
        if not (number := parse_number(text)) or number.unit:
            return None
        # A count's range tells 46106.500 from 46,106,500.
        value = number.point if self is SECONDS else min(number.point, number.comma)
        seconds = value * self.seconds
        if not 0 <= seconds < 1e10:
            return None
        if self is SERIAL:
            # Five decimals of a day, the usual precision, are within half a second.
            decimals = len(re.split("[.,]", text)[-1])
            seconds = round(seconds, 3 if decimals > 8 else 0)
        return self.origin + timedelta(seconds=seconds)


_SINCE_1970 = {unit: Epoch(f"{unit.name} since 1970", 1 / unit.per_second) for unit in UNITS}
SECONDS, MILLISECONDS, *_ = _SINCE_1970.values()
SERIAL = Epoch("a spreadsheet's count of days", 86_400, datetime(1899, 12, 30))  # noqa: DTZ001
BY_UNIT = {
    "ms": MILLISECONDS,
    **dict.fromkeys(["s", "sec", "seconds"], SECONDS),
    **dict.fromkeys(["min", "minutes"], Epoch("minutes since 1970", 60)),
    **dict.fromkeys(["h", "hr", "hours"], Epoch("hours since 1970", 3600)),
}


def is_compact(found: Profile) -> bool:
    """20260325, 202603250800 or 20260325080000."""
    return found.whole and any(
        1970 * size <= found.low <= found.high < 2100 * size for size in (1e4, 1e8, 1e10)
    )


def is_epoch(found: Profile) -> bool:
    return found.is_numeric and bool(is_compact(found) or _by_range(found))


def epoch_of(name: str, found: Profile) -> Epoch | None:
    """How a column counts, going by a unit in its name or else by its range."""
    if not found.is_numeric:
        return None
    if (unit := _UNIT_IN_NAME.search(name.lower())) and unit[1] in BY_UNIT:
        return BY_UNIT[unit[1]]
    if name.lower() in ("date", "datum") and found.whole and 100_000 < found.high < 1_000_000:
        raise FormatError(
            f"Six digits in {quoted(name)} may start with the year or end with it. "
            "Write dates like 2026-03-25."
        )
    return None if is_compact(found) else _by_range(found) or SECONDS


def _by_range(found: Profile) -> Epoch | None:
    if EARLIEST_DAY <= found.low <= found.high < LATEST_DAY:
        return SERIAL
    unit = unit_of(found.high)
    if not unit or found.low < EARLIEST_SECONDS * unit.per_second:
        return None
    return _SINCE_1970[unit] if found.high < LATEST_SECONDS * unit.per_second else None
