"""Whether one method's lead over another, on the same rows, is more than chance."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Labels: TypeAlias = NDArray[np.intp]

STRETCHES = 10


def compare(gains: NDArray[np.float64], labels: Labels | None = None) -> dict[str, Any]:
    """The `margin` of the mean gain, and the `verdict`: better, worse or level.

    `gains` has each row's lead, in the rows' order, and `labels` its label's number.
    """
    margin = margin_of(gains, np.zeros(len(gains), np.intp) if labels is None else labels)
    verdict = "better" if gains.mean() > margin else "worse" if gains.mean() < -margin else "level"
    return {"margin": margin, "verdict": verdict}


def margin_of(gains: NDArray[np.float64], labels: Labels) -> float:
    """Two standard errors of the mean gain, taken by rows or by stretches, whichever is wider.

    Rows that are close in time err together. A stretch holds a tenth of each label's rows.
    """
    stretches = np.empty(len(labels), np.intp)
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        stretches[own] = STRETCHES * np.arange(len(own)) // len(own)
    errors = gains - gains.mean()
    by_stretches = (np.bincount(stretches, errors) ** 2).sum() * STRETCHES / (STRETCHES - 1)
    return float(2 * np.sqrt(max((errors**2).sum(), by_stretches)) / len(gains))


def has_long_runs(labels: Labels) -> bool:
    """Whether the label changes under half as often as it would in a shuffled file."""
    by_chance = 1 - ((np.bincount(labels) / len(labels)) ** 2).sum()
    return bool((labels[1:] != labels[:-1]).mean() < by_chance / 2)


def follow_each_other(columns: NDArray[np.float64]) -> bool:
    """Whether in any column a row's rank goes with that of the row before, well beyond chance."""
    from scipy.stats import rankdata  # It is slow to load, and only `evaluate` comes here.

    ranks = rankdata(columns, axis=0, nan_policy="omit")
    centres = (np.isfinite(ranks).sum(axis=0) + 1) / 2
    ranks = np.nan_to_num(ranks - centres)
    together = (ranks[1:] * ranks[:-1]).sum(axis=0)
    return bool((together > 4 * (ranks**2).sum(axis=0) / np.sqrt(len(ranks))).any())
