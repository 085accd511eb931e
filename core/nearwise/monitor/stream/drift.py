"""What parts a sudden change from a slow one: each tag's offset from its usual level.

The slow offset follows the rows only while they are normal with it or without it, so it never
swallows a step. The fast one always follows, and so shows a new event on top of an old one.
Distances are in limits here, and offsets are standardised.
"""

import numpy as np

from nearwise._kernels import simd
from nearwise._kernels.jit import inline_kernel, kernel
from nearwise.monitor.baseline.calibration import CAP
from nearwise.monitor.baseline.locator import Locator, fold
from nearwise.monitor.baseline.model import NormalModel
from nearwise.monitor.terms import Floats

# The offsets average over these shares of the baseline's rows, and over at least so many.
SLOW_SHARE, FEWEST_SLOW_ROWS = 0.1, 50
FAST_SHARE, FEWEST_FAST_ROWS = 0.01, 5
# A row that is normal only without the slow offset shows a repair. The offset then goes this fast.
REPAIR_RATE = 0.1
# One row adds to the evidence of a sudden change at most as a distance of this many limits.
EVIDENCE_CAP = 4.0
SLOW, FAST, PULL, FAST_PULL = range(4)
SUDDEN, EVIDENCE, AVERAGE, SIZE = range(4)


class Offsets:
    """Follows the rows that a locator measures.

    Attributes:
        rows: About how many rows the slow offset averages over.
        typical: A normal row's distance.
        lines: The slow and the fast offsets, padded. Then each tag's pull in the last row, which is
            half the distance's slope along its shift, and that of the fast offset alone.
        both, slow: Views of the two, and of the first.
        levels: What carries over of `sudden`, `evidence`, `average` and `size`.
        sudden: The smoothed lesser of the distances with and without the slow offset.
        evidence: The sum of that distance's excess over the limit, since the sum was last 0.
        average: The slow average of the capped distance, over the rows that the offset followed.
        fresh: The least of the last row's distances, with either offset or with none.
        size: The distance of the slow offset alone.
    """

    def __init__(self, model: NormalModel, smoothing: float) -> None:
        self.rows = max(SLOW_SHARE * model.rows, FEWEST_SLOW_ROWS)
        fast_rows = max(FAST_SHARE * model.rows, FEWEST_FAST_ROWS)
        self._smoothing = smoothing
        self._slow_rate, self._fast_rate = 1 / self.rows, 1 / fast_rows
        self._limit = model.limit
        self.typical = model.typical / model.limit
        self.lines = simd.zeros(FAST_PULL + 1, len(model.watched), float)
        self.both = self.lines[:PULL, : len(model.watched)]
        self.slow = self.both[SLOW]
        self.levels = np.zeros(4)
        self.sudden = self.evidence = self.average = self.fresh = self.size = 0.0
        self.reset()

    def reset(self) -> None:
        self.lines[:] = self.levels[SIZE] = 0
        self.levels[AVERAGE] = self.typical
        self.restart()

    def restart(self) -> None:
        """Forget any sudden change. A season outlasts a gap, so the offsets stay."""
        self.levels[SUDDEN] = self.typical
        self.levels[EVIDENCE] = 0

    def seed(self, offsets: Floats, folded: Floats) -> None:
        self.both[:] = offsets
        size = float(offsets @ folded[:, : len(offsets)] @ offsets) / self._limit
        self.levels[SIZE] = size
        self.levels[AVERAGE] = min(self.typical + size, CAP)

    def rebase(self, moves: Floats) -> None:
        """Measure from usual levels that have moved by so much."""
        self.both -= moves
        self.levels[AVERAGE] = self.typical

    def follow(self, locator: Locator, least: float, leeway: float, held: bool) -> None:
        """Take the row that was just measured, and its `least` distance from any region.

        The slow offset is `held` during a sudden alarm.
        """
        marginal = locator.marginal
        self.sudden, self.evidence, self.average, self.fresh, self.size = _follow(
            least / self._limit,
            locator.distance,
            locator.centered,
            locator.gradient,
            marginal.folded,
            marginal.newest,
            held,
            self._limit * leeway,
            self._smoothing,
            self._slow_rate,
            self._fast_rate,
            self.lines,
            self.levels,
        )


@inline_kernel
def _squares(slow: Floats, fast: Floats, folded: Floats, pushed: Floats) -> tuple[float, float]:
    """`o'Qo` for both offsets, in one pass over Q. `pushed` gets the fast one's `Qo`."""
    slows = fasts = simd.repeat(0.0, folded)
    for chunk in range(len(slow) // simd.WIDTH):
        at = chunk * simd.WIDTH
        a = b = simd.repeat(0.0, folded)
        for tag in range(len(folded)):
            part = simd.load(folded[tag], at)
            a = simd.multiply_add(simd.repeat(slow[tag], folded), part, a)
            b = simd.multiply_add(simd.repeat(fast[tag], folded), part, b)
        simd.store(pushed, at, b)
        slows = simd.multiply_add(a, simd.load(slow, at), slows)
        fasts = simd.multiply_add(b, simd.load(fast, at), fasts)
    return simd.add_up(slows), simd.add_up(fasts)


@kernel
def _follow(
    least: float,
    distance: float,
    centered: Floats,
    gradient: Floats,
    folded: Floats,
    present: Floats,
    held: bool,
    limit: float,
    kept: float,
    slow_rate: float,
    fast_rate: float,
    lines: Floats,
    levels: Floats,
) -> tuple[float, float, float, float, float]:
    """Less an offset o, a distance d is `d - 2 o'G + o'Qo`: G and Q are summed over the lags."""
    tags = len(folded)
    slow, fast, pull = lines[SLOW], lines[FAST], lines[PULL]
    fold(gradient, pull[:tags])
    slow_square, fast_square = _squares(slow, fast, folded, lines[FAST_PULL])
    size = levels[SIZE] = slow_square / limit
    raw = distance / limit
    less_slow = raw - 2 * simd.dot(slow, pull) / limit + size
    step = max(min(least, less_slow), 0.0)
    less_fast = raw + (fast_square - 2 * simd.dot(fast, pull)) / limit

    sudden = levels[SUDDEN] = kept * levels[SUDDEN] + (1 - kept) * min(step, CAP)
    evidence = levels[EVIDENCE] = max(levels[EVIDENCE] + min(step, EVIDENCE_CAP) - 1, 0.0)
    if held or sudden > 1 or evidence > 0:
        slow_rate = 0.0
    elif least < 1 < less_slow:
        slow_rate = REPAIR_RATE
    levels[AVERAGE] += slow_rate * (min(least, CAP) - levels[AVERAGE])
    for tag in range(tags):
        slow[tag] += present[tag] * slow_rate * (centered[tag] - slow[tag])
        fast[tag] += present[tag] * fast_rate * (centered[tag] - fast[tag])
    return sudden, evidence, levels[AVERAGE], max(min(step, less_fast), 0.0), size
