"""LogDet metric learning from triplets, in many cycles over a fixed table."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearwise._exported import exported
from nearwise._kernels.jit import allocating_kernel, inline_kernel
from nearwise._kernels.simd import Array, dot
from nearwise._kernels.updates import ldml_outcome, ldml_update
from nearwise.batch.base import BatchLearner, measure_pair
from nearwise.batch.sampling import Weights, draw_by_weight, reweight
from nearwise.batch.selectors import Cycle, Task
from nearwise.data.parameters import BATCH_LDML

RESIZE_EVERY = 64
NEGLIGIBLE = 1e-13


class Rule(NamedTuple):
    step: float
    margin: float
    absolute_margin: float


@inline_kernel
def _loss(rule: Rule, near: float, far: float) -> float:
    return rule.absolute_margin + (1.0 + rule.margin) * near - far


def _still_directions(rows: Array) -> Array:
    """Return orthonormal rows that span the directions in which all the given rows agree."""
    gaps = rows - rows[0]
    reach = np.abs(gaps).max(axis=0)
    reach[reach == 0] = 1
    gaps /= reach
    values, vectors = np.linalg.eigh(gaps.T @ gaps)
    still = vectors[:, values <= NEGLIGIBLE * values[-1]] / reach[:, None]
    return np.ascontiguousarray(np.linalg.qr(still)[0].T)


@allocating_kernel
def _moving_part(factor: Array, still: Array) -> Array:
    return factor - still.T @ (still @ factor) if len(still) else factor.copy()


@allocating_kernel
def _resize(factor: Array, still: Array, trace: float) -> None:
    """Restore the metric's trace where rows move. Left alone, it drifts until it underflows.

    No step shrinks a still direction, so one that was resized too would come to outweigh the rest.
    """
    moving = _moving_part(factor, still)
    current = np.square(moving).sum()
    if current > 0.0:
        factor += (np.sqrt(trace / current) - 1.0) * moving


@allocating_kernel
def run_cycle(
    factor: Array, rows: Array, still: Array, triplets: Array, weights: Weights | None, rule: Rule
) -> None:
    """Step on each triplet that has a loss. With weights, charge its anchor what loss is left."""
    gap, near, far = np.zeros(len(factor)), np.zeros(factor.shape[1]), np.zeros(factor.shape[1])
    trace = np.square(_moving_part(factor, still)).sum()
    for done, triplet in enumerate(triplets):
        if done % RESIZE_EVERY == 0:
            _resize(factor, still, trace)
        if weights is not None:
            slot = draw_by_weight(weights, triplet)
        a = measure_pair(factor, rows[triplet[0]], rows[triplet[1]], gap, near)
        b = measure_pair(factor, rows[triplet[0]], rows[triplet[2]], gap, far)
        if a > 0.0 and b > 0.0 and _loss(rule, a, b) > 0.0:
            eta = rule.step / max(a, b)
            a, b = ldml_outcome(a, b, dot(near, far), eta)
            ldml_update(factor, near, far, eta)
            if weights is not None:
                reweight(weights, slot, _loss(rule, a, b), b)
    _resize(factor, still, trace)


@exported
@dataclass(kw_only=True, repr=False, eq=False)
class LDML(BatchLearner):
    """The offline form of LDML (Mei et al. 2014): the online update, over many cycles.

    Args:
        selector: "random", "lwis", "liu-vemuri" or "mei". How triplets are chosen. The last two
            cost time quadratic in the rows.
        triplets: How many to choose in all, for each row.
        cycles: The parts in which they are chosen. The step falls from each cycle to the next.
        step: The first cycle's step, as a share of the largest that is sure to keep a valid metric.
        margin: A triplet has a loss unless far >= (1 + margin) near + absolute_margin, in squared
            distances.
        absolute_margin: In squared distances; see `margin`.
        weight_rate: LWIS's delta: how fast a loss raises its anchor's weight.
        weight_rule: "capped" or "literal". The paper's literal rule has no limits, and lets one row
            take all the weight.
        scale: Whether to standardise the features first, which makes their units irrelevant.
        random_state: A seed or a RandomState, as in scikit-learn.

    Examples:
        >>> from sklearn.datasets import load_wine
        >>> X, y = load_wine(return_X_y=True)
        >>> LDML(random_state=0).fit_transform(X, y).shape
        (178, 13)
    """

    _accepted = BATCH_LDML

    selector: str = "lwis"
    triplets: float = 20.0
    cycles: int = 10
    step: float = 0.05
    margin: float = 0.5
    absolute_margin: float = 0.0
    weight_rate: float = 1.0
    weight_rule: str = "capped"
    scale: bool = True
    random_state: int | np.random.RandomState | None = None

    def _learn(self, task: Task, cycles: Iterator[Cycle]) -> list[Array]:
        chosen, still = [], _still_directions(task.rows)
        for done, (triplets, weights) in enumerate(cycles):
            rule = Rule(self.step / (1 + done), float(self.margin), float(self.absolute_margin))
            run_cycle(task.factor, task.rows, still, triplets, weights, rule)
            chosen.append(triplets)
        return chosen
