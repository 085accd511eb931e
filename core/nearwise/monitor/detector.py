"""The running filters that turn consecutive rows into a score, its tags and a signature."""

import math
from dataclasses import replace

import numpy as np

from nearwise._inputs.features import LARGEST
from nearwise._kernels import simd
from nearwise._kernels.jit import inline_kernel, kernel
from nearwise.monitor.baseline import NormalModel, Region
from nearwise.monitor.calibration import CAP
from nearwise.monitor.gaussian import Flags, Floats, Marginal
from nearwise.monitor.settings import Settings, Tag

# Standardised values stop here: far beyond any limit, and far from overflow once squared.
FARTHEST = 1e6
ENERGY_RATE = 0.05
# One absurd value would otherwise colour the diagnosis for many hundreds of rows.
LOUDEST = 1e3
# A coarse or slow sensor repeats itself in normal operation too.
REPEAT_ALLOWANCE = 3
# After this many rows under the limit a fault is over, and must not colour the name of the next.
CALM_ROWS = 10
# A tag counts as rounded after this many new values on a coarser grid, or with as many other tags.
GRID_EVIDENCE = 6
# The lines of `Detector.blame`.
SHARE, VALUE, EXPECTED = range(3)


class Detector:
    """Scores rows whose columns are the baseline's watched tags.

    After a step, these describe the row:

    Attributes:
        distance: Its raw score.
        severity: Its smoothed score over the limit, with no cap.
        region: The state of normal operation that it is nearest to.
        missing, frozen: As in a `Verdict`.
        bias, energy: The running mean of each tag's surprise, given all else, and of its square.
            They are a fault's *signature*: which tags keep disagreeing, and which way.
    """

    def __init__(self, model: NormalModel, settings: Settings) -> None:
        baseline = model.baseline
        self.model, self._tags, self.limit = model, baseline.watched, baseline.limit
        self._smoothing, self._released = settings.smoothing, baseline.version == 1
        self._moving = len(baseline.tags)
        tags = self.width = len(self._tags)
        patience = np.maximum(settings.frozen_after, REPEAT_ALLOWANCE * model.longest_repeats)
        self._patience = np.where(np.arange(tags) < self._moving, patience, np.inf)
        self._anchored = model.differenced | [tag in baseline.drifting for tag in self._tags]
        self._coarsest_steps = 10 * (model.highest - model.lowest) * (not self._released)

        # Whatever carries over from one row to the next is a view of this one array. A monitor
        # of version 1 stored it as far as the window.
        width = tags * (baseline.lags + 1)
        sizes = [1, 1, *[tags] * 5, width, 1, *[tags] * 3]
        self.state = np.empty(sum(sizes))
        views = iter(np.split(self.state, np.cumsum(sizes)))
        self._score, self._calm, self._latest, self._held = (next(views) for _ in range(4))
        self._repeats, self.bias, self.energy, self._window = (next(views) for _ in range(4))
        self._uncapped, self._anchor, self._grid_runs, self._steps = (next(views) for _ in range(4))

        self.blame = np.zeros((3, tags))
        self._offset, self._gradient = simd.zeros(1, width, float)[0], np.zeros(width)
        self._filled, self._holed = self._window, dict[Region, Marginal]()
        self.distance = self.severity = 0.0
        self.missing: tuple[Tag, ...] = ()
        self.frozen: tuple[Tag, ...] = ()
        self._stacked: tuple[Floats, Floats, Floats]
        self._one_row: tuple[Floats, Floats]
        self.reset()

    @property
    def rounded(self) -> dict[Tag, float]:
        """The tags that now come on a coarser grid than in the baseline, with its step."""
        tags = np.flatnonzero(self._grid_runs >= GRID_EVIDENCE)
        return {self._tags[tag]: float(self._steps[tag]) for tag in tags}

    @property
    def holes(self) -> Flags:
        """The tags that the last scored row went without."""
        return self._marginal.holes[: len(self._tags)]

    def reset(self) -> None:
        """Forget everything."""
        self._grid_runs[:] = self._steps[:] = 0
        self._choose_regions()
        self.restart()

    def restart(self) -> None:
        """Forget the rows so far, but not their resolution. The lags start as holes."""
        self._latest[:] = self._held[:] = self._window[:] = np.nan
        self._score[0] = self._uncapped[0] = self.model.typical
        self._calm[0], self._repeats[:] = CALM_ROWS, 0
        self._anchor[:] = [self.model.baseline.bands[tag].value for tag in self._tags]
        self._forget_fault()

    def resume(self, state: Floats, version: int) -> None:
        """Take on the `state` of a detector under the same baseline, as a version stored it."""
        self.reset()
        stored = self.state if version > 1 else self.state[: -1 - 3 * len(self._tags)]
        stored[:] = state.reshape(stored.shape)
        if self.is_sound():
            self._choose_regions()

    def is_sound(self) -> bool:
        """Whether a state that came from outside is one that rows could have led to."""
        totals = [self._score, self._uncapped, self._calm, self._repeats, self.energy, self._steps]
        return bool(
            (np.concatenate(totals) >= 0).all()
            and (abs(self.bias) <= LOUDEST).all()
            and (abs(self._anchor) <= LARGEST).all()
            and not (self._steps > 10 * self._coarsest_steps).any()
            and not (abs(self._window) > FARTHEST).any()
            and not (abs(self.state) > LARGEST).any()
        )

    def step(self, row: Floats) -> float | None:
        """Take the next row and return its score, or None when most of its tags are missing."""
        model = self.model
        if _follow_grids(
            row, self._held, model.finest_steps, self._coarsest_steps, self._grid_runs, self._steps
        ):
            self._choose_regions()
        self.frozen = ()
        if _count_repeats(row, self._held, self._repeats, self._patience):
            row = self._without_frozen(row)
        holes = _push(
            row,
            self._latest,
            self._window,
            model.mean,
            model.scale,
            model.differenced,
            self._moving,
        )
        self.missing = self._named(np.isnan(row[: self._moving])) if holes else ()
        if 2 * len(self.missing) > self._moving:
            return None

        self._place(holes)
        if self.distance > self.limit and self._crosses_a_mark():
            self._window[self.width :] = np.nan
            self._place(holes=True)
        scale = self._marginal.residual_scale
        if self._released:
            _follow_gradient(self._gradient, scale, self.bias, self.energy)
        else:
            _follow_surprises(
                self._offset, self.region.naming_weights, scale, self.bias, self.energy
            )
        return self._smooth(self.distance)

    def peek(self, row: Floats) -> float:
        """Return the severity that a row would have, or 0, and stay as before."""
        before, regions = self.state.copy(), self._regions
        severity = 0.0 if self.step(row) is None else self.severity
        self.state[:] = before
        if self._regions is not regions:
            self._choose_regions()
        return severity

    def explain(self) -> None:
        """Fill `blame` with each tag's share of the last distance, value and expected value."""
        model = self.model
        _reconstruct(self._gradient, self._marginal.block_inverses, self._filled, self.blame)
        if self._released:
            origin = self._latest - self._filled[: self.width] * model.scale
            self.blame[VALUE] = self._latest
            self.blame[EXPECTED] *= model.scale
            self.blame[EXPECTED] += np.where(model.differenced, origin, model.mean)
            return
        _in_units(
            self.blame,
            self._latest,
            self._anchor,
            self._anchored,
            model.mean,
            model.scale,
            model.lowest,
            model.highest,
            self._moving,
        )

    def _place(self, holes: bool) -> None:
        """Find the window's nearest region, and its distance and gradient there."""
        if holes:
            self._find_region_despite_holes()
        else:
            if len(self._regions) > 1:
                self.region = self._regions[_nearest(self._window, *self._stacked, self._offset)]
            self._marginal, self._filled = self.region.whole, self._window
        center, precision = self.region.gaussian.center, self.region.padded_precision
        self.distance = _measure(self._filled, center, precision, self._offset, self._gradient)

    def _crosses_a_mark(self) -> bool:
        """Whether the last two rows are each normal, in different regions of which one is a mark.

        Nobody has shown the monitor that step, so the rows before it are no guide.
        """
        if len(self._regions) == self.model.modes or len(self._window) == self.width:
            return False
        centers, precisions = self._one_row
        offsets = self._window[: 2 * self.width].reshape(2, -1) - centers[:, None]
        distances = (offsets @ precisions * offsets).sum(axis=2)
        now, before = distances.argmin(axis=0).tolist()
        normal = distances[now, 0] <= self.limit and distances[before, 1] <= self.limit
        return bool(normal and now != before and max(now, before) >= self.model.modes)

    def _smooth(self, distance: float) -> float:
        """`s = smoothing s + (1 - smoothing) d`, with the distance d capped, and also without."""
        kept, limit = self._smoothing, self.limit
        score = uncapped = kept * self._score.item() + (1 - kept) * min(distance, CAP * limit)
        if distance > CAP * limit:
            uncapped = kept * self._uncapped.item() + (1 - kept) * distance
        self._score[0], self._uncapped[0], self.severity = score, uncapped, uncapped / limit
        self._calm[0] = calm = 0 if score > limit else self._calm.item() + 1
        if calm == CALM_ROWS:
            self._forget_fault()
        if calm and distance <= limit:
            _copy_present(self._latest, self._anchor)
        return score

    def _forget_fault(self) -> None:
        self.bias[:], self.energy[:] = 0, 1

    def _choose_regions(self) -> None:
        """Take the model's regions, with a variance of `step^2 / 12` for each rounded tag."""
        model = self.model
        self._regions, self._holed = model.regions, {}
        if (rounded := self._grid_runs >= GRID_EVIDENCE).any():
            steps = np.minimum(rounded * self._steps / model.scale, FARTHEST)
            noise = np.tile(steps**2 / 12, model.baseline.lags + 1)
            self._regions = tuple(
                replace(region, gaussian=region.gaussian.widened(noise)) for region in model.regions
            )
        self.region = self._regions[0]
        self._marginal = self.region.whole
        if len(self._regions) > 1:
            self._stacked = (
                np.array([region.gaussian.center for region in self._regions]),
                np.array([region.inverse_variances for region in self._regions]),
                np.array([region.padded_precision for region in self._regions]),
            )
        if len(self._regions) > model.modes:
            alone = [region.of_one_row for region in self._regions]
            self._one_row = (
                np.array([g.center for g in alone]),
                np.array([g.precision for g in alone]),
            )

    def _find_region_despite_holes(self) -> None:
        """A dead sensor leaves the same holes in every window, so the last pattern is kept."""
        holes, least = np.isnan(self._window), math.inf
        for region in self._regions:
            marginal = self._holed.get(region)
            if marginal is None or not np.array_equal(holes, marginal.holes):
                marginal = self._holed[region] = Marginal(region.gaussian, len(self._tags), holes)
            filled, distance = marginal.fill(self._window), 0.0
            if len(self._regions) > 1:
                offset = filled - region.gaussian.center
                distance = float(offset @ region.gaussian.precision @ offset)
            if distance < least:
                least, self.region, self._marginal, self._filled = (
                    distance,
                    region,
                    marginal,
                    filled,
                )

    def _without_frozen(self, row: Floats) -> Floats:
        """Drop stuck tags, unless one is outside its normal range.

        Then something has saturated or tripped, and the still values are evidence of the fault.
        """
        frozen = (self._repeats >= self._patience) & ~np.isnan(row)
        self.frozen = self._named(frozen)
        usual = (self.model.lowest <= row) & (row <= self.model.highest)
        return np.where(frozen, np.nan, row) if usual[frozen].all() else row

    def _named(self, flags: Flags) -> tuple[Tag, ...]:
        return tuple(self._tags[tag] for tag in np.flatnonzero(flags).tolist())


def standardized(model: NormalModel, stretch: Floats) -> Floats:
    """Consecutive rows as they would stand in a detector's windows."""
    rows, latest = np.empty(stretch.shape), np.full(stretch.shape[1], np.nan)
    moving = len(model.baseline.tags)
    for row, out in zip(np.ascontiguousarray(stretch), rows, strict=True):
        _push(row, latest, out, model.mean, model.scale, model.differenced, moving)
    return rows


@inline_kernel
def is_on_grid(value: float, step: float) -> bool:
    """Whether a value is a whole number of steps, but for the error of single precision."""
    steps = value / step
    return bool(abs(steps - np.rint(steps)) < 1e-3)


@kernel
def _follow_grids(
    row: Floats, held: Floats, finest: Floats, coarsest: Floats, runs: Floats, steps: Floats
) -> bool:
    """Follow, for each tag, its run of new values on a decimal grid coarser than the baseline's.

    `steps` has the coarsest grid that the whole run is on. Tell if a rounded tag's has changed.
    """
    changed, new, on_grids = False, 0, 0
    for tag in range(len(row)):
        value, step = row[tag], finest[tag]
        if value == held[tag] or value == 0 or math.isnan(value) or step > coarsest[tag]:
            continue
        new += 1
        if not is_on_grid(value, step):
            changed |= runs[tag] >= GRID_EVIDENCE
            runs[tag] = 0
            continue
        most = steps[tag] if runs[tag] else coarsest[tag]
        while 9.9 * step < most and is_on_grid(value, 10 * step):
            step *= 10
        changed |= runs[tag] == GRID_EVIDENCE - 1
        changed |= runs[tag] >= GRID_EVIDENCE and step != steps[tag]
        steps[tag], runs[tag] = step, min(runs[tag] + 1, GRID_EVIDENCE)
        on_grids += 1
    if on_grids >= GRID_EVIDENCE and on_grids >= 0.7 * new:
        for tag in range(len(row)):
            if 0 < runs[tag] < GRID_EVIDENCE:
                runs[tag], changed = GRID_EVIDENCE, True
    return changed


@kernel
def _count_repeats(row: Floats, held: Floats, repeats: Floats, patience: Floats) -> bool:
    """Count the rows for which each tag has held its value; tell if any is out of patience."""
    frozen = False
    for tag in range(len(row)):
        if not math.isnan(row[tag]):
            repeats[tag] = repeats[tag] + 1 if row[tag] == held[tag] else 1
            held[tag] = row[tag]
            frozen |= repeats[tag] >= patience[tag]
    return frozen


@kernel
def _push(
    row: Floats,
    latest: Floats,
    window: Floats,
    mean: Floats,
    scale: Floats,
    differenced: Flags,
    moving: int,
) -> bool:
    """Put the standardised row at the front of the window; tell if the window has holes.

    The tags after the first `moving` were constant. They have no scale of their own, so their
    moves count logarithmically, and one that is absent or only rounded has not moved.
    """
    tags = len(row)
    for column in range(len(window) - 1, tags - 1, -1):
        window[column] = window[column - tags]
    for tag in range(tags):
        value = row[tag]
        if tag >= moving and (math.isnan(value) or _is_rounded(mean[tag], value)):
            value = mean[tag]
        origin = latest[tag] + mean[tag] if differenced[tag] else mean[tag]
        z = (value - origin) / scale[tag]
        z = math.copysign(FARTHEST, z) if abs(z) > FARTHEST else z
        latest[tag], window[tag] = value, z if tag < moving else math.asinh(z)
    holes = False
    for z in window:
        holes |= math.isnan(z)
    return holes


@inline_kernel
def _is_rounded(exact: float, value: float) -> bool:
    """Whether a value is another to one or more decimals."""
    return value == exact or (
        abs(value - exact) < 0.1 * abs(exact)
        and (
            (is_on_grid(value, 0.1) and abs(value - exact) <= 0.05)
            or (is_on_grid(value, 0.01) and abs(value - exact) <= 0.005)
            or (is_on_grid(value, 0.001) and abs(value - exact) <= 0.0005)
        )
    )


@kernel
def _nearest(
    window: Floats,
    centers: Floats,
    inverse_variances: Floats,
    precisions: Floats,
    offset: Floats,
) -> int:
    """The region with the least distance. One column alone bounds that from below."""
    nearest, least = 0, math.inf
    for region in range(len(centers)):
        bound = 0.0
        for i in range(len(window)):
            offset[i] = window[i] - centers[region, i]
            bound = max(bound, offset[i] ** 2 * inverse_variances[region, i])
        if bound < least:
            distance = 0.0
            for i in range(len(window)):
                distance += offset[i] * simd.dot(precisions[region, i], offset)
            if distance < least:
                nearest, least = region, distance
    return nearest


@kernel
def _measure(
    window: Floats, center: Floats, precision: Floats, offset: Floats, gradient: Floats
) -> float:
    """`d = x'Px` for the centred window x, leaving x in `offset` and `g = Px` in `gradient`.

    `offset` and the rows of `precision` are padded for `simd`.
    """
    for i in range(len(window)):
        offset[i] = window[i] - center[i]
    distance = 0.0
    for i in range(len(window)):
        gradient[i] = simd.dot(precision[i], offset)
        distance += gradient[i] * offset[i]
    return max(distance, 0.0)


@inline_kernel
def _follow(tag: int, surprise: float, bias: Floats, energy: Floats) -> None:
    surprise = min(max(surprise, -LOUDEST), LOUDEST)
    bias[tag] += ENERGY_RATE * (surprise - bias[tag])
    energy[tag] += ENERGY_RATE * (surprise * surprise - energy[tag])


@kernel
def _follow_surprises(
    offset: Floats, weights: Floats, residual_scale: Floats, bias: Floats, energy: Floats
) -> None:
    """Update the signature. A missing tag, whose `residual_scale` is NaN, surprises nobody."""
    for tag in range(len(energy)):
        missing = math.isnan(residual_scale[tag])
        _follow(tag, 0.0 if missing else simd.dot(weights[tag], offset), bias, energy)


@kernel
def _follow_gradient(
    gradient: Floats, residual_scale: Floats, bias: Floats, energy: Floats
) -> None:
    """Update the signature as version 1 does. A missing tag's part stays as it is."""
    for tag in range(len(energy)):
        if not math.isnan(residual_scale[tag]):
            _follow(tag, gradient[tag] * residual_scale[tag], bias, energy)


@kernel
def _copy_present(values: Floats, out: Floats) -> None:
    for tag in range(len(values)):
        if not math.isnan(values[tag]):
            out[tag] = values[tag]


@kernel
def _reconstruct(gradient: Floats, inverses: Floats, window: Floats, blame: Floats) -> None:
    """Reconstruction-based contributions, as shares of their sum, and standardised expectations.

    Correcting tag j alone by `f = Q_jj^-1 g_j` lowers the distance by `g_j' f`, which is the most
    that the tag can account for. A tag that the newest row lacks has no share.
    """
    tags, depth, total = len(inverses), inverses.shape[1], 0.0
    for tag in range(tags):
        amount = 0.0
        for a in range(depth):
            f = 0.0
            for b in range(depth):
                f += inverses[tag, a, b] * gradient[b * tags + tag]
            amount += f * gradient[a * tags + tag]
            if a == 0:
                blame[EXPECTED, tag] = window[tag] - f
        blame[SHARE, tag] = amount if inverses[tag, 0, 0] else 0.0
        total += blame[SHARE, tag]
    for tag in range(tags):
        blame[SHARE, tag] = blame[SHARE, tag] / total if total > 0 else 0.0


@kernel
def _in_units(
    blame: Floats,
    latest: Floats,
    anchor: Floats,
    anchored: Flags,
    mean: Floats,
    scale: Floats,
    lowest: Floats,
    highest: Floats,
    moving: int,
) -> None:
    """Add the values, and turn the expectations into readings that the plant has really had.

    A drifting tag has no usual level, and is expected where it last stood in normal operation.
    """
    for tag in range(len(latest)):
        z = blame[EXPECTED, tag]
        expected = mean[tag] + scale[tag] * (z if tag < moving else math.sinh(z))
        expected = min(max(expected, lowest[tag]), highest[tag])
        blame[VALUE, tag] = latest[tag]
        blame[EXPECTED, tag] = anchor[tag] if anchored[tag] else expected
