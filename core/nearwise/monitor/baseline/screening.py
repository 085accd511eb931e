"""Decide which tags of a baseline can be scored, and whether by level or by difference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nearwise.data.messages import quoted
from nearwise.errors import InputError
from nearwise.monitor.baseline.gaussian import Gaussian
from nearwise.monitor.recording import Recording
from nearwise.monitor.settings import MonitorSettings, Treatment
from nearwise.monitor.terms import Flags, Floats, Tag

FEWEST_ROWS = 50
ROWS_PER_LAGGED_COLUMN = 3
FILLING_ROUNDS = 5
COUNTING_SHARE = 0.1
RISES_A_RESET = 200
# Historians write codes such as 1e29 for a failed read, and one of those would set a tag's scale.
WILD_SPANS = 1000
# Variation this small beside a tag's size is the rounding of float64, not a signal.
ROUNDING = 1e-13
SMALLEST = 1e-150  # The square of a smaller variation vanishes.


@dataclass(frozen=True, eq=False)
class Screening:
    """The scored tags, with their levels and signals as columns, and what became of the others.

    `unbounded` are the tags that have no usual level. `lengths` are those of the stretches.
    """

    tags: tuple[Tag, ...]
    differenced: Flags
    levels: Floats
    signals: Floats
    longest_repeats: Floats
    lengths: list[int]
    lags: int
    unbounded: tuple[Tag, ...]
    constant: tuple[Tag, ...]
    ignored: tuple[Tag, ...]
    inputs: dict[Tag, Floats]
    warnings: tuple[str, ...]


def screen(normal: Recording, settings: MonitorSettings) -> Screening:
    """Sort the tags. By default, those that only count up are scored by difference."""
    treatments: Mapping[Tag, Treatment] = settings.treatments
    count = len(normal.values)
    if count < FEWEST_ROWS:
        _require_rows(
            count, sum(treatments.get(name) != "ignore" for name in normal.tags), settings
        )
    found: dict[str, list[Tag]] = {
        kind: [] for kind in ("unbounded", "constant", "sparse", "ignored", "wild")
    }
    scored = []
    inputs = {}
    for name, raw in zip(normal.tags, normal.values.T, strict=True):
        if name in settings.inputs:
            if _flaw(raw, raw) != "sparse":
                inputs[name] = np.where(_wild(raw), np.nan, raw)
            continue
        treatment = treatments.get(name)
        if flaw := "ignored" if treatment == "ignore" else _flaw(raw, raw):
            found[flaw].append(name)
            continue
        wild = _wild(raw)
        level = np.where(wild, np.nan, raw)
        unbounded = _only_counts_up(level[~np.isnan(level)])
        difference = treatment == "difference" or (unbounded and treatment is None)
        signal = _difference(level, normal.breaks) if difference else level
        flaw = _flaw(signal, level)
        for kind, applies in (("wild", wild.any()), ("unbounded", unbounded), (flaw, True)):
            if kind and applies:
                found[kind].append(name)
        if not flaw:
            scored.append((name, difference, level, signal, longest_repeat(raw)))
    if not scored:
        raise InputError(
            "No tag of the baseline can be scored: each is an input, constant, ignored or missing "
            "from most rows. Choose a stretch in which the process runs."
        )
    _require_rows(count, len(scored), settings)
    tags, differenced, levels, signals, repeats = zip(*scored, strict=True)
    lengths = np.diff([0, *normal.breaks, count]).tolist()
    lags = _affordable_lags(lengths, len(tags), settings.lags)
    absent = [tag for tag, how in treatments.items() if tag not in normal.tags and how != "ignore"]
    unusable = [tag for tag in settings.inputs if tag not in inputs]
    return Screening(
        tags,
        np.array(differenced),
        np.column_stack(levels),
        np.column_stack(signals),
        np.array(repeats, float),
        lengths,
        lags,
        tuple(found["unbounded"]),
        tuple(found["constant"]),
        tuple(found["ignored"] + found["sparse"] + unusable),
        inputs,
        tag_warnings(
            (found["sparse"], "Missing from most rows of the baseline, so not scored"),
            (found["wild"], "Values far out of range were taken as missing in"),
            (unusable, "Named in inputs but missing from most rows of the baseline, so not used"),
            (absent, "Named in treatments but absent from the baseline"),
        )
        + _length_warnings(count, len(tags), lags, settings),
    )


def tag_warnings(*found: tuple[Sequence[Tag], str]) -> tuple[str, ...]:
    """A warning for each finding that has any tags."""
    return tuple(f"{finding}: {quoted(*tags, most=10)}." for tags, finding in found if tags)


def rows_needed(tags: int) -> int:
    """Return the fewest rows of a baseline of so many `tags`.

    Every held-out fit must keep clearly more rows than tags.
    """
    return max(FEWEST_ROWS, 2 * tags + 30)


def without_holes(rows: Floats) -> Floats:
    """Fill holes in standardised rows from the other tags, starting from a line across each.

    The line alone breaks the tight relations between tags, which is where faults show.
    """
    holes = np.isnan(rows)
    filled = rows.copy()
    for column, absent in zip(filled.T, holes.T, strict=True):
        column[absent] = np.interp(np.flatnonzero(absent), np.flatnonzero(~absent), column[~absent])
    for _ in range(FILLING_ROUNDS if holes.any() else 0):
        filled = Gaussian.fit(filled).fill(rows)
    return filled


def _require_rows(count: int, tags: int, settings: MonitorSettings) -> None:
    if count < (needed := rows_needed(tags)):
        which = "" if settings.running is None else " in which the process runs (see running)"
        raise InputError(
            f"The baseline has {count} rows{which}, and needs at least {needed} for "
            f"{tags or 'any'} tag{'s' * (tags > 1)}. Choose a longer stretch of normal operation."
        )


def _affordable_lags(lengths: list[int], tags: int, most: int) -> int:
    for lags in range(most, 0, -1):
        if sum(max(0, length - lags) for length in lengths) >= _windows_needed(tags, lags):
            return lags
    return 0


def _windows_needed(tags: int, lags: int) -> int:
    return max(2 * FEWEST_ROWS, ROWS_PER_LAGGED_COLUMN * tags * (lags + 1))


def _length_warnings(
    count: int, tags: int, lags: int, settings: MonitorSettings
) -> tuple[str, ...]:
    warnings = []
    if lags < settings.lags:
        warnings.append(
            f"The baseline is short for its tags, so it uses {lags} of {settings.lags} lags. "
            f"About {_windows_needed(tags, settings.lags) + settings.lags} unbroken rows allow "
            "them all."
        )
    if count * settings.false_alarm_rate < 1:
        warnings.append(
            f"{count} rows cannot show a false-alarm rate of {settings.false_alarm_rate:g}, so "
            f"expect more. Give at least {round(1 / settings.false_alarm_rate)} rows."
        )
    return tuple(warnings)


def _flaw(signal: Floats, level: Floats) -> str | None:
    present = signal[~np.isnan(signal)]
    if 2 * len(present) < len(signal):
        return "sparse"
    if np.ptp(present) <= max(ROUNDING * np.nanmax(np.abs(level)), SMALLEST):
        return "constant"
    return None


def _only_counts_up(values: Floats) -> bool:
    steps = np.diff(values)
    resets, rises = int((steps < 0).sum()), int((steps > 0).sum())
    return rises > max(COUNTING_SHARE * len(steps), RISES_A_RESET * resets)


def _wild(values: Floats) -> Flags:
    low, middle, high = np.nanquantile(values, [0.05, 0.5, 0.95])
    if high == low:
        return np.zeros(len(values), dtype=bool)
    wild: Flags = np.abs(values - middle) > WILD_SPANS * (high - low)
    return wild


def _difference(values: Floats, breaks: tuple[int, ...]) -> Floats:
    changes = np.diff(values, prepend=np.nan)
    changes[list(breaks)] = np.nan
    return changes


def longest_repeat(values: Floats) -> int:
    """For how many rows one value was held."""
    present = values[~np.isnan(values)]
    changes = np.flatnonzero(np.diff(present, prepend=np.nan, append=np.nan) != 0)
    return int(np.diff(changes).max())
