"""The running filters that turn consecutive rows into a score and a signature."""

from typing import NamedTuple

import numpy as np

from nearwise._inputs.features import LARGEST
from nearwise._kernels import simd
from nearwise.monitor import kernels
from nearwise.monitor.baseline import Reference
from nearwise.monitor.gaussian import Flags, Floats, Marginal
from nearwise.monitor.settings import Settings, Tag

REPORTED_TAGS = 5
# A coarse or slow sensor repeats itself in normal operation too.
REPEAT_ALLOWANCE = 3
# After this many rows under the limit a fault is over, and must not colour the name of the next.
CALM_ROWS = 10


class Contribution(NamedTuple):
    """One tag's part in a score.

    Attributes:
        tag: The tag's name.
        value: What it read.
        expected: The reading that would fit the other tags best.
        share: Its part of all tags' contributions, from 0 to 1.
    """

    tag: Tag
    value: float
    expected: float
    share: float


class Detector:
    """Scores rows whose columns are the baseline's tags.

    After a step, `missing` and `frozen` describe the row, and `distance` is its raw score.
    """

    def __init__(self, reference: Reference, settings: Settings) -> None:
        self._reference, self._gaussian = reference, reference.gaussian
        self._tags, self._limit = reference.baseline.tags, reference.baseline.limit
        self._smoothing = settings.smoothing
        self._patience = np.maximum(
            settings.frozen_after, REPEAT_ALLOWANCE * reference.longest_repeats
        )
        tags, width = len(self._tags), len(self._gaussian.center)
        # Whatever carries over from one row to the next is a view of this one array.
        self.state = np.empty(2 + 5 * tags + width)
        cuts = [1, *(2 + tags * np.arange(6))]
        self._score, self._calm, *by_tag, self._window = np.split(self.state, cuts)
        self._latest, self._held, self._repeats, self._bias, self._energy = by_tag
        self._origin, self._shares, self._corrections = np.zeros((3, tags))
        self._offset, self._gradient = simd.zeros(1, width, float)[0], np.zeros(width)
        self._table = np.zeros((REPORTED_TAGS, len(Contribution._fields)))
        self._filled = self._window
        self._marginal = self._holed = reference.whole
        self.distance = 0.0
        self.missing: tuple[Tag, ...] = ()
        self.frozen: tuple[Tag, ...] = ()
        self.restart()

    def restart(self) -> None:
        """Forget the rows so far. The lags start as holes."""
        self.state[:] = np.nan
        self._score[0] = self._reference.typical
        self._calm[0] = CALM_ROWS
        self._repeats[:] = 0
        self._forget_fault()

    def is_sound(self) -> bool:
        """Whether a state that came from outside is one that rows could have led to."""
        totals = np.concatenate([self._score, self._calm, self._repeats, self._energy])
        in_range = not (np.abs(self._window) > kernels.FARTHEST).any()
        in_range &= not (np.abs(self.state) > LARGEST).any()
        return in_range and bool((totals >= 0).all() and (abs(self._bias) <= kernels.LOUDEST).all())

    def step(self, row: Floats) -> float | None:
        """Take the next row and return its score, or None when most of its tags are missing."""
        reference, gaussian = self._reference, self._gaussian
        self.frozen = ()
        if kernels.count_repeats(row, self._held, self._repeats, self._patience):
            row = self._without_frozen(row)
        holes = kernels.push(
            row,
            self._latest,
            self._origin,
            self._window,
            reference.mean,
            reference.scale,
            reference.differenced,
        )
        self.missing = self._named(np.isnan(row)) if holes else ()
        if 2 * len(self.missing) > len(row):
            return None

        self._marginal, self._filled = reference.whole, self._window
        if holes:
            self._marginal = self._marginal_for(np.isnan(self._window))
            self._filled = self._marginal.fill(self._window)
        self.distance = kernels.measure(
            self._filled, gaussian.center, gaussian.padded_precision, self._offset, self._gradient
        )
        kernels.gather(self._gradient, self._marginal.residual_scale, self._bias, self._energy)
        score = kernels.next_score(self._score.item(), self.distance, self._limit, self._smoothing)
        self._score[0] = score
        self._calm[0] = calm = 0 if score > self._limit else self._calm.item() + 1
        if calm == CALM_ROWS:
            self._forget_fault()
        return score

    def signature(self) -> Floats:
        """The last scored row as the fault library sees it: each tag's lean, then its log energy.

        The energies show which tags keep disagreeing with the rest, under a step, a drift or noise
        alike. The leans, from -1 to 1, tell a step from its opposite.
        """
        signature = np.empty(2 * len(self._energy))
        kernels.sign(self._bias, self._energy, self._marginal.residual_scale, signature)
        return signature

    def contributions(self) -> tuple[Contribution, ...]:
        """The tags that account for most of the last scored row's distance, largest first."""
        shares, corrections, scale = self._shares, self._corrections, self._reference.scale
        kernels.reconstruct(self._gradient, self._marginal.block_inverses, shares, corrections)
        kernels.rank_tags(
            shares, corrections, self._latest, self._origin, self._filled, scale, self._table
        )
        return tuple(
            Contribution(self._tags[int(tag)], value, expected, share)
            for tag, value, expected, share in self._table.tolist()
            if share > 0
        )

    def _forget_fault(self) -> None:
        self._bias[:], self._energy[:] = 0, 1

    def _without_frozen(self, row: Floats) -> Floats:
        """Drop stuck tags, unless one is outside its normal range.

        Then something has saturated or tripped, and the still values are evidence of the fault.
        """
        frozen = (self._repeats >= self._patience) & ~np.isnan(row)
        self.frozen = self._named(frozen)
        usual = (self._reference.lowest <= row) & (row <= self._reference.highest)
        return np.where(frozen, np.nan, row) if usual[frozen].all() else row

    def _marginal_for(self, holes: Flags) -> Marginal:
        """A dead sensor leaves the same holes in every window, so the last pattern is kept."""
        if not np.array_equal(holes, self._holed.holes):
            self._holed = Marginal(self._gaussian, len(self._tags), holes)
        return self._holed

    def _named(self, flags: Flags) -> tuple[Tag, ...]:
        return tuple(self._tags[tag] for tag in np.flatnonzero(flags).tolist())
