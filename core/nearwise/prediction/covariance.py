"""The covariances among a query and its neighbours, for the two kinds of local fit.

Each function writes the upper triangle of a matrix whose rows are `padded(n + 2)` long, for n
neighbours and then the query.

The metric fit takes the learned distance d: the covariance is 1 + 1 / (1 + (d/h)^2), with h 1.5
times the neighbours' mean distance from the query. The rank fit takes the sum r of the differences
in weighted rank, column by column: it is 1 + 1 / (1 + r/h), with h twice their mean. The first
suits a smooth surface at any angle; the second skewed columns, and steps along one of them.
"""

import math

import numpy as np

from nearwise._kernels import simd
from nearwise._kernels.distance import standardize
from nearwise._kernels.jit import inline_kernel, kernel
from nearwise._kernels.simd import WIDTH, Array, add, load, minimum, repeat, store, zero_chunk
from nearwise.memory.embedding import GRID, Embedding
from nearwise.prediction import ramps
from nearwise.prediction.ramps import COLUMN, RAMPED

BANDWIDTH = 1.5
RANK_BANDWIDTH = 2.0


@inline_kernel
def padded(count: int) -> int:
    """Return a count in whole chunks."""
    return count + -count % WIDTH


@inline_kernel
def offset_width(embedding: Embedding, euclidean: bool) -> int:
    """Return the room for a row's image, coordinates and, if needed, standardised values."""
    metric = embedding.metric
    plain = euclidean or (len(metric.basis) > 0 and metric.residual > 0.0)
    return int(2 * metric.factor.shape[1] + plain * padded(max(1, len(metric.mean))))


@kernel
def read_gaps(points: Array, gaps: Array, rows: Array, out: Array) -> None:
    """Do `measure` on the rounded points, given their gaps from the query: far quicker."""
    n = len(rows)
    width = padded(n + 2)
    for i in range(n):
        point = points[rows[i]]
        for j in range(i + 1, n):
            out[i * width + j] = simd.squared_gap(point, points[rows[j]])
        out[i * width + n] = gaps[i]


@kernel
def measure(
    embedding: Embedding,
    raw: Array,
    query: Array,
    coordinates: Array,
    rows: Array,
    euclidean: bool,
    offsets: Array,
    out: Array,
) -> None:
    """Write the upper triangle of the squared distances among n rows and the query, as row n."""
    metric = embedding.metric
    n = len(rows)
    span = offset_width(embedding, euclidean)
    rank = metric.factor.shape[1]
    width = padded(n + 2)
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
                squared = plain if euclidean else squared
            out[i * width + j] = min(squared, 1e36)


@kernel
def covary(out: Array, n: int) -> None:
    """Turn squared distances into covariances, in place."""
    width = padded(n + 2)
    reach = 0.0
    for i in range(n):
        reach += math.sqrt(out[i * width + n])
        out[i * width + i] = 0.0
    bandwidth = np.float32(max((BANDWIDTH * reach / n) ** 2, 1e-30))
    for i in range(n * width):
        out[i] = np.float32(1.0) + bandwidth / (bandwidth + out[i])


@kernel
def covary_ranks(
    table: Array, raw: Array, query: Array, rows: Array, terms: Array, ranks: Array, out: Array
) -> None:
    """Write the rank fit's covariances. `terms` and `ranks` are scratch."""
    n = len(rows)
    width = padded(n + 2)
    sums = ranks[RAMPED * width : (RAMPED + 1) * width]
    for column in range(RAMPED):
        place = int(table[COLUMN, column])
        for slot in rows:
            simd.prefetch(raw[slot], place)
    for i in range(n + 1):
        ramps.rank(table, raw[rows[i]] if i < n else query, terms)
        total = 0.0
        for column in range(RAMPED):
            ranks[column * width + i] = terms[column]
            total += terms[column]
        sums[i] = total
    reach = 0.0
    for i in range(n):
        for chunk in range(i // WIDTH, width // WIDTH):  # |a - b| is a + b - 2 min(a, b).
            lesser = zero_chunk()
            for column in range(RAMPED):
                own = repeat(ranks[column * width + i], ranks)
                lesser = add(lesser, minimum(load(ranks, column * width + chunk * WIDTH), own))
            both = add(load(sums, chunk * WIDTH), repeat(sums[i], sums))
            store(
                out, i * width + chunk * WIDTH, simd.multiply_add(repeat(-2.0, out), lesser, both)
            )
        reach += abs(out[i * width + n])
    bandwidth = np.float32(RANK_BANDWIDTH * reach / n + 0.01)  # Far above the rounding of a sum.
    for i in range(n * width):
        out[i] = np.float32(1.0) + bandwidth / (bandwidth + abs(out[i]))
