"""The service's answers, as typed dicts. `/docs` on a running service explains every field.

Times are ISO 8601 text, in UTC. A `version` numbers the published metric of a model.
"""

from typing import Any, NotRequired, TypedDict


class Accuracy(TypedDict):
    """Shares of recent rows that were predicted rightly before they were learned."""

    learned: float
    euclidean: float
    last_label: float
    rows: int


class _ModelCounts(TypedDict):
    name: str
    seen: int
    stored: int
    version: int
    accuracy: Accuracy | None


class ModelBrief(_ModelCounts):
    """A model in the list of all."""

    algorithm: str


class ModelState(_ModelCounts):
    """A model's settings and counts."""

    config: dict[str, Any]
    features: list[str]
    labels: dict[str, int]
    warnings: list[str]


class Learned(TypedDict):
    """The outcome of teaching a model."""

    version: int
    warnings: list[str]


class Accepted(Learned):
    """The outcome of sending a model rows."""

    accepted: int
    ids: list[str]


class StoredObservation(TypedDict):
    """A model's stored row. Missing features are left out."""

    id: str
    features: dict[str, Any]
    label: Any
    meta: Any


class HardObservation(StoredObservation):
    """A stored row, with a weight that grows with its loss."""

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


class Prediction(TypedDict):
    """A point's likeliest label."""

    label: str | None
    probabilities: dict[str, float]
    version: int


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
    mean: list[float]
    gain: list[float]
    projection: list[list[float]]
    basis: list[list[float]] | None
    identity: float
    version: int


class Contribution(TypedDict):
    """One tag's part in a score."""

    tag: str
    value: float
    expected: float
    share: float


class _Scored(TypedDict):
    time: str
    score: float | None
    limit: float | None
    fault: str | None
    alarm: int | None


class Verdict(_Scored):
    """What a monitor makes of one reading."""

    state: str
    tags: list[Contribution]
    missing: list[str]
    frozen: list[str]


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


class Intake(TypedDict):
    """The outcome of sending a monitor readings."""

    accepted: int
    repeated: int
    merged: int
    late: int
    conflicts: int
    verdicts: list[Verdict]
    alarms: list[Alarm]
    warnings: list[str]


class StoredRange(TypedDict):
    """A range of time that includes both its ends."""

    start: str
    end: str


class Baseline(TypedDict):
    """What a monitor takes for normal."""

    ranges: list[StoredRange]
    limit: float
    rows: int
    lags: int
    tags: list[str]
    drifting: list[str]
    constant: list[str]
    ignored: list[str]
    warnings: list[str]


class FittedBaseline(Baseline):
    """A new baseline, with the number of later stored readings that it has judged."""

    judged: int


class Label(StoredRange):
    """What a person has called a range or an alarm."""

    id: int
    label: str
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
    version: int


class MonitorState(MonitorBrief):
    """A monitor's settings, and how its process stands."""

    config: dict[str, Any]
    tags: list[str]
    last: Verdict | None
    first_time: str | None
    period: float | None
    baseline: Baseline | None
    alarm: Alarm | None
    labels: dict[str, int]
    warnings: list[str]


class Event(TypedDict):
    """A `verdict`, an `alarm`, or a `reset`, which says that events were missed."""

    id: str | None
    event: str
    data: Any
