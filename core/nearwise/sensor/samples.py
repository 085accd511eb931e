"""Lab samples: which of them to believe, and how well they were foreseen."""

import math
from collections.abc import Mapping, Sequence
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
# After equal values a deviation is too small, so the same goes for the error in the lab's units.
DOUBT_MISSES = 2
# So many such values in a row are believed. It takes more if they are off by so many times the
# range of all the others, as when a decimal point has slipped.
CONFIRMING = 3
CONFIRMING_WILD = 6
WILD_RANGES = 2
# A value that was wrong by so many deviations has spoilt what was learned after it.
MISLEADING = 4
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

    A mistyped value is far from its estimate, and has little company. When enough samples in a row
    are about as far off on one side, the plant has changed.
    """
    values, estimates, deviations = _expectations(samples)
    errors = (values - estimates) / deviations
    sizes = np.abs(errors)
    misses = np.abs(values - estimates)
    telling = _telling(values)
    usual = max(DOUBT_MEDIANS * np.median(sizes), DOUBT_DECILES * _decile(sizes[telling]))
    far = (sizes > max(usual, LEAST_DOUBT)) & (misses > DOUBT_MISSES * _decile(misses[telling]))
    wild = misses > WILD_RANGES * np.ptp(values[~far])
    needed = np.where(wild, CONFIRMING_WILD, CONFIRMING)
    flags: NDArray[np.bool_] = ~far | (_run_lengths(errors, far) >= needed)
    return flags


def is_large_correction(samples: Sequence[LabSample], values: Mapping[float, float]) -> bool:
    """Whether new values, by their times, are together far from the samples' own."""
    old, _, deviations = _expectations(samples)
    new = np.array([values.get(sample.time, sample.value) for sample in samples])
    return math.hypot(*(new - old) / deviations) > MISLEADING


def is_large_removal(samples: Sequence[LabSample], times: set[float]) -> bool:
    """Whether a sample of these times was far from its estimate, or the one after it was.

    Values that are wrong from the start, or ever more so, show only when a right one follows.
    """
    values, estimates, deviations = _expectations(samples)
    far = np.abs(values - estimates) > MISLEADING * deviations
    removed = np.array([sample.time in times for sample in samples])
    return bool(far[removed].any() or far[1:][removed[:-1]].any())


def has_misled(samples: Sequence[LabSample], times: set[float]) -> bool:
    """Whether an estimate soon after one of some times missed by the believed samples' range.

    A value that is doubted now may have been believed when that estimate was made.
    """
    span = np.ptp([sample.value for sample in samples])
    foreseen = [sample for sample in samples if sample.foreseen]
    places = np.searchsorted([sample.time for sample in foreseen], list(times), side="right")
    following = (sample for place in places for sample in foreseen[place : place + RUN])
    return any(abs(sample.value - sample.estimate) > span for sample in following)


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


def _telling(values: Floats) -> NDArray[np.bool_]:
    """The values that show how large errors get: not those at a limit, if enough others do."""
    others: NDArray[np.bool_] = values != np.median(values)
    return others if CONFIRMING_WILD <= others.sum() < len(values) / 2 else np.ones_like(others)


def _decile(sizes: Floats) -> float:
    """The ninth. Among few it gives way to a lower rank, lest mistyped values set it."""
    count = len(sizes)
    rank = min(9 * (count - 1) // 10, max(count - CONFIRMING_WILD, (count - 1) // 2))
    return float(np.partition(sizes, rank)[rank])


def _run_lengths(errors: Floats, far: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Each error's run has its neighbours on the same side that are far too, or nearly as far."""
    sizes = np.abs(errors)
    alike = 4 * np.minimum(sizes[1:], sizes[:-1]) > np.maximum(sizes[1:], sizes[:-1])
    agreeing = (errors[1:] * errors[:-1] > 0) & (alike | (far[1:] & far[:-1]))
    runs = np.cumsum(np.r_[False, ~agreeing])
    lengths: NDArray[np.intp] = np.bincount(runs)[runs]
    return lengths


def _expectations(samples: Sequence[LabSample]) -> tuple[Floats, Floats, Floats]:
    """Values, estimates and deviations. A sample with no estimate gets the first ones' median."""
    _, values, estimates, deviations, _ = np.array(samples, float).T
    median = np.median(values[:FIRST])
    offsets = np.abs(values - median)
    scatter = np.median(offsets[:FIRST]) or offsets.mean() or 1.0
    scatter /= 2  # It holds all that the tags explain, which a deviation does not.
    early = np.isnan(estimates)
    return values, np.where(early, median, estimates), np.where(early, scatter, deviations)


def _judged(lines: Sequence[object], most: int) -> Floats:
    return np.array(lines[min(UNTRAINED, len(lines) - FEWEST_JUDGED) :][-most:])
