"""The stored rows that a prediction may draw on, and the distance that ranks them."""

import math

import numpy as np

from nearwise._kernels.simd import Array
from nearwise.learners.engine import Engine
from nearwise.memory import search
from nearwise.memory.slots import NONE, UNLABELLED


class Scope:
    """The labelled rows in the `allowed` slots, by learned or by standardised distance.

    It is `filtered` if the caller has chosen a kind of rows, and the others must have no say.
    """

    def __init__(
        self,
        engine: Engine,
        allowed: Array = search.EVERY_SLOT,
        euclidean: bool = False,
        filtered: bool = False,
    ) -> None:
        self.engine = engine
        self.allowed = allowed
        self.euclidean = euclidean
        self.filtered = filtered

    def among(self, allowed: Array) -> "Scope":
        """Return a like scope of other slots."""
        return Scope(self.engine, allowed, self.euclidean, self.filtered)

    def visible(self) -> Array:
        """Return which slots hold those rows. One that has no value at all is left out."""
        memory = self.engine.memory
        slots = memory.slots
        visible = (slots.label[: len(memory)] != UNLABELLED) & ~slots.blank[: len(memory)]
        return np.asarray(visible & self.allowed if len(self.allowed) else visible)

    def nearest(self, queries: Array, k: int) -> tuple[Array, Array]:
        """Return exactly the k nearest slots and their distances; NONE where there are too few."""
        found = np.empty((len(queries), k), np.int64)
        distances = np.empty((len(queries), k))
        if self.euclidean:
            self._rank_plainly(queries, found, distances)
        else:
            state = self.engine.state()
            wanted = self.engine.memory.labelled_mask
            search.nearest(state, wanted, self.allowed, math.inf, queries, found, distances)
        found[distances == np.inf] = NONE
        return found, distances

    def _rank_plainly(self, queries: Array, found: Array, distances: Array) -> None:
        engine = self.engine
        slots = engine.memory.slots
        k = found.shape[1]
        labelled = slots.label[: len(engine.memory)] * self.visible()
        for i, query in enumerate(queries):
            squares = search.plain_distances(
                engine.published, engine.embedding, slots.raw, query, labelled
            )
            squares = np.append(squares, np.full(k, np.inf))
            nearest = np.argpartition(squares, k - 1)[:k]
            found[i] = nearest[np.argsort(squares[nearest])]
            distances[i] = np.sqrt(squares[found[i]])
