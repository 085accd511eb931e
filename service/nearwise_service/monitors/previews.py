"""What a baseline or a mark would make of the stored readings. Each uses up a monitor's copy."""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeVar

import numpy as np

from nearwise import monitor as library
from nearwise.data.times import iso
from nearwise.monitor import ProcessMonitor
from nearwise_service.monitors import alarms, descriptions, labels, views
from nearwise_service.monitors.baselines import Fit
from nearwise_service.monitors.records import READINGS, READINGS_AT_ONCE, stored_tags, table_of
from nearwise_service.monitors.resource import Monitor
from nearwise_service.runtime.resource import Command
from nearwise_service.schemas.monitors.answers import (
    AddedLabel,
    Alarm,
    FittedBaseline,
    FoundAlarm,
    LabelledRange,
    PreviewedHistory,
)
from nearwise_service.schemas.monitors.times import ALWAYS, Span
from nearwise_service.store import History

A = TypeVar("A", bound=FoundAlarm)

PREVIEWED_READINGS = 1_000_000
PREVIEWED_ALARMS = 200


@dataclass
class Rehearsal:
    """The readings of a `span`, judged afresh: how many are in each state, and their alarms."""

    span: Span | None = None
    states: Counter[str] = field(default_factory=Counter)
    alarms: list[FoundAlarm] = field(default_factory=list)


def baseline(trial: Monitor, fit: Fit, history: History) -> FittedBaseline:
    """A first baseline judges the readings after it. A later one leaves them all to a rescore."""
    is_first = trial.process.baseline is None
    fitted = trial.process.set_baseline(fit.baseline)
    start = fit.afterwards.start if is_first else ALWAYS.start
    replay = _replay(trial.process, history, start, trial.ledger.newest)
    readings = replay.states.total()
    outcome = PreviewedHistory(
        start=None if replay.span is None else iso(replay.span.start),
        end=None if replay.span is None else iso(replay.span.end),
        readings=readings,
        in_alarm=replay.states["alarm"] / max(readings, 1),
        in_drift=replay.states["drift"] / max(readings, 1),
        count=len(replay.alarms),
        alarms=_most_severe(replay.alarms),
    )
    ranges = [span.to_json() for span in fit.spans]
    shown = views.baseline(fitted, None, ranges, fit.readings)
    return {**shown, "judged": fit.later if is_first else 0, "history": outcome}


def label(trial: Monitor, command: Command, history: History) -> AddedLabel:
    """A label as it would be stored. For a mark, also the alarms that a rescore would remove."""
    new: LabelledRange = command.fields["label"]
    unmarked = trial.process.copy()
    for each in labels.adding(trial, command):
        trial.apply(each)
    silenced: list[Alarm] = []
    if new["label"] is not None:
        warnings = list(descriptions.name_warnings(trial, new["label"]))
    else:
        newest = trial.ledger.newest
        silenced = _gone(trial.process, history, newest)
        if silenced and trial.ledger.stale:  # Some may go whether it is marked or not.
            anyway = {alarm["id"] for alarm in _gone(unmarked, history, newest)}
            silenced = [alarm for alarm in silenced if alarm["id"] not in anyway]
        warnings = list(_losses(silenced, Span.of(new)))
    ids = sorted(alarm["id"] for alarm in silenced)
    shown = _most_severe(silenced)
    return {**new, "id": None, "warnings": warnings, "silenced": ids, "alarms": shown}


def _replay(process: ProcessMonitor, history: History, start: int, newest: int | None) -> Rehearsal:
    """Judge the readings from a time on, or the last million of them."""
    tags = stored_tags(history)
    backwards = history.scan(READINGS, start, newest, reverse=True)
    too_old = next(islice(backwards, PREVIEWED_READINGS, None), None)
    records = history.scan(READINGS, start if too_old is None else too_old.key + 1, newest)
    process.restart()
    replay = Rehearsal()
    found: dict[int, library.Alarm] = {}
    while some := list(islice(records, READINGS_AT_ONCE)):
        keys = [record.key for record in some]
        for verdict in process.observe_each(table_of(tags, some), np.divide(keys, 1e6)):
            replay.states[verdict.state] += 1
            if verdict.notice is not None:
                found |= {alarm.id: alarm for alarm in process.open_alarms}
        replay.span = Span(keys[0] if replay.span is None else replay.span.start, keys[-1])
    replay.alarms = list(map(views.found_alarm, found.values()))
    return replay


def _gone(process: ProcessMonitor, history: History, newest: int | None) -> list[Alarm]:
    """The stored alarms that would be gone for more than half of their time."""
    if process.baseline is None:
        return []
    replay = _replay(process, history, ALWAYS.start, newest)
    if replay.span is None:
        return []
    gone = []
    for kind in alarms.KINDS:
        left = [alarms.span_of(each, newest) for each in replay.alarms if each["kind"] == kind]
        starts, ends = np.reshape(left, (-1, 2)).T
        for alarm in alarms.overlapping(history, replay.span, [kind]):
            span = alarms.span_of(alarm, newest)
            shared = np.minimum(ends, span.end) - np.maximum(starts, span.start)
            if 2 * shared.clip(0).sum() < span.length or not (shared >= 0).any():
                gone.append(alarm)
    return gone


def _losses(silenced: Sequence[Alarm], marked: Span) -> Iterable[str]:
    elsewhere = [alarm for alarm in silenced if not alarms.span_of(alarm).overlaps(marked)]
    if others := [alarm for alarm in elsewhere if not alarm["normal"]]:
        yield (
            f"Alarms at other times that this mark would silence too: {len(others):,}. "
            "Check that none was a real fault, since the like of them will not alarm again."
        )
    if faults := [alarm for alarm in silenced if alarm["label"] is not None]:
        yield f"Alarms labelled as faults that this mark would silence: {len(faults):,}."


def _most_severe(found: Iterable[A]) -> list[A]:
    worst = heapq.nlargest(PREVIEWED_ALARMS, found, key=lambda alarm: alarm["severity"])
    return sorted(worst, key=alarms.span_of)
