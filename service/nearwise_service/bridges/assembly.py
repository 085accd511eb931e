"""Gather tags' values into rows. Times are whole microseconds since 1970."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from nearwise.data.messages import quoted
from nearwise_service.bridges.daemon import Totals
from nearwise_service.bridges.paces import Paces
from nearwise_service.bridges.values import MOST_TAGS, SECOND, BridgeRow, Values
from nearwise_service.signals.holding import Held, row_time

FAR_AHEAD = 600 * SECOND
MOST_OPEN_TIMES = 50_000  # Telegraf keeps 10,000 metrics through an outage.
BACKLOG_TIMES = 64  # More open times than this are a backlog.
FIRST_BACKLOG_SECONDS = 3  # How long one waits for senders that have never been heard.
REACH = 0.6  # Of a step. Over a half, so that two tags at one pace always share rows.
SHORT_ROWS_TO_WARN = 5


@dataclass
class Slot:
    """The values for one time, each with its own. `idle` is the seconds since the last came."""

    serial: int
    values: dict[str, tuple[int, float | None]] = field(default_factory=dict)
    idle: float = 0


@dataclass
class Scan:
    """The times of the slots that make one row, in order, and the tags in them."""

    times: list[int]
    tags: set[str]


class Assembler:
    """Puts values into slots by their times, and closes those into rows, in time order.

    Without a `period`, every value is kept. A row is a *scan*: values that follow closely on each
    other, until a tag comes again.

    With a `period`, rows lie on a grid. Each has every tag's newest value at its time, if that is
    at most `hold` seconds old.

    Either way, a row closes once nothing has joined it for `wait` seconds, and no tag that comes at
    a steady pace is still to reach it.
    """

    def __init__(
        self, counts: Totals, period: float | None = None, hold: float = math.inf, wait: float = 0
    ) -> None:
        self.period = round(period * SECOND) if period else None
        self._counts = counts
        self._wait = wait
        self._holds_for_ever = bool(period) and math.isinf(hold)
        self._held = Held[str](hold * SECOND if period else math.inf, MOST_TAGS)
        self.paces = Paces()
        self._open: dict[int, Slot] = {}
        self._stamp = 0  # The latest time given to values that had none.
        self._touched = 0  # The time of the slot that a value joined last.
        self._arrival = 0  # When that value came.
        self._awaits_a_tag = False
        self._short_rows = 0

    @property
    def serials(self) -> list[int]:
        """The messages to leave unacknowledged. None, while an awaited tag may be behind them."""
        return [] if self._awaits_a_tag else [slot.serial for slot in self._open.values()]

    def stamp(self, arrival: int) -> int:
        """A time of arrival that no earlier row has, even if the clock steps back a little."""
        self._stamp = self._stamp + 1 if 0 <= self._stamp - arrival < FAR_AHEAD else arrival
        return self._stamp

    def add(
        self, values: Values, time: int | None, arrival: int, serial: int = 0, live: bool = True
    ) -> list[BridgeRow]:
        """Take values in, and return the rows that this closes. A retained one is not `live`."""
        closed = []
        self._arrival = arrival
        if time is None:
            slot = None if self.period else self._open.get(self._stamp)
            if slot and slot.values.keys() & values.keys():
                closed = self.close(self._stamp)
                slot = None
            time = self._stamp if slot else self.stamp(arrival)
        elif time > arrival + FAR_AHEAD:
            # The service judges it alone: a wrong clock must not close the others' rows.
            return [BridgeRow(time, values, serial)]
        else:
            values = {tag: values[tag] for tag in values if self._is_news(tag, time, values, live)}
            for tag, value in values.items():
                self.paces.note(tag, time, value)
        if values:
            self._touched = row_time(time, self.period) if self.period else time
            slot = self._open.setdefault(self._touched, Slot(serial))
            for tag, value in values.items():
                self._put(slot, tag, time, value)
        if len(self._open) > MOST_OPEN_TIMES:
            closed += self.close(sorted(self._open)[MOST_OPEN_TIMES // 2])
        return closed

    def seed(self, values: Values, earliest: int, arrival: int) -> None:
        """Hold values that were sent at some time from `earliest` on. They make no row.

        A value that is known already keeps its age, since it may be the very same message.
        """
        if not self.period:
            return
        earliest = max([earliest, *(time + 1 for time in self._open if time < arrival)])
        for tag, value in values.items():
            time, last = self._newest(tag) or (earliest, math.nan)
            if value != last:
                self._held.replace(tag, max(earliest, time + 1), value)

    def forget(self, tags: Collection[str] | None = None) -> list[str]:
        """Stop holding for ever the values of these tags, or of all. Returns those it dropped.

        For values that may have changed unseen. With a finite `hold`, their age ends them anyway.
        """
        if not self._holds_for_ever:
            return []
        if tags is None:
            tags = set(self._held.newest).union(*(slot.values for slot in self._open.values()))
        dropped = []
        for tag in sorted(tags):
            time, value = self._newest(tag) or (0, None)
            if value is not None:
                self._held.replace(tag, time, None)
                dropped.append(tag)
        return dropped

    def expire(self, seconds: float, held_up: bool = False) -> list[BridgeRow]:
        """Let `seconds` pass, and return the rows that close.

        If the source was `held_up`, its silence tells nothing about the newest rows.
        """
        times = sorted(self._open)
        due = None
        for time in times[:-BACKLOG_TIMES] if held_up else times:
            slot = self._open[time]
            slot.idle += seconds
            if slot.idle >= self._timeout(time, is_newest=time == times[-1]):
                due = time
        self._awaits_a_tag = False
        closed: list[BridgeRow] = []
        if due is None:
            return closed
        for scan in self._scans(times):
            # The rest of the last row may be held up behind the others' acknowledgements.
            is_last = scan.times[-1] == due and self._touched in scan.times
            if scan.times[-1] > due or (closed and is_last):
                break
            self._awaits_a_tag = self._should_wait(scan)
            if self._awaits_a_tag:
                break
            closed.append(self._finish(scan))
        if closed and self._touched in self._open:
            self._open[self._touched].idle = 0
        return closed

    def close(self, through: int) -> list[BridgeRow]:
        """Close the rows up to a time."""
        times = sorted(time for time in self._open if time <= through)
        return [self._finish(scan) for scan in self._scans(times)]

    def dump(self) -> dict[str, Any]:
        return {
            "open": [(time, slot.serial, slot.values) for time, slot in self._open.items()],
            "held": self._held.newest,
            "stamp": self._stamp,
            "touched": self._touched,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._open = {time: Slot(serial, values) for time, serial, values in state["open"]}
        self._held.newest = state["held"]
        self._stamp = state["stamp"]
        self._touched = state["touched"]

    def _newest(self, tag: str) -> tuple[int, float | None] | None:
        places = [self._held.newest, *(slot.values for slot in self._open.values())]
        known = (place[tag] for place in places if tag in place)
        return max(known, key=lambda timed: timed[0], default=None)

    def _is_news(self, tag: str, time: int, values: Values, live: bool) -> bool:
        """Some gateways date a value by its last change, and send it again with that time."""
        if self.period:
            since, held = self._held.newest.get(tag, (None, None))
            if since == time and held is None:  # It was forgotten, and its sender confirms it.
                self._held.replace(tag, time, values[tag])
            return since != time
        is_repeat = self.paces.is_repeat(tag, time, values[tag])
        if is_repeat and live:
            self.paces.confirm(tag, self._arrival)
        return not is_repeat

    def _put(self, slot: Slot, tag: str, time: int, value: float | None) -> None:
        known = slot.values.get(tag)
        if known is None or time > known[0]:
            slot.values[tag] = time, value
            slot.idle = 0
            self._counts["superseded"] += known is not None
        elif time < known[0]:
            self._counts["superseded"] += 1
        elif value != known[1]:
            message = f"Two values of {tag!r} have the same time. The first is kept."
            self._counts.warn("conflicts", message)

    def _timeout(self, time: int, is_newest: bool) -> float:
        """The newest row also waits out the rest of its period, by its own values' clock."""
        if not (self.period and is_newest):
            return self._wait
        newest = max((when for when, _ in self._open[time].values.values()), default=time)
        return self._wait + (time - newest) / SECOND

    def _scans(self, times: list[int]) -> Iterator[Scan]:
        scan = None
        step = None
        for time in times:
            tags = self._open[time].values.keys()
            own_step = self.paces.shortest_step(tags)
            step = min(filter(None, (step, own_step)), default=None)
            if scan and time - scan.times[-1] <= self._reach(step) and scan.tags.isdisjoint(tags):
                scan.times.append(time)
                scan.tags.update(tags)
                continue
            if scan:
                yield scan
            scan = Scan([time], set(tags))
            step = own_step
        if scan:
            yield scan

    def _reach(self, step: int | None) -> float:
        """How long after a scan's last value the next may be dated, given its tags' pace."""
        if self.period:
            return 0
        return REACH * step if step else self._wait * SECOND

    def _should_wait(self, scan: Scan) -> bool:
        time = scan.times[-1]
        idle = self._open[time].idle
        is_first_backlog = not self._held.newest and len(self._open) > BACKLOG_TIMES
        if is_first_backlog and idle < FIRST_BACKLOG_SECONDS:
            return True
        reach = self._reach(self.paces.shortest_step(scan.tags))
        waited = (idle - self._timeout(time, is_newest=len(self._open) == 1)) * SECOND
        return self.paces.awaits(scan.tags, time, reach, waited)

    def _finish(self, scan: Scan) -> BridgeRow:
        time = scan.times[-1]
        slots = [self._open.pop(each) for each in scan.times]
        values = self._held.at(time)
        if not self.period:
            confirmed = self.paces.confirmed(self._arrival)
            values = {tag: value for tag, value in values.items() if tag in confirmed}
        for slot in slots:
            for tag, (when, value) in slot.values.items():
                values[tag] = value
                self._held.add(tag, when, value)
        if not self.period:
            self._advise(values)
        return BridgeRow(time, values, min(slot.serial for slot in slots))

    def _advise(self, values: Values) -> None:
        lacking = self._held.newest.keys() - values.keys()
        self._short_rows = self._short_rows + 1 if lacking else 0
        if self._short_rows == SHORT_ROWS_TO_WARN:
            self._counts.warn_once(
                "short rows",
                f"Row after row lacks some tags, now {quoted(*sorted(lacking))}. If they come at a "
                "pace of their own, give a --period to hold their values; if only on change, also "
                "--hold inf.",
            )
