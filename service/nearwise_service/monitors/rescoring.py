"""Judge stored readings again, a step at a time, while live ones keep arriving.

A step judges some thousand readings on a copy of the monitor, outside its queue. A short write then
stores their verdicts, puts the alarms that have closed in place of the old ones, and logs how far
the rescore has come, so any worker can carry on from there. If the last step reaches the newest
reading, the live stream continues from where the rescore stands.
"""

import asyncio
from bisect import bisect_right
from collections import deque
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from nearwise.data.times import iso
from nearwise.monitor import ProcessMonitor
from nearwise_service.errors import Conflict
from nearwise_service.monitors import alarms, descriptions, remarks, revisions, trends
from nearwise_service.monitors.alarms import leading_tag, span_of
from nearwise_service.monitors.journal import Journal, follows
from nearwise_service.monitors.records import READINGS, stored_tags, table_of
from nearwise_service.monitors.resource import Monitor, Rescore
from nearwise_service.monitors.views import found_alarm
from nearwise_service.runtime.commit import Transaction
from nearwise_service.runtime.registry import Runtime
from nearwise_service.runtime.resource import Command
from nearwise_service.runtime.retries import RequestKey
from nearwise_service.schemas.monitors.answers import Alarm, Description, FoundAlarm, Kind
from nearwise_service.schemas.monitors.times import ALWAYS, Span
from nearwise_service.store import History, PendingHistory, Record

STEP_READINGS = 4000
STEP_VALUES = 200_000
# A warm-up must let the offsets settle, which takes a share of the baseline's rows.
WARM_UP_SHARE = 0.3
FEWEST_WARM_UP_READINGS = 200
MOST_WARM_UP_READINGS = 30_000
RETRY_SECONDS = 0.5


@dataclass(frozen=True)
class RescoreStep:
    """Readings that have been judged again, but not yet stored.

    Attributes:
        records: The readings that were next, as they were stored.
        keys: The times of those that were judged, and `verdicts` the new verdicts on them.
        carried: The alarms that were open before the first.
        closed: The alarms that have closed since.
        process: What has judged them.
    """

    records: list[Record]
    keys: list[int]
    verdicts: revisions.Rejudged
    carried: list[FoundAlarm]
    closed: list[FoundAlarm]
    process: ProcessMonitor


async def begin(runtime: Runtime, name: str, span: Span, key: RequestKey | None) -> Description:
    """Begin a rescore, which goes on as the monitor's job."""
    total = await runtime.browse(Monitor, name, lambda history: history.count(READINGS, *span))
    plan = partial(_begin, span=span, total=total)
    state = await runtime.write(Monitor, name, plan, request_key=key)
    runtime.start_job(Monitor, name)
    return state


def _begin(monitor: Monitor, transaction: Transaction, span: Span, total: int) -> Description:
    """One that is under way starts over, with both ranges."""
    if monitor.process.baseline is None:
        raise Conflict("The monitor has no baseline to judge readings by. Set one first.")
    if monitor.rescore is not None:
        running = monitor.rescore.afresh()
        span = Span(min(span.start, running.start), max(span.end, running.end))
        total = max(total, running.total)
    transaction.run(planned(monitor, transaction.history, span, total).command())
    return descriptions.describe(monitor)


def planned(monitor: Monitor, history: History, span: Span, total: int) -> Rescore:
    """A rescore that starts before any alarm that its span would cut."""
    assert monitor.process.baseline is not None
    start = span.start
    while True:
        cut = alarms.overlapping(history, Span(start, start))
        earliest = min((span_of(alarm).start for alarm in cut), default=start)
        if earliest == start:
            break
        start = earliest
    rows = round(WARM_UP_SHARE * monitor.process.baseline.rows)
    rows = min(max(rows, FEWEST_WARM_UP_READINGS), MOST_WARM_UP_READINGS)
    earlier = deque(islice(history.scan(READINGS, end=start - 1, reverse=True), rows), maxlen=1)
    warm_up = earlier[0].key if earlier else start
    total += history.count(READINGS, start, span.start - 1)
    return Rescore(warm_up=warm_up, start=start, end=span.end, total=total)


async def run(runtime: Runtime, name: str) -> None:
    """A monitor's background work: its rescore, and the summaries that its history lacks."""
    if await _rescore(runtime, name):
        while await runtime.read(Monitor, name, lambda monitor: monitor.ledger.summarizing):
            await runtime.write(Monitor, name, _summarize)


async def finish(runtime: Runtime, name: str) -> None:
    """Return once no rescore is under way, having done the work unless another task does."""
    while not await _rescore(runtime, name):
        await asyncio.sleep(RETRY_SECONDS)


def _summarize(monitor: Monitor, transaction: Transaction) -> None:
    ledger = monitor.ledger
    whole = trends.summarize(transaction.history, Span(ALWAYS.end, ALWAYS.end), len(monitor.tags))
    ledger.summarizing = 0 if whole else ledger.summarizing + 1
    transaction.log(monitor.position())


async def _rescore(runtime: Runtime, name: str) -> bool:
    """Take steps until none is left, or return False as soon as another task has taken one."""
    while (trial := await runtime.read(Monitor, name, Monitor.copy)).rescore is not None:
        step = await runtime.work(Monitor, name, partial(next_step, trial))
        if not await runtime.write(Monitor, name, partial(_commit, trial=trial, step=step)):
            return False
    return True


def next_step(trial: Monitor, history: History) -> RescoreStep:
    """Judge the next readings on a copy, but none past the rescore's end once no alarm is open."""
    rescore = trial.rescore
    process = trial.process
    assert rescore is not None
    if rescore.cursor is None:
        process.restart()
    else:
        process.resume(rescore.stream, rescore.arrays)
    carried = _open_alarms(process)
    seen = {alarm.id: alarm for alarm in process.open_alarms}
    records = _upcoming(trial, history)
    keys = [record.key for record in records]
    each = process.observe_each(table_of(stored_tags(history), records), np.divide(keys, 1e6))
    verdicts = list(islice(each, bisect_right(keys, rescore.end)))
    while len(verdicts) < len(keys) and process.open_alarms:
        verdicts.append(next(each))
    for verdict in verdicts:
        if verdict.alarm is not None:
            seen |= {alarm.id: alarm for alarm in (verdict.alarm, verdict.drift) if alarm}
    closed = [found_alarm(alarm) for alarm in seen.values() if alarm.end is not None]
    rejudged = revisions.rejudged(records[: len(verdicts)], verdicts)
    return RescoreStep(records, keys[: len(verdicts)], rejudged, carried, closed, process)


def _upcoming(monitor: Monitor, history: History) -> list[Record]:
    """The readings of the next step, which is either of the warm-up or after it."""
    rescore = monitor.rescore
    assert rescore is not None
    count = min(STEP_READINGS, STEP_VALUES // max(len(monitor.tags), 1) + 1)
    start = rescore.warm_up if rescore.cursor is None else rescore.cursor + 1
    warm_up = list(islice(history.scan(READINGS, start, rescore.start - 1), count))
    later = history.scan(READINGS, start, monitor.ledger.newest, size=count)
    return warm_up or list(islice(later, count))


def _commit(monitor: Monitor, transaction: Transaction, trial: Monitor, step: RescoreStep) -> bool:
    """Store a step if it is still the next one. False says that another task has the work."""
    history = transaction.history
    rescore = monitor.rescore
    if rescore is None or trial.rescore is None or monitor.version != trial.version:
        return True
    if rescore.place != trial.rescore.place:
        return rescore.cursor is None
    if rescore.end != trial.rescore.end or _is_outdated(step, monitor, trial, history.stored):
        step = next_step(monitor.copy(), history)
    if step.closed or step.process.open_alarms:  # Naming them had the faults learned.
        monitor.process.take_faults(step.process.fault_library)
    if step.keys and step.keys[-1] < rescore.start:
        transaction.run(_warmed(monitor, history, rescore, step).command())
    else:
        _store(monitor, transaction, rescore, step)
    return True


def _is_outdated(step: RescoreStep, monitor: Monitor, trial: Monitor, history: History) -> bool:
    """Whether other readings are next by now. They are read again only if that can be so."""
    is_behind = bool(step.records) and step.records[-1].key != trial.ledger.newest
    is_amended = monitor.ledger.amendments != trial.ledger.amendments
    if is_behind and not is_amended and monitor.retention_days is None:
        return False
    return step.records != _upcoming(monitor, history)


def _warmed(monitor: Monitor, history: History, rescore: Rescore, step: RescoreStep) -> Rescore:
    """The rescore after a step of its warm-up. If that ends in an alarm, it starts from there."""
    cursor = step.keys[-1]
    starts = [span_of(alarm).start for alarm in _open_alarms(step.process)]
    if starts and history.first(READINGS, cursor + 1, rescore.start - 1) is None:
        return planned(monitor, history, Span(min(starts), rescore.end), rescore.total)
    return _after(rescore, step, 0)


def _store(monitor: Monitor, transaction: Transaction, rescore: Rescore, step: RescoreStep) -> None:
    history = transaction.history
    ledger = monitor.ledger
    if not rescore.done and _covers_everything(history, rescore):
        ledger.stale = []
    start = rescore.start if rescore.cursor is None else max(rescore.start, rescore.cursor + 1)
    span = Span(start, step.keys[-1] if step.keys else start - 1)
    takes_over = bool(step.keys) and span.end == ledger.newest
    if takes_over:
        monitor.process.resume(*step.process.position())
    journal = Journal(monitor, transaction)
    end = rescore.end
    if step.keys:
        for kind in alarms.KINDS:
            end = max(end, _replace_alarms(monitor, history, journal, step, kind, span, takes_over))
        judged, revises, records = step.verdicts
        trends.renew_severities(history, judged["key"], judged["judgement"]["severity"])
        revisions.replace(history, span, judged[revises])
        history.put(READINGS, records)
    if takes_over:
        last = ledger.last = revisions.last_verdict(history, span.end)
        assert last is not None
        last["alarm"] = next((alarm["id"] for alarm in ledger.open_alarms), None)
        ledger.state = last["state"]
    if end > rescore.end:
        more = history.stored.count(READINGS, rescore.end + 1, end)
        rescore = replace(rescore, end=end, total=rescore.total + more)
    is_past = history.first(READINGS, span.end + 1, end) is None and not step.process.open_alarms
    if takes_over or is_past or not step.keys:
        shown = descriptions.rescoring(rescore)
        journal.add_event("rescored", {"start": shown["start"], "end": shown["end"]})
        transaction.run(Command("rescore"))
    else:
        transaction.run(_after(rescore, step, rescore.done + len(step.keys)).command())
    journal.close()


def _after(rescore: Rescore, step: RescoreStep, done: int) -> Rescore:
    stream, arrays = step.process.position()
    return replace(rescore, done=done, cursor=step.keys[-1], stream=stream, arrays=arrays)


def _replace_alarms(
    monitor: Monitor,
    history: PendingHistory,
    journal: Journal,
    step: RescoreStep,
    kind: Kind,
    span: Span,
    takes_over: bool,
) -> int:
    """Put a step's alarms of one kind in place of the old ones, and return when those end.

    The live alarm is left to the live stream until the rescore takes that over. An old alarm waits
    while a new one that may take its id is open.
    """
    ledger = monitor.ledger
    live = ledger.open_alarm(kind)
    closed = [alarm for alarm in step.closed if alarm["kind"] == kind]
    still_open = [alarm for alarm in _open_alarms(step.process) if alarm["kind"] == kind]
    new = [*closed, *still_open] if takes_over else closed
    waiting = ALWAYS.end if takes_over or not still_open else span_of(still_open[0]).start
    carried = [span_of(alarm).start for alarm in step.carried if alarm["kind"] == kind]
    # Unless an alarm closes, those before the step are still waiting.
    since = min([span.start, *carried]) if new else span.start
    stored = list(alarms.overlapping(history, Span(since, span.end), [kind], bool(new)))
    old = {alarm["id"]: alarm for alarm in stored if alarm["end"] is not None}
    if live is not None and takes_over:
        old[live["id"]] = live

    for found in new:
        former = _predecessor(found, old, spare_live=bool(still_open and found["end"]))
        alarm = remarks.inherit(history, _successor(monitor, found, former), former)
        old.pop(alarm["id"], None)
        alarm["follows"] = _followed(monitor, history, journal, found)
        misplaced = remarks.misplaced(alarm, monitor.labels.values(), ledger.newest)
        ledger.misplaced = sorted({*ledger.misplaced, *misplaced})
        if alarm["end"] is None and (live is None or live["id"] != alarm["id"]):
            is_new = alarm["shelved"] or history.get(alarms.ALARMS, alarm["id"]) is None
            ledger.announced += kind == "sudden" and is_new and not journal.shelved
            ledger.untold = [*ledger.untold, alarm["id"]]
            journal.announce(alarm | {"shelved": journal.shelved})
        elif live is not None and live["id"] == alarm["id"] and _is_news(live, alarm):
            journal.announce(alarm)
        else:
            journal.keep(alarm)

    for alarm in old.values():
        own = span_of(alarm)
        if alarm["end"] is None:
            journal.announce(
                alarm | {"end": iso(span.end), "reason": "rescore", "superseded": True}
            )
        elif alarm["superseded"] or own.end > span.end or own.end >= waiting:
            continue
        elif history.first(READINGS, *own) is None:
            continue  # Its readings are gone, so nothing has judged it wrong.
        elif alarm["acknowledged"] or alarm["label_id"] is not None:
            journal.keep(alarm | {"superseded": True})
        else:
            alarms.store(history, [], removed=[alarm])
    return max((span_of(each).end for each in stored if not each["superseded"]), default=span.start)


def _predecessor(found: FoundAlarm, old: dict[int, Alarm], spare_live: bool) -> Alarm | None:
    """The old alarm that a new one is most like, and takes the id of.

    The live alarm's id may be spared for a later one that is open too.
    """
    span = span_of(found)

    def is_alike(alarm: Alarm) -> bool:
        own = span_of(alarm)
        mostly_shared = 2 * own.shared(span) >= max(own.length, span.length)
        return own.overlaps(span) and (mostly_shared or leading_tag(alarm) == leading_tag(found))

    alike = [each for each in old.values() if is_alike(each) and (each["end"] or not spare_live)]
    return max(alike, key=lambda alarm: span_of(alarm).shared(span), default=None)


def _successor(monitor: Monitor, found: FoundAlarm, former: Alarm | None) -> Alarm:
    if former is not None:
        return alarms.numbered(found, former["id"], former["shelved"])
    monitor.ledger.last_alarm += 1
    return alarms.numbered(found, monitor.ledger.last_alarm)


def _followed(
    monitor: Monitor, history: History, journal: Journal, found: FoundAlarm
) -> int | None:
    """The id of the alarm that a gap closed just before this one."""
    start = span_of(found).start
    stored = islice(alarms.overlapping(history, Span(ALWAYS.start, start - 1), ["sudden"]), 1)
    for earlier in [*journal.alarms.values(), *stored]:
        if earlier["reason"] == "gap" and not earlier["superseded"]:
            end = span_of(earlier).end
            resumed = history.first(READINGS, end + 1)
            if resumed is not None and follows(monitor, Span(end, resumed.key), found):
                return earlier["id"]
    return None


def _is_news(old: Alarm, new: Alarm) -> bool:
    return any(old.get(name) != new.get(name) for name in ("end", "fault", "acknowledged"))


def _covers_everything(history: History, rescore: Rescore) -> bool:
    before = history.first(READINGS, end=rescore.start - 1)
    return before is None and history.first(READINGS, rescore.end + 1) is None


def _open_alarms(process: ProcessMonitor) -> list[FoundAlarm]:
    return list(map(found_alarm, process.open_alarms))
