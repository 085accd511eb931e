"""The squared Mahalanobis distance from one state of normal operation, for rows with holes.

A *window* is a standardised row followed by the rows before it, newest first. A *hole* is a NaN.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearwise._kernels import simd
from nearwise.monitor.terms import Flags, Floats, Integers

# Keeps the inverse finite when one tag copies another.
RIDGE = 1e-6


@dataclass(frozen=True, eq=False)
class Gaussian:
    """A centre and a precision matrix P, over standardised columns."""

    center: Floats
    precision: Floats

    @classmethod
    def from_moments(cls, center: Floats, covariance: Floats) -> "Gaussian":
        precision = np.linalg.inv(covariance)
        return cls(center, (precision + precision.T) / 2)

    @classmethod
    def fit(cls, rows: Floats) -> "Gaussian":
        center = rows.mean(axis=0)
        centered = rows - center
        ridge = RIDGE * np.eye(len(center))
        return cls.from_moments(center, centered.T @ centered / len(rows) + ridge)

    def covariance(self) -> Floats:
        return np.linalg.inv(self.precision).astype(float, copy=False)

    def widened(self, variances: Floats | float) -> "Gaussian":
        """Add independent noise to the columns."""
        noise = variances * np.eye(len(self.center))
        return self.from_moments(self.center, self.covariance() + noise)

    def fill(self, rows: Floats) -> Floats:
        """Put their conditional mean in the holes of rows: `x_m = -P_mm^-1 P_mo x_o`, centred.

        The distance of the result equals the distance under a covariance that never had those
        columns, so a hole neither raises the score nor hides what the other columns show.
        """
        holes = np.isnan(rows)
        filled = np.where(holes, self.center, rows)
        for index in np.flatnonzero(holes.any(axis=1)):
            row, absent = filled[index], holes[index]
            coupling = self.precision[absent]
            row[absent] -= np.linalg.solve(coupling[:, absent], coupling @ (row - self.center))
        return filled

    def distances(self, rows: Floats) -> Floats:
        offsets = self.fill(rows) - self.center
        distances: Floats = np.einsum("ij,ij->i", offsets @ self.precision, offsets)
        return distances


class Marginal:
    """A Gaussian over a window, prepared for one pattern of holes.

    Without the columns m, the precision is the Schur complement `Q = P - P_.m P_mm^-1 P_m.`. Only
    its diagonal blocks `Q_jj` are formed, where j covers one tag at every lag.

    Attributes:
        newest: 1 for each tag that the newest row has, else 0. Kernels take flags more slowly.
    """

    def __init__(self, gaussian: Gaussian, tags: int, holes: Flags) -> None:
        self.holes = holes
        self.newest = np.where(holes[:tags], 0.0, 1.0)
        self._gaussian, self._tags = gaussian, tags
        self._coupling = gaussian.precision[holes]
        self._regression = np.linalg.inv(self._coupling[:, holes]) @ self._coupling

    def fill(self, window: Floats) -> Floats:
        """As `Gaussian.fill`, for one window."""
        center = self._gaussian.center
        filled = np.where(self.holes, center, window)
        filled[self.holes] -= self._regression @ (filled - center)
        return filled

    @cached_property
    def folded(self) -> Floats:
        """`Q` summed over the lags, in padded rows: a standing shift s adds `s' folded s`."""
        tags = self._tags
        depth = len(self.holes) // tags
        whole = self._gaussian.precision.reshape(depth, tags, depth, tags).sum(axis=(0, 2))
        coupling = self._coupling.reshape(-1, depth, tags).sum(axis=1)
        regression = self._regression.reshape(-1, depth, tags).sum(axis=1)
        present = self._present.any(axis=(1, 2))
        return simd.pad((whole - coupling.T @ regression) * np.outer(present, present), np.float64)

    @cached_property
    def block_inverses(self) -> Floats:
        """`Q_jj^-1` for each tag, with zeros at the holes."""
        return np.where(self._present, np.linalg.inv(self._blocks), 0.0)

    @cached_property
    def _present(self) -> Flags:
        present = ~self.holes.reshape(-1, self._tags).T
        return present[:, :, None] & present[:, None, :]

    @cached_property
    def _blocks(self) -> Floats:
        columns = np.arange(len(self.holes)).reshape(-1, self._tags).T
        blocks = self._gaussian.precision[columns[:, :, None], columns[:, None, :]]
        blocks -= self._coupling.T[columns] @ self._regression.T[columns].transpose(0, 2, 1)
        return np.where(self._present, blocks, np.eye(columns.shape[1]))


def windows_at(rows: Floats, ends: Integers, lags: int) -> Floats:
    """The windows whose newest rows have the indices `ends`."""
    windows: Floats = rows[ends[:, None] - np.arange(lags + 1)]
    return windows.reshape(len(ends), rows.shape[1] * (lags + 1))


def window_ends(lengths: list[int], lags: int) -> Integers:
    """The rows that have all their lags in their own stretch, given the stretches' lengths."""
    return np.flatnonzero(np.concatenate([np.arange(length) >= lags for length in lengths]))
