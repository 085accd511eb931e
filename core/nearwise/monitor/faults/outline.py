"""The outline of a history: runs of readings, each cut down to three numbers for every tag."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearwise._exported import exported
from nearwise._kernels.jit import kernel
from nearwise.monitor.terms import Floats

CELL_ROWS = 16
MEAN, SPREAD, STEP = range(3)
LARGEST = 1e30  # A value beyond this counts as missing, so that cells fit single precision.

Keys = NDArray[np.int64]  # Times, in microseconds.


@exported
class Cells(NamedTuple):
    """Consecutive runs of readings. A run may be a single reading.

    Attributes:
        first: The time of each run's first reading, and `last` that of its last.
        rows: How many readings each has.
        moments: For each run, three lines with a column for each tag: the mean, the standard
            deviation, and the root mean square of the steps from one reading to the next.
    """

    first: Keys
    last: Keys
    rows: NDArray[np.int64]
    moments: Floats

    @classmethod
    def of_readings(cls, keys: Keys, values: Floats) -> Self:
        """A cell for each row of `values`, whose times are the `keys`."""
        moments = np.zeros((len(keys), 3, values.shape[1]))
        moments[:, MEAN] = np.where(np.abs(values) < LARGEST, values, np.nan)
        moments[:1, STEP] = np.nan
        moments[1:, STEP] = np.abs(np.diff(moments[:, MEAN], axis=0))
        return cls(keys, keys, np.ones(len(keys), np.int64), moments)

    @classmethod
    def chained(cls, parts: Sequence["Cells"]) -> Self:
        """The `parts`, one after another."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def cut(self, start: int, stop: int | None = None) -> Self:
        """The cells from the one numbered `start`, up to but without `stop`."""
        some = slice(start, stop)
        return type(self)(self.first[some], self.last[some], self.rows[some], self.moments[some])

    def over(self, columns: Sequence[int]) -> Self:
        """The same with these `columns` of tags. One that it lacks is missing."""
        width = self.moments.shape[2]
        if list(columns) == list(range(width)):
            return self
        framed = np.pad(self.moments, ((0, 0), (0, 0), (0, 1)), constant_values=np.nan)
        return self._replace(moments=framed.take(np.minimum(columns, width), axis=2))

    def merged(self, count: int) -> Self:
        """Join the cells into `count` runs of about equal numbers."""
        edges = np.arange(count + 1) * len(self.rows) // count
        moments = np.empty((count, *self.moments.shape[1:]))
        _merge(self.rows, self.moments, edges, moments)
        rows = np.add.reduceat(self.rows, edges[:-1])
        return type(self)(self.first[edges[:-1]], self.last[edges[1:] - 1], rows, moments)


@kernel
def _merge(rows: Keys, moments: Floats, edges: Keys, merged: Floats) -> None:
    """Pool the cells between each two edges. A run's variance is that within and between them."""
    for run in range(len(merged)):
        for tag in range(moments.shape[2]):
            count = total = steps = squared_steps = squares = 0.0
            for cell in range(edges[run], edges[run + 1]):
                if np.isfinite(moments[cell, MEAN, tag]):
                    count += rows[cell]
                    total += rows[cell] * moments[cell, MEAN, tag]
                if np.isfinite(moments[cell, STEP, tag]):
                    steps += rows[cell]
                    squared_steps += rows[cell] * moments[cell, STEP, tag] ** 2
            mean = total / count
            for cell in range(edges[run], edges[run + 1]):
                gap = moments[cell, MEAN, tag] - mean
                if np.isfinite(gap):
                    squares += rows[cell] * (gap**2 + moments[cell, SPREAD, tag] ** 2)
            merged[run, MEAN, tag] = mean
            merged[run, SPREAD, tag] = np.sqrt(squares / count)
            merged[run, STEP, tag] = np.sqrt(squared_steps / steps)
