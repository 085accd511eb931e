"""How far the tags may yet wander, being too slow to have shown their range in the baseline."""

import numpy as np
from scipy.linalg import eigh

from nearwise.monitor.terms import Floats

# A signal is slow when the means of so many blocks of rows explain this share of its variance.
TAG_BLOCKS = 4
DIRECTION_BLOCKS = 8
SLOW_SHARE = 0.2
# It has shown its range once it has given this many independent samples.
ENOUGH_SAMPLES = 15
# A baseline of so many rows, or seconds, has shown which tags wander together.
LONG_ROWS = 5000
LONG_SECONDS = 7 * 86_400
# Its slow directions get up to this many times the deviation that they have shown.
MOST_WIDENING = 2.0


def wandering(residuals: Floats, seconds: float) -> Floats:
    """The covariance of the standing offsets that the tags may yet take on.

    Over minutes, any two slow tags seem to move together, so each is given room by itself. Over
    longer, the air and a bearing wander while their difference does not. So the slow directions
    get room, and a tag gets its own only as far as no other explains it and it has not come back.
    """
    variances = residuals.var(axis=0)
    slow = np.diag(_between(residuals, TAG_BLOCKS)) > SLOW_SHARE * (variances + 1e-12)
    widenings = np.ones(len(variances))
    widenings[slow] = list(map(_widening, residuals.T[slow]))
    if len(residuals) < LONG_ROWS and seconds < LONG_SECONDS:
        return np.diag((widenings**2 - 1) * variances)
    whole = residuals.T @ residuals / len(residuals) + 1e-6 * np.eye(len(variances))
    unexplained = 1 / np.diag(np.linalg.inv(whole))
    widenings = 1 + (widenings - 1) * _one_way(residuals) * unexplained / np.diag(whole)
    return _slow_directions(residuals, whole) + np.diag((widenings**2 - 1) * unexplained)


def _slow_directions(residuals: Floats, whole: Floats) -> Floats:
    """Room along the generalised eigenvectors of the covariance between blocks to the whole."""
    shares, directions = eigh(_between(residuals, DIRECTION_BLOCKS), whole)
    directions = directions[:, shares > SLOW_SHARE]
    widenings = np.minimum(list(map(_widening, (residuals @ directions).T)), MOST_WIDENING)
    moves = whole @ directions
    covariance: Floats = moves * (widenings**2 - 1) @ moves.T
    return covariance


def _one_way(residuals: Floats) -> Floats:
    """1 for a tag that ends as far from its start as it ever was, and 0 for one that came back."""
    means = _block_means(residuals, 2 * DIRECTION_BLOCKS)
    shares: Floats = ((means[-1] - means[0]) / (np.ptp(means, axis=0) + 1e-12)) ** 2
    return shares


def effective_samples(values: Floats) -> float:
    """`n / (2 sum(r) - 1)`, over the autocorrelations r before the first that is not positive."""
    size = 2 ** (2 * len(values)).bit_length()
    spectrum = np.fft.rfft(values - values.mean(), size)
    covariances = np.fft.irfft(spectrum * spectrum.conj(), size)[: len(values)]
    leading = covariances[np.logical_and.accumulate(covariances > 0)]
    return float(len(values) / (2 * leading.sum() / covariances[0] - 1))


def _between(residuals: Floats, count: int) -> Floats:
    means = _block_means(residuals, count)
    return means.T @ means / count


def _block_means(residuals: Floats, count: int) -> Floats:
    return np.array([block.mean(axis=0) for block in np.array_split(residuals, count)])


def _widening(signal: Floats) -> float:
    """With s effective samples, a deviation is taken to be `(15 / s)^2` times what has shown."""
    return max(1.0, (ENOUGH_SAMPLES / effective_samples(signal)) ** 2)
