"""Vector arithmetic for kernels, sixteen numbers at a time.

On rows of a few dozen numbers, a loop that the compiler vectorises spends most of its time on
the leftovers. So rows are padded with zeros to whole blocks of lanes, and the loops here step
block by block.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import DTypeLike, NDArray

from nearwise._kernels.blocks import (
    GRID_LANES,
    LANES,
    add_squared_gaps,
    add_up,
    at_most,
    fold,
    load,
    multiply_add,
    no_total,
    prefetch,
    repeat,
    store,
    store_rounded,
)
from nearwise._kernels.jit import inline_kernel, kernel

Array = NDArray[Any]

CACHED = 2**20  # A scan of more numbers than this waits for memory,
AHEAD = 2048  # so it asks for them this much early.


def padded(width: int, lanes: int = LANES) -> int:
    """Return the width in whole blocks: one at least."""
    return max(1, -(-width // lanes)) * lanes


def zeros(rows: int, width: int, dtype: DTypeLike) -> Array:
    """Return a matrix of zeros whose rows are padded, and start on a cache line."""
    item = np.dtype(dtype).itemsize
    width = padded(width, max(LANES, 64 // item))
    buffer = np.zeros(rows * width * item + 64, np.uint8)
    return np.ndarray((rows, width), dtype, buffer, -buffer.ctypes.data % 64)


def pad(matrix: Array, dtype: DTypeLike) -> Array:
    """Return a padded copy of a matrix."""
    copy = zeros(matrix.shape[0], matrix.shape[1], dtype)
    copy[:, : matrix.shape[1]] = matrix
    return copy


@inline_kernel
def dot(a: Array, b: Array) -> float:
    """Return a'b for two padded vectors."""
    total = repeat(0.0, a)
    for block in range(len(a) // LANES):
        total = multiply_add(load(a, block * LANES), load(b, block * LANES), total)
    return float(add_up(total))


@inline_kernel
def squared_difference(a: Array, b: Array) -> float:
    """Return |a - b|^2 for two padded vectors."""
    total = repeat(0.0, a)
    for block in range(len(a) // LANES):
        gaps = multiply_add(repeat(-1.0, a), load(b, block * LANES), load(a, block * LANES))
        total = multiply_add(gaps, gaps, total)
    return float(add_up(total))


@inline_kernel
def copy(source: Array, target: Array) -> None:
    """Copy one padded vector to another."""
    for block in range(len(source) // LANES):
        store(target, block * LANES, load(source, block * LANES))


@inline_kernel
def add_scaled(target: Array, weight: float, source: Array) -> None:
    """Add weight * source to the target, in place."""
    weights = repeat(weight, target)
    for block in range(len(target) // LANES):
        start = block * LANES
        store(target, start, multiply_add(weights, load(source, start), load(target, start)))


@inline_kernel
def multiply(vector: Array, matrix: Array, out: Array, lower: bool = False) -> None:
    """Write vector @ matrix into `out`. Only the matrix's rows and `out` need padding.

    With `lower`, the matrix is lower triangular, and its blocks of zeros are skipped.
    """
    rows, width = matrix.shape
    for block in range(width // LANES):
        # Four sums run side by side, since each addition waits for the one before it.
        a = b = c = d = repeat(0.0, out)
        start = block * LANES
        for group in range(start // 4 if lower else 0, rows // 4):
            i = 4 * group
            a = multiply_add(repeat(vector[i], out), load(matrix[i], start), a)
            b = multiply_add(repeat(vector[i + 1], out), load(matrix[i + 1], start), b)
            c = multiply_add(repeat(vector[i + 2], out), load(matrix[i + 2], start), c)
            d = multiply_add(repeat(vector[i + 3], out), load(matrix[i + 3], start), d)
        for i in range(rows // 4 * 4, rows):
            a = multiply_add(repeat(vector[i], out), load(matrix[i], start), a)
        one = repeat(1.0, out)
        store(out, start, multiply_add(one, multiply_add(one, a, b), multiply_add(one, c, d)))


@inline_kernel
def round_to_grid(vector: Array, edge: float, out: Array) -> None:
    """Write a padded vector, clamped to +-edge, as integers."""
    for block in range(len(vector) // LANES):
        store_rounded(out, block * LANES, load(vector, block * LANES), repeat(edge, vector))


@inline_kernel
def squared_gap(a: Array, b: Array) -> np.float32:
    """Return |a - b|^2 for two padded int16 vectors with entries within +-16383."""
    total = no_total()
    for block in range(len(a) // GRID_LANES):
        total = add_squared_gaps(a, b, block * GRID_LANES, total)
    return np.float32(add_up(total))


@kernel
def squared_gaps(points: Array, point: Array, out: Array) -> None:
    """Write the `squared_gap` from a point to each of many, and NaN in the padding of `out`."""
    for block in range(len(points) // LANES):
        i = block * LANES
        if points.size > CACHED:
            for line in range(LANES * len(point) // GRID_LANES):
                prefetch(points[i], AHEAD + line * GRID_LANES)
        low = fold(_four_gaps(points, point, i), _four_gaps(points, point, i + 4))
        high = fold(_four_gaps(points, point, i + 8), _four_gaps(points, point, i + 12))
        store(out, i, fold(low, high))
    for i in range(len(points) // LANES * LANES, len(out)):
        out[i] = squared_gap(points[i], point) if i < len(points) else np.nan


@inline_kernel
def _four_gaps(points: Array, point: Array, i: int) -> Any:
    a = b = c = d = no_total()
    for block in range(len(point) // GRID_LANES):
        start = block * GRID_LANES
        a = add_squared_gaps(points[i], point, start, a)
        b = add_squared_gaps(points[i + 1], point, start, b)
        c = add_squared_gaps(points[i + 2], point, start, c)
        d = add_squared_gaps(points[i + 3], point, start, d)
    return fold(fold(a, b), fold(c, d))


@kernel
def find_at_most(values: Array, start: int, limit: float) -> int:
    """Return the first index from `start` of a padded vector's value within a limit, or its end."""
    limits, skipped = repeat(limit, values), start % LANES
    for block in range(start // LANES, len(values) // LANES):
        bits = at_most(load(values, block * LANES), limits) >> skipped << skipped
        if bits:
            return int(block * LANES + trailing_zeros(bits))
        skipped = 0
    return len(values)
