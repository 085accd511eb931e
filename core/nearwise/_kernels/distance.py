"""A metric as kernels see it, and the distance under it.

With z a standardised difference and u = z'U its coordinates in the basis, the squared distance
is |u'F|^2 + residual * (|z|^2 - |u|^2). At full rank there is no basis: u is z.
"""

import math
from typing import NamedTuple

import numpy as np

from nearwise._kernels.jit import allocating_kernel, inline_kernel, kernel
from nearwise._kernels.simd import WIDTH, Array, allocate, dot, multiply, multiply_three

SATURATION = 1e12  # Standardised values stop here, so that their squares fit in float32.
WILD = 1e4  # A difference over 100 deviations in every coordinate comes from a junk value.
SAMPLED_PAIRS = 256
# Multiples of two irrational numbers spread the sampled pairs evenly, with no random state.
_STEPS = 0.7548776662466927, 0.5698402909980532
_SPREAD = (np.outer(range(SAMPLED_PAIRS), _STEPS) + np.array([0, 0.5])) % 1
_ONE_PAIR = np.array([[0, 1]])

Scratch = tuple[Array, Array, Array]  # A standardised row, its coordinates, and their image.
Rooms = tuple[Scratch, Scratch, Scratch]


class MetricArrays(NamedTuple):
    mean: Array
    gain: Array
    basis: Array  # U, padded; it has no rows at full rank.
    factor: Array  # F, lower triangular and padded.
    residual: float


@inline_kernel
def standard(metric: MetricArrays, row: Array, i: int) -> float:
    """Return one standardised value. A missing one is the mean."""
    z = (row[i] - metric.mean[i]) * metric.gain[i]
    z = z if z == z else 0.0
    z = z if z < SATURATION else SATURATION
    return float(z if z > -SATURATION else -SATURATION)


@inline_kernel
def standardize(metric: MetricArrays, row: Array, out: Array) -> None:
    """Write a row's standardised values."""
    for i in range(len(metric.mean)):
        out[i] = standard(metric, row, i)


@kernel
def standardize_rows(metric: MetricArrays, rows: Array, out: Array) -> None:
    """Write each row's standardised values."""
    for i in range(len(rows)):
        standardize(metric, rows[i], out[i])


@kernel
def plain_distance(metric: MetricArrays, a: Array, b: Array) -> float:
    """Return |z|^2 for two raw rows."""
    total = 0.0
    for i in range(len(metric.mean)):
        gap = standard(metric, a, i) - standard(metric, b, i)
        total += gap * gap  # With `** 2`, the loop is not vectorised.
    return total


@allocating_kernel
def scratch(metric: MetricArrays) -> Scratch:
    """Return the padded working vectors for a distance or an embedding."""
    width = metric.factor.shape[1]
    room = allocate(2 * width + len(metric.mean) + -len(metric.mean) % WIDTH, metric.factor)
    return room[2 * width :], room[:width], room[width : 2 * width]


@kernel
def squared_distance(metric: MetricArrays, a: Array, b: Array, room: Scratch) -> float:
    """Return the squared distance between two raw rows."""
    z, coordinates, _ = room
    plain = _subtract(metric, a, b, z)
    if plain and len(metric.basis):
        multiply_three((z, z, z), metric.basis, (coordinates, coordinates, coordinates))
    return _squared_length(metric, plain, room)


@kernel
def squared_distances(
    metric: MetricArrays, a: Array, rows: Array, chosen: Array, rooms: Rooms, out: Array
) -> None:
    """Write the `squared_distance` from a raw row to each of up to three that are chosen."""
    differ = False
    for i in range(len(chosen)):
        out[i] = _subtract(metric, a, rows[chosen[i]], rooms[i][0])
        differ |= out[i] > 0.0
    if differ and len(metric.basis):
        one, two, three = rooms
        multiply_three((one[0], two[0], three[0]), metric.basis, (one[1], two[1], three[1]))
    for i in range(len(chosen)):
        out[i] = _squared_length(metric, out[i], rooms[i])


@inline_kernel
def _subtract(metric: MetricArrays, a: Array, b: Array, z: Array) -> float:
    """Write z for two raw rows, and return |z|^2."""
    plain = 0.0
    for i in range(len(metric.mean)):
        z[i] = standard(metric, a, i) - standard(metric, b, i)
        plain += z[i] * z[i]
    return plain


@inline_kernel
def _squared_length(metric: MetricArrays, plain: float, room: Scratch) -> float:
    """Return a squared distance, given |z|^2, and in the room z and any coordinates u."""
    z, coordinates, image = room
    if plain == 0.0:
        return 0.0
    multiply(coordinates if len(metric.basis) else z, metric.factor, image, lower=True)
    if len(metric.basis) == 0:
        return dot(image, image)
    return dot(image, image) + metric.residual * max(0.0, plain - dot(coordinates, coordinates))


def distance(metric: MetricArrays, a: Array, b: Array) -> float:
    """Return the distance between two raw rows."""
    squares = np.empty(1)
    _measure_pairs(metric, np.array([a, b]), _ONE_PAIR, squares)
    return math.sqrt(squares[0])


def distances_from(metric: MetricArrays, query: Array, rows: Array) -> Array:
    """Return the distances from a raw row to each of some others."""
    pairs, squares = np.zeros((len(rows), 2), np.int64), np.empty(len(rows))
    pairs[:, 1] = np.arange(1, len(rows) + 1)
    _measure_pairs(metric, np.vstack([query, rows]), pairs, squares)
    return np.sqrt(squares)


def typical_squared_distance(metric: MetricArrays, rows: Array) -> float:
    """Return the median over a fixed sample of pairs that differ, or 0 if there are none.

    Junk, and rows from before a level shift, are left out: they would make all others seem equal.
    """
    squares = np.empty(min(SAMPLED_PAIRS, 2 * len(rows)))
    pairs = (_SPREAD[: len(squares)] * len(rows)).astype(np.int64)
    _measure_pairs(metric, rows, pairs, squares)
    _zero_wild_pairs(metric, rows, pairs, squares)
    squares.sort()
    zeros = len(squares) - np.count_nonzero(squares)
    return float(squares[(zeros + len(squares)) // 2]) if zeros < len(squares) else 0.0


@kernel
def _zero_wild_pairs(metric: MetricArrays, rows: Array, pairs: Array, squares: Array) -> None:
    for i in range(len(pairs)):
        if plain_distance(metric, rows[pairs[i, 0]], rows[pairs[i, 1]]) > WILD * len(metric.mean):
            squares[i] = 0.0


@allocating_kernel
def _measure_pairs(metric: MetricArrays, rows: Array, pairs: Array, squares: Array) -> None:
    room = scratch(metric)
    for i in range(len(pairs)):
        squares[i] = squared_distance(metric, rows[pairs[i, 0]], rows[pairs[i, 1]], room)
