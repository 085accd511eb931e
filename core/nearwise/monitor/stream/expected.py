"""What each tag should have read, for rows that are each taken by themselves."""

from typing import NamedTuple

import numpy as np

from nearwise.monitor.baseline.locator import Locator
from nearwise.monitor.baseline.model import NormalModel
from nearwise.monitor.baseline.signals import MEAN, SCALE, Standardizer
from nearwise.monitor.stream.blame import CORRECTION, SHARE, Blame
from nearwise.monitor.terms import Floats


class Expectations(NamedTuple):
    """Readings, with a column for each watched tag, and NaN where nothing can be said.

    Attributes:
        given_others: What fits the row's other tags, once those that are at fault are corrected.
        centers: The centre of the row's nearest mode, at its inputs.
    """

    given_others: Floats
    centers: Floats


def expectations(model: NormalModel, rows: Floats) -> Expectations:
    """Take rows whose tags are the model's `columns`."""
    model = model.of_one_row
    moving = len(model.tags)
    window, latest = np.empty((2, len(model.watched)))
    standardizer, locator, blame = Standardizer(model), Locator(model, window), Blame(model)
    fitting, centers, means, scales = np.full((4, len(rows), len(window)), np.nan)
    for place, row in enumerate(np.ascontiguousarray(rows)):
        latest[:] = standardizer.explained[:] = np.nan
        holes = standardizer.push(row, latest, window)
        if holes and 2 * np.isnan(latest[:moving]).sum() > moving:
            continue
        locator.place(holes)
        if locator.distance > model.limit:
            blame.find(locator)
            window -= np.where(blame.findings[SHARE] > 0, blame.findings[CORRECTION], 0)
            locator.discount(np.zeros(len(window)))
            filled = locator.region.gaussian.center + locator.centered[: len(window)]
        else:
            filled = locator.filled
        weights = locator.marginal.block_inverses[:, 0, 0]
        fitting[place] = filled - weights * locator.gradient
        centers[place] = locator.region.gaussian.center
        means[place] = standardizer.table[MEAN]
        scales[place] = standardizer.table[SCALE]

    def readings(signals: Floats) -> Floats:
        signals[:, moving:] = np.sinh(signals[:, moving:].clip(-50, 50))
        return np.where(model.differenced, np.nan, means + scales * signals)

    return Expectations(readings(fitting), readings(centers))


def standing_offsets(model: NormalModel, rows: Floats) -> Floats:
    """How far each tag that moves is from its usual level in most of these rows.

    Offsets that are well within the normal noise are no drift, and count as 0.
    """
    deviations = rows[:, : len(model.watched)] - expectations(model, rows).centers
    known = [column[~np.isnan(column)] for column in deviations.T[: len(model.tags)]]
    offsets = np.zeros(len(model.watched))
    offsets[: len(known)] = [np.median(column) if len(column) else 0.0 for column in known]
    signals = offsets / model.scale
    size = signals @ model.regions[0].whole.folded[:, : len(signals)] @ signals
    return offsets if size > (model.limit - model.typical) / 2 else np.zeros(len(offsets))
