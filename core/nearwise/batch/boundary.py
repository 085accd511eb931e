"""Triplets from the boundaries between labels, found from the distances between all rows."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

BLOCK_CELLS = 1 << 21


def _surroundings(
    points: Floats, labels: Ints, anchors: Ints
) -> Iterator[tuple[int, Floats, Ints, Ints]]:
    """Yield each anchor, a ranking of all rows by distance, its classmates and the other rows.

    The ranking is the squared distance less the anchor's own squared length. It is computed a
    block of anchors at a time, so memory stays linear in the rows.
    """
    lengths = np.square(points).sum(axis=1)
    size = max(1, BLOCK_CELLS // len(points))
    for start in range(0, len(anchors), size):
        block = anchors[start : start + size]
        for anchor, ranking in zip(block, lengths - 2 * points[block] @ points.T, strict=True):
            alike = labels == labels[anchor]
            others = np.flatnonzero(~alike)
            alike[anchor] = False
            yield int(anchor), ranking, np.flatnonzero(alike), others


def disorder(points: Floats, labels: Ints) -> Ints:
    """For each row, the number of its triplets whose far row is nearer than their near row."""
    counts = np.zeros(len(points), np.int64)
    for anchor, ranking, alike, others in _surroundings(points, labels, np.arange(len(points))):
        counts[anchor] = np.searchsorted(np.sort(ranking[others]), np.sort(ranking[alike])).sum()
    return counts


def _lowest(keys: Floats, count: int, skip: int) -> Ints:
    """Positions of the `count` lowest keys in order, past as many of `skip` as can be spared."""
    end = min(count + skip, len(keys))
    lowest = np.argpartition(keys, end - 1)[:end]
    return lowest[np.argsort(keys[lowest], kind="stable")][-count:]


def hardest_triplets(points: Floats, labels: Ints, counts: Ints, skip: int = 0) -> Ints:
    """`counts[i]` triplets for each anchor i: its farthest classmates with its nearest others.

    The `skip` most extreme partners of each kind are passed over as likely outliers. An anchor
    with too few partners repeats its triplets.
    """
    triplets = [np.empty((0, 3), np.int64)]
    for anchor, ranking, alike, others in _surroundings(points, labels, np.flatnonzero(counts)):
        side = math.ceil(math.sqrt(counts[anchor]))
        near = alike[_lowest(-ranking[alike], side, skip)]
        far = others[_lowest(ranking[others], side, skip)]
        turn = np.arange(counts[anchor])
        partners = near[turn // len(far) % len(near)], far[turn % len(far)]
        triplets.append(np.column_stack([np.full(len(turn), anchor), *partners]))
    return np.concatenate(triplets)
