"""The numbers that rows are measured against."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearwise._exported import exported
from nearwise._kernels import simd
from nearwise.monitor.baseline.gaussian import Gaussian, Marginal
from nearwise.monitor.baseline.inputs import Relation
from nearwise.monitor.terms import Flags, Floats, Tag

BAND = (0.5, 0.005, 0.995)
# Tight relations make every tag's residual loud under any fault, so names are read more loosely.
NAMING_RIDGE = 5e-3


@exported
class Band(NamedTuple):
    """A tag's usual readings.

    Attributes:
        value: Their median.
        low: The reading that 0.5% of them are under.
        high: The reading that 0.5% of them are over.
    """

    value: float
    low: float
    high: float


@exported
class Excursion(NamedTuple):
    """Rows of the baseline that were so unlike the rest that they were left out of it.

    The same will alarm later. If it was normal, pass its rows to `ProcessMonitor.mark_normal`.

    Attributes:
        start: The time of its first row in seconds, or that row's number if no times were given.
        end: The same for its last row.
        rows: How many rows were left out.
        tags: The tags that stood out most.
    """

    start: float
    end: float
    rows: int
    tags: tuple[Tag, ...]


class Findings(NamedTuple):
    """What a fit has to tell, beside its model. `Baseline` describes these."""

    ignored: tuple[Tag, ...]
    warnings: tuple[str, ...]
    excursions: tuple[Excursion, ...]
    mode_rows: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Region:
    """One state of normal operation, a mode or a mark, with a `Band` for each watched tag."""

    gaussian: Gaussian
    bands: tuple[Band, ...]

    @cached_property
    def padded_precision(self) -> Floats:
        return simd.pad(self.gaussian.precision, np.float64)

    @cached_property
    def band_table(self) -> Floats:
        return np.array(self.bands, float)

    @cached_property
    def whole(self) -> Marginal:
        return Marginal(self.gaussian, len(self.bands), np.zeros(len(self.gaussian.center), bool))

    @cached_property
    def inverse_variances(self) -> Floats:
        return 1 / np.diag(self.gaussian.covariance())

    @cached_property
    def of_one_row(self) -> Gaussian:
        tags = len(self.bands)
        covariance = self.gaussian.covariance()[:tags, :tags]
        return Gaussian.from_moments(self.gaussian.center[:tags], covariance)

    @cached_property
    def shift_weights(self) -> Floats:
        """For each tag j, `1'P_jj 1`: the distance that a standing shift of 1 adds."""
        return np.diag(self.whole.folded)

    @cached_property
    def naming_weights(self) -> Floats:
        """Times a centred window, these give each tag's surprise, given all other columns."""
        precision, tags = self.gaussian.widened(NAMING_RIDGE).precision, len(self.bands)
        return simd.pad(precision[:tags] / np.sqrt(np.diag(precision)[:tags, None]), np.float64)


@dataclass(frozen=True, eq=False)
class NormalModel:
    """The regions of normal operation. The arrays have an entry for each watched tag.

    Attributes:
        tags, constant, drifting, limit, lags, rows: As in a `Baseline`.
        bands: The watched tags' usual readings over all modes.
        typical: A normal row's distance.
        regions: The modes, and after them the marks.
        relation: What the inputs explain, if there are any. The signals are what they leave.
        modes: How many of the regions are modes.
        differenced: Whether a tag's signal is its change from row to row, and not its level.
        mean, scale: These standardise a signal. For a constant tag, its value and least move.
        longest_repeats: For how many rows a tag has held one value.
        lowest, highest: A tag's range.
        finest_steps: The least power of ten, rounding to which would be new for a tag.
    """

    tags: tuple[Tag, ...]
    constant: tuple[Tag, ...]
    drifting: tuple[Tag, ...]
    limit: float
    lags: int
    rows: int
    bands: tuple[Band, ...]
    typical: float
    regions: tuple[Region, ...]
    relation: Relation | None
    modes: int
    differenced: Flags
    mean: Floats
    scale: Floats
    longest_repeats: Floats
    lowest: Floats
    highest: Floats
    finest_steps: Floats
    _rounded: dict[bytes, "NormalModel"] = field(default_factory=dict, init=False)

    @cached_property
    def watched(self) -> tuple[Tag, ...]:
        return self.tags + self.constant

    @property
    def inputs(self) -> tuple[Tag, ...]:
        return () if self.relation is None else self.relation.inputs

    @property
    def columns(self) -> tuple[Tag, ...]:
        """The tags of a row that is to be measured."""
        return self.watched + self.inputs

    @cached_property
    def of_one_row(self) -> "NormalModel":
        """The model of a row without those before it. Its limit is only approximate."""
        typical = self.typical / (self.lags + 1)
        limit = typical + (self.limit - self.typical) / math.sqrt(self.lags + 1)
        regions = tuple(Region(region.of_one_row, region.bands) for region in self.regions)
        return replace(self, lags=0, typical=typical, limit=limit, regions=regions)

    def shifted(self, offsets: Floats) -> "NormalModel":
        """The same model about other levels: each signal's is higher by its offset."""
        if not offsets.any():
            return self
        moves = np.where(self.differenced, 0, offsets)

        def moved(bands: tuple[Band, ...]) -> tuple[Band, ...]:
            return tuple(map(Band._make, (np.array(bands) + moves[:, None]).tolist()))

        return replace(
            self,
            mean=self.mean + offsets,
            lowest=self.lowest + moves,
            highest=self.highest + moves,
            bands=moved(self.bands),
            regions=tuple(Region(region.gaussian, moved(region.bands)) for region in self.regions),
        )

    @cached_property
    def stacked(self) -> tuple[Floats, Floats, Floats]:
        """The regions' centres, inverse variances and padded precisions."""
        return (
            np.array([region.gaussian.center for region in self.regions]),
            np.array([region.inverse_variances for region in self.regions]),
            np.array([region.padded_precision for region in self.regions]),
        )

    def rounded_to(self, steps: Floats) -> "NormalModel":
        """Allow each tag the variance of rounding, `step^2 / 12`. The last result is kept."""
        if not steps.any():
            return self
        if (model := self._rounded.get(steps.tobytes())) is None:
            noise = np.tile(np.minimum(steps / self.scale, 1e6) ** 2 / 12, self.lags + 1)
            regions = [
                replace(each, gaussian=each.gaussian.widened(noise)) for each in self.regions
            ]
            self._rounded.clear()
            model = self._rounded[steps.tobytes()] = replace(self, regions=tuple(regions))
        return model


def bands_of(rows: Floats, fallback: Sequence[Band] = ()) -> tuple[Band, ...]:
    """Each column's usual readings, or its `fallback` if it has none."""
    present = (column[~np.isnan(column)] for column in rows.T)
    return tuple(
        Band(*np.quantile(values, BAND).tolist()) if len(values) else fallback[tag]
        for tag, values in enumerate(present)
    )
