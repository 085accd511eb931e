"""Time and memory at ten times the rows, the features and `memory`."""

import time
import tracemalloc
from functools import cache

import faiss
import numpy as np

from benchmarks.bench import Bench
from benchmarks.suites.speed import as_dicts
from benchmarks.timing import race, seconds
from nearwise import OnlineLDML

# What grows: (rows, features, memory) before and after.
CASES = {
    "rows": [(20_000, 52, 8192), (200_000, 52, 8192)],
    "features": [(2000, 500, 8192), (2000, 5000, 8192)],
    "`memory`, filled": [(100_000, 52, 100_000), (1_000_000, 52, 1_000_000)],
}
QUERIES = 30


def run(bench: Bench) -> None:
    OnlineLDML().learn_many(*clusters(500, 200))  # Compiles.
    rows = []
    for name in bench.track(CASES):
        small, large = (measure(*case) for case in CASES[name])
        sizes = next(f"{a:,} to {b:,}" for a, b in zip(*CASES[name], strict=True) if a != b)
        cells = {what: change(small[what], large[what]) for what in small}
        rows.append({"What grows": f"{name}: {sizes}"} | cells)
    bench.table("speed.md", "growth", rows)


def change(before: float, after: float) -> str:
    ends = (f"{float(f'{number:.3g}'):,g}" for number in (before, after))
    return f"{' to '.join(ends)} ({after / before:.1f} x)"


def clusters(rows: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Ten labels that differ in twenty hidden causes, seen through noisy features."""
    random = np.random.default_rng(0)
    y = random.integers(10, size=rows)
    causes = random.normal(size=(10, 20))[y] + random.normal(size=(rows, 20))
    return causes @ random.normal(size=(20, width)) + random.normal(size=(rows, width)), y


@cache
def measure(rows: int, width: int, memory: int) -> dict[str, float]:
    X, y = clusters(rows + QUERIES, width)
    learner = OnlineLDML(memory=memory)
    started = time.process_time()
    for start in range(QUERIES, len(y), 1000):
        learner.learn_many(X[start : start + 1000], y[start : start + 1000])
    learning = time.process_time() - started
    publishing = seconds(learner.publish, time.process_time)
    tracemalloc.start()
    learner = learner.copy()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    queries, vectors = as_dicts(X[:QUERIES]), learner.transform_many(X).astype(np.float32)
    index = faiss.IndexFlatL2(vectors.shape[1])
    index.add(vectors[-learner.stored :])
    asking = {
        "A query, ms": lambda: [learner.neighbors(x, 5) for x in queries],
        "FAISS's, ms": lambda: [index.search(vector[None], 5) for vector in vectors[:QUERIES]],
    }
    laps = race(asking, 2, clock=time.process_time)
    times = {what: 1e3 * lap / QUERIES for what, lap in laps.items()}
    writing = {"Learning, s": learning, "A publication, ms": 1e3 * publishing}
    return writing | times | {"Held, MB": held / 1e6}
