"""The memory's arrays, and the kernels that keep them in step.

Stored rows fill the first slots, with no holes. The rows of each label form a linked list from
oldest to newest. Two tournaments over the labels find the largest, and that with the oldest row.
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

STORED, LABELLED, BLANK, NEXT_SERIAL, ROOM, WAITING_ROOM, THINS = range(7)  # Entries of `sizes`.
OLDER, NEWER, PLACE = range(3)  # Columns of `links`; PLACE is the row's index in `labelled`.
# Columns of `groups`, which has a row for each label. MASS is the sum of its rows' `mass`, and
# EVICTED is that of the rows that have left from its old end. EDGE is where `_edge` last stopped.
COUNT, OLDEST, NEWEST, EDGE, MASS, EVICTED = range(6)
LARGEST, EARLIEST = range(2)  # Rows of `standings`.
THINNING_DRAWS = 8
RECENT = 8  # A label's rows among the last memory / 8 arrivals are never thinned.
SHORT_WALK = 64
_SERIAL_BITS = 40


class Slots(NamedTuple):
    sizes: Array
    raw: Array
    label: Array
    serial: Array  # The order of arrival.
    loss: Array  # The sum of the capped losses of the constraints that a row has anchored.
    mass: Array  # 1 for the row itself, and 1 for each that was thinned out in its favour.
    blank: Array  # Whether a row has no value at all.
    links: Array
    labelled: Array  # The slots of labelled rows, to draw from uniformly.
    weights: Array  # A sum tree, to draw from by loss.
    groups: Array
    standings: Array  # Two trees of maxima over the labels.
    target: Array  # With number targets, each row's; all then share one label.


def allocate(capacity: int, width: int, labels: int, numbers: bool) -> Slots:
    """Return empty slots. The room for labels is a power of two."""
    groups = np.zeros((labels, 6), np.int64)
    groups[:, [OLDEST, NEWEST, EDGE]] = NONE
    return Slots(
        sizes=np.zeros(7, np.int64),
        raw=np.zeros((capacity, width)),
        label=np.zeros(capacity, np.int32),
        serial=np.zeros(capacity, np.int64),
        loss=np.zeros(capacity),
        mass=np.zeros(capacity, np.int64),
        blank=np.zeros(capacity, bool),
        links=np.zeros((capacity, 3), np.int32),
        labelled=np.zeros(capacity, np.int32),
        weights=sumtree.build(np.zeros(capacity)),
        groups=groups,
        standings=np.zeros((2, 2 * labels), np.int64),
        target=np.zeros(capacity if numbers else 0),
    )


@kernel
def admit(slots: Slots, code: int, row: Array, random: Array) -> int:
    """Store a new row, and return its slot: a free one, or that of the row that leaves for it."""
    room = slots.sizes[WAITING_ROOM] if code == UNLABELLED else slots.sizes[ROOM]
    slot = give_up(slots, code, room, random)
    if slot == NONE:
        slot = slots.sizes[STORED]
        slots.sizes[STORED] += 1
    else:
        unlink(slots, slot)
    blank = True
    for i in range(len(row)):
        slots.raw[slot, i] = row[i]
        blank &= math.isnan(row[i])
    slots.blank[slot] = blank
    slots.label[slot] = code
    slots.serial[slot] = slots.sizes[NEXT_SERIAL]
    slots.loss[slot] = 0.0
    slots.mass[slot] = 1
    slots.sizes[NEXT_SERIAL] += 1
    link(slots, slot, 0.0)
    return slot


@kernel
def give_up(slots: Slots, code: int, room: int, random: Array) -> int:
    """Return the row that must be unlinked before one with this label comes in, or NONE.

    The oldest row leaves, unless its label is rare. Then the largest label's past is thinned. So
    all labels reach equally far back, and no feature that follows time can seem to part them.
    A memory that does not thin gives up the oldest row of the largest label.
    """
    groups = slots.groups
    if code == UNLABELLED:
        return int(groups[code, OLDEST]) if groups[code, COUNT] >= room else NONE
    if slots.sizes[LABELLED] < room:
        return NONE
    largest = _leader(slots, LARGEST)
    earliest = _leader(slots, EARLIEST) if slots.sizes[THINS] else largest
    if 2 * groups[earliest, COUNT] < groups[largest, COUNT]:
        return _thin(slots, largest, random)
    slot = groups[earliest, OLDEST]
    groups[earliest, EVICTED] += slots.mass[slot]
    return int(slot)


@kernel
def _thin(slots: Slots, code: int, random: Array) -> int:
    """Have one of two successive rows of a label stand for both, and return the other.

    A row that has just become past joins the one before it, until that is as heavy as the others.
    Then the lightest of a few pairs is taken, so the past stays an even sample. Each of the two
    stays in proportion to its mass, so any sum over the rows is right on average.
    """
    links, mass, group = slots.links, slots.mass, slots.groups[code]
    edge = newer = _edge(slots, code)
    older = np.int64(links[newer, OLDER])
    if mass[older] + mass[newer] > 2 * group[MASS] // group[COUNT]:
        for _ in range(THINNING_DRAWS):
            slot = draw_member(slots, code, random)
            before = links[slot, OLDER]
            is_past = before != NONE and slots.serial[slot] < slots.serial[edge]
            if is_past and mass[before] + mass[slot] < mass[older] + mass[newer]:
                older, newer = before, slot
    both = mass[older] + mass[newer]
    older_stays = rng.uniform(random) * both < mass[older]
    stayer = older if older_stays else newer
    leaver = newer if older_stays else older
    mass[stayer] = both
    mass[leaver] = 0
    return int(leaver)


@kernel
def _edge(slots: Slots, code: int) -> int:
    """Return a label's newest row that is past, or else its second oldest."""
    links, serial, group = slots.links, slots.serial, slots.groups[code]
    second = links[group[OLDEST], NEWER]
    last = max(serial[group[NEWEST]] - slots.sizes[ROOM] // RECENT, serial[second])
    edge = group[NEWEST] if group[EDGE] == NONE else group[EDGE]
    while serial[edge] > last:
        edge = links[edge, OLDER]
    while links[edge, NEWER] != NONE and serial[links[edge, NEWER]] <= last:
        edge = links[edge, NEWER]
    group[EDGE] = edge
    return int(edge)


@inline_kernel
def stands_for(slots: Slots, slot: int) -> float:
    """Return how many rows a labelled row stands for: 1 over its chance of having been kept."""
    group = slots.groups[slots.label[slot]]
    return float(slots.mass[slot] * (1.0 + group[EVICTED] / group[MASS]))


@kernel
def link(slots: Slots, slot: int, weight_rate: float) -> None:
    """Enter a row under its label, in order of arrival."""
    code = slots.label[slot]
    older = slots.groups[code, NEWEST]
    newer = NONE
    steps = 0
    while older != NONE and slots.serial[older] > slots.serial[slot]:
        steps += 1
        newer = _shortcut(slots, slot, older) if steps == SHORT_WALK else older
        older = slots.links[newer, OLDER]
    _join(slots, code, older, slot)
    _join(slots, code, slot, newer)
    slots.groups[code, COUNT] += 1
    slots.groups[code, MASS] += slots.mass[slot]
    slots.sizes[BLANK] += slots.blank[slot]
    if code != UNLABELLED:
        slots.links[slot, PLACE] = slots.sizes[LABELLED]
        slots.labelled[slots.sizes[LABELLED]] = slot
        slots.sizes[LABELLED] += 1
        sumtree.assign(slots.weights, slot, weight(slots.loss[slot], weight_rate))
        _rank(slots, code)


@kernel
def _shortcut(slots: Slots, slot: int, newer: int) -> int:
    """Return a row of the same label that came soon after this one, so that the walk is short."""
    count = slots.sizes[LABELLED]
    for place in range(0, count, 1 + int(math.sqrt(count)) // 2):
        other = slots.labelled[place]
        between = slots.serial[slot] < slots.serial[other] < slots.serial[newer]
        if between and slots.label[other] == slots.label[slot]:
            newer = other
    return int(newer)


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
    if slots.groups[code, EDGE] == slot:
        slots.groups[code, EDGE] = slots.links[slot, OLDER]
    slots.groups[code, COUNT] -= 1
    slots.groups[code, MASS] -= slots.mass[slot]
    slots.sizes[BLANK] -= slots.blank[slot]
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
    if slots.groups[code, EDGE] == source:
        slots.groups[code, EDGE] = slot
    if code != UNLABELLED:
        slots.labelled[slots.links[slot, PLACE]] = slot
        sumtree.assign(slots.weights, source, 0.0)
        sumtree.assign(slots.weights, slot, weight(slots.loss[slot], weight_rate))


@kernel
def sample_evenly(slots: Slots, owed: Array, out: Array) -> int:
    """Write as many slots of each label as fit, spread over its mass, and return how many.

    `owed` holds a 0 for each label.
    """
    groups = slots.groups
    quota = len(out)
    while quota > 2:
        total = 0
        for code in range(1, len(groups)):
            total += min(quota, groups[code, COUNT])
        if total <= len(out):
            break
        quota = 7 * quota // 8
    taken = 0
    for slot in range(slots.sizes[STORED]):
        code = slots.label[slot]
        owed[code] += quota * slots.mass[slot]
        if code != UNLABELLED and owed[code] >= groups[code, MASS] and taken < len(out):
            owed[code] -= groups[code, MASS]
            out[taken] = slot
            taken += 1
    return taken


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
    """Update a label's standings. Of two that are as large, that with the older row leads."""
    count = slots.groups[code, COUNT]
    age = (1 << _SERIAL_BITS) - slots.serial[slots.groups[code, OLDEST]] if count else 0
    node = len(slots.groups) + code
    largest, earliest = slots.standings[LARGEST], slots.standings[EARLIEST]
    largest[node] = (count << _SERIAL_BITS) + age
    earliest[node] = age
    while node > 1:
        largest[node >> 1] = max(largest[node], largest[node ^ 1])
        earliest[node >> 1] = max(earliest[node], earliest[node ^ 1])
        node >>= 1


@inline_kernel
def _leader(slots: Slots, standing: int) -> int:
    """Return the code of the label that leads one of the tournaments."""
    tree = slots.standings[standing]
    node = 1
    while node < len(slots.groups):
        node = 2 * node + (tree[2 * node + 1] > tree[2 * node])
    return int(node - len(slots.groups))
