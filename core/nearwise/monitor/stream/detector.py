"""The running filters that turn consecutive rows into a score, its tags and a signature."""

import math
from itertools import compress
from typing import NamedTuple

import numpy as np

from nearwise._kernels import simd
from nearwise._kernels.jit import inline_kernel, kernel
from nearwise.data.bounds import LARGEST
from nearwise.monitor.baseline.calibration import CAP
from nearwise.monitor.baseline.locator import Locator
from nearwise.monitor.baseline.model import NormalModel
from nearwise.monitor.baseline.signals import (
    ANCHORED,
    COARSEST,
    DIFFERENCED,
    FARTHEST,
    HIGHEST,
    LOWEST,
    MEAN,
    PATIENCE,
    SCALE,
    Standardizer,
    clip,
)
from nearwise.monitor.settings import MonitorSettings
from nearwise.monitor.stream import blame
from nearwise.monitor.stream.drift import SIZE, Offsets
from nearwise.monitor.stream.sensors import (
    ANCHOR,
    BIAS,
    ENERGY,
    GRID_EVIDENCE,
    GRID_RUNS,
    LATEST,
    REPEAT_ALLOWANCE,
    REPEATS,
    STEPS,
    follow_inputs,
    follow_sensors,
)
from nearwise.monitor.terms import Floats, Tag

ENERGY_RATE = 0.05
# Tags that fall together do not surprise given each other, so a surprise is at least this share of
# the tag's own deviations from its usual level.
OWN_SHARE = 0.4
# One absurd value would otherwise colour the diagnosis for many hundreds of rows.
LOUDEST = 1e3
# After this many rows under the limit a fault is over, and must not colour the name of the next.
CALM_ROWS = 10
# A sudden change is blamed and named apart from an offset whose distance is this many limits.
TELLING_OFFSET = 0.25
REPORTED_TAGS = 5
# The lines of `Detector.contributions`, and the numbers among its `state`.
SHARE, VALUE, EXPECTED = range(3)
SCORE, CALM, UNCAPPED = 0, 1, -1


class Filters(NamedTuple):
    """What a detector carries from one row to the next."""

    state: Floats
    offsets: Floats
    levels: Floats
    explained: Floats
    leeway: float
    discounted: bool


class Detector:
    """Scores rows whose tags are a model's `columns`.

    After a step, these describe the row:

    Attributes:
        distance: Its raw score.
        severity: Its smoothed score over the limit, with no cap.
        missing, frozen: As in a `Verdict`.
        discounted: Whether it is a sudden change on top of a drift, and is told apart from that.
        is_loud: Whether it is over the limit by itself, less that drift.
        bias, energy: The running mean of each tag's surprise, given all else, and of its square.
            They are a fault's *signature*: which tags keep disagreeing, and which way.
    """

    def __init__(self, model: NormalModel, settings: MonitorSettings) -> None:
        self.model = model
        self.limit = model.limit
        self._smoothing = settings.smoothing
        self._moving = len(model.tags)
        self.standardizer = Standardizer(model)
        self._table = self.standardizer.table
        patience = np.maximum(settings.frozen_after, REPEAT_ALLOWANCE * model.longest_repeats)
        patience[self._moving :] = np.inf
        self._table[PATIENCE] = patience
        repeats = np.zeros(0) if model.relation is None else model.relation.longest_repeats
        self._input_patience = np.maximum(settings.frozen_after, REPEAT_ALLOWANCE * repeats)
        self._input_patience[repeats >= model.rows] = np.inf

        self.offsets = Offsets(model, settings.smoothing)
        tags = len(model.watched)
        width = tags * (model.lags + 1)
        cuts = np.cumsum([2, 5 * tags, width, 3 * tags, 2 * len(repeats)])
        self.state = np.empty(cuts[-1] + 1)
        _, filters, self._window, tracking, holding, _ = np.split(self.state, cuts)
        self._holding = holding.reshape(2, len(repeats))
        self._filters = filters.reshape(5, tags)
        self._tracking = tracking.reshape(3, tags)
        self._latest, _, _, self.bias, self.energy = self._filters

        self.locator = Locator(model, self._window)
        self._blame = blame.Blame(model)
        self._no_offsets = np.zeros(tags)
        self._surprises = np.zeros(tags)
        self.contributions = np.zeros((3, tags))
        self.largest = np.zeros((REPORTED_TAGS, 4))
        self.distance = self.severity = 0.0
        self.is_loud = False
        self.missing: tuple[Tag, ...] = ()
        self.frozen: tuple[Tag, ...] = ()
        self.reset()

    @property
    def rounded(self) -> tuple[Tag, ...]:
        """The tags that now come on a coarser grid than in the baseline."""
        return tuple(compress(self.model.watched, self._tracking[GRID_RUNS] >= GRID_EVIDENCE))

    @property
    def frozen_inputs(self) -> tuple[Tag, ...]:
        return tuple(compress(self.model.inputs, self._holding[1] >= self._input_patience))

    def reset(self) -> None:
        """Forget everything."""
        self._tracking[GRID_RUNS] = self._tracking[STEPS] = 0
        self._allow_for_rounding()
        self.offsets.reset()
        self.restart()

    def restart(self) -> None:
        """Forget the rows so far, but not their resolution or offsets. The lags start as holes."""
        self._filters[:] = np.array([np.nan, np.nan, 0, 0, 1])[:, None]
        self._window[:] = self.standardizer.explained[:] = np.nan
        self._holding[:] = 0
        self.state[[SCORE, CALM, UNCAPPED]] = self.model.typical, CALM_ROWS, self.model.typical
        self._tracking[ANCHOR] = [band.value for band in self.model.bands]
        self.standardizer.leeway = 1.0
        self.discounted = False
        self.offsets.restart()

    def position(self) -> Filters:
        offsets = self.offsets
        arrays = self.state, offsets.both, offsets.levels, self.standardizer.explained
        state, both, levels, explained = (array.copy() for array in arrays)
        return Filters(state, both, levels, explained, self.standardizer.leeway, self.discounted)

    def resume(self, filters: Filters) -> None:
        """Go on from the `position` of a detector under the same baseline."""
        self._restore(filters)
        if self.is_sound():
            self._allow_for_rounding()

    def rebase(self, moves: Floats) -> None:
        """Go on from the position of a detector whose tags' usual levels were so much lower."""
        standardised = (moves / self.model.scale).clip(-FARTHEST, FARTHEST)
        self._window.reshape(-1, len(moves))[:] -= standardised
        self.offsets.rebase(standardised)

    def seed(self, offsets: Floats) -> None:
        """Start with the tags so far from their usual levels, as if they had drifted there."""
        standardised = (offsets / self.model.scale).clip(-FARTHEST, FARTHEST)
        self.offsets.seed(standardised, self.locator.region.whole.folded)

    def is_sound(self) -> bool:
        """Whether a state that came from outside is one that rows could have led to."""
        steps = self._tracking[STEPS]
        totals = [self.state[[SCORE, CALM, UNCAPPED]], self._filters[REPEATS], self.energy, steps]
        return bool(
            (np.concatenate(totals) >= 0).all()
            and (abs(self.bias) <= LOUDEST).all()
            and (abs(self._tracking[ANCHOR]) <= LARGEST).all()
            and not (steps > 10 * self._table[COARSEST]).any()
            and not (abs(self._window) > 10 * FARTHEST).any()
            and not (abs(self.state) > LARGEST).any()
        )

    def step(self, row: Floats, in_alarm: bool = False) -> float | None:
        """Take the next row and return its score, or None when most of its tags are missing."""
        regrid, frozen = follow_sensors(row, self._table, self._filters, self._tracking)
        if regrid:
            self._allow_for_rounding()
        self.frozen = ()
        if frozen:
            row = self._without_frozen(row)
        if self._holding.size and follow_inputs(row, self._holding, self._input_patience):
            self.frozen += self.frozen_inputs
        holes = self.standardizer.push(row, self._latest, self._window)
        self.missing = self.standardizer.absent
        if holes:
            is_unjudged = np.isnan(self._latest + self._table[MEAN])
            unjudged = tuple(compress(self.model.tags, is_unjudged.tolist()))
            self.missing += unjudged
            if 2 * len(unjudged) > self._moving:
                return None

        locator, offsets = self.locator, self.offsets
        locator.place(holes)
        leeway = self.standardizer.leeway
        self.distance = locator.distance / leeway
        if self.distance > self.limit and offsets.levels.item(SIZE) > TELLING_OFFSET:
            locator.relocate(offsets.slow, holes)
        offsets.follow(locator, self.distance, leeway, in_alarm)
        discounted = offsets.size > TELLING_OFFSET and (in_alarm or offsets.evidence > 0)
        if discounted:
            locator.discount(offsets.slow)
            if not self.discounted:
                self.bias[:] = 0
                self.energy[:] = 1
        self.discounted = discounted
        self.is_loud = locator.distance > self.limit * leeway
        score, self.severity = _smooth(
            self.distance,
            self.limit,
            self._smoothing,
            locator.centered,
            locator.region.naming_weights,
            locator.region.inverse_variances,
            locator.marginal.newest,
            self.state,
            self._filters,
            self._tracking,
            self._surprises,
        )
        return score

    def peek(self, row: Floats) -> float:
        """Return the severity that a row would have, or 0, and stay as before."""
        locator = self.locator
        before = self.position()
        severity = 0.0 if self.step(row) is None else self.severity
        self._restore(before)
        self.locator = locator
        return severity

    def explain(self, leader: int, new_cause: int | None) -> None:
        """Fill `contributions` with each tag's share, value and expected value in the last row.

        `largest` gets a line for each of the largest shares: its tag's place, and those three.
        The tag at the place `new_cause` comes first there, however small its share.
        `leader` is as in `Blame.find`.
        """
        self._blame.find(self.locator, leader, new_cause is not None)
        _report(
            self._blame.findings,
            self.locator.filled,
            self.offsets.slow if self.discounted else self._no_offsets,
            self._table,
            self._filters,
            self._tracking,
            self._moving,
            self.contributions,
            self.largest,
        )
        if new_cause is not None and self.contributions[SHARE, new_cause]:
            others = self.largest[self.largest[:, 0] != new_cause][: REPORTED_TAGS - 1]
            self.largest[:] = 0
            self.largest[0] = new_cause, *self.contributions[:, new_cause]
            self.largest[1 : 1 + len(others)] = others

    def _restore(self, filters: Filters) -> None:
        self.state[:] = filters.state
        self.offsets.both[:] = filters.offsets
        self.offsets.levels[:] = filters.levels
        self.standardizer.explained[:] = filters.explained
        self.standardizer.leeway = filters.leeway
        self.discounted = filters.discounted

    def _allow_for_rounding(self) -> None:
        steps = np.where(self._tracking[GRID_RUNS] >= GRID_EVIDENCE, self._tracking[STEPS], 0)
        model = self.model.rounded_to(steps)
        if model is not self.locator.model:
            self.locator = Locator(model, self._window)

    def _without_frozen(self, row: Floats) -> Floats:
        """Drop stuck tags, unless one is outside its normal range.

        Then something has saturated or tripped, and the still values are evidence of the fault.
        """
        model = self.model
        stuck = (self._filters[REPEATS] >= self._table[PATIENCE]).nonzero()[0].tolist()
        frozen = [tag for tag in stuck if not math.isnan(row[tag])]
        self.frozen = tuple([model.watched[tag] for tag in frozen])
        if all(model.lowest[tag] <= row[tag] <= model.highest[tag] for tag in frozen):
            row = row.copy()
            row.put(frozen, np.nan)
        return row


@kernel
def _smooth(
    distance: float,
    limit: float,
    kept: float,
    centered: Floats,
    weights: Floats,
    inverse_variances: Floats,
    present: Floats,
    state: Floats,
    filters: Floats,
    tracking: Floats,
    surprises: Floats,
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
        surprises[tag] = simd.dot(weights[tag], centered)
    bias, energy = filters[BIAS], filters[ENERGY]
    for tag in range(len(weights)):  # With no branch, the loop is vectorised.
        own = OWN_SHARE * centered[tag] * math.sqrt(inverse_variances[tag])
        given_all = surprises[tag]
        surprise = own if abs(own) > abs(given_all) else given_all
        surprise = present[tag] * clip(surprise, -LOUDEST, LOUDEST)
        bias[tag] += ENERGY_RATE * (surprise - bias[tag])
        energy[tag] += ENERGY_RATE * (surprise * surprise - energy[tag])
    for tag in range(len(weights) if calm == CALM_ROWS else 0):
        bias[tag], energy[tag] = 0.0, 1.0
    for tag in range(len(weights) if calm and distance <= limit else 0):
        if not math.isnan(filters[LATEST, tag]):
            tracking[ANCHOR, tag] = filters[LATEST, tag]
    return score, uncapped / limit


@kernel
def _report(
    findings: Floats,
    window: Floats,
    offsets: Floats,
    table: Floats,
    filters: Floats,
    tracking: Floats,
    moving: int,
    contributions: Floats,
    largest: Floats,
) -> None:
    """Turn what `Blame` has found into readings, and rank the tags."""
    for rank in range(len(largest)):
        largest[rank, 1] = 0.0
    for tag in range(len(offsets)):
        share = contributions[SHARE, tag] = findings[blame.SHARE, tag]
        if share > 0:
            value = contributions[VALUE, tag] = filters[LATEST, tag]
            z = window[tag] - findings[blame.CORRECTION, tag]
            z = z if tag < moving else math.sinh(z)
            expected = _in_units(z, value, window, offsets, table, tag)
            # A drifting tag is expected where it last was, unless that is not why it is blamed.
            last = tracking[ANCHOR, tag]
            has_moved = 10 * abs(value - last) > table[SCALE, tag]
            if table[ANCHORED, tag] and not offsets[tag] and has_moved:
                expected = last
            contributions[EXPECTED, tag] = expected
            rank_among(largest, tag, share)
    for rank in range(len(largest)):
        tag = int(largest[rank, 0])
        largest[rank, 2], largest[rank, 3] = contributions[VALUE, tag], contributions[EXPECTED, tag]


@inline_kernel
def _in_units(
    z: float, value: float, window: Floats, offsets: Floats, table: Floats, tag: int
) -> float:
    """A standardised z as a reading within the tag's range, or as far beyond as it has drifted."""
    scale = table[SCALE, tag]
    if table[DIFFERENCED, tag]:
        return float(value + scale * (z - window[tag]))
    lowest = table[LOWEST, tag] + min(offsets[tag] * scale, 0.0)
    highest = table[HIGHEST, tag] + max(offsets[tag] * scale, 0.0)
    reading = clip(table[MEAN, tag] + scale * z, lowest, highest)
    return float(lowest if reading - lowest < 1e-6 * scale else reading)  # A stopped pump reads 0.


@inline_kernel
def rank_among(ranking: Floats, place: int, weight: float) -> None:
    """Insert a place and its weight among lines that begin with such pairs, heaviest first."""
    rank = last = len(ranking) - 1
    while rank >= 0 and ranking[rank, 1] < weight:
        if rank < last:
            ranking[rank + 1, 0], ranking[rank + 1, 1] = ranking[rank, 0], ranking[rank, 1]
        ranking[rank, 0], ranking[rank, 1] = place, weight
        rank -= 1
