"""What the batch learners share: checks, scaling, the choice of triplets, and the transform."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data

from nearwise._kernels import simd
from nearwise._kernels.jit import inline_kernel
from nearwise._kernels.simd import Array
from nearwise._kernels.updates import measure
from nearwise.batch.sampling import Sampler, Weights
from nearwise.batch.selectors import SELECTORS, Cycle, Task
from nearwise.data.bounds import LARGEST
from nearwise.data.parameters import Table, checked
from nearwise.errors import InputError


def require_moderate(rows: Array) -> None:
    if max(rows.max(), -rows.min()) > LARGEST:
        row, column = np.argwhere(np.abs(rows) > LARGEST)[0]
        raise InputError(
            f"row {row}, column {column} holds {rows[row, column]:g}, whose square would "
            f"overflow; remove it, or rescale the column to within {LARGEST:g}"
        )


@inline_kernel
def measure_pair(factor: Array, a: Array, b: Array, gap: Array, image: Array) -> float:
    """Write the image of a - b and return its squared distance. `gap` is working space."""
    for i in range(len(a)):
        gap[i] = a[i] - b[i]
    return measure(factor, gap, image)


class BatchLearner(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
    ABC,
):
    """A linear map learned from triplets. A subclass says what to do with each cycle of them."""

    _accepted: ClassVar[Table]

    selector: str
    triplets: float
    cycles: int
    weight_rate: float
    weight_rule: str
    scale: bool
    random_state: int | np.random.RandomState | None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn a metric from labelled rows, forgetting any earlier one."""
        return self._fit(X, y, reset=True)

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from more rows, starting at the current metric. Triplets come from X alone."""
        return self._fit(X, y, reset=not hasattr(self, "components_"))

    def transform(self, X: ArrayLike) -> Array:
        """Map rows to where the learned distance is Euclidean."""
        check_is_fitted(self, "components_")
        rows = validate_data(self, X, reset=False, dtype=np.float64)
        return np.asarray((rows - self.mean_) @ self.components_.T)

    def matrix(self) -> Array:
        """Return M, in the features' own units: a squared distance is (a - b) @ M @ (a - b)."""
        check_is_fitted(self, "components_")
        return np.asarray(self.components_.T @ self.components_)

    @abstractmethod
    def _learn(self, task: Task, cycles: Iterator[Cycle]) -> list[Array]:
        """Update `task.factor` in place, and return each cycle's triplets."""

    def _check_parameters(self) -> None:
        checked(self._accepted, self.get_params())
        check_random_state(self.random_state)

    def _fit(self, X: ArrayLike, y: ArrayLike, *, reset: bool) -> Self:
        self._check_parameters()
        rows, y = check_X_y(X, y, dtype=np.float64, estimator=self)
        require_moderate(rows)
        labels = self._number_labels(np.asarray(y))
        validate_data(self, X, reset=reset, skip_check_array=True)
        if reset:
            self._start(rows)
        sampler = Sampler.over(labels, int(self._rng.integers(2**63)))
        weights = Weights.uniform(sampler, self.weight_rate, self.weight_rule)
        quotas = self._quotas(len(rows))
        task = Task(self._scaled(rows), labels, self._factor(), quotas, weights, self._rng)
        chosen = self._learn(task, SELECTORS[self.selector](task))
        self.triplets_ = np.concatenate([np.empty((0, 3), np.int64), *chosen])
        self.weights_ = weights.shares()
        self._keep(task.factor)
        return self

    def _number_labels(self, y: Array) -> Array:
        if y.dtype == object and None in (values := y.tolist()):
            raise InputError(f"row {values.index(None)} has no label: leave unlabelled rows out")
        check_classification_targets(y)
        _, labels, sizes = np.unique(y, return_inverse=True, return_counts=True)
        if len(sizes) < 2:
            raise InputError(
                "y holds 1 class, and a triplet needs two: pass rows of several labels in each "
                "call, or use OnlineLDML, which remembers earlier rows"
            )
        if sizes.max() < 2:
            raise InputError("no two rows share a label, so none are known to be near: check y")
        return labels

    def _quotas(self, rows: int) -> list[int]:
        """Split the triplets evenly among the cycles, leaving none empty."""
        total = max(1, round(self.triplets * rows))
        cycles = min(self.cycles, total)
        return [(total + cycle) // cycles for cycle in range(cycles)]

    def _start(self, rows: Array) -> None:
        """Begin at Euclidean distance between scaled rows."""
        scaler = StandardScaler().fit(rows)
        self.mean_ = scaler.mean_
        self.scale_ = scaler.scale_ if self.scale else np.ones(rows.shape[1])
        self._rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        self.components_ = np.diag(1 / self.scale_)

    def _scaled(self, rows: Array) -> Array:
        return np.ascontiguousarray((rows - self.mean_) / self.scale_)

    def _factor(self) -> Array:
        """Return the metric on scaled rows, in the form that the kernels update."""
        return simd.pad((self.components_ * self.scale_).T, np.float64)

    def _keep(self, factor: Array) -> None:
        if not np.isfinite(factor).all():
            raise InputError("the rows differ by too little to compute with: pass scale=True")
        self.components_ = factor[:, : len(factor)].T / self.scale_

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
