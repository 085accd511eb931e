"""One small table, and helpers that save and read it."""

import csv
import io
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from nearwise_service.formats import FileLimits, FormatError, ReadOptions, open_table

NAMES = ("speed", "Füllstand", "load")
VALUES = [
    [1480.5, 0.25, 12.0],
    [1479.25, 0.5, -3.5],
    [990.0, 0.75, 11.5],
    [1502.75, 1.25, 0.0],
    [1234567.5, 2.0, 14.25],
]
LABELS = ["good", "good", "Lager heiß", "Lager heiß", "stalled"]
MOMENTS = [datetime(2025, 11, 17, 11, 58, tzinfo=UTC) + timedelta(minutes=n) for n in range(5)]
TIMES = [moment.timestamp() for moment in MOMENTS]
HEADER = ["time", *NAMES, "label"]


def rows(time="%Y-%m-%d %H:%M:%S", number=str):
    return [
        [moment.strftime(time), *map(number, values), label]
        for moment, values, label in zip(MOMENTS, VALUES, LABELS, strict=True)
    ]


def saved(table, separator=",", end="\n", **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=end, **dialect).writerows(table)
    return text.getvalue()


CLEAN = saved([HEADER, *rows()])


def read(content, timed=False, limits=None, known=None, **options):
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    settings = {
        "timed": timed,
        "limits": limits or FileLimits(),
        "known": ReadOptions(**known or {}),
    }
    with open_table(stream, ReadOptions(**options), **settings) as reader:
        return reader.read()


def assert_clean(content, **options):
    """The file gives the sample's rows, for a model and for a monitor."""
    for timed in (False, True):
        table = read(content, timed, **options)
        assert table.names == NAMES
        np.testing.assert_array_equal(table.values, VALUES)
        assert table.labels == LABELS
        assert table.times.tolist() == TIMES
    return table


def refusal(content, timed=False, **options):
    with pytest.raises(FormatError) as caught:
        read(content, timed, **options)
    return str(caught.value)


def warned(table, *parts):
    return any(all(part in warning for part in parts) for warning in table.warnings)
