"""The default way to predict: the local fits and the trend, as the stream has blended them."""

import numpy as np

from nearwise._kernels.simd import Array
from nearwise.prediction import kriging
from nearwise.prediction.kriging import COARSE, Kriged, Mix
from nearwise.prediction.method import SPREAD, Estimates
from nearwise.prediction.scope import Scope
from nearwise.prediction.trend import Trend
from nearwise.prediction.tuning import Tuning


class LocalFit:
    """The `Method` that kriges: on the rounded points where they suffice, else on exact ones."""

    def __init__(self, scope: Scope, tuning: Tuning) -> None:
        self._scope = scope
        self._tuning = tuning
        self._one_by_one = kriging.OneByOne()

    @property
    def trend(self) -> Trend:
        return self._tuning.trend

    def estimate(self, queries: Array, explain: bool) -> Estimates:
        memory = self._scope.engine.memory
        blend = self._tuning.blend
        mix = self._mix()
        fit = self._fit(queries, mix.explained() if explain else mix, explain)
        if memory.numbers:
            scores = fit.scores[:, 0]
            scores[:, SPREAD] *= blend.spread
            trend = scores - fit.scores[:, -1]
        else:
            codes = memory.codes()
            scores = blend.probabilities(fit.scores[:, 0, codes])
            trend = fit.scores[:, 0, codes] - fit.scores[:, -1, codes]
        weights = fit.weights if explain else np.zeros(fit.neighbors.shape)
        return Estimates(fit.winners, scores, fit.neighbors, weights, trend)

    def estimate_one(self, query: Array) -> tuple[int, float, float]:
        tuning = self._tuning
        scope = self._counted()
        mix = self._mix()
        if tuning.drift.horizon:
            inside, near = tuning.drift.divide(scope.engine, scope.visible(), query[None])
            scope = scope.among(inside) if near.item() else scope
        if _is_rounded(scope):
            winner, value, spread = self._one_by_one.krige(scope, tuning.trend, mix, query)
            if winner != COARSE:
                return winner, value, spread * tuning.blend.spread
        fit = kriging.krige(scope, tuning.trend, mix, query[None], exact=True)
        value, spread = np.resize(fit.scores, 2).tolist()
        return fit.winners.item(), value, spread * tuning.blend.spread

    def _mix(self) -> Mix:
        scope = self._scope
        blend = self._tuning.blend
        if scope.filtered or scope.euclidean:  # The trend knows all rows, and ranks the metric.
            return blend.without(trend=scope.filtered, ranks=scope.euclidean)
        return blend.mix

    def _counted(self) -> Scope:
        """Return the scope without the rows of times whose labels have not all come."""
        scope = self._scope
        lag = self._tuning.lag
        if not lag.starts:
            return scope
        counted = scope.visible() & lag.counted(scope.engine.memory)
        return scope.among(counted) if counted.any() else scope

    def _fit(self, queries: Array, mix: Mix, explain: bool) -> Kriged:
        scope = self._counted()
        drift = self._tuning.drift
        if not drift.horizon:
            return self._fit_among(scope, queries, mix, explain)
        inside, near = drift.divide(scope.engine, scope.visible(), queries)
        fit = Kriged.empty(scope.engine.memory, len(queries), len(mix.shares), explain)
        fit.put(near, self._fit_among(scope.among(inside), queries[near], mix, explain))
        fit.put(~near, self._fit_among(scope, queries[~near], mix, explain))
        return fit

    def _fit_among(self, scope: Scope, queries: Array, mix: Mix, explain: bool) -> Kriged:
        trend = self._tuning.trend
        fit = kriging.krige(scope, trend, mix, queries, explain, exact=not _is_rounded(scope))
        if COARSE in fit.winners.tolist():
            coarse = fit.winners == COARSE
            fit.put(coarse, kriging.krige(scope, trend, mix, queries[coarse], explain, exact=True))
        return fit


def _is_rounded(scope: Scope) -> bool:
    """Tell whether the rounded points hold all of the scope's distance."""
    return not (scope.euclidean or scope.engine.published.residual)
