"""Normal operation, as a frozen model with a calibrated limit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearwise.errors import InputError
from nearwise.monitor.calibration import held_out_distances, limit_for
from nearwise.monitor.gaussian import Flags, Floats, Gaussian, Marginal
from nearwise.monitor.screening import Screening, screen
from nearwise.monitor.settings import Settings, Tag

FEWEST_ROWS = 50
ROWS_PER_LAGGED_COLUMN = 3
FILLING_ROUNDS = 5


@dataclass(frozen=True)
class Baseline:
    """What a monitor knows of normal operation.

    Attributes:
        limit: The score that normal rows pass at the monitor's `false_alarm_rate`.
        rows: How many rows it was fitted on.
        lags: How many earlier rows are scored with each row.
        tags: The tags that are scored.
        drifting: Tags whose level wanders. Unless `treatments` says otherwise, their change from
            row to row is scored instead.
        constant: Tags that never moved, and are not scored.
        ignored: Tags that `treatments` leaves out, or that are missing from most rows.
        warnings: Sentences on whatever deserves a look.
    """

    limit: float
    rows: int
    lags: int
    tags: tuple[Tag, ...]
    drifting: tuple[Tag, ...]
    constant: tuple[Tag, ...]
    ignored: tuple[Tag, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Reference:
    """A baseline with the numbers that rows are measured against.

    `typical` is a normal row's distance. The arrays have an entry for each scored tag.
    """

    baseline: Baseline
    typical: float
    gaussian: Gaussian
    differenced: Flags
    mean: Floats
    scale: Floats
    longest_repeats: Floats
    lowest: Floats
    highest: Floats

    def require_tags(self, names: Sequence[Tag]) -> None:
        """Refuse a table none of whose rows could be scored."""
        given, tags = set(names), self.baseline.tags
        absent = [tag for tag in tags if tag not in given]
        if 2 * len(absent) > len(tags):
            raise InputError(
                f"The rows lack most of the baseline's tags: {listed(absent)}. "
                "Give them the same names as in the baseline."
            )

    @cached_property
    def whole(self) -> Marginal:
        return Marginal(self.gaussian, len(self.mean), np.zeros(len(self.gaussian.center), bool))


def fit(names: Sequence[Tag], stretches: Sequence[Floats], settings: Settings) -> Reference:
    """Fit on stretches of consecutive rows, each with a column for every name."""
    count = sum(map(len, stretches))
    if count < FEWEST_ROWS:
        _require_rows(count, sum(settings.treatments.get(name) != "ignore" for name in names))
    screening = screen(names, stretches, settings.treatments)
    if not screening.tags:
        raise InputError(
            "No tag of the baseline can be scored: each is constant, ignored or missing from most "
            "rows. Choose a stretch in which the process runs."
        )
    _require_rows(count, len(screening.tags))

    signals = np.concatenate(screening.signals)
    mean, scale = np.nanmean(signals, axis=0), np.nanstd(signals, axis=0)
    standard = [(signal - mean) / scale for signal in screening.signals]
    filled = _fill(standard)
    lags = _affordable_lags(stretches, len(screening.tags), settings.lags)
    windows, filled_windows = _stack(standard, lags), _stack(filled, lags)
    distances = held_out_distances(windows, filled_windows)
    gaussian = Gaussian.fit(filled_windows)
    # Where tags move so rarely that no block can be held out, the in-sample mean is the floor.
    floor = float(gaussian.distances(windows).mean())
    baseline = Baseline(
        limit=max(limit_for(distances, settings.false_alarm_rate, settings.smoothing), floor),
        rows=count,
        lags=lags,
        tags=screening.tags,
        drifting=screening.drifting,
        constant=screening.constant,
        ignored=screening.ignored + screening.sparse,
        warnings=_warnings(screening, names, count, lags, settings),
    )
    return Reference(
        baseline,
        typical=float(np.median(distances)),
        gaussian=gaussian,
        differenced=screening.differenced,
        mean=mean,
        scale=scale,
        longest_repeats=screening.longest_repeats,
        lowest=screening.lowest,
        highest=screening.highest,
    )


def rows_needed(tags: int) -> int:
    """Every held-out fit must keep clearly more rows than tags."""
    return max(FEWEST_ROWS, 2 * tags + 30)


def _require_rows(count: int, tags: int) -> None:
    if count < (needed := rows_needed(tags)):
        raise InputError(
            f"The baseline has {count} rows, and needs at least {needed} for "
            f"{tags or 'any'} tag{'s' * (tags > 1)}. Choose a longer stretch of normal operation."
        )


def _affordable_lags(stretches: Sequence[Floats], tags: int, most: int) -> int:
    for lags in range(most, 0, -1):
        windows = sum(max(0, len(stretch) - lags) for stretch in stretches)
        if windows >= max(2 * FEWEST_ROWS, ROWS_PER_LAGGED_COLUMN * tags * (lags + 1)):
            return lags
    return 0


def _stack(stretches: Sequence[Floats], lags: int) -> Floats:
    """Put each row beside the rows before it, newest first, never across stretches."""
    return np.concatenate(
        [
            np.hstack([stretch[lags - lag : len(stretch) - lag] for lag in range(lags + 1)])
            for stretch in stretches
            if len(stretch) > lags
        ]
    )


def _fill(stretches: Sequence[Floats]) -> list[Floats]:
    """Fill holes from the other tags, starting from a straight line across each hole.

    The line alone breaks the tight relations between tags, which is where faults show.
    """
    rows = np.concatenate(stretches)
    holes = np.isnan(rows)
    filled = rows.copy()
    for column, absent in zip(filled.T, holes.T, strict=True):
        column[absent] = np.interp(np.flatnonzero(absent), np.flatnonzero(~absent), column[~absent])
    for _ in range(FILLING_ROUNDS if holes.any() else 0):
        filled = Gaussian.fit(filled).fill(rows)
    return np.split(filled, np.cumsum([len(stretch) for stretch in stretches[:-1]], dtype=np.intp))


def _warnings(
    screening: Screening, names: Sequence[Tag], count: int, lags: int, settings: Settings
) -> tuple[str, ...]:
    untreated = [tag for tag in screening.drifting if tag not in settings.treatments]
    findings: list[tuple[Sequence[Tag], str]] = [
        (untreated, "Drifting, so scored by their change from row to row (see treatments)"),
        (screening.constant, "Constant in the baseline, so not scored"),
        (screening.sparse, "Missing from most rows of the baseline, so not scored"),
        (screening.wild, "Values far out of range were taken as missing in"),
        (
            [tag for tag in settings.treatments if tag not in names],
            "Named in treatments but absent from the baseline",
        ),
    ]
    warnings = [f"{finding}: {listed(tags)}." for tags, finding in findings if tags]
    if lags < settings.lags:
        wanted = ROWS_PER_LAGGED_COLUMN * len(screening.tags) * (settings.lags + 1)
        warnings.append(
            f"The baseline is short for its tags, so it uses {lags} of {settings.lags} lags. "
            f"About {max(2 * FEWEST_ROWS, wanted) + settings.lags} unbroken rows allow them all."
        )
    if count * settings.false_alarm_rate < 1:
        warnings.append(
            f"{count} rows cannot show a false-alarm rate of {settings.false_alarm_rate:g}, so "
            f"expect more. Give at least {round(1 / settings.false_alarm_rate)} rows."
        )
    return tuple(warnings)


def listed(tags: Sequence[Tag], most: int = 10) -> str:
    names = ", ".join(map(str, tags[:most]))
    return names if len(tags) <= most else f"{names} and {len(tags) - most} more"
