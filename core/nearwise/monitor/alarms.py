"""Verdicts, and the delays and deadband that turn scores into alarms."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import numpy as np

from nearwise._kernels.jit import kernel
from nearwise.monitor.baseline import Band
from nearwise.monitor.detector import EXPECTED, REPORTED_TAGS, SHARE, VALUE, Contribution, Detector
from nearwise.monitor.faults import CANDIDATES, UNKNOWN, Candidate, new_tuple
from nearwise.monitor.gaussian import Floats
from nearwise.monitor.settings import Label, Settings, Tag

State = Literal["no_baseline", "normal", "alarm", "no_data", "off"]
Reason = Literal["recovered", "gap", "off", "baseline", "restart"]

# The columns of `Evidence.table`: a tag's summed shares, its summed excess over what was expected,
# and then its lowest and its highest reading, each as value, expected, time and usual band.
SHARES, EXCESS, LOWEST, HIGHEST, COLUMNS = 0, 1, 2, 8, 14
# The share of time in alarm is taken over about this many recent rows, and from this many on.
RECENT_ROWS = 2000
FEWEST_ROWS = 200


@dataclass(eq=False)
class Evidence:
    """What an alarm's rows over the limit add up to.

    Every row counts alike: the farthest is often a transient that involves all tags.
    """

    tags: Sequence[Tag]
    table: Floats
    votes: dict[Label | None, int] = field(default_factory=dict)
    shares: dict[Label, float] = field(default_factory=dict)

    @classmethod
    def empty(cls, tags: Sequence[Tag]) -> "Evidence":
        return cls(tags, np.zeros((len(tags), COLUMNS)))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Evidence)
            and (self.tags, self.votes, self.shares) == (other.tags, other.votes, other.shares)
            and np.array_equal(self.table, other.table, equal_nan=True)
        )

    def contributions(self) -> tuple[Contribution, ...]:
        rows, found = sum(self.votes.values()) or 1, []
        for tag in np.argsort(-self.table[:, SHARES], kind="stable")[:REPORTED_TAGS].tolist():
            line = self.table[tag].tolist()
            if line[SHARES] > 0:
                worst = HIGHEST if line[EXCESS] > 0 else LOWEST
                value, expected, time, *usual = line[worst : worst + HIGHEST - LOWEST]
                part = Contribution(self.tags[tag], value, expected, line[SHARES] / rows)
                part.time, part.usual = time, Band(*usual)
                found.append(part)
        return tuple(found)

    def candidates(self) -> tuple[Candidate, ...]:
        rows = sum(self.votes.values()) or 1
        likeliest = sorted(self.shares.items(), key=itemgetter(1), reverse=True)[:CANDIDATES]
        return tuple(Candidate(label, shares / rows) for label, shares in likeliest)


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
        severity: The highest severity of its rows.
        reason: Why it closed: the plant "recovered", the rows had a "gap", the process went
            "off", the "baseline" changed, or the monitor was told to "restart".
    """

    id: int
    start: float
    end: float | None
    limit: float
    peak: float
    peak_time: float
    fault: Label | None
    severity: float = 0.0
    reason: Reason | None = None
    evidence: Evidence = field(default_factory=lambda: Evidence.empty(()), repr=False)

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        if (blame := vars(self).pop("_blame", None)) is not None:  # A pickle of nearwise 0.1.
            time, usual = self.peak_time, Contribution.usual
            lines = [version1_line(worst, time, usual) for worst in blame.values()]
            table = np.reshape(lines, (-1, COLUMNS))
            self.evidence = Evidence(tuple(blame), table, vars(self).pop("_votes"))
            self.severity = self.peak / self.limit

    @property
    def tags(self) -> tuple[Contribution, ...]:
        """The largest contributors by their mean share, each with its worst reading."""
        return self.evidence.contributions()

    @property
    def candidates(self) -> tuple[Candidate, ...]:
        """The likeliest taught faults, by their mean share."""
        return self.evidence.candidates()


class _Verdict(NamedTuple):
    time: float
    state: State
    score: float | None = None
    limit: float | None = None
    fault: Label | None = None
    tags: tuple[Contribution, ...] = ()
    missing: tuple[Tag, ...] = ()
    frozen: tuple[Tag, ...] = ()
    alarm: Alarm | None = None


class Verdict(_Verdict):
    """What the monitor makes of one row. As a tuple, it holds the attributes as far as `alarm`.

    Attributes:
        time: The row's time, in seconds.
        state: "no_baseline", "normal", "alarm", "no_data" when most tags are missing, or "off"
            while the process is not running.
        score: The smoothed distance from normal. It stops at twice the limit.
        limit: The baseline's limit.
        fault: A label or "unknown" while the score is over the limit or an alarm is open.
        tags: The largest contributors, on those same rows.
        missing: The baseline's tags that the score goes without.
        frozen: Tags that have held one value for unusually long. They count as missing, unless
            one of them is outside its range in the baseline.
        alarm: The open alarm, if any.
        severity: The score over the limit, without the stop: it goes on rising as a fault worsens.
        candidates: Up to three taught faults, likeliest first, whenever `fault` is set.
    """

    severity: float | None = None
    candidates: tuple[Candidate, ...] = ()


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
        self, time: float, score: float, limit: float, distance: float, settings: Settings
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
        evidence, fault = alarm.evidence, verdict.fault
        if detector.severity > alarm.severity:
            alarm.severity = detector.severity
        votes = evidence.votes[fault] = evidence.votes.get(fault, 0) + 1
        if votes >= evidence.votes.get(alarm.fault, 0):
            alarm.fault = fault
        for label, share in verdict.candidates:
            evidence.shares[label] = evidence.shares.get(label, 0.0) + share
        bands = detector.region.band_table
        _gather(detector.contributions, verdict.time, bands, evidence.table, self.causes)

    def under(self, time: float, score: float, limit: float, settings: Settings) -> None:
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
        if (alarm := self.pending) is not None:
            votes, shares = alarm.evidence.votes, alarm.evidence.shares
            if old in votes:
                name = UNKNOWN if new is None else new
                votes[name] = votes.pop(old) + votes.get(name, 0)
                alarm.fault = max(votes, key=votes.__getitem__)
            if (share := shares.pop(old, 0)) and new is not None:
                shares[new] = shares.get(new, 0.0) + share

    def _count(self, in_alarm: bool) -> None:
        self.rows, self.alarmed = self.rows + 1, self.alarmed + in_alarm
        if self.rows >= RECENT_ROWS:
            self.rows, self.alarmed = self.rows // 2, self.alarmed // 2
            self.causes = self.causes / 2


def version1_line(worst: Sequence[float], time: float, usual: Band) -> list[float]:
    """A line of `Evidence.table` for a tag of which nearwise 0.1 kept one worst reading."""
    value, expected, shares = worst
    reading = [value, expected, time, *usual]
    return [shares, shares * (value - expected), *reading, *reading]


def largest_parts(tags: Sequence[Tag], detector: Detector, time: float) -> tuple[Contribution, ...]:
    """The tags that account for most of the distance of a row that a detector has explained."""
    bands, parts = detector.region.bands, []
    for place, share, value, expected in detector.largest.tolist():
        if share:
            place = int(place)
            part = new_tuple(Contribution, (tags[place], value, expected, share))
            part.__dict__ = {"time": time, "usual": bands[place]}
            parts.append(part)
    return tuple(parts)


@kernel
def _gather(
    contributions: Floats, time: float, bands: Floats, table: Floats, causes: Floats
) -> None:
    """Add one row to `Evidence.table`, and its shares to `causes`."""
    for tag in range(len(table)):
        share = contributions[SHARE, tag]
        if share > 0:
            value, expected = contributions[VALUE, tag], contributions[EXPECTED, tag]
            first = table[tag, SHARES] == 0
            if first or value < table[tag, LOWEST]:
                _note(table[tag], LOWEST, value, expected, time, bands[tag])
            if first or value > table[tag, HIGHEST]:
                _note(table[tag], HIGHEST, value, expected, time, bands[tag])
            table[tag, SHARES] += share
            table[tag, EXCESS] += share * (value - expected)
            causes[tag] += share


@kernel
def _note(
    line: Floats, start: int, value: float, expected: float, time: float, band: Floats
) -> None:
    line[start], line[start + 1], line[start + 2] = value, expected, time
    line[start + 3], line[start + 4], line[start + 5] = band[0], band[1], band[2]
