"""Predictions from a learner's stored rows, by the local fit or by a vote."""

import math
from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nearwise._kernels.distance import distances_from
from nearwise._kernels.simd import Array
from nearwise.memory import Neighbor, search
from nearwise.memory.slots import NONE, UNLABELLED
from nearwise.prediction import local_fit
from nearwise.prediction.local_fit import (
    COARSE,
    GIVEN,
    GIVEN_EUCLIDEAN,
    SCANNED,
    SPREAD,
    VALUE,
    Fit,
    shapes,
)

if TYPE_CHECKING:
    from nearwise.learners.engine import Engine

VOTERS = 5
UNANSWERED = COARSE, math.nan, math.nan
QUERIES_A_FIT = 256  # Each takes a score for every label, so a long table is done in parts.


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


class Predictor:
    """One way to predict, for vectors from `encoder`. It is good until the learner changes.

    Args:
        engine: The learner's state.
        k: How many rows vote, each by the inverse of its distance; None for the local fit.
        allowed: Which slots count.
        euclidean: Whether to use standardised Euclidean distance in place of the learned one.
    """

    def __init__(
        self,
        engine: "Engine",
        k: int | None,
        allowed: Array = search.EVERY_SLOT,
        euclidean: bool = False,
    ) -> None:
        self.encoder, self._engine, self._memory = engine.columns, engine, engine.memory
        self._k, self._allowed, self._euclidean = k, allowed, euclidean
        if k is None and engine.calibration.horizon:
            self._allowed = self._memory.newest(engine.calibration.horizon, among=allowed)

    def label(self, query: Array) -> Hashable:
        """Do `labels` for one query, with less overhead."""
        memory = self._memory
        if self._k is None:
            winner = self._fit_one(query)[0]
            if winner == COARSE:
                winner = self._exact_fit(query[None]).winners[0]
            return memory.labels[winner]
        found, distances = self._engine.nearest(
            query[None], self._k, memory.labelled_mask, self._allowed
        )
        votes: dict[int, float] = {}
        for slot, vote in zip(found[0].tolist(), _votes(distances[0].tolist()), strict=False):
            code = memory.slots.label.item(slot)
            votes[code] = votes.get(code, 0.0) + vote
        return memory.labels[max(votes, key=votes.__getitem__, default=UNLABELLED)]

    def value(self, query: Array) -> tuple[float, float]:
        """Do `values` for one query, with less overhead."""
        winner, value, spread = self._fit_one(query) if self._k is None else UNANSWERED
        if winner > UNLABELLED:
            return value, spread * self._engine.calibration.spread
        fit = self._vote(query[None], self._k) if self._k else self._exact_fit(query[None])
        value, spread = self._values(fit)[0].tolist()
        return value, spread

    def labels(self, queries: Array) -> list[Hashable]:
        """Return each query's likeliest label, or None where no row has one."""
        labels = self._memory.labels
        return [labels[code] for fit in self._fits(queries) for code in fit.winners.tolist()]

    def probabilities(self, queries: Array) -> tuple[list[Hashable], Array]:
        """Return the stored labels, and a row of their probabilities for each query."""
        codes = self._memory.codes().tolist()
        labels = [self._memory.labels[code] for code in codes]
        parts = [self._probabilities(fit, codes) for fit in self._fits(queries)]
        return labels, np.concatenate(parts) if parts else np.empty((0, len(labels)))

    def values(self, queries: Array) -> Array:
        """Return each query's number and its spread; NaN where no row has a target."""
        parts = [self._values(fit) for fit in self._fits(queries)]
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, 2)), *parts])

    def predictions(self, queries: Array, explain: bool) -> list[Prediction]:
        """Return each query's answer, and with `explain` the rows behind it."""
        memory, answers = self._memory, []
        codes = memory.codes().tolist()
        remaining = iter(queries)
        for fit in self._fits(queries, weights=explain):
            table = self._values(fit) if memory.numbers else self._probabilities(fit, codes)
            for i, query in zip(range(len(table)), remaining, strict=False):
                slots = fit.neighbors[i][fit.neighbors[i] != NONE]
                answer: Any = None, {}, None, None
                if len(slots) and memory.numbers:
                    answer = None, {}, *table[i].tolist()
                elif len(slots):
                    voted = np.flatnonzero(fit.scores[i, 0, codes])
                    voted = voted[np.argsort(-table[i, voted], kind="stable")].tolist()
                    shares = {memory.labels[codes[j]]: float(table[i, j]) for j in voted}
                    answer = memory.labels[fit.winners[i]], shares, None, None
                behind = self._behind(query, slots, fit.weights[i]) if explain else ([], [])
                answers.append(Prediction._make([*answer, *behind]))
        return answers

    def _behind(
        self, query: Array, slots: Array, weights: Array
    ) -> tuple[list[Neighbor], list[float]]:
        """Return a fit's rows and their weights, nearest first."""
        lengths = distances_from(self._engine.published, query, self._memory.slots.raw[slots])
        order = np.argsort(lengths, kind="stable")
        neighbors = self._memory.neighbors(slots[order].tolist(), lengths[order].tolist())
        return neighbors, weights[order].tolist()

    def _probabilities(self, fit: Fit, codes: list[int]) -> Array:
        scores = fit.scores[:, 0, codes]
        return scores if self._k or not codes else self._engine.calibration.probabilities(scores)

    def _values(self, fit: Fit) -> Array:
        values = fit.scores[:, 0]
        values[:, SPREAD] *= 1.0 if self._k else self._engine.calibration.spread
        if UNLABELLED in fit.winners.tolist():
            values[fit.winners == UNLABELLED] = np.nan
        return values

    def _fits(self, queries: Array, weights: bool = False) -> Iterator[Fit]:
        for start in range(0, len(queries), QUERIES_A_FIT):
            part = queries[start : start + QUERIES_A_FIT]
            yield self._vote(part, self._k) if self._k else self._fit(part, weights)

    def _fit(self, queries: Array, weights: bool = False) -> Fit:
        """Fit on neighbours from the rounded points where they suffice, and else on exact ones."""
        engine = self._engine
        if self._euclidean or engine.published.residual:
            return self._exact_fit(queries, weights)
        fit = engine.fit(queries, self._allowed, engine.calibration.ridge, 0, weights)
        if COARSE in fit.winners.tolist():
            coarse = fit.winners == COARSE
            for whole, part in zip(fit, self._exact_fit(queries[coarse], weights), strict=True):
                if len(part):
                    whole[coarse] = part
        return fit

    def _fit_one(self, query: Array) -> tuple[int, float, float]:
        engine = self._engine
        if self._euclidean or engine.published.residual:
            return UNANSWERED
        none, ridge = shapes(engine.fit_size, self._memory.score_count), engine.calibration.ridge
        return local_fit.fit(engine.state(), self._allowed, SCANNED, query[None], ridge, *none)

    def _exact_fit(self, queries: Array, weights: bool = False) -> Fit:
        engine, source = self._engine, GIVEN_EUCLIDEAN if self._euclidean else GIVEN
        ridge, found = engine.calibration.ridge, self._nearest(queries, engine.fit_size)[0]
        return engine.fit(queries, self._allowed, ridge, 0, weights, source, found)

    def _vote(self, queries: Array, k: int) -> Fit:
        slots, numbers = self._memory.slots, self._memory.numbers
        found, distances = self._nearest(queries, min(k, max(1, len(self._memory))))
        fit = Fit.empty(len(found), found.shape[1], 1, self._memory.score_count, True)._replace(
            neighbors=found
        )
        for i, lengths in enumerate(distances.tolist()):
            weights = _votes(lengths)
            voters = found[i, : len(weights)]
            fit.weights[i, : len(weights)] = weights
            codes, scores = slots.label[voters].tolist(), fit.scores[i, 0]
            if numbers:
                fit.winners[i] = max(codes, default=UNLABELLED)
                scores[VALUE] = mean = slots.target[voters] @ weights
                scores[SPREAD] = math.sqrt((slots.target[voters] - mean) ** 2 @ weights)
            else:
                for code, weight in zip(codes, weights, strict=True):
                    scores[code] += weight
                fit.winners[i] = max(
                    codes, key=scores.item, default=UNLABELLED
                )  # The nearer wins a tie.
        return fit

    def _nearest(self, queries: Array, k: int) -> tuple[Array, Array]:
        """Return exactly the k nearest labelled rows, with NONE where there are too few."""
        engine, memory = self._engine, self._memory
        found, distances = np.empty((len(queries), k), np.int64), np.empty((len(queries), k))
        if self._euclidean:
            labelled = memory.slots.label[: len(memory)]
            labelled = labelled * self._allowed if len(self._allowed) else labelled
            for i, query in enumerate(queries):
                squares = search.plain_distances(
                    engine.published, engine.embedding, memory.slots.raw, query, labelled
                )
                squares = np.append(squares, np.full(k, np.inf))
                nearest = np.argpartition(squares, k - 1)[:k]
                found[i] = nearest[np.argsort(squares[nearest])]
                distances[i] = np.sqrt(squares[found[i]])
        else:
            wanted = memory.labelled_mask
            search.nearest(
                engine.state(), wanted, self._allowed, math.inf, queries, found, distances
            )
        found[distances == np.inf] = NONE
        return found, distances


def _votes(distances: list[float]) -> list[float]:
    """Weigh rows by the inverse of their distance. Exact matches take the whole vote."""
    votes = [distances[0] / length if length else 1.0 for length in distances if length < math.inf]
    total = sum(votes)
    return [vote / total for vote in votes]
