"""Raw rows of a baseline, an episode or a mark, kept so that any baseline can read them."""

import hashlib
from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from nearwise.data.features import Columns, NamedMatrix, as_matrix
from nearwise.data.keys import as_key, sort_key
from nearwise.errors import InputError
from nearwise.monitor.settings import rows_until_running
from nearwise.monitor.stored import FINITE, require, stored_floats, stored_tags
from nearwise.monitor.terms import Floats, Tag
from nearwise.monitor.timing import gaps, increasing_seconds
from nearwise.snapshot import Arrays

MOST_CELLS = 4_000_000
RUN_ROWS = 250


@dataclass(frozen=True, eq=False)
class Recording:
    """Rows in time order. `breaks` are the rows that start a new stretch.

    Rows that came without times have their numbers for times.
    """

    tags: tuple[Tag, ...]
    values: Floats
    breaks: tuple[int, ...]
    times: Floats

    @classmethod
    def of(
        cls,
        X: Any,
        times: Any = None,
        period: float | None = None,
        needed: Container[Tag] | None = None,
    ) -> "Recording":
        """Copy one table of rows, or a list of tables, and cut them at the gaps in `times`.

        Columns outside `needed` may hold anything.
        """
        several = type(X) in (list, tuple) and all(map(_is_table, X))
        tables = [as_table(part, needed) for part in (X if several else [X])]
        all_times = [None] * len(tables) if times is None else times if several else [times]
        if not isinstance(all_times, Collection) or len(all_times) != len(tables):
            raise InputError("With a list of stretches, give a list of as many sequences of times.")
        breaks, seconds = set[int](), list[float]()
        for table, its_times in zip(tables, all_times, strict=True):
            breaks.add(first := len(seconds))
            if its_times is None:
                seconds += range(first, first + len(table.values))
            else:
                seconds += increasing_seconds(its_times, len(table.values))
                breaks.update(first + row for row in gaps(seconds[first:], period))
        names = {as_key(name, "A tag's name") for table in tables for name in table.names}
        tags = tuple(sorted(names, key=sort_key))
        parts = [Columns(tags).matrix(table) for table in tables]
        values = np.concatenate(parts) if parts else np.empty((0, 0))
        return cls(tags, values, tuple(sorted(breaks - {0, len(values)})), np.array(seconds, float))

    @classmethod
    def load(cls, saved: Mapping[str, Any], arrays: Arrays, name: str) -> "Recording":
        """Undo `dump`."""
        table = as_matrix(NamedMatrix(stored_tags(saved["tags"]), arrays[name]))
        rows = len(table.values)
        breaks = tuple(map(int, saved["breaks"]))
        require(list(breaks) == sorted(set(breaks) & set(range(1, rows))), "stretches")
        times = stored_floats(arrays, f"{name}.times", (rows,), FINITE)
        return cls(table.names, table.values, breaks, times)

    def dump(self, arrays: Arrays, name: str) -> dict[str, Any]:
        """Put the rows among `arrays` under a name, and return the rest as JSON values."""
        arrays[name] = self.values
        arrays[f"{name}.times"] = self.times
        return {"tags": self.tags, "breaks": self.breaks}

    @cached_property
    def digest(self) -> str:
        """Equal for the same rows."""
        digest = hashlib.sha256(repr((self.tags, self.breaks)).encode())
        digest.update(self.values.tobytes())
        return digest.hexdigest()

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.times.nbytes

    @property
    def seconds(self) -> float:
        """How long the stretches last in all, at a second a row if they came without times."""
        return float(
            sum(np.ptp(times) for times in np.split(self.times, self.breaks) if len(times))
        )

    def stretches(self, tags: Sequence[Tag]) -> list[Floats]:
        return np.split(Columns(tags).matrix(NamedMatrix(self.tags, self.values)), self.breaks)

    def while_running(self, running: Mapping[str, Any] | None) -> "Recording":
        """Leave out the rows in which the process is off or settling."""
        if running is None:
            return self
        kept = []
        for stretch in self.stretches([running["tag"]]):
            waits = accumulate(
                stretch[:, 0].tolist(),
                lambda rows, value: rows_until_running(running, value, rows),
                initial=0,
            )
            kept += [rows == 0 for rows in waits][1:]
        return self._only(np.flatnonzero(kept))

    def thinned(self, most: int) -> "Recording":
        """Keep at most so many rows, in evenly spread runs."""
        if len(self.values) <= most:
            return self
        return self._only(np.concatenate(_runs(len(self.values), most)))

    def _only(self, rows: np.ndarray) -> "Recording":
        stretch = np.searchsorted(self.breaks, rows, side="right")
        breaks = np.flatnonzero((np.diff(rows) > 1) | (np.diff(stretch) > 0)) + 1
        return Recording(self.tags, self.values[rows], tuple(breaks.tolist()), self.times[rows])


def baseline_runs(rows: int, tags: int) -> list[range]:
    """Return the runs of consecutive rows that a baseline keeps of a long table.

    A baseline keeps up to 4 million values. A caller whose rows are on disk can read only these
    runs, and pass them to `ProcessMonitor.fit_baseline` as a list of stretches.

    Args:
        rows: How many rows the table has.
        tags: How many columns it has.
    """
    return _runs(rows, most_rows(tags))


def most_rows(tags: int) -> int:
    return max(MOST_CELLS // max(tags, 1), 10 * RUN_ROWS)


def as_table(X: Any, needed: Container[Tag] | None) -> NamedMatrix:
    """Check a frame, an array or a list of dicts. Columns outside `needed` may hold anything."""
    if type(X) in (list, tuple) and all(isinstance(row, Mapping) for row in X):
        if needed is not None:
            X = [
                {tag: v for tag, v in row.items() if tag in needed or isinstance(v, int | float)}
                for row in X
            ]
        return NamedMatrix.from_dicts(X)
    return as_matrix(X, needed)


def _runs(rows: int, most: int) -> list[range]:
    if rows <= most:
        return [range(rows)]
    edges = np.linspace(0, rows, most // RUN_ROWS + 1).astype(int).tolist()
    return [range(start, min(start + RUN_ROWS, end)) for start, end in pairwise(edges)]


def _is_table(item: Any) -> bool:
    """Whether an item of a list is a whole stretch, and not one row."""
    if type(item) in (list, tuple):
        return all(isinstance(row, Mapping | list | tuple | np.ndarray) for row in item)
    return isinstance(item, NamedMatrix) or len(getattr(item, "shape", ())) == 2
