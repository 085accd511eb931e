"""Excel workbooks."""

import marshal
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from datetime import date, time
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from nearwise.data.messages import quoted
from nearwise_service.extras import needs_extra
from nearwise_service.file_options import ReadOptions
from nearwise_service.formats.columns.names import lookup
from nearwise_service.formats.limits import FileLimits
from nearwise_service.formats.limits.xlsx_limits import SHEET_ROWS, check_archive
from nearwise_service.formats.sources.grid import Grid, sample_rows
from nearwise_service.formats.sources.header import NoHeaderError, Row, is_value, trimmed
from nearwise_service.formats.table import Cell, Chunks, FormatError, Notes, library_errors

SPOOL_BYTES = 1 << 23


class Workbook:
    """One sheet. Parsing its XML is slow, so its rows are kept in a temporary file."""

    separator = ","

    def __init__(
        self,
        stream: IO[bytes],
        options: ReadOptions,
        limits: FileLimits,
        notes: Notes,
        stack: ExitStack,
    ) -> None:
        with needs_extra("excel", "Reading xlsx"):
            import openpyxl

        # openpyxl warns of styles and extensions that it drops; no cell depends on them.
        warnings.filterwarnings("ignore", module="openpyxl")
        self._spool = stack.enter_context(SpooledTemporaryFile(SPOOL_BYTES))  # noqa: SIM115
        with library_errors("xlsx"):
            check_archive(stream, limits)
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
            with closing(book):
                sheet, self._grid = _choose(book.worksheets, options, limits, notes)
                for number, row in _rows(sheet, limits):
                    marshal.dump(marshal.dumps((number, list(row))), self._spool)

    def chunks(self, notes: Notes) -> Chunks:
        return self._grid.chunks(self._spooled(), notes, ragged=True)

    def _spooled(self) -> Iterator[Row]:
        self._spool.seek(0)
        with suppress(EOFError):
            while True:
                yield marshal.loads(marshal.load(self._spool))


def _choose(
    sheets: list[Any], options: ReadOptions, limits: FileLimits, notes: Notes
) -> tuple[Any, Grid]:
    """The sheet that was named, or else the first visible one with a table of numbers."""
    titles = [sheet.title for sheet in sheets]
    if options.sheet:
        if (title := lookup(options.sheet, titles)) is None:
            raise FormatError(
                f"No sheet is named {quoted(options.sheet)}; there are {quoted(*titles)}."
            )
        sheets = [sheets[titles.index(title)]]
    else:
        sheets = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    samples = {
        sheet: rows
        for sheet in sheets
        if (rows := sample_rows(_rows(sheet, limits), options, limits))
    }
    if not samples:
        raise FormatError("The file is empty.")
    sheet = next(
        (sheet for sheet, rows in samples.items() if _is_table(rows, options)), next(iter(samples))
    )
    if len(samples) > 1:
        others = quoted(*(other.title for other in samples if other is not sheet))
        notes.say(f"Only the sheet {quoted(sheet.title)} is read. For {others}, set `sheet=NAME`.")
    return sheet, Grid(samples[sheet], options, notes)


def _is_table(sample: list[Row], options: ReadOptions) -> bool:
    try:
        Grid(sample, options, Notes())
    except NoHeaderError:
        return False
    return 2 * sum(any(map(is_value, trimmed(row))) for _, row in sample) >= len(sample)


def _rows(sheet: Any, limits: FileLimits) -> Iterator[Row]:
    # Many writers declare a wrong size, at which openpyxl would cut the sheet.
    sheet.reset_dimensions()
    size = 0
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if number > SHEET_ROWS:
            raise FormatError(f"The sheet has more than the {SHEET_ROWS:,} rows that xlsx allows.")
        row = ["" if value is None else _cell(value) for value in values]
        # Cells share their strings, so a sheet can hold far more text than its file.
        size += len(row) + sum(len(cell) for cell in filter(None, row) if isinstance(cell, str))
        limits.check(size=size)
        if row:
            yield number, row


def _cell(value: Any) -> Cell:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return value
    return value.isoformat() if isinstance(value, date | time) else str(value)
