"""Fault detectors to compare with. Each is fitted on normal rows, and returns a scorer of runs."""

from collections.abc import Callable
from functools import partial

import numpy as np
from river import anomaly, preprocessing
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

Scorer = Callable[[np.ndarray], np.ndarray]
KEPT_VARIANCE = 0.9
NEIGHBORS = 5
COMPONENTS = (1, 2, 4, 8)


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


def nearest_rows(normal: np.ndarray) -> Scorer:
    """The mean distance to the nearest standardised rows of the baseline."""
    scaler = StandardScaler().fit(normal)
    index = NearestNeighbors(n_neighbors=NEIGHBORS).fit(scaler.transform(normal))
    return lambda run: index.kneighbors(scaler.transform(run))[0].mean(axis=1)


def gaussian_mixture(normal: np.ndarray) -> Scorer:
    """The negative log likelihood, with the number of components that has the least BIC."""
    scaler = StandardScaler().fit(normal)
    rows = scaler.transform(normal)
    fits = [
        GaussianMixture(count, reg_covar=1e-4, random_state=0).fit(rows) for count in COMPONENTS
    ]
    best = min(fits, key=lambda fit: fit.bic(rows))
    return lambda run: -best.score_samples(scaler.transform(run))


def half_space_trees(normal: np.ndarray) -> Scorer:
    """River's defaults behind its scaler, frozen after the baseline."""
    model = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)
    for values in normal.tolist():
        model.learn_one(dict(enumerate(values)))
    return lambda run: np.array([model.score_one(dict(enumerate(row))) for row in run.tolist()])


DETECTORS: dict[str, Callable[[np.ndarray], Scorer]] = {
    "PCA error": partial(pca, residual=True),
    "PCA T²": partial(pca, residual=False),
    "k-NN distance": nearest_rows,
    "Gaussian mixture": gaussian_mixture,
    "HalfSpaceTrees": half_space_trees,
}
