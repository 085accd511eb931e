"""Decide which tags of a baseline can be scored, and whether by level or by difference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nearwise.monitor.gaussian import Flags, Floats
from nearwise.monitor.settings import Tag, Treatment

DRIFT_BLOCKS = 4
DRIFT_SHARE = 0.3
# Historians write codes such as 1e29 for a failed read, and one of those would set a tag's scale.
WILD_SPANS = 1000
# Variation this small beside a tag's size is the rounding of float64, not a signal.
ROUNDING = 1e-13
SMALLEST = 1e-150  # The square of a smaller variation vanishes.


@dataclass(frozen=True, eq=False)
class Screening:
    """The scored tags with their signals, and what became of the others."""

    tags: tuple[Tag, ...]
    differenced: Flags
    signals: list[Floats]
    longest_repeats: Floats
    lowest: Floats
    highest: Floats
    drifting: tuple[Tag, ...]
    constant: tuple[Tag, ...]
    sparse: tuple[Tag, ...]
    ignored: tuple[Tag, ...]
    wild: tuple[Tag, ...]


def screen(
    names: Sequence[Tag], stretches: Sequence[Floats], treatments: Mapping[Tag, Treatment]
) -> Screening:
    starts = np.cumsum([len(stretch) for stretch in stretches[:-1]], dtype=np.intp)
    found: dict[str, list[Tag]] = {
        kind: [] for kind in ("drifting", "constant", "sparse", "ignored", "wild")
    }
    tags, differenced, signals, habits = [], [], [], []
    for name, raw in zip(names, np.concatenate(stretches).T, strict=True):
        treatment = treatments.get(name)
        if flaw := "ignored" if treatment == "ignore" else _flaw(raw, raw):
            found[flaw].append(name)
            continue
        wild = _wild(raw)
        level = np.where(wild, np.nan, raw)
        drifts = _drifts(level)
        difference = treatment == "difference" or (drifts and treatment is None)
        signal = _difference(level, starts) if difference else level
        flaw = _flaw(signal, level)
        for kind, applies in (("wild", wild.any()), ("drifting", drifts), (flaw, True)):
            if kind and applies:
                found[kind].append(name)
        if not flaw:
            tags.append(name)
            differenced.append(difference)
            signals.append(signal)
            habits.append((_longest_repeat(raw), np.nanmin(level), np.nanmax(level)))
    repeats, lowest, highest = np.array(habits, dtype=float).reshape(-1, 3).T.copy()
    return Screening(
        tuple(tags),
        np.array(differenced, dtype=bool),
        np.split(np.column_stack(signals), starts) if tags else [],
        repeats,
        lowest,
        highest,
        **{kind: tuple(members) for kind, members in found.items()},
    )


def _flaw(signal: Floats, level: Floats) -> str | None:
    present = signal[~np.isnan(signal)]
    if 2 * len(present) < len(signal):
        return "sparse"
    if np.ptp(present) <= max(ROUNDING * np.nanmax(np.abs(level)), SMALLEST):
        return "constant"
    return None


def _wild(values: Floats) -> Flags:
    low, middle, high = np.nanquantile(values, [0.05, 0.5, 0.95])
    if high == low:
        return np.zeros(len(values), dtype=bool)
    wild: Flags = np.abs(values - middle) > WILD_SPANS * (high - low)
    return wild


def _drifts(values: Floats) -> bool:
    """Whether the means of consecutive blocks explain much of the variance."""
    present = values[~np.isnan(values)]
    centered = present - present.mean()
    blocks = np.array_split(centered, DRIFT_BLOCKS)
    between = sum(len(block) * block.mean() ** 2 for block in blocks)
    return bool(between > DRIFT_SHARE * (centered @ centered))


def _difference(values: Floats, starts: np.ndarray) -> Floats:
    changes = np.diff(values, prepend=np.nan)
    changes[starts] = np.nan
    return changes


def _longest_repeat(values: Floats) -> int:
    present = values[~np.isnan(values)]
    changes = np.flatnonzero(np.diff(present, prepend=np.nan, append=np.nan) != 0)
    return int(np.diff(changes).max())
