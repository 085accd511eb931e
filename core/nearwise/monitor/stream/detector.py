"""The running filters that turn consecutive rows into a score, its tags and a signature."""

import math

import numpy as np

from nearwise._kernels import simd
from nearwise._kernels.jit import inline_kernel, kernel
from nearwise.data.bounds import LARGEST
from nearwise.monitor.baseline.calibration import CAP
from nearwise.monitor.baseline.gaussian import Marginal
from nearwise.monitor.baseline.model import NormalModel, Region
from nearwise.monitor.baseline.signals import (
    ANCHORED,
    COARSEST,
    DIFFERENCED,
    FARTHEST,
    FINEST,
    HIGHEST,
    LOWEST,
    MEAN,
    PATIENCE,
    SCALE,
    clip,
    is_on_grid,
    push,
    tag_table,
)
from nearwise.monitor.settings import MonitorSettings
from nearwise.monitor.terms import Flags, Floats, Integers, Tag

ENERGY_RATE = 0.05
# One absurd value would otherwise colour the diagnosis for many hundreds of rows.
LOUDEST = 1e3
# After this many rows under the limit a fault is over, and must not colour the name of the next.
CALM_ROWS = 10
# A tag counts as rounded after this many new values on a coarser grid, or with as many other tags.
GRID_EVIDENCE = 6
REPORTED_TAGS = 5
NO_HOLES = np.empty(0, np.intp)
# The lines of `Detector.contributions`.
SHARE, VALUE, EXPECTED = range(3)
# Each argument of a kernel adds to the time of a call, so what is followed from row to row goes in
# two tables, with these lines, and three numbers.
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

    def __init__(self, model: NormalModel, settings: MonitorSettings) -> None:
        self.model = model
        self.limit = model.limit
        self._tags = model.watched
        self._smoothing = settings.smoothing
        self._moving = len(model.tags)
        self._has_marks = len(model.regions) > model.modes
        self._parameters = tag_table(model, settings.frozen_after)
        tags = self.width = len(self._tags)

        # Whatever carries over from one row to the next is a view of this one array.
        width = tags * (model.lags + 1)
        self.state = np.empty(2 + 5 * tags + width + 3 * tags + 1)
        cuts = np.cumsum([2, 5 * tags, width, 3 * tags])
        _, filters, self._window, tracking, _ = np.split(self.state, cuts)
        self._filters, self._tracking = filters.reshape(5, tags), tracking.reshape(3, tags)
        self._latest, _, _, self.bias, self.energy = self._filters

        self.contributions, self.largest = np.zeros((3, tags)), np.zeros((REPORTED_TAGS, 4))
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
        self._tracking[ANCHOR] = [band.value for band in self.model.bands]

    def resume(self, state: Floats) -> None:
        """Take on the `state` of a detector under the same baseline."""
        self.state[:] = state.reshape(self.state.shape)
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
        regrid, frozen = _follow_sensors(row, self._parameters, self._filters, self._tracking)
        if regrid:
            self._allow_for_rounding()
        self.frozen = self.missing = ()
        if frozen:
            row = self._without_frozen(row)
        if holes := push(row, self._parameters, self._latest, self._window, self._moving):
            self.missing = self._named(np.isnan(row[: self._moving]))
            if 2 * len(self.missing) > self._moving:
                return None

        self._place(holes)
        if self._has_marks and self.distance > self.limit and self._crosses_a_mark():
            self._window[self.width :] = np.nan
            self._place(holes=True)
        score, self.severity = _smooth(
            self.distance,
            self.limit,
            self._smoothing,
            self._offset,
            self.region.naming_weights,
            self._marginal.holes,
            self.state,
            self._filters,
            self._tracking,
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

        `largest` gets a line for each of the largest shares: its tag's place, and those three.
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
            absent = np.isnan(window).nonzero()[0] if holes else NO_HOLES
            scratch = self._offset, np.empty((len(absent), len(absent) + 1))
            self._nearest = _nearest(window, absent, *model.stacked, self._nearest, *scratch)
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
        center, precision = region.gaussian.center, region.padded_precision
        self.distance = _measure(self._filled, center, precision, self._offset, self._gradient)

    def _crosses_a_mark(self) -> bool:
        """Whether the last two rows are each normal, in different regions of which one is a mark.

        Nobody has shown the monitor that step, so the rows before it are no guide.
        """
        if len(self._window) == self.width:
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


@kernel
def _follow_sensors(
    row: Floats, parameters: Floats, filters: Floats, tracking: Floats
) -> tuple[bool, bool]:
    """Tell whether the grid of a rounded tag has changed, and whether any tag is frozen.

    For each tag, this counts the rows for which it has held its value, and its run of new values
    on a decimal grid coarser than the baseline's. Its step is the coarsest that fits the whole run.
    """
    runs, steps = tracking[GRID_RUNS], tracking[STEPS]
    changed, frozen, known, new, on_grids = False, False, False, 0, 0
    for tag in range(len(row)):
        value, run = row[tag], runs[tag]
        rounded = run >= GRID_EVIDENCE
        known |= rounded
        if math.isnan(value):
            continue
        held = value == filters[HELD, tag]
        repeats = filters[REPEATS, tag] + 1 if held else 1.0
        filters[HELD, tag], filters[REPEATS, tag] = value, repeats
        frozen |= repeats >= parameters[PATIENCE, tag]

        step, coarsest = parameters[FINEST, tag], parameters[COARSEST, tag]
        if held or value == 0 or step > coarsest:
            continue
        new += 1
        if is_on_grid(value, step):
            most = steps[tag] if run else coarsest
            while 9.9 * step < most and is_on_grid(value, 10 * step):
                step *= 10
            changed |= step != steps[tag] if rounded else run == GRID_EVIDENCE - 1
            steps[tag], runs[tag] = step, run if rounded else run + 1
            on_grids += 1
        else:
            changed |= rounded
            runs[tag] = 0
    # A whole row on grids settles it at once. Later, single tags land on one by chance.
    if not known and on_grids >= GRID_EVIDENCE and on_grids >= 0.7 * new:
        changed = True
        for tag in range(len(row)):
            if runs[tag]:
                runs[tag] = GRID_EVIDENCE
    return changed, frozen


@kernel
def _nearest(
    window: Floats,
    holes: Integers,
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
            bound = max(bound, offset[i] * offset[i] * inverse_variances[region, i])
        if bound < least:
            distance = _distance(offset, precisions[region], holes, system)
            if distance < least:
                nearest, least = region, distance
    return nearest


@kernel
def _distance(offset: Floats, precision: Floats, holes: Integers, system: Floats) -> float:
    """`x'Px - g_m' P_mm^-1 g_m`, where the centred window x has zeros in its holes m, and g = Px.

    `system` has room for `[P_mm, g_m]`, which is reduced by Gaussian elimination.
    """
    distance, count = 0.0, len(holes)
    for i in range(len(precision)):
        distance += offset[i] * simd.dot(precision[i], offset)
    for row in range(count):
        coupling, line = precision[holes[row]], system[row]
        for column in range(count):
            line[column] = coupling[holes[column]]
        line[count] = simd.dot(coupling, offset)
        for pivot in range(row):
            factor = system[pivot, row] / system[pivot, pivot]
            for column in range(row, count + 1):
                line[column] -= factor * system[pivot, column]
        distance -= line[count] * line[count] / line[row]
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
def _smooth(
    distance: float,
    limit: float,
    kept: float,
    offset: Floats,
    weights: Floats,
    holes: Flags,
    state: Floats,
    filters: Floats,
    tracking: Floats,
) -> tuple[float, float]:
    """Return the score `s = kept s + (1 - kept) d`, with the distance d capped, and the severity.

    It also updates the signature, in which a missing tag surprises nobody.
    """
    score = uncapped = kept * state[SCORE] + (1 - kept) * clip(distance, 0.0, CAP * limit)
    if distance > CAP * limit:
        uncapped = kept * state[UNCAPPED] + (1 - kept) * distance
    calm = 0.0 if score > limit else state[CALM] + 1
    state[SCORE], state[UNCAPPED], state[CALM] = score, uncapped, calm

    for tag in range(len(weights)):
        if calm == CALM_ROWS:
            filters[BIAS, tag], filters[ENERGY, tag] = 0.0, 1.0
        else:
            surprise = 0.0 if holes[tag] else simd.dot(weights[tag], offset)
            surprise = clip(surprise, -LOUDEST, LOUDEST)
            filters[BIAS, tag] += ENERGY_RATE * (surprise - filters[BIAS, tag])
            filters[ENERGY, tag] += ENERGY_RATE * (surprise * surprise - filters[ENERGY, tag])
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
    """Reconstruction-based contributions, as shares of their sum, and the readings expected.

    Correcting tag j alone by `f = Q_jj^-1 g_j` lowers the distance by `g_j' f`, which is the most
    that the tag can account for. A tag that the newest row lacks has no share.
    """
    tags, depth, total = len(inverses), inverses.shape[1], 0.0
    for tag in range(tags):
        amount = f = 0.0
        for a in range(depth - 1, -1, -1):  # This leaves in f the correction of the newest row.
            f = 0.0
            for b in range(depth):
                f += inverses[tag, a, b] * gradient[b * tags + tag]
            amount += f * gradient[a * tags + tag]
        contributions[SHARE, tag] = amount = amount if inverses[tag, 0, 0] else 0.0
        total += amount
        contributions[VALUE, tag] = value = filters[LATEST, tag]
        if parameters[ANCHORED, tag]:  # It drifts, and is expected where it last was normal.
            contributions[EXPECTED, tag] = tracking[ANCHOR, tag]
        else:
            z = window[tag] - f if tag < moving else math.sinh(window[tag] - f)
            contributions[EXPECTED, tag] = _in_units(z, value, window[tag], parameters, tag)

    for rank in range(len(largest)):
        largest[rank, 1] = 0.0
    if total > 0:
        for tag in range(tags):
            contributions[SHARE, tag] /= total
            rank_among(largest, tag, contributions[SHARE, tag])
    for rank in range(len(largest)):
        tag = int(largest[rank, 0])
        largest[rank, 2], largest[rank, 3] = contributions[VALUE, tag], contributions[EXPECTED, tag]


@inline_kernel
def _in_units(z: float, value: float, signal: float, parameters: Floats, tag: int) -> float:
    """A standardised z as a reading within the tag's range, given that `value` gave `signal`."""
    scale, lowest = parameters[SCALE, tag], parameters[LOWEST, tag]
    origin = value - signal * scale if parameters[DIFFERENCED, tag] else parameters[MEAN, tag]
    reading = clip(origin + scale * z, lowest, parameters[HIGHEST, tag])
    return lowest if reading - lowest < 1e-6 * scale else reading  # A stopped pump reads 0.


@inline_kernel
def rank_among(ranking: Floats, place: int, weight: float) -> None:
    """Insert a place and its weight among lines that begin with such pairs, heaviest first."""
    rank = last = len(ranking) - 1
    while rank >= 0 and ranking[rank, 1] < weight:
        if rank < last:
            ranking[rank + 1, 0], ranking[rank + 1, 1] = ranking[rank, 0], ranking[rank, 1]
        ranking[rank, 0], ranking[rank, 1] = place, weight
        rank -= 1
