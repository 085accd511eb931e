"""Which tags disagree with the others in a stretch, by the relations of ordinary stretches.

Two faults can move the same tags by as much, and differ only in which relation they break.
"""

from collections.abc import Sequence

import numpy as np

from nearwise.monitor.terms import Floats

RIDGE = 1e-3
LEAN_WEIGHT = 0.5


class Relations:
    """Each tag's linear regression on the others, within stretches that are mostly ordinary.

    Args:
        stretches: Tables with a column for each tag, and NaN where one has no value.
    """

    def __init__(self, stretches: Sequence[Floats]) -> None:
        means = [np.nanmean(rows, axis=0) for rows in stretches]
        self._usual = np.nan_to_num(np.nanmedian(means, axis=0))
        scale = _spread(stretches)
        covariance = np.zeros((len(scale), len(scale)))
        for rows, mean in zip(stretches, means, strict=True):
            moves = np.nan_to_num((rows - mean) / scale)
            # Each stretch counts the same, so that the few wild ones do not set the relations.
            covariance += moves.T @ moves / max(np.sum(moves**2), 1e-9)
        ridge = RIDGE * covariance.diagonal() + 1e-6 * len(stretches) / len(scale)
        self._weights = np.linalg.inv(covariance + np.diag(ridge)) / scale[:, None]
        residuals = [self._residuals(rows) for rows in stretches]
        self._bias = np.nanmedian([np.nanmean(each, axis=0) for each in residuals], axis=0)
        self._noise = _spread(residuals)

    def pattern(self, rows: Floats) -> Floats:
        """For each tag, how loud its residual is, and that times which way it leans.

        Both are 0 for a tag that is as ever, and NaN for one with no value.
        """
        surprises = (self._residuals(rows) - self._bias) / self._noise
        energy = np.nanmean(surprises**2, axis=0)
        lean = np.nanmean(surprises, axis=0) / np.sqrt(energy + 0.01)
        loudness = np.log((1 + energy) / 2)
        return np.array([loudness, LEAN_WEIGHT * lean * np.maximum(loudness, 0)])

    def _residuals(self, rows: Floats) -> Floats:
        """A hole has no residual, and gives the other tags its own tag's mean."""
        moves = rows - self._usual
        holes = np.isnan(moves)
        filled = np.where(holes, np.nan_to_num(np.nanmean(moves, axis=0)), moves)
        return np.where(holes, np.nan, filled @ self._weights)


def disagreement(asked: Floats, other: Floats, relevance: Floats) -> float:
    """0 for equal patterns, and about 1 for loud ones that share no tag."""
    gaps = relevance * (asked - other) ** 2
    sizes = relevance * (asked**2 + other**2)
    return float(np.nansum(gaps) / (np.nansum(sizes) + 1))


def _spread(stretches: Sequence[Floats]) -> Floats:
    """Each column's usual deviation within a stretch, or over all if it mostly stands still."""
    within = np.nanmedian([np.nanstd(rows, axis=0) for rows in stretches], axis=0)
    overall = np.nanstd(np.concatenate(stretches), axis=0)
    spread = np.where(within > 1e-6 * overall, within, overall)
    return np.where(spread > 0, spread, 1.0)
