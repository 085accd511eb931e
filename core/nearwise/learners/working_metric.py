"""The metric that is being learned, and how it becomes one that can be published."""

import math

import numpy as np

from nearwise._kernels import simd
from nearwise._kernels.distance import MetricArrays, standardize_rows, typical_squared_distance
from nearwise._kernels.jit import kernel
from nearwise._kernels.simd import Array
from nearwise.learners import rescaling, scaling
from nearwise.learners.basis import IncrementalSVD, carry, discriminants, partners
from nearwise.learners.judgements import Judgements
from nearwise.learners.rules import LOG_RESIDUAL, LOG_RESIDUALS, LOG_SCALE, RUNNING, TRIPLETS
from nearwise.learners.settings import LearnerSettings
from nearwise.memory import Memory
from nearwise.memory.slots import LABELLED, OLDEST

SPARE_DIRECTIONS = 16  # Tracked beyond the rank, so that truncation loses little.
CLIP = 8.0  # In deviations: the most that one value can pull on the basis.
FLOOR = 1e-5  # Added to every eigenvalue, so that an ignored direction can come back.
CEILING = 1e4  # No rule holds down a direction in which rows never differ.
LEAST_TYPICAL = 1e-18  # Rows that differ by less differ by rounding, which must not be magnified.
FED_ROWS = 4096  # The most that the SVD takes in at once, since a stream pauses for them.
SAMPLED_ROWS = 8192  # The most that the directions between labels are found from.
MOST_SILENT, PARTNER_ROWS = 1024, 2048  # The features and rows in which partners are sought.
QUANTILES = 8  # Of a number target, which stand in for labels there.
FEW_ROWS = 32  # Fewer stored rows cannot set the scale and the basis by themselves.
NO_MATRIX = simd.zeros(0, 0, float)


class WorkingMetric:
    """The running scale, the basis, the factor that the update rules change, and users' pairs."""

    def __init__(self) -> None:
        self.statistics = np.zeros((0, scaling.FIELDS))
        self.factor = simd.zeros(0, 0, np.float32)
        self.running = np.zeros(RUNNING)
        self.activity = np.ones(0, np.float32)  # How often triplets move in each coordinate.
        self.judgements = Judgements()
        self.svd: IncrementalSVD | None = None
        self.basis: Array | None = None  # None at full rank.

    def matrix(self) -> Array:
        """Return S, the metric within the basis."""
        factor = self.factor.astype(float)
        return np.asarray(factor @ factor.T)

    def lessons(self, settings: LearnerSettings) -> float:
        """Return about how many labelled rows the factor has learned from."""
        return float(self.running[TRIPLETS]) / max(1, settings.triplets)

    def follows_pairs(self, settings: LearnerSettings) -> bool:
        """Tell whether the scatter of pairs has a part in the published metric."""
        return bool(self.judgements.similar) and settings.pairs == "scatter" and settings.step > 0

    def renormalize(self, matrix: Array, settings: LearnerSettings, seen: int) -> None:
        """Adopt a matrix, rescaled so that triplets are about as large as they are unlearned.

        The rules ignore the overall scale, which drifts fast. Holding the trace instead would
        hand all of it to any direction that the rows never move in. So, more
        slowly, would rescaling a yes/no feature that near rows seldom differ in: no triplet shrinks
        it again. A robust learner therefore enlarges a feature only as often as triplets use it.
        """
        if len(self.activity) != len(matrix):
            self.activity = np.r_[self.activity, np.ones(len(matrix), np.float32)][: len(matrix)]
        if settings.follows_labels and self.basis is not None:
            residual = self.running[LOG_RESIDUAL] - self.running[LOG_SCALE]
            self.running[LOG_RESIDUAL] = np.clip(residual, *LOG_RESIDUALS)
        features = self.statistics[: len(matrix) if self.basis is None else 0]
        if _rescale(matrix, self.running, self.activity, settings.robust, features, seen) > CEILING:
            weights, directions = np.linalg.eigh(matrix)
            matrix = directions * weights.clip(FLOOR, CEILING) @ directions.T
        self.factor = simd.pad(np.linalg.cholesky(matrix), np.float32)

    def forget_old_scales(self, memory: Memory, settings: LearnerSettings, seen: int) -> None:
        """Mend scales that have gone wrong, and drop the weights that made up for them."""
        changed = rescaling.remeasure(self.statistics, memory)
        if changed.any() and settings.scale and self.basis is None:
            matrix = self.matrix()
            wrong = np.flatnonzero(changed[: len(matrix)])
            matrix[wrong] = 0.0
            matrix[:, wrong] = 0.0
            matrix[wrong, wrong] = 1.0
            self.renormalize(matrix, settings, seen)

    def keep(self, columns: Array, settings: LearnerSettings, seen: int) -> None:
        """Go on with only these columns, and what has been learned about them."""
        self.judgements.keep(columns)
        self.statistics = self.statistics[columns]
        overlap = np.eye(len(self.factor))[columns] if self.basis is None else self.basis[columns]
        if settings.rank_for(len(columns)) == len(columns):
            self.activity = self.activity[columns if self.basis is None else slice(0)]
            self.basis = self.svd = None
        elif self.svd:
            self.basis, overlap = np.linalg.qr(overlap)
            self.svd.keep(columns)
        self.renormalize(carry(self.matrix(), overlap), settings, seen)

    def advance(
        self,
        settings: LearnerSettings,
        seen: int,
        indicators: Array,
        fresh: Array | None,
        memory: Memory,
    ) -> MetricArrays:
        """Bring the scale up to date, and the basis too if given fresh rows; return the metric."""
        width, matrix = len(self.statistics), self.matrix()
        rank = settings.rank_for(width)
        mean, gain = np.empty(width), np.empty(width)
        scaling.find_units(self.statistics, indicators, seen, settings.scale, mean, gain)
        metric = MetricArrays(mean, gain, NO_MATRIX, NO_MATRIX, 0.0)
        if rank == width > len(matrix):
            matrix = carry(matrix, np.eye(width, len(matrix)))
        elif rank < width and fresh is not None:
            matrix = carry(matrix, self._move_basis(metric, fresh, indicators, settings, memory))
        self.renormalize(matrix, settings, seen)
        metric = metric._replace(factor=simd.pad(self.factor, float))
        if self.basis is not None:
            residual = settings.residual_weight * math.exp(self.running[LOG_RESIDUAL])
            metric = metric._replace(basis=simd.pad(self.basis, float), residual=residual)
        rows = memory.slots.raw[: len(memory)]
        reshaped = self.follows_pairs(settings) and len(self.factor) > 0
        if reshaped:
            metric = self.judgements.reshape(metric, rows, indicators, self.lessons(settings))
        typical = typical_squared_distance(metric, rows)
        typical = max(typical or (1.0 if reshaped else 2.0 * max(1, width)), LEAST_TYPICAL)
        self.judgements.note_scale(typical if reshaped else math.inf)
        metric.factor[:] /= math.sqrt(typical)
        return metric._replace(residual=metric.residual / typical)

    def _move_basis(
        self,
        metric: MetricArrays,
        rows: Array,
        indicators: Array,
        settings: LearnerSettings,
        memory: Memory,
    ) -> Array:
        """Feed rows to the SVD, take its new basis, and return the overlap with the old one."""
        width, rank = len(metric.mean), settings.rank_for(len(metric.mean))
        keep = rank + SPARE_DIRECTIONS
        self.svd = self.svd or IncrementalSVD.empty(width)
        self.svd.widen(width)
        stride = max(1, -(-len(rows) // FED_ROWS))
        rows = rows[::stride]
        for start in range(0, len(rows), keep):
            block = _standardized(metric, np.ascontiguousarray(rows[start : start + keep]))
            self.svd.update(block, keep, memory.limit / stride)
        directions = self.svd.vectors[:, :rank]
        if settings.follows_labels and self.follows_pairs(settings):
            stored = memory.slots.raw[: len(memory)]
            telling = self.judgements.directions(metric, stored, indicators, rank)
            directions = np.hstack([telling, directions])[:, :rank]
        if settings.follows_labels and memory.slots.sizes[LABELLED] >= 2 * FEW_ROWS:
            slots, groups = _grouped(memory)
            sample = _standardized(metric, memory.slots.raw[slots])
            telling = discriminants(sample, groups, self.svd, rank)
            silent = np.flatnonzero(~telling.any(1))[:MOST_SILENT]
            step = -(-len(slots) // PARTNER_ROWS)
            paired = partners(sample[::step], groups[::step], silent, rank // 8)
            axes = np.arange(width)[:, None] == paired
            directions = np.hstack([telling, axes, directions])[:, :rank]
        old = np.eye(len(self.factor)) if self.basis is None else self.basis
        self.basis = np.linalg.qr(directions)[0]
        return np.asarray(self.basis[: len(old)].T @ old)


def _standardized(metric: MetricArrays, rows: Array) -> Array:
    out = np.empty_like(rows)
    standardize_rows(metric, rows, out)
    return np.clip(out, -CLIP, CLIP, out=out)


def _grouped(memory: Memory) -> tuple[Array, Array]:
    """Return a sample of the labelled slots, and each one's label, or its number's quantile."""
    arrays, count = memory.slots, memory.slots.sizes[LABELLED]
    slots = arrays.labelled[: count : -(-count // SAMPLED_ROWS)]
    if not memory.numbers:  # Unlike a label's code, its oldest slot survives a snapshot.
        return slots, arrays.groups[arrays.label[slots], OLDEST]
    targets = arrays.target[slots]
    return slots, np.digitize(targets, np.quantile(targets, np.arange(1, QUANTILES) / QUANTILES))


@kernel
def _rescale(
    matrix: Array, running: Array, activity: Array, robust: bool, features: Array, seen: int
) -> float:
    """Do the rescaling of `renormalize` in place, and return the trace.

    Those of the `features` that have never moved get the weights that they started with.
    """
    shift, busiest, trace = running[LOG_SCALE], 1e-300, 0.0
    scale, hold = math.exp(shift), shift / 2.0 if robust and shift < 0.0 else 0.0
    for i in range(LOG_SCALE + 1):
        running[i] = min(max(running[i] - shift, -100.0), 100.0)
    for i in range(len(matrix)):
        busiest = activity[i] if activity[i] > busiest else busiest
    for i in range(len(matrix)):
        still = i < len(features) and scaling.is_still(features[i])
        still = still and not scaling.is_one_hot(features[i], seen)
        held = 0.0 if still else math.exp(hold * (1.0 - activity[i] / busiest))
        for j in range(len(matrix)):
            matrix[i, j] = matrix[i, j] * held / scale
            matrix[j, i] *= held
        matrix[i, i] += 1.0 if still else FLOOR
        trace += matrix[i, i]
    return trace
