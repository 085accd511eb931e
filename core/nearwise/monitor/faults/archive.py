"""A history of rows in memory, to ask when something has happened before."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nearwise._exported import exported
from nearwise.data.parameters import as_count
from nearwise.data.times import Time, seconds
from nearwise.monitor.faults.library import FaultLibrary
from nearwise.monitor.faults.outline import CELL_ROWS, Cells
from nearwise.monitor.faults.search import Source, search
from nearwise.monitor.recording import as_table
from nearwise.monitor.terms import Tag
from nearwise.monitor.timing import increasing_seconds

BATCH_ROWS = 256 * CELL_ROWS
MICROSECONDS = 1_000_000


@exported
class Stretch(NamedTuple):
    """Rows that a search has found.

    Attributes:
        archive: 0 for the archive that was asked, and from 1 on for the `others`.
        start: The time of its first row in seconds, or that row's number if no times were given.
        end: The same for its last row.
        distance: 0 for an exact repeat, and about 1 for a stretch that has little in common.
    """

    archive: int
    start: float
    end: float
    distance: float


@exported
class SearchResult(NamedTuple):
    """What a search has found.

    Attributes:
        matches: Nearest first. They overlap neither the stretch asked about nor each other.
        weights: Each tag's share in the distances.
    """

    matches: list[Stretch]
    weights: dict[Tag, float]


@exported
class Archive(Source):
    """One unit's rows, outlined once so that each search is quick. It needs no baseline.

    Args:
        X: A data frame, a 2-D array or a list of dicts, in time order.
        times: The rows' times. By default, their numbers.

    Examples:
        >>> import numpy as np
        >>> rows = np.random.default_rng(0).normal(size=(5000, 3))
        >>> for start in (1000, 4000):
        ...     rows[start : start + 100, 1] += np.linspace(0, 30, 100)
        >>> found = Archive(rows).search(4000, 4099, k=1)
        >>> found.matches[0].start, max(found.weights, key=found.weights.get)
        (1000.0, 1)
    """

    def __init__(self, X: Any, times: Any = None) -> None:
        table = as_table(X, None)
        count = len(table.values)
        instants = np.arange(count) if times is None else increasing_seconds(times, count)
        self.tags = table.names
        self._values = np.array(table.values, float)
        self._keys = np.rint(np.multiply(instants, MICROSECONDS)).astype(np.int64)
        batches = (self._rows(row, row + BATCH_ROWS) for row in range(0, count, BATCH_ROWS))
        self._outline = [each.merged(-(-len(each.rows) // CELL_ROWS)) for each in batches]

    def search(
        self,
        start: Time,
        end: Time,
        k: int = 5,
        *,
        tags: Iterable[Any] | None = None,
        faults: FaultLibrary | None = None,
        others: Sequence["Archive"] = (),
    ) -> SearchResult:
        """Find the stretches most like the rows from one time to another, both included.

        Args:
            start: The time of the first row, or its number if the archive has no times.
            end: The same for the last row.
            k: The most matches to return.
            tags: The tags to compare. By default, all.
            faults: A monitor's `fault_library`. The tags that show its faults count more.
            others: The archives of like units, to search too. Tags are matched by name.

        Raises:
            InputError: If there are not two rows between those times, or a tag is unknown.
        """
        span = round(seconds(start) * MICROSECONDS), round(seconds(end) * MICROSECONDS)
        relevance = {} if faults is None else faults.relevance
        places, weights = search([self, *others], span, as_count(k, "k", 1), tags, relevance)
        matches = [
            Stretch(source, first / MICROSECONDS, last / MICROSECONDS, distance)
            for distance, source, first, last in places
        ]
        return SearchResult(matches, weights)

    def extent(self, start: int, end: int) -> tuple[int, int] | None:
        first, stop = self._keys.searchsorted([start, end + 1])
        return (int(self._keys[first]), int(self._keys[stop - 1])) if first < stop else None

    def cells(self, start: int, end: int, longest: int) -> Iterator[Cells]:
        first, stop = self._keys.searchsorted([start, end + 1]).tolist()
        while first < stop:
            batch = first // BATCH_ROWS
            until = min(stop, (batch + 1) * BATCH_ROWS)
            outline = self._outline[batch]
            cells = outline.cut(
                int(outline.last.searchsorted(start)), int(outline.first.searchsorted(end, "right"))
            )
            yield cells if (cells.last - cells.first <= longest).all() else self._rows(first, until)
            first = until

    def _rows(self, first: int, stop: int) -> Cells:
        return Cells.of_readings(self._keys[first:stop], self._values[first:stop])
