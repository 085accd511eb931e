"""Queries and streams with 50,000 rows or more, beside a k-d tree, FAISS and hnswlib."""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from functools import partial
from pathlib import Path

import faiss
import hnswlib
import numpy as np
import pandas as pd
from scipy.spatial import cKDTree

from benchmarks import streams
from benchmarks.bench import ROOT, Bench, BenchmarkError
from benchmarks.protocol import Dataset
from benchmarks.suites.speed import as_dicts
from benchmarks.timing import best, race, seconds
from nearwise import KNNClassifier, OnlineLDML

PAGE = "speed.md"
QUERIES, K = 300, 5
STREAMED = 10_000  # Enough for three publications of the default memory.
CLOCK = time.process_time
PLAIN_SCAN = "a9e8563"  # The last commit whose search scanned every row.
TURNS = 7
ON_NOISE = """
import sys, time, timeit, numpy, nearwise
assert nearwise.__file__.startswith(sys.argv[1]), nearwise.__file__
X = numpy.random.default_rng(0).normal(size=(100_100, 52))
learner = nearwise.OnlineLDML(memory=100_000, step=0)
learner.learn_many(X[100:])
learner.publish()
rows = [dict(enumerate(row)) for row in X[:100].tolist()]
for ask in (lambda: learner.neighbors_many(X[:100]), lambda: list(map(learner.neighbors, rows))):
    print(min(timeit.repeat(ask, timer=time.process_time, repeat=9, number=1)) / 100)
"""


def run(bench: Bench) -> None:
    water = waterworks(bench)
    sets = {"Waterworks": water, "Covertype": bench.load("covertype").shuffled()}
    exact, approximate = [], []
    for name in bench.track(sets):
        X, y = sets[name]
        learner = OnlineLDML(memory=len(X))
        learner.learn_many(X[QUERIES:], y[QUERIES:])
        learner.publish()
        title = f"{name}, {learner.stored:,} x {X.shape[1]}"
        vectors = learner.transform_many(X)
        exact.append({"Rows": title} | against_exact(learner, X[:QUERIES], vectors))
        approximate += [{"Rows": title} | row for row in against_hnswlib(learner, X, vectors)]
    bench.table(PAGE, "large-queries", exact)
    bench.table(PAGE, "large-hnswlib", approximate)
    made_up = Dataset(*streams.draw(110_000 + STREAMED, seed=0))
    sets = {"Waterworks, 9 features": water, "Made up, 52 features": made_up}
    bench.table(PAGE, "large-streams", [{"Rows": n} | stream(*sets[n]) for n in bench.track(sets)])
    bench.table(PAGE, "large-noise", on_noise())


def waterworks(bench: Bench) -> Dataset:
    frame = bench.frame("plants/gecco_water").dropna().drop(columns=["run", "part", "time"])
    labels = pd.factorize(frame.pop("label"))[0]
    return Dataset(frame.to_numpy(float), labels).shuffled()


def against_exact(learner: OnlineLDML, queries: np.ndarray, vectors: np.ndarray) -> dict:
    """The peers get embedded vectors on their principal axes, along which a k-d tree does best."""
    vectors = vectors @ np.linalg.eigh(np.cov(vectors.T)).eigenvectors
    singles = vectors.astype(np.float32)
    tree = cKDTree(vectors[QUERIES:], leafsize=32)
    flat = faiss.IndexFlatL2(vectors.shape[1])
    flat.add(singles[QUERIES:])
    found = [[near.distance for near in row] for row in learner.neighbors_many(queries, K)]
    np.testing.assert_allclose(found, tree.query(vectors[:QUERIES], K)[0], atol=1e-6)
    rivals = {
        "nearwise, µs": partial(learner.neighbors_many, queries, K),
        "k-d tree, µs": partial(tree.query, vectors[:QUERIES], K),
        "FAISS, µs": partial(flat.search, singles[:QUERIES], K),
    }
    # Each runs three times in a row, since a peer's scan empties the caches.
    times = {name: 1e6 * best(ask, 3, clock=CLOCK) / QUERIES for name, ask in rivals.items()}
    ours, *peers = times.values()
    return times | {"Times faster": min(peers) / ours}


def against_hnswlib(learner: OnlineLDML, X: np.ndarray, vectors: np.ndarray):
    """A row that is as near as the true fifth counts as found."""
    stored, asked = vectors[QUERIES:], vectors[:QUERIES]
    ours = partial(learner.neighbors_many, X[:QUERIES], K)
    reach = np.array([row[-1].distance for row in ours()]) * (1 + 1e-6)

    def row(name: str, ask, recall: float, building: float) -> dict:
        lap = 1e6 * best(ask, 3, clock=CLOCK) / QUERIES
        return {"Index": name, "Recall, %": recall, "A query, µs": lap, "To build, ms": building}

    twin = learner.copy()
    publications = [seconds(twin.publish, CLOCK) for _ in range(9)]  # One of them sorts all rows.
    graph = hnswlib.Index("l2", stored.shape[1])
    graph.init_index(len(stored), M=16, ef_construction=50)
    building = seconds(partial(graph.add_items, stored, num_threads=1), CLOCK)
    yield row("nearwise", ours, 100.0, round(1e3 * max(publications)))
    theirs = partial(graph.knn_query, asked.astype(np.float32), K, num_threads=1)
    for ef in (10, 50):
        graph.set_ef(ef)
        distances = np.linalg.norm(stored[theirs()[0]] - asked[:, None], axis=2)
        recall = 100 * np.mean(distances <= reach[:, None])
        yield row(f"hnswlib, `ef` {ef}", theirs, recall, round(1e3 * building))


def stream(X: np.ndarray, y: np.ndarray) -> dict:
    """The median of several runs, each on copies of the same two full memories."""
    small, large = OnlineLDML(memory=8192), OnlineLDML()
    small.learn_many(X[90_000:110_000], y[90_000:110_000])
    large.learn_many(X[:110_000], y[:110_000])
    rows = list(zip(as_dicts(X[-STREAMED:]), y[-STREAMED:].tolist(), strict=True))
    runs = np.array([stream_laps(rows, small.copy(), large.copy()) for _ in range(TURNS)])
    few, many = 1e6 * np.median(runs.mean(2), axis=0)
    times = {"8,192 kept, µs": few, "100,000 kept, µs": many, "Times as long": many / few}
    times["Longest pause, ms"] = 1e3 * np.median(runs[:, 1].max(1))
    chores = {"A copy, ms": large.copy, "A snapshot, ms": lambda: large.save(io.BytesIO())}
    return times | {name: 1e3 * lap for name, lap in race(chores, 2, clock=CLOCK).items()}


def stream_laps(rows: list, *learners: OnlineLDML) -> list[list[float]]:
    """Each learner's time to predict and learn each row. They take turns, 1,000 rows at a time."""
    models = [KNNClassifier(learner) for learner in learners]
    laps: list[list[float]] = [[] for _ in models]
    for start in range(0, len(rows), 1000):
        for model, times in zip(models, laps, strict=True):
            model.predict_one(rows[start][0])
            for x, label in rows[start : start + 1000]:
                started = CLOCK()
                model.predict_one(x)
                model.learn_one(x, label)
                times.append(CLOCK() - started)
    return laps


def on_noise():
    """Each search runs in processes of its own, which take turns."""
    archive = subprocess.run(["git", "archive", PLAIN_SCAN, "core"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        raise BenchmarkError(f"the plain scan needs a clone that has the commit {PLAIN_SCAN}")
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        turns = [(noise_times(ROOT), noise_times(Path(folder))) for _ in range(TURNS)]
    times = np.median(turns, axis=0).T
    for work, (ours, theirs) in zip(("`neighbors_many`", "`neighbors`"), times, strict=True):
        laps = {"The index, µs": 1e6 * ours, "A plain scan, µs": 1e6 * theirs}
        yield {"Work": work} | laps | {"Times faster": theirs / ours}


def noise_times(tree: Path) -> list[float]:
    variables = os.environ | {"PYTHONPATH": str(tree / "core"), "OPENBLAS_NUM_THREADS": "1"}
    output = subprocess.check_output([sys.executable, "-c", ON_NOISE, tree], env=variables)
    return [float(line) for line in output.split()]
