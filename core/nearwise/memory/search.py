"""Exact nearest neighbours: take lower bounds from the rounded points, then measure a few rows.

A row's *gap* is its squared distance from the query on the grid of rounded points. But for a known
error it is never above the true one, so a row with a large gap need not be measured.
"""

import math
from typing import NamedTuple

import numpy as np

from nearwise._kernels import simd
from nearwise._kernels.distance import (
    MetricArrays,
    Rooms,
    plain_distance,
    scratch,
    squared_distances,
    standardize,
)
from nearwise._kernels.jit import allocating_kernel, inline_kernel, kernel
from nearwise._kernels.simd import FARTHEST, WIDTH, Array, allocate, reserve
from nearwise._kernels.state import unpack
from nearwise.memory import probes
from nearwise.memory.embedding import EDGE, GRID, PLAIN_GRID, Embedding, embed
from nearwise.memory.index import SLOT_BITS
from nearwise.memory.probes import ANY_SERIAL, LIMIT, RANKED, SLACK, Probes, gap_of, slot_of
from nearwise.memory.slots import NONE

ROUNDING = 1e-5  # A generous bound on the relative error of a float32 sum.
EVERY_SLOT = np.empty(0, bool)  # As `allowed` or `wanted`, it filters nothing out.
BATCH = 32  # Queries that pass over the index together.
RIVALS = 2  # On noise, so many other rows for each of the nearest are within rounding of them.
MOST_RIVALS = 1024


class Query(NamedTuple):
    """A query in each of the forms in which rows are stored."""

    raw: Array
    coordinates: Array
    plain: Array


class Ruler(NamedTuple):
    """What measuring needs. Rows are measured three at a time."""

    metric: MetricArrays
    raw: Array
    rooms: Rooms
    slots: Array
    squares: Array


class Ranking(NamedTuple):
    """The nearest rows so far, in order. Older rows win ties."""

    slots: Array
    squares: Array
    serial: Array  # By slot.


@allocating_kernel
def nearest(
    packed: Array,
    wanted: Array,
    allowed: Array,
    radius: float,
    queries: Array,
    found: Array,
    distances: Array,
) -> None:
    """Write the slots and distances of each query's nearest rows; older rows win ties.

    A row counts if its label's code is `wanted`, its slot is `allowed`, and it is within the
    radius. When too few rows do, the other distances are infinite.
    """
    state = unpack(packed)
    embedding = state.embedding
    slots = state.slots
    k = found.shape[1]
    size = min(BATCH, len(queries))
    ranked = k + min(RIVALS * k, MOST_RIVALS)
    batch = probes.prepare(state.index, slots, False, wanted, allowed, size, ranked)
    shortlist = reserve(k + -k % WIDTH, found)
    rooms = scratch(state.metric), scratch(state.metric), scratch(state.metric)
    ruler = Ruler(state.metric, slots.raw, rooms, reserve(3, found), reserve(3, distances))
    coarse = scratch(embedding.metric)
    point = allocate(embedding.points.shape[1], embedding.points)
    coordinates = allocate((size, len(coarse[1])), coarse[1])
    plain = allocate((size, embedding.plain.shape[1]), point)
    errors = reserve(size, distances)
    beyond = (radius * (1.0 + ROUNDING)) ** 2 + 1e-300
    start = 0
    while start < len(queries):
        size = min(size, len(queries) - start)
        for i in range(size):
            embed(embedding.metric, queries[start + i], coordinates[i], point, coarse)
            if plain.shape[1]:
                simd.round_to_grid(coarse[0], PLAIN_GRID, EDGE, plain[i])
            errors[i] = _grid_error(embedding.metric.factor, coordinates[i])
            slack = int(min(2.0 * errors[i] + 1.0, 4.0 * EDGE))
            probes.aim(batch, i, point, k, slack, _reach(beyond, errors[i]), ANY_SERIAL)
        probes.run(batch, 0, size)
        for i in range(size):
            query = Query(queries[start + i], coordinates[i], plain[i])
            best = Ranking(found[start + i], distances[start + i], slots.serial)
            error = errors[i]
            widest = _reach(beyond, error)
            listed, count = _shortlist(batch, i, widest, embedding, slots.raw, query, shortlist)
            for j in range(k):
                best.slots[j] = NONE
                best.squares[j] = beyond
            _measure(ruler, query.raw, shortlist[: min(k, count)], NONE, error, best)
            reach = _reach(best.squares[-1], error)
            if reach > listed:  # The bounds were loose, as they are beyond the edge of the grid.
                count = probes.extend(batch, i, listed, reach, count)
            _measure(ruler, query.raw, batch.found[:count], shortlist[k - 1], error, best)
            for j in range(k):
                distance = math.sqrt(best.squares[j])
                best.squares[j] = distance if distance <= radius else np.inf
        start += size


@kernel
def _shortlist(
    batch: Probes, i: int, widest: int, embedding: Embedding, raw: Array, query: Query, out: Array
) -> tuple[int, int]:
    """List the rows that may be nearest, and rank their lower bounds in `out`.

    Returns the gap up to which all rows are listed, and how many they are. A residual is added to
    the bounds, which raises them, so that a wider band of gaps has to be listed.
    """
    keys = batch.found
    last = batch.terms[i, RANKED] - 1
    band = batch.terms[i, LIMIT]
    bar = widest  # What a row's bound must be within.
    listed = -1
    count = 0
    probes.clear(out)
    while listed < band:
        first = count
        count = probes.extend(batch, i, listed, band, count)
        for j in range(first, count):
            if len(query.plain) and gap_of(keys[j]) <= bar:
                simd.prefetch_row(embedding.plain[slot_of(keys[min(j + 1, count - 1)])])
                keys[j] = _with_residual(embedding, raw, query, keys[j], bar)
            if keys[j] < out[last]:
                simd.prefetch(raw[slot_of(keys[j])], 0)
                probes.enter(out, keys[j])
                bar = min(bar, probes.widened(gap_of(out[last]), batch.terms[i, SLACK]))
        listed = band
        band = bar
    return listed, count


@kernel
def _measure(
    ruler: Ruler, query: Array, keys: Array, after: int, error: float, best: Ranking
) -> None:
    """Rank by their true squared distances the rows that may be nearest, of those after a key."""
    count = 0
    for j in range(len(keys)):
        if keys[j] > after and gap_of(keys[j]) <= _reach(best.squares[-1], error):
            ruler.slots[count] = slot_of(keys[j])
            count += 1
        if count == len(ruler.slots) or j == len(keys) - 1:
            chosen = ruler.slots[:count]
            squared_distances(ruler.metric, query, ruler.raw, chosen, ruler.rooms, ruler.squares)
            places = j + 1 if after == NONE else len(best.slots)  # The others are still empty.
            for i in range(count):
                _offer(best, places, chosen[i], ruler.squares[i])
            count = 0


@allocating_kernel
def plain_distances(
    metric: MetricArrays, embedding: Embedding, raw: Array, query: Array, label: Array
) -> Array:
    """Return squared standardised Euclidean distances to the labelled rows; others are at inf."""
    squares, coordinates = allocate(len(label), raw), scratch(embedding.metric)[1]
    if len(metric.basis) == 0:
        standardize(metric, query, coordinates)
    for slot in range(len(label)):
        if not label[slot]:
            squares[slot] = np.inf
        elif len(metric.basis):
            squares[slot] = plain_distance(metric, query, raw[slot])
        else:
            squares[slot] = simd.squared_difference(coordinates, embedding.coordinates[slot])
    return squares  # type: ignore[no-any-return]


@inline_kernel
def _reach(squared: float, error: float) -> int:
    """Return the largest gap on the grid that allows a squared distance this small."""
    steps = (math.sqrt(squared) * GRID + error) * (1.0 + ROUNDING)
    return int(min(steps * steps, 1.0 * FARTHEST))


@kernel
def _grid_error(factor: Array, coordinates: Array) -> float:
    """Bound, in grid steps, how far rounding can stretch the gap from a query to a near row."""
    size = 0.0
    for i in range(len(factor)):
        size += simd.dot(factor[i], factor[i])
    length = math.sqrt(size * simd.dot(coordinates, coordinates))
    return 1.01 * math.sqrt(len(factor)) + 0.1 * ROUNDING * length


@kernel
def _with_residual(embedding: Embedding, raw: Array, query: Query, key: int, limit: int) -> int:
    """Add to a key's gap what lies outside the basis, which costs far less than to measure."""
    slot = slot_of(key)
    gap = gap_of(key) + _residual(embedding, raw, query, slot, 1.0 * limit - gap_of(key))
    return int(min(gap, 1.0 * FARTHEST)) << SLOT_BITS | slot


@kernel
def _residual(embedding: Embedding, raw: Array, query: Query, slot: int, enough: float) -> float:
    """Bound from below, as a gap, the part of a squared distance that lies outside the basis.

    The raw row, which is four times as long to read, is used only if the rounded one does not give
    `enough` to rule it out.
    """
    metric, ours, theirs = embedding.metric, query.coordinates, embedding.coordinates[slot]
    lengths = simd.dot(ours, ours) + simd.dot(theirs, theirs)
    inside = simd.squared_difference(ours, theirs) + ROUNDING * lengths
    weight = metric.residual * GRID**2
    steps = math.sqrt(simd.squared_gap(query.plain, embedding.plain[slot])) * (1.0 - ROUNDING)
    steps -= 1.01 * math.sqrt(len(query.plain))
    total = (steps / PLAIN_GRID) ** 2 if steps > 0.0 else 0.0
    if weight * (total - inside) <= enough:
        total = plain_distance(metric, query.raw, raw[slot]) * (1.0 - ROUNDING)
    return weight * (total - inside) if total > inside else 0.0


@kernel
def _offer(best: Ranking, places: int, slot: int, score: float) -> None:
    """Enter a row in the first places of a ranking, if it beats the last of them."""
    slots, scores, serial, place = best.slots, best.squares, best.serial, places
    while place and score <= scores[place - 1]:
        rival = slots[place - 1]
        if score == scores[place - 1] and (rival == NONE or serial[rival] < serial[slot]):
            break
        place -= 1
        if place + 1 < places:
            slots[place + 1], scores[place + 1] = slots[place], scores[place]
        slots[place], scores[place] = slot, score
