"""What a learner keeps of users' constraints: the newest pairs, and how well it has judged them."""

import copy
import math
from collections import deque
from typing import Any, NamedTuple, Self
from zlib import crc32

import numpy as np

from nearwise._exported import exported
from nearwise._kernels import simd
from nearwise._kernels.distance import MetricArrays
from nearwise._kernels.jit import kernel
from nearwise._kernels.simd import Array
from nearwise.learners import scaling, scatter
from nearwise.learners.basis import leading_directions
from nearwise.learners.scaling import HIGH, LOW
from nearwise.learners.scatter import Gaps

MOST_PAIRS = 16_384  # Of each kind,
PAIR_BYTES = 32 * 10**6  # and fewer if they would take more than this.
RANDOM_PAIRS = 2048
WIDEST = 1024  # Beyond this many features, the basis is sought among fewer directions.
FEWEST_DISSIMILAR = 16  # With fewer, random pairs of rows stand in for them.
HALF_STRENGTH = 1.0  # The similar pairs that have half of their full say,
ROWS_A_PAIR = 16.0  # and the labelled rows that have as much say as one of them.
JUNK = 32.0  # In deviations: a larger difference in one value says nothing of the pair.
FEWEST_DONORS = 3  # Pairs that have a column, for the others' blanks to be filled from.
WINDOW = 300  # The comparisons that a score is of.
# Entries of `results`: of the triplets and quadruplets; of the pairs; and of the match's odds.
COMPARED, HELD_OUT, LINE, UNIT = slice(0, 3), slice(3, 6), slice(6, 8), 8
RESULTS = 9


@exported
class ConstraintScore(NamedTuple):
    """The share of constraints that are judged rightly without having been learned.

    A triplet or a quadruplet is right if its first pair is the nearer. A similar pair is right as
    often as it is nearer than a dissimilar one. Guessing gives 0.5.

    Attributes:
        learned: Under the learned metric.
        euclidean: Under standardised Euclidean distance.
        constraints: How many the shares are of.
    """

    learned: float
    euclidean: float
    constraints: int


class Judgements:
    """The differences of the newest pairs, in the features' own units, and the `results`.

    A difference is NaN where either row has a blank.
    """

    def __init__(self) -> None:
        self.similar: deque[Array] = deque()
        self.dissimilar: deque[Array] = deque()
        self.results = np.zeros(RESULTS)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = copy.copy(self)  # A difference never changes.
        vars(twin).update({name: part.copy() for name, part in vars(self).items()})
        return twin

    def __len__(self) -> int:
        return len(self.similar) + len(self.dissimilar)

    def add(self, gap: Array, similar: bool) -> None:
        """Keep a pair's `difference`."""
        pairs = self.similar if similar else self.dissimilar
        pairs.append(gap)
        while len(pairs) > min(MOST_PAIRS, PAIR_BYTES // max(1, gap.nbytes)):
            pairs.popleft()

    def keep(self, columns: Array) -> None:
        """Go on with only these columns, which are in rising order."""
        self.similar, self.dissimilar = (
            deque(gap[columns[columns < len(gap)]] for gap in pairs)
            for pairs in (self.similar, self.dissimilar)
        )

    def note_comparison(self, learned: float, euclidean: float) -> None:
        """Note whether a triplet or a quadruplet was right, before it is learned."""
        tally = self.results[COMPARED]
        tally[2] = min(WINDOW, tally[2] + 1.0)
        tally[:2] += ([learned, euclidean] - tally[:2]) / tally[2]

    @property
    def score(self) -> ConstraintScore | None:
        """The score of all kinds of constraints together."""
        tallies = np.array([self.results[COMPARED], self.results[HELD_OUT]])
        count = tallies[:, 2].sum()
        if not count:
            return None
        learned, euclidean = (tallies[:, 2] @ tallies[:, :2] / count).tolist()
        return ConstraintScore(learned, euclidean, int(count))

    @property
    def prior(self) -> float:
        """The share of matches among the pairs, or a half while few of those are dissimilar."""
        return len(self.similar) / len(self) if len(self.dissimilar) >= FEWEST_DISSIMILAR else 0.5

    def note_scale(self, typical: float) -> None:
        """Note what the squared distances of the last `reshape` are divided by when published."""
        self.results[UNIT] = 1.0 / typical

    def strength(self, lessons: float) -> float:
        """Return the similar pairs' say, from 0 to 1, beside so many labelled rows or triplets."""
        return len(self.similar) / (len(self.similar) + HALF_STRENGTH + lessons / ROWS_A_PAIR)

    def directions(self, metric: MetricArrays, rows: Array, indicators: Array, most: int) -> Array:
        """Return, as columns, the directions in which rows differ most, beside how matches do."""
        similar = _filled(_standardized(metric, self._half(0), indicators))
        others = _random_gaps(metric, rows)
        doubt = scatter.DOUBT / len(similar) * ((others * others).mean() or 1.0)
        span = np.eye(min(WIDEST, similar.shape[1]))
        if similar.shape[1] > WIDEST:
            gain = 1.0 / np.sqrt((similar * similar).mean(0) + doubt)
            leading = leading_directions(others[: WIDEST // 2] * gain, WIDEST)[0]
            span = np.linalg.qr(gain[:, None] * leading)[0]
        others = others @ span
        spread = others.T @ others / len(others)
        _, directions = scatter.contrast(similar @ span, np.ones(len(similar)), spread, doubt)
        return np.asarray(span @ directions[:, ::-1][:, :most])

    def _half(self, which: int) -> deque[Array]:
        """A basis is found from one half of the pairs, and would flatter those in a scatter."""
        half = (
            pair for pair in self.similar if crc32(pair[abs(pair) > 0.0].tobytes()) % 2 == which
        )
        return deque(half) or self.similar

    def examples(
        self, metric: MetricArrays, rows: Array, indicators: Array
    ) -> tuple[Array, Array, Array]:
        """Return standardised differences with no blanks: of matches, of others, and of both kinds.

        The second are the dissimilar pairs', or random pairs' if those are few. The third are the
        dissimilar and the random ones together.
        """
        similar = self._half(1) if len(metric.basis) else self.similar
        near = _filled(_distinct(_standardized(metric, similar, indicators)))
        far = _filled(_standardized(metric, self.dissimilar, indicators)[-RANDOM_PAIRS:])
        random = _random_gaps(metric, rows)
        return near, far if len(far) >= FEWEST_DISSIMILAR else random, np.vstack([random, far])

    def reshape(
        self, metric: MetricArrays, rows: Array, indicators: Array, lessons: float
    ) -> MetricArrays:
        """Return a metric as the pairs would have it, and note how well that judges them.

        Args:
            metric: What labels and triplets have taught.
            rows: The stored rows.
            indicators: Which columns are a category's.
            lessons: How many labelled rows and triplets those were.
        """
        rank, width = len(metric.factor), len(metric.mean)
        hidden = width - rank if metric.residual else 0
        near, far, unmatched = self.examples(metric, rows, indicators)
        others = _gaps(metric, unmatched)
        similar = _gaps(metric, near)

        trial = scatter.best_trial(
            similar, others, _gaps(metric, far), hidden, self.strength(lessons)
        )
        plain = scatter.ordered_share((near * near).sum(1), (far * far).sum(1))
        tested = len(trial.near) if len(near) > 1 else 0
        self.results[HELD_OUT] = scatter.ordered_share(trial.near, trial.far), plain, tested
        self.results[LINE] = scatter.log_odds_line(trial.near, trial.far)

        change = scatter.reshaping(similar, others, hidden).weakened(trial.strength, others)
        triangle = np.linalg.qr((metric.factor[:, :rank] @ change.factor).T).R.T
        factor = simd.pad(triangle * np.where(np.diag(triangle) < 0.0, -1.0, 1.0), float)
        return metric._replace(factor=factor, residual=metric.residual * change.outside)


def difference(metric: MetricArrays, statistics: Array, rows: Array) -> Array:
    """Return one raw row less another, with NaN where either has a blank or junk."""
    gap = np.empty(rows.shape[1])
    _subtract(metric.mean, statistics, rows, gap)
    return gap


@kernel
def _subtract(mean: Array, statistics: Array, rows: Array, out: Array) -> None:
    for i in range(len(out)):
        feature = statistics[i]
        first = rows[0, i]
        second = rows[1, i]
        if i < len(mean) and mean[i] == 0.0 and scaling.is_count(feature[LOW], feature[HIGH]):
            first = first if first == first else 0.0  # An absent token is no blank.
            second = second if second == second else 0.0
        elif scaling.is_outside(feature, first, scaling.JUNK) or scaling.is_outside(
            feature, second, scaling.JUNK
        ):
            first = math.nan
        out[i] = first - second


def stacked(pairs: deque[Array], indicators: Array) -> Array:
    """Return differences as a matrix. A later feature is blank in a pair, and a later level 0."""
    if pairs and len(pairs[0]) == len(pairs[-1]) == len(indicators):
        return np.array(pairs)
    matrix = np.tile(np.where(indicators, 0.0, np.nan), (len(pairs), 1))
    for row, pair in zip(matrix, pairs, strict=True):
        row[: len(pair)] = pair
    return matrix


def squared_lengths(metric: MetricArrays, differences: Array) -> Array:
    """Return the squared distances that standardised differences make."""
    inside, outside = _gaps(metric, differences)
    return np.asarray((inside * inside).sum(1) + outside)


def _standardized(metric: MetricArrays, pairs: deque[Array], indicators: Array) -> Array:
    return _scaled(metric, stacked(pairs, indicators)[:, : len(metric.gain)])


def _scaled(metric: MetricArrays, differences: Array) -> Array:
    """Standardise differences. Junk is a blank, except in a column that is a token or unread."""
    with np.errstate(over="ignore"):
        gaps = differences * metric.gain
    blank = np.where((metric.mean == 0.0) | (metric.gain == 0.0), 0.0, np.nan)
    return np.where(abs(gaps) <= JUNK, gaps, blank)


def _filled(gaps: Array) -> Array:
    """Fill each blank from another of these pairs, so that a column scatters as where it is known.

    A column that next to none of them has gets the difference of any two rows.
    """
    blank = np.isnan(gaps)
    for column in np.flatnonzero(blank.any(0)).tolist():
        lacking = blank[:, column]
        donors = gaps[~lacking, column]
        if len(donors) < FEWEST_DONORS:
            donors = math.sqrt(2.0) * np.random.default_rng(column).normal(size=len(gaps))
        gaps[lacking, column] = np.resize(donors, np.count_nonzero(lacking))
    return gaps


def _distinct(gaps: Array) -> Array:
    """A pair that is given again tells nothing new of the scatter, and would flatter the score.

    Pairs of equal rows are common among true matches, so they all stay.
    """
    lengths = np.nansum(gaps * gaps * np.linspace(1.0, 2.0, gaps.shape[1]), 1)
    return gaps[np.union1d(np.unique(lengths, return_index=True)[1], np.flatnonzero(lengths == 0))]


def _random_gaps(metric: MetricArrays, rows: Array) -> Array:
    """Return the standardised differences of random rows; with too few, those of noise."""
    random = np.random.default_rng(0)
    if len(rows) < 2 * FEWEST_DISSIMILAR:
        noise = random.normal(size=(RANDOM_PAIRS, len(metric.gain)))
        return np.asarray(math.sqrt(2.0) * noise * (metric.gain > 0.0))
    drawn = rows[random.choice(len(rows), min(len(rows), RANDOM_PAIRS), replace=False)]
    drawn[np.isnan(drawn) & (metric.mean == 0.0)] = 0.0  # Absent tokens.
    gaps = [
        drawn - np.roll(drawn, 1 + turn, 0) for turn in range(min(8, RANDOM_PAIRS // len(drawn)))
    ]
    return _filled(_scaled(metric, np.vstack(gaps)))


def _gaps(metric: MetricArrays, differences: Array) -> Gaps:
    rank = len(metric.factor)
    inside = differences @ metric.basis[:, :rank] if len(metric.basis) else differences
    rest = (differences * differences).sum(1) - (inside * inside).sum(1)
    return Gaps(inside @ metric.factor[:, :rank], metric.residual * np.maximum(0.0, rest))
