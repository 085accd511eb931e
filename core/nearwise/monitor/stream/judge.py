"""One stream of rows, from each row to its verdict."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from nearwise.data.features import Columns
from nearwise.monitor.baseline.model import NormalModel
from nearwise.monitor.settings import MonitorSettings, rows_until_running
from nearwise.monitor.stream.accepted import AcceptedDrift, Shifts
from nearwise.monitor.stream.alarms import Annunciator
from nearwise.monitor.stream.clock import StreamClock
from nearwise.monitor.stream.detector import Detector
from nearwise.monitor.stream.evidence import Candidate, Contribution, largest_parts
from nearwise.monitor.stream.verdict import Reason, State, Verdict
from nearwise.monitor.terms import Floats, Label

# Gives the fault of the row that a detector has just scored, and the candidates for it.
Namer = Callable[[Detector], tuple[Label, tuple[Candidate, ...]]]


class Stream:
    """All that a row changes.

    Attributes:
        columns: The tags of the rows that it takes: the model's, and then the running tag.
        shift: By how much the accepted drifts have moved the usual levels of the detector's model.
        wait: How many more rows are "off", if the running condition holds from now on.
        unheard: For how many of the rows that were "off" the running tag has been missing.
    """

    _model: NormalModel
    _shifts: Shifts

    def __init__(self, settings: MonitorSettings) -> None:
        self.settings = settings
        self.columns = Columns()
        self.clock = StreamClock(settings.period)
        self.annunciator = Annunciator()
        self.detector: Detector | None = None
        self.shift = np.zeros(0)
        self.wait = 0
        self.unheard = 0

    def begin(
        self, model: NormalModel, settings: MonitorSettings, accepted: Iterable[AcceptedDrift]
    ) -> None:
        """Judge by another baseline. Open alarms close, since their limit no longer stands."""
        self.annunciator.close(self.clock.last, "baseline")
        self.annunciator = Annunciator(model.watched, self.annunciator.counts.opened)
        self.detector = None
        self.shift = np.zeros(len(model.watched))
        self.adjust(model, settings, accepted)
        self.restart_filters()
        switch = [] if settings.running is None else [settings.running["tag"]]
        self.columns = Columns(dict.fromkeys([*model.columns, *switch]))
        if not switch:
            self.wait = self.unheard = 0

    def adjust(
        self,
        model: NormalModel | None,
        settings: MonitorSettings,
        accepted: Iterable[AcceptedDrift],
    ) -> None:
        """Go on under the same baseline, with other marks, settings or accepted drifts."""
        self.settings = settings
        self.clock.fixed_period = settings.period
        if model is not None:
            self._model = model
            self._shifts = Shifts(model, accepted)
            self.move_to(self.shift)
            self._follow_shifts(self._next_instant(), self.clock.last)

    def move_to(self, shift: Floats) -> Detector:
        """Go on from the same position, with a new detector for the model under this shift."""
        detector = Detector(self._model.shifted(shift), self.settings)
        if self.detector is not None:
            detector.resume(self.detector.position())
        self.detector = detector
        self.shift = shift
        return detector

    def restart(self) -> None:
        self.annunciator.close(self.clock.last, "restart")
        self.annunciator.forget_recent()
        self.clock.last = None
        self.wait = self.unheard = 0
        self.restart_filters()

    def restart_filters(self) -> None:
        if self.detector is not None:
            self._follow_shifts(self._next_instant(), None)
            self.detector.reset()

    def peek(self, row: Floats) -> float:
        """The severity that a row would have if it came next, or 0 if it would have none."""
        running = self.settings.running
        if running and rows_until_running(running, self._switch(row), self.wait):
            return 0.0
        return self.detector.peek(row[: len(self._model.columns)]) if self.detector else 0.0

    def step(self, name: Namer, row: Floats, time: float) -> Verdict:
        last = self.clock.last
        if self.clock.advance(time):
            self._interrupt(last, "gap")
        if self.detector is None:
            return Verdict(time, "no_baseline")
        if self._shifts.starts:
            self._follow_shifts(time, last)
        unscored = None
        if self.settings.running is not None:
            unscored = self._follow_running(row, time, self.detector)
            row = row[: len(self._model.columns)]
        verdict = unscored or self._judge(name, row, time, self.detector)
        if self._shifts.starts:
            self._follow_shifts(self._next_instant(), time)
        return verdict

    def _judge(self, name: Namer, row: Floats, time: float, detector: Detector) -> Verdict:
        annunciator = self.annunciator
        limit = detector.limit
        score = detector.step(row, annunciator.escalation is not None)
        state: State = "no_data"
        fault = notice = severity = None
        tags: tuple[Contribution, ...] = ()
        candidates: tuple[Candidate, ...] = ()
        if score is not None:
            notice = annunciator.step(time, score, detector, self.settings)
            severity = detector.severity
            state = (
                "alarm" if annunciator.escalation else "drift" if annunciator.drift else "normal"
            )
            is_named = score > limit or state != "normal"
            is_loud = detector.is_loud or notice == "drift"
            if is_named or is_loud:
                new_cause = annunciator.new_cause if notice == "worse" else None
                detector.explain(annunciator.leader, new_cause)
            if is_loud:
                annunciator.blame(time, detector, notice)
            if is_named:
                fault, candidates = name(detector)
                tags = largest_parts(detector, time)
        fields = (
            time,
            state,
            score,
            limit,
            fault,
            tags,
            detector.missing,
            detector.frozen,
            annunciator.alarm,
            severity,
            candidates,
            notice,
            detector.standardizer.outside,
            annunciator.drift,
        )
        verdict = tuple.__new__(Verdict, fields)
        if score is not None and score > limit:
            annunciator.gather(score, verdict, detector)
        return verdict

    def _follow_running(self, row: Floats, time: float, detector: Detector) -> Verdict | None:
        """The verdict on a row at which the process is not known to run.

        If its tag dies while it is off, nothing says when it starts but a row that looks normal.
        """
        running = self.settings.running or {}
        value = self._switch(row)
        was_running = not self.wait
        self.wait = rows_until_running(running, value, self.wait)
        self.unheard = self.unheard + 1 if self.wait and math.isnan(value) else 0
        if self.wait and was_running:
            self._interrupt(time, "off")
        is_dead = self.unheard >= self.settings.frozen_after
        if is_dead and 0 < detector.peek(row[: len(self._model.columns)]) <= 1:
            self.wait = self.unheard = 0
        if not self.wait:
            return None
        drift = self.annunciator.drift
        verdict = Verdict(time, "off", None, detector.limit, alarm=drift, drift=drift)
        return verdict._replace(state="no_data", missing=(running["tag"],)) if is_dead else verdict

    def _switch(self, row: Floats) -> float:
        value: float = row.item(self.columns.index[(self.settings.running or {})["tag"]])
        return value

    def _follow_shifts(self, time: float, last: float | None) -> None:
        """Judge by the drifts that were accepted before this time."""
        shift = self._shifts.at(time)
        if shift is not self.shift:
            moves = shift - self.shift
            if moves.any():
                self.move_to(shift).rebase(moves if last is not None else 0 * moves)
                self.annunciator.close_drift(last, "accepted")
            self.shift = shift

    def _next_instant(self) -> float:
        last = self.clock.last
        return math.nextafter(-math.inf if last is None else last, math.inf)

    def _interrupt(self, time: float | None, reason: Reason) -> None:
        self.annunciator.close_sudden(time, reason)
        if self.detector is not None:
            self.detector.restart()
