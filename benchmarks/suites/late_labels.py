"""A rare class whose labels come sooner than the others', against River's classifiers."""

import time
from collections import defaultdict
from typing import Any

import numpy as np
from river import forest, linear_model, preprocessing, tree
from sklearn.metrics import average_precision_score, precision_recall_fscore_support

from benchmarks.bench import Bench
from benchmarks.protocol import Dataset
from nearwise import KNNClassifier

PAGE = "benchmarks.md"
ROWS = 16_000
DAY = 500  # Rows.
RARE_DELAY, COMMON_DELAY = 50, 3000  # In rows. Each label's is from half to 1.5 times this.
MODELS = {
    "nearwise": KNNClassifier,
    "River logistic": lambda: preprocessing.StandardScaler() | linear_model.LogisticRegression(),
    "River tree": tree.HoeffdingTreeClassifier,
    "River forest": lambda: forest.ARFClassifier(seed=0),
}


def payments() -> Dataset:
    """Fraud has a steady risk in two columns, and a pocket in two more. The others mean nothing."""
    random = np.random.default_rng(0)
    X = random.normal(size=(ROWS, 8))
    pocket = np.hypot(X[:, 2] - 1, X[:, 3] + 1) < 0.5
    chances = 1 / (1 + np.exp(6.5 - 1.8 * X[:, 0] - 1.2 * X[:, 1] - 5 * pocket))
    weekday = np.arange(ROWS) // DAY % 7
    return Dataset(np.c_[X, weekday], random.random(ROWS) < chances)


def mammography(bench: Bench) -> Dataset:
    X, y = bench.load("tables/mammography").shuffled()
    return Dataset(X, y == np.bincount(y).argmin())


def follow(model: Any, stream: Dataset) -> np.ndarray:
    """Each row's probability of being rare, as it arrives. River learns a row with its label."""
    rows = [dict(enumerate(values)) for values in stream.X.tolist()]
    labels = stream.y.tolist()
    delays = np.where(stream.y, RARE_DELAY, COMMON_DELAY)
    delays = delays * np.random.default_rng(0).uniform(0.5, 1.5, len(rows))
    ours = isinstance(model, KNNClassifier)
    due = defaultdict(list)
    found = []
    for now, row in enumerate(rows):
        found.append(model.predict_proba_one(row).get(True, 0.0))
        due[now + int(delays[now])].append(now)
        if ours:
            model.learner.learn_one(row, id=now)
        for earlier in due.pop(now, ()):
            if ours:
                model.learner.relabel(earlier, labels[earlier])
            else:
                model.learn_one(rows[earlier], labels[earlier])
    return np.array(found)


def measure(model: Any, stream: Dataset) -> dict[str, Any]:
    """Scores on the second half of the stream, and the time for all of it."""
    started = time.process_time()
    found = follow(model, stream)
    seconds = time.process_time() - started
    half = len(found) // 2
    found = found[half:]
    truths = stream.y[half:]
    precision, recall, f1, _ = precision_recall_fscore_support(
        truths, found > 0.5, average="binary", zero_division=0
    )
    return {
        "average precision": 100 * average_precision_score(truths, found),
        "precision": 100 * precision,
        "recall": 100 * recall,
        "F1": 100 * f1,
        "mean probability": 100 * found.mean(),
        "true share": 100 * truths.mean(),
        "µs a row": round(1e6 * seconds / len(stream.y)),
    }


def run(bench: Bench) -> None:
    streams = {"payments": payments(), "mammography": mammography(bench)}
    follow(KNNClassifier(), streams["payments"].take(slice(COMMON_DELAY)))  # Loads the kernels.
    rows = [
        {"stream": name, "model": model} | measure(MODELS[model](), stream)
        for name, stream in streams.items()
        for model in bench.track(MODELS, name)
    ]
    bench.table(PAGE, "late-labels", rows)
