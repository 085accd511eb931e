"""The soft sensor, which joins the recent readings and the lab's samples."""

import math
from collections.abc import Hashable, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from nearwise import snapshot
from nearwise._exported import exported
from nearwise.data.bounds import LARGEST
from nearwise.data.features import Columns, Features, NamedMatrix, as_number
from nearwise.data.keys import as_key, as_list, from_json
from nearwise.data.parameters import Number, checked
from nearwise.data.times import Time, seconds
from nearwise.errors import InputError
from nearwise.memory import Neighbor
from nearwise.migrations import Format, Header, State
from nearwise.monitor.recording import as_table
from nearwise.monitor.timing import increasing_seconds, shortest_gap
from nearwise.sensor.influence import Influence, influences
from nearwise.sensor.model import LabModel
from nearwise.sensor.readings import EDGES, Floats, RecentReadings, is_blind
from nearwise.sensor.samples import LabSample, SensorErrors, recent_errors

FORMAT = Format("soft sensor", "sensor_version", steps=())
PARAMETERS = {
    "period": Number(1e-6, 1e9, also=(None,)),
    "history": Number(16, 10_000_000, whole=True),
    "memory": Number(32, 4000, whole=True),
}
MOST_TAGS = 256
NEIGHBORS = 5
MOMENTS_AT_ONCE = 256
# The period is settled by the first lab value that comes after so many readings.
SETTLING_ROWS = 16


@exported
class Estimate(NamedTuple):
    """What the lab would find in a sample taken at one moment.

    Attributes:
        value: The likeliest value.
        spread: Two of these, either way, have held 95% of recent lab values. It is wider at a
            moment unlike any that was sampled, long after the last sample, and while a tag that
            matters is missing, or has not been read for a while.
        neighbors: The samples taken at the most similar moments, nearest first. Each has its time
            as its `id`, and its lab value as its `label`.
    """

    value: float
    spread: float
    neighbors: tuple[Neighbor, ...]


@exported
class SoftSensor:
    """Estimates a value that a lab measures seldom and late, from the readings up to each moment.

    It learns which tags matter and after what delays, and follows a bias that drifts. A call that
    raises `InputError` has changed nothing.

    Args:
        tags: The tags to use, at most 256. By default, all that come.
        period: The usual seconds between readings, which is the finest delay that is told apart.
            By default, the median interval before the first lab values.
        history: How many readings are kept, for the lab values that are yet to come.
        memory: How many of the newest lab values are kept.

    Examples:
        >>> import numpy as np
        >>> feed = np.random.default_rng(0).normal(size=600)
        >>> sensor = SoftSensor()
        >>> for minute in range(600):
        ...     estimate = sensor.observe({"feed": feed[minute]}, 60 * minute)
        ...     if minute % 10 == 9:  # The lab finds what the feed was three minutes before.
        ...         sensor.learn(5 + feed[minute - 3], 60 * minute)
        >>> bool(abs(estimate.value - 5 - feed[-4]) < 0.05)
        True
        >>> sensor.influences()
        [Influence(tag='feed', share=1.0, delay=180.0)]
    """

    def __init__(
        self,
        tags: Iterable[Hashable] | None = None,
        *,
        period: float | None = None,
        history: int = 50_000,
        memory: int = 800,
    ) -> None:
        settings = {"period": period, "history": history, "memory": memory}
        self._settings = checked(PARAMETERS, settings)
        if isinstance(tags, str):
            raise InputError(f"`tags` is a list of names, like [{tags!r}].")
        self._open = tags is None  # Whether a new tag gets a column.
        self._period: float | None = self._settings["period"]
        self._columns = Columns()
        self._history = RecentReadings(np.empty(0), np.empty((0, 0)), self._settings["history"])
        self._model = LabModel(self._settings["memory"])
        if tags is not None:
            self._add_tags(dict.fromkeys(as_key(tag, "A tag's name") for tag in tags))

    @property
    def tags(self) -> tuple[Hashable, ...]:
        """The tags in use."""
        return self._columns.names

    @property
    def period(self) -> float:
        """The usual seconds between readings."""
        return self._period or self._history.usual_interval()

    @property
    def reach(self) -> float:
        """The longest delay that is looked for, in seconds."""
        return float(self.period * EDGES[-1])

    @property
    def samples(self) -> tuple[LabSample, ...]:
        """The lab values that are kept, in time order."""
        return tuple(self._model.samples)

    @property
    def doubted(self) -> tuple[LabSample, ...]:
        """The samples that are taken for mistyped. They play no part unless others agree."""
        trusted = {sample.time for sample in self._model.trusted}
        return tuple(sample for sample in self._model.samples if sample.time not in trusted)

    @property
    def errors(self) -> SensorErrors | None:
        """The recent error, beside that of holding the last lab value. None at first."""
        return recent_errors(self._model.trusted)

    @property
    def calibration(self) -> float:
        """The factor that turns a sample's `deviation` into a spread."""
        return self._model.factor

    @property
    def nbytes(self) -> int:
        """Roughly the memory in use."""
        return self._history.nbytes + self._model.nbytes

    def influences(self) -> list[Influence]:
        """Return the tags that move the estimates, each with its delay, largest first."""
        regression = self._model.regression
        return [] if regression is None else influences(regression, self.tags, self.period)

    def observe(self, x: Features, time: Time) -> Estimate | None:
        """Take the next reading, and estimate the lab value at its time.

        Args:
            x: Each tag's value. One that is absent, None or NaN is missing.
            time: A datetime, ISO 8601 text or seconds, later than the last reading's.

        Returns:
            The estimate, or None until there is a lab value, or when no tag has a recent value.
        """
        return self.observe_many([dict(x)], [time])[0]

    def observe_many(self, X: Any, times: Any) -> list[Estimate | None]:
        """Do as `observe` for each row.

        Args:
            X: A data frame, a 2-D array or a list of dicts.
            times: The time of each row.
        """
        table = self._table(X)
        last = float(self._history.times[-1]) if len(self._history.times) else None
        moments = increasing_seconds(times, len(table.values), last)
        self._add_tags(self._new_tags(table))

        def growing() -> Iterator[RecentReadings]:
            for time, row in zip(moments, self._columns.matrix(table), strict=True):
                self._history.append(time, row)
                yield self._history

        return self._estimates(growing())

    def estimate_many(self, X: Any, times: Any, start: int = 0) -> list[Estimate | None]:
        """Estimate the lab value at each row of an archive, from that alone. Nothing changes.

        Args:
            X: A data frame, a 2-D array or a list of dicts.
            times: The time of each row.
            start: The first row to estimate. Those before it are only its past.
        """
        rows = self._columns.matrix(as_table(X, self._columns.index))
        moments = np.array(increasing_seconds(times, len(rows)))
        ends = range(start + 1, len(rows) + 1)
        return self._estimates(RecentReadings(moments[:end], rows[:end], end) for end in ends)

    def learn(self, value: float, time: Time) -> None:
        """Take a lab value. It may come late and out of order.

        Args:
            value: What the lab found. It corrects any earlier value for the same time.
            time: When the sample was taken, which is not when its value came.

        Raises:
            InputError: The value is no number, or no reading of that time is kept.
        """
        self.learn_many([value], [time])

    def learn_many(
        self, values: Any, times: Any, readings: Any = None, reading_times: Any = None
    ) -> None:
        """Do as `learn` for each value, in the order of their times.

        Corrections are taken first, and together. After large ones, the later samples are learned
        again, so one call for all is faster than a call for each.

        Args:
            values: What the lab found.
            times: When each sample was taken.
            readings: For samples from an archive, a table of the readings up to them, in place of
                the observed ones. Up to `reach` seconds before each sample are used.
            reading_times: The time of each of those readings.
        """
        values = [_lab_value(value) for value in values]
        samples = dict(zip(map(seconds, as_list(times, len(values), "times")), values, strict=True))
        history = self._history
        new_tags: list[Hashable] = []
        if readings is not None:
            table = self._table(readings)
            new_tags = self._new_tags(table)
            moments = np.array(increasing_seconds(reading_times, len(table.values)))
            rows = Columns([*self.tags, *new_tags]).matrix(table)
            history = RecentReadings(moments, rows, len(rows))

        period = self._period or history.usual_interval()
        for time in samples:
            if not self._model.has(time):
                _require_reading(history, time, period)
        self._add_tags(new_tags)
        if len(history.times) >= SETTLING_ROWS:
            self._period = period
        corrections = {time: samples[time] for time in samples if self._model.has(time)}
        self._model.correct(corrections)
        for time in sorted(samples.keys() - corrections):
            self._model.add(samples[time], time, *history.windows(time, period))

    def forget(self, time: Time) -> bool:
        """Remove a lab value, and tell whether there was one.

        Args:
            time: When its sample was taken.
        """
        return bool(self.forget_many([time]))

    def forget_many(self, times: Iterable[Time]) -> int:
        """Do as `forget` for each time, and count the lab values that there were.

        Args:
            times: When their samples were taken.
        """
        known = set(filter(self._model.has, map(seconds, times)))
        if known:
            self._model.remove(known)
        return len(known)

    def save(self, file: snapshot.File) -> None:
        """Write everything, for `nearwise.load` to read.

        Args:
            file: A path, or a file opened for writing bytes.
        """
        snapshot.write(file, snapshot.pack(*self.to_state()))

    def to_state(self) -> State:
        """Return what `save` writes, as JSON values and arrays, to embed in another snapshot."""
        model, arrays = self._model.dump()
        header = {
            "kind": "SoftSensor",
            FORMAT.key: FORMAT.version,
            "settings": self._settings | {"period": self._period},
            "tags": list(self.tags),
            "open": self._open,
            "model": model,
        }
        history = {"times": self._history.times.copy(), "readings": self._history.values.copy()}
        return header, arrays | history

    @classmethod
    def from_state(cls, header: Header, arrays: snapshot.Arrays) -> Self:
        """Return the sensor whose `to_state` gave these."""
        header, arrays = FORMAT.upgrade(header, arrays)
        self = cls([from_json(tag) for tag in header["tags"]], **header["settings"])
        self._open = bool(header["open"])
        readings = arrays["readings"].astype(float)
        times = np.array(increasing_seconds(arrays["times"], len(readings)))
        if readings.shape != (len(times), len(self.tags)) or (np.abs(readings) > LARGEST).any():
            raise ValueError("its readings are not sound")
        self._history = RecentReadings(times, readings, self._settings["history"])
        memory = self._settings["memory"]
        self._model = LabModel.load(header["model"], arrays, memory, len(self.tags))
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, self.to_state()

    def _table(self, X: Any) -> NamedMatrix:
        return as_table(X, None if self._open else self._columns.index)

    def _new_tags(self, table: NamedMatrix) -> list[Hashable]:
        arrivals = self._columns.arrivals(table) if self._open else {}
        return [tag for row in sorted(arrivals) for tag in arrivals[row]]

    def _add_tags(self, new: Iterable[Hashable]) -> None:
        tags = (*self.tags, *new)
        if len(tags) > MOST_TAGS:
            raise InputError(
                f"A soft sensor takes at most {MOST_TAGS} tags, and these are {len(tags)}. "
                "Name those that can bear on the lab value in `tags`."
            )
        if len(tags) > len(self.tags):
            self._columns = Columns(tags)
            self._history.widen(len(tags))

    def _estimates(self, histories: Iterator[RecentReadings]) -> list[Estimate | None]:
        """Estimate at the last reading of each history."""
        model = self._model
        if not model.samples:
            return [None for _ in histories]
        moments = (
            (each.times[-1], *each.windows(each.times[-1], self._period or each.usual_interval()))
            for each in histories
        )
        estimates: list[Estimate | None] = []
        while some := list(islice(moments, MOMENTS_AT_ONCE)):
            times, windows, doubts = map(np.array, zip(*some, strict=True))
            posterior = model.estimate(windows, doubts, times)
            blindness = map(is_blind, doubts)
            for blind, value, deviation, least, squares in zip(blindness, *posterior, strict=True):
                spread = max(model.factor * float(deviation), float(least))
                estimates.append(
                    None if blind else Estimate(float(value), spread, self._nearest(squares))
                )
        return estimates

    def _nearest(self, squared_distances: Floats) -> tuple[Neighbor, ...]:
        places = np.argsort(squared_distances, kind="stable")[:NEIGHBORS].tolist()
        samples = self._model.trusted
        return tuple(
            Neighbor(samples[place].time, samples[place].value, math.sqrt(squared_distances[place]))
            for place in places
        )


def _lab_value(value: Any) -> float:
    try:
        number = as_number("value", value)
    except InputError:
        number = math.nan
    if math.isnan(number):
        raise InputError(f"A lab value must be a finite number, not {value!r:.60}.")
    return number


def _require_reading(history: RecentReadings, time: float, period: float) -> None:
    times = history.times
    if not len(times) or time >= times[-1] + shortest_gap(None, period):
        raise InputError(
            f"The sample of time {time} is later than every reading. Observe the readings up to "
            "it first, and check that both have the same clock and zone."
        )
    if time < times[0]:
        raise InputError(
            f"The sample of time {time} is older than the readings kept, which start at "
            f"{times[0]}. Raise `history`, or pass its readings to `learn_many`."
        )
    if is_blind(history.windows(time, period)[1]):
        raise InputError(f"The sample of time {time} falls in a gap, where no tag has a value.")
