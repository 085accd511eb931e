"""What one write tells the world: its events, its alarms, and where it leaves the stream."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from nearwise.data.times import iso
from nearwise.monitor import Alarm, ProcessMonitor, Verdict
from nearwise_service.monitors.alarms import alarms_in, labelled
from nearwise_service.monitors.records import (
    ALARMS,
    BLANK,
    EVENTS,
    NEW_ALARM,
    READINGS,
    Json,
    Reading,
    alarm_json,
    json_of,
    json_record,
    upgraded_alarm,
    verdict_json,
)
from nearwise_service.monitors.resource import Monitor, Track
from nearwise_service.monitors.times import Span, key_of, seconds
from nearwise_service.runtime.commit import Transaction

KEPT_EVENTS = 10_000
EVENTS_A_RECORD = 200
TRIM_EVERY = 1_000
BRIEF_GAP_SECONDS, LONGEST_GAP_SECONDS = 15 * 60, 86_400


@dataclass
class AlarmFollower:
    """Keeps the stored form of a stream's alarms in step with the library's, live or in a rescore.

    Attributes:
        process: What judges the stream.
        track: Where the stored form of the open alarm is kept.
        open: The library's form of that alarm.
        identify: Gives an alarm that has just opened its id, and anything else that it inherits.
    """

    process: ProcessMonitor
    track: Track
    open: Alarm | None
    identify: Callable[[Alarm], Json]

    def follow(self, alarm: Alarm | None, key: int | None) -> Iterator[Json]:
        """Take the alarm that is open at a time, and yield any that close, open or change fault."""
        track = self.track
        if track.alarm is not None and self.open is not None and self.open is not alarm:
            closed, track.alarm = track.alarm | alarm_json(self.open), None
            track.interrupted = closed | {"resumed": key} if closed["reason"] == "gap" else None
            yield closed
        self.open = alarm
        if alarm is None:
            return
        if track.alarm is None:
            opened = NEW_ALARM | self.identify(alarm) | alarm_json(alarm)
            track.alarm, track.interrupted = opened | self._after_gap(opened), None
            yield track.alarm
        elif track.alarm["fault"] != alarm.fault:
            track.alarm = track.alarm | alarm_json(alarm)
            yield track.alarm

    def refresh(self) -> None:
        """Bring the open alarm up to its last reading."""
        if self.track.alarm is not None and self.open is not None:
            self.track.alarm = self.track.alarm | alarm_json(self.open)

    def _after_gap(self, alarm: Json) -> Json:
        """An alarm that opens as soon as the readings are back follows the one that was cut off."""
        earlier, process = self.track.interrupted, self.process
        soon = process.settings["close_after"] * (process.period or 0)
        if earlier is None or seconds(key_of(alarm["start"]) - earlier["resumed"]) > soon:
            return {"follows": None}
        if (gap := seconds(earlier["resumed"] - key_of(earlier["end"]))) > LONGEST_GAP_SECONDS:
            return {"follows": None}
        leading, leading_before = ([tag["tag"] for tag in a["tags"][:1]] for a in (alarm, earlier))
        seen = earlier["acknowledged"] and gap <= BRIEF_GAP_SECONDS and leading == leading_before
        return {"follows": earlier["id"], "acknowledged": alarm["acknowledged"] or seen}


class Journal:
    """Open one before changing a monitor, and `close` it afterwards."""

    def __init__(self, monitor: Monitor, transaction: Transaction) -> None:
        self._monitor = monitor
        self._transaction = transaction
        self._shelved = monitor.is_shelved(transaction.now)
        process = monitor.process
        self._follower = AlarmFollower(process, monitor.ledger, process.alarm, self._identify)
        self._events: list[tuple[str, Json]] = []
        self.alarms: dict[int, Json] = {}
        ledger = monitor.ledger
        if ledger.alarm is not None and process.alarm is None:  # Its baseline was fitted again.
            self.announce(ledger.alarm | {"end": iso(ledger.newest or 0), "reason": "baseline"})
            ledger.alarm = None

    def add_verdict(self, key: int, time: str, verdict: Verdict) -> Json:
        """Take the verdict on a reading, before the next is judged. `time` is its key as text."""
        ledger, shown = self._monitor.ledger, verdict_json(time, verdict)
        self.add_event("verdict", shown)
        if verdict.alarm or ledger.alarm:
            for alarm in self._follower.follow(verdict.alarm, key):
                self.announce(alarm)
        shown["alarm"], shown["shelved"] = ledger.alarm and ledger.alarm["id"], self._shelved
        ledger.newest, ledger.last, ledger.state = key, shown, verdict.state
        return shown

    def add_event(self, kind: str, data: Json) -> None:
        self._events.append((kind, data))

    def keep(self, alarm: Json) -> None:
        """Store a change to an alarm without an event."""
        ledger = self._monitor.ledger
        if ledger.alarm is not None and ledger.alarm["id"] == alarm["id"]:
            ledger.alarm = alarm
        self.alarms[alarm["id"]] = alarm

    def announce(self, alarm: Json) -> None:
        """Store a change to an alarm, with an event unless shelving has held the alarm back."""
        self.keep(alarm)
        if not alarm["shelved"]:
            self.add_event("alarm", alarm)

    def outdate(self, cause: str) -> None:
        """Note a kind of change after which the stored verdicts would come out differently."""
        ledger = self._monitor.ledger
        if self._monitor.process.baseline is not None and cause not in ledger.stale:
            ledger.stale = [*ledger.stale, cause]

    def rewind(self, key: int) -> None:
        """Start the stream again after the last reading before a time."""
        ledger = self._monitor.ledger
        record = self._transaction.history.last(READINGS, end=key - 1)
        self._monitor.process.restart()
        for alarm in self._follower.follow(None, ledger.newest):
            self.announce(alarm)
        ledger.newest = None if record is None else record.key
        ledger.last = None if record is None else Reading.of(record).verdict
        ledger.state = "no_data" if self._monitor.process.baseline else "no_baseline"

    def erase(self, span: Span) -> None:
        """Take the values of deleted readings out of the alarms, the events and the log."""
        history = self._transaction.history
        self._monitor.ledger.interrupted = None
        for alarm in [*alarms_in(history, span, superseded=True), *self.alarms.values()]:
            self.keep(_without_values(self.alarms.get(alarm["id"], alarm), span))
        self._events = [_erased(event, span) for event in self._events]
        for record in list(history.scan(EVENTS)):
            run = list(map(tuple, json_of(record)))
            if (erased := [_erased(event, span) for event in run]) != run:
                history.put(EVENTS, [json_record(record.key, erased)])
        self._transaction.erase()

    def close(self) -> None:
        monitor, history = self._monitor, self._transaction.history
        ledger = monitor.ledger
        for alarm in self._follower.follow(monitor.process.alarm, ledger.newest):
            self.announce(alarm)
        self._follower.refresh()
        if ledger.alarm is not None and ledger.alarm["normal"]:  # It may have outgrown its mark.
            alarm = labelled(ledger.alarm, monitor.labels.values(), ledger.newest)
            if not alarm["normal"]:
                self.announce(alarm)
        if not monitor.is_shelved(self._transaction.now):
            self._end_shelving()
        if ledger.alarm is not None:
            self.keep(ledger.alarm)
        history.put(ALARMS, (json_record(id, alarm) for id, alarm in self.alarms.items()))
        self._store_events()
        self._transaction.log(monitor.position())

    def _identify(self, _: Alarm) -> Json:
        ledger = self._monitor.ledger
        ledger.last_alarm += 1
        ledger.announced += not self._shelved
        return {"id": ledger.last_alarm, "shelved": self._shelved}

    def _end_shelving(self) -> None:
        ledger = self._monitor.ledger
        if ledger.shelved is not None:
            ledger.shelved = None
            self.add_event("shelved", {"until": None, "reason": None})
        if ledger.alarm is not None and ledger.alarm["shelved"]:
            ledger.announced += 1
            self.announce(ledger.alarm | {"shelved": False})

    def _store_events(self) -> None:
        ledger, history = self._monitor.ledger, self._transaction.history
        before, events = ledger.events, self._events
        ledger.events += len(events)
        if ledger.events // TRIM_EVERY > before // TRIM_EVERY:
            history.delete(EVENTS, end=ledger.events - KEPT_EVENTS)
        for first in range(max(0, len(events) - KEPT_EVENTS), len(events), EVENTS_A_RECORD):
            run = events[first : first + EVENTS_A_RECORD]
            history.put(EVENTS, [json_record(before + first + len(run), run)])


def _without_values(alarm: Json, span: Span) -> Json:
    tags = [part for part in alarm["tags"] if not span.holds(part["time"] or alarm["peak_time"])]
    return alarm | {"tags": tags}


def _erased(event: tuple[str, Json], span: Span) -> tuple[str, Json]:
    """A verdict leaves a blank, so that later events keep their numbers."""
    kind, data = event
    if kind == "verdict" and span.holds(data["time"]):
        return BLANK, {}
    return kind, _without_values(upgraded_alarm(data), span) if kind == "alarm" else data
