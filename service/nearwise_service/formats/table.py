"""The table that every file becomes, and what a caller can say about the file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearwise._inputs.messages import quoted

Floats: TypeAlias = NDArray[np.float64]
Cell: TypeAlias = str | float
Column: TypeAlias = Sequence[Cell] | NDArray[Any]

CHUNK_CELLS = 100_000
MAX_WARNINGS = 40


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


@dataclass(frozen=True)
class Table:
    """Rows of numbers, NaN where missing. `times` are epoch seconds."""

    names: tuple[str, ...]
    values: Floats
    labels: list[str | None] | None = None
    ids: list[str | None] | None = None
    times: Floats | None = None
    meta: list[dict[str, Any] | None] | None = None
    warnings: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> "Table":
        labels, ids, meta = self.labels, self.ids, self.meta
        times = None if self.times is None else self.times[rows]
        return Table(
            self.names,
            self.values[rows],
            labels and labels[rows],
            ids and ids[rows],
            times,
            meta and meta[rows],
        )

    @classmethod
    def join(cls, parts: Sequence["Table"], warnings: list[str]) -> "Table":
        """Put consecutive parts of one file together."""

        def joined(lists: list[Any]) -> list[Any] | None:
            return None if lists[0] is None else list(chain.from_iterable(lists))

        times = [part.times for part in parts if part.times is not None]
        return cls(
            names=parts[0].names,
            values=np.concatenate([part.values for part in parts]),
            labels=joined([part.labels for part in parts]),
            ids=joined([part.ids for part in parts]),
            times=np.concatenate(times) if times else None,
            meta=joined([part.meta for part in parts]),
            warnings=warnings,
        )


class Chunk(NamedTuple):
    """Consecutive rows as a format gives them. An empty cell is ""."""

    lines: Sequence[int]
    columns: dict[str, Column]


Chunks: TypeAlias = Iterator[Chunk]


class Notes:
    """Warnings, one for each kind, so that their number does not grow with the file."""

    def __init__(self) -> None:
        self._first: dict[object, str] = {}
        self._counts: dict[object, int] = {}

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
