"""Rows that a person has marked as normal become regions beside the baseline's modes.

A row's distance is the least over all regions. So a mark can only quiet rows like its own, and
never moves the limit.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from nearwise.monitor.baseline.calibration import CAP
from nearwise.monitor.baseline.fitting import most_regions
from nearwise.monitor.baseline.gaussian import Gaussian, windows_at
from nearwise.monitor.baseline.model import Band, NormalModel, Region, bands_of
from nearwise.monitor.baseline.signals import standardized
from nearwise.monitor.recording import Recording
from nearwise.monitor.settings import MonitorSettings
from nearwise.monitor.terms import Flags, Floats, Integers

MOST_REGIONS = 32
MOST_REGIONS_A_MARK = 8
READ_ROWS = 5000
# Marked rows whose distance is under this share of the limit are quiet already.
QUIET = 0.5
# A region is as narrow as puts this share of its rows under this share of the limit, and leaves
# none far over it.
COVERED = 0.9
WELL_INSIDE = 0.4
# It is split in two if those take up so many times less room.
WORTH_SPLITTING = 10
# An alarm that has closed by itself ends in about so many rows at rest.
RESTING_ROWS = range(8, 25)
# A region takes on its rows' own variance up to this many times the mode's, as room to wander,
WANDERING = 64.0
# and beyond that only the least of these multiples of it that will do.
WIDTHS = np.geomspace(1e-3, 1e3, 61)


class _Cloud(NamedTuple):
    """Marked windows in one region: their mean, and the mode's covariance plus some of theirs.

    Attributes:
        rows: Their places.
        mode: The one nearest to them.
        axes: What they add to its covariance is `axes' axes`.
        room: The log of the region's volume over what wandering alone may take.
        side: Which of them lie beyond their mean, along their longest axis.
    """

    rows: Integers
    mode: Region
    axes: Floats
    room: float
    side: Flags


def with_mark(model: NormalModel, settings: MonitorSettings, marked: Recording) -> NormalModel:
    """Add regions for the marked rows that the model does not yet allow."""
    running = marked.while_running(settings.running).thinned(READ_ROWS)
    levels, windows = _windows(model, running.stretches(model.columns))
    loud = _least_distances(model.regions, windows) > QUIET * model.limit
    if not loud.any():
        return model
    modes = model.regions[: model.modes]
    marks = list(model.regions[model.modes :])
    for cloud in _clouds(model, windows, np.flatnonzero(loud)):
        members = cloud.mode.gaussian.fill(windows[cloud.rows])
        covariance = cloud.mode.gaussian.covariance() + cloud.axes.T @ cloud.axes
        gaussian = Gaussian.from_moments(members.mean(axis=0), covariance)
        marks.append(Region(gaussian, bands_of(levels[cloud.rows], cloud.mode.bands)))
    while len(marks) > most_regions(windows.shape[1], MOST_REGIONS):
        _merge_nearest(marks, modes[0].gaussian)
    return replace(
        model,
        regions=(*modes, *marks),
        lowest=np.fmin(model.lowest, np.fmin.reduce(levels)),
        highest=np.fmax(model.highest, np.fmax.reduce(levels)),
    )


def resting_rows(model: NormalModel, marked: Recording) -> Floats:
    """The last rows, if the marked ones look like a whole alarm that ended as the plant recovered.

    Those show the level to which it had drifted. Rows that lead up to a new level are no such.
    """
    stretch = marked.stretches(model.columns)[-1]
    resting = RESTING_ROWS.start
    if not resting < len(stretch) <= READ_ROWS:
        return stretch[:0]
    _, windows = _windows(model, [stretch])
    if len(windows) < len(stretch):
        return stretch[:0]
    nearest = min(model.regions, key=lambda region: region.gaussian.distances(windows[-1:])[0])
    mode = nearest.gaussian
    level = np.median(mode.fill(windows[-resting:]), axis=0)
    from_rest = mode.distances(windows - level + mode.center) / model.limit
    away = np.flatnonzero(from_rest > CAP)
    if not len(away) or away[0] > model.lags or len(windows) - 1 - away[-1] not in RESTING_ROWS:
        return stretch[:0]
    first, last = mode.distances(np.array([windows[away[0]], level]))
    return stretch[-resting:] if first > last else stretch[:0]


def _windows(model: NormalModel, stretches: list[Floats]) -> tuple[Floats, Floats]:
    """The rows that can be scored, and their windows.

    The rows before a stretch are not known. If it ends in a normal row, as a whole alarm does,
    that one stands for them. Otherwise its first row does.
    """
    signals = []
    for stretch in filter(len, stretches):
        rows = standardized(model, stretch)
        is_whole = _least_distances(model.regions, np.tile(rows[-1:], model.lags + 1)) < model.limit
        before = stretch[-1:] if is_whole else stretch[:1]
        rows = standardized(model, np.concatenate([before] * (model.lags + 1) + [stretch]))
        signals.append(windows_at(rows, np.arange(model.lags + 1, len(rows)), model.lags))
    levels = np.concatenate(stretches)[:, : len(model.watched)]
    windows = np.concatenate([np.empty((0, len(model.regions[0].gaussian.center))), *signals])
    moving = len(model.tags)
    scored = 2 * np.isnan(levels[:, :moving]).sum(axis=1) <= moving
    return levels[scored], windows[scored]


def _least_distances(regions: Sequence[Region], windows: Floats) -> Floats:
    distances: Floats = np.min([region.gaussian.distances(windows) for region in regions], axis=0)
    return distances


def _clouds(model: NormalModel, windows: Floats, rows: Integers) -> list[_Cloud]:
    """Split the rows, roomiest part first. One region about a spike would hold milder faults."""
    settled: list[_Cloud] = []
    clouds = [_cloud(model, windows, rows)]
    while clouds and len(settled) + len(clouds) < MOST_REGIONS_A_MARK:
        clouds.sort(key=lambda cloud: cloud.room)
        whole = clouds.pop()
        if whole.room > math.log(WORTH_SPLITTING):
            parts = [_cloud(model, windows, whole.rows[side]) for side in (whole.side, ~whole.side)]
            if whole.room - np.logaddexp(parts[0].room, parts[1].room) > math.log(WORTH_SPLITTING):
                clouds += parts
                continue
        settled.append(whole)
    return settled + clouds


def _cloud(model: NormalModel, windows: Floats, rows: Integers) -> _Cloud:
    members = windows[rows]
    modes = model.regions[: model.modes]
    mode = min(modes, key=lambda mode: mode.gaussian.distances(members).mean())
    factor = np.linalg.cholesky(mode.gaussian.precision)
    whitened = mode.gaussian.fill(members) @ factor
    places, lengths, axes = np.linalg.svd(whitened - whitened.mean(axis=0), full_matrices=False)
    own = lengths[:, None] ** 2 / len(rows)
    added = np.maximum(own * WIDTHS, np.minimum(own, WANDERING))
    distances = (places * lengths) ** 2 @ (1 / (1 + added)) / model.limit
    enough = (np.quantile(distances, COVERED, axis=0) <= WELL_INSIDE) & (
        distances.max(axis=0) <= CAP
    )
    variances = added[:, enough.argmax() if enough.any() else -1]
    if rows[-1] == len(windows) - 1:  # The state goes on after the mark, and may well go further.
        variances = np.maximum(variances, own[:, 0])
    axes = np.linalg.solve(factor.T, axes.T * np.sqrt(variances)).T
    room = np.log1p((variances - WANDERING).clip(0) / (1 + WANDERING)).sum() / 2
    return _Cloud(rows, mode, axes, room, places[:, 0] > 0)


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
