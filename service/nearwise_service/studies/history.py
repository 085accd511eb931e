"""A table as a plant's history: one row a time, oldest first."""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearwise.data.features import NamedMatrix
from nearwise.data.messages import quoted
from nearwise_service.formats import Table
from nearwise_service.formats.table import Floats
from nearwise_service.formats.times.dates import parse_stamp

Rows: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]


class LabelledFault(NamedTuple):
    """Consecutive rows that are labelled with one fault."""

    label: str
    rows: Rows


def runs(mask: Mask) -> list[Rows]:
    """Each unbroken run of true entries."""
    rows = np.flatnonzero(mask)
    return np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1) if len(rows) else []


@dataclass(frozen=True)
class FileHistory:
    """Without dates, `times` count from row 1 in steps of `period`, or of 1 if that is unknown."""

    tags: tuple[str, ...]
    values: Floats
    times: Floats
    labels: NDArray[Any] | None
    zone: tzinfo | None
    period: float | None
    warnings: list[str]

    @classmethod
    def of(cls, table: Table, zone: tzinfo | None, period: float | None) -> "FileHistory":
        labels = np.array(table.labels, dtype=object) if table.labels else None
        if table.times is None:
            times = np.arange(1.0, len(table) + 1) * (period or 1)
            return cls(table.names, table.values, times, labels, None, period, table.warnings)
        times, rows, places = np.unique(table.times, return_index=True, return_inverse=True)
        values = table.values[rows]
        warnings = list(table.warnings)
        if len(repeats := np.setdiff1d(np.arange(len(table)), rows)):
            warnings.append(
                f"Rows that repeat an earlier row's time: {len(repeats):,}. "
                "A tag's first value for a time stands."
            )
        for row in repeats:
            first = values[places[row]]
            np.copyto(first, table.values[row], where=np.isnan(first))
        period = float(np.median(np.diff(times))) if len(times) > 1 else None
        labels = None if labels is None else labels[rows]
        return cls(table.names, values, times, labels, zone or UTC, period, warnings)

    def matrix(self, rows: Rows) -> NamedMatrix:
        return NamedMatrix(self.tags, self.values[rows])

    def known_states(self, normal: Mask) -> tuple[Mask, Mask]:
        """Rows known to be sound, and faulty. The `normal` rows show which label is which."""
        nothing = np.zeros(len(normal), bool)
        if self.labels is None or not any(self.labels):
            return nothing, nothing
        # If the normal stretch has no labels, then the file labels only its faults.
        ((usual, _),) = Counter(self.labels[normal]).most_common(1)
        sound = np.array([label == usual for label in self.labels])
        return sound, ~sound & self.labels.astype(bool)

    def episodes(self, faulty: Mask) -> list[LabelledFault]:
        if self.labels is None:
            return []
        return [
            LabelledFault(str(label), np.array(list(rows)))
            for stretch in runs(faulty)
            for label, rows in groupby(stretch.tolist(), self.labels.__getitem__)
        ]

    def row(self, instant: float) -> int:
        return int(np.searchsorted(self.times, instant))

    def when(self, row: int) -> str | int:
        """A row's time in ISO 8601, or its number if the file has no times."""
        if not self.zone:
            return int(row) + 1
        return datetime.fromtimestamp(self.times[row], self.zone).isoformat().replace("+00:00", "Z")

    def when_at(self, instant: float) -> str | int:
        """As `when`, for the row of one of the `times`."""
        return self.when(self.row(instant))

    def stretch(self, text: str) -> Rows:
        """The rows of FROM..TO, ends included. An end is a time, a row number, or left out."""
        first, dots, last = (part.strip() for part in text.partition(".."))
        if not dots:
            raise ValueError(
                f"Write the stretch {quoted(text)} as FROM..TO, "
                "like 2026-03-01..2026-03-07 or 1..500."
            )
        start = self._place(first, end=False) if first else 0
        stop = self._place(last, end=True) if last else len(self.times)
        if start >= stop:
            raise ValueError(
                f"No row lies in {quoted(text)}: the file has {len(self.times):,} rows, "
                f"from {self.when(0)} to {self.when(len(self.times) - 1)}."
            )
        return np.arange(start, stop)

    def _place(self, text: str, *, end: bool) -> int:
        if re.fullmatch(r"\d{1,7}", text):
            return min(max(int(text) - (not end), 0), len(self.times))
        if not self.zone:
            raise ValueError(f"The file has no times, so {quoted(text)} must be a row number.")
        stamp = parse_stamp(text)
        moments = {moment for moment in stamp[:2] if moment} if stamp and not stamp.zone else set()
        if len(moments) != 1:
            raise ValueError(f"Write {quoted(text)} like 2026-03-25 or 2026-03-25T08:00.")
        moment = moments.pop()
        if end and ":" not in text and moment.time() == time.min:
            moment += timedelta(days=1, microseconds=-1)
        instant = moment.replace(tzinfo=moment.tzinfo or self.zone).timestamp()
        return int(np.searchsorted(self.times, instant, "right" if end else "left"))
