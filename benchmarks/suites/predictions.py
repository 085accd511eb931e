"""Labels of the papers' sets, right and wrong, against an SVM, a random forest and boosting."""

from functools import partial
from typing import Any

import numpy as np
import sklearn

from benchmarks import scores
from benchmarks.bench import Bench
from benchmarks.cache import remembered
from benchmarks.peers import tabular
from benchmarks.peers.batch import WIDE
from benchmarks.protocol import Dataset, Split, splits
from benchmarks.suites.peers import PAPER_SETS
from nearwise import KNNClassifier, OnlineLDML

PAGE = "benchmarks.md"
ROWS = 2000
UNTUNED_SETS = ["pendigits", "covertype"]
NOISY_SETS = ["wine", "wdbc", "digits", "spambase"]
WRONG = 0.2
OURS: dict[str, dict[str, Any]] = {
    "nearwise": {},
    "learning off": {"triplets": 0},
    "vote of 5": {"vote": "distance"},
}
PEERS = ["SVM", "forest", "boosting"]


def accuracy(name: str, folds: list[Split]) -> float:
    right = []
    for train, test in folds:
        if name in OURS:
            learner = OnlineLDML(**OURS[name])
            learner.learn_many(*train)
            learner.publish()
            labels = KNNClassifier(learner).predict_many(test.X)
        else:
            labels = tabular.classifiers(train.X.shape[1] > WIDE)[name].fit(*train).predict(test.X)
        right.append(np.mean(labels == test.y))
    return 100 * float(np.mean(right))


def compare(bench: Bench, folds: list[Split]) -> dict[str, float]:
    found = {name: accuracy(name, folds) for name in OURS}
    for name in PEERS:
        recipe = f"{name} scikit-learn {sklearn.__version__} {len(folds)} folds"
        found[name] = remembered(
            bench.cache, recipe, folds[0].train, partial(accuracy, name, folds)
        )
    return found


def spoiled(split: Split) -> Split:
    """Give some of the training rows another label."""
    X, y = split.train
    random = np.random.default_rng(0)
    others = (y + random.integers(1, y.max() + 1, len(y))) % (y.max() + 1)
    return Split(Dataset(X, np.where(random.random(len(y)) < WRONG, others, y)), split.test)


def run(bench: Bench) -> None:
    names = bench.track(PAPER_SETS + UNTUNED_SETS, "labels")
    table = scores.frame({name: compare(bench, splits(bench.load(name), ROWS)) for name in names})
    rows = scores.rows(table.loc[PAPER_SETS]) + scores.rows(table.loc[UNTUNED_SETS])
    bench.table(PAGE, "labels", rows)

    found = {}
    for name in bench.track(NOISY_SETS, "wrong labels"):
        found[name] = compare(bench, list(map(spoiled, splits(bench.load(name), ROWS)[:5])))
    bench.table(PAGE, "wrong-labels", scores.rows(scores.frame(found)))
