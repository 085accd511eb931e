"""The shapes of the model routes' answers, for the OpenAPI document."""

from typing import Any

from pydantic import BaseModel, Field

from nearwise_service.api.models.schemas import ROW
from nearwise_service.api.schemas import example

SCORES = {"learned": 0.94, "euclidean": 0.88, "last_label": 0.14, "rows": 500}
STORED = {"id": "pump-7/0001", "features": ROW, "label": "normal", "meta": None}
WRITTEN = {"new": 1, "repeated": 0, "replaced": 0, "pushed_out": 0, "skipped": 0}
HARD = STORED | {"weight": 2.5, "disagreement": 0.8, "suggest": "leak"}
BRIEF = {"name": "pumps", "seen": 2310, "stored": 2310, "version": 97, "accuracy": SCORES}


class Versioned(BaseModel):
    model_config = example({"version": 97})

    version: int = Field(description="The published metric. Answers with one version compare.")


class Filtered(BaseModel):
    warnings: list[str] | None = Field(None, description="If `where` looks like a mistake.")


class Accuracy(BaseModel):
    """The share right, or of the variance explained, on recent rows before they were learned."""

    learned: float
    euclidean: float
    last_label: float = Field(description="What repeating the previous label would score.")
    rows: int


class ComparedAccuracy(Accuracy):
    margin: float = Field(description="Two standard errors of the gain over `euclidean`.")
    verdict: str = Field(description="`better` or `worse` if the gain is beyond that, or `level`.")


class _Counts(Versioned):
    name: str
    seen: int = Field(description="Rows learned from.")
    stored: int = Field(description="Rows in memory, which can be neighbours.")


class ModelBrief(_Counts):
    model_config = example(BRIEF | {"algorithm": "ldml"})

    algorithm: str
    accuracy: Accuracy | None


class ModelList(BaseModel):
    models: list[ModelBrief]


class UndoableUpload(BaseModel):
    token: str
    source: str | None
    rows: int


class ModelState(_Counts):
    model_config = example(
        BRIEF
        | {"config": {"algorithm": "ldml", "memory": 8192}, "features": list(ROW)}
        | {"labels": {"normal": 2100, "leak": 210}, "undo": None, "warnings": []}
        | {"categories": {}, "accuracy": SCORES | {"margin": 0.02, "verdict": "better"}}
    )

    config: dict[str, Any]
    accuracy: ComparedAccuracy | None
    features: list[str]
    categories: dict[str, list[str]] = Field(description="The levels of each.")
    labels: dict[str, int] = Field(description="Stored rows for each label.")
    undo: UndoableUpload | None = Field(description="The last write, if it can be undone.")
    warnings: list[str]


class Learned(Versioned):
    model_config = example({"version": 97, "warnings": []})

    warnings: list[str]


class _Written(BaseModel):
    new: int = Field(description="Rows with an id that was not stored.")
    repeated: int = Field(description="Rows that were stored already, just as they are.")
    replaced: int = Field(description="Rows with a stored id and other content.")
    pushed_out: int = Field(description="Rows that left a full memory to make room.")
    skipped: int = Field(description="Rows that `skip_stored` left out.")


class Accepted(Learned, _Written):
    model_config = example(
        WRITTEN | {"accepted": 1, "ids": ["pump-7/0001"], "version": 97, "warnings": []}
    )

    accepted: int
    ids: list[str]
    undo: str | None = Field(None, description="With `undoable`: the token for POST /undo.")


class Column(BaseModel):
    name: str
    role: str
    known: bool = Field(description="Whether the model has this feature.")


class Finding(BaseModel):
    """Something that looks like a mistake."""

    kind: str
    message: str
    fixes: list[dict[str, Any]] = Field(description="Each is a set of parameters that settles it.")


class Preview(_Written):
    """What an upload would do."""

    model_config = example(
        WRITTEN
        | {"exists": True, "rows": 1, "absent": [], "sample": [STORED], "findings": []}
        | {"columns": [{"name": "flow", "role": "feature", "known": True}], "warnings": []}
    )

    exists: bool = Field(description="Whether the model does.")
    rows: int
    columns: list[Column]
    absent: list[str] = Field(description="The model's features that the rows lack.")
    sample: list[dict[str, Any]] = Field(description="The first rows, as they would be stored.")
    findings: list[Finding]
    warnings: list[str]


class Changed(Versioned):
    model_config = example({"changed": 1, "version": 97})

    changed: int = Field(description="The rows that were not so already.")


class Removed(Versioned, Filtered):
    model_config = example({"deleted": 1, "ids": ["pump-7/0001"], "version": 97})

    deleted: int
    ids: list[str]


class StoredObservation(BaseModel):
    model_config = example(STORED)

    id: str
    features: dict[str, float | str] = Field(description="Missing values are left out.")
    label: str | float | None
    meta: Any


class HardObservation(StoredObservation):
    model_config = example(HARD)

    weight: float = Field(description="Its chance of being learned from. It grows with its loss.")
    disagreement: float = Field(description="How far its neighbours dispute its label, 0 to 1.")
    suggest: str | float | None = Field(description="The label that they give it.")


class ObservationPage(Filtered):
    observations: list[StoredObservation]
    next: int | None = Field(description="Pass it as `after` for the next page.")
    total: int = Field(description="The rows on all pages.")


class Hardest(Versioned):
    model_config = example({"observations": [HARD], "version": 97})

    observations: list[HardObservation]


class Distance(Versioned):
    model_config = example(
        {"distance": 0.42, "shares": {"flow": 0.9, "pressure": 0.1}, "version": 97}
    )

    distance: float = Field(description="1 is typical of two stored rows.")
    shares: dict[str, float] | None = Field(None, description="With `explain`; largest first.")


class Neighbor(BaseModel):
    id: str
    label: str | float | None
    distance: float
    meta: Any


class Neighbors(Versioned, Filtered):
    model_config = example(
        {"neighbors": [{"id": "7", "label": "leak", "distance": 0.1, "meta": None}], "version": 97}
    )

    neighbors: list[Neighbor]


class WeightedNeighbor(Neighbor):
    weight: float = Field(description="They add up to 1. In the local fit, some are negative.")


class Prediction(Versioned, Filtered):
    """A `label` and `probabilities`; or, for a number target, a `value` and its `spread`."""

    model_config = example(
        {"label": "leak", "probabilities": {"leak": 0.8, "normal": 0.2}, "version": 97}
    )

    label: str | None = Field(None, description="Null until a labelled row is stored.")
    probabilities: dict[str, float] | None = None
    value: float | None = None
    spread: float | None = Field(None, description="The standard deviation of its error.")
    neighbors: list[WeightedNeighbor] | None = Field(None, description="With `explain`.")


class PredictedFile(Versioned):
    model_config = example(
        {"columns": ["line", "flow", "prediction", "probability", "nearest", "distance"]}
        | {"rows": [[2, 0.4, "leak", 0.8, "7", 0.1]], "warnings": [], "version": 97}
    )

    columns: list[str]
    rows: list[list[Any]]
    warnings: list[str]


class Embedding(Versioned):
    model_config = example({"vector": [0.31, -0.08], "version": 97})

    vector: list[float]


class PublishedMetric(Versioned):
    """With z = (x - mean) * gain, and 0 for a missing value, a row's vector is z @ projection.

    When `basis` is not null, it is identity * z + z @ projection @ basis.T.
    """

    model_config = example(
        {"features": list(ROW), "mean": [4.0, 1.1], "gain": [0.9, 12.5], "version": 97}
        | {"projection": [[0.6, 0.1], [0.1, 0.3]], "basis": None, "identity": 0.0}
        | {"levels": [None, None]}
    )

    features: list[str]
    levels: list[str | None] = Field(description="For a category, the one for which x is 1, not 0.")
    mean: list[float]
    gain: list[float]
    projection: list[list[float]]
    basis: list[list[float]] | None
    identity: float


class AccuracyAt(Accuracy):
    seen: int


class AccuracyHistory(BaseModel):
    model_config = example({"history": [SCORES | {"seen": 2048}]})

    history: list[AccuracyAt]


class Importance(Versioned):
    model_config = example({"importance": {"flow": 0.7, "pressure": 0.3}, "version": 97})

    importance: dict[str, float]


class Map(Versioned):
    model_config = example(
        {"ids": ["7"], "labels": ["leak"], "learned": [[0.3, -0.1]], "euclidean": [[1.2, 0.4]]}
        | {"version": 97}
    )

    ids: list[str]
    labels: list[str | float | None]
    learned: list[tuple[float, float]]
    euclidean: list[tuple[float, float]]
