"""The service's answers, as typed dicts. `/docs` on a running service explains every field.

Times are ISO 8601 text, in UTC. A `version` numbers the published metric of a model.
"""

from typing import Any, NotRequired, TypedDict


class ComparedAccuracy(TypedDict):
    """Shares of recent rows that were predicted rightly before they were learned."""

    learned: float
    euclidean: float
    last_label: float
    rows: int
    margin: float
    verdict: str


class _ModelCounts(TypedDict):
    name: str
    seen: int
    stored: int
    version: int
    accuracy: ComparedAccuracy | None


class ModelBrief(_ModelCounts):
    """A model in the list of all."""

    algorithm: str


class ModelState(_ModelCounts):
    """A model's settings and counts."""

    config: dict[str, Any]
    features: list[str]
    categories: dict[str, list[str]]
    labels: dict[str, int]
    undo: dict[str, Any] | None
    warnings: list[str]


class Learned(TypedDict):
    """The outcome of teaching a model."""

    version: int
    warnings: list[str]


class Changed(TypedDict):
    """The outcome of changing stored rows."""

    changed: int
    version: int


class _RowCounts(TypedDict):
    new: int
    repeated: int
    replaced: int
    skipped: int
    pushed_out: int


class Accepted(Learned, _RowCounts):
    """The outcome of sending a model rows."""

    accepted: int
    ids: list[str]
    undo: NotRequired[str]


class Column(TypedDict):
    """A file's column, the role that it would have, and whether the model has that feature."""

    name: str
    role: str
    known: bool


class Finding(TypedDict):
    """A trap in a file. Each of its `fixes` is a set of options that settles it."""

    kind: str
    message: str
    fixes: list[dict[str, Any]]


class Preview(_RowCounts):
    """What an upload would do."""

    exists: bool
    rows: int
    columns: list[Column]
    absent: list[str]
    sample: list[dict[str, Any]]
    findings: list[Finding]
    warnings: list[str]


class StoredObservation(TypedDict):
    """A model's stored row. Missing features are left out."""

    id: str
    features: dict[str, Any]
    label: Any
    meta: Any


class HardObservation(StoredObservation):
    """A stored row, with how much its neighbours dispute its label, and what they suggest."""

    disagreement: float
    suggest: Any
    weight: float


class Neighbor(TypedDict):
    """A stored row near a point."""

    id: str
    label: Any
    distance: float
    meta: Any


class Neighbors(TypedDict):
    """The rows near a point, nearest first."""

    neighbors: list[Neighbor]
    version: int
    warnings: NotRequired[list[str]]


class Prediction(TypedDict):
    """A point's `label` and `probabilities`, or for a number its `value` and `spread`."""

    label: NotRequired[str | None]
    probabilities: NotRequired[dict[str, float]]
    value: NotRequired[float | None]
    spread: NotRequired[float | None]
    neighbors: NotRequired[list[dict[str, Any]]]
    version: int
    warnings: NotRequired[list[str]]


class PredictedFile(Learned):
    """A file's rows, each followed by its prediction."""

    columns: list[str]
    rows: list[list[Any]]


class Distance(TypedDict):
    """The distance between two points, where 1 is typical of two stored rows."""

    distance: float
    shares: NotRequired[dict[str, float] | None]
    version: int


class Embedding(TypedDict):
    """A point's vector."""

    vector: list[float]
    version: int


class PublishedMetric(TypedDict):
    """With `z = (x - mean) * gain`, and 0 for a missing value, a vector is `z @ projection`.

    If `basis` is not None, it is `identity * z + z @ projection @ basis.T`.
    """

    features: list[str]
    levels: list[str | None]
    mean: list[float]
    gain: list[float]
    projection: list[list[float]]
    basis: list[list[float]] | None
    identity: float
    version: int


class Band(TypedDict):
    """A tag's usual value and range."""

    value: float
    low: float
    high: float


class Candidate(TypedDict):
    """A label that may be the fault's."""

    label: str
    share: float


class Contribution(TypedDict):
    """One tag's part in a score."""

    tag: str
    value: float
    expected: float
    share: float
    time: str | None
    usual: Band | None


class _Scored(TypedDict):
    time: str
    score: float | None
    limit: float | None
    severity: float | None
    fault: str | None
    alarm: int | None


class Verdict(_Scored):
    """What a monitor makes of one reading."""

    state: str
    tags: list[Contribution]
    missing: list[str]
    frozen: list[str]
    candidates: list[Candidate]
    shelved: bool


class StoredReading(_Scored):
    """A reading in a monitor's history. One that came late has no state."""

    values: dict[str, float]
    state: str | None


class Alarm(TypedDict):
    """A stretch of abnormal operation. `end` is None while it is open."""

    id: int
    start: str
    end: str | None
    peak: float
    peak_time: str
    limit: float
    fault: str
    tags: list[Contribution]
    acknowledged: bool
    label: str | None
    label_id: int | None
    normal: bool
    severity: float | None
    candidates: list[Candidate]
    reason: str | None
    follows: int | None
    superseded: bool
    shelved: bool


class Intake(TypedDict):
    """The outcome of sending a monitor readings. Only a preview has the fields from `rows` on."""

    accepted: int
    repeated: int
    merged: int
    late: int
    conflicts: int
    verdicts: list[Verdict]
    alarms: list[Alarm]
    warnings: list[str]
    rows: NotRequired[int]
    start: NotRequired[str | None]
    end: NotRequired[str | None]
    tags: NotRequired[list[str]]
    new_tags: NotRequired[list[str]]
    roles: NotRequired[dict[str, str] | None]


class StoredRange(TypedDict):
    """A range of time that includes both its ends."""

    start: str
    end: str


class Baseline(TypedDict):
    """What a monitor takes for normal."""

    id: int
    ranges: list[StoredRange]
    readings: int
    bands: dict[str, Band]
    sensitivity: dict[str, float | None]
    modes: list[dict[str, Any]]
    excursions: list[dict[str, Any]]
    limit: float
    rows: int
    lags: int
    tags: list[str]
    drifting: list[str]
    constant: list[str]
    ignored: list[str]
    warnings: list[str]


class FittedBaseline(Baseline):
    """A new baseline, with the later readings that it has `judged`, or a preview's `history`."""

    judged: int
    history: NotRequired[dict[str, Any]]


class BaselineBrief(TypedDict):
    """A baseline that has been set."""

    id: int
    time: str | None
    ranges: list[StoredRange]
    readings: int
    rows: int
    limit: float
    current: bool


class AlarmReport(TypedDict):
    """A monitor's alarm load. `chattering` and `stale` hold alarms' ids."""

    start: str | None
    end: str | None
    alarms: int
    unacknowledged: int
    time_in_alarm: float | None
    alarms_per_day: float | None
    chattering: list[int]
    stale: list[int]
    tags: list[dict[str, Any]]


class Label(StoredRange):
    """What a person has called a range or an alarm: a fault's label, or normal."""

    id: int
    label: str | None
    normal: bool
    warnings: list[str]
    rows: int
    alarm: int | None


class SimilarEpisode(StoredRange):
    """A past label or alarm, and its distance from the one asked about."""

    kind: str
    id: int
    label: str | None
    distance: float


class MonitorBrief(TypedDict):
    """A monitor in the list of all."""

    name: str
    state: str
    seen: int
    last_time: str | None
    awaiting_reading: bool
    severity: float | None
    shelved: dict[str, Any] | None
    version: int


class MonitorState(MonitorBrief):
    """A monitor's settings, and how its process stands."""

    config: dict[str, Any]
    tags: list[str]
    last: Verdict | None
    first_time: str | None
    period: float | None
    stale: list[str]
    rescoring: dict[str, Any] | None
    baseline: Baseline | None
    alarm: Alarm | None
    labels: dict[str, int]
    warnings: list[str]


class Event(TypedDict):
    """A `verdict`, an `alarm`, `shelved`, `rescored`, or a `reset`: events were missed."""

    id: str | None
    event: str
    data: Any
