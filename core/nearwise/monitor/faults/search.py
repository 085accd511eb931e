"""Find the stretches of a history that are most like one of them.

The whole history is scanned in outline. The best places are measured closely, tag by tag, and the
best of those by the relations between their tags too.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearwise._exported import exported
from nearwise.data.messages import quoted
from nearwise.errors import InputError
from nearwise.monitor.faults.likeness import LEVEL, Ruler, unlikeness
from nearwise.monitor.faults.outline import CELL_ROWS, MEAN, Cells, Keys
from nearwise.monitor.faults.relations import Relations, disagreement
from nearwise.monitor.terms import Floats, Tag

# The outline cuts a stretch into up to so many parts, and is tried at twice as many starts.
ROUGH_PARTS = 8
# A close look has up to so many parts, and tries so many starts, in a stretch's length.
FINE_PARTS = 32
FINE_STARTS = 128
FINE_PART_ROWS = 8
# So many places are looked at closely for each match, or as many as have so many readings.
PLACES_A_MATCH = 5
CLOSE_READINGS = 4000
SPARE_MATCHES = 11  # So many more than were asked for are judged by their relations.
RELATED_ROWS = 40  # The least in each stretch from which relations are learned.
# A part of the outline must hold a stored cell, which may have a few more readings than the least.
PART_ROWS = CELL_ROWS + 5
# A stretch of few cells is sought in the readings themselves, while there are no more than these.
FEW_READINGS = 50_000
# So many ordinary stretches weigh the tags, and this share of their pairs count as alike.
ORDINARY_STRETCHES = 24
ALIKE = 0.25
LEAST_UNLIKENESS = 0.05
SHARPNESS = 1.5
MISSING = 0.2  # A tag that is missing counts as it would in an ordinary stretch, and this more.
VALUES_AT_ONCE = 30_000
EVER = (-(2**61), 2**61)


@exported
class Source(ABC):
    """One unit's readings, wherever they are kept. Times are microseconds, with both ends in."""

    tags: Sequence[Tag]

    @abstractmethod
    def extent(self, start: int, end: int) -> tuple[int, int] | None:
        """The times of the first and the last reading from `start` to `end`, if there are any."""

    @abstractmethod
    def cells(self, start: int, end: int, longest: int) -> Iterator[Cells]:
        """Batches of cells from `start` to `end`, in order. None of them lasts over `longest`."""


class Place(NamedTuple):
    """A stretch of the source with this number."""

    distance: float
    source: int
    start: int
    end: int


def search(
    sources: Sequence[Source],
    span: tuple[int, int],
    k: int,
    tags: Iterable[Tag] | None,
    relevance: Mapping[Tag, float],
) -> tuple[list[Place], dict[Tag, float]]:
    """The `k` places most like a span of the first source, and each tag's share in the distance.

    This is for readings that are kept elsewhere. For rows in memory, use an `Archive`.

    Args:
        sources: The units to search.
        span: The first and the last time of the stretch asked about.
        k: The most places to return.
        tags: The tags to compare, or None for all.
        relevance: Multiplies the weights of the tags that it names.
    """
    with warnings.catch_warnings(action="ignore"):  # NaN stands wherever a tag has no value.
        query = _Query(sources, span, tags)
        views = [_View(source, query) for source in sources]
        factors = np.array([relevance.get(tag, 1.0) for tag in query.tags])
        measure = views[0].measure(factors)
        count = max(
            PLACES_A_MATCH * k + SPARE_MATCHES, CLOSE_READINGS // max(query.rows, 2 * PART_ROWS)
        )
        scans = (view.scan(measure, query.rough, *EVER) for view in views)
        margin = query.rough.longest + query.rough.stride
        rough = _best(enumerate(scans), count, max(query.length // 2, margin), query.rough.stride)
        looks = (
            (source, views[source].scan(measure, query.fine, start - margin, start + margin))
            for _, source, start in rough
        )
        fine = _best(looks, k + SPARE_MATCHES, query.length, query.fine.stride)
        asked = views[0].pattern(query.start)
        ranked = sorted(
            (distance + disagreement(asked, views[source].pattern(start), factors), source, start)
            for distance, source, start in fine
        )
    places = [
        Place(distance**0.5, source, *extent)
        for distance, source, start in ranked[:k]
        if (extent := sources[source].extent(start, start + query.length))
    ]
    return places, dict(zip(query.tags, measure.weights.tolist(), strict=True))


class _Grain(NamedTuple):
    """How closely to look: in cells of at most `longest`, and at starts `stride` apart.

    What is compared begins `inset` after a stretch's start.
    """

    longest: int
    stride: int
    inset: int
    ruler: Ruler
    asked: Floats


class _Measure(NamedTuple):
    """What the first source's ordinary stretches tell. Each field has a column for each tag."""

    weights: Floats
    usual: Floats
    wander: Floats
    missing: Floats


class _Query:
    """The stretch asked about, cut down to its readings and to the tags that it has."""

    def __init__(
        self, sources: Sequence[Source], span: tuple[int, int], tags: Iterable[Tag] | None
    ) -> None:
        self.source = source = sources[0]
        self.start, self.end = source.extent(*span) or (0, 0)
        self.length = self.end - self.start
        if not self.length:
            raise InputError("A search needs a stretch of two readings or more. Choose another.")
        wanted = set(source.tags if tags is None else tags)
        if unknown := wanted.difference(source.tags):
            raise InputError(f"No reading has a tag called {quoted(*sorted(unknown, key=str))}.")
        finest = max(self.length // FINE_STARTS, 1)
        cells = Cells.chained(list(source.cells(self.start, self.end, finest)))
        means = np.nanmedian(cells.moments[:, MEAN], axis=0)
        columns = [i for i, tag in enumerate(source.tags) if tag in wanted and means[i] == means[i]]
        if not columns:
            raise InputError("The stretch has no value of any tag to compare. Choose another.")
        self.tags = [source.tags[column] for column in columns]
        self.rows = int(cells.rows.sum())
        self.period = period = self.length / (self.rows - 1)

        def grain(rows: int, parts: int, longest: int, stride: int) -> _Grain:
            """Compare so many rows, about the middle of the stretch."""
            edges = ((np.linspace(0, rows, parts + 1) - 0.5) * period).astype(np.int64)
            ruler = Ruler(edges, means[columns])
            inset = round((self.rows - rows) // 2 * period)
            first = self.start + min(inset, 0)
            around = Cells.chained(list(source.cells(first, self.end - min(inset, 0), finest)))
            asked = ruler.profiles(around.over(columns), np.array([self.start + inset]))[0]
            return _Grain(longest, max(stride, 1), inset, ruler, asked)

        parts = min(self.rows, max(self.rows // FINE_PART_ROWS, ROUGH_PARTS), FINE_PARTS)
        self.fine = grain(self.rows, parts, finest, finest)
        stride = self.length // (2 * ROUGH_PARTS)
        extents = filter(None, (each.extent(*EVER) for each in sources))
        is_brief = sum(last - first for first, last in extents) <= FEW_READINGS * period
        # The ends are left out, so that a start which is a little off takes in nothing else.
        if is_brief and self.rows < ROUGH_PARTS * CELL_ROWS:
            self.rough = grain(self.rows - self.rows // ROUGH_PARTS, parts, finest, stride)
        else:
            rows = max(self.rows - max(CELL_ROWS, self.rows // ROUGH_PARTS), 2 * PART_ROWS)
            parts = min(rows // PART_ROWS, ROUGH_PARTS)
            self.rough = grain(rows, parts, round(rows * period / parts), stride)


class _View:
    """A source as one query sees it, with the profiles of ordinary stretches from all over it."""

    def __init__(self, source: Source, query: _Query) -> None:
        self.source = source
        self.query = query
        places = {tag: column for column, tag in enumerate(source.tags)}
        self.columns = [places.get(tag, len(places)) for tag in query.tags]
        grain = query.rough
        samples = [np.full((1, *grain.asked.shape), np.nan)]
        for start in self._spread_starts():
            if batches := list(self._cells(start, start, grain)):
                samples.append(grain.ruler.profiles(Cells.chained(batches), np.array([start])))
        profiles = np.concatenate(samples)
        self.usual = np.nan_to_num(np.nanmedian(profiles, axis=0))
        self.wander = np.nanmedian(np.abs(profiles[:, LEVEL] - self.usual[LEVEL]), axis=0)
        # Only the first source's are needed again, and a fleet has many.
        self.samples: Floats = profiles if source is query.source else profiles[:0].copy()

    def measure(self, relevance: Floats) -> _Measure:
        """Weigh each tag by how unlike the ordinary stretches it is, beside two that are alike."""
        asked = self.query.rough.asked
        own = np.nanmedian(unlikeness(asked, self.samples, self.usual)[0], axis=0)
        pairs = [unlikeness(each, self.samples, self.usual)[0] for each in self.samples]
        others = np.nanquantile(np.concatenate(pairs), ALIKE, axis=0)
        ratios = np.nan_to_num((own + LEAST_UNLIKENESS) / (others + LEAST_UNLIKENESS), nan=1.0)
        weights = ratios**SHARPNESS * relevance
        missing = np.nan_to_num(own) + MISSING
        return _Measure(weights / weights.sum(), self.usual, self.wander, missing)

    def scan(
        self, measure: _Measure, grain: _Grain, first: int, last: int
    ) -> Iterator[tuple[Floats, Keys]]:
        """Batches of squared distances and starts, of the stretches that start in a range."""
        query = self.query
        # Allow for a unit that sits at other levels, by more than the levels wander.
        gap = self.usual[LEVEL] - measure.usual[LEVEL]
        shift = np.nan_to_num(gap**3 / (gap**2 + (2 * (self.wander + measure.wander)) ** 2))
        ruler = grain.ruler._replace(origin=grain.ruler.origin + shift)
        most = max(VALUES_AT_ONCE // len(shift), 1)
        for cells, firsts in _windows(self._cells(first, last, grain), grain):
            starts = firsts[(first <= firsts) & (firsts <= last)] - grain.inset
            if self.source is query.source:
                starts = starts[np.abs(starts - query.start) > query.length]
            for place in range(0, len(starts), most):
                some = starts[place : place + most]
                profiles = ruler.profiles(cells, some + grain.inset)
                by_tag, shares = unlikeness(grain.asked, profiles, measure.usual)
                filled = np.fmax(shares * by_tag, 0) + (1 - shares) * measure.missing
                measured = shares @ measure.weights > 0.5
                yield (filled @ measure.weights)[measured], some[measured]

    def pattern(self, start: int) -> Floats:
        """Which tags disagree with the others in the stretch from this start."""
        return self._relations.pattern(self._rows(start, self.query.length))

    @cached_property
    def _relations(self) -> Relations:
        query = self.query
        length = max(query.length, round(max(RELATED_ROWS, len(query.tags)) * query.period))
        return Relations([self._rows(start, length) for start in self._spread_starts()])

    def _rows(self, start: int, length: int) -> Floats:
        """A stretch's readings, or for a long one the means of its cells."""
        batches = self.source.cells(start, start + length, self.query.fine.longest)
        means = [each.over(self.columns).moments[:, MEAN] for each in batches]
        return np.concatenate([np.empty((0, len(self.columns))), *means])

    def _cells(self, first: int, last: int, grain: _Grain) -> Iterator[Cells]:
        """The cells of the stretches that start in a range."""
        end = last + int(grain.ruler.edges[-1])
        return (each.over(self.columns) for each in self.source.cells(first, end, grain.longest))

    def _spread_starts(self) -> Iterator[int]:
        first, last = self.source.extent(*EVER) or (0, 0)
        latest = max(first, last - self.query.length)
        # Multiples of the golden ratio are evenly spread, and keep step with no daily cycle.
        shares = np.arange(ORDINARY_STRETCHES) * 0.6180339887 % 1
        times = (first + int(share * (latest - first)) for share in shares)
        extents = (self.source.extent(time, last) for time in times)
        yield from sorted({extent[0] for extent in extents if extent})


def _windows(batches: Iterable[Cells], grain: _Grain) -> Iterator[tuple[Cells, Keys]]:
    """Starts about a stride apart, each time with the cells that their stretches need."""
    held: Cells | None = None

    def starts(firsts: Keys) -> Keys:
        return firsts[np.unique(firsts // grain.stride, return_index=True)[1]]

    for batch in batches:
        if held is not None:
            complete = (held.last[-1] - grain.ruler.edges[-1]) // grain.stride * grain.stride
            ready = int(held.first.searchsorted(complete))
            yield held, starts(held.first[:ready])
            held = Cells.chained([held.cut(ready), batch])
        else:
            held = batch
    if held is not None:
        yield held, starts(held.first)


def _best(
    scans: Iterable[tuple[int, Iterable[tuple[Floats, Keys]]]], count: int, reach: int, stride: int
) -> list[tuple[float, int, int]]:
    """The least distances with their sources and starts, no two of a source within `reach`.

    Starts are about `stride` apart, and may come twice. So few need be kept while scanning.
    """
    crowd = 4 * (reach // stride + 1)
    distances = np.empty(0)
    places = np.empty((0, 2), np.int64)
    for source, batches in scans:
        for found, starts in batches:
            distances = np.concatenate([distances, found])
            new = np.column_stack([np.full(len(starts), source), starts])
            places = np.concatenate([places, new])
            if len(distances) > 2 * count * crowd:
                kept = np.argpartition(distances, count * crowd)[: count * crowd]
                distances, places = distances[kept], places[kept]
    order = np.lexsort((places[:, 1], places[:, 0], distances))
    distances, places = distances[order], places[order]
    best: list[tuple[float, int, int]] = []
    while len(distances) and len(best) < count:
        source, start = places[0].tolist()
        best.append((float(distances[0]), source, start))
        apart = (places[:, 0] != source) | (np.abs(places[:, 1] - start) > reach)
        distances, places = distances[apart], places[apart]
    return best
