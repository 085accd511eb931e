"""25 assorted tables against a random forest, boosting, an SVM and a linear model, with times."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

from benchmarks import scores
from benchmarks.bench import Bench
from benchmarks.peers import tabular
from nearwise import KNNClassifier, KNNRegressor, OnlineLDML

PAGE = "benchmarks.md"
LABELS = [
    *("ada", "automobile", "car", "contraceptive", "dermatology", "fars", "hypothyroid"),
    *("mammographic", "nursery", "pc1", "saheart", "splice", "yeast"),
]
NUMBERS = [
    *("abalone", "autompg", "bikes", "communities", "ele1", "grid-stability", "laser"),
    *("plastic", "puma32h", "skillcraft", "white-wine", "yacht"),
]
HELD_OUT = sorted(LABELS + NUMBERS)[2::3]
OURS: dict[str, dict[str, Any]] = {"nearwise": {}, "learning off": {"triplets": 0}}
SUREST = 1e-3  # A forest can give a label 0, whose log loss would be infinite.


def models(numbers: bool) -> dict[str, Any]:
    estimator = KNNRegressor if numbers else KNNClassifier
    target = "number" if numbers else "label"
    ours = {
        name: estimator(OnlineLDML(target=target, categorical="auto", **settings))
        for name, settings in OURS.items()
    }
    return ours | (tabular.regressors() if numbers else tabular.classifiers())


def answers(model: Any, X: pd.DataFrame, y: np.ndarray, queries: pd.DataFrame) -> np.ndarray:
    if hasattr(model, "fit"):
        return model.fit(X, y).predict(queries)
    model.learn_many(X, y)
    model.learner.publish()
    return np.asarray(model.predict_many(queries))


def honesty(model: Any, X: pd.DataFrame, y: np.ndarray) -> dict[str, float]:
    """How well a model that has spreads or probabilities knows its own errors."""
    if isinstance(model, KNNRegressor):
        values, spreads = model.predict_many(X, with_spread=True)
        return {f"within {n}": 100 * np.mean(abs(values - y) <= n * spreads) for n in (1, 2)}
    if isinstance(model, KNNClassifier):
        shares = model.predict_proba_many(X)
    elif hasattr(model, "predict_proba"):
        shares = pd.DataFrame(model.predict_proba(X), columns=model.classes_)
    else:
        return {}
    truths = (shares.to_numpy() * (shares.columns.to_numpy() == y[:, None])).sum(1)
    return {"log loss": -np.log((1 - SUREST) * truths + SUREST / shares.shape[1]).mean()}


def trials(table: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Each model's results on each fold. The peers get indicators for text, and means for gaps."""
    table = table.iloc[np.random.default_rng(0).permutation(len(table))]
    numbers = "target" in table
    y = table.pop("target").to_numpy(float) if numbers else pd.factorize(table.pop("label"))[0]
    encoded = pd.get_dummies(table, dtype=float)
    encoded = encoded.fillna(encoded.mean())
    for fold in range(5 if len(table) < 1200 else 2 if len(table) < 3000 else 1):
        test = np.arange(len(table)) % 5 == fold
        for name, model in models(numbers).items():
            X = table if name in OURS else encoded
            started = time.process_time()
            found = answers(model, X[~test], y[~test], X[test])
            seconds = time.process_time() - started
            score = r2_score(y[test], found) if numbers else np.mean(found == y[test])
            result = {"model": name, "score": 100 * score, "seconds": seconds}
            yield result | honesty(model, X[test], y[test])


def run(bench: Bench) -> None:
    for name in ("automobile", "yacht"):  # Untimed, to load the kernels.
        next(trials(bench.frame(f"survey/{name}")))
    results = pd.DataFrame(
        {"set": name} | trial
        for name in bench.track(LABELS + NUMBERS)
        for trial in trials(bench.frame(f"survey/{name}"))
    )
    means = results.groupby(["set", "model"]).mean()
    order = list(models(numbers=False))
    score = means["score"].unstack()[order]
    shown = score.rename(index={name: f"{name} †" for name in HELD_OUT})
    for block, names in (("tables-labels", LABELS), ("tables-numbers", NUMBERS)):
        bench.table(PAGE, block, scores.rows(shown[score.index.isin(names)]))

    score["best peer of each"] = score.drop(columns=list(OURS)).max(axis=1)
    seconds = means["seconds"].unstack()[order].sum()
    losses = means["log loss"].unstack()[order].mean().dropna()
    summary = [
        {"": f"mean of all {len(score)}, %", **score.mean()},
        {"": f"mean of the {len(HELD_OUT)} marked †, %", **score.loc[HELD_OUT].mean()},
        {"": "log loss on the labels", **losses.map("{:.3f}".format)},
        {"": "seconds for one fold of each", **seconds},
    ]
    bench.table(PAGE, "tables", summary)

    within = means.xs("nearwise", level="model").loc[NUMBERS, ["within 1", "within 2"]]
    spans = {"least": within.min(), "mean": within.mean(), "most": within.max()}
    heading = f"of {len(NUMBERS)} tables"
    bench.table(PAGE, "coverage", [{heading: name, **span} for name, span in spans.items()])
