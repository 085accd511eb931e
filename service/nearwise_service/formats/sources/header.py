"""Finds the line of column names among titles, comments and units."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, compress, pairwise, repeat
from operator import ne
from typing import NamedTuple, TypeAlias

from nearwise.data.messages import quoted
from nearwise_service.file_options import ReadOptions
from nearwise_service.formats.columns import names
from nearwise_service.formats.columns.numbers import parse_number
from nearwise_service.formats.columns.text import ERROR_VALUE, as_text, is_no_value
from nearwise_service.formats.table import Cell, FormatError, Notes
from nearwise_service.formats.times.dates import is_clock, parse_stamp

Row: TypeAlias = tuple[int, Sequence[Cell]]

# A spreadsheet's #N/A starts no comment.
COMMENT = re.compile(rf"(?!(?:{ERROR_VALUE.pattern})$)(?:(?:#|//)+\s*|[%;!]\s+)")
# What a laboratory writes for a value that is out of its range.
CENSORED = re.compile(r"[<>≤≥]=? ?([\d.,]+|lo[dq])|n\.?d\.?|bdl", re.IGNORECASE)
_WORD = re.compile(r"\w[\w.-]*")
_DESCRIBING = re.compile(
    r"str(ing)?|text|categor\w+|nominal|discrete|class|label|id|name|none|int\w*|\w*type|units?|"
    r"description|object|factor",
    re.IGNORECASE,
)
_UNIT = re.compile(
    r"[(\[].*|\S{0,7}[/%°µ²³^]\S{0,7}|-+|deg ?\w+|sec|min|hr|psi[ag]?|rpm|gpm|cfm|pp[mb]|db|ntu|"
    r"[kmchnu]?([mgslvawjnkhtcf]|pa|hz|wh|va|var|nm|barg?|ohms?|mol|m[23]|ft|in|lbs?|gal)|"
    r"(volt|amp|watt|met(er|re)|second|minute|hour|day|year|gram|percent|count)s?",
    re.IGNORECASE,
)


class NoHeaderError(FormatError):
    """No line looks like the names of the columns."""


def is_time(text: str) -> bool:
    return not text.isdecimal() and bool(is_clock(text) or parse_stamp(text))


def is_value(text: str) -> bool:
    return bool(parse_number(text)) or is_time(text)


@dataclass
class Line:
    """A row near the top of a file, with what its cells hold."""

    number: int
    cells: list[str]

    @cached_property
    def values(self) -> set[int]:
        return {place for place, cell in enumerate(self.cells) if cell and is_value(cell)}

    @cached_property
    def texts(self) -> set[int]:
        filled = {place for place, cell in enumerate(self.cells) if cell} - self.values
        return {place for place in filled if not is_no_value(self.cells[place])}

    @cached_property
    def has_time(self) -> bool:
        return any(is_time(self.cells[place]) for place in self.values)

    @property
    def has_units(self) -> bool:
        return any(_UNIT.fullmatch(cell) or _DESCRIBING.fullmatch(cell) for cell in self.cells[1:])

    def is_data(self, steady: set[int]) -> bool:
        """Whether it has values in most of these columns, and text in none."""
        fits = 2 * len(self.values & steady) > len(steady) and not self.texts & steady
        return fits and not self.is_comment

    @property
    def is_comment(self) -> bool:
        return bool(COMMENT.match(self.cells[0])) and self.cells[0] != "#"


class Header(NamedTuple):
    """`page_top` holds the rows above the data, which a paged report repeats.

    `remarks` are those of them that do not name the columns, in order. `doubtful` are those
    under the names in which no unit is recognised.
    """

    names: list[str]
    first_line: int
    value_columns: set[int]
    page_top: set[tuple[str, ...]]
    remarks: list[tuple[str, ...]]
    doubtful: list[Row]


def trimmed(cells: Sequence[Cell]) -> tuple[str, ...]:
    last = next(compress(range(len(cells), 0, -1), map(ne, reversed(cells), repeat(""))), 0)
    texts = [as_text(cell) for cell in cells[:last]]
    while texts and not texts[-1]:
        texts.pop()
    return tuple(texts)


def find_header(sample: list[Row], options: ReadOptions, notes: Notes) -> Header:
    """Choose among the first rows of a file."""
    lines = [Line(number, list(cells)) for number, row in sample if (cells := trimmed(row))]
    if not lines:
        raise NoHeaderError("The file is empty.")
    if options.header == 0:
        width = max(len(line.cells) for line in lines if line.values or line is lines[0])
        return Header([str(place) for place in range(width)], 0, set(), set(), [], [])
    place = _given(lines, options.header) if options.header else _likeliest(lines, options)
    if not options.header:
        place = _past_notes(lines, place, options)
    above = lines[:place]
    header = lines[place]
    below = lines[place + 1 :]
    units = [] if options.skip is False else _unit_lines(header, below, options)
    data = below[len(units) :]
    if not options.header:
        _check_no_second_header(header, [*above, header, *units], data)
    headings = _complete(header, [*above[-1:], *units], data)
    second = None
    for line in [*units[:1], *above[-1:]]:
        if joined := _joined(headings, line.cells, line.number > header.number, data):
            headings = joined
            second = line
            notes.say(f"The column names are joined with line {line.number}: {quoted(*joined)}.")
            break
    for skipped, where in ((above, "above"), (units, "below")):
        for line in (line for line in skipped if line is not second):
            notes.keep_remark(line.cells)
            text = quoted(" ".join(filter(None, line.cells)))
            remedy = " If it is data, set `skip=false`." if skipped is units else ""
            notes.count(
                where, f"Line {line.number}, {where} the column names, is skipped: {text}.{remedy}"
            )
    columns = names.distinct_names(headings, notes)
    notes.units = _units_of(columns, units)
    return Header(
        columns,
        max(line.number for line in [header, *units]) + 1,
        _value_columns(below),
        {tuple(line.cells) for line in [header, *units, *above] if line is header or line.texts},
        [tuple(line.cells) for line in [*above, *units] if line is not second],
        [(line.number, line.cells) for line in units if line is not second and not line.has_units],
    )


def _units_of(columns: list[str], lines: list[Line]) -> dict[str, list[str]]:
    rows = [line.cells for line in lines if len(line.cells) > 1]
    return {
        name: [cells[place][:200] for cells in rows if any(cells[place : place + 1])]
        for place, name in enumerate(columns if rows else ())
    }


def _given(lines: list[Line], number: int) -> int:
    for place, line in enumerate(lines):
        if line.number == number:
            return place
    raise FormatError(f"Line {number}, given as the header, is empty or too far down.")


def _full_lines(lines: list[Line]) -> list[Line]:
    """The lines that are mostly numbers or times."""
    most = max((len(line.values) for line in lines), default=0)
    return [line for line in lines if 2 * len(line.values) > most]


def _value_columns(lines: list[Line]) -> set[int]:
    return {place for line in _full_lines(lines) for place in line.values}


def _steady_columns(lines: list[Line]) -> set[int]:
    """The columns of values in most of the last lines, which lie below any preamble."""
    last = _full_lines(lines)[-3:]
    counts = Counter(place for line in last for place in line.values)
    return {place for place, count in counts.items() if 2 * count > len(last)}


def _check_no_second_header(header: Line, top: list[Line], data: list[Line]) -> None:
    """A line of names, among the first rows or after a blank line, may be the true header."""
    steady = _steady_columns(data)
    full = 0
    last = max((line.number for line in data if line.is_data(steady)), default=0)
    for before, line in pairwise(data):
        full += before.is_data(steady)
        begun = full > (len(steady) > 2)  # A preamble may have one row of values.
        if line.values or line.is_comment or (begun and line.number == before.number + 1):
            continue
        named = {line.cells[place] for place in line.texts & steady}
        keys = (other.cells[0] for other in top if other is not header and len(other.cells) == 2)
        is_repeat = any(line.cells == other.cells for other in top) or line.cells[0] in keys
        if len(named) > max(1, len(steady) / 2) and not is_repeat and line.number < last:
            raise FormatError(
                f"Line {line.number} starts another table than line {header.number} does. If the "
                f"first is only a preamble, set `header={line.number}`; if the second is data, "
                f"set `header={header.number}`. Or else save each as a file of its own."
            )


def _past_notes(lines: list[Line], place: int, options: ReadOptions) -> int:
    """The line at `place` may be a note, if one under it names every column and holds no units."""
    chosen = lines[place]
    between = _unit_lines(chosen, lines[place + 1 :], options)
    data = lines[place + 1 + len(between) :]
    filled = {at for line in _full_lines(data) for at, cell in enumerate(line.cells) if cell}
    for line in between:
        cells = [line.cells[at] for at in filled & line.texts]
        units = [cell for cell in cells if _UNIT.fullmatch(cell) or _DESCRIBING.fullmatch(cell)]
        if len(set(cells)) < len(filled) or 2 * len(units) >= len(cells) or line.is_comment:
            continue
        has_colon = any(re.search(r":( |$)", cell) for cell in chosen.cells)
        if not has_colon and any(names.key(cell) in names.HEADINGS for cell in chosen.cells):
            break
        if has_colon or chosen.is_comment or chosen.texts | {0} != line.texts | {0}:
            return lines.index(line)
        raise FormatError(
            f"Lines {chosen.number} and {line.number} could each name the columns. "
            f"Set `header={chosen.number}` or `header={line.number}`."
        )
    return place


def _likeliest(lines: list[Line], options: ReadOptions) -> int:
    """The line, before the data starts, that names most of the columns of values."""
    columns = _value_columns([line for line in lines if not line.is_comment])
    if not columns:
        return max(range(len(lines)), key=lambda place: len(lines[place].cells))
    given = [options.label, options.id, options.time, options.tag, options.value]
    headings = names.HEADINGS | {names.key(name) for name in given if name and not is_value(name)}
    best = None
    best_score = (0.0, False)
    run = 0
    apart = False
    steady = _steady_columns(lines)
    for place, line in enumerate(lines):
        score = _score(line, columns, headings)
        # Of two lines that fit equally, one that a blank line or a marker sets apart is a title.
        if best is not None:
            before = lines[place - 1]
            is_marker = len(before.cells) == 1 and place - 1 != best and not before.is_comment
            apart |= is_marker or line.number > before.number + 1
        replaces = apart and not run and line.cells != lines[best or 0].cells
        if score > best_score or (score == best_score and replaces):
            best = place
            best_score = score
            apart = False
        elif line.is_data(steady):
            run += 1
            if run >= 3 and best_score[0] >= len(columns) / 2:
                break
    if best is None or best_score[0] < len(columns) / 2:
        raise NoHeaderError(
            f"No line looks like the names of the columns; line {lines[0].number} holds "
            f"{quoted(*lines[0].cells)}. Set `header=0` if there are none (they are then named "
            "0, 1, ...), `header=N` if line N has them, or `separator=X` if the cells are "
            "cut wrongly."
        )
    return best


def _score(line: Line, columns: set[int], headings: frozenset[str]) -> tuple[float, bool]:
    if line.has_time:
        return 0, False
    has_heading = any(names.key(cell) in headings for cell in line.cells)
    digits = [line.cells[place] for place in sorted(line.values)]
    counts_up = len(digits) > 1 and digits == [str(number) for number in range(len(digits))]
    # Among names, 'Error' is a name too.
    all_text = not line.values and 2 * len(line.texts) > len(line.cells)
    places = set(range(len(line.cells))) if has_heading or counts_up or all_text else line.texts
    named = [line.cells[place] for place in places & columns if line.cells[place]]
    # Names may repeat, but the names of groups and units repeat more.
    score = (len(named) + len(set(named))) / 2 if named else 0
    return score + 0.5 * has_heading * bool(named), not line.is_comment


def _unit_lines(header: Line, below: list[Line], options: ReadOptions) -> list[Line]:
    """Rows of units or descriptions: text where the rows under them have numbers."""
    columns = _value_columns(below)
    starts_with_time = any(is_time(line.cells[0]) for line in below[:11])
    timed = any(line.has_time for line in below[:11])
    roles = names.KEYS | {names.key(name) for name in (options.label, options.id) if name}
    keyed = {place for place, cell in enumerate(header.cells) if names.key(cell) in roles}
    for count, line in enumerate(below[:10]):
        words = {
            (place, cell)
            for place, cell in enumerate(line.cells)
            if _WORD.fullmatch(cell) and not _DESCRIBING.fullmatch(cell)
        }
        # A word that stands in the same column of a row of data is a label or a category.
        later = (enumerate(other.cells) for other in below[count + 1 :] if other.is_data(columns))
        recurs = any(at not in columns for cells in later for at, _ in words.intersection(cells))
        has_units = any(line.cells[at].strip("-") for at in line.texts & columns)
        has_data = any(at in keyed or not has_units for at, _ in words) or any(
            CENSORED.fullmatch(cell) or (at in line.values and cell != "1")
            for at, cell in enumerate(line.cells)
        )
        if recurs or (has_data and not timed):
            return below[:count]
        # Rows like 'Minimum, 0, 0' describe the tags too.
        if starts_with_time and 0 in line.texts and not re.search(r"\d", line.cells[0]):
            continue
        if line.has_time or len(line.texts & columns) <= len(line.values):
            return below[:count]
    return []


def _complete(header: Line, beside: list[Line], data: list[Line]) -> list[str]:
    """The header's cells, with names for columns that only the data shows."""
    cells = list(header.cells)
    if header.is_comment:
        cells[0] = COMMENT.sub("", cells[0], count=1)
        if not cells[0] and all(len(line.cells) < len(cells) for line in data):
            del cells[0]
    # R writes no cell at all above its row numbers.
    if len(cells) > 1 and _is_numbered(data, len(cells) + 1):
        return ["", *cells]
    # Under a header of two rows, a merged cell leaves its name in the other row.
    for line in beside:
        for place, cell in enumerate(line.cells):
            if names.key(cell) in names.HEADINGS and not any(cells[place : place + 1]):
                cells += [""] * (place + 1 - len(cells))
                cells[place] = cell
    return cells


def _is_numbered(data: list[Line], width: int) -> bool:
    """Whether the lines have this width, and start with consecutive numbers."""
    first = data[0].cells[0] if data else ""
    if not (first == "1" or (len(data) > 3 and re.fullmatch("[0-9]{1,9}", first))):
        return False
    return all(
        len(line.cells) == width and line.cells[0] == str(number)
        for number, line in enumerate(data, int(first))
    )


def _joined(
    headings: list[str], other: list[str], below: bool, data: list[Line]
) -> list[str] | None:
    """Names from two rows, as in 'Pump 1' over 'flow', where one row cannot tell columns apart."""
    width = max(len(headings), len(other))
    own, other = ([*row, *[""] * (width - len(row))] for row in (headings, other))
    groups, members = (own, other) if below else (other, own)
    # A merged cell leaves its text in its first column only.
    groups = list(accumulate(groups, lambda left, cell: cell or left, initial=""))[1:]
    places = [place for place in _value_columns(data) if place < width and members[place]]
    named = groups if below else members
    counts = Counter(named)
    unclear = [place for place in places if counts[named[place]] > 1]
    for place in unclear:
        own[place] = f"{groups[place]} {members[place]}".strip()
    is_clear = len({own[place] for place in places}) == len(places)
    return own if unclear and is_clear and all(groups[place] for place in unclear) else None
