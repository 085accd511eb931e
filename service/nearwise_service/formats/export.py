"""A model's rows as CSV or JSON Lines, written so that they read back exactly.

In CSV the columns are id, label, the features and meta. A heading that ends in " (category)" or
" (number)" says what its column holds, where that is not the usual: numbers for a feature, and
classes for the label.
"""

import codecs
import csv
import io
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import IO, Any

import numpy as np

from nearwise.data.bounds import LARGEST
from nearwise_service.file_options import ReadOptions
from nearwise_service.formats.columns import names
from nearwise_service.formats.columns.roles import Layout
from nearwise_service.formats.columns.text import guard, unguard
from nearwise_service.formats.limits import FileLimits
from nearwise_service.formats.sources.decoding import text_lines
from nearwise_service.formats.table import Table, TooLargeError, chunk_rows

_NUMBER_LABEL = "label (number)"
_CSV_START = codecs.BOM_UTF8 + b"id,label"
_JSON_START = b'{"id": "'
# A sign starts a formula unless a mere number, or nothing, follows it.
_FORMULA = re.compile(
    r"\s*+(?:[=@\uff1d\uff0b\uff0d\uff20]|[+-](?![\d., ]*+(?:[eE][+-]?\d+)?%?\Z))"
)
_HEADING = re.compile(r"(.*?)(?: \((category|number)\))?", re.DOTALL)


def csv_as_written(rows: Iterable[Iterable[object]]) -> str:
    """Lines of CSV in which only a cell that a spreadsheet would run differs from its text."""
    return csv_text(rows, lambda text: f"'{text}" if _FORMULA.match(text) else text)


def csv_text(rows: Iterable[Iterable[object]], protect: Callable[[str], str] = guard) -> str:
    """Lines of CSV in which, by default, every text stays text in a spreadsheet."""
    lines = io.StringIO()
    cells = ([protect(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(lines).writerows(cells)
    return lines.getvalue()


def csv_lines(
    rows: Iterable[dict[str, Any]], features: list[str], categories: Collection[str], target: str
) -> Iterator[str]:
    """Rows as the service lists them, after the byte-order mark by which Excel knows UTF-8."""
    headings = [
        f"{name} (category)" if name in categories else name + " (number)" * bool(_parts(name)[1])
        for name in features
    ]
    yield "\ufeff" + csv_text([["id", _label_heading(target), *headings, "meta"]])
    for row in rows:
        if not row["features"].keys() <= set(features):
            raise ValueError("The model gained a feature during the export. Run it again.")
        meta = None if row["meta"] is None else json.dumps(row["meta"], ensure_ascii=False)
        yield csv_text([[row["id"], row["label"], *map(row["features"].get, features), meta]])


def json_lines(rows: Iterable[dict[str, Any]], target: str) -> Iterator[str]:
    """Rows as the service lists them."""
    keys = {"id": "id", _label_heading(target): "label", "features": "features", "meta": "meta"}
    for row in rows:
        yield json.dumps({key: row[name] for key, name in keys.items()}, ensure_ascii=False) + "\n"


def _label_heading(target: str) -> str:
    return _NUMBER_LABEL if target == "number" else "label"


def _parts(heading: str) -> tuple[str, str | None]:
    match = _HEADING.fullmatch(heading)
    assert match
    return match[1], match[2]


class Export:
    """A file of which every line has the form of an export. Any other raises a ValueError."""

    def __init__(self, stream: IO[bytes], options: ReadOptions, limits: FileLimits) -> None:
        self._stream = stream
        self._numbers = options.target == "number"
        self.lines = 0
        kinds: dict[str, set[type]] = {}
        for _, id, label, features, _ in self._rows():
            for name, value in features.items():
                kinds.setdefault(name, set()).update(() if value is None else [type(value)])
                if isinstance(value, float | int) and not abs(value) <= LARGEST:
                    raise ValueError(value)
            if type(id) is not str or not (self._numbers or isinstance(label, str | None)):
                raise ValueError(id, label)
            self.lines += 1
            limits.check(rows=self.lines, columns=len(kinds))
        if not kinds or not all(kind == {str} or kind <= {float, int} for kind in kinds.values()):
            raise ValueError(kinds)
        self.columns = list(dict.fromkeys(["id", "label", *kinds, "meta"]))
        ignored = names.listed("ignore", options, kinds)
        kept = [name for name in kinds if name not in ignored]
        self.layout = Layout(
            "label",
            "." if self._numbers else None,
            "id",
            numbers={name: "." for name in kept if kinds[name] != {str}},
            categories=[name for name in kept if kinds[name] == {str}],
            meta=["meta"],
        )

    @classmethod
    def of(
        cls, stream: IO[bytes], options: ReadOptions, known: ReadOptions, limits: FileLimits
    ) -> "Export | None":
        """None if the file is no export, or if the options ask for another reading of it."""
        stream.seek(0)
        usual = {"label": "label", "id": "id", "categorical": ["auto"]}
        given = [key for key, it in vars(options).items() if it not in (None, [], usual.get(key))]
        is_marked = stream.read(16).startswith((_CSV_START, _JSON_START))
        if not (is_marked and {"ignore", "target"}.issuperset(given)):
            return None
        try:
            return cls(stream, replace(options, target=options.target or known.target), limits)
        except TooLargeError:
            raise
        except (ValueError, TypeError, OverflowError, RecursionError, csv.Error):
            return None

    def tables(self) -> Iterator[Table]:
        rows = self._rows()
        numbers = tuple(self.layout.numbers)
        while part := list(islice(rows, chunk_rows(len(self.columns)))):
            lines, ids, labels, features, meta = map(list, zip(*part, strict=True))
            values = np.array([list(map(row.get, numbers)) for row in features], float)
            levels = {name: [row.get(name) for row in features] for name in self.layout.categories}
            yield Table(numbers, values, labels, ids, None, meta, lines, levels)

    def _rows(self) -> Iterator[tuple[Any, ...]]:
        """Each row's line, id, label, features and meta."""
        self._stream.seek(0)
        is_json = self._stream.read(1) == b"{"
        lines = text_lines(self._stream, "utf-8", newline="")
        for line, row in enumerate(map(json.loads, lines), 1) if is_json else _csv_rows(lines):
            heading = _NUMBER_LABEL if _NUMBER_LABEL in row else "label"
            if list(row) != ["id", heading, "features", "meta"]:
                raise ValueError(row)
            id, label, features, meta = row.values()
            self._numbers |= heading == _NUMBER_LABEL
            label = float(label) if self._numbers and label is not None else label
            yield line, id, label, dict(features), meta


def _csv_rows(lines: Iterator[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    reader = csv.reader(lines)
    _, label_heading, *headings, last = next(reader)
    columns = [_parts(unguard(heading)) for heading in headings]
    if len(dict(columns)) < len(columns):
        raise ValueError(headings)
    for row in reader:
        id, label, *cells, meta = (unguard(cell) or None for cell in row)
        features = {
            name: cell and (cell if kind == "category" else float(cell))
            for (name, kind), cell in zip(columns, cells, strict=True)
        }
        meta = meta and json.loads(meta)
        yield reader.line_num, {"id": id, label_heading: label, "features": features, last: meta}
