"""The history of a monitor in format 1 or 2.

Format 1 stored a reading as the count of its values, the values as float64, and its whole verdict
as JSON. It had no severity, so its capped score stands in, and it kept no rows of its baseline.
Both had only sudden alarms, which held their own acknowledgements, and summaries of the score.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, cast

import numpy as np
import orjson

from nearwise.data.features import Columns, NamedMatrix
from nearwise.snapshot import pack
from nearwise_service.errors import Damaged
from nearwise_service.monitors import alarms, events, remarks, trends
from nearwise_service.monitors.records import (
    BASELINES,
    EVENTS,
    READINGS,
    REST,
    Reading,
    json_of,
    json_record,
    payload_of,
    reading_records,
    sealed,
)
from nearwise_service.monitors.resource import Monitor
from nearwise_service.monitors.stretches import ReadingSeries, as_fields
from nearwise_service.schemas.monitors.answers import Alarm, Verdict
from nearwise_service.schemas.monitors.times import Span, joined, key_of_iso
from nearwise_service.store import History, PendingHistory, Record
from nearwise_service.store.migrations.stored import OldResource

COUNT = struct.Struct("<I")
ALIASES = "aliases"  # Mended the ids of alarms in stored verdicts.

Json = dict[str, Any]


def upgrade(old: OldResource, monitor: Monitor) -> None:
    history = old.history
    old.rewrite(READINGS, _readings)
    old.rewrite(EVENTS, partial(_events, history.stored))
    _alarms(history, monitor)
    for stream in (ALIASES, *trends.SUMMARIES):
        history.delete(stream)
    if monitor.baselines and history.get(BASELINES, monitor.baselines[-1]["id"]) is None:
        history.put(BASELINES, [_baseline_rows(history, monitor)])


def verdict(old: Json) -> Verdict:
    severity = None if old["score"] is None else old["score"] / old["limit"]
    return cast(Verdict, _with_full_tags(REST | {"severity": severity} | old))


def alarm(old: Json) -> Alarm:
    found: Any = {
        "kind": "sudden",
        "reason": None,
        "notices": 1,
        "noticed": old["start"],
        "severity": old.get("severity") or old["peak"] / old["limit"],
        "candidates": [],
    }
    known = {name: value for name, value in old.items() if value is not None or name == "end"}
    return cast(Alarm, _with_full_tags({**alarms.numbered(found, old["id"]), **known}))


def _with_full_tags(shown: Json) -> Json:
    return shown | {"tags": [{"time": None, "usual": None} | part for part in shown["tags"]]}


def _readings(page: list[Record]) -> Iterator[Record]:
    for record in page:
        with suppress(Damaged):  # It is in the present format, or is left for a person to delete.
            payload = payload_of(record)
            (count,) = COUNT.unpack_from(payload)
            values = np.frombuffer(payload, "<f8", count, COUNT.size)
            old = orjson.loads(payload[COUNT.size + values.nbytes :])
            yield from reading_records([Reading(record.key, values, old and verdict(old))])


def _events(history: History, page: list[Record]) -> Iterator[Record]:
    """These may hold verdicts on readings that were deleted, or have expired."""
    for record in page:
        run = json_of(record)
        times = [key_of_iso(data["time"]) for kind, data in run if kind == "verdict"]
        stored = history.get_many(READINGS, times)
        upgraded: list[events.Told] = []
        for kind, data in run:
            if kind != "verdict":
                upgraded.append((kind, alarm(data) if kind == "alarm" else data))
            elif key_of_iso(data["time"]) in stored:
                upgraded.append((kind, verdict(data)))
            else:
                upgraded.append((events.BLANK, {}))
        if upgraded != list(map(tuple, run)):
            yield json_record(record.key, upgraded)


def _alarms(history: PendingHistory, monitor: Monitor) -> None:
    """Index the alarms, and make spans of their acknowledgements.

    Two may have one end, if readings were deleted and sent again. The later supersedes the other.
    """
    upgraded = [alarm(json_of(record)) for record in history.scan(alarms.ALARMS)]
    latest = {each["end"]: each["id"] for each in upgraded if not each["superseded"]}
    for each in upgraded:
        each["superseded"] = latest.get(each["end"]) != each["id"]
    history.put(alarms.ALARMS, [json_record(each["id"], each) for each in upgraded])
    alarms.store(history, upgraded)
    seen = [each for each in [*upgraded, *monitor.ledger.open_alarms] if each["acknowledged"]]
    for span in joined(alarms.span_of(each, monitor.ledger.newest) for each in seen):
        remarks.acknowledge(history, "sudden", remarks.Remark(span))


def _baseline_rows(history: History, monitor: Monitor) -> Record:
    """The rows of a baseline of format 1, which the library has without their times.

    Unless all their readings are still stored, they are spread evenly over its ranges.
    """
    brief = monitor.baselines[-1]
    assert monitor.process.baseline is not None
    header, arrays = monitor.process.baseline.to_state()
    rows = NamedMatrix(tuple(header["normal"]["tags"]), arrays["normal"])
    values = Columns(monitor.tags).matrix(rows)
    spans = [Span.of(each) for each in brief["ranges"]]
    keys = np.array([record.key for span in spans for record in history.scan(READINGS, *span)])
    if len(keys) != len(values):
        edges = np.cumsum([0, *(span.length + 1 for span in spans)])
        places = np.linspace(0, edges[-1] - 1, len(values)).astype(np.int64)
        ranges = edges.searchsorted(places, "right") - 1
        keys = np.array([span.start for span in spans])[ranges] + places - edges[ranges]
    breaks = header["normal"]["breaks"]
    stretches = list(map(ReadingSeries, np.split(keys, breaks), np.split(values, breaks)))
    return sealed(brief["id"], pack(*as_fields(stretches, monitor.tags)))
