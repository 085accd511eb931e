"""How unlike the labelled rows a query is, as a rank among the stream's own rows."""

import numpy as np

from nearwise._kernels.distance import plain_distance, scratch, squared_distance
from nearwise._kernels.jit import allocating_kernel
from nearwise._kernels.simd import Array
from nearwise._kernels.state import unpack
from nearwise.learners.engine import Engine
from nearwise.learners.persistence import require, take
from nearwise.memory.slots import NONE
from nearwise.prediction import nearby
from nearwise.prediction.nearby import ANY_TIME, HIDDEN, NEAREST
from nearwise.prediction.scope import Scope
from nearwise.snapshot import Arrays

REMEMBERED = 512  # Tested rows.
FEWEST = 8
FADE = 0.97  # What is left of the usual remoteness after each tested row.


class Novelty:
    """How remote the tested rows were from the rows before them, beside what was usual then.

    What is usual falls as the memory fills, and moves with the metric.
    """

    def __init__(self) -> None:
        self._ratios = np.empty(0)
        self._usual = 0.0

    def __len__(self) -> int:
        return len(self._ratios)

    def add(self, engine: Engine, rows: Array, nearest: Array) -> None:
        """Take in some raw rows, with the slots of those that were nearest when they arrived."""
        found = _remoteness(engine, rows, nearest)
        found = found[found < np.inf]
        if not len(found):
            return
        usual = self._usual or float(np.median(found)) or float(found.mean())
        kept = FADE ** len(found)
        self._usual = kept * usual + (1.0 - kept) * float(found.clip(max=3.0 * usual).mean())
        self._ratios = np.append(self._ratios, self._relative(found))[-REMEMBERED:]

    def rank(self, scope: Scope, queries: Array) -> Array:
        """Return the share of the tested rows that were less remote than each query, or NaN."""
        if len(self._ratios) < FEWEST:
            return np.full(len(queries), np.nan)
        found = self._relative(_remoteness(scope.engine, queries, nearest(scope, queries)))
        ratios = np.sort(self._ratios)
        # Beyond them all, the rank goes on towards 1, or a young learner's could never pass 0.99.
        beyond = 1.0 - (ratios[-1] / np.maximum(found, ratios[-1] + 1e-100)) ** 2
        ranks = (np.searchsorted(ratios, found) + beyond * (found > ratios[-1])) / (len(ratios) + 1)
        return np.where(np.isnan(queries).all(1), 1.0, ranks)

    def _relative(self, remoteness: Array) -> Array:
        return np.asarray(remoteness.clip(max=1e100) / max(self._usual, 1e-100))

    def dump(self) -> Arrays:
        """Return the state."""
        return {"novelty": np.append(self._ratios, self._usual)}

    def restore(self, count: int, arrays: Arrays) -> None:
        """Undo `dump`."""
        require(0 <= count <= REMEMBERED, "novelty")
        state = take(arrays, "novelty", float, (count + 1,), 1e200, least=0)
        self._ratios = state[:-1].copy()
        self._usual = float(state[-1])


def nearest(scope: Scope, queries: Array, before: Array = ANY_TIME) -> Array:
    """Return the slots of a few rows that are nearest each query, by the rounded points."""
    tiers = np.where(scope.visible(), np.uint8(0), np.uint8(HIDDEN))
    return nearby.find(scope.engine, queries, tiers, 1, before).slots.reshape(-1, NEAREST)


def _remoteness(engine: Engine, queries: Array, found: Array) -> Array:
    """Return how far each query is from the first rows found for it; infinite if there is none."""
    squares = np.full(len(queries), np.inf)
    _measure(engine.state(), queries, found, squares)
    return np.asarray(squares**0.25)


@allocating_kernel
def _measure(packed: Array, queries: Array, found: Array, out: Array) -> None:
    """Write the least product of the squared learned and standardised distances to the rows found.

    The learned one alone is blind to what no known label differs in, but a new kind of row may.
    """
    state = unpack(packed)
    room = scratch(state.metric)
    for i in range(len(queries)):
        for slot in found[i, :NEAREST]:
            if slot != NONE:
                row = state.slots.raw[slot]
                product = squared_distance(state.metric, queries[i], row, room)
                product *= plain_distance(state.metric, queries[i], row)
                out[i] = product if product < out[i] else out[i]
