"""What one write tells the world: its events, its alarms, and where it leaves the stream."""

from collections.abc import Iterable, Sequence
from functools import partial

from nearwise.data.times import iso
from nearwise_service.monitors import alarms, events, outages, remarks, revisions, trends
from nearwise_service.monitors.alarms import leading_tag, needs_attention, span_of
from nearwise_service.monitors.records import READINGS, Reading
from nearwise_service.monitors.resource import Batches, Gap, Lag, Monitor
from nearwise_service.monitors.views import Judged, found_alarm
from nearwise_service.runtime.commit import Transaction
from nearwise_service.schemas.monitors.answers import (
    Alarm,
    Change,
    FoundAlarm,
    News,
    Notice,
    Verdict,
)
from nearwise_service.schemas.monitors.times import ALWAYS, DAY, Span, key_of, key_of_iso, seconds

BRIEF_GAP_SECONDS = 15 * 60
LONGEST_GAP_SECONDS = DAY
# A lag is steady within the longer of so many seconds and paces, once it has held twice as long.
STEADY_SECONDS = 300
STEADY_PACES = 2
PAUSE_SECONDS = 60  # Writes that are closer than this are one batch.
KEPT_PAUSES = 3
LONGEST_PACE_SECONDS = 18 * 3600  # A file that comes daily, or more seldom, is history.


class Journal:
    """Open one before changing a monitor, and `close` it afterwards.

    Attributes:
        alarms: Those that the write has changed, by id.
        shelved: Whether the monitor was shelved when the journal was opened.
    """

    def __init__(self, monitor: Monitor, transaction: Transaction) -> None:
        self._monitor = monitor
        self._ledger = monitor.ledger
        self._transaction = transaction
        self._history = transaction.history
        self._were_open = monitor.process.open_alarms
        self._events: list[events.Told] = []
        self._notices: list[Notice] = []
        self._told: set[int] = set()
        self.alarms: dict[int, Alarm] = {}
        self.shelved = monitor.is_shelved(transaction.now)

    def add_verdicts(self, judged: Iterable[Judged]) -> dict[int, Verdict]:
        """Take the verdicts on live readings, and return them by time, with their alarms' ids."""
        ledger = self._ledger
        if not self._were_open:
            for lost in ledger.open_alarms:  # An upgrade has fitted the baseline again.
                self.announce(lost | {"end": iso(self._newest), "reason": "baseline"})
        verdicts = {}
        for key, verdict, news in judged:
            self._events.append(("verdict", verdict))
            ledger.newest = key
            ledger.state = verdict["state"]
            ledger.last = verdicts[key] = verdict
            for found in news:
                self._follow(found)
            if ledger.open_alarms:
                verdict["alarm"] = ledger.open_alarms[0]["id"]
        for alarm in ledger.open_alarms:
            if alarm["id"] in ledger.untold:
                self._notify(alarm)
        ledger.untold = []
        now = self._transaction.now
        behind = now - seconds(self._newest)
        period = self._monitor.process.period
        ledger.batches = followed_batches(ledger.batches, now)
        ledger.lag = followed_lag(ledger.lag, behind, now, pace_of(period, ledger.pause))
        ledger.outages = outages.followed(ledger.outages, verdicts.values(), period)
        return verdicts

    def add_event(self, kind: str, data: object) -> None:
        self._events.append((kind, data))

    def keep(self, alarm: Alarm) -> Alarm:
        """Store a change to an alarm without an event, and return it with its label."""
        ledger = self._ledger
        alarm = remarks.labelled(alarm, self._monitor.labels_in_force(), ledger.newest)
        alike = (each for each in self._monitor.adopted.values() if each["label"] == alarm["fault"])
        alarm["learned_on"] = sorted({each["monitor"] for each in alike})
        others = [each for each in ledger.open_alarms if each["id"] != alarm["id"]]
        ledger.open_alarms = sorted(others if alarm["end"] else [*others, alarm], key=_rank)
        self.alarms[alarm["id"]] = alarm
        return alarm

    def announce(self, alarm: Alarm) -> Alarm:
        """Like `keep`, with an event unless shelving has held the alarm back."""
        alarm = self.keep(alarm)
        if not alarm["shelved"]:
            self.add_event("alarm", alarm)
        return alarm

    def outdate(self, cause: Change) -> None:
        """Note a kind of change after which the stored verdicts would come out differently."""
        if self._monitor.process.baseline is not None and cause not in self._ledger.stale:
            self._ledger.stale = [*self._ledger.stale, cause]

    def summarize(self, changed: Span, written: Sequence[Reading] = ()) -> None:
        """Renew the summaries for plots, or leave the rest of that to the monitor's job."""
        if not trends.summarize(self._history, changed, len(self._monitor.tags), written):
            self._ledger.summarizing += 1

    def rewind(self, key: int) -> None:
        """Start the stream again after the last reading before a time."""
        ledger = self._ledger
        process = self._monitor.process
        process.restart(process.offsets)
        self._follow_process()
        record = self._history.last(READINGS, end=key - 1)
        ledger.newest = None if record is None else record.key
        ledger.last = revisions.last_verdict(self._history, key - 1)
        ledger.state = "no_data" if process.baseline else "no_baseline"
        remarks.forget_acknowledgements(self._history, key)

    def erase(self, span: Span) -> None:
        """Take the values of deleted readings out of the alarms, the events and the log."""
        stored = alarms.overlapping(self._history, span, superseded=True)
        for alarm in ({alarm["id"]: alarm for alarm in stored} | self.alarms).values():
            self.keep(alarm | {"tags": events.tags_outside(alarm, [span])})
        self._ledger.amendments += 1
        self._ledger.deleted = [*self._ledger.deleted, list(span)]
        self._events = list(map(partial(events.erased, span=span), self._events))
        events.erase(self._history, span)
        self._transaction.erase()

    def close(self) -> None:
        ledger = self._ledger
        self._follow_process()
        if not self._monitor.is_shelved(self._transaction.now):
            self._end_shelving()
        if not ledger.open_alarms:
            ledger.deleted = []
        alarms.store(self._history, list(self.alarms.values()))
        ledger.events = events.store(self._history, ledger.events, self._events)
        ledger.notices = events.store_notices(self._history, ledger.notices, self._notices)
        self._transaction.log(self._monitor.position())

    @property
    def _newest(self) -> int:
        assert self._ledger.newest is not None, "An alarm is open, so a reading has been scored."
        return self._ledger.newest

    def _follow_process(self) -> None:
        """Take in what the library has done to its alarms since the last reading."""
        closed = [alarm for alarm in self._were_open if alarm.end is not None]
        self._were_open = self._monitor.process.open_alarms
        for alarm in (*closed, *self._were_open):
            self._follow(found_alarm(alarm))

    def _follow(self, found: FoundAlarm) -> None:
        """Bring the open alarm of a kind up to the library's, which has the same start."""
        ledger = self._ledger
        found["tags"] = events.tags_outside(found, [Span(*each) for each in ledger.deleted])
        old = ledger.open_alarm(found["kind"])
        if old is None or old["start"] != found["start"]:
            if found["end"] is None:
                self._open(found)
            return
        alarm: Alarm = {**old, **found}
        if found["reason"] == "gap" and found["kind"] == "sudden":
            ledger.gap = Gap(
                start=span_of(alarm).end,
                end=self._newest,
                alarm=alarm["id"],
                tag=leading_tag(alarm),
                acknowledged=alarm["acknowledged"],
            )
        if found["notices"] > old["notices"]:
            self._notify(self.announce(alarm | {"acknowledged": False}), is_worse=True)
            return
        alarm = self.keep(alarm)
        if any(alarm.get(name) != old.get(name) for name in ("end", "fault", "label_id")):
            self.announce(alarm)

    def _open(self, found: FoundAlarm) -> None:
        """Number a new alarm. Any that the stream left behind when it went back makes way."""
        ledger = self._ledger
        onwards = Span(key_of_iso(found["start"]) + 1, ALWAYS.end)
        for stored in alarms.overlapping(self._history, onwards, [found["kind"]]):
            old = self.alarms.get(stored["id"], stored)
            if span_of(old).overlaps(onwards):
                self.keep(old | {"superseded": True})
        ledger.last_alarm += 1
        alarm = alarms.numbered(found, ledger.last_alarm, self.shelved)
        gap = ledger.gap
        if gap is not None and follows(self._monitor, Span(gap["start"], gap["end"]), found):
            ledger.gap = None
            alarm["follows"] = gap["alarm"]
            is_brief = seconds(gap["end"] - gap["start"]) <= BRIEF_GAP_SECONDS
            if is_brief and gap["acknowledged"] and gap["tag"] == leading_tag(found):
                remarks.acknowledge(self._history, "sudden", remarks.on_alarm(found, self._newest))
                alarm["acknowledged"] = True
        ledger.announced += found["kind"] == "sudden" and not self.shelved
        self._notify(self.announce(alarm))

    def _notify(self, alarm: Alarm, *, is_worse: bool = False) -> None:
        if self._monitor.is_shelved(self._transaction.now) or not needs_attention(alarm):
            return
        if alarm["id"] in self._told and not is_worse:
            return
        self._told.add(alarm["id"])
        last = self._ledger.last
        # An alarm sums up all its time, so a new cause shows first in the reading that is news.
        cause = last if last and last["time"] == alarm["noticed"] and last["tags"] else alarm
        opening: News = "alarm" if alarm["kind"] == "sudden" else "drift"
        notice = Notice(
            notice="worse" if is_worse else opening,
            time=iso(self._newest),
            announced=iso(key_of(self._transaction.now)),
            alarm=alarm["id"],
            kind=alarm["kind"],
            severity=alarm["severity"],
            fault=cause["fault"] or alarm["fault"],
            tags=[part["tag"] for part in cause["tags"]],
        )
        self._notices.append(notice)
        self.add_event("notice", notice)

    def _end_shelving(self) -> None:
        ledger = self._ledger
        if ledger.shelved is None:
            return
        ledger.shelved = None
        self.add_event("shelved", {"until": None, "reason": None})
        ledger.untold = []
        for alarm in ledger.open_alarms:
            if alarm["shelved"]:
                ledger.announced += alarm["kind"] == "sudden"
                alarm = self.announce(alarm | {"shelved": False})
            self._notify(alarm)


def follows(monitor: Monitor, gap: Span, alarm: FoundAlarm) -> bool:
    """Whether a sudden alarm started before the one that a gap cut off could have closed."""
    process = monitor.process
    soon = process.parameters.close_after * (process.period or 0)
    at_once = 0 <= seconds(key_of_iso(alarm["start"]) - gap.end) <= soon
    return alarm["kind"] == "sudden" and at_once and seconds(gap.length) <= LONGEST_GAP_SECONDS


def pace_of(period: float | None, pause: float) -> float:
    """The seconds in which a live source sends something: a reading, or a batch of them."""
    return max(period or 0, pause if pause <= LONGEST_PACE_SECONDS else 0)


def followed_lag(lag: Lag | None, behind: float, now: float, pace: float) -> Lag:
    """Uploaded history gains on the clock. A live source keeps its distance, however late it is."""
    steady = max(STEADY_SECONDS, STEADY_PACES * pace)
    if lag is None or abs(behind - lag["behind"]) > steady:
        return Lag(behind=behind, since=now, usual=lag["usual"] if lag else 0)
    return lag | {"usual": max(behind, 0)} if now - lag["since"] > 2 * steady else lag


def followed_batches(batches: Batches | None, now: float) -> Batches:
    """A batch that goes on and on is a stream, whose earlier pauses were faults."""
    if batches is None:
        return Batches(began=now, ended=now, pauses=[])
    pause = now - batches["ended"]
    if pause > PAUSE_SECONDS:
        return Batches(began=now, ended=now, pauses=[*batches["pauses"], pause][-KEPT_PAUSES:])
    is_stream = now - batches["began"] > STEADY_SECONDS
    return batches | {"ended": now, "pauses": [] if is_stream else batches["pauses"]}


def _rank(alarm: Alarm) -> int:
    return alarms.KINDS.index(alarm["kind"])
