"""The running filters that turn consecutive rows into a score, its tags and a signature."""

import math

import numpy as np

from nearwise._inputs.bounds import LARGEST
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
REPORTED_TAGS = 5
# The lines of `Detector.contributions`.
SHARE, VALUE, EXPECTED = range(3)
# Each argument of a kernel costs as much as its work on a row, so what is known of the tags goes
# in one table, with these lines,
MEAN, SCALE, DIFFERENCED, ANCHORED, LOWEST, HIGHEST, PATIENCE, FINEST, COARSEST = range(9)
# and what is followed from row to row in two more, and three numbers.
LATEST, HELD, REPEATS, BIAS, ENERGY = range(5)
ANCHOR, GRID_RUNS, STEPS = range(3)
SCORE, CALM, UNCAPPED = 0, 1, -1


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
        self._parameters = _parameters(model, settings)

        # Whatever carries over from one row to the next is a view of this one array. A monitor
        # of version 1 stored it as far as the window.
        width = tags * (baseline.lags + 1)
        self.state = np.empty(2 + 5 * tags + width + 3 * tags + 1)
        cuts = np.cumsum([2, 5 * tags, width, 3 * tags])
        _, filters, self._window, tracking, _ = np.split(self.state, cuts)
        self._filters, self._tracking = filters.reshape(5, tags), tracking.reshape(3, tags)
        self.bias, self.energy = self._filters[BIAS], self._filters[ENERGY]

        self.contributions, self.largest = np.zeros((3, tags)), np.zeros((4, REPORTED_TAGS))
        self._offset, self._gradient = simd.zeros(1, width, float)[0], np.zeros(width)
        self._filled, self._holed = self._window, dict[Region, Marginal]()
        self.distance = self.severity = 0.0
        self.missing: tuple[Tag, ...] = ()
        self.frozen: tuple[Tag, ...] = ()
        self._in_force, self._nearest = model, 0
        self.region = model.regions[0]
        self._marginal = self.region.whole
        self.reset()

    @property
    def rounded(self) -> dict[Tag, float]:
        """The tags that now come on a coarser grid than in the baseline, with its step."""
        tags = np.flatnonzero(self._tracking[GRID_RUNS] >= GRID_EVIDENCE)
        return {self._tags[tag]: float(self._tracking[STEPS, tag]) for tag in tags}

    @property
    def holes(self) -> Flags:
        """The tags that the last scored row went without."""
        return self._marginal.holes[: len(self._tags)]

    def reset(self) -> None:
        """Forget everything."""
        self._tracking[GRID_RUNS] = self._tracking[STEPS] = 0
        self._allow_for_rounding()
        self.restart()

    def restart(self) -> None:
        """Forget the rows so far, but not their resolution. The lags start as holes."""
        self._filters[:] = np.array([np.nan, np.nan, 0, 0, 1])[:, None]
        self._window[:] = np.nan
        self.state[[SCORE, CALM, UNCAPPED]] = self.model.typical, CALM_ROWS, self.model.typical
        self._tracking[ANCHOR] = [self.model.baseline.bands[tag].value for tag in self._tags]

    def resume(self, state: Floats, version: int) -> None:
        """Take on the `state` of a detector under the same baseline, as a version stored it."""
        self.restart()
        self._tracking[GRID_RUNS] = self._tracking[STEPS] = 0
        stored = self.state if version > 1 else self.state[: -1 - 3 * len(self._tags)]
        stored[:] = state.reshape(stored.shape)
        if self.is_sound():
            self._allow_for_rounding()

    def is_sound(self) -> bool:
        """Whether a state that came from outside is one that rows could have led to."""
        steps = self._tracking[STEPS]
        totals = [self.state[[SCORE, CALM, UNCAPPED]], self._filters[REPEATS], self.energy, steps]
        return bool(
            (np.concatenate(totals) >= 0).all()
            and (abs(self.bias) <= LOUDEST).all()
            and (abs(self._tracking[ANCHOR]) <= LARGEST).all()
            and not (steps > 10 * self._parameters[COARSEST]).any()
            and not (abs(self._window) > FARTHEST).any()
            and not (abs(self.state) > LARGEST).any()
        )

    def step(self, row: Floats) -> float | None:
        """Take the next row and return its score, or None when most of its tags are missing."""
        parameters, filters, window = self._parameters, self._filters, self._window
        regrid, frozen, holes = _take(
            row, parameters, filters, self._tracking, window, self._moving
        )
        if regrid:
            self._allow_for_rounding()
        self.frozen = ()
        if frozen:
            row = self._without_frozen(row)
            holes = _push(row, parameters, filters[LATEST], window, self._moving)
        self.missing = self._named(np.isnan(row[: self._moving])) if holes else ()
        if 2 * len(self.missing) > self._moving:
            return None

        self._place(holes)
        if self.distance > self.limit and self._crosses_a_mark():
            self._window[self.width :] = np.nan
            self._place(holes=True)
        region = self.region
        weights = region.padded_precision if self._released else region.naming_weights
        scale = self._marginal.residual_scale
        _follow_surprises(self._offset, weights, scale, filters, self._released)
        score, self.severity = _smooth(
            self.distance, self.limit, self._smoothing, self.state, filters, self._tracking
        )
        return score

    def peek(self, row: Floats) -> float:
        """Return the severity that a row would have, or 0, and stay as before."""
        before, in_force = self.state.copy(), self._in_force
        severity = 0.0 if self.step(row) is None else self.severity
        self.state[:] = before
        if self._in_force is not in_force:
            self._allow_for_rounding()
        return severity

    def explain(self) -> None:
        """Fill `contributions` with each tag's share, value and expected value in the last row.

        `largest` gets the places of the largest shares, and then those three lines for them.
        """
        _explain(
            self._gradient,
            self._marginal.block_inverses,
            self._filled,
            self._parameters,
            self._filters,
            self._tracking,
            self._moving,
            self.contributions,
            self.largest,
        )

    def _place(self, holes: bool) -> None:
        """Find the window's nearest region, and its distance and gradient there."""
        model, window = self._in_force, self._window
        if len(model.regions) > 1:
            count = np.count_nonzero(np.isnan(window)) if holes else 0
            system = np.empty((count, count + 1))
            self._nearest = _nearest(window, *model.stacked, self._nearest, self._offset, system)
        self._measure_in(model.regions[self._nearest], holes)
        if self._nearest >= model.modes and self.distance > CAP * self.limit:
            # A mark is wider than a mode, and so is nearest to any large fault. The score is at
            # its cap either way, so take a mode if one faulty tag explains the window better there.
            regions = (self.region, *model.regions[: model.modes])
            best = min(regions, key=lambda region: region.distance_but_for_one_tag(self._filled))
            if best is not self.region:
                self._measure_in(best, holes)

    def _measure_in(self, region: Region, holes: bool) -> None:
        self.region, window = region, self._window
        self._marginal, self._filled = region.whole, window
        if holes:
            # A dead sensor leaves the same holes in every window, so the last pattern is kept.
            pattern, known = np.isnan(window), self._holed.get(region)
            if known is None or not np.array_equal(pattern, known.holes):
                known = self._holed[region] = Marginal(region.gaussian, self.width, pattern)
            self._marginal, self._filled = known, known.fill(window)
        center, precision = self.region.gaussian.center, self.region.padded_precision
        self.distance = _measure(self._filled, center, precision, self._offset, self._gradient)

    def _crosses_a_mark(self) -> bool:
        """Whether the last two rows are each normal, in different regions of which one is a mark.

        Nobody has shown the monitor that step, so the rows before it are no guide.
        """
        if len(self.model.regions) == self.model.modes or len(self._window) == self.width:
            return False
        centers, precisions = self._in_force.stacked_for_one_row
        offsets = self._window[: 2 * self.width].reshape(2, -1) - centers[:, None]
        distances = (offsets @ precisions * offsets).sum(axis=2)
        now, before = distances.argmin(axis=0).tolist()
        normal = distances[now, 0] <= self.limit and distances[before, 1] <= self.limit
        return bool(normal and now != before and max(now, before) >= self.model.modes)

    def _allow_for_rounding(self) -> None:
        steps = np.where(self._tracking[GRID_RUNS] >= GRID_EVIDENCE, self._tracking[STEPS], 0)
        self._in_force, self._holed = self.model.rounded_to(steps), {}

    def _without_frozen(self, row: Floats) -> Floats:
        """Drop stuck tags, unless one is outside its normal range.

        Then something has saturated or tripped, and the still values are evidence of the fault.
        """
        frozen = (self._filters[REPEATS] >= self._parameters[PATIENCE]) & ~np.isnan(row)
        self.frozen = self._named(frozen)
        usual = (self.model.lowest <= row) & (row <= self.model.highest)
        return np.where(frozen, np.nan, row) if usual[frozen].all() else row

    def _named(self, flags: Flags) -> tuple[Tag, ...]:
        return tuple(self._tags[tag] for tag in np.flatnonzero(flags).tolist())


def standardized(model: NormalModel, settings: Settings, stretch: Floats) -> Floats:
    """Consecutive rows as they would stand in a detector's windows."""
    rows, latest = np.empty(stretch.shape), np.full(stretch.shape[1], np.nan)
    parameters, moving = _parameters(model, settings), len(model.baseline.tags)
    for row, out in zip(np.ascontiguousarray(stretch), rows, strict=True):
        _push(row, parameters, latest, out, moving)
    return rows


def _parameters(model: NormalModel, settings: Settings) -> Floats:
    baseline = model.baseline
    parameters = np.zeros((COARSEST + 1, len(model.mean)))
    parameters[MEAN], parameters[SCALE], parameters[DIFFERENCED] = (
        model.mean,
        model.scale,
        model.differenced,
    )
    parameters[PATIENCE] = np.maximum(
        settings.frozen_after, REPEAT_ALLOWANCE * model.longest_repeats
    )
    parameters[PATIENCE, len(baseline.tags) :] = np.inf
    parameters[LOWEST], parameters[HIGHEST], parameters[FINEST] = (
        -np.inf,
        np.inf,
        model.finest_steps,
    )
    if baseline.version > 1:
        parameters[ANCHORED] = model.differenced | [
            tag in baseline.drifting for tag in baseline.watched
        ]
        parameters[LOWEST], parameters[HIGHEST] = model.lowest, model.highest
        parameters[COARSEST] = 10 * (model.highest - model.lowest)
    return parameters


@kernel
def _take(
    row: Floats, parameters: Floats, filters: Floats, tracking: Floats, window: Floats, moving: int
) -> tuple[bool, bool, bool]:
    """Tell whether a grid has changed, a tag is frozen, and the window has holes.

    The row goes into the window unless a tag is frozen.
    """
    held = filters[HELD]
    regrid = _follow_grids(
        row, held, parameters[FINEST], parameters[COARSEST], tracking[GRID_RUNS], tracking[STEPS]
    )
    if _count_repeats(row, held, filters[REPEATS], parameters[PATIENCE]):
        return regrid, True, False
    return regrid, False, _push(row, parameters, filters[LATEST], window, moving)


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
    changed, known, new, on_grids = False, False, 0, 0
    for tag in range(len(row)):
        known |= runs[tag] >= GRID_EVIDENCE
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
    # A whole row on grids settles it at once. Later, single tags land on one by chance.
    if not known and on_grids >= GRID_EVIDENCE and on_grids >= 0.7 * new:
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
def _push(row: Floats, parameters: Floats, latest: Floats, window: Floats, moving: int) -> bool:
    """Put the standardised row at the front of the window; tell if the window has holes.

    The tags after the first `moving` were constant. They have no scale of their own, so their
    moves count logarithmically, and one that is absent or only rounded has not moved.
    """
    tags, mean, scale, differenced = (
        len(row),
        parameters[MEAN],
        parameters[SCALE],
        parameters[DIFFERENCED],
    )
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
        abs(value - exact) < 0.02 * abs(exact)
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
    last: int,
    offset: Floats,
    system: Floats,
) -> int:
    """The region with the least distance. One column alone bounds that from below.

    The `last` one is tried first, since it is the likeliest to rule the others out.
    """
    nearest, least = last, math.inf
    for turn in range(len(centers)):
        region, bound = (last + turn) % len(centers), 0.0
        for i in range(len(window)):
            offset[i] = 0.0 if math.isnan(window[i]) else window[i] - centers[region, i]
            bound = max(bound, offset[i] ** 2 * inverse_variances[region, i])
        if bound < least:
            distance = _distance(window, precisions[region], offset, system)
            if distance < least:
                nearest, least = region, distance
    return nearest


@kernel
def _distance(window: Floats, precision: Floats, offset: Floats, system: Floats) -> float:
    """`x'Px - g_m' P_mm^-1 g_m`, where the centred window x has zeros in its holes m, and g = Px.

    `system` has room for `[P_mm, g_m]`, which is reduced by Gaussian elimination.
    """
    distance, holes, row = 0.0, len(system), 0
    for i in range(len(window)):
        gradient = simd.dot(precision[i], offset)
        distance += offset[i] * gradient
        if math.isnan(window[i]):
            column = 0
            for j in range(len(window)):
                if math.isnan(window[j]):
                    system[row, column], column = precision[i, j], column + 1
            system[row, holes], row = gradient, row + 1
    for pivot in range(holes):
        distance -= system[pivot, holes] ** 2 / system[pivot, pivot]
        for row in range(pivot + 1, holes):
            factor = system[pivot, row] / system[pivot, pivot]
            for column in range(row, holes + 1):
                system[row, column] -= factor * system[pivot, column]
    return distance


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


@kernel
def _follow_surprises(
    offset: Floats, weights: Floats, residual_scale: Floats, filters: Floats, released: bool
) -> None:
    """Update the signature. A missing tag, whose `residual_scale` is NaN, surprises nobody.

    Version 1 scales the gradient instead, and leaves a missing tag's part as it is.
    """
    bias, energy = filters[BIAS], filters[ENERGY]
    for tag in range(len(energy)):
        missing = math.isnan(residual_scale[tag])
        if not (missing and released):
            surprise = 0.0 if missing else simd.dot(weights[tag], offset)
            surprise *= residual_scale[tag] if released else 1.0
            surprise = min(max(surprise, -LOUDEST), LOUDEST)
            bias[tag] += ENERGY_RATE * (surprise - bias[tag])
            energy[tag] += ENERGY_RATE * (surprise * surprise - energy[tag])


@kernel
def _smooth(
    distance: float, limit: float, kept: float, state: Floats, filters: Floats, tracking: Floats
) -> tuple[float, float]:
    """The score `s = kept s + (1 - kept) d` with the distance d capped, and the severity."""
    score = uncapped = kept * state[SCORE] + (1 - kept) * min(distance, CAP * limit)
    if distance > CAP * limit:
        uncapped = kept * state[UNCAPPED] + (1 - kept) * distance
    calm = 0.0 if score > limit else state[CALM] + 1
    state[SCORE], state[UNCAPPED], state[CALM] = score, uncapped, calm
    for tag in range(filters.shape[1]):
        if calm == CALM_ROWS:
            filters[BIAS, tag], filters[ENERGY, tag] = 0.0, 1.0
        if calm and distance <= limit and not math.isnan(filters[LATEST, tag]):
            tracking[ANCHOR, tag] = filters[LATEST, tag]
    return score, uncapped / limit


@kernel
def _explain(
    gradient: Floats,
    inverses: Floats,
    window: Floats,
    parameters: Floats,
    filters: Floats,
    tracking: Floats,
    moving: int,
    contributions: Floats,
    largest: Floats,
) -> None:
    _reconstruct(gradient, inverses, window, contributions)
    _in_units(contributions, window, parameters, filters[LATEST], tracking[ANCHOR], moving)
    _pick_largest(contributions, largest)


@kernel
def _reconstruct(gradient: Floats, inverses: Floats, window: Floats, contributions: Floats) -> None:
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
                contributions[EXPECTED, tag] = window[tag] - f
        contributions[SHARE, tag] = amount if inverses[tag, 0, 0] else 0.0
        total += contributions[SHARE, tag]
    for tag in range(tags):
        contributions[SHARE, tag] = contributions[SHARE, tag] / total if total > 0 else 0.0


@kernel
def _in_units(
    contributions: Floats,
    window: Floats,
    parameters: Floats,
    latest: Floats,
    anchor: Floats,
    moving: int,
) -> None:
    """Add the values, and turn the expectations into readings that the plant has really had.

    A drifting tag has no usual level, and is expected where it last stood in normal operation.
    """
    for tag in range(len(latest)):
        z, scale = contributions[EXPECTED, tag], parameters[SCALE, tag]
        origin = (
            latest[tag] - window[tag] * scale
            if parameters[DIFFERENCED, tag]
            else parameters[MEAN, tag]
        )
        expected = origin + scale * (z if tag < moving else math.sinh(z))
        expected = min(max(expected, parameters[LOWEST, tag]), parameters[HIGHEST, tag])
        if expected - parameters[LOWEST, tag] < 1e-6 * scale:  # A stopped pump reads 0, not 1e-13.
            expected = parameters[LOWEST, tag]
        contributions[VALUE, tag] = latest[tag]
        contributions[EXPECTED, tag] = anchor[tag] if parameters[ANCHORED, tag] else expected


@kernel
def _pick_largest(contributions: Floats, largest: Floats) -> None:
    places, shares = largest[0], largest[1 + SHARE]
    for rank in range(len(places)):
        shares[rank] = 0.0
    for tag in range(contributions.shape[1]):
        rank = len(places)
        while rank and shares[rank - 1] < contributions[SHARE, tag]:
            rank -= 1
            if rank + 1 < len(places):
                places[rank + 1], shares[rank + 1] = places[rank], shares[rank]
            places[rank], shares[rank] = tag, contributions[SHARE, tag]
    for rank in range(len(places)):
        largest[1 + VALUE, rank] = contributions[VALUE, int(places[rank])]
        largest[1 + EXPECTED, rank] = contributions[EXPECTED, int(places[rank])]
