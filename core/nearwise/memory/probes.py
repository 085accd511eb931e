"""Which rows have the smallest gaps from a point, found by opening only the boxes that are near.

A row's *gap* is its squared distance from the point on the grid, up to `FARTHEST`. Rows are
handed on as keys, which order them by gap and then by slot.
"""

import math
from typing import NamedTuple

import numpy as np

from nearwise._kernels import simd
from nearwise._kernels.jit import allocating_kernel, inline_kernel, kernel
from nearwise._kernels.simd import FARTHEST, TILE, WIDTH, Array, load, repeat, reserve, store
from nearwise.memory.index import GROUP, SLOT_BITS, SLOT_MASK, USED, Index
from nearwise.memory.slots import LABELLED, STORED, UNLABELLED, Slots

NO_KEY = 2**63 - 1  # Its gap is FARTHEST.
ANY_SERIAL = 2**62
OPENED = 2**32 - 1  # As the gap of a box, it is beyond any limit.
NEAREST_FIRST = 6  # Groups that a probe opens by itself, before it joins the others of its batch.
SIFTED = 2**62

# Entries of `terms`. A probe takes rows with a gap above FLOOR and up to LIMIT, and a serial under
# BEFORE. It ranks them, and keeps LIMIT at SLACK grid steps beyond the RANKED-th. If RANKED is 0 it
# lists them all in `found` instead, up to FILLED.
FLOOR, LIMIT, BEFORE, RANKED, SLACK, FILLED = range(6)


class Probes(NamedTuple):
    """A batch of searches among the same rows. The matrices have a row for each."""

    searched: Index
    stored: int
    label: Array  # By slot, as are `serial` and `allowed`.
    serial: Array
    least_code: int
    wanted: Array  # By code. Empty, it filters nothing out, and nor does `allowed`.
    allowed: Array
    patience: Array  # How many more rows may fail the filters before `_sift` pays, or SIFTED.
    sieve: Array  # Once sifted, a bit for each place whose row passes them.
    terms: Array
    points: Array  # With their coordinates in the index's order.
    bounds: Array  # The gaps of the groups' boxes.
    rankings: Array  # The smallest keys so far, in order: at least one more than was asked for.
    found: Array
    gaps: Array  # Scratch, for a tile.


@allocating_kernel
def prepare(
    index: Index, slots: Slots, labelled: bool, wanted: Array, allowed: Array, count: int, k: int
) -> Probes:
    """Return room for `count` searches for up to k rows, which may have to be `labelled`."""
    stored = slots.sizes[STORED]
    gaps = reserve(TILE, np.uint32(0))
    words = reserve(1 + len(index.tiles) + stored, slots.serial)
    words[0] = stored // 32 + TILE
    return Probes(
        index,
        stored,
        slots.label,
        slots.serial,
        UNLABELLED + (labelled and slots.sizes[LABELLED] < stored),
        wanted,
        allowed,
        words[:1],
        words[1 : 1 + len(index.tiles)],
        reserve((count, 6), slots.serial),
        reserve((count, 2 * len(index.axes)), index.tiles),
        reserve((count, WIDTH * len(index.group_boxes)), gaps),
        reserve((count, (k // WIDTH + 1) * WIDTH), slots.serial),
        words[1 + len(index.tiles) :],
        gaps,
    )


@inline_kernel
def slot_of(key: int) -> int:
    """Return a key's slot."""
    return int(key & SLOT_MASK)


@inline_kernel
def gap_of(key: int) -> int:
    """Return a key's gap."""
    return key >> SLOT_BITS


@kernel
def aim(probes: Probes, i: int, point: Array, k: int, slack: int, limit: int, before: int) -> None:
    """Set what the i-th probe looks for."""
    axes = probes.searched.axes
    for axis in range(2 * len(axes)):
        probes.points[i, axis] = point[axes[axis // 2] + axis % 2]
    clear(probes.rankings[i])
    terms = probes.terms[i]
    terms[FLOOR] = -1
    terms[LIMIT] = limit
    terms[BEFORE] = before
    terms[RANKED] = k
    terms[SLACK] = slack


@kernel
def run(probes: Probes, start: int, stop: int) -> None:
    """Fill some probes' rankings.

    Each first opens its nearest groups, which is often all that it needs. The other groups are
    taken in turn, so that where no box can be skipped, the batch reads each from memory once.
    """
    index = probes.searched
    groups = (index.counts[USED] + GROUP - 1) // GROUP
    unfinished = False
    for i in range(start, stop):
        bounds = probes.bounds[i]
        for block in range(len(index.group_boxes)):
            store(bounds, block * WIDTH, simd.box_gaps(index.group_boxes[block], probes.points[i]))
        for group in range(groups, len(bounds)):
            bounds[group] = OPENED
        for turn in range(min(groups, NEAREST_FIRST)):
            group = simd.find_least(bounds)
            if bounds[group] > probes.terms[i, LIMIT]:
                break
            _open(probes, i, group)
            unfinished |= turn == NEAREST_FIRST - 1
    for group in range(groups if unfinished else 0):
        for i in range(start, stop):
            if probes.bounds[i, group] <= probes.terms[i, LIMIT]:
                _open(probes, i, group)


@kernel
def extend(probes: Probes, i: int, floor: int, limit: int, filled: int) -> int:
    """List in `found`, from `filled` on, the rows with a gap above a floor and up to a limit.

    Returns where they end. They come in no fixed order, and from the ranking if that has them all.
    """
    terms = probes.terms[i]
    ranking = probes.rankings[i]
    is_ranked = terms[RANKED] > 0 and limit <= terms[LIMIT]
    if is_ranked and (limit < gap_of(ranking[-1]) or ranking[-1] == NO_KEY):
        for key in ranking:
            if key != NO_KEY and floor < gap_of(key) <= limit:
                probes.found[filled] = key
                filled += 1
        return filled
    terms[FLOOR] = floor
    terms[LIMIT] = limit
    terms[RANKED] = 0
    terms[FILLED] = filled
    run(probes, i, i + 1)
    return int(terms[FILLED])


@kernel
def _open(probes: Probes, i: int, group: int) -> None:
    """Scan those of a group's tiles whose boxes are within the limit, the nearest first."""
    index = probes.searched
    terms = probes.terms[i]
    point = probes.points[i]
    gaps = probes.gaps
    probes.bounds[i, group] = OPENED
    first = group * WIDTH
    store(gaps, 0, simd.box_gaps(index.tile_boxes[group], point))
    for tile in range((index.counts[USED] + TILE - 1) // TILE - first, WIDTH):
        gaps[tile] = OPENED
    if probes.patience[0] < 0:
        _sift(probes)
    is_sifted = probes.patience[0] == SIFTED
    for tile in range(min(WIDTH, len(index.tiles) - first) if is_sifted else 0):
        gaps[tile] = gaps[tile] if probes.sieve[first + tile] else OPENED
    bounds = load(gaps, 0)
    tile = simd.find_least(gaps[:WIDTH])
    waiting = simd.at_most(bounds, repeat(terms[LIMIT], gaps))
    while waiting:
        waiting ^= 1 << tile
        following = simd.first_bit(waiting) if waiting else tile

        ahead = index.tiles[first + following]
        near = simd.scan_tile(index.tiles[first + tile], ahead, point, terms[LIMIT], gaps)
        near &= probes.sieve[first + tile] if is_sifted else near
        if near:
            _take(probes, i, (first + tile) * TILE, near)
            waiting &= simd.at_most(bounds, repeat(terms[LIMIT], gaps))
        tile = simd.first_bit(waiting)


@inline_kernel
def _take(probes: Probes, i: int, start: int, near: int) -> None:
    """Rank or list the rows of a tile that have a bit in `near`, if they pass the filters."""
    terms = probes.terms[i]
    ranking = probes.rankings[i]
    k = terms[RANKED]
    slots = probes.searched.slot_at[start : start + TILE]
    simd.prefetch_row(slots)
    while near:
        place = simd.first_bit(near)
        near &= near - 1
        slot = int(np.int64(slots[place]))
        gap = int(np.int64(probes.gaps[place]))
        if slot >= probes.stored:
            continue
        if not _passes(probes, slot):
            probes.patience[0] -= 1
        elif terms[BEFORE] == ANY_SERIAL or probes.serial[slot] < terms[BEFORE]:
            if k:
                enter(ranking, gap << SLOT_BITS | slot)
            elif gap > terms[FLOOR]:
                probes.found[terms[FILLED]] = gap << SLOT_BITS | slot
                terms[FILLED] += 1
    if k:
        gap = gap_of(ranking[k - 1])
        terms[LIMIT] = min(terms[LIMIT], widened(gap, terms[SLACK]))


@kernel
def _sift(probes: Probes) -> None:
    """Put all rows through the filters at once, so that tiles in which none passes are skipped."""
    for tile in range(len(probes.sieve)):
        probes.sieve[tile] = 0
    for slot in range(probes.stored):
        if _passes(probes, slot):
            place = probes.searched.place_of[slot]
            probes.sieve[place // TILE] |= 1 << place % TILE
    probes.patience[0] = SIFTED


@inline_kernel
def _passes(probes: Probes, slot: int) -> bool:
    """Tell whether a row passes the filters. Only those in use read anything."""
    if len(probes.allowed) and not probes.allowed[slot]:
        return False
    if len(probes.wanted) and not probes.wanted[probes.label[slot]]:
        return False
    return bool(not probes.least_code or probes.label[slot] >= probes.least_code)


@inline_kernel
def widened(gap: int, steps: int) -> int:
    """Return the gap of a point that is some grid steps farther off."""
    return min(FARTHEST, gap + steps * (2 * int(math.sqrt(gap) + 1.0) + steps))


@inline_kernel
def clear(ranking: Array) -> None:
    """Empty a ranking."""
    for place in range(len(ranking)):
        ranking[place] = NO_KEY


@inline_kernel
def enter(ranking: Array, key: int) -> None:
    """Put a key into its place in a padded ranking, a chunk at a time. The largest drops out.

    Taking the minimum last would compile to a masked store, which is slow on many processors.
    """
    keys = repeat(key, ranking)
    previous = repeat(0, ranking)
    for chunk in range(len(ranking) // WIDTH):
        ours = load(ranking, chunk * WIDTH)
        shifted = simd.shift_in(previous, ours)
        store(ranking, chunk * WIDTH, simd.maximum(shifted, simd.minimum(ours, keys)))
        previous = ours
        if ranking[chunk * WIDTH + WIDTH - 1] == NO_KEY:
            break
