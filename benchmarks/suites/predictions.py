"""Labels and numbers against an SVM, a random forest and gradient boosting."""

import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.metrics import log_loss, r2_score, roc_auc_score
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from benchmarks import scores
from benchmarks.bench import Bench
from benchmarks.peers.batch import COMPONENTS, WIDE
from benchmarks.protocol import MOST_ROWS, SMALL, Dataset, Split, splits
from benchmarks.suites.peers import PAPER_SETS
from nearwise import KNNClassifier, KNNRegressor, OnlineLDML

PAGE = "benchmarks.md"
ROWS = 2000
UNTUNED_SETS = ["pendigits", "covertype"]
NOISY_SETS, WRONG = ["wine", "wdbc", "digits", "spambase"], 0.2
OURS: dict[str, dict[str, Any]] = {
    "nearwise": {},
    "learning off": {"triplets": 0},
    "vote of 5": {"vote": "distance"},
}
SUREST = 1e-3  # A vote or a forest can give a label 0, whose log loss would be infinite.


def taught(model: Any, X: Any, y: Any) -> Any:
    if hasattr(model, "fit"):
        return model.fit(X, y)
    model.learn_many(X, y)
    model.learner.publish()
    return model


def classifiers(width: int) -> dict[str, Any]:
    narrow = PCA(COMPONENTS, random_state=0) if width > WIDE else "passthrough"
    boosting = HistGradientBoostingClassifier(random_state=0)
    return {
        **{
            name: KNNClassifier(OnlineLDML(categorical="auto", **settings))
            for name, settings in OURS.items()
        },
        "SVM": make_pipeline(StandardScaler(), SVC(C=10)),
        "forest": RandomForestClassifier(random_state=0),
        "boosting": make_pipeline(StandardScaler(), narrow, boosting),
    }


def regressors() -> dict[str, Any]:
    svm = TransformedTargetRegressor(SVR(C=3), transformer=StandardScaler())
    return {
        **{
            name: KNNRegressor(OnlineLDML(target="number", categorical="auto", **settings))
            for name, settings in OURS.items()
        },
        "SVM": make_pipeline(StandardScaler(), svm),
        "forest": RandomForestRegressor(random_state=0),
        "boosting": HistGradientBoostingRegressor(random_state=0),
    }


def probabilities(model: Any, train: Dataset, X: np.ndarray) -> np.ndarray:
    """A column for each label, in order. The SVM's come from Platt scaling, on three more fits."""
    if isinstance(model, KNNClassifier):
        return model.predict_proba_many(X)[:, np.argsort(list(model.learner.labels))]
    if not hasattr(model, "predict_proba"):
        model = CalibratedClassifierCV(model, cv=3, ensemble=False).fit(*train)
    return model.predict_proba(X)


def classify(folds: Iterable[Split], *, log_losses: bool = True) -> pd.DataFrame:
    """Each model's mean accuracy, log loss, and seconds to learn and predict."""
    results = []
    for train, test in folds:
        for name, model in classifiers(train.X.shape[1]).items():
            started = time.process_time()
            taught(model, *train)
            labels = (model.predict_many if name in OURS else model.predict)(test.X)
            result = {"model": name, "seconds": time.process_time() - started}
            result["accuracy"] = 100 * np.mean(labels == test.y)
            if log_losses:
                shares = probabilities(model, train, test.X)
                shares = (1 - SUREST) * shares + SUREST / shares.shape[1]
                result["log loss"] = log_loss(test.y, shares, labels=np.unique(train.y))
            results.append(result)
    return pd.DataFrame(results).groupby("model", sort=False).mean()


def spoiled(split: Split) -> Split:
    """Give some of the training rows another label."""
    (X, y), random = split.train, np.random.default_rng(0)
    others = (y + random.integers(1, y.max() + 1, len(y))) % (y.max() + 1)
    return Split(Dataset(X, np.where(random.random(len(y)) < WRONG, others, y)), split.test)


def on_table(
    table: pd.DataFrame, column: str, make: Callable[[], dict[str, Any]], score: Callable[..., Any]
) -> pd.DataFrame:
    """Mean scores on a table as it is. The peers get indicators for text, and means for gaps."""
    table = table.sample(min(len(table), MOST_ROWS), random_state=0)
    y, raw = table[column].to_numpy(), table.drop(columns=column)
    encoded = pd.get_dummies(raw, dtype=float)
    encoded, results = encoded.fillna(encoded.mean()), []
    for train, test in list(KFold(5).split(raw))[: 5 if len(raw) < 2 * SMALL else 1]:
        for name, model in make().items():
            X = raw if name in OURS else encoded
            taught(model, X.iloc[train], y[train])
            results.append({"model": name} | score(model, X.iloc[test], y[test]))
    return pd.DataFrame(results).groupby("model", sort=False).mean()


def explained(model: Any, X: pd.DataFrame, y: np.ndarray) -> dict[str, float]:
    if not isinstance(model, KNNRegressor):
        return {"explained": 100 * r2_score(y, model.predict(X))}
    values, spreads = model.predict_many(X, with_spread=True)
    within = {f"within {n}": 100 * np.mean(abs(values - y) <= n * spreads) for n in (1, 2)}
    return {"explained": 100 * r2_score(y, values)} | within


def area(model: Any, X: pd.DataFrame, y: np.ndarray) -> dict[str, float]:
    if isinstance(model, KNNClassifier):
        ranking = model.predict_proba_many(X)[y.max()]
    elif hasattr(model, "predict_proba"):
        ranking = model.predict_proba(X)[:, 1]
    else:
        ranking = model.decision_function(X)
    return {"area": 100 * roc_auc_score(y == y.max(), ranking)}


def labels(bench: Bench) -> None:
    names = bench.track(PAPER_SETS + UNTUNED_SETS, "labels")
    found = {name: classify(splits(bench.load(name), ROWS)) for name in names}
    table = scores.frame({name: dict(result["accuracy"]) for name, result in found.items()})
    rows = scores.rows(table.loc[PAPER_SETS]) + scores.rows(table.loc[UNTUNED_SETS])
    bench.table(PAGE, "labels", rows)
    means = sum(found.values()) / len(found)
    heading = f"mean of {len(found)}"
    bench.table(PAGE, "log-loss", [{heading: "log loss", **means["log loss"]}], digits=3)
    times = means["seconds"] / means["seconds"]["nearwise"]
    bench.table(PAGE, "label-times", [{heading: "time, as a multiple of ours", **times}])


def wrong_labels(bench: Bench) -> None:
    found = {}
    for name in bench.track(NOISY_SETS, "wrong labels"):
        folds = map(spoiled, splits(bench.load(name), ROWS)[:5])
        found[name] = dict(classify(folds, log_losses=False)["accuracy"])
    bench.table(PAGE, "wrong-labels", scores.rows(scores.frame(found)))


def categories(bench: Bench) -> None:
    found = on_table(bench.frame("tables/credit-g"), "label", lambda: classifiers(0), area)
    bench.table(PAGE, "categories", [scores.row("set", "credit-g", found["area"])])


def numbers(bench: Bench) -> None:
    tables = {name: bench.frame(f"tables/{name}") for name in ("california-housing", "concrete")}
    made = {
        "friedman": make_friedman1(3000, 10, noise=1, random_state=0),
        "diabetes": load_diabetes(return_X_y=True),
    }
    tables |= {
        name: pd.DataFrame(X).add_prefix("x").assign(target=y) for name, (X, y) in made.items()
    }
    found = {
        name: on_table(tables[name], "target", regressors, explained)
        for name in bench.track(tables, "numbers")
    }
    table = scores.frame({name: dict(result["explained"]) for name, result in found.items()})
    bench.table(PAGE, "numbers", scores.rows(table))
    rows = [{"set": n, **result.loc["nearwise"].drop("explained")} for n, result in found.items()]
    bench.table(PAGE, "coverage", rows)


def run(bench: Bench) -> None:
    for part in (numbers, categories, wrong_labels, labels):
        part(bench)
