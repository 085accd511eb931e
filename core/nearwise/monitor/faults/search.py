"""Find the stretches of a history that are most like one of them.

The whole history is scanned in outline, and the best places are then measured closely.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nearwise.data.messages import quoted
from nearwise.errors import InputError
from nearwise.monitor.faults.likeness import LEVEL, MISSING, Ruler, unlikeness
from nearwise.monitor.faults.outline import CELL_ROWS, MEAN, Cells, Keys
from nearwise.monitor.terms import Floats, Tag

# The outline cuts a stretch into up to so many parts, and is tried at twice as many starts.
ROUGH_PARTS = 8
# A close look has up to so many parts, and tries so many starts, in a stretch's length.
FINE_PARTS = 32
FINE_STARTS = 128
# So many places are looked at closely for each match, or as many as have so many readings.
PLACES_A_MATCH = 5
CLOSE_READINGS = 6000
ORDINARY_STRETCHES = 24
LEAST_UNLIKENESS = 0.05
SHARPNESS = 1.0
VALUES_AT_ONCE = 30_000


class Source(ABC):
    """One unit's readings, wherever they are kept. Times are microseconds, with both ends in."""

    tags: Sequence[Tag]

    @abstractmethod
    def extent(self, start: int = -(2**62), end: int = 2**62) -> tuple[int, int] | None:
        """The times of the first and the last reading in a range, if it has any."""

    @abstractmethod
    def cells(self, start: int, end: int, longest: int) -> Iterator[Cells]:
        """Cells that cover a range, in order, in batches. None of them lasts over `longest`."""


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

    `relevance` multiplies the weights of the tags that it names.
    """
    with warnings.catch_warnings(action="ignore"):  # NaN stands wherever a tag has no value.
        query = _Query(sources[0], span, tags)
        views = [_View(source, query) for source in sources]
        weights = views[0].unusualness() * [relevance.get(tag, 1.0) for tag in query.tags]
        weights /= weights.sum()
        for view in views[1:]:
            view.align(views[0])
        count = max(PLACES_A_MATCH * k, CLOSE_READINGS // query.rows)
        scans = (view.scan(views[0], weights, query.rough) for view in views)
        reach = query.length // 2
        rough = _best(enumerate(scans), count, reach, 2 * ROUGH_PARTS + 2)
        margin = query.rough.longest + query.rough.stride
        looks = (
            (source, views[source].scan(views[0], weights, query.fine, start, margin))
            for _, source, start in rough
        )
        fine = _best(looks, k, query.length, 4 * FINE_STARTS + 4)
    places = [
        Place(max(distance, 0) ** 0.5, source, *extent)
        for distance, source, start in fine
        if (extent := sources[source].extent(start, start + query.length))
    ]
    return places, dict(zip(query.tags, weights.tolist(), strict=True))


class _Grain(NamedTuple):
    """How closely to look: in cells of at most `longest`, and at starts `stride` apart."""

    longest: int
    stride: int
    ruler: Ruler
    asked: Floats


class _Query:
    """The stretch asked about, cut down to its readings and to the tags that it has."""

    def __init__(self, source: Source, span: tuple[int, int], tags: Iterable[Tag] | None) -> None:
        self.source = source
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
        period = self.length // (self.rows - 1)
        whole = self.length + period

        def grain(parts: int, longest: int, stride: int) -> _Grain:
            edges = np.linspace(0, whole, parts + 1).astype(np.int64) - period // 2
            ruler = Ruler(edges, means[columns])
            asked = ruler.profiles(cells.over(columns), np.array([self.start]))[0]
            return _Grain(longest, max(stride, 1), ruler, asked)

        parts = min(self.rows, max(self.rows // 4, 4), FINE_PARTS)
        self.fine = grain(parts, finest, finest)
        # A part must hold a stored cell, which may have a few more readings than the least.
        rough_parts = min(self.rows // (CELL_ROWS + 5), ROUGH_PARTS)
        stride = whole // (2 * ROUGH_PARTS)
        if rough_parts > 1:
            self.rough = grain(rough_parts, whole // rough_parts, stride)
        else:
            self.rough = grain(parts, finest, stride)


class _View:
    """A source as one query sees it, with the profiles of ordinary stretches from all over it."""

    def __init__(self, source: Source, query: _Query) -> None:
        self.source = source
        self.query = query
        places = {tag: column for column, tag in enumerate(source.tags)}
        self.columns = [places.get(tag, len(places)) for tag in query.tags]
        self.shift = np.zeros(len(query.tags))
        self.extent = source.extent()
        grain = query.rough
        samples = [np.full((1, *grain.asked.shape), np.nan)]
        for start in self._spread_starts():
            if batches := list(source.cells(start, start + query.length, grain.longest)):
                cells = Cells.chained(batches).over(self.columns)
                samples.append(grain.ruler.profiles(cells, np.array([start])))
        self.samples = np.concatenate(samples)
        self.usual = np.nan_to_num(np.nanmedian(self.samples, axis=0))

    def unusualness(self) -> Floats:
        """How unlike the ordinary stretches each tag is, beside how unlike each other they are."""
        asked = self.query.rough.asked
        own = np.nanmedian(unlikeness(asked, self.samples, self.usual), axis=0)
        pairs = [unlikeness(sample, self.samples, self.usual) for sample in self.samples]
        others = np.nanmedian(np.concatenate(pairs), axis=0)
        ratios: Floats = (own + LEAST_UNLIKENESS) / (others + LEAST_UNLIKENESS)
        return np.nan_to_num(ratios, nan=1.0) ** SHARPNESS

    def align(self, home: "_View") -> None:
        """Allow for a unit that sits at other levels, by more than its levels wander."""
        gap = self.usual[LEVEL] - home.usual[LEVEL]
        wander = sum(
            np.nanmedian(np.abs(view.samples[:, LEVEL] - view.usual[LEVEL]), axis=0)
            for view in (self, home)
        )
        self.shift = np.nan_to_num(gap**3 / (gap**2 + (2 * wander) ** 2))

    def scan(
        self, home: "_View", weights: Floats, grain: _Grain, near: int | None = None, by: int = 0
    ) -> Iterator[tuple[Floats, Keys]]:
        """Batches of squared distances and starts: of all stretches, or those `near` a start."""
        if self.extent is None:
            return
        query = self.query
        first, last = self.extent if near is None else (near - by, near + by)
        ruler = grain.ruler._replace(origin=grain.ruler.origin + self.shift)
        batches = self.source.cells(first, last + query.length, grain.longest)
        most = max(VALUES_AT_ONCE // len(weights), 1)
        for cells, starts in _windows((each.over(self.columns) for each in batches), grain):
            starts = starts[(first <= starts) & (starts <= last)]
            if self.source is query.source:
                starts = starts[np.abs(starts - query.start) > query.length]
            for place in range(0, len(starts), most):
                some = starts[place : place + most]
                by_tag = unlikeness(grain.asked, ruler.profiles(cells, some), home.usual)
                lacking = np.isnan(by_tag)
                by_tag[lacking] = MISSING
                measured = lacking @ weights < 0.5
                yield (by_tag @ weights)[measured], some[measured]

    def _spread_starts(self) -> Iterator[int]:
        if self.extent is None:
            return
        first, last = self.extent
        latest = max(first, last - self.query.length)
        # Multiples of the golden ratio are evenly spread, and keep step with no daily cycle.
        shares = np.arange(ORDINARY_STRETCHES) * 0.6180339887 % 1
        extents = (self.source.extent(first + int(share * (latest - first))) for share in shares)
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
    scans: Iterable[tuple[int, Iterable[tuple[Floats, Keys]]]], count: int, reach: int, crowd: int
) -> list[tuple[float, int, int]]:
    """The least distances with their sources and starts, no two of a source within `reach`.

    At most `crowd` starts lie within reach of one, so few need be kept while scanning.
    """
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
