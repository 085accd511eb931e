"""Rows that a person has marked as normal become regions beside the baseline's modes.

A row's distance is the least over all regions. So a mark can only quiet rows like its own, and
never moves the limit.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np

from nearwise.monitor.baseline.fitting import most_regions
from nearwise.monitor.baseline.gaussian import Gaussian, window_ends, windows_at
from nearwise.monitor.baseline.model import Band, NormalModel, Region, bands_of
from nearwise.monitor.baseline.modes import find_modes
from nearwise.monitor.baseline.signals import standardized
from nearwise.monitor.recording import Recording
from nearwise.monitor.settings import MonitorSettings
from nearwise.monitor.terms import Floats

MOST_REGIONS = 32
MOST_MODES = 4
READ_ROWS = 5000
SHORT_ROWS = 15
# Marked rows whose distance is under this share of the limit are quiet already.
QUIET = 0.7


def with_mark(model: NormalModel, settings: MonitorSettings, marked: Recording) -> NormalModel:
    """Add a region for each state among the marked rows that the model does not yet allow."""
    stretches = marked.while_running(settings.running).thinned(READ_ROWS).stretches(model.columns)
    levels, windows = _windows(model, stretches)
    if not len(windows):
        return model
    distances = [region.gaussian.distances(windows) for region in model.regions]
    loud = np.min(distances, axis=0) > QUIET * model.limit
    if not loud.any():
        return model
    lowest = np.fmin(model.lowest, np.fmin.reduce(levels))
    highest = np.fmax(model.highest, np.fmax.reduce(levels))
    levels, windows = levels[loud], windows[loud]
    from_modes = np.array(distances[: model.modes])[:, loud]

    marks = list(model.regions[model.modes :])
    states = find_modes(np.nan_to_num(windows[:, : len(model.watched)]), MOST_MODES)
    for state in np.unique(states):
        chosen = states == state
        mode = model.regions[int(from_modes[:, chosen].mean(axis=1).argmin())]
        marks.append(_region(mode, windows[chosen], levels[chosen]))
    while len(marks) > most_regions(windows.shape[1], MOST_REGIONS):
        _merge_nearest(marks, model.regions[0].gaussian)
    regions = (*model.regions[: model.modes], *marks)
    return replace(model, regions=regions, lowest=lowest, highest=highest)


def _windows(model: NormalModel, stretches: list[Floats]) -> tuple[Floats, Floats]:
    """The rows that can be scored, and their windows.

    A stretch's first rows lack their lags. A short one cannot spare them, and repeats its first.
    """
    lags, moving = model.lags, len(model.tags)
    stretches = [
        np.concatenate([stretch[:1]] * lags * (len(stretch) < SHORT_ROWS) + [stretch])
        for stretch in stretches
    ]
    ends = window_ends([len(stretch) for stretch in stretches], lags)
    rows = np.concatenate([standardized(model, stretch) for stretch in stretches])
    levels, windows = (
        np.concatenate(stretches)[ends, : len(model.watched)],
        windows_at(rows, ends, lags),
    )
    scored = 2 * np.isnan(levels[:, :moving]).sum(axis=1) <= moving
    return levels[scored], windows[scored]


def _region(mode: Region, windows: Floats, levels: Floats) -> Region:
    """The marked windows' mean, with the covariance of their nearest mode plus their own."""
    windows = mode.gaussian.fill(windows)
    mean = windows.mean(axis=0)
    offsets = windows - mean
    covariance = mode.gaussian.covariance() + offsets.T @ offsets / len(windows)
    return Region(Gaussian.from_moments(mean, covariance), bands_of(levels, mode.bands))


def _merge_nearest(marks: list[Region], metric: Gaussian) -> None:
    """Put one region in the place of the two whose centres are nearest, to bound their number."""
    pairs = list(combinations(range(len(marks)), 2))
    gaps = np.array([marks[i].gaussian.center - marks[j].gaussian.center for i, j in pairs])
    nearest = int(metric.distances(metric.center + gaps).argmin())
    (i, j), gap = pairs[nearest], gaps[nearest]
    a, b = marks[i], marks.pop(j)
    covariance = (a.gaussian.covariance() + b.gaussian.covariance()) / 2 + np.outer(gap, gap) / 4
    bands = tuple(
        Band((x.value + y.value) / 2, min(x.low, y.low), max(x.high, y.high))
        for x, y in zip(a.bands, b.bands, strict=True)
    )
    marks[i] = Region(Gaussian.from_moments(a.gaussian.center - gap / 2, covariance), bands)
