"""Exact nearest neighbours: scan the rounded points for lower bounds, then measure a few rows."""

import math

import numpy as np

from nearwise._kernels import simd
from nearwise._kernels.distance import (
    MetricArrays,
    plain_distance,
    scratch,
    squared_distance,
    standardize,
)
from nearwise._kernels.jit import allocating_kernel, inline_kernel, kernel
from nearwise._kernels.simd import WIDTH, Array
from nearwise._kernels.state import KernelState
from nearwise.memory.embedding import GRID, Embedding, embed
from nearwise.memory.slots import STORED

ROUNDING = 1e-5  # A generous bound on the relative error of a float32 sum.
EVERY_SLOT = np.empty(0, bool)  # As `allowed`, it filters nothing out.


@allocating_kernel
def nearest(
    state: KernelState,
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
    metric, embedding, slots = state.metric, state.embedding, state.slots
    raw, label, serial, stored = slots.raw, slots.label, slots.serial, slots.sizes[STORED]
    k = found.shape[1]
    fine, coarse = scratch(metric), scratch(embedding.metric)
    coordinates = np.zeros(embedding.coordinates.shape[1], np.float32)
    point = np.zeros(embedding.points.shape[1], np.int16)
    gaps = np.empty(stored + -stored % WIDTH, np.float32)
    seeds, seed_gaps = np.zeros(k, np.int64), np.empty(k)
    beyond = (radius * (1.0 + ROUNDING)) ** 2 + 1e-300
    for i in range(len(queries)):
        query, best, best_squares = queries[i], found[i], distances[i]
        best[:], best_squares[:] = 0, beyond
        embed(embedding.metric, query, coordinates, point, coarse)
        simd.squared_gaps(embedding.points[:stored], point, gaps)
        for slot in range(len(allowed)):
            gaps[slot] = gaps[slot] if allowed[slot] else np.float32(np.nan)
        error = _grid_error(embedding.metric, coordinates)
        seed_gaps[:] = limit = _reach(beyond, error) + 2.0
        _smallest(gaps, label, wanted, serial, seeds, seed_gaps)
        for j in range(k):
            if seed_gaps[j] < limit:
                squared = squared_distance(metric, query, raw[seeds[j]], fine)
                _insert(best, best_squares, seeds[j], squared, serial)
                gaps[seeds[j]] = np.nan  # No comparison admits it again.
        slot = simd.find_at_most(gaps, int(np.int64(0)), _reach(best_squares[-1], error))
        while slot < stored:
            if wanted[label[slot]]:
                floor = (max(0.0, math.sqrt(gaps[slot]) - error) / GRID) ** 2
                floor += _residual_floor(embedding, query, coordinates, raw[slot], slot)
                if floor <= best_squares[-1]:
                    squared = squared_distance(metric, query, raw[slot], fine)
                    _insert(best, best_squares, slot, squared, serial)
            slot = simd.find_at_most(gaps, slot + 1, _reach(best_squares[-1], error))
        for j in range(k):
            distance = math.sqrt(best_squares[j])
            distances[i, j] = distance if distance <= radius else np.inf


@allocating_kernel
def plain_distances(
    metric: MetricArrays, embedding: Embedding, raw: Array, query: Array, label: Array
) -> Array:
    """Return squared standardised Euclidean distances to the labelled rows; others are at inf."""
    squares = np.full(len(label), np.inf)
    coordinates = np.zeros(embedding.coordinates.shape[1], np.float32)
    if len(metric.basis) == 0:
        standardize(metric, query, coordinates)
    for slot in range(len(label)):
        if label[slot] and len(metric.basis):
            squares[slot] = plain_distance(metric, query, raw[slot])
        elif label[slot]:
            squares[slot] = simd.squared_difference(coordinates, embedding.coordinates[slot])
    return squares


@kernel
def _smallest(
    gaps: Array, label: Array, wanted: Array, serial: Array, slots: Array, values: Array
) -> None:
    """Write the wanted slots with the smallest gaps."""
    slot = int(np.int64(0))
    while slot < len(gaps):
        if wanted[label[slot]]:
            _insert(slots, values, slot, float(gaps[slot]), serial)
        slot = simd.find_at_most(gaps, slot + 1, values[-1] - 1.0)  # Gaps are whole numbers.


@inline_kernel
def _reach(squared: float, error: float) -> float:
    """Return the largest gap on the grid that allows a squared distance this small."""
    return ((math.sqrt(squared) * GRID + error) * (1.0 + ROUNDING)) ** 2


@kernel
def _grid_error(metric: MetricArrays, coordinates: Array) -> float:
    """Bound, in grid steps, how far rounding can stretch the gap from a query to a near row."""
    size = 0.0
    for i in range(len(metric.factor)):
        size += simd.dot(metric.factor[i], metric.factor[i])
    length = math.sqrt(size * simd.dot(coordinates, coordinates))
    return 1.01 * math.sqrt(len(metric.factor)) + 0.1 * ROUNDING * length


@inline_kernel
def _residual_floor(
    embedding: Embedding, query: Array, coordinates: Array, row: Array, slot: int
) -> float:
    """Bound from below the part of a squared distance that lies outside the basis."""
    metric = embedding.metric
    if len(metric.basis) == 0 or metric.residual == 0.0:
        return 0.0
    other = embedding.coordinates[slot]
    lengths = simd.dot(coordinates, coordinates) + simd.dot(other, other)
    inside = simd.squared_difference(coordinates, other) + ROUNDING * lengths
    return metric.residual * max(
        0.0, plain_distance(metric, query, row) * (1.0 - ROUNDING) - inside
    )


@kernel
def _insert(slots: Array, values: Array, slot: int, value: float, serial: Array) -> None:
    """Offer a slot to a sorted list of the best."""
    place = len(values)
    while place and (
        value < values[place - 1]
        or (value == values[place - 1] and serial[slot] < serial[slots[place - 1]])
    ):
        place -= 1
        if place + 1 < len(values):
            slots[place + 1], values[place + 1] = slots[place], values[place]
        slots[place], values[place] = slot, value
