"""Finds the columns that tell series apart, such as a device's name, whatever they are called.

Without such a column, several instruments' values would be mixed in one tag. A column of states
varies too, but a state follows the one before it, whereas series run side by side.
"""

import re
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from nearwise_service.formats.columns import names
from nearwise_service.formats.columns.numbers import plain_numbers
from nearwise_service.formats.columns.survey import Profile
from nearwise_service.formats.table import Chunk, Floats
from nearwise_service.formats.times.format import TimeFormat

MOST_CANDIDATES = 8
MOST_MEASUREMENTS = 20

_ASSET = (
    r"(device|machine|asset|equipment|unit|node|station|site|location|host|meter|probe|logger|pump|"
    r"turbine|inverter|sensor|channel|series|source|serial|addr|address|mac|name)"
)
_ASSET_NAME = re.compile(rf"{_ASSET}(name)?|id")
_ASSET_NUMBER = re.compile(rf"\w*{_ASSET}(id|no|nr|number)")
_STATE_NAME = re.compile(r"day|shift|state|status|mode|tariff")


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
    kept = _candidates(sample, free)
    times = time.shown(sample) if kept else np.empty(0)
    measured = [name for name in free if free[name].is_numeric][:MOST_MEASUREMENTS]
    for name in reversed(kept.copy()):
        others = [other for other in kept if other != name]
        mixed = Lines(sample, times, [*tags, *others])
        apart = Lines(sample, times, [*tags, *kept])
        values = [
            plain_numbers(sample.cells(other), "," if free[other].marks == {","} else ".")[0]
            for other in measured
            if other != name
        ]
        if not _tells_apart(name, free[name], mixed, apart, values):
            kept = others
    return [name for name in free if name in kept]


def _candidates(sample: Chunk, free: dict[str, Profile]) -> list[str]:
    """The columns of text or whole numbers that vary and recur, likeliest first."""
    lines = len(sample.lines)
    ranks = {}
    for name, found in free.items():
        if len(found.levels) < 2 or found.stamps or not (found.whole or _is_text(found)):
            continue
        cells = [cell for cell in sample.cells(name) if cell != ""]
        distinct = len(set(cells))
        may_be_unique = _names_tags(name, found) or (_is_text(found) and distinct < 3)
        if 2 * len(cells) >= lines and (2 * distinct <= lines or may_be_unique):
            ranks[name] = (not _names_tags(name, found), -_hints(name, found), distinct)
    return sorted(ranks, key=ranks.__getitem__)[:MOST_CANDIDATES]


def _tells_apart(
    name: str, found: Profile, mixed: Lines, apart: Lines, values: Collection[Floats]
) -> bool:
    # The lines that the column would take out of the largest series that they are mixed with.
    largest = np.zeros(len(mixed.series), int)
    np.maximum.at(largest, mixed.series, np.bincount(apart.series)[apart.series])
    moved = len(mixed.series) - largest.sum()
    if not moved:
        return False
    if _names_tags(name, found):
        return True
    # Do its series overlap in time? Any noisy count parts most lines, so it must part them all.
    hints = _hints(name, found)
    for before, after in ((mixed.repeated, apart.repeated), (mixed.late, apart.late)):
        if 2 * (before - after) >= moved and after <= (before / 2 if hints else 0):
            return True
    # If each has times of its own, they take turns. So may states, so more is needed.
    switches = np.count_nonzero(mixed.changes(apart.series))
    returns = switches - (apart.series.max() - mixed.series.max())
    is_state = _STATE_NAME.search(names.key(name)) or found.is_switch
    if returns < 0.5 * moved or switches < 0.75 * moved or is_state:
        return False
    usual_step = np.median(mixed.steps)
    is_uneven = np.mean(np.abs(mixed.steps - usual_step) > usual_step / 20) > 0.25
    is_smoother = any(2 * _mean(apart.changes(it)) < _mean(mixed.changes(it)) for it in values)
    return bool(hints + is_uneven + is_smoother >= 2)


def _names_tags(name: str, found: Profile) -> bool:
    """Numbers under 'signal' or 'field' are more likely measured, and a 'name' may be anyone's."""
    key = names.key(name)
    is_tag = key in names.TAG - {"name", "signal", "item"}
    return is_tag and (_is_text(found) or key.startswith("tag") or key.endswith("id"))


def _hints(name: str, found: Profile) -> int:
    """One for text, one for a name like 'device', and two for one like 'device_id'."""
    key = names.key(name)
    by_name = 2 if _ASSET_NUMBER.fullmatch(key) else bool(_ASSET_NAME.fullmatch(key))
    return by_name + (_is_text(found) and key != "label")


def _is_text(found: Profile) -> bool:
    return found.texts > found.numbers


def _mean(changes: Floats) -> float:
    known = changes[~np.isnan(changes)]
    return float(known.mean()) if len(known) else np.nan
