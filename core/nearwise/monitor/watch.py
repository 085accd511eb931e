"""The live stream: everything that one row passes on to the next."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from nearwise.features import Columns
from nearwise.keys import from_json
from nearwise.monitor.alarms import Alarm, Gate, Verdict
from nearwise.monitor.baseline import Baseline
from nearwise.monitor.detector import Contribution, Detector
from nearwise.monitor.faults import Episode, FaultLibrary
from nearwise.monitor.gaussian import Floats
from nearwise.monitor.pace import Pace
from nearwise.monitor.settings import Settings
from nearwise.snapshot import Arrays


class Judge:
    """A baseline with the detector and the fault library that are built on it."""

    def __init__(self, baseline: Baseline, settings: Settings, episodes: Iterable[Episode]) -> None:
        self.baseline = baseline
        self.detector = Detector(baseline, settings)
        self.library = FaultLibrary(baseline, settings, episodes)


class Watch:
    """Turns rows into verdicts and alarms. It has no judge until there is a baseline."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.pace = Pace(settings.period)
        self.gate = Gate()
        self.judge: Judge | None = None
        self.columns = Columns()

    def appoint(self, judge: Judge) -> None:
        """Judge by another baseline. An open alarm closes, since its limit no longer stands."""
        self.gate.close(self.pace.last)
        self.judge, self.columns = judge, Columns(judge.baseline.tags)

    def interrupt(self, time: float | None) -> None:
        self.gate.close(time)
        if self.judge is not None:
            self.judge.detector.restart()

    def step(self, row: Floats, time: float) -> Verdict:
        last = self.pace.last
        if self.pace.advance(time):
            self.interrupt(last)
        if self.judge is None:
            return Verdict(time, "no_baseline")
        detector, limit, gate = self.judge.detector, self.judge.baseline.limit, self.gate
        score = detector.step(row)
        missing, frozen = detector.missing, detector.frozen
        if score is None:
            return Verdict(time, "no_data", None, limit, None, (), missing, frozen, gate.alarm)
        if score <= limit:
            gate.under(time, score, limit, self.settings)
            if gate.alarm is None:
                return Verdict(time, "normal", score, limit, None, (), missing, frozen)
        fault, tags = self.judge.library.name(detector.signature()), detector.contributions()
        verdict = Verdict(time, "normal", score, limit, fault, tags, missing, frozen)
        if score > limit:
            gate.over(verdict, score, limit, detector.distance, self.settings)
        return verdict._replace(state="alarm", alarm=gate.alarm) if gate.alarm else verdict

    def position(self) -> tuple[dict[str, Any], Arrays]:
        """Where the stream stands, as JSON and arrays. It is small, unlike a whole snapshot."""
        gate = self.gate
        fields = {
            "last": self.pace.last,
            "intervals": list(self.pace.intervals),
            "opened": gate.opened,
            "candidate": None if gate.candidate is None else asdict(gate.candidate),
            "run": gate.run,
            "farthest": gate.farthest,
            "votes": list(gate.votes.items()),
            "blame": list(gate.blame.values()),
        }
        return fields, {} if self.judge is None else {"filters": self.judge.detector.state.copy()}

    def resume(self, fields: Mapping[str, Any], arrays: Mapping[str, Floats]) -> None:
        """Go to a `position` that was taken under the same baseline."""
        self.pace.last = None if fields["last"] is None else float(fields["last"])
        self.pace.intervals.clear()
        self.pace.intervals.extend(map(float, fields["intervals"]))
        self.gate = Gate(
            int(fields["opened"]),
            None if fields["candidate"] is None else _alarm(fields["candidate"]),
            int(fields["run"]),
            float(fields["farthest"]),
            {from_json(label): int(count) for label, count in fields["votes"]},
            {part.tag: part for part in _contributions(fields["blame"])},
        )
        if self.judge is not None:
            state = self.judge.detector.state
            state[:] = arrays["filters"].reshape(state.shape)

    def is_sound(self) -> bool:
        """Whether a position that came from outside is one that rows could have led to."""
        gate, pace, alarm = self.gate, self.pace, self.gate.candidate
        numbers = [pace.last or 0, gate.farthest, *pace.intervals]
        if alarm is not None:
            numbers += [alarm.start, alarm.limit, alarm.peak, alarm.peak_time]
            numbers += [number for _, *rest in alarm.tags for number in rest]
        numbers += [number for _, *rest in gate.blame.values() for number in rest]
        return (
            all(abs(number) < 1e300 for number in numbers)
            and min(pace.intervals, default=0) >= 0
            and min(gate.opened, gate.run, *gate.votes.values()) >= 0
            and (alarm is None or alarm.id - gate.opened in (0, 1))
            and (self.judge is None or self.judge.detector.is_sound())
        )


def _contributions(saved: Iterable[Any]) -> tuple[Contribution, ...]:
    return tuple(Contribution(from_json(tag), *map(float, rest)) for tag, *rest in saved)


def _alarm(fields: Mapping[str, Any]) -> Alarm:
    return Alarm(
        id=int(fields["id"]),
        end=None,
        fault=from_json(fields["fault"]),
        tags=_contributions(fields["tags"]),
        **{name: float(fields[name]) for name in ("start", "limit", "peak", "peak_time")},
    )
