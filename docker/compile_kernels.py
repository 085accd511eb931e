"""Use models and monitors once in every way, so that numba's cache holds all of their kernels."""

import io

import numpy as np

from nearwise import OnlineLDML, ProcessMonitor, load
from nearwise_service.runtime.model import warm_up


def reloaded(resource: OnlineLDML | ProcessMonitor) -> OnlineLDML | ProcessMonitor:
    file = io.BytesIO()
    resource.save(file)
    return load(io.BytesIO(file.getvalue()))


def use_a_learner(rows: np.ndarray, rank: int) -> None:
    learner = OnlineLDML(rank=rank, memory=64)
    learner.learn_many(rows, np.arange(len(rows)) % 3)
    a, b, c = (row.id for row in learner.hardest(3))
    learner.learn_pair(a, b)
    learner.learn_triplet(a, b, c)
    learner.relabel(a, "other")
    learner.remove(b)
    learner.memory = 32
    reloaded(learner).neighbors_many(rows[:2])


def use_a_monitor(rows: np.ndarray) -> None:
    monitor = ProcessMonitor()
    monitor.fit_baseline(rows)
    faulty = rows[:60] + 10
    monitor.add_episode(faulty, "shifted")
    faulty[-1, 0] = np.nan
    monitor.observe_many(faulty)
    reloaded(monitor).similar(faulty)


def main() -> None:
    rows = np.random.default_rng(0).normal(size=(300, 8))
    warm_up()
    use_a_learner(rows, rank=8)
    use_a_learner(rows, rank=2)
    use_a_monitor(rows)


if __name__ == "__main__":
    main()
