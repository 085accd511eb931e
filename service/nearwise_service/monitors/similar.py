"""Past episodes that resemble a stretch of time: the labelled ones, and recent alarms."""

from dataclasses import dataclass
from itertools import islice

from nearwise._inputs.features import Block
from nearwise.errors import InputError
from nearwise_service.monitors.records import READINGS, Json, stored_tags, table_of
from nearwise_service.monitors.reports import alarm_span, find_alarm, newest_alarms, readings_in
from nearwise_service.monitors.resource import Monitor
from nearwise_service.monitors.times import Span
from nearwise_service.settings import Limits
from nearwise_service.store import History

RECENT_ALARMS = 50
ALARM_ROWS = 300


@dataclass(frozen=True)
class Stretch:
    span: Span
    rows: Block


def gather(
    history: History, what: Span | int, limits: Limits
) -> tuple[Stretch, dict[int, Stretch]]:
    """The rows of a range or of the alarm with this id, and the first rows of recent alarms."""

    def opening(alarm: Json) -> Stretch:
        span = alarm_span(history, alarm)
        return Stretch(span, table_of(tags, islice(history.scan(READINGS, *span), ALARM_ROWS)))

    tags = stored_tags(history)
    if isinstance(what, Span):
        query = Stretch(what, table_of(tags, readings_in(history, [what], len(tags), limits)[0]))
    else:
        query = opening(find_alarm(history, what))
    if not len(query.rows.values):
        raise InputError(f"No readings are stored from {query.span}. Choose another range.")
    recent = islice(newest_alarms(history), RECENT_ALARMS)
    return query, {alarm["id"]: opening(alarm) for alarm in recent}


def rank(monitor: Monitor, query: Stretch, alarms: dict[int, Stretch], k: int) -> Json:
    """The nearest episodes that overlap neither the query nor each other."""
    spans = {id: Span.of(label) for id, label in monitor.labels.items()}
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
        if not any(map(spans[id].overlaps, taken)):
            taken.append(spans[id])
            label = monitor.labels[id]["label"] if id > 0 else None
            found = {"kind": "label" if id > 0 else "alarm", "id": abs(id), "label": label}
            episodes.append(found | spans[id].to_json() | {"distance": distance})
    return {"episodes": episodes[:k]}
