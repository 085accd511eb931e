"""The service's answers, as typed dicts. Its OpenAPI document is made from these.

Times are ISO 8601 text, in UTC.
"""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict  # Before Python 3.12, pydantic refuses the standard one.

Moment = Annotated[str, Field(json_schema_extra={"format": "date-time"})]
State = Literal["no_baseline", "normal", "alarm", "no_data", "off"]


def _about(text: str) -> Any:
    return Field(description=text)


# About models.


class Versioned(TypedDict):
    version: Annotated[int, _about("The published metric. Answers with one version compare.")]


class Filtered(TypedDict):
    warnings: NotRequired[Annotated[list[str] | None, _about("If `where` looks like a mistake.")]]


class Accuracy(TypedDict):
    """The share right, or of the variance explained, on recent rows before they were learned."""

    learned: float
    euclidean: float
    last_label: Annotated[float, _about("What repeating the previous label would score.")]
    rows: int


class ComparedAccuracy(Accuracy):
    """Shares of recent rows that were predicted rightly before they were learned."""

    margin: Annotated[float, _about("Two standard errors of the gain over `euclidean`.")]
    verdict: Annotated[str, _about("`better` or `worse` if the gain is beyond that, or `level`.")]


class _Counts(Versioned):
    name: str
    seen: Annotated[int, _about("Rows learned from.")]
    stored: Annotated[int, _about("Rows in memory, which can be neighbours.")]


class ModelBrief(_Counts):
    """A model in the list of all."""

    algorithm: str
    accuracy: Accuracy | None


class ModelList(TypedDict):
    models: list[ModelBrief]


class UndoableUpload(TypedDict):
    token: str
    source: str | None
    rows: int


class ModelState(_Counts):
    """A model's settings and counts."""

    config: dict[str, Any]
    accuracy: ComparedAccuracy | None
    features: list[str]
    categories: Annotated[dict[str, list[str]], _about("The levels of each.")]
    labels: Annotated[dict[str, int], _about("Stored rows for each label.")]
    undo: Annotated[UndoableUpload | None, _about("The last write, if it can be undone.")]
    warnings: list[str]


class Learned(Versioned):
    """The outcome of teaching a model."""

    warnings: list[str]


class _Written(TypedDict):
    new: Annotated[int, _about("Rows with an id that was not stored.")]
    repeated: Annotated[int, _about("Rows that were stored already, just as they are.")]
    replaced: Annotated[int, _about("Rows with a stored id and other content.")]
    pushed_out: Annotated[int, _about("Rows that left a full memory to make room.")]
    skipped: Annotated[int, _about("Rows that `skip_stored` left out.")]


class Accepted(Learned, _Written):
    """The outcome of sending a model rows."""

    accepted: int
    ids: list[str]
    undo: NotRequired[Annotated[str | None, _about("With `undoable`: the token for POST /undo.")]]


class Column(TypedDict):
    """A file's column, the role that it would have, and whether the model has that feature."""

    name: str
    role: str
    known: Annotated[bool, _about("Whether the model has this feature.")]


class Finding(TypedDict):
    """Something that looks like a mistake."""

    kind: str
    message: str
    fixes: Annotated[list[dict[str, Any]], _about("Each is a set of parameters that settles it.")]


class Preview(_Written):
    """What an upload would do."""

    exists: Annotated[bool, _about("Whether the model does.")]
    rows: int
    columns: list[Column]
    absent: Annotated[list[str], _about("The model's features that the rows lack.")]
    sample: Annotated[list[dict[str, Any]], _about("The first rows, as they would be stored.")]
    findings: list[Finding]
    warnings: list[str]


class Changed(Versioned):
    """The outcome of changing stored rows."""

    changed: Annotated[int, _about("The rows that were not so already.")]


class Removed(Versioned, Filtered):
    deleted: int
    ids: list[str]


class StoredObservation(TypedDict):
    """A model's stored row. Missing features are left out."""

    id: str
    features: Annotated[dict[str, float | str], _about("Missing values are left out.")]
    label: str | float | None
    meta: Any


class HardObservation(StoredObservation):
    """A stored row, with how much its neighbours dispute its label, and what they suggest."""

    weight: Annotated[float, _about("Its chance of being learned from. It grows with its loss.")]
    disagreement: Annotated[float, _about("How far its neighbours dispute its label, 0 to 1.")]
    suggest: Annotated[str | float | None, _about("The label that they give it.")]


class ObservationPage(Filtered):
    observations: list[StoredObservation]
    next: Annotated[int | None, _about("Pass it as `after` for the next page.")]
    total: Annotated[int, _about("The rows on all pages.")]


class Hardest(Versioned):
    observations: list[HardObservation]


class Distance(Versioned):
    """The distance between two points, where 1 is typical of two stored rows."""

    distance: Annotated[float, _about("1 is typical of two stored rows.")]
    shares: NotRequired[
        Annotated[dict[str, float] | None, _about("With `explain`; largest first.")]
    ]


class Neighbor(TypedDict):
    """A stored row near a point."""

    id: str
    label: str | float | None
    distance: float
    meta: Any


class Neighbors(Versioned, Filtered):
    """The rows near a point, nearest first."""

    neighbors: list[Neighbor]


class WeightedNeighbor(Neighbor):
    weight: Annotated[float, _about("They add up to 1. In the local fit, some are negative.")]


class Prediction(Versioned, Filtered):
    """A `label` and `probabilities`; or, for a number target, a `value` and its `spread`."""

    label: NotRequired[Annotated[str | None, _about("Null until a labelled row is stored.")]]
    probabilities: NotRequired[dict[str, float] | None]
    value: NotRequired[float | None]
    spread: NotRequired[Annotated[float | None, _about("The standard deviation of its error.")]]
    neighbors: NotRequired[Annotated[list[WeightedNeighbor] | None, _about("With `explain`.")]]


class PredictedFile(Versioned):
    """A file's rows, each followed by its prediction."""

    columns: list[str]
    rows: list[list[Any]]
    warnings: list[str]


class Embedding(Versioned):
    """A point's vector."""

    vector: list[float]


class PublishedMetric(Versioned):
    """With z = (x - mean) * gain, and 0 for a missing value, a row's vector is z @ projection.

    When `basis` is not null, it is identity * z + z @ projection @ basis.T.
    """

    features: list[str]
    levels: Annotated[list[str | None], _about("For a category, the one for which x is 1, not 0.")]
    mean: list[float]
    gain: list[float]
    projection: list[list[float]]
    basis: list[list[float]] | None
    identity: float


class AccuracyAt(Accuracy):
    seen: int


class AccuracyHistory(TypedDict):
    history: list[AccuracyAt]


class Importance(Versioned):
    importance: dict[str, float]


class Map(Versioned):
    ids: list[str]
    labels: list[str | float | None]
    learned: list[tuple[float, float]]
    euclidean: list[tuple[float, float]]


# About monitors.


class Band(TypedDict):
    """A tag's usual value, and its usual range."""

    value: float
    low: float
    high: float


class Candidate(TypedDict):
    """A taught fault that may be the present one."""

    label: str
    share: float


class Contribution(TypedDict):
    """One tag's part in a score."""

    tag: str
    value: float
    expected: Annotated[float, _about("The value that would fit the other tags best.")]
    share: float
    time: Annotated[Moment | None, _about("When it had this value.")]
    usual: Annotated[Band | None, _about("In the operating mode of that time.")]


class Verdict(TypedDict):
    """What the monitor makes of one reading."""

    time: Moment
    state: State
    score: Annotated[float | None, _about("It stops at twice the limit.")]
    limit: float | None
    severity: Annotated[float | None, _about("The score over the limit, uncapped.")]
    candidates: Annotated[list[Candidate], _about("With a `fault`, likeliest first.")]
    fault: Annotated[str | None, _about('A label or "unknown", over the limit or in an alarm.')]
    tags: Annotated[list[Contribution], _about("The largest, over the limit or in an alarm.")]
    missing: Annotated[list[str], _about("The baseline's tags that the score goes without.")]
    frozen: Annotated[list[str], _about("Tags that have held one value for unusually long.")]
    alarm: int | None
    shelved: Annotated[bool, _about("Whether the monitor was shelved when the reading came.")]


class FoundAlarm(TypedDict):
    """A stretch of abnormal operation, as the monitor sees it."""

    start: Moment
    end: Annotated[Moment | None, _about("Null while it is open.")]
    reason: Annotated[
        Literal["recovered", "gap", "off", "baseline", "restart", "rescore"] | None,
        _about("Why it closed."),
    ]
    severity: Annotated[float | None, _about("The highest of its readings.")]
    peak: float
    peak_time: Annotated[Moment, _about("That of the reading farthest from normal.")]
    limit: float
    fault: Annotated[str, _about("What the monitor called most of its readings.")]
    candidates: list[Candidate]
    tags: Annotated[list[Contribution], _about("By mean share, each with its worst reading.")]


class Alarm(FoundAlarm):
    """A stretch of abnormal operation, with what people have done about it."""

    id: int
    follows: Annotated[int | None, _about("The alarm that a gap closed just before this one.")]
    acknowledged: bool
    superseded: Annotated[bool, _about("Whether a rescore has found no alarm in its place.")]
    shelved: Annotated[bool, _about("Whether shelving has kept it from being announced.")]
    label: Annotated[str | None, _about("What a person has called it.")]
    normal: Annotated[bool, _about("Whether a person has marked it as normal.")]
    label_id: Annotated[int | None, _about("That label's or mark's.")]


class LeadingTag(TypedDict):
    tag: str
    alarms: int


class AlarmReport(TypedDict):
    """The alarm load, from a range's first reading to its last."""

    start: Moment | None
    end: Moment | None
    alarms: int
    unacknowledged: int
    time_in_alarm: Annotated[float | None, _about("A share, from 0 to 1.")]
    alarms_per_day: float | None
    chattering: Annotated[list[int], _about("Alarms that opened three in a minute or 60 periods.")]
    stale: Annotated[list[int], _about("Alarms that stayed open for over 24 hours.")]
    tags: Annotated[list[LeadingTag], _about("Those that lead the most alarms.")]


class AlarmPage(TypedDict):
    alarms: list[Alarm]
    next: Annotated[int | None, _about("Send it as `before` for the next page.")]


class StoredRange(TypedDict):
    """A range of time that includes both its ends."""

    start: Moment
    end: Moment


class Mode(TypedDict):
    """One way in which the process normally runs."""

    rows: int
    bands: dict[str, Band]


class Excursion(StoredRange):
    """Rows of the baseline that were too unusual to set its limit."""

    rows: int
    tags: list[str]


class BaselineBrief(TypedDict):
    """A baseline that has been set."""

    id: int
    time: Annotated[Moment | None, _about("When it was set.")]
    ranges: list[StoredRange]
    limit: float
    readings: int
    rows: int
    current: bool


class BaselineList(TypedDict):
    baselines: list[BaselineBrief]


class Baseline(TypedDict):
    """What the monitor takes for normal."""

    id: Annotated[int | None, _about("Null in a preview.")]
    ranges: list[StoredRange]
    limit: float
    readings: Annotated[int, _about("Those in its ranges.")]
    rows: Annotated[int, _about("Those that it was fitted on.")]
    lags: int
    tags: Annotated[list[str], _about("Those that are scored.")]
    drifting: list[str]
    constant: list[str]
    ignored: Annotated[list[str], _about("By `treatments`, or as missing from most rows.")]
    bands: Annotated[dict[str, Band], _about("Over all modes.")]
    sensitivity: Annotated[dict[str, float | None], _about("The least shift that alarms.")]
    modes: list[Mode]
    excursions: list[Excursion]
    warnings: list[str]


class PreviewedHistory(TypedDict):
    """What a rescore would make of the newest million readings."""

    start: Moment | None
    end: Moment | None
    readings: int
    in_alarm: Annotated[float, _about("Their share.")]
    count: int
    alarms: Annotated[list[FoundAlarm], _about("The 200 most severe, in time order.")]


class FittedBaseline(Baseline):
    """A new baseline, with the later readings that it has `judged`, or a preview's `history`."""

    judged: Annotated[int, _about("Stored readings after it that a first baseline has judged.")]
    history: NotRequired[Annotated[PreviewedHistory | None, _about("Only in a preview.")]]


class Label(StoredRange):
    """What a person has called a range or an alarm: a fault's label, or normal."""

    id: int
    label: Annotated[str | None, _about("Null for a mark.")]
    normal: Annotated[bool, _about("Whether it marks the readings as normal.")]
    rows: int
    alarm: int | None
    warnings: list[str]


class LabelList(TypedDict):
    labels: list[Label]


class Shelved(TypedDict):
    until: Moment
    reason: str | None


class Rescoring(TypedDict):
    """A rescore that is under way, with its progress in readings. A null time is an open end."""

    start: Moment | None
    end: Moment | None
    done: int
    total: int


class MonitorBrief(TypedDict):
    """A monitor in the list of all."""

    name: str
    state: State
    seen: int
    last_time: Moment | None
    version: Annotated[int, _about("Counts changes to the settings, baseline and labels.")]
    severity: Annotated[float | None, _about("That of the last reading.")]
    shelved: Shelved | None
    awaiting_reading: Annotated[bool, _about("Whether `no_data` means that none has come yet.")]


class MonitorList(TypedDict):
    monitors: list[MonitorBrief]


class MonitorState(MonitorBrief):
    """A monitor's settings, and how its process stands."""

    config: dict[str, Any]
    tags: Annotated[list[str], _about("Every tag that has had a value.")]
    last: Verdict | None
    first_time: Annotated[Moment | None, _about("That of the oldest stored reading.")]
    period: Annotated[float | None, _about("The usual seconds between readings.")]
    baseline: Baseline | None
    alarm: Annotated[Alarm | None, _about("The open one.")]
    labels: Annotated[dict[str, int], _about("The rows that carry each label.")]
    stale: Annotated[
        list[Literal["baseline", "labels", "settings", "readings"]],
        _about("What has changed since the stored readings were judged."),
    ]
    rescoring: Rescoring | None
    warnings: list[str]


class Intake(TypedDict):
    """The outcome of sending a monitor readings. Only a preview has the fields from `rows` on."""

    accepted: Annotated[int, _about("Readings stored for new times, the late ones too.")]
    repeated: Annotated[int, _about("Readings that were stored already.")]
    merged: Annotated[int, _about("Readings that gained tags.")]
    late: Annotated[int, _about("Readings older than the newest, which are not scored.")]
    conflicts: Annotated[int, _about("Values that differ from those stored, which stand.")]
    verdicts: Annotated[list[Verdict], _about("In time order. A late reading has none.")]
    alarms: Annotated[list[Alarm], _about("Those that these readings opened, fed or closed.")]
    warnings: list[str]
    rows: NotRequired[
        Annotated[int | None, _about("Only in a preview, as are the rest: those read.")]
    ]
    start: NotRequired[Moment | None]
    end: NotRequired[Moment | None]
    tags: NotRequired[list[str] | None]
    new_tags: NotRequired[list[str] | None]
    roles: NotRequired[
        Annotated[dict[str, str] | None, _about("How each column of a file was read.")]
    ]


class StoredReading(TypedDict):
    """A reading in a monitor's history. One that came late has no state."""

    time: Moment
    values: dict[str, float]
    state: Annotated[State | None, _about("Null for a late reading.")]
    score: float | None
    limit: float | None
    severity: float | None
    fault: str | None
    alarm: int | None


class ReadingPage(TypedDict):
    readings: list[StoredReading]
    next: Annotated[str | None, _about("Send it as `after` for the next page.")]
    thinned: bool


class Deleted(TypedDict):
    deleted: int


class SimilarEpisode(StoredRange):
    """A past label or alarm, and its distance from the one asked about."""

    kind: Literal["label", "alarm"]
    id: int
    label: str | None
    distance: float


class SimilarEpisodes(TypedDict):
    episodes: list[SimilarEpisode]


class Event(TypedDict):
    """A `verdict`, an `alarm`, `shelved`, `rescored`, or a `reset`: events were missed."""

    id: str | None
    event: str
    data: Any
