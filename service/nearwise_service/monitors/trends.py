"""Summaries of the readings, from which any range is plotted or searched in little time.

A summary stands for a run of consecutive readings, and holds the extremes of the severity and of
each tag, with their times. A summary of the first level covers about 64 readings, and one of each
higher level about 8 summaries of the level below. Each level covers the history without a break,
from its start up to some time. Past that time, the level below is read instead.

A summary's record ends with its outline for searches: a cell for about every 16 readings at the
first level, and above it a cell for each summary of the level below.
"""

import struct
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, islice, pairwise
from statistics import median_low
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearwise.monitor import CELL_ROWS, Cells, shortest_gap
from nearwise_service.monitors.records import (
    READINGS,
    READINGS_AT_ONCE,
    Floats,
    Reading,
    padded,
    payload_of,
    sealed,
    severities_and_values,
)
from nearwise_service.monitors.revisions import revised
from nearwise_service.schemas.monitors.times import ALWAYS, Span
from nearwise_service.store import History, PendingHistory, Record

SUMMARIES = tuple(f"summaries{level}" for level in range(1, 6))  # By their last reading's time.
STREAMS = (READINGS, *SUMMARIES)
RUN = 64
RUN_OF_SUMMARIES = 8
HEAD = struct.Struct("<5q")  # `first`, `period`, `covered`, the tags, and the longest cell's time.
OUTLINE_BYTES_AT_ONCE = 2**20
PEAK = np.dtype([("key", np.int64), ("severity", float)])


class Summary(NamedTuple):
    """`peaks` has the highest severity, then each tag's highest value and its negated lowest.

    A peak is minus infinity where there was no value. `keys` has the time of each. `period` is the
    usual time between the readings, and `covered` that from the first to the last, less any gaps.
    """

    first: int
    last: int
    period: int
    covered: int
    peaks: Floats
    keys: NDArray[np.int64]

    @classmethod
    def of(cls, record: Record) -> "Summary":
        payload = payload_of(record)
        first, period, covered, tags, _ = HEAD.unpack_from(payload)
        peaks, keys = np.frombuffer(payload[HEAD.size : _outline_at(tags)], "<i8").reshape(2, -1)
        return cls(first, record.key, period, covered, peaks.view("<f8"), keys)

    @classmethod
    def of_readings(cls, records: Sequence[Record], tags: int) -> "Summary":
        return cls.of_values([key for key, _ in records], *severities_and_values(records, tags))

    @classmethod
    def of_values(cls, keys: list[int], severities: Floats, values: Floats) -> "Summary":
        peaks = np.empty((len(keys), 1 + 2 * values.shape[1]))
        peaks[:, 0] = severities
        peaks[:, 1::2] = values
        peaks[:, 2::2] = -values
        peaks[np.isnan(peaks)] = -np.inf
        intervals = [later - earlier for earlier, later in pairwise(keys)]
        period = median_low(intervals or [0])
        gap = _shortest_gap(period)
        covered = sum(interval for interval in intervals if interval < gap)
        at_peaks = np.array(keys)[peaks.argmax(axis=0)]
        return cls(keys[0], keys[-1], period, covered, peaks.max(axis=0), at_peaks)

    @classmethod
    def joined(cls, parts: Sequence["Summary"], tags: int) -> "Summary":
        """A part that is older than some tags has no peaks for them."""
        width = 1 + 2 * tags
        peaks, keys = np.full(width, -np.inf), np.full(width, parts[0].first)
        for part in parts:
            higher = np.flatnonzero(part.peaks[:width] > peaks[: len(part.peaks)])
            peaks[higher], keys[higher] = part.peaks[higher], part.keys[higher]
        covered = sum(part.covered for part in parts)
        for earlier, later in pairwise(parts):
            interval = later.first - earlier.last
            covered += interval * (interval < _shortest_gap(max(earlier.period, later.period)))
        period = median_low(part.period for part in parts)
        return cls(parts[0].first, parts[-1].last, period, covered, peaks, keys)

    def record(self, cells: Cells) -> Record:
        tags = cells.moments.shape[2]
        longest = (cells.last - cells.first).max()
        head = HEAD.pack(self.first, self.period, self.covered, tags, longest)
        stored = np.empty(len(cells.rows), _cell_type(tags))
        for name, field in cells._asdict().items():
            stored[name] = field
        arrays = self.peaks.astype("<f8").tobytes() + self.keys.astype("<i8").tobytes()
        return sealed(self.last, head + arrays + stored.tobytes())


def summarize(
    history: PendingHistory, changed: Span, tags: int, written: Sequence[Reading] = ()
) -> bool:
    """Renew the summaries of a range in which readings were deleted, or these were `written`.

    The work is in proportion to their number. If it would be more, the summaries end early, the
    answer is False, and later calls carry on from there.
    """
    start, end = changed
    most = 2 * len(written) + READINGS_AT_ONCE
    whole = True
    at_hand = {reading.key: reading for reading in written}
    for below, stream in pairwise(STREAMS):
        before = history.last(stream, end=start - 1)
        after = history.first(stream, end)
        start = ALWAYS.start if before is None else before.key + 1
        end = ALWAYS.end if after is None else after.key
        parts = list(islice(history.scan(below, start, end), most))
        if len(parts) == most:
            end = ALWAYS.end
            whole = False
        runs = len(parts) // (RUN if below == READINGS else RUN_OF_SUMMARIES)
        if parts and end != ALWAYS.end:
            runs = max(runs, 1)
        if history.first(stream, start, end) is not None:
            history.delete(stream, start, end)
        elif not runs:
            break
        for run in range(runs):
            some = parts[run * len(parts) // runs : (run + 1) * len(parts) // runs]
            if below == READINGS:
                record = _of_run(history, some, tags, at_hand)
            else:
                cells = Cells.chained([_cells_of(each, tags).merged(1) for each in some])
                record = Summary.joined(list(map(Summary.of, some)), tags).record(cells)
            history.put(stream, [record])
    return whole


def covered(history: History, span: Span) -> int:
    """The time for which a span has readings, without the gaps between them."""
    parts = list(_cover(history, len(SUMMARIES), span, 0, span.start, span.end - span.start + 1))
    return Summary.joined(parts, 0).covered if parts else 0


def renew_severities(history: PendingHistory, keys: NDArray[np.int64], severities: Floats) -> None:
    """Put into the summaries the new severities of consecutive readings whose values stay."""
    span = Span(keys.item(0), keys.item(-1))
    peaks = np.empty(len(keys), PEAK)
    peaks["key"] = keys
    peaks["severity"] = np.fmax(severities, -np.inf)
    for below, stream in pairwise(STREAMS):
        last = history.first(stream, span.end)
        records = list(history.scan(stream, span.start, last and last.key))
        summaries = [each for each in map(Summary.of, records) if each.first <= span.end]
        if not summaries:
            return
        whole = Span(summaries[0].first, summaries[-1].last)
        earlier = _highest(history, below, Span(whole.start, span.start - 1))
        later = _highest(history, below, Span(span.end + 1, whole.end))
        parts = np.concatenate([earlier, peaks, later])
        edges = parts["key"].searchsorted([each.last for each in summaries], "right").tolist()
        runs = pairwise([0, *edges])
        peaks = parts[[first + parts["severity"][first:stop].argmax() for first, stop in runs]]
        history.put(stream, map(_with_severity, records, summaries, peaks))
        span = whole


def _highest(history: History, stream: str, span: Span) -> NDArray[np.void]:
    """The time and the value of the highest severity in each summary, or in all the readings."""
    records = list(history.scan(stream, *span))
    if stream == READINGS and records:
        summaries = [Summary.of_readings(list(revised(history, records)), 0)]
    else:
        summaries = list(map(Summary.of, records))
    return np.array([(each.keys[0], each.peaks[0]) for each in summaries], PEAK)


def _with_severity(record: Record, summary: Summary, peak: np.void) -> Record:
    payload = bytearray(payload_of(record))
    struct.pack_into("<d", payload, HEAD.size, peak["severity"])
    struct.pack_into("<q", payload, HEAD.size + summary.peaks.nbytes, peak["key"])
    return sealed(record.key, bytes(payload))


def thinned(history: History, span: Span, tags: int, shown: Sequence[int], count: int) -> list[int]:
    """The times of at most `count` readings that draw the severity and the `shown` tags best.

    The extremes of the whole range come first, then the highest severity of each slice of time, and
    then the tags' extremes in each slice, by how far they stand out from the slices beside it.
    """
    columns = [0, *(1 + 2 * tag + side for tag in shown for side in (0, 1))]
    width = (span.end - span.start) // max(1, count // min(3, len(columns))) + 1
    summaries = _cover(history, len(SUMMARIES), span, tags, span.start, width)
    slices = groupby(summaries, lambda each: ((each.first + each.last) // 2 - span.start) // width)
    joined = (Summary.joined(list(parts), tags) for _, parts in slices)
    if not (picked := [(each.peaks[columns], each.keys[columns]) for each in joined]):
        return []
    peaks, keys = map(np.array, zip(*picked, strict=True))
    present = np.isfinite(peaks)
    extremes = keys[peaks.argmax(axis=0), range(len(columns))][present.any(axis=0)]
    spikes = keys[present][np.argsort(-_prominence(peaks)[present], kind="stable")]
    ranked = dict.fromkeys(np.concatenate([extremes, keys[:, 0], spikes]).tolist())
    return sorted(islice(ranked, count))


def outline(
    history: History, span: Span, tags: int, longest: int, level: int = len(SUMMARIES)
) -> Iterator[Cells]:
    """Cells that cover a span, from the highest level at which none lasts over `longest`."""
    if not level:
        records = history.scan(READINGS, *span)
        while some := list(islice(records, OUTLINE_BYTES_AT_ONCE // (24 * tags + 200) + 1)):
            keys = np.array([key for key, _ in some])
            yield Cells.of_readings(keys, severities_and_values(some, tags)[1])
        return
    start, skipped = span.start, False
    held, held_tags = bytearray(), tags
    for record in history.scan(STREAMS[level], *span):
        payload = payload_of(record)
        first, _, _, its_tags, its_longest = HEAD.unpack_from(payload)
        if its_longest > longest:
            skipped = True
            continue
        if held and (skipped or its_tags != held_tags or len(held) > OUTLINE_BYTES_AT_ONCE):
            yield _unpacked(held, held_tags, tags)
            held = bytearray()
        if skipped:
            yield from outline(history, Span(start, first - 1), tags, longest, level - 1)
        held += payload[_outline_at(its_tags) :]
        start, skipped, held_tags = record.key + 1, False, its_tags
    if held:
        yield _unpacked(held, held_tags, tags)
    yield from outline(history, Span(start, span.end), tags, longest, level - 1)


def _outline_at(tags: int) -> int:
    return HEAD.size + 16 * (1 + 2 * tags)


def _cell_type(tags: int) -> np.dtype[np.void]:
    times = [("first", "<i8"), ("last", "<i8"), ("rows", "<i8")]
    return np.dtype([*times, ("moments", "<f4", (3, tags))])


def _unpacked(data: bytes | bytearray, its_tags: int, tags: int) -> Cells:
    stored = np.frombuffer(data, _cell_type(its_tags))
    first, last, rows = (stored[name].copy() for name in ("first", "last", "rows"))
    return Cells(first, last, rows, stored["moments"].astype(float)).over(range(tags))


def _cells_of(record: Record, tags: int) -> Cells:
    payload = payload_of(record)
    *_, its_tags, _ = HEAD.unpack_from(payload)
    return _unpacked(payload[_outline_at(its_tags) :], its_tags, tags)


def _of_run(
    history: History, records: list[Record], tags: int, at_hand: Mapping[int, Reading]
) -> Record:
    """Readings that were just written need no decoding."""
    keys = [key for key, _ in records]
    if all(map(at_hand.__contains__, keys)):
        readings = [at_hand[key] for key in keys]
        severities = np.array([verdict and verdict["severity"] for *_, verdict in readings], float)
        values = padded([each.values for each in readings], tags)
    else:
        severities, values = severities_and_values(list(revised(history, records)), tags)
    cells = Cells.of_readings(np.array(keys), values).merged(max(len(keys) // CELL_ROWS, 1))
    return Summary.of_values(keys, severities, values).record(cells)


def _shortest_gap(period: int) -> float:
    return 1e6 * shortest_gap(None, period / 1e6)


def _prominence(peaks: Floats) -> Floats:
    """How far each peak is above its two neighbours, as a multiple of what is usual for its tag."""
    framed = np.pad(np.where(np.isfinite(peaks), peaks, np.nan), ((1, 1), (0, 0)), "reflect")
    rise = np.nan_to_num(framed[1:-1] - np.fmin(framed[:-2], framed[2:]))
    usual = np.abs(rise).mean(axis=0)
    prominence: Floats = rise / np.where(usual > 0, usual, 1)
    return prominence


def _cover(
    history: History, level: int, span: Span, tags: int, origin: int, width: int
) -> Iterator[Summary]:
    """Summaries of exactly the readings in a span, in order, and none of them `width` long."""
    records = history.scan(STREAMS[level], *span)
    if not level:
        records = revised(history, records)
        for _, in_slice in groupby(records, lambda record: (record.key - origin) // width):
            while some := list(islice(in_slice, READINGS_AT_ONCE)):
                yield Summary.of_readings(some, tags)
        return
    start, skipped = span.start, False
    for summary in map(Summary.of, records):
        if summary.first < span.start or summary.last - summary.first >= width:
            skipped = True
            continue
        if skipped:
            yield from _cover(
                history, level - 1, Span(start, summary.first - 1), tags, origin, width
            )
        yield summary
        start, skipped = summary.last + 1, False
    yield from _cover(history, level - 1, Span(start, span.end), tags, origin, width)
