"""What people do to a monitor: make it, label, acknowledge, shelve, and delete readings."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from nearwise import OnlineLDML
from nearwise.data.times import iso
from nearwise.errors import InputError, UnknownIdError
from nearwise_service.errors import Conflict, NotFound, TooLarge
from nearwise_service.monitors import trends
from nearwise_service.monitors.alarms import alarms_in, find_alarm, labelled, readings_span
from nearwise_service.monitors.journal import Journal
from nearwise_service.monitors.records import ALARMS, READINGS, Json, alarm_of, stored_tags
from nearwise_service.monitors.resource import Monitor
from nearwise_service.monitors.stretches import as_fields, read_stretches
from nearwise_service.monitors.times import Span, key_of
from nearwise_service.runtime.commit import RequestKey, Transaction
from nearwise_service.runtime.limits import check_lengths
from nearwise_service.runtime.registry import Runtime
from nearwise_service.runtime.resource import Command
from nearwise_service.settings import Limits
from nearwise_service.store import History

T = TypeVar("T")

# A label's rows are logged and held in memory, so it keeps no more rows than a baseline this wide.
LABEL_WIDTH = 200


def checked(config: Json, limits: Limits) -> Json:
    """Some settings, in the form in which a monitor gives them back."""
    tags = list(config.get("treatments", ()))
    if len(tags) > limits.max_tags:
        raise InputError(f"treatments may name {limits.max_tags:,} tags (NEARWISE_MAX_TAGS).")
    check_lengths("The tag", [*tags, (config.get("running") or {}).get("tag")], limits)
    complete = Monitor.create({"retention_days": None} | config).config
    return {name: complete[name] for name in config}


def confirm(monitor: Monitor, transaction: Transaction, config: Json) -> tuple[bool, Json]:
    """Answer a PUT: whether it has made the monitor, and the monitor's state."""
    for name, value in monitor.config.items():
        if config[name] != value:
            raise Conflict(
                f"The monitor exists, with {name} {value!r:.200} and not {config[name]!r:.200}. "
                "PATCH changes that, and keeps the history and the labels."
            )
    return transaction.created, monitor.describe()


def label_command(history: History, name: str | None, what: Span | int) -> Command:
    """The command that labels a span or the alarm with an id. No name marks it as normal.

    It holds its rows, and so outlives the history.
    """
    span = what if isinstance(what, Span) else readings_span(history, find_alarm(history, what))
    tags, count = stored_tags(history), history.count(READINGS, *span)
    if not (stretches := read_stretches(history, [span], len(tags), LABEL_WIDTH)):
        raise InputError(f"No readings are stored from {span}. Send them before their label.")
    alarm = None if isinstance(what, Span) else what
    label = {"label": name, **span.to_json(), "rows": count, "alarm": alarm}
    fields, arrays = as_fields(stretches, tags)
    return Command("label", fields | {"label": label}, arrays)


async def teach(
    runtime: Runtime,
    name: str,
    on_copy: Callable[[Monitor], object],
    change: Callable[[Monitor, Transaction], T],
    key: RequestKey | None,
) -> T:
    """Change the labels, having learned the outcome on a copy so that no reading waits."""
    trial = await runtime.read(Monitor, name, Monitor.copy)

    def learn() -> object:
        with suppress(InputError, UnknownIdError, NotFound):  # `change` has the better message.
            on_copy(trial)
        return trial.process.faults

    def commit(monitor: Monitor, transaction: Transaction) -> T:
        answer = change(monitor, transaction)
        monitor.process.take_faults(trial.process.fault_library)
        return answer

    await asyncio.to_thread(learn)
    return await runtime.write(Monitor, name, commit, request_key=key)


def add_label(monitor: Monitor, transaction: Transaction, command: Command, limits: Limits) -> Json:
    check_lengths("The label", [command.fields["label"]["label"]], limits)
    require_room(monitor, limits, command.arrays["values"].nbytes)
    journal = Journal(monitor, transaction)
    label = transaction.run(command)
    _relabel_alarms(monitor, transaction, journal, [label])
    return monitor.describe_label(label["id"])


def rename_label(
    monitor: Monitor, transaction: Transaction, id: int, name: str, every: bool, limits: Limits
) -> Json:
    """Rename a label, or `every` label that has its name."""
    check_lengths("The label", [name], limits)
    label = _label(monitor, id)
    if label["normal"]:
        raise Conflict(f"Label {id} marks readings as normal. Delete it, and label them anew.")
    if label["label"] != name:
        labels, journal = _renamed(monitor, label, every), Journal(monitor, transaction)
        transaction.run(Command("rename", {"ids": [each["id"] for each in labels], "label": name}))
        _relabel_alarms(monitor, transaction, journal, labels)
    return monitor.describe_label(id)


def rename_on_copy(trial: Monitor, id: int, name: str, every: bool) -> None:
    for label in _renamed(trial, _label(trial, id), every):
        trial.process.rename_episode(label["id"], name)


def _renamed(monitor: Monitor, label: Json, every: bool) -> list[Json]:
    alike = [each for each in monitor.labels.values() if each["label"] == label["label"]]
    return alike if every else [label]


def remove_label(monitor: Monitor, transaction: Transaction, id: int) -> None:
    label, journal = _label(monitor, id), Journal(monitor, transaction)
    transaction.run(Command("unlabel", {"id": id}))
    _relabel_alarms(monitor, transaction, journal, [label])


def acknowledge(monitor: Monitor, transaction: Transaction, id: int) -> Json:
    alarm = monitor.ledger.alarm  # The open alarm may outlast its record's retention.
    if alarm is None or alarm["id"] != id:
        alarm = find_alarm(transaction.history, id)
    if not alarm["acknowledged"]:
        journal = Journal(monitor, transaction)
        journal.announce(alarm | {"acknowledged": True})
        journal.close()
        alarm = journal.alarms[id]
    return alarm


def shelve(monitor: Monitor, transaction: Transaction, until: int, reason: str | None) -> Json:
    if until <= (now := key_of(transaction.now)):
        raise InputError(f"'until' is {iso(until)}, which is past: the server has {iso(now)}.")
    monitor.ledger.shelved = {"until": iso(until), "reason": reason}
    journal = Journal(monitor, transaction)
    journal.add_event("shelved", monitor.ledger.shelved)
    journal.close()
    return monitor.describe()


def unshelve(monitor: Monitor, transaction: Transaction) -> Json:
    if (shelved := monitor.ledger.shelved) is not None:
        monitor.ledger.shelved = shelved | {"until": iso(0)}
        Journal(monitor, transaction).close()
    return monitor.describe()


def delete_readings(monitor: Monitor, transaction: Transaction, span: Span) -> Json:
    """Delete readings, with their values in alarms and events.

    If the newest goes, the stream starts again after the newest that is left.
    """
    history, ledger = transaction.history, monitor.ledger
    count, journal = history.count(READINGS, *span), Journal(monitor, transaction)
    if ledger.newest is not None and span.start <= ledger.newest <= span.end:
        journal.rewind(span.start)
    elif not count:
        return {"deleted": 0}
    history.delete(READINGS, *span)
    if not trends.summarize(history, span, len(monitor.tags)):
        ledger.summarizing += 1
    if monitor.rescore is not None:
        transaction.run(replace(monitor.rescore, version=None).command())
    journal.outdate("readings")
    journal.erase(span)
    journal.close()
    return {"deleted": count}


def require_room(monitor: Monitor, limits: Limits, more: int, memory: int | None = None) -> None:
    library = OnlineLDML(memory=memory or monitor.config["memory"])
    needed = monitor.nbytes + more + library.max_nbytes(len(monitor.tags))
    if needed > limits.max_resource_bytes:
        raise TooLarge(
            f"The monitor could grow to {needed:,} bytes, and may hold "
            f"{limits.max_resource_bytes:,} (NEARWISE_MAX_RESOURCE_BYTES). "
            "Delete labels, choose shorter ranges, or lower its memory."
        )


def _label(monitor: Monitor, id: int) -> Json:
    if id not in monitor.labels:
        raise NotFound(f"The monitor has no label {id}. GET /labels lists those that it has.")
    return monitor.labels[id]


def _relabel_alarms(
    monitor: Monitor, transaction: Transaction, journal: Journal, labels: list[Json]
) -> None:
    """Show a change of these labels on their alarms, and close the journal.

    Only an alarm that a label names, or the open one, is announced: a range may hold hundreds.
    """
    history, ledger = transaction.history, monitor.ledger
    named = {label["alarm"] for label in labels} - {None}
    spans = list(map(Span.of, labels))
    around = Span(min(spans).start, max(span.end for span in spans))
    found = [*alarms_in(history, around, superseded=True)]
    found += map(alarm_of, history.get_many(ALARMS, named).values())
    for alarm in {alarm["id"]: alarm for alarm in [*found, ledger.alarm] if alarm}.values():
        if (changed := labelled(alarm, monitor.labels.values(), ledger.newest)) != alarm:
            loud = alarm["id"] in named or alarm["end"] is None
            (journal.announce if loud else journal.keep)(changed)
    journal.outdate("labels")
    journal.close()
