"""A query's nearest rows among nested sets of the stored ones."""

from typing import NamedTuple

import numpy as np

from nearwise._kernels.distance import scratch
from nearwise._kernels.jit import allocating_kernel, inline_kernel
from nearwise._kernels.simd import FARTHEST, Array, allocate
from nearwise._kernels.state import unpack
from nearwise.learners.engine import Engine
from nearwise.memory import probes
from nearwise.memory.embedding import embed
from nearwise.memory.probes import ANY_SERIAL, LIMIT, gap_of, slot_of
from nearwise.memory.slots import NONE

NEAREST = 6
RANKED = 2  # The place, from 0, of the neighbour whose rank is found.
HIDDEN = 255  # The tier of a slot that is in no set.
ANY_TIME = np.empty(0, np.int64)


class Nearby(NamedTuple):
    """For each query and each set, the nearest rows by the rounded points."""

    slots: Array  # Nearest first; NONE where there are too few.
    gaps: Array  # Their squared distances, in steps of the grid.
    ranks: Array  # Of the third nearest, among the rows of all sets.


def find(engine: Engine, queries: Array, tiers: Array, sets: int, before: Array) -> Nearby:
    """Search sets of which the t-th holds the slots with a tier up to t.

    With `before`, each query sees only the rows with a lower serial than its own entry there.
    """
    shape = len(queries), sets, NEAREST
    found = Nearby(np.full(shape, NONE), np.full(shape, np.inf, np.float32), np.ones(shape[:2]))
    _find(engine.state(), queries, tiers, tiers == 0, tiers != HIDDEN, before, *found)
    return found


@allocating_kernel
def _find(
    packed: Array,
    queries: Array,
    tiers: Array,
    innermost: Array,
    allowed: Array,
    before: Array,
    found: Array,
    least: Array,
    ranks: Array,
) -> None:
    """Find how far the smallest set's nearest rows reach, and sort out all rows within that."""
    state = unpack(packed)
    embedding = state.embedding
    room = scratch(embedding.metric)
    point = allocate(embedding.points.shape[1], embedding.points)
    inner = probes.prepare(state.index, state.slots, False, allowed[:0], innermost, 1, NEAREST)
    outer = probes.prepare(state.index, state.slots, False, allowed[:0], allowed, 1, 0)
    for i in range(len(queries)):
        embed(embedding.metric, queries[i], room[1], point, room)
        latest = before[i] if len(before) else ANY_SERIAL
        probes.aim(inner, 0, point, NEAREST, 0, FARTHEST, latest)
        probes.run(inner, 0, 1)
        probes.aim(outer, 0, point, 0, 0, FARTHEST, latest)
        keys = outer.found[: probes.extend(outer, 0, -1, inner.terms[0, LIMIT], 0)]
        for key in keys:
            for tier in range(tiers[slot_of(key)], least.shape[1]):
                if not _insert(found[i, tier], least[i, tier], slot_of(key), gap_of(key)):
                    break
        for tier in range(least.shape[1] - 1):
            nearer = 0
            for key in keys:
                nearer += np.float32(gap_of(key)) <= least[i, tier, RANKED]
            ranks[i, tier] = max(1, nearer)


@inline_kernel
def _insert(slots: Array, gaps: Array, slot: int, whole_gap: int) -> bool:
    """Enter a row among the nearest, and tell whether it is one. The lower slot wins a tie."""
    gap = np.float32(whole_gap)
    place = len(slots)
    while place and (gap < gaps[place - 1] or (gap == gaps[place - 1] and slot < slots[place - 1])):
        place -= 1
        if place + 1 < len(slots):
            slots[place + 1] = slots[place]
            gaps[place + 1] = gaps[place]
        slots[place] = slot
        gaps[place] = gap
    return place < len(slots)
