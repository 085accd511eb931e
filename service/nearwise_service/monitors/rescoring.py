"""Judge stored readings again, a step at a time, while live ones keep arriving.

A step judges some hundred readings on a copy of the monitor, outside its queue. A short write then
stores their verdicts, reconciles their alarms with the old ones, and logs how far the rescore has
come, so any worker can carry on from there. If the last step reaches the newest reading, the live
stream continues from where the rescore stands.
"""

import asyncio
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from nearwise.data.times import iso
from nearwise.monitor import Alarm, ProcessMonitor
from nearwise.snapshot import Arrays
from nearwise_service.errors import Conflict
from nearwise_service.monitors import trends
from nearwise_service.monitors.alarms import alarms_in, labelled, span_of
from nearwise_service.monitors.journal import AlarmFollower, Journal
from nearwise_service.monitors.records import (
    ALARMS,
    ALIASES,
    READINGS,
    Json,
    Reading,
    alarm_json,
    alarm_of,
    json_record,
    reading_records,
    stored_tags,
    table_of,
    verdict_json,
)
from nearwise_service.monitors.resource import Monitor, Rescore
from nearwise_service.monitors.times import ALWAYS, Span, iso_each, key_of, seconds
from nearwise_service.runtime.commit import Transaction
from nearwise_service.runtime.registry import Runtime
from nearwise_service.runtime.resource import Command
from nearwise_service.store import History, Record

STEP_READINGS, STEP_VALUES = 1000, 50_000
WARM_UP_READINGS = 200
RETRY_SECONDS = 0.5


@dataclass(frozen=True)
class Step:
    """Readings that have been judged again, but not yet stored.

    Attributes:
        records: The readings as they were stored.
        readings: The same with their new verdicts, which still lack their alarms' ids.
        carried: The alarm that was open before the first reading.
        alarms: The alarm that was open at each.
        position: Where the judging stands after the last.
    """

    records: list[Record]
    readings: list[Reading]
    carried: Alarm | None
    alarms: list[Alarm | None]
    position: tuple[Json, Arrays]


def begin(monitor: Monitor, transaction: Transaction, span: Span, total: int) -> Json:
    """Ask for a rescore. One that is under way starts over, with both ranges."""
    if monitor.process.baseline is None:
        raise Conflict("The monitor has no baseline to judge readings by. PUT /baseline first.")
    start, end = span
    if (running := monitor.rescore) is not None:
        start, end = min(start, running.start), max(end, running.end)
        total = max(total, running.total)
    transaction.run(Rescore(start=start, end=end, total=total).command())
    return monitor.describe()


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
    ledger, journal = monitor.ledger, Journal(monitor, transaction)
    whole = trends.summarize(transaction.history, Span(ALWAYS.end, ALWAYS.end), len(monitor.tags))
    ledger.summarizing = 0 if whole else ledger.summarizing + 1
    journal.close()


async def _rescore(runtime: Runtime, name: str) -> bool:
    """Take steps until none is left, or return False as soon as another task has taken one."""
    job = Job()
    while await runtime.read(Monitor, name, job.look):
        step = await runtime.work(Monitor, name, job.prepare)
        if not await runtime.write(Monitor, name, partial(job.commit, step=step)):
            return False
    return True


class Job:
    """What one task keeps between steps. All of it can be rebuilt from the store."""

    def __init__(self) -> None:
        self._rescore: Rescore | None = None
        self._version: int | None = None
        self._process = ProcessMonitor()
        self._incarnation = 0
        self._newest: int | None = None
        self._alarms: dict[int, Span] = {}  # The stored alarms' spans, when they were first seen.

    def look(self, monitor: Monitor) -> bool:
        """Note where the rescore stands, and tell whether there is one."""
        self._rescore = monitor.rescore
        self._newest = monitor.ledger.newest
        if monitor.rescore is not None and monitor.version != self._version:
            self._process, self._version = monitor.process.copy(), monitor.version
        return monitor.rescore is not None

    def prepare(self, history: History) -> Step | None:
        """Judge the next readings, unless they are the last: those need the monitor's turn."""
        assert self._rescore is not None
        self._incarnation = self._incarnation or history.incarnation
        if self._rescore.version != self._version:
            self._alarms, self._rescore = {}, _from_start(self._rescore, self._version, history)
        self._alarms |= self._newer_alarms(history)
        records, more = _upcoming(history, self._rescore, self._newest)
        return _judge(self._process, history, self._rescore, records) if more else None

    def commit(self, monitor: Monitor, transaction: Transaction, step: Step | None) -> bool:
        """Store a step if it is still the next one. False says that another task has the work."""
        history, stored, planned = transaction.history, monitor.rescore, self._rescore
        if history.incarnation != self._incarnation:
            return False
        if stored is None or planned is None:
            return True
        if monitor.version != self._version:
            return True
        rescore = _from_start(stored, monitor.version, history)
        if (rescore.start, rescore.cursor) != (planned.start, planned.cursor):
            return rescore.cursor is None
        records, more = _upcoming(history, rescore, monitor.ledger.newest)
        if step is None or step.records != records or rescore.end != planned.end:
            step = _judge(monitor.process.copy(), history, rescore, records)
        opening = next(filter(None, step.alarms), None)
        if opening is not None and (start := key_of(opening.start)) < rescore.start:
            # It opened in the warm-up, so start over from there.
            transaction.run(replace(rescore, start=start, version=None).command())
            return True
        spans = self._alarms | self._newer_alarms(history)
        _Reconciliation(monitor, transaction, rescore, step, spans, more).store()
        return True

    def _newer_alarms(self, history: History) -> dict[int, Span]:
        records = history.scan(ALARMS, next(reversed(self._alarms), 0) + 1)
        return {record.key: span_of(alarm_of(record)) for record in records}


def _from_start(rescore: Rescore, version: int | None, history: History) -> Rescore:
    """A copy of the rescore, which starts over if it did not begin under this version."""
    if rescore.version == version:
        return replace(rescore)
    start = rescore.start
    if start != ALWAYS.start:
        cut = alarms_in(history, Span(start, start))
        start = min([start, *(key_of(alarm["start"]) for alarm in cut)])
    end, total, warm = rescore.end, rescore.total, rescore.warm
    return Rescore(start=start, end=end, total=total, warm=warm, version=version)


def _upcoming(history: History, rescore: Rescore, newest: int | None) -> tuple[list[Record], bool]:
    """The readings of the next step, and whether more are stored after them."""
    count = min(STEP_READINGS, STEP_VALUES // max(len(stored_tags(history)), 1) + 1)
    start = rescore.start if rescore.cursor is None else rescore.cursor + 1
    records = list(islice(history.scan(READINGS, start, newest), count + 1))
    return records[:count], len(records) > count


def _judge(
    process: ProcessMonitor, history: History, rescore: Rescore, records: list[Record]
) -> Step:
    """Judge the readings, but none past the rescore's end once no alarm is open."""
    tags, carried = stored_tags(history), None
    if rescore.cursor is None:
        process.restart()
        earlier = history.scan(READINGS, end=rescore.start - 1, reverse=True)
        warm_up = list(islice(earlier, WARM_UP_READINGS * rescore.warm))[::-1]
        process.observe_many(table_of(tags, warm_up), [seconds(each.key) for each in warm_up])
    else:
        process.resume(rescore.stream, rescore.arrays)
        carried = process.alarm
    rows = table_of(tags, records)
    keys = [record.key for record in records]
    verdicts = process.observe_each(rows, np.divide(keys, 1e6))
    readings, alarms = [], []
    for key, time, values in zip(keys, iso_each(keys), rows.values, strict=True):
        if key > rescore.end and process.alarm is None:
            break
        verdict = next(verdicts)
        readings.append(Reading(key, values, verdict_json(time, verdict)))
        alarms.append(verdict.alarm)
    return Step(records, readings, carried, alarms, process.position())


class _Reconciliation:
    """Stores one step: its verdicts, and its alarms in place of the old ones of its time."""

    def __init__(
        self,
        monitor: Monitor,
        transaction: Transaction,
        rescore: Rescore,
        step: Step,
        spans: dict[int, Span],
        more: bool,
    ) -> None:
        self._monitor, self._transaction, self._history = monitor, transaction, transaction.history
        self._rescore, self._step = rescore, step
        start = rescore.start if rescore.cursor is None else rescore.cursor + 1
        self._span = Span(start, step.readings[-1].key if step.readings else start - 1)
        self._exhausted = not more and len(step.readings) == len(step.records)
        self._takes_over = bool(step.readings) and self._span.end == monitor.ledger.newest

        ids = [id for id, span in spans.items() if span.overlaps(self._span)]
        live, own = monitor.ledger.alarm, rescore.alarm
        stored = self._history.get_many(ALARMS, [*ids, *([own["id"]] if own else [])])
        self._old = {id: alarm_of(record) for id, record in stored.items()}
        if own and (claimed := self._old.pop(own["id"], None)) and claimed["acknowledged"]:
            rescore.alarm = own | {"acknowledged": True}
        self._old = {
            id: alarm for id, alarm in self._old.items() if span_of(alarm).overlaps(self._span)
        }
        ends = [span_of(alarm).end for alarm in self._old.values() if not alarm["superseded"]]
        rescore.end = max([rescore.end, *ends])
        # The live alarm is left to the live stream until that takes over, and then keeps its id
        # for the alarm that is open at the end, if there is one.
        self._continued = step.alarms[-1] if live and self._takes_over else None
        if live and (self._continued or not self._takes_over):
            self._old.pop(live["id"], None)

    def store(self) -> None:
        monitor, rescore, step = self._monitor, self._rescore, self._step
        if rescore.cursor is None and self._covers_everything():
            monitor.ledger.stale = []
        if rescore.alarm and monitor.ledger.alarm and self._continued is step.carried:
            self._give_live_id(rescore.alarm, monitor.ledger.alarm)
        follower = AlarmFollower(monitor.process, rescore, step.carried, self._identify)
        closed, readings = dict[int, Json](), []
        for (key, values, verdict), alarm in zip(step.readings, step.alarms, strict=True):
            closed |= {each["id"]: each for each in follower.follow(alarm, key)}
            id = rescore.alarm and rescore.alarm["id"]
            readings.append(Reading(key, values, (verdict or {}) | {"alarm": id}))
        follower.refresh()
        if rescore.alarm is not None:
            closed.pop(rescore.alarm["id"], None)
        for new in closed.values():
            self._put(self._labelled(new))
        for old in self._old.values():
            self._retire(old)
        if readings:
            self._history.put(READINGS, reading_records(readings))
            if not trends.summarize(self._history, self._span, len(monitor.tags), readings):
                monitor.ledger.summarizing += 1

        journal = self._take_over(readings[-1]) if self._takes_over else None
        journal = journal or Journal(monitor, self._transaction)
        past_end = self._history.first(READINGS, self._span.end + 1, rescore.end) is None
        if self._takes_over or self._exhausted or (past_end and rescore.alarm is None):
            shown = rescore.describe()
            journal.add_event("rescored", {"start": shown["start"], "end": shown["end"]})
            self._transaction.run(Command("rescore"))
        else:
            rescore.cursor, rescore.done = self._span.end, rescore.done + len(readings)
            rescore.stream, rescore.arrays = step.position
            self._transaction.run(rescore.command())
        journal.close()

    def _covers_everything(self) -> bool:
        before = self._history.first(READINGS, end=self._rescore.start - 1)
        return before is None and self._history.first(READINGS, self._rescore.end + 1) is None

    def _identify(self, alarm: Alarm) -> Json:
        """Take the place of an old alarm that overlaps, above all of one that a person has seen.

        Failing that, a superseded one comes back, so that undoing a mistake restores it.
        """
        ledger, span = self._monitor.ledger, span_of(alarm_json(alarm), self._span.end)
        overlapping = [old for old in self._old.values() if span_of(old).overlaps(span)]
        if alarm is self._continued and ledger.alarm is not None:
            seen = any(each["acknowledged"] for each in [ledger.alarm, *overlapping])
            return ledger.alarm | {"acknowledged": seen}
        if overlapping:
            id = max(
                overlapping,
                key=lambda old: (not old["superseded"], old["acknowledged"], _is_touched(old)),
            )["id"]
            if self._old[id]["superseded"]:
                self._history.delete(ALIASES, id, id)
            return self._old.pop(id) | {"superseded": False}
        ledger.last_alarm += 1
        return {"id": ledger.last_alarm}

    def _give_live_id(self, own: Json, live: Json) -> None:
        """The open alarm turns out to be the live one, but earlier steps gave it another id."""
        self._history.put(ALIASES, [json_record(own["id"], live["id"])])
        if (claimed := self._history.get(ALARMS, own["id"])) is not None:
            self._old[own["id"]] = alarm_of(claimed)
        seen = live["acknowledged"] or own["acknowledged"]
        self._rescore.alarm = own | {
            "id": live["id"],
            "shelved": live["shelved"],
            "acknowledged": seen,
        }

    def _labelled(self, alarm: Json) -> Json:
        return labelled(alarm, self._monitor.labels.values(), self._monitor.ledger.newest)

    def _retire(self, alarm: Json) -> None:
        """An old alarm that no new one has replaced goes, once the rescore is past its end."""
        span = span_of(alarm)
        if alarm["superseded"] or (span.end > self._span.end and not self._takes_over):
            return
        if alarm["end"] is None:
            closing = {"end": iso(self._span.end), "reason": "rescore", "superseded": True}
            self._put(alarm | closing)
        elif self._history.first(READINGS, *span) is None:
            return  # Its readings are gone, so nothing has judged it wrong.
        elif _is_touched(alarm):
            self._put(alarm | {"superseded": True})
        else:
            self._history.delete(ALARMS, alarm["id"], alarm["id"])

    def _take_over(self, last: Reading) -> Journal:
        """Let the live stream carry on from the rescore, and announce what that changes now."""
        monitor, rescore = self._monitor, self._rescore
        ledger, live = monitor.ledger, monitor.ledger.alarm
        monitor.process.resume(*self._step.position)
        ledger.alarm = rescore.alarm and self._labelled(rescore.alarm)
        ledger.interrupted = rescore.interrupted
        ledger.last, ledger.state = last.verdict, (last.verdict or {})["state"]
        journal = Journal(monitor, self._transaction)
        if live is None and ledger.alarm is not None:
            shelved = monitor.is_shelved(self._transaction.now)
            is_new = ledger.alarm["shelved"] or not self._history.get(ALARMS, ledger.alarm["id"])
            ledger.announced += is_new and not shelved
            journal.announce(ledger.alarm | {"shelved": shelved})
        elif live is not None and ledger.alarm is None:
            if (record := self._history.get(ALARMS, live["id"])) is not None:
                journal.announce(alarm_of(record))
        elif live is not None and ledger.alarm and ledger.alarm["fault"] != live["fault"]:
            journal.announce(ledger.alarm)
        return journal

    def _put(self, alarm: Json) -> None:
        self._history.put(ALARMS, [json_record(alarm["id"], alarm)])


def _is_touched(alarm: Json) -> bool:
    """Whether a person has acknowledged, labelled or marked it."""
    return bool(alarm["acknowledged"] or alarm["label"] is not None or alarm["normal"])
