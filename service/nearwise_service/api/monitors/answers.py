"""The answers of the monitor routes, for the OpenAPI document. Times are ISO 8601, in UTC."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from nearwise.monitor.alarms import State
from nearwise_service.api.monitors.schemas import DEFAULTS, END, START, VALUES, MonitorSettings
from nearwise_service.api.schemas import example

Moment = Annotated[str, Field(json_schema_extra={"format": "date-time"})]

RANGE = {"start": START, "end": END}
TAGS = [{"tag": "flow", "value": 12.1, "expected": 14.9, "share": 0.81}]
JUDGED = {"state": "alarm", "score": 31.5, "limit": 17.2, "fault": "stuck valve", "alarm": 1}
VERDICT = {"time": START, **JUDGED, "tags": TAGS, "missing": [], "frozen": []}
ALARM = RANGE | {
    "id": 1,
    "peak": 34.4,
    "peak_time": START,
    "limit": 17.2,
    "fault": "stuck valve",
    "tags": TAGS,
    "acknowledged": True,
    "label": "stuck valve",
}
LABEL = {"id": 1, "label": "stuck valve", **RANGE, "rows": 91, "alarm": 1}
BASELINE: dict[str, Any] = {"ranges": [RANGE], "limit": 17.2, "rows": 1440, "lags": 2}
BASELINE |= {"tags": list(VALUES), "drifting": [], "constant": [], "ignored": [], "warnings": []}
BRIEF = {"name": "pump", "state": "alarm", "seen": 5000, "last_time": START, "version": 2}


class Contribution(BaseModel):
    """One tag's part in a score."""

    tag: str
    value: float
    expected: float = Field(description="The value that would fit the other tags best.")
    share: float


class Verdict(BaseModel):
    """What the monitor makes of one reading."""

    model_config = example(VERDICT)

    time: Moment
    state: State
    score: float | None = Field(description="It stops at twice the limit.")
    limit: float | None
    fault: str | None = Field(description='A label or "unknown", over the limit or in an alarm.')
    tags: list[Contribution] = Field(description="The largest, over the limit or in an alarm.")
    missing: list[str] = Field(description="The baseline's tags that the score goes without.")
    frozen: list[str] = Field(description="Tags that have held one value for unusually long.")
    alarm: int | None


class Alarm(BaseModel):
    """A stretch of abnormal operation."""

    model_config = example(ALARM)

    id: int
    start: Moment
    end: Moment | None = Field(description="Null while it is open.")
    peak: float
    peak_time: Moment = Field(description="That of the reading farthest from normal.")
    limit: float
    fault: str = Field(description="What the monitor called most of its readings.")
    tags: list[Contribution] = Field(description="By mean share, each with its worst reading.")
    acknowledged: bool
    label: str | None = Field(description="What a person has called it.")


class AlarmPage(BaseModel):
    model_config = example({"alarms": [ALARM], "next": None})

    alarms: list[Alarm]
    next: int | None = Field(description="Send it as `before` for the next page.")


class StoredRange(BaseModel):
    start: Moment
    end: Moment


class Baseline(BaseModel):
    """What the monitor takes for normal."""

    model_config = example(BASELINE)

    ranges: list[StoredRange]
    limit: float
    rows: int
    lags: int
    tags: list[str] = Field(description="Those that are scored.")
    drifting: list[str]
    constant: list[str]
    ignored: list[str] = Field(description="By `treatments`, or as missing from most rows.")
    warnings: list[str]


class FittedBaseline(Baseline):
    model_config = example(BASELINE | {"judged": 0})

    judged: int = Field(description="Stored readings after it that a first baseline has judged.")


class Label(StoredRange):
    model_config = example(LABEL)

    id: int
    label: str
    rows: int
    alarm: int | None


class LabelList(BaseModel):
    model_config = example({"labels": [LABEL]})

    labels: list[Label]


class MonitorBrief(BaseModel):
    name: str
    state: State
    seen: int
    last_time: Moment | None
    version: int = Field(description="Counts changes to the settings, baseline and labels.")


class MonitorList(BaseModel):
    model_config = example({"monitors": [BRIEF]})

    monitors: list[MonitorBrief]


class MonitorState(MonitorBrief):
    model_config = example(
        BRIEF
        | {"config": DEFAULTS, "tags": list(VALUES), "last": VERDICT, "first_time": START}
        | {"period": 60.0, "baseline": BASELINE, "alarm": ALARM | {"end": None}}
        | {"labels": {"stuck valve": 91}, "warnings": []}
    )

    config: MonitorSettings
    tags: list[str] = Field(description="Every tag that has had a value.")
    last: Verdict | None
    first_time: Moment | None = Field(description="That of the oldest stored reading.")
    period: float | None = Field(description="The usual seconds between readings.")
    baseline: Baseline | None
    alarm: Alarm | None = Field(description="The open one.")
    labels: dict[str, int] = Field(description="The rows that carry each label.")
    warnings: list[str]


class Intake(BaseModel):
    model_config = example(
        {"accepted": 1, "repeated": 0, "merged": 0, "late": 0, "conflicts": 0}
        | {"verdicts": [VERDICT], "alarms": [ALARM | {"end": None}], "warnings": []}
    )

    accepted: int = Field(description="Readings stored for new times, the late ones too.")
    repeated: int = Field(description="Readings that were stored already.")
    merged: int = Field(description="Readings that gained tags.")
    late: int = Field(description="Readings older than the newest, which are not scored.")
    conflicts: int = Field(description="Values that differ from those stored, which stand.")
    verdicts: list[Verdict] = Field(description="In time order. A late reading has none.")
    alarms: list[Alarm] = Field(description="Those that these readings opened, fed or closed.")
    warnings: list[str]


class StoredReading(BaseModel):
    time: Moment
    values: dict[str, float]
    state: State | None = Field(description="Null for a late reading.")
    score: float | None
    limit: float | None
    fault: str | None
    alarm: int | None


class ReadingPage(BaseModel):
    model_config = example(
        {"readings": [{"time": START, "values": VALUES, **JUDGED}], "next": None, "thinned": False}
    )

    readings: list[StoredReading]
    next: str | None = Field(description="Send it as `after` for the next page.")
    thinned: bool


class Deleted(BaseModel):
    model_config = example({"deleted": 120})

    deleted: int


class SimilarEpisode(StoredRange):
    kind: Literal["label", "alarm"]
    id: int
    label: str | None
    distance: float


class SimilarEpisodes(BaseModel):
    model_config = example(
        {"episodes": [{"kind": "label", "id": 1, "label": "leak", **RANGE, "distance": 0.21}]}
    )

    episodes: list[SimilarEpisode]
