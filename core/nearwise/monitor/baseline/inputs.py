"""How inputs, such as load and weather, set the other tags' level and spread.

A level is a ridge regression on the inputs, on ramps along them, and on their products. All tags
share those terms, so a tight relation between two tags holds between their residuals too.
A variance is a broken line over the tag's level.

A row also gets a *leeway*, which divides its whole distance: while the levels move, since a process
lags its inputs, and where an input is beyond its range.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import nnls

from nearwise._kernels import simd
from nearwise._kernels.jit import inline_kernel, kernel
from nearwise.monitor.baseline.gaussian import Gaussian
from nearwise.monitor.baseline.screening import longest_repeat
from nearwise.monitor.terms import Flags, Floats, Integers, Tag

KNOTS = 4
MOST_PAIRED_INPUTS = 6
FOLDS = 10
# The ridges on the curved terms, of which the best on held-out rows is taken.
RIDGES = (1e-4, 1e-3, 1e-2, 1e-1, 1e3)
STRAIGHT_RIDGE = 1e-6
# A row is left out of the second fit when a residual is this many times its tag's mean size.
WILD = 12
# A variance is set at so many levels, each as if this share of the rows had shown the mean there,
SPREAD_KNOTS = 6
SPREAD_PRIOR = 0.01
# and is at least this share of the mean.
LEAST_VARIANCE = 0.15
# Beyond an input's range, the effect that its straight line gives may be wrong by this share,
SLOPE_DOUBT = 0.3
# and a deviation of the input may have this many deviations of an effect that was never seen.
UNSEEN_EFFECT = 0.2
# That multiplies a variance by no more than this, or a new season would hide all faults.
MOST_DOUBT = 4.0
# The lines of `Relation.scaling`.
LOWEST, HIGHEST, MEAN, DEVIATION, DOUBT = range(5)
# The columns of `Relation.spreads`, before the variances at the knots.
FIRST_KNOT, KNOT_STEP, MOVE, VARIANCES = range(4)


@dataclass(frozen=True, eq=False)
class Relation:
    """The inputs' effect on the signals of the tags that move.

    Attributes:
        inputs: Their names.
        scaling: A column for each input: its range, what standardises it, and by how many
            spreads the tags are in doubt for each deviation that it goes beyond that range.
        knots: Where each input's ramps start.
        precision: That of the standardised inputs, to fill in a missing one from the others.
        levels: For each tag, the weights of the terms in its level.
        spreads: For each tag, where its knots lie, the weight of its move, and its variance at each
            knot, as a share of its mean variance.
        slopes: For each tag, its straight line on the inputs, which goes on beyond their range.
        needs: For each input, the tags that cannot be judged without it.
        longest_repeats: For how many rows each input has held one value.
    """

    inputs: tuple[Tag, ...]
    scaling: Floats
    knots: Floats
    precision: Floats
    levels: Floats
    spreads: Floats
    slopes: Floats
    needs: Flags
    longest_repeats: Floats

    @cached_property
    def arrays(self) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """What `explain` takes of it."""
        by_term = simd.pad(self.levels.T, np.float64)
        return self.scaling, self.knots, by_term, self.spreads, self.slopes

    def filled(self, rows: Floats) -> Floats:
        """Rows of inputs, with a missing one's likeliest value in its place."""
        lowest, highest, mean, deviation, _ = self.scaling
        known = Gaussian(np.zeros(len(self.inputs)), self.precision)
        guesses = mean + deviation * known.fill((rows - mean) / deviation)
        return np.where(np.isnan(rows), guesses.clip(lowest, highest), rows)

    def outside(self, row: Floats) -> tuple[Tag, ...]:
        """The inputs, at the end of a row, that are beyond their range."""
        outside: tuple[Tag, ...] = ()
        for tag, place, low, high in self._ranges:  # For so few, NumPy would take longer.
            value = row.item(place)
            if value < low or value > high:
                outside += (tag,)
        return outside

    @cached_property
    def _ranges(self) -> list[tuple[Tag, int, float, float]]:
        places = range(-len(self.inputs), 0)
        return list(zip(self.inputs, places, *self.scaling[: HIGHEST + 1].tolist(), strict=True))


def fit_relation(
    inputs: tuple[Tag, ...], values: Floats, signals: Floats, breaks: Sequence[int]
) -> tuple[Relation, Floats]:
    """Return the relation, and each signal's residual over its spread. Neither may have holes.

    A row's residual is from a fit that left out its tenth of the rows, so the limit is honest.
    """
    deviation = values.std(axis=0)
    deviation = np.where(deviation > 0, deviation, np.abs(values[0]) / 10 + 1e-3)
    standard = (values - values.mean(axis=0)) / deviation
    low, high = np.quantile(standard, [0.01, 0.99], axis=0)
    knots = np.linspace(low, high, KNOTS + 2)[1:-1].T.copy()
    terms = np.empty((len(values), term_count(len(inputs))))
    for row, out in zip(np.ascontiguousarray(standard), terms, strict=True):
        out[1 : 1 + len(row)] = row
        _expand(knots, out)
    straight = 1 + len(inputs)
    folds = np.arange(len(values)) * FOLDS // len(values)

    kept = np.ones(len(values), bool)
    for _ in range(2):
        fits = [_regress(terms, signals, straight, ridge, folds, kept) for ridge in RIDGES]
        levels, residuals = min(fits, key=lambda fit: _log_error(fit[1][kept]))
        sizes = np.maximum(np.abs(residuals[kept]).mean(axis=0), 1e-4 * signals.std(axis=0))
        kept = (np.abs(residuals) <= WILD * sizes).all(axis=1)
    spreads, variances = _fit_spreads(terms @ levels.T, residuals / sizes, breaks)

    slopes = _regress(terms[:, :straight], signals, straight, 0, folds, kept)[0][:, 1:]
    strengths = np.abs(slopes / sizes[:, None]).max(axis=0)
    doubts = np.hypot(SLOPE_DOUBT * strengths, UNSEEN_EFFECT)
    precision = Gaussian.fit(standard).precision
    scaling = [values.min(axis=0), values.max(axis=0), values.mean(axis=0), deviation, doubts]
    needs = _needs(terms, knots, precision, levels, sizes)
    repeats = np.array([longest_repeat(column) for column in values.T], float)
    relation = Relation(
        inputs, np.array(scaling), knots, precision, levels, spreads, slopes.copy(), needs, repeats
    )
    return relation, residuals / np.sqrt(variances)


def term_count(inputs: int) -> int:
    pairs = inputs * (inputs - 1) // 2 if inputs <= MOST_PAIRED_INPUTS else 0
    return 1 + inputs * (1 + KNOTS) + pairs


def _regress(
    terms: Floats, targets: Floats, straight: int, ridge: float, folds: Integers, kept: Flags
) -> tuple[Floats, Floats]:
    """The weights on the kept rows, and each row's residual under a fit without its fold."""
    penalties = np.where(np.arange(terms.shape[1]) < straight, STRAIGHT_RIDGE, ridge)
    penalties[0] = 1e-12
    gram = terms[kept].T @ terms[kept] + kept.sum() * np.diag(penalties)
    moments = terms[kept].T @ targets[kept]
    residuals = np.empty_like(targets)
    for fold in range(FOLDS):
        inside = folds == fold
        own = terms[inside & kept]
        weights = np.linalg.solve(gram - own.T @ own, moments - own.T @ targets[inside & kept])
        residuals[inside] = targets[inside] - terms[inside] @ weights
    return np.linalg.solve(gram, moments).T.astype(float, order="C"), residuals


def _fit_spreads(levels: Floats, residuals: Floats, breaks: Sequence[int]) -> tuple[Floats, Floats]:
    """`Relation.spreads`, and the variances in the rows. A residual's mean size is 1."""
    squares = np.minimum(np.abs(residuals), WILD) ** 2
    squares /= squares.mean(axis=0) + 1e-300
    first, last = np.quantile(levels, [0.01, 0.99], axis=0)
    steps = np.where(last > first, (last - first) / (SPREAD_KNOTS - 1), 1.0)
    places = np.clip((levels - first) / steps, 0, SPREAD_KNOTS - 1)
    prior = SPREAD_PRIOR * len(levels)
    lines = []
    variances = np.empty_like(squares)
    for tag, place in enumerate(places.T):
        hats = np.maximum(1 - np.abs(place[:, None] - np.arange(SPREAD_KNOTS)), 0)
        gram = hats.T @ hats + prior * np.eye(SPREAD_KNOTS)
        line = np.maximum(np.linalg.solve(gram, squares[:, tag] @ hats + prior), LEAST_VARIANCE)
        variances[:, tag] = hats @ line
        lines.append(line)

    moves = (np.diff(levels, axis=0, prepend=levels[:1]) / steps) ** 2
    moves[list(breaks)] = 0
    terms = np.column_stack([np.ones(len(moves)), moves.mean(axis=1)])
    (still, moving), _ = nnls(terms, (squares / variances).mean(axis=1))
    weights = np.full(len(steps), moving / max(still, LEAST_VARIANCE) / len(steps))
    return np.column_stack([first, steps, weights, lines]), variances


def _log_error(residuals: Floats) -> float:
    return float(np.log(np.abs(residuals).mean(axis=0) + 1e-300).sum())


def _needs(terms: Floats, knots: Floats, precision: Floats, levels: Floats, sizes: Floats) -> Flags:
    """A tag needs an input if guessing that from the others moves its level by half its spread."""
    count = len(knots)
    terms = terms[:: len(terms) // 500 + 1]
    standard = terms[:, 1 : 1 + count]
    needs = []
    for place in range(count):
        guessed = terms.copy()
        guessed[:, 1 + place] -= standard @ precision[place] / precision[place, place]
        for row in guessed:
            _expand(knots, row)
        needs.append(np.abs((guessed - terms) @ levels.T).mean(axis=0) > sizes / 2)
    return np.array(needs)


@kernel
def _expand(knots: Floats, terms: Floats) -> None:
    """Complete a row's terms: 1, the standardised inputs, which are given, ramps and products."""
    count = len(knots)
    terms[0] = 1.0
    place = 1 + count
    for i in range(count):
        for knot in range(knots.shape[1]):
            terms[place] = max(terms[1 + i] - knots[i, knot], 0.0)
            place += 1
    for i in range(count if place < len(terms) else 0):
        for j in range(i):
            terms[place] = terms[1 + i] * terms[1 + j]
            place += 1


@kernel
def explain(
    row: Floats,
    scaling: Floats,
    knots: Floats,
    level_weights: Floats,
    spread_lines: Floats,
    slopes: Floats,
    levels: Floats,
    work: Floats,
) -> tuple[float, float]:
    """Write the tags' levels and spreads. Return the leeways for moves and doubt, less 1.

    They are NaN, and nothing is written, if an input is missing. The row ends in the inputs, and
    `levels` holds those of the row before, or NaN. `work` is padded: its first line gets the
    spreads, and its second the terms.
    """
    values = row[len(row) - len(knots) :]
    spreads, terms = work[0, : level_weights.shape[1]], work[1, : len(level_weights)]
    for i in range(len(values)):
        if math.isnan(values[i]):
            return math.nan, math.nan
    for tag in range(len(levels)):
        spreads[tag] = 0.0  # It gathers the level at first.
    doubt = 0.0
    for i in range(len(values)):
        inside = min(max(values[i], scaling[LOWEST, i]), scaling[HIGHEST, i])
        terms[1 + i] = (inside - scaling[MEAN, i]) / scaling[DEVIATION, i]
        beyond = min(max((values[i] - inside) / scaling[DEVIATION, i], -1e6), 1e6)
        doubt += (beyond * scaling[DOUBT, i]) ** 2
        for tag in range(len(levels) if beyond else 0):
            spreads[tag] += beyond * slopes[tag, i]
    _expand(knots, terms)
    for term in range(len(terms)):
        simd.add_scaled(spreads, terms[term], level_weights[term])
    moves = 0.0
    for tag in range(len(levels)):
        line, level = spread_lines[tag], spreads[tag]
        per_step = 1 / line[KNOT_STEP]
        move = abs(level - levels[tag]) * per_step
        if not math.isnan(move):
            moves += line[MOVE] * (move * move if move < 1e6 else 1e12)
        levels[tag] = level
        spreads[tag] = _variance(line, (level - line[FIRST_KNOT]) * per_step)
    for tag in range(len(levels)):
        spreads[tag] = math.sqrt(spreads[tag])
    return moves, doubt


@inline_kernel
def _variance(line: Floats, place: float) -> float:
    """The variance at a level that is so many steps beyond the first knot."""
    place = place if place > 0 else 0.0
    place = place if place < SPREAD_KNOTS - 1 else SPREAD_KNOTS - 1.0
    knot = min(int(place), SPREAD_KNOTS - 2)
    low, high = line[VARIANCES + knot], line[VARIANCES + knot + 1]
    return float(low + (place - knot) * (high - low))
