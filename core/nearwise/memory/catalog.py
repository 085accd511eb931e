"""The memory as Python sees it: ids, labels and meta for the slots, and room to grow."""

import copy
import json
import math
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from itertools import islice, repeat
from typing import Any, NamedTuple, Self

import numpy as np

from nearwise._exported import exported
from nearwise._kernels.simd import Array
from nearwise.data.encoding import Encoder, code_of, signs_of
from nearwise.errors import UnknownIdError
from nearwise.importance import LabelledRows, sample_size
from nearwise.memory import slots
from nearwise.memory.filters import MetaIndex, Where
from nearwise.memory.slots import (
    BLANK,
    COUNT,
    EVICTED,
    LABELLED,
    MASS,
    NEXT_SERIAL,
    NONE,
    OLDEST,
    ROOM,
    STORED,
    THINS,
    UNLABELLED,
    WAITING_ROOM,
    Slots,
)

Move = Callable[[int, int], None]  # Copies what else is kept by slot from one slot to another.
Late = tuple[tuple[Hashable, str], ...]  # A row's levels that have no column, with their features.

NUMBER = "number"  # With number targets, the one label that all rows with a target have.
NO_ROWS = np.empty(0, bool)
BYTES_A_SLOT = 256  # The arrays other than `raw`, and a short id in a list and a dict.


@exported
class Neighbor(NamedTuple):
    """A stored row's id and label, and its distance from a query."""

    id: Hashable
    label: Hashable
    distance: float


@exported
class Row(NamedTuple):
    """A stored row.

    Attributes:
        id: Its name.
        features: Its values, without the missing ones.
        label: Its label or its number, or None.
        meta: The JSON value that came with it.
        weight: Its chance of anchoring a triplet, which grows from 1 to 8 with its losses.
        serial: Its place in the order of arrival.
    """

    id: Hashable
    features: dict[Hashable, Any]
    label: Hashable
    meta: Any
    weight: float
    serial: int


@exported
class Capacity(NamedTuple):
    """How many rows a memory can hold.

    Attributes:
        labelled: Rows with a label or a number.
        waiting: Rows without one.
    """

    labelled: int
    waiting: int


class Contents(NamedTuple):
    """Everything that the slots' links and trees can be rebuilt from."""

    raw: Array
    label: Array
    serial: Array
    loss: Array
    mass: Array
    labelled: Array
    target: Array
    evicted: Array  # By label.


class Memory:
    """At most `limit` labelled rows, and besides them some that wait for a label."""

    slots: Slots

    def __init__(self, capacity: Capacity, thins: bool, weight_rate: float, numbers: bool) -> None:
        self.capacity = capacity
        self.thins = thins
        self.numbers = numbers
        self.weight_rate = weight_rate
        self.ids: list[Hashable] = []
        self.meta: list[str | None] = []
        self.late: dict[int, Late] = {}  # By slot.
        self.late_counts: Counter[tuple[Hashable, str]] = Counter()
        self.late_codes: set[tuple[Hashable, bytes]] = set()
        self.slot_of: dict[Hashable, int] = {}
        self._meta_bytes = 0
        self._index = MetaIndex()
        self._adopt(slots.allocate(0, 0, 1, numbers), [None])

    def __len__(self) -> int:
        return len(self.ids)

    def copy(self) -> Self:
        """Return an independent memory with the same rows in the same slots."""
        twin = copy.copy(self)  # Keys and meta never change, so only their containers are copied.
        vars(twin).update({name: copy.copy(part) for name, part in vars(self).items()})
        twin.slots = copy.deepcopy(self.slots)
        return twin

    @property
    def limit(self) -> int:
        """The most labelled rows."""
        return self.capacity.labelled

    @property
    def meta_bytes(self) -> int:
        """About how many bytes the rows' meta takes, with its index."""
        return self._meta_bytes + self._index.nbytes

    @property
    def score_count(self) -> int:
        """The length of a prediction's scores: one for each code, or a number and its spread."""
        return 2 if self.numbers else len(self.labels)

    def codes(self) -> Array:
        """Return the codes of the stored labels, the label with the oldest row first."""
        groups = self.slots.groups
        codes = groups[1:, COUNT].nonzero()[0] + 1
        return np.asarray(codes[self.slots.serial[groups[codes, OLDEST]].argsort()])

    def counts(self) -> dict[Hashable, int]:
        """Return the rows stored under each label, in the order of `codes`."""
        codes = [] if self.numbers else self.codes().tolist()
        return {self.labels[code]: int(self.slots.groups[code, COUNT]) for code in codes}

    def label(self, slot: int) -> Hashable:
        """Return the label or the number of the row in a slot."""
        code: int = self.slots.label.item(slot)
        return float(self.slots.target[slot]) if self.numbers and code else self.labels[code]

    def stands_for(self, found: Array) -> Array:
        """Do `slots.stands_for` for many slots."""
        groups = self.slots.groups[self.slots.label[found]]
        return np.asarray(self.slots.mass[found] * (1.0 + groups[..., EVICTED] / groups[..., MASS]))

    def neighbors(self, found: Array, distances: Array) -> list[list[Neighbor]]:
        """Return each row of slots as neighbours, leaving out those at no finite distance."""
        lengths = distances.ravel().tolist()
        sizes = [found.shape[1]] * len(found)
        if math.inf in lengths:
            finite = distances < math.inf
            found = found[finite]
            lengths = distances[finite].tolist()
            sizes = finite.sum(1).tolist()
        places = found.ravel().tolist()
        ids = list(map(self.ids.__getitem__, places))  # In one loop, so that cache misses overlap.
        if self.numbers:
            labels = map(self.label, places)
        else:
            labels = map(self.labels.__getitem__, self.slots.label.take(found).ravel().tolist())
        # `tuple.__new__` is twice as quick as the constructor.
        made: Any = map(tuple.__new__, repeat(Neighbor), zip(ids, labels, lengths, strict=True))
        return [list(islice(made, size)) for size in sizes]

    def find(self, id: Hashable) -> int:
        """Return the slot of an id."""
        try:
            return self.slot_of[id]
        except (KeyError, TypeError):
            raise UnknownIdError(
                f"No stored row has the id {id!r:.200}. If it had, the row has been removed or "
                f"has left the memory, of {self.limit:,} labelled rows and "
                f"{self.capacity.waiting:,} others: send it again, or raise `memory` or `waiting`."
            ) from None

    def row(self, slot: int, columns: Encoder) -> Row:
        """Return the row in a slot."""
        meta = self.meta[slot]
        return Row(
            id=self.ids[slot],
            features=columns.decode(self.slots.raw[slot]) | dict(self.late.get(slot, ())),
            label=self.label(slot),
            meta=meta and json.loads(meta),
            weight=slots.weight(self.slots.loss[slot], self.weight_rate),
            serial=int(self.slots.serial[slot]),
        )

    def mask(self, labels: Iterable[Hashable]) -> Array:
        """Return which codes belong to these labels."""
        mask = np.zeros(len(self.slots.groups), bool)
        mask[[self.code_of[label] for label in labels if label in self.code_of]] = True
        return mask

    def allowed(self, where: Where | None, exclude: Iterable[Hashable] = ()) -> Array:
        """Return which slots have meta that passes a filter, and none of the excluded ids."""
        allowed = self._index.matches({} if where is None else where, self.meta)
        allowed[[self.slot_of[id] for id in exclude if id in self.slot_of]] = False
        return allowed

    def has_blanks(self) -> bool:
        """Tell whether some rows have no values, while others have."""
        return bool(0 < self.slots.sizes.item(BLANK) < len(self.ids))

    def searchable(self, where: Where | None, exclude: Iterable[Hashable] | None) -> Array:
        """Do `allowed` for a search, which leaves out rows with no values. Empty, it allows all."""
        if where is None and exclude is None and not self.has_blanks():
            return NO_ROWS
        return np.asarray(self.allowed(where, exclude or ()) & ~self.slots.blank[: len(self)])

    def select(self, wanted: Array, where: Where | None, after: int = -1) -> list[int]:
        """Return the slots with a wanted code, passing meta and a later serial, oldest first."""
        serials = self.slots.serial[: len(self)]
        codes = self.slots.label[: len(self)]
        found = np.flatnonzero(self.allowed(where) & wanted[codes] & (serials > after))
        return found[np.argsort(serials[found])].tolist()  # type: ignore[no-any-return]

    def matching(self, rows: Array) -> list[Hashable]:
        """Return the ids of the stored rows that equal one of these."""
        equal = np.isin(_fingerprints(self.slots.raw[: len(self)]), _fingerprints(rows))
        return [self.ids[slot] for slot in np.flatnonzero(equal).tolist()]

    def filter_warnings(self, where: Where) -> list[str]:
        """Return what looks mistaken in a filter, given the stored meta."""
        return self._index.warnings(where, self.meta)

    def reserve(self, labels: Sequence[Hashable]) -> None:
        """Make room for rows with these labels."""
        capacity = len(self.slots.raw)
        if len(self.ids) + len(labels) > capacity:
            labelled, unlabelled = int(self.slots.sizes[LABELLED]), labels.count(None)
            most = min(self.limit, labelled + len(labels) - unlabelled)
            most += min(self.capacity.waiting, len(self.ids) - labelled + unlabelled)
            if most > capacity:
                ceiling = self.limit if most <= self.limit else sum(self.capacity)
                self.rebuild(min(ceiling, max(64, most, 2 * capacity)))

    def code(self, label: Hashable) -> int:
        """Do `encode` for one label."""
        known = self.code_of.get(NUMBER if self.numbers and label is not None else label)
        return int(self.encode([label])[0]) if known is None else known

    def encode(self, labels: Sequence[Hashable]) -> Array:
        """Return the labels' codes, giving one to each new label."""
        if self.numbers:
            labels = [None if label is None else NUMBER for label in labels]
        try:
            return np.array([self.code_of[label] for label in labels], np.int32)
        except KeyError:
            distinct = dict.fromkeys(labels)
        if len(self.labels) + len(distinct) > len(self.slots.groups):
            self.rebuild(len(self.slots.raw), spare_labels=len(distinct))
        for label in distinct:
            if self.code_of.setdefault(label, len(self.labels)) == len(self.labels):
                self.labels.append(label)
        return self.encode(labels)

    def record(self, slot: int, id: Hashable, meta: str | None) -> None:
        """Note who has taken a slot."""
        if slot == len(self.ids):
            self.ids.append(id)
            self.meta.append(meta)
        else:
            del self.slot_of[self.ids[slot]]
            self._meta_bytes -= len(self.meta[slot] or "")
            self.ids[slot], self.meta[slot] = id, meta
        self.slot_of[id] = slot
        self._index.record(slot, meta)
        if meta:
            self._meta_bytes += len(meta)

    def record_many(
        self, taken: list[int], ids: Sequence[Hashable], meta: Sequence[str | None]
    ) -> None:
        """Do `record` for each row in turn."""
        stored = len(self.ids)
        if self._index or taken != list(range(stored, stored + len(taken))):
            for slot, id, text in zip(taken, ids, meta, strict=True):
                self.record(slot, id, text)
            return
        self.ids += ids
        self.meta += meta
        self.slot_of.update(zip(ids, taken, strict=True))
        self._meta_bytes += sum(map(len, filter(None, meta)))

    def record_late(self, slot: int, levels: Late) -> None:
        """Note the text of a row's late levels, which their codes do not give back."""
        for level in self.late.pop(slot, ()):
            self.late_counts[level] -= 1
            if not self.late_counts[level]:
                del self.late_counts[level]
                self.late_codes.discard((level[0], signs_of(code_of(level[1]))))
        if levels:
            self.late[slot] = levels
            new = (level for level in levels if level not in self.late_counts)
            self.late_codes.update((name, signs_of(code_of(text))) for name, text in new)
            self.late_counts.update(levels)

    def remove(self, slot: int, move: Move) -> None:
        """Empty a slot and move the last row into it, here and, with `move`, elsewhere."""
        arrays, last = self.slots, len(self.ids) - 1
        slots.unlink(arrays, slot)
        arrays.sizes[STORED] = last
        id, meta = self.ids.pop(), self.meta.pop()
        del self.slot_of[id]
        self._meta_bytes -= len(meta or "")
        if self.late:
            self.record_late(slot, self.late.get(last, ()))
            self.record_late(last, ())
        if slot != last:
            self.record(slot, id, meta)
            facts = arrays.label, arrays.serial, arrays.loss, arrays.mass, arrays.blank
            for array in (arrays.raw, arrays.links, *facts):
                array[slot] = array[last]
            if self.numbers:
                arrays.target[slot] = arrays.target[last]
            move(last, slot)
            slots.take_place(arrays, last, slot, self.weight_rate)

    def make_room(self, code: int, rows: int, random: Array, move: Move) -> None:
        """Remove rows until this many more fit in the room that this label uses."""
        room = self.capacity.waiting if code == UNLABELLED else self.limit
        while (slot := slots.give_up(self.slots, code, room - rows + 1, random)) != NONE:
            self.remove(slot, move)

    def resize(self, capacity: Capacity, random: Array, move: Move) -> None:
        """Go on with another capacity."""
        self.capacity = capacity
        self._adopt(self.slots, self.labels)
        for code in (UNLABELLED, UNLABELLED + 1):
            self.make_room(code, 0, random, move)

    def relabel(self, slot: int, code: int) -> None:
        """Move a row to another label, and forgive its losses."""
        slots.unlink(self.slots, slot)
        self.slots.label[slot] = code
        self.slots.loss[slot] = 0.0
        self.slots.mass[slot] = 1
        slots.link(self.slots, slot, self.weight_rate)

    def widen(self, width: int) -> None:
        """Add features that every stored row is missing."""
        raw = np.empty((len(self.slots.raw), width))
        raw[: len(self)] = np.nan
        raw[: len(self), : self.slots.raw.shape[1]] = self.slots.raw[: len(self)]
        self.slots = self.slots._replace(raw=raw)

    def keep(self, columns: Array, features: Container[Hashable]) -> None:
        """Go on with only these columns, which are those of these features."""
        self.slots = self.slots._replace(raw=self.slots.raw.take(columns, axis=1))
        for slot, levels in list(self.late.items()):
            self.record_late(slot, tuple(level for level in levels if level[0] in features))
        self.rebuild(len(self.slots.raw))

    def sample(self, width: int) -> LabelledRows:
        """Return a copy of some labelled rows' first columns, with the labels about equal."""
        arrays = self.slots
        found = np.empty(sample_size(width), np.int64)
        found = found[: slots.sample_evenly(arrays, np.zeros(len(arrays.groups)), found)]
        outcomes = arrays.target if self.numbers else arrays.label
        return LabelledRows(
            arrays.raw[:, :width].take(found, 0), outcomes.take(found), self.numbers
        )

    def contents(self) -> tuple[Contents, list[Hashable]]:
        """Return the stored rows, and the labels in use, which their codes now count through."""
        arrays, n = self.slots, len(self)
        codes, recode = self.codes(), np.zeros(len(self.labels), np.int32)
        recode[codes] = np.arange(1, len(codes) + 1)
        labels = [None, *(self.labels[code] for code in codes)]
        labelled = arrays.labelled[: arrays.sizes[LABELLED]]
        contents = Contents(
            raw=arrays.raw[:n],
            label=recode[arrays.label[:n]],
            serial=arrays.serial[:n],
            loss=arrays.loss[:n],
            mass=arrays.mass[:n],
            labelled=labelled,
            target=arrays.target[:n],
            evicted=arrays.groups[np.r_[0, codes], EVICTED],
        )
        return contents, labels

    def rebuild(self, capacity: int, spare_labels: int = 0) -> None:
        """Move to arrays of another size, and free the codes of labels that have left."""
        self.fill(*self.contents(), int(self.slots.sizes[NEXT_SERIAL]), capacity, spare_labels)

    def fill(
        self, rows: Contents, labels: list[Hashable], serial: int, capacity: int, spare: int = 0
    ) -> None:
        """Replace the slots with these contents."""
        n, width = rows.raw.shape
        room = max(32, 2 << (len(labels) + spare).bit_length())
        arrays = slots.allocate(capacity, width, room, self.numbers)
        for name in ("raw", "label", "serial", "loss", "mass", "target"):
            getattr(arrays, name)[:n] = getattr(rows, name)
        arrays.blank[:n] = np.isnan(rows.raw).all(1)
        arrays.groups[: len(labels), EVICTED] = rows.evicted
        arrays.sizes[[STORED, NEXT_SERIAL]] = n, serial
        slots.link_all(arrays, np.argsort(rows.serial), self.weight_rate)
        arrays.labelled[: len(rows.labelled)] = rows.labelled
        arrays.links[rows.labelled, slots.PLACE] = np.arange(len(rows.labelled))
        self._adopt(arrays, labels)

    def _adopt(self, arrays: Slots, labels: list[Hashable]) -> None:
        arrays.sizes[[ROOM, WAITING_ROOM, THINS]] = *self.capacity, self.thins
        self.slots = arrays
        self.labels = labels
        self.code_of = {label: code for code, label in enumerate(labels)}
        self.full_mask = np.ones(len(arrays.groups), bool)
        self.labelled_mask = np.arange(len(arrays.groups)) != UNLABELLED


def _fingerprints(rows: Array) -> Array:
    """Return 64 bits for each row, which are the same for equal rows and hardly ever for others."""
    bits = np.where(np.isnan(rows), np.inf, rows + 0.0).view(np.uint64)  # One NaN, and one zero.
    bits ^= bits >> np.uint64(32)
    odd = np.random.default_rng(0).integers(2**63, size=rows.shape[1], dtype=np.uint64) * 2 + 1
    return np.asarray(bits @ odd)
