"""The library's speed as ratios to River, scikit-learn and FAISS, in processor time."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import faiss
import numpy as np
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from benchmarks.bench import Bench
from benchmarks.peers.streaming import MODELS
from benchmarks.timing import best, race, seconds
from nearwise import LEGO, KNNClassifier, OnlineLDML

STORED, QUERIES, K = 7200, 500, 5
CLOCK = time.process_time


def run(bench: Bench) -> None:
    rows = []
    for measure in bench.track([against_river, against_nca, against_faiss, against_lego]):
        for work, peer, ours, theirs in measure(bench):
            times = {"nearwise, µs": 1e6 * ours, "Peer, µs": 1e6 * theirs}
            rows.append({"Work": work, "Peer": peer} | times | {"Times faster": theirs / ours})
    bench.table("speed.md", "speed", rows)


def against_river(bench: Bench):
    X, y = bench.load("tep_train").shuffled().take(slice(10_000))
    stream = list(zip(as_dicts(X), y.tolist(), strict=True))

    def test_then_train(make, rows: int) -> None:
        model = make()
        for x, label in stream[:rows]:
            model.predict_one(x)
            model.learn_one(x, label)

    ours = best(partial(test_then_train, KNNClassifier, len(stream)), clock=CLOCK) / len(stream)
    # River's k-NN keeps 1,000 rows, so it is no slower after these; a shorter run favours it.
    for peer, rows in (("River k-NN", 2000), ("River forest", len(stream))):
        theirs = seconds(partial(test_then_train, MODELS[peer], rows), CLOCK) / rows
        yield "`predict_one`, `learn_one`: 52 features", peer, ours, theirs


def against_nca(bench: Bench):
    X, y = bench.load("letter-recognition").shuffled().take(slice(4800))
    ours = best(lambda: OnlineLDML().learn_many(X, y), clock=CLOCK)
    theirs = seconds(lambda: NeighborhoodComponentsAnalysis(random_state=0).fit(scale(X), y), CLOCK)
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
        # In turns, FAISS's idle threads would spin through our time.
        times = [best(work, 9) / QUERIES for work in together.values()]
    yield f"`neighbors_many` on two threads, by the clock: {X.shape[1]} features", peer, *times


def against_lego(bench: Bench):
    X, y = bench.load("mfeat").shuffled()
    ours = best(lambda: OnlineLDML(rank=20).learn_many(X, y), clock=CLOCK)
    theirs = best(lambda: LEGO(rank=X.shape[1]).learn_many(X, y), 2, warm_up=False, clock=CLOCK)
    work = "`learn_many` at rank 20, a row: Mfeat"
    yield work, "our full-rank `LEGO`", ours / len(y), theirs / len(y)


def as_dicts(X: np.ndarray) -> list[dict[int, float]]:
    return [dict(enumerate(row)) for row in X.tolist()]
