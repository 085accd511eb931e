"""A River classifier that votes among a learner's neighbours."""

from typing import Any

import narwhals as nw
import numpy as np
from river.base import MiniBatchClassifier

from nearwise._inputs.features import Features, as_frame, like
from nearwise._inputs.parameters import as_count
from nearwise.errors import InputError
from nearwise.learners import Learner, OnlineLDML


class KNNClassifier(MiniBatchClassifier):
    """Predicts the label of the nearest stored rows under a learned metric.

    Parameters
    ----------
    learner
        The learner that stores the rows and learns the metric; a new `OnlineLDML` by default.
        It is shared, not copied, so it can be queried and saved by itself.
    n_neighbors
        How many labelled rows vote, each by the inverse of its distance.

    >>> model = KNNClassifier()
    >>> for size, animal in [(1, "mouse"), (90, "horse"), (2, "mouse"), (80, "horse")]:
    ...     model.learn_one({"size": size}, animal)
    >>> model.predict_one({"size": 70})
    'horse'
    """

    def __init__(self, learner: Learner | None = None, n_neighbors: int = 5) -> None:
        if not isinstance(learner, Learner | None):
            raise InputError(
                f"`learner` must be an OnlineLDML, an OnlineITML or a LEGO, not {learner!r:.60}."
            )
        self.learner = OnlineLDML() if learner is None else learner
        self.n_neighbors = as_count(n_neighbors, "n_neighbors", 1)

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"learner", "n_neighbors"}

    @property
    def _k(self) -> int:
        return as_count(self.n_neighbors, "n_neighbors", 1)

    def learn_one(self, x: Features, y: Any) -> None:
        """Learn a row."""
        self.learner.learn_one(x, y)

    def learn_many(self, X: Any, y: Any) -> None:
        """Learn a data frame or a 2-D array."""
        self.learner.learn_many(X, y)

    def predict_proba_one(self, x: Features, **kwargs: Any) -> dict[Any, float]:
        """Return each stored label's share of the vote."""
        predictor = self.learner.predictor
        return dict.fromkeys(self.learner.labels, 0.0) | predictor.shares(
            predictor.vector(x), self._k
        )

    def predict_one(self, x: Features, **kwargs: Any) -> Any:
        """Return the likeliest label, or None before any has been learned."""
        predictor = self.learner.predictor
        return predictor.label(predictor.vector(x), self._k)

    def predict_proba_many(self, X: Any) -> Any:
        """Return a column of probabilities for each of `learner.labels`, in that order."""
        labels, predictor = list(self.learner.labels), self.learner.predictor
        votes = [predictor.shares(vector, self._k) for vector in predictor.vectors(X)]
        table = np.array([[shares.get(label, 0.0) for label in labels] for shares in votes])
        return like(X, labels, table.reshape(len(votes), len(labels)))

    def predict_many(self, X: Any) -> Any:
        """Return the likeliest labels: a series for a data frame, and otherwise an array."""
        predictor, frame = self.learner.predictor, as_frame(X)
        labels = [predictor.label(vector, self._k) for vector in predictor.vectors(X)]
        if frame is None:
            # scikit-learn's scores refuse numbers in an array of objects.
            numeric = set(map(type, labels)) in ({int}, {float}, {bool})
            return np.array(labels) if numeric else np.fromiter(labels, object, len(labels))
        library = nw.get_native_namespace(frame)
        if frame.implementation.is_pandas_like():
            return library.Series(labels, index=nw.maybe_get_index(frame))
        return nw.new_series("label", labels, backend=library).to_native()
