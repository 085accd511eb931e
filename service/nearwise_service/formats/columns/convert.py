"""The second pass: chunks of cells become tables."""

import re
from contextlib import suppress
from math import inf, isfinite, nan
from typing import Any

import numpy as np
import orjson

from nearwise.data.bounds import LARGEST
from nearwise.data.messages import quoted
from nearwise_service.file_options import ReadOptions
from nearwise_service.formats.columns.numbers import BOOLEANS, parse_number, plain_numbers
from nearwise_service.formats.columns.quality import Ratings
from nearwise_service.formats.columns.roles import Layout
from nearwise_service.formats.columns.survey import Profile
from nearwise_service.formats.columns.text import ERROR_VALUE, Spellings, as_text, unguard
from nearwise_service.formats.table import Chunk, Floats, FormatError, Notes, Table
from nearwise_service.formats.times.zones import WallClock

_WHOLE = re.compile(r"(-?\d+)[.,]0")
_PLAIN = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
_LIKE_MISSING = {"na", "n/a", "nan", "null", "<na>", "?", "-"}


class Converter:
    """Converts the chunks of one file, in order.

    If the rows are `timed`, or in long form, it refuses a time that it cannot read.
    """

    def __init__(
        self,
        layout: Layout,
        profiles: dict[str, Profile],
        options: ReadOptions,
        notes: Notes,
        timed: bool,
    ) -> None:
        self._layout = layout
        self._profiles = profiles
        self._notes = notes
        self._strict = timed or bool(layout.tag)
        self._good = options.good_quality
        self._missing = {as_text(code) for code in options.missing or ()}
        self._missing_numbers = {code: n for code in self._missing if (n := parse_number(code))}
        # Where values are held, infinity marks the end of one, and NaN only that there is no news.
        self._bad = inf if options.resample else nan
        self._clock = WallClock(layout.time.zone if layout.time else None, notes)
        self._spellings = Spellings("label", notes)

    def table(self, chunk: Chunk) -> Table:
        layout = self._layout
        values = np.empty((len(chunk.lines), len(layout.numbers)))
        for place, (name, mark) in enumerate(layout.numbers.items()):
            values[:, place] = self._numbers(chunk, name, mark)
        places = {name: place for place, name in enumerate(layout.numbers)}
        for name, rated in layout.quality.items():
            columns = [places[value] for value in rated if value in places]
            values[np.ix_(self._badly_rated(chunk, name), columns)] = self._bad
        if layout.tag:
            values[np.isnan(values)] = self._bad
        meta = {name: self._meta_cells(chunk, name) for name in layout.meta}
        empty = np.flatnonzero(np.isnan(values).all(axis=1))
        if len(empty) and not (layout.tag or layout.categories):
            message = f"Line {chunk.lines[empty[0]]} has no numbers."
            self._notes.count("no numbers", message, len(empty))
        times = None
        if layout.time:
            times, written = self._times(chunk)
            if not self._strict:
                name = "time" if len(layout.time_columns) > 1 else layout.time_columns[0]
                meta = {name: written} | meta
        return Table(
            names=tuple(layout.numbers),
            values=values,
            labels=self._labels(chunk, layout.label) if layout.label else None,
            ids=self._ids(chunk, layout.id) if layout.id else None,
            times=times,
            meta=[_meta(meta, row) for row in range(len(values))] if meta else None,
            lines=chunk.lines,
            categories={name: self._levels(chunk, name) for name in layout.categories},
        )

    def tags(self, chunk: Chunk) -> list[str]:
        """The tag of each line in long form. Several columns give a name like pump1.flow."""
        parts = [texts_of(chunk, name) for name in self._layout.tag]
        return [".".join(filter(None, names)) for names in zip(*parts, strict=True)]

    def _badly_rated(self, chunk: Chunk, name: str) -> list[int]:
        texts = texts_of(chunk, name)
        bad = set(filter(Ratings(name, self._profiles[name], self._good).is_bad, set(texts)))
        rows = [row for row, text in enumerate(texts) if text in bad]
        if rows:
            self._notes.count(
                "quality",
                f"Line {chunk.lines[rows[0]]}: {quoted(name)} is {quoted(texts[rows[0]])}, "
                "so the value is missing.",
                len(rows),
            )
        return rows

    def _numbers(self, chunk: Chunk, name: str, mark: str) -> Floats:
        cells = chunk.cells(name)
        values, rest = plain_numbers(cells, mark)
        units = ("", self._profiles[name].unit)
        words = BOOLEANS if name in self._layout.booleans else {}
        for place in rest:
            text = as_text(cells[place])
            number = parse_number(text)
            value = words.get(text.lower(), nan)
            if number and number.unit in units:
                value = number.comma if mark == "," else number.point
            if abs(value) <= LARGEST and text not in self._missing:
                values[place] = value
            elif text:
                values[place] = nan if text.casefold() in _LIKE_MISSING else self._bad
                if text not in self._missing:
                    self._notes.count(
                        ("text", name),
                        f"Line {chunk.lines[place]}, column {quoted(name)}: {quoted(text)} is not "
                        "a usable number, and counts as missing.",
                    )
        for code, number in self._missing_numbers.items():
            # A code is written as the file writes numbers, or else with a point.
            as_filed = number.comma if mark == "," else number.point
            codes = [as_filed, number.point] if "." in code else [as_filed]
            if getattr(cells, "dtype", None) == np.float32:
                codes = [float(np.float32(as_filed))]
            values[np.isin(values, codes)] = self._bad
        return values

    def _times(self, chunk: Chunk) -> tuple[Floats, list[str]]:
        """Instants, NaN where a row has none, and the times as written, in ISO 8601."""
        time = self._layout.time
        assert time
        texts = time.texts(chunk)
        series = self.tags(chunk) if self._layout.tag else [""] * len(texts)
        instants = np.full(len(texts), nan)
        for row, (text, line) in enumerate(zip(texts, chunk.lines, strict=True)):
            # WinCC logs its own starts, stops and count of lines as tags.
            if series[row].startswith("$RT_"):
                continue
            if not text:
                if self._strict:
                    self._notes.count("no time", f"Line {line} has no time, and is left out.")
                continue
            try:
                moment, abbreviation = time.parse(text, line)
                instants[row] = self._clock.instant(moment, line, abbreviation, series[row])
            except FormatError as error:
                if self._strict:
                    raise
                self._notes.count("bad time", f"A time is kept as it is written. {error}")
            else:
                if not (self._strict or abbreviation):
                    texts[row] = moment.isoformat()
        return instants, texts

    def _ids(self, chunk: Chunk, name: str) -> list[str | None]:
        texts = texts_of(chunk, name)
        seen: set[str] = set()
        for text, line in zip(texts, chunk.lines, strict=True):
            if text and text in seen and not self._strict:
                self._notes.count(
                    "id",
                    f"Line {line} repeats the id {quoted(text)}, and a model keeps one row an id. "
                    f"If the column does not identify rows, set `ignore={name[:60]}`.",
                )
            seen.add(text)
        return [text or None for text in texts]

    def _meta_cells(self, chunk: Chunk, name: str) -> list[Any]:
        """A column of plain numbers stays one, so that a filter can compare them."""
        texts = texts_of(chunk, name)
        found = self._profiles[name]
        if found.numbers < found.filled or found.marks == {","}:
            return texts
        return [orjson.loads(text) if _PLAIN.fullmatch(text) else text for text in texts]

    def _levels(self, chunk: Chunk, name: str) -> list[str | None]:
        texts = texts_of(chunk, name)
        blank = {"", *self._missing, *filter(ERROR_VALUE.fullmatch, set(texts))}
        return [None if text in blank else self._without_zero(text, name) for text in texts]

    def _without_zero(self, text: str, name: str) -> str:
        """A data frame writes a column of whole numbers as 1.0 once any of them is missing."""
        found = self._profiles[name]
        whole = found.whole and not found.texts and _WHOLE.fullmatch(text)
        return whole[1] if whole else text

    def _labels(self, chunk: Chunk, name: str) -> list[Any]:
        if mark := self._layout.target_mark:
            numbers = self._numbers(chunk, name, mark).tolist()
            return [number if isfinite(number) else None for number in numbers]
        texts = texts_of(chunk, name)
        labels: dict[str, str | None] = {}
        for text, line in zip(texts, chunk.lines, strict=True):
            if text not in labels:
                labels[text] = self._label(self._without_zero(text, name), line)
        return [labels[text] for text in texts]

    def _label(self, text: str, line: int) -> str | None:
        if not text or (text in self._missing and text not in self._missing_numbers):
            return None
        if ERROR_VALUE.fullmatch(text):
            self._notes.count("error label", f"Line {line} has no label, but {quoted(text)}.")
            return None
        if text.casefold() in _LIKE_MISSING:
            self._notes.say(
                f"{quoted(text)} counts as a label. If it is none, set `missing={text}`."
            )
        self._spellings.check(text, line)
        return text


def texts_of(chunk: Chunk, name: str) -> list[str]:
    column = chunk.cells(name)
    cells = column.tolist() if isinstance(column, np.ndarray) else column
    texts = {cell: unguard(as_text(cell)) for cell in set(cells)}
    return [texts[cell] for cell in cells]


def _meta(columns: dict[str, list[Any]], row: int) -> dict[str, Any] | None:
    """A column named meta may hold a JSON object, as the service's own rows and exports do."""
    meta: dict[str, Any] = {name: texts[row] for name, texts in columns.items() if texts[row] != ""}
    if str(meta.get("meta")).startswith("{"):
        with suppress(orjson.JSONDecodeError):
            inner = orjson.loads(meta["meta"])
            del meta["meta"]
            meta = inner | meta
    return meta or None
