"""Finds the columns that tell series apart, such as a device's name, whatever they are called.

Without such a column, several instruments' values would be mixed in one tag. A column of states
varies too, but a state follows the one before it, whereas series run side by side.
"""

import re
from collections.abc import Collection, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from nearwise_service.formats.columns import names
from nearwise_service.formats.columns.numbers import plain_numbers
from nearwise_service.formats.columns.survey import Profile
from nearwise_service.formats.table import Chunk, Floats
from nearwise_service.formats.times.format import TimeFormat

MOST_CANDIDATES = 8
MOST_MEASUREMENTS = 20
LONGEST_ROUND = 23 * 3600  # Hours, shifts and weekdays take turns too, but no faster than daily.

_DEVICE = r"(device|machine|asset|equipment|node|station|host|meter|probe|logger|turbine|inverter)"
_DEVICE_NAME = re.compile(rf"{_DEVICE}(name|id|no|nr|number)?")
_HINT = re.compile(
    rf"({_DEVICE}|unit|site|location|pump|sensor|channel|series|source|serial|addr|address|mac)"
    r"(name|id|no|nr|number)?|name|id"
)
_STATE_NAME = re.compile(
    r"^day|(day|shift|state|status|mode|tariff|timezone|"
    r"operator|batch|product|flag|note|comment|label)s?$"
)


class Lines:
    """The lines of a sample that have a time, and how they fall into series by some columns."""

    def __init__(self, sample: Chunk, times: Floats, columns: Sequence[str]) -> None:
        timed = np.flatnonzero(~np.isnan(times))
        numbers: dict[tuple[object, ...], int] = {}
        keys = zip([0] * len(times), *map(sample.cells, columns), strict=True)
        self.series = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
        # Each series in time order, one after the other.
        self.order = timed[np.lexsort((times[timed], self.series[timed]))]
        self.follows = np.diff(self.series[self.order]) == 0
        self.steps = self.changes(times)
        self._times = times

    def changes(self, values: NDArray[np.number]) -> Floats:
        """How far a value moves from each line to the next of its series."""
        moves: Floats = np.diff(values[self.order].astype(float))[self.follows]
        return np.abs(moves)

    @property
    def is_even(self) -> bool:
        """Whether most lines follow the last of their series by the same step as that one did."""
        is_same = np.abs(np.diff(self.steps)) <= self.steps[1:] / 20
        return 0 < 0.7 * len(is_same) <= is_same.sum()

    def go_round(self, apart: "Lines") -> bool:
        """Whether these series come in a fixed order, as when a logger polls its channels."""
        count = (apart.series.max() + 1) // (self.series.max() + 1)
        turns = apart.series[self.order]
        is_repeated = (turns[count:] == turns[:-count]) & (np.diff(turns)[count - 1 :] != 0)
        return bool(is_repeated.mean() >= 0.9 and np.median(apart.steps) < LONGEST_ROUND)

    @property
    def repeated(self) -> int:
        """How many lines have a time that their series already has."""
        return int((self.steps == 0).sum())

    @property
    def late(self) -> int:
        """How many lines lie within the span that their series has covered, higher in the file."""
        spans: dict[int, tuple[float, float]] = {}
        count = 0
        for series, time in zip(self.series.tolist(), self._times.tolist(), strict=True):
            first, last = spans.get(series, (np.inf, -np.inf))
            count += first <= time <= last
            spans[series] = min(first, time), max(last, time)
        return count


def telling_columns(
    sample: Chunk, time: TimeFormat, free: dict[str, Profile], tags: Sequence[str]
) -> list[str]:
    """The fewest of the `free` columns that, with the columns of `tags`, keep all series apart."""
    if not any(len(found.levels) > 1 and _may_name(name, found) for name, found in free.items()):
        return []
    kept = _candidates(sample, free, is_snapshot=len(set(time.texts(sample))) == 1)
    times = time.shown(sample) if kept else np.empty(0)
    values = {
        name: plain_numbers(sample.cells(name), "," if free[name].marks == {","} else ".")[0]
        for name in [name for name in free if free[name].is_numeric][:MOST_MEASUREMENTS]
    }

    @cache
    def lines_by(*columns: str) -> Lines:
        return Lines(sample, times, [*tags, *columns])

    # A column may take turns only within another's series, so each is asked twice.
    sure = [name for name in kept if _names_tags(name, free[name])]
    for name in kept * 2:
        if name not in sure:
            others = [values[other] for other in values if other != name]
            if _is_series(name, free[name], lines_by(*sure), lines_by(*sure, name), others):
                sure.append(name)
    # Series overlap until all their columns are used, so start from all, and leave out what can be.
    for name in kept[::-1]:
        rest = [other for other in kept if other != name]
        mixed = lines_by(*rest)
        apart = lines_by(*kept)
        is_needed = name in sure or _overlap(mixed, apart, bool(_hints(name, free[name])))
        if not (is_needed and _moved(mixed, apart)):
            kept = rest
    return [name for name in free if name in kept]


def _candidates(sample: Chunk, free: dict[str, Profile], *, is_snapshot: bool) -> list[str]:
    """The columns of text or whole numbers that vary and recur, likeliest first."""
    lines = len(sample.lines)
    ranks = {}
    for name, found in free.items():
        if len(found.levels) < 2 or not _may_name(name, found):
            continue
        cells = [cell for cell in sample.cells(name) if cell != ""]
        distinct = len(set(cells))
        may_be_unique = _names_tags(name, found) or (
            _is_text(found) and (is_snapshot or distinct < 3)
        )
        if 2 * len(cells) >= lines and (2 * distinct <= lines or may_be_unique):
            ranks[name] = (not _names_tags(name, found), -_hints(name, found), distinct)
    return sorted(ranks, key=ranks.__getitem__)[:MOST_CANDIDATES]


def _moved(mixed: Lines, apart: Lines) -> int:
    """The lines that a further column takes out of the largest series that they were mixed with."""
    largest = np.zeros(len(mixed.series), int)
    np.maximum.at(largest, mixed.series, np.bincount(apart.series)[apart.series])
    return int(len(mixed.series) - largest.sum())


def _overlap(mixed: Lines, apart: Lines, is_likely: bool) -> bool:
    """Whether a further column puts the times in order. Any noisy count does so for most lines."""
    disorder = [(mixed.repeated, apart.repeated)]
    if 2 * apart.series.max() < len(apart.series):
        disorder.append((mixed.late, apart.late))
    return any(
        2 * (before - after) >= _moved(mixed, apart) and after <= (before / 2 if is_likely else 0)
        for before, after in disorder
    )


def _is_series(
    name: str, found: Profile, mixed: Lines, apart: Lines, values: Collection[Floats]
) -> bool:
    """Whether a column parts series that have times of their own, and is no state."""
    moved = _moved(mixed, apart)
    if _STATE_NAME.search(names.key(name)) or found.is_switch or not moved:
        return False
    # A monitor is for several tags, so a file with only one is more likely to have them in turn.
    is_only_tag = len(values) == 1 and not mixed.series.any()
    is_rare = moved < max(2, len(mixed.series) / 10)  # As a mark on a log's first line is.
    if is_only_tag and _is_text(found) and not is_rare:
        return True
    switches = np.count_nonzero(mixed.changes(apart.series))
    returns = switches - (apart.series.max() - mixed.series.max())
    if returns <= 0:
        return False
    signs = _hints(name, found) + mixed.go_round(apart)
    # Series that are polled in a burst wait far longer than one round of the usual step.
    one_round = np.median(mixed.steps) * (apart.series.max() + 1) / (mixed.series.max() + 1)
    is_one_clock = mixed.is_even and np.quantile(apart.steps, 0.75) <= 2 * one_round
    own_clocks = 0 if is_one_clock else 1 + apart.is_even
    is_smoother = any(2 * _mean(apart.changes(it)) < _mean(mixed.changes(it)) for it in values)
    if returns < 0.5 * moved or switches < 0.75 * moved:  # Turns of several lines.
        return is_smoother and signs > 0 and signs + own_clocks >= 2
    # A measurement in whole numbers smooths those that follow it, so that needs some other sign.
    return signs + own_clocks + (is_smoother and (signs > 0 or is_only_tag)) >= 2


def _may_name(name: str, found: Profile) -> bool:
    return not found.stamps and bool(found.whole or _hints(name, found))


def _names_tags(name: str, found: Profile) -> bool:
    """Numbers under 'signal' or 'field' are more likely measured, and a 'name' may be anyone's."""
    key = names.key(name)
    is_named = key in names.TAG - {"name", "signal", "item"} or _DEVICE_NAME.fullmatch(key)
    is_numbered = key.startswith("tag") or key.endswith(("id", "no", "nr", "number"))
    return bool(is_named) and (is_numbered or (_is_text(found) and not found.is_switch))


def _hints(name: str, found: Profile) -> int:
    """One for text, and one for a name like 'site'."""
    key = names.key(name)
    return bool(_HINT.fullmatch(key)) + (_is_text(found) and key != "label")


def _is_text(found: Profile) -> bool:
    return found.texts > found.numbers


def _mean(changes: Floats) -> float:
    known = changes[~np.isnan(changes)]
    return float(known.mean()) if len(known) else np.nan
