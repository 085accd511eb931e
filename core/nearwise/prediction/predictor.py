"""Predictions for users' rows, from a learner's stored rows."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from nearwise._inputs.features import Features
from nearwise._kernels.simd import Array
from nearwise.prediction import voting

if TYPE_CHECKING:
    from nearwise.learners.engine import Engine


class Predictor:
    """Votes among a learner's k nearest labelled rows. Get one from `learner.predictor`."""

    def __init__(self, engine: "Engine") -> None:
        self._engine = engine

    def vector(self, x: Features) -> Array:
        """Check a row, and return its values in the order of the learner's features."""
        return self._engine.columns.vector(x)

    def vectors(self, X: Any) -> Array:
        """Check a table, and return its rows in the order of the learner's features."""
        return self._engine.columns.select(X)

    def label(self, vector: Array, k: int) -> Hashable:
        """Return the likeliest label, or None if no stored row has one."""
        engine, memory = self._engine, self._engine.memory
        if not (k := min(k, len(memory.ids))):
            return None
        return memory.labels[voting.elect(engine.state(), memory.labelled_mask, vector, k)]

    def shares(self, vector: Array, k: int) -> dict[Hashable, float]:
        """Return the share of each label that has a vote, the nearest first."""
        memory = self._engine.memory
        (voters,), (distances,) = self._engine.nearest(vector[None], k, memory.labelled_mask)
        votes = np.zeros(len(memory.labels))
        voting.count(memory.slots.label, voters, distances, votes)
        codes, total = memory.slots.label[voters[distances < np.inf]].tolist(), votes.sum()
        return {memory.labels[code]: float(votes[code] / total) for code in codes if votes[code]}
