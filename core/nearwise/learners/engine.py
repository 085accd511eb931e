"""What a learner does with checked input: when it learns, stores and publishes.

Every schedule counts rows, and a batch is cut wherever one falls due. So the model does not
depend on how its rows were cut into calls.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from nearwise._inputs.features import Block, Columns
from nearwise._inputs.keys import same_json
from nearwise._kernels import rng, simd
from nearwise._kernels.simd import Array
from nearwise._kernels.state import KernelState, StateCache
from nearwise.learners import scaling, selection, training
from nearwise.learners.estimate import FEW_ROWS, Estimate
from nearwise.learners.rules import Trainer
from nearwise.learners.settings import Settings
from nearwise.memory import Memory, embedding, slots
from nearwise.metric import Metric

SETTLED_AFTER = 1024  # Triplets, at most.
TURNOVER = 32  # Publications while a full memory is replaced.


@dataclass
class Clock:
    seen: int = 0
    constraints: int = 0
    due: int = 1  # Rows and constraints until the factor is next settled,
    publication: int = 1  # and until it is next published.
    basis_serial: int = 0  # The first row that the basis has not taken in.
    next_id: int = 0  # Above every whole number that has been an id.


class Engine:
    def __init__(self, rule: int, settings: Settings) -> None:
        self.rule = rule
        self.settings = settings
        self.clock = Clock()
        self.columns = Columns()
        self.random = rng.seeded(settings.seed)
        self.memory = Memory(settings.memory, settings.weight_rate)
        self.estimate = Estimate()
        empty = self.estimate.advance(settings, None, self.memory.slots.raw)
        self.adopt(Metric(0, self.columns, empty))

    def state(self) -> KernelState:
        """Return what the kernels that search and learn work on."""
        return self._states.get(
            self.metric._arrays,
            self.embedding,
            self.memory.slots,
            self.trainer,
            self.estimate.statistics,
        )

    def learn(
        self, block: Block, labels: list[Hashable], ids: list[Hashable], meta: list[str | None]
    ) -> None:
        """Learn a batch of rows."""
        arrivals = self.columns.arrivals(block)
        self.memory.reserve(labels)
        start = 0
        while start < len(labels):
            if start in arrivals:
                self._widen(arrivals.pop(start))
            stop = min(len(labels), start + self.clock.due, *arrivals)
            rows = self.columns.matrix(Block(block.names, block.values[start:stop]))
            if self._is_repeat(rows[0], labels[start], ids[start], meta[start]):
                start += 1
                continue
            fresh = self._fresh_ids(ids[start:stop])
            stop = start + len(fresh)
            self._learn_run(rows[: len(fresh)], labels[start:stop], fresh, meta[start:stop])
            start = stop

    def learn_row(self, row: Array, label: Hashable, id: Hashable, meta: str | None) -> None:
        """Learn one row that has the known features, in their order."""
        if not self._is_repeat(row, label, id, meta):
            self.memory.reserve([label])
            self._learn_run(row[None], [label], self._fresh_ids([id]), [meta])

    def _learn_run(
        self,
        rows: Array,
        labels: Sequence[Hashable],
        ids: Sequence[Hashable],
        meta: Sequence[str | None],
    ) -> None:
        """Learn rows that have new ids and known features, with no publication due among them."""
        memory = self.memory
        taken = memory.encode(labels)
        if len(self.embedding.points) != len(memory.slots.raw):
            self.adopt(self.metric)
        training.learn_rows(self.state(), memory.limit, rows, taken)
        memory.record(taken.tolist(), ids, meta)
        self.clock.seen += len(ids)
        self._tick(len(ids))

    def constrain(self, points: Block, similar: bool, anchor: int | None) -> None:
        """Learn from a pair, or from two pairs; `anchor` is the first point's slot, if stored."""
        new = [name for names in self.columns.arrivals(points).values() for name in names]
        if new:
            self._widen(new)
        rows = self.columns.matrix(points)
        if new or len(self.memory) < FEW_ROWS:
            for row in rows:
                scaling.observe(self.estimate.statistics, row)
            self.publish(rows)
        loss = training.learn_constraint(self.trainer, self.embedding, rows, similar)
        if anchor is not None:
            slots.charge(self.memory.slots, anchor, loss, self.settings.weight_rate)
        self.clock.constraints += 1
        self._tick(1)

    def relabel(self, id: Hashable, label: Hashable) -> None:
        """Change a stored row's label, and learn from it."""
        memory = self.memory
        old = memory.labels[memory.slots.label[memory.find(id)]]
        if old == label:
            return
        code = int(memory.encode([label])[0])
        if None in (old, label):
            memory.make_room(code, memory.limit, self.embedding[1:])
        slot, pool = memory.find(id), selection.empty_pool(self.embedding.points)
        memory.relabel(slot, code)
        training.rehearse(self.trainer, memory.slots, self.embedding, slot, pool)
        self._tick(1)

    def remove(self, id: Hashable) -> None:
        """Take a row out of the memory."""
        self.memory.remove(self.memory.find(id), self.embedding[1:])

    def configure(self, settings: Settings) -> None:
        """Go on with other settings."""
        self.settings, memory = settings, self.memory
        memory.limit, memory.weight_rate = settings.memory, settings.weight_rate
        for code in (slots.UNLABELLED, slots.UNLABELLED + 1):
            memory.make_room(code, memory.limit + 1, self.embedding[1:])
        memory.rebuild(len(memory))
        self.adopt(self.metric)

    def publish(self, points: Array | None = None) -> None:
        """Make what has been learned the metric that queries and partner search use."""
        if self.settings.frozen:
            return
        stored = self.memory.slots.raw[: len(self.memory)]
        if self.metric.version % TURNOVER == 0 and FEW_ROWS <= len(stored) < self.clock.seen:
            self.estimate.forget_old_scales(stored, self.settings.scale)
        arrays = self.estimate.advance(self.settings, self._basis_rows(points), stored)
        self.adopt(Metric(self.metric.version + 1, self.columns, arrays), self.embedding)
        self._wind()

    def adopt(self, metric: Metric, old: embedding.Embedding | None = None) -> None:
        """Embed the memory under a metric."""
        self.metric = metric
        self._states = StateCache()  # The old one would keep replaced arrays alive.
        self.embedding = embedding.build(
            metric._arrays, self.memory.slots.raw, len(self.memory), old
        )
        self._arm()

    def _arm(self) -> None:
        """Gather what the update rules need."""
        settings, estimate, gain = self.settings, self.estimate, self.metric._arrays.gain
        # Unscaled features share one gain, and the absolute margin is given in their own units.
        unit = 1.0 if settings.scale or not len(gain) else float(gain[0])
        self.trainer = Trainer(
            factor=estimate.factor,
            tally=estimate.tally,
            work=simd.zeros(4, len(estimate.factor), np.float32),
            random=self.random,
            rule=self.rule,
            step=settings.step,
            margin=settings.margin,
            absolute_margin=settings.absolute_margin * unit * unit,
            residual_weight=settings.residual_weight,
            weight_rate=settings.weight_rate,
            triplets=settings.triplets,
            nearest=settings.selection == "nearest",
        )

    def _tick(self, count: int) -> None:
        clock = self.clock
        clock.due -= count
        clock.publication -= count
        if clock.due > 0:
            return
        if clock.publication > 0 or self.settings.frozen:
            self.estimate.settle(self.estimate.matrix())
            self._arm()
            self._wind(clock.publication)
        else:
            self.publish()

    def _wind(self, publication: int = 0) -> None:
        """Start the countdowns, keeping that to a publication if it is still running."""
        clock, settings = self.clock, self.settings
        age = clock.seen + clock.constraints
        clock.publication = publication or max(1, min(settings.memory // TURNOVER, age // 16))
        clock.due = min(clock.publication, max(1, SETTLED_AFTER // max(1, settings.triplets)))

    def _basis_rows(self, points: Array | None) -> Array | None:
        """Return the rows that the basis should take in, if it is time to move it."""
        width, arrays, clock = len(self.columns.names), self.memory.slots, self.clock
        if self.settings.rank_for(width) == width:
            return None
        basis = self.estimate.basis
        waiting = clock.seen - clock.basis_serial
        due = waiting >= max(1, min(self.settings.memory, clock.basis_serial) // 2)
        if not (due or basis is None or len(basis) < width or points is not None):
            return None
        rows = arrays.raw[np.flatnonzero(arrays.serial[: len(self.memory)] >= clock.basis_serial)]
        clock.basis_serial = clock.seen
        return rows if points is None else np.vstack([rows, points])

    def _widen(self, names: list[Hashable]) -> None:
        self.columns = Columns([*self.columns.names, *names])
        self.memory.widen(len(self.columns.names))
        self.estimate.statistics = scaling.widen(self.estimate.statistics, len(self.columns.names))
        self.clock.due = self.clock.publication = 1

    def _is_repeat(self, row: Array, label: Hashable, id: Hashable, meta: str | None) -> bool:
        """Tell whether a row is stored already. Another row under its id is removed."""
        memory = self.memory
        slot = memory.slot_of.get(id)
        if slot is None:
            return False
        same = label == memory.labels[memory.slots.label[slot]]
        same = same and same_json(meta, memory.meta[slot])
        if same and np.array_equal(row, memory.slots.raw[slot], equal_nan=True):
            return True
        self.remove(id)
        return False

    def _fresh_ids(self, ids: list[Hashable]) -> list[Hashable]:
        """Return the ids up to the first that is in use, with a number for each missing one."""
        stored, counter = self.memory.slot_of, self.clock.next_id
        if ids.count(None) == len(ids):
            self.clock.next_id += len(ids)
            return list(range(counter, counter + len(ids)))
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
