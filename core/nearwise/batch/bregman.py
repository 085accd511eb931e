"""ITML's solver: Bregman projections with slack and dual variables (Davis et al. 2007)."""

from typing import NamedTuple

import numpy as np

from nearwise._kernels.jit import kernel
from nearwise._kernels.simd import Array
from nearwise._kernels.updates import rank_one_update
from nearwise.batch.base import measure_pair
from nearwise.batch.sampling import Weights, draw_by_weight, reweight

PAIR = np.dtype(
    [("a", np.int64), ("b", np.int64), ("sign", float), ("dual", float), ("bound", float)]
)
"""A constraint on two rows: sign +1 holds them within the bound, and -1 beyond it."""


class Workspace(NamedTuple):
    """The rows, the factor that is being solved for, and room to work."""

    rows: Array
    factor: Array
    slack: float
    gap: Array
    image: Array

    @classmethod
    def of(cls, rows: Array, factor: Array, slack: float) -> "Workspace":
        return cls(rows, factor, float(slack), np.zeros(len(factor)), np.zeros(factor.shape[1]))


def new_pairs(similar: Array, bounds: tuple[float, float]) -> Array:
    """Return constraints that have not acted yet. The caller fills in their rows."""
    pairs = np.zeros(len(similar), PAIR)
    pairs["sign"] = np.where(similar, 1.0, -1.0)
    pairs["bound"] = np.where(similar, *bounds)
    return pairs


@kernel
def project(problem: Workspace, pair: Array) -> float:
    """Project onto one constraint, and return the pair's new squared distance.

    The metric and the pair's bound meet part of the way. A positive dual records the pull so
    far, which is given back when the constraint no longer needs it.
    """
    rows, factor, slack, gap, image = problem
    squared = measure_pair(factor, rows[pair["a"]], rows[pair["b"]], gap, image)
    if squared > 0.0:
        room = pair["sign"] * slack / (slack + 1.0) * (1.0 / squared - 1.0 / pair["bound"])
        change = min(pair["dual"], room)
        if change != 0.0:
            pull = pair["sign"] * change
            pair["dual"] -= change
            pair["bound"] = 1.0 / (1.0 / pair["bound"] + pull / slack)
            ratio = 1.0 / (1.0 - pull * squared)
            rank_one_update(factor, image, squared, ratio)
            squared *= ratio
    return squared


@kernel
def introduce(
    problem: Workspace, triplets: Array, pairs: Array, weights: Weights | None, margin: float
) -> None:
    """Split each triplet into a similar and a dissimilar pair, and project onto both.

    With weights, each anchor is charged the losses of Le Capitaine's equations 2 and 3.
    """
    for i, triplet in enumerate(triplets):
        if weights is not None:
            slot = draw_by_weight(weights, triplet)
        for partner in (1, 2):
            pair = pairs[2 * i + partner - 1]
            pair["a"], pair["b"] = triplet[0], triplet[partner]
            squared = project(problem, pair)
            if weights is not None:
                reweight(weights, slot, pair["sign"] * (squared - margin), squared)


@kernel
def sweep(problem: Workspace, pairs: Array, order: Array) -> float:
    """Project onto every pair, and return the mean relative change of their bounds."""
    moved = 0.0
    for i in order:
        before = pairs[i]["bound"]
        project(problem, pairs[i])
        moved += abs(pairs[i]["bound"] - before) / max(pairs[i]["bound"], before)
    return moved / max(1, len(pairs))
