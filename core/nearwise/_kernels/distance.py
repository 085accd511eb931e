"""A metric as kernels see it, and the distance under it.

With z a standardised difference and u = z'U its coordinates in the basis, the squared distance
is |u'F|^2 + residual * (|z|^2 - |u|^2). At full rank there is no basis: u is z.
"""

from typing import NamedTuple

import numpy as np

from nearwise._kernels.jit import allocating_kernel, inline_kernel, kernel
from nearwise._kernels.simd import Array, dot, multiply

SATURATION = 1e12  # Standardised values stop here, so that their squares fit in float32.
SAMPLED_PAIRS = 256


class Space(NamedTuple):
    mean: Array
    gain: Array
    basis: Array  # U, padded; it has no rows at full rank.
    factor: Array  # F, lower triangular and padded.
    residual: float


@inline_kernel
def standard(space: Space, row: Array, i: int) -> float:
    """Return one standardised value. A missing one is the mean."""
    z = (row[i] - space.mean[i]) * space.gain[i]
    z = z if z == z else 0.0
    z = z if z < SATURATION else SATURATION
    return float(z if z > -SATURATION else -SATURATION)


@inline_kernel
def standardize(space: Space, row: Array, out: Array) -> None:
    """Write a row's standardised values."""
    for i in range(len(space.mean)):
        out[i] = standard(space, row, i)


@kernel
def standardize_rows(space: Space, rows: Array, out: Array) -> None:
    """Write each row's standardised values."""
    for i in range(len(rows)):
        standardize(space, rows[i], out[i])


@kernel
def plain_distance(space: Space, a: Array, b: Array) -> float:
    """Return |z|^2 for two raw rows."""
    total = 0.0
    for i in range(len(space.mean)):
        total += (standard(space, a, i) - standard(space, b, i)) ** 2
    return total


@allocating_kernel
def scratch(space: Space) -> tuple[Array, Array]:
    """Return room for a standardised row, and for two padded vectors of coordinates."""
    dtype = space.factor.dtype
    return np.zeros(len(space.mean), dtype), np.zeros((2, space.factor.shape[1]), dtype)


@kernel
def squared_distance(space: Space, a: Array, b: Array, room: tuple[Array, Array]) -> float:
    """Return the squared distance between two raw rows."""
    z, coordinates, image = room[0], room[1][0], room[1][1]
    plain = 0.0
    for i in range(len(z)):
        z[i] = standard(space, a, i) - standard(space, b, i)
        plain += z[i] * z[i]
    if plain == 0.0:
        return 0.0
    if len(space.basis) == 0:
        multiply(z, space.factor, image, lower=True)
        return dot(image, image)
    multiply(z, space.basis, coordinates)
    multiply(coordinates, space.factor, image, lower=True)
    return dot(image, image) + space.residual * max(0.0, plain - dot(coordinates, coordinates))


@allocating_kernel
def distance(space: Space, a: Array, b: Array) -> float:
    """Return the distance between two raw rows."""
    return float(np.sqrt(squared_distance(space, a, b, scratch(space))))


def typical_squared_distance(space: Space, rows: Array) -> float:
    """Return the median over a fixed sample of pairs that differ, or 0 if there are none."""
    squares = np.empty(min(SAMPLED_PAIRS, 2 * len(rows)))
    _sample_pairs(space, rows, squares, scratch(space))
    squares.sort()
    zeros = len(squares) - np.count_nonzero(squares)
    return float(squares[(zeros + len(squares)) // 2]) if zeros < len(squares) else 0.0


@kernel
def _sample_pairs(space: Space, rows: Array, squares: Array, room: tuple[Array, Array]) -> None:
    for i in range(len(squares)):
        # Multiples of two irrational numbers spread the pairs evenly, with no random state.
        a = int((i * 0.7548776662466927) % 1.0 * len(rows))
        b = int((i * 0.5698402909980532 + 0.5) % 1.0 * len(rows))
        squares[i] = squared_distance(space, rows[a], rows[b], room)
