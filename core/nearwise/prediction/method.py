"""What every way of predicting offers, and the form of its results."""

from typing import NamedTuple, Protocol

import numpy as np

from nearwise._kernels.simd import Array

VALUE, SPREAD = range(2)  # A number's scores.
NO_WEIGHTS = np.empty((0, 0))


class Estimates(NamedTuple):
    """A method's results, with a row for each query."""

    neighbors: Array  # Slots, nearest first; NONE where there are too few.
    weights: Array  # The neighbours', if asked for. They add up to 1.
    scores: Array  # One under each label's code, or a number and its spread.
    winners: Array  # The code with the highest score; UNLABELLED where there is no neighbour.


class Method(Protocol):
    """A way to predict from a learner's stored rows. It is good until the learner changes."""

    def estimate(self, queries: Array, explain: bool) -> Estimates:
        """Answer many queries; with `explain`, give the neighbours' weights too."""

    def estimate_one(self, query: Array) -> tuple[int, float, float]:
        """Return one query's winner, number and spread, with less overhead."""

    def probabilities(self, scores: Array) -> Array:
        """Turn rows of scores, one for each stored label, into probabilities."""
