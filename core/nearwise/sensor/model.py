"""The lab samples that a sensor keeps, and when its likeness and regression are made again."""

import math
from typing import Any, Self

import numpy as np

from nearwise.sensor.likeness import FARTHEST, Likeness, learn_likeness
from nearwise.sensor.readings import WINDOWS, Floats
from nearwise.sensor.regression import WILD, KernelRegression, Posterior, Units
from nearwise.sensor.samples import (
    RUN,
    LabSample,
    believed,
    has_misled,
    has_shifted,
    is_large_correction,
    is_large_removal,
    spread_factor,
)
from nearwise.snapshot import Arrays

FEWEST_SAMPLES = 8
# The likeness is learned again when the samples have grown by a quarter, or by this many, and when
# the plant has shifted. It looks at so many of the newest, as its time grows with their cube.
RELEARN_AFTER = 150
LEARNED_FROM = 500
LOOKING_BACK = range(24, 80)  # With so many samples, the first are judged by the others.


class LabModel:
    """Samples with their moments' windows, and the regression on those that are believed.

    Attributes:
        samples: In time order.
        trusted: The ones that are believed.
        factor: What turns a deviation into a spread.
    """

    def __init__(self, memory: int) -> None:
        self._memory = memory
        self._windows: dict[float, Floats] = {}
        self._unlearned = 0  # Changes since the likeness was learned.
        self.samples: list[LabSample] = []
        self.trusted: list[LabSample] = []
        self.factor = 1.0
        self.regression: KernelRegression | None = None

    @property
    def nbytes(self) -> int:
        windows = sum(each.nbytes for each in self._windows.values())
        return windows + (0 if self.regression is None else self.regression.nbytes)

    def has(self, time: float) -> bool:
        return time in self._windows

    def add(self, value: float, time: float, windows: Floats, doubts: Floats) -> None:
        """Take a new sample, having noted what was expected of it."""
        sample = LabSample(time, value)
        if self.regression is not None and not self.regression.units.flat:
            expected = self.regression.estimate(windows[None], doubts[None], np.array([time]))
            newest = time > self.samples[-1].time
            sample = LabSample(
                time, value, expected.values.item(), expected.deviations.item(), newest
            )
        self._windows[time] = windows
        self.samples = sorted([*self.samples, sample])
        self._unlearned += 1
        self._update()

    def correct(self, values: dict[float, float]) -> None:
        """Give samples other values, by their times."""
        times = {s.time for s in self.samples if values.get(s.time, s.value) != s.value}
        if times:
            samples = [s._replace(value=values.get(s.time, s.value)) for s in self.samples]
            self._amend(samples, times, misled=is_large_correction(self.trusted, values))

    def remove(self, times: set[float]) -> None:
        for time in times:
            del self._windows[time]
        samples = [sample for sample in self.samples if sample.time not in times]
        self._amend(samples, times, misled=is_large_removal(self.trusted, times))

    def estimate(self, windows: Floats, doubts: Floats, times: Floats) -> Posterior:
        """Estimate some moments. While there are only a few samples, hold their median."""
        if self.regression is not None:
            return self.regression.estimate(windows, doubts, times)
        values = np.array([sample.value for sample in self.trusted])
        median = float(np.median(values))
        deviation = float(values.std()) or abs(median) or 1.0
        ones = np.ones(len(times))
        return Posterior(median * ones, deviation * ones, 0 * ones, np.empty((len(times), 0)))

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        header: dict[str, Any] = {"unlearned": self._unlearned, "regression": None}
        arrays: Arrays = {
            "samples": np.array(self.samples, float).reshape(-1, len(LabSample._fields)),
            "windows": self._stacked(self.samples),
        }
        if self.regression is not None:
            means, scales, *scalars = self.regression.units
            header["regression"] = {"factored": self.regression.factored, "units": scalars}
            arrays["units"] = np.array([means, scales])
            arrays["likeness"] = self.regression.likeness.parameters
        return header, arrays

    @classmethod
    def load(cls, header: dict[str, Any], arrays: Arrays, memory: int, tags: int) -> Self:
        """Make the regression by the same steps as before, so that it is the same to the bit."""
        self = cls(memory)
        self._unlearned = int(header["unlearned"])
        table = arrays["samples"].astype(float)
        windows = arrays["windows"].astype(float, copy=False)
        if not (
            len(table) <= memory + RELEARN_AFTER
            and np.isfinite(table[:, :2]).all()
            and (np.diff(table[:, 0]) > 0).all()
            and not (table[:, 3] <= 0).any()
            and windows.shape[::2] == (len(table), WINDOWS)
            and windows.shape[1] <= tags
        ):
            raise ValueError("its lab samples are not sound")
        self.samples = [LabSample._make([*line[:-1], bool(line[-1])]) for line in table.tolist()]
        self._windows = dict(zip(table[:, 0].tolist(), windows, strict=True))
        self._judge()
        if (saved := header["regression"]) is not None:
            means, scales = arrays["units"].astype(float)
            units = Units(means, scales, *map(float, saved["units"]))
            parameters = arrays["likeness"].astype(float)
            if not (
                parameters.shape == (Likeness.size(len(units.used)),)
                and (np.abs(parameters) <= FARTHEST).all()
                and (np.r_[scales, units.value_scale, units.interval] > 0).all()
            ):
                raise ValueError("what it has learned is not sound")
            factored = self.trusted[: saved["factored"]]
            self._regress(self._factored(Likeness(parameters), units, factored))
        return self

    def _amend(self, samples: list[LabSample], times: set[float], misled: bool) -> None:
        """Take the samples as they are once those of some times are corrected or removed."""
        self.samples = samples
        self._unlearned += len(times)
        if misled or has_misled(self.trusted, times):
            self._replay(min(times))
        else:
            self._update()

    def _replay(self, since: float) -> None:
        """Learn again from a time on, so that each estimate rests on earlier samples alone."""
        for sample, windows in self._rewind(since):
            self.add(sample.value, sample.time, windows, np.zeros(len(windows)))

    def _rewind(self, since: float) -> list[tuple[LabSample, Floats]]:
        """Unlearn the samples from a time on, and any whose estimates may rest on them.

        Returns:
            Those samples, each with its windows.
        """
        count = sum(sample.time < since for sample in self.samples)
        for place, sample in enumerate(self.samples[:count]):
            if place >= FEWEST_SAMPLES and not (sample.foreseen or math.isnan(sample.estimate)):
                count = place  # It came out of order.
                break
        if count < LEARNED_FROM:  # With fewer, one fresh search may miss the likeness.
            count = 0
        later = [(sample, self._windows.pop(sample.time)) for sample in self.samples[count:]]
        self.samples = self.samples[:count]
        self.regression = None
        self._unlearned = 0
        self._update()
        return later

    def _update(self) -> None:
        """Bring all else up to the samples."""
        self._judge()
        regression = self.regression
        if len(self.trusted) < FEWEST_SAMPLES:
            self.regression = None
        elif regression is None or self._is_due(regression.units):
            self._regress(self._relearned())
        elif regression.times.tolist() == [s.time for s in self.trusted[: len(regression.times)]]:
            self._regress(regression)
        else:
            self._regress(self._factored(regression.likeness, regression.units, self.trusted))

    def _is_due(self, units: Units) -> bool:
        values = np.array([sample.value for sample in self.trusted[-LEARNED_FROM:]])
        if np.abs(values - units.value_mean).max() > WILD * units.value_scale:
            return True
        if self._unlearned >= min(len(self.samples) // 5, RELEARN_AFTER):
            return True
        return self._unlearned >= RUN and has_shifted(self.trusted, self.factor)

    def _judge(self) -> None:
        flags = believed(self.samples) if self.samples else ()
        self.trusted = [sample for sample, flag in zip(self.samples, flags, strict=True) if flag]
        self.factor = spread_factor(self.trusted)

    def _relearned(self) -> KernelRegression:
        """Drop the oldest samples beyond the memory, and learn the likeness from the newest."""
        self.samples = self.samples[-self._memory :]
        self._windows = {sample.time: self._windows[sample.time] for sample in self.samples}
        self._unlearned = 0
        self._judge()
        if len(self.trusted) in LOOKING_BACK:
            self._estimate_the_first()
        return self._factored(*self._learned(self.trusted[-LEARNED_FROM:]), self.trusted)

    def _estimate_the_first(self) -> None:
        """They came before any estimate, so only later samples can show that one is mistyped."""
        first = [sample for sample in self.samples[:FEWEST_SAMPLES] if not sample.foreseen]
        later = [sample for sample in self.trusted if sample not in first]
        if not first:
            return
        likeness, units = self._learned(later)
        if units.flat:
            return
        regression = self._factored(likeness, units, later)
        regression.set_values(np.array([sample.value for sample in later]))
        windows = self._stacked(first)
        times = np.array([sample.time for sample in first])
        found = regression.estimate(windows, np.zeros(windows.shape[:2]), times)
        lines = zip(first, found.values.tolist(), found.deviations.tolist(), strict=True)
        judged = {s.time: s._replace(estimate=value, deviation=by) for s, value, by in lines}
        self.samples = [judged.get(sample.time, sample) for sample in self.samples]
        self._judge()

    def _learned(self, samples: list[LabSample]) -> tuple[Likeness, Units]:
        windows = self._stacked(samples)
        times, values = np.array([sample[:2] for sample in samples]).T
        units = Units.of(windows, times, values)
        likeness = learn_likeness(
            self._starts(units),
            units.standardised(windows),
            times / units.interval,
            (values - units.value_mean) / units.value_scale,
        )
        return likeness, units

    def _starts(self, units: Units) -> list[Floats]:
        """Few samples allow chance fits, so with few the search also starts afresh."""
        fresh = np.zeros(Likeness.size(len(units.used)))
        if self.regression is None or not np.array_equal(self.regression.units.used, units.used):
            return [fresh]
        known = self.regression.likeness.parameters
        return [known, fresh] if len(self.trusted) < LEARNED_FROM else [known]

    def _factored(
        self, likeness: Likeness, units: Units, some: list[LabSample]
    ) -> KernelRegression:
        times = np.array([sample.time for sample in some])
        return KernelRegression(likeness, units, self._stacked(some), times)

    def _regress(self, regression: KernelRegression) -> None:
        """Bring a regression on the first of the trusted samples up to date, and use it."""
        for sample in self.trusted[len(regression.times) :]:
            regression.append(self._stacked([sample])[0], sample.time)
        regression.set_values(np.array([sample.value for sample in self.trusted]))
        self.regression = regression

    def _stacked(self, samples: list[LabSample]) -> Floats:
        tags = max(map(len, self._windows.values()), default=0)
        if self.regression is not None:  # The samples that had a tag may be forgotten.
            tags = max(tags, len(self.regression.units.means))
        stacked = np.full((len(samples), tags, WINDOWS), np.nan)
        for place, sample in zip(stacked, samples, strict=True):
            windows = self._windows[sample.time]
            place[: len(windows)] = windows
        return stacked
