"""Holding each tag's value until its next, to make rows at a period. Times are in microseconds."""

from collections.abc import Hashable
from math import inf
from typing import Generic, TypeVar

Tag = TypeVar("Tag", bound=Hashable)


def row_time(time: int, period: int) -> int:
    """The first multiple of the period that is not before a time."""
    return -(-time // period) * period


class Held(Generic[Tag]):
    """Each tag's newest value, with its time, in `newest`. A bad value is held too, as None.

    A value is held for `hold` microseconds. Past `most_tags`, the longest silent tag is forgotten.
    """

    def __init__(self, hold: float = inf, most_tags: float = inf) -> None:
        self.newest: dict[Tag, tuple[int, float | None]] = {}
        self._hold = hold
        self._most_tags = most_tags

    def add(self, tag: Tag, time: int, value: float | None) -> None:
        """Hold a value if it is the tag's newest. Of two for one time, the first stands."""
        if tag not in self.newest or time > self.newest[tag][0]:
            self.replace(tag, time, value)

    def replace(self, tag: Tag, time: int, value: float | None) -> None:
        """Hold a value, whatever was held before."""
        self.newest.pop(tag, None)
        self.newest[tag] = time, value
        if len(self.newest) > self._most_tags:
            del self.newest[next(iter(self.newest))]

    def at(self, time: int) -> dict[Tag, float | None]:
        """The values that hold at a time."""
        return {
            tag: value
            for tag, (since, value) in self.newest.items()
            if 0 <= time - since <= self._hold
        }
