"""A monitor's state, and the commands that change it."""

import copy
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, get_args

import numpy as np

from nearwise.data.features import NamedMatrix
from nearwise.data.times import iso
from nearwise.errors import NewerFormatError, SnapshotError
from nearwise.migrations.monitors import upgraded_position
from nearwise.monitor import ProcessMonitor, State
from nearwise.snapshot import Arrays, pack, unpack
from nearwise_service.monitors.records import (
    ALARMS,
    ALIASES,
    EVENTS,
    READINGS,
    Json,
    baseline_json,
    upgraded_alarm,
    upgraded_verdict,
)
from nearwise_service.monitors.times import ALWAYS, DAY, Span, key_of, seconds
from nearwise_service.monitors.trends import SUMMARIES
from nearwise_service.runtime.resource import Command, Gauge, Resource

FORMAT = 2
PERIOD_TOLERANCE = 2  # As a factor, either way.
KEPT_BASELINES = 10
NORMAL_WORDS = {"normal", "ok", "okay", "good", "healthy", "no fault", "false alarm"}
RESCORE_ARRAY = "rescore."


def default_config() -> Json:
    return ProcessMonitor().settings | {"retention_days": None}


@dataclass(kw_only=True)
class Track:
    """What a stream of readings carries over about its alarms.

    Attributes:
        alarm: The open one.
        interrupted: The last one, if a gap closed it, with the time when readings `resumed`.
    """

    alarm: Json | None = None
    interrupted: Json | None = None


@dataclass(kw_only=True)
class Ledger(Track):
    """The facts that users have been told. Each write logs them, and replay only copies them.

    A field's value is replaced, never changed in place, since logged commands share it.

    Attributes:
        last_alarm: The highest id given to an alarm, live or by a rescore.
        announced: How many alarms have been announced as new.
        stale: The kinds of change that the stored verdicts do not reflect.
        summarizing: 0 while the summaries for plots are up to date. Otherwise it counts the steps
            taken to catch up, from 1.
    """

    seen: int = 0
    events: int = 0
    newest: int | None = None
    last: Json | None = None
    state: State = "no_baseline"
    last_alarm: int = 0
    announced: int = 0
    shelved: Json | None = None
    stale: list[str] = field(default_factory=list)
    summarizing: int = 0

    @classmethod
    def of(cls, saved: Json, process: ProcessMonitor) -> Self:
        if "last_alarm" not in saved:  # Format 1 had the library's ids, and no summaries.
            opened = process.alarms_opened
            saved = saved | {"last_alarm": opened, "announced": opened, "summarizing": 1}
            saved["last"] = saved["last"] and upgraded_verdict(saved["last"])
            saved["alarm"] = saved["alarm"] and upgraded_alarm(saved["alarm"])
        return cls(**saved)


@dataclass(kw_only=True)
class Rescore(Track):
    """How far a rescore has come.

    Attributes:
        start: The first time to judge again, and `end` the last.
        total: The readings in that range when it was asked for, of which `done` are judged.
        warm: Whether the readings just before the start fill the filters first.
        version: The monitor's version that it began under. Under any other, it starts over.
        cursor: The time of the last reading judged, or None before the first.
        stream: With `arrays`, the position of the judging after that reading.
    """

    start: int
    end: int
    total: int
    warm: bool = True
    version: int | None = None
    done: int = 0
    cursor: int | None = None
    stream: Json = field(default_factory=dict)
    arrays: Arrays = field(default_factory=dict)

    def command(self) -> Command:
        fields = dict(vars(self))
        return Command("rescore", fields, fields.pop("arrays"))

    def describe(self) -> Json:
        return {
            "start": None if self.start == ALWAYS.start else iso(self.start),
            "end": None if self.end == ALWAYS.end else iso(self.end),
            "done": self.done,
            "total": max(self.total, self.done),
        }


class Monitor(Resource):
    """A `ProcessMonitor`, with the time ranges behind its baselines and its episodes.

    `tags` only grows, because stored readings hold their values in its order. The last of
    `baselines` is in force. `medians` has each tag's value in a baseline of version 1, which does
    not watch a constant tag, to tell when one moves.
    """

    kind = "monitor"

    def __init__(self, process: ProcessMonitor, retention_days: float | None) -> None:
        self.process = process
        self.retention_days = retention_days
        self.tags: list[str] = []
        self.baselines: list[Json] = []
        self.medians: dict[str, float] = {}
        self.baseline_period = 0.0
        self.labels: dict[int, Json] = {}
        self.version = 0
        self.ledger = Ledger()
        self.rescore: Rescore | None = None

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
            self.tags, self.version = saved["tags"], saved["version"]
            self.medians, self.baseline_period = saved["medians"], saved["baseline_period"]
            self.ledger = Ledger.of(saved["ledger"], self.process)
            self.labels = {label["id"]: {"normal": False} | label for label in saved["labels"]}
            if saved["format"] == 1:
                self._keep_only(saved["ranges"])
            else:
                self.baselines = saved["baselines"]
            if rescore := saved.get("rescore"):
                names = [name for name in arrays if name.startswith(RESCORE_ARRAY)]
                position = {name.removeprefix(RESCORE_ARRAY): arrays[name] for name in names}
                self.rescore = Rescore(**rescore, arrays=position)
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
            "medians": self.medians,
            "baseline_period": self.baseline_period,
            "labels": list(self.labels.values()),
            "version": self.version,
            "ledger": vars(self.ledger),
        }
        if self.rescore is not None:
            header["service"]["rescore"] = self.rescore.command().fields
            arrays |= {RESCORE_ARRAY + name: array for name, array in self.rescore.arrays.items()}
        return pack(header, arrays)

    def copy(self) -> Self:
        other = copy.copy(self)
        other.process, other.ledger = self.process.copy(), replace(self.ledger)
        other.tags, other.labels = list(self.tags), dict(self.labels)
        return other

    @property
    def config(self) -> Json:
        return self.process.settings | {"retention_days": self.retention_days}

    @property
    def nbytes(self) -> int:
        return self.process.nbytes + 100 * len(self.tags) + 1000 * len(self.labels)

    def is_shelved(self, now: float) -> bool:
        return _in_force(self.ledger.shelved, now) is not None

    def position(self) -> Command:
        """The command that brings a replica to where the stream stands now."""
        stream, arrays = self.process.position()
        return Command("position", {"stream": stream, "ledger": dict(vars(self.ledger))}, arrays)

    def apply(self, command: Command) -> Any:
        fields, result = command.fields, None
        match command.op:
            case "position":
                position = fields["stream"], dict(command.arrays)
                self.process.resume(*upgraded_position(*position, self.process.baseline))
                self.ledger = Ledger.of(fields["ledger"], self.process)
                return None
            case "tags":
                self.tags += fields["tags"]
                return None
            case "rescore":
                self.rescore = Rescore(**fields, arrays=dict(command.arrays)) if fields else None
                return None
            case "configure":
                self._configure(fields)
            case "fitted":
                self._take_fit(command)
            case "baseline":
                self._fit_version_1(command)
            case "label":
                result = self._add_label(command)
            case "rename":
                self._rename(fields["ids"], fields["label"])
            case "unlabel":
                self.process.remove_episode(fields["id"])
                del self.labels[fields["id"]]
            case op:
                raise NewerFormatError(f"Only a newer version of nearwise knows {op!r}.")
        self.version += 1
        return result

    def _configure(self, settings: Mapping[str, Any]) -> None:
        changes = dict(settings)
        retention_days = changes.pop("retention_days", self.retention_days)
        self.process.configure(**changes)
        self.retention_days = retention_days

    def _take_fit(self, command: Command) -> None:
        """The command holds a whole fitted monitor, so that replay fits nothing."""
        fields = command.fields
        baseline = ProcessMonitor.from_state(fields["state"], dict(command.arrays)).baseline
        assert baseline is not None
        self.process.set_baseline(baseline)
        self._configure(fields["settings"])
        if fields["baseline"] is not None:
            self.baselines = [*self.baselines, fields["baseline"]][-KEPT_BASELINES:]
            self.medians, self.baseline_period = {}, fields["period"]

    def _fit_version_1(self, command: Command) -> None:
        """Replay a command of format 1, which holds a baseline's rows and not its fit."""
        self.process.fit_baseline(*_stretches(command))
        self._keep_only(command.fields["ranges"])
        medians = np.nanmedian(command.arrays["values"], axis=0).tolist()
        self.medians = dict(zip(command.fields["tags"], medians, strict=True))
        self.baseline_period = float(np.median(np.diff(command.arrays["times"])))

    def _keep_only(self, ranges: list[Json]) -> None:
        """Format 1 knew only the baseline in force, and not when it was set."""
        if (baseline := self.process.baseline) is not None:
            counts = {"readings": baseline.rows, "rows": baseline.rows, "limit": baseline.limit}
            self.baselines = [{"id": 1, "time": None, "ranges": ranges, **counts}]

    def _add_label(self, command: Command) -> Json:
        label, (rows, times) = command.fields["label"], _stretches(command)
        if normal := label["label"] is None:
            id = self.process.mark_normal(rows, times)
        else:
            id = self.process.add_episode(rows, label["label"], times)
        self.labels[id] = {"id": id, "normal": normal, **label}
        return self.labels[id]

    def _rename(self, ids: list[int], name: str) -> None:
        for id in ids:
            self.process.rename_episode(id, name)
            self.labels[id] = self.labels[id] | {"label": name}

    def describe_baseline(self) -> Json | None:
        if (baseline := self.process.baseline) is None:
            return None
        shown = {name: self.baselines[-1][name] for name in ("id", "ranges", "readings")}
        return shown | baseline_json(baseline)

    def describe_baselines(self) -> list[Json]:
        """The limit of the one in force is today's, since a change of settings moves it."""
        shown = [each | {"current": False} for each in reversed(self.baselines)]
        if (baseline := self.process.baseline) is not None:
            shown[0] |= {"current": True, "limit": baseline.limit, "rows": baseline.rows}
        return shown

    def describe_label(self, id: int) -> Json:
        name = self.labels[id]["label"]
        return self.labels[id] | {"warnings": [] if name is None else [*self._name_warnings(name)]}

    def describe(self) -> Json:
        ledger, rows = self.ledger, Counter[str]()
        for label in self.labels.values():
            if not label["normal"]:
                rows[label["label"]] += label["rows"]
        return {
            "config": self.config,
            "tags": list(self.tags),
            **brief(self.summary()),
            "last": ledger.last,
            "period": self.process.period,
            "baseline": self.describe_baseline(),
            "alarm": ledger.alarm,
            "labels": dict(rows),
            "stale": ledger.stale,
            "rescoring": self.rescore and self.rescore.describe(),
            "warnings": list(self._warnings()),
        }

    def _verdict_in_force(self) -> Json:
        """The last verdict, unless the baseline has changed or readings were deleted since."""
        last = self.ledger.last
        return last if last and last["state"] == self.ledger.state else {}

    def _name_warnings(self, name: str) -> Iterator[str]:
        folded = name.strip().casefold()
        if folded in NORMAL_WORDS:
            yield (
                f"The label {name!r} teaches a fault of that name. If the process was normal, "
                'delete the label and mark it as normal instead ("normal": true).'
            )
        for other in dict.fromkeys(label["label"] for label in self.labels.values()):
            if other is not None and other != name and other.strip().casefold() == folded:
                first, second = sorted((name, other))
                yield (
                    f"The labels {first!r} and {second!r} differ only in case or spaces, and are "
                    "learned as two faults. If they are one, rename either."
                )

    def _warnings(self) -> Iterator[str]:
        if (baseline := self.process.baseline) is None:
            yield "Nothing is scored without a baseline. PUT /baseline with a normal stretch."
            return
        yield from baseline.warnings
        yield from self.process.warnings
        then, now = self.baseline_period, self.process.period
        if now and not then / PERIOD_TOLERANCE <= now <= then * PERIOD_TOLERANCE:
            yield (
                f"Readings come {now:.3g} s apart, and the baseline's came {then:.3g} s apart, so "
                "its limit may not hold. Send them at its period, or set another baseline."
            )
        ranges = [Span.of(each) for each in self.baselines[-1]["ranges"]]
        faults = {id: label for id, label in self.labels.items() if not label["normal"]}
        marks = {id: Span.of(label) for id, label in self.labels.items() if label["normal"]}
        for id, label in faults.items():
            overlaps = Span.of(label).overlaps
            if any(map(overlaps, ranges)):
                yield (
                    f"Label {id}, {label['label']!r}, overlaps the baseline, which takes those "
                    "readings as normal. Set a baseline without them."
                )
            for mark in (mark for mark, span in marks.items() if overlaps(span)):
                yield (
                    f"Label {id}, {label['label']!r}, overlaps label {mark}, which marks those "
                    "readings as normal. Delete one of the two."
                )
        names = dict.fromkeys(each["label"] for each in faults.values())
        learned = self.process.faults
        yield from dict.fromkeys(each for name in names for each in self._name_warnings(name))
        for name in names:
            if name not in learned:
                yield f"No row of {name!r} can be scored, so it is never named."

    def summary(self) -> Json:
        ledger, baseline, last = self.ledger, self.process.baseline, self._verdict_in_force()
        rescore = self.rescore and [self.rescore.version, self.rescore.start, self.rescore.cursor]
        return {
            "seen": ledger.seen,
            "state": ledger.state,
            "score": last.get("score"),
            "severity": last.get("severity"),
            "limit": baseline and baseline.limit,
            "missing": 0 if ledger.state == "off" else len(last.get("missing", ())),
            "newest": ledger.newest,
            "period": self.process.period,
            "alarms": ledger.announced,
            "unacknowledged": bool(ledger.alarm and not ledger.alarm["acknowledged"]),
            "shelved": ledger.shelved,
            "version": self.version,
            "retention_days": self.retention_days,
            "job": [rescore, ledger.summarizing] if rescore or ledger.summarizing else None,
        }

    @classmethod
    def gauges(cls, summary: Mapping[str, Any]) -> Iterator[Gauge]:
        for state in get_args(State):
            meaning = "1 for the state that the monitor is in, else 0."
            yield Gauge(
                "nearwise_monitor_state", meaning, summary["state"] == state, {"state": state}
            )
        newest, now = summary["newest"], time.time()
        age = None if newest is None else now - seconds(newest)
        shelved = _in_force(summary.get("shelved"), now) is not None
        unseen = summary["unacknowledged"] and not shelved
        for name, meaning, value in (
            ("score", "The score of the last reading.", summary["score"]),
            ("severity", "That score over the limit, uncapped.", summary.get("severity")),
            ("limit", "The baseline's limit.", summary["limit"]),
            ("reading_age_seconds", "How long ago the last reading was taken.", age),
            ("period_seconds", "The usual time between readings.", summary["period"]),
            ("missing_tags", "Tags missing or frozen in the last reading.", summary["missing"]),
            ("alarms", "Alarms announced since the monitor was made.", summary["alarms"]),
            ("unacknowledged", "1 while an alarm is open, unseen and not shelved.", unseen),
            ("shelved", "1 while the monitor is shelved.", shelved),
        ):
            if value is not None:
                yield Gauge(f"nearwise_monitor_{name}", meaning, value)

    @classmethod
    def retention(cls, summary: Mapping[str, Any]) -> Mapping[str, float]:
        if summary["retention_days"] is None:
            return {}
        streams = (READINGS, EVENTS, ALARMS, ALIASES, *SUMMARIES)
        return dict.fromkeys(streams, summary["retention_days"] * DAY)


def brief(summary: Json) -> Json:
    """A monitor as the list of monitors shows it."""
    newest = summary["newest"]
    return {key: summary.get(key) for key in ("state", "seen", "version", "severity")} | {
        "awaiting_reading": summary["state"] == "no_data" and not summary["missing"],
        "last_time": None if newest is None else iso(newest),
        "shelved": _in_force(summary.get("shelved"), time.time()),
    }


def _in_force(shelved: Json | None, now: float) -> Json | None:
    return shelved if shelved and now < seconds(key_of(shelved["until"])) else None


def _stretches(command: Command) -> tuple[list[NamedMatrix], list[Any]]:
    """The rows that a command holds, and their times, as the library takes them."""
    tags, breaks = tuple(command.fields["tags"]), command.fields.get("breaks", [])
    rows = [NamedMatrix(tags, values) for values in np.split(command.arrays["values"], breaks)]
    return rows, np.split(command.arrays["times"], breaks)
