"""A made-up plant: a few slow causes drive all tags, and each sensor adds its own noise."""

import numpy as np
from scipy.signal import lfilter

from nearwise import ProcessMonitor

NOISE = 0.1


def normal(rows, tags=6, seed=0):
    """Rows of one plant for each number of tags, whatever the seed."""
    causes = max(1, min(tags // 3, 8))
    loadings = np.random.default_rng(tags).normal(size=(causes, tags))
    loadings /= np.linalg.norm(loadings, axis=0)
    rng = np.random.default_rng([tags, seed])
    states = lfilter([0.8], [1, -0.6], rng.normal(size=(rows, causes)), axis=0)
    return 50 + states @ loadings + NOISE * rng.normal(size=(rows, tags))


def biased(rows, tag, by=2.0, tags=6, seed=1):
    values = normal(rows, tags, seed)
    values[:, tag] += by
    return values


def fitted(tags=6, rows=1000, **settings):
    monitor = ProcessMonitor(**settings)
    monitor.fit_baseline(normal(rows, tags))
    return monitor


def eventful():
    """Normal rows, two faults, holes, a frozen sensor and a gap, with their times."""
    rows = np.vstack(
        [normal(40, seed=2), biased(60, 1, seed=3), normal(60, seed=4), biased(60, 4, seed=5)]
    )
    rows[50:55, 3] = rows[70] = np.nan
    rows[110:150, 0] = rows[110, 0]
    times = 60.0 * np.arange(len(rows))
    times[190:] += 86_400
    return rows, times


def flagged(verdicts):
    return np.mean([verdict.score > verdict.limit for verdict in verdicts])


def named(monitor, rows):
    """What most of the rows are called, on a fresh stream."""
    monitor.restart()
    faults = [verdict.fault for verdict in monitor.observe_many(rows)]
    return max(faults, key=faults.count)
