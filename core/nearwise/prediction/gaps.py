"""Queries that lack values."""

import math

import numpy as np

from nearwise._kernels.simd import Array
from nearwise.data.encoding import signs_of
from nearwise.learners import scaling
from nearwise.memory.slots import NONE, UNLABELLED
from nearwise.prediction import strays
from nearwise.prediction.method import SPREAD, VALUE, Estimates, Method
from nearwise.prediction.ramps import CENTRE, COLUMN, GAIN, REACH, STAKE
from nearwise.prediction.sampling import evenly
from nearwise.prediction.scope import Scope
from nearwise.prediction.trend import Trend

LEAST_STAKE = 0.1
DONORS = 12
CANDIDATES = 40 * DONORS
MOST_INPUTS = 8
CHANCE = 3.5  # A correlation, in standard errors.


def matter(trend: Trend, queries: Array) -> Array:
    """Tell which queries lack values that rows usually have, and that an answer rests on."""
    missing = np.isnan(queries[:, trend.table[COLUMN].astype(int)])
    return np.asarray((missing * trend.table[STAKE]).sum(1) >= LEAST_STAKE)


class GapFiller:
    """A `Method` that answers for another, where the mean in place of a gap would be too sure.

    A query whose gaps `matter` gets the mean of a dozen answers, with the gaps filled from as many
    stored rows. A query with no value at all gets what is usual among all rows. Junk is a gap.
    """

    def __init__(self, method: Method, scope: Scope) -> None:
        self._method = method
        self._scope = scope

    @property
    def trend(self) -> Trend:
        return self._method.trend

    def estimate(self, queries: Array, explain: bool) -> Estimates:
        queries = self._without_new_levels(queries)
        statistics = self._scope.engine.working.statistics
        if strays.are_plain(statistics, queries):
            return self._method.estimate(queries, explain)
        queries = strays.tamed(self._scope, self.trend, queries)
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
        unsure = np.flatnonzero(matter(self.trend, queries) & ~blank)
        if len(unsure):
            found = _widened(found)
            candidates = self._scope.engine.memory.slots.raw[evenly(rows, CANDIDATES)]
            candidates[scaling.outside(statistics, candidates, scaling.JUNK)] = np.nan
            for i in unsure.tolist():
                answers = self._method.estimate(self._filled(queries[i], candidates), explain)
                self._average(answers, found, i)
        return found

    def estimate_one(self, query: Array) -> tuple[int, float, float]:
        engine = self._scope.engine
        if engine.columns.columns_of and not self._has_known_levels(query):
            query = self._without_new_levels(query[None])[0]
        if strays.is_plain(engine.working.statistics, query):
            return self._method.estimate_one(query)
        query = strays.tamed(self._scope, self.trend, query[None])[0]
        if not (np.isnan(query).all() or matter(self.trend, query[None]).item()):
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

    def _has_known_levels(self, query: Array) -> bool:
        columns = self._scope.engine.columns
        return int(np.count_nonzero(query[columns.indicators] == 1.0)) == len(columns.columns_of)

    def _without_new_levels(self, queries: Array) -> Array:
        """Make a level that no row has had a gap: it may act like any of the known ones."""
        stored = self._scope.engine.memory.late_codes
        categories = self._scope.engine.columns.columns_of if self.trend.table.size else {}
        for name, columns in categories.items():
            values = queries[:, columns]
            new = np.asarray(~(abs(values) > 0.0).any(1))
            for row in np.flatnonzero((values < 0.0).any(1)).tolist():  # Only a code is negative.
                new[row] = (name, signs_of(values[row])) not in stored
            if new.any():
                queries = queries.copy()
                queries[np.ix_(np.flatnonzero(new), np.array(columns))] = np.nan
        return queries

    def _filled(self, query: Array, candidates: Array) -> Array:
        """Return copies of a query with others' values, which span its most telling gap.

        Those values are first moved by what the query's other columns say of them.
        """
        table = self.trend.table
        columns = table[COLUMN].astype(int)
        missing = np.isnan(query)
        column = columns[np.argmax(missing[columns] * table[STAKE])]
        if np.isnan(candidates[:, column]).all():
            return query[None]
        candidates = candidates[~np.isnan(candidates[:, column])]
        known = ~missing[columns] & (table[GAIN] > 0.0)
        inputs = np.vstack([candidates, query])[:, columns[known]]
        inputs = (inputs - table[CENTRE, known]) * table[GAIN, known]
        inputs = np.where(abs(inputs) <= REACH, inputs, 0.0)
        place = int(np.count_nonzero(missing[:column]))
        values = _moved(candidates[:, missing], place, inputs[:-1], inputs[-1])
        copies = np.tile(query, (min(DONORS, len(values)), 1))
        copies[:, missing] = values[evenly(np.argsort(values[:, place], kind="stable"), DONORS)]
        return copies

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


def _moved(values: Array, column: int, inputs: Array, to: Array) -> Array:
    """Return rows' values as a linear fit says they would be, were their inputs `to`.

    The fit is on the few inputs that go with one column of the values by more than chance. It
    counts a value as at most the range of nearly all, so that junk does not bend it.
    """
    filled = np.where(np.isnan(values), 0.0, values)
    low, high = np.quantile(filled, [0.03, 0.97], axis=0)
    targets = filled.clip(low, high)
    targets = (targets - targets.mean(0)) * ~np.isnan(values).any(0)
    centred = inputs - inputs.mean(0)
    lengths = np.linalg.norm(centred, axis=0) * np.linalg.norm(targets[:, column])
    likeness = abs(targets[:, column] @ centred) / (lengths + 1e-300)
    best = np.argsort(-likeness, kind="stable")[: min(MOST_INPUTS, len(values) // 16)]
    best = best[likeness[best] > CHANCE / math.sqrt(len(values))]
    centred = centred[:, best]
    slopes = np.linalg.solve(centred.T @ centred + np.eye(len(best)), centred.T @ targets)
    return np.asarray(values + (to[best] - inputs[:, best]) @ slopes)


def _widened(found: Estimates) -> Estimates:
    """Make room for every donor's neighbours."""
    room = (0, 0), (0, (DONORS - 1) * found.neighbors.shape[1])
    neighbors = np.pad(found.neighbors, room, constant_values=NONE)
    return found._replace(neighbors=neighbors, weights=np.pad(found.weights, room))
