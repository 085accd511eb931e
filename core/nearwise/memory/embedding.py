"""Stored rows under the published metric, in the compact forms that kernels read."""

from typing import NamedTuple

import numpy as np

from nearwise._kernels import simd
from nearwise._kernels.distance import MetricArrays, Scratch, scratch, standardize
from nearwise._kernels.jit import allocating_kernel, kernel
from nearwise._kernels.simd import Array

GRID = 2048.0  # Grid steps in a distance of 1.
PLAIN_GRID = 512.0  # The same for standardised rows: steps in one deviation.
EDGE = 16383.0  # Points are clamped to the grid, which can only bring them closer together.


class Embedding(NamedTuple):
    metric: MetricArrays  # In float32, with the factor in grid steps.
    coordinates: Array  # Each row in the basis: what the update rules work on.
    points: Array  # Each row's image, rounded to 16 bits: a quarter of the bytes to read.
    plain: Array  # Each standardised row in 16 bits; only if the metric has a residual.

    def copy(self) -> "Embedding":
        """Return an embedding with arrays of its own."""
        twin = _allocate(self.metric, len(self.points))
        for target, source in zip(twin[1:], self[1:], strict=True):
            np.copyto(target, source)
        return twin

    def move(self, source: int, target: int) -> None:
        """Copy a row from one slot to another."""
        for array in (self.coordinates, self.points, self.plain):
            array[target] = array[source]


def build(
    metric: MetricArrays, rows: Array, stored: int, old: Embedding | None = None
) -> Embedding:
    """Embed the first `stored` rows, in the arrays of an old embedding if they fit."""
    coarse = metric._replace(
        basis=simd.pad(metric.basis, np.float32), factor=simd.pad(GRID * metric.factor, np.float32)
    )
    if old and len(old.points) == len(rows) and _sizes(old.metric) == _sizes(metric):
        embedding = old._replace(metric=coarse)
    else:
        embedding = _allocate(coarse, len(rows))
    _embed_stored(embedding, rows, stored)
    return embedding


def embed_beside(stored: Embedding, rows: Array) -> Embedding:
    """Embed rows that are not stored, under the same metric."""
    embedding = _allocate(stored.metric, len(rows))
    _embed_stored(embedding, rows, len(rows))
    return embedding


def _sizes(metric: MetricArrays) -> tuple[int, int]:
    """Return the numbers in a row's coordinates, and in its `plain` form."""
    return len(metric.factor), len(metric.basis) if metric.residual else 0


def _allocate(metric: MetricArrays, capacity: int) -> Embedding:
    rank, width = _sizes(metric)
    return Embedding(
        metric,
        coordinates=simd.zeros(capacity, rank, np.float32),
        points=simd.zeros(capacity, rank, np.int16),
        plain=simd.zeros(capacity, width, np.int16) if width else np.zeros((capacity, 0), np.int16),
    )


@kernel
def embed(
    metric: MetricArrays, row: Array, coordinates: Array, point: Array, room: Scratch
) -> None:
    """Write a raw row's coordinates and its point. With a basis, `room[0]` is left standardised."""
    z, _, image = room
    standardize(metric, row, z if len(metric.basis) else coordinates)
    if len(metric.basis):
        simd.multiply(z, metric.basis, coordinates, lower=False)
    simd.multiply(coordinates, metric.factor, image, lower=True)
    simd.round_to_grid(image, 1.0, EDGE, point)


@kernel
def embed_slots(embedding: Embedding, rows: Array, start: int, stop: int, room: Scratch) -> None:
    """Embed stored rows. A row's result does not depend on when, or with which others."""
    for i in range(start, stop):
        embed(embedding.metric, rows[i], embedding.coordinates[i], embedding.points[i], room)
        if embedding.plain.shape[1]:
            simd.round_to_grid(room[0], PLAIN_GRID, EDGE, embedding.plain[i])


@allocating_kernel
def _embed_stored(embedding: Embedding, rows: Array, stored: int) -> None:
    embed_slots(embedding, rows, 0, stored, scratch(embedding.metric))
