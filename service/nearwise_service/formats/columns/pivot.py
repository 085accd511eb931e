"""Puts rows in time order, and lines of one tag each into rows, in bounded memory."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from itertools import chain, groupby, islice
from math import nan
from operator import itemgetter
from typing import Any

import numpy as np

from nearwise._inputs.messages import quoted
from nearwise_service.formats.columns.convert import Converter
from nearwise_service.formats.columns.roles import Layout
from nearwise_service.formats.columns.text import Spellings
from nearwise_service.formats.limits import Limits
from nearwise_service.formats.table import Chunks, FormatError, Notes, Table, chunk_rows


def _by_time(records: Iterable[tuple[Any, ...]], width: int) -> Iterator[tuple[Any, ...]]:
    """Sort stably by the first item. SQLite's unnamed database spills to a file that it removes."""
    columns = ", ".join(f"c{place}" for place in range(width))
    with closing(sqlite3.connect("", check_same_thread=False)) as database:
        try:
            database.execute(f"CREATE TABLE records ({columns})")
            database.executemany(f"INSERT INTO records VALUES ({', '.join('?' * width)})", records)
            yield from database.execute("SELECT * FROM records ORDER BY c0, rowid")
        except sqlite3.OperationalError as error:
            raise OSError(
                f"Sorting the file needs room in the temporary folder: {error}."
            ) from error


def in_time_order(tables: Iterator[Table]) -> Iterator[Table]:
    """The times and values of timed tables, oldest first."""
    first = next(tables)
    columns = first.names
    records = _by_time(
        (
            (time, row.tobytes())
            for table in chain([first], tables)
            if table.times is not None
            for time, row in zip(table.times.tolist(), table.values, strict=True)
        ),
        width=2,
    )
    while part := list(islice(records, chunk_rows(len(columns)))):
        times, rows = zip(*part, strict=True)
        values = np.frombuffer(b"".join(rows)).reshape(len(rows), len(columns))
        yield Table(columns, values, times=np.array(times))


class LongForm:
    """Gathers the lines that share a time, wherever they are in the file."""

    def __init__(self, layout: Layout, limits: Limits, notes: Notes) -> None:
        self._layout, self._limits, self._notes = layout, limits, notes
        self._places: dict[str, int] = {}
        self._tags: set[str] = set()
        self._spellings = Spellings("tag", notes)

    def tables(self, chunks: Chunks, converter: Converter, timed: bool) -> Iterator[Table]:
        groups = groupby(_by_time(self._records(chunks, converter), width=5), itemgetter(0))
        rows = (self._row(time, records) for time, records in groups)
        part = list(islice(rows, 1))
        if not self._places:
            raise FormatError("No line has a time, a tag and a number.")
        if silent := sorted(self._tags - self._places.keys()):
            self._notes.say(f"Tags left out, as they have no numbers: {quoted(*silent)}.")
        while part := part + list(islice(rows, chunk_rows(len(self._places)))):
            times, values, labels = zip(*part, strict=True)
            table = Table(
                tuple(self._places),
                np.array(values),
                labels=list(labels) if self._layout.label else None,
                times=np.array(times),
                meta=None
                if timed
                else [{"time": datetime.fromtimestamp(t, UTC).isoformat()} for t in times],
            )
            if np.isnan(table.values).mean() > 0.5:
                self._notes.say(
                    "Most values are missing, since the tags do not share their times. "
                    "Export them at a fixed interval."
                )
            yield table
            part = []

    def _records(self, chunks: Chunks, converter: Converter) -> Iterator[tuple[Any, ...]]:
        for chunk in chunks:
            table = converter.table(chunk)
            assert table.times is not None
            for line, time, tag, value, label in zip(
                chunk.lines,
                table.times.tolist(),
                converter.tags(chunk),
                table.values[:, 0].tolist(),
                table.labels or [None] * len(table),
                strict=True,
            ):
                if not tag:
                    self._notes.count("no tag", f"Line {line} names no tag, and is left out.")
                elif time == time:
                    self._add_tag(tag, line)
                    if value == value:
                        self._places.setdefault(tag, len(self._places))
                    yield time, tag, value, label, line

    def _add_tag(self, tag: str, line: int) -> None:
        if tag not in self._tags:
            self._tags.add(tag)
            self._limits.check(columns=len(self._tags))
            self._spellings.check(tag, line)

    def _row(
        self, time: float, records: Iterable[tuple[Any, ...]]
    ) -> tuple[float, list[float], Any]:
        values, label = [nan] * len(self._places), None
        for _, tag, value, its_label, line in records:
            label = its_label or label
            if value is not None:
                earlier = values[self._places[tag]]
                if earlier == earlier and earlier != value:
                    self._notes.count(
                        "conflict",
                        f"Line {line} gives {quoted(tag)} a second value for the same time, "
                        "which replaces the first. If two columns name a tag, set `tag=NAME,NAME`.",
                    )
                values[self._places[tag]] = value
        return time, values, label
