"""A wide stream's basis: a truncated incremental SVD, and the directions that part its labels."""

import math
from dataclasses import dataclass

import numpy as np

from nearwise._kernels.simd import Array

PARTNER_GROUPS = 8
CLEAR = 6.0  # In standard errors, which none of a million pairs should pass by chance.


@dataclass
class IncrementalSVD:
    """The leading directions of a stream's scatter about its mean (Ross et al. 2008)."""

    vectors: Array  # One orthonormal column a direction.
    values: Array
    mean: Array
    count: float

    @classmethod
    def empty(cls, width: int) -> "IncrementalSVD":
        """Return the decomposition of no rows."""
        return cls(np.zeros((width, 0)), np.zeros(0), np.zeros(width), 0.0)

    def widen(self, width: int) -> None:
        """Add features that have been 0 so far."""
        extra = width - len(self.mean)
        self.vectors = np.pad(self.vectors, ((0, extra), (0, 0)))
        self.mean = np.pad(self.mean, (0, extra))

    def keep(self, columns: Array) -> None:
        """Drop all other features."""
        self.vectors = self.vectors[columns]
        self.mean = self.mean[columns]

    def update(self, rows: Array, keep: int, horizon: float = math.inf) -> None:
        """Take in a block of rows, and keep at most `keep` directions.

        Earlier rows fade so that together they never weigh more than `horizon` rows.
        """
        old, new = min(self.count, horizon), len(rows)
        centre = rows.mean(0)
        stack = np.vstack(
            [
                (self.vectors * (self.values * math.sqrt(old / (self.count or 1.0)))).T,
                rows - centre,
                math.sqrt(old * new / (old + new)) * (centre - self.mean),
            ]
        )
        self.vectors, self.values = leading_directions(stack, keep)
        self.mean = (old * self.mean + new * centre) / (old + new)
        self.count = float(old + new)


def leading_directions(rows: Array, keep: int) -> tuple[Array, Array]:
    """Return a short, wide matrix's leading right singular vectors, as columns, and values.

    The small Gram matrix is several times quicker than an SVD. It cannot resolve directions
    under about 1e-8 of the largest, so those under 1e-4 are dropped.
    """
    squares, mixes = np.linalg.eigh(rows @ rows.T)
    kept = np.flatnonzero(squares > max(0.0, 1e-8 * squares[-1]))[::-1][:keep]
    values = np.sqrt(squares[kept])
    return rows.T @ (mixes[:, kept] / values), values


def discriminants(rows: Array, groups: Array, svd: IncrementalSVD, most: int) -> Array:
    """Return, as columns, the directions that best part the groups of some standardised rows.

    They are Fisher's, with two guards against chance. The covariance, which the SVD stands in for,
    is shrunk towards the identity; and a feature fades out as its F statistic falls to within two
    standard errors of 1.
    """
    codes, counts = np.unique(groups, return_counts=True)
    largest = np.argsort(-counts, kind="stable")[: min(4 * most, np.count_nonzero(counts > 1))]
    if len(largest) < 2:
        return np.zeros((rows.shape[1], 0))
    centre = rows.mean(0)
    means = np.array([rows[groups == codes[i]].mean(0) - centre for i in largest])
    means *= np.sqrt(counts[largest])[:, None]
    freedom = len(means) - 1
    statistic = (means * means).sum(0) / freedom
    kept = np.maximum(0.0, 1.0 - (1.0 + 2.0 * math.sqrt(2.0 / freedom)) / (statistic + 1e-300))
    means *= kept
    variances = svd.values**2 / svd.count
    rest = max(0.0, len(centre) - variances.sum()) / max(1, len(centre) - len(variances))
    inside = (means @ svd.vectors) * (1.0 / (1.0 + variances) - 1.0 / (1.0 + rest))
    whitened = means / (1.0 + rest) + inside @ svd.vectors.T
    strengths, mixes = np.linalg.eigh(whitened @ means.T)
    best = np.flatnonzero(strengths > 1e-9)[::-1][: min(most, freedom)]
    return np.asarray((whitened * kept).T @ mixes[:, best])


def partners(rows: Array, groups: Array, candidates: Array, most: int) -> Array:
    """Return those of some columns that part the groups only two at a time, as in exclusive or.

    For each two, it compares how often their signs agree in one group and in the others.
    """
    signs = np.where(rows[:, candidates] > 0.0, 1.0, -1.0).astype(np.float32)
    codes, counts = np.unique(groups, return_counts=True)
    whole = signs.T @ signs
    clearest = np.zeros(len(candidates))
    for place in np.argsort(-counts, kind="stable")[: min(PARTNER_GROUPS, len(codes) - 1)]:
        own = signs[groups == codes[place]]
        others = len(signs) - len(own)
        inside = own.T @ own
        gaps = inside / len(own) - (whole - inside) / others
        errors = abs(gaps).max(1, initial=0.0) / math.sqrt(1.0 / len(own) + 1.0 / others)
        clearest = np.maximum(clearest, errors)
    best = np.argsort(-clearest, kind="stable")[:most]
    return np.asarray(candidates[best[clearest[best] > CLEAR]])


def carry(matrix: Array, overlap: Array) -> Array:
    """Express a metric in a new basis: S becomes I + T (S - I) T', where T = U_new' U_old.

    Directions that both bases span keep their weights, and new ones start at 1.
    """
    change = overlap @ (matrix - np.eye(len(matrix))) @ overlap.T
    return np.asarray(np.eye(len(overlap)) + change)
