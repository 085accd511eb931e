"""The rows behind a baseline or a label: read from ranges of any length, in bounded memory."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearwise.data.features import NamedMatrix
from nearwise.monitor import baseline_runs
from nearwise.snapshot import Arrays
from nearwise_service.monitors.records import (
    READINGS,
    READINGS_AT_ONCE,
    Floats,
    Json,
    scores_and_values,
)
from nearwise_service.monitors.times import Span
from nearwise_service.store import History


class Stretch(NamedTuple):
    """Consecutive readings, with a column for each of the monitor's tags."""

    keys: NDArray[np.int64]
    values: Floats

    @property
    def times(self) -> Floats:
        return self.keys / 1e6


def read_stretches(
    history: History, spans: Sequence[Span], counts: Sequence[int], tags: int, width: int = 0
) -> list[Stretch]:
    """The readings of spans that hold `counts` of them, or evenly spread runs if they are many.

    As many rows are kept as a baseline of `tags` tags keeps, or of `width` if that is more.
    """
    stretches = []
    for span, runs in zip(spans, _runs_within(counts, max(tags, width)), strict=True):
        records, place = history.scan(READINGS, *span), 0
        for run in runs:
            wanted, place = islice(records, run.start - place, run.stop - place), run.stop
            keys, values = [], []
            while some := list(islice(wanted, READINGS_AT_ONCE)):
                keys.append(np.array([record.key for record in some]))
                values.append(scores_and_values(some, tags)[1])
            if keys:
                stretches.append(Stretch(np.concatenate(keys), np.concatenate(values)))
    return stretches


def bounded(stretches: Sequence[Stretch], tags: int) -> list[Stretch]:
    """As much of the stretches as a baseline keeps."""
    within = _runs_within([len(keys) for keys, _ in stretches], tags)
    return [
        Stretch(keys[run], values[run])
        for (keys, values), runs in zip(stretches, within, strict=True)
        for run in runs
    ]


def as_tables(stretches: Sequence[Stretch], tags: Sequence[str]) -> list[NamedMatrix]:
    """The stretches' values, without the tags that have none in any of them."""
    present = np.logical_or.reduce([~np.isnan(each.values).all(axis=0) for each in stretches])
    names = tuple(tag for tag, kept in zip(tags, present, strict=True) if kept)
    return [NamedMatrix(names, each.values[:, present]) for each in stretches]


def as_fields(stretches: Sequence[Stretch], tags: Sequence[str]) -> tuple[Json, Arrays]:
    """The stretches as a command or a record holds them."""
    tables = as_tables(stretches, tags)
    breaks = list(accumulate(len(each.keys) for each in stretches[:-1]))
    arrays = {
        "values": np.concatenate([table.values for table in tables]),
        "times": np.concatenate([each.times for each in stretches]),
    }
    return {"tags": list(tables[0].names), "breaks": breaks}, arrays


def _runs_within(counts: Sequence[int], tags: int) -> Iterator[list[slice]]:
    """For each of some stretches of these lengths, the runs of its rows that are kept."""
    runs, first = baseline_runs(sum(counts), max(tags, 1)), 0
    for count in counts:
        cut = (slice(max(run.start - first, 0), min(run.stop - first, count)) for run in runs)
        yield [run for run in cut if run.start < run.stop]
        first += count
