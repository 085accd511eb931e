"""What a monitor says of itself: how it stands, its baselines, its labels, and its warnings."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from nearwise.data.times import iso
from nearwise_service.monitors import views
from nearwise_service.monitors.resource import Monitor, Rescore, in_force
from nearwise_service.schemas.monitors.answers import (
    Alarm,
    Baseline,
    BaselineBrief,
    Description,
    Label,
    Rescoring,
    Standing,
)
from nearwise_service.schemas.monitors.times import ALWAYS, Span

PERIOD_TOLERANCE = 2  # As a factor, either way.
NORMAL_WORDS = {"normal", "ok", "okay", "good", "healthy", "no fault", "false alarm"}


def standing(summary: Mapping[str, Any], alarm: Alarm | None) -> Standing:
    newest = summary["newest"]
    return {
        "state": summary["state"],
        "seen": summary["seen"],
        "last_time": None if newest is None else iso(newest),
        "version": summary["version"],
        "severity": summary["severity"],
        "shelved": in_force(summary["shelved"], time.time()),
        "unacknowledged": summary["unacknowledged"],
        "awaiting_reading": summary["state"] == "no_data" and not summary["missing"],
        "period": summary["period"],
        "alarm": alarm,
    }


def describe(monitor: Monitor) -> Description:
    ledger = monitor.ledger
    rows = Counter[str]()
    for each in monitor.labels.values():
        if each["label"] is not None:
            rows[each["label"]] += each["rows"]
    return {
        **standing(monitor.summary(), next(iter(ledger.open_alarms), None)),
        "config": monitor.config,
        "tags": list(monitor.tags),
        "last": ledger.last,
        "baseline": baseline(monitor),
        "drift": ledger.open_alarm("drift"),
        "labels": dict(rows),
        "sensors": sorted(monitor.sensors.named),
        "adopted": list(monitor.adopted.values()),
        "stale": ledger.stale,
        "rescoring": None if monitor.rescore is None else rescoring(monitor.rescore),
        "warnings": list(_warnings(monitor)),
    }


def baseline(monitor: Monitor) -> Baseline | None:
    fitted = monitor.process.baseline
    if fitted is None:
        return None
    brief = monitor.baselines[-1]
    return views.baseline(fitted, brief["id"], brief["ranges"], brief["readings"])


def baselines(monitor: Monitor) -> list[BaselineBrief]:
    """The limit of the one in force is today's, since a change of settings moves it."""
    shown = monitor.baselines[::-1]
    fitted = monitor.process.baseline
    if fitted is not None:
        shown[0] = shown[0] | {"current": True, "limit": fitted.limit, "rows": fitted.rows}
    return shown


def label(monitor: Monitor, id: int) -> Label:
    stored = monitor.labels[id]
    warnings = [] if stored["label"] is None else list(name_warnings(monitor, stored["label"]))
    if stored["accepted"] is not None and id not in monitor.process.accepted:
        warnings.append("This drift was accepted under another baseline, and has no effect now.")
    if id in monitor.ledger.misplaced:
        warnings.append(_misplacement(stored))
    return stored | {"warnings": warnings}


def rescoring(rescore: Rescore) -> Rescoring:
    return {
        "start": None if rescore.start == ALWAYS.start else iso(rescore.start),
        "end": None if rescore.end == ALWAYS.end else iso(rescore.end),
        "done": rescore.done,
        "total": max(rescore.total, rescore.done),
    }


def name_warnings(monitor: Monitor, name: str) -> Iterator[str]:
    folded = name.strip().casefold()
    if folded in NORMAL_WORDS:
        yield (
            f"The label {name!r} teaches a fault of that name. If the process was normal, "
            "delete the label and mark it as normal instead."
        )
    for other in dict.fromkeys(each["label"] for each in monitor.labels.values()):
        if other is not None and other != name and other.strip().casefold() == folded:
            first, second = sorted((name, other))
            yield (
                f"The labels {first!r} and {second!r} differ only in case or spaces, and are "
                "learned as two faults. If they are one, rename either."
            )


def _warnings(monitor: Monitor) -> Iterator[str]:
    process = monitor.process
    if process.baseline is None:
        yield "Nothing is scored without a baseline. PUT /baseline with a normal stretch."
        return
    yield from process.baseline.warnings
    yield from process.warnings
    then = monitor.baselines[-1]["period"]
    now = process.period
    if now and then and not then / PERIOD_TOLERANCE <= now <= then * PERIOD_TOLERANCE:
        yield (
            f"Readings come {now:.3g} s apart, and the baseline's came {then:.3g} s apart, so "
            "its limit may not hold. Send them at its period, or set another baseline."
        )
    yield from _contradictions(monitor)
    names = dict.fromkeys(each["label"] for each in monitor.labels.values())
    faults = [name for name in names if name is not None]
    yield from dict.fromkeys(each for name in faults for each in name_warnings(monitor, name))
    for name in faults:
        if name not in process.faults:
            yield f"No reading of {name!r} can be scored, so it is never named."


def _misplacement(fault: Label) -> str:
    return (
        f"Label {fault['id']}, {fault['label']!r}, was put on an alarm of other tags than those "
        "that alarm in its time now, and teaches these faults by its name. Delete it, and label "
        "the present alarms."
    )


def _contradictions(monitor: Monitor) -> Iterator[str]:
    ranges = [Span.of(each) for each in monitor.baselines[-1]["ranges"]]
    marks = {id: Span.of(monitor.labels[id]) for id in monitor.process.marks}
    for id, fault in monitor.labels.items():
        if fault["normal"]:
            continue
        if id in monitor.ledger.misplaced:
            yield _misplacement(fault)
        span = Span.of(fault)
        if any(map(span.overlaps, ranges)):
            yield (
                f"Label {id}, {fault['label']!r}, overlaps the baseline, which takes those "
                "readings as normal. Set a baseline without them."
            )
        for mark, marked in marks.items():
            if span.overlaps(marked):
                yield (
                    f"Label {id}, {fault['label']!r}, overlaps label {mark}, which marks those "
                    "readings as normal. Delete one of the two."
                )
