"""When an alarm opens, and when an open one is announced again. Distances are in limits."""

from dataclasses import dataclass, field
from typing import Self

from nearwise.monitor.baseline.calibration import CAP
from nearwise.monitor.settings import MonitorSettings
from nearwise.monitor.stream.causes import Causes
from nearwise.monitor.stream.detector import Detector
from nearwise.monitor.stream.drift import EVIDENCE_CAP
from nearwise.monitor.terms import NO_TAG

# An alarm needs this much summed excess over the limit for its second row, and again for its third.
# So a clear fault is not delayed, and a flicker at the limit calls nobody.
EVIDENCE_A_ROW = 2.25
# An alarm is worse at this many times the level last announced, which sinks over so many rows.
WORSE = 4.0
SINKING_ROWS = 200
# A notice waits until so many rows after the last, unless the alarm is far worse.
ROWS_BETWEEN_NOTICES = 20
FAR_WORSE = WORSE**2
# One event in an alarm must have been over for so many rows before another counts as new.
ROWS_BETWEEN_EVENTS = 30
# An unsteady fault peaks by chance, so a new event must be this many times its usual excess.
UNSTEADY = 3.0
# A notice speaks for the tags that stand out in so many rows after it.
SETTLING_ROWS = 15


def is_established(run: int, evidence: float, settings: MonitorSettings) -> bool:
    """Whether so many rows over the limit, with so much excess, are a change and no flicker."""
    rows = settings.open_after
    return run >= rows and evidence >= EVIDENCE_A_ROW * min(rows - 1, 2)


@dataclass(slots=True)
class Escalation:
    """Follows an open sudden alarm, from its first notice on.

    A new event shows in the distance less the fast offsets, which have taken up the old one. It
    opens by the rule for an alarm, and must be larger than what is remembered of the last event.
    A new cause is an event in a tag that no notice has spoken for. It may be of any size.

    Attributes:
        announced: The severity that the last notice spoke for.
        level: That, as far as it has sunk towards the average since.
        size: The smoothed distance less the fast offsets.
        last_size: Its peak in the last event, as far as it has sunk.
        score: That distance over the larger of this and the limit, capped and smoothed.
        evidence: The sum of its excess.
        run: For how many rows the score has been over 1.
        calm: For how many it has been under the deadband.
        silent: The rows since the last notice.
        in_event: Whether the event last announced goes on.
        cause: The place of such a tag that stands out in the last row, or `NO_TAG`.
        cause_run, cause_evidence: For how many rows one has, and the sum of its excess.
    """

    announced: float
    level: float
    size: float
    last_size: float = 0.0
    score: float = CAP
    evidence: float = 0.0
    run: int = 0
    calm: int = 0
    silent: int = 0
    in_event: bool = True
    cause: int = field(default=NO_TAG, init=False)
    cause_run: int = 0
    cause_evidence: float = 0.0

    @classmethod
    def opening(cls, detector: Detector) -> Self:
        """Start from the row at which an alarm is first announced."""
        level = _reach(detector)
        return cls(level, level, detector.offsets.fresh)

    def is_worse(self, detector: Detector, causes: Causes, settings: MonitorSettings) -> bool:
        """Take the row that a detector has scored."""
        severity = detector.severity
        is_new = self._follow_events(detector.offsets.fresh, settings)
        is_new |= self._follow_causes(detector, causes, settings)
        bounded = severity if severity < self.announced else self.announced  # `min` is slow.
        self.level += (bounded - self.level) / SINKING_ROWS
        self.silent += 1
        is_soon = self.silent < ROWS_BETWEEN_NOTICES
        rise = FAR_WORSE if is_soon else WORSE
        has_risen = severity > rise * self.level and severity > rise
        if not has_risen and (is_soon or not is_new):
            return False
        if self.cause != NO_TAG:
            causes.told[self.cause] = 1.0
        self.announced = self.level = max(self.level, _reach(detector))
        self.silent = 0
        self.in_event = True
        return True

    def _follow_causes(self, detector: Detector, causes: Causes, settings: MonitorSettings) -> bool:
        self.cause = NO_TAG
        if detector.offsets.fresh > 1:
            self.cause, part = causes.untold(detector, self.silent < SETTLING_ROWS)
        if self.cause == NO_TAG:
            self.cause_run = 0
            self.cause_evidence = 0.0
            return False
        self.cause_run += 1
        self.cause_evidence += min(part, EVIDENCE_CAP) - 1
        return is_established(self.cause_run, self.cause_evidence, settings)

    def _follow_events(self, fresh: float, settings: MonitorSettings) -> bool:
        kept = settings.smoothing
        relative = fresh / self.last_size if self.last_size > 1 else fresh  # `max` is slow.
        self.score = kept * self.score + (1 - kept) * (relative if relative < CAP else CAP)
        evidence = self.evidence + (relative if relative < EVIDENCE_CAP else EVIDENCE_CAP) - 1
        self.evidence = evidence if evidence > 0 else 0.0
        self.run = self.run + 1 if self.score > 1 else 0
        self.calm = self.calm + 1 if self.score < 1 - settings.deadband else 0
        self.size = kept * self.size + (1 - kept) * fresh
        if self.in_event and self.size > self.last_size:
            self.last_size = self.size
        else:
            excess = (self.size if self.size < self.last_size else self.last_size) - 1
            floor = UNSTEADY * excess if excess > 0 else 0.0
            self.last_size += (floor - self.last_size) / SINKING_ROWS
        if self.calm >= ROWS_BETWEEN_EVENTS:
            self.in_event = False
            self.evidence = 0.0
        return not self.in_event and is_established(self.run, self.evidence, settings)


def _reach(detector: Detector) -> float:
    """The severity that a notice speaks for. The smoothed one may still be on its way there."""
    return max(detector.severity, detector.distance / detector.limit)
