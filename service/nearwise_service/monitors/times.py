"""Times as the keys of history: whole microseconds since 1970."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

MICROSECOND = timedelta(microseconds=1)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
NAIVE_EPOCH = EPOCH.replace(tzinfo=None)
# The library counts in float seconds, which tell microseconds apart only this far from 1970.
EARLIEST = -(2**32) * 1_000_000
FIRST_SECOND, LAST_SECOND = -62_135_596_800, 253_402_300_799  # The years 1 and 9999.
NUMERAL = re.compile(r"-?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?")
# In a query string, an unescaped + arrives as a space.
LOST_PLUS = re.compile(r"(?<=:\d\d)(\.\d+)? (?=\d\d(:?\d\d)?$)")


class Span(NamedTuple):
    """A range of keys with both ends included."""

    start: int
    end: int

    @classmethod
    def of(cls, shown: Mapping[str, Any]) -> "Span":
        """Undo `to_json`."""
        return cls(key_of(shown["start"]), key_of(shown["end"]))

    def overlaps(self, other: "Span") -> bool:
        return self.start <= other.end and other.start <= self.end

    def __str__(self) -> str:
        return f"{iso(self.start)} to {iso(self.end)}"

    def to_json(self) -> dict[str, str]:
        return {"start": iso(self.start), "end": iso(self.end)}


def key_of(time: object) -> int:
    """The key of epoch seconds or of ISO 8601 text, which is in UTC unless it has an offset."""
    if isinstance(time, str):
        if not NUMERAL.fullmatch(time):
            return _within_range(_parse(time))
        time = float(time)
    if type(time) is not int and type(time) is not float:
        raise ValueError("this should be a time: ISO 8601 text, or seconds since 1970")
    if not FIRST_SECOND <= time <= LAST_SECOND:
        raise ValueError("this is no time. A number counts seconds since 1970, not milliseconds")
    return round(time * 1_000_000)


def seconds(key: int) -> float:
    return key / 1_000_000


def iso(key: int) -> str:
    return (NAIVE_EPOCH + key * MICROSECOND).isoformat() + "Z"


def _parse(text: str) -> int:
    try:
        moment = datetime.fromisoformat(LOST_PLUS.sub(r"\1+", text.strip()))
    except ValueError:
        raise ValueError(
            "this is no time. Write it like 2026-01-31T08:00:00Z, or as seconds since 1970"
        ) from None
    return (moment - (EPOCH if moment.tzinfo else NAIVE_EPOCH)) // MICROSECOND


def _within_range(key: int) -> int:
    if not FIRST_SECOND <= key // 1_000_000 <= LAST_SECOND:
        raise ValueError("in UTC, this time is outside the years 1 to 9999")
    return key
