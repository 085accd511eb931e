"""Queries on a monitor's history, which need no loaded monitor."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

from nearwise._inputs.times import iso
from nearwise_service.errors import NotFound, TooLarge
from nearwise_service.monitors.records import (
    ALARMS,
    READINGS,
    AnyHistory,
    Json,
    Reading,
    json_of,
    stored_tags,
)
from nearwise_service.monitors.times import Span, key_of
from nearwise_service.settings import Limits
from nearwise_service.store import History, Record

VERDICT_FIELDS = ("state", "score", "limit", "fault", "alarm")
# Fitting a baseline holds its values about this many times over, beside their lags.
WORKING_COPIES = 4
# A value takes a hundred bytes on its way into an answer, so wide readings get shorter pages.
VALUES_A_PAGE = 1_000_000


def brief(name: str, summary: Json) -> Json:
    """A monitor as the list of monitors shows it."""
    newest = summary["newest"]
    shown = {key: summary[key] for key in ("state", "seen", "version")}
    return {"name": name, **shown, "last_time": None if newest is None else iso(newest)}


def first_time(history: History) -> str | None:
    record = next(history.scan(READINGS), None)
    return None if record is None else iso(record.key)


def list_readings(
    history: History,
    span: Span,
    tags: Sequence[str] | None,
    count: int,
    *,
    thin: bool,
) -> Json:
    """A page of `count` readings; or, to `thin`, at most that many from the whole range."""
    names = stored_tags(history)
    wanted = set(names if tags is None else tags)
    columns = [(column, tag) for column, tag in enumerate(names) if tag in wanted]
    count = min(count, max(1, VALUES_A_PAGE // max(1, len(columns))))
    records = list(islice(history.scan(READINGS, *span), count + 1))
    more = len(records) > count
    if more and thin:
        first = records[0].key
        last = next(history.scan(READINGS, *span, reverse=True), records[-1]).key
        records = history.peaks(READINGS, first, last, (last - first) // count + 1)
    return {
        "readings": [_shown(Reading.of(record), columns) for record in records[:count]],
        "next": iso(records[count - 1].key) if more and not thin else None,
        "thinned": more and thin,
    }


def _shown(reading: Reading, columns: list[tuple[int, str]]) -> Json:
    values, verdict = reading.values.tolist(), reading.verdict or {}
    present = {
        tag: values[column]
        for column, tag in columns
        if column < len(values) and not math.isnan(values[column])
    }
    judged = {name: verdict.get(name) for name in VERDICT_FIELDS}
    return {"time": iso(reading.key), "values": present, **judged}


def most_readings(tags: int, limits: Limits) -> int:
    """How many readings one request may work on in memory."""
    return min(limits.max_rows, limits.max_values // (WORKING_COPIES * max(tags, 1)))


def readings_in(
    history: AnyHistory, spans: Sequence[Span], tags: int, limits: Limits
) -> list[list[Record]]:
    """The readings of each span, unless together they are too many."""
    most = most_readings(tags, limits)
    room, stretches = most, []
    for span in spans:
        stretches.append(list(islice(history.scan(READINGS, *span), room + 1)))
        if (room := room - len(stretches[-1])) < 0:
            raise TooLarge(
                f"That is more than {most:,} readings (NEARWISE_MAX_ROWS, and for many tags "
                "NEARWISE_MAX_BODY_BYTES). Choose a shorter range of time."
            )
    return stretches


def find_alarm(history: AnyHistory, id: int) -> Json:
    if (record := history.get(ALARMS, id)) is None:
        raise NotFound(
            f"The monitor has no alarm {id}, or it is past the retention. GET /alarms lists them."
        )
    alarm: Json = json_of(record)
    return alarm


def alarm_span(history: AnyHistory, alarm: Json) -> Span:
    """From an alarm's start to its end or, while it is open, to the newest reading."""
    if alarm["end"] is not None:
        return Span.of(alarm)
    start = key_of(alarm["start"])
    newest = next(history.scan(READINGS, start, reverse=True), None)
    return Span(start, start if newest is None else newest.key)


def newest_alarms(history: History, before: int | None = None) -> Iterator[Json]:
    return map(json_of, history.scan(ALARMS, end=before and before - 1, reverse=True))


def list_alarms(
    history: History, span: Span, acknowledged: bool | None, before: int | None, count: int
) -> Json:
    matching = (
        alarm
        for alarm in newest_alarms(history, before)
        if acknowledged in (None, alarm["acknowledged"])
        and key_of(alarm["start"]) <= span.end
        and (alarm["end"] is None or key_of(alarm["end"]) >= span.start)
    )
    alarms = list(islice(matching, count + 1))
    return {"alarms": alarms[:count], "next": alarms[-2]["id"] if len(alarms) > count else None}
