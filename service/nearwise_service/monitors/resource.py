"""A monitor's state, and the commands that change it."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self, get_args

import numpy as np

from nearwise._inputs.features import Block
from nearwise._inputs.times import iso
from nearwise.errors import NewerFormatError, SnapshotError
from nearwise.monitor import ProcessMonitor
from nearwise.monitor.alarms import State
from nearwise.snapshot import pack, unpack
from nearwise_service.monitors.records import ALARMS, READINGS, Json
from nearwise_service.monitors.times import Span, seconds
from nearwise_service.runtime.resource import Command, Gauge, Resource

FORMAT = 1
DAY = 86_400
RETENTION_DAYS = 90.0
PERIOD_TOLERANCE = 2  # As a factor, either way.


def default_config() -> Json:
    return ProcessMonitor().settings | {"retention_days": RETENTION_DAYS}


@dataclass
class Ledger:
    """The facts that users have been told. Each write logs them, and replay only copies them."""

    seen: int = 0
    events: int = 0
    newest: int | None = None
    last: Json | None = None
    state: State = "no_baseline"
    alarm: Json | None = None


class Monitor(Resource):
    """A `ProcessMonitor`, with the time ranges behind its baseline and its episodes.

    `tags` only grows, because stored readings hold their values in its order. `medians` has the
    baseline's value of each tag, to tell when a constant one moves.
    """

    kind = "monitor"

    def __init__(self, process: ProcessMonitor, retention_days: float) -> None:
        self.process = process
        self.retention_days = retention_days
        self.tags: list[str] = []
        self.ranges: list[Json] = []
        self.medians: dict[str, float] = {}
        self.baseline_period = 0.0
        self.labels: dict[int, Json] = {}
        self.version = 0
        self.ledger = Ledger()

    @classmethod
    def create(cls, settings: Mapping[str, Any]) -> Self:
        parameters = dict(settings)
        retention_days = parameters.pop("retention_days")
        return cls(ProcessMonitor(**parameters), retention_days)

    @classmethod
    def restore(cls, data: bytes) -> Self:
        header, arrays = unpack(data)
        try:
            saved = header["service"]
            if saved["format"] > FORMAT:
                raise NewerFormatError("A newer version of nearwise wrote it: upgrade nearwise.")
            self = cls(ProcessMonitor.from_state(header, arrays), saved["retention_days"])
            self.tags, self.ranges, self.version = saved["tags"], saved["ranges"], saved["version"]
            self.medians, self.baseline_period = saved["medians"], saved["baseline_period"]
            self.ledger = Ledger(**saved["ledger"])
            self.labels = {label["id"]: label for label in saved["labels"]}
        except (KeyError, TypeError) as error:
            raise SnapshotError(f"This is not a monitor's snapshot: {error!r}") from error
        return self

    def dump(self) -> bytes:
        header, arrays = self.process.to_state()
        header["service"] = {
            "format": FORMAT,
            "retention_days": self.retention_days,
            "tags": self.tags,
            "ranges": self.ranges,
            "medians": self.medians,
            "baseline_period": self.baseline_period,
            "labels": list(self.labels.values()),
            "version": self.version,
            "ledger": vars(self.ledger),
        }
        return pack(header, arrays)

    @property
    def config(self) -> Json:
        return self.process.settings | {"retention_days": self.retention_days}

    @property
    def nbytes(self) -> int:
        return self.process.nbytes + 100 * len(self.tags) + 1000 * len(self.labels)

    def position(self) -> Command:
        """The command that brings a replica to where the stream stands now."""
        stream, arrays = self.process.position()
        return Command("position", {"stream": stream, "ledger": dict(vars(self.ledger))}, arrays)

    def apply(self, command: Command) -> Any:
        fields, result = command.fields, None
        match command.op:
            case "position":
                self.process.resume(fields["stream"], command.arrays)
                self.ledger = Ledger(**fields["ledger"])
                return None
            case "tags":
                self.tags += fields["tags"]
                return None
            case "configure":
                changes = dict(fields)
                retention_days = changes.pop("retention_days", self.retention_days)
                self.process.configure(**changes)
                self.retention_days = retention_days
            case "baseline":
                self._fit_baseline(command)
                result = self.describe_baseline()
            case "label":
                rows = Block(tuple(fields["tags"]), command.arrays["values"])
                label = fields["label"]
                id = self.process.add_episode(rows, label["label"], command.arrays["times"])
                result = self.labels[id] = {"id": id, **label}
            case "unlabel":
                self.process.remove_episode(fields["id"])
                del self.labels[fields["id"]]
            case op:
                raise NewerFormatError(f"Only a newer version of nearwise knows {op!r}.")
        self.version += 1
        return result

    def _fit_baseline(self, command: Command) -> None:
        tags, values = tuple(command.fields["tags"]), command.arrays["values"]
        times, breaks = command.arrays["times"], command.fields["breaks"]
        self.process.fit_baseline(
            [Block(tags, stretch) for stretch in np.split(values, breaks)], np.split(times, breaks)
        )
        self.ranges = command.fields["ranges"]
        self.medians = dict(zip(tags, np.nanmedian(values, axis=0).tolist(), strict=True))
        self.baseline_period = float(np.median(np.diff(times)))

    def describe_baseline(self) -> Json | None:
        if (baseline := self.process.baseline) is None:
            return None
        names = ("limit", "rows", "lags", "tags", "drifting", "constant", "ignored", "warnings")
        return {"ranges": self.ranges} | {name: getattr(baseline, name) for name in names}

    def describe(self) -> Json:
        ledger, rows = self.ledger, Counter[str]()
        for label in self.labels.values():
            rows[label["label"]] += label["rows"]
        return {
            "config": self.config,
            "tags": list(self.tags),
            "seen": ledger.seen,
            "state": ledger.state,
            "last": ledger.last,
            "last_time": None if ledger.newest is None else iso(ledger.newest),
            "period": self.process.period,
            "baseline": self.describe_baseline(),
            "alarm": ledger.alarm,
            "labels": dict(rows),
            "version": self.version,
            "warnings": list(self._warnings()),
        }

    def _warnings(self) -> Iterator[str]:
        if (baseline := self.process.baseline) is None:
            yield "Nothing is scored without a baseline. PUT /baseline with a normal stretch."
            return
        yield from baseline.warnings
        then, now = self.baseline_period, self.process.period
        if now and not then / PERIOD_TOLERANCE <= now <= then * PERIOD_TOLERANCE:
            yield (
                f"Readings come {now:.3g} s apart, and the baseline's came {then:.3g} s apart, so "
                "its limit may not hold. Send them at its period, or set another baseline."
            )
        normal = [Span.of(each) for each in self.ranges]
        for id, label in self.labels.items():
            if any(map(Span.of(label).overlaps, normal)):
                yield (
                    f"Label {id}, {label['label']!r}, overlaps the baseline, which takes those "
                    "readings as normal. Set a baseline without them."
                )
        learned = self.process.faults
        for name in dict.fromkeys(label["label"] for label in self.labels.values()):
            if name not in learned:
                yield f"The library has no row of {name!r} over the limit, so it is never named."

    def summary(self) -> Json:
        ledger, baseline = self.ledger, self.process.baseline
        last = ledger.last if ledger.last and ledger.last["state"] == ledger.state else {}
        return {
            "seen": ledger.seen,
            "state": ledger.state,
            "score": last.get("score"),
            "limit": baseline and baseline.limit,
            "missing": len(last.get("missing", ())),
            "newest": ledger.newest,
            "period": self.process.period,
            "alarms": self.process.alarms_opened,
            "unacknowledged": bool(ledger.alarm and not ledger.alarm["acknowledged"]),
            "version": self.version,
            "retention_days": self.retention_days,
        }

    @classmethod
    def gauges(cls, summary: Mapping[str, Any]) -> Iterator[Gauge]:
        for state in get_args(State):
            meaning = "1 for the state that the monitor is in, else 0."
            yield Gauge(
                "nearwise_monitor_state", meaning, summary["state"] == state, {"state": state}
            )
        newest = summary["newest"]
        age = None if newest is None else time.time() - seconds(newest)
        for name, meaning, value in (
            ("score", "The score of the last reading.", summary["score"]),
            ("limit", "The baseline's limit.", summary["limit"]),
            ("reading_age_seconds", "How long ago the last reading was taken.", age),
            ("period_seconds", "The usual time between readings.", summary["period"]),
            ("missing_tags", "Tags missing or frozen in the last reading.", summary["missing"]),
            ("alarms", "Alarms opened since the monitor was made.", summary["alarms"]),
            ("unacknowledged", "1 while an alarm is open and unseen.", summary["unacknowledged"]),
        ):
            if value is not None:
                yield Gauge(f"nearwise_monitor_{name}", meaning, value)

    @classmethod
    def retention(cls, summary: Mapping[str, Any]) -> Mapping[str, float]:
        return dict.fromkeys((READINGS, ALARMS), summary["retention_days"] * DAY)
