"""Finds rows of sums or means at the foot of a table by their numbers alone."""

import re
from collections.abc import Sequence
from functools import cache
from math import prod

import numpy as np

from nearwise.data.bounds import LARGEST
from nearwise_service.formats.columns.numbers import parse_number, plain_numbers, written
from nearwise_service.formats.columns.text import as_text
from nearwise_service.formats.sources.header import Row, is_time
from nearwise_service.formats.table import Cell, Floats

FEWEST_ROWS = 3
MOST_COLUMNS = 30
# The greatest chance that a sample has such numbers, and the same for a row that looks different.
CHANCE = 1e-3
CHANCE_IF_UNLIKE = 0.02

_DIGIT = re.compile(r"\d")
_MAY_GROUP = re.compile(r",|\.\d{3}\b")


def start_of_statistics(top: list[Row], foot: list[Row], skipped: int) -> int:
    """The place in `foot` from which its rows are statistics of those above, or else its length.

    Between `top` and `foot`, a long table has `skipped` rows that were not kept.
    """
    if not foot or _has_time(foot[-1]):
        return len(foot)
    table = _Table([*top, *foot], skipped)
    for start in range(max(len(top), FEWEST_ROWS), len(top) + len(foot)):
        if table.ends_in_statistics(start):
            return start - len(top)
    return len(foot)


class _Table:
    def __init__(self, rows: list[Row], skipped: int) -> None:
        self._rows = rows
        self._skipped = skipped
        self._column = cache(lambda place: _readings([_cell(row, place) for row in rows]))

    def ends_in_statistics(self, start: int) -> bool:
        """One row must be sums or means, and each other one some statistic, or unlike a sample."""
        is_proven = False
        for place in range(start, len(self._rows)):
            row = self._rows[place]
            is_unlike = self._is_unlike(row, start)
            is_sample = _has_time(row) or (not is_unlike and self._has_usual_word(row, start))
            chance = None if is_sample else self._chance(place, start, is_unlike)
            if chance is None and (place == start or not is_unlike):
                return False
            is_proven |= (chance or 1) <= (CHANCE_IF_UNLIKE if is_unlike else CHANCE)
        return is_proven

    def _is_unlike(self, row: Row, start: int) -> bool:
        """Whether it stands apart, or lacks the name or number with which the samples start."""
        samples = self._rows[max(0, start - 10) : start]
        if self._rows[start][0] - samples[-1][0] > samples[-1][0] - samples[-2][0]:
            return True
        own, *usual = (as_text(_cell(each, 0)) for each in [row, *samples])
        has_no_digit = not _DIGIT.search(own) and all(map(_DIGIT.search, usual))
        return has_no_digit or (not own and all(usual))

    def _has_usual_word(self, row: Row, start: int) -> bool:
        """Whether it shares a text, such as a label, with a sample."""
        return any(
            text and not parse_number(text) and as_text(_cell(sample, at)) == text
            for at, text in enumerate(map(as_text, row[1][:MOST_COLUMNS]))
            for sample in self._rows[max(0, start - 100) : start]
        )

    def _chance(self, place: int, start: int, is_unlike: bool) -> float | None:
        """That of a sample's agreeing as this row does. None if it is no statistic.

        A row that looks different may also hold some numbers of other kinds, such as ratios.
        Any other needs two that tell, and a name if they are means, which also fill samples' gaps.
        """
        texts = map(as_text, self._rows[place][1])
        numbers = [(at, text) for at, text in enumerate(texts) if parse_number(text)][:MOST_COLUMNS]
        spare = len(numbers) // 3 if is_unlike else 0
        name = as_text(_cell(self._rows[place], 0))
        counts_means = is_unlike or (name != "" and not _DIGIT.search(name))
        chances = []
        for at, text in numbers:
            found = (
                _chance_of(values[place], text, values[:start], self._skipped, counts_means)
                for values in self._column(at)
            )
            if agreeing := [chance for chance in found if chance is not None]:
                chances.append(max(agreeing))
            elif spare:
                spare -= 1
            else:
                return None
        is_enough = is_unlike or self._skipped or sum(chance < 1 for chance in chances) > 1
        return prod(chances) if chances and is_enough else None


def _chance_of(
    own: float, text: str, above: Floats, skipped: int, counts_means: bool
) -> float | None:
    """Roughly how likely a sample is to hit the statistic that `own` is. None if it is none."""
    values = above[~np.isnan(above)]
    if len(values) < FEWEST_ROWS or np.isnan(own):
        return None
    if skipped:
        # Only a sum stands out so far that the rows which were kept can show it.
        estimate = values.sum() * (1 + skipped / len(above))
        is_sum = abs(own) > 100 * np.abs(values).max() and abs(own - estimate) < abs(estimate) / 2
        return CHANCE if is_sum else None
    decimals = len(re.sub(r"^[^.,]*$|.*[.,]|\D", "", text))
    unit = max(0.1**decimals, 1e-9 * abs(own))

    def agrees(*statistics: float) -> bool:
        return any(abs(own - statistic) <= 0.501 * unit for statistic in statistics)

    if agrees(values.sum()) and abs(own) > 1.5 * np.abs(values).max():
        return unit / abs(own)
    if counts_means and agrees(values.mean(), values.sum()):
        # On a grid, as in a designed experiment, a sample may well lie at the centre.
        levels = len(np.unique(values))
        on_grid = 1 / levels if 2 * levels <= len(values) else 0
        return max(on_grid, unit / max(unit, float(values.std())))
    spreads = (float(values.std()), float(values.std(ddof=1)))
    centres = (float(values.mean()), float(np.median(values)))
    others = (values.min(), values.max(), values.sum(), len(values), *centres, *spreads)
    return 1 if agrees(*others) else None


def _readings(cells: Sequence[Cell]) -> list[Floats]:
    """A column's numbers if decimals follow a point, and if they may follow a comma."""
    readings = []
    for mark in ".," if _MAY_GROUP.search(written(cells)) else ".":
        values, rest = plain_numbers(cells, mark)
        for place in rest:
            if (number := parse_number(as_text(cells[place]))) and abs(number.point) <= LARGEST:
                values[place] = number.comma if mark == "," else number.point
        readings.append(values)
    return readings


def _cell(row: Row, place: int) -> Cell:
    return row[1][place] if place < len(row[1]) else ""


def _has_time(row: Row) -> bool:
    return is_time(as_text(row[1][0]))
