"""A query's nearest rows among nested sets of the stored ones, from one scan."""

from typing import NamedTuple

import numpy as np

from nearwise._kernels import simd
from nearwise._kernels.distance import scratch
from nearwise._kernels.jit import allocating_kernel, inline_kernel
from nearwise._kernels.simd import TILE, Array, allocate, reserve
from nearwise._kernels.state import unpack
from nearwise.learners.engine import Engine
from nearwise.memory import search
from nearwise.memory.embedding import embed
from nearwise.memory.slots import NONE, STORED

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
    _find(engine.state(), queries, tiers, tiers != HIDDEN, before, *found)
    return found


@allocating_kernel
def _find(
    packed: Array,
    queries: Array,
    tiers: Array,
    allowed: Array,
    before: Array,
    found: Array,
    least: Array,
    ranks: Array,
) -> None:
    state = unpack(packed)
    embedding = state.embedding
    stored = state.slots.sizes[STORED]
    room = scratch(embedding.metric)
    point = allocate(embedding.points.shape[1], embedding.points)
    gaps = reserve(stored + -stored % TILE, embedding.coordinates)
    for i in range(len(queries)):
        embed(embedding.metric, queries[i], room[1], point, room)
        search.scan(embedding.tiles, stored, allowed, point, gaps, i)
        if len(before):
            hide_later(state.slots.serial[:stored], before[i], gaps)
        slot = simd.find_at_most(gaps, 0, np.inf)
        while slot < len(gaps):
            tier = int(np.int64(tiers[slot]))
            while tier < least.shape[1] and gaps[slot] < least[i, tier, NEAREST - 1]:
                _insert(found[i, tier], least[i, tier], slot, gaps[slot])
                tier += 1
            slot = simd.find_at_most(gaps, slot + 1, least[i, 0, NEAREST - 1] - 1.0)
        for tier in range(least.shape[1] - 1):
            nearer = 0
            for slot in range(stored):
                nearer += gaps[slot] <= least[i, tier, RANKED]
            ranks[i, tier] = max(1, nearer)


@inline_kernel
def hide_later(serials: Array, before: int, gaps: Array) -> None:
    """Keep a search from the rows whose serial is not under a bound."""
    for slot in range(len(serials)):
        gaps[slot] = gaps[slot] if serials[slot] < before else np.float32(np.nan)


@inline_kernel
def _insert(slots: Array, gaps: Array, slot: int, gap: float) -> None:
    place = len(slots) - 1
    while place and gap < gaps[place - 1]:
        slots[place] = slots[place - 1]
        gaps[place] = gaps[place - 1]
        place -= 1
    slots[place] = slot
    gaps[place] = gap
