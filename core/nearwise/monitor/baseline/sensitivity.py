"""The least shift of each tag that a model sees, and warnings when that is too large."""

import math
from collections.abc import Container

import numpy as np

from nearwise.data.messages import quoted
from nearwise.monitor.baseline.model import NormalModel
from nearwise.monitor.baseline.screening import tag_warnings
from nearwise.monitor.terms import Tag

# A baseline is nearly blind when most tags must move by this many times their usual range,
BLIND_RANGES = 3
# or when its limit is this many times a typical score.
BLIND_LIMIT = 50
# A single tag is reported at this many times its range.
UNSEEN_RANGES = 100


def least_shifts(model: NormalModel) -> dict[Tag, float | None]:
    """A shift s of tag j at every lag adds `s^2 1'P_jj 1` to a typical distance."""
    weights = np.min([region.shift_weights for region in model.regions], axis=0)
    shifts = np.sqrt(max(model.limit - model.typical, 0) / weights)
    shifts[len(model.tags) :] = np.sinh(np.minimum(shifts[len(model.tags) :], 50))
    return {
        tag: None if differenced else shift
        for tag, differenced, shift in zip(
            model.watched, model.differenced, (shifts * model.scale).tolist(), strict=True
        )
    }


def blindness(model: NormalModel, treated: Container[Tag]) -> tuple[str, ...]:
    """Warnings on a model that misses large shifts."""
    shifts = least_shifts(model)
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
