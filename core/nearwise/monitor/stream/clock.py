"""The time of a stream, and its usual period."""

from collections import deque
from collections.abc import Iterable
from statistics import median

from nearwise.monitor.timing import shortest_gap

RECENT_INTERVALS = 15


class StreamClock:
    """Follows increasing times, and tells a gap of ten usual periods."""

    def __init__(self, period: float | None = None) -> None:
        self.fixed_period = period
        self.last: float | None = None
        self.intervals: deque[float] = deque(maxlen=RECENT_INTERVALS)
        self._median: float | None = None

    @property
    def period(self) -> float | None:
        """The set period, or else the median of the recent intervals."""
        return self.fixed_period or self._median

    def recall(self, intervals: Iterable[float]) -> None:
        self.intervals = deque(intervals, RECENT_INTERVALS)
        self._median = median(self.intervals) if self.intervals else None

    def upcoming(self, rows: int = 0) -> float:
        """The time for a row that has none, so many rows after the next: a period apart, from 0."""
        period = self.period or 1.0
        return (0.0 if self.last is None else self.last + period) + period * rows

    def advance(self, time: float) -> bool:
        """Move on to `time`, and tell whether a gap came before it."""
        last, self.last = self.last, time
        if last is None:
            return False
        interval = time - last
        self.intervals.append(interval)
        usual = self._median
        if interval != usual:  # The median itself leaves the median as it is.
            self._median = median(self.intervals)
        elif self.fixed_period is None:
            return False
        return interval >= shortest_gap(self.fixed_period, usual)
