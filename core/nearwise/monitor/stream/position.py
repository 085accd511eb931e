"""Where a stream stands, as JSON values and small arrays, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import fields as fields_of
from typing import Any, TypeVar, get_args

from nearwise.data.bounds import LARGEST
from nearwise.data.keys import from_json
from nearwise.migrations import Header, State
from nearwise.migrations.monitors import POSITION_FORMAT
from nearwise.monitor.stored import FINITE, MODEST, require, require_finite, stored_floats
from nearwise.monitor.stream.alarms import Annunciator, Counts
from nearwise.monitor.stream.chatter import Chatter
from nearwise.monitor.stream.detector import Filters
from nearwise.monitor.stream.evidence import COLUMNS, Evidence
from nearwise.monitor.stream.judge import Stream
from nearwise.monitor.stream.notices import Escalation
from nearwise.monitor.stream.verdict import Alarm, Kind, Notice
from nearwise.monitor.terms import Tag
from nearwise.snapshot import Arrays

ALARM_NUMBERS = ("start", "limit", "peak", "peak_time", "severity")
Numbers = TypeVar("Numbers", Counts, Escalation)


def dump_position(stream: Stream) -> State:
    annunciator = stream.annunciator
    arrays: Arrays = {}
    fields: Header = {
        "version": POSITION_FORMAT.version,
        "last": stream.clock.last,
        "intervals": list(stream.clock.intervals),
        "wait": stream.wait,
        "unheard": stream.unheard,
        "counts": _dump_numbers(annunciator.counts),
        "filled": stream.detector is not None,
    }
    if stream.detector is None:
        return fields, arrays
    filters = stream.detector.position()
    arrays["filters"] = filters.state
    arrays["offsets"] = filters.offsets
    arrays["levels"] = filters.levels
    if stream.detector.model.inputs:
        arrays["explained"] = filters.explained
    arrays["shift"] = stream.shift
    arrays["causes"] = annunciator.causes.copy()
    arrays["told"] = annunciator.spoken.told.copy()
    chatter = annunciator.chatter
    arrays["chatter"] = chatter.table.copy()
    return fields | {
        "chatter": [chatter.now, chatter.rows],
        "leeway": filters.leeway,
        "discounted": filters.discounted,
        "escalation": annunciator.escalation and _dump_numbers(annunciator.escalation),
        "sudden": annunciator.pending and _dump_alarm(annunciator.pending, arrays),
        "drift": annunciator.drift and _dump_alarm(annunciator.drift, arrays),
    }, arrays


def load_position(stream: Stream, fields: Mapping[str, Any], arrays: Arrays) -> None:
    """Undo `dump_position`. A position that is not `filled` starts the filters afresh."""
    fields, arrays = POSITION_FORMAT.upgrade(dict(fields), arrays)
    clock, detector = stream.clock, stream.detector
    clock.last = None if fields["last"] is None else float(fields["last"])
    clock.recall(map(float, fields["intervals"]))
    stream.wait = int(fields["wait"])
    stream.unheard = int(fields["unheard"])
    require_finite([clock.last or 0], [stream.wait, stream.unheard, *clock.intervals])
    counts = _load_numbers(Counts, fields["counts"])
    tags = () if detector is None else detector.model.watched
    annunciator = stream.annunciator = Annunciator(tags, counts.opened)
    if detector is None or not fields["filled"]:
        stream.restart_filters()
        return

    shift = stored_floats(arrays, "shift", (len(tags),), LARGEST)
    if (shift != stream.shift).any():
        detector = stream.move_to(shift)
    require(arrays["filters"].shape == detector.state.shape, "filters")
    offsets = stored_floats(arrays, "offsets", (2, len(tags)), MODEST)
    levels = stored_floats(arrays, "levels", (4,), FINITE)
    explained = detector.standardizer.explained
    if detector.model.inputs:
        require(arrays["explained"].shape == explained.shape, "inputs")
        explained = arrays["explained"]
    discounted = bool(fields["discounted"])
    leeway = float(fields["leeway"])
    require(1 <= leeway < FINITE, "inputs")
    detector.resume(Filters(arrays["filters"], offsets, levels, explained, leeway, discounted))
    require(detector.is_sound(), "stream")
    annunciator.counts = counts
    annunciator.causes = stored_floats(arrays, "causes", (len(tags),), FINITE)
    annunciator.spoken.told = stored_floats(arrays, "told", (len(tags),), FINITE)
    _load_chatter(annunciator.chatter, fields["chatter"], arrays)
    if fields["sudden"] is not None:
        annunciator.pending = _load_alarm("sudden", fields["sudden"], arrays, tags)
        if fields["escalation"] is not None:
            annunciator.escalation = _load_numbers(Escalation, fields["escalation"])
    if fields["drift"] is not None:
        annunciator.drift = _load_alarm("drift", fields["drift"], arrays, tags)
    for alarm in filter(None, (annunciator.sudden, annunciator.drift)):
        require(0 < alarm.id <= counts.opened, "stream")


def _load_chatter(chatter: Chatter, saved: Sequence[float], arrays: Arrays) -> None:
    require_finite([], saved)
    chatter.now, chatter.rows = map(int, saved)
    chatter.table[:] = stored_floats(arrays, "chatter", chatter.table.shape, FINITE)
    require((chatter.table >= 0).all(), "stream")


def _dump_numbers(numbers: Numbers) -> Header:
    return {field.name: getattr(numbers, field.name) for field in fields_of(numbers) if field.init}


def _load_numbers(kind: type[Numbers], saved: Header) -> Numbers:
    types: dict[str, Any] = {field.name: field.type for field in fields_of(kind)}
    numbers = {name: types[name](value) for name, value in dict(saved).items()}
    require_finite(numbers.values(), [each for each in numbers.values() if type(each) is int])
    return kind(**numbers)


def _dump_alarm(alarm: Alarm, arrays: Arrays) -> Header:
    evidence = alarm.evidence
    arrays[f"evidence.{alarm.kind}"] = evidence.table.copy()
    plain = ("id", "fault", "notices", "notice", "noticed", *ALARM_NUMBERS)
    return {name: getattr(alarm, name) for name in plain} | {
        "votes": list(evidence.votes.items()),
        "shares": list(evidence.shares.items()),
        "farthest": evidence.farthest,
        "latest": evidence.latest,
    }


def _load_alarm(kind: Kind, saved: Header, arrays: Arrays, tags: Sequence[Tag]) -> Alarm:
    evidence = Evidence(
        tags,
        stored_floats(arrays, f"evidence.{kind}", (len(tags), COLUMNS), FINITE),
        {from_json(label): int(count) for label, count in saved["votes"]},
        {from_json(label): float(share) for label, share in saved["shares"]},
        float(saved["farthest"]),
        None if saved["latest"] is None else int(saved["latest"]),
    )
    numbers = {name: float(saved[name]) for name in ALARM_NUMBERS}
    alarm = Alarm(
        id=int(saved["id"]),
        end=None,
        fault=from_json(saved["fault"]),
        reason=None,
        kind=kind,
        notices=int(saved["notices"]),
        notice=saved["notice"],
        noticed=None if saved["noticed"] is None else float(saved["noticed"]),
        evidence=evidence,
        **numbers,
    )
    totals = [*evidence.votes.values(), *evidence.shares.values(), evidence.farthest]
    require_finite([*numbers.values(), alarm.noticed or 0], [*totals, alarm.id, alarm.notices])
    require(evidence.latest in (None, *range(len(tags))), "stream")
    require(alarm.notice in (None, *get_args(Notice)), "stream")
    return alarm
