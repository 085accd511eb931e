"""Tell whether a row really looks like the fault that its neighbours voted for.

The vote itself is no guide: the rows of an unseen fault get unanimous votes too.
"""

import math

import numpy as np

from nearwise._kernels.jit import allocating_kernel
from nearwise.monitor.gaussian import Flags, Floats

# No two cases of a fault are alike, so a log energy always has this much variance.
CASE_VARIANCE = 0.03
# The log energy of a quiet tag differs between two short episodes with about this variance, and
# takes about this many rows to forget itself. A fault known from few rows is given that leeway.
QUIET_VARIANCE = 0.1
ENERGY_MEMORY = 40
# Normal z-scores lie 0.8 from their middle on average, and less surely so over fewer tags.
USUAL_MISFIT = 0.8
MISFIT_NOISE = 1.5
# An average over hundreds of tags would hide the one that has no part in the fault.
STRANGER_LIMIT = 6.0
# A tag has a side when its lean stays this many deviations from zero.
ONE_SIDED = 2.0
LEAN_VARIANCE = 0.01


class Profile:
    """The mean and variance of the signatures that carry one label."""

    def __init__(self, moments: Floats) -> None:
        """`moments` holds, for each column, the count, sum and sum of squares of its values."""
        self.moments = moments
        count, total, squares = moments
        known = np.where(count > 0, count, np.nan)
        mean = total / known
        leans, self._energies = np.split(mean, 2)
        lean_variance, variance = np.split(np.maximum(squares / known - mean**2, 0), 2)
        leeway = QUIET_VARIANCE * ENERGY_MEMORY / (count[len(leans) :] + ENERGY_MEMORY)
        self._deviations = np.sqrt(variance + CASE_VARIANCE + leeway)
        self._strangers = self._energies < np.nan_to_num(self._energies).max() / 2
        one_sided = np.abs(leans) > ONE_SIDED * np.sqrt(lean_variance + LEAN_VARIANCE)
        sides = np.where(one_sided, leans, 0.0)
        self._direction = sides / (sides @ sides or 1)

    @classmethod
    def of(cls, signatures: Floats, earlier: "Profile | None" = None) -> "Profile":
        present = ~np.isnan(signatures)
        values = np.where(present, signatures, 0.0)
        moments = np.stack([present.sum(axis=0), values.sum(axis=0), (values**2).sum(axis=0)])
        return cls(moments if earlier is None else earlier.moments + moments)

    def admits(self, energies: Floats) -> bool:
        """Whether the same tags disagree with the rest, in about the same proportions."""
        return _fits(energies, self._energies, self._deviations, self._strangers)

    def agreement(self, leans: Floats) -> float:
        """Near 1 if tags lean as they did, near -1 if the other way, and 0 if none did."""
        return float(self._direction.dot(leans))


@allocating_kernel
def _fits(energies: Floats, means: Floats, deviations: Floats, strangers: Flags) -> bool:
    """A stronger or weaker case shifts all z-scores, so each is taken from their median."""
    known, count, strangest = np.empty(len(means)), 0, -math.inf
    for tag in range(len(means)):
        z = (energies[tag] - means[tag]) / deviations[tag]
        if not math.isnan(z):
            known[count], count = z, count + 1
            strangest = max(strangest, z) if strangers[tag] else strangest
    if not count:
        return False
    middle, misfit = float(np.median(known[:count])), 0.0
    for z in known[:count]:
        misfit += abs(z - middle) / count
    usual = misfit <= USUAL_MISFIT + MISFIT_NOISE / math.sqrt(count)
    return usual and strangest <= max(middle, 0.0) + STRANGER_LIMIT
