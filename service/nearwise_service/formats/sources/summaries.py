"""Rows that hold statistics of other rows: totals, means, deviations and the like."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice, takewhile, zip_longest
from math import isclose
from statistics import fmean, median, pstdev, stdev

from nearwise.data.bounds import LARGEST
from nearwise.data.messages import quoted
from nearwise_service.formats.columns.numbers import parse_number
from nearwise_service.formats.columns.text import as_text
from nearwise_service.formats.sources.footers import start_of_statistics
from nearwise_service.formats.sources.header import Row, is_time, is_value, trimmed
from nearwise_service.formats.table import Cell, Notes

LONGEST_BLOCK = 30
LONGEST_FOOT = 8

_FORMULAS: dict[str, list[Callable[[list[float]], float]]] = {
    r"(grand |sub)?totals?|sums?|summe|gesamt|(gesamt)?ergebnis|somme|totaal|totale|suma": [sum],
    r"averages?|avg|ave|x̄|means?|mittelwert|mittel|moyenne|media|promedio|gemiddelde": [fmean],
    r"median": [median],
    r"min(imum)?|lowest": [min],
    r"max(imum)?|highest": [max],
    r"count|anzahl": [len],
    r"(std?|standard)[. _]*(dev(iation)?)?|s\.?d|stabw|standardabweichung": [stdev, pstdev],
}
_PLAIN = re.compile(rf"({'|'.join(_FORMULAS)})[ .:]*", re.IGNORECASE)
# These only count beside one of those above.
_OTHERS = (
    r"n|number|range|rsd|cv|var(iance)?|sem?|iqr|q[13]|quartile|percentile|skew\w*|kurt\w*|"
    r"\d\d?%|s|ci|lo[dq]|limit"
)
_ANY = re.compile(rf"(?<![^\W_])({'|'.join(_FORMULAS)}|{_OTHERS})(?![^\W_])", re.IGNORECASE)
_DIGIT = re.compile(r"\d")


def without_summaries(rows: Iterator[Row], short: int, notes: Notes) -> Iterator[Row]:
    """Drop each block of rows that are named like statistics, if the other rows bear it out.

    A name that was once found to be a label stays one. Only `short` rows are kept to compare with.
    """
    labels: set[str] = set()
    above: list[Row] = []
    group: list[Row] = []  # The rows since the last summary.
    block: list[Row] = []
    for row in chain(_without_foot(_without_top(rows, short, notes), short, notes), [None]):
        name = _name(row[1]) if row else ""
        is_named = bool(name) and name not in labels
        if row and (is_named or (block and _is_unlike(row, group))) and len(block) < LONGEST_BLOCK:
            block.append(row)
            continue
        if block and _is_summary(block, group, above, at_foot=row is None, short=short):
            # Only at the foot is every row after a statistic sure to be no sample.
            samples = [held for held in block if row and not _name(held[1])]
            _report([held for held in block if held not in samples], notes)
            block = samples
            group = []
        elif block and not row and _PLAIN.fullmatch(last := _name(block[-1][1])):
            notes.say(f"Line {block[-1][0]} is no {last} of the rows above, and is read as data.")
        if block and len(labels) < short:
            labels.update(_name(cells) for _, cells in block)
        block += [row] if row else []
        for kept in (above, group):
            if len(kept) < short:
                kept += block
        yield from block
        block = []


def _without_top(rows: Iterator[Row], short: int, notes: Notes) -> Iterator[Row]:
    """Some reports put the statistics first."""
    top = list(islice(rows, LONGEST_BLOCK))
    block = list(takewhile(lambda row: _name(row[1]), top))
    top += islice(rows, short if block else 0)
    if _agreeing_cells(block, top[len(block) :]) > 1 and _has_distinct_names(block):
        _report(block, notes)
        del top[: len(block)]
    return chain(top, rows)


def _without_foot(rows: Iterator[Row], short: int, notes: Notes) -> Iterator[Row]:
    """Drop the last rows if their numbers show them to be statistics, whatever they are named."""
    top: list[Row] = []
    last = deque(islice(rows, LONGEST_FOOT))
    count = 0
    for count, row in enumerate(rows, 1):
        last.append(row)
        if count <= short:
            top.append(last[0])
        yield last.popleft()
    foot = list(last)
    start = start_of_statistics(top, foot, skipped=count - len(top))
    _report(foot[start:], notes)
    yield from foot[:start]


def _report(block: list[Row], notes: Notes) -> None:
    for line, cells in block:
        text = _name(cells) or " ".join(trimmed(cells)).strip()
        message = f"Line {line} is a summary, and is skipped: {quoted(text)}."
        notes.count("summary", f"{message} If it is data, set `skip=false`.")


def _name(cells: Sequence[Cell]) -> str:
    """A cell like 'Total' or 'Mean (n=4)' at either end of a row, unless it starts with a time."""
    if isinstance(cells[0], str) and cells[0] < ":" and ":" in cells[0]:
        return ""
    for cell in (*islice(filter(None, cells), 3), cells[-1]):
        if isinstance(cell, str) and (cell >= ":" or "%" in cell) and _is_name(cell[:40]):
            return cell.strip()
    return ""


@lru_cache(maxsize=1024)
def _is_name(text: str) -> bool:
    return bool(_ANY.search(text))


def _is_unlike(row: Row, group: list[Row]) -> bool:
    """Whether it starts with a bare word like 'LOD', under rows that start like K101."""
    first, *earlier = (as_text(cells[0]) for _, cells in [row, *group[-10:]])
    return bool(first and earlier) and not _DIGIT.search(first) and all(map(_DIGIT.search, earlier))


def _has_distinct_names(block: list[Row]) -> bool:
    names = [name for _, cells in block if (name := _name(cells))]
    return len(set(names)) == len(names)


def _is_summary(
    block: list[Row], group: list[Row], above: list[Row], *, at_foot: bool, short: int
) -> bool:
    """At the foot of a table, less evidence will do."""
    if not above:
        return False
    agreeing = _agreeing_cells(block, group) if len(group) < short else 0
    if at_foot and len(group) < len(above) < short:
        agreeing += _agreeing_cells(block, above)
    line, last = (group or above)[-1]
    if agreeing > (not at_foot) and (agreeing > 2 or _has_distinct_names(block)):
        return True
    if is_time(as_text(last[0])) and all(_ANY.search(as_text(cells[0])) for _, cells in block):
        return True
    plain = [cells for _, cells in block if _PLAIN.fullmatch(as_text(next(filter(None, cells))))]
    if not (at_foot and plain and _has_distinct_names(block)):
        return False
    stands_apart = block[0][0] > line + 1 or re.search("(?i):|grand|sub", _name(plain[0]))
    is_unlike = any(
        is_value(usual) if own == _name(plain[0]) else not own and usual and not is_value(usual)
        for own, usual in zip(map(as_text, plain[0]), map(as_text, last), strict=False)
    )
    return bool(len(above) >= short or stands_apart or is_unlike)


def _agreeing_cells(block: list[Row], rows: list[Row]) -> int:
    """The cells that hold the statistic that their row names, in rows where at least half do."""
    total = 0
    for _, cells in block:
        words = [match[0] for match in _ANY.finditer(_name(cells))]
        formulas = [
            formula
            for pattern, formulas in _FORMULAS.items()
            for formula in formulas
            if any(re.fullmatch(pattern, word, re.IGNORECASE) for word in words)
        ]
        columns = zip_longest(cells, *(row[1] for row in rows), fillvalue="") if formulas else ()
        verdicts = [_agrees(list(map(as_text, column)), formulas) for column in columns]
        if verdicts.count(True) >= verdicts.count(False):
            total += verdicts.count(True)
    return total


def _agrees(column: list[str], formulas: list[Callable[[list[float]], float]]) -> bool | None:
    """Whether the first cell is a statistic of the rest. None if that would show nothing."""
    own, *rest = map(parse_number, column)
    numbers = [number for number in rest if number and abs(number.point) <= LARGEST]
    if not own or len(numbers) < 2 or {own} == set(numbers):
        return None
    decimals = len(re.sub(r"^[^.,]*$|.*[.,]", "", column[0]))
    rounding = min(0.1**decimals, abs(own.point) / 50)
    points = [number.point for number in numbers]
    commas = [number.comma for number in numbers]
    return any(
        isclose(value, formula(values), abs_tol=rounding)
        for value, values in ((own.point, points), (own.comma, commas))
        for formula in formulas
    )
