"""From the rows of a text file or a sheet to chunks of named columns."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from nearwise.data.messages import quoted
from nearwise_service.file_options import ReadOptions
from nearwise_service.formats.columns import names
from nearwise_service.formats.columns.text import as_text
from nearwise_service.formats.limits import SPARE_COLUMNS, FileLimits
from nearwise_service.formats.sources.header import (
    CENSORED,
    COMMENT,
    Line,
    Row,
    find_header,
    is_value,
    trimmed,
)
from nearwise_service.formats.sources.sections import Sections
from nearwise_service.formats.sources.summaries import without_summaries
from nearwise_service.formats.table import (
    Cell,
    Chunk,
    Chunks,
    Column,
    FormatError,
    Notes,
    chunk_rows,
)
from nearwise_service.formats.times.dates import is_clock

SAMPLE_ROWS = 200
SAMPLE_CELLS = 20_000
MOST_REMARKS = 100_000
MOST_UNNAMED = 20

_ROW_COUNT = re.compile(r"\(?\d+ (rows?|records?|lines?)\b.*", re.IGNORECASE)


def _is_blank(row: Sequence[Cell]) -> bool:
    """A spreadsheet may save a million such rows, so this looks at no cell in Python."""
    return not row or (row[0] == "" and row.count("") == len(row))


def sample_rows(rows: Iterator[Row], options: ReadOptions, limits: FileLimits) -> list[Row]:
    """Enough of the top to hold the header and some data."""
    sample: list[Row] = []
    cells = 0
    for number, row in rows:
        if not _is_blank(row) and (filled := trimmed(row)):
            limits.check(columns=len(filled))
            if number >= (options.header or 0):
                sample.append((number, row[: len(filled) + SPARE_COLUMNS]))
                cells += len(filled)
        if len(sample) >= SAMPLE_ROWS or (cells > SAMPLE_CELLS and len(sample) > 10):
            break
    return sample


class Grid:
    """The rows under a header, without the blank, repeated, comment and summary rows.

    `spaced` says that spaces separate the cells, so that an empty cell leaves no trace.
    """

    def __init__(
        self, sample: list[Row], options: ReadOptions, notes: Notes, *, spaced: bool = False
    ) -> None:
        self._spaced = spaced
        self._skips = options.skip is not False
        self._header = find_header(sample, options, notes)
        self._width = len(self._header.names)
        self._remark_cells = 2 if 0 in self._header.value_columns and self._width > 3 else 1
        self._headings = {name.casefold() for name in self._header.names}
        self._cells_above = max(
            (len(row) for line, row in sample if line < self._header.first_line), default=0
        )
        self._starts = {row[0] for row in self._header.page_top}
        self._keys = {row[0] for row in self._header.remarks if len(row) == 2} - {""}

    def chunks(self, rows: Iterator[Row], notes: Notes, *, ragged: bool = False) -> Chunks:
        """`ragged` says that the format drops the empty cells at the end of a row."""
        size = chunk_rows(self._width)
        for line, cells in self._header.doubtful:
            self._leave_out(line, cells, notes)
        sections = Sections(self._header.remarks)
        rows = self._data(rows, sections, notes)
        fitted = (
            (line, row if len(row) == self._width else self._fit(line, row, notes, ragged))
            for line, row in (without_summaries(rows, size, notes) if self._skips else rows)
        )
        while part := list(islice(fitted, size)):
            lines, kept = zip(*part, strict=True)
            columns: dict[str, Column] = dict(
                zip(self._header.names, zip(*kept, strict=True), strict=True)
            )
            titles = sections.columns(lines)
            yield Chunk(lines, columns | titles if columns.keys().isdisjoint(titles) else columns)

    def _data(self, rows: Iterator[Row], sections: Sections, notes: Notes) -> Iterator[Row]:
        balance = last = 0
        for line, row in rows:
            if line < self._header.first_line or _is_blank(row):
                continue
            first = row[0]
            usual = not isinstance(first, str) or (
                first[:1].isdigit() and first not in self._starts and len(row) == self._width
            )
            if usual or not self._is_skipped(line, row, notes, apart=0 < last < line - 1):
                balance += 1
                last = line
                sections.add_row(line)
                yield line, row
                continue
            balance -= 1
            if balance < -MOST_REMARKS:
                raise FormatError(f"Most lines up to line {line} hold no data. Leave them out.")
            cells = trimmed(row)
            if cells and (cells in self._header.remarks or cells not in self._header.page_top):
                sections.add_remark(cells)

    def _is_skipped(self, line: int, row: Sequence[Cell], notes: Notes, *, apart: bool) -> bool:
        """A row is `apart` if the line above it is blank or was skipped."""
        first = as_text(row[0])
        # Most rows that start with text are settled without a look at every cell.
        if first and first[0] != "(" and self._is_filled(row) and not self._may_head(first):
            return False
        cells = trimmed(row)
        if not cells or cells in self._header.page_top:
            return True
        if self._is_comment(cells) or self._is_remark(cells, apart):
            text = quoted(" ".join(filter(None, cells)))
            notes.count("comment", f"Line {line} holds no data, and is skipped: {text}.")
            notes.keep_remark(cells)
            if not (cells[0].startswith(("# ", "// ")) or _ROW_COUNT.fullmatch(cells[0])):
                self._leave_out(line, row, notes)
            return True
        known = sum(cell.casefold() in self._headings for cell in cells)
        heads = known > 1 or (0 in self._header.value_columns and self._may_head(first))
        if heads and not Line(line, list(cells)).values:
            raise FormatError(
                f"Line {line} starts another table, with the columns {quoted(*cells)}. "
                "Save each table as a file of its own."
            )
        return False

    def _leave_out(self, line: int, row: Sequence[Cell], notes: Notes, start: int = 0) -> None:
        if notes.keeps_cells:
            unnamed = range(self._width + 1, self._width + 1 + MOST_UNNAMED)
            headings = [*self._header.names, *map(names.placeholder, unnamed)]
            cells = zip(headings[start:], row[start:], strict=False)
            notes.left_out[line] = {name: cell for name, cell in cells if cell != ""}

    def _is_filled(self, row: Sequence[Cell]) -> bool:
        """Whether the row goes on too far to be a remark."""
        cell = row[self._remark_cells] if len(row) > self._remark_cells else ""
        return not isinstance(cell, str) or bool(cell.strip())

    def _may_head(self, first: str) -> bool:
        is_heading = first in self._starts or first.casefold() in self._headings
        return is_heading or bool(COMMENT.match(first))

    def _is_remark(self, cells: tuple[str, ...], apart: bool) -> bool:
        """A line like 'End of report' or 'Rows, 500' under a wider table."""
        if _ROW_COUNT.fullmatch(" ".join(cells[:5])) and (self._spaced or len(cells) == 1):
            return True
        if len(cells) == 2 and cells[0] in self._keys and 0 in self._header.value_columns:
            return not is_value(cells[0])  # As 'Unit:, bar' is, which opens each section.
        is_sparse = not cells[0] and 2 * sum(map(bool, cells)) <= self._width
        if apart and is_sparse and self._skips and not any(map(is_value, cells)):
            return True
        if len(cells) > self._remark_cells or CENSORED.fullmatch(cells[0]) or not self._skips:
            return False
        return self._width > 1 and 0 in Line(0, [cells[0]]).texts

    def _is_comment(self, cells: tuple[str, ...]) -> bool:
        """A first cell like #12 is data, when its row is as wide as the table."""
        mark = COMMENT.match(cells[0])
        return bool(mark and (mark[0].endswith(" ") or not any(map(is_value, cells[1:]))))

    def _fit(self, line: int, row: Sequence[Cell], notes: Notes, ragged: bool) -> Sequence[Cell]:
        if self._spaced:
            row = self._rejoined(line, row)
        extra = trimmed(row[self._width :])
        if extra and (ragged or len(row) <= self._cells_above):
            notes.count(
                "extra", f"Line {line}: {quoted(extra[-1])} is under no name, and is left out."
            )
            self._leave_out(line, row, notes, start=self._width)
        elif extra:
            raise FormatError(
                f"Line {line} has {self._width + len(extra)} cells, but the header names "
                f"{self._width} columns; the last cell is {quoted(extra[-1])}. Name every column, "
                "and put quotes around any text or number that holds the separator; "
                "or, if the cells are cut wrongly, set `separator=X`."
            )
        if len(row) < self._width and not ragged:
            notes.count(
                "short",
                f"Line {line} has only {len(row)} of {self._width} cells; "
                "the last columns count as missing.",
            )
        return [*row[: self._width], *[""] * (self._width - len(row))]

    def _rejoined(self, line: int, row: Sequence[Cell]) -> Sequence[Cell]:
        """A space also parts a date from its time of day, though one name stands over both."""
        at = next((at for at in range(1, len(row)) if is_clock(as_text(row[at]))), 0)
        if at and len(row) == self._width + 1:
            return [*row[: at - 1], f"{row[at - 1]} {row[at]}", *row[at + 1 :]]
        if len(row) < self._width:
            raise FormatError(
                f"Line {line} has only {len(row)} of {self._width} cells, and spaces do not show "
                "which are empty. Write NaN in them, or save the file with commas or tabs."
            )
        return row
