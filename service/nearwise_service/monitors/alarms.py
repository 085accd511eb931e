"""The stored alarms: finding and listing them, their labels, and the report on their load."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal

from nearwise.data.times import iso
from nearwise_service.errors import NotFound
from nearwise_service.monitors import trends
from nearwise_service.monitors.records import ALARMS, READINGS, Json, alarm_of, stored_span
from nearwise_service.monitors.times import ALWAYS, DAY, Span, key_of, seconds
from nearwise_service.store import History

Order = Literal["start", "severity"]

# ISA-18.2 calls an alarm stale after a day. Three openings in a minute are the usual measure of
# chattering, which readings that are minutes apart could never show.
STALE_SECONDS = DAY
CHATTER_ALARMS, CHATTER_SECONDS, CHATTER_PERIODS = 3, 60, 60
REPORTED_TAGS = 5


def find_alarm(history: History, id: int) -> Json:
    if (record := history.get(ALARMS, id)) is None:
        raise NotFound(
            f"The monitor has no alarm {id}: a rescore may have removed it, or it is past the "
            "retention. GET /alarms lists them."
        )
    return alarm_of(record)


def span_of(alarm: Json, now: int = ALWAYS.end) -> Span:
    """From an alarm's start to its end or, while it is open, to `now`."""
    start = key_of(alarm["start"])
    return Span(start, max(start, now) if alarm["end"] is None else key_of(alarm["end"]))


def readings_span(history: History, alarm: Json) -> Span:
    """From an alarm's start to its end or, while it is open, to the newest stored reading."""
    newest = history.last(READINGS)
    return span_of(alarm, ALWAYS.start if newest is None else newest.key)


def alarms_in(history: History, span: Span, superseded: bool = False) -> Iterator[Json]:
    """Those that overlap a span, by id. After a rescore, that is not the order of time."""
    for alarm in map(alarm_of, history.scan(ALARMS)):
        if (superseded or not alarm["superseded"]) and span_of(alarm).overlaps(span):
            yield alarm


def labelled(alarm: Json, labels: Iterable[Json], newest: int | None) -> Json:
    """The alarm with the last label that is on it, or on at least half of its time.

    A fault's name stays on an alarm that grows. A mark stays only if it holds the alarm's peak,
    since a real fault may follow the marked readings before the alarm closes.
    """
    span = span_of(alarm, ALWAYS.start if newest is None else newest)
    word: Json = {"label": None, "normal": False, "label_id": None}
    for label in labels:
        start, end = Span.of(label)
        shared = min(end, span.end) - max(start, span.start)
        on_it = label["alarm"] == alarm["id"]
        if label["normal"]:
            on_it = on_it and start <= key_of(alarm["peak_time"]) <= end
        else:
            on_it = on_it or (label["id"] == alarm["label_id"] and shared >= 0)
        if on_it or 2 * shared >= span.end - span.start:
            word = {"label": label["label"], "normal": label["normal"], "label_id": label["id"]}
    return alarm | word


def _rank(alarm: Json, order: Order) -> tuple[float, int]:
    """An alarm stored in format 1 has no severity, so its capped peak stands in."""
    if order == "severity":
        return alarm["severity"] or alarm["peak"] / alarm["limit"], alarm["id"]
    return key_of(alarm["start"]), alarm["id"]


def page(
    history: History, alarms: Iterable[Json], count: int, order: Order, before: int | None = None
) -> Json:
    """The first `count` alarms, highest in the order first, that come after the one `before`."""
    if before is not None and (record := history.get(ALARMS, before)) is not None:
        last = _rank(alarm_of(record), order)
        alarms = (alarm for alarm in alarms if _rank(alarm, order) < last)
    elif before is not None:
        alarms = (alarm for alarm in alarms if alarm["id"] < before)
    best = heapq.nlargest(count + 1, alarms, key=lambda alarm: _rank(alarm, order))
    return {"alarms": best[:count], "next": best[-2]["id"] if len(best) > count else None}


def report(history: History, asked: Span, period: float | None) -> Json:
    """The alarm load from the first reading of a span to its last, without the gaps between."""
    span, found, leading, unacknowledged = stored_span(history, asked), [], Counter[str](), 0
    if span is not None:
        for alarm in alarms_in(history, span):
            found.append((span_of(alarm, span.end), alarm["id"]))
            leading.update(part["tag"] for part in alarm["tags"][:1])
            unacknowledged += not alarm["acknowledged"]
    found.sort()
    window, chattering = max(CHATTER_SECONDS, CHATTER_PERIODS * (period or 0)), set[int]()
    for run in zip(*(found[skip:] for skip in range(CHATTER_ALARMS)), strict=False):
        if seconds(run[-1][0].start - run[0][0].start) <= window:
            chattering.update(id for _, id in run)
    share = rate = None
    if span is not None and (length := trends.covered(history, span)):
        in_alarm, reached = 0, span.start
        for (start, end), _ in found:  # Alarms may overlap, if readings were deleted and resent.
            start, end = max(start, reached), min(max(end, reached), span.end)
            in_alarm, reached = in_alarm + end - start, end
        share, rate = min(in_alarm / length, 1), len(found) * DAY / seconds(length)
    return {
        "start": span and iso(span.start),
        "end": span and iso(span.end),
        "alarms": len(found),
        "unacknowledged": unacknowledged,
        "time_in_alarm": share,
        "alarms_per_day": rate,
        "chattering": sorted(chattering),
        "stale": [id for (start, end), id in found if seconds(end - start) > STALE_SECONDS],
        "tags": [{"tag": tag, "alarms": n} for tag, n in leading.most_common(REPORTED_TAGS)],
    }
