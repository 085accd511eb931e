"""One stream of rows, from each row to its verdict."""

from collections.abc import Callable

from nearwise.data.features import Columns
from nearwise.monitor.baseline.model import NormalModel
from nearwise.monitor.settings import MonitorSettings, rows_until_running
from nearwise.monitor.stream.alarms import Annunciator
from nearwise.monitor.stream.clock import StreamClock
from nearwise.monitor.stream.detector import Detector
from nearwise.monitor.stream.evidence import Candidate, largest_parts
from nearwise.monitor.stream.verdict import Reason, State, Verdict
from nearwise.monitor.terms import Floats, Label

# Gives the fault of the row that a detector has just scored, and the candidates for it.
Namer = Callable[[Detector], tuple[Label, tuple[Candidate, ...]]]


class Stream:
    """All that a row changes.

    Attributes:
        columns: The tags of the rows that it takes: the watched ones, and then the running tag.
        wait: How many more rows are "off", if the running condition holds from now on.
    """

    def __init__(self, settings: MonitorSettings) -> None:
        self.settings = settings
        self.columns = Columns()
        self.clock = StreamClock(settings.period)
        self.annunciator = Annunciator()
        self.detector: Detector | None = None
        self.wait = 0

    def begin(self, model: NormalModel, settings: MonitorSettings) -> None:
        """Judge by another baseline. An open alarm closes, since its limit no longer stands."""
        self.annunciator.close(self.clock.last, "baseline")
        self.annunciator = Annunciator(model.watched, self.annunciator.opened)
        self.detector = None
        self.adjust(model, settings)
        switch = [] if settings.running is None else [settings.running["tag"]]
        self.columns = Columns(dict.fromkeys([*model.watched, *switch]))
        if not switch:
            self.wait = 0

    def adjust(self, model: NormalModel | None, settings: MonitorSettings) -> None:
        """Go on from the same position, under the same baseline with other marks or settings."""
        self.settings = settings
        self.clock.fixed_period = settings.period
        if model is not None:
            detector = Detector(model, settings)
            if self.detector is not None:
                detector.resume(self.detector.state)
            self.detector = detector

    def restart(self) -> None:
        self.annunciator.close(self.clock.last, "restart")
        self.annunciator.forget_recent()
        self.clock.last = None
        self.wait = 0
        if self.detector is not None:
            self.detector.reset()

    def peek(self, row: Floats) -> float:
        """The severity that a row would have if it came next, or 0 if it would have none."""
        if self.detector is None or self._wait_after(row):
            return 0.0
        return self.detector.peek(row[: self.detector.width])

    def step(self, name: Namer, row: Floats, time: float) -> Verdict:
        last = self.clock.last
        if self.clock.advance(time):
            self._interrupt(last, "gap")
        detector = self.detector
        if detector is None:
            return Verdict(time, "no_baseline")
        limit = detector.limit
        annunciator = self.annunciator
        if self.settings.running is not None:
            was_running = not self.wait
            self.wait = self._wait_after(row)
            if self.wait:
                if was_running:
                    self._interrupt(time, "off")
                return Verdict(time, "off", None, limit)
            row = row[: detector.width]

        score = detector.step(row)
        missing, frozen = detector.missing, detector.frozen
        if score is None:
            return Verdict(
                time, "no_data", None, limit, None, (), missing, frozen, annunciator.alarm
            )
        severity = detector.severity
        joined = None
        if score > limit:
            joined = annunciator.over(time, score, limit, detector.distance, self.settings)
        else:
            annunciator.under(time, score, limit, self.settings)
            if annunciator.pending is None:
                return Verdict(
                    time, "normal", score, limit, None, (), missing, frozen, None, severity
                )

        detector.explain()
        fault, candidates = name(detector)
        tags = largest_parts(detector, time)
        alarm = annunciator.alarm
        state: State = "normal" if alarm is None else "alarm"
        verdict = Verdict(
            time, state, score, limit, fault, tags, missing, frozen, alarm, severity, candidates
        )
        if joined is not None:
            annunciator.gather(joined, verdict, detector)
        return verdict

    def _wait_after(self, row: Floats) -> int:
        running = self.settings.running
        if running is None:
            return 0
        value = row.item(self.columns.index[running["tag"]])
        return rows_until_running(running, value, self.wait)

    def _interrupt(self, time: float | None, reason: Reason) -> None:
        self.annunciator.close(time, reason)
        if self.detector is not None:
            self.detector.restart()
