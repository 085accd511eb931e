"""The memory's arrays, and the kernels that keep them in step.

Stored rows fill the first slots, with no holes. The rows of each label form a linked list from
oldest to newest. A tournament over the labels finds the one that must give up a row.
"""

import math
from typing import NamedTuple

import numpy as np

from nearwise._kernels import rng, sumtree
from nearwise._kernels.jit import inline_kernel, kernel
from nearwise._kernels.simd import Array

NONE = -1
UNLABELLED = 0  # Labels have codes from 1 up.
HEAVIEST = 8.0  # Without a cap, the weights collapse onto one row.

STORED, LABELLED, NEXT_SERIAL = range(3)  # Entries of `sizes`.
OLDER, NEWER, PLACE = range(3)  # Columns of `links`; PLACE is the row's index in `labelled`.
COUNT, OLDEST, NEWEST, EVICTED = range(4)  # Columns of `groups`, which has a row for each label.
MOST_EVICTED = 2**31 - 1
_SERIAL_BITS = 40


class Slots(NamedTuple):
    sizes: Array
    raw: Array
    label: Array
    serial: Array  # The order of arrival.
    loss: Array  # The sum of the capped losses of the constraints that a row has anchored.
    links: Array
    labelled: Array  # The slots of labelled rows, to draw from uniformly.
    weights: Array  # A sum tree, to draw from by loss.
    groups: Array
    crowding: Array  # A tree of maxima over the labels.
    target: Array  # With number targets, each row's; all then share one label.


def allocate(capacity: int, width: int, labels: int, numbers: bool) -> Slots:
    """Return empty slots. The room for labels is a power of two."""
    groups = np.full((labels, 4), NONE, np.int32)
    groups[:, [COUNT, EVICTED]] = 0
    return Slots(
        sizes=np.zeros(3, np.int64),
        raw=np.zeros((capacity, width)),
        label=np.zeros(capacity, np.int32),
        serial=np.zeros(capacity, np.int64),
        loss=np.zeros(capacity),
        links=np.zeros((capacity, 3), np.int32),
        labelled=np.zeros(capacity, np.int32),
        weights=sumtree.build(np.zeros(capacity)),
        groups=groups,
        crowding=np.zeros(2 * labels, np.int64),
        target=np.zeros(capacity if numbers else 0),
    )


@kernel
def admit(slots: Slots, code: int, limit: int) -> int:
    """Return the slot for a new row: a free one, or that of the row that leaves for it."""
    slot = leaver(slots, code, limit)
    if slot == NONE:
        slot = slots.sizes[STORED]
        slots.sizes[STORED] += 1
    else:
        count_eviction(slots, slot)
        unlink(slots, slot)
    slots.label[slot], slots.serial[slot], slots.loss[slot] = code, slots.sizes[NEXT_SERIAL], 0.0
    slots.sizes[NEXT_SERIAL] += 1
    link(slots, slot, 0.0)
    return slot


@inline_kernel
def count_eviction(slots: Slots, slot: int) -> None:
    """Note that a row is about to leave for want of room."""
    group = slots.groups[slots.label[slot]]
    group[EVICTED] += group[EVICTED] < MOST_EVICTED


@kernel
def leaver(slots: Slots, code: int, limit: int) -> int:
    """Return the slot that must be emptied before a row with this label comes in, or NONE."""
    if code == UNLABELLED:
        return int(slots.groups[code, OLDEST]) if slots.groups[code, COUNT] >= limit else NONE
    if slots.sizes[LABELLED] < limit:
        return NONE
    node = 1
    while node < len(slots.groups):
        node = 2 * node + (slots.crowding[2 * node + 1] > slots.crowding[2 * node])
    return int(slots.groups[node - len(slots.groups), OLDEST])


@kernel
def link(slots: Slots, slot: int, weight_rate: float) -> None:
    """Enter a row under its label, in order of arrival."""
    code = slots.label[slot]
    older, newer = slots.groups[code, NEWEST], NONE
    while older != NONE and slots.serial[older] > slots.serial[slot]:
        older, newer = slots.links[older, OLDER], older
    _join(slots, code, older, slot)
    _join(slots, code, slot, newer)
    slots.groups[code, COUNT] += 1
    if code != UNLABELLED:
        slots.links[slot, PLACE] = slots.sizes[LABELLED]
        slots.labelled[slots.sizes[LABELLED]] = slot
        slots.sizes[LABELLED] += 1
        sumtree.assign(slots.weights, slot, weight(slots.loss[slot], weight_rate))
        _rank(slots, code)


@kernel
def link_all(slots: Slots, order: Array, weight_rate: float) -> None:
    """Link many rows."""
    for slot in order:
        link(slots, int(np.int64(slot)), weight_rate)


@kernel
def unlink(slots: Slots, slot: int) -> None:
    """Take a row out of its label."""
    code = slots.label[slot]
    _join(slots, code, slots.links[slot, OLDER], slots.links[slot, NEWER])
    slots.groups[code, COUNT] -= 1
    if slots.groups[code, COUNT] == 0:
        slots.groups[code, EVICTED] = 0
    if code != UNLABELLED:
        slots.sizes[LABELLED] -= 1
        place, last = slots.links[slot, PLACE], slots.labelled[slots.sizes[LABELLED]]
        slots.labelled[place], slots.links[last, PLACE] = last, place
        sumtree.assign(slots.weights, slot, 0.0)
        _rank(slots, code)


@kernel
def take_place(slots: Slots, source: int, slot: int, weight_rate: float) -> None:
    """Point the links of a row at the slot that it has been copied to."""
    code = slots.label[slot]
    _join(slots, code, slots.links[slot, OLDER], slot)
    _join(slots, code, slot, slots.links[slot, NEWER])
    if code != UNLABELLED:
        slots.labelled[slots.links[slot, PLACE]] = slot
        sumtree.assign(slots.weights, source, 0.0)
        sumtree.assign(slots.weights, slot, weight(slots.loss[slot], weight_rate))


@kernel
def mark_newest(
    groups: Array, links: Array, serial: Array, among: Array, most: int, before: int, out: Array
) -> None:
    """Mark each label's `most` newest rows with a serial under `before`; only `among`, if given."""
    for code in range(1, len(groups)):
        slot, taken = groups[code, NEWEST], 0
        while slot != NONE and taken < most:
            out[slot] = serial[slot] < before and (len(among) == 0 or among[slot])
            slot, taken = links[slot, OLDER], taken + out[slot]


@inline_kernel
def weight(loss: float, weight_rate: float) -> float:
    """Return a row's weight: equation 6 of Le Capitaine's LWIS, compounded and capped."""
    return min(HEAVIEST, math.exp(weight_rate * loss)) if loss > 0.0 else 1.0


@inline_kernel
def charge(slots: Slots, slot: int, loss: float, weight_rate: float) -> None:
    """Add a constraint's relative loss, capped at 1, to its anchor."""
    if loss > 0.0 and slots.label[slot] != UNLABELLED:
        slots.loss[slot] += min(loss, 1.0)
        sumtree.assign(slots.weights, slot, weight(slots.loss[slot], weight_rate))


@inline_kernel
def draw_labelled(slots: Slots, random: Array) -> int:
    """Draw a labelled row uniformly."""
    return int(slots.labelled[rng.below(random, slots.sizes[LABELLED])])


@inline_kernel
def draw_member(slots: Slots, code: int, random: Array) -> int:
    """Draw a row of one label uniformly: walk a short list, or else draw until one fits."""
    count = np.int64(slots.groups[code, COUNT])
    if count * count <= 2 * slots.sizes[LABELLED]:
        slot = slots.groups[code, OLDEST]
        for _ in range(rng.below(random, int(count))):
            slot = slots.links[slot, NEWER]
        return int(slot)
    while True:
        slot = draw_labelled(slots, random)
        if slots.label[slot] == code:
            return int(slot)


@inline_kernel
def _join(slots: Slots, code: int, older: int, newer: int) -> None:
    if older == NONE:
        slots.groups[code, OLDEST] = newer
    else:
        slots.links[older, NEWER] = newer
    if newer == NONE:
        slots.groups[code, NEWEST] = older
    else:
        slots.links[newer, OLDER] = older


@inline_kernel
def _rank(slots: Slots, code: int) -> None:
    """Update a label's standing: more rows beat fewer, and then the older first row wins."""
    count, node = np.int64(slots.groups[code, COUNT]), len(slots.groups) + code
    key = (count << _SERIAL_BITS) - slots.serial[slots.groups[code, OLDEST]] if count else 0
    slots.crowding[node] = key
    while node > 1:
        key = max(key, slots.crowding[node ^ 1])
        node >>= 1
        slots.crowding[node] = key
