"""Samples of stored rows that need no random state, so that a replay draws the same."""

import numpy as np

from nearwise._kernels.simd import Array
from nearwise.memory import Memory

GOLDEN = 0.6180339887498949


def lots(serials: Array) -> Array:
    """Return a number from 0 to 1 for each serial. Those of any run of rows are evenly spread."""
    turns = serials * GOLDEN
    return np.asarray(turns - np.floor(turns))


def evenly(rows: Array, most: int) -> Array:
    """Return up to `most` of some rows, at even steps."""
    if len(rows) <= most:
        return rows
    return np.asarray(rows[(2 * np.arange(most) + 1) * len(rows) // (2 * most)])


def stratified(memory: Memory, rows: Array, most: int) -> tuple[Array, Array]:
    """Return up to `most` of these slots, and how many rows of the stream each stands for.

    A label's part of the sample goes by the root of its count, so a rare one is not left out.
    """
    weights = memory.stands_for(rows)
    if len(rows) <= most:
        return rows, weights
    codes = memory.slots.label[rows]
    roots = np.sqrt(np.bincount(codes))[codes]
    keys = lots(memory.slots.serial[rows]) * roots
    order = np.argpartition(keys, most)
    taken = np.sort(order[:most])
    return rows[taken], weights[taken] * np.maximum(1.0, roots[taken] / keys[order[most]])
