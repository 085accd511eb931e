"""The squared Mahalanobis distance from normal operation, for rows that may have holes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nearwise._kernels import simd

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

# A fault shows first in the directions of least variance, so the ridge is only large enough to
# keep the inverse finite when one tag copies another.
RIDGE = 1e-6


@dataclass(frozen=True, eq=False)
class Gaussian:
    """A centre and a precision matrix P, over standardised columns."""

    center: Floats
    precision: Floats

    @cached_property
    def padded_precision(self) -> Floats:
        return simd.pad(self.precision, np.float64)

    @classmethod
    def from_moments(cls, center: Floats, covariance: Floats) -> "Gaussian":
        precision = np.linalg.inv(covariance + RIDGE * np.eye(len(center)))
        return cls(center, (precision + precision.T) / 2)

    @classmethod
    def fit(cls, rows: Floats) -> "Gaussian":
        center = rows.mean(axis=0)
        centered = rows - center
        return cls.from_moments(center, centered.T @ centered / len(rows))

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
    """A Gaussian over a row and its lags, prepared for one pattern of holes.

    Without the columns m, the precision is the Schur complement `Q = P - P_.m P_mm^-1 P_m.`. Only
    its diagonal blocks `Q_jj` are formed, where j covers one tag at every lag.
    """

    def __init__(self, gaussian: Gaussian, tags: int, holes: Flags) -> None:
        self.holes = holes
        self._center = gaussian.center
        coupling = gaussian.precision[holes]
        self._regression = np.linalg.inv(coupling[:, holes]) @ coupling
        columns = np.arange(len(holes)).reshape(-1, tags).T
        blocks = gaussian.precision[columns[:, :, None], columns[:, None, :]]
        blocks -= coupling.T[columns] @ self._regression.T[columns].transpose(0, 2, 1)
        present = ~holes[columns]
        self._present = present[:, :, None] & present[:, None, :]
        self._blocks = np.where(self._present, blocks, np.eye(columns.shape[1]))
        # Scales the gradient into each tag's surprise, given all other columns, in deviations.
        self.residual_scale: Floats = np.where(present[:, 0], self._blocks[:, 0, 0], np.nan) ** -0.5

    def fill(self, window: Floats) -> Floats:
        """As `Gaussian.fill`, for one row."""
        filled = np.where(self.holes, self._center, window)
        filled[self.holes] -= self._regression @ (filled - self._center)
        return filled

    @cached_property
    def block_inverses(self) -> Floats:
        """`Q_jj^-1` for each tag, with zeros at the holes."""
        return np.where(self._present, np.linalg.inv(self._blocks), 0.0)
