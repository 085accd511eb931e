"""Lab samples: which of them to believe, and how well they were foreseen."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearwise._exported import exported
from nearwise.sensor.readings import Floats

RECENT = 200
FEWEST_JUDGED = 10
UNTRAINED = 12  # A sensor's first estimates are judged only while there are no others.
AVERAGING = 0.2  # The newest lab value's weight in their running average.
FIRST = 20  # Samples that came too early for an estimate are compared with so many of the first.
# A value is doubted when its error, in deviations, passes so many median ones, and this least.
DOUBT_MEDIANS = 16
LEAST_DOUBT = 6
# Most values may be equal, as at a detection limit, so it must also pass the ninth decile so often.
DOUBT_DECILES = 3
# So many samples in a row, each so many spreads off on one side, show a shift.
RUN = 3
SHIFT_SPREADS = 2
BANDED = 80
COVERED = 0.95
UNTRIED_FACTOR = 1.5


@exported
class LabSample(NamedTuple):
    """A lab value, with what the sensor made of its moment before it came.

    Attributes:
        time: When the sample was taken, in seconds.
        value: What the lab found.
        estimate: What the sensor expected. For the first few samples it is NaN, until it can be
            made from later ones.
        deviation: How far off the sensor expected to be, before its spread is calibrated.
        foreseen: Whether that estimate rested on earlier samples alone.
    """

    time: float
    value: float
    estimate: float = math.nan
    deviation: float = math.nan
    foreseen: bool = False


@exported
class SensorErrors(NamedTuple):
    """Errors on recent lab values, each taken before the sensor had seen it.

    Attributes:
        samples: How many lab values these are. Doubted ones do not count.
        error: The root mean square of the sensor's errors.
        holding_error: The same for holding the last lab value.
        averaging_error: The same for the best mix of the last lab value, their running average and
            their mean. Where the lab is noisy, that beats holding without the help of any tag.
    """

    samples: int
    error: float
    holding_error: float
    averaging_error: float

    @classmethod
    def of(cls, values: Floats, estimates: Floats, held: Floats) -> "SensorErrors":
        """Judge the estimates of lab values in time order, beside the last that had come."""
        averages = [*accumulate(held, lambda mean, last: mean + AVERAGING * (last - mean))]
        known = np.column_stack([held, averages])
        known -= known.mean(axis=0)
        moves = values - values.mean()
        misses = moves - known @ np.linalg.lstsq(known, moves)[0]
        return cls(
            len(values),
            math.sqrt(np.mean((values - estimates) ** 2)),
            math.sqrt(np.mean((values - held) ** 2)),
            math.sqrt(misses @ misses / max(len(values) - 3, 1)),  # Three numbers were fitted.
        )

    @property
    def better(self) -> bool:
        """Whether the sensor's error is smaller than both others by a tenth or more."""
        return self.error < 0.9 * min(self.holding_error, self.averaging_error)


def believed(samples: Sequence[LabSample]) -> NDArray[np.bool_]:
    """Tell which samples, in time order, are not mistyped.

    A mistyped value is far from its estimate, and alone. When the sample before or after it is
    nearly as far off on the same side, the plant has changed.
    """
    _, values, estimates, deviations, _ = np.array(samples, float).T
    offsets = values - np.median(values[:FIRST])
    scatter = np.median(np.abs(offsets[:FIRST])) or np.abs(offsets).mean() or 1.0
    scatter /= 2  # It holds all that the tags explain, which a deviation does not.
    errors = np.where(np.isnan(estimates), offsets / scatter, (values - estimates) / deviations)
    sizes = np.abs(errors)
    decile = np.quantile(sizes, 0.9, method="lower")
    far = sizes > max(DOUBT_MEDIANS * np.median(sizes), DOUBT_DECILES * decile, LEAST_DOUBT)
    agreeing = (errors[1:] * errors[:-1] > 0) & (
        4 * np.minimum(sizes[1:], sizes[:-1]) > np.maximum(sizes[1:], sizes[:-1])
    )
    flags: NDArray[np.bool_] = ~far | np.r_[False, agreeing] | np.r_[agreeing, False]
    return flags


def has_shifted(samples: Sequence[LabSample], factor: float) -> bool:
    """Whether the newest samples all lie beyond their bands, on one side."""
    errors = np.array([(s.value - s.estimate) / s.deviation for s in samples[-RUN:]])
    return bool((errors * np.sign(errors[0]) > SHIFT_SPREADS * factor).all())


def recent_errors(samples: Sequence[LabSample]) -> SensorErrors | None:
    """Judge believed samples in time order, if enough of them were foreseen."""
    lines = [(s.value, s.estimate, before.value) for before, s in pairwise(samples) if s.foreseen]
    if len(lines) < FEWEST_JUDGED:
        return None
    return SensorErrors.of(*_judged(lines, RECENT).T)


def spread_factor(samples: Sequence[LabSample]) -> float:
    """By how much to widen deviations, for two of them to have covered 95% of recent errors."""
    errors = [abs(s.value - s.estimate) / s.deviation for s in samples if s.foreseen]
    if len(errors) < FEWEST_JUDGED:
        return UNTRIED_FACTOR
    return float(np.quantile(_judged(errors, BANDED), COVERED, method="weibull")) / 2


def _judged(lines: Sequence[object], most: int) -> Floats:
    return np.array(lines[min(UNTRAINED, len(lines) - FEWEST_JUDGED) :][-most:])
