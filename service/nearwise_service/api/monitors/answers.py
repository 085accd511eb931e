"""The answers of the monitor routes, for the OpenAPI document. Times are ISO 8601, in UTC."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from nearwise.monitor.alarms import State
from nearwise_service.api.monitors.schemas import DEFAULTS, END, START, VALUES, MonitorSettings
from nearwise_service.api.schemas import example

Moment = Annotated[str, Field(json_schema_extra={"format": "date-time"})]

RANGE: dict[str, Any] = {"start": START, "end": END}
BAND = {"value": 15.0, "low": 14.2, "high": 15.7}
TAGS = [
    {"tag": "flow", "value": 12.1, "expected": 14.9, "share": 0.81, "time": START, "usual": BAND}
]
NAMED = {"limit": 17.2, "severity": 4.1, "fault": "stuck valve"}
EXPLAINED = {"candidates": [{"label": "stuck valve", "share": 0.9}], "tags": TAGS}
JUDGED = {"state": "alarm", "score": 31.5, **NAMED, "alarm": 1}
VERDICT = {"time": START, **JUDGED, **EXPLAINED, "missing": [], "frozen": [], "shelved": False}
ALARM = {"id": 1, **RANGE, "reason": "recovered", "peak": 34.4, "peak_time": START, **NAMED}
ALARM |= {**EXPLAINED, "follows": None, "acknowledged": True, "superseded": False, "shelved": False}
ALARM |= {"label": "stuck valve", "normal": False, "label_id": 1}
OPEN_ALARM = ALARM | {"end": None, "reason": None}
LABEL = {"id": 1, "label": "stuck valve", "normal": False, **RANGE, "rows": 91, "alarm": 1}
LABEL |= {"warnings": []}
FITTED = {"id": 1, "ranges": [RANGE], "limit": 17.2, "readings": 1440, "rows": 1440}
BASELINE: dict[str, Any] = FITTED | {"lags": 2, "tags": ["flow"], "drifting": [], "constant": []}
BASELINE |= {"ignored": [], "bands": {"flow": BAND}, "sensitivity": {"flow": 0.6}, "warnings": []}
BASELINE |= {"modes": [{"rows": 1440, "bands": {"flow": BAND}}], "excursions": []}
BRIEF = {"name": "pump", "state": "alarm", "seen": 5000, "last_time": START, "version": 2}
BRIEF |= {"severity": 4.1, "shelved": None, "awaiting_reading": False}


class Band(BaseModel):
    """A tag's usual value, and its usual range."""

    value: float
    low: float
    high: float


class Candidate(BaseModel):
    """A taught fault that may be the present one."""

    label: str
    share: float


class Contribution(BaseModel):
    """One tag's part in a score."""

    tag: str
    value: float
    expected: float = Field(description="The value that would fit the other tags best.")
    share: float
    time: Moment | None = Field(description="When it had this value.")
    usual: Band | None = Field(description="In the operating mode of that time.")


class Verdict(BaseModel):
    """What the monitor makes of one reading."""

    model_config = example(VERDICT)

    time: Moment
    state: State
    score: float | None = Field(description="It stops at twice the limit.")
    limit: float | None
    severity: float | None = Field(description="The score over the limit, uncapped.")
    candidates: list[Candidate] = Field(description="With a `fault`, likeliest first.")
    fault: str | None = Field(description='A label or "unknown", over the limit or in an alarm.')
    tags: list[Contribution] = Field(description="The largest, over the limit or in an alarm.")
    missing: list[str] = Field(description="The baseline's tags that the score goes without.")
    frozen: list[str] = Field(description="Tags that have held one value for unusually long.")
    alarm: int | None
    shelved: bool = Field(description="Whether the monitor was shelved when the reading came.")


class FoundAlarm(BaseModel):
    """A stretch of abnormal operation, as the monitor sees it."""

    start: Moment
    end: Moment | None = Field(description="Null while it is open.")
    reason: Literal["recovered", "gap", "off", "baseline", "restart", "rescore"] | None = Field(
        description="Why it closed."
    )
    severity: float | None = Field(description="The highest of its readings.")
    peak: float
    peak_time: Moment = Field(description="That of the reading farthest from normal.")
    limit: float
    fault: str = Field(description="What the monitor called most of its readings.")
    candidates: list[Candidate]
    tags: list[Contribution] = Field(description="By mean share, each with its worst reading.")


class Alarm(FoundAlarm):
    """A stretch of abnormal operation, with what people have done about it."""

    model_config = example(ALARM)

    id: int
    follows: int | None = Field(description="The alarm that a gap closed just before this one.")
    acknowledged: bool
    superseded: bool = Field(description="Whether a rescore has found no alarm in its place.")
    shelved: bool = Field(description="Whether shelving has kept it from being announced.")
    label: str | None = Field(description="What a person has called it.")
    normal: bool = Field(description="Whether a person has marked it as normal.")
    label_id: int | None = Field(description="That label's or mark's.")


class LeadingTag(BaseModel):
    tag: str
    alarms: int


class AlarmReport(BaseModel):
    """The alarm load, from a range's first reading to its last."""

    model_config = example(
        RANGE
        | {"alarms": 1, "unacknowledged": 0, "time_in_alarm": 0.1, "alarms_per_day": 16.0}
        | {"chattering": [], "stale": [], "tags": [{"tag": "flow", "alarms": 1}]}
    )

    start: Moment | None
    end: Moment | None
    alarms: int
    unacknowledged: int
    time_in_alarm: float | None = Field(description="A share, from 0 to 1.")
    alarms_per_day: float | None
    chattering: list[int] = Field(description="Alarms that opened three in a minute or 60 periods.")
    stale: list[int] = Field(description="Alarms that stayed open for over 24 hours.")
    tags: list[LeadingTag] = Field(description="Those that lead the most alarms.")


class AlarmPage(BaseModel):
    model_config = example({"alarms": [ALARM], "next": None})

    alarms: list[Alarm]
    next: int | None = Field(description="Send it as `before` for the next page.")


class StoredRange(BaseModel):
    start: Moment
    end: Moment


class Mode(BaseModel):
    """One way in which the process normally runs."""

    rows: int
    bands: dict[str, Band]


class Excursion(StoredRange):
    """Rows of the baseline that were too unusual to set its limit."""

    rows: int
    tags: list[str]


class BaselineBrief(BaseModel):
    id: int
    time: Moment | None = Field(description="When it was set.")
    ranges: list[StoredRange]
    limit: float
    readings: int
    rows: int
    current: bool


class BaselineList(BaseModel):
    model_config = example({"baselines": [FITTED | {"time": END, "current": True}]})

    baselines: list[BaselineBrief]


class Baseline(BaseModel):
    """What the monitor takes for normal."""

    model_config = example(BASELINE)

    id: int | None = Field(description="Null in a preview.")
    ranges: list[StoredRange]
    limit: float
    readings: int = Field(description="Those in its ranges.")
    rows: int = Field(description="Those that it was fitted on.")
    lags: int
    tags: list[str] = Field(description="Those that are scored.")
    drifting: list[str]
    constant: list[str]
    ignored: list[str] = Field(description="By `treatments`, or as missing from most rows.")
    bands: dict[str, Band] = Field(description="Over all modes.")
    sensitivity: dict[str, float | None] = Field(description="The least shift that alarms.")
    modes: list[Mode]
    excursions: list[Excursion]
    warnings: list[str]


class PreviewedHistory(BaseModel):
    """What a rescore would make of the newest million readings."""

    start: Moment | None
    end: Moment | None
    readings: int
    in_alarm: float = Field(description="Their share.")
    count: int
    alarms: list[FoundAlarm] = Field(description="The 200 most severe, in time order.")


class FittedBaseline(Baseline):
    model_config = example(BASELINE | {"judged": 0})

    judged: int = Field(description="Stored readings after it that a first baseline has judged.")
    history: PreviewedHistory | None = Field(None, description="Only in a preview.")


class Label(StoredRange):
    model_config = example(LABEL)

    id: int
    label: str | None = Field(description="Null for a mark.")
    normal: bool = Field(description="Whether it marks the readings as normal.")
    rows: int
    alarm: int | None
    warnings: list[str]


class LabelList(BaseModel):
    model_config = example({"labels": [LABEL]})

    labels: list[Label]


class Shelved(BaseModel):
    until: Moment
    reason: str | None


class Rescoring(BaseModel):
    """A rescore that is under way, with its progress in readings. A null time is an open end."""

    start: Moment | None
    end: Moment | None
    done: int
    total: int


class MonitorBrief(BaseModel):
    name: str
    state: State
    seen: int
    last_time: Moment | None
    version: int = Field(description="Counts changes to the settings, baseline and labels.")
    severity: float | None = Field(description="That of the last reading.")
    shelved: Shelved | None
    awaiting_reading: bool = Field(description="Whether `no_data` means that none has come yet.")


class MonitorList(BaseModel):
    model_config = example({"monitors": [BRIEF]})

    monitors: list[MonitorBrief]


class MonitorState(MonitorBrief):
    model_config = example(
        BRIEF
        | {"config": DEFAULTS, "tags": list(VALUES), "last": VERDICT, "first_time": START}
        | {"period": 60.0, "baseline": BASELINE, "alarm": OPEN_ALARM}
        | {"labels": {"stuck valve": 91}, "warnings": []}
        | {"stale": ["labels"], "rescoring": None}
    )

    config: MonitorSettings
    tags: list[str] = Field(description="Every tag that has had a value.")
    last: Verdict | None
    first_time: Moment | None = Field(description="That of the oldest stored reading.")
    period: float | None = Field(description="The usual seconds between readings.")
    baseline: Baseline | None
    alarm: Alarm | None = Field(description="The open one.")
    labels: dict[str, int] = Field(description="The rows that carry each label.")
    stale: list[Literal["baseline", "labels", "settings", "readings"]] = Field(
        description="What has changed since the stored readings were judged."
    )
    rescoring: Rescoring | None
    warnings: list[str]


class Intake(BaseModel):
    model_config = example(
        {"accepted": 1, "repeated": 0, "merged": 0, "late": 0, "conflicts": 0}
        | {"verdicts": [VERDICT], "alarms": [OPEN_ALARM], "warnings": []}
    )

    accepted: int = Field(description="Readings stored for new times, the late ones too.")
    repeated: int = Field(description="Readings that were stored already.")
    merged: int = Field(description="Readings that gained tags.")
    late: int = Field(description="Readings older than the newest, which are not scored.")
    conflicts: int = Field(description="Values that differ from those stored, which stand.")
    verdicts: list[Verdict] = Field(description="In time order. A late reading has none.")
    alarms: list[Alarm] = Field(description="Those that these readings opened, fed or closed.")
    warnings: list[str]
    rows: int | None = Field(None, description="Only in a preview, as are the rest: those read.")
    start: Moment | None = None
    end: Moment | None = None
    tags: list[str] | None = None
    new_tags: list[str] | None = None
    roles: dict[str, str] | None = Field(None, description="How each column of a file was read.")


class StoredReading(BaseModel):
    time: Moment
    values: dict[str, float]
    state: State | None = Field(description="Null for a late reading.")
    score: float | None
    limit: float | None
    severity: float | None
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
