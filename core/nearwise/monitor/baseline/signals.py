"""From a row's readings to the standardised signals that a model is fitted on."""

import math

import numpy as np

from nearwise._kernels.jit import inline_kernel, kernel
from nearwise.monitor.baseline.model import NormalModel
from nearwise.monitor.terms import Floats

# Standardised values stop here: far beyond any limit, and far from overflow once squared.
FARTHEST = 1e6
# A coarse or slow sensor repeats itself in normal operation too.
REPEAT_ALLOWANCE = 3
# Each argument of a kernel adds to the time of a call, so what is known of the tags goes in one
# table, with these lines.
MEAN, SCALE, DIFFERENCED, ANCHORED, LOWEST, HIGHEST, PATIENCE, FINEST, COARSEST = range(9)


def tag_table(model: NormalModel, frozen_after: int = 0) -> Floats:
    """What kernels need to know of each watched tag."""
    table = np.zeros((COARSEST + 1, len(model.watched)))
    table[MEAN] = model.mean
    table[SCALE] = model.scale
    table[DIFFERENCED] = model.differenced
    table[ANCHORED] = model.differenced | [tag in model.drifting for tag in model.watched]
    table[LOWEST] = model.lowest
    table[HIGHEST] = model.highest
    table[PATIENCE] = np.maximum(frozen_after, REPEAT_ALLOWANCE * model.longest_repeats)
    table[PATIENCE, len(model.tags) :] = np.inf
    table[FINEST] = model.finest_steps
    table[COARSEST] = 10 * (model.highest - model.lowest)
    return table


def standardized(model: NormalModel, stretch: Floats) -> Floats:
    """Consecutive rows as they would stand in a detector's windows."""
    rows = np.empty(stretch.shape)
    latest = np.full(stretch.shape[1], np.nan)
    table = tag_table(model)
    for row, out in zip(np.ascontiguousarray(stretch), rows, strict=True):
        push(row, table, latest, out, len(model.tags))
    return rows


@kernel
def push(row: Floats, parameters: Floats, latest: Floats, window: Floats, moving: int) -> bool:
    """Put the standardised row at the front of the window; tell if the window has holes.

    The tags after the first `moving` were constant. They have no scale of their own, so their
    moves count logarithmically, and one that is absent or only rounded has not moved.
    """
    tags, holes = len(row), False
    for column in range(len(window) - 1, tags - 1, -1):
        window[column] = earlier = window[column - tags]
        holes |= math.isnan(earlier)
    for tag in range(tags):
        value, mean = row[tag], parameters[MEAN, tag]
        if tag >= moving and (math.isnan(value) or _is_rounded(mean, value)):
            value = mean
        origin = latest[tag] + mean if parameters[DIFFERENCED, tag] else mean
        z = clip((value - origin) / parameters[SCALE, tag], -FARTHEST, FARTHEST)
        latest[tag], window[tag] = value, z if tag < moving else math.asinh(z)
        holes |= math.isnan(z)
    return holes


@inline_kernel
def clip(value: float, low: float, high: float) -> float:
    """NaN stays as it is."""
    return low if value < low else high if value > high else value


@inline_kernel
def _is_rounded(exact: float, value: float) -> bool:
    """Whether a value is another to one, two or three decimals."""
    error = abs(value - exact)
    if error < 0.02 * abs(exact):
        for step in (0.1, 0.01, 0.001):
            if error <= step / 2 and is_on_grid(value, step):
                return True
    return False


@inline_kernel
def is_on_grid(value: float, step: float) -> bool:
    """Whether a value is a whole number of steps, but for the error of single precision."""
    steps = value / step
    nearest: float = np.rint(steps)
    return abs(steps - nearest) < 1e-3
