"""Estimates from stored samples, under a fixed likeness."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, cholesky, lapack, solve_triangular

from nearwise.sensor.likeness import CURVE, REACH, TREND, Likeness, Terms, decay
from nearwise.sensor.readings import WINDOWS, Floats

# A window so many deviations from a tag's mean holds an error code, and counts as missing.
WILD = 25
# Variation this small beside a tag's size is rounding, not a signal.
ROUNDING = 1e-12
SINGLE_PRECISION = 1e-6
FEW_MOMENTS = 16  # For more, it pays to unpack the factor.
EXPLAINED = 100  # The newest samples, on which the tags' parts are measured.


class Units(NamedTuple):
    """The origins and scales that standardise samples. The arrays have an entry for each tag.

    A tag whose mean is NaN plays no part: it had not moved, or it only repeats the lab's values.
    """

    means: Floats
    scales: Floats
    value_mean: float
    value_scale: float
    interval: float

    @classmethod
    def of(cls, windows: Floats, times: Floats, values: Floats) -> "Units":
        means, scales = np.array([_mean_and_scale(tag) for tag in windows[:, :, 0].T]).T
        means[_repeats_the_lab(windows, values)] = np.nan
        value_scale = max(values.std(), ROUNDING * abs(values.mean())) or ROUNDING
        return cls(
            means.copy(),
            scales.copy(),
            float(values.mean()),
            float(value_scale),
            float(np.median(np.diff(times))),
        )

    @property
    def flat(self) -> bool:
        """Whether the lab values were all equal, so that their scale is not known."""
        return self.value_scale <= ROUNDING * (abs(self.value_mean) or 1.0)

    @property
    def used(self) -> NDArray[np.intp]:
        """The places of the tags that play a part."""
        return np.flatnonzero(~np.isnan(self.means))

    def standardised(self, windows: Floats) -> Floats:
        """Return one line for each moment, with NaN for what is missing or wild."""
        used = self.used
        offsets = windows[:, used] - self.means[used, None]
        scales = self.scales[used, None]
        tame = np.where(np.abs(offsets) <= WILD * scales, offsets, np.nan)
        return (tame / scales).reshape(len(windows), len(used) * WINDOWS)


class Posterior(NamedTuple):
    """Estimates, in the lab's units, and each moment's squared distance from each sample.

    `least_spreads` is what stale readings leave open. The lab's errors need not show that, since
    its samples may be taken just when a slow tag is read.
    """

    values: Floats
    deviations: Floats
    least_spreads: Floats
    squared_distances: Floats


class KernelRegression:
    """A Gaussian process's posterior (Rasmussen and Williams 2006, algorithm 2.1).

    It keeps the Cholesky factor L of the samples' covariance, packed by rows, so that one more
    sample only appends a row.
    """

    def __init__(self, likeness: Likeness, units: Units, windows: Floats, times: Floats) -> None:
        self.likeness = likeness
        self.units = units
        self.factored = len(times)  # The later samples were appended.
        self.times = times
        self._points, noises = likeness.weigh(units.standardised(windows))
        covariance = self._terms(self._points, times).total() + np.diag(noises)
        self._factor: Floats = cholesky(covariance, lower=True)[np.tril_indices(len(times))]
        self._whitened_values = np.zeros(len(times))
        self._effects: Floats | None = None

    @property
    def nbytes(self) -> int:
        return self._points.nbytes + self._factor.nbytes

    def append(self, windows: Floats, time: float) -> None:
        """Take one more sample's moment. `set_values` must follow."""
        point, noises = self.likeness.weigh(self.units.standardised(windows[None]))
        rows, variances = self._conditioned(point, self._terms(point, np.array([time])))
        self._factor = np.concatenate([self._factor, rows[0], np.sqrt(variances + noises)])
        self._points = np.concatenate([self._points, point])
        self.times = np.append(self.times, time)

    def set_values(self, values: Floats) -> None:
        units = self.units
        self._whitened_values = self._solve((values - units.value_mean) / units.value_scale)
        self._effects = None

    def estimate(self, windows: Floats, doubts: Floats, times: Floats) -> Posterior:
        """Estimate some moments. A missing tag is held in its windows, but counts as unknown."""
        units = self.units
        points, noises = self.likeness.weigh(units.standardised(windows))
        terms = self._terms(points, times)
        rows, variances = self._conditioned(points, terms)
        doubts = doubts[:, units.used] / units.scales[units.used] ** 2
        missing = np.isinf(doubts)
        held = missing.repeat(WINDOWS, axis=1) & (points != 0)
        variances += noises + held @ self.likeness.shares
        doubts = np.where(missing, 0, np.minimum(doubts, 1))
        stale = doubts @ self.effects() if doubts.any() else np.zeros(len(times))
        return Posterior(
            units.value_mean + units.value_scale * (rows @ self._whitened_values),
            units.value_scale * np.sqrt(variances),
            units.value_scale * np.sqrt(stale),
            terms.squared_distances,
        )

    def slopes(self) -> Floats:
        """The estimate's slope on each standardised window, by recent sample, tag and window."""
        points = self._points
        recent = points[-EXPLAINED:]
        coefficients = self._coefficients()
        pulls = self._terms(recent, self.times[-EXPLAINED:]).curve * coefficients
        trend, reach = self.likeness.scalars[[TREND, REACH]] ** 2
        slopes: Floats = reach * (pulls @ points - pulls.sum(axis=1)[:, None] * recent)
        slopes += trend * coefficients @ points
        slopes *= self.likeness.weights
        return slopes.reshape(len(recent), len(self.units.used), WINDOWS)

    def effects(self) -> Floats:
        """For each tag, the variance of what holding it at its mean does to recent estimates."""
        if self._effects is None:
            self._effects = self._measure_effects()
        return self._effects

    def _measure_effects(self) -> Floats:
        recent = self._points[-EXPLAINED:]
        whole = self._terms(recent, self.times[-EXPLAINED:])
        coefficients = self._coefficients()
        trend, reach, curve = self.likeness.scalars[[TREND, REACH, CURVE]] ** 2
        variances = []
        for start in range(0, recent.shape[1], WINDOWS):
            own = recent[:, start : start + WINDOWS]
            products = own @ self._points[:, start : start + WINDOWS].T
            moves = 2 * products - np.sum(own**2, axis=1, keepdims=True)
            held = curve * decay((whole.squared_distances + reach * moves) / 2)
            variances.append(np.var((trend * products + whole.curve - held) @ coefficients))
        return np.array(variances)

    def _coefficients(self) -> Floats:
        """`K^-1 y`."""
        solved: Floats = blas.dtpsv(len(self.times), self._factor, self._whitened_values)
        return solved

    def _terms(self, points: Floats, times: Floats) -> Terms:
        interval = self.units.interval
        return self.likeness.terms(points, times / interval, self._points, self.times / interval)

    def _conditioned(self, points: Floats, terms: Terms) -> tuple[Floats, Floats]:
        """For each moment `v = L^-1 k`, and the variance that samples leave, `k(a, a) - v'v`."""
        if len(points) <= FEW_MOMENTS:
            rows = np.array([self._solve(line) for line in terms.total()])
        else:
            upper = lapack.dtpttr(len(self.times), self._factor)[0]
            rows = solve_triangular(upper, terms.total().T, trans="T", check_finite=False).T
        return rows, np.maximum(self.likeness.variances(points) - np.sum(rows**2, axis=1), 0)

    def _solve(self, vector: Floats) -> Floats:
        """`L^-1 v`. BLAS reads the rows of L as the columns of its transpose."""
        solved: Floats = blas.dtpsv(len(vector), self._factor, vector, trans=1)
        return solved


def _repeats_the_lab(windows: Floats, values: Floats) -> NDArray[np.bool_]:
    """Tell which tags stand still before most samples, and have their values at their times.

    A historian files a lab value under its sample's time, but no live reading has it by then.
    """
    equal = np.isclose(windows[:, :, 0], values[:, None], rtol=SINGLE_PRECISION, atol=0)
    still = windows[:, :, 1] == windows[:, :, 2]
    found: NDArray[np.bool_] = (equal & still).mean(axis=0) > 0.5
    return found


def _mean_and_scale(readings: Floats) -> tuple[float, float]:
    """Error codes are left out."""
    readings = readings[~np.isnan(readings)]
    if len(readings):
        low, middle, high = np.quantile(readings, [0.1, 0.5, 0.9], method="nearest")
        if high > low:
            readings = readings[np.abs(readings - middle) <= WILD * (high - low)]
        if readings.std() > ROUNDING * abs(middle):
            return float(readings.mean()), float(readings.std())
    return np.nan, 1.0
