"""A River classifier on a learner's stored rows."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from river.base import MiniBatchClassifier

from nearwise._exported import exported
from nearwise.data.features import Features, like, series_like
from nearwise.estimator import NeighborEstimator


@exported
class KNNClassifier(NeighborEstimator, MiniBatchClassifier):
    """Predicts a label from the nearest stored rows, under a metric that it learns as they arrive.

    By default it makes a local fit: kriging on the 30 nearest labelled rows, tuned to the stream as
    it goes, with calibrated probabilities. `learner.predict` gives the rows behind an answer.

    Examples:
        >>> model = KNNClassifier()
        >>> for size, animal in [(1, "mouse"), (90, "horse"), (2, "mouse"), (80, "horse")]:
        ...     model.learn_one({"size": size}, animal)
        >>> model.predict_one({"size": 70})
        'horse'
    """

    _target = "label"

    @property
    def _multiclass(self) -> bool:
        return True

    def predict_one(
        self, x: Features, *, exclude: Iterable[Hashable] | None = None, **kwargs: Any
    ) -> Any:
        """Return the likeliest label, or None before any has been learned.

        `exclude` lists the ids of stored rows to leave out, such as that of `x` itself.
        """
        predictor = self._predictor(exclude)
        return predictor.label(predictor.encoder.vector(x))

    def predict_proba_one(
        self, x: Features, *, exclude: Iterable[Hashable] | None = None, **kwargs: Any
    ) -> dict[Any, float]:
        """Return each stored label's probability, leaving out the rows with the excluded ids."""
        predictor = self._predictor(exclude)
        labels, table = predictor.probabilities(predictor.encoder.vector(x)[None])
        return dict(zip(labels, table[0].tolist(), strict=True))

    def predict_many(self, X: Any) -> Any:
        """Return the likeliest labels: a series for a data frame, and otherwise an array."""
        predictor = self._predictor()
        labels = predictor.labels(predictor.encoder.select(X))
        # scikit-learn's scores refuse numbers in an array of objects.
        numeric = set(map(type, labels)) in ({int}, {float}, {bool})
        array = np.array(labels) if numeric else np.fromiter(labels, object, len(labels))
        return series_like(X, "label", array)

    def predict_proba_many(self, X: Any) -> Any:
        """Return a column of probabilities for each of `learner.labels`, in that order."""
        predictor = self._predictor()
        return like(X, *predictor.probabilities(predictor.encoder.select(X)))
