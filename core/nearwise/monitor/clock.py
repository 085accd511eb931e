"""The times of rows: their order, their usual period, and the gaps between them."""

import math
from collections import deque
from collections.abc import Iterable
from statistics import median
from typing import Any

import numpy as np

from nearwise.data.times import FARTHEST, seconds
from nearwise.errors import InputError

GAP_PERIODS = 10
RECENT_INTERVALS = 15
# Rows that are stamped on arrival come in bursts, whose usual period is near zero.
SHORTEST_INFERRED_GAP = 5.0


class Clock:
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
        return interval >= _shortest_gap(self.fixed_period, usual)


def increasing_seconds(times: Any, rows: int, after: float | None = None) -> list[float]:
    """One time for each row, each later than the one before."""
    values: list[float]
    plain = type(times) is np.ndarray and times.dtype == float and times.ndim == 1
    if plain and (abs(times) < FARTHEST).all():
        values = times.tolist()
    else:
        values = [seconds(time) for time in times] if np.iterable(times) else []
    if len(values) != rows:
        raise InputError(f"There are {rows} rows but {len(values)} times. Give a list of them.")
    for row, time in enumerate(values):
        after = later(time, after, row)
    return values


def later(time: float, after: float | None, row: int = 0) -> float:
    if after is not None and time <= after:
        raise InputError(
            f"The time of row {row}, {time}, is not after {after}. Send rows in time order."
        )
    return time


def gaps(times: list[float], period: float | None) -> list[int]:
    """The rows that follow a gap, in a finished stretch."""
    intervals = np.diff(times)
    if not len(intervals):
        return []
    shortest = _shortest_gap(period, float(np.median(intervals)))
    rows: list[int] = (np.flatnonzero(intervals >= shortest) + 1).tolist()
    return rows


def _shortest_gap(period: float | None, usual: float | None) -> float:
    """By the set period, or else by the usual interval."""
    if period is not None:
        return GAP_PERIODS * period
    return math.inf if usual is None else max(GAP_PERIODS * usual, SHORTEST_INFERRED_GAP)
