"""The trend's mathematics: weighted ridge regression on a row's terms."""

import numpy as np
from scipy.optimize import minimize

from nearwise._kernels.simd import Array
from nearwise.prediction import ramps
from nearwise.prediction.ramps import FIRST_VALUE, RAMPED

RIDGES = 10.0 ** np.arange(-4.0, 4.1, 0.5)
ROWS_A_CURVE = 16  # With few rows, only the first columns get their ramps.
STEPS = 15  # Of L-BFGS, in a logistic regression.
FREEDOM = 1.2  # What a degree of freedom costs in choosing the ridge; 1 tends to overfit.


class Regression:
    """A fit to some of the raw rows, with the ridge that generalised cross-validation favours.

    The targets have a column for each output, and the weights a mean of 1.
    """

    def __init__(
        self, table: Array, raw: Array, rows: Array, targets: Array, weights: Array
    ) -> None:
        self._rows = len(rows)
        self._targets = targets
        self._weights = weights
        self._means = weights @ targets / len(rows)
        self._unit = max(float(abs(targets - self._means).max()), 1e-300)
        roots = np.sqrt(weights)
        targets = (targets - self._means) * (roots[:, None] / self._unit)
        self._total = targets.T @ targets

        self._terms = terms = np.empty((len(rows), FIRST_VALUE + table.shape[1]))
        ramps.expand_rows(table, raw, rows, roots, terms)
        sums = roots @ terms
        self._term_means = sums / len(rows)
        self._gram = terms.T @ terms - np.outer(sums, self._term_means)
        self._moments = terms.T @ targets
        self._solve()

    def _solve(self) -> None:
        rows = self._rows
        used = self._gram.diagonal() > 1e-7
        used[:FIRST_VALUE].reshape(-1, RAMPED)[:, rows // ROWS_A_CURVE :] = False
        varied = np.flatnonzero(used)
        strengths, axes = np.linalg.eigh(self._gram.take(varied, 0).take(varied, 1))
        strengths = strengths.clip(0.0)
        along = axes.T @ self._moments[varied]
        damped = strengths + RIDGES[:, None]
        explained = (damped + RIDGES[:, None]) / damped**2 @ (along**2).sum(1)
        freedom = 1.0 + FREEDOM * (strengths / damped).sum(1)
        errors = np.maximum(0.0, self._total.trace() - explained)
        errors /= np.maximum(1e-3, 1.0 - freedom / rows) ** 2
        best = len(RIDGES) - 1 - np.argmin(np.where(freedom < rows, errors, np.inf)[::-1])
        self._error = errors[best]
        self._freedom = freedom[best]
        self._slopes = np.zeros(self._moments.shape)
        self._slopes[varied] = axes @ (along / damped[best, :, None])
        self._varied = varied
        self._whitening = axes / np.sqrt(damped[best])
        self._penalties = RIDGES[best] / damped[best]

    def stakes(self) -> Array:
        """Return the variance that each column explains, over that which none does."""
        terms = np.arange(len(self._gram))
        columns = np.where(terms < FIRST_VALUE, terms % RAMPED, terms - FIRST_VALUE)
        own = (self._gram * (columns[:, None] == columns)) @ self._slopes
        explained = np.bincount(columns, (own * self._slopes).sum(1))
        return np.asarray(explained / (self._error + 1e-6 * self._total.trace() + 1e-300))

    def line(self) -> tuple[Array, Array]:
        """Return the coefficients and the intercepts that estimate the targets."""
        slopes = self._slopes * self._unit
        return slopes, self._means - self._term_means @ slopes

    def logistic(self) -> tuple[Array, Array]:
        """Return those of the labels' log odds, if the targets were their indicators.

        They maximise the likelihood, under a penalty that shrinks small slopes as much as the ridge
        does. The search runs on whitened terms, where a few steps are enough.
        """
        varied = self._varied
        terms = self._terms[:, varied] / np.sqrt(self._weights)[:, None] - self._term_means[varied]
        whitened = terms.astype(np.float32) @ self._whitening.astype(np.float32)
        design = np.c_[whitened, np.full(self._rows, self._rows**-0.5, np.float32)].T
        truths = self._targets.T * self._weights
        curvature = (1.0 - self._means @ self._means) / max(1, len(self._means) - 1)
        penalties = curvature * np.append(self._penalties, 0.0)
        start = np.log(self._means)[:, None]
        unit = (curvature + 1e-9) ** -0.5

        def loss(flat: Array) -> tuple[float, Array]:
            slopes = unit * flat.reshape(len(start), -1)
            logits = start + slopes.astype(np.float32) @ design
            logits -= logits.max(0)
            odds = np.exp(logits)
            totals = odds.sum(0)
            value = self._weights @ np.log(totals) - np.vdot(truths, logits)
            errors = (odds * (self._weights / totals) - truths).astype(np.float32)
            gradient = errors @ design.T + penalties * slopes
            return value + np.vdot(penalties * slopes, slopes) / 2.0, unit * gradient.ravel()

        zeros = np.zeros(len(start) * len(design))
        limits = {"maxiter": STEPS, "maxfun": 2 * STEPS, "ftol": 1e-4}
        found = minimize(loss, zeros, jac=True, method="L-BFGS-B", options=limits).x
        slopes = unit * found.reshape(len(start), -1).T
        coefficients = np.zeros(self._slopes.shape)
        coefficients[varied] = self._whitening @ slopes[:-1]
        intercepts = start[:, 0] + slopes[-1] * self._rows**-0.5
        return coefficients, intercepts - self._term_means @ coefficients

    def discriminant(self) -> tuple[Array, Array]:
        """Do `logistic` with no search, which is quicker for many labels and less well calibrated.

        Within each label, the fitted values are taken to be normal, with one covariance for all.
        That is widened by the noise in the fit, which new rows will show and these do not.
        """
        slopes = self._slopes
        counts = self._rows * self._means
        agreed = slopes.T @ self._moments
        fitted = slopes.T @ self._gram @ slopes
        centres = agreed * self._unit / counts
        within = fitted - centres * counts @ centres.T
        missed = self._total - agreed - agreed.T + fitted
        noise = 2.0 * self._freedom / self._rows * missed
        floor = 1e-4 * self._total.diagonal() + 1e-12
        covariance = (within + noise + np.diag(floor)) / self._rows
        directions = np.linalg.solve(covariance, centres)
        coefficients = slopes @ directions
        intercepts = np.log(self._means) - (centres * directions).sum(0) / 2.0
        return coefficients, intercepts - self._term_means @ coefficients
