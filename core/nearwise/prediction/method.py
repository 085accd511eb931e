"""What every way of predicting offers, and the form of its results."""

from typing import NamedTuple, Protocol

from nearwise._kernels.simd import Array
from nearwise.prediction.trend import Trend

VALUE, SPREAD = range(2)  # A number's scores.


class Estimates(NamedTuple):
    """A method's results, with a row for each query.

    Attributes:
        winners: The likeliest label's code; UNLABELLED where no row has a label or a number.
        scores: The probability of each of `Memory.codes`, or a number and its spread.
        neighbors: Slots, with NONE where there are too few. One may be there several times.
        weights: The neighbours'. Without `explain` they mean nothing.
        trend: The trend's part in each of the scores. NaN for a method that has none. Without
            `explain` it means nothing.
    """

    winners: Array
    scores: Array
    neighbors: Array
    weights: Array
    trend: Array


class Method(Protocol):
    """A way to predict from a learner's stored rows. It follows the learner's changes."""

    @property
    def trend(self) -> Trend:
        """The trend that has a part in its answers."""

    def estimate(self, queries: Array, explain: bool) -> Estimates:
        """Answer many queries."""

    def estimate_one(self, query: Array) -> tuple[int, float, float]:
        """Return one query's winner, number and spread, with less overhead."""
