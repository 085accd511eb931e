"""The local fit: kriging on a query's nearest rows, as the stream has tuned it."""

import numpy as np

from nearwise._kernels.simd import Array
from nearwise.memory.slots import UNLABELLED
from nearwise.prediction import kriging
from nearwise.prediction.kriging import COARSE, GIVEN, GIVEN_EUCLIDEAN, SCANNED, Kriged
from nearwise.prediction.method import SPREAD, Estimates
from nearwise.prediction.scope import Scope
from nearwise.prediction.tuning import Tuning


class LocalFit:
    """The `Method` that kriges: on the rounded points where they suffice, else on exact ones."""

    def __init__(self, scope: Scope, tuning: Tuning) -> None:
        engine = scope.engine
        if tuning.horizon:
            allowed = engine.memory.newest(tuning.horizon, among=scope.allowed)
            scope = scope._replace(allowed=allowed)
        self._scope = scope
        self._tuning = tuning
        self._rounded = not (scope.euclidean or engine.published.residual)

    def estimate(self, queries: Array, explain: bool) -> Estimates:
        fit = self._scan(queries, explain) if self._rounded else self._measure(queries, explain)
        scores = fit.scores[:, 0]
        if self._scope.engine.memory.numbers:
            scores[:, SPREAD] *= self._tuning.spread
        return Estimates(fit.neighbors, fit.weights, scores, fit.winners)

    def estimate_one(self, query: Array) -> tuple[int, float, float]:
        if self._rounded:
            engine, allowed, _ = self._scope
            memory = engine.memory
            none = kriging.shapes(kriging.size_for(memory), memory.score_count)
            winner, value, spread = kriging.fit(
                engine.state(), allowed, SCANNED, query[None], self._tuning.ridge, *none
            )
            if winner >= UNLABELLED:
                return winner, value, spread * self._tuning.spread
        fit = self._measure(query[None], False)
        value, spread = np.resize(fit.scores, 2).tolist()
        return fit.winners.item(), value, spread * self._tuning.spread

    def probabilities(self, scores: Array) -> Array:
        return self._tuning.probabilities(scores)

    def _scan(self, queries: Array, explain: bool) -> Kriged:
        engine, allowed, _ = self._scope
        fit = kriging.krige(engine, queries, allowed, self._tuning.ridge, weights=explain)
        if COARSE in fit.winners.tolist():
            coarse = fit.winners == COARSE
            for whole, part in zip(fit, self._measure(queries[coarse], explain), strict=True):
                if len(part):
                    whole[coarse] = part
        return fit

    def _measure(self, queries: Array, explain: bool) -> Kriged:
        engine, allowed, euclidean = self._scope
        found, _ = self._scope.nearest(queries, kriging.size_for(engine.memory))
        source = GIVEN_EUCLIDEAN if euclidean else GIVEN
        ridge = self._tuning.ridge
        return kriging.krige(engine, queries, allowed, ridge, 0, explain, source, found)
