"""The horizon: how many of each label's newest rows count, while older ones mislead."""

from typing import NamedTuple

import numpy as np

from nearwise._kernels.jit import kernel
from nearwise._kernels.simd import Array
from nearwise.learners.engine import Engine
from nearwise.learners.persistence import require, take
from nearwise.memory import Memory
from nearwise.memory.slots import COUNT, MASS, NEWEST, NONE, OLDER
from nearwise.prediction import nearby
from nearwise.prediction.nearby import ANY_TIME, HIDDEN, RANKED, Nearby
from nearwise.snapshot import Arrays

HORIZONS = np.array([16, 64, 256, 1024, 4096, 16384])
TESTED = 12  # Rows in one test,
RECENT = 64  # which are the last of this many.
FEWEST_RUNS = 4
FEWEST_KEPT = 4  # Of any label, under any horizon.
FADE = 0.85  # What is left of the evidence after a test.
SUSPECT, ADOPT, KEEP = 0.7, 3.0, 1.0  # A horizon's gain, in standard errors.
UNSEEN_MISS = 2.0  # Adds to its variance: the rows that would show it up may be rare.
LEAST_GAIN = 0.15  # As a share of the loss with the whole memory.
# A query is far from a horizon's rows if their rank passes FAR times the usual one to this power.
# Where old rows usually surround the newest, their number says little.
FAR, FAR_POWER = 4.0, 1.5
FAR_GAP = 16.0  # It is also far if their squared distance is this many times the usual one.


class HorizonSums(NamedTuple):
    """Fading sums over the tested rows, with an entry for each horizon."""

    rows: Array
    full_loss: Array  # With the whole memory.
    gain: Array
    squared_gain: Array
    log_rank: Array  # Of the horizon's third nearest row, among all rows,
    gap: Array  # and its squared distance.


class Drift:
    """The evidence for each horizon, and the one that it favours; 0 is the whole memory."""

    def __init__(self) -> None:
        self.horizon = 0
        self._evidence = HorizonSums(*np.zeros((len(HorizonSums._fields), len(HORIZONS))))

    @property
    def is_suspected(self) -> bool:
        """Whether any horizon is ahead, if not yet clearly."""
        sums = zip(self._evidence.gain.tolist(), self._evidence.squared_gain.tolist(), strict=True)
        return bool(self.horizon) or any(gain > SUSPECT * squares**0.5 for gain, squares in sums)

    def test(self, engine: Engine, counted: Array, recent: Array) -> None:
        """Predict the last of the `recent` slots from each horizon's rows, and from all `counted`.

        A short horizon is as good as a look at the answer when rows come sorted or in bursts. So
        the run that the tested rows continue is hidden, and a stream of long runs is not tested.
        A run is rows of one label, or of numbers that only rise or only fall.
        """
        memory = engine.memory
        slots = memory.slots
        rows = recent[-TESTED:]
        runs = np.diff(slots.target[recent]) >= 0.0 if memory.numbers else slots.label[recent]
        starts = slots.serial[recent[-len(runs) :][1:][runs[1:] != runs[:-1]]]
        earlier = starts[starts <= slots.serial[rows[0]]]
        if len(starts) < FEWEST_RUNS or not len(earlier):
            return
        tried = int(np.count_nonzero(slots.groups[1:, COUNT].max() >= 2 * HORIZONS))
        visible = counted & (slots.serial[: len(memory)] < earlier[-1])
        tiers = _tiers(memory, visible, HORIZONS[:tried])
        found = nearby.find(engine, slots.raw[rows], tiers, tried + 1, ANY_TIME)
        losses = _losses(memory, rows, found)
        gains = losses[:, -1:] - losses[:, :-1]

        evidence = self._evidence
        for sums in (*evidence, evidence.squared_gain):
            np.multiply(sums, FADE, out=sums)
        evidence.rows[:tried] += len(rows)
        evidence.full_loss[:] += losses[:, -1].sum()
        evidence.gain[:tried] += gains.sum(0)
        evidence.squared_gain[:tried] += (gains * gains).sum(0)
        evidence.log_rank[:tried] += np.log(found.ranks[:, :-1]).sum(0)
        evidence.gap[:tried] += found.gaps[:, :-1, RANKED].clip(max=1e12).sum(0)
        unseen = 0.0 if memory.numbers else UNSEEN_MISS
        errors = np.sqrt(evidence.squared_gain + unseen) * (KEEP if self.horizon else ADOPT)
        clear = evidence.gain > np.maximum(errors, LEAST_GAIN * evidence.full_loss)
        self.horizon = int(HORIZONS[np.argmax(evidence.gain * clear)]) if clear.any() else 0

    def inside(self, memory: Memory, visible: Array) -> Array:
        """Return which of the `visible` slots are inside the horizon."""
        return np.asarray(_tiers(memory, visible, np.array([self.horizon])) == 0)

    def divide(self, engine: Engine, visible: Array, queries: Array) -> tuple[Array, Array]:
        """Return which `visible` slots are inside the horizon, and which queries keep to those.

        A horizon is for the next row of the stream. A query that is much farther from its rows than
        such a row, or has many more old rows around it, is about some other part of the table.
        """
        tiers = _tiers(engine.memory, visible, np.array([self.horizon]))
        place = np.searchsorted(HORIZONS, self.horizon)
        rows = self._evidence.rows[place]
        if not rows:
            return tiers == 0, np.ones(len(queries), bool)
        found = nearby.find(engine, queries, tiers, 2, ANY_TIME)
        near = np.log(found.ranks[:, 0] / FAR) <= FAR_POWER * self._evidence.log_rank[place] / rows
        near &= found.gaps[:, 0, RANKED] <= FAR_GAP * self._evidence.gap[place] / rows
        return tiers == 0, near

    def dump(self) -> Arrays:
        """Return the evidence."""
        return {"drift": np.array(self._evidence)}

    def restore(self, horizon: int, arrays: Arrays) -> None:
        """Undo `dump`."""
        shape = len(HorizonSums._fields), len(HORIZONS)
        evidence = HorizonSums(*take(arrays, "drift", float, shape, 1e307).copy())
        require(min(evidence.rows.min(), evidence.squared_gain.min()) >= 0, "drift")
        require(horizon in (0, *HORIZONS.tolist()), "horizon")
        self.horizon = horizon
        self._evidence = evidence


def _losses(memory: Memory, rows: Array, found: Nearby) -> Array:
    """Return each row's loss under a vote of each set: an absolute error, or the Brier score."""
    slots = memory.slots
    nearest = found.gaps[..., :1].astype(float).clip(max=1e30)
    votes = 1.0 / (found.gaps + nearest + 1.0)
    votes *= memory.stands_for(np.where(found.slots == NONE, rows[0], found.slots))
    votes /= votes.sum(2, keepdims=True) + 1e-300
    if memory.numbers:
        errors = slots.target[found.slots] - slots.target[rows, None, None]
        return np.asarray(abs((votes * errors).sum(2)))
    labels = slots.label[found.slots]
    shares = ((labels[..., None] == labels[..., None, :]) * votes[..., None, :]).sum(3)
    right = labels == slots.label[rows, None, None]
    return np.asarray(1.0 + (votes * (shares - 2.0 * right)).sum(2))


def _tiers(memory: Memory, visible: Array, horizons: Array) -> Array:
    """Return, for each visible labelled slot, how many of the horizons it lies beyond."""
    slots = memory.slots
    tiers = np.where(visible, np.uint8(len(horizons)), np.uint8(HIDDEN))
    _mark_newest(slots.groups, slots.links, slots.serial, horizons, tiers)
    return tiers


@kernel
def _mark_newest(groups: Array, links: Array, serial: Array, horizons: Array, tiers: Array) -> None:
    """Give a label of the usual size a horizon's rows, and any other in proportion to its size.

    Equal numbers would make a rare label common. One that has just become common keeps at least
    its rows from the stretch of the stream that the horizon spans.
    """
    total = 0.0
    squares = 0.0
    newest = 0
    for code in range(1, len(groups)):
        if groups[code, COUNT]:
            size = 1.0 * groups[code, MASS]
            total += size
            squares += size * size
            newest = max(newest, serial[groups[code, NEWEST]])
    for code in range(1, len(groups)):
        slot = groups[code, NEWEST]
        taken = 0
        for tier in range(len(horizons) if slot != NONE else 0):
            quota = horizons[tier] * groups[code, MASS] * total / squares
            start = newest - horizons[tier] * total * total / squares
            while slot != NONE and (taken < max(FEWEST_KEPT, quota) or serial[slot] > start):
                if tiers[slot] != HIDDEN:
                    tiers[slot] = tier
                    taken += 1
                slot = links[slot, OLDER]
