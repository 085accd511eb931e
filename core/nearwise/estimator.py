"""What `KNNClassifier` and `KNNRegressor` share."""

from collections.abc import Hashable, Iterable
from typing import Any, ClassVar, Literal, Self

from river.base import Estimator

from nearwise.algorithms import OnlineLDML
from nearwise.data.features import Features
from nearwise.data.parameters import LEARNER, as_count
from nearwise.errors import InputError
from nearwise.learner import Learner
from nearwise.prediction.predictor import Predictor


class NeighborEstimator(Estimator):
    """A River estimator that hands its rows to a learner, and predicts from those stored."""

    _target: ClassVar[Literal["label", "number"]]

    def __init__(
        self,
        learner: Learner | None = None,
        n_neighbors: int | None = None,
        vote: Literal["local", "distance"] | None = None,
    ) -> None:
        """Make an estimator.

        Args:
            learner: The learner that stores the rows and learns the metric; a new `OnlineLDML` by
                default. It is shared, not copied, so it can be queried and saved by itself.
            n_neighbors: Have this many rows vote, each by the inverse of its distance.
            vote: "local" for the local fit, or "distance" for that vote, of 5 rows unless
                `n_neighbors` is given. By default, it is the learner's `vote`.

        Raises:
            InputError: The learner has the other kind of `target`, or an argument cannot be used.
        """
        if not isinstance(learner, Learner | None):
            raise InputError(
                f"`learner` must be an OnlineLDML, an OnlineITML or a LEGO, not {learner!r:.60}."
            )
        self.learner = OnlineLDML(target=self._target) if learner is None else learner
        if self.learner.target != self._target:
            raise InputError(
                f"A {type(self).__name__} needs a learner with target={self._target!r}. "
                "KNNClassifier predicts labels, and KNNRegressor numbers."
            )
        self.n_neighbors = None if n_neighbors is None else as_count(n_neighbors, "n_neighbors", 1)
        self.vote = None if vote is None else LEARNER["vote"].check("vote", vote)
        self._predictor()

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"learner", "n_neighbors", "vote"}

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """Return a new estimator; with `include_attributes`, one that keeps what was learned."""
        new_params = dict(new_params or {})
        changes = new_params.get("learner", {})
        if not isinstance(changes, Learner):  # River gives them as (class, parameters).
            changes = changes[1] if isinstance(changes, tuple) else changes
            new_params["learner"] = self.learner.clone(changes, include_attributes)
        return super().clone(new_params, include_attributes)

    def learn_one(self, x: Features, y: Any) -> None:
        """Learn a row: a dict of features, and its target."""
        self.learner.learn_one(x, y)

    def learn_many(self, X: Any, y: Any) -> None:
        """Learn a data frame or a 2-D array, and a target for each row."""
        self.learner.learn_many(X, y)

    def _predictor(self, exclude: Iterable[Hashable] | None = None) -> Predictor:
        return self.learner.predictor(self.n_neighbors, self.vote, exclude=exclude)
