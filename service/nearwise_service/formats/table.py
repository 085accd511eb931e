"""The table that every file becomes, and what a caller can say about the file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearwise.data.messages import quoted

Floats: TypeAlias = NDArray[np.float64]
Cell: TypeAlias = str | float
Column: TypeAlias = Sequence[Cell] | NDArray[Any]

CHUNK_CELLS = 100_000
MAX_WARNINGS = 40
REMARKS_KEPT = 200
_LISTS = ("labels", "ids", "meta", "lines")


class FormatError(ValueError):
    """The file cannot be read, or not without a guess."""


class TooLargeError(FormatError):
    """The file is over a limit."""


def chunk_rows(columns: int) -> int:
    """Each column of a chunk has a fixed cost, so a wide file gets more cells at a time."""
    return max(1, CHUNK_CELLS // max(1, min(columns, 1000), columns // 10))


@contextmanager
def library_errors(kind: str) -> Iterator[None]:
    """Parsers of binary formats raise every kind of exception on a damaged file."""
    try:
        yield
    except FormatError:
        raise
    except Exception as error:
        raise FormatError(
            f"The {kind} file is damaged or cut short ({quoted(error)}). Save or copy it again."
        ) from error


class Finding(NamedTuple):
    """A doubt about how a file was read. Each of the `fixes` is a set of options that ends it."""

    kind: str
    message: str
    fixes: list[dict[str, Any]]


@dataclass(frozen=True)
class Table:
    """Rows of numbers, NaN where missing, and beside them any columns of categories.

    `labels` are text, or numbers if the target is one. `times` are epoch seconds. `lines` gives
    each row's line in its file. `warnings`, `findings` and each column's role in `roles` are
    about a whole file, and are empty in a part of one.
    """

    names: tuple[str, ...]
    values: Floats
    labels: list[Any] | None = None
    ids: list[str | None] | None = None
    times: Floats | None = None
    meta: list[Any] | None = None
    lines: Sequence[int] | None = None
    categories: dict[str, list[str | None]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    roles: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Table":
        places = np.arange(len(self))[rows].tolist()

        def picked(items: Any) -> Any:
            return items and [items[place] for place in places]

        return Table(
            self.names,
            self.values[rows],
            times=None if self.times is None else self.times[rows],
            categories={name: picked(items) for name, items in self.categories.items()},
            **{name: picked(getattr(self, name)) for name in _LISTS},
        )

    @staticmethod
    def join(parts: Sequence["Table"]) -> "Table":
        """Put consecutive parts of one file together."""

        def joined(lists: list[Any]) -> Any:
            return lists[0] and list(chain.from_iterable(lists))

        times = [part.times for part in parts if part.times is not None]
        return Table(
            parts[0].names,
            np.concatenate([part.values for part in parts]),
            times=np.concatenate(times) if times else None,
            categories={
                name: joined([part.categories[name] for part in parts])
                for name in parts[0].categories
            },
            **{name: joined([getattr(part, name) for part in parts]) for name in _LISTS},
        )


class Chunk(NamedTuple):
    """Consecutive rows as a format gives them. An empty cell is ""."""

    lines: Sequence[int]
    columns: dict[str, Column]

    def cells(self, name: str) -> Column:
        """A column, which in JSON Lines a chunk may lack."""
        return self.columns[name] if name in self.columns else [""] * len(self.lines)

    def extended(self, other: "Chunk", places: Sequence[int]) -> "Chunk":
        """These rows, and then some of another chunk's."""
        columns: dict[str, Column] = {}
        for name in self.columns | other.columns:
            added = other.cells(name)
            columns[name] = [*self.cells(name), *(added[place] for place in places)]
        return Chunk([*self.lines, *(other.lines[place] for place in places)], columns)

    def with_cells(self, added: dict[int, dict[str, Cell]]) -> "Chunk":
        """Put in more cells, by their line and column, either of which may be new."""
        if not added:
            return self
        lines = sorted({*self.lines, *added})
        columns: dict[str, Column] = {}
        for name in dict.fromkeys(chain(self.columns, *added.values())):
            cells = dict(zip(self.lines, self.cells(name), strict=True))
            cells |= {line: row[name] for line, row in added.items() if name in row}
            columns[name] = [cells.get(line, "") for line in lines]
        return Chunk(lines, columns)

    def is_merged(self, name: str) -> bool:
        """Whether a column is filled only on the first line of each group, as merged cells are."""
        is_filled = np.array([cell != "" for cell in self.cells(name)])
        return bool(is_filled[0] and 2 * is_filled.sum() <= len(is_filled))

    def filled_down(self, above: dict[str, Cell]) -> "Chunk":
        """Repeat cells in the gaps under them, in the columns that `above` has a first cell for."""
        columns = dict(self.columns)
        for name, first in above.items():
            cells = [first]
            for cell in self.cells(name):
                cells.append(cells[-1] if cell == "" else cell)
            columns[name] = cells[1:]
        return Chunk(self.lines, columns)

    def distinct_share(self, name: str) -> float:
        """The share of a column's filled cells that repeat no earlier one."""
        cells = [cell for cell in self.cells(name) if cell != ""]
        return len(set(cells)) / len(cells) if cells else 1


Chunks: TypeAlias = Iterator[Chunk]


class Notes:
    """Warnings, one for each kind, so that their number does not grow with the file.

    `remarks` are the cells of the lines that hold no data, which may still state a time zone.
    So may a column's `units`, which are the cells between its name and its data.
    If it `keeps_cells`, `left_out` has those that no chunk holds, by their line and column.
    """

    def __init__(self, *, keeps_cells: bool = False) -> None:
        self.keeps_cells = keeps_cells
        self.left_out: dict[int, dict[str, Cell]] = {}
        self._first: dict[object, str] = {}
        self._counts: dict[object, int] = {}
        self.findings: list[Finding] = []
        self.remarks: list[Sequence[str]] = []
        self.units: dict[str, list[str]] = {}

    def keep_remark(self, cells: Sequence[str]) -> None:
        if len(self.remarks) < REMARKS_KEPT:
            self.remarks.append([cell[:200] for cell in cells[:50]])

    def say(self, message: str) -> None:
        self._first[message] = message
        self._counts[message] = 1

    def count(self, kind: object, message: str, times: int = 1) -> None:
        """Keep the first message of a kind, and count the rest."""
        self._first.setdefault(kind, message)
        self._counts[kind] = self._counts.get(kind, 0) + times

    def messages(self) -> list[str]:
        messages = [
            f"{message} ({self._counts[kind] - 1:,} more like it.)"
            if self._counts[kind] > 1
            else message
            for kind, message in self._first.items()
        ]
        if len(messages) > MAX_WARNINGS:
            messages[MAX_WARNINGS:] = [f"{len(messages) - MAX_WARNINGS:,} more warnings."]
        return messages
