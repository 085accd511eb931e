"""What people do to a monitor: set it up, teach it, acknowledge alarms and delete readings."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

import numpy as np

from nearwise import OnlineLDML
from nearwise.errors import InputError
from nearwise.monitor.screening import rows_needed
from nearwise_service.errors import Conflict, NotFound, TooLarge
from nearwise_service.monitors.intake import judge_stored
from nearwise_service.monitors.journal import Journal
from nearwise_service.monitors.records import READINGS, Json, Reading, table_of
from nearwise_service.monitors.reports import alarm_span, find_alarm, readings_in
from nearwise_service.monitors.resource import Monitor
from nearwise_service.monitors.times import Span, seconds
from nearwise_service.runtime.commit import Transaction
from nearwise_service.runtime.limits import check_lengths
from nearwise_service.runtime.resource import Command
from nearwise_service.settings import Limits
from nearwise_service.store import Record


def checked(config: Json, limits: Limits) -> Json:
    tags = list(config.get("treatments", ()))
    if len(tags) > limits.max_tags:
        raise InputError(f"treatments may name {limits.max_tags:,} tags (NEARWISE_MAX_TAGS).")
    check_lengths("The tag", tags, limits)
    return config


def confirm(monitor: Monitor, transaction: Transaction, config: Json) -> tuple[bool, Json]:
    """Answer a PUT: whether it has made the monitor, and the monitor's state."""
    for name, value in monitor.config.items():
        if config[name] != value:
            raise Conflict(
                f"The monitor exists, with {name} {value!r:.200} and not {config[name]!r:.200}. "
                "PATCH changes that, and keeps the history and the labels."
            )
    return transaction.created, monitor.describe()


def configure(monitor: Monitor, transaction: Transaction, changes: Json, limits: Limits) -> Json:
    if monitor.config | changes != monitor.config:
        _require_room(monitor, limits, 0, changes.get("memory"))
        journal = Journal(monitor, transaction)
        transaction.run(Command("configure", changes))
        journal.close()
    return monitor.describe()


def set_baseline(
    monitor: Monitor, transaction: Transaction, ranges: Sequence[Span], limits: Limits
) -> Json:
    """Fit a baseline. The first also judges what is stored after it, which has no score yet."""
    spans = _joined(ranges)
    stretches = readings_in(transaction.history, spans, len(monitor.tags), limits)
    for span, records in zip(spans, stretches, strict=True):
        if not records:
            raise InputError(
                f"No readings are stored from {span}. A baseline of this monitor needs at least "
                f"{rows_needed(len(monitor.tags))} rows: send them first, or choose another range."
            )
    if not spans:
        raise InputError(f"Give ranges with at least {rows_needed(len(monitor.tags))} rows in all.")
    fields = {
        "ranges": [span.to_json() for span in spans],
        "breaks": list(accumulate(map(len, stretches[:-1]))),
    }
    records = [record for stretch in stretches for record in stretch]
    journal, first = Journal(monitor, transaction), monitor.process.baseline is None
    baseline = transaction.run(_with_rows("baseline", fields, monitor, records, limits))
    journal.close()
    answer: Json = baseline | {"judged": 0}
    if first:
        answer["judged"], warnings = judge_stored(monitor, transaction, spans[-1].end, limits)
        answer["warnings"] = [*answer["warnings"], *warnings]
    return answer


def add_label(
    monitor: Monitor, transaction: Transaction, name: str, what: Span | int, limits: Limits
) -> Json:
    """Label a range of time, or the alarm with this id."""
    check_lengths("The label", [name], limits)
    history, alarm = transaction.history, None
    if isinstance(what, Span):
        span = what
    else:
        alarm = _alarm(monitor, transaction, what)
        span = alarm_span(history, alarm)
    (records,) = readings_in(history, [span], len(monitor.tags), limits)
    if not records:
        raise InputError(f"No readings are stored from {span}. Send them before their label.")
    fields = {"label": name, **span.to_json(), "rows": len(records), "alarm": alarm and alarm["id"]}
    label: Json = transaction.run(_with_rows("label", {"label": fields}, monitor, records, limits))
    if alarm is not None:
        _amend(monitor, transaction, alarm, label=name)
    return label


def remove_label(monitor: Monitor, transaction: Transaction, id: int) -> None:
    if id not in monitor.labels:
        raise NotFound(f"The monitor has no label {id}. GET /labels lists those that it has.")
    alarm = monitor.labels[id]["alarm"]
    transaction.run(Command("unlabel", {"id": id}))
    if alarm is not None:
        names = [label["label"] for label in monitor.labels.values() if label["alarm"] == alarm]
        remaining = names[-1] if names else None
        with suppress(NotFound):  # A label outlives its alarm.
            _amend(monitor, transaction, _alarm(monitor, transaction, alarm), label=remaining)


def acknowledge(monitor: Monitor, transaction: Transaction, id: int) -> Json:
    return _amend(monitor, transaction, _alarm(monitor, transaction, id), acknowledged=True)


def delete_readings(monitor: Monitor, transaction: Transaction, span: Span) -> Json:
    """If the newest reading goes, the stream starts again after the newest that is left."""
    history, ledger = transaction.history, monitor.ledger
    count = history.count(READINGS, *span)
    if ledger.newest is not None and span.start <= ledger.newest <= span.end:
        record = next(history.scan(READINGS, end=span.start - 1, reverse=True), None)
        last = None if record is None else Reading.of(record).verdict
        journal = Journal(monitor, transaction)
        monitor.process.restart()
        ledger.newest, ledger.last = None if record is None else record.key, last
        ledger.state = "no_data" if monitor.process.baseline else "no_baseline"
        journal.close()
    if count:
        history.delete(READINGS, *span)
    return {"deleted": count}


def _alarm(monitor: Monitor, transaction: Transaction, id: int) -> Json:
    """The open alarm comes from the ledger, since it may outlast its record's retention."""
    alarm = monitor.ledger.alarm
    return alarm if alarm and alarm["id"] == id else find_alarm(transaction.history, id)


def _amend(monitor: Monitor, transaction: Transaction, alarm: Json, **changes: object) -> Json:
    journal = Journal(monitor, transaction)
    amended = journal.amend_alarm(alarm, **changes)
    if amended != alarm:
        journal.close()
    return amended


def _joined(ranges: Iterable[Span]) -> list[Span]:
    """The ranges in order, with those that overlap made one, so that no row counts twice."""
    spans: list[Span] = []
    for span in sorted(ranges):
        if spans and spans[-1].overlaps(span):
            spans[-1] = Span(spans[-1].start, max(spans[-1].end, span.end))
        else:
            spans.append(span)
    return spans


def _with_rows(
    op: str, fields: dict[str, Any], monitor: Monitor, records: list[Record], limits: Limits
) -> Command:
    """A command that holds its rows, and so outlives the history."""
    values = table_of(monitor.tags, records).values
    columns = np.flatnonzero(~np.isnan(values).all(axis=0))
    _require_room(monitor, limits, values.nbytes, None)
    arrays = {
        "values": np.ascontiguousarray(values[:, columns]),
        "times": np.array([seconds(record.key) for record in records]),
    }
    return Command(op, fields | {"tags": [monitor.tags[column] for column in columns]}, arrays)


def _require_room(monitor: Monitor, limits: Limits, more: int, memory: int | None) -> None:
    library = OnlineLDML(memory=memory or monitor.config["memory"])
    needed = monitor.nbytes + more + library.max_nbytes(len(monitor.tags))
    if needed > limits.max_resource_bytes:
        raise TooLarge(
            f"The monitor could grow to {needed:,} bytes, and may hold "
            f"{limits.max_resource_bytes:,} (NEARWISE_MAX_RESOURCE_BYTES). "
            "Delete labels, choose shorter ranges, or lower its memory."
        )
