"""What a monitor says of a row, and of a stretch of abnormal ones."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from nearwise._exported import exported
from nearwise.monitor.stream.evidence import Candidate, Contribution, Evidence
from nearwise.monitor.terms import Label, Tag

State = Literal["no_baseline", "normal", "alarm", "no_data", "off"]
Reason = Literal["recovered", "gap", "off", "baseline", "restart"]


@exported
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

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"evidence": vars(self.evidence)}  # A pickle names no private class.

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, evidence=Evidence(**attributes["evidence"]))

    @property
    def tags(self) -> tuple[Contribution, ...]:
        """The largest contributors by their mean share, each with its worst reading."""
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
