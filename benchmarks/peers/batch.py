"""Batch metric learners. Each gets standardised features, and as many passes as it likes."""

from collections.abc import Callable
from functools import partial

import numpy as np
import sklearn
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.bench import Bench
from benchmarks.cache import remembered
from benchmarks.peers import environment
from benchmarks.protocol import Dataset, Embed, Split, accuracy

WIDE, COMPONENTS = 128, 64
METRIC_LEARN = {
    "ITML": ("ITML_Supervised", {"max_iter": 100}),
    "LMNN": ("LMNN", {"n_neighbors": 3}),
}
NAMES = ["LDA", *METRIC_LEARN, "NCA"]


def narrowed(X: np.ndarray, seed: int) -> Pipeline:
    """Standardise, and cut wide data to its principal components, which keeps fits in minutes."""
    wide = X.shape[1] > WIDE
    steps = [StandardScaler(), PCA(COMPONENTS, random_state=seed) if wide else "passthrough"]
    return make_pipeline(*steps).fit(X)


def lda(X: np.ndarray, y: np.ndarray, seed: int) -> Embed:
    return make_pipeline(StandardScaler(), LinearDiscriminantAnalysis()).fit(X, y).transform


def nca(X: np.ndarray, y: np.ndarray, seed: int) -> Embed:
    narrow = narrowed(X, seed).transform
    fitted = NeighborhoodComponentsAnalysis(random_state=seed).fit(narrow(X), y)
    return lambda rows: fitted.transform(narrow(rows))


def remote(fit: environment.RemoteFit, name: str, X: np.ndarray, y: np.ndarray, seed: int) -> Embed:
    narrow = narrowed(X, seed).transform
    estimator, settings = METRIC_LEARN[name]
    components = fit(estimator, settings | {"random_state": seed}, narrow(X), y)
    return lambda rows: narrow(rows) @ components.T


def score(bench: Bench, name: str, data: Dataset, folds: list[Split]) -> float:
    """A peer's accuracy over some splits of the data."""

    def in_its_environment() -> float:
        with environment.metric_learn(bench) as fit:
            return accuracy(partial(remote, fit, name), folds)

    measure: Callable[[], float]
    if name in METRIC_LEARN:
        recipe, measure = f"{METRIC_LEARN[name]} {environment.REQUIREMENTS}", in_its_environment
    else:
        recipe = f"{name} scikit-learn {sklearn.__version__}"
        measure = partial(accuracy, {"LDA": lda, "NCA": nca}[name], folds)
    protocol = WIDE, COMPONENTS, [len(fold.train.y) for fold in folds]
    return remembered(bench.cache, f"{recipe} {protocol}", data, measure)
