"""Exact nearest neighbours: scan the rounded points for lower bounds, then measure a few rows.

A row's *gap* is its squared distance from the query on the grid of rounded points. But for a known
error it is never above the true one, so a row with a large gap need not be measured.
"""

import math
from typing import NamedTuple

import numpy as np

from nearwise._kernels import simd
from nearwise._kernels.distance import (
    MetricArrays,
    Scratch,
    plain_distance,
    scratch,
    squared_distance,
    standardize,
)
from nearwise._kernels.jit import allocating_kernel, inline_kernel, kernel
from nearwise._kernels.simd import TILE, Array, allocate, reserve
from nearwise._kernels.state import unpack
from nearwise.memory.embedding import EDGE, GRID, PLAIN_GRID, Embedding, embed
from nearwise.memory.slots import NONE, STORED

ROUNDING = 1e-5  # A generous bound on the relative error of a float32 sum.
EVERY_SLOT = np.empty(0, bool)  # As `allowed`, it filters nothing out.


class Query(NamedTuple):
    """A query in each of the forms in which rows are stored."""

    raw: Array
    coordinates: Array
    plain: Array


class Ranking(NamedTuple):
    """The best rows so far, in order. Older rows win ties."""

    slots: Array
    scores: Array
    serial: Array  # By slot, as is `label`.
    label: Array
    wanted: Array  # Which labels' codes may enter.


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
    metric, embedding, slots = state.metric, state.embedding, state.slots
    stored, fine, coarse = slots.sizes[STORED], scratch(metric), scratch(embedding.metric)
    coordinates, point = coarse[1], allocate(embedding.points.shape[1], embedding.points)
    gaps = reserve(stored + -stored % TILE, coordinates)
    plain = allocate(embedding.plain.shape[1], point)
    pending = reserve(len(gaps) if len(plain) else 0, gaps)
    beyond = (radius * (1.0 + ROUNDING)) ** 2 + 1e-300
    for i in range(len(queries)):
        query, best = queries[i], Ranking(found[i], distances[i], slots.serial, slots.label, wanted)
        embed(embedding.metric, query, coordinates, point, coarse)
        scan(embedding.tiles, stored, allowed, point, gaps, i)
        error = _grid_error(embedding.metric.factor, coordinates)
        limit = _reach(beyond, error)
        _shortlist(best, gaps, limit)
        if len(plain):
            simd.round_to_grid(coarse[0], PLAIN_GRID, EDGE, plain)
            forms = Query(query, coordinates, plain)
            _add_residuals(best, gaps, pending, error, limit, embedding, slots.raw, forms)
        _measure(best, gaps, error, beyond, metric, slots.raw, query, fine)
        for j in range(found.shape[1]):
            distance = math.sqrt(distances[i, j])
            distances[i, j] = distance if distance <= radius else np.inf


@kernel
def scan(tiles: Array, stored: int, allowed: Array, point: Array, gaps: Array, turn: int) -> None:
    """Write each stored row's gap from a point, in whole tiles.

    The padding, and rows that are not `allowed`, get NaN, which no comparison admits.
    """
    simd.scan_tiles(tiles, point, gaps, turn % 2)
    for slot in range(len(allowed)):
        gaps[slot] = gaps[slot] if allowed[slot] else np.float32(np.nan)
    for slot in range(stored, len(gaps)):
        gaps[slot] = np.nan


@kernel
def _shortlist(best: Ranking, gaps: Array, limit: float) -> None:
    """Rank the rows with the smallest gaps under a limit."""
    _clear(best, limit)
    slot = simd.find_at_most(gaps, 0, limit)
    while slot < len(gaps):
        if best.wanted[best.label[slot]]:
            _offer(best, len(best.slots), slot, np.float64(gaps[slot]))
        slot = simd.find_at_most(gaps, slot + 1, best.scores[-1] - 1.0)  # Gaps are whole numbers.


@kernel
def _add_residuals(
    best: Ranking,
    gaps: Array,
    pending: Array,
    error: float,
    limit: float,
    embedding: Embedding,
    raw: Array,
    query: Query,
) -> None:
    """Add what lies outside the basis to the gaps that might be the smallest, and rank by that.

    This costs far less than to measure a row, and leaves few to measure that are not nearest.
    Rows are taken in bands of rising gaps, so that the first bands rule most of the later ones out.
    """
    simd.copy(gaps, pending)
    band = best.scores[-1]
    _clear(best, limit)
    for share in (0.2, 0.3, 0.5, 1.0, 0.0):
        slot = simd.find_at_most(pending, 0, band)
        while slot < len(gaps):
            pending[slot] = np.nan
            if best.wanted[best.label[slot]]:
                enough = _reach(best.scores[-1] / GRID**2, 2.0 * error) - gaps[slot]
                gaps[slot] += _residual(embedding, raw, query, slot, enough)
                _offer(best, len(best.slots), slot, np.float64(gaps[slot]))
            slot = simd.find_at_most(pending, slot + 1, band)
        band += share * (_reach(best.scores[-1] / GRID**2, 2.0 * error) - band)


@kernel
def _measure(
    best: Ranking,
    gaps: Array,
    error: float,
    beyond: float,
    metric: MetricArrays,
    raw: Array,
    query: Array,
    room: Scratch,
) -> None:
    """Rank by true squared distances: those of the shortlist, and of all rows that may beat it."""
    for j in range(len(best.slots)):
        slot, best.scores[j] = best.slots[j], beyond
        if slot != NONE:
            best.slots[j], gaps[slot] = NONE, np.nan
            _offer(best, j + 1, slot, squared_distance(metric, query, raw[slot], room))
    slot = simd.find_at_most(gaps, 0, _reach(best.scores[-1], error))
    while slot < len(gaps):
        if best.wanted[best.label[slot]]:
            _offer(best, len(best.slots), slot, squared_distance(metric, query, raw[slot], room))
        slot = simd.find_at_most(gaps, slot + 1, _reach(best.scores[-1], error))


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
def _reach(squared: float, error: float) -> float:
    """Return the largest gap on the grid that allows a squared distance this small."""
    return ((math.sqrt(squared) * GRID + error) * (1.0 + ROUNDING)) ** 2


@kernel
def _grid_error(factor: Array, coordinates: Array) -> float:
    """Bound, in grid steps, how far rounding can stretch the gap from a query to a near row."""
    size = 0.0
    for i in range(len(factor)):
        size += simd.dot(factor[i], factor[i])
    length = math.sqrt(size * simd.dot(coordinates, coordinates))
    return 1.01 * math.sqrt(len(factor)) + 0.1 * ROUNDING * length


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


@inline_kernel
def _clear(best: Ranking, limit: float) -> None:
    """Empty a ranking, so that only scores under a limit can enter it."""
    for place in range(len(best.slots)):
        best.slots[place], best.scores[place] = NONE, limit


@kernel
def _offer(best: Ranking, places: int, slot: int, score: float) -> None:
    """Enter a row in the first places of a ranking, if it beats the last of them."""
    slots, scores, serial, place = best.slots, best.scores, best.serial, places
    while place and score <= scores[place - 1]:
        rival = slots[place - 1]
        if score == scores[place - 1] and (rival == NONE or serial[rival] < serial[slot]):
            break
        place -= 1
        if place + 1 < places:
            slots[place + 1], scores[place + 1] = slots[place], scores[place]
        slots[place], scores[place] = slot, score
