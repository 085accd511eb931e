"""Tell whether a row really looks like the fault that its neighbours voted for.

The vote itself is no guide: the rows of an unseen fault get unanimous votes too.
"""

import math

import numpy as np

from nearwise.monitor.gaussian import Floats

# The log energy of a quiet tag differs between two short episodes with about this variance, and
# takes about this many rows to forget itself. A fault known from few rows is given that leeway.
QUIET_VARIANCE = 0.1
ENERGY_MEMORY = 40
# The pattern's spread is near 1 for a known fault, and is itself noisier over fewer tags.
SPREAD_LIMIT = 1.25
SPREAD_NOISE = 1.8
SEVERITY_LIMIT = 5.0
# A tag has a side when its level, as asinh z, stays this many deviations from normal.
ONE_SIDED = 3.0
CLEARLY_OFF = math.asinh(3.0)


class Profile:
    """The mean and variance of the signatures that carry one label."""

    def __init__(self, moments: Floats) -> None:
        """`moments` holds, for each column, the count, sum and sum of squares of its values."""
        self.moments = moments
        count, total, squares = moments
        known = np.where(count > 0, count, np.nan)
        mean = total / known
        variance = np.maximum(squares / known - mean**2, 0)
        variance += QUIET_VARIANCE * ENERGY_MEMORY / (count + ENERGY_MEMORY)
        levels, self._energies = np.split(mean, 2)
        level_spread, self._energy_spread = np.split(np.sqrt(variance), 2)
        one_sided = np.abs(levels) > np.maximum(ONE_SIDED * level_spread, CLEARLY_OFF)
        self._sides = np.where(one_sided, np.sign(levels), 0.0)

    @classmethod
    def of(cls, signatures: Floats, earlier: "Profile | None" = None) -> "Profile":
        present = ~np.isnan(signatures)
        values = np.where(present, signatures, 0.0)
        moments = np.stack([present.sum(axis=0), values.sum(axis=0), (values**2).sum(axis=0)])
        return cls(moments if earlier is None else earlier.moments + moments)

    def admits(self, signature: Floats) -> bool:
        """Whether the same tags disagree, in the same direction.

        A stronger or weaker case of one fault shifts all log energies alike, so the test is on the
        spread of their z-scores, and only loosely on their mean.
        """
        tags = len(self._sides)
        if (signature[:tags] * self._sides).min() < -CLEARLY_OFF:
            return False
        z = (signature[tags:] - self._energies) / self._energy_spread
        z = z[~np.isnan(z)]
        if not len(z):
            return False
        severity = float(z.sum()) / len(z)
        spread = math.sqrt(max(float(z @ z) / len(z) - severity**2, 0))
        tolerated = SPREAD_LIMIT + SPREAD_NOISE / math.sqrt(len(z))
        return spread <= tolerated and abs(severity) <= SEVERITY_LIMIT
