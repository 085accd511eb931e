"""A metric from pairs, by comparing two scatters: KISSME (Koestinger et al. 2012), with shrinkage.

With S the scatter of the differences of similar pairs, and T that of other pairs, the metric is
S^-1 - T^-1. A direction counts for much where matches agree, and for little where they differ as
any two rows do.
"""

import math
from typing import NamedTuple

import numpy as np

from nearwise._kernels.simd import Array

SHRINKAGES = np.array([0.0, 0.001, 0.01, 0.04, 0.1, 0.2, 0.35, 0.5, 0.7, 0.85, 1.0])
DOUBT = 0.1  # Pairs' worth of a typical difference that S gets, so that no weight is infinite.
FLOORS = 0.02, 0.5  # The range of the least share of S^-1 that a direction keeps.
REWEIGHINGS = 2
STRENGTHS = np.array([1.0, 0.7, 0.4, 0.15])
FOLDS = 4
ONE_FOLD_FROM = 1024  # Similar pairs.
NEAR_ZERO = 1e-4  # A squared distance, as a share of that of other pairs.


class Gaps(NamedTuple):
    """The differences of pairs, under the metric that labels and triplets have taught."""

    inside: Array  # A row for each pair: its image in the basis.
    outside: Array  # The squared length of the rest.

    def take(self, pairs: Array | slice) -> "Gaps":
        """Return some of the pairs."""
        return Gaps(self.inside[pairs], self.outside[pairs])


class Reshaping(NamedTuple):
    """What pairs do to a metric: `factor` multiplies an image, and `outside` the squared rest."""

    factor: Array
    outside: float

    def squares(self, gaps: Gaps) -> Array:
        """Return the pairs' squared distances."""
        images = gaps.inside @ self.factor
        return np.asarray((images * images).sum(1) + self.outside * gaps.outside)

    def weakened(self, strength: float, others: Gaps) -> "Reshaping":
        """Return this change to a power from 0 to 1, scaled so that other pairs are 1 apart."""
        factor = _power(self.factor @ self.factor.T, strength / 2.0)
        change = Reshaping(factor, self.outside**strength)
        apart = change.squares(others)
        unit = float(np.median(apart) or apart.max() or 1.0)
        return Reshaping(factor / math.sqrt(unit), change.outside / unit)


class StrengthTrial(NamedTuple):
    """A strength, and the squared distances that it gives pairs under fits without them."""

    strength: float
    near: Array
    far: Array


def reshaping(similar: Gaps, others: Gaps, hidden: int) -> Reshaping:
    """Return the change that similar pairs call for.

    A pair that lies as far apart as other pairs do is probably mistaken, and counts for less.

    Args:
        similar: The pairs that match.
        others: Pairs that do not.
        hidden: The number of directions outside the basis.
    """
    spread = others.inside.T @ others.inside / len(others.inside)
    rest = others.outside.mean()
    change = _compare(similar, np.ones(len(similar.inside)), spread, rest, hidden)
    for _ in range(REWEIGHINGS):
        ranks = _ranks(change.squares(similar), change.squares(others))
        change = _compare(similar, (1.0 - ranks) ** 2, spread, rest, hidden)
    return change


def _compare(similar: Gaps, weights: Array, spread: Array, rest: float, hidden: int) -> Reshaping:
    """Return S^-1 - T^-1. T is `spread`, and `rest` in all outside the basis."""
    count, rank = similar.inside.shape
    doubt = DOUBT / count * (np.trace(spread) + rest or 1.0) / (rank + hidden)
    ratios, directions = contrast(similar.inside, weights, spread, doubt)
    floor = np.clip(0.5 * math.sqrt(rank / count), *FLOORS)
    factor = directions * np.sqrt(_telling(ratios, floor))
    rest_scatter = weights @ similar.outside / weights.sum() + doubt * max(1, hidden)
    outside = _telling(rest / rest_scatter, FLOORS[0]) * hidden / rest_scatter
    return Reshaping(factor, float(outside))


def contrast(gaps: Array, weights: Array, spread: Array, doubt: float) -> tuple[Array, Array]:
    """Return the generalised eigenvalues of T over S, rising, and the directions, in which S is 1.

    Both are shrunk, towards their diagonals or towards spheres, as best predicts a pair left out.
    """
    weights = weights / weights.sum()
    scatter = gaps.T * weights @ gaps + doubt * np.eye(len(spread))
    trials = [_shrinkage(gaps, weights, scatter, sphere) for sphere in (True, False)]
    _, share, sphere = min(trials)
    whitening = _power(_shrunk(scatter, share, sphere), -0.5)
    ratios, turn = np.linalg.eigh(whitening @ _shrunk(spread, share, sphere) @ whitening)
    return ratios, whitening @ turn


def _shrunk(matrix: Array, share: float, sphere: bool) -> Array:
    return np.asarray((1.0 - share) * matrix + share * np.diag(_target(matrix, sphere)))


def _target(matrix: Array, sphere: bool) -> Array:
    variances = np.diag(matrix)
    return np.full(len(matrix), variances.mean()) if sphere else variances


def _shrinkage(
    gaps: Array, weights: Array, scatter: Array, sphere: bool
) -> tuple[float, float, bool]:
    """Return the least Gaussian deviance of pairs that are left out in turn, and what gives it."""
    target = _target(scatter, sphere)
    values, directions = np.linalg.eigh(scatter / np.sqrt(np.outer(target, target)))
    shrunk = np.outer(values.clip(1e-12), 1.0 - SHRINKAGES) + SHRINKAGES
    squares = (gaps / np.sqrt(target) @ directions) ** 2 @ (1.0 / shrunk)
    left = (1.0 - np.outer(weights, 1.0 - SHRINKAGES) * squares).clip(1e-9)  # Sherman-Morrison.
    deviances = weights @ (squares / left + np.log(left)) + np.log(shrunk).sum(0)
    fitted = 1 if sphere else len(target)  # The target has seen every pair: Akaike's penalty.
    deviances += np.log(target).sum() + 2.0 * SHRINKAGES * fitted / len(gaps)
    best = int(np.argmin(deviances))
    return float(deviances[best]), float(SHRINKAGES[best]), sphere


def _telling(ratios: Array | float, floor: float) -> Array:
    """Return the share of S^-1 that is left in directions where T is so many times S."""
    return np.asarray(np.maximum(floor, 1.0 - 1.0 / np.maximum(ratios, 1.0)))


def _power(matrix: Array, exponent: float) -> Array:
    values, directions = np.linalg.eigh(matrix)
    return np.asarray(directions * values.clip(1e-12 * values[-1]) ** exponent @ directions.T)


def best_trial(
    similar: Gaps, others: Gaps, dissimilar: Gaps, hidden: int, most: float
) -> StrengthTrial:
    """Return the strength, up to `most`, that ranks held-out similar pairs the nearest."""
    count = len(similar.inside)
    folds = []
    for fold in range(1 if count >= ONE_FOLD_FROM else min(FOLDS, count)):
        tested = np.arange(count) % FOLDS == fold
        taught = similar.take(~tested) if count > 1 else similar
        folds.append((reshaping(taught, others, hidden), similar.take(tested)))
    trials = []
    for strength in most * STRENGTHS:
        changes = [(change.weakened(strength, others), tested) for change, tested in folds]
        near = np.concatenate([change.squares(tested) for change, tested in changes])
        far = np.concatenate([change.squares(dissimilar) for change, _ in changes])
        trials.append(StrengthTrial(strength, near, far))
    return min(trials, key=lambda trial: np.log(_ranks(trial.near, trial.far)).mean())


def ordered_share(near: Array, far: Array) -> float:
    """Return the chance that a similar pair is nearer than a dissimilar one."""
    return float(1.0 - _ranks(near, far).mean())


def _ranks(near: Array, far: Array) -> Array:
    """Return the share of `far` that is under each of `near`, between 0 and 1. A tie is half."""
    far = np.sort(far)
    under = np.searchsorted(far, near, "left") + np.searchsorted(far, near, "right")
    return np.asarray((under + 1.0) / (2.0 * len(far) + 2.0))


def log_odds_line(near: Array, far: Array) -> Array:
    """Return a and b, for a + b `closeness`: a match's log odds, were matches half of all pairs.

    It is a logistic fit with Platt's (1999) softened outcomes, so few pairs give no certainty.
    """
    counts = np.array([len(near), len(far)])
    inputs = np.column_stack([np.ones(counts.sum()), closeness(np.concatenate([near, far]))])
    doubt = 1.0 / (counts.min() + 2.0)
    outcomes = np.repeat([1.0 - doubt, doubt], counts)
    weights = np.repeat(counts.min() / counts, counts)
    line = np.zeros(2)
    for _ in range(25):  # Newton's steps.
        chances = 0.5 + 0.5 * np.tanh(inputs @ line / 2.0)
        curvature = inputs.T * (weights * chances * (1.0 - chances)) @ inputs + 1e-3 * np.eye(2)
        line += np.linalg.solve(
            curvature, inputs.T @ (weights * (outcomes - chances)) - 1e-3 * line
        )
    return line


def closeness(squares: Array | float) -> Array:
    """Return what a match's log odds are linear in."""
    return np.asarray(-np.log(squares + NEAR_ZERO))
