"""Fit a Gaussian to each mode, and set the limit from windows that the fit has not seen.

In-sample and chi-square limits are far too low on plant data, whose rows are not independent.
"""

import math
from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from nearwise._kernels.jit import kernel
from nearwise.monitor.baseline.gaussian import Gaussian, windows_at
from nearwise.monitor.settings import MonitorSettings
from nearwise.monitor.terms import Flags, Floats, Integers

FOLDS = 10
MARGIN = 10  # Rows on either side of a fold are withheld with it, being so like it.
FEWEST_WINDOWS = 10
CHUNK_ROWS = 4096
# A distance counts for at most this many limits, so that an alarm clears soon after its cause.
CAP = 2.0
CAP_ROUNDS = 8
# An excursion's smoothed distance is over this many upper quartiles, and among the highest 12%.
# At its peak it is so many times what plain noise reaches.
EXCURSION_QUARTILES = 4
EXCURSION_SHARE = 0.12
EXCURSION_PEAK = 4
EXCURSION_ROUNDS = 3
EXCURSION_SMOOTHING = 0.7
# Modes that never recur raise the limit by this factor at most.
NEW_MODE_ALLOWANCE = 5


class FittedModes(NamedTuple):
    """The Gaussians by mode, the limit, a typical distance, and the windows that they rest on."""

    gaussians: dict[int, Gaussian]
    limit: float
    typical: float
    kept: Flags


class Moments(NamedTuple):
    count: int  # type: ignore[assignment]
    total: Floats
    scatter: Floats


class Windows:
    """A baseline's windows with their modes. Only a chunk of them is formed at a time.

    `extra` is added to every covariance: a ridge, and the offsets of drifting tags.
    """

    def __init__(
        self, rows: Floats, ends: Integers, lags: int, modes: Integers, extra: Floats
    ) -> None:
        self._rows, self._ends, self._lags, self._extra = rows, ends, lags, extra
        self.modes = modes[ends]

    def moments(self, chosen: Flags) -> dict[int, Moments]:
        found = {}
        for mode in np.unique(self.modes[chosen]).tolist():
            members = chosen & (self.modes == mode)
            total, scatter = np.zeros(len(self._extra)), np.zeros_like(self._extra)
            for chunk in self._chunks(members):
                total += chunk.sum(axis=0)
                scatter += chunk.T @ chunk
            found[mode] = Moments(int(members.sum()), total, scatter)
        return found

    def estimates(self, moments: dict[int, Moments]) -> Iterator[tuple[int, Floats, Floats]]:
        """Each mode with its centre and covariance, which a mode of few rows takes from all."""
        scatters = {
            mode: scatter - np.outer(total, total) / count
            for mode, (count, total, scatter) in moments.items()
            if count >= FEWEST_WINDOWS
        }
        pooled = sum(scatters.values()) / sum(moments[mode].count for mode in scatters)
        prior = len(self._extra)
        for mode, scatter in scatters.items():
            count, total, _ = moments[mode]
            yield mode, total / count, (scatter + prior * pooled) / (count + prior) + self._extra

    def held_out(self, folds: Integers, kept: Flags) -> Floats:
        """Each window's least distance from the modes, as fitted without its fold."""
        everything, distances = self.moments(kept), np.empty(len(folds))
        for fold in np.unique(folds):
            inside, others = folds == fold, dict(everything)
            withheld = kept & _with_margins(inside)
            if 2 * withheld.sum() > kept.sum():  # Modes alternate so fast that margins cover all.
                withheld = kept & inside
            for mode, part in self.moments(withheld).items():
                others[mode] = Moments(*map(np.subtract, everything[mode], part))  # type: ignore[arg-type]
            fits = [(center, np.linalg.cholesky(c)) for _, center, c in self.estimates(others)]
            distances[inside] = np.concatenate(
                [
                    np.min([_distances(chunk, *fit) for fit in fits], axis=0)
                    for chunk in self._chunks(inside)
                ]
            )
        return distances

    def _chunks(self, chosen: Flags) -> Iterator[Floats]:
        ends = self._ends[chosen]
        for start in range(0, len(ends), CHUNK_ROWS):
            yield windows_at(self._rows, ends[start : start + CHUNK_ROWS], self._lags)


def calibrate(windows: Windows, columns: int, settings: MonitorSettings) -> FittedModes:
    """Fit without excursions, and find the limit. So many `columns` of a window move."""
    modes = windows.modes
    by_time = np.arange(len(modes)) * FOLDS // len(modes)
    by_mode = np.empty_like(by_time)
    for mode, count in zip(*np.unique(modes, return_counts=True), strict=True):
        by_mode[modes == mode] = np.arange(count) * FOLDS // count

    kept = np.ones(len(modes), bool)
    distances = windows.held_out(by_mode, kept)
    for _ in range(EXCURSION_ROUNDS):
        if np.array_equal(usual := _usual(distances, columns), kept):
            break
        kept, distances = usual, windows.held_out(by_mode, usual)

    floor = _chi_square_limit(columns, settings.false_alarm_rate, settings.smoothing)
    limit = max(limit_for(distances[kept], settings), floor)
    if modes.any():
        # A plant that kept finding new modes in its baseline will go on doing so.
        unforeseen = windows.held_out(by_time, kept)[kept]
        with_new_modes = limit_for(unforeseen[_usual(unforeseen, columns)], settings)
        limit *= min(math.sqrt(max(with_new_modes / limit, 1)), NEW_MODE_ALLOWANCE)
    estimates = windows.estimates(windows.moments(kept))
    gaussians = {mode: Gaussian.from_moments(*moments) for mode, *moments in estimates}
    return FittedModes(gaussians, limit, float(np.median(distances[kept])), kept)


def limit_for(distances: Floats, settings: MonitorSettings) -> float:
    """The level that the smoothed distances pass at the false-alarm rate.

    Live distances are capped at a multiple of the limit, so the limit is a fixed point. It is
    approached from above, and keeps one spike in the baseline from blinding the monitor.
    """
    start, limit = float(np.median(distances)), math.inf
    for _ in range(CAP_ROUNDS):
        scores = _smoothed(np.minimum(distances, CAP * limit), settings.smoothing, start)
        limit = float(np.quantile(scores, 1 - settings.false_alarm_rate))
    return limit


def _chi_square_limit(columns: int, rate: float, smoothing: float) -> float:
    """About the limit for Gaussian noise. Smooth or drifting tags would otherwise set it lower."""
    deviations = NormalDist().inv_cdf(1 - rate)
    damping = (1 - smoothing) / (1 + smoothing)
    return columns + deviations * math.sqrt(3 * columns * damping)


def _usual(distances: Floats, columns: int) -> Flags:
    scores = _smoothed(distances, EXCURSION_SMOOTHING, float(np.median(distances)))
    quartile, highest = np.quantile(scores, [0.75, 1 - EXCURSION_SHARE])
    noise = _chi_square_limit(columns, 0.01, EXCURSION_SMOOTHING)
    threshold = max(EXCURSION_QUARTILES * quartile, highest, noise)
    peaks = scores > max(threshold, EXCURSION_PEAK * noise)
    high = scores > threshold
    runs = np.cumsum(~high)
    # The smoothing echoes a spike for long after it, but those rows are normal.
    return ~(high & np.isin(runs, runs[peaks]) & _with_margins(distances > threshold))


def _with_margins(chosen: Flags) -> Flags:
    return np.convolve(chosen, np.ones(2 * MARGIN + 1))[MARGIN:-MARGIN] > 0


def _smoothed(distances: Floats, smoothing: float, start: float) -> Floats:
    scores = distances.copy()
    _smooth(scores, smoothing, start)
    return scores


@kernel
def _smooth(values: Floats, smoothing: float, score: float) -> None:
    for row in range(len(values)):
        score = values[row] = smoothing * score + (1 - smoothing) * values[row]


def _distances(windows: Floats, center: Floats, factor: np.ndarray) -> Floats:
    whitened = solve_triangular(factor, (windows - center).T, lower=True, check_finite=False)
    distances: Floats = np.square(whitened).sum(axis=0)
    return distances
