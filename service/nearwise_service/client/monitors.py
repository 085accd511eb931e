"""A monitor in the service."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from datetime import datetime
from numbers import Integral
from time import sleep
from typing import Any, Literal, cast

import numpy as np

from nearwise.data.times import Time, iso, microseconds
from nearwise_service.client.resource import File, Resource, combined, in_batches
from nearwise_service.client.sensors import Sensor, span
from nearwise_service.client.tables import ByColumn, point
from nearwise_service.client.transport import ServiceError, given
from nearwise_service.schemas.monitors import answers

Range = tuple[Time, Time]

PAGE_READINGS = 10_000
POLL_SECONDS = 0.2


class Monitor(Resource[answers.MonitorState]):
    """A process monitor in the service, from `Client.monitor`.

    A *time* is a datetime, ISO 8601 text or seconds since 1970, in UTC unless it has an offset.
    A *range* is a pair of times, and includes both. Answers give times as ISO 8601 text in UTC.
    """

    _collection = "monitors"

    def observe(self, x: Mapping[str, Any], time: Time | None = None) -> answers.Intake:
        """Store and score one reading of the tags. Without a time, it is stamped on arrival."""
        return self.send([given(time=_text(time), values=point(x))])

    def observe_many(
        self,
        X: Any,
        times: str | Iterable[Time] | None = None,
        *,
        columns: Sequence[str] | None = None,
        verdicts: bool = True,
    ) -> answers.Intake:
        """Store and score any number of readings, in time order.

        They go in batches that are each all or nothing. Sending them again changes nothing.

        Args:
            X: A pandas, Polars or Arrow frame, a 2-D array, or a list of dicts.
            times: Their times, or the name of the column that holds them. By default, the column
                `time`, or else a pandas index of datetimes.
            columns: The tags' names, if `X` is an array.
            verdicts: Whether the answer should hold each reading's verdict.

        Returns:
            The batches' answers, joined.

        Raises:
            ValueError: A time is absent or unreadable, or a value is infinite. Nothing is sent.
        """
        table = ByColumn(X, columns)
        moments = table.take(_times_of(table) if times is None else times, "times") or []
        timed = zip(map(microseconds, moments), table.rows(), strict=True)
        readings = sorted(timed, key=lambda reading: reading[0])

        def send(part: slice) -> Any:
            body = {
                "columns": list(table.columns),
                "rows": [row for _, row in readings[part]],
                "times": [iso(time) for time, _ in readings[part]],
            }
            params = {"verdicts": verdicts}
            return self._call("POST", "/readings", body, params=params, idempotency_key=False)

        answer = combined(in_batches(table.length, send))
        answer["alarms"] = list({alarm["id"]: alarm for alarm in answer["alarms"]}.values())
        return cast(answers.Intake, answer)

    def send(self, readings: Sequence[Mapping[str, Any]]) -> answers.Intake:
        """Store and score readings of the form `{"time", "values"}` in one request, all or none."""
        return cast(answers.Intake, send_readings(self._call, readings))

    def upload(self, file: File | bytes, **options: Any) -> answers.Intake:
        """Send a CSV, Excel, Parquet or JSON lines file, with options such as `timezone="CET"`."""
        return cast(answers.Intake, self._upload("/readings", file, options))

    def preview(self, file: File | bytes, **options: Any) -> answers.Intake:
        """Return how `upload` would read a file, and what it would add. Nothing is stored."""
        return self.upload(file, **options, preview=True)

    def readings(
        self,
        start: Time | None = None,
        end: Time | None = None,
        tags: Sequence[str] | None = None,
        *,
        expected: bool = False,
    ) -> Iterator[answers.StoredReading]:
        """Yield stored readings with their scores, oldest first.

        Args:
            start: The earliest time, if not the first.
            end: The latest time, if not the last.
            tags: The tags to show, if not all.
            expected: Whether to add what each tag should read, under the present baseline.
        """
        params = span(start, end) | {"tags": tags, "expected": expected, "limit": PAGE_READINGS}
        return self._pages("readings", "after", params)

    def drift(
        self,
        start: Time | None = None,
        end: Time | None = None,
        tags: Sequence[str] | None = None,
        *,
        points: int | None = None,
    ) -> answers.DriftReport:
        """Return how far each tag stands from the baseline: now, and over a range.

        Args:
            start: The range's start, if it has one.
            end: Its end, if it has one.
            tags: The tags to show, if not all.
            points: Into how many slices the range is cut. By default, 100.
        """
        params = span(start, end) | {"tags": tags, "points": points}
        return cast(answers.DriftReport, self._call("GET", "/drift", params=params))

    def accept_drift(self) -> answers.Label:
        """Take the tags' present offsets as normal, from now on. `remove_label` undoes it."""
        return cast(answers.Label, self._call("POST", "/drift/accept"))

    def remove_readings(self, start: Time | None = None, end: Time | None = None) -> int:
        """Delete the readings from `start`, up to `end`, or between them, and count them."""
        return int(self._call("DELETE", "/readings", params=span(start, end))["deleted"])

    def set_baseline(self, *ranges: Range) -> answers.FittedBaseline:
        """Take the stored readings of these ranges for normal, in place of any earlier ones."""
        body = {"ranges": [span(*pair) for pair in ranges]}
        return cast(answers.FittedBaseline, self._call("PUT", "/baseline", body))

    def preview_baseline(self, *ranges: Range) -> answers.FittedBaseline:
        """Return what `set_baseline` would fit, and the alarms that the history would then have."""
        body = {"ranges": [span(*pair) for pair in ranges]}
        options = {"params": {"preview": True}, "idempotency_key": False}
        return cast(answers.FittedBaseline, self._call("PUT", "/baseline", body, **options))

    def restore_baseline(self, id: int) -> answers.FittedBaseline:
        """Set one of `baselines` again."""
        return cast(answers.FittedBaseline, self._call("PUT", "/baseline", {"id": id}))

    def baselines(self) -> list[answers.BaselineBrief]:
        """Return the last baselines, newest first."""
        return list(self._call("GET", "/baselines")["baselines"])

    def baseline(self) -> answers.Baseline:
        """Return what the monitor takes for normal."""
        return cast(answers.Baseline, self._call("GET", "/baseline"))

    def label(self, subject: Range | int, label: str) -> answers.Label:
        """Name the fault in a range, or in the alarm with this id, so that it is recognised."""
        body = _subject(subject) | {"label": label}
        return cast(answers.Label, self._call("POST", "/labels", body))

    def mark_normal(self, subject: Range | int) -> answers.Label:
        """Say that a range, or the alarm with this id, was normal, to quiet readings like it."""
        body = _subject(subject) | {"normal": True}
        return cast(answers.Label, self._call("POST", "/labels", body))

    def preview_mark(self, subject: Range | int) -> answers.AddedLabel:
        """Return the alarms that `mark_normal` would silence. Nothing is stored."""
        body = _subject(subject) | {"normal": True}
        options = {"params": {"preview": True}, "idempotency_key": False}
        return cast(answers.AddedLabel, self._call("POST", "/labels", body, **options))

    def rename_label(self, id: int, label: str, *, all: bool = False) -> answers.Label:
        """Change a label's name, and with `all` that of every label of the same name."""
        body = {"label": label, "all": all}
        return cast(answers.Label, self._call("PATCH", f"/labels/{id:d}", body))

    def labels(self) -> list[answers.Label]:
        """Return the labels, marks and accepted drifts that people have given."""
        return list(self._call("GET", "/labels")["labels"])

    def remove_label(self, id: int) -> None:
        """Undo a label, a mark or an accepted drift."""
        self._call("DELETE", f"/labels/{id:d}")

    def rescore(
        self, start: Time | None = None, end: Time | None = None, *, wait: bool = True
    ) -> answers.MonitorState:
        """Judge stored readings again, by the present baseline, labels and settings.

        Args:
            start: The earliest to judge, if not the first.
            end: The latest to judge, if not the last.
            wait: Whether to return only when it is over. The state's `rescoring` has its progress.
        """
        state = cast(answers.MonitorState, self._call("POST", "/rescore", span(start, end)))
        while wait and state["rescoring"]:
            sleep(POLL_SECONDS)
            state = self.state()
        return state

    def search(
        self,
        subject: Range | int,
        k: int = 5,
        *,
        tags: Sequence[str] | None = None,
        fleet: bool = False,
    ) -> answers.Matches:
        """Return the stretches of the whole history that are most like one, nearest first.

        Args:
            subject: A range, or an alarm's id.
            k: The most matches to return.
            tags: The tags to compare. By default, all that are not ignored.
            fleet: Whether to search every member of the monitor's fleet.
        """
        body = _subject(subject) | {"k": k, "fleet": fleet, "tags": tags and list(tags)}
        return cast(answers.Matches, self._ask("/search", body))

    def similar(self, subject: Range | int, k: int = 5) -> list[answers.SimilarEpisode]:
        """Return the `k` past episodes most like a range, or like the alarm with this id."""
        return list(self._ask("/similar", _subject(subject) | {"k": k})["episodes"])

    def alarms(
        self,
        start: Time | None = None,
        end: Time | None = None,
        *,
        acknowledged: bool | None = None,
        order: Literal["severity"] | None = None,
        superseded: bool | None = None,
        kind: answers.Kind | None = None,
    ) -> Iterator[answers.Alarm]:
        """Yield the alarms that overlap a range, newest first.

        Args:
            start: The range's start, if it has one.
            end: Its end, if it has one.
            acknowledged: Only those that are acknowledged, or are neither that nor marked normal.
            order: "severity" puts the most severe first.
            superseded: Whether to include those that a rescore has replaced.
            kind: Only those that are "sudden", or are a "drift".
        """
        params = {"acknowledged": acknowledged, "order": order, "superseded": superseded}
        return self._pages("alarms", "before", span(start, end) | params | {"kind": kind})

    def alarm(self, id: int) -> answers.Alarm:
        """Return an alarm."""
        return cast(answers.Alarm, self._call("GET", f"/alarms/{id:d}"))

    def acknowledge(self, id: int) -> answers.Alarm:
        """Mark an alarm as seen, until its next notice. It stays open until all is normal."""
        return cast(answers.Alarm, self._call("POST", f"/alarms/{id:d}/acknowledge"))

    def shelve(self, until: Time, reason: str | None = None) -> answers.MonitorState:
        """Announce no new alarm until a time. Readings are scored and alarms stored as ever."""
        body = given(until=_text(until), reason=reason)
        return cast(answers.MonitorState, self._call("POST", "/shelve", body))

    def unshelve(self) -> answers.MonitorState:
        """End the shelving early."""
        return cast(answers.MonitorState, self._call("DELETE", "/shelve"))

    def report(self, start: Time | None = None, end: Time | None = None) -> answers.AlarmReport:
        """Return the alarm load of a range, in the measures of ISA-18.2."""
        return cast(answers.AlarmReport, self._call("GET", "/report", params=span(start, end)))

    def sensor(self, name: str) -> Sensor:
        """Return the soft sensor of this name. Its first lab value creates it."""
        return Sensor(self, name)

    def events(self, *, verdicts: bool = True, after: str | None = None) -> Iterator[answers.Event]:
        """Yield events as they happen, for ever. A broken connection resumes where it broke.

        Args:
            verdicts: False leaves out the event for each reading.
            after: The id of the event to go on from, or "0" for all that are kept. By default,
                events start when the first is asked for.
        """

        def connect() -> Any:
            params = {"verdicts": verdicts, "after": after}
            path = f"{self._path}/events"
            return connection.enter_context(self._client.stream("GET", path, params=params))

        while True:
            reply = None
            try:
                with ExitStack() as connection:
                    reply = self._client.retrying(connect)
                    for fields in _frames(reply.iter_bytes()):
                        after = fields.get("id", after)
                        if "event" in fields:
                            data = self._client.decode(fields["data"])
                            yield {"id": after, "event": fields["event"], "data": data}
            except ServiceError as error:
                if reply is None or not error.transient:
                    raise


def _frames(chunks: Iterable[bytes]) -> Iterator[dict[str, str]]:
    """Yield the fields of each server-sent event. httpx would also break lines inside a label."""
    rest = b""
    for chunk in chunks:
        *frames, rest = (rest + chunk).split(b"\n\n")
        for frame in frames:
            fields = (line.partition(":") for line in frame.decode().split("\n"))
            yield {name: value.strip() for name, _, value in fields}


def _times_of(table: ByColumn) -> str | Iterable[Time]:
    if "time" in table.columns:
        return "time"
    index: Sequence[Time] = [] if table.index is None else table.index
    if table.length and not (len(index) and isinstance(index[0], datetime)):
        raise ValueError("The readings have no column `time`. Give `times`: a name, or the times.")
    return index


def send_readings(call: Callable[..., Any], readings: Sequence[Mapping[str, Any]]) -> Any:
    """The service knows a reading by its time, so those that have one need no key."""
    key = False if all(reading.get("time") is not None for reading in readings) else None
    return call("POST", "/readings", list(map(_with_floats, readings)), idempotency_key=key)


def _with_floats(reading: Mapping[str, Any]) -> Mapping[str, Any]:
    """JSON would send a Boolean as a word, and cannot hold every integer."""
    if not hasattr(reading.get("values"), "items"):
        return reading
    values = {
        tag: float(value) if isinstance(value, int | np.bool_) else value
        for tag, value in reading["values"].items()
    }
    return {**reading, "values": values}


def _text(time: Time | None) -> str | None:
    return None if time is None else iso(microseconds(time))


def _subject(subject: Range | int) -> dict[str, Any]:
    return {"alarm": subject} if isinstance(subject, Integral | int) else span(*subject)
