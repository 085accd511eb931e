"""Verdicts, and the delays and deadband that turn scores into alarms."""

from dataclasses import dataclass, field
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
    _votes: dict[Label | None, int] = field(default_factory=dict, repr=False)
    # For each tag: the value and expected value of its worst reading, and the sum of its shares.
    _blame: dict[Tag, list[float]] = field(default_factory=dict, repr=False)

    @property
    def tags(self) -> tuple[Contribution, ...]:
        rows = sum(self._votes.values()) or 1
        largest = sorted(self._blame.items(), key=lambda item: -item[1][2])[:REPORTED_TAGS]
        return tuple(
            Contribution(tag, value, expected, shares / rows)
            for tag, (value, expected, shares) in largest
        )

    def _count(self, fault: Label | None, tags: tuple[Contribution, ...]) -> None:
        """Every row counts alike: the farthest is often a transient that involves all tags."""
        votes = self._votes[fault] = self._votes.get(fault, 0) + 1
        if votes >= self._votes.get(self.fault, 0):
            self.fault = fault
        for tag, value, expected, share in tags:
            if (worst := self._blame.get(tag)) is None:
                worst = self._blame[tag] = [value, expected, 0.0]
            elif abs(value - expected) > abs(worst[0] - worst[1]):
                worst[:2] = value, expected
            worst[2] += share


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
    towards opening it or, once it is open, towards closing it.
    """

    opened: int = 0
    candidate: Alarm | None = None
    run: int = 0
    farthest: float = 0.0

    @property
    def alarm(self) -> Alarm | None:
        candidate = self.candidate
        return candidate if candidate is not None and candidate.id == self.opened else None

    def over(
        self, time: float, score: float, limit: float, distance: float, settings: Settings
    ) -> Alarm:
        """Take a row whose score is over the limit, and return the candidate that it joins."""
        if self.candidate is None:
            self.candidate = Alarm(self.opened + 1, time, None, limit, score, time, None)
        alarm = self.candidate
        alarm.peak = max(alarm.peak, score)
        if distance > self.farthest:
            self.farthest, alarm.peak_time = distance, time
        self.run = 0 if alarm.id == self.opened else self.run + 1
        if self.run >= settings.open_after:
            self.opened, self.run = alarm.id, 0
        return alarm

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
