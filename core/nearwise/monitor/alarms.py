"""Verdicts, and the delays and deadband that turn scores into alarms."""

from dataclasses import dataclass, field
from operator import attrgetter
from typing import Literal, NamedTuple

from nearwise.monitor.detector import REPORTED_TAGS, Contribution
from nearwise.monitor.settings import Label, Settings, Tag

State = Literal["no_baseline", "normal", "alarm", "no_data"]


@dataclass
class Alarm:
    """A stretch of abnormal operation. It is updated in place until it closes.

    Attributes:
        id: Its number, from 1.
        start: The time at which the score went over the limit.
        end: The time at which it closed, or None while it is open.
        limit: The limit that it passed.
        peak: The highest score.
        peak_time: The time of the row farthest from normal.
        fault: The name given to most of its rows over the limit.
        tags: The largest contributors by their mean share over those rows, each with the reading
            that was farthest from its expected value.
    """

    id: int
    start: float
    end: float | None
    limit: float
    peak: float
    peak_time: float
    fault: Label | None
    tags: tuple[Contribution, ...]


class Verdict(NamedTuple):
    """What the monitor makes of one row.

    Attributes:
        time: The row's time, in seconds.
        state: "no_baseline", "normal", "alarm", or "no_data" when most tags are missing.
        score: The smoothed distance from normal. It stops at twice the limit.
        limit: The baseline's limit.
        fault: A label or "unknown" while the score is over the limit or an alarm is open.
        tags: The largest contributors, on those same rows.
        missing: The baseline's tags that the score goes without.
        frozen: Tags that have held one value for unusually long. They count as missing, unless
            one of them is outside its range in the baseline.
        alarm: The open alarm, if any.
    """

    time: float
    state: State
    score: float | None = None
    limit: float | None = None
    fault: Label | None = None
    tags: tuple[Contribution, ...] = ()
    missing: tuple[Tag, ...] = ()
    frozen: tuple[Tag, ...] = ()
    alarm: Alarm | None = None


@dataclass
class Gate:
    """Opens an alarm after a run of rows over the limit, and closes it after a run well under.

    `candidate` gathers its evidence from the first row over the limit, and `run` counts the rows
    towards opening it or, once it is open, towards closing it. `blame` has each tag's worst
    reading, with the sum of its shares.
    """

    opened: int = 0
    candidate: Alarm | None = None
    run: int = 0
    farthest: float = 0.0
    votes: dict[Label | None, int] = field(default_factory=dict)
    blame: dict[Tag, Contribution] = field(default_factory=dict)

    @property
    def alarm(self) -> Alarm | None:
        candidate = self.candidate
        return candidate if candidate is not None and candidate.id == self.opened else None

    def over(
        self, verdict: Verdict, score: float, limit: float, distance: float, settings: Settings
    ) -> None:
        """Take a row whose score is over the limit."""
        if self.candidate is None:
            time = verdict.time
            self.candidate = Alarm(self.opened + 1, time, None, limit, score, time, None, ())
        alarm = self.candidate
        alarm.peak = max(alarm.peak, score)
        if distance > self.farthest:
            self.farthest, alarm.peak_time = distance, verdict.time
        self.votes[verdict.fault] = self.votes.get(verdict.fault, 0) + 1
        if self.votes[verdict.fault] >= self.votes.get(alarm.fault, 0):
            alarm.fault = verdict.fault
        alarm.tags = self._add_blame(verdict.tags)
        self.run = 0 if self.alarm else self.run + 1
        if self.run >= settings.open_after:
            self.opened, self.run = alarm.id, 0

    def under(self, time: float, score: float, limit: float, settings: Settings) -> None:
        """Take a row whose score is at or under the limit."""
        if self.alarm:
            self.run = self.run + 1 if score < (1 - settings.deadband) * limit else 0
            if self.run < settings.close_after:
                return
        self.close(time)

    def close(self, time: float | None) -> None:
        if self.candidate is not None:
            self.candidate.end = time
            self.candidate, self.run, self.farthest = None, 0, 0.0
            self.votes, self.blame = {}, {}

    def _add_blame(self, parts: tuple[Contribution, ...]) -> tuple[Contribution, ...]:
        """Every row counts alike: the farthest is often a transient that involves all tags."""
        for tag, value, expected, share in parts:
            if known := self.blame.get(tag):
                share += known.share
                if abs(known.value - known.expected) >= abs(value - expected):
                    value, expected = known.value, known.expected
            self.blame[tag] = Contribution(tag, value, expected, share)
        rows = sum(self.votes.values())
        largest = sorted(self.blame.values(), key=attrgetter("share"), reverse=True)[:REPORTED_TAGS]
        return tuple(Contribution(*part[:3], part.share / rows) for part in largest)
