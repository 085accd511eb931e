"""Set the limit from the scores of rows that the covariance has not seen.

In-sample and chi-square limits are far too low on plant data, whose rows are not independent.
"""

import numpy as np

from nearwise.monitor.gaussian import Floats, Gaussian
from nearwise.monitor.kernels import smooth

BLOCKS = 10
MARGIN = 10
# A standardised column with less variance than this moved only inside the held-out block.
STILL = 1e-9
CAP_ROUNDS = 8


def held_out_distances(rows: Floats, filled: Floats) -> Floats:
    """Score each of ten consecutive blocks under the covariance of the rows well clear of it.

    `filled` is `rows` without holes. Scoring keeps the holes, as it does on live rows.
    """
    total, scatter = filled.sum(axis=0), filled.T @ filled
    distances = np.empty(len(rows))
    for block in np.array_split(np.arange(len(rows)), BLOCKS):
        withheld = filled[max(0, block[0] - MARGIN) : block[-1] + 1 + MARGIN]
        count = len(rows) - len(withheld)
        center = (total - withheld.sum(axis=0)) / count
        covariance = (scatter - withheld.T @ withheld) / count - np.outer(center, center)
        moving = np.diag(covariance) > STILL
        others = Gaussian.from_moments(center[moving], covariance[np.ix_(moving, moving)])
        distances[block] = others.distances(rows[block][:, moving])
    return distances


def limit_for(distances: Floats, false_alarm_rate: float, smoothing: float) -> float:
    """The level that the smoothed distances pass at the given rate.

    Live distances are capped at a multiple of the limit, so the limit is a fixed point. It is
    approached from above, and keeps one spike in the baseline from blinding the monitor.
    """
    start, limit = float(np.median(distances)), np.inf
    scores = np.empty(len(distances))
    for _ in range(CAP_ROUNDS):
        smooth(distances, start, limit, smoothing, scores)
        limit = float(np.quantile(scores, 1 - false_alarm_rate))
    return limit
