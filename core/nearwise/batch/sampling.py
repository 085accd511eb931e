"""Triplets drawn at random, with anchors drawn uniformly or by their losses (LWIS)."""

import math
from typing import NamedTuple

import numpy as np

from nearwise._kernels import rng, sumtree
from nearwise._kernels.jit import inline_kernel, kernel
from nearwise._kernels.simd import Array

WEIGHT_RULES = {
    "capped": (1.0, 8.0),
    # The paper has no limits. This ceiling only keeps the sum of the weights finite.
    "literal": (math.inf, 1e290),
}
"""The most that one relative loss counts for, and the highest weight."""


class Sampler(NamedTuple):
    """Rows arranged by label, so that either partner of an anchor costs one draw."""

    by_label: Array
    spans: Array
    """For each row: where its label starts in `by_label`, the label's size, and its own place."""
    anchors: Array
    """The rows that have a classmate."""
    state: Array

    @classmethod
    def over(cls, labels: Array, seed: int) -> "Sampler":
        sizes = np.bincount(labels)
        by_label = np.argsort(labels, kind="stable")
        places = np.empty_like(by_label)
        places[by_label] = np.arange(len(labels))
        spans = np.column_stack([(sizes.cumsum() - sizes)[labels], sizes[labels], places])
        return cls(by_label, spans, np.flatnonzero(sizes[labels] > 1), rng.seeded(seed))


class Weights(NamedTuple):
    """A weight for each of a sampler's anchors. They are never normalised, which costs O(n)."""

    sampler: Sampler
    tree: Array
    rate: float
    most_loss: float
    ceiling: float

    @classmethod
    def uniform(cls, sampler: Sampler, rate: float, rule: str) -> "Weights":
        tree = sumtree.build(np.ones(len(sampler.anchors)))
        return cls(sampler, tree, float(rate), *WEIGHT_RULES[rule])

    def shares(self) -> Array:
        """Each row's chance of being the next anchor."""
        anchors, shares = self.sampler.anchors, np.zeros(len(self.sampler.spans))
        shares[anchors] = self.tree[len(self.tree) // 2 :][: len(anchors)] / self.tree[1]
        return shares


@inline_kernel
def _complete(sampler: Sampler, anchor: int, triplet: Array) -> None:
    """Write a triplet of the anchor, any classmate and any row of another label."""
    start, size, place = sampler.spans[anchor]
    near = start + rng.below(sampler.state, size - 1)
    far = rng.below(sampler.state, len(sampler.by_label) - size)
    triplet[0] = anchor
    triplet[1] = sampler.by_label[near + (near >= place)]
    triplet[2] = sampler.by_label[far + size * (far >= start)]


@kernel
def draw_uniformly(sampler: Sampler, triplets: Array) -> None:
    """Fill an array of triplets."""
    for triplet in triplets:
        slot = int(rng.uniform(sampler.state) * len(sampler.anchors))
        _complete(sampler, sampler.anchors[slot], triplet)


@inline_kernel
def draw_by_weight(weights: Weights, triplet: Array) -> int:
    """Write one triplet, and return the slot that holds its anchor's weight."""
    slot = sumtree.draw(weights.tree, rng.uniform(weights.sampler.state))
    _complete(weights.sampler, weights.sampler.anchors[slot], triplet)
    return slot


@inline_kernel
def reweight(weights: Weights, slot: int, loss: float, squared: float) -> None:
    """Multiply a weight by exp(delta loss / squared): Le Capitaine's equations 6 and 7."""
    if loss > 0.0 and squared > 0.0 and weights.rate > 0.0:
        gain = math.exp(weights.rate * min(loss / squared, weights.most_loss))
        weight = weights.tree[len(weights.tree) // 2 + slot]
        sumtree.assign(weights.tree, slot, min(weight * gain, weights.ceiling))
