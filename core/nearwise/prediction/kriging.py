"""The local fit's mathematics: kriging on a query's nearest rows.

With d a distance, and h 1.5 times the neighbours' mean distance from the query, two rows have the
covariance 1 + 1 / (1 + (d/h)^2). Solving (K + ridge I) w = k, where K holds the neighbours'
covariances with each other and k those with the query, gives each neighbour a weight. Unlike a
vote, this discounts rows that crowd on one side of the query, and follows a slope through it.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from nearwise._kernels import simd
from nearwise._kernels.distance import scratch, standardize
from nearwise._kernels.jit import allocating_kernel, inline_kernel, kernel
from nearwise._kernels.simd import (
    TILE,
    WIDTH,
    Array,
    allocate,
    load,
    multiply_add,
    repeat,
    reserve,
    store,
    zero_chunk,
)
from nearwise._kernels.state import unpack
from nearwise.learners.engine import Engine
from nearwise.memory import Memory, search
from nearwise.memory.embedding import EDGE, GRID, Embedding, embed
from nearwise.memory.slots import (
    LABELLED,
    NEXT_SERIAL,
    NONE,
    STORED,
    UNLABELLED,
    Slots,
    stands_for,
)
from nearwise.prediction.method import NO_WEIGHTS, SPREAD, VALUE

# With the two right-hand sides, a row of the system fills whole chunks.
LABEL_NEIGHBORS, NUMBER_NEIGHBORS = 30, 46
BANDWIDTH = 1.5
LEAST_RIDGE = 0.002  # Below this, float32 could not solve for equal rows.

# Where the neighbours come from: a scan of the rounded points, or the caller, who may also ask
# for standardised Euclidean distances in place of the learned ones.
SCANNED, GIVEN, GIVEN_EUCLIDEAN = range(3)
COARSE = -1  # In place of a winner: the rounded points could not tell which rows are nearest.


class Kriged(NamedTuple):
    """What `fit` writes, with a row for each query."""

    neighbors: Array  # Slots, nearest first; NONE where there are too few.
    weights: Array  # The neighbours', under the last ridge, if asked for. They add up to 1.
    scores: Array  # For each ridge: the sum of the weights under each label's code, or a number's.
    winners: Array  # The code with the highest score under the last ridge, or COARSE.

    @classmethod
    def empty(cls, queries: int, size: int, ridges: int, scores: int, weights: bool) -> "Kriged":
        """Return room for the results."""
        parts = (
            np.empty((queries, size), np.int64),
            np.empty((queries, size)) if weights else NO_WEIGHTS,
            np.zeros((queries, ridges, scores)),
            np.empty(queries, np.int64),
        )
        return tuple.__new__(cls, parts)


@functools.lru_cache(64)
def shapes(size: int, scores: int) -> Kriged:
    """Return room for no rows, for one query of which only the returned values are wanted."""
    return Kriged.empty(0, size, 1, scores, False)


def size_for(memory: Memory) -> int:
    """Return how many neighbours a fit takes."""
    return NUMBER_NEIGHBORS if memory.numbers else LABEL_NEIGHBORS


def krige(
    engine: Engine,
    queries: Array,
    allowed: Array,
    ridges: Array,
    size: int = 0,
    weights: bool = False,
    source: int = SCANNED,
    found: Array | None = None,
) -> Kriged:
    """Make local fits on `size` neighbours, which are `found` unless they are scanned for."""
    size = size or size_for(engine.memory)
    out = Kriged.empty(len(queries), size, len(ridges), engine.memory.score_count, weights)
    if found is not None:
        out.neighbors[:] = found
    fit(engine.state(), allowed, source, queries, ridges, *out)
    return out


@allocating_kernel
def fit(  # noqa: C901
    packed: Array,
    allowed: Array,
    source: int,
    queries: Array,
    ridges: Array,
    neighbors: Array,
    weights: Array,
    scores: Array,
    winners: Array,
) -> tuple[int, float, float]:
    """Fill a `Kriged` from the labelled rows that are `allowed`. A part with no rows is left out.

    Returns the last query's winner and its first two scores, which are a number and its spread.
    """
    state = unpack(packed)
    embedding, slots, size = state.embedding, state.slots, neighbors.shape[1]
    metric, stored, width = embedding.metric, slots.sizes[STORED], _padded(size + 2)
    room, like = scratch(metric), embedding.coordinates
    coordinates, point = room[1], allocate(embedding.points.shape[1], embedding.points)
    rounded, count = source == SCANNED and metric.residual == 0.0, scores.shape[2]
    rest = reserve((2 * width + 2) * width + stored + -stored % TILE, like)
    covariances, rest = rest[: width * width], rest[width * width :]
    system, rest = rest[: width * width], rest[width * width :]
    best, gaps = rest[: 2 * width], rest[2 * width :]
    offsets = best if rounded else allocate((size + 1) * _offset_width(embedding, source), like)
    spare, found = allocate(size + 2 * count + 2, scores), allocate(size, neighbors)
    tied, answer = spare[size : size + count], spare[size + count : size + 2 * count]
    for i in range(len(covariances)):
        covariances[i] = 0.0
    winner = UNLABELLED
    for i in range(len(queries)):
        embed(metric, queries[i], coordinates, point, room)
        search.scan(embedding.tiles, stored, allowed, point, gaps, slots.sizes[NEXT_SERIAL] + i)
        for slot in range(stored if slots.sizes[LABELLED] < stored else 0):
            gaps[slot] = gaps[slot] if slots.label[slot] != UNLABELLED else np.float32(np.nan)
        rows = neighbors[i] if len(neighbors) else found
        untied = source == SCANNED and _select(gaps, slots, embedding.points, rows, best)
        n, winner = _found(rows), UNLABELLED
        if n:
            rows, own = rows[:n], weights[i] if len(weights) else spare[:size]
            _average_ties(slots, embedding, gaps, rows[n - 1], untied, tied)
            agreed = len(weights) == 0 and _agree(slots, rows, tied)  # Then any weights will do.
            if not agreed:
                if rounded:
                    _read_gaps(embedding.points, gaps, rows, covariances)
                else:
                    raw, query = slots.raw, queries[i]
                    _measure(embedding, raw, query, coordinates, rows, source, offsets, covariances)
                _covary(covariances, n)
            for j in range(len(ridges)):
                answer = scores[i, j] if len(scores) else answer
                if agreed:
                    answer[slots.label[rows[0]]] = 1.0
                    continue
                variance = _solve(slots, rows, covariances, ridges[j], system, best)
                _weigh(slots, rows, best, own)
                _score(slots, embedding, gaps, rows, own, tied, answer)
                if len(slots.target):
                    answer[SPREAD] = math.sqrt(variance)
            winner = _winner(slots.label, rows, answer, len(slots.target))
            if source == SCANNED and _is_coarse(point, gaps[rows[n - 1]], len(metric.factor)):
                winner = COARSE
        if len(winners):
            winners[i] = winner
    return winner, spare[size + count + VALUE], spare[size + count + SPREAD]


@inline_kernel
def _padded(count: int) -> int:
    return count + -count % WIDTH


@kernel
def _select(gaps: Array, slots: Slots, points: Array, rows: Array, best: Array) -> bool:
    """Write the slots with the smallest gaps, in order, and prefetch them. Older rows win ties.

    Returns whether the last of them is the only row with its gap.
    """
    size, n, runner_up, serial = len(rows), 0, np.float32(np.inf), slots.serial
    limit = simd.bound_least(gaps, size, best)
    for j in range(size):
        rows[j] = NONE
    slot = simd.find_at_most(gaps, 0, limit)
    while slot < len(gaps):
        gap, place = gaps[slot], n
        simd.prefetch_row(points[slot])
        simd.prefetch(slots.label, slot)
        if n == size:
            runner_up = limit
        while place and (
            gap < best[place - 1]
            or (gap == best[place - 1] and serial[slot] < serial[rows[place - 1]])
        ):
            if place < size:
                rows[place], best[place] = rows[place - 1], best[place - 1]
            place -= 1
        if place < size:
            rows[place], best[place] = slot, gap
        n += n < size
        limit = best[size - 1] if n == size else limit
        slot = simd.find_at_most(gaps, slot + 1, limit)
    return bool(n > 1 and best[n - 2] < best[n - 1] < runner_up)


@inline_kernel
def _found(rows: Array) -> int:
    n = 0
    while n < len(rows) and rows[n] != NONE:
        n += 1
    return n


@inline_kernel
def _is_coarse(point: Array, gap: float, rank: int) -> bool:
    """Tell whether the neighbours reach the edge of the grid, or lie within a few of its steps."""
    reach = 0
    for value in point:
        reach = max(reach, abs(value))
    return reach + math.sqrt(gap) >= EDGE or gap < 16.0 * rank


@inline_kernel
def _offset_width(embedding: Embedding, source: int) -> int:
    """Return the room for a row's image, coordinates and, if needed, standardised values."""
    metric = embedding.metric
    plain = source == GIVEN_EUCLIDEAN or (len(metric.basis) > 0 and metric.residual > 0.0)
    return int(2 * metric.factor.shape[1] + plain * _padded(max(1, len(metric.mean))))


@inline_kernel
def _agree(slots: Slots, rows: Array, tied: Array) -> bool:
    """Tell whether the neighbours, and all rows tied with the last, have one label."""
    code, others = slots.label[rows[0]], len(slots.target)
    for slot in rows:
        others += slots.label[slot] != code
    return bool(others == 0 and tied[code] == 1.0)


@kernel
def _read_gaps(points: Array, gaps: Array, rows: Array, out: Array) -> None:
    """Do `_measure` on the rounded points, which is several times quicker."""
    n, width = len(rows), _padded(len(rows) + 2)
    for i in range(n):
        point = points[rows[i]]
        for j in range(i + 1, n):
            out[i * width + j] = simd.squared_gap(point, points[rows[j]])
        out[i * width + n] = gaps[rows[i]]


@kernel
def _measure(
    embedding: Embedding,
    raw: Array,
    query: Array,
    coordinates: Array,
    rows: Array,
    source: int,
    offsets: Array,
    out: Array,
) -> None:
    """Write the upper triangle of the squared distances among n rows and the query, as row n."""
    metric, n, span = embedding.metric, len(rows), _offset_width(embedding, source)
    rank, width = metric.factor.shape[1], _padded(n + 2)
    for i in range(n + 1):
        own = offsets[i * span : (i + 1) * span]
        position = embedding.coordinates[rows[i]] if i < n else coordinates
        for j in range(rank):
            own[rank + j] = position[j] - coordinates[j]
        simd.multiply(own[rank : 2 * rank], metric.factor, own[:rank], lower=True)
        if span > 2 * rank:
            standardize(metric, raw[rows[i]] if i < n else query, own[2 * rank :])
    for i in range(n):
        a = offsets[i * span : (i + 1) * span]
        for j in range(i + 1, n + 1):
            b = offsets[j * span : (j + 1) * span]
            squared = simd.squared_difference(a[:rank], b[:rank])
            if span > 2 * rank:
                plain = simd.squared_difference(a[2 * rank :], b[2 * rank :])
                inside = simd.squared_difference(a[rank : 2 * rank], b[rank : 2 * rank])
                squared += metric.residual * GRID * GRID * max(0.0, plain - inside)
                squared = plain if source == GIVEN_EUCLIDEAN else squared
            out[i * width + j] = min(squared, 1e36)


@kernel
def _covary(out: Array, n: int) -> None:
    """Turn squared distances into covariances, in place."""
    width, reach = _padded(n + 2), 0.0
    for i in range(n):
        reach += math.sqrt(out[i * width + n])
        out[i * width + i] = 0.0
    bandwidth = np.float32(max((BANDWIDTH * reach / n) ** 2, 1e-30))
    for i in range(n * width):
        out[i] = np.float32(1.0) + bandwidth / (bandwidth + out[i])


@kernel
def _solve(
    slots: Slots, rows: Array, covariances: Array, ridge: float, system: Array, weights: Array
) -> float:
    """Write w by Gaussian elimination, and return the variance of a number at the query.

    A row that stands for several has that much less noise. The variance is that of a Gaussian
    process whose scale best fits the neighbours' targets.
    """
    n, width = len(rows), _padded(len(rows) + 2)
    fewest, mean, scale = np.inf, 0.0, 1e-300
    for slot in rows:
        fewest = min(fewest, stands_for(slots, slot))
        mean += slots.target[slot] / n if len(slots.target) else 0.0
    for slot in rows[: n if len(slots.target) else 0]:
        scale = max(scale, abs(slots.target[slot] - mean))
    simd.copy(covariances[: n * width], system)
    for i in range(n):
        system[i * width + i] += max(LEAST_RIDGE, ridge * fewest / stands_for(slots, rows[i]))
        target = (slots.target[rows[i]] - mean) / scale if len(slots.target) else 0.0
        system[i * width + n + 1] = target
    explained = energy = 0.0
    for i in range(n):
        row = system[i * width : (i + 1) * width]
        inverse = np.float32(1.0) / row[i]
        explained += row[n] * row[n] * inverse
        energy += row[n + 1] * row[n + 1] * inverse
        for chunk in range((i + 1) // WIDTH, width // WIDTH):  # Only the upper triangle is read.
            start = chunk * WIDTH
            pivots = multiply_add(repeat(-inverse, row), load(row, start), zero_chunk())
            for j in range(i + 1, min(n, start + WIDTH)):
                below = load(system, j * width + start)
                store(system, j * width + start, multiply_add(repeat(row[j], row), pivots, below))
    for i in range(n - 1, -1, -1):
        row = system[i * width : (i + 1) * width]
        rest = row[n]
        for j in range(i + 1, n):
            rest -= row[j] * weights[j]
        weights[i] = rest / row[i]
    return float(scale * scale * energy / max(1, n - 1) * max(ridge, 2.0 + ridge - explained))


@inline_kernel
def _weigh(slots: Slots, rows: Array, solved: Array, weights: Array) -> None:
    """Make the weights add up to 1, by giving the rest to the neighbours' mean."""
    rest, total = 1.0, 0.0
    for i in range(len(rows)):
        rest -= solved[i]
        total += stands_for(slots, rows[i])
    for i in range(len(rows)):
        weights[i] = solved[i] + rest * stands_for(slots, rows[i]) / total


@kernel
def _average_ties(
    slots: Slots, embedding: Embedding, gaps: Array, last: int, untied: bool, out: Array
) -> None:
    """Write the mean scores of all rows that equal the last neighbour, however many they are."""
    for code in range(len(out)):
        out[code] = 0.0
    if untied:
        _add(slots, last, 1.0, out)
        return
    slot, total = simd.find_at_most(gaps, 0, gaps[last]), 0.0
    while slot < len(gaps):
        if _are_equal(embedding, gaps, slot, last):
            _add(slots, slot, stands_for(slots, slot), out)
            total += stands_for(slots, slot)
        slot = simd.find_at_most(gaps, slot + 1, gaps[last])
    for code in range(len(out)):
        out[code] /= total


@kernel
def _score(
    slots: Slots,
    embedding: Embedding,
    gaps: Array,
    rows: Array,
    weights: Array,
    tied: Array,
    scores: Array,
) -> None:
    """Add up the weights. Those of the last neighbour and its equals go to the `tied` scores."""
    pooled = 0.0
    for i in range(len(rows)):
        if _are_equal(embedding, gaps, rows[i], rows[len(rows) - 1]):
            pooled += weights[i]
        else:
            _add(slots, rows[i], weights[i], scores)
    for code in range(len(scores)):
        scores[code] += pooled * tied[code]


@inline_kernel
def _are_equal(embedding: Embedding, gaps: Array, a: int, b: int) -> bool:
    coordinates = embedding.coordinates
    return bool(gaps[a] == gaps[b] and simd.squared_difference(coordinates[a], coordinates[b]) == 0)


@inline_kernel
def _add(slots: Slots, slot: int, weight: float, scores: Array) -> None:
    if len(slots.target):
        scores[VALUE] += weight * slots.target[slot]
    else:
        scores[slots.label[slot]] += weight


@inline_kernel
def _winner(label: Array, rows: Array, scores: Array, numbers: int) -> int:
    """Return the code with the highest score. The nearer row's wins a tie."""
    winner: Any = np.int64(label[rows[0]])
    for i in range(0 if numbers else len(rows) + len(scores)):
        code = label[rows[i]] if i < len(rows) else i - len(rows)
        if scores[code] > scores[winner] + 1e-9:
            winner = code
    return int(winner)
