"""A River regressor on a learner's stored rows."""

import math
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from river.base import MiniBatchRegressor

from nearwise._exported import exported
from nearwise._kernels.simd import Array
from nearwise.data.features import Features, series_like
from nearwise.estimator import NeighborEstimator
from nearwise.prediction.method import SPREAD, VALUE


@exported
class KNNRegressor(NeighborEstimator, MiniBatchRegressor):
    """Predicts a number from the nearest stored rows, under a metric that it learns as they arrive.

    By default it makes a local fit: kriging on the 46 nearest rows that have a target, tuned to the
    stream as it goes. Its learner needs `target="number"`, and `learner.predict` gives the rows
    behind an answer. As is River's custom, it predicts 0 until it has learned a target.

    Examples:
        >>> model = KNNRegressor()
        >>> for i in range(200):
        ...     model.learn_one({"flow": i % 20, "noise": i * 37 % 101}, 3 * (i % 20))
        >>> value, spread = model.predict_one({"flow": 10, "noise": 50}, with_spread=True)
        >>> round(value), spread < 2
        (30, True)
    """

    _target = "number"

    def predict_one(
        self, x: Features, *, with_spread: bool = False, exclude: Iterable[Hashable] | None = None
    ) -> Any:
        """Return the number for a row.

        Args:
            x: The features, by name.
            with_spread: Return a pair: the number, and the standard deviation of its error.
            exclude: The ids of stored rows to leave out, such as that of `x` itself.
        """
        predictor = self._predictor(exclude)
        value, spread = predictor.value(predictor.encoder.vector(x))
        if math.isnan(value):
            value, spread = 0.0, math.inf
        return (value, spread) if with_spread else value

    def predict_many(self, X: Any, *, with_spread: bool = False) -> Any:
        """Return the numbers: a series for a data frame, and otherwise an array.

        With `with_spread`, return a pair of those: the numbers and their spreads.
        """
        predictor = self._predictor()
        table: Array = predictor.values(predictor.encoder.select(X))
        table[np.isnan(table[:, VALUE])] = 0.0, np.inf
        values = series_like(X, "value", table[:, VALUE])
        return (values, series_like(X, "spread", table[:, SPREAD])) if with_spread else values
