"""The half of a learner that answers questions. Nothing here changes it."""

import functools
import math
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from nearwise._inputs.features import Features, like
from nearwise._inputs.keys import as_key
from nearwise._inputs.parameters import as_count
from nearwise._kernels import simd
from nearwise._kernels.distance import distance
from nearwise._kernels.simd import GRID_WIDTH, Array
from nearwise.errors import InputError
from nearwise.learners.engine import Engine
from nearwise.learners.estimate import SPARE_DIRECTIONS
from nearwise.learners.rules import SKIPPED
from nearwise.memory import Row, search
from nearwise.memory.catalog import BYTES_A_SLOT
from nearwise.metric import Metric

SHORTLIST = 512  # The rows with the largest losses, which `hardest` looks at closely.
JURY = 10  # The neighbours that it asks about each.


class Neighbor(NamedTuple):
    """A stored row, and its distance from a query."""

    id: Hashable
    label: Hashable
    distance: float


_neighbor = functools.partial(tuple.__new__, Neighbor)  # Twice as quick as the constructor.


class Queries:
    _engine: Engine

    @property
    def metric(self) -> Metric:
        """The published metric, which every query uses."""
        return self._engine.metric

    @property
    def features(self) -> tuple[Hashable, ...]:
        """The names of the features, in the order in which they came."""
        return self._engine.columns.names

    @property
    def seen(self) -> int:
        """How many rows have been learned."""
        return self._engine.clock.seen

    @property
    def stored(self) -> int:
        """How many rows are in the memory."""
        return len(self._engine.memory)

    @property
    def labels(self) -> dict[Hashable, int]:
        """How many rows of each label are in the memory."""
        return self._engine.memory.counts()

    @property
    def skipped(self) -> int:
        """How many constraints taught nothing, because two rows were equal or one was junk."""
        return int(self._engine.estimate.tally[SKIPPED])

    @property
    def nbytes(self) -> int:
        """About how many bytes the learner holds."""
        engine = self._engine
        return engine.memory.nbytes + self._overhead(
            len(self.features), len(engine.memory.slots.raw)
        )

    def max_nbytes(self, n_features: int) -> int:
        """About how many bytes it would hold with a full memory, not counting meta."""
        rows = 2 * self._engine.settings.memory
        return rows * (8 * n_features + BYTES_A_SLOT) + self._overhead(n_features, rows)

    def __contains__(self, id: Hashable) -> bool:
        return id in self._engine.memory.slot_of

    def row(self, id: Hashable) -> Row:
        """Return a stored row."""
        return self._rows([self._engine.memory.find(id)])[0]

    def rows(self, after: int | None = None, limit: int | None = None) -> list[Row]:
        """Return stored rows, oldest first. To page, pass the last row's `serial` as `after`."""
        serials = self._engine.memory.slots.serial[: self.stored]
        slots = np.flatnonzero(serials > (-1 if after is None else as_count(after, "after", -1)))
        stop = None if limit is None else as_count(limit, "limit", 0)
        return self._rows(slots[np.argsort(serials[slots])][:stop].tolist())

    def hardest(self, n: int = 10) -> list[Row]:
        """Return the labelled rows with the highest weights: the hard and the mislabelled.

        Weights are capped, so many tie. Of those, the row with the fewest neighbours of its
        own label comes first.
        """
        n, arrays = as_count(n, "n", 0), self._engine.memory.slots
        labelled = np.flatnonzero(arrays.label[: self.stored])
        by_loss = labelled[np.lexsort((arrays.serial[labelled], -arrays.loss[labelled]))]
        slots = by_loss[: max(SHORTLIST, 4 * n)]
        found = self._search(arrays.raw[slots], JURY + 1, self._engine.memory.labelled_mask)
        rows = self._rows(slots.tolist())
        support = {
            row.id: sum(neighbor.label == row.label for neighbor in neighbors)
            for row, neighbors in zip(rows, found, strict=True)
        }
        return sorted(rows, key=lambda row: (-row.weight, support[row.id]))[:n]

    def distance(self, a: Features, b: Features) -> float:
        """Return the distance between two rows. Stored rows are typically 1 apart."""
        metric = self._engine.metric
        return distance(metric._arrays, metric._columns.vector(a), metric._columns.vector(b))

    def transform_one(self, x: Features) -> dict[Any, float]:
        """Embed a row, so that Euclidean distance there is the learned distance."""
        return dict(enumerate(self._transform(self.metric._columns.vector(x)[None])[0].tolist()))

    def transform_many(self, X: Any) -> Any:
        """Embed rows: a data frame gives a data frame, and an array gives an array."""
        vectors = self._transform(self.metric._columns.select(X))
        return like(X, range(vectors.shape[1]), vectors)

    def neighbors(
        self, x: Features, k: int = 5, labels: Iterable[Hashable] | None = None
    ) -> list[Neighbor]:
        """Return exactly the k nearest stored rows, nearest first; only of `labels`, if given."""
        return self._search(self._engine.columns.vector(x)[None], k, self._mask(labels))[0]

    def neighbors_many(
        self, X: Any, k: int = 5, labels: Iterable[Hashable] | None = None
    ) -> list[list[Neighbor]]:
        """Return the neighbours of each row of a data frame or an array."""
        return self._search(self._engine.columns.select(X), k, self._mask(labels))

    def _nearest(self, queries: Array, k: int, wanted: Array) -> tuple[Array, Array]:
        shape = len(queries), min(as_count(k, "k", 1), len(self._engine.memory.ids))
        slots, distances = np.empty(shape, np.int64), np.empty(shape)
        if slots.size:
            search.nearest(self._engine.state(), wanted, queries, slots, distances)
        return slots, distances

    def _search(self, queries: Array, k: int, wanted: Array) -> list[list[Neighbor]]:
        memory = self._engine.memory
        ids, labels, code = memory.ids, memory.labels, memory.slots.label.item
        slots, distances = self._nearest(queries, k, wanted)
        return [
            [
                _neighbor((ids[slot], labels[code(slot)], distance))
                for slot, distance in zip(*found, strict=True)
                if distance < math.inf
            ]
            for found in zip(slots.tolist(), distances.tolist(), strict=True)
        ]

    def _mask(self, labels: Iterable[Hashable] | None) -> Array:
        memory = self._engine.memory
        if labels is None:
            return memory.full_mask
        if isinstance(labels, str) or not isinstance(labels, Iterable):
            raise InputError(f"`labels` must be a list of labels, such as [{labels!r}].")
        return memory.mask(as_key(label, "Each of `labels`") for label in labels)

    def _transform(self, rows: Array) -> Array:
        return self.metric._embed(self.metric._standardize(rows))

    def _rows(self, slots: list[int]) -> list[Row]:
        return [self._engine.memory.row(slot, self.features) for slot in slots]

    def _overhead(self, width: int, rows: int) -> int:
        """Count the embedding, and the copies of the factor and the basis."""
        rank = simd.padded(self._engine.settings.rank_for(width), GRID_WIDTH)
        return 6 * rows * rank + 32 * width * (rank + SPARE_DIRECTIONS)
