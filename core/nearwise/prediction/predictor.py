"""Answers to queries, in each of the forms that callers ask for."""

import math
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from nearwise._exported import exported
from nearwise._kernels.distance import distances_from
from nearwise._kernels.simd import Array
from nearwise.data.encoding import Encoder
from nearwise.memory import Neighbor
from nearwise.memory.slots import NONE, UNLABELLED
from nearwise.prediction.gaps import GapFiller
from nearwise.prediction.local_fit import LocalFit
from nearwise.prediction.method import VALUE, Estimates, Method
from nearwise.prediction.scope import Scope
from nearwise.prediction.tuning import Tuning
from nearwise.prediction.vote import VOTERS, Vote

QUERIES_A_PART = 256  # Each takes a score for every label, so a long table is done in parts.
LISTED = 0.01  # The least probability that is listed for a label that no neighbour has.


@exported
class Prediction(NamedTuple):
    """What the stored rows say about a query. Fields that do not apply are None or empty.

    Attributes:
        label: The likeliest label.
        probabilities: Those of the labels among the neighbours, and of any other that has 1% or
            more, likeliest first. What little is left over belongs to the other labels.
        value: The number, for a learner with `target="number"`.
        spread: The standard deviation of its error.
        neighbors: The rows behind the answer, nearest first.
        weights: Their weights, which add up to the local fit's share of the answer: 1 or less. A
            row that lies behind others may have a negative one.
        trend: The trend's part. The number is this plus the neighbours' weighted numbers. A
            label's score, from which its probability comes, is this plus its neighbours' weights.
        novelty: From 0 to 1, the share of the stream's own rows that were more like the labelled
            rows before them than the query is. About one ordinary query in 100 passes 0.99.
    """

    label: Hashable
    probabilities: dict[Hashable, float]
    value: float | None
    spread: float | None
    neighbors: list[Neighbor]
    weights: list[float]
    trend: float | None = None
    novelty: float | None = None


class Predictor:
    """Answers for vectors from `encoder`. It follows the learner, unless its scope lists slots."""

    def __init__(self, scope: Scope, tuning: Tuning, method: Method) -> None:
        self._scope = scope
        self._memory = scope.engine.memory
        self._tuning = tuning
        self._method = method

    @classmethod
    def named(cls, vote: str, scope: Scope, tuning: Tuning) -> "Predictor":
        """Return one that uses the method which a learner's `vote` names."""
        if vote == "distance":
            return cls.voting(VOTERS, scope, tuning)
        return cls(scope, tuning, GapFiller(LocalFit(scope, tuning), scope))

    @classmethod
    def voting(cls, k: int, scope: Scope, tuning: Tuning) -> "Predictor":
        """Return one in which exactly k rows vote."""
        return cls(scope, tuning, GapFiller(Vote(scope, k), scope))

    @property
    def encoder(self) -> Encoder:
        """What turns rows into the vectors that it answers for."""
        return self._scope.engine.columns

    def label(self, query: Array) -> Hashable:
        """Do `labels` for one query, with less overhead."""
        return self._memory.labels[self._method.estimate_one(query)[0]]

    def value(self, query: Array) -> tuple[float, float]:
        """Do `values` for one query, with less overhead."""
        winner, value, spread = self._method.estimate_one(query)
        return (math.nan, math.nan) if winner == UNLABELLED else (value, spread)

    def labels(self, queries: Array) -> list[Hashable]:
        """Return each query's likeliest label, or None where no row has one."""
        labels = self._memory.labels
        return [labels[code] for part in self._parts(queries) for code in part.winners.tolist()]

    def probabilities(self, queries: Array) -> tuple[list[Hashable], Array]:
        """Return the stored labels, and a row of their probabilities for each query."""
        labels = [self._memory.labels[code] for code in self._memory.codes().tolist()]
        tables = [part.scores for part in self._parts(queries)]
        return labels, np.concatenate(tables) if tables else np.empty((0, len(labels)))

    def values(self, queries: Array) -> Array:
        """Return each query's number and its spread; NaN where no row has a target."""
        tables = [np.empty((0, 2))]
        for part in self._parts(queries):
            part.scores[part.winners == UNLABELLED] = np.nan
            tables.append(part.scores)
        return np.concatenate(tables)

    def predictions(self, queries: Array, explain: bool) -> list[Prediction]:
        """Return each query's answer, and with `explain` the rows behind it."""
        engine = self._scope.engine
        novelties = np.full(len(queries), np.nan)
        if engine.settings.vote == "local":
            novelties = self._tuning.novelty.rank(self._scope, queries)
        codes = self._memory.codes()
        answers: list[Prediction] = []
        for part in self._parts(queries, explain):
            for row in map(Estimates._make, zip(*part, strict=True)):
                query = queries[len(answers)]
                answer = self._answer(row, codes, _known(novelties[len(answers)]))
                answers.append(self._explained(answer, query, row, codes) if explain else answer)
        return answers

    def _parts(self, queries: Array, explain: bool = False) -> Iterator[Estimates]:
        for start in range(0, len(queries), QUERIES_A_PART):
            yield self._method.estimate(queries[start : start + QUERIES_A_PART], explain)

    def _answer(self, row: Estimates, codes: Array, novelty: float | None) -> Prediction:
        """Turn one row of estimates into a prediction, without the rows behind it."""
        memory = self._memory
        if row.winners == UNLABELLED:
            return Prediction(None, {}, None, None, [], [])
        if memory.numbers:
            value, spread = row.scores.tolist()
            return Prediction(None, {}, value, spread, [], [], None, novelty)
        near = set(memory.slots.label[row.neighbors[row.neighbors != NONE]].tolist())
        order = np.argsort(-row.scores, kind="stable")
        shares = {
            memory.labels[code]: share
            for code, share in zip(codes[order].tolist(), row.scores[order].tolist(), strict=True)
            if share >= LISTED or (share and code in near)
        }
        return Prediction(memory.labels[row.winners], shares, None, None, [], [], None, novelty)

    def _explained(
        self, answer: Prediction, query: Array, row: Estimates, codes: Array
    ) -> Prediction:
        """Add the rows behind an answer with their weights, nearest first, and the trend's part."""
        memory = self._memory
        if row.winners == UNLABELLED:
            return answer
        behind: dict[int, float] = {}
        for slot, weight in zip(row.neighbors.tolist(), row.weights.tolist(), strict=True):
            if slot != NONE:
                behind[slot] = behind.get(slot, 0.0) + weight
        slots = list(behind)
        lengths = distances_from(self._scope.engine.published, query, memory.slots.raw[slots])
        order = np.argsort(lengths, kind="stable").tolist()
        return answer._replace(
            neighbors=memory.neighbors(np.array(slots, int)[None, order], lengths[None, order])[0],
            weights=[behind[slots[i]] for i in order],
            trend=_known(row.trend[VALUE if memory.numbers else (codes == row.winners).argmax()]),
        )


def _known(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
