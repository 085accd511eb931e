"""River's classifiers with their defaults, and the test-then-train measure."""

import river
from river import base, forest, neighbors, preprocessing

from benchmarks.bench import Bench
from benchmarks.cache import remembered
from benchmarks.protocol import Dataset

MODELS = {
    "River k-NN": lambda: preprocessing.StandardScaler() | neighbors.KNNClassifier(),
    "River forest": lambda: forest.ARFClassifier(seed=0),
}


def prequential_accuracy(model: base.Classifier, stream: Dataset) -> float:
    """The percentage of rows labelled correctly just before they are learned."""
    right = 0
    for values, label in zip(stream.X.tolist(), stream.y.tolist(), strict=True):
        row = dict(enumerate(values))
        right += model.predict_one(row) == label
        model.learn_one(row, label)
    return 100 * right / len(stream.y)


def score(bench: Bench, name: str, stream: Dataset) -> float:
    recipe = f"{name} river {river.__version__}"
    return remembered(
        bench.cache, recipe, stream, lambda: prequential_accuracy(MODELS[name](), stream)
    )
