"""Recent readings, and what each tag read at each delay before a time."""

import numpy as np
from numpy.typing import NDArray

from nearwise.monitor.timing import shortest_gap

Floats = NDArray[np.float64]

# A window holds the delays from one edge up to the next, in periods. Each is a quarter wider than
# the one before, since a long delay is also a vague one.
EDGES = np.unique(np.rint(np.r_[0, 1.25 ** np.arange(38)]))
WINDOWS = len(EDGES) - 1
# A window's mean is taken at so many evenly spread moments, however the readings are spaced.
MOMENTS = 8
DELAYS = np.floor(np.linspace(EDGES[:-1], EDGES[1:], MOMENTS, endpoint=False, axis=1))
# A tag that has no value in so many of the newest windows is missing.
FRESH_WINDOWS = 10
# A reading counts for a moment that is this many periods before it, as clocks jitter.
JITTER = 0.01
# How far a tag moves between its readings is taken over so many rows.
STEP_ROWS = 256


class RecentReadings:
    """The newest readings, in time order: at least `rows` of them, and at most a quarter more."""

    def __init__(self, times: Floats, values: Floats, rows: int) -> None:
        self._times = times
        self._values = values
        self._count = len(times)
        self._rows = rows

    @property
    def times(self) -> Floats:
        return self._times[: self._count]

    @property
    def values(self) -> Floats:
        return self._values[: self._count]

    @property
    def nbytes(self) -> int:
        return self._times.nbytes + self._values.nbytes

    def usual_interval(self) -> float:
        return float(np.median(np.diff(self.times[-256:]))) if self._count > 1 else 1.0

    def widen(self, tags: int) -> None:
        """Add columns for new tags, which have had no value."""
        margins = (0, 0), (0, tags - self._values.shape[1])
        self._values = np.pad(self._values, margins, constant_values=np.nan)

    def append(self, time: float, row: Floats) -> None:
        most = self._rows + self._rows // 4
        if self._count >= min(len(self._times), most):
            kept = self._count if self._count < most else self._rows
            room = min(2 * kept + 1, most) - kept
            self._times = np.pad(self.times[self._count - kept :], (0, room))
            self._values = np.pad(self.values[self._count - kept :], ((0, room), (0, 0)))
            self._count = kept
        self._times[self._count] = time
        self._values[self._count] = row
        self._count += 1

    def windows(self, time: float, period: float) -> tuple[Floats, Floats]:
        """Return each tag's mean in each window before a time, and each tag's doubt.

        A reading holds until the next one, but not across a gap. A window without a value takes
        that of the nearest older one, or failing that of the oldest that has one. A doubt is the
        variance of how far a tag may have moved unseen, or infinite if the tag is missing.
        """
        tags = self._values.shape[1]
        if not self._count:
            return np.full((tags, WINDOWS), np.nan), np.full(tags, np.inf)
        moments = time - period * (DELAYS - JITTER)
        rows = self.times.searchsorted(moments, side="right") - 1
        held = (rows >= 0) & (moments - self.times[rows] < shortest_gap(None, period))
        values = self.values[rows]
        present = held[:, :, None] & ~np.isnan(values)
        counts = present.sum(axis=1).T
        totals = np.where(present, values, 0).sum(axis=1).T
        means = totals / np.where(counts, counts, np.nan)

        places = np.arange(WINDOWS)
        oldest = np.where(counts, places, 0).max(axis=1, keepdims=True)
        sources = np.minimum.accumulate(np.where(counts, places, oldest)[:, ::-1], axis=1)[:, ::-1]
        fresh = counts[:, :FRESH_WINDOWS].sum(axis=1)
        doubts = 1 - fresh / max(held[:FRESH_WINDOWS].sum(), 1)  # The share that lack each tag.
        if doubts.any():
            doubts *= self._half_squared_steps(rows.max() + 1)
        doubts[fresh == 0] = np.inf
        return np.take_along_axis(means, sources, 1), doubts

    def _half_squared_steps(self, end: int) -> Floats:
        """For each tag, over the rows before `end`. A held value is half a step old on average."""
        values = self.values[max(end - STEP_ROWS, 0) : end]
        places = np.where(np.isnan(values), 0, np.arange(len(values))[:, None])
        last = np.take_along_axis(values, np.maximum.accumulate(places), 0)
        squares = (values[1:] - last[:-1]) ** 2
        counts = np.maximum((~np.isnan(squares)).sum(axis=0), 1)
        return np.asarray(np.nansum(squares, axis=0) / counts / 2)


def is_blind(doubts: Floats) -> bool:
    """Whether every tag is missing at a moment."""
    return bool(np.isinf(doubts).all())
