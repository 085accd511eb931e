"""Learning from pairs alone: finding duplicates, beside metric-learn's ITML."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler, scale

from benchmarks import scores
from benchmarks.bench import Bench
from benchmarks.peers import environment
from benchmarks.suites import embeddings
from nearwise import OnlineITML

THINGS, TAUGHT = 2000, 300
INTENT_PAIRS = 10_000


class Job(NamedTuple):
    """Stored rows, pairs of their numbers, whether each is similar, and a score of an embedding."""

    X: np.ndarray
    pairs: np.ndarray
    similar: np.ndarray
    score: Callable[[Callable[[np.ndarray], np.ndarray]], float]


def recorded_twice(things: np.ndarray, wrong: float = 0.0, mixed: bool = False) -> Job:
    """Two records of each thing. Four features agree closely, and the others hardly at all."""
    random = np.random.default_rng(1)
    noise = random.permutation(np.where(np.arange(things.shape[1]) < 4, 0.05, 1.5))
    X = np.vstack([random.normal(scale(things), noise) for _ in range(2)])
    if mixed:
        X = X @ np.linalg.qr(random.normal(size=(len(noise), len(noise))))[0]
    firsts = np.arange(TAUGHT)
    strangers = random.integers(THINGS + TAUGHT, 2 * THINGS, (2, TAUGHT))
    twins = np.where(firsts < wrong * TAUGHT, strangers[0], THINGS + firsts)
    pairs = np.vstack([np.c_[firsts, twins], np.c_[firsts, strangers[1]]])
    order = random.permutation(len(pairs))

    def found(embed: Callable[[np.ndarray], np.ndarray]) -> float:
        points = embed(X)
        asked = np.arange(TAUGHT, THINGS)
        nearest = NearestNeighbors(n_neighbors=2).fit(points).kneighbors(points[asked])[1]
        return 100 * float(np.mean(nearest[:, 1] == THINGS + asked))

    return Job(X, pairs[order], order < TAUGHT, found)


def intents(bench: Bench) -> Job:
    """Pairs of sentences: similar ones have the same intent."""
    train, test = embeddings.read(bench)
    random = np.random.default_rng(1)
    firsts = random.integers(len(train.y), size=INTENT_PAIRS)
    seconds = [random.choice(np.flatnonzero(train.y == label)) for label in train.y[firsts]]
    strangers = random.integers(len(train.y), size=(TAUGHT, 2))
    pairs = random.permutation(np.vstack([np.c_[firsts, seconds], strangers]))
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    similar = train.y[pairs[:, 0]] == train.y[pairs[:, 1]]
    return Job(
        train.X, pairs, similar, lambda embed: embeddings.precision(lambda *_: embed, train, test)
    )


def jobs(bench: Bench) -> Iterator[tuple[str, Job]]:
    made_up = np.random.default_rng(0).normal(size=(THINGS, 12))
    yield "12 made-up features", recorded_twice(made_up)
    yield "the same, mixed together", recorded_twice(made_up, mixed=True)
    yield "the same, a tenth of the pairs wrong", recorded_twice(made_up, wrong=0.1)
    for name in ("pendigits", "tep_train"):
        yield name, recorded_twice(bench.load(name).shuffled().X[:THINGS])
    yield "banking77, precision at 10", intents(bench)


def ours(job: Job, **settings: str) -> float:
    learner = OnlineITML(**settings)
    learner.learn_many(job.X)
    kinds = np.where(job.similar, "similar", "dissimilar").tolist()
    learner.learn_constraints(zip(kinds, *job.pairs.T.tolist(), strict=True))
    return job.score(learner.transform_many)


def linear(job: Job, fit: Callable[[np.ndarray], np.ndarray]) -> float:
    """Score the map that `fit` finds from the standardised pairs, one row for each direction."""
    standardize = StandardScaler().fit(job.X).transform
    components = fit(standardize(job.X)[job.pairs])
    return job.score(lambda rows: standardize(rows) @ components.T)


def whitening(similar: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    gaps = pairs[similar, 0] - pairs[similar, 1]
    return np.linalg.cholesky(np.linalg.inv(gaps.T @ gaps + 1e-6 * np.eye(gaps.shape[1]))).T


def run(bench: Bench) -> None:
    rows = []
    with environment.metric_learn(bench) as fit:
        for name, job in jobs(bench):
            bench.log(name)
            sweeps = 1000 if len(job.pairs) < INTENT_PAIRS / 2 else 10  # 1,000 is its default.
            itml = partial(fit, "ITML", {"max_iter": sweeps}, y=np.where(job.similar, 1, -1))
            found = {
                "nearwise": ours(job),
                'pairs="steps"': ours(job, pairs="steps"),
                "metric-learn's ITML": linear(job, itml),
                "whitening": linear(job, partial(whitening, job.similar)),
                "Euclidean": linear(job, lambda pairs: np.eye(pairs.shape[-1])),
            }
            rows.append(scores.row("set", name, pd.Series(found)))
    bench.table("benchmarks.md", "duplicates", rows)
