"""The times of rows: their order, and the gaps between them."""

import math
from typing import Any

import numpy as np

from nearwise.data.times import FARTHEST, seconds
from nearwise.errors import InputError

GAP_PERIODS = 10
# Rows that are stamped on arrival come in bursts, whose usual period is near zero.
SHORTEST_INFERRED_GAP = 5.0


def all_seconds(times: Any, rows: int) -> list[float]:
    """One time for each row."""
    values: list[float]
    plain = type(times) is np.ndarray and times.dtype == float and times.ndim == 1
    if plain and (abs(times) < FARTHEST).all():
        values = times.tolist()
    else:
        values = [seconds(time) for time in times] if np.iterable(times) else []
    if len(values) != rows:
        raise InputError(f"There are {rows} rows but {len(values)} times. Give a list of them.")
    return values


def increasing_seconds(times: Any, rows: int, after: float | None = None) -> list[float]:
    """One time for each row, each later than the one before."""
    values = all_seconds(times, rows)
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
    shortest = shortest_gap(period, float(np.median(intervals)))
    rows: list[int] = (np.flatnonzero(intervals >= shortest) + 1).tolist()
    return rows


def shortest_gap(period: float | None, usual: float | None) -> float:
    """Return how many seconds without a row make a gap.

    Args:
        period: The monitor's `period`, if it is set.
        usual: Otherwise, the usual seconds between rows, if they are known.
    """
    if period is not None:
        return GAP_PERIODS * period
    return math.inf if usual is None else max(GAP_PERIODS * usual, SHORTEST_INFERRED_GAP)
