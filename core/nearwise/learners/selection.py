"""Who forms a triplet with an anchor: a near row of its label, and a far row of another."""

from typing import NamedTuple

import numpy as np

from nearwise._kernels import rng
from nearwise._kernels.jit import inline_kernel, kernel
from nearwise._kernels.simd import (
    Array,
    copy,
    prefetch,
    prefetch_row,
    squared_gap,
    squared_gaps,
    zeros,
)
from nearwise.memory.slots import COUNT, NONE, Slots, draw_labelled, draw_member

POOL = 128  # Rows drawn for each new row; all of its triplets look for partners among them.
FEWEST_NEAR = 4  # A label with fewer rows in the pool has more drawn for it.


class Pool(NamedTuple):
    slots: Array
    points: Array  # Copied side by side, so that they are scanned as a block.
    gaps: Array


def empty_pool(width: int) -> Pool:
    """Return room for a pool of points of this width."""
    return Pool(np.empty(POOL, np.uint32), zeros(POOL, width, np.int16), np.empty(POOL, np.float32))


@inline_kernel
def draw_pool(slots: Slots, points: Array, pool: Pool, random: Array) -> None:
    """Fill the pool with labelled rows."""
    for i in range(POOL):
        slot = pool.slots[i] = draw_labelled(slots, random)
        prefetch_row(points[slot])
        prefetch(slots.label, slot)
    for i in range(POOL):
        copy(points[pool.slots[i]], pool.points[i])


@kernel
def nearest_partners(
    slots: Slots, points: Array, anchor: int, pool: Pool, random: Array
) -> tuple[int, int]:
    """Return the nearest candidates of the anchor's label and of the others, or NONE.

    At most half of a label are candidates: always pulling on the very nearest row would
    overfit a small set.
    """
    code, point = slots.label[anchor], points[anchor]
    allowed, taken = slots.groups[code, COUNT] // 2, 0
    near, far = NONE, NONE
    near_gap = far_gap = np.float32(np.inf)
    squared_gaps(pool.points, point, pool.gaps)
    for i in range(POOL):
        slot, gap = pool.slots[i], _ranked(pool.gaps[i])
        if slots.label[slot] != code:
            if gap < far_gap:
                far, far_gap = slot, gap
        elif taken < allowed and slot != anchor:
            taken += 1
            if gap < near_gap:
                near, near_gap = slot, gap
    for _ in range(min(FEWEST_NEAR, allowed) - taken):
        slot = _classmate(slots, anchor, random)
        gap = _ranked(squared_gap(point, points[slot]))
        if gap < near_gap:
            near, near_gap = slot, gap
    return near, far


@kernel
def number_partners(
    slots: Slots, points: Array, anchor: int, pool: Pool, nearest: bool, random: Array
) -> tuple[int, int]:
    """Return two rows of the pool, the one whose target is nearer the anchor's first, or NONE.

    They are the nearest row, and the nearest whose target is not just as far off.
    """
    squared_gaps(pool.points, points[anchor], pool.gaps)
    for i in range(0 if nearest else POOL):
        pool.gaps[i] = 1.0 + rng.uniform(random)
    target, first, second = slots.target[anchor], NONE, NONE
    first_error = second_error = -1.0
    first_gap = second_gap = np.float32(np.inf)
    for i in range(POOL):
        gap = _ranked(pool.gaps[i])
        if gap < second_gap and pool.slots[i] != anchor:
            slot, error = pool.slots[i], abs(slots.target[pool.slots[i]] - target)
            if gap < first_gap:
                if error != first_error:
                    second, second_gap, second_error = first, first_gap, first_error
                first, first_gap, first_error = slot, gap, error
            elif error != first_error:
                second, second_gap, second_error = slot, gap, error
    return (first, second) if first_error < second_error else (second, first)


@kernel
def random_partners(slots: Slots, anchor: int, random: Array) -> tuple[int, int]:
    """Return a random row of the anchor's label and one of another, or NONE."""
    code = slots.label[anchor]
    if slots.groups[code, COUNT] > 1:
        for _ in range(POOL):
            far = draw_labelled(slots, random)
            if slots.label[far] != code:
                return _classmate(slots, anchor, random), far
    return NONE, NONE


@inline_kernel
def _classmate(slots: Slots, anchor: int, random: Array) -> int:
    slot = anchor
    while slot == anchor:
        slot = draw_member(slots, slots.label[anchor], random)
    return slot


@inline_kernel
def _ranked(gap: np.float32) -> np.float32:
    """A duplicate teaches nothing, so it is the last choice."""
    return gap if gap > 0 else np.float32(1e30)
