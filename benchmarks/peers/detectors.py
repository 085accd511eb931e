"""Fault detectors to compare with. Each is fitted on normal rows, and returns a scorer of runs."""

import copy
from collections.abc import Callable
from functools import partial

import numpy as np
from river import anomaly, preprocessing
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

Scorer = Callable[[np.ndarray], np.ndarray]
KEPT_VARIANCE = 0.9


def pca(normal: np.ndarray, residual: bool) -> Scorer:
    """The squared prediction error, or else Hotelling's T², of the principal components."""
    scaler = StandardScaler().fit(normal)
    model = PCA(KEPT_VARIANCE).fit(scaler.transform(normal))
    axes = model.components_[: normal.shape[1] - 1]  # The error needs a direction left over.

    def score(run: np.ndarray) -> np.ndarray:
        rows = scaler.transform(run)
        along = rows @ axes.T
        if residual:
            return np.square(rows - along @ axes).sum(axis=1)
        return (np.square(along) / model.explained_variance_[: len(axes)]).sum(axis=1)

    return score


def half_space_trees(normal: np.ndarray, learning: bool) -> Scorer:
    """River's defaults behind its scaler, either frozen or learning from each row it scores."""
    fitted = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)
    for values in normal.tolist():
        fitted.learn_one(dict(enumerate(values)))

    def score(run: np.ndarray) -> np.ndarray:
        model, scores = copy.deepcopy(fitted) if learning else fitted, []
        for values in run.tolist():
            row = dict(enumerate(values))
            scores.append(model.score_one(row))
            if learning:
                model.learn_one(row)
        return np.array(scores)

    return score


DETECTORS: dict[str, Callable[[np.ndarray], Scorer]] = {
    "PCA, squared prediction error": partial(pca, residual=True),
    "PCA, Hotelling's T²": partial(pca, residual=False),
    "HalfSpaceTrees, frozen": partial(half_space_trees, learning=False),
    "HalfSpaceTrees, learning": partial(half_space_trees, learning=True),
}
