"""What a learner keeps of users' constraints: the newest pairs, and how well it has judged them."""

import copy
import math
from collections import deque
from typing import Any, NamedTuple, Self
from zlib import crc32

import numpy as np

from nearwise._exported import exported
from nearwise._kernels import simd
from nearwise._kernels.distance import MetricArrays, standardize_rows
from nearwise._kernels.simd import Array
from nearwise.learners import scatter
from nearwise.learners.basis import leading_directions
from nearwise.learners.scatter import Gaps

MOST_PAIRS = 16_384  # Of each kind,
PAIR_BYTES = 32 * 10**6  # and fewer if they would take more than this.
RANDOM_PAIRS = 2048
WIDEST = 1024  # Beyond this many features, the basis is sought among fewer directions.
FEWEST_DISSIMILAR = 16  # With fewer, random pairs of rows stand in for them.
HALF_STRENGTH = 1.0  # The similar pairs that have half of their full say,
ROWS_A_PAIR = 16.0  # and the labelled rows that have as much say as one of them.
JUNK = 32.0  # In deviations: a larger difference in one value says nothing of the pair.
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
    """The differences of the newest pairs, in the features' own units, and the `results`."""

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

    def add(self, rows: Array, similar: bool, mean: Array) -> None:
        """Keep the difference of two raw rows. A missing value is the mean."""
        first, second = np.where(np.isnan(rows), mean, rows)
        pairs = self.similar if similar else self.dissimilar
        pairs.append(first - second)
        while len(pairs) > min(MOST_PAIRS, PAIR_BYTES // max(1, first.nbytes)):
            pairs.popleft()

    def keep(self, columns: Array, width: int) -> None:
        """Go on with only these of so many columns."""
        self.similar = deque(stacked(self.similar, width)[:, columns])
        self.dissimilar = deque(stacked(self.dissimilar, width)[:, columns])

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

    def match_probability(self, distance: float, prior: float | None) -> float | None:
        """Return the chance that two rows match, or None if no pair has been published."""
        if not (self.results[UNIT] and self.similar):
            return None
        if prior is None:
            given = len(self.dissimilar) >= FEWEST_DISSIMILAR
            prior = len(self.similar) / len(self) if given else 0.5
        offset, slope = self.results[LINE]
        log_odds = offset + slope * scatter.closeness(distance**2 / self.results[UNIT])
        return 0.5 + 0.5 * math.tanh((log_odds + math.log(prior / (1.0 - prior))) / 2.0)

    def note_scale(self, typical: float) -> None:
        """Note what the squared distances of the last `reshape` are divided by when published."""
        self.results[UNIT] = 1.0 / typical

    def strength(self, lessons: float) -> float:
        """Return the similar pairs' say, from 0 to 1, beside so many labelled rows or triplets."""
        return len(self.similar) / (len(self.similar) + HALF_STRENGTH + lessons / ROWS_A_PAIR)

    def directions(self, metric: MetricArrays, rows: Array, most: int) -> Array:
        """Return, as columns, the directions in which rows differ most, beside how matches do."""
        similar = _standardized(metric, self._half(0))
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
        half = (pair for pair in self.similar if crc32(pair[pair != 0.0].tobytes()) % 2 == which)
        return deque(half) or self.similar

    def reshape(self, metric: MetricArrays, rows: Array, lessons: float) -> MetricArrays:
        """Return a metric as the pairs would have it, and note how well that judges them.

        Args:
            metric: What labels and triplets have taught.
            rows: The stored rows.
            lessons: How many labelled rows and triplets those were.
        """
        rank, width = len(metric.factor), len(metric.mean)
        hidden = width - rank if metric.residual else 0
        near = _distinct(
            _standardized(metric, self._half(1) if len(metric.basis) else self.similar)
        )
        far = _standardized(metric, self.dissimilar)[-RANDOM_PAIRS:]
        random = _random_gaps(metric, rows)
        others = _gaps(metric, np.vstack([random, far]))
        far = far if len(far) >= FEWEST_DISSIMILAR else random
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


def stacked(pairs: deque[Array], width: int) -> Array:
    """Return differences as a matrix. Features that came after a pair are 0 in it."""
    if pairs and len(pairs[0]) == len(pairs[-1]) == width:
        return np.array(pairs)
    matrix = np.zeros((len(pairs), width))
    for row, pair in zip(matrix, pairs, strict=True):
        row[: len(pair)] = pair
    return matrix


def _standardized(metric: MetricArrays, pairs: deque[Array]) -> Array:
    with np.errstate(over="ignore"):
        return _without_junk(stacked(pairs, len(metric.gain)) * metric.gain)


def _without_junk(gaps: Array) -> Array:
    return np.where(abs(gaps) <= JUNK, gaps, 0.0)


def _distinct(gaps: Array) -> Array:
    """A pair that is given again tells nothing new of the scatter, and would flatter the score.

    Pairs of equal rows are common among true matches, so they all stay.
    """
    lengths = (gaps * gaps * np.linspace(1.0, 2.0, gaps.shape[1])).sum(1)
    return gaps[np.union1d(np.unique(lengths, return_index=True)[1], np.flatnonzero(lengths == 0))]


def _random_gaps(metric: MetricArrays, rows: Array) -> Array:
    """Return the standardised differences of random rows; with too few, those of noise."""
    random = np.random.default_rng(0)
    if len(rows) < 2 * FEWEST_DISSIMILAR:
        noise = random.normal(size=(RANDOM_PAIRS, len(metric.gain)))
        return np.asarray(math.sqrt(2.0) * noise * (metric.gain > 0.0))
    drawn = rows[random.choice(len(rows), min(len(rows), RANDOM_PAIRS), replace=False)]
    standardize_rows(metric, drawn, drawn)
    gaps = [
        drawn - np.roll(drawn, 1 + turn, 0) for turn in range(min(8, RANDOM_PAIRS // len(drawn)))
    ]
    return _without_junk(np.vstack(gaps))


def _gaps(metric: MetricArrays, differences: Array) -> Gaps:
    rank = len(metric.factor)
    inside = differences @ metric.basis[:, :rank] if len(metric.basis) else differences
    rest = (differences * differences).sum(1) - (inside * inside).sum(1)
    return Gaps(inside @ metric.factor[:, :rank], metric.residual * np.maximum(0.0, rest))
