"""The fault library: signatures, and a metric learned to tell them apart."""

import math
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np

from nearwise._exported import exported
from nearwise._kernels import simd
from nearwise._kernels.jit import allocating_kernel, inline_kernel, kernel
from nearwise._kernels.simd import Array
from nearwise.algorithms import OnlineLDML
from nearwise.errors import InputError
from nearwise.migrations import Header, State
from nearwise.migrations.monitors import LIBRARY_FORMAT
from nearwise.monitor.faults.signature import Signature, sample
from nearwise.monitor.stored import stored_tags
from nearwise.monitor.stream.detector import Detector, rank_among
from nearwise.monitor.stream.evidence import CANDIDATES, Candidate
from nearwise.monitor.terms import UNKNOWN, Floats, Label, Tag
from nearwise.snapshot import Arrays

# The naming of faults was measured with a learner of these parameters.
LEARNER: Mapping[str, Any] = {"robust": False, "basis": "variance", "weight_loss": "before"}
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


@exported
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


@exported
class FaultLibrary:
    """Ranks taught faults under a learned metric, and tells whether a row resembles the first.

    The ranking alone is no guide to that: the rows of an unseen fault have a clear winner too.
    A library never changes, so several monitors can hold one.

    Args:
        tags: The tags of the rows that it is to name.
        signatures: The taught episodes', oldest first.
        memory: The most samples that it keeps of them.
        seed: Seeds the learning of the metric.
        source: A monitor's digest of all that the signatures came from.

    Attributes:
        labels: The faults that it can name.
        relevance: For each tag, how much it tells of the faults, as a factor about 1.
    """

    def __init__(
        self,
        tags: Sequence[Tag],
        signatures: Iterable[Signature],
        memory: int = 8192,
        seed: int = 0,
        source: str = "",
    ) -> None:
        self.tags = tuple(tags)
        self.signatures = tuple(signatures)
        self.source = source
        self._parameters = {"memory": memory, "seed": seed, "source": source}
        self._width = 2 * len(tags) + 1
        self._padded_width = simd.padded(self._width)
        kept = [each for each in self.signatures if len(each.samples)][-memory:]
        by_label: dict[Label, list[Floats]] = {}
        for signature in kept:
            rows = sample(self._described(signature), memory // len(kept))
            by_label.setdefault(signature.label, []).append(rows)
        self.labels = tuple(by_label)
        groups = [np.concatenate(parts) for parts in by_label.values()]
        rows = np.concatenate([np.empty((0, 2, self._width)), *groups])
        sizes = [len(group) for group in groups]
        self._projection = _learn(rows[:, 0], np.repeat(range(len(sizes)), sizes), seed)
        self.relevance = dict(zip(tags, _relevance(groups, len(tags)).tolist(), strict=True))
        self._arrays = (
            simd.pad(self._projection.T, np.float32),
            _tiles([group[:, 0] @ self._projection for group in groups]),
            simd.pad(rows[:, 1, :-1], np.float32),
            rows[:, 1, -1].copy(),
            np.cumsum([0, *sizes]),
        )

    @property
    def nbytes(self) -> int:
        """Roughly the memory in use."""
        learned = sum(array.nbytes for array in (self._projection, *self._arrays))
        return learned + sum(each.nbytes for each in self.signatures)

    def name(self, detector: Detector) -> tuple[Label, tuple[Candidate, ...]]:
        """The fault of the row that a detector has just scored, and the candidates for it."""
        if not (labels := self.labels):
            return UNKNOWN, ()
        resembles, ranked = _name(detector.bias, detector.energy, *self._arrays)
        candidates: tuple[Candidate, ...] = ()
        for place, share in ranked:
            if share:
                candidates += (tuple.__new__(Candidate, (labels[place], share)),)
        return candidates[0].label if resembles else UNKNOWN, candidates

    def distances(self, asked: Signature, others: Mapping[int, Signature]) -> dict[int, float]:
        """Return how far one signature is from each of the others, nearest first.

        That is the mean distance from a sample of the one to the nearest of the other, so the
        first minutes of a fault match a long episode of it.
        """
        points = self._embedded(asked)
        if not len(points):
            raise InputError("No row to compare has at least half of the baseline's tags.")
        distances = {}
        for key, signature in others.items():
            if len(signature.samples):
                theirs = self._embedded(signature)
                squares = (theirs**2).sum(axis=1) - 2 * points @ theirs.T
                nearest = squares.min(axis=1) + (points**2).sum(axis=1)
                distances[key] = float(np.sqrt(np.maximum(nearest, 0)).mean())
        return dict(sorted(distances.items(), key=itemgetter(1)))

    def to_state(self) -> State:
        """Return what it was learned from, as JSON values and arrays."""
        states = [each.to_state(f"signature.{i}") for i, each in enumerate(self.signatures)]
        header = {"version": LIBRARY_FORMAT.version, "tags": self.tags} | self._parameters
        arrays = {name: array for _, its in states for name, array in its.items()}
        return header | {"signatures": [saved for saved, _ in states]}, arrays

    @classmethod
    def from_state(cls, header: Header, arrays: Arrays) -> Self:
        """Learn the library whose `to_state` gave these."""
        header, arrays = LIBRARY_FORMAT.upgrade(header, arrays)
        signatures = [Signature.from_state(saved, arrays) for saved in header["signatures"]]
        tags = stored_tags(header["tags"])
        return cls(tags, signatures, header["memory"], header["seed"], header["source"])

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, self.to_state()

    def _embedded(self, signature: Signature) -> Floats:
        features = self._described(signature)[:, 0]
        return features @ self._projection if len(self.labels) > 1 else features

    def _described(self, signature: Signature) -> Floats:
        """The features and the pattern of each sample."""
        rows = [self._describe(bias, energy) for bias, energy in signature.over(self.tags)]
        return np.array(rows, float)[:, :, : self._width] if rows else np.empty((0, 2, self._width))

    def _describe(self, bias: Floats, energy: Floats) -> Array:
        row = np.zeros((2, self._padded_width), np.float32)
        _describe(bias, energy, row)
        return row


def _learn(features: Floats, labels: Array, seed: int) -> Floats:
    """The matrix that takes features to their main directions under a learned metric."""
    width = features.shape[1]
    if not labels.any():
        return np.zeros((width, 1))
    order = np.random.default_rng(seed).permutation(len(labels))
    learner = OnlineLDML(memory=max(len(labels), 4), scale=False, seed=seed, **LEARNER)
    learner.learn_many(features[order], labels[order])
    learner.publish()
    *axes, origin = learner.transform_many(np.eye(width + 1, width))
    linear: Floats = np.array(axes) - origin
    points = (features - features.mean(axis=0)) @ linear
    count = DIRECTIONS * (1 + labels.max() // 32)
    directions: Floats = np.linalg.eigh(points.T @ points).eigenvectors[:, -count:]
    return linear @ directions


def _relevance(groups: Sequence[Floats], tags: int) -> Floats:
    """Half is the same for all tags, and half follows their parts in the faults' patterns."""
    parts = sum((group[:, 1, :tags].mean(axis=0) for group in groups), np.full(tags, 1e-9))
    relevance: Floats = (1 + parts / parts.mean()) / 2
    return relevance


def _tiles(groups: Sequence[Floats]) -> Array:
    """A line for each chunk of a group's points: their first coordinates, their second, and so on.

    A group's last chunk is filled up with its first points.
    """
    lines = []
    for points in groups:
        filled = np.resize(points, (simd.padded(len(points)), points.shape[1]))
        lines += [chunk.T.ravel() for chunk in np.split(filled, len(filled) // simd.WIDTH)]
    return simd.pad(np.array(lines, ndmin=2), np.float32)


@allocating_kernel
def _name(
    bias: Floats,
    energy: Floats,
    projection: Array,
    tiles: Array,
    patterns: Array,
    strengths: Floats,
    edges: Array,
) -> tuple[bool, tuple[tuple[int, float], ...]]:
    """Tell whether a row is like any of its first label's, and give the three of most weight.

    A label's taught rows lie between two of the `edges`. Its weight is `d^-4` for the distance d
    to its nearest, and is returned as a share: 0 where there are too few labels.
    """
    row = simd.allocate((2, projection.shape[1]), projection)
    point = simd.reserve(len(projection), projection)
    ranking = simd.allocate((CANDIDATES, 2), strengths)
    _describe(bias, energy, row)
    strength = row[1, 2 * len(energy)]
    for axis in range(len(projection)):
        point[axis] = simd.dot(projection[axis], row[0])
    total = 0.0
    end = 0
    for label in range(len(edges) - 1):
        start = end
        end += (edges[label + 1] - edges[label] + simd.WIDTH - 1) // simd.WIDTH
        least = _least_square(tiles[start:end], point)
        weight = 1 / ((least + 1e-12) * (least + 1e-12))
        total += weight
        rank_among(ranking, label, weight)
    ranked = _share(ranking[0], total), _share(ranking[1], total), _share(ranking[2], total)

    first = int(ranking[0, 0])
    for i in range(edges[first], edges[first + 1]):
        comparable = WEAKEST * strengths[i] <= strength <= STRONGEST * strengths[i]
        if comparable and simd.dot(patterns[i], row[1]) >= RESEMBLANCE:
            return True, ranked
    return False, ranked


@inline_kernel
def _least_square(tiles: Array, point: Array) -> float:
    """The squared distance from a point to the nearest in some `_tiles`."""
    least = simd.repeat(math.inf, tiles)
    for tile in range(len(tiles)):
        squares = simd.repeat(0.0, tiles)
        for axis in range(len(point)):
            theirs = simd.load(tiles[tile], axis * simd.WIDTH)
            gaps = simd.add(theirs, simd.repeat(-point[axis], tiles))
            squares = simd.multiply_add(gaps, gaps, squares)
        least = simd.minimum(squares, least)
    return float(simd.least_of(least))


@inline_kernel
def _share(line: Floats, total: float) -> tuple[int, float]:
    return int(line[0]), line[1] / total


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
