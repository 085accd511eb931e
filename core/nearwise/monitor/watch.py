"""The live stream: everything that one row passes on to the next."""

from collections.abc import Iterable, Mapping
from typing import Any

from nearwise._inputs.features import Columns
from nearwise._inputs.keys import from_json
from nearwise.monitor.alarms import Alarm, Gate, State, Verdict
from nearwise.monitor.baseline import Reference
from nearwise.monitor.detector import Detector
from nearwise.monitor.faults import Episode, FaultLibrary
from nearwise.monitor.gaussian import Floats
from nearwise.monitor.pace import Pace
from nearwise.monitor.settings import Settings
from nearwise.snapshot import Arrays

ALARM_NUMBERS = ("start", "limit", "peak", "peak_time")


class Judge:
    """A baseline with the detector and the fault library that are built on it."""

    def __init__(
        self, reference: Reference, settings: Settings, episodes: Iterable[Episode]
    ) -> None:
        self.reference, self.baseline = reference, reference.baseline
        self.detector = Detector(reference, settings)
        self.library = FaultLibrary(reference, settings, episodes)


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
        if score > limit:
            gate.over(time, score, limit, detector.distance, self.settings)._count(fault, tags)
        alarm = gate.alarm
        state: State = "normal" if alarm is None else "alarm"
        return Verdict(time, state, score, limit, fault, tags, missing, frozen, alarm)

    def position(self) -> tuple[dict[str, Any], Arrays]:
        """Where the stream stands, as JSON and arrays. It is small, unlike a whole snapshot."""
        gate = self.gate
        fields = {
            "last": self.pace.last,
            "intervals": list(self.pace.intervals),
            "opened": gate.opened,
            "candidate": None if gate.candidate is None else _fields(gate.candidate),
            "run": gate.run,
            "farthest": gate.farthest,
        }
        return fields, {} if self.judge is None else {"filters": self.judge.detector.state.copy()}

    def resume(self, fields: Mapping[str, Any], arrays: Mapping[str, Floats]) -> None:
        """Go to a `position` that was taken under the same baseline."""
        self.pace.last = None if fields["last"] is None else float(fields["last"])
        self.pace.recall(map(float, fields["intervals"]))
        self.gate = Gate(
            int(fields["opened"]),
            None if fields["candidate"] is None else _alarm(fields["candidate"]),
            int(fields["run"]),
            float(fields["farthest"]),
        )
        if self.judge is not None:
            state = self.judge.detector.state
            state[:] = arrays["filters"].reshape(state.shape)

    def is_sound(self) -> bool:
        """Whether a position that came from outside is one that rows could have led to."""
        gate, pace, alarm = self.gate, self.pace, self.gate.candidate
        numbers = [pace.last or 0, gate.farthest, *pace.intervals]
        counts = [gate.opened, gate.run]
        if alarm is not None:
            numbers += [getattr(alarm, name) for name in ALARM_NUMBERS]
            numbers += [number for blame in alarm._blame.values() for number in blame]
            counts += alarm._votes.values()
        return (
            all(abs(number) < 1e300 for number in numbers)
            and min(pace.intervals, default=0) >= 0
            and min(counts) >= 0
            and (alarm is None or alarm.id - gate.opened in (0, 1))
            and (self.judge is None or self.judge.detector.is_sound())
        )


def _fields(alarm: Alarm) -> dict[str, Any]:
    return {name: getattr(alarm, name) for name in ("id", "fault", *ALARM_NUMBERS)} | {
        "votes": list(alarm._votes.items()),
        "blame": [[tag, *blame] for tag, blame in alarm._blame.items()],
    }


def _alarm(fields: Mapping[str, Any]) -> Alarm:
    return Alarm(
        id=int(fields["id"]),
        end=None,
        fault=from_json(fields["fault"]),
        _votes={from_json(label): int(count) for label, count in fields["votes"]},
        _blame={
            from_json(tag): [float(value), float(expected), float(shares)]
            for tag, value, expected, shares in fields["blame"]
        },
        **{name: float(fields[name]) for name in ALARM_NUMBERS},
    )
