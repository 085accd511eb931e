"""The delays and the deadband that turn scores into sudden alarms and drifts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearwise.monitor.settings import MonitorSettings
from nearwise.monitor.stream.causes import Causes
from nearwise.monitor.stream.chatter import Chatter
from nearwise.monitor.stream.detector import REPORTED_TAGS, Detector
from nearwise.monitor.stream.drift import EVIDENCE
from nearwise.monitor.stream.evidence import Evidence
from nearwise.monitor.stream.notices import WORSE, Escalation, is_established
from nearwise.monitor.stream.verdict import Alarm, Kind, Notice, Reason, Verdict
from nearwise.monitor.terms import NO_TAG, Label, Tag

# The share of time in alarm is taken over about this many recent rows, and from this many on.
RECENT_ROWS = 2000
FEWEST_ROWS = 200
# A score that stays over the limit for this share of the slow offset's rows is a drift too.
DRIFT_RUN = 0.1


@dataclass(slots=True)
class Counts:
    """What an annunciator counts.

    Attributes:
        opened: How many alarms have opened.
        run: The rows counted towards opening a sudden alarm or, once it is open, towards closing.
        unheard: For how many rows that look normal its leading tag has been missing.
        drift_run: The same as `run`, for a drift.
        drift_level: The size of the offsets when the drift was last announced.
        rows, alarmed: How many recent rows were scored, and how many were in a sudden alarm.
    """

    opened: int = 0
    run: int = 0
    unheard: int = 0
    drift_run: int = 0
    drift_level: float = 0.0
    rows: int = 0
    alarmed: int = 0


class Annunciator:
    """Opens an alarm after a run of rows over the limit, and closes it after a run well under.

    Attributes:
        pending: The sudden alarm that gathers evidence, from the first row that is over the limit
            by itself. The score, being smoothed, may follow only after a spike has gone.
        escalation: What follows it, once it is open.
        spoken: The causes that its notices have spoken for.
        drift: The open drift.
        causes: Each tag's summed shares of the recent rows over the limit.
    """

    def __init__(self, tags: Sequence[Tag] = (), opened: int = 0) -> None:
        self.tags = tags
        self.counts = Counts(opened)
        self.chatter = Chatter(len(tags))
        self.pending: Alarm | None = None
        self.escalation: Escalation | None = None
        self.spoken = Causes(len(tags))
        self.drift: Alarm | None = None
        self.causes = np.zeros(len(tags))

    @property
    def sudden(self) -> Alarm | None:
        return None if self.escalation is None else self.pending

    @property
    def alarm(self) -> Alarm | None:
        return self.drift if self.escalation is None else self.pending

    @property
    def leader(self) -> int:
        """The place of the tag that the sudden alarm's rows so far are most due to, or `NO_TAG`."""
        pending = self.pending
        return pending.evidence.leader if pending and pending.evidence.farthest else NO_TAG

    @property
    def new_cause(self) -> int | None:
        """The place of a tag that stands out in the last row, and that no notice had spoken for."""
        escalation = self.escalation
        return None if escalation is None or escalation.cause == NO_TAG else escalation.cause

    def forget_recent(self) -> None:
        self.counts.rows = self.counts.alarmed = 0
        self.chatter.table[:] = 0
        self.causes = np.zeros(len(self.tags))

    def standing(self) -> tuple[float, list[Tag]] | None:
        """If most recent rows were in alarm: their share, and the tags that caused it."""
        counts, causes = self.counts, self.causes
        if counts.rows < FEWEST_ROWS or 2 * counts.alarmed <= counts.rows:
            return None
        largest = np.argsort(-causes)[:REPORTED_TAGS]
        tags = [self.tags[tag] for tag in largest if 4 * causes[tag] > causes.max()]
        return counts.alarmed / counts.rows, tags

    def step(
        self, time: float, score: float, detector: Detector, settings: MonitorSettings
    ) -> Notice | None:
        """Take the row that a detector has scored, and return what is to be announced."""
        counts = self.counts
        notice = None
        if self.pending is not None or detector.offsets.evidence > 0 or detector.offsets.sudden > 1:
            notice = self._follow_sudden(time, detector, settings)
        if self.drift is not None or score > detector.limit:
            notice = self._follow_drift(time, score, detector, settings) or notice
        else:
            counts.drift_run = 0
        if notice is not None and (alarm := self.alarm) is not None:
            alarm.notices += 1
            alarm.notice = notice
            alarm.noticed = time
        self.chatter.now += 1
        counts.rows += 1
        counts.alarmed += self.escalation is not None
        if counts.rows >= RECENT_ROWS:
            counts.rows //= 2
            counts.alarmed //= 2
            self.causes = self.causes / 2
        return notice

    def blame(self, time: float, detector: Detector, notice: Notice | None) -> None:
        """Add the tags of a row that is over the limit by itself to its alarm, if there is one."""
        alarm = self.drift if notice == "drift" else self.pending or self.drift
        if alarm is not None:
            alarm.evidence.add(time, detector, self.causes)
            if detector.distance > alarm.evidence.farthest:
                alarm.evidence.farthest = detector.distance
                alarm.peak_time = time

    def gather(self, score: float, verdict: Verdict, detector: Detector) -> None:
        """Add a row whose score is over the limit to its alarm, if there is one."""
        severity = detector.severity
        if detector.offsets.sudden > 1:
            alarm = self.pending
        else:
            alarm = self.drift
            severity = min(severity, 1 + detector.offsets.size)  # A spike is no part of a drift.
        if alarm is None:
            return
        if score > alarm.peak:
            alarm.peak = score
        if severity > alarm.severity:
            alarm.severity = severity
        alarm.fault = alarm.evidence.vote(verdict.fault, verdict.candidates, alarm.fault)

    def close_sudden(self, time: float | None, reason: Reason) -> None:
        if self.pending is not None:
            self.pending.end = time
            self.pending.reason = reason
        self.pending = self.escalation = None
        self.counts.run = self.counts.unheard = self.chatter.rows = 0

    def close_drift(self, time: float | None, reason: Reason) -> None:
        if self.drift is not None:
            self.drift.end = time
            self.drift.reason = reason
        self.drift = None
        self.counts.drift_run = 0

    def close(self, time: float | None, reason: Reason) -> None:
        self.close_sudden(time, reason)
        self.close_drift(time, reason)

    def relabel(self, old: Label, new: Label | None) -> None:
        """Move what the alarms have gathered for a label to another, or to none."""
        for alarm in filter(None, (self.pending, self.drift)):
            alarm.fault = alarm.evidence.relabel(old, new, alarm.fault)

    def _follow_sudden(
        self, time: float, detector: Detector, settings: MonitorSettings
    ) -> Notice | None:
        counts, offsets, chatter = self.counts, detector.offsets, self.chatter
        reason: Reason = "recovered"
        if self.escalation is not None and self.pending is not None:
            chatter.rows += offsets.sudden > 1
            ending = self._ending(self.pending, detector, settings)
            if ending is None:
                worse = self.escalation.is_worse(detector, self.spoken, settings)
                if worse and self.new_cause is not None:
                    self.pending.evidence.latest = self.new_cause
                return "worse" if worse else None
            reason = ending
            offsets.levels[EVIDENCE] = 0
        elif offsets.sudden > 1 or offsets.evidence > 0:
            self.pending = self.pending or self._new("sudden", time, detector.limit)
            counts.run = counts.run + 1 if offsets.sudden > 1 else 0
            if not is_established(counts.run, offsets.evidence, settings):
                return None
            chatter.rows += 1
            if not chatter.lets_open(self.pending, detector.severity, settings):
                return None
            self.escalation = Escalation.opening(detector)
            self.spoken.told[:] = 0
            counts.run = 0
            counts.opened = self.pending.id = counts.opened + 1
            return "alarm"
        if chatter.rows and self.pending is not None:
            chatter.settle(self.pending, settings)
        self.close_sudden(time, reason)
        return None

    def _ending(self, alarm: Alarm, detector: Detector, settings: MonitorSettings) -> Reason | None:
        """Why an open alarm closes at this row. One without its leading tag shows no recovery."""
        counts = self.counts
        if detector.offsets.sudden >= 1 - settings.deadband:
            counts.run = counts.unheard = 0
            return None
        if detector.missing and self.tags[alarm.evidence.leader] in detector.missing:
            counts.unheard += 1
            return "missing" if counts.unheard >= settings.frozen_after else None
        counts.unheard = 0
        counts.run += 1
        return "recovered" if counts.run >= settings.close_after else None

    def _follow_drift(
        self, time: float, score: float, detector: Detector, settings: MonitorSettings
    ) -> Notice | None:
        """A drift is announced only on a row over the limit that is no sudden change."""
        counts, offsets = self.counts, detector.offsets
        severity = score / detector.limit
        shows = severity > 1 and offsets.sudden <= 1 and self.escalation is None
        if self.drift is None:
            counts.drift_run = counts.drift_run + 1 if self.escalation is None else 0
            lasts = offsets.average > 1 or counts.drift_run >= DRIFT_RUN * offsets.rows
            if not (shows and lasts and counts.drift_run >= settings.open_after):
                return None
            self.drift = self._new("drift", time, detector.limit)
            counts.drift_run = 0
            counts.drift_level = offsets.size
            counts.opened = self.drift.id = counts.opened + 1
            return "drift"
        under = offsets.average < (1 + offsets.typical) / 2 or severity < 1 - settings.deadband
        counts.drift_run = counts.drift_run + 1 if under else 0
        if counts.drift_run >= offsets.rows:
            self.close_drift(time, "recovered")
        elif shows and offsets.size > WORSE * max(counts.drift_level, 1):
            counts.drift_level = offsets.size
            return "worse"
        return None

    def _new(self, kind: Kind, time: float, limit: float) -> Alarm:
        evidence = Evidence.empty(self.tags)
        return Alarm(0, time, None, limit, 0.0, time, None, kind=kind, evidence=evidence)
