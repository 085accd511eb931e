"""Fit a baseline beside the monitor's queue, and then set it, or show what it would do."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

import numpy as np

from nearwise.data.times import iso
from nearwise.errors import InputError
from nearwise.monitor import Alarm, ProcessMonitor, rows_needed
from nearwise.snapshot import pack
from nearwise_service.errors import Busy, NotFound, Refusal
from nearwise_service.monitors import commands
from nearwise_service.monitors.journal import Journal
from nearwise_service.monitors.records import (
    BASELINES,
    READINGS,
    READINGS_AT_ONCE,
    Json,
    alarm_json,
    baseline_json,
    sealed,
    stored_tags,
    table_of,
)
from nearwise_service.monitors.resource import KEPT_BASELINES, Monitor, Rescore
from nearwise_service.monitors.stretches import (
    Stretch,
    as_fields,
    as_tables,
    kept_stretches,
    merged,
    read_stretches,
)
from nearwise_service.monitors.times import ALWAYS, Span, joined, key_of, seconds
from nearwise_service.runtime.commit import RequestKey, Transaction
from nearwise_service.runtime.registry import Runtime
from nearwise_service.runtime.resource import Command
from nearwise_service.settings import Limits
from nearwise_service.store import History, Record

ATTEMPTS = 5
PREVIEWED_READINGS, PREVIEWED_ALARMS = 1_000_000, 200


@dataclass(frozen=True)
class Choice:
    """A baseline's readings: new `ranges`, and those of the baseline whose id is `earlier`.

    With `without`, they are those of the baseline in force, less its range at that index.
    """

    ranges: Sequence[Span] = ()
    earlier: int | None = None
    without: int | None = None


@dataclass(frozen=True)
class Fit:
    """A copy of a monitor that has been fitted, and what is to be stored with it.

    Attributes:
        basis: The incarnation and the version of the monitor that was copied.
        settings: The settings that were changed, if that was the cause of the fit.
        baseline: A new baseline, as the list of baselines has it. The rest describe it too.
        period: The usual seconds between its rows.
        rows: Its rows, kept so that it can be set again when its readings have expired.
        later: How many readings are stored after it.
        passed_over: Whether readings that are not its own are stored before its end.
    """

    process: ProcessMonitor
    basis: tuple[int, int]
    settings: Json = field(default_factory=dict)
    baseline: Json | None = None
    period: float = 0.0
    rows: Record | None = None
    later: int = 0
    passed_over: bool = False


class _NeedsFit(Refusal):
    """A write hands back a copy of the monitor to fit, since it has no fit of this version."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor.copy()


async def set_baseline(
    runtime: Runtime, name: str, choice: Choice, key: RequestKey | None = None
) -> Json:
    """Set a baseline. A monitor's first also begins a rescore of the readings after it."""

    def commit(fit: Fit | None, monitor: Monitor, transaction: Transaction) -> Json:
        first = monitor.process.baseline is None
        fit = adopt(monitor, transaction, fit, runtime.limits)
        answer = monitor.describe_baseline() or {}
        if first and fit.later:
            start = key_of(answer["ranges"][-1]["end"]) + 1
            rescore = Rescore(start=start, end=ALWAYS.end, total=fit.later, warm=False)
            transaction.run(rescore.command())
        return answer | {"judged": fit.later if first else 0}

    return await _write_fitted(runtime, name, partial(fit_choice, choice=choice), commit, key)


async def change_settings(
    runtime: Runtime, name: str, changes: Json, key: RequestKey | None
) -> Json:
    """Change some settings. If the baseline rests on them, it is fitted again."""
    parameters = {name: value for name, value in changes.items() if name != "retention_days"}

    def refit(monitor: Monitor, history: History) -> Fit:
        monitor.process.configure(**parameters)
        return Fit(monitor.process, (history.incarnation, monitor.version), changes)

    def commit(fit: Fit | None, monitor: Monitor, transaction: Transaction) -> Json:
        commands.require_room(monitor, runtime.limits, 0, changes.get("memory"))
        baseline = monitor.process.baseline
        if baseline and not baseline.fits(monitor.process.parameters.changed(**parameters)):
            adopt(monitor, transaction, fit, runtime.limits)
        elif (config := monitor.config) | changes != config:
            journal = Journal(monitor, transaction)
            transaction.run(Command("configure", changes))
            if any(monitor.config[name] != config[name] for name in parameters):
                journal.outdate("settings")
            journal.close()
        return monitor.describe()

    return await _write_fitted(runtime, name, refit, commit, key)


def preview(monitor: Monitor, history: History, choice: Choice) -> Json:
    """What a baseline would be, and its alarms in the history. It uses up `monitor`, a copy."""
    fit = fit_choice(monitor, history, choice)
    process, tags, entry = fit.process, stored_tags(history), fit.baseline or {}
    assert process.baseline is not None
    oldest = next(islice(history.scan(READINGS, reverse=True), PREVIEWED_READINGS, None), None)
    records = history.scan(READINGS, oldest and oldest.key + 1)
    process.restart()
    alarms: dict[int, Alarm] = {}
    first, last, readings, in_alarm = None, None, 0, 0
    while some := list(islice(records, min(READINGS_AT_ONCE, PREVIEWED_READINGS - readings))):
        times = [seconds(record.key) for record in some]
        for verdict in process.observe_each(table_of(tags, some), times):
            if verdict.alarm is not None:
                alarms[verdict.alarm.id] = verdict.alarm
                in_alarm += 1
        first, last, readings = first or iso(some[0].key), iso(some[-1].key), readings + len(some)
    worst = heapq.nlargest(PREVIEWED_ALARMS, alarms, key=lambda id: alarms[id].severity)
    outcome = {
        "start": first,
        "end": last,
        "readings": readings,
        "in_alarm": in_alarm / max(readings, 1),
        "count": len(alarms),
        "alarms": [alarm_json(alarms[id]) for id in sorted(worst)],
    }
    shown = {"id": None, "ranges": entry["ranges"], "readings": entry["readings"]}
    return shown | baseline_json(process.baseline) | {"judged": 0, "history": outcome}


async def _write_fitted(
    runtime: Runtime,
    name: str,
    fit_copy: Callable[[Monitor, History], Fit],
    commit: Callable[[Fit | None, Monitor, Transaction], Json],
    key: RequestKey | None,
) -> Json:
    """Try the write first, so that a retry gets its first answer before anything is fitted."""
    fit = None
    for _ in range(ATTEMPTS):
        try:
            return await runtime.write(Monitor, name, partial(commit, fit), request_key=key)
        except _NeedsFit as need:
            fit = await runtime.work(Monitor, name, partial(fit_copy, need.monitor))
    raise Busy(f"The monitor {name!r} kept changing while its baseline was fitted. Try again.")


def adopt(monitor: Monitor, transaction: Transaction, fit: Fit | None, limits: Limits) -> Fit:
    """Put a fit in force, if it was made of the monitor as it now is."""
    history = transaction.history
    if fit is None or fit.basis != (history.incarnation, monitor.version):
        raise _NeedsFit(monitor)
    commands.require_room(monitor, limits, fit.process.nbytes - monitor.process.nbytes)
    journal, first = Journal(monitor, transaction), monitor.process.baseline is None
    state, arrays = fit.process.to_state()
    entry = fit.baseline and fit.baseline | {"time": iso(key_of(transaction.now))}
    fields = {"state": state, "settings": fit.settings, "baseline": entry, "period": fit.period}
    transaction.run(Command("fitted", fields, arrays))
    if fit.rows is not None:
        history.put(BASELINES, [fit.rows])
        history.delete(BASELINES, end=fit.rows.key - KEPT_BASELINES)
    if not first or fit.passed_over:
        journal.outdate("baseline" if entry else "settings")
    monitor.ledger.state = "no_data"
    journal.close()
    return fit


def fit_choice(monitor: Monitor, history: History, choice: Choice) -> Fit:
    """Fit the chosen readings on `monitor`, which must be a copy."""
    tags = stored_tags(history)
    earlier_spans, id = _earlier_ranges(monitor, choice)
    spans = joined([*choice.ranges, *earlier_spans])
    earlier = [] if id is None else kept_stretches(history, id, tags, earlier_spans)
    asked = joined(choice.ranges) if earlier else spans
    stretches = read_stretches(history, asked, len(tags))
    stretches = merged([*stretches, *earlier, *_expired(monitor, history, asked, tags)], len(tags))
    for span in asked:
        kept = any(span.overlaps(each.span) for each in stretches)
        if not kept and history.first(READINGS, *span) is None:
            raise InputError(
                f"No readings are stored from {span}. A baseline of this monitor needs at least "
                f"{rows_needed(len(tags))} rows: send them first, or choose another range."
            )
    if not stretches:
        raise InputError(f"Give ranges with at least {rows_needed(len(tags))} rows in all.")
    times = [each.times for each in stretches]
    baseline = monitor.process.fit_baseline(as_tables(stretches, tags), times)

    stored = sum(history.count(READINGS, *span) for span in spans)
    id = monitor.baselines[-1]["id"] + 1 if monitor.baselines else 1
    entry = {"id": id, "ranges": [span.to_json() for span in spans], "limit": baseline.limit}
    entry |= {"readings": max(stored, sum(map(len, times))), "rows": baseline.rows}
    fit = Fit(monitor.process, (history.incarnation, monitor.version), baseline=entry)
    return replace(
        fit,
        period=float(np.median(np.diff(np.concatenate(times)))),
        rows=sealed(id, pack(*as_fields(stretches, tags))),
        later=history.count(READINGS, spans[-1].end + 1),
        passed_over=history.count(READINGS, end=spans[-1].end) > stored,
    )


def _earlier_ranges(monitor: Monitor, choice: Choice) -> tuple[list[Span], int | None]:
    """The ranges that a choice takes from an earlier baseline, and that baseline's id."""
    if choice.without is not None:
        current = monitor.baselines[-1] if monitor.baselines else {"ranges": []}
        spans = list(map(Span.of, current["ranges"]))
        if choice.without >= len(spans):
            raise NotFound(f"The baseline has {len(spans)} ranges, which are counted from 0.")
        if len(spans) == 1:
            raise InputError("That is the baseline's only range. PUT another baseline instead.")
        del spans[choice.without]
        return spans, current["id"]
    if choice.earlier is None:
        return [], None
    for baseline in monitor.baselines:
        if baseline["id"] == choice.earlier:
            return list(map(Span.of, baseline["ranges"])), choice.earlier
    raise NotFound(f"The monitor has no baseline {choice.earlier}. GET /baselines lists them.")


def _expired(
    monitor: Monitor, history: History, spans: Sequence[Span], tags: Sequence[str]
) -> list[Stretch]:
    """The rows that baselines have kept of some spans, from before the oldest stored reading."""
    oldest = history.first(READINGS)
    end = ALWAYS.end if oldest is None else oldest.key - 1
    gone = [Span(span.start, min(span.end, end)) for span in spans if span.start <= end]
    stretches: list[Stretch] = []
    for baseline in monitor.baselines:
        if any(Span.of(each).overlaps(span) for each in baseline["ranges"] for span in gone):
            kept = kept_stretches(history, baseline["id"], tags, gone)
            stretches = merged([*stretches, *kept], len(tags))
    return stretches
