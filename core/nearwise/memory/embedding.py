"""Stored rows under the published metric, in the compact forms that kernels scan."""

from typing import NamedTuple

import numpy as np

from nearwise._kernels import simd
from nearwise._kernels.distance import MetricArrays, scratch, standardize
from nearwise._kernels.jit import inline_kernel, kernel
from nearwise._kernels.simd import Array

GRID = 2048.0  # Grid steps in a distance of 1.
EDGE = 16383.0  # Points are clamped to the grid, which can only bring them closer together.


class Embedding(NamedTuple):
    metric: MetricArrays  # In float32, with the factor in grid steps.
    coordinates: Array  # Each row in the basis: what the update rules work on.
    points: Array  # Each row's image, rounded to 16 bits: a quarter of the bytes to scan.


def build(
    metric: MetricArrays, rows: Array, stored: int, old: Embedding | None = None
) -> Embedding:
    """Embed the first `stored` rows, in the arrays of an old embedding if they fit."""
    rank = len(metric.factor)
    coarse = metric._replace(
        basis=simd.pad(metric.basis, np.float32), factor=simd.pad(GRID * metric.factor, np.float32)
    )
    if old and len(old.points) == len(rows) and len(old.metric.factor) == rank:
        embedding = old._replace(metric=coarse)
    else:
        arrays = simd.zeros(len(rows), rank, np.float32), simd.zeros(len(rows), rank, np.int16)
        embedding = Embedding(coarse, *arrays)
    embed_slots(embedding, rows, 0, stored, scratch(coarse))
    return embedding


@inline_kernel
def embed(
    metric: MetricArrays, row: Array, coordinates: Array, point: Array, room: tuple[Array, Array]
) -> None:
    """Write a raw row's coordinates and its point."""
    if len(metric.basis):
        standardize(metric, row, room[0])
        simd.multiply(room[0], metric.basis, coordinates)
    else:
        standardize(metric, row, coordinates)
    image = room[1][0]
    simd.multiply(coordinates, metric.factor, image, lower=True)
    simd.round_to_grid(image, EDGE, point)


@kernel
def embed_slots(
    embedding: Embedding, rows: Array, start: int, stop: int, room: tuple[Array, Array]
) -> None:
    """Embed stored rows. A row's result does not depend on when, or with which others."""
    for i in range(start, stop):
        embed(embedding.metric, rows[i], embedding.coordinates[i], embedding.points[i], room)
