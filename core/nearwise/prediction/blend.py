"""How the parts of a prediction are weighed, and how the result is calibrated.

The parts are the trend; the local fits, of two kinds and under each of a few ridges; and, for a
number, the trend plus those fits of its residuals. Each kind takes a mean of the ridges, weighted
by how well they did on rows that they had not seen, and the parts get the shares that would have
erred least together.
"""

import math
from typing import NamedTuple

import numpy as np

from nearwise._kernels.jit import inline_kernel, kernel
from nearwise._kernels.simd import Array
from nearwise.learners.persistence import require, take
from nearwise.prediction.kriging import KINDS, Mix
from nearwise.prediction.trend import FEW_LABELS
from nearwise.snapshot import Arrays

RIDGES = np.array([0.02, 0.1, 0.5, 3.0])
FIRST_RIDGE = 0.15
DECISIVE = 0.08  # A ridge loses this much of its log odds for each row's worth of extra error.
FITS = KINDS * len(RIDGES)
PARTS = 1 + 2 * FITS  # The trend, the fits of the targets, and the fits of its residuals.
DOUBT = 12.0  # In rows' worth of error. It keeps the shares alike while there is little evidence.
LEAST_SHARE = 0.15  # A part with less is not worth its time.
SWEEPS = 40  # In the search for the best shares.
WILD = 5.0  # No row's error counts for more than this many times what is usual.

# A score s becomes a probability in proportion to ((s + sqrt(s^2 + softness^2)) / 2) ^ power.
# A higher power makes a rare label rarer and more softness makes it commoner, so they go together.
POWERS = np.repeat([0.8, 1.0, 1.25, 1.6, 2.2, 3.5], 3)
SOFTNESSES = np.ravel(np.outer([0.004, 0.01, 0.02, 0.05, 0.08, 0.1], [0.3, 1.0, 4.0]))
SHAPE_PRIOR = np.log(POWERS) ** 2 + np.tile([0.1, 0.0, 0.1], 6)
SHAPE_DECISIVE = 10.0  # A shape loses this much of its log odds for each unit of extra log loss.
FIRST_SHAPE = 1.4, 0.03
PRIOR_ROWS = 12.0  # That say that the fit's own spread is right.

TARGETS = slice(1, 1 + FITS)
RESIDUALS = slice(1 + FITS, PARTS)


def _mixing(fits: int) -> Array:
    """Return the row of a `Mix` that gives each part alone, if there are this many fits."""
    rows = np.hstack([np.eye(1 + 2 * fits), np.ones((1 + 2 * fits, 1))])
    rows[1 + fits :, : 1 + fits] = np.c_[np.ones(fits), np.eye(fits)]
    return rows


class BlendSums(NamedTuple):
    """Fading sums over the tested rows, each weighted by the rows that it stands for."""

    weight: Array  # Of the weights, and of their squares.
    products: Array  # Of each two parts' errors.
    shape_losses: Array  # The log loss under each shape of `Blend.probabilities`.
    squared_errors: Array  # In units of the fit's own spread.


SHAPES = BlendSums((2,), (PARTS, PARTS), POWERS.shape, (1,))  # type: ignore[arg-type]


class Blend:
    """The evidence so far, and what it favours.

    Attributes:
        ridges: One for each kind of local fit.
        shares: Those of the trend, the two fits of the targets, and the two of its residuals.
        spread: What the fit's own spread is multiplied by.
        mix: What the kernel must do for an answer.
    """

    def __init__(self, numbers: bool) -> None:
        self._numbers = numbers
        self._evidence = BlendSums(*map(np.zeros, SHAPES))
        self._shape = np.array(FIRST_SHAPE)
        self._adopt(np.full(KINDS, FIRST_RIDGE), np.eye(1 + 2 * KINDS)[1])

    @property
    def trend_share(self) -> float:
        """How much of an answer rests on the trend. A fit of residuals undoes most of it."""
        return float(self.shares[0] + 0.3 * self.shares[1 + KINDS :].sum())

    def without(self, trend: bool, ranks: bool) -> Mix:
        """Return the mix with the trend's share, or the rank fit's, left to the other parts."""
        shares = self.shares.copy()
        if trend:
            shares = np.r_[0.0, shares[1:3] + shares[3:], 0.0, 0.0]
        if ranks:
            shares[1::2] += shares[2::2]
            shares[2::2] = 0.0
        mix = self._mix(shares / shares.sum())
        mix.shares[0, -1] = not trend
        return mix

    def trial(self) -> Mix:
        """Return a mix that gives the present blend, as nearly as it can, and then each part."""
        parts = _TRIED_PARTS
        present = self.shares @ _parts_with(self.ridges) @ parts
        rows = np.vstack([present, parts if self._numbers else parts[: 1 + FITS]])
        return Mix(np.array([RIDGES] * KINDS), rows)

    def add_numbers(self, values: Array, spreads: Array, targets: Array, weights: Array) -> None:
        """Take in what a `trial` said of some rows, with the blend's spreads."""
        errors = values - targets[:, None]
        sizes = abs(errors[:, 0])
        scores = sizes / np.maximum(spreads, sizes / WILD + 1e-300)
        self._count(weights)
        self._evidence.squared_errors[0] += weights @ scores**2
        # An error that all parts make is the target's own, and must not drown the other rows.
        least = abs(errors).min(1)
        errors *= np.minimum(1.0, WILD * (np.median(sizes) + 1e-300) / (least + 1e-300))[:, None]
        # Nor must the tests from before the metric found its way, whose errors were larger.
        errors = (errors[:, 1:] / (abs(errors[:, 0]).mean() + 1e-150)).clip(-1e6, 1e6)
        self._evidence.products[:] += errors.T * weights @ errors
        self._choose()

    def add_labels(self, scores: Array, truths: Array, weights: Array) -> None:
        """Take in a `trial`'s scores for some rows, with the place of each one's true label."""
        self._count(weights)
        blended = np.ascontiguousarray(scores[:, 0])
        totals = np.empty(len(POWERS))
        _add_log_losses(blended, truths, weights, totals, self._evidence.shape_losses)
        losses = self._evidence.shape_losses / self._rows()[1] + SHAPE_PRIOR
        odds = np.exp(SHAPE_DECISIVE * (losses.min() - losses))
        self._shape = np.exp(np.log([POWERS, SOFTNESSES]) @ odds / odds.sum())
        parts = scores[:, 1:]
        if parts.shape[2] > FEW_LABELS:  # Uncalibrated, a discriminant would win by being bolder.
            parts = self.probabilities(parts)
        errors = np.ascontiguousarray(parts.swapaxes(0, 1))
        errors[:, np.arange(len(truths)), truths] -= 1.0
        errors = (errors * np.sqrt(weights)[:, None]).reshape(len(errors), -1)
        self._evidence.products[: len(errors), : len(errors)] += errors @ errors.T
        self._choose()

    def discount(self, share: float) -> None:
        """Weigh the evidence so far by this share, beside what is to come."""
        for sums in self._evidence:
            np.multiply(sums, share, out=sums)
        self._evidence.weight[1] *= share

    def forget_trend(self) -> None:
        """Give the trend and the rank fit no share, until there is a trend again."""
        self._adopt(self.ridges, np.eye(1 + 2 * KINDS)[1])

    def probabilities(self, scores: Array) -> Array:
        """Turn rows of scores, one for each label, into probabilities."""
        power, softness = self._shape.tolist()
        odds = (scores + np.sqrt(scores * scores + softness * softness)) ** power
        return np.asarray(odds / odds.sum(-1, keepdims=True))

    def dump(self) -> Arrays:
        """Return the state."""
        choices = {"ridges": self.ridges, "shares": self.shares, "shape": self._shape}
        state = self._evidence._asdict() | choices
        return {f"blend_{name}": array for name, array in state.items()}

    def restore(self, arrays: Arrays) -> None:
        """Undo `dump`."""
        parts = zip(BlendSums._fields, SHAPES, strict=True)
        sums = [take(arrays, f"blend_{name}", float, shape, 1e307) for name, shape in parts]  # type: ignore[arg-type]
        self._evidence = evidence = BlendSums(*map(np.copy, sums))
        require(min(*evidence.weight, *evidence.squared_errors) >= 0.0, "blend")
        ridges = take(arrays, "blend_ridges", float, (KINDS,), 100, least=0.001)
        shares = take(arrays, "blend_shares", float, (1 + 2 * KINDS,), 1, least=0)
        require(shares[1:].sum() > 0.0, "blend_shares")
        self._shape = take(arrays, "blend_shape", float, (2,), 10, least=0.001).copy()
        self._adopt(ridges.copy(), shares.copy())

    def _count(self, weights: Array) -> None:
        self._evidence.weight[:] += weights.sum(), weights @ weights

    def _rows(self) -> tuple[float, float]:
        """Return how many rows of equal weight the evidence is worth, and the weight of each."""
        total, squares = self._evidence.weight.tolist()
        return (total * total / squares, squares / total) if total and squares else (0.0, 1.0)

    def _choose(self) -> None:
        rows, _ = self._rows()
        products = self._evidence.products
        losses = products.diagonal()[TARGETS]
        if self._numbers:
            losses = np.minimum(losses, products.diagonal()[RESIDUALS])
        losses = losses.reshape(KINDS, -1) + 1e-300
        odds = np.exp(-DECISIVE * rows * (losses / losses.min(1, keepdims=True) - 1.0))
        ridges = np.exp(odds @ np.log(RIDGES) / odds.sum(1))
        parts = _parts_with(ridges)[: None if self._numbers else 1 + KINDS]
        shares = np.zeros(1 + 2 * KINDS)
        _find_shares(parts @ products @ parts.T, DOUBT / max(1.0, rows), shares)
        shares[shares < LEAST_SHARE] = 0.0
        if not shares[1:].any():
            shares[1] = 1e-9  # A local fit still gives the spread, and the rows to show.
        self._adopt(ridges, shares / shares.sum())

    def _adopt(self, ridges: Array, shares: Array) -> None:
        self.ridges = ridges
        self.shares = shares
        self.mix = self._mix(shares)
        rows, weight = self._rows()
        squares = self._evidence.squared_errors[0] / weight
        self.spread = math.sqrt((squares + PRIOR_ROWS) / (rows + PRIOR_ROWS))

    def _mix(self, shares: Array) -> Mix:
        return Mix(self.ridges[:, None].copy(), (shares @ _CHOSEN_PARTS)[None])


_CHOSEN_PARTS = _mixing(KINDS)
_TRIED_PARTS = _mixing(FITS)


def _parts_with(ridges: Array) -> Array:
    """Return the trend and the fits with these ridges, as sums of the parts that are tried."""
    places = np.arange(len(RIDGES))
    between = np.interp(np.log(ridges), np.log(RIDGES), places)
    nearness = np.maximum(0.0, 1.0 - abs(between[:, None] - places))
    parts = np.zeros((1 + 2 * KINDS, PARTS))
    parts[0, 0] = 1.0
    for fit in range(2 * KINDS):
        first = 1 + fit * len(RIDGES)
        parts[1 + fit, first : first + len(RIDGES)] = nearness[fit % KINDS]
    return parts


@kernel
def _find_shares(products: Array, doubt: float, shares: Array) -> None:
    """Write the shares s, none negative and 1 in all, that make s'(products + doubt I)s least.

    The doubt is in units of the least of the products' diagonal. From the best part alone, each
    pair of parts in turn trades as much as helps.
    """
    parts = len(products)
    best = 0
    for i in range(parts):
        best = i if products[i, i] < products[best, best] else best
    unit = products[best, best]
    for i in range(parts):
        products[i, i] += doubt * unit
    shares[best] = 1.0
    for _ in range(SWEEPS):
        for i in range(parts):
            for j in range(i):
                slope = 0.0
                for k in range(parts):
                    slope += (products[j, k] - products[i, k]) * shares[k]
                curve = products[i, i] + products[j, j] - 2.0 * products[i, j]
                if curve > 0.0:
                    step = min(max(slope / curve, -shares[i]), shares[j])
                    shares[i] += step
                    shares[j] -= step


@kernel
def _add_log_losses(
    scores: Array, truths: Array, weights: Array, totals: Array, losses: Array
) -> None:
    """Add up the rows' losses under each shape of `Blend.probabilities`. `totals` is scratch."""
    for i in range(len(scores)):
        unscored = 0  # Most labels, which are all alike.
        for shape in range(len(totals)):
            totals[shape] = 0.0
        for score in scores[i]:
            if abs(score) < 1e-4:
                unscored += 1
                continue
            for shape in range(len(totals)):
                totals[shape] += _odds(score, shape)
        for shape in range(len(totals)):
            total = totals[shape] + unscored * _odds(0.0, shape)
            losses[shape] += weights[i] * math.log(total / _odds(scores[i, truths[i]], shape))


@inline_kernel
def _odds(score: float, shape: int) -> float:
    softness = SOFTNESSES[shape]
    return float((score + math.sqrt(score * score + softness * softness)) ** POWERS[shape])
