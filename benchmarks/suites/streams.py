"""Test-then-train accuracy against River's k-NN and adaptive random forest."""

import numpy as np

from benchmarks import scores
from benchmarks.bench import Bench
from benchmarks.peers import streaming
from benchmarks.protocol import Dataset
from nearwise import KNNClassifier, OnlineLDML

PAGE = "benchmarks.md"
MOST_ROWS = 20_000
SORTED_BY_LABEL = ["tep_train", "spambase"]
IN_FILE_ORDER = ["letter-recognition", "pendigits", "segment", "covertype", "elec2"]
DRIFTING = ["tables/outdoor", "tables/moving-squares"]
OURS = {
    "KNNClassifier": KNNClassifier,
    "learning off": lambda: KNNClassifier(OnlineLDML(triplets=0)),
    "drift off": lambda: KNNClassifier(OnlineLDML(drift=False)),
}


def load(bench: Bench, name: str) -> Dataset:
    data = bench.load(name)
    return (data.shuffled() if name in SORTED_BY_LABEL else data).take(slice(MOST_ROWS))


def compare(bench: Bench, name: str) -> dict[str, float]:
    stream = load(bench, name)
    return {
        **{ours: streaming.prequential_accuracy(make(), stream) for ours, make in OURS.items()},
        **{peer: streaming.score(bench, peer, stream) for peer in streaming.MODELS},
        "last label": 100 * float(np.sum(stream.y[1:] == stream.y[:-1])) / len(stream.y),
    }


def run(bench: Bench) -> None:
    names = bench.track(SORTED_BY_LABEL + IN_FILE_ORDER + DRIFTING)
    table = scores.frame({name.removeprefix("tables/"): compare(bench, name) for name in names})
    bench.table(PAGE, "streams", scores.rows(table, "stream"))
