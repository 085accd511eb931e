"""How accuracy is measured: the splits, and k-NN on embedded rows."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedKFold

MOST_ROWS = 6000
SMALL = 1000


class Dataset(NamedTuple):
    X: np.ndarray
    y: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Dataset":
        return Dataset(self.X[rows], self.y[rows])

    def shuffled(self, seed: int = 0) -> "Dataset":
        return self.take(np.random.default_rng(seed).permutation(len(self.y)))


class Split(NamedTuple):
    train: Dataset
    test: Dataset


Embed = Callable[[np.ndarray], np.ndarray]
Method = Callable[[np.ndarray, np.ndarray, int], Embed]
"""Learns from (X, y, seed), and returns the map under which distances are Euclidean."""


def cross_validation(data: Dataset, folds: int, repeats: int) -> Iterator[Split]:
    """Stratified folds, drawn anew for each repeat, with the training rows shuffled."""
    for seed in range(repeats):
        for train, test in StratifiedKFold(folds, shuffle=True, random_state=seed).split(*data):
            yield Split(data.take(train).shuffled(seed), data.take(test))


def splits(data: Dataset, most_rows: int = MOST_ROWS) -> list[Split]:
    """Five folds three times for a small set; else two of five folds, of a sample of rows."""
    if len(data.y) > most_rows:
        data = data.shuffled().take(slice(most_rows))
    return list(islice(cross_validation(data, 5, 3), None if len(data.y) < SMALL else 2))


def knn_accuracy(train: Dataset, test: Dataset, k: int = 3) -> float:
    """The percentage of test rows that their k nearest training rows label correctly.

    Of equally distant rows the earlier counts, and of equal votes the nearer.
    """
    stored, queries = np.asarray(train.X, float), np.asarray(test.X, float)
    # A query's own squared length is the same for every candidate, so it is left out.
    remoteness = np.square(stored).sum(axis=1) - 2 * queries @ stored.T
    each = np.arange(len(queries))
    votes = np.zeros((len(queries), train.y.max() + 1))
    for rank in range(min(k, len(stored))):
        nearest = remoteness.argmin(axis=1)
        votes[each, train.y[nearest]] += 1 - rank / 1000
        remoteness[each, nearest] = np.inf
    return 100 * float(np.mean(votes.argmax(axis=1) == test.y))


def accuracy(method: Method, folds: Iterable[Split]) -> float:
    """A method's mean 3-NN accuracy. Each fold's number is its seed."""
    scores = []
    for seed, (train, test) in enumerate(folds):
        embed = method(train.X, train.y, seed)
        embedded = Dataset(embed(train.X), train.y), Dataset(embed(test.X), test.y)
        if not all(np.isfinite(part.X).all() for part in embedded):
            raise FloatingPointError(f"the map learned on fold {seed} is not finite")
        scores.append(knn_accuracy(*embedded))
    return float(np.mean(scores))
