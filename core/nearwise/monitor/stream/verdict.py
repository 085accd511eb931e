"""What a monitor says of a row, and of a stretch of abnormal ones."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from nearwise._exported import exported
from nearwise.monitor.stream.evidence import Candidate, Contribution, Evidence
from nearwise.monitor.terms import Label, Tag

State = Literal["no_baseline", "normal", "alarm", "drift", "no_data", "off"]
Kind = Literal["sudden", "drift"]
Notice = Literal["alarm", "drift", "worse"]
Reason = Literal["recovered", "gap", "missing", "off", "baseline", "restart", "accepted"]


@exported
@dataclass
class Alarm:
    """A stretch of abnormal operation. It is updated in place until it closes.

    Attributes:
        id: Its number, from 1.
        start: The time of its first row over the limit, or at which a drift was announced.
        end: The time at which it closed, or None while it is open.
        limit: The limit that it passed.
        peak: The highest score.
        peak_time: The time of the row farthest from normal.
        fault: The name given to most of its rows over the limit.
        severity: The highest severity of its rows.
        reason: Why it closed: the plant "recovered", the rows had a "gap", its leading tag went
            "missing", the process went "off", the "baseline" changed, the monitor was told to
            "restart", or a drift was "accepted". A drift outlasts gaps and stops.
        kind: "sudden", or "drift" if the plant came there slowly.
        notices: How many times it has been announced.
        notice: The last of those notices.
        noticed: The time of that.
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
    kind: Kind = "sudden"
    notices: int = 0
    notice: Notice | None = None
    noticed: float | None = None
    evidence: Evidence = field(default_factory=lambda: Evidence.empty(()), repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"evidence": vars(self.evidence)}  # A pickle names no private class.

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, evidence=Evidence(**attributes["evidence"]))

    @property
    def tags(self) -> tuple[Contribution, ...]:
        """The tags to blame, by their mean share, each with its worst reading."""
        return self.evidence.contributions()

    @property
    def candidates(self) -> tuple[Candidate, ...]:
        """The likeliest taught faults, by their mean share."""
        return self.evidence.candidates()


@exported
class Verdict(NamedTuple):
    """What the monitor makes of one row.

    Attributes:
        time: The row's time, in seconds.
        state: "no_baseline", "normal", "alarm" during a sudden alarm, else "drift" during a
            drift, "no_data" when most tags are missing, or "off" while the process is not running.
        score: The smoothed distance from normal. It stops at twice the limit.
        limit: The baseline's limit.
        fault: A label or "unknown" while the score is over the limit or an alarm is open.
        tags: The tags to blame, at most five, on those same rows. A new cause comes first on the
            row of its notice.
        missing: The baseline's tags that the score goes without.
        frozen: Tags that have held one value for unusually long. They count as missing, unless
            one of them is outside its range in the baseline. An input, which may be a set point,
            is still used.
        alarm: The open sudden alarm, or else the open drift, if any.
        severity: The score over the limit, without the stop: it goes on rising as a fault worsens.
        candidates: Up to three taught faults, likeliest first, whenever `fault` is set.
        notice: What somebody must be told of `alarm` at this row, if anything: a new "alarm", a
            new "drift", or that it is much "worse" or has a new cause.
        outside: The inputs that are beyond their range in the baseline.
        drift: The open drift, also beneath a sudden alarm.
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
    severity: float | None = None
    candidates: tuple[Candidate, ...] = ()
    notice: Notice | None = None
    outside: tuple[Tag, ...] = ()
    drift: Alarm | None = None
