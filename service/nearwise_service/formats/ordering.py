"""Puts rows in time order, and lines of one tag each into rows, in bounded memory."""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from itertools import chain, groupby, islice
from math import nan
from operator import itemgetter
from typing import Any

import numpy as np

from nearwise_service.formats import names
from nearwise_service.formats.convert import Converter
from nearwise_service.formats.layout import Layout
from nearwise_service.formats.survey import Profile
from nearwise_service.formats.table import (
    CHUNK_CELLS,
    Chunks,
    FormatError,
    Limits,
    Notes,
    Table,
    quoted,
)
from nearwise_service.formats.text import Spellings

OPC_GOOD = 192
OPC_UNCERTAIN = 64

_BAD = re.compile(r"bad|false|invalid|no$|error|fail|schlecht", re.IGNORECASE)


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
    while part := list(islice(records, max(1, CHUNK_CELLS // len(columns)))):
        times, rows = zip(*part, strict=True)
        values = np.frombuffer(b"".join(rows)).reshape(len(rows), len(columns))
        yield Table(columns, values, times=np.array(times))


class LongForm:
    """Gathers the lines that share a time, wherever they are in the file."""

    def __init__(
        self, layout: Layout, profiles: dict[str, Profile], limits: Limits, notes: Notes
    ) -> None:
        self._layout, self._profiles, self._limits, self._notes = layout, profiles, limits, notes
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
        while part := part + list(islice(rows, max(1, CHUNK_CELLS // len(self._places)))):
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
        layout = self._layout
        for chunk in chunks:
            table = converter.table(chunk)
            assert layout.tag
            assert table.times is not None
            blank = [""] * len(table)
            for line, time, tag, value, quality, label in zip(
                chunk.lines,
                table.times.tolist(),
                converter.texts(chunk, layout.tag),
                table.values[:, 0].tolist(),
                converter.texts(chunk, layout.quality) if layout.quality else blank,
                table.labels or blank,
                strict=True,
            ):
                if not tag:
                    self._notes.count("no tag", f"Line {line} names no tag, and is left out.")
                # WinCC logs its own starts and stops as tags.
                elif time == time and not tag.startswith("$RT_"):
                    value = nan if quality and self._is_bad(quality, line) else value
                    self._add_tag(tag, line)
                    if value == value:
                        self._places.setdefault(tag, len(self._places))
                    yield time, tag, value, label, line

    def _add_tag(self, tag: str, line: int) -> None:
        if tag not in self._tags:
            self._tags.add(tag)
            self._limits.check(columns=len(self._tags))
            self._spellings.check(tag, line)

    def _is_bad(self, quality: str, line: int) -> bool:
        """Zero is bad as a validity and in OPC DA, but good in OPC UA and in some historians."""
        name = self._layout.quality or ""
        found = self._profiles[name]
        if not (quality.isdecimal() and len(quality) < 20):
            bad = bool(_BAD.match(quality))
        elif names.key(name) in names.VALIDITY:
            bad = int(quality) == 0
        elif OPC_GOOD <= found.high < 256:
            bad = int(quality) < OPC_UNCERTAIN
        else:
            bad = False
            if found.low != found.high:
                self._notes.say(
                    f"The codes in {quoted(name)} are not known, so every value is used."
                )
        if bad:
            self._notes.count(
                "quality",
                f"Line {line}: {quoted(name)} is {quoted(quality)}, so the value is missing.",
            )
        return bad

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
                        "which replaces the first.",
                    )
                values[self._places[tag]] = value
        return time, values, label
