"""Times as the keys of history: whole microseconds since 1970."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nearwise.data.times import iso, microseconds
from nearwise_service.schemas.monitors.answers import StoredRange

DAY = 86_400  # In seconds.
# The library counts in float seconds, which tell microseconds apart only this far from 1970.
EARLIEST = -(2**32) * 1_000_000
FIRST_SECOND, LAST_SECOND = -62_135_596_800, 253_402_300_799  # The years 1 and 9999.
# In a query string, an unescaped + arrives as a space.
LOST_PLUS = re.compile(r"(?<=:\d\d)(\.\d+)? (?=\d\d(:?\d\d)?$)")


class Span(NamedTuple):
    """A range of keys with both ends included."""

    start: int
    end: int

    @classmethod
    def of(cls, shown: StoredRange) -> "Span":
        """Undo `to_json`."""
        return cls(key_of_iso(shown["start"]), key_of_iso(shown["end"]))

    @property
    def length(self) -> int:
        return self.end - self.start

    def shared(self, other: "Span") -> int:
        """The length of their overlap, which is negative if they have none."""
        return min(self.end, other.end) - max(self.start, other.start)

    def overlaps(self, other: "Span") -> bool:
        return self.start <= other.end and other.start <= self.end

    def holds(self, time: str) -> bool:
        return self.start <= key_of_iso(time) <= self.end

    def __str__(self) -> str:
        return f"{iso(self.start)} to {iso(self.end)}"

    def to_json(self) -> StoredRange:
        return {"start": iso(self.start), "end": iso(self.end)}


ALWAYS = Span(-(2**62), 2**62)

key_of_iso = lru_cache(maxsize=8192)(microseconds)
"""Undoes `iso`. Labels and open alarms are asked for the same times again and again."""


def joined(spans: Iterable[Span]) -> list[Span]:
    """The spans in order, with those that overlap made one."""
    apart: list[Span] = []
    for span in sorted(spans):
        if apart and apart[-1].overlaps(span):
            apart[-1] = Span(apart[-1].start, max(apart[-1].end, span.end))
        else:
            apart.append(span)
    return apart


def key_of(time: object) -> int:
    """The key of epoch seconds or of ISO 8601 text, which is in UTC unless it has an offset."""
    if type(time) is int and FIRST_SECOND <= time <= LAST_SECOND:
        return time * 1_000_000
    key = microseconds(LOST_PLUS.sub(r"\1+", time.strip()) if isinstance(time, str) else time)
    if not FIRST_SECOND <= key // 1_000_000 <= LAST_SECOND:
        raise ValueError(
            "this time is outside the years 1 to 9999. "
            "A number counts seconds since 1970, not milliseconds"
        )
    return key


def seconds(key: int) -> float:
    return key / 1_000_000


def moment(time: float) -> str:
    """The text of a time in the library's seconds."""
    return iso(round(time * 1_000_000))


def iso_each(keys: Sequence[int]) -> list[str]:
    """The `iso` of many keys, in a quarter of the time."""
    texts = np.datetime_as_string(np.array(keys, "datetime64[us]"), timezone="UTC")
    return [text.replace(".000000", "") for text in texts.tolist()]
