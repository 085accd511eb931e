"""The rows behind a baseline or a label: read from ranges of any length, in bounded memory."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearwise.data.features import Columns, NamedMatrix
from nearwise.monitor import baseline_runs
from nearwise.snapshot import Arrays, unpack
from nearwise_service.monitors.records import (
    BASELINES,
    READINGS,
    READINGS_AT_ONCE,
    Floats,
    payload_of,
    severities_and_values,
)
from nearwise_service.schemas.monitors.times import Span, joined
from nearwise_service.store import History


class ReadingSeries(NamedTuple):
    """Consecutive readings, with a column for each of the monitor's tags."""

    keys: NDArray[np.int64]
    values: Floats

    @property
    def times(self) -> Floats:
        return self.keys / 1e6

    @property
    def span(self) -> Span:
        return Span(int(self.keys[0]), int(self.keys[-1]))


def read_stretches(
    history: History, spans: Sequence[Span], tags: int, width: int = 0
) -> list[ReadingSeries]:
    """The readings of some spans, or evenly spread runs if they are many.

    As many rows are kept as a baseline of `tags` tags keeps, or of `width` if that is more.
    """
    counts = [history.count(READINGS, *span) for span in spans]
    stretches = []
    for span, runs in zip(spans, _runs_within(counts, max(tags, width)), strict=True):
        records = history.scan(READINGS, *span)
        place = 0
        for run in runs:
            wanted = islice(records, run.start - place, run.stop - place)
            place = run.stop
            keys, values = [], []
            while some := list(islice(wanted, READINGS_AT_ONCE)):
                keys.append(np.array([record.key for record in some]))
                values.append(severities_and_values(some, tags)[1])
            if keys:
                stretches.append(ReadingSeries(np.concatenate(keys), np.concatenate(values)))
    return stretches


def kept_stretches(
    history: History, baseline: int, tags: Sequence[str], spans: Sequence[Span]
) -> list[ReadingSeries]:
    """The rows in some spans that the baseline with this id has kept."""
    record = history.get(BASELINES, baseline)
    if record is None:
        return []
    fields, arrays = unpack(payload_of(record))
    keys = np.rint(arrays["times"] * 1e6).astype(np.int64)
    values = Columns(tags).matrix(NamedMatrix(tuple(fields["tags"]), arrays["values"]))
    stretches = []
    for start, end in spans:
        first = int(keys.searchsorted(start))
        stop = int(keys.searchsorted(end, "right"))
        edges = [first, *(row for row in fields["breaks"] if first < row < stop), stop]
        stretches += [ReadingSeries(keys[a:b], values[a:b]) for a, b in pairwise(edges) if a < b]
    return stretches


def merged(stretches: Sequence[ReadingSeries], tags: int) -> list[ReadingSeries]:
    """The stretches in order, and no more of them than a baseline keeps.

    A time that several have takes its row from the first. Those that overlap become one.
    """
    if not stretches:
        return []
    keys, rows = np.unique(np.concatenate([each.keys for each in stretches]), return_index=True)
    values = np.concatenate([each.values for each in stretches])[rows]
    cuts = keys.searchsorted([span.start for span in joined(each.span for each in stretches)][1:])
    whole = list(map(ReadingSeries, np.split(keys, cuts), np.split(values, cuts)))
    within = _runs_within([len(each.keys) for each in whole], tags)
    return [
        ReadingSeries(each.keys[run], each.values[run])
        for each, runs in zip(whole, within, strict=True)
        for run in runs
    ]


def as_tables(stretches: Sequence[ReadingSeries], tags: Sequence[str]) -> list[NamedMatrix]:
    """The stretches' values, without the tags that have none in any of them."""
    present = np.logical_or.reduce([~np.isnan(each.values).all(axis=0) for each in stretches])
    names = tuple(tag for tag, kept in zip(tags, present, strict=True) if kept)
    return [NamedMatrix(names, each.values[:, present]) for each in stretches]


def as_fields(
    stretches: Sequence[ReadingSeries], tags: Sequence[str]
) -> tuple[dict[str, Any], Arrays]:
    """The stretches as a command or a record holds them."""
    tables = as_tables(stretches, tags)
    breaks = list(accumulate(len(each.keys) for each in stretches[:-1]))
    arrays = {
        "values": np.concatenate([table.values for table in tables]),
        "times": np.concatenate([each.times for each in stretches]),
    }
    return {"tags": list(tables[0].names), "breaks": breaks}, arrays


def from_fields(
    fields: Mapping[str, Any], arrays: Mapping[str, Any]
) -> tuple[list[NamedMatrix], list[Floats]]:
    """The tables and the times of `as_fields`, as the library takes them."""
    tags = tuple(fields["tags"])
    tables = [NamedMatrix(tags, part) for part in np.split(arrays["values"], fields["breaks"])]
    return tables, np.split(arrays["times"], fields["breaks"])


def _runs_within(counts: Sequence[int], tags: int) -> Iterator[list[slice]]:
    """For each of some stretches of these lengths, the runs of its rows that are kept."""
    runs = baseline_runs(sum(counts), max(tags, 1))
    first = 0
    for count in counts:
        cut = (slice(max(run.start - first, 0), min(run.stop - first, count)) for run in runs)
        yield [run for run in cut if run.start < run.stop]
        first += count
