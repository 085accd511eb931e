"""A monitor's state, and the commands that change it."""

import copy
import time
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from statistics import median_low
from typing import Any, Self, TypedDict, get_args

from nearwise.errors import NewerFormatError, SnapshotError
from nearwise.monitor import Baseline, ProcessMonitor, Signature
from nearwise.snapshot import Arrays, pack, unpack
from nearwise_service.monitors import alarms
from nearwise_service.monitors.outages import Outages, lasting, no_outages
from nearwise_service.monitors.records import EVENTS, NOTICES, READINGS, REVISIONS
from nearwise_service.monitors.sensors.state import Sensors
from nearwise_service.monitors.stretches import from_fields
from nearwise_service.monitors.trends import SUMMARIES
from nearwise_service.runtime.resource import Command, Gauge, Resource, check_format
from nearwise_service.schemas.monitors.answers import (
    AdoptedLabel,
    Alarm,
    BaselineBrief,
    Change,
    Kind,
    Label,
    LabelledRange,
    Shelved,
    State,
    Verdict,
)
from nearwise_service.schemas.monitors.times import DAY, key_of_iso, seconds

FORMAT = 3
KEPT_BASELINES = 10
RESCORE_ARRAY = "rescore."

Config = dict[str, Any]  # The library's parameters, and `retention_days`.


def default_config() -> Config:
    return ProcessMonitor().settings | {"retention_days": None}


class Gap(TypedDict):
    """The last time without readings that closed an alarm, and how that alarm stood."""

    start: int
    end: int
    alarm: int
    tag: str | None
    acknowledged: bool


class Lag(TypedDict):
    """Readings have come so many seconds `behind` `since` a time. A lag that lasts is `usual`."""

    behind: float
    since: float
    usual: float


class Batches(TypedDict):
    """When the latest run of writes `began` and `ended`, and the seconds between the last few."""

    began: float
    ended: float
    pauses: list[float]


@dataclass(kw_only=True)
class Ledger:
    """The facts that users have been told. Each write logs them, and replay only copies them.

    A field's value is replaced, never changed in place, since logged commands share it.

    Attributes:
        amendments: Counts the writes that did more to the readings than add newer ones.
        newest: The time of the last reading that was scored.
        open_alarms: At most one of each kind, the sudden one first.
        untold: The ids of those that a rescore has opened since the last live reading.
        deleted: The spans deleted while those were open, whose values they must not show.
        misplaced: The ids of the labels in whose times a rescore has found other faults than
            theirs, under the baseline in force.
        last_alarm: The highest id given to an alarm, live or by a rescore.
        announced: How many sudden alarms have been announced as new.
        lag: How far the readings are behind the server's clock.
        stale: The kinds of change that the stored verdicts do not reflect.
        summarizing: 0 while the summaries for plots are up to date. Otherwise it counts the steps
            taken to catch up, from 1.
    """

    seen: int = 0
    amendments: int = 0
    events: int = 0
    notices: int = 0
    newest: int | None = None
    last: Verdict | None = None
    state: State = "no_baseline"
    open_alarms: list[Alarm] = field(default_factory=list)
    untold: list[int] = field(default_factory=list)
    deleted: list[list[int]] = field(default_factory=list)
    misplaced: list[int] = field(default_factory=list)
    gap: Gap | None = None
    last_alarm: int = 0
    announced: int = 0
    lag: Lag | None = None
    batches: Batches | None = None
    outages: Outages = field(default_factory=no_outages)
    shelved: Shelved | None = None
    stale: list[Change] = field(default_factory=list)
    summarizing: int = 0

    @property
    def pause(self) -> float:
        """The usual seconds between batches of readings, or 0 if they do not come in batches."""
        pauses = self.batches["pauses"] if self.batches else []
        return median_low(pauses) if len(pauses) > 1 else 0

    def open_alarm(self, kind: Kind) -> Alarm | None:
        return next((alarm for alarm in self.open_alarms if alarm["kind"] == kind), None)


@dataclass(frozen=True, kw_only=True)
class Rescore:
    """How far a rescore has come.

    Attributes:
        warm_up: The first time to judge. Readings before `start` only fill the filters.
        start: The first time whose verdict is replaced, and `end` the last.
        total: The readings in that range when it was last widened, of which `done` are judged.
        cursor: The time of the last reading judged, or None before the first.
        stream: With `arrays`, the position of the judging after that reading.
    """

    warm_up: int
    start: int
    end: int
    total: int
    done: int = 0
    cursor: int | None = None
    stream: Mapping[str, Any] = field(default_factory=dict)
    arrays: Arrays = field(default_factory=dict)

    @property
    def place(self) -> tuple[int, int, int | None]:
        return self.warm_up, self.start, self.cursor

    def afresh(self) -> "Rescore":
        """The same from its beginning, and at least as far as it had come."""
        end = self.end if self.cursor is None else max(self.end, self.cursor)
        return Rescore(warm_up=self.warm_up, start=self.start, end=end, total=self.total)

    def command(self) -> Command:
        fields = dict(vars(self))
        arrays = fields.pop("arrays")
        return Command("rescore", fields, arrays)


class Monitor(Resource):
    """A `ProcessMonitor`, with the time ranges behind its baselines and its episodes.

    Attributes:
        tags: These only grow, because stored readings hold their values in this order.
        baselines: The last is in force.
        labels: By the ids that the library has for them.
        adopted: The faults of other monitors in its fleet, by the library's ids likewise.
        adopted_as_of: Stands for what the fleet had taught when those were taken.
        version: Counts the changes after which readings are judged differently.
    """

    kind = "monitor"

    def __init__(self, process: ProcessMonitor, retention_days: float | None) -> None:
        self.process = process
        self.retention_days = retention_days
        self.tags: list[str] = []
        self.baselines: list[BaselineBrief] = []
        self.labels: dict[int, Label] = {}
        self.adopted: dict[int, AdoptedLabel] = {}
        self.adopted_as_of: str | None = None
        self.version = 0
        self.ledger = Ledger()
        self.rescore: Rescore | None = None
        self.sensors = Sensors()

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
            check_format(saved["format"], FORMAT)
            self = cls(ProcessMonitor.from_state(header, arrays), saved["retention_days"])
            self.tags = saved["tags"]
            self.baselines = saved["baselines"]
            self.labels = {label["id"]: label for label in saved["labels"]}
            self.adopted = dict(saved["adopted"])
            self.adopted_as_of = saved["adopted_as_of"]
            self.version = saved["version"]
            self.ledger = Ledger(**saved["ledger"])
            self.sensors = Sensors.load(saved["sensors"], arrays)
            if saved["rescore"] is not None:
                names = [name for name in arrays if name.startswith(RESCORE_ARRAY)]
                position = {name.removeprefix(RESCORE_ARRAY): arrays[name] for name in names}
                self.rescore = Rescore(**saved["rescore"], arrays=position)
        except (KeyError, TypeError) as error:
            raise SnapshotError(f"This is not a monitor's snapshot: {error!r}") from error
        return self

    def dump(self) -> bytes:
        header, arrays = self.process.to_state()
        header["service"] = {
            "format": FORMAT,
            "retention_days": self.retention_days,
            "tags": self.tags,
            "baselines": self.baselines,
            "labels": list(self.labels.values()),
            "adopted": list(self.adopted.items()),
            "adopted_as_of": self.adopted_as_of,
            "version": self.version,
            "ledger": vars(self.ledger),
            "rescore": self.rescore and self.rescore.command().fields,
            "sensors": self.sensors.dump(arrays),
        }
        if self.rescore is not None:
            arrays |= {RESCORE_ARRAY + name: array for name, array in self.rescore.arrays.items()}
        return pack(header, arrays)

    def copy(self) -> Self:
        other = copy.copy(self)
        other.process = self.process.copy()
        other.ledger = replace(self.ledger)
        other.tags = list(self.tags)
        other.labels = dict(self.labels)
        other.sensors = self.sensors.copy()
        other.adopted = dict(self.adopted)
        return other

    @property
    def config(self) -> Config:
        return self.process.settings | {"retention_days": self.retention_days}

    @property
    def nbytes(self) -> int:
        own = 100 * len(self.tags) + 1000 * len(self.labels)
        return self.process.nbytes + self.sensors.nbytes + own

    def labels_in_force(self) -> list[Label]:
        """All but the drifts that were accepted under a baseline of other readings."""
        accepted = self.process.accepted
        return [
            label
            for id, label in self.labels.items()
            if label["accepted"] is None or id in accepted
        ]

    def is_shelved(self, now: float) -> bool:
        return in_force(self.ledger.shelved, now) is not None

    def position(self) -> Command:
        """The command that brings a replica to where the stream stands now."""
        stream, arrays = self.process.position()
        return Command("position", {"stream": stream, "ledger": dict(vars(self.ledger))}, arrays)

    def apply(self, command: Command) -> Any:
        fields = command.fields
        match command.op:
            case "position":
                self.process.resume(fields["stream"], dict(command.arrays))
                self.ledger = Ledger(**fields["ledger"])
            case "tags":
                self.tags += fields["tags"]
            case "rescore":
                self.rescore = Rescore(**fields, arrays=dict(command.arrays)) if fields else None
            case "baseline":
                baseline = Baseline.from_state(fields["state"], dict(command.arrays))
                self.set_baseline(baseline, fields["brief"])
            case "adopted_as_of":
                self.adopted_as_of = fields["as_of"]
            case "configure":
                self._configure(fields)
            case op if op in Sensors.COMMANDS:
                self.sensors.apply(command)
            case _:
                self._teach(command)

    def set_baseline(self, baseline: Baseline, brief: BaselineBrief | None) -> None:
        """Without a `brief`, it is the baseline in force, fitted under other settings."""
        self.process.set_baseline(baseline)
        if self.adopted_as_of is not None:
            self.adopted_as_of = "another baseline"  # Its tags may now fit other faults.
        if brief is not None:
            self.baselines = [*self.baselines, brief][-KEPT_BASELINES:]
        self._changed()

    def _configure(self, settings: Mapping[str, Any]) -> None:
        changes = dict(settings)
        retention_days = changes.pop("retention_days", self.retention_days)
        self.process.configure(**changes)
        self.retention_days = retention_days
        self._changed()

    def _teach(self, command: Command) -> None:
        fields = command.fields
        match command.op:
            case "label":
                label: LabelledRange = fields["label"]
                id = self._add_label(label, command)
                self.labels[id] = {"id": id, **label}
            case "rename":
                self.process.rename_episode(fields["id"], fields["label"])
                self.labels[fields["id"]] = self.labels[fields["id"]] | {"label": fields["label"]}
            case "adopt":
                signature = Signature.from_state(fields["signature"], dict(command.arrays))
                self.adopted[self.process.adopt(signature)] = fields["label"]
            case "disown":
                self.process.remove_episode(fields["id"])
                del self.adopted[fields["id"]]
            case "unlabel":
                self.process.remove_episode(fields["id"])
                del self.labels[fields["id"]]
            case op:
                raise NewerFormatError(f"Only a newer version of nearwise knows {op!r}.")
        self._changed()

    def _add_label(self, label: LabelledRange, command: Command) -> int:
        if label["accepted"] is not None:
            return self.process.accept_drift(label["accepted"], seconds(key_of_iso(label["end"])))
        rows, times = from_fields(command.fields, command.arrays)
        if label["normal"]:
            return self.process.mark_normal(rows, times)
        return self.process.add_episode(rows, label["label"], times)

    def _changed(self) -> None:
        """Readings are judged differently from here on, so a rescore starts over."""
        self.version += 1
        self.rescore = self.rescore and self.rescore.afresh()

    def _teaches(self) -> int | None:
        """A number that changes with the faults that the monitor can teach its fleet."""
        baseline = self.process.baseline
        if baseline is None or all(label["normal"] for label in self.labels.values()):
            return None
        names = [(id, label["label"]) for id, label in self.labels.items()]
        return zlib.crc32(ascii([baseline.limit, names]).encode())

    def summary(self) -> dict[str, Any]:
        ledger = self.ledger
        baseline = self.process.baseline
        # The last verdict lapses if the baseline has changed, or readings were deleted, since.
        last = ledger.last if ledger.last and ledger.last["state"] == ledger.state else None
        sudden = ledger.open_alarm("sudden")
        unseen = filter(alarms.needs_attention, ledger.open_alarms)
        job = [self.rescore and [self.version, *self.rescore.place], ledger.summarizing]
        job += [self.sensors.named[name].stamp for name in self.sensors.due(ledger.newest)]
        return {
            "seen": ledger.seen,
            "state": ledger.state,
            "score": last and last["score"],
            "severity": last and last["severity"],
            "limit": baseline and baseline.limit,
            "missing": len(last["missing"]) if last and ledger.state != "off" else 0,
            "lost": lasting(ledger.outages),
            "blind": ledger.outages["score"] and ledger.outages["score"]["stage"],
            "outside": len(last["outside"]) if last else 0,
            "estimates": self.sensors.estimates(ledger.last),
            "newest": ledger.newest,
            "period": self.process.period,
            "lag": ledger.lag["usual"] if ledger.lag else 0,
            "pause": ledger.pause,
            "alarms": ledger.announced,
            "notices": ledger.notices,
            "worsenings": sudden["notices"] - 1 if sudden else 0,
            "unacknowledged": [alarm["kind"] for alarm in unseen],
            "shelved": ledger.shelved,
            "version": self.version,
            "alarm": ledger.open_alarms[0]["id"] if ledger.open_alarms else None,
            "teaches": self._teaches(),
            "adopted_as_of": self.adopted_as_of,
            "retention_days": self.retention_days,
            "job": job if any(job) else None,
        }

    @classmethod
    def gauges(cls, summary: Mapping[str, Any]) -> Iterator[Gauge]:
        for state in get_args(State):
            meaning = "1 for the state that the monitor is in, else 0."
            yield Gauge(
                "nearwise_monitor_state", meaning, summary["state"] == state, {"state": state}
            )
        now = time.time()
        age = None if summary["newest"] is None else now - seconds(summary["newest"])
        shelved = in_force(summary["shelved"], now) is not None
        unseen = [] if shelved else summary["unacknowledged"]
        for name, meaning, value in (
            ("score", "The score of the last reading.", summary["score"]),
            ("severity", "That score over the limit, uncapped.", summary["severity"]),
            ("limit", "The baseline's limit.", summary["limit"]),
            ("reading_age_seconds", "How long ago the last reading was taken.", age),
            ("period_seconds", "The usual time between readings.", summary["period"]),
            ("missing_tags", "Tags missing or frozen in the last reading.", summary["missing"]),
            ("outside_inputs", "Inputs beyond their range in the baseline.", summary["outside"]),
            ("alarms", "Sudden alarms announced since the monitor was made.", summary["alarms"]),
            ("notices", "Notices given since the monitor was made.", summary["notices"]),
            ("worsenings", "How often the open sudden alarm has got worse.", summary["worsenings"]),
            ("unacknowledged", "1 while a sudden alarm is open and unseen.", "sudden" in unseen),
            ("unacknowledged_drift", "1 while a drift is open and unseen.", "drift" in unseen),
            ("shelved", "1 while the monitor is shelved.", shelved),
        ):
            if value is not None:
                yield Gauge(f"nearwise_monitor_{name}", meaning, value)
        for sensor, estimate in summary["estimates"].items():
            for name, meaning, value in (
                ("estimate", "A soft sensor's estimate at the last reading.", estimate["value"]),
                ("estimate_spread", "Two of these hold 95% of lab values.", estimate["spread"]),
            ):
                yield Gauge(f"nearwise_monitor_{name}", meaning, value, {"sensor": sensor})

    @classmethod
    def retention(cls, summary: Mapping[str, Any]) -> Mapping[str, float]:
        if summary["retention_days"] is None:
            return {}
        streams = (READINGS, REVISIONS, EVENTS, NOTICES, *alarms.STREAMS, *SUMMARIES)
        return dict.fromkeys(streams, summary["retention_days"] * DAY)


def in_force(shelved: Shelved | None, now: float) -> Shelved | None:
    return shelved if shelved and now < seconds(key_of_iso(shelved["until"])) else None
