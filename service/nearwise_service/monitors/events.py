"""A monitor's events and notices, which go through the store so that every worker sees them."""

import re
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from nearwise.errors import InputError
from nearwise_service.errors import Damaged, NotFound, Unavailable
from nearwise_service.monitors.records import EVENTS, NOTICES, json_of, json_record
from nearwise_service.monitors.resource import Monitor
from nearwise_service.runtime.registry import Runtime
from nearwise_service.schemas.monitors.answers import Contribution, FoundAlarm, Notice
from nearwise_service.schemas.monitors.times import Span
from nearwise_service.store import History, PendingHistory

KEPT_EVENTS = 10_000  # And as many notices, which no flood of verdicts can push out.
EVENTS_A_RECORD = 200
TRIM_EVERY = 1_000
BLANK = "blank"  # The kind of an event that was erased, so that later ones keep their numbers.
POLL_SECONDS = 0.5
RECORDS_A_POLL = 30
EVENT_ID = re.compile(r"(?:([0-9a-f]{1,16})-)?([0-9]{1,18})")

Told = tuple[str, Any]  # An event's kind and data.


class EventCursor(NamedTuple):
    """The last event seen. The incarnation tells a monitor from an earlier one of its name."""

    incarnation: int
    number: int

    def __str__(self) -> str:
        return f"{self.incarnation:x}-{self.number}"


class Event(NamedTuple):
    id: EventCursor
    kind: str
    data: Any


def store(history: PendingHistory, last: int, told: Sequence[Told]) -> int:
    """Add events after the one numbered `last`, and return the number of the newest."""
    _trim(history, EVENTS, last, len(told))
    for first in range(max(0, len(told) - KEPT_EVENTS), len(told), EVENTS_A_RECORD):
        run = told[first : first + EVENTS_A_RECORD]
        history.put(EVENTS, [json_record(last + first + len(run), run)])
    return last + len(told)


def store_notices(history: PendingHistory, last: int, notices: Sequence[Notice]) -> int:
    """Like `store`, for the notices that are to be sent to people."""
    _trim(history, NOTICES, last, len(notices))
    history.put(NOTICES, [json_record(*numbered) for numbered in enumerate(notices, last + 1)])
    return last + len(notices)


def notices_after(history: History, number: int) -> Iterator[tuple[int, Notice]]:
    """The stored notices after the one with this number, each with its own."""
    return ((record.key, json_of(record)) for record in history.scan(NOTICES, number + 1))


def erase(history: PendingHistory, span: Span) -> None:
    """Take the readings of a span out of the stored events."""
    for record in history.scan(EVENTS):
        run = [(kind, data) for kind, data in json_of(record)]
        clean = [erased(event, span) for event in run]
        if clean != run:
            history.put(EVENTS, [json_record(record.key, clean)])


def erased(event: Told, span: Span) -> Told:
    kind, data = event
    if kind == "verdict" and span.holds(data["time"]):
        return BLANK, {}
    if kind == "alarm":
        return kind, data | {"tags": tags_outside(data, [span])}
    return event


def tags_outside(alarm: FoundAlarm, spans: Sequence[Span]) -> list[Contribution]:
    """An alarm's tags, but for those whose worst reading lies in one of the spans."""
    return [
        part
        for part in alarm["tags"]
        if not any(span.holds(part["time"] or alarm["peak_time"]) for span in spans)
    ]


def locate(history: History, last_id: str | None) -> EventCursor:
    """Where a stream starts: after an event's id, or else from now. "0" is before any event."""
    if not last_id:
        return EventCursor(history.incarnation, _latest(history))
    if (match := EVENT_ID.fullmatch(last_id.strip())) is None:
        raise InputError("That is not the id of an event. Send the last one that you received.")
    return EventCursor(int(match[1], 16) if match[1] else history.incarnation, int(match[2]))


async def follow(runtime: Runtime, name: str, cursor: EventCursor) -> AsyncIterator[list[Event]]:
    """Yield the events after a cursor as they come.

    It ends with the monitor, the store or the worker. The client then resumes from its last id.
    """
    while not runtime.stopping:
        try:
            events = await runtime.browse(Monitor, name, partial(_after, cursor))
        except (NotFound, Unavailable, Damaged):
            return
        if events:
            yield events
            cursor = events[-1].id
        else:
            await runtime.changed(Monitor, name, POLL_SECONDS)


def _trim(history: PendingHistory, stream: str, last: int, added: int) -> None:
    if (last + added) // TRIM_EVERY > last // TRIM_EVERY:
        history.delete(stream, end=last + added - KEPT_EVENTS)


def _latest(history: History) -> int:
    record = history.last(EVENTS)
    return 0 if record is None else record.key


def _after(cursor: EventCursor, history: History) -> list[Event]:
    incarnation = history.incarnation
    last = cursor.number
    if cursor.incarnation != incarnation:
        return [Event(EventCursor(incarnation, 0), "reset", {})]
    records = list(islice(history.scan(EVENTS, last), RECORDS_A_POLL))
    if last and not records:  # The store was restored from a backup older than the cursor.
        return [Event(EventCursor(incarnation, _latest(history)), "reset", {})]
    events = []
    for record in records:
        run = json_of(record) if record.key > last else []
        first = record.key - len(run) + 1
        if first > last + 1:
            events.append(Event(EventCursor(incarnation, first - 1), "reset", {}))
        for number, (kind, data) in enumerate(run, first):
            if number > last:
                events.append(Event(EventCursor(incarnation, number), kind, data))
        last = record.key
    return events
