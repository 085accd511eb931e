"""Rearranges rows by time, in bounded memory: sorts them, pivots long form, and resamples."""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain, groupby, islice
from math import isfinite, isinf, nan
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from nearwise.data.messages import quoted
from nearwise_service.formats.columns.convert import Converter
from nearwise_service.formats.columns.roles import Layout
from nearwise_service.formats.columns.text import Spellings
from nearwise_service.formats.limits import FileLimits
from nearwise_service.formats.table import Chunks, Floats, FormatError, Notes, Table, chunk_rows
from nearwise_service.signals.holding import Held, row_time

_MICROSECONDS = {"ms": 1e3, "": 1e6, "s": 1e6, "min": 6e7, "h": 3.6e9, "d": 8.64e10}


class _Row(NamedTuple):
    time: float
    values: Floats
    label: Any
    line: Any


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
    """The rows of timed tables, oldest first."""
    first = next(tables)
    return _tables(_sorted_rows(chain([first], tables)), first.names, first.labels is not None)


def parse_period(text: str) -> int:
    """The microseconds in 30, 10s, 5min, 1h or 1d."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([a-z]*)", text.strip().lower())
    period = round(float(match[1]) * _MICROSECONDS.get(match[2], 0)) if match else 0
    if period < 1000:
        raise FormatError(f"{quoted(text)} is no period. Write it like `resample=10s`, 5min or 1h.")
    return period


def resampled(tables: Iterator[Table], period: int) -> Iterator[Table]:
    """A row at each multiple of `period` microseconds, with each tag's latest value by then.

    No row is made past the end of the file, where the next change is not known.
    """
    first = next(tables)
    rows = _held_rows(_sorted_rows(chain([first], tables)), len(first.names), period)
    return _tables(rows, first.names, first.labels is not None)


def _held_rows(rows: Iterator[_Row], width: int, period: int) -> Iterator[_Row]:
    """In the rows that come in, NaN is no news of a tag, and infinity is a bad value."""
    held = Held[int]()
    last: _Row | None = None
    due = now = 0

    def row_at(time: int, like: _Row) -> _Row:
        values = list(map(held.at(time).get, range(width)))
        return like._replace(time=time / 1e6, values=np.array(values, float))

    for time, group in groupby(rows, itemgetter(0)):
        now = round(time * 1e6)
        if last is None:
            due = row_time(now, period)
        while last and due < now:
            yield row_at(due, last)
            due += period
        lines = list(group)
        news = [pair for row in lines for pair in enumerate(row.values.tolist())]
        for place, value in news:
            if isfinite(value):
                held.add(place, now, value)
        for place, value in news:
            if isinf(value):
                held.add(place, now, None)
        last = lines[0]
    if last and due == now:
        yield row_at(due, last)


def _sorted_rows(tables: Iterable[Table]) -> Iterator[_Row]:
    records = (
        (time, values.tobytes(), label, line)
        for table in tables
        for time, values, label, line in _rows(table)
    )
    for time, values, label, line in _by_time(records, width=4):
        yield _Row(time, np.frombuffer(values), label, line)


def _rows(table: Table) -> Iterator[_Row]:
    assert table.times is not None
    labels, lines = (items or [None] * len(table) for items in (table.labels, table.lines))
    return map(_Row, table.times.tolist(), table.values, labels, lines)


def _tables(rows: Iterator[_Row], names: tuple[str, ...], labelled: bool) -> Iterator[Table]:
    while part := list(islice(rows, chunk_rows(len(names)))):
        times, values, labels, lines = zip(*part, strict=True)
        kept = list(labels) if labelled else None
        yield Table(names, np.array(values), kept, times=np.array(times), lines=lines)


class LongForm:
    """Gathers the lines that share a time, wherever they are in the file."""

    def __init__(self, layout: Layout, limits: FileLimits, notes: Notes) -> None:
        self._layout = layout
        self._limits = limits
        self._notes = notes
        self._places: dict[str, int] = {}
        self._tags: set[str] = set()
        self._spellings = Spellings("tag", notes)

    def tables(self, chunks: Chunks, converter: Converter, timed: bool) -> Iterator[Table]:
        groups = groupby(_by_time(self._records(chunks, converter), width=5), itemgetter(0))
        rows = (self._row(time, list(records)) for time, records in groups)
        first = list(islice(rows, 1))  # Sorting has now gone through the file, and met every tag.
        if not self._places:
            raise FormatError("No line has a time, a tag and a number.")
        if silent := sorted(self._tags - self._places.keys()):
            self._notes.say(f"Tags left out, as they have no numbers: {quoted(*silent)}.")
        for table in _tables(chain(first, rows), tuple(self._places), bool(self._layout.label)):
            moments = (datetime.fromtimestamp(row.time, UTC) for row in _rows(table))
            meta = None if timed else [{"time": moment.isoformat()} for moment in moments]
            yield replace(table, meta=meta)

    def _records(self, chunks: Chunks, converter: Converter) -> Iterator[tuple[Any, ...]]:
        for chunk in chunks:
            table = converter.table(chunk)
            # With several columns of values, a tag is named like pump1.flow.
            endings = [f".{name}" for name in table.names] if len(table.names) > 1 else [""]
            for series, row in zip(converter.tags(chunk), _rows(table), strict=True):
                if not series:
                    self._notes.count("no tag", f"Line {row.line} names no tag, and is left out.")
                elif row.time == row.time:
                    for ending, value in zip(endings, row.values.tolist(), strict=True):
                        self._add_tag(tag := series + ending, value, row.line)
                        yield row.time, tag, value, row.label, row.line

    def _add_tag(self, tag: str, value: float, line: int) -> None:
        if tag not in self._tags:
            self._tags.add(tag)
            self._limits.check(columns=len(self._tags))
            self._spellings.check(tag, line)
        if isfinite(value):
            self._places.setdefault(tag, len(self._places))

    def _row(self, time: float, records: list[tuple[Any, ...]]) -> _Row:
        """As in a monitor, a tag's first value for a time stands."""
        values = [nan] * len(self._places)
        label = None
        for _, tag, value, its_label, line in records:
            label = its_label if label is None else label
            if value is None or (place := self._places.get(tag)) is None:
                continue
            if not isfinite(values[place]):
                values[place] = value
            elif values[place] != value:
                self._notes.count(
                    "conflict",
                    f"Line {line} gives {quoted(tag)} a second value for the same time, and the "
                    "first stands. If two columns name a tag, set `tag=NAME,NAME`.",
                )
        return _Row(time, np.array(values), label, records[0][-1])
