"""The four ways to choose triplets. Each yields one cycle's triplets at a time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from nearwise._kernels.simd import Array
from nearwise.batch import boundary
from nearwise.batch.sampling import Sampler, Weights, draw_uniformly

OUTLIERS = 3
SETTLED = 1e-4


class Task(NamedTuple):
    """What a selector may consult. The learner changes `factor` in place between cycles."""

    rows: Array
    labels: Array
    factor: Array
    quotas: list[int]
    weights: Weights
    rng: np.random.Generator

    @property
    def sampler(self) -> Sampler:
        return self.weights.sampler


class Cycle(NamedTuple):
    """Rows of (anchor, near, far). Given weights, the learner draws each just before its step."""

    triplets: Array
    weights: Weights | None = None


def random(task: Task) -> Iterator[Cycle]:
    """Draw anchors and partners uniformly."""
    for quota in task.quotas:
        triplets = np.empty((quota, 3), np.int64)
        draw_uniformly(task.sampler, triplets)
        yield Cycle(triplets)


def lwis(task: Task) -> Iterator[Cycle]:
    """Draw anchors by weights that grow with their losses (Le Capitaine, Algorithm 1)."""
    for quota in task.quotas:
        yield Cycle(np.empty((quota, 3), np.int64), task.weights)


def liu_vemuri(task: Task) -> Iterator[Cycle]:
    """Give every anchor its hardest triplets, chosen once under the starting metric."""
    turns = np.resize(task.rng.permutation(task.sampler.anchors), sum(task.quotas))
    counts = np.bincount(turns, minlength=len(task.rows))
    triplets = boundary.hardest_triplets(task.rows @ task.factor, task.labels, counts)
    for part in np.split(task.rng.permutation(triplets), np.cumsum(task.quotas[:-1], dtype=int)):
        yield Cycle(part)


def mei(task: Task) -> Iterator[Cycle]:
    """Share each cycle's triplets among the anchors by their disorder under the latest metric.

    The number of triplets falls with the total disorder, and the cycles end when it settles.
    """
    totals: list[int] = []
    for quota in task.quotas:
        points = task.rows @ task.factor
        disorder = boundary.disorder(points, task.labels)
        total = int(disorder.sum())
        if total == 0 or (totals and abs(total - totals[-1]) < SETTLED * totals[-1]):
            return
        totals.append(total)
        count = int(np.ceil(quota * min(1, total / totals[0])))
        counts = task.rng.multinomial(count, disorder / total) * (disorder > 0)
        triplets = boundary.hardest_triplets(points, task.labels, counts, OUTLIERS)
        yield Cycle(task.rng.permutation(triplets))


SELECTORS: dict[str, Callable[[Task], Iterator[Cycle]]] = {
    "random": random,
    "lwis": lwis,
    "liu-vemuri": liu_vemuri,
    "mei": mei,
}
