"""Tags' values, and the rows that they make. Times are whole microseconds since 1970."""

import time
from typing import Any, NamedTuple

from nearwise.data.bounds import LARGEST

SECOND = 1_000_000
MOST_TAGS = 10_000  # That a bridge keeps track of.
MOST_ELEMENTS = 128
TOO_LONG = f"it is an array of more than {MOST_ELEMENTS} values"

Values = dict[str, float | None]


class BridgeRow(NamedTuple):
    """A reading for the service. `serial` numbers the earliest message that has a part in it."""

    time: int
    values: Values
    serial: int = 0
    asset: str = ""  # Only for a fleet.


def now() -> int:
    return time.time_ns() // 1000


def measured(value: float) -> float | None:
    """A number as the service takes it: NaN, infinity and the like are missing values."""
    return float(value) if abs(value) <= LARGEST else None


def is_waveform(array: list[Any]) -> bool:
    """Whether a tag for each of its elements would use up the tags that a monitor may have."""
    rows = (element if isinstance(element, list) else [element] for element in array)
    return sum(map(len, rows)) > MOST_ELEMENTS
