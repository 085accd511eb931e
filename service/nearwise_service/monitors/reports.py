"""Queries on a monitor's history: its readings, the tags' drift, and the load of alarms."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import partial
from itertools import islice, pairwise
from statistics import median

import numpy as np

from nearwise.data.times import iso
from nearwise.monitor import ProcessMonitor
from nearwise_service.errors import NotFound
from nearwise_service.monitors import alarms, revisions, trends
from nearwise_service.monitors.records import (
    READINGS,
    Floats,
    Reading,
    stored_span,
    stored_tags,
    table_of,
)
from nearwise_service.schemas.monitors.answers import (
    AlarmReport,
    DriftReport,
    ReadingPage,
    StoredReading,
)
from nearwise_service.schemas.monitors.times import DAY, Span, joined, seconds
from nearwise_service.store import History, Record

# A value takes a hundred bytes on its way into an answer, so wide readings get shorter pages.
VALUES_A_PAGE = 1_000_000
# A slice of time is sampled by short runs from all over it, so that no daily cycle shows as drift.
RUNS_A_SLICE = 8
READINGS_A_RUN = 4
# ISA-18.2 calls an alarm stale after a day. Three openings in a minute are the usual measure of
# chattering, which readings that are minutes apart could never show.
STALE_SECONDS = DAY
CHATTER_ALARMS = 3
CHATTER_SECONDS = 60
CHATTER_PERIODS = 60


def first_time(history: History) -> str | None:
    record = history.first(READINGS)
    return None if record is None else iso(record.key)


def list_readings(
    history: History,
    span: Span,
    tags: Sequence[str] | None,
    count: int,
    *,
    thin: bool,
    process: ProcessMonitor | None = None,
) -> ReadingPage:
    """A page of `count` readings; or, to `thin`, at most that many from the whole range.

    With a `process`, each has the values that it expects.
    """
    names = stored_tags(history)
    wanted = set(names if tags is None else tags)
    columns = {column: tag for column, tag in enumerate(names) if tag in wanted}
    width = len(columns) * (1 if process is None else 2)
    count = min(count, max(1, VALUES_A_PAGE // max(1, width)))
    records = list(islice(history.scan(READINGS, *span), count + 1))
    more = len(records) > count
    if more and thin:
        span = stored_span(history, span) or span
        keys = trends.thinned(history, span, len(names), list(columns), count)
        records = sorted(history.get_many(READINGS, keys).values())
    del records[count:]
    readings = list(revisions.readings(history, records))
    alarms.name_alarms(history, ((key, verdict) for key, _, verdict in readings if verdict))
    shown = [_shown(reading, columns) for reading in readings]
    if process is not None:
        watched = _columns(process, wanted)
        for reading, row in zip(shown, _expected(process, names, records), strict=True):
            reading["expected"] = _by_tag(row, watched)
    return {
        "readings": shown,
        "next": iso(records[-1].key) if more and not thin else None,
        "thinned": more and thin,
    }


def drift(
    history: History, process: ProcessMonitor, asked: Span, tags: Sequence[str] | None, points: int
) -> DriftReport:
    """The present offsets, and each tag's median deviation in slices of a range."""
    if process.baseline is None:
        raise NotFound("The monitor has no baseline to measure a drift from. Set one first.")
    names = stored_tags(history)
    wanted = set(names if tags is None else tags).difference(process.baseline.inputs)
    columns = _columns(process, wanted)
    span = stored_span(history, asked)
    times = []
    medians = []
    for part in [] if span is None else _slices(span, points):
        runs = (history.scan(READINGS, *place) for place in _slices(part, RUNS_A_SLICE))
        records = [record for run in runs for record in islice(run, READINGS_A_RUN)]
        if records:
            moments = [seconds(record.key) for record in records]
            deviations = process.deviations(table_of(names, records), moments)
            times.append(iso((records[0].key + records[-1].key) // 2))
            medians.append([_median(deviations[:, column]) for column in columns])
    return {
        "offsets": {str(tag): offset for tag, offset in process.offsets.items() if tag in wanted},
        "times": times,
        "trends": {tag: [row[i] for row in medians] for i, tag in enumerate(columns.values())},
    }


def alarm_load(history: History, asked: Span, period: float | None) -> AlarmReport:
    """The alarm load from the first watched reading of a span to its last, without the gaps."""
    span = stored_span(history, asked)
    if span is not None:
        times = range(span.start, span.end + 1)
        unwatched = bisect_left(times, True, key=partial(_is_watched, history))
        span = stored_span(history, Span(span.start + unwatched, span.end))
    found = [] if span is None else list(alarms.overlapping(history, span))[::-1]
    sudden = [alarm for alarm in found if alarm["kind"] == "sudden"]
    spans = {alarm["id"]: alarms.span_of(alarm, span and span.end) for alarm in sudden}
    window = max(CHATTER_SECONDS, CHATTER_PERIODS * (period or 0))
    ids = list(spans)
    runs = (ids[first : first + CHATTER_ALARMS] for first in range(len(ids) - CHATTER_ALARMS + 1))
    brief = (run for run in runs if seconds(spans[run[-1]].start - spans[run[0]].start) <= window)
    share = rate = None
    if span is not None and (length := trends.covered(history, span)):
        in_alarm = sum(max(each.shared(span), 0) for each in joined(spans.values()))
        share = min(in_alarm / length, 1)
        rate = len(sudden) * DAY / seconds(length)
    return {
        "start": None if span is None else iso(span.start),
        "end": None if span is None else iso(span.end),
        "alarms": len(sudden),
        "drifts": len(found) - len(sudden),
        "unacknowledged": sum(map(alarms.needs_attention, sudden)),
        "time_in_alarm": share,
        "alarms_per_day": rate,
        "chattering": sorted({id for run in brief for id in run}),
        "stale": [id for id, each in spans.items() if seconds(each.length) > STALE_SECONDS],
        "tags": alarms.leading_tags(sudden),
    }


def _is_watched(history: History, key: int) -> bool:
    """Whether the first reading from a time on has met a baseline, or came late."""
    record = history.first(READINGS, key)
    verdict = None if record is None else revisions.last_verdict(history, record.key)
    return verdict is None or verdict["state"] != "no_baseline"


def _shown(reading: Reading, columns: dict[int, str]) -> StoredReading:
    verdict = reading.verdict
    return {
        "time": iso(reading.key),
        "values": _by_tag(reading.values, columns),
        "state": None if verdict is None else verdict["state"],
        "score": None if verdict is None else verdict["score"],
        "limit": None if verdict is None else verdict["limit"],
        "severity": None if verdict is None else verdict["severity"],
        "fault": None if verdict is None else verdict["fault"],
        "notice": None if verdict is None else verdict["notice"],
        "alarm": None if verdict is None else verdict["alarm"],
        "estimates": {} if verdict is None else verdict["estimates"],
    }


def _by_tag(row: Floats, columns: dict[int, str]) -> dict[str, float]:
    values = row.tolist()
    return {
        tag: values[column]
        for column, tag in columns.items()
        if column < len(values) and not math.isnan(values[column])
    }


def _columns(process: ProcessMonitor, wanted: set[str]) -> dict[int, str]:
    """The wanted tags by their places among those that the baseline watches."""
    watched = () if process.baseline is None else process.baseline.watched
    return {column: str(tag) for column, tag in enumerate(watched) if tag in wanted}


def _expected(process: ProcessMonitor, names: list[str], records: list[Record]) -> Floats:
    if process.baseline is None or not records:
        return np.empty((len(records), 0))
    return process.expected(table_of(names, records), [seconds(each.key) for each in records])


def _median(values: Floats) -> float | None:
    present = [value for value in values.tolist() if not math.isnan(value)]
    return median(present) if present else None


def _slices(span: Span, count: int) -> list[Span]:
    edges = [span.start + (span.length + 1) * place // count for place in range(count + 1)]
    return [Span(start, stop - 1) for start, stop in pairwise(edges) if start < stop]
