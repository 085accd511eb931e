"""The fault library: labelled episodes, and a metric learned to tell them apart."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from nearwise._kernels import simd
from nearwise._kernels.jit import kernel
from nearwise._kernels.simd import Array
from nearwise.data.parameters import RELEASED
from nearwise.errors import InputError
from nearwise.learner import OnlineLDML
from nearwise.monitor.baseline import NormalModel
from nearwise.monitor.detector import Detector, rank_among
from nearwise.monitor.gaussian import Floats
from nearwise.monitor.recording import Recording
from nearwise.monitor.settings import Label, Settings

UNKNOWN = "unknown"
CANDIDATES = 3
READ_ROWS = 5000
RESOLUTION_ROWS = 100
SAMPLED_ROWS = 64
# Rows are compared along so many directions, and as many again for every 32 labels.
DIRECTIONS = 16
# How much a tag's direction, and a fault's strength, count at first beside which tags are loud.
LEAN_WEIGHT = 0.15
STRENGTH_WEIGHT = 0.1
# A tag takes part in a fault by its log energy over that of normal noise, and over that which
# the loudest tag smears onto the others.
QUIET_ENERGY = 0.5
SMEAR = 4.0
PATTERN_LEAN_WEIGHT = 0.6
# A row is named when its pattern has this cosine with that of a row of its first candidate,
# and its loudest tag's log energy is within these factors of that row's.
RESEMBLANCE = 0.73
WEAKEST, STRONGEST = 0.5, 4.0

new_tuple = tuple.__new__  # It makes a named tuple in half the time of the class's own call.


@dataclass(frozen=True, eq=False)
class Episode:
    """A stretch of rows with its fault's label, or with None if it was marked as normal."""

    label: Label | None
    recording: Recording


class Candidate(NamedTuple):
    """A taught fault that a row might be.

    Attributes:
        label: The fault.
        share: Its weight among all taught faults, from 0 to 1, by how near its rows are. It ranks
            them, and is no probability: the only taught fault has 1 whatever the row.
    """

    label: Label
    share: float


class Match(NamedTuple):
    """An episode that resembles a stretch of rows.

    Attributes:
        id: The episode's id.
        label: Its fault.
        distance: How far it is under the learned metric. Only the order of these has a meaning.
    """

    id: int
    label: Label
    distance: float


class FaultLibrary:
    """Ranks taught faults under a learned metric, and tells whether a row resembles the first.

    The ranking alone is no guide to that: the rows of an unseen fault have a clear winner too.
    A library never changes, and depends only on the model and on the episodes in their order.
    """

    def __init__(self, model: NormalModel, settings: Settings, episodes: Iterable[Episode]) -> None:
        self._model, self._settings = model, settings
        self._width = 2 * len(model.baseline.watched) + 1
        self._padded_width = simd.padded(self._width)
        samples = [(episode.label, self._read(episode.recording)[0]) for episode in episodes]
        samples = [sample for sample in samples if len(sample[1])][-settings.memory :]
        each = min(SAMPLED_ROWS, settings.memory // max(len(samples), 1))
        by_label: dict[Label, list[Floats]] = {}
        for label, rows in samples:
            by_label.setdefault(label, []).append(_sample(rows, each))
        self.labels = tuple(by_label)
        groups = [np.concatenate(parts) for parts in by_label.values()]
        rows = np.concatenate([np.empty((0, 2, self._width)), *groups])
        sizes = [len(group) for group in groups]
        self._projection = _learn(rows[:, 0], np.repeat(range(len(sizes)), sizes), settings.seed)
        self._arrays = (
            simd.pad(self._projection.T, np.float32),
            simd.pad((rows[:, 0] @ self._projection).T, np.float32),
            simd.pad(rows[:, 1, :-1], np.float32),
            rows[:, 1, -1].copy(),
            np.cumsum([0, *sizes]),
        )

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self._projection, *self._arrays))

    def name(self, detector: Detector) -> tuple[Label, tuple[Candidate, ...]]:
        """The fault of the row that a detector has just scored, and the candidates for it."""
        if not (labels := self.labels):
            return UNKNOWN, ()
        ranking = np.zeros((CANDIDATES, 2))
        distances = np.zeros(self._arrays[1].shape[1], np.float32)
        row = self._describe(detector)
        resembles = _name(row, row.item(1, self._width - 1), *self._arrays, distances, ranking)
        ranked = ranking.tolist()[: len(labels)]
        candidates = tuple([new_tuple(Candidate, (labels[int(i)], share)) for i, share in ranked])
        return candidates[0].label if resembles else UNKNOWN, candidates

    def embed(self, recording: Recording) -> Floats:
        """A sample of the rows over the limit, or else of all, under the learned metric."""
        rows, over = self._read(recording)
        features = _sample(rows[over] if over.any() else rows, SAMPLED_ROWS)[:, 0]
        return features @ self._projection if len(self.labels) > 1 else features

    def _read(self, recording: Recording) -> tuple[Floats, Array]:
        """The features and pattern of each row that can be scored, and if it is over the limit."""
        rows, over = [], []
        running = recording.while_running(self._settings.running).thinned(READ_ROWS)
        for detector, is_over in replay(self._model, self._settings, running):
            rows.append(self._describe(detector)[:, : self._width])
            over.append(is_over)
        return np.array(rows, float).reshape(-1, 2, self._width), np.array(over, bool)

    def _describe(self, detector: Detector) -> Array:
        row = np.zeros((2, self._padded_width), np.float32)
        _describe(detector.bias, detector.energy, row)
        return row


def replay(
    model: NormalModel, settings: Settings, recording: Recording
) -> Iterator[tuple[Detector, bool]]:
    """Yield a detector after each row that it can score, and whether that is over the limit."""
    detector, baseline = Detector(model, settings), model.baseline
    stretches = recording.stretches(baseline.watched)
    for row in stretches[0][:RESOLUTION_ROWS]:  # A live detector would know how rows are rounded.
        detector.step(row)
    for stretch in stretches:
        detector.restart()
        for row in stretch:
            if (score := detector.step(row)) is not None:
                yield detector, score > baseline.limit


def nearest_first(points: Floats, candidates: Mapping[int, Floats]) -> dict[int, float]:
    """For each candidate, the mean distance from one of the points to its own nearest point.

    The first minutes of a fault thus match a long episode of it.
    """
    if not len(points):
        raise InputError("No row to compare has at least half of the baseline's tags.")
    distances = {}
    for key, others in candidates.items():
        if len(others):
            squares = (others**2).sum(axis=1) - 2 * points @ others.T
            nearest = squares.min(axis=1) + (points**2).sum(axis=1)
            distances[key] = float(np.sqrt(np.maximum(nearest, 0)).mean())
    return dict(sorted(distances.items(), key=itemgetter(1)))


def _sample(rows: Floats, most: int) -> Floats:
    """A few rows that stand for an episode. Consecutive signatures are nearly equal."""
    count = min(most, len(rows))
    return rows[np.arange(1, count + 1) * len(rows) // max(count, 1) - 1]


def _learn(features: Floats, labels: Array, seed: int) -> Floats:
    """The matrix that takes features to their main directions under a learned metric."""
    width = features.shape[1]
    if not labels.any():
        return np.zeros((width, 1))
    order = np.random.default_rng(seed).permutation(len(labels))
    learner = OnlineLDML(memory=max(len(labels), 4), scale=False, seed=seed, **RELEASED)
    learner.learn_many(features[order], labels[order])
    learner.publish()
    *axes, origin = learner.transform_many(np.eye(width + 1, width))
    linear: Floats = np.array(axes) - origin
    points = (features - features.mean(axis=0)) @ linear
    count = DIRECTIONS * (1 + labels.max() // 32)
    directions: Floats = np.linalg.eigh(points.T @ points).eigenvectors[:, -count:]
    return linear @ directions


@kernel
def _name(
    row: Array,
    strength: float,
    projection: Array,
    points: Array,
    patterns: Array,
    strengths: Floats,
    edges: Array,
    distances: Array,
    ranking: Floats,
) -> bool:
    """Rank the labels for a described row, and tell whether it is like any row of the first.

    `points` has a column for each taught row, and a label's lie between two of the `edges`. Its
    weight is `d^-4` for the distance d to its nearest. `distances` and `ranking` start as zeros.
    """
    for axis in range(len(projection)):
        coordinate = simd.dot(projection[axis], row[0])
        for i in range(len(distances)):
            gap = points[axis, i] - coordinate
            distances[i] += gap * gap
    total = 0.0
    for label in range(len(edges) - 1):
        own = distances[edges[label] : edges[label + 1]]
        least = own[0]
        for i in range(len(own)):
            least = own[i] if own[i] < least else least
        weight = 1 / ((least + 1e-12) * (least + 1e-12))
        total += weight
        rank_among(ranking, label, weight)
    for rank in range(len(ranking)):
        ranking[rank, 1] /= total

    first = int(ranking[0, 0])
    for i in range(edges[first], edges[first + 1]):
        comparable = WEAKEST * strengths[i] <= strength <= STRONGEST * strengths[i]
        if comparable and simd.dot(patterns[i], row[1]) >= RESEMBLANCE:
            return True
    return False


@kernel
def _describe(bias: Floats, energy: Floats, row: Array) -> None:
    """Write a signature's features in the row's first line, and its pattern in the second.

    The features are the tags' `log(1 + energy)` as a unit vector, the same times each tag's lean
    from -1 to 1, and the log of that vector's length. So a weaker or stronger case of a fault
    lies near it. The pattern is a unit vector of the same kind over the loud tags alone, and
    then the loudest's `log(1 + energy)`.
    """
    tags, length, pattern_length, loudest = len(energy), 1e-9, 1e-30, 0.0
    for tag in range(tags):
        loudest = max(loudest, energy[tag])
    quiet = max(QUIET_ENERGY, math.log(1 + loudest) - SMEAR)
    floor = math.exp(quiet)
    for tag in range(tags):
        lean = bias[tag] / math.sqrt(energy[tag] + 0.01)
        loudness = math.log(1 + energy[tag])
        excess = math.log(energy[tag]) - quiet if energy[tag] > floor else 0.0
        leaning = PATTERN_LEAN_WEIGHT * lean * excess
        row[0, tag], row[0, tags + tag] = loudness, LEAN_WEIGHT * lean * loudness
        row[1, tag], row[1, tags + tag] = excess, leaning
        length += loudness * loudness
        pattern_length += excess * excess + leaning * leaning
    length = math.sqrt(length)
    shrink, shrink_pattern = 1 / length, 1 / math.sqrt(pattern_length)
    for column in range(2 * tags):
        row[0, column] *= shrink
        row[1, column] *= shrink_pattern
    row[0, 2 * tags] = STRENGTH_WEIGHT * math.log(length)
    row[1, 2 * tags] = math.log(1 + loudest)
