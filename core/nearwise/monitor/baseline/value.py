"""The baseline as users and monitors hold it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from nearwise._exported import exported
from nearwise.data.messages import quoted
from nearwise.errors import InputError
from nearwise.migrations import Header, State
from nearwise.migrations.monitors import BASELINE_FORMAT
from nearwise.monitor.baseline import fitting
from nearwise.monitor.baseline.marks import with_mark
from nearwise.monitor.baseline.model import Band, Excursion, Findings, NormalModel
from nearwise.monitor.baseline.sensitivity import blinded_by_marks, joint_shifts, lone_shifts
from nearwise.monitor.baseline.stored import dump_fit, load_fit
from nearwise.monitor.recording import Recording, most_rows
from nearwise.monitor.settings import FITTED, MonitorSettings, NeededTags
from nearwise.monitor.terms import Floats, Tag
from nearwise.snapshot import Arrays


@exported
class Mode(NamedTuple):
    """A state in which the plant runs normally, such as a load, a product or a phase of a cycle.

    Attributes:
        rows: How many rows of the baseline are in it.
        bands: Each tag's usual readings in it.
    """

    rows: int
    bands: Mapping[Tag, Band]


class _Source(NamedTuple):
    """A fit, with the rows and the settings that it was made from."""

    normal: Recording
    settings: MonitorSettings
    model: NormalModel
    findings: Findings


@exported
@dataclass(frozen=True)
class Baseline:
    """What is known of normal operation. It never changes, so several monitors can hold one.

    Attributes:
        limit: The score that normal rows pass at the monitor's `false_alarm_rate`.
        rows: How many rows it was fitted on.
        lags: How many earlier rows are scored with each row.
        tags: The tags that moved, and are scored.
        drifting: Tags that are too slow to have shown their range. Their jumps are seen, but
            only a large standing shift is, unless `treatments` says "level".
        constant: Tags that never moved. A move is an alarm.
        inputs: Tags that explain the others, and are not scored.
        ignored: Tags that `treatments` leaves out, or that are missing from most rows.
        warnings: Sentences on whatever deserves a look.
        excursions: The stretches that were left out: the 50 longest, in order of time.
        modes: The operating modes that were found, largest first.
        bands: Each tag's usual readings over all modes.
    """

    limit: float
    rows: int
    lags: int
    tags: tuple[Tag, ...]
    drifting: tuple[Tag, ...]
    constant: tuple[Tag, ...]
    inputs: tuple[Tag, ...]
    ignored: tuple[Tag, ...]
    warnings: tuple[str, ...]
    excursions: tuple[Excursion, ...]
    modes: tuple[Mode, ...] = field(hash=False, repr=False)
    bands: Mapping[Tag, Band] = field(hash=False, repr=False)
    model: NormalModel = field(compare=False, repr=False)  # With the marks.
    source: _Source = field(compare=False, repr=False)

    @property
    def watched(self) -> tuple[Tag, ...]:
        """The tags whose readings count: `tags`, and then the constant ones."""
        return self.model.watched

    @cached_property
    def sensitivity(self) -> Mapping[Tag, float | None]:
        """For each tag, the standing shift beyond which the score is mostly over the limit.

        It holds however the other tags move with it, in every mode, and with the marks. It is in
        the tag's units, or None for a tag that is scored by its changes, whose shifts are not seen.
        """
        return joint_shifts(self.model)

    @cached_property
    def sensitivity_alone(self) -> Mapping[Tag, float | None]:
        """As `sensitivity`, for a tag that shifts while the others stay, as a bad sensor does."""
        return lone_shifts(self.model)

    @property
    def nbytes(self) -> int:
        """Roughly the memory in use."""
        matrices = sum(4 * region.gaussian.precision.nbytes for region in self.model.regions)
        return self.source.normal.nbytes + matrices

    def fits(self, settings: MonitorSettings) -> bool:
        """Tell whether this fit holds under `settings`, or they need a `refit`."""
        return settings.only(FITTED) == self.source.settings.only(FITTED)

    def refit(self, settings: MonitorSettings) -> "Baseline":
        """Return the baseline of the same rows under other `settings`."""
        return _fitted(self.source.normal, settings)

    def with_mark(self, marked: Recording, shift: Floats) -> Self:
        """Return this baseline with more rows taken as normal, less the drift accepted by then."""
        shifted = with_mark(self.model.shifted(shift), self.source.settings, marked)
        unmoved = {name: getattr(self.model, name) for name in ("mean", "bands")}
        model = replace(shifted.shifted(-shift), **unmoved)
        warnings = self.source.findings.warnings + blinded_by_marks(model, self.source.model)
        return replace(self, model=model, warnings=warnings)

    def without_marks(self) -> "Baseline":
        """Return this baseline as it was fitted."""
        return self if self.model is self.source.model else _described(self.source)

    def require_tags(self, names: Sequence[Tag]) -> None:
        """Raise `InputError` for a table none of whose rows could be scored."""
        given = set(names)
        absent = [tag for tag in self.tags if tag not in given]
        if 2 * len(absent) > len(self.tags):
            raise InputError(
                f"The rows lack most of the baseline's tags: {quoted(*absent)}. "
                "Give them the same names as in the baseline."
            )

    def to_state(self) -> State:
        """Return the fit and its rows, without any marks, as JSON values and arrays."""
        normal, settings, model, findings = self.source
        arrays: Arrays = {}
        header = {
            "version": BASELINE_FORMAT.version,
            "settings": settings.to_json(),
            "normal": normal.dump(arrays, "normal"),
            "fit": dump_fit(model, findings, arrays),
        }
        return header, arrays

    @classmethod
    def from_state(cls, header: Header, arrays: Arrays) -> "Baseline":
        """Return the baseline whose `to_state` gave these. One without its fit is fitted."""
        header, arrays = BASELINE_FORMAT.upgrade(header, arrays)
        normal = Recording.load(header["normal"], arrays, "normal")
        settings = MonitorSettings.from_json(header["settings"])
        if header["fit"] is None:
            return _fitted(normal, settings)
        return _described(_Source(normal, settings, *load_fit(header["fit"], arrays)))

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, self.to_state()


def fit_baseline(X: Any, times: Any = None, settings: MonitorSettings | None = None) -> Baseline:
    """Return the baseline of rows of normal operation, for `ProcessMonitor.set_baseline`.

    Args:
        X: The rows, as for `ProcessMonitor.fit_baseline`.
        times: Their times.
        settings: A monitor's `parameters`. By default, those of a new monitor.

    Raises:
        InputError: If there are too few rows, or no tag moves.
    """
    settings = settings or MonitorSettings()
    return _fitted(Recording.of(X, times, settings.period, NeededTags(settings)), settings)


def _fitted(normal: Recording, settings: MonitorSettings) -> Baseline:
    normal = normal.thinned(most_rows(len(normal.tags)))
    model, findings = fitting.fit(normal.while_running(settings.running), settings)
    return _described(_Source(normal, settings, model, findings))


def _described(source: _Source) -> Baseline:
    model, findings = source.model, source.findings
    return Baseline(
        limit=model.limit,
        rows=model.rows,
        lags=model.lags,
        tags=model.tags,
        drifting=model.drifting,
        constant=model.constant,
        inputs=model.inputs,
        ignored=findings.ignored,
        warnings=findings.warnings,
        excursions=findings.excursions,
        modes=tuple(
            Mode(rows, dict(zip(model.watched, region.bands, strict=True)))
            for rows, region in zip(findings.mode_rows, model.regions, strict=True)
        ),
        bands=dict(zip(model.watched, model.bands, strict=True)),
        model=model,
        source=source,
    )
