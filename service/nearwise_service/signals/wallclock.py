"""Times on a wall clock, which shows one hour twice when summer time ends."""

from datetime import datetime, tzinfo
from typing import NamedTuple


class Passes(NamedTuple):
    """When a clock shows a time, in seconds since 1970. Outside that hour, the two are equal."""

    first: float
    second: float

    @classmethod
    def of(cls, shown: datetime, zone: tzinfo) -> "Passes":
        """`shown` is read in `zone`, whichever zone it has itself."""
        first = shown.replace(tzinfo=zone, fold=0)
        return cls(first.timestamp(), first.replace(fold=1).timestamp())

    @property
    def is_repeated(self) -> bool:
        return self.first < self.second

    @property
    def is_skipped(self) -> bool:
        """Whether the clock jumps over this time, as summer time begins."""
        return self.second < self.first

    def nearest(self, instant: float) -> float:
        """The pass that is nearer to an instant, such as the present."""
        if self.is_repeated and abs(self.second - instant) < abs(self.first - instant):
            return self.second
        return self.first
