"""scikit-learn's models for tables, untuned."""

from typing import Any

from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from benchmarks.peers.batch import COMPONENTS


def classifiers(narrowed: bool = False) -> dict[str, Any]:
    """If `narrowed`, boosting gets principal components, since it is slow on wide rows."""
    narrow = PCA(COMPONENTS, random_state=0) if narrowed else "passthrough"
    boosting = HistGradientBoostingClassifier(random_state=0)
    return {
        "SVM": make_pipeline(StandardScaler(), SVC(C=10)),
        "forest": RandomForestClassifier(random_state=0),
        "boosting": make_pipeline(StandardScaler(), narrow, boosting),
        "linear": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    }


def regressors() -> dict[str, Any]:
    svm = TransformedTargetRegressor(SVR(C=3), transformer=StandardScaler())
    return {
        "SVM": make_pipeline(StandardScaler(), svm),
        "forest": RandomForestRegressor(random_state=0),
        "boosting": HistGradientBoostingRegressor(random_state=0),
        "linear": make_pipeline(StandardScaler(), RidgeCV([0.01, 0.1, 1, 10, 100, 1000])),
    }
