"""Ids for the rows of a file that have none, which hold however the rest of the file changes.

Such an id is a digest of the row's filled cells, and a count of the rows that are just like it.
Short rows that repeat within a file also turn up in other files by chance. So from a file's first
twin on, a short row is known by the rows before it too.
"""

import hashlib
import re
import sqlite3
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from nearwise_service.formats import Reader, Table
from nearwise_service.formats.columns.convert import texts_of
from nearwise_service.formats.reader import ExportReader

_IDLE_ZEROS = re.compile(r"(-?\d+)(?:([.,]\d*[1-9])|[.,])0*")
# A row with fewer digits is short. It takes in earlier rows, until they have so many together.
SHORT_DIGITS = 12
CONTEXT_DIGITS = 32


class Content(NamedTuple):
    """A row's digest, and how many digits it has. A cell without any counts for one."""

    digest: int
    digits: int


class Named(NamedTuple):
    """Rows with ids, and for each whether its id was `made` from its content."""

    table: Table
    made: NDArray[np.bool_]

    def take(self, rows: slice | NDArray[Any]) -> "Named":
        return Named(self.table[rows], self.made[rows])


class RowIds:
    """Names a file's rows, in its order. `has_twins` tells whether any two were alike."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._recent: deque[Content] = deque(maxlen=CONTEXT_DIGITS)
        self.has_twins = False

    def tables(self) -> Iterator[Named]:
        """Each part of the file, with an id for every row."""
        reader = self._reader
        # How a cell is read depends on the others: 01/03 becomes a date once there is a 13/03.
        is_guessed = reader.rows is not None and not isinstance(reader, ExportReader)
        written = iter(np.fromiter(_as_written(reader) if is_guessed else (), (np.uint64, 2)))
        # An unnamed database spills to a temporary file, so a long file takes no more memory.
        with closing(sqlite3.connect("")) as counts:
            counts.execute("CREATE TABLE counts (digest PRIMARY KEY, copies) WITHOUT ROWID")
            for table in reader.tables():
                ids = list(table.ids or [None] * len(table))
                made = [not id for id in ids]
                for row in _without_id(ids):
                    content = next(written).tolist() if is_guessed else _as_read(table, row)
                    ids[row] = self._id(Content(*content), counts)
                yield Named(replace(table, ids=ids), np.array(made))

    def _id(self, content: Content, counts: sqlite3.Connection) -> str:
        self._recent.appendleft(content)
        is_short = self.has_twins and content.digits < SHORT_DIGITS
        digest = f"{self._in_context() if is_short else content.digest:016x}"
        try:
            found = counts.execute(
                "SELECT copies FROM counts WHERE digest = ?", [digest]
            ).fetchone()
            copies = found[0] + 1 if found else 1
            counts.execute("REPLACE INTO counts VALUES (?, ?)", [digest, copies])
        except sqlite3.OperationalError as error:
            raise OSError(
                f"Naming the rows needs room in the temporary folder: {error}."
            ) from error
        self.has_twins |= copies > 1
        return f"{digest}-{copies}"

    def _in_context(self) -> int:
        digests, digits = [], 0
        for content in self._recent:
            if digits < CONTEXT_DIGITS:
                digests.append(content.digest)
                digits += content.digits
        return _digest(digests)


def _without_id(ids: Iterable[str | None]) -> list[int]:
    return [row for row, id in enumerate(ids) if not id]


def _as_written(reader: Reader) -> Iterator[Content]:
    layout = reader.layout
    names = [name for name, role in layout.roles(reader.columns).items() if role != "ignored"]
    for chunk in reader.chunks():
        rows = _without_id(texts_of(chunk, layout.id) if layout.id else [None] * len(chunk.lines))
        columns = {name: texts_of(chunk, name) for name in names if rows}
        for row in rows:
            cells = {name: _plain(own[row]) for name, own in columns.items() if own[row]}
            yield Content(_digest(cells), _digits(cells.values()))


def _as_read(table: Table, row: int) -> Content:
    """For a row that several lines make, or that an export states exactly."""
    cells = dict(zip(table.names, table.values[row].tolist(), strict=True))
    cells |= {name: levels[row] for name, levels in table.categories.items()}
    filled = {name: cell for name, cell in cells.items() if cell is not None and cell == cell}
    rest = [table.labels and table.labels[row], table.meta and table.meta[row]]
    return Content(_digest([filled, *rest]), _digits(map(str, [*filled.values(), *rest])))


def _digits(cells: Iterable[str]) -> int:
    """Counted only as far as they matter, since a row may be very wide."""
    return sum(sum(map(str.isdigit, cell)) or 1 for cell in islice(cells, CONTEXT_DIGITS))


def _plain(text: str) -> str:
    """A program that saves the file again may write 3 as 3.0, or 2.50 as 2.5."""
    number = text.endswith("0") and _IDLE_ZEROS.fullmatch(text)
    return number[1] + (number[2] or "") if number else text


def _digest(content: Any) -> int:
    text = orjson.dumps(content, option=orjson.OPT_SORT_KEYS)
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())
