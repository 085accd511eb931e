"""The least shift of each tag that a model sees, and warnings when that is too large."""

import math
from collections.abc import Container

import numpy as np

from nearwise.data.messages import quoted
from nearwise.monitor.baseline.inputs import VARIANCES
from nearwise.monitor.baseline.model import NormalModel
from nearwise.monitor.baseline.screening import tag_warnings
from nearwise.monitor.terms import Floats, Tag

# A baseline is nearly blind when most tags must move by this many times their usual range,
BLIND_RANGES = 3
# or when its limit is this many times a typical score.
BLIND_LIMIT = 50
# A single tag is reported at this many times its range.
UNSEEN_RANGES = 100
# Marks are reported when they multiply a tag's least visible shift by this.
BLINDING = 3


def lone_shifts(model: NormalModel) -> dict[Tag, float | None]:
    """Beyond these, a shift of one tag is seen, while all others stay as they are.

    A shift s of tag j at every lag adds `s^2 Q_jj` to a typical distance, for the folded Q.
    """
    weights = np.min([region.shift_weights for region in model.regions], axis=0)
    return _in_units(model, np.maximum(np.sqrt(_room(model) / weights), _reach_of_marks(model)))


def joint_shifts(model: NormalModel) -> dict[Tag, float | None]:
    """Beyond these, a shift of a tag is seen, however the others follow it.

    They can lower what it adds to `s^2 / (Q^-1)_jj`, and no further.
    """
    tags = len(model.watched)
    variances = [np.diag(np.linalg.inv(each.whole.folded[:, :tags])) for each in model.regions]
    shifts = np.sqrt(_room(model) * np.max(variances, axis=0))
    return _in_units(model, np.maximum(shifts, _reach_of_marks(model)))


def blinded_by_marks(marked: NormalModel, fitted: NormalModel) -> tuple[str, ...]:
    """A warning on the tags that marks have made much less sensitive."""
    before, after = lone_shifts(fitted), lone_shifts(marked)
    blinded = [tag for tag in before if (after[tag] or 0) > BLINDING * (before[tag] or 0)]
    finding = f"Marks hide shifts over {BLINDING} times as large as before (see sensitivity) in"
    return tag_warnings((blinded, finding))


def blindness(model: NormalModel, treated: Container[Tag]) -> tuple[str, ...]:
    """Warnings on a model that misses large shifts."""
    shifts = lone_shifts(model)
    ranges = {
        tag: (shifts[tag] or math.inf) / (band.high - band.low)
        for tag, band in zip(model.watched, model.regions[0].bands, strict=True)
        if band.high > band.low
    }
    blind = [tag for tag in ranges if ranges[tag] > BLIND_RANGES]
    warnings = []
    if 2 * len(blind) > len(ranges):
        warnings.append(
            f"The monitor is nearly blind: it misses a standing shift of {BLIND_RANGES} times the "
            f"usual range in {quoted(*blind)} (see sensitivity). Give it a longer baseline."
        )
    elif model.limit > BLIND_LIMIT * max(model.typical, len(model.tags)):
        warnings.append(
            f"The monitor is nearly blind: its limit is {model.limit / model.typical:,.0f} times a "
            "typical score, because the baseline is so uneven. Leave out its stops and upsets."
        )
    unexplained = [tag for tag in ranges if tag not in model.drifting and tag not in treated]
    unseen = [tag for tag in unexplained if ranges[tag] > UNSEEN_RANGES]
    finding = f"Only a shift of over {UNSEEN_RANGES} times the usual range is seen in"
    return (*warnings, *tag_warnings((unseen, finding)))


def _room(model: NormalModel) -> float:
    return max(model.limit - model.typical, 0)


def _reach_of_marks(model: NormalModel) -> Floats:
    """The largest shift of each tag alone that takes the centre of a mode into a mark."""
    tags = len(model.watched)
    centers = np.array([mode.gaussian.center for mode in model.regions[: model.modes]])
    reach = np.zeros(tags)
    for mark in model.regions[model.modes :]:
        gaps = mark.gaussian.center - centers
        gradients = gaps @ mark.gaussian.precision
        nearest = gradients.reshape(len(gaps), -1, tags).sum(axis=1) / mark.shift_weights
        least = (gaps * gradients).sum(axis=1)[:, None] - nearest**2 * mark.shift_weights
        spare = (_room(model) - least) / mark.shift_weights
        farthest = np.where(spare > 0, np.abs(nearest) + np.sqrt(spare.clip(0)), 0)
        reach = np.maximum(reach, farthest.max(axis=0))
    return reach


def _in_units(model: NormalModel, shifts: Floats) -> dict[Tag, float | None]:
    """With inputs, a tag's shift is that at its widest spread."""
    moving = len(model.tags)
    shifts[moving:] = np.sinh(np.minimum(shifts[moving:], 50))
    if model.relation is not None:
        shifts[:moving] *= np.sqrt(model.relation.spreads[:, VARIANCES:].max(axis=1))
    by_tag = zip(model.watched, model.differenced, (shifts * model.scale).tolist(), strict=True)
    return {tag: None if differenced else shift for tag, differenced, shift in by_tag}
