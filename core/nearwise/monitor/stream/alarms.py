"""The delays and the deadband that turn scores into alarms."""

from collections.abc import Sequence

import numpy as np

from nearwise.monitor.settings import MonitorSettings
from nearwise.monitor.stream.detector import REPORTED_TAGS, Detector
from nearwise.monitor.stream.evidence import Evidence
from nearwise.monitor.stream.verdict import Alarm, Reason, Verdict
from nearwise.monitor.terms import Label, Tag

# The share of time in alarm is taken over about this many recent rows, and from this many on.
RECENT_ROWS = 2000
FEWEST_ROWS = 200


class Annunciator:
    """Opens an alarm after a run of rows over the limit, and closes it after a run well under.

    Attributes:
        opened: How many alarms have opened.
        pending: The alarm that gathers evidence, from the first row over the limit on.
        run: The rows counted towards opening it or, once it is open, towards closing it.
        farthest: The largest distance among its rows.
        rows, alarmed: How many recent rows were scored, and how many of them were in alarm.
        causes: Each tag's summed shares of the recent rows over the limit.
    """

    def __init__(self, tags: Sequence[Tag] = (), opened: int = 0) -> None:
        self.tags, self.opened = tags, opened
        self.pending: Alarm | None = None
        self.run, self.farthest = 0, 0.0
        self.forget_recent()

    @property
    def alarm(self) -> Alarm | None:
        pending = self.pending
        return pending if pending is not None and pending.id == self.opened else None

    def forget_recent(self) -> None:
        self.rows = self.alarmed = 0
        self.causes = np.zeros(len(self.tags))

    def standing(self) -> tuple[float, list[Tag]] | None:
        """If most recent rows were in alarm: their share, and the tags that caused it."""
        if self.rows < FEWEST_ROWS or 2 * self.alarmed <= self.rows:
            return None
        causes = self.causes
        largest = np.argsort(-causes)[:REPORTED_TAGS]
        return self.alarmed / self.rows, [
            self.tags[t] for t in largest if 4 * causes[t] > causes.max()
        ]

    def over(
        self, time: float, score: float, limit: float, distance: float, settings: MonitorSettings
    ) -> Alarm:
        """Take a row whose score is over the limit, and return the alarm that it joins."""
        if (alarm := self.pending) is None:
            alarm = self.pending = Alarm(self.opened + 1, time, None, limit, score, time, None)
            alarm.evidence = Evidence.empty(self.tags)
        if score > alarm.peak:
            alarm.peak = score
        if distance > self.farthest:
            self.farthest, alarm.peak_time = distance, time
        self.run = 0 if alarm.id == self.opened else self.run + 1
        if self.run >= settings.open_after:
            self.opened, self.run = alarm.id, 0
        self._count(alarm.id == self.opened)
        return alarm

    def gather(self, alarm: Alarm, verdict: Verdict, detector: Detector) -> None:
        """Add to an alarm what the monitor has made of the row that joined it."""
        if detector.severity > alarm.severity:
            alarm.severity = detector.severity
        evidence = alarm.evidence
        evidence.add(verdict.time, detector, self.causes)
        alarm.fault = evidence.vote(verdict.fault, verdict.candidates, alarm.fault)

    def under(self, time: float, score: float, limit: float, settings: MonitorSettings) -> None:
        """Take a row whose score is at or under the limit."""
        if self.pending is not None:
            self.run = self.run + 1 if score < (1 - settings.deadband) * limit else 0
            if self.alarm is None or self.run >= settings.close_after:
                self.close(time, "recovered")
        self._count(self.pending is not None)

    def close(self, time: float | None, reason: Reason) -> None:
        if self.pending is not None:
            self.pending.end, self.pending.reason = time, reason
            self.pending, self.run, self.farthest = None, 0, 0.0

    def relabel(self, old: Label, new: Label | None) -> None:
        """Move what the pending alarm has gathered for a label to another, or to none."""
        if self.pending is not None:
            self.pending.fault = self.pending.evidence.relabel(old, new, self.pending.fault)

    def _count(self, in_alarm: bool) -> None:
        self.rows, self.alarmed = self.rows + 1, self.alarmed + in_alarm
        if self.rows >= RECENT_ROWS:
            self.rows, self.alarmed = self.rows // 2, self.alarmed // 2
            self.causes = self.causes / 2
