"""Queries on a monitor's history: its readings, and the episodes that resemble some of them."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from nearwise.data.features import NamedMatrix
from nearwise.data.times import iso
from nearwise.errors import InputError
from nearwise_service.errors import TooLarge
from nearwise_service.monitors import trends
from nearwise_service.monitors.alarms import alarms_in, find_alarm, page, readings_span
from nearwise_service.monitors.records import (
    ALIASES,
    READINGS,
    Json,
    Reading,
    json_of,
    stored_span,
    stored_tags,
    table_of,
)
from nearwise_service.monitors.resource import Monitor
from nearwise_service.monitors.times import ALWAYS, Span
from nearwise_service.settings import Limits
from nearwise_service.store import History

VERDICT_FIELDS = ("state", "score", "limit", "severity", "fault", "alarm")
# A value takes a hundred bytes on its way into an answer, so wide readings get shorter pages.
VALUES_A_PAGE = 1_000_000
# Comparing readings holds their values about this many times over.
WORKING_COPIES = 4
RECENT_ALARMS = 50
ALARM_ROWS = 300


class Episode(NamedTuple):
    span: Span
    rows: NamedMatrix


def first_time(history: History) -> str | None:
    record = history.first(READINGS)
    return None if record is None else iso(record.key)


def list_readings(
    history: History, span: Span, tags: Sequence[str] | None, count: int, *, thin: bool
) -> Json:
    """A page of `count` readings; or, to `thin`, at most that many from the whole range."""
    names = stored_tags(history)
    wanted = set(names if tags is None else tags)
    columns = {column: tag for column, tag in enumerate(names) if tag in wanted}
    count = min(count, max(1, VALUES_A_PAGE // max(1, len(columns))))
    records = list(islice(history.scan(READINGS, *span), count + 1))
    more = len(records) > count
    if more and thin:
        span = stored_span(history, span) or span
        keys = trends.thinned(history, span, len(names), list(columns), count)
        records = sorted(history.get_many(READINGS, keys).values())
    readings = [_shown(Reading.of(record), columns) for record in records[:count]]
    aliases = history.get_many(ALIASES, {reading["alarm"] for reading in readings} - {None})
    for reading in readings:
        if reading["alarm"] in aliases:
            reading["alarm"] = json_of(aliases[reading["alarm"]])
    return {
        "readings": readings,
        "next": iso(records[count - 1].key) if more and not thin else None,
        "thinned": more and thin,
    }


def _shown(reading: Reading, columns: dict[int, str]) -> Json:
    values, verdict = reading.values.tolist(), reading.verdict or {}
    present = {
        tag: values[column]
        for column, tag in columns.items()
        if column < len(values) and not math.isnan(values[column])
    }
    judged = {name: verdict.get(name) for name in VERDICT_FIELDS}
    return {"time": iso(reading.key), "values": present, **judged}


def episodes_to_compare(
    history: History, what: Span | int, limits: Limits
) -> tuple[Episode, dict[int, Episode]]:
    """The rows of a range or of the alarm with this id, and the first rows of recent alarms."""

    def read(span: Span, most: int) -> Episode:
        return Episode(span, table_of(tags, islice(history.scan(READINGS, *span), most)))

    tags = stored_tags(history)
    most = min(limits.max_rows, limits.max_values // (WORKING_COPIES * max(len(tags), 1)))
    if not isinstance(what, Span):
        query = read(readings_span(history, find_alarm(history, what)), ALARM_ROWS)
    elif len((query := read(what, most + 1)).rows.values) > most:
        raise TooLarge(
            f"That is more than {most:,} readings (NEARWISE_MAX_ROWS, and for many tags "
            "NEARWISE_MAX_BODY_BYTES). Choose a shorter range of time."
        )
    if not len(query.rows.values):
        raise InputError(f"No readings are stored from {query.span}. Choose another range.")
    faulty = (alarm for alarm in alarms_in(history, ALWAYS) if not alarm["normal"])
    recent = page(history, faulty, RECENT_ALARMS, "start")["alarms"]
    return query, {alarm["id"]: read(readings_span(history, alarm), ALARM_ROWS) for alarm in recent}


def similar(monitor: Monitor, query: Episode, alarms: dict[int, Episode], k: int) -> Json:
    """The nearest episodes that overlap neither the query nor each other."""
    spans = {id: Span.of(label) for id, label in monitor.labels.items() if not label["normal"]}
    # Alarms take negative ids, to stay apart from labels. One inside a label is that label's.
    others = {
        -id: alarm
        for id, alarm in alarms.items()
        if not any(map(alarm.span.overlaps, spans.values()))
    }
    spans |= {id: alarm.span for id, alarm in others.items()}
    rows = {id: alarm.rows for id, alarm in others.items()}
    taken, episodes = [query.span], []
    for id, distance in monitor.process.distances(query.rows, rows).items():
        if id in spans and not any(map(spans[id].overlaps, taken)):
            taken.append(spans[id])
            label = monitor.labels[id]["label"] if id > 0 else None
            found = {"kind": "label" if id > 0 else "alarm", "id": abs(id), "label": label}
            episodes.append(found | spans[id].to_json() | {"distance": distance})
    return {"episodes": episodes[:k]}
