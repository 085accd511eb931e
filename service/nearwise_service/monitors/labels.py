"""Teach a monitor: label faults, mark what was normal, accept a drift, and undo any of those."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

from nearwise.errors import InputError
from nearwise.monitor import FaultLibrary
from nearwise_service.errors import Conflict, NotFound, Refusal
from nearwise_service.monitors import alarms, descriptions, remarks, revisions
from nearwise_service.monitors.commands import require_room
from nearwise_service.monitors.journal import Journal
from nearwise_service.monitors.records import READINGS, stored_tags
from nearwise_service.monitors.resource import Monitor
from nearwise_service.monitors.stretches import as_fields, read_stretches
from nearwise_service.runtime.commit import Transaction
from nearwise_service.runtime.limits import check_lengths
from nearwise_service.runtime.registry import Runtime
from nearwise_service.runtime.resource import Command
from nearwise_service.runtime.retries import RequestKey
from nearwise_service.schemas.monitors.answers import Alarm, Label, LabelledRange
from nearwise_service.schemas.monitors.requests import LabelChange
from nearwise_service.schemas.monitors.times import Span, joined
from nearwise_service.settings import Limits
from nearwise_service.store import History

# A label's rows are logged and held in memory, so it keeps no more rows than a baseline this wide.
LABEL_WIDTH = 200
LEAD_IN_READINGS = 5

Lesson = Callable[[Monitor], list[Command]]
"""Gives the commands that change a monitor's labels, or refuses. It changes nothing itself."""


async def teach(
    runtime: Runtime, name: str, lesson: Lesson, key: RequestKey | None, shown: int | None = None
) -> Label | None:
    """Change the labels, having learned the faults on a copy so that no reading waits.

    The answer is the label whose id is `shown`, or else the newest.
    """
    trial = await runtime.read(Monitor, name, Monitor.copy)
    library = await asyncio.to_thread(_learned, trial, lesson)

    def commit(monitor: Monitor, transaction: Transaction) -> Label | None:
        take(monitor, transaction, lesson, runtime.limits)
        monitor.process.take_faults(library)
        id = shown or max(monitor.labels, default=0)
        return descriptions.label(monitor, id) if id in monitor.labels else None

    return await runtime.write(Monitor, name, commit, request_key=key)


def take(monitor: Monitor, transaction: Transaction, lesson: Lesson, limits: Limits) -> None:
    """Change the labels, and show that on the alarms of their times.

    Only an alarm that a label names, or an open one, is announced: a range may hold hundreds.
    """
    commands = lesson(monitor)
    if not commands:
        return
    if size := sum(array.nbytes for command in commands for array in command.arrays.values()):
        require_room(monitor, limits, size)
    ledger = monitor.ledger
    journal = Journal(monitor, transaction)
    before = dict(monitor.labels)
    for command in commands:
        transaction.run(command)
    every = before | monitor.labels
    changed = [label for id, label in every.items() if before.get(id) != monitor.labels.get(id)]
    named = {label["alarm"] for label in changed}
    found = {alarm["id"]: alarm for alarm in ledger.open_alarms}
    for span in joined(map(Span.of, changed)):
        for alarm in alarms.overlapping(transaction.history, span, superseded=True):
            found.setdefault(alarm["id"], alarm)
    in_force = monitor.labels_in_force()
    for alarm in found.values():
        if remarks.labelled(alarm, in_force, ledger.newest) != alarm:
            is_news = alarm["id"] in named or alarm["end"] is None
            (journal.announce if is_news else journal.keep)(alarm)
    if ledger.state == "drift" and monitor.process.drift is None:
        ledger.state = "no_data"  # Until the next reading, as after a new baseline.
    # A drift that has just been accepted holds only for later readings.
    if any(label["accepted"] is None or label["id"] in before for label in changed):
        journal.outdate("labels")
    journal.close()


def label_command(
    monitor: Monitor, name: str | None, subject: Span | int, limits: Limits, history: History
) -> Command:
    """The command that labels a span or the alarm with an id. No name marks it as normal.

    It holds its rows, and so outlives the history.
    """
    check_lengths("The label", [name], limits)
    alarm = None
    if isinstance(subject, Span):
        span = subject
    else:
        alarm = alarms.find(history, subject)
        span = alarms.span_of(alarm, monitor.ledger.newest)
    count = history.count(READINGS, *span)
    if not count:
        raise InputError(f"No readings are stored from {span}. Send them before their label.")
    taught = span if alarm is None or name is not None else _with_lead_in(history, span)
    tags = stored_tags(history)
    fields, arrays = as_fields(read_stretches(history, [taught], len(tags), LABEL_WIDTH), tags)
    return Command("label", fields | {"label": _label(name, span, count, alarm)}, arrays)


def adding(monitor: Monitor, command: Command) -> list[Command]:
    """A label that is saved again replaces the first, which may be of an alarm that has grown."""
    new: LabelledRange = command.fields["label"]
    ids = [id for id, old in monitor.labels.items() if _is_repeated(old, new)]
    if ids and monitor.labels[max(monitor.labels)] == {"id": ids[-1], **new}:
        return []
    return [command, *(Command("unlabel", {"id": id}) for id in ids)]


def accepting(monitor: Monitor) -> list[Command]:
    """Take the present offsets as normal. Its range is that of the open drift, if there is one."""
    newest = monitor.ledger.newest
    offsets = {str(tag): offset for tag, offset in monitor.process.offsets.items()}
    if newest is None or not any(offsets.values()):
        raise Conflict("There is no drift to accept: no tag has an offset from the baseline.")
    drift = monitor.ledger.open_alarm("drift")
    span = Span(newest, newest) if drift is None else alarms.span_of(drift, newest)
    label = _label(None, span, 0, drift) | {"accepted": offsets, "kind": "drift"}
    return [Command("label", {"label": label})]


def renaming(monitor: Monitor, id: int, change: LabelChange, limits: Limits) -> list[Command]:
    check_lengths("The label", [change.label], limits)
    old = _find(monitor, id)["label"]
    if old is None:
        raise Conflict(f"Label {id} marks readings as normal. Delete it, and label them anew.")
    if old == change.label:
        return []
    alike = [each["id"] for each in monitor.labels.values() if each["label"] == old]
    ids = alike if change.all else [id]
    return [Command("rename", {"id": each, "label": change.label}) for each in ids]


def removing(monitor: Monitor, id: int) -> list[Command]:
    _find(monitor, id)
    return [Command("unlabel", {"id": id})]


def _with_lead_in(history: History, span: Span) -> Span:
    """An alarm's span, with the readings that raised the smoothed score to the limit."""
    earlier = islice(history.scan(READINGS, end=span.start - 1, reverse=True), LEAD_IN_READINGS)
    start = span.start
    for key, _, verdict in revisions.readings(history, earlier):
        if verdict is None or verdict["state"] not in ("normal", "drift"):
            break
        start = key
    return Span(start, span.end)


def _learned(trial: Monitor, lesson: Lesson) -> FaultLibrary | None:
    with suppress(InputError, Refusal):  # The write refuses it too, unless it is a retry.
        for command in lesson(trial):
            trial.apply(command)
        return trial.process.fault_library
    return None


def _label(name: str | None, span: Span, rows: int, alarm: Alarm | None) -> LabelledRange:
    return {
        "label": name,
        "normal": name is None,
        "accepted": None,
        **span.to_json(),
        "rows": rows,
        "alarm": None if alarm is None else alarm["id"],
        "kind": None if alarm is None else alarm["kind"],
        "tags": [] if alarm is None else alarms.leaders(alarm),
        "warnings": [],
    }


def _is_repeated(old: Label, new: LabelledRange) -> bool:
    alike = (old["label"], old["start"], old["accepted"]) == (new["label"], new["start"], None)
    return alike and Span.of(old).end <= Span.of(new).end


def _find(monitor: Monitor, id: int) -> Label:
    if id not in monitor.labels:
        raise NotFound(f"The monitor has no label {id}. GET /labels lists those that it has.")
    return monitor.labels[id]
