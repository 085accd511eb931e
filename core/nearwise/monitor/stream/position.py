"""Where a stream stands, as JSON values and small arrays, and back."""

from collections.abc import Mapping, Sequence
from typing import Any

from nearwise.data.keys import from_json
from nearwise.migrations import Header, State
from nearwise.migrations.monitors import POSITION_FORMAT
from nearwise.monitor.stored import FINITE, require, require_finite, stored_floats
from nearwise.monitor.stream.alarms import Annunciator
from nearwise.monitor.stream.evidence import COLUMNS, Evidence
from nearwise.monitor.stream.judge import Stream
from nearwise.monitor.stream.verdict import Alarm
from nearwise.monitor.terms import Tag
from nearwise.snapshot import Arrays

ALARM_NUMBERS = ("start", "limit", "peak", "peak_time", "severity")


def dump_position(stream: Stream) -> State:
    annunciator = stream.annunciator
    fields: Header = {
        "version": POSITION_FORMAT.version,
        "last": stream.clock.last,
        "intervals": list(stream.clock.intervals),
        "opened": annunciator.opened,
        "candidate": None,
        "run": annunciator.run,
        "farthest": annunciator.farthest,
        "recent": [annunciator.rows, annunciator.alarmed],
        "wait": stream.wait,
    }
    if stream.detector is None:
        return fields, {}
    arrays = {"filters": stream.detector.state.copy(), "causes": annunciator.causes.copy()}
    if (alarm := annunciator.pending) is not None:
        arrays["evidence"] = alarm.evidence.table.copy()
        fields["candidate"] = {
            name: getattr(alarm, name) for name in ("id", "fault", *ALARM_NUMBERS)
        } | {
            "votes": list(alarm.evidence.votes.items()),
            "shares": list(alarm.evidence.shares.items()),
        }
    return fields | {"filled": True}, arrays


def load_position(stream: Stream, fields: Mapping[str, Any], arrays: Arrays) -> None:
    """Undo `dump_position`. A position that is not `filled` starts the filters afresh."""
    fields, arrays = POSITION_FORMAT.upgrade(dict(fields), arrays)
    clock, detector = stream.clock, stream.detector
    clock.last = None if fields["last"] is None else float(fields["last"])
    clock.recall(map(float, fields["intervals"]))
    stream.wait = int(fields["wait"])
    tags = () if detector is None else detector.model.watched
    annunciator = stream.annunciator = Annunciator(tags, int(fields["opened"]))
    require_finite([clock.last or 0], [annunciator.opened, stream.wait, *clock.intervals])
    if detector is None:
        return
    if not fields.get("filled"):
        detector.reset()
        return
    detector.resume(arrays["filters"])
    require(detector.is_sound(), "stream")
    annunciator.run = int(fields["run"])
    annunciator.farthest = float(fields["farthest"])
    annunciator.rows, annunciator.alarmed = map(int, fields["recent"])
    annunciator.causes = stored_floats(arrays, "causes", (len(tags),), FINITE)
    counts = [annunciator.run, annunciator.farthest, annunciator.rows, annunciator.alarmed]
    require_finite([], counts)
    if fields["candidate"] is not None:
        annunciator.pending = _load_alarm(fields["candidate"], arrays, tags)
        require(annunciator.pending.id - annunciator.opened in (0, 1), "stream")


def _load_alarm(saved: Header, arrays: Arrays, tags: Sequence[Tag]) -> Alarm:
    evidence = Evidence(
        tags,
        stored_floats(arrays, "evidence", (len(tags), COLUMNS), FINITE),
        {from_json(label): int(count) for label, count in saved["votes"]},
        {from_json(label): float(share) for label, share in saved["shares"]},
    )
    numbers = {name: float(saved[name]) for name in ALARM_NUMBERS}
    require_finite(numbers.values(), [*evidence.votes.values(), *evidence.shares.values()])
    fault = from_json(saved["fault"])
    return Alarm(int(saved["id"]), end=None, fault=fault, reason=None, evidence=evidence, **numbers)
