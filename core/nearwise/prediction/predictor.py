"""Answers to queries, in each of the forms that callers ask for."""

import math
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from nearwise._exported import exported
from nearwise._kernels.distance import distances_from
from nearwise._kernels.simd import Array
from nearwise.learners.engine import Engine
from nearwise.memory import Neighbor
from nearwise.memory.slots import NONE, UNLABELLED
from nearwise.prediction.local_fit import LocalFit
from nearwise.prediction.method import Estimates, Method
from nearwise.prediction.scope import Scope
from nearwise.prediction.tuning import Tuning
from nearwise.prediction.vote import Vote

QUERIES_A_PART = 256  # Each takes a score for every label, so a long table is done in parts.


@exported
class Prediction(NamedTuple):
    """What the stored rows say about a query. Fields that do not apply are None or empty.

    Attributes:
        label: The likeliest label.
        probabilities: Those of the labels among the neighbours, likeliest first. What little
            the local fit leaves over belongs to the other labels.
        value: The number, for a learner with `target="number"`.
        spread: The standard deviation of its error.
        neighbors: The rows behind the answer, nearest first.
        weights: Their weights, which add up to 1. In the local fit, a row that lies behind
            others may have a negative one.
    """

    label: Hashable
    probabilities: dict[Hashable, float]
    value: float | None
    spread: float | None
    neighbors: list[Neighbor]
    weights: list[float]


def method_for(vote: str, scope: Scope, tuning: Tuning) -> Method:
    """Return the method that a learner's `vote` names."""
    return LocalFit(scope, tuning) if vote == "local" else Vote(scope)


class Predictor:
    """A method's answers, for vectors from `encoder`. It is good until the learner changes."""

    def __init__(self, engine: Engine, method: Method) -> None:
        self.encoder = engine.columns
        self._engine = engine
        self._memory = engine.memory
        self._method = method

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
        codes = self._memory.codes().tolist()
        labels = [self._memory.labels[code] for code in codes]
        tables = [self._probabilities(part, codes) for part in self._parts(queries)]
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
        answers: list[Prediction] = []
        for part in self._parts(queries, explain):
            for i, answer in enumerate(self._answers(part)):
                if explain:
                    answer = self._explained(answer, queries[len(answers)], part, i)
                answers.append(answer)
        return answers

    def _parts(self, queries: Array, explain: bool = False) -> Iterator[Estimates]:
        for start in range(0, len(queries), QUERIES_A_PART):
            yield self._method.estimate(queries[start : start + QUERIES_A_PART], explain)

    def _probabilities(self, part: Estimates, codes: list[int]) -> Array:
        scores = part.scores[:, codes]
        return self._method.probabilities(scores) if codes else scores

    def _answers(self, part: Estimates) -> Iterator[Prediction]:
        memory = self._memory
        codes = memory.codes().tolist()
        table = part.scores if memory.numbers else self._probabilities(part, codes)
        for i, winner in enumerate(part.winners.tolist()):
            if winner == UNLABELLED:
                yield Prediction(None, {}, None, None, [], [])
            elif memory.numbers:
                value, spread = table[i].tolist()
                yield Prediction(None, {}, value, spread, [], [])
            else:
                voted = np.flatnonzero(part.scores[i, codes])
                voted = voted[np.argsort(-table[i, voted], kind="stable")]
                shares = {memory.labels[codes[j]]: float(table[i, j]) for j in voted.tolist()}
                yield Prediction(memory.labels[winner], shares, None, None, [], [])

    def _explained(self, answer: Prediction, query: Array, part: Estimates, i: int) -> Prediction:
        """Add the rows behind an answer and their weights, nearest first."""
        slots = part.neighbors[i][part.neighbors[i] != NONE]
        lengths = distances_from(self._engine.published, query, self._memory.slots.raw[slots])
        order = np.argsort(lengths, kind="stable")
        neighbors = self._memory.neighbors(slots[order].tolist(), lengths[order].tolist())
        return answer._replace(neighbors=neighbors, weights=part.weights[i, order].tolist())
