"""What one write tells the world: its events, its alarms, and where it leaves the stream."""

from nearwise.monitor import Verdict
from nearwise_service.monitors.records import (
    ALARMS,
    EVENTS,
    Json,
    alarm_json,
    json_record,
    verdict_json,
)
from nearwise_service.monitors.resource import Monitor
from nearwise_service.runtime.commit import Transaction

KEPT_EVENTS = 10_000
EVENTS_A_RECORD = 200
TRIM_EVERY = 1_000


class Journal:
    """Open one before changing a monitor, and `close` it afterwards."""

    def __init__(self, monitor: Monitor, transaction: Transaction) -> None:
        self._monitor = monitor
        self._transaction = transaction
        self._baseline = monitor.process.baseline
        self._open = monitor.process.alarm
        self._events: list[tuple[str, Json]] = []
        self.alarms: dict[int, Json] = {}

    def add_verdict(self, key: int, verdict: Verdict, *, live: bool = True) -> Json:
        """Take the verdict on a row, before the next is judged. Only a live one is an event."""
        ledger, shown = self._monitor.ledger, verdict_json(key, verdict)
        ledger.newest, ledger.last, ledger.state = key, shown, verdict.state
        if live:
            self._events.append(("verdict", shown))
        self._follow_alarm()
        return shown

    def amend_alarm(self, alarm: Json, **changes: object) -> Json:
        """Record what a person has done to an alarm."""
        amended = alarm | changes
        if amended != alarm:
            self._announce(amended)
        return amended

    def close(self) -> None:
        monitor, history = self._monitor, self._transaction.history
        ledger = monitor.ledger
        self._follow_alarm()
        if monitor.process.baseline is not self._baseline:
            ledger.state = "no_data"
        if self._open is not None:
            ledger.alarm = self.alarms[self._open.id] = alarm_json(self._open, ledger.alarm)
        history.put(ALARMS, (json_record(id, alarm) for id, alarm in self.alarms.items()))
        self._store_events()
        self._transaction.log(monitor.position())

    def _follow_alarm(self) -> None:
        ledger, alarm = self._monitor.ledger, self._monitor.process.alarm
        if self._open is not None and self._open is not alarm:
            self._announce(alarm_json(self._open, ledger.alarm))
        if alarm is not None and (ledger.alarm is None or ledger.alarm["fault"] != alarm.fault):
            self._announce(alarm_json(alarm, ledger.alarm))
        self._open = alarm

    def _announce(self, alarm: Json) -> None:
        ledger = self._monitor.ledger
        if alarm["end"] is None:
            ledger.alarm = alarm
        elif ledger.alarm is not None and ledger.alarm["id"] == alarm["id"]:
            ledger.alarm = None
        self.alarms[alarm["id"]] = alarm
        self._events.append(("alarm", alarm))

    def _store_events(self) -> None:
        ledger, history = self._monitor.ledger, self._transaction.history
        before, events = ledger.events, self._events
        ledger.events += len(events)
        if ledger.events // TRIM_EVERY > before // TRIM_EVERY:
            history.delete(EVENTS, end=ledger.events - KEPT_EVENTS)
        for first in range(max(0, len(events) - KEPT_EVENTS), len(events), EVENTS_A_RECORD):
            run = events[first : first + EVENTS_A_RECORD]
            history.put(EVENTS, [json_record(before + first + len(run), run)])
