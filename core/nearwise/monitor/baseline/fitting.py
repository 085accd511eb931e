"""From rows of normal operation to a `NormalModel`, and what is to be said of them."""

import math
from dataclasses import replace
from itertools import compress

import numpy as np

from nearwise.monitor.baseline.calibration import CAP, FittedModes, Windows, calibrate
from nearwise.monitor.baseline.gaussian import window_ends, windows_at
from nearwise.monitor.baseline.inputs import Relation, fit_relation
from nearwise.monitor.baseline.model import Band, Excursion, Findings, NormalModel, Region, bands_of
from nearwise.monitor.baseline.modes import find_modes, within_modes
from nearwise.monitor.baseline.screening import Screening, screen, tag_warnings, without_holes
from nearwise.monitor.baseline.sensitivity import blindness
from nearwise.monitor.baseline.signals import is_on_grid
from nearwise.monitor.baseline.wandering import wandering
from nearwise.monitor.recording import Recording
from nearwise.monitor.settings import MonitorSettings
from nearwise.monitor.terms import Flags, Floats, Integers, Tag

# A fault shows first in the directions of least variance, so the ridge is a low noise floor.
RIDGE = 1e-5
MOST_MODES = 12
MOST_PRECISION_CELLS = 2**23
# A tag that is still within each mode, like a set point, takes its scale from between them.
LEAST_SCALE = 0.03
# A constant tag has moved once it is about this share of its value away, or this far from zero.
LEAST_MOVE = 2e-3
# Rounding to a step under this share of a tag's deviation drowns in the ridge.
FINEST_STEP = 2e-3
# However well inputs explain a tag, this share of its deviation is left to it.
LEAST_RESIDUAL = 1e-4
EXTREME_RANGES = 20
LISTED_EXCURSIONS = 50
EXCURSION_GAP = 10
EXCURSION_TAGS = 3


def fit(normal: Recording, settings: MonitorSettings) -> tuple[NormalModel, Findings]:
    """Fit a Gaussian over windows to each mode. Constant tags are the last columns of a row."""
    found = screen(normal, settings)
    # A counter with equal steps has constant changes. It tells nothing, and is not watched.
    clocks = [tag for tag in found.constant if _moves(normal, tag)]
    constant = tuple(tag for tag in found.constant if tag not in clocks)
    values = np.nanmedian(np.concatenate(normal.stretches(constant)), axis=0)
    tags, moving, depth = found.tags + constant, len(found.tags), found.lags + 1

    relation, signals = _given_inputs(found, normal.breaks)
    mean = np.nanmean(signals, axis=0)
    spread = np.maximum(
        np.nanstd(signals, axis=0), LEAST_RESIDUAL * np.nanstd(found.signals, axis=0)
    )
    rows = without_holes((signals - mean) / spread)
    modes = find_modes(rows, most_regions(len(tags) * depth, MOST_MODES))
    residuals = within_modes(rows, modes)
    within = np.maximum(residuals.std(axis=0), LEAST_SCALE)
    free = np.array([tag not in settings.treatments for tag in found.tags]) & ~found.differenced
    room = np.zeros((len(tags), len(tags)))
    if free.any():
        places = np.ix_(free.nonzero()[0], free.nonzero()[0])
        room[places] = wandering((residuals / within)[:, free], normal.seconds)
    drifts = _drifts(residuals / within, room[:moving, :moving])
    del residuals

    def padded(of_moving: Floats, of_constant: Floats | float) -> Floats:
        return np.concatenate([of_moving, np.broadcast_to(of_constant, len(constant))])

    # An offset is the same at every lag. One least move of a constant tag weighs as all columns.
    extra = np.tile(room, (depth, depth))
    extra += np.diag(np.tile(padded(np.full(moving, RIDGE), 1 / (moving * depth + 10)), depth))
    rows = np.pad(rows / within, ((0, 0), (0, len(constant))))
    ends = window_ends(found.lengths, found.lags)
    fitted = calibrate(Windows(rows, ends, found.lags, modes, extra), moving * depth, settings)

    kept = ends[fitted.kept]
    if (tamed := _tamed(normal, found, kept)) is not normal:
        return fit(tamed, settings)
    still = tuple(Band(value, value, value) for value in values.tolist())
    overall = bands_of(found.levels[kept], bands_of(found.levels)) + still
    sizes = np.bincount(modes[kept])
    order = sorted(fitted.gaussians, key=lambda mode: -sizes[mode])
    regions = tuple(
        Region(fitted.gaussians[mode], bands_of(found.levels[members], overall) + still)
        for mode in order
        for members in [kept[modes[kept] == mode]]
    )
    model = NormalModel(
        tags=found.tags,
        constant=constant,
        drifting=tuple(
            tag
            for tag, its in zip(found.tags, drifts, strict=True)
            if its or tag in found.unbounded
        ),
        limit=fitted.limit,
        lags=found.lags,
        rows=len(rows),
        bands=overall,
        typical=fitted.typical,
        regions=regions,
        relation=relation,
        modes=len(regions),
        differenced=padded(found.differenced.astype(float), 0) != 0,
        mean=padded(mean, values),
        scale=padded(spread * within, LEAST_MOVE * np.where(values, np.abs(values), 1) + 1e-150),
        longest_repeats=padded(found.longest_repeats, len(rows)),
        lowest=padded(np.nanmin(found.levels, axis=0), values),
        highest=padded(np.nanmax(found.levels, axis=0), values),
        finest_steps=padded(_finest_steps(found.levels, spread * within), 1),
    )
    warnings = _warnings(model, int((~fitted.kept).sum()), normal, settings)
    warnings += found.warnings
    warnings += tag_warnings((clocks, "Counting up in equal steps, like a clock, so not scored"))
    return model, Findings(
        ignored=(*found.ignored, *clocks),
        warnings=warnings,
        excursions=_excursions(rows, ends, found.lags, fitted, normal, tags),
        mode_rows=tuple(sizes[order].tolist()),
    )


def most_regions(width: int, wanted: int) -> int:
    """How many precision matrices of this width a monitor may hold for one purpose."""
    return min(max(MOST_PRECISION_CELLS // width**2, 2), wanted)


def _drifts(residuals: Floats, room: Floats) -> Flags:
    """The tags whose own shifts the room for wandering hides: they must be twice as large."""
    covariance = residuals.T @ residuals / len(residuals) + RIDGE * np.eye(len(room))
    before, after = (np.diag(np.linalg.inv(each)) for each in (covariance, covariance + room))
    return np.asarray(before > 4 * after)


def _given_inputs(found: Screening, breaks: tuple[int, ...]) -> tuple[Relation | None, Floats]:
    """The signals, less what the inputs explain of them."""
    if not found.inputs:
        return None, found.signals
    count = len(found.inputs)
    both = np.column_stack([*found.inputs.values(), found.signals])
    mean = np.nanmean(both, axis=0)
    spread = np.nanstd(both, axis=0) + 1e-150
    filled = np.where(np.isnan(both), mean + spread * without_holes((both - mean) / spread), both)
    values, signals = np.hsplit(filled, [count])
    relation, residuals = fit_relation(tuple(found.inputs), values, signals, breaks)
    unknown = np.isnan(found.signals) | np.isnan(both[:, :count]) @ relation.needs
    unknown &= ~unknown.all(axis=0)
    return relation, np.where(unknown, np.nan, residuals)


def _tamed(normal: Recording, found: Screening, kept: Integers) -> Recording:
    """Pull in excursions so extreme, like an error code, that they have set a tag's scale."""
    values = normal.values
    for tag in compress(found.tags, ~found.differenced):
        column = found.levels[:, found.tags.index(tag)]
        usual = column[kept][~np.isnan(column[kept])]
        if len(usual):
            middle = np.median(usual)
            reach = EXTREME_RANGES * (np.ptp(usual) or max(abs(middle), 1))
            if np.nanmax(np.abs(column - middle)) > 10 * reach:
                values = values.copy() if values is normal.values else values
                values[:, normal.tags.index(tag)] = column.clip(middle - reach, middle + reach)
    return normal if values is normal.values else replace(normal, values=values)


def _moves(normal: Recording, tag: Tag) -> bool:
    values = normal.values[:, normal.tags.index(tag)]
    return not np.allclose(values[~np.isnan(values)], np.nanmedian(values), 1e-9, 1e-140)


def _finest_steps(levels: Floats, scales: Floats) -> Floats:
    steps: Floats = 10 ** np.ceil(np.log10(FINEST_STEP * scales))
    for tag, column in enumerate(levels.T):
        values = np.unique(column[~np.isnan(column)])[:200].tolist()
        widest = 10 * (np.nanmax(column) - values[0])
        while steps[tag] < widest and all(is_on_grid(value, steps[tag]) for value in values):
            steps[tag] *= 10
    return steps


def _excursions(
    rows: Floats,
    ends: Integers,
    lags: int,
    fitted: FittedModes,
    normal: Recording,
    tags: tuple[Tag, ...],
) -> tuple[Excursion, ...]:
    left_out = ends[~fitted.kept]
    stretches = np.searchsorted(normal.breaks, left_out, side="right")
    cuts = (np.diff(left_out) > EXCURSION_GAP) | (np.diff(stretches) > 0)
    runs = np.split(left_out, np.flatnonzero(cuts) + 1)
    excursions, gaussians = [], fitted.gaussians.values()
    for run in sorted(filter(len, runs), key=len, reverse=True)[:LISTED_EXCURSIONS]:
        windows = windows_at(rows, run[:: math.ceil(len(run) / 200)], lags)
        distances = np.array([gaussian.distances(windows) for gaussian in gaussians])
        if distances.min(axis=0).max() <= CAP * fitted.limit:
            continue  # Only the neighbours of an excursion in another stretch.
        nearest, surprise = distances.argmin(axis=0), np.zeros(windows.shape[1])
        for mode, gaussian in enumerate(gaussians):
            gradients = (windows[nearest == mode] - gaussian.center) @ gaussian.precision
            surprise += np.square(gradients).sum(axis=0) / np.diag(gaussian.precision)
        by_tag = surprise.reshape(lags + 1, -1).sum(axis=0)
        loudest = [tag for tag in np.argsort(-by_tag) if 10 * by_tag[tag] > by_tag.max()]
        start, end = normal.times[run[[0, -1]]].tolist()
        named = tuple(tags[tag] for tag in loudest[:EXCURSION_TAGS])
        excursions.append(Excursion(start, end, len(run), named))
    return tuple(sorted(excursions, key=lambda excursion: excursion.start))


def _warnings(
    model: NormalModel, left_out: int, normal: Recording, settings: MonitorSettings
) -> tuple[str, ...]:
    warnings = list(blindness(model, settings.treatments))
    if left_out > settings.false_alarm_rate * model.rows:
        warnings.append(
            f"{left_out:,} of {model.rows:,} rows were unlike the rest, and were left out (see "
            "excursions). The same will alarm later, unless it is marked as normal."
        )
    untreated = [tag for tag in model.drifting if tag not in settings.treatments]
    switch = [settings.running["tag"]] if settings.running else []
    return tuple(warnings) + tag_warnings(
        (untreated, "Drifting, so their jumps are seen but only a large standing shift is"),
        (model.constant, "Constant in the baseline, so a move alarms"),
        (
            [tag for tag in switch if tag not in normal.tags],
            "Named in running but absent from the baseline, all of whose rows count",
        ),
    )
