"""A River classifier that votes among a learner's neighbours."""

from collections.abc import Hashable
from typing import Any

import narwhals as nw
import numpy as np
from river.base import MiniBatchClassifier

from nearwise.errors import InputError
from nearwise.features import Features, as_frame, like
from nearwise.lanes import Array
from nearwise.learners import Learner, Neighbor, OnlineLDML
from nearwise.learners.queries import as_count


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

    def learn_one(self, x: Features, y: Any) -> None:
        """Learn a row."""
        self.learner.learn_one(x, y)

    def learn_many(self, X: Any, y: Any) -> None:
        """Learn a data frame or a 2-D array."""
        self.learner.learn_many(X, y)

    def predict_proba_one(self, x: Features, **kwargs: Any) -> dict[Any, float]:
        """Return each stored label's share of the vote."""
        return dict.fromkeys(self.learner.labels, 0.0) | self._vote_on(x)

    def predict_one(self, x: Features, **kwargs: Any) -> Any:
        """Return the likeliest label, or None before any has been learned."""
        return winner(self._vote_on(x))

    def predict_proba_many(self, X: Any) -> Any:
        """Return a column of probabilities for each of `learner.labels`, in that order."""
        labels, votes = list(self.learner.labels), self._votes_for(X)
        table = np.array([[shares.get(label, 0.0) for label in labels] for shares in votes])
        return like(X, labels, table.reshape(len(votes), len(labels)))

    def predict_many(self, X: Any) -> Any:
        """Return the likeliest labels: a series for a data frame, and otherwise an array."""
        labels, frame = [winner(shares) for shares in self._votes_for(X)], as_frame(X)
        if frame is None:
            # scikit-learn's scores refuse numbers in an array of objects.
            numeric = set(map(type, labels)) in ({int}, {float}, {bool})
            return np.array(labels) if numeric else np.fromiter(labels, object, len(labels))
        library = nw.get_native_namespace(frame)
        if frame.implementation.is_pandas_like():
            return library.Series(labels, index=nw.maybe_get_index(frame))
        return nw.new_series("label", labels, backend=library).to_native()

    def _vote_on(self, x: Features) -> dict[Hashable, float]:
        return self._votes(self.learner._engine.columns.vector(x)[None])[0]

    def _votes_for(self, X: Any) -> list[dict[Hashable, float]]:
        return self._votes(self.learner._engine.columns.select(X))

    def _votes(self, rows: Array) -> list[dict[Hashable, float]]:
        labelled = self.learner._engine.memory.labelled_mask
        return [vote(found) for found in self.learner._search(rows, self.n_neighbors, labelled)]


def vote(neighbors: list[Neighbor]) -> dict[Hashable, float]:
    """Share a vote by inverse distance. Exact matches, if there are any, take all of it."""
    shares: dict[Hashable, float] = {}
    for _, label, distance in neighbors:
        weight = neighbors[0].distance / distance if distance else 1.0
        shares[label] = shares.get(label, 0.0) + weight
    total = sum(shares.values())
    return {label: weight / total for label, weight in shares.items() if weight}


def winner(shares: dict[Hashable, float]) -> Hashable:
    """Return the label with the largest share; the nearer one wins a tie."""
    return max(shares, key=shares.__getitem__, default=None)
