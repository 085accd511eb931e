"""The library's speed as ratios to River, scikit-learn and FAISS."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import faiss
import numpy as np
from river import neighbors, preprocessing
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from benchmarks import streams
from benchmarks.bench import Bench
from benchmarks.peers.streaming import MODELS
from benchmarks.timing import best, race, seconds
from nearwise import LEGO, KNNClassifier, KNNRegressor, OnlineLDML

STORED, QUERIES, K = 7200, 500, 5
KNN_ROWS = 2000  # River's k-NN keeps 1,000, so it is no slower after these; few rows favour it.
CLOCK = time.process_time


def run(bench: Bench) -> None:
    rows = []
    measures = [against_river, against_svc, against_nca, against_faiss, against_lego]
    for measure in bench.track(measures):
        for work, peer, ours, theirs in measure(bench):
            times = {"nearwise, µs": 1e6 * ours, "Peer, µs": 1e6 * theirs}
            rows.append({"Work": work, "Peer": peer} | times | {"Times faster": theirs / ours})
    bench.table("speed.md", "speed", rows)
    bench.table("speed.md", "filters", filtered_queries(), digits=2)


def against_river(bench: Bench):
    X, y = bench.load("tep_train").shuffled().take(slice(10_000))
    work = "`predict_one`, `learn_one`: 52 features"
    rows = {KNNClassifier: len(y), MODELS["River k-NN"]: KNN_ROWS, MODELS["River forest"]: len(y)}
    ours, knn, forest = row_seconds(X, y, rows)
    yield work, "River k-NN", ours, knn
    yield work, "River forest", ours, forest

    peer = preprocessing.StandardScaler() | neighbors.KNNRegressor()
    times = row_seconds(X[:, 1:], X[:, 0], {KNNRegressor: len(y), peer.clone: KNN_ROWS})
    yield "The same for a number: one tag from the other 51", "River `KNNRegressor`", *times


def row_seconds(X: np.ndarray, y: np.ndarray, rows: dict[Callable, int]) -> list[float]:
    """Each model's time to predict a row and then learn it, over its number of rows."""
    stream = list(zip(as_dicts(X), y.tolist(), strict=True))

    def test_then_train(make: Callable) -> None:
        model = make()
        for x, target in stream[: rows[make]]:
            model.predict_one(x)
            model.learn_one(x, target)

    rivals = {make: partial(test_then_train, make) for make in rows}
    return [lap / rows[make] for make, lap in race(rivals, warm_up=False, clock=CLOCK).items()]


def against_svc(bench: Bench):
    X, y = bench.load("letter-recognition").shuffled().take(slice(6000))

    def ours() -> None:
        model = KNNClassifier()
        model.learn_many(X[:4800], y[:4800])
        model.predict_many(X[4800:])

    def theirs() -> None:
        make_pipeline(StandardScaler(), SVC()).fit(X[:4800], y[:4800]).predict(X[4800:])

    times = race({"ours": ours, "theirs": theirs}, 3, clock=CLOCK).values()
    work = "Learn 4,800 of Letter and predict 1,200, a row"
    yield work, "scikit-learn `SVC`", *(lap / len(y) for lap in times)


def against_nca(bench: Bench):
    X, y = bench.load("letter-recognition").shuffled().take(slice(4800))
    fits = {
        "ours": lambda: OnlineLDML().learn_many(X, y),
        "theirs": lambda: NeighborhoodComponentsAnalysis(random_state=0).fit(scale(X), y),
    }
    ours, theirs = race(fits, 3, clock=CLOCK).values()
    work = "`learn_many`, a row: 4,800 of Letter"
    yield work, "scikit-learn NCA", ours / len(y), theirs / len(y)


def against_faiss(bench: Bench):
    for name in ("tep_train", "isolet"):
        yield from query_times(*bench.load(name).shuffled().take(slice(STORED + QUERIES)))


def query_times(X: np.ndarray, y: np.ndarray):
    """FAISS gets rows and queries already embedded, in single precision; we get raw ones."""
    learner, queries = OnlineLDML(), X[STORED:]
    learner.learn_many(X[:STORED], y[:STORED])
    learner.publish()
    vectors = learner.transform_many(X).astype(np.float32)
    index, embedded, dicts = faiss.IndexFlatL2(X.shape[1]), vectors[STORED:], as_dicts(queries)
    index.add(vectors[:STORED])
    peer = "FAISS `IndexFlatL2`"

    singly = {
        "ours": lambda: [learner.neighbors(x, K) for x in dicts],
        "theirs": lambda: [index.search(vector[None], K) for vector in embedded],
    }
    times = [lap / QUERIES for lap in race(singly, clock=CLOCK).values()]
    yield f"`neighbors`: {X.shape[1]} features", peer, *times

    with ThreadPoolExecutor(2) as threads, threadpool_limits(2):
        together = {
            "ours": lambda: list(threads.map(learner.neighbors_many, np.split(queries, 4))),
            "theirs": lambda: index.search(embedded, K),
        }
        # Turns are long, since FAISS's idle threads spin through the start of ours.
        turns = [[best(work, 9) / QUERIES for work in together.values()] for _ in range(5)]
        times = np.min(turns, axis=0)
    yield f"`neighbors_many` on two threads, by the clock: {X.shape[1]} features", peer, *times


def against_lego(bench: Bench):
    X, y = bench.load("mfeat").shuffled()
    fits = {
        "ours": lambda: OnlineLDML(rank=20).learn_many(X, y),
        "theirs": lambda: LEGO(rank=X.shape[1]).learn_many(X, y),
    }
    ours, theirs = race(fits, 3, clock=CLOCK).values()
    work = "`learn_many` at rank 20, a row: Mfeat"
    yield work, "our full-rank `LEGO`", ours / len(y), theirs / len(y)


def filtered_queries(stored: int = 100_000):
    """Each query follows a write, which brings a price that the index has not seen."""
    X, y = streams.draw(stored + QUERIES, seed=0)
    rng, learner = np.random.default_rng(0), OnlineLDML(memory=stored)
    meta = [{"site": i % 500, "price": price} for i, price in enumerate(rng.random(len(X)))]
    learner.learn_many(X[:stored], y[:stored], meta=meta[:stored])
    filters = {
        "none": None,
        "one site in 500": {"site": 7},
        "ten sites": {"site": {"in": list(range(10))}},
        "half of the prices": {"price": {"lt": 0.5}},
        "other sites, in a range of prices": {"site": {"not": 7}, "price": {"gt": 0.1, "lt": 0.2}},
    }
    laps = {name: [] for name in filters}
    for i, x in enumerate(as_dicts(X[stored:]), stored):
        for name, where in filters.items():
            learner.learn_one(x, y[i], id=i, meta=meta[i] | {"price": rng.random()})
            laps[name].append(seconds(partial(learner.neighbors, x, 10, where=where), CLOCK))
    for name, times in laps.items():
        median, plain = np.median(times), np.median(laps["none"])
        yield {"Filter": name, "A query, ms": 1000 * median, "Times as long": median / plain}


def as_dicts(X: np.ndarray) -> list[dict[int, float]]:
    return [dict(enumerate(row)) for row in X.tolist()]
