"""Gather tags' values into rows. Times are whole microseconds since 1970."""

import math
import time as clock
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nearwise.data.bounds import LARGEST
from nearwise_service.bridges.daemon import Counts

SECOND = 1_000_000
FAR_AHEAD = 600 * SECOND
MOST_OPEN_ROWS = 64
MOST_HELD_TAGS = 10_000

Values = dict[str, float | None]


class Row(NamedTuple):
    """A reading for the service. `serial` numbers the earliest message that has a part in it."""

    time: int
    values: Values
    serial: int = 0


@dataclass
class OpenRow:
    serial: int
    values: dict[str, tuple[int, float | None]] = field(default_factory=dict)
    idle: float = 0


def now() -> int:
    return clock.time_ns() // 1000


def measured(value: float) -> float | None:
    """A number as the service takes it: NaN, infinity and the like are missing values."""
    return float(value) if abs(value) <= LARGEST else None


class Assembler:
    """Puts values into open rows, and closes the rows in time order.

    Without a `period`, every value is kept. Values with the same time share a row; those without
    one share a row until a tag comes again.

    With a `period`, rows lie on a grid. Each has every tag's newest value at its time, if that is
    at most `hold` seconds old.

    Either way, a row closes once nothing has joined it for `wait` seconds.
    """

    def __init__(
        self, counts: Counts, period: float | None = None, hold: float = math.inf, wait: float = 0
    ) -> None:
        self.period = round(period * SECOND) if period else None
        self._counts, self._hold, self._wait = counts, hold * SECOND, wait
        self._open: dict[int, OpenRow] = {}
        self._held: dict[str, tuple[int, float | None]] = {}
        self._stamp = 0  # The latest time given to values that had none.
        self._touched = 0  # The time of the row that a value joined last.

    @property
    def serials(self) -> list[int]:
        return [row.serial for row in self._open.values()]

    def stamp(self, arrival: int) -> int:
        """A time of arrival that no earlier row has, even if the clock steps back a little."""
        self._stamp = self._stamp + 1 if 0 <= self._stamp - arrival < FAR_AHEAD else arrival
        return self._stamp

    def _row_time(self, time: int) -> int:
        """The time of the row that a value belongs to."""
        return -(-time // self.period) * self.period if self.period else time

    def add(self, values: Values, time: int | None, arrival: int, serial: int = 0) -> list[Row]:
        """Take values in, and return the rows that this closes."""
        closed = []
        if time is not None and not (values := self._unheld(values, time)):
            return []
        if time is None:
            scan = None if self.period else self._open.get(self._stamp)
            if scan and scan.values.keys() & values.keys():
                closed, scan = self.close(self._stamp), None
            time = self._stamp if scan else self.stamp(arrival)
        elif time > arrival + FAR_AHEAD:
            # The service judges it alone: a wrong clock must not close the others' rows.
            return [Row(time, values, serial)]
        self._touched = self._row_time(time)
        row = self._open.setdefault(self._touched, OpenRow(serial))
        for tag, value in values.items():
            self._put(row, tag, time, value)
        if len(self._open) > MOST_OPEN_ROWS:
            closed += self.close(min(self._open))
        return closed

    def seed(self, values: Values, earliest: int, arrival: int) -> None:
        """Hold values that were sent at some time from `earliest` on. They make no row.

        A value that is known already keeps its age, since it may be the very same message.
        """
        earliest = max([earliest, *(time + 1 for time in self._open if time < arrival)])
        for tag, value in values.items() if self.period else ():
            time, last = self._newest(tag) or (earliest, math.nan)
            if value != last:
                self._keep(tag, max(earliest, time + 1), value)

    def forget(self, tags: Collection[str] | None = None) -> list[str]:
        """Stop holding for ever the values of these tags, or of all. Returns those it dropped.

        For values that may have changed unseen. With a finite `hold`, their age ends them anyway.
        """
        if not self.period or math.isfinite(self._hold):
            return []
        if tags is None:
            tags = set(self._held).union(*(row.values for row in self._open.values()))
        dropped = []
        for tag in sorted(tags):
            time, value = self._newest(tag) or (0, None)
            if value is not None:
                self._keep(tag, time, None)
                dropped.append(tag)
        return dropped

    def expire(self, seconds: float) -> list[Row]:
        """Let `seconds` pass in which values could have come, and return the rows that close."""
        for row in self._open.values():
            row.idle += seconds
        due = [time for time, row in self._open.items() if row.idle >= self._timeout(time)]
        if others := [time for time in due if time != self._touched]:
            # The rest of the last row may be held up behind the others' acknowledgements.
            due = others
            if self._touched in self._open:
                self._open[self._touched].idle = 0
        return self.close(max(due)) if due else []

    def close(self, through: int) -> list[Row]:
        """Close the rows up to a time."""
        return [self._finish(time) for time in sorted(self._open) if time <= through]

    def dump(self) -> dict[str, Any]:
        rows = [(time, row.serial, row.values) for time, row in self._open.items()]
        return {"open": rows, "held": self._held, "stamp": self._stamp, "touched": self._touched}

    def restore(self, state: dict[str, Any]) -> None:
        self._open = {time: OpenRow(serial, values) for time, serial, values in state["open"]}
        self._held = state["held"] if self.period else {}
        self._stamp, self._touched = state["stamp"], state["touched"]

    def _newest(self, tag: str) -> tuple[int, float | None] | None:
        places = [self._held, *(row.values for row in self._open.values())]
        known = (place[tag] for place in places if tag in place)
        return max(known, key=lambda timed: timed[0], default=None)

    def _unheld(self, values: Values, time: int) -> Values:
        """Drop what is held for this time: some gateways repeat values with their old times."""
        known = {tag for tag in values if tag in self._held and self._held[tag][0] == time}
        for tag in known:
            if self._held[tag][1] is None:  # It was forgotten, and its sender confirms it.
                self._keep(tag, time, values[tag])
        return {tag: value for tag, value in values.items() if tag not in known}

    def _put(self, row: OpenRow, tag: str, time: int, value: float | None) -> None:
        known = row.values.get(tag)
        if known is None or time > known[0]:
            row.values[tag], row.idle = (time, value), 0
            self._counts["superseded"] += known is not None
        elif time < known[0]:
            self._counts["superseded"] += 1
        elif value != known[1]:
            message = f"Two values of {tag!r} have the same time. The first is kept."
            self._counts.warn("conflicts", message)

    def _timeout(self, time: int) -> float:
        """The newest row also waits out the rest of its period, by its own values' clock."""
        if not self.period or time != max(self._open):
            return self._wait
        newest = max((when for when, _ in self._open[time].values.values()), default=time)
        return self._wait + (time - newest) / SECOND

    def _finish(self, time: int) -> Row:
        row = self._open.pop(time)
        values = {tag: value for tag, (_, value) in row.values.items()}
        if not self.period:
            return Row(time, values, row.serial)
        held = {
            tag: value
            for tag, (when, value) in self._held.items()
            if 0 <= time - when <= self._hold
        }
        for tag, (when, value) in row.values.items():
            if tag not in self._held or when > self._held[tag][0]:
                self._keep(tag, when, value)
        return Row(time, held | values, row.serial)

    def _keep(self, tag: str, time: int, value: float | None) -> None:
        self._held.pop(tag, None)
        self._held[tag] = time, value
        if len(self._held) > MOST_HELD_TAGS:
            del self._held[next(iter(self._held))]
