"""The stored rows whose neighbours dispute their labels."""

from collections.abc import Hashable

import numpy as np

from nearwise._exported import exported
from nearwise._kernels.simd import Array
from nearwise.learners.engine import Engine
from nearwise.memory import Row
from nearwise.memory.slots import LABELLED

NEIGHBORS = 10
COMPARISONS = 2**27  # Between stored rows, in one search: all of them, up to 11,585 rows.


@exported
class HardRow(Row):
    """A stored `Row`, with what its ten nearest labelled rows say about it.

    Attributes:
        disagreement: From 0 to 1, the share of them that have another label, the nearer counting
            for more. For a number, how far it lies from theirs: 0.5 is three times as far as they
            typically lie from each other.
        suggestion: Their commonest label, or their median.
    """

    disagreement: float
    suggestion: Hashable


def hardest(engine: Engine, n: int) -> list[HardRow]:
    """Return the n rows with the most disagreement. Of equals, the one with most loss is first."""
    memory, slots = engine.memory, engine.memory.slots
    rows = _suspects(engine, n)
    if not len(rows):
        return []
    found, distances = engine.nearest(slots.raw[rows], NEIGHBORS + 1, memory.labelled_mask)
    others = (found != rows[:, None]) & (distances < np.inf)
    weights = others / (1.0 + others.cumsum(1))
    weights /= weights.sum(1, keepdims=True) + 1e-300
    if memory.numbers:
        targets = np.where(others | ~others.any(1, keepdims=True), slots.target[found], np.nan)
        medians = np.nanmedian(targets, axis=1)
        scatter = np.nanmean(abs(targets - medians[:, None]), axis=1)
        errors = abs(slots.target[rows] - medians)
        disagreement = errors / (errors + 1.5 * (scatter + scatter.mean()) + 1e-300)
    else:
        disagreement = (weights * (slots.label[found] != slots.label[rows, None])).sum(1)
    disagreement = disagreement.round(9)
    answers = []
    for i in np.lexsort((slots.serial[rows], -slots.loss[rows], -disagreement))[:n]:
        row = HardRow(*memory.row(rows[i], engine.columns))
        row.disagreement = float(disagreement[i])
        if memory.numbers:
            row.suggestion = float(medians[i])
        else:
            row.suggestion = memory.labels[np.bincount(slots.label[found[i]], weights[i]).argmax()]
        answers.append(row)
    return answers


def _suspects(engine: Engine, n: int) -> Array:
    """Return the labelled slots; in a large memory, those with the most loss for their age.

    A row anchors a triplet when it arrives, and then ever fewer as the memory grows.
    """
    slots = engine.memory.slots
    rows = slots.labelled[: slots.sizes[LABELLED]]
    turns = 1.0 + engine.settings.triplets * np.log(engine.clock.seen / (1.0 + slots.serial[rows]))
    most = max(4 * n, COMPARISONS // max(1, len(rows)))
    return np.asarray(rows[np.argsort(-slots.loss[rows] / turns)[:most]])
