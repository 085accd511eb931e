"""Two rivals of the LDML paper that the library leaves out: POLA and the regression online ITML.

Both are compiled like the library's learners, so that their times can be compared.
"""

import numpy as np

from nearwise._kernels import simd
from nearwise._kernels.jit import allocating_kernel
from nearwise._kernels.updates import measure, rank_one_update

PERCENTILES = (5, 95)
MOST_ROOM = 1e6


def stream_pairs(y: np.ndarray, seed: int, triplets: int = 2) -> tuple[np.ndarray, ...]:
    """Pair each row with earlier ones, as its random triplets would: (row, partner, similar)."""
    rng = np.random.default_rng(seed)
    parts = []
    for label in np.unique(y):
        alike, others = np.flatnonzero(y == label), np.flatnonzero(y != label)
        for pool, similar in ((alike, True), (others, False)):
            rows = np.repeat(alike, triplets)
            earlier = np.searchsorted(pool, rows)
            rows, earlier = rows[earlier > 0], earlier[earlier > 0]
            parts.append((rows, pool[rng.integers(earlier)], np.full(len(rows), similar)))
    rows, partners, similar = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(rows + rng.random(len(rows)))
    return rows[order], partners[order], similar[order]


@allocating_kernel
def pola_steps(gaps: np.ndarray, similar: np.ndarray) -> tuple[np.ndarray, float]:
    """POLA (Shalev-Shwartz et al. 2004): return the matrix and the threshold between the kinds.

    Each pair with a loss takes two projections: onto the half-space where its loss is zero, then
    back onto the positive semi-definite matrices and the thresholds of 1 or more.
    """
    matrix, threshold = np.zeros((gaps.shape[1], gaps.shape[1])), 1.0
    for i in range(len(gaps)):
        gap, sign = gaps[i], 1.0 if similar[i] else -1.0
        loss = sign * (gap @ matrix @ gap - threshold) + 1.0
        if loss <= 0.0:
            continue
        step = sign * loss / (1.0 + (gap @ gap) ** 2)
        matrix -= step * np.outer(gap, gap)
        threshold = max(1.0, threshold + step)
        if similar[i]:
            # Taking away a term of rank one makes at most one eigenvalue negative.
            values, vectors = np.linalg.eigh(matrix)
            matrix -= min(values[0], 0.0) * np.outer(vectors[:, 0], vectors[:, 0])
    return matrix, threshold


@allocating_kernel
def regression_steps(
    factor: np.ndarray,
    headroom: np.ndarray,
    gaps: np.ndarray,
    similar: np.ndarray,
    bounds: tuple[float, float],
    eta: float,
) -> None:
    """Online ITML (Davis et al. 2007): a gradient step on (z'Mz - bound)^2 for each missed bound.

    `factor` holds M, and `headroom` holds (M^-1 - I)^-1, which caps the steps so that M < I.
    Both take the same change to their inverse.
    """
    image, spare = np.zeros(factor.shape[1]), np.zeros(factor.shape[1])
    for i, gap in enumerate(gaps):
        squared = measure(factor, gap, image)
        error = max(0.0, squared - bounds[0]) if similar[i] else min(0.0, squared - bounds[1])
        if squared > 0.0 and error != 0.0:
            room, length = measure(headroom, gap, spare), np.square(gap).sum()
            if error < 0.0 and room > MOST_ROOM * length:
                continue  # M has reached I here, and each further push would square the room.
            change = max(2.0 * eta * error, -1.0 / (length + room))
            rank_one_update(factor, image, squared, 1.0 / (1.0 + change * squared))
            rank_one_update(headroom, spare, room, 1.0 / (1.0 + change * room))


def regression_map(gaps: np.ndarray, similar: np.ndarray, eta: float = 1 / 8) -> np.ndarray:
    """Run online ITML from M = I/d, with bounds at two percentiles; return F, where M = FF'."""
    width = gaps.shape[1]
    start = max(2, width)
    near, far = np.percentile(np.square(gaps).sum(axis=1) / start, PERCENTILES)
    factor, headroom = (simd.pad(np.eye(width) / np.sqrt(k), float) for k in (start, start - 1))
    regression_steps(factor, headroom, gaps, similar, (near, far), eta)
    return factor[:, :width]


def pola_map(gaps: np.ndarray, similar: np.ndarray) -> np.ndarray:
    """Run POLA and return F, where M = FF'."""
    values, vectors = np.linalg.eigh(pola_steps(gaps, similar)[0])
    return vectors * np.sqrt(values.clip(min=0))


def stream_gaps(
    X: np.ndarray, y: np.ndarray, seed: int, size: float
) -> tuple[np.ndarray, np.ndarray]:
    """The differences of a stream's pairs, resized to a mean squared length, and their kinds.

    Neither rule is free of scale, so `size` acts as its step.
    """
    rows, partners, similar = stream_pairs(y, seed)
    gaps = X[rows] - X[partners]
    return gaps * np.sqrt(size / np.square(gaps).sum(axis=1).mean()), similar
