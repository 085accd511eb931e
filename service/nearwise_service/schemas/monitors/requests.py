"""The bodies that the monitor routes take."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    WithJsonSchema,
    model_serializer,
    model_validator,
)

from nearwise.data.parameters import MONITOR
from nearwise.data.times import iso
from nearwise.errors import InputError
from nearwise_service.schemas.common import (
    FIRST_ERROR,
    Number,
    Strict,
    Text,
    Vector,
    check_columns,
    check_widths,
    example,
)
from nearwise_service.schemas.monitors.times import ALWAYS, Span, key_of

START, END = "2026-01-05T08:00:00Z", "2026-01-05T09:30:00Z"
VALUES = {"flow": 12.1, "pressure": 3.02}
TIME_SCHEMA = {
    "anyOf": [{"type": "string", "format": "date-time"}, {"type": "number"}],
    "description": "ISO 8601, in UTC unless it has an offset; or seconds since 1970.",
}

Time = Annotated[int, BeforeValidator(key_of), WithJsonSchema(TIME_SCHEMA)]
"""A time, as its key in the history."""

Id = Annotated[int, Field(ge=1, lt=2**63)]


def _parameter(name: str, default: float | None, description: str) -> Any:
    rule: Any = MONITOR[name]
    return Field(default, ge=rule.low, le=rule.high, description=description)


class Running(Strict):
    """When the process runs: while a tag is above a value, or below one. Other readings are off."""

    tag: Annotated[str, Field(min_length=1)]
    above: Number | None = None
    below: Number | None = None
    settle: int | None = Field(None, ge=0, description="Readings that stay off after a start.")

    @model_serializer
    def _given(self) -> dict[str, Any]:
        return {name: value for name, value in self if value is not None}


class MonitorSettings(Strict):
    """A monitor's parameters. Each that is left out takes its default."""

    model_config = example({"false_alarm_rate": 0.005, "treatments": {"run_hours": "ignore"}})

    false_alarm_rate: float = _parameter(
        "false_alarm_rate", 0.01, "The share of normal readings whose score may pass the limit."
    )
    treatments: dict[str, Literal["level", "difference", "ignore"]] = Field(
        {}, description="How to score a tag. By default, one that drifts is scored by difference."
    )
    open_after: int = _parameter("open_after", 3, "Readings over the limit that open an alarm.")
    close_after: int = _parameter("close_after", 10, "Readings under the deadband that close it.")
    deadband: float = _parameter("deadband", 0.1, "How far under the limit, as a share of it.")
    smoothing: float = _parameter("smoothing", 0.7, "The weight of the previous score in the next.")
    lags: int = _parameter("lags", 2, "Earlier readings scored with each, if the baseline allows.")
    frozen_after: int = _parameter("frozen_after", 30, "Readings at one value that freeze a tag.")
    period: float | None = _parameter(
        "period", None, "Usual seconds between readings; null infers it."
    )
    memory: int = _parameter(
        "memory", 8192, "The most rows that the fault library keeps for naming."
    )
    seed: int = _parameter("seed", 0, "Seeds the fault library's learner.")
    running: Running | None = None
    inputs: Annotated[list[Text], FIRST_ERROR] = Field(
        [], description="Tags such as load and weather, which explain the others and never alarm."
    )
    retention_days: float | None = Field(
        None,
        gt=0,
        le=36_500,
        description="How long readings and alarms are kept from their arrival. Null is for ever.",
    )


def _without_defaults(schema: dict[str, Any]) -> None:
    """A generated client would send each default, and so undo the settings that it had not set."""
    for field in schema["properties"].values():
        field.pop("default", None)
    schema["examples"] = [{"open_after": 5}]


class MonitorChanges(MonitorSettings):
    """The parameters to change. Each that is left out stays as it is."""

    model_config = ConfigDict(json_schema_extra=_without_defaults)


class NewReading(Strict):
    """Tags' values at one time: by default, the time of arrival. `null` is a missing value."""

    model_config = example({"time": START, "values": VALUES})

    time: Time | None = None
    values: dict[Annotated[str, Field(min_length=1)], Number | None]


class ReadingTable(Strict):
    """Many readings with the same tags: the fastest form of JSON."""

    model_config = example(
        {"columns": list(VALUES), "rows": [[12.1, 3.02], [12.3, None]], "times": [START, END]}
    )

    columns: Annotated[list[Text], Field(min_length=1), FIRST_ERROR]
    rows: Annotated[list[Vector], FIRST_ERROR]
    times: list[Time] | None = Field(None, fail_fast=True)

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        check_columns(self.columns)
        if self.times is not None and len(self.times) != len(self.rows):
            raise ValueError(f"there are {len(self.rows)} rows but {len(self.times)} times")
        check_widths(self.rows, len(self.columns))
        return self


class TimeRange(Strict):
    """Both ends are included."""

    start: Time
    end: Time

    @property
    def span(self) -> Span:
        return span_between(self.start, self.end)


Ranges = Annotated[list[TimeRange], Field(max_length=1000), FIRST_ERROR]


class NewBaseline(Strict):
    """Stretches of normal operation: some `ranges`, those of an earlier baseline, or both."""

    model_config = example({"ranges": [{"start": START, "end": END}]})

    ranges: Ranges = Field(default_factory=list)
    id: Id | None = Field(None, description="The earlier baseline's.")


class NewRescore(Strict):
    """The readings to judge again: by default, all."""

    model_config = example({}, {"start": START, "end": END})

    start: Time | None = None
    end: Time | None = None


class Shelving(Strict):
    """How long no alarm is announced, and why."""

    model_config = example({"until": "2100-01-05T16:00:00Z", "reason": "pump overhaul"})

    until: Time
    reason: Annotated[str, Field(max_length=1000)] | None = None


class RangeOrAlarm(Strict):
    """Either `start` and `end`, or an alarm's id."""

    start: Time | None = None
    end: Time | None = None
    alarm: Id | None = None

    @property
    def subject(self) -> Span | int:
        match self.start, self.end, self.alarm:
            case int(start), int(end), None:
                return span_between(start, end)
            case None, None, int(alarm):
                return alarm
        raise InputError("Give either both 'start' and 'end', or 'alarm'.")


class NewLabel(RangeOrAlarm):
    """The name of the fault between `start` and `end`, or during an alarm; or that none was."""

    model_config = example(
        {"start": START, "end": END, "label": "stuck valve"}, {"alarm": 1, "label": "stuck valve"}
    )

    label: Text | None = None
    normal: bool = Field(False, description="True, in place of `label`, marks it as normal.")

    @model_validator(mode="after")
    def _check_one(self) -> Self:
        if self.normal == (self.label is not None):
            raise ValueError("give either a fault's 'label', or \"normal\": true")
        return self


class LabelChange(Strict):
    """A label's new name."""

    model_config = example({"label": "stuck valve"})

    label: Text
    all: bool = Field(False, description="Rename every label that has the same name too.")


class SimilarQuery(RangeOrAlarm):
    """The readings between `start` and `end`, or the first of an alarm."""

    model_config = example({"start": START, "end": END}, {"alarm": 1, "k": 3})

    k: Annotated[int, Field(ge=1)] = 5


class SearchQuery(RangeOrAlarm):
    """The readings between `start` and `end`, or those of an alarm, and where to look for more."""

    model_config = example({"start": START, "end": END}, {"alarm": 1, "k": 3})

    k: Annotated[int, Field(ge=1, le=100)] = 5
    tags: Annotated[list[str], Field(min_length=1)] | None = Field(
        None, description="The tags to compare. By default, all that are not ignored."
    )
    fleet: bool = Field(False, description="Search every member of the monitor's fleet.")


def span_between(start: int | None, end: int | None) -> Span:
    """A range that is open at any end not given."""
    span = Span(ALWAYS.start if start is None else start, ALWAYS.end if end is None else end)
    if span.end < span.start:
        raise InputError(f"The end, {iso(span.end)}, is before the start, {iso(span.start)}.")
    return span
