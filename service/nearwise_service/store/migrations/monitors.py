"""The state and the log of a monitor in format 1 or 2.

Format 1 knew only the baseline in force, logged its rows and not its fit, and used the library's
ids for alarms. Both kept history for 90 days unless told otherwise.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nearwise.migrations.monitors import upgraded_position
from nearwise.monitor import ProcessMonitor
from nearwise.snapshot import unpack
from nearwise_service.monitors import rescoring
from nearwise_service.monitors.resource import Ledger, Monitor
from nearwise_service.monitors.stretches import from_fields
from nearwise_service.runtime.resource import Command
from nearwise_service.schemas.monitors.times import Span
from nearwise_service.store.migrations import monitor_history
from nearwise_service.store.migrations.stored import OldResource

OLD_DEFAULT_DAYS = 90  # A stored 90 cannot be told from it, so it is taken for "keep".
UNCHANGED = ("seen", "events", "newest", "state", "last_alarm", "announced", "shelved", "stale")

Json = dict[str, Any]


@dataclass
class Replayed:
    """A monitor, beside the parts of its old state that are only converted at the end.

    Attributes:
        position: The last that was logged, unless the snapshot has a later one.
        refitted: Whether its baseline was of the first method, and so has been fitted again.
    """

    monitor: Monitor
    ledger: Mapping[str, Any] = field(default_factory=dict)
    rescore: Mapping[str, Any] | None = None
    position: Command | None = None
    refitted: bool = False


def upgrade(old: OldResource) -> Monitor:
    if old.snapshot is None:
        replayed = Replayed(Monitor.create(next(old.commands).fields))
    else:
        replayed = _restored(old.snapshot)
    for command in old.commands:
        _apply(replayed, command)
    monitor = replayed.monitor
    process = monitor.process
    if replayed.position is not None:
        stream = replayed.position.fields["stream"]
        baseline = None if replayed.refitted else process.baseline
        process.resume(*upgraded_position(stream, dict(replayed.position.arrays), baseline))
    monitor.ledger = _ledger(replayed)
    if monitor.retention_days == OLD_DEFAULT_DAYS:
        monitor.retention_days = None
    monitor_history.upgrade(old, monitor)
    if rescore := replayed.rescore:
        span = Span(rescore["start"], rescore["end"])
        monitor.rescore = rescoring.planned(monitor, old.history, span, rescore["total"])
    return monitor


def _restored(snapshot: bytes) -> Replayed:
    header, arrays = unpack(snapshot)
    saved = header["service"]
    monitor = Monitor(ProcessMonitor.from_state(header, arrays), saved["retention_days"])
    monitor.tags = saved["tags"]
    monitor.version = saved["version"]
    monitor.labels = {label["id"]: _label(label) for label in saved["labels"]}
    if monitor.process.baseline is not None:
        briefs = saved.get("baselines") or [_only_baseline(monitor, saved["ranges"])]
        monitor.baselines = [_brief(brief, None) for brief in briefs]
        monitor.baselines[-1]["period"] = saved["baseline_period"]
    return Replayed(monitor, saved["ledger"], saved.get("rescore"), None, _is_refitted(header))


def _apply(replayed: Replayed, command: Command) -> None:
    monitor = replayed.monitor
    fields = command.fields
    match command.op:
        case "position":
            replayed.position = command
            replayed.ledger = fields["ledger"]
        case "rescore":
            replayed.rescore = fields
        case "baseline":
            baseline = monitor.process.fit_baseline(*from_fields(fields, command.arrays))
            period = float(np.median(np.diff(command.arrays["times"])))
            monitor.baselines = []
            monitor.set_baseline(
                baseline, _brief(_only_baseline(monitor, fields["ranges"]), period)
            )
            replayed.refitted = True
        case "fitted":
            fitted = ProcessMonitor.from_state(fields["state"], dict(command.arrays)).baseline
            assert fitted is not None
            brief = fields["baseline"] and _brief(fields["baseline"], fields["period"])
            version = monitor.version
            monitor.set_baseline(fitted, brief)
            monitor.apply(Command("configure", fields["settings"]))
            monitor.version = version + 1
            replayed.refitted = _is_refitted(fields["state"])
        case "label":
            current = {"breaks": [], **fields, "label": _label(fields["label"])}
            monitor.apply(Command("label", current, command.arrays))
        case "rename":
            for id in fields["ids"]:
                monitor.apply(Command("rename", {"id": id, "label": fields["label"]}))
        case _:
            monitor.apply(command)


def _ledger(replayed: Replayed) -> Ledger:
    old = replayed.ledger
    opened = replayed.monitor.process.alarms_opened
    ledger = Ledger(last_alarm=opened, announced=opened, summarizing=1)
    vars(ledger).update({name: old[name] for name in UNCHANGED if name in old})
    if old.get("last"):
        ledger.last = monitor_history.verdict(old["last"])
    if old.get("alarm"):
        ledger.open_alarms = [monitor_history.alarm(old["alarm"])]
    if replayed.refitted and "baseline" not in ledger.stale:
        ledger.stale = [*ledger.stale, "baseline"]
    return ledger


def _is_refitted(state: Json) -> bool:
    return "baseline" in state and state["baseline"].get("version", 1) == 1


def _only_baseline(monitor: Monitor, ranges: list[Json]) -> Json:
    baseline = monitor.process.baseline
    assert baseline is not None
    counts = {"readings": baseline.rows, "rows": baseline.rows, "limit": baseline.limit}
    return {"id": 1, "time": None, "ranges": ranges, **counts}


def _brief(old: Json, period: float | None) -> Any:
    return old | {"period": period, "current": False}


def _label(old: Json) -> Any:
    unknown: Json = {"accepted": None, "kind": None, "tags": [], "warnings": []}
    return old | unknown | {"normal": old["label"] is None}
