"""JSON Lines: an object a row, flat or shaped like the service's own rows."""

import json
from collections.abc import Iterator
from io import StringIO
from itertools import islice
from typing import IO, Any

from nearwise_service.formats.columns.text import as_text, guard
from nearwise_service.formats.limits import MOST_CELLS, FileLimits
from nearwise_service.formats.sources.decoding import LONGEST_LINE, text_lines
from nearwise_service.formats.table import (
    Cell,
    Chunk,
    Chunks,
    FormatError,
    Notes,
    TooLargeError,
    chunk_rows,
)

COMMENTS = ("#", "//", "```")
WRAPPERS = {"features", "values"}


class JsonLines:
    """Rows may differ in their keys. One JSON array of rows is read too, but all at once."""

    separator = ","

    def __init__(
        self, stream: IO[bytes], encoding: str, limits: FileLimits, *, array: bool
    ) -> None:
        self._stream = stream
        self._encoding = encoding
        self._limits = limits
        self._array = array

    def chunks(self, notes: Notes) -> Chunks:
        rows: dict[int, dict[str, Cell]] = {}
        names: dict[str, Any] = {}
        for line, row in self._rows():
            rows[line] = row
            names |= row
            self._limits.check(columns=len(names))
            if len(rows) >= chunk_rows(len(names)):
                yield _chunk(rows, names)
                rows = {}
                names = {}
        if list(rows) == [1] and any(name.endswith(".1") for name in names):
            notes.say("The file is read as one row. JSON Lines has an object for each row.")
        if rows:
            yield _chunk(rows, names)

    def _rows(self) -> Iterator[tuple[int, dict[str, Cell]]]:
        lines = text_lines(self._stream, self._encoding)
        if self._array:
            for number, item in enumerate(_decode(_whole(lines), 1), 1):
                yield number, _flat(item, number)
            return
        for number, line in enumerate(lines, 1):
            if (text := as_text(line)) and not text.startswith(COMMENTS):
                yield number, _flat(_decode(text.removesuffix(","), number), number)


def _whole(lines: Iterator[str]) -> str:
    text = StringIO()
    for line in lines:
        text.write(line)
        if text.tell() > LONGEST_LINE:
            raise TooLargeError(
                f"The JSON array is longer than {LONGEST_LINE:,} characters. "
                "Save it as JSON Lines, with one object on each line."
            )
    return text.getvalue()


def _chunk(rows: dict[int, dict[str, Cell]], names: dict[str, Any]) -> Chunk:
    return Chunk(list(rows), {name: [row.get(name, "") for row in rows.values()] for name in names})


def _decode(text: str, line: int) -> Any:
    # Unlike orjson, this takes the NaN that Python's own writer leaves, and keeps long ids exact.
    try:
        return json.loads(text, parse_constant=str)
    except json.JSONDecodeError as error:
        raise FormatError(
            f"Line {line + error.lineno - 1} is not JSON: {error.msg}, at character {error.colno}. "
            "JSON Lines has one whole object on each line."
        ) from None
    except (ValueError, RecursionError):
        raise FormatError(f"Line {line} is nested too deeply, or has too long a number.") from None


def _flat(item: Any, line: int) -> dict[str, Cell]:
    if not isinstance(item, dict):
        raise FormatError(f'Line {line} is not an object like {{"flow": 12.5, "label": "ok"}}.')
    row: dict[str, Cell] = {}
    for name, value in islice(_leaves(item), MOST_CELLS):
        if name in row:
            raise FormatError(f"Line {line} gives {name[:60]!r} twice. Rename one.")
        if isinstance(value, bool | dict | list):
            value = json.dumps(value, ensure_ascii=False)
        elif isinstance(value, str) and value.startswith("'"):
            # In JSON an apostrophe is part of the text, so it must outlast `unguard`.
            value = guard(value)
        row[name] = "" if value is None else value
    return row


def _leaves(item: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Open one level: {"pump": {"flow": 1}} gives pump.flow. `meta` stays whole."""
    for key, value in item.items():
        name = as_text(key)
        prefix = "" if name in WRAPPERS else f"{name}."
        if isinstance(value, dict) and name != "meta":
            yield from ((prefix + as_text(inner), leaf) for inner, leaf in value.items())
        elif isinstance(value, list) and name != "meta":
            yield from ((f"{prefix}{place}", leaf) for place, leaf in enumerate(value))
        else:
            yield name, value
