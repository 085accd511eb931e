"""What a monitor keeps of its soft sensors. Their lab values and readings are in its history."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from nearwise.sensor import MOST_TAGS, Influence, SoftSensor
from nearwise.snapshot import Arrays
from nearwise_service.errors import NotFound
from nearwise_service.monitors.stretches import ReadingSeries
from nearwise_service.runtime.resource import Command
from nearwise_service.schemas.monitors.answers import Estimate, Verdict
from nearwise_service.schemas.monitors.times import ALWAYS, Span

WINDOW_COPIES = 2  # As stored, and as weighted.


@dataclass(frozen=True, kw_only=True)
class Sensor:
    """A sensor's settings, and how far what it has learned is behind the history.

    Attributes:
        stamp: A random number, drawn anew when it is set up and whenever it learns.
        edition: Counts the changes that give it something to learn.
        latest: No lab value is later than this.
        due: It has something to learn once the readings have reached this time.
        amended: The first and last times of readings that have changed since it learned.
        erasing: Whether some of those were deleted.
    """

    stamp: int
    tags: list[str] | None = None
    period: float | None = None
    edition: int = 0
    latest: int = ALWAYS.start
    due: int | None = None
    amended: list[list[int]] = field(default_factory=list)
    erasing: bool = False

    def columns(self, tags: Sequence[str]) -> dict[str, int]:
        """The places of its tags among the monitor's."""
        places = {tag: place for place, tag in enumerate(tags)}
        return {tag: places[tag] for tag in self.tags or tags[:MOST_TAGS]}

    def is_due(self, newest: int | None) -> bool:
        return self.due is not None and self.due <= (ALWAYS.start if newest is None else newest)

    def behind(self, **changes: Any) -> "Sensor":
        return replace(self, due=ALWAYS.start, edition=self.edition + 1, **changes)

    def command(self, name: str) -> Command:
        return Command("sensor", {"name": name, "sensor": vars(self)})


@dataclass(frozen=True, eq=False)
class SensorDump:
    """The state of a `SoftSensor`. It never changes, so copies of a monitor share it."""

    header: dict[str, Any]
    arrays: Arrays

    @cached_property
    def model(self) -> SoftSensor:
        """Made when it is first needed, so that replay computes nothing."""
        return SoftSensor.from_state(self.header, self.arrays)

    @cached_property
    def influences(self) -> list[Influence]:
        return self.model.influences()

    def command(self, name: str, old: "SensorDump | None") -> Command:
        """The samples' windows are large, so those that the `old` state has are only pointed to."""
        known = () if old is None else old.arrays["windows"]
        places = {each.tobytes(): place for place, each in enumerate(known)}
        windows = self.arrays["windows"]
        sources = np.array([places.get(each.tobytes(), -1) for each in windows], int)
        arrays = self.arrays | {"windows": windows[sources < 0], "sources": sources}
        return Command("sensor_learned", {"name": name, "header": self.header}, arrays)

    @classmethod
    def of(cls, command: Command, old: "SensorDump | None") -> "SensorDump":
        arrays = dict(command.arrays)
        sources = arrays.pop("sources")
        windows = np.empty((len(sources), *arrays["windows"].shape[1:]))
        windows[sources < 0] = arrays["windows"]
        if old is not None and (sources >= 0).any():
            windows[sources >= 0] = old.arrays["windows"][sources[sources >= 0]]
        return cls(command.fields["header"], arrays | {"windows": windows})


@dataclass
class Sensors:
    """A monitor's sensors, by name.

    Attributes:
        recent: The readings that each last looked back on. It is only a cache of the history.
    """

    COMMANDS = ("sensor", "sensor_learned", "sensor_deleted", "sensor_readings")

    named: dict[str, Sensor] = field(default_factory=dict)
    learned: dict[str, SensorDump] = field(default_factory=dict)
    recent: dict[str, ReadingSeries] = field(default_factory=dict)

    def find(self, name: str) -> Sensor:
        if name not in self.named:
            raise NotFound(f"The monitor has no sensor {name!r}. GET /sensors lists those it has.")
        return self.named[name]

    def due(self, newest: int | None) -> list[str]:
        return [name for name, sensor in self.named.items() if sensor.is_due(newest)]

    def estimates(self, verdict: Verdict | None) -> dict[str, Estimate]:
        """Those of a verdict, but for sensors that have been deleted since."""
        given = {} if verdict is None else verdict["estimates"]
        return {name: given[name] for name in given if name in self.learned}

    def copy(self) -> "Sensors":
        return Sensors(*map(copy.copy, vars(self).values()))

    @property
    def nbytes(self) -> int:
        windows = sum(each.arrays["windows"].nbytes for each in self.learned.values())
        factors = sum(4 * len(each.arrays["windows"]) ** 2 for each in self.learned.values())
        recent = sum(each.values.nbytes for each in self.recent.values())
        return WINDOW_COPIES * windows + factors + recent

    def apply(self, command: Command) -> None:
        fields = command.fields
        match command.op:
            case "sensor":
                self.named[fields["name"]] = Sensor(**fields["sensor"])
            case "sensor_learned":
                self.learned[fields["name"]] = SensorDump.of(
                    command, self.learned.get(fields["name"])
                )
            case "sensor_deleted":
                for part in vars(self).values():
                    part.pop(fields["name"], None)
            case "sensor_readings":
                self._amend(Span(*fields["span"]), fields["deleted"])

    def dump(self, arrays: Arrays) -> dict[str, Any]:
        """Add to a snapshot's arrays, and return the rest as JSON values."""
        for name, learned in self.learned.items():
            arrays |= {f"sensor:{name}:{key}": array for key, array in learned.arrays.items()}
        return {
            "named": {name: vars(sensor) for name, sensor in self.named.items()},
            "learned": {name: [each.header, [*each.arrays]] for name, each in self.learned.items()},
        }

    @classmethod
    def load(cls, saved: dict[str, Any], arrays: Arrays) -> "Sensors":
        self = cls({name: Sensor(**fields) for name, fields in saved["named"].items()})
        for name, (header, keys) in saved["learned"].items():
            own = {key: arrays[f"sensor:{name}:{key}"] for key in keys}
            self.learned[name] = SensorDump(header, own)
        return self

    def _amend(self, span: Span, deleted: bool) -> None:
        for name, (keys, values) in self.recent.items():
            count = keys.searchsorted(span.start)
            self.recent[name] = ReadingSeries(keys[:count], values[:count])
        for name, sensor in self.named.items():
            if span.start <= sensor.latest:
                amended = [*sensor.amended, list(span)]
                self.named[name] = sensor.behind(amended=amended, erasing=sensor.erasing or deleted)
