"""Finds the columns that tell series apart, such as a device's name, whatever they are called.

Without such a column, several instruments' values would be mixed in one tag.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from nearwise_service.formats.columns import names
from nearwise_service.formats.columns.numbers import plain_numbers
from nearwise_service.formats.columns.survey import LEVELS_KEPT, Profile
from nearwise_service.formats.columns.turns import Lines, Turns
from nearwise_service.formats.table import Chunk, Floats
from nearwise_service.formats.times.format import TimeFormat

MOST_CANDIDATES = 8
MOST_MEASUREMENTS = 20


def telling_columns(
    sample: Chunk, time: TimeFormat, free: dict[str, Profile], tags: Sequence[str]
) -> list[str]:
    """The fewest of the `free` columns that, with the columns of `tags`, keep all series apart."""
    kept = _candidates(sample, free, distinct_times=len(set(time.texts(sample))))
    if not kept:
        return []
    times = time.shown(sample)
    if names.SECTION_TITLE in kept:  # Exports of one series may be joined, and overlap.
        times[_are_copies(sample)] = np.nan
    values = _measurements(sample, free)
    merged = [name for name in [*tags, *kept] if sample.is_merged(name)]
    sample = sample.filled_down(dict.fromkeys(merged, ""))

    @cache
    def lines_by(*columns: str) -> Lines:
        return Lines(times, [sample.cells(name) for name in [*tags, *columns]])

    # A column may take turns only within another's series, so each is asked twice.
    sure = [name for name in kept if _names_tags(name, free[name])]
    for name in kept * 2:
        if name not in (*sure, *merged, names.SECTION_TITLE):
            others = {other: values[other] for other in values if other != name}
            turns = Turns(lines_by(*sure), lines_by(*sure, name), others)
            if turns.are_series(name, free[name], sample.cells(name)):
                sure.append(name)
    # Series overlap until all their columns are used, so start from all, and leave out what can be.
    for name in kept[::-1]:
        rest = [other for other in kept if other != name]
        mixed = lines_by(*rest)
        apart = lines_by(*kept)
        is_needed = name in sure or _overlap(mixed, apart, bool(_hints(name, free[name])))
        if not (is_needed and mixed.moved(apart)):
            kept = rest
    return [name for name in free if name in kept]


def _candidates(sample: Chunk, free: dict[str, Profile], distinct_times: int) -> list[str]:
    """The columns whose cells vary and recur, likeliest first."""
    lines = len(sample.lines)
    numeric = {name for name in free if free[name].is_numeric}
    ranks = {}
    for name, found in free.items():
        # Decimals may be depths, if they are few or share their times, and are not the only values.
        is_few = len(found.levels) < LEVELS_KEPT or 2 * distinct_times <= lines
        is_level = is_few and numeric != {name} and names.key(name) not in {*names.TIME, "period"}
        may_name = found.whole or _hints(name, found) or is_level
        if len(found.levels) < 2 or found.stamps or not may_name:
            continue
        cells = [cell for cell in sample.cells(name) if cell != ""]
        distinct = len(set(cells))
        may_be_unique = _names_tags(name, found) or (
            found.is_text and (distinct_times == 1 or distinct < 3)
        )
        is_filled = 2 * len(cells) >= lines or sample.is_merged(name)
        if is_filled and (2 * distinct <= lines or may_be_unique):
            is_own = name != names.SECTION_TITLE
            likelihood = (_names_tags(name, found), _hints(name, found), is_own, found.whole)
            ranks[name] = (*likelihood, -distinct)
    return sorted(ranks, key=ranks.__getitem__, reverse=True)[:MOST_CANDIDATES]


def _measurements(sample: Chunk, columns: dict[str, Profile]) -> dict[str, Floats]:
    """The numbers in the first few columns that hold any."""
    numeric = [name for name in columns if columns[name].is_numeric][:MOST_MEASUREMENTS]
    return {
        name: plain_numbers(sample.cells(name), "," if columns[name].marks == {","} else ".")[0]
        for name in numeric
    }


def _are_copies(sample: Chunk) -> NDArray[np.bool_]:
    """Which lines repeat an earlier one, in any section."""
    columns = map(sample.cells, names.written(sample.columns))
    first: dict[object, int] = {}
    rows = enumerate(zip(*columns, strict=True))
    return np.array([first.setdefault(row, place) != place for place, row in rows])


def _overlap(mixed: Lines, apart: Lines, is_likely: bool) -> bool:
    """Whether a further column puts the times in order. Any noisy count does so for most lines."""
    disorder = [(mixed.repeated, apart.repeated)]
    if 2 * (apart.count - 1) < len(apart.series):
        disorder.append((mixed.late, apart.late))
    return any(
        2 * (before - after) >= mixed.moved(apart) and after <= (before / 2 if is_likely else 0)
        for before, after in disorder
    )


def _names_tags(name: str, found: Profile) -> bool:
    """Numbers under 'signal' or 'field' are more likely measured."""
    key = names.key(name)
    is_numbered = key.startswith("tag") or key.endswith(("id", "no", "nr", "number"))
    is_text = name == names.SECTION_NAME or (found.is_text and not found.is_switch)
    return names.names_series(name) and (is_numbered or is_text)


def _hints(name: str, found: Profile) -> int:
    """One for text, and one for a name like 'site'."""
    return found.is_text + names.may_name_series(name)
