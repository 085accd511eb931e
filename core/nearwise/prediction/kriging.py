"""The local fit's mathematics: kriging on a query's nearest rows, mixed with the trend.

Solving (K + ridge I) w = k, where K holds the neighbours' covariances with each other and k those
with the query, gives each neighbour a weight. Unlike a vote, this discounts rows that crowd on one
side of the query, and follows a slope through it.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from nearwise._kernels import simd
from nearwise._kernels.distance import scratch
from nearwise._kernels.jit import allocating_kernel, inline_kernel, kernel
from nearwise._kernels.simd import (
    FARTHEST,
    WIDTH,
    Array,
    allocate,
    load,
    multiply_add,
    repeat,
    store,
    zero_chunk,
)
from nearwise._kernels.state import unpack
from nearwise.memory import Memory, probes
from nearwise.memory.embedding import EDGE, Embedding, embed
from nearwise.memory.probes import ANY_SERIAL, BEFORE, LIMIT, Probes, gap_of, slot_of
from nearwise.memory.slots import COUNT, NONE, UNLABELLED, Slots, stands_for
from nearwise.prediction import covariance
from nearwise.prediction.covariance import padded
from nearwise.prediction.method import SPREAD, VALUE
from nearwise.prediction.nearby import ANY_TIME
from nearwise.prediction.ramps import RAMPED
from nearwise.prediction.scope import Scope
from nearwise.prediction.trend import KernelArrays, Trend, evaluate, extension, soften

# With the two right-hand sides, a row of the system fills whole chunks.
LABEL_NEIGHBORS, NUMBER_NEIGHBORS = 30, 46
LEAST_RIDGE = 0.002  # Below this, float32 could not solve for equal rows.
CARRIED = 0.3  # The error of a step along the trend, as a share of that step.
METRIC_FIT, RANK_FIT = range(2)
KINDS = 2

# Where the neighbours come from: a scan of the rounded points, or the caller, who may also ask
# for standardised Euclidean distances in place of the learned ones.
SCANNED, GIVEN, GIVEN_EUCLIDEAN = range(3)
COARSE = -1  # In place of a winner: the rounded points could not tell which rows are nearest.


class Mix(NamedTuple):
    """Which local fits to make, and how to add them up. A fit with no share is not made.

    Attributes:
        ridges: A row for each kind of fit. The fits are numbered along the rows.
        shares: A row for each set of scores that is wanted. It has the share of the trend at the
            query, that of each fit of the neighbours' targets, and that of each fit of the trend at
            the neighbours, which is taken away. Last comes 1 if the fits of a number are to follow
            the trend outside the range of the rows, and else 0.
    """

    ridges: Array
    shares: Array

    def explained(self) -> Self:
        """Return the mix with a second row, which leaves out the trend's part."""
        shares = np.vstack([self.shares, self.shares])
        shares[1, 0] = 0.0
        shares[1, 1 + self.ridges.size :] = 0.0
        return self._replace(shares=shares)


class Kriged(NamedTuple):
    """What `krige` returns, with a row for each query."""

    neighbors: Array  # Slots, nearest first; NONE where there are too few.
    weights: Array  # Theirs in the first set of scores, if asked for.
    scores: Array  # For each row of the mix: one under each label's code, or a number and spread.
    winners: Array  # The code with the highest of the first scores, or COARSE.

    @classmethod
    def empty(cls, memory: Memory, queries: int, sets: int, weights: bool) -> Self:
        """Return room for the results."""
        size = NUMBER_NEIGHBORS if memory.numbers else LABEL_NEIGHBORS
        return cls(
            np.empty((queries, size), np.int64),
            np.zeros((queries if weights else 0, size)),
            np.zeros((queries, sets, memory.score_count)),
            np.empty(queries, np.int64),
        )

    def put(self, where: Array, part: Self) -> None:
        """Write the results of some of the queries."""
        for ours, theirs in zip(self, part, strict=True):
            if len(theirs):
                ours[where] = theirs


def krige(
    scope: Scope,
    trend: Trend,
    mix: Mix,
    queries: Array,
    weights: bool = False,
    *,
    exact: bool = False,
    before: Array = ANY_TIME,
) -> Kriged:
    """Answer queries from their nearest rows: by the rounded points, unless `exact`.

    With `before`, each query sees only the rows with a lower serial than its own entry there.
    """
    engine = scope.engine
    out = Kriged.empty(engine.memory, len(queries), len(mix.shares), weights)
    source = SCANNED
    if exact:
        source = GIVEN_EUCLIDEAN if scope.euclidean else GIVEN
        out.neighbors[:] = scope.nearest(queries, out.neighbors.shape[1])[0]
    fitted = trend.arrays(engine.memory)
    _fit(engine.state(), scope.allowed, before, source, queries, *mix, *fitted, *out)
    return out


class OneByOne:
    """Kriges one query at a time, and keeps the arguments that seldom change between them."""

    _kept: tuple[KernelArrays | None, Mix | None, tuple[Array, ...]] = None, None, ()

    def krige(self, scope: Scope, trend: Trend, mix: Mix, query: Array) -> tuple[int, float, float]:
        """Return only the winner, the number and its spread."""
        engine = scope.engine
        fitted = trend.arrays(engine.memory)  # New arrays whenever the labels' codes change.
        kept_fitted, kept_mix, rest = self._kept
        if fitted is not kept_fitted or mix is not kept_mix:
            rest = *mix, *fitted, *Kriged.empty(engine.memory, 0, 1, False)
            self._kept = fitted, mix, rest
        return _fit(engine.state(), scope.allowed, ANY_TIME, SCANNED, query[None], *rest)


@kernel
def _fit(*arguments: Any) -> tuple[int, float, float]:
    """Call `_fit_queries`. Passed on by a kernel that makes no array, they need no counting."""
    return _fit_queries(*arguments)


@allocating_kernel
def _fit_queries(  # noqa: C901
    packed: Array,
    allowed: Array,
    before: Array,
    source: int,
    queries: Array,
    ridges: Array,
    shares: Array,
    table: Array,
    coefficients: Array,
    intercepts: Array,
    codes: Array,
    neighbors: Array,
    weights: Array,
    scores: Array,
    winners: Array,
) -> tuple[int, float, float]:
    """Fill a `Kriged` from the labelled rows that are `allowed`. A part with no rows is left out.

    Returns the last query's winner and its first two scores, which are a number and its spread.
    """
    state = unpack(packed)
    embedding = state.embedding
    slots = state.slots
    metric = embedding.metric
    size = neighbors.shape[1]
    count = scores.shape[2]
    tried = ridges.shape[1]
    fits = KINDS * tried
    width = padded(size + 2)
    euclidean = source == GIVEN_EUCLIDEAN
    rounded = source == SCANNED and metric.residual == 0.0

    room = scratch(metric)
    coordinates = room[1]
    point = allocate(embedding.points.shape[1], embedding.points)
    found = allocate(size, neighbors)
    probe = probes.prepare(state.index, slots, True, allowed[:0], allowed, 1, size)
    marks = simd.reserve(probe.stored // 64 + 1, found)
    singles = allocate((2 * width + RAMPED + 3) * width, coordinates)
    gaps, singles = _split(singles, width)
    covariances, singles = _split(singles, width * width)
    system, singles = _split(singles, width * width)
    best, ranks = _split(singles, width)
    offsets = best
    if not rounded:
        offsets = allocate((size + 1) * covariance.offset_width(embedding, euclidean), coordinates)
    doubles = allocate(
        coefficients.shape[1] + (fits + 4) * (size + 1) + len(intercepts) + 2 * count + 2, scores
    )
    terms, doubles = _split(doubles, coefficients.shape[1])
    solved, doubles = _split(doubles, fits * size)  # Each fit's weights,
    variances, doubles = _split(doubles, fits)  # and its variance.
    masses, doubles = _split(doubles, size)  # How many rows each neighbour stands for.
    mixed, doubles = _split(doubles, size)
    trend_there, doubles = _split(doubles, size)  # At each neighbour,
    trend_here, doubles = _split(doubles, len(intercepts))  # and at the query.
    steps, doubles = _split(doubles, size)  # To the query from each, outside the range.
    tied, last_answer = _split(doubles, count)

    winner = UNLABELLED
    for i in range(len(queries)):
        query = queries[i]
        embed(metric, query, coordinates, point, room)
        latest = before[i] if len(before) else ANY_SERIAL
        probes.aim(probe, 0, point, size, 0, FARTHEST, latest)
        rows = neighbors[i] if len(neighbors) else found
        untied = source == SCANNED and _select(probe, embedding.points, rows, gaps)
        n = _found(rows)
        winner = UNLABELLED
        if n:
            rows = rows[:n]
            _average_ties(slots, embedding, probe, marks, rows[n - 1], untied, tied)
            agreed = _agree(slots, rows, tied)  # Then any weights give the same scores.
            for j in range(n):
                masses[j] = stands_for(slots, rows[j])
            for kind in range(0 if agreed and len(weights) == 0 else KINDS):
                if not _has_share(shares, 1 + kind * tried, tried):
                    continue
                if kind == RANK_FIT and table.shape[1]:
                    covariance.covary_ranks(
                        table, slots.raw, query, rows, terms, ranks, covariances
                    )
                else:
                    if rounded:
                        covariance.read_gaps(embedding.points, gaps, rows, covariances)
                    else:
                        covariance.measure(
                            embedding,
                            slots.raw,
                            query,
                            coordinates,
                            rows,
                            euclidean,
                            offsets,
                            covariances,
                        )
                    covariance.covary(covariances, n)
                for j in range(tried):
                    fit = kind * tried + j
                    ridge = ridges[kind, j]
                    variances[fit] = _solve(slots, rows, masses, covariances, ridge, system, best)
                    _weigh(masses, best, solved[fit * size : fit * size + n])

            if len(intercepts) and _has_share(shares, 0, 1):
                for j in range(n if _has_share(shares, 1 + fits, fits) else 0):
                    there = trend_there[j : j + 1]
                    evaluate(table, coefficients, intercepts, slots.raw[rows[j]], terms, there)
                evaluate(table, coefficients, intercepts, query, terms, trend_here)
                if len(slots.target) == 0:
                    soften(trend_here)
            extended = len(intercepts) > 0 and len(slots.target) > 0
            outside = extension(table, coefficients[0], query, terms) if extended else 0.0
            for j in range(n):
                row = slots.raw[rows[j]]
                steps[j] = (
                    outside - extension(table, coefficients[0], row, terms) if outside else 0.0
                )

            for j in range(len(shares) - 1, -1, -1):
                answer = scores[i, j] if len(scores) else last_answer[:count]
                own = weights[i] if len(weights) else mixed
                local = _mix(shares[j, 1 : 1 + fits], solved, own)
                if agreed:
                    answer[slots.label[rows[0]]] = local
                else:
                    _score(slots, embedding, rows, own, tied, answer)
                if len(slots.target):
                    there = trend_there[:n]
                    _add_number(shares[j], solved, variances, trend_here, there, steps, answer)
                elif shares[j, 0]:
                    _add_labels(slots, codes, shares[j, 0], local, trend_here, answer)
            answer = scores[i, 0] if len(scores) else last_answer[:count]
            winner = _winner(slots.label, rows, answer, len(slots.target))
            if source == SCANNED and _is_coarse(point, gaps[n - 1], len(metric.factor)):
                winner = COARSE
        if len(winners):
            winners[i] = winner
    return winner, last_answer[VALUE], last_answer[SPREAD]


@allocating_kernel
def _split(room: Array, count: int) -> tuple[Array, Array]:
    return room[:count], room[count:]


@kernel
def _has_share(shares: Array, start: int, count: int) -> bool:
    """Tell whether any row has a share in some of the columns."""
    total = 0.0
    for i in range(len(shares)):
        for j in range(start, start + count):
            total += shares[i, j]
    return total > 0.0


@kernel
def _mix(shares: Array, solved: Array, out: Array) -> float:
    """Write the neighbours' weights under a mix of the fits, and return the sum of its shares."""
    size = len(out)
    total = 0.0
    for i in range(size):
        out[i] = 0.0
    for fit in range(len(shares)):
        total += shares[fit]
        for i in range(size if shares[fit] else 0):
            out[i] += shares[fit] * solved[fit * size + i]
    return total


@kernel
def _add_number(
    shares: Array,
    solved: Array,
    variances: Array,
    here: Array,
    there: Array,
    steps: Array,
    answer: Array,
) -> None:
    """Add the trend's part to a number, and write its spread.

    That grows with how far the trend carries the answer from what it gives among the neighbours.
    """
    fits = len(variances)
    size = len(solved) // fits
    value = here[0] if len(here) else 0.0
    variance = 0.0
    total = 1e-300
    answer[VALUE] += shares[0] * value
    for fit in range(fits):
        share = shares[1 + fit]
        of_residuals = shares[1 + fits + fit]
        around = 0.0
        step = 0.0
        for i in range(len(there) if share else 0):
            around += solved[fit * size + i] * there[i]
            step += solved[fit * size + i] * steps[i] * shares[-1]
        answer[VALUE] += (share - of_residuals) * step - of_residuals * around
        carried = CARRIED * (value - around if of_residuals else step)
        variance += share * (variances[fit] + carried * carried) if share else 0.0
        total += share
    answer[SPREAD] = math.sqrt(variance / total)


@kernel
def _add_labels(
    slots: Slots, codes: Array, share: float, local: float, trend: Array, scores: Array
) -> None:
    """Add the trend's probabilities to scores that add up to `local`.

    A label that is newer than the trend gets as much of the trend's share as of the local one.
    """
    known = 0.0
    for i in range(len(codes)):
        known += scores[codes[i]] if codes[i] != NONE else 0.0
    if local - known > 1e-6 * local:
        growth = 1.0 + share / local
        for code in range(len(scores)):
            scores[code] *= growth
        for code in codes:
            if code != NONE:
                scores[code] /= growth
        share *= known / local
    for i in range(len(codes)):
        if codes[i] != NONE and slots.groups[codes[i], COUNT]:
            scores[codes[i]] += share * trend[i]


@kernel
def _select(probe: Probes, points: Array, rows: Array, gaps: Array) -> bool:
    """Write the nearest slots by their gaps, and those, and prefetch them. Older rows win ties.

    Returns whether the last of them is the only row with its gap.
    """
    size = len(rows)
    serial = probe.serial
    probes.run(probe, 0, 1)
    count = probes.extend(probe, 0, -1, probe.terms[0, LIMIT], 0)
    for j in range(size):
        rows[j] = NONE
    n = 0
    for key in probe.found[:count]:
        slot = slot_of(key)
        gap = np.float32(gap_of(key))
        place = n
        simd.prefetch_row(points[slot])
        simd.prefetch(probe.label, slot)
        while place and (
            gap < gaps[place - 1]
            or (gap == gaps[place - 1] and serial[slot] < serial[rows[place - 1]])
        ):
            if place < size:
                rows[place], gaps[place] = rows[place - 1], gaps[place - 1]
            place -= 1
        if place < size:
            rows[place], gaps[place] = slot, gap
        n += n < size
    return bool(1 < n == count and gaps[n - 2] < gaps[n - 1])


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
def _agree(slots: Slots, rows: Array, tied: Array) -> bool:
    """Tell whether the neighbours, and all rows tied with the last, have one label."""
    code = slots.label[rows[0]]
    others = len(slots.target)
    for slot in rows:
        others += slots.label[slot] != code
    return bool(others == 0 and tied[code] == 1.0)


@kernel
def _solve(
    slots: Slots,
    rows: Array,
    masses: Array,
    covariances: Array,
    ridge: float,
    system: Array,
    weights: Array,
) -> float:
    """Write w by Gaussian elimination, and return the variance of a number at the query.

    A row that stands for several has that much less noise. The variance is that of a Gaussian
    process whose scale best fits the neighbours' targets.
    """
    n = len(rows)
    width = padded(n + 2)
    fewest = np.inf
    mean = 0.0
    scale = 1e-300
    for i in range(n):
        fewest = min(fewest, masses[i])
        mean += slots.target[rows[i]] / n if len(slots.target) else 0.0
    for slot in rows[: n if len(slots.target) else 0]:
        scale = max(scale, abs(slots.target[slot] - mean))
    simd.copy(covariances[: n * width], system)
    for i in range(n):
        system[i * width + i] += max(LEAST_RIDGE, ridge * fewest / masses[i])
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
def _weigh(masses: Array, solved: Array, weights: Array) -> None:
    """Make the weights add up to 1, by giving the rest to the neighbours' mean."""
    rest = 1.0
    total = 0.0
    for i in range(len(weights)):
        rest -= solved[i]
        total += masses[i]
    for i in range(len(weights)):
        weights[i] = solved[i] + rest * masses[i] / total


@kernel
def _average_ties(
    slots: Slots,
    embedding: Embedding,
    probe: Probes,
    marks: Array,
    last: int,
    untied: bool,
    out: Array,
) -> None:
    """Write the mean scores of all rows that equal the last neighbour, however many they are.

    They are added in the order of their slots, which `marks` has a bit for, since the order in
    which the index finds them does not survive a snapshot.
    """
    for code in range(len(out)):
        out[code] = 0.0
    probes.aim(probe, 0, embedding.points[last], 0, 0, 0, probe.terms[0, BEFORE])
    count = 1 if untied else probes.extend(probe, 0, -1, 0, 0)
    if count == 1:
        _add(slots, last, 1.0, out)
        return
    for word in range(len(marks)):
        marks[word] = 0
    for key in probe.found[:count]:
        marks[slot_of(key) // 64] |= 1 << slot_of(key) % 64
    total = 0.0
    for word in range(len(marks)):
        bits = marks[word]
        while bits:
            slot = 64 * word + simd.first_bit(bits)
            bits &= bits - 1
            if _are_equal(embedding, slot, last):
                _add(slots, slot, stands_for(slots, slot), out)
                total += stands_for(slots, slot)
    for code in range(len(out)):
        out[code] /= total


@kernel
def _score(
    slots: Slots, embedding: Embedding, rows: Array, weights: Array, tied: Array, scores: Array
) -> None:
    """Add up the weights. Those of the last neighbour and its equals go to the `tied` scores."""
    pooled = 0.0
    for i in range(len(rows)):
        if _are_equal(embedding, rows[i], rows[len(rows) - 1]):
            pooled += weights[i]
        else:
            _add(slots, rows[i], weights[i], scores)
    for code in range(len(scores)):
        scores[code] += pooled * tied[code]


@inline_kernel
def _are_equal(embedding: Embedding, a: int, b: int) -> bool:
    if simd.squared_gap(embedding.points[a], embedding.points[b]):  # These are in the cache.
        return False
    return simd.squared_difference(embedding.coordinates[a], embedding.coordinates[b]) == 0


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
