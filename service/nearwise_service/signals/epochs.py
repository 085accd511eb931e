"""Counts of time since 1970, whose size tells their unit."""

from typing import NamedTuple

# From 1973 to 5138, no count in one unit is as large as a count in the next.
LEAST_SECONDS = 10**8
MOST_SECONDS = 10**11


class EpochUnit(NamedTuple):
    name: str
    per_second: int


UNITS = (
    EpochUnit("seconds", 1),
    EpochUnit("milliseconds", 10**3),
    EpochUnit("microseconds", 10**6),
    EpochUnit("nanoseconds", 10**9),
)


def unit_of(count: float) -> EpochUnit | None:
    """The unit of a count, or None if it is negative or too large for any."""
    return next((unit for unit in UNITS if 0 <= count < MOST_SECONDS * unit.per_second), None)
