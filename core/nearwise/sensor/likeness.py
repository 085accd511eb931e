"""How alike two moments of a plant are, and how that is learned from lab values.

Lab values are taken for a Gaussian process (Rasmussen and Williams 2006) with the covariance

    k(a, b) = 1 + trend^2 z_a'z_b + curve^2 exp(-reach^2 |z_a - z_b|^2 / 2)
              + bias^2 exp(-|t_a - t_b| / memory) + (noise^2 + unknown_a) [a = b]

where z is a moment's standardised windows, each times its weight. The weights are a learned
diagonal metric. They are large for the tags and the delays that matter. A missing window counts
as 0 in z, and `unknown` is the missing windows' share of the squared weights.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from nearwise.sensor.readings import WINDOWS, Floats

# The logarithms of the scalars come first among the parameters. These are their likeliest values,
# for standardised lab values and times in lab intervals. They may differ by a factor of about e^2.
SCALARS = TREND, REACH, CURVE, BIAS, MEMORY, NOISE = range(6)
LIKELIEST = np.array([0.0, 0.0, 0.0, -1.0, 2.0, -1.0])
LATITUDE = 2.0
LEAST_NOISE = 1e-4  # Keeps the covariance far from singular.
# No parameter strays further, which keeps every exponential finite.
FARTHEST = 4.0
STEPS = 30

# Neighbouring delays matter alike, and delays of thousands of rows seldom matter at all.
_places = np.arange(WINDOWS)
SMOOTHING = np.exp(-((_places[:, None] - _places) ** 2) / 2)
SMOOTHING /= np.linalg.norm(SMOOTHING, axis=1, keepdims=True)
FADING = -0.1 * np.maximum(_places - WINDOWS // 2, 0)


class Terms(NamedTuple):
    """The varying terms of the covariance between two sets of moments."""

    trend: Floats
    curve: Floats
    bias: Floats
    squared_distances: Floats
    intervals: Floats

    def total(self) -> Floats:
        return 1 + self.trend + self.curve + self.bias


class Likeness:
    """The covariance that a vector of parameters gives. Each is standard normal a priori.

    After the scalars comes a table, with a line for each tag and one for all tags. A line has a
    number for each window, and one for all windows. A weight's logarithm is a sum of three of them.
    """

    def __init__(self, parameters: Floats) -> None:
        self.parameters = parameters
        self.scalars = np.exp(LIKELIEST + LATITUDE * parameters[: len(SCALARS)])
        table = parameters[len(SCALARS) :].reshape(-1, WINDOWS + 1)
        by_window = (table[1:, 1:] + table[0, 1:]) @ SMOOTHING.T
        logarithms = table[1:, :1] + by_window + FADING
        self.weights = np.exp(logarithms).ravel() / np.sqrt(logarithms.size or 1)
        self.shares = self.weights**2 / np.sum(self.weights**2)
        self.noise = float(self.scalars[NOISE] ** 2 + LEAST_NOISE)

    @staticmethod
    def size(tags: int) -> int:
        """How many parameters there are."""
        return len(SCALARS) + (tags + 1) * (WINDOWS + 1)

    def weigh(self, windows: Floats) -> tuple[Floats, Floats]:
        """Return z, and all the variance that is its own, for each line of standardised windows."""
        return np.nan_to_num(windows) * self.weights, self.noise + np.isnan(windows) @ self.shares

    def terms(self, a: Floats, a_times: Floats, b: Floats, b_times: Floats) -> Terms:
        """Compare the moments a with the moments b. Their windows have been weighted."""
        products = a @ b.T
        squares = np.einsum("ij,ij->i", a, a)[:, None] + np.einsum("ij,ij->i", b, b)
        squared_distances = self.scalars[REACH] ** 2 * np.maximum(squares - 2 * products, 0)
        intervals = np.abs(a_times[:, None] - b_times) / self.scalars[MEMORY]
        return Terms(
            self.scalars[TREND] ** 2 * products,
            self.scalars[CURVE] ** 2 * decay(squared_distances / 2),
            self.scalars[BIAS] ** 2 * decay(intervals),
            squared_distances,
            intervals,
        )

    def variances(self, z: Floats) -> Floats:
        """`k(a, a)` for each moment, but for the variance that is its own."""
        trend, curve, bias = self.scalars[[TREND, CURVE, BIAS]] ** 2
        variances: Floats = 1 + trend * np.sum(z**2, axis=1) + curve + bias
        return variances


def learn_likeness(
    starts: list[Floats], windows: Floats, times: Floats, values: Floats
) -> Likeness:
    """Search from each start for the parameters that make standardised samples likeliest."""
    found = [
        minimize(
            surprise,
            start,
            (windows, times, values),
            method="L-BFGS-B",
            jac=True,
            bounds=[(-FARTHEST, FARTHEST)] * len(start),
            options={"maxiter": STEPS, "maxfun": STEPS},
        )
        for start in starts
    ]
    return Likeness(min(found, key=lambda each: each.fun).x)


def surprise(
    parameters: Floats, windows: Floats, times: Floats, values: Floats
) -> tuple[float, Floats]:
    """The negative log posterior of the parameters, but for a constant, and its gradient.

    By equations 5.8 and 5.9 of Rasmussen and Williams, the likelihood's part is
    `y'K^-1 y / 2 + log|K| / 2`, and a change dK adds `sum(W * dK)` with `W = (K^-1 - aa') / 2` and
    `a = K^-1 y`.
    """
    likeness = Likeness(parameters)
    z, noises = likeness.weigh(windows)
    terms = likeness.terms(z, times, z, times)
    covariance = terms.total() + np.diag(noises)
    factor, failed = lapack.dpotrf(covariance, lower=True)
    if failed:  # A trial step went so far that rounding swamps the noise.
        return 1e12, parameters
    inverse = lapack.dpotri(factor, lower=True)[0]
    inverse += np.tril(inverse, -1).T
    a = inverse @ values
    W = (inverse - np.outer(a, a)) / 2

    curved = W * terms.curve
    biased = W * terms.bias
    scalars = np.empty(len(SCALARS))
    scalars[TREND] = 2 * np.vdot(W, terms.trend)
    scalars[REACH] = -np.vdot(curved, terms.squared_distances)
    scalars[CURVE] = 2 * curved.sum()
    scalars[BIAS] = 2 * biased.sum()
    scalars[MEMORY] = np.vdot(biased, terms.intervals)
    scalars[NOISE] = 2 * np.trace(W) * (likeness.noise - LEAST_NOISE)

    laplacian = np.diag(curved.sum(axis=1)) - curved
    trend, reach = likeness.scalars[[TREND, REACH]] ** 2
    by_weight = 2 * np.einsum("ij,ij->j", z, (trend * W - reach * laplacian) @ z)
    by_share = np.diag(W) @ np.isnan(windows)
    by_weight += 2 * likeness.shares * (by_share - by_share @ likeness.shares)
    by_weight = by_weight.reshape(-1, WINDOWS)
    table = np.zeros((len(by_weight) + 1, WINDOWS + 1))
    table[1:, 0] = by_weight.sum(axis=1)
    table[1:, 1:] = by_weight @ SMOOTHING
    table[0, 1:] = table[1:, 1:].sum(axis=0)

    total = values @ a / 2 + np.log(np.diag(factor)).sum() + parameters @ parameters / 2
    return float(total), np.concatenate([LATITUDE * scalars, table.ravel()]) + parameters


def decay(exponents: Floats) -> Floats:
    """`exp(-x)`, kept out of the subnormal numbers, on which arithmetic is very slow."""
    decayed: Floats = np.exp(-np.minimum(exponents, 100))
    return decayed
