"""Queries that lack values."""

import math

import numpy as np

from nearwise._kernels.simd import Array
from nearwise.memory.slots import NONE, UNLABELLED
from nearwise.prediction.method import SPREAD, VALUE, Estimates, Method
from nearwise.prediction.ramps import COLUMN, STAKE
from nearwise.prediction.sampling import evenly
from nearwise.prediction.scope import Scope
from nearwise.prediction.trend import Trend

LEAST_STAKE = 0.1
DONORS = 12
CANDIDATES = 40 * DONORS


def matter(trend: Trend, queries: Array) -> Array:
    """Tell which queries lack values that rows usually have, and that an answer rests on."""
    missing = np.isnan(queries[:, trend.table[COLUMN].astype(int)])
    return np.asarray((missing * trend.table[STAKE]).sum(1) >= LEAST_STAKE)


class GapFiller:
    """A `Method` that answers for another, where the mean in place of a gap would be too sure.

    A query whose gaps `matter` gets the mean of a dozen answers, with the gaps filled from as many
    stored rows. A query with no value at all gets what is usual among all rows.
    """

    def __init__(self, method: Method, scope: Scope, trend: Trend) -> None:
        self._method = method
        self._scope = scope
        self._trend = trend

    def estimate(self, queries: Array, explain: bool) -> Estimates:
        found = self._method.estimate(queries, explain)
        missing = np.isnan(queries)
        if not missing.any():
            return found
        rows = np.flatnonzero(self._scope.visible())
        if not len(rows):
            return found
        blank = missing.all(1)
        if blank.any():
            found.winners[blank], found.scores[blank] = self._usual(rows)
            found.neighbors[blank] = NONE
            found.trend[blank] = np.nan
        unsure = np.flatnonzero(matter(self._trend, queries) & ~blank)
        if len(unsure):
            found = _widened(found)
            candidates = self._scope.engine.memory.slots.raw[evenly(rows, CANDIDATES)]
            for i in unsure.tolist():
                answers = self._method.estimate(self._filled(queries[i], candidates), explain)
                self._average(answers, found, i)
        return found

    def estimate_one(self, query: Array) -> tuple[int, float, float]:
        if not math.isnan(query.dot(query)):
            return self._method.estimate_one(query)
        if not (np.isnan(query).all() or matter(self._trend, query[None]).item()):
            return self._method.estimate_one(query)
        found = self.estimate(query[None], False)
        value, spread = np.resize(found.scores, 2).tolist()
        return found.winners.item(), value, spread

    def _usual(self, rows: Array) -> tuple[int, Array]:
        """Return the commonest label's code, and the labels' shares or the numbers' scatter."""
        memory = self._scope.engine.memory
        weights = memory.stands_for(rows)
        weights /= weights.sum()
        codes = memory.codes()
        if memory.numbers:
            targets = memory.slots.target[rows]
            mean = weights @ targets
            return codes[0], np.array([mean, math.sqrt(weights @ (targets - mean) ** 2)])
        shares = np.bincount(memory.slots.label[rows], weights, len(memory.labels))[codes]
        return codes[shares.argmax()], shares

    def _filled(self, query: Array, candidates: Array) -> Array:
        """Return copies of a query with others' values, which span its most telling gap."""
        columns = self._trend.table[COLUMN].astype(int)
        column = columns[np.argmax(np.isnan(query[columns]) * self._trend.table[STAKE])]
        ranked = np.argsort(candidates[:, column], kind="stable")
        known = ranked[: max(1, np.count_nonzero(~np.isnan(candidates[:, column])))]
        return np.where(np.isnan(query), candidates[evenly(known, DONORS)], query)

    def _average(self, answers: Estimates, out: Estimates, i: int) -> None:
        memory = self._scope.engine.memory
        scores = answers.scores
        out.scores[i] = scores.mean(0)
        out.trend[i] = answers.trend.mean(0)
        out.neighbors[i] = NONE
        out.neighbors[i, : answers.neighbors.size] = answers.neighbors.ravel()
        out.weights[i, : answers.weights.size] = answers.weights.ravel() / len(scores)
        if memory.numbers:
            variance = np.mean(scores[:, SPREAD] ** 2) + scores[:, VALUE].var()
            out.scores[i, SPREAD] = math.sqrt(variance)
        elif out.winners[i] != UNLABELLED:
            out.winners[i] = memory.codes()[out.scores[i].argmax()]


def _widened(found: Estimates) -> Estimates:
    """Make room for every donor's neighbours."""
    room = (0, 0), (0, (DONORS - 1) * found.neighbors.shape[1])
    neighbors = np.pad(found.neighbors, room, constant_values=NONE)
    return found._replace(neighbors=neighbors, weights=np.pad(found.weights, room))
