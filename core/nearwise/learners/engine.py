"""What a learner does with checked input: when it learns, stores and publishes.

Every schedule counts rows, and a batch is cut wherever one falls due. So the model does not
depend on how its rows were cut into calls.
"""

import copy
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from nearwise._exported import exported
from nearwise._kernels import rng, simd
from nearwise._kernels.distance import MetricArrays
from nearwise._kernels.simd import Array
from nearwise._kernels.state import KernelState, pack
from nearwise.data.encoding import OTHER, Encoder, vacant
from nearwise.data.features import Level, NamedMatrix
from nearwise.data.keys import same_json
from nearwise.importance import sample_size
from nearwise.learners import rescaling, scaling, selection, training
from nearwise.learners.judgements import difference
from nearwise.learners.rules import MIXED, NEW, WEIGHTED, Trainer
from nearwise.learners.scaling import COUNT
from nearwise.learners.settings import LearnerSettings
from nearwise.learners.working_metric import FEW_ROWS, SPARE_DIRECTIONS, WorkingMetric
from nearwise.memory import Memory, embedding, search, slots
from nearwise.memory.embedding import Embedding
from nearwise.memory.index import Index
from nearwise.metric import Metric
from nearwise.snapshot import Arrays

RENORMALIZED_AFTER = 1024  # Triplets, at most.
TURNOVER = 32  # Publications while a full memory is replaced.
STEPPING = 0.2  # The say of the pairs' scatter from which a pair takes no step of its own.
RELEARNED = 4096  # Rows that are learned again once a feature has been dropped.
NO_ROWS = np.empty((0, 0))
NO_TARGETS = np.empty(0)


@exported
class Written(NamedTuple):
    """What became of a batch's rows.

    Attributes:
        new: Rows whose ids were not stored.
        repeated: Rows that were stored already, with the same content, and changed nothing.
        replaced: Rows that took the place of a stored row with the same id.
        pushed_out: Rows, of this batch or earlier, that left a full memory to make room.
    """

    new: int
    repeated: int
    replaced: int
    pushed_out: int


@dataclass
class Clock:
    """The counts that the schedules run on."""

    seen: int = 0
    constraints: int = 0
    due: int = 1  # Rows and constraints until the factor is next renormalized,
    publication: int = 1  # and until it is next published.
    basis_serial: int = 0  # The first row that the basis has not taken in.
    basis_constraints: int = 0  # The constraints learned when the basis last moved.
    scales_checked: int = 0  # The rows seen by then.
    next_id: int = 0  # Above every whole number that has been an id.


class Follower(Protocol):
    """What keeps in step with an engine, and is saved with it: the tuning of predictions."""

    def count(self, lessons: int) -> None:
        """Note that this many rows, labels or constraints have been learned."""

    def relabelled(self, engine: "Engine", slot: int, corrected: bool) -> None:
        """Note that the row in a slot has its first label, or a corrected one."""

    def forget_columns(self) -> None:
        """Note that columns have gone, or have another meaning."""

    def review(self, engine: "Engine") -> None:
        """Look at the newest rows, before a metric that has learned them is published."""

    def dump(self, engine: "Engine") -> tuple[dict[str, Any], Arrays]:
        """Return its part of a snapshot."""

    def restore(self, engine: "Engine", header: dict[str, Any], arrays: Arrays) -> None:
        """Undo `dump`, once the engine is whole. Raises ValueError if the state is unsound."""


class Engine:
    """A learner's whole state: its memory, its working metric and its published one."""

    _state: tuple[slots.Slots, Array] | None  # With the slots that it was made for.

    def __init__(self, rule: int, settings: LearnerSettings, follower: Follower) -> None:
        self.rule = rule
        self.settings = settings
        self.clock = Clock()
        self._deferring = False
        self.columns = Encoder()
        self.random = rng.seeded(settings.seed)
        numbers = settings.target == "number"
        self.memory = Memory(
            settings.capacity_for(0), settings.thins, settings.weight_rate, numbers
        )
        self.follower = follower
        self.working = WorkingMetric()
        empty = self.working.advance(settings, 0, self.columns.indicators, None, self.memory)
        self.adopt(0, empty)

    def state(self) -> Array:
        """Return what the kernels that search and learn work on."""
        arrays = self.memory.slots
        cached = self._state
        if cached is None or cached[0] is not arrays:
            searched = self.published, self.embedding, self.index, arrays
            learning = self.trainer, *self._rooms, self.working.statistics
            cached = self._state = arrays, pack(KernelState(*searched, *learning))
        return cached[1]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = copy.copy(self)
        twin.clock = copy.copy(self.clock)
        twin.random = self.random.copy()
        twin.memory = self.memory.copy()
        twin.working = copy.deepcopy(self.working)
        twin.follower = copy.deepcopy(self.follower, memo)
        twin.working.factor = simd.pad(self.working.factor, np.float32)  # Aligned again.
        twin.use(self.embedding.copy(), self.index.copy())
        return twin

    @property
    def nbytes(self) -> int:
        """About how many bytes it holds."""
        width = len(self.columns.names)
        pairs = len(self.working.judgements) * (8 * width + 128)
        return self._bytes(width, len(self.memory.slots.raw)) + self.memory.meta_bytes + pairs

    def max_nbytes(self, width: int) -> int:
        """Return about how many bytes it would hold with a full memory, not counting meta."""
        return self._bytes(width, sum(self.settings.capacity_for(width)))

    def _bytes(self, width: int, rows: int) -> int:
        """Count the rows, the metric's sample of them, and the copies of the factor and basis."""
        rank = simd.padded(self.settings.rank_for(width), simd.GRID_WIDTH)
        sample = 8 * width * min(rows, sample_size(width))
        copies = 32 * width * (rank + SPARE_DIRECTIONS)
        return rows * self.settings.row_bytes(width) + sample + copies

    def nearest(
        self,
        queries: Array,
        k: int,
        wanted: Array,
        allowed: Array = search.EVERY_SLOT,
        radius: float = math.inf,
    ) -> tuple[Array, Array]:
        """Return the slots and the distances of each query's nearest rows; see `search.nearest`."""
        shape = len(queries), min(k, len(self.memory.ids))
        found = np.empty(shape, np.int64)
        distances = np.empty(shape)
        if found.size:
            search.nearest(self.state(), wanted, allowed, radius, queries, found, distances)
        return found, distances

    def learn(
        self,
        table: NamedMatrix,
        labels: list[Hashable],
        ids: list[Hashable],
        meta: list[str | None],
    ) -> int:
        """Learn a batch of rows, and return how many of them replaced stored ones."""
        if labels and not self.columns.names:
            self.columns = self.columns.for_first(Encoder(table.names).features)
        arrivals = self.columns.arrivals(table)
        if 0 in arrivals:  # The rows' width decides how many the memory takes.
            self._widen(arrivals.pop(0))
        self.memory.reserve(labels)
        start = replaced = 0
        while start < len(labels):
            if start in arrivals:
                self._widen(arrivals.pop(start))
            stop = min(len(labels), start + self.clock.due, *arrivals)
            rows = self.columns.matrix(table.part(slice(start, stop)))
            stored = ids[start] in self.memory.slot_of
            labels[start] = self._kept_label(rows[0], labels[start], ids[start])
            if self._is_repeat(rows[0], labels[start], ids[start], meta[start]):
                start += 1
                continue
            fresh = self._fresh_ids(ids[start:stop])
            stop = start + len(fresh)
            late = table.part(slice(start, stop)).categories
            self._learn_run(rows[: len(fresh)], labels[start:stop], fresh, meta[start:stop], late)
            start = stop
            replaced = replaced + stored
        return replaced

    def learn_row(self, row: Array, label: Any, id: Hashable, meta: str | None) -> None:
        """Learn one row that has the known features, in their order."""
        if id is None:
            id = self.clock.next_id
            self.clock.next_id = self.clock.next_id + 1
        else:
            label = self._kept_label(row, label, id)
            if self._is_repeat(row, label, id, meta):
                return
            self._fresh_ids([id])
        memory = self.memory
        (code, target) = self._one
        if len(memory.ids) == len(memory.slots.raw) and (
            label is None or memory.slots.sizes.item(slots.LABELLED) < memory.limit
        ):
            memory.reserve([label])
        if memory.numbers:
            target[0] = label or 0.0
        code[0] = memory.code(label)
        self._train(row[None], code, target)
        slot = code.item()
        memory.record(slot, id, meta)
        if memory.late:
            memory.record_late(slot, ())
        self._count(1)

    def _learn_run(
        self,
        rows: Array,
        labels: Sequence[Hashable],
        ids: Sequence[Hashable],
        meta: Sequence[str | None],
        late: Mapping[Hashable, Sequence[str | None]],
    ) -> None:
        """Learn rows that have new ids and known features, with no publication due among them."""
        memory = self.memory
        taken = memory.encode(labels)
        targets = np.array([label or 0.0 for label in labels]) if memory.numbers else NO_TARGETS
        self._train(rows, taken, targets)
        memory.record_many(taken.tolist(), ids, meta)
        for row, slot in enumerate(taken.tolist() if late or memory.late else ()):
            levels = ((name, late[name][row]) for name in self.columns.levels if name in late)
            memory.record_late(slot, tuple((n, text) for n, text in levels if text is not None))
        self._count(len(ids))

    def _train(self, rows: Array, codes: Array, targets: Array) -> None:
        if len(self.embedding.points) != len(self.memory.slots.raw):
            self._embed()
        training.learn_rows(self.state(), rows, codes, targets)
        self.clock.seen += len(rows)

    def constrain(self, points: NamedMatrix, similar: bool, anchor: int | None) -> None:
        """Learn from a pair, or from two pairs; `anchor` is the first point's slot, if stored."""
        new = [name for names in self.columns.arrivals(points).values() for name in names]
        if new:
            self._widen(new)
        rows = self.columns.matrix(points)
        working = self.working
        judgements = self.working.judgements
        kept = len(rows) == 2 and self.settings.pairs == "scatter"
        if new or len(self.memory) < FEW_ROWS:
            for row in rows:
                scaling.update(working.statistics, row)
            if new or not kept or len(judgements) < FEW_ROWS:
                self.publish(rows)
        if kept:
            judgements.add(difference(self.published, working.statistics, rows), similar)
        # Where pairs have little say in the scatter, as beside many labels, each takes a step.
        if not kept or judgements.strength(working.lessons(self.settings)) < STEPPING:
            given = embedding.embed_beside(self.embedding, rows)
            if len(rows) > 2:
                judgements.note_comparison(*training.judge(self.trainer, given, rows))
            loss = training.learn_constraint(self.trainer, given, rows, similar)
            if anchor is not None:
                slots.charge(self.memory.slots, anchor, loss, self.settings.weight_rate)
        self.clock.constraints += 1
        self._count(1)

    def relabel(self, id: Hashable, label: Hashable) -> None:
        """Change a stored row's label, and learn from it."""
        memory = self.memory
        old = memory.label(memory.find(id))
        if old == label:
            return
        code = memory.code(label)
        if None in (old, label):
            memory.make_room(code, 1, self.random, self._move)
        slot = memory.find(id)
        memory.relabel(slot, code)
        if memory.numbers:
            memory.slots.target[slot] = label or 0.0
        self._train(NO_ROWS, np.array([slot], np.int32), NO_TARGETS)
        self.follower.relabelled(self, slot, old is not None)
        self._count(1)

    def remove(self, id: Hashable) -> None:
        """Take a row out of the memory."""
        self.memory.remove(self.memory.find(id), self._move)

    def _move(self, source: int, target: int) -> None:
        self.embedding.move(source, target)
        self.index.move(source, target)

    def vacate_levels(self) -> None:
        """Forget the levels that no stored row has, whose text may be a removed row's own."""
        if self.settings.frozen or not self.columns.levels:
            return
        raw = self.memory.slots.raw[: len(self.memory)]
        names = list(self.columns.names)
        coded = {feature for feature, _ in self.memory.late_counts}  # They need all their columns.
        for feature, levels in self.columns.levels.items():
            for level, column in levels.items():
                if (raw[:, column] == 1.0).any() or (feature in coded and level == OTHER):
                    continue
                names[column] = vacant(feature, column)
                if feature not in coded:
                    raw[:, column] = np.nan
                    self.working.statistics[column] = 0.0
        if tuple(names) != self.columns.names:
            self.columns = Encoder(names, self.columns.width)
            self.follower.forget_columns()
            self.publish()

    def drop(self, features: Set[Hashable]) -> None:
        """Take features out of the stored rows and the metric, and learn to do without them."""
        self.publish()
        old = self.columns
        memory = self.memory
        kept = np.flatnonzero([owner not in features for owner in old.owners])
        names = [old.names[column] for column in kept]
        for place, column in enumerate(kept.tolist()):
            if names[place] == vacant(old.owners[column], column):
                names[place] = vacant(old.owners[column], place)
        self.columns = Encoder(names)
        memory.keep(kept, self.columns.features)
        self.working.keep(kept, self.settings, self.clock.seen)
        self.follower.forget_columns()
        self._fit_memory()
        self._advance(memory.sample(len(kept)).rows)
        labelled = memory.slots.labelled[: memory.slots.sizes[slots.LABELLED]]
        again = labelled[np.argsort(memory.slots.serial[labelled])[-RELEARNED:]]
        while len(again):
            run, again = np.split(again, [self.clock.due])
            self._train(NO_ROWS, run, NO_TARGETS)
            self._count(len(run))
        self.publish()

    def configure(self, settings: LearnerSettings) -> None:
        """Go on with other settings."""
        self.settings = settings
        memory = self.memory
        memory.weight_rate = settings.weight_rate
        memory.thins = settings.thins
        self._fit_memory()
        memory.rebuild(len(memory))
        self._embed()

    def _fit_memory(self) -> None:
        capacity = self.settings.capacity_for(len(self.columns.names))
        self.memory.resize(capacity, self.random, self._move)

    def publish(self, points: Array | None = None) -> None:
        """Make what has been learned the metric that queries and partner search use."""
        self.follower.review(self)
        if self.settings.frozen:
            return
        clock = self.clock
        if rescaling.is_due(self.working.statistics, clock.seen, clock.scales_checked):
            clock.scales_checked = clock.seen
            self.working.forget_old_scales(self.memory, self.settings, clock.seen)
        self._advance(points)

    def _advance(self, points: Array | None) -> None:
        arrays = self.working.advance(
            self.settings,
            self.clock.seen,
            self.columns.indicators,
            self._basis_rows(points),
            self.memory,
        )
        self.adopt(self.metric.version + 1, arrays, self.embedding)
        self._restart_countdowns()

    @contextmanager
    def one_publication(self) -> Iterator[None]:
        """Skip the publications that fall due meanwhile, and publish at the end."""
        self._deferring = True
        try:
            yield
        finally:
            self._deferring = False
        self.publish()

    def adopt(
        self,
        version: int,
        arrays: MetricArrays,
        old: Embedding | None = None,
        telling: Array | None = None,
    ) -> None:
        """Make these arrays the published metric. `telling` is its `column_scores`, if known."""
        columns = self.columns = self.columns.scaled_by(arrays.mean, arrays.gain)
        width = len(arrays.mean)
        if width < len(columns.names):
            columns = Encoder(columns.names[:width], columns.width, columns.tokens)
        scores = self.memory.sample(width) if telling is None else telling
        self.metric = Metric(version, columns, arrays, scores)
        self.published = arrays
        self._embed(old)

    def _embed(self, old: Embedding | None = None) -> None:
        """Embed the memory under the published metric."""
        embedded = embedding.build(self.published, self.memory.slots.raw, len(self.memory), old)
        width = len(self.published.mean)
        if old and old.points is embedded.points and len(old.metric.mean) == width:
            self.embedding = embedded  # The rooms still fit.
            self._build_trainer()
        else:
            pairs = -(-len(embedded.metric.factor) // 2)
            self.use(embedded, Index.empty(len(embedded.points), pairs))
        self.index.refresh(embedded.points, len(self.memory))

    def use(self, embedded: Embedding, index: Index) -> None:
        """Have the kernels work on this embedding and its index."""
        self.embedding = embedded
        self.index = index
        z = np.zeros(simd.padded(len(embedded.metric.mean)), np.float32)
        coordinates, image = simd.zeros(2, len(embedded.metric.factor), np.float32)
        self._rooms = selection.empty_pool(embedded.points.shape[1]), (z, coordinates, image)
        self._one = np.zeros(1, np.int32), np.zeros(int(self.memory.numbers))  # For `learn_row`.
        self._build_trainer()

    def _build_trainer(self) -> None:
        """Gather what the update rules need."""
        settings = self.settings
        working = self.working
        gain = self.published.gain
        # Unscaled features share one gain, and the absolute margin is given in their own units.
        unit = 1.0 if settings.scale or not len(gain) else float(gain[0])
        self._state = None
        self.trainer = Trainer(
            factor=working.factor,
            running=working.running,
            work=simd.zeros(4, len(working.factor), np.float32),
            random=self.random,
            rule=self.rule,
            step=settings.step,
            margin=settings.margin,
            absolute_margin=settings.absolute_margin * unit * unit,
            residual_weight=settings.residual_weight,
            weight_rate=settings.weight_rate,
            triplets=settings.triplets,
            nearest=settings.selection == "nearest",
            anchors={"mixed": MIXED, "new": NEW, "weighted": WEIGHTED}[settings.anchors],
            robust=settings.robust,
            learns_residual=settings.follows_labels and working.basis is not None,
            loss_after=settings.weight_loss == "after",
            activity=working.activity,
        )

    def _count(self, count: int) -> None:
        clock = self.clock
        clock.due -= count
        clock.publication -= count
        self.follower.count(count)
        if clock.due > 0:
            return
        if clock.publication > 0 or self.settings.frozen or self._deferring:
            self.follower.review(self)
            self.working.renormalize(self.working.matrix(), self.settings, clock.seen)
            self._build_trainer()
            self._restart_countdowns(clock.publication)
            if self.index.is_untidy(len(self.memory)):
                self.index.refresh(self.embedding.points, len(self.memory))
        else:
            self.publish()

    def _restart_countdowns(self, publication: int = 0) -> None:
        """Start the countdowns, keeping that to a publication if it is still running."""
        clock = self.clock
        settings = self.settings
        age = clock.seen + clock.constraints
        longest = max(self.memory.limit // TURNOVER, len(self.working.judgements) // 16)
        clock.publication = publication or max(1, min(longest, age // 16))
        clock.due = min(clock.publication, max(1, RENORMALIZED_AFTER // max(1, settings.triplets)))

    def _basis_rows(self, points: Array | None) -> Array | None:
        """Return the rows that the basis should take in, if it is time to move it."""
        width = len(self.columns.names)
        arrays = self.memory.slots
        clock = self.clock
        if self.settings.rank_for(width) == width:
            return None
        basis = self.working.basis
        waiting = clock.seen - clock.basis_serial
        due = waiting >= max(1, min(self.memory.limit, clock.basis_serial) // 2)
        if self.working.follows_pairs(self.settings):
            due = due or 2 * clock.constraints > 3 * clock.basis_constraints
        if not (due or basis is None or len(basis) < width or points is not None):
            return None
        rows = arrays.raw[np.flatnonzero(arrays.serial[: len(self.memory)] >= clock.basis_serial)]
        clock.basis_serial = clock.seen
        clock.basis_constraints = clock.constraints
        return rows if points is None else np.vstack([rows, points])

    def _widen(self, names: list[Hashable]) -> None:
        old = self.columns
        columns = list(self.columns.names)
        for name in names:  # A frozen metric goes on reading its columns as they were.
            column = len(columns)
            if isinstance(name, Level) and not self.settings.frozen:
                free = (i for i, each in enumerate(columns) if each == vacant(name.feature, i))
                column = next(free, column)
            columns[column : column + 1] = [name]
        self.columns = Encoder(columns, old.width, old.tokens)
        self._fit_memory()
        self.memory.widen(len(self.columns.names))
        self.working.statistics = scaling.widen(self.working.statistics, len(self.columns.names))
        raw = self.memory.slots.raw[: len(self.memory)]
        counts = self.working.statistics[:, COUNT]
        for name in names:
            if isinstance(name, Level) and (others := old.levels.get(name.feature)):
                column = self.columns.index[name]
                sibling = min(others.values())
                raw[:, column] = 0.0 * raw[:, sibling]
                counts[column] = counts[sibling]
        self.clock.due = self.clock.publication = 1

    def _kept_label(self, row: Array, label: Hashable, id: Hashable) -> Hashable:
        """Return a row's label. One that is delivered again without any keeps that which it has."""
        memory = self.memory
        slot = memory.slot_of.get(id) if label is None else None
        if slot is not None and np.array_equal(row, memory.slots.raw[slot], equal_nan=True):
            return memory.label(slot)
        return label

    def _is_repeat(self, row: Array, label: Hashable, id: Hashable, meta: str | None) -> bool:
        """Tell whether a row is stored already. Another row under its id is removed."""
        memory = self.memory
        slot = memory.slot_of.get(id)
        if slot is None:
            return False
        same = label == memory.label(slot)
        same = same and same_json(meta, memory.meta[slot])
        if same and np.array_equal(row, memory.slots.raw[slot], equal_nan=True):
            return True
        self.remove(id)
        return False

    def _fresh_ids(self, ids: list[Hashable]) -> list[Hashable]:
        """Return the ids up to the first that is in use, with a number for each missing one."""
        stored = self.memory.slot_of
        counter = self.clock.next_id
        if ids.count(None) == len(ids):
            self.clock.next_id += len(ids)
            return list(range(counter, counter + len(ids)))
        texts = set(map(type, ids)) == {str}
        if texts and len(set(ids)) == len(ids) and stored.keys().isdisjoint(ids):
            return ids
        fresh: dict[Hashable, None] = {}
        for id in ids:
            if id is None:
                id = counter
            elif id in stored or id in fresh:
                break
            if isinstance(id, int | float) and id >= counter:
                counter = int(id) + 1
            fresh[id] = None
        self.clock.next_id = counter
        return list(fresh)
