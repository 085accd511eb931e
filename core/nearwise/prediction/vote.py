"""A vote of the nearest rows, each by the inverse of its distance."""

import math

import numpy as np

from nearwise._kernels.simd import Array
from nearwise.memory.slots import UNLABELLED
from nearwise.prediction.method import SPREAD, VALUE, Estimates
from nearwise.prediction.scope import Scope

VOTERS = 5


class Vote:
    """The `Method` in which k rows vote. The nearer row's label wins a tie."""

    def __init__(self, scope: Scope, k: int = VOTERS) -> None:
        self._scope = scope
        self._memory = scope.engine.memory
        self._k = min(k, max(1, len(self._memory)))

    def estimate(self, queries: Array, explain: bool) -> Estimates:
        found, distances = self._scope.nearest(queries, self._k)
        weights = np.zeros(found.shape)
        scores = np.zeros((len(found), self._memory.score_count))
        winners = np.empty(len(found), np.int64)
        for i, lengths in enumerate(distances.tolist()):
            votes = _votes(lengths)
            weights[i, : len(votes)] = votes
            winners[i] = self._count(found[i, : len(votes)], votes, scores[i])
        return Estimates(found, weights, scores, winners)

    def estimate_one(self, query: Array) -> tuple[int, float, float]:
        found, distances = self._scope.nearest(query[None], self._k)
        votes = _votes(distances[0].tolist())
        scores = np.zeros(max(2, self._memory.score_count))
        winner = self._count(found[0, : len(votes)], votes, scores)
        return winner, scores.item(VALUE), scores.item(SPREAD)

    def probabilities(self, scores: Array) -> Array:
        return scores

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


def _votes(distances: list[float]) -> list[float]:
    """Weigh rows by the inverse of their distance. Exact matches take the whole vote."""
    votes = [distances[0] / length if length else 1.0 for length in distances if length < math.inf]
    total = sum(votes)
    return [vote / total for vote in votes]
