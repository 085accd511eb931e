"""The library's learners and the rivals, each as a `Method` of the protocol."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.preprocessing import StandardScaler

from benchmarks import rivals
from benchmarks.peers.batch import narrowed
from benchmarks.protocol import Embed, Method
from nearwise import Learner, OnlineLDML
from nearwise.batch.base import BatchLearner

RANDOM_TRIPLETS: dict[str, Any] = {
    "selection": "random",
    "triplets": 2,
    "anchors": "new",
    "robust": False,
    "basis": "variance",
    "vote": "distance",
}
"""How the LDML paper feeds a learner."""


def euclidean(*, scale: bool = True) -> Method:
    return lambda X, y, seed: StandardScaler(with_mean=scale, with_std=scale).fit(X).transform


def online(kind: type[Learner], **settings: Any) -> Method:
    """One pass over the raw rows."""

    def learn(X: np.ndarray, y: np.ndarray, seed: int) -> Embed:
        learner = kind(seed=seed, **settings)
        learner.learn_many(X, y)
        learner.publish()
        return learner.transform_many

    return learn


def ldml_as_published(**settings: Any) -> Method:
    """Random triplets, no margin, and a step of one over the number of triplets."""

    def learn(X: np.ndarray, y: np.ndarray, seed: int) -> Embed:
        paper = RANDOM_TRIPLETS | {"margin": 0, "step": 1 / (2 * len(y))}
        return online(OnlineLDML, **paper | settings)(X, y, seed)

    return learn


def batch(kind: type[BatchLearner], **settings: Any) -> Method:
    return lambda X, y, seed: kind(random_state=seed, **settings).fit(X, y).transform


def rival(solve: Callable[[np.ndarray, np.ndarray], np.ndarray], size: float) -> Method:
    """One of `benchmarks.rivals`, on the pairs of the rows' random triplets."""

    def learn(X: np.ndarray, y: np.ndarray, seed: int) -> Embed:
        factor = solve(*rivals.stream_gaps(X, y, seed, size))
        return lambda rows: rows @ factor

    return learn


def on_narrowed(method: Method) -> Method:
    """Give a method what the peers get: standardised rows, with wide ones cut by PCA."""

    def learn(X: np.ndarray, y: np.ndarray, seed: int) -> Embed:
        narrow = narrowed(X, seed).transform
        embed = method(narrow(X), y, seed)
        return lambda rows: embed(narrow(rows))

    return learn
