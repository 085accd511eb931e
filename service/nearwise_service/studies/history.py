"""A table as a plant's history: one row a time, oldest first."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearwise._inputs.features import NamedMatrix
from nearwise._inputs.messages import quoted
from nearwise_service.formats import Table
from nearwise_service.formats.table import Floats
from nearwise_service.formats.times.dates import parse_stamp


@dataclass(frozen=True)
class History:
    """Without dates, `times` count from row 1 in steps of `period`, or of 1 if that is unknown."""

    tags: tuple[str, ...]
    values: Floats
    times: Floats
    labels: NDArray[Any] | None
    zone: tzinfo | None
    period: float | None
    warnings: list[str]

    @classmethod
    def of(cls, table: Table, zone: tzinfo | None, period: float | None) -> "History":
        labels = np.array(table.labels, dtype=object) if table.labels else None
        if table.times is None:
            times = np.arange(1.0, len(table) + 1) * (period or 1)
            return cls(table.names, table.values, times, labels, None, period, table.warnings)
        times, rows = np.unique(table.times, return_index=True)
        warnings = list(table.warnings)
        if repeats := len(table) - len(rows):
            warnings.append(f"Rows left out, as they repeat an earlier row's time: {repeats:,}.")
        period = float(np.median(np.diff(times))) if len(times) > 1 else None
        labels = None if labels is None else labels[rows]
        return cls(table.names, table.values[rows], times, labels, zone or UTC, period, warnings)

    def block(self, rows: NDArray[np.intp]) -> NamedMatrix:
        return NamedMatrix(self.tags, self.values[rows])

    def row(self, instant: float) -> int:
        return int(np.searchsorted(self.times, instant))

    def when(self, row: int) -> str | int:
        """A row's time in ISO 8601, or its number if the file has no times."""
        if not self.zone:
            return int(row) + 1
        return datetime.fromtimestamp(self.times[row], self.zone).isoformat().replace("+00:00", "Z")

    def stretch(self, text: str) -> NDArray[np.intp]:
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
