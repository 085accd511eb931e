"""A soft sensor on a monitor in the service."""

# A sensor is a part of its monitor, whose calls it shares, also after a rename.
# ruff: noqa: SLF001

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, cast

from nearwise.data.times import Time, iso, microseconds
from nearwise_service.client.resource import File, Resource
from nearwise_service.client.transport import given, route
from nearwise_service.schemas.monitors.sensors import Sample, SampleIntake, SensorState


class Sensor:
    """A soft sensor, from `Monitor.sensor`. Its estimates come with the monitor's verdicts."""

    def __init__(self, monitor: Resource[Any], name: str) -> None:
        self.name = name
        self._monitor = monitor
        self._path = f"/{route('sensors', name)}"

    def state(self) -> SensorState:
        """Return its error, that of holding the last lab value, and the tags that matter."""
        return cast(SensorState, self._monitor._call("GET", self._path))

    def create(self, tags: Sequence[str] | None = None, period: float | None = None) -> SensorState:
        """Create it, or have it learn anew under other settings.

        Args:
            tags: The tags to use, if not all.
            period: The finest delay to tell, in seconds, if not the time between readings.
        """
        body = given(tags=None if tags is None else list(tags), period=period)
        return cast(SensorState, self._monitor._call("PUT", self._path, body))

    def learn(self, value: float, time: Time) -> SampleIntake:
        """Send a lab value, with the time at which its sample was taken. It may correct one."""
        return self.learn_many([value], [time])

    def learn_many(self, values: Iterable[float], times: Iterable[Time]) -> SampleIntake:
        """Do as `learn` for each value, in one request."""
        pairs = zip(values, times, strict=True)
        body = [{"time": iso(microseconds(time)), "value": float(value)} for value, time in pairs]
        return cast(SampleIntake, self._monitor._call("POST", f"{self._path}/samples", body))

    def upload(self, file: File | bytes, **options: Any) -> SampleIntake:
        """Send a lab's file, with options such as `column="sulphur"` and `timezone="CET"`."""
        return cast(SampleIntake, self._monitor._upload(f"{self._path}/samples", file, options))

    def samples(self, start: Time | None = None, end: Time | None = None) -> Iterator[Sample]:
        """Yield the lab values from `start` to `end`, or all, newest first."""
        return self._monitor._pages(f"{self._path[1:]}/samples", "before", span(start, end))

    def remove_samples(self, start: Time | None = None, end: Time | None = None) -> int:
        """Delete the lab values from `start`, up to `end`, or between them, and count them."""
        answer = self._monitor._call("DELETE", f"{self._path}/samples", params=span(start, end))
        return int(answer["deleted"])

    def delete(self) -> None:
        """Remove it, with its lab values."""
        self._monitor._call("DELETE", self._path)


def span(start: Time | None, end: Time | None) -> dict[str, Any]:
    """The parameters for a range of time, which may be open."""
    ends = {"start": start, "end": end}
    return {name: iso(microseconds(time)) for name, time in ends.items() if time is not None}
