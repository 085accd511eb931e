"""The metric that is being learned, and how it becomes one that can be published."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nearwise._kernels import simd
from nearwise._kernels.distance import MetricArrays, standardize_rows, typical_squared_distance
from nearwise._kernels.simd import Array
from nearwise.learners import scaling
from nearwise.learners.basis import IncrementalSVD, carry
from nearwise.learners.rules import LOG_SCALE, LOGS

FULL_RANK_UP_TO = 128
AUTO_RANK = 64
SPARE_DIRECTIONS = 16  # Tracked beyond the rank, so that truncation loses little.
CLIP = 8.0  # In deviations: the most that one value can pull on the basis.
FLOOR = 1e-5  # Added to every eigenvalue, so that an ignored direction can come back.
CEILING = 1e4  # No rule holds down a direction in which rows never differ.
LEAST_TYPICAL = 1e-18  # Rows that differ by less differ by rounding, which must not be magnified.
FEW_ROWS = 32  # Fewer stored rows cannot set the scale and the basis by themselves.


@dataclass(frozen=True)
class Settings:
    """A learner's parameters, once checked. `Learner` describes them."""

    rank: int | Literal["auto"]
    memory: int
    selection: str
    weight_rate: float
    triplets: int
    step: float
    margin: float
    absolute_margin: float
    scale: bool
    residual_weight: float
    frozen: bool
    seed: int

    def rank_for(self, width: int) -> int:
        """Return the size of the learned matrix for this many features."""
        if self.rank == "auto":
            return width if width <= FULL_RANK_UP_TO else AUTO_RANK
        return min(self.rank, width)


class WorkingMetric:
    """The running scale, the basis, and the factor that the update rules change."""

    def __init__(self) -> None:
        self.statistics = np.zeros((0, scaling.FIELDS))
        self.factor = simd.zeros(0, 0, np.float32)
        self.running = np.zeros(5)
        self.svd: IncrementalSVD | None = None
        self.basis: Array | None = None  # None at full rank.

    def matrix(self) -> Array:
        """Return S, the metric within the basis."""
        factor = self.factor.astype(float)
        return np.asarray(factor @ factor.T)

    def renormalize(self, matrix: Array) -> None:
        """Adopt a matrix, rescaled so that triplets are about as large as they are unlearned.

        The rules ignore the overall scale, which drifts fast. Holding the trace instead would
        hand all of it to any direction that the rows never move in.
        """
        matrix = matrix / math.exp(self.running[LOG_SCALE]) + FLOOR * np.eye(len(matrix))
        self.running[LOGS] = (self.running[LOGS] - self.running[LOG_SCALE]).clip(-100, 100)
        if self.basis is None:
            _unlearn(matrix, self.statistics[:, scaling.VARIANCE] == 0.0)
        if np.trace(matrix) > CEILING:
            weights, directions = np.linalg.eigh(matrix)
            matrix = directions * weights.clip(FLOOR, CEILING) @ directions.T
        self.factor = simd.pad(np.linalg.cholesky(matrix), np.float32)

    def forget_old_scales(self, stored: Array, each: bool) -> None:
        """Take the scale from the stored rows, if a feature's deviation is twice their span.

        That deviation comes from rows long gone: a level shift, a change of unit or a spell of
        junk. A running scale never forgets, so it would hide the feature for good. All features
        are measured again together, since the same event may have touched others a little less.
        """
        old = self.statistics[:, scaling.VARIANCE].copy()
        span = np.fmax.reduce(stored) - np.fmin.reduce(stored)
        narrow = stored[:, (span > 0.0) & (2.0 * span < np.sqrt(old))]
        if not (np.count_nonzero(~np.isnan(narrow), axis=0) >= FEW_ROWS).any():
            return
        statistics = np.zeros_like(self.statistics)
        for row in stored:
            scaling.update(statistics, row)
        new = statistics[:, scaling.VARIANCE]
        measured = (new > 0.0) & (statistics[:, scaling.COUNT] >= FEW_ROWS)
        self.statistics[measured] = statistics[measured]
        if each and self.basis is None:  # Weights that made up for the old scale are now wrong.
            self.renormalize(_unlearn(self.matrix(), measured & (4.0 * new < old)))

    def advance(self, settings: Settings, fresh: Array | None, stored: Array) -> MetricArrays:
        """Bring the scale up to date, and the basis too if given fresh rows; return the metric."""
        width, matrix = len(self.statistics), self.matrix()
        rank = settings.rank_for(width)
        mean = self.statistics[:, scaling.MEAN].copy()
        gain = scaling.gains(self.statistics, settings.scale)
        metric = MetricArrays(mean, gain, simd.zeros(0, 0, float), simd.zeros(0, 0, float), 0.0)
        if rank == width > len(matrix):
            matrix = carry(matrix, np.eye(width, len(matrix)))
        elif rank < width and fresh is not None:
            matrix = carry(matrix, self._move_basis(metric, fresh, rank, settings.memory))
        self.renormalize(matrix)
        metric = metric._replace(factor=simd.pad(self.factor, float))
        if self.basis is not None:
            basis = simd.pad(self.basis, float)
            metric = metric._replace(basis=basis, residual=settings.residual_weight)
        typical = typical_squared_distance(metric, stored) or 2.0 * max(1, width)
        typical = max(typical, LEAST_TYPICAL)
        metric.factor[:] /= math.sqrt(typical)
        return metric._replace(residual=metric.residual / typical)

    def _move_basis(self, metric: MetricArrays, rows: Array, rank: int, horizon: int) -> Array:
        """Feed rows to the SVD, take its new basis, and return the overlap with the old one."""
        width, keep = len(metric.mean), rank + SPARE_DIRECTIONS
        self.svd = self.svd or IncrementalSVD.empty(width)
        self.svd.widen(width)
        for start in range(0, len(rows), keep):
            part = np.empty_like(rows[start : start + keep])
            standardize_rows(metric, rows[start : start + keep], part)
            self.svd.update(np.clip(part, -CLIP, CLIP), keep, horizon)
        old = np.eye(len(self.factor)) if self.basis is None else self.basis
        self.basis = np.linalg.qr(self.svd.vectors[:, :rank])[0]
        return np.asarray(self.basis[: len(old)].T @ old)


def _unlearn(matrix: Array, features: Array) -> Array:
    """Give the marked features the weights that they started with, in place."""
    marked = np.flatnonzero(features[: len(matrix)])
    matrix[marked], matrix[:, marked] = 0.0, 0.0
    matrix[marked, marked] = 1.0
    return matrix
