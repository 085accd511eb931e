"""Precision at 10 on sentence embeddings, against cosine distance and LDA."""

import numpy as np
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from benchmarks import methods, scores
from benchmarks.bench import Bench, BenchmarkError
from benchmarks.protocol import Dataset, Embed, Method
from nearwise import OnlineLDML

FILE = "tables/banking77-minilm.npz"


def shrunken_lda(X: np.ndarray, y: np.ndarray, seed: int) -> Embed:
    lda = LinearDiscriminantAnalysis(solver="eigen", shrinkage=0.5)
    return lda.fit(X, y).transform


METHODS: dict[str, Method] = {
    "OnlineLDML": methods.online(OnlineLDML),
    'basis="variance"': methods.online(OnlineLDML, basis="variance"),
    "cosine": lambda X, y, seed: normalize,
    "shrunken LDA": shrunken_lda,
}


def precision(method: Method, train: Dataset, test: Dataset) -> float:
    embed = method(*train, 0)
    index = NearestNeighbors(n_neighbors=10).fit(embed(train.X))
    nearest = index.kneighbors(embed(test.X), return_distance=False)
    return 100 * float(np.mean(train.y[nearest] == test.y[:, None]))


def read(bench: Bench) -> tuple[Dataset, Dataset]:
    """The rows to learn, and those held out."""
    if bench.data is None or not (bench.data / FILE).exists():
        raise BenchmarkError(f"{bench.suite} reads {FILE}: pass --data FOLDER")
    with np.load(bench.data / FILE) as arrays:
        data = Dataset(arrays["X"].astype(float), pd.factorize(arrays["label"])[0])
        held_out = arrays["is_test"].astype(bool)
    return data.take(~held_out).shuffled(), data.take(held_out)


def run(bench: Bench) -> None:
    train, test = read(bench)
    found = pd.Series({name: precision(method, train, test) for name, method in METHODS.items()})
    bench.table("benchmarks.md", "embeddings", [scores.row("set", "banking77", found)])
