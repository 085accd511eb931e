"""A vote of the nearest rows, each by the inverse of its distance."""

import math

import numpy as np

from nearwise._kernels.simd import Array
from nearwise.memory.slots import UNLABELLED
from nearwise.prediction.method import SPREAD, VALUE, Estimates
from nearwise.prediction.scope import Scope
from nearwise.prediction.trend import FLAT

VOTERS = 5


class Vote:
    """The `Method` in which k rows vote. The nearer row's label wins a tie."""

    trend = FLAT

    def __init__(self, scope: Scope, k: int) -> None:
        self._scope = scope
        self._memory = scope.engine.memory
        self._k = k

    def estimate(self, queries: Array, explain: bool) -> Estimates:
        found, distances = self._nearest(queries)
        weights = np.zeros(found.shape)
        scores = np.zeros((len(found), self._memory.score_count))
        winners = np.empty(len(found), np.int64)
        for i, lengths in enumerate(distances):
            votes = self._votes(found[i], lengths)
            weights[i, : len(votes)] = votes
            winners[i] = self._count(found[i, : len(votes)], votes, scores[i])
        if not self._memory.numbers:
            scores = scores[:, self._memory.codes()]
        return Estimates(winners, scores, found, weights, np.full(scores.shape, np.nan))

    def estimate_one(self, query: Array) -> tuple[int, float, float]:
        found, distances = self._nearest(query[None])
        votes = self._votes(found[0], distances[0])
        scores = np.zeros(max(2, self._memory.score_count))
        winner = self._count(found[0, : len(votes)], votes, scores)
        return winner, scores.item(VALUE), scores.item(SPREAD)

    def _nearest(self, queries: Array) -> tuple[Array, Array]:
        return self._scope.nearest(queries, min(self._k, max(1, len(self._memory))))

    def _count(self, voters: Array, votes: list[float], scores: Array) -> int:
        """Write one query's scores, and return its winner."""
        slots = self._memory.slots
        codes: list[int] = slots.label[voters].tolist()
        if self._memory.numbers:
            targets = slots.target[voters]
            scores[VALUE] = targets @ votes
            scores[SPREAD] = math.sqrt((targets - scores[VALUE]) ** 2 @ votes)
            return max(codes, default=UNLABELLED)
        for code, vote in zip(codes, votes, strict=True):
            scores[code] += vote
        return max(codes, key=scores.item, default=UNLABELLED)

    def _votes(self, voters: Array, distances: Array) -> list[float]:
        """Weigh rows by the inverse of their distance. Exact matches take the whole vote.

        A row that is left of a label's thinned past also votes for those that have gone.
        """
        lengths = distances.tolist()
        masses = self._memory.slots.mass[voters].tolist() if lengths[0] < math.inf else []
        votes = [
            mass * (lengths[0] / length if length else 1.0)
            for mass, length in zip(masses, lengths, strict=False)
            if length < math.inf
        ]
        total = sum(votes)
        return [vote / total for vote in votes]
