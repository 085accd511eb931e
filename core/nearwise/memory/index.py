"""The rounded points in an order that keeps near ones together, with boxes around them.

A *tile* holds 64 points and a *group* 16 tiles, and each has a box. The order is that of a k-d
tree's leaves. A new row goes to the end and leaves a hole where its slot's last row was, until
`refresh` sorts it in. The order decides only how quick a search is, never what it finds.
"""

from typing import NamedTuple, Self

import numpy as np

from nearwise._kernels import simd
from nearwise._kernels.jit import allocating_kernel, inline_kernel, kernel
from nearwise._kernels.simd import GRID_WIDTH, TILE, WIDTH, Array, allocate, load_grid, reserve
from nearwise.memory.embedding import EDGE

GROUP = WIDTH * TILE  # In places.
VACANT = 2**31 - 1  # In place of a slot or a place.
SLOT_BITS = 32  # A *key* is a number to order by, and in these last bits a slot.
SLOT_MASK = 2**SLOT_BITS - 1
SPARE = 5  # There is a place to spare for one row in this many.
STALE = 8  # All rows are sorted again after this many refreshes, or when one in as many is new.
SAMPLED = 32  # Rows from which a cut is chosen.
DEEPEST = 256  # No cut is more uneven than 1 to 7, so no more than this many lie on a path.

# Entries of `counts`: the places in use, those that were after the last refresh and after the last
# sort of all rows, and the refreshes since that.
USED, REFRESHED, SORTED, AGE = range(4)


class Index(NamedTuple):
    counts: Array
    axes: Array  # The first coordinate of each pair, as tiles hold them: the most varied first.
    slot_at: Array  # By place. A slot that is not in use may keep its place.
    place_of: Array  # By slot.
    tiles: Array  # Laid out for `simd.scan_tile`,
    tile_boxes: Array  # and these two for `simd.box_gaps`.
    group_boxes: Array

    @classmethod
    def empty(cls, capacity: int, pairs: int) -> Self:
        """Return an index with no rows, for points with this many pairs of coordinates."""
        tiles = -(-(capacity + capacity // SPARE) // TILE)
        groups = -(-tiles // WIDTH)
        return cls(
            counts=np.zeros(4, np.int64),
            axes=np.arange(0, 2 * pairs, 2),
            slot_at=np.full(tiles * TILE, VACANT, np.int32),
            place_of=np.full(capacity, VACANT, np.int32),
            tiles=_blocks(tiles, pairs, 2 * TILE),
            tile_boxes=_blocks(groups, pairs, 2 * GRID_WIDTH),
            group_boxes=_blocks(-(-groups // WIDTH), pairs, 2 * GRID_WIDTH),
        )

    def copy(self) -> Self:
        """Return an index with arrays of its own."""
        twin = self.empty(len(self.place_of), len(self.axes))
        for target, source in zip(twin, self, strict=True):
            np.copyto(target, source)
        return twin

    def move(self, source: int, target: int) -> None:
        """Note that a row has been copied to another slot, and that its own is now free."""
        kept = self.place_of.item(source)
        freed = self.place_of.item(target)
        self.place_of[target] = kept
        self.place_of[source] = freed
        self.slot_at[kept] = target
        self.slot_at[freed] = source

    def is_untidy(self, stored: int) -> bool:
        """Tell whether so many rows have come since the last refresh that another would pay."""
        return bool(self.counts[USED] - self.counts[REFRESHED] > max(GROUP, stored // 16))

    def refresh(self, points: Array, stored: int) -> None:
        """Read all points again. Sort the newer rows among themselves, or now and then all."""
        used, _, settled, age = self.counts.tolist()
        if used < stored or used - settled > stored // STALE or age >= STALE:
            start = age = 0
            settled = stored
            slots = np.arange(stored)
            if stored > GROUP:
                spreads = points[: stored : stored // 256, : 2 * len(self.axes)].var(0)
                self.axes[:] = 2 * np.argsort(-spreads[::2] - spreads[1::2])
        else:
            start = min(settled, used) // GROUP * GROUP
            slots = self.slot_at[start:used].astype(np.int64)
            slots = slots[slots < stored]
        _arrange(self, points, stored, start, slots)
        self.counts[:] = start + len(slots), start + len(slots), settled, age + 1


def _blocks(count: int, pairs: int, width: int) -> Array:
    return simd.zeros(count * pairs, width, np.int16).reshape(count, pairs, width)


@kernel
def put(index: Index, point: Array, slot: int, stored: int) -> None:
    """Enter a slot's new point: at the end, or if no place can be spared, over its old one."""
    place = int(np.int64(index.place_of[slot]))
    used = index.counts[USED]
    if place == VACANT or used + len(index.place_of) - stored < len(index.slot_at):
        if place != VACANT:
            index.slot_at[place] = VACANT
        place = index.place_of[slot] = used
        index.slot_at[place] = slot
        index.counts[USED] += 1
    _write(index.tiles[place // TILE], index.axes, place % TILE, point)
    _enclose(index, place // TILE, point, point, place == used and place % TILE == 0)


@allocating_kernel
def _arrange(index: Index, points: Array, stored: int, start: int, slots: Array) -> None:
    """Give the places from `start` to these slots, sorted, and write all tiles and boxes."""
    floats = allocate(2 * points.shape[1], np.float32(0))
    _sort(points, slots, floats, reserve(DEEPEST, slots))
    for place in range(start, index.counts[USED]):
        if index.slot_at[place] != VACANT:
            index.place_of[index.slot_at[place]] = VACANT
        index.slot_at[place] = VACANT
    for i in range(len(slots)):
        index.slot_at[start + i] = slots[i] & SLOT_MASK
        index.place_of[slots[i] & SLOT_MASK] = start + i
    low = reserve(points.shape[1], points)
    high = reserve(points.shape[1], points)
    for tile in range((start + len(slots) + TILE - 1) // TILE):
        _fill(index, points, stored, tile, low, high)


@kernel
def _fill(index: Index, points: Array, stored: int, tile: int, low: Array, high: Array) -> None:
    """Write a tile and its box. `low` and `high` are scratch."""
    for axis in range(len(low)):
        low[axis] = EDGE
        high[axis] = -EDGE
    for place in range(tile * TILE, (tile + 1) * TILE):
        if place + WIDTH < len(index.slot_at) and index.slot_at[place + WIDTH] < stored:
            simd.prefetch_row(points[index.slot_at[place + WIDTH]])
        if index.slot_at[place] < stored:
            point = points[index.slot_at[place]]
            _write(index.tiles[tile], index.axes, place % TILE, point)
            for chunk in range(len(point) // GRID_WIDTH):
                at = chunk * GRID_WIDTH
                simd.store(low, at, simd.minimum(load_grid(point, at), load_grid(low, at)))
                simd.store(high, at, simd.maximum(load_grid(point, at), load_grid(high, at)))
    _enclose(index, tile, low, high, True)


@inline_kernel
def _write(tile: Array, axes: Array, place: int, point: Array) -> None:
    for pair in range(len(axes)):
        first = point[axes[pair]]
        second = point[axes[pair] + 1]
        tile[pair, 2 * place] = first
        tile[pair, 2 * place + 1] = second


@kernel
def _enclose(index: Index, tile: int, low: Array, high: Array, is_new: bool) -> None:
    """Stretch the boxes of a tile and of its group over two corners. A new tile has no box yet."""
    boxes = index.tile_boxes
    box = tile
    for _ in range(2):
        block = boxes[box // WIDTH]
        for i in range(2 * len(block)):
            axis = index.axes[i // 2] + i % 2
            row = block[i // 2]
            at = 2 * (box % WIDTH) + i % 2
            least = low[axis]
            most = high[axis]
            row[at] = least if is_new or least < row[at] else row[at]
            at += GRID_WIDTH
            row[at] = most if is_new or most > row[at] else row[at]
        is_new = is_new and box % WIDTH == 0
        boxes = index.group_boxes
        box //= WIDTH


@kernel
def _sort(points: Array, keys: Array, floats: Array, ends: Array) -> None:
    """Cut the slots in two again and again, into whole groups and then into whole tiles.

    Each cut is across the coordinate that varies most, near its mean, which sets outliers apart.
    The slots become keys. `floats` and `ends` are scratch.
    """
    start = 0
    depth = 0
    ends[0] = len(keys)
    while depth >= 0:
        part = keys[start : ends[depth]]
        if len(part) <= TILE:
            start = ends[depth]
            depth -= 1
            continue
        axis, mean = _widest(points, part, floats)
        below = 0
        for i in range(len(part)):
            slot = part[i] & SLOT_MASK
            part[i] = np.int64(points[slot, axis]) << SLOT_BITS | slot
            below += points[slot, axis] < mean
        unit = GROUP if len(part) > GROUP else TILE
        below = min(max(below, len(part) // 8), len(part) - len(part) // 8)
        cut = unit * min(max(1, (below + unit // 2) // unit), (len(part) - 1) // unit)
        _partition(part, cut)
        depth += 1
        ends[depth] = start + cut


@kernel
def _widest(points: Array, keys: Array, floats: Array) -> tuple[int, float]:
    """Return the coordinate that varies most in a sample of the rows, and its mean there."""
    width = points.shape[1]
    sums = floats[:width]
    squares = floats[width:]
    for axis in range(2 * width):
        floats[axis] = 0.0
    origin = points[keys[0] & SLOT_MASK]
    for i in range(SAMPLED):
        point = points[keys[i * len(keys) // SAMPLED] & SLOT_MASK]
        for axis in range(width):
            offset = np.float32(np.int32(point[axis] - origin[axis]))
            sums[axis] += offset
            squares[axis] += offset * offset
    widest = 0
    for axis in range(width):
        squares[axis] -= sums[axis] * sums[axis] / SAMPLED
        widest = axis if squares[axis] > squares[widest] else widest
    return widest, origin[widest] + sums[widest] / SAMPLED


@kernel
def _partition(keys: Array, cut: int) -> None:
    """Bring the `cut` smallest keys to the front: Hoare's selection, with no branch on a key."""
    start = 0
    stop = len(keys)
    while start < cut < stop:
        chosen = start + (stop * 2654435761 >> 8) % (stop - start)  # As good as random.
        pivot = keys[chosen]
        keys[chosen] = keys[stop - 1]
        edge = start
        for i in range(start, stop - 1):
            key = keys[i]
            keys[i] = keys[edge]
            keys[edge] = key
            edge += key < pivot
        keys[stop - 1] = keys[edge]
        keys[edge] = pivot
        if edge < cut:
            start = edge + 1
        else:
            stop = edge
