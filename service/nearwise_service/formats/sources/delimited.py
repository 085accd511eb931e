"""CSV, TSV and their kin."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import IO

from nearwise.data.messages import quoted
from nearwise_service.file_options import ReadOptions
from nearwise_service.formats.columns.text import as_text
from nearwise_service.formats.limits import MOST_CELLS, FileLimits
from nearwise_service.formats.sources.decoding import LONGEST_LINE, text_lines
from nearwise_service.formats.sources.grid import SAMPLE_ROWS, Grid, sample_rows
from nearwise_service.formats.sources.header import Row, is_value, trimmed
from nearwise_service.formats.table import Chunks, FormatError, Notes, TooLargeError

SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": " "}
SAMPLE_CHARACTERS = 30_000

_ONE_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\n')


class Delimited:
    """A text file with a row a line."""

    def __init__(
        self,
        stream: IO[bytes],
        encoding: str,
        options: ReadOptions,
        limits: FileLimits,
        notes: Notes,
    ) -> None:
        self._stream = stream
        self._encoding = encoding
        self._wrapper = _wrapper(_sample(text_lines(stream, encoding)))
        self.separator = _given(options.separator) or _detect(_sample(self._lines()))
        sample = sample_rows(self._rows(), options, limits)
        self._grid = Grid(sample, options, notes, spaced=self.separator == " ")

    def chunks(self, notes: Notes) -> Chunks:
        return self._grid.chunks(self._rows(), notes)

    def _rows(self) -> Iterator[Row]:
        return _split(self._lines(), self.separator)

    def _lines(self) -> Iterator[str]:
        lines = text_lines(self._stream, self._encoding)
        if not self._wrapper:
            return lines
        rows = _split(lines, self._wrapper)
        return (self._wrapper.join(trimmed(row)) + "\n" for _, row in rows)


def _given(separator: str | None) -> str | None:
    if not separator:
        return None
    separator = SEPARATORS.get(separator.lower(), separator).replace("\\t", "\t")
    if len(separator) != 1 or separator in '"\r\n':
        raise FormatError(f"The separator must be one character, or {quoted(*SEPARATORS)}.")
    return separator


def _split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
    line = 1
    size = 0

    def measured() -> Iterator[str]:
        """Quotes let a row run over any number of lines."""
        nonlocal size
        for text in lines:
            size += len(text)
            if size > LONGEST_LINE:
                raise csv.Error
            yield text

    reader = csv.reader(measured(), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            if len(row) > MOST_CELLS:
                raise TooLargeError(f"Line {line} has over {MOST_CELLS:,} cells.")
            if reader.line_num > line and _swallows_rows(row, separator):
                raise csv.Error
            yield line, row
            line = reader.line_num + 1
            size = 0
    except csv.Error:
        raise FormatError(
            f"Line {line} opens a quote that does not close, or has a cell that is too long. "
            'Close the quote; inside quotes, write a quote as "".'
        ) from None


def _swallows_rows(row: list[str], separator: str) -> bool:
    """Whether a quoted cell runs over lines that are themselves rows of values."""
    for cell in row:
        for line in cell.split("\n")[1:4]:
            parts = line.split(separator)
            values = sum(is_value(part.strip()) for part in parts)
            if len(parts) >= max(2, len(row)) and 2 * values >= len(parts):
                return True
    return False


def _sample(lines: Iterator[str]) -> list[str]:
    sample: list[str] = []
    size = 0
    for line in islice(filter(str.strip, lines), SAMPLE_ROWS):
        sample.append(line[:SAMPLE_CHARACTERS])
        size += len(sample[-1])
        if size > SAMPLE_CHARACTERS and len(sample) > 10:
            break
    return sample


def _wrapper(sample: list[str]) -> str:
    """A spreadsheet that opens a file with the wrong separator saves each line as one cell.

    This is the separator that it saves with, if the file is such a one.
    """
    lines = [line.strip() for line in sample]
    for separator in ";,":
        cells = [line.rstrip(separator) for line in lines]
        is_wrapped = (
            (_ONE_QUOTED.fullmatch(cell) or (cell != line and not {separator, '"'} & set(cell)))
            and re.search("[,;\t]", cell)
            and not is_value(cell.strip('"'))
            for cell, line in zip(cells, lines, strict=True)
        )
        if len(lines) > 1 and all(is_wrapped):
            return separator
    return ""


def _detect(sample: list[str]) -> str:
    """The separator that leaves most of the text in cells that are numbers or times.

    Counting separators, as `csv.Sniffer` does, takes decimal commas for them.
    """
    if sample and (declared := _DECLARED.fullmatch(sample[0])):
        return _given(declared[1]) or ","
    scores = {separator: _score(sample, separator) for separator in SEPARATORS.values()}
    # Padding and text hold spaces too, so they separate only where nothing else does.
    scores[" "] /= 2
    if not any(map(is_value, "".join(sample[:1]).split())) and any(
        all(separator in line for line in sample) for separator in ";,|"
    ):
        del scores[" "]
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] else ";"


def _score(sample: list[str], separator: str) -> float:
    score = 0.0
    for line in sample:
        with suppress(FormatError):
            for _, row in _split([line], separator):
                cells = [as_text(cell) for cell in row]
                if len(cells) > 1:
                    score += 0.01 + sum(len(cell) + 1 for cell in cells if is_value(cell))
    return score
