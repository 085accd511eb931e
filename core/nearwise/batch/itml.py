"""Information-theoretic metric learning, solved to convergence."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, validate_data

from nearwise._exported import exported
from nearwise._kernels.simd import Array
from nearwise.batch import bregman
from nearwise.batch.base import BatchLearner, require_moderate
from nearwise.batch.selectors import Cycle, Task
from nearwise.data.parameters import BATCH_ITML, Number
from nearwise.errors import InputError

SAMPLED_PAIRS = 2000
PERCENTILES = (5, 95)


@exported
@dataclass(kw_only=True, repr=False, eq=False)
class ITML(BatchLearner):
    """The metric closest to Euclidean that keeps similar pairs near and dissimilar pairs far.

    Each triplet gives a similar and a dissimilar pair. The metric takes one projection on a pair
    as it is chosen, which guides the selector. Sweeps over all the pairs then find the optimum.

    Args:
        selector: "random", "lwis", "liu-vemuri" or "mei". How triplets are chosen. The last two
            cost time quadratic in the rows.
        triplets: How many to choose in all, for each row.
        cycles: The parts in which they are chosen. Only "mei" is affected: it looks again before
            each.
        slack: The cost of missing a bound, against that of leaving the starting metric.
        bounds: The squared distances that similar pairs should stay within, and dissimilar pairs
            beyond. By default, the 5th and 95th percentiles between scaled rows.
        weight_rate: LWIS's delta: how fast a loss raises its anchor's weight.
        weight_rule: "capped" or "literal". The paper's literal rule has no limits, and lets one row
            take all the weight.
        absolute_margin: LWIS's gamma: a similar pair beyond this squared distance has a loss, as
            has a dissimilar pair within it. By default, the geometric mean of the bounds.
        scale: Whether to standardise the features first, which makes their units irrelevant.
        max_iter: The most sweeps.
        tol: Sweeps end when the pairs' relaxed bounds move by less than this share, on average.
        random_state: A seed or a RandomState, as in scikit-learn.

    Examples:
        >>> from sklearn.datasets import load_wine
        >>> X, y = load_wine(return_X_y=True)
        >>> ITML(random_state=0).fit_transform(X, y).shape
        (178, 13)
    """

    _accepted = BATCH_ITML

    selector: str = "lwis"
    triplets: float = 2.0
    cycles: int = 5
    slack: float = 0.1
    bounds: tuple[float, float] | None = None
    weight_rate: float = 1.0
    weight_rule: str = "capped"
    absolute_margin: float | None = None
    scale: bool = True
    max_iter: int = 1000
    tol: float = 1e-4
    random_state: int | np.random.RandomState | None = None

    def fit_pairs(self, a: ArrayLike, b: ArrayLike, similar: ArrayLike) -> Self:
        """Learn from given pairs: row i of `a` is like row i of `b` when `similar[i]` is true."""
        self._check_parameters()
        first, second = (check_array(side, dtype=np.float64, estimator=self) for side in (a, b))
        similar = np.asarray(similar)
        if first.shape != second.shape or similar.shape != first.shape[:1]:
            raise InputError(
                "a, b and similar need one row for each pair, and a and b the same columns; "
                f"their shapes are {first.shape}, {second.shape} and {similar.shape}"
            )
        if list(getattr(a, "columns", ())) != list(getattr(b, "columns", ())):
            raise InputError("a and b need the same column names, in the same order")
        if not np.isin(similar, (True, False)).all():
            raise InputError("similar must hold True or False; for +1 and -1, pass similar > 0")
        require_moderate(first)
        require_moderate(second)
        validate_data(self, a, skip_check_array=True)
        rows = np.vstack([first, second])
        self._start(rows)
        problem = bregman.Workspace.of(self._scaled(rows), self._factor(), self.slack)
        pairs = bregman.new_pairs(similar.astype(bool), self.bounds_)
        pairs["a"], pairs["b"] = np.arange(len(rows)).reshape(2, -1)
        self._solve(problem, pairs)
        self._keep(problem.factor)
        for stale in ("triplets_", "weights_"):
            if hasattr(self, stale):
                delattr(self, stale)
        return self

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.bounds is not None:
            if np.shape(self.bounds) != (2,):
                raise InputError(f"bounds must be (near, far) or None, not {self.bounds!r}")
            for bound in self.bounds:
                Number(0, above=True).check("bounds", bound)
            if self.bounds[0] > self.bounds[1]:
                raise InputError(f"bounds must have the smaller first, unlike {self.bounds!r}")

    def _start(self, rows: Array) -> None:
        super()._start(rows)
        near, far = self._usual_bounds(rows) if self.bounds is None else self.bounds
        self.bounds_ = float(near), float(far)

    def _usual_bounds(self, rows: Array) -> Array:
        a, b = self._rng.integers(len(rows), size=(2, SAMPLED_PAIRS))
        squared = np.square((rows[a] - rows[b]) / self.scale_).sum(axis=1)
        return np.percentile(squared[squared > 0] if squared.any() else [1.0], PERCENTILES)

    def _learn(self, task: Task, cycles: Iterator[Cycle]) -> list[Array]:
        problem = bregman.Workspace.of(task.rows, task.factor, self.slack)
        margin = float(self.absolute_margin or math.prod(map(math.sqrt, self.bounds_)))
        pairs = bregman.new_pairs(np.tile([True, False], sum(task.quotas)), self.bounds_)
        chosen, used = [], 0
        for triplets, weights in cycles:
            bregman.introduce(problem, triplets, pairs[used:], weights, margin)
            chosen.append(triplets)
            used += 2 * len(triplets)
        self._solve(problem, pairs[:used])
        return chosen

    def _solve(self, problem: bregman.Workspace, pairs: Array) -> None:
        for sweeps in range(1, self.max_iter + 1):
            self.n_iter_ = sweeps
            # In a fixed order, the sweeps needed grow with the number of pairs.
            if bregman.sweep(problem, pairs, self._rng.permutation(len(pairs))) <= self.tol:
                return
        warnings.warn(
            f"ITML did not converge in {self.max_iter} sweeps: raise max_iter or lower slack",
            ConvergenceWarning,
            stacklevel=2,
        )
