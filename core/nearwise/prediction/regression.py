"""The trend's mathematics: weighted ridge regression on a row's terms."""

import numpy as np

from nearwise._kernels.simd import Array
from nearwise.prediction import ramps
from nearwise.prediction.ramps import FIRST_VALUE, RAMPED

BLOCK = 256  # Rows whose terms are held at once.
RIDGES = 10.0 ** np.arange(-4.0, 4.1, 0.5)
ROWS_A_CURVE = 16  # With few rows, only the first columns get their ramps.
FREEDOM = 1.2  # What a degree of freedom costs in choosing the ridge; 1 tends to overfit.


class Regression:
    """A fit to some of the raw rows, with the ridge that generalised cross-validation favours.

    The targets have a column for each output, and the weights a mean of 1.
    """

    def __init__(
        self, table: Array, raw: Array, rows: Array, targets: Array, weights: Array
    ) -> None:
        self._rows = len(rows)
        self._means = weights @ targets / len(rows)
        self._unit = max(float(abs(targets - self._means).max()), 1e-300)
        roots = np.sqrt(weights)
        targets = (targets - self._means) * (roots[:, None] / self._unit)
        self._total = targets.T @ targets

        room = np.empty((BLOCK, FIRST_VALUE + table.shape[1]))
        sums = np.zeros(room.shape[1])
        self._gram = np.zeros((len(sums), len(sums)))
        self._moments = np.zeros((len(sums), len(self._means)))
        for start in range(0, len(rows), BLOCK):
            block = slice(start, start + BLOCK)
            terms = room[: len(roots[block])]
            ramps.expand_rows(table, raw, rows[block], roots[block], terms)
            sums += roots[block] @ terms
            self._gram += terms.T @ terms
            self._moments += terms.T @ targets[block]
        self._term_means = sums / len(rows)
        self._gram -= np.outer(sums, self._term_means)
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

    def logits(self) -> tuple[Array, Array]:
        """Return those of the labels' log odds, if the targets were their indicators.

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
