"""Follow a monitor's events through the store, so that any worker sees every worker's."""

import re
from collections.abc import AsyncIterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from nearwise.errors import InputError
from nearwise_service.errors import Damaged, NotFound, Unavailable
from nearwise_service.monitors.records import EVENTS, Json, json_of
from nearwise_service.monitors.resource import Monitor
from nearwise_service.runtime.registry import Runtime
from nearwise_service.store import History

POLL_SECONDS = 0.5
RECORDS_A_POLL = 30
EVENT_ID = re.compile(r"(?:([0-9a-f]{1,16})-)?([0-9]{1,18})")


class Cursor(NamedTuple):
    """The last event seen. The incarnation tells a monitor from an earlier one of its name."""

    incarnation: int
    number: int

    def __str__(self) -> str:
        return f"{self.incarnation:x}-{self.number}"


class Event(NamedTuple):
    id: Cursor
    kind: str
    data: Json


def locate(history: History, last_id: str | None) -> Cursor:
    """Where a stream starts: after an event's id, or else from now. "0" is before any event."""
    if not last_id:
        return Cursor(history.incarnation, _latest(history))
    if (match := EVENT_ID.fullmatch(last_id.strip())) is None:
        raise InputError("That is not the id of an event. Send the last one that you received.")
    return Cursor(int(match[1], 16) if match[1] else history.incarnation, int(match[2]))


async def follow(runtime: Runtime, name: str, cursor: Cursor) -> AsyncIterator[list[Event]]:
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


def _latest(history: History) -> int:
    record = history.last(EVENTS)
    return 0 if record is None else record.key


def _after(cursor: Cursor, history: History) -> list[Event]:
    incarnation, last = history.incarnation, cursor.number
    if cursor.incarnation != incarnation:
        return [Event(Cursor(incarnation, 0), "reset", {})]
    records = list(islice(history.scan(EVENTS, last), RECORDS_A_POLL))
    if last and not records:  # The store was restored from a backup older than the cursor.
        return [Event(Cursor(incarnation, _latest(history)), "reset", {})]
    events = []
    for record in records:
        run = json_of(record) if record.key > last else []
        first = record.key - len(run) + 1
        if first > last + 1:
            events.append(Event(Cursor(incarnation, first - 1), "reset", {}))
        for number, (kind, data) in enumerate(run, first):
            if number > last:
                events.append(Event(Cursor(incarnation, number), kind, data))
        last = record.key
    return events
