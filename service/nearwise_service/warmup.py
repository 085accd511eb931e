"""Every kernel that a request can reach, loaded or compiled before the first request.

A compile takes seconds, under a lock that the first use of any other kernel waits for, and some
kernels run on the event loop.
"""

import io
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearwise import KNNClassifier, OnlineLDML, ProcessMonitor, Scorecard, load
from nearwise.monitor import Archive


@cache
def warm_up() -> None:
    """Use a small model and a small monitor once in every way."""
    rows = np.random.default_rng(0).normal(size=(300, 8))
    for rank in (8, 2):
        _use_a_learner(rows[:80], rank)
    OnlineLDML(target="number").learn_many(rows, rows[:, 0])  # Enough rows to test for drift.
    OnlineLDML().learn_many(rows, rows[:, 0] > 1.5, scorecard=Scorecard())  # A rare label.
    for inputs in ([], [1]):
        _use_a_monitor(rows, inputs)
    Archive(rows).search(0, 99)


def _use_a_learner(rows: NDArray[Any], rank: int) -> None:
    learner = OnlineLDML(rank=rank, memory=64)
    learner.learn_many(rows, np.arange(len(rows)) % 3, scorecard=Scorecard())
    a, b, c = learner.hardest(3)
    learner.distance(a.features, b.features)
    learner.metric.explain(a.features, b.features)
    learner.transform_one(a.features)
    learner.neighbors(a.features, labels=[b.label])
    KNNClassifier(learner).predict_proba_one(a.features)
    learner.learn_pair(a.id, b.id)
    learner.learn_triplet(a.id, b.id, c.id)
    learner.relabel(a.id, "other")
    learner.remove(b.id)
    learner.memory = 32
    _reloaded(learner).neighbors_many(rows[:2])


def _use_a_monitor(rows: NDArray[Any], inputs: list[int]) -> None:
    monitor = ProcessMonitor(inputs=inputs)
    monitor.fit_baseline(rows)
    faulty = rows[:60] + 10
    monitor.add_episode(faulty, "shifted")
    monitor.mark_normal(rows[:60] - 10)
    faulty[-1, 0] = np.nan
    monitor.observe_many(faulty)
    _reloaded(monitor).similar(faulty)


def _reloaded(original: OnlineLDML | ProcessMonitor) -> Any:
    file = io.BytesIO()
    original.save(file)
    return load(io.BytesIO(file.getvalue()))
