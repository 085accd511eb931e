"""The answers of the model routes."""

from typing import Annotated, Any, NotRequired

from typing_extensions import TypedDict  # Before Python 3.12, pydantic refuses the standard one.

from nearwise_service.schemas.common import about

Label = str | float | None


class Versioned(TypedDict):
    version: Annotated[int, about("The published metric. Answers with one version compare.")]


class Filtered(TypedDict):
    warnings: NotRequired[Annotated[list[str] | None, about("If `where` looks like a mistake.")]]


class Accuracy(TypedDict):
    """The share right, or of the variance explained, on recent rows before they were learned."""

    learned: float
    euclidean: float
    last_label: Annotated[float, about("What repeating the previous label would score.")]
    rows: int


class LabelScore(TypedDict):
    """How well one label has been predicted on those rows."""

    label: str
    share: Annotated[float, about("That of the rows which have it.")]
    precision: Annotated[float | None, about("Of the rows given it, the share that have it.")]
    recall: Annotated[float, about("Of the rows that have it, the share that were given it.")]
    rows: Annotated[int, about("The tested rows that have it.")]


class ConstraintScore(TypedDict):
    """The share of held-out constraints that are judged rightly. A guess gets 0.5."""

    learned: float
    euclidean: float
    constraints: int


class ComparedAccuracy(Accuracy):
    """Shares of recent rows that were predicted rightly before they were learned."""

    margin: Annotated[float, about("Two standard errors of the gain over `euclidean`.")]
    verdict: Annotated[str, about("`better` or `worse` if the gain is beyond that, or `level`.")]
    rare: Annotated[list[LabelScore], about("For each rare label, the rarest first.")]


class _Counts(Versioned):
    seen: Annotated[int, about("Rows learned from.")]
    stored: Annotated[int, about("Rows in memory, which can be neighbours.")]


class ModelBrief(_Counts):
    """A model in the list of all."""

    name: str
    algorithm: str
    accuracy: Accuracy | None


class ModelList(TypedDict):
    models: list[ModelBrief]


class UndoableUpload(TypedDict):
    """An upload, and what undoing it would do."""

    token: str
    source: str | None
    rows: Annotated[int, about("Those that it had.")]
    added: Annotated[int, about("The stored rows that would go.")]
    replaced: Annotated[int, about("The rows that would get their earlier content back.")]
    pushed_out: Annotated[int, about("The rows that would come back into memory.")]
    created: Annotated[bool, about("Whether the upload made the model.")]


class ModelReport(_Counts):
    """All of a model's state but its name, which a rename can change after an answer is stored."""

    config: dict[str, Any]
    accuracy: ComparedAccuracy | None
    constraint_score: ConstraintScore | None
    features: list[str]
    dropped: Annotated[list[str], about("Features that were taken out, and are ignored in rows.")]
    columns: Annotated[list[str], about("Those of the last file, in its order.")]
    categories: Annotated[dict[str, list[str]], about("The levels of each, up to 1,000.")]
    labels: Annotated[dict[str, int], about("Stored rows for each label.")]
    undo: Annotated[UndoableUpload | None, about("The last write, if it can be undone.")]
    vacant: Annotated[bool, about("Whether the next file or PUT chooses its settings anew.")]
    warnings: list[str]


class ModelState(ModelReport):
    """A model's settings and counts."""

    name: str


class Learned(Versioned):
    """The outcome of teaching a model."""

    warnings: list[str]


class _Written(TypedDict):
    new: Annotated[int, about("Rows with an id that was not stored.")]
    repeated: Annotated[int, about("Rows that were stored already, just as they are.")]
    replaced: Annotated[int, about("Rows with a stored id and other content.")]
    pushed_out: Annotated[int, about("Rows that left a full memory to make room.")]
    skipped: Annotated[int, about("Rows that `skip_stored` or `keep` left out.")]


class Accepted(Learned, _Written):
    """The outcome of sending a model rows."""

    accepted: int
    ids: list[str]
    upload: NotRequired[Annotated[int, about("With `source`: its number among that name's.")]]
    undo: NotRequired[Annotated[str | None, about("With `undoable`: the token for POST /undo.")]]


class Column(TypedDict):
    """A file's column, the role that it would have, and whether the model has that feature."""

    name: str
    role: str
    known: Annotated[bool, about("Whether the model has this feature.")]


class Finding(TypedDict):
    """Something that looks like a mistake."""

    kind: str
    message: str
    fixes: Annotated[list[dict[str, Any]], about("Each is a set of parameters that settles it.")]


class Preview(_Written):
    """What an upload would do."""

    exists: Annotated[bool, about("Whether the model does.")]
    rows: int
    columns: list[Column]
    absent: Annotated[list[str], about("The model's features that the rows lack.")]
    sample: Annotated[list[dict[str, Any]], about("The first rows, as they would be stored.")]
    findings: list[Finding]
    warnings: list[str]


class Changed(Learned):
    """The outcome of changing stored rows."""

    changed: Annotated[int, about("The rows that were not so already.")]
    missing: Annotated[list[str], about("The ids that are not stored. The others went through.")]


class Removed(Versioned, Filtered):
    deleted: int
    ids: list[str]


class StoredObservation(TypedDict):
    """A model's stored row. Missing features are left out."""

    id: str
    features: Annotated[dict[str, float | str], about("Missing values are left out.")]
    label: Label
    meta: Any


class HardObservation(StoredObservation):
    """A stored row, with how much its neighbours dispute its label, and what they suggest."""

    weight: Annotated[float, about("Its chance of being learned from. It grows with its loss.")]
    disagreement: Annotated[float, about("How far its neighbours dispute its label, 0 to 1.")]
    suggest: Annotated[Label, about("The label that they give it.")]


class ObservationPage(Filtered):
    observations: list[StoredObservation]
    next: Annotated[int | None, about("Pass it as `after` for the next page.")]
    total: Annotated[int, about("The rows on all pages.")]


class Hardest(Versioned):
    observations: list[HardObservation]


class Distance(Versioned):
    """The distance between two points, where 1 is typical of two stored rows."""

    distance: Annotated[float, about("1 is typical of two stored rows.")]
    match_probability: NotRequired[Annotated[float | None, about("Once pairs have been taught.")]]
    shares: NotRequired[Annotated[dict[str, float] | None, about("With `explain`; largest first.")]]


class Neighbor(TypedDict):
    """A stored row near a point."""

    id: str
    label: Label
    distance: float
    meta: Any


class Neighbors(Versioned, Filtered):
    """The rows near a point, nearest first."""

    neighbors: list[Neighbor]


class WeightedNeighbor(Neighbor):
    weight: Annotated[float, about("They add up to 1 less the trend's share. Some are negative.")]


class Prediction(Versioned, Filtered):
    """A `label` and `probabilities`; or, for a number target, a `value` and its `spread`."""

    label: NotRequired[Annotated[str | None, about("Null until a labelled row is stored.")]]
    probabilities: NotRequired[dict[str, float] | None]
    value: NotRequired[float | None]
    spread: NotRequired[Annotated[float | None, about("The standard deviation of its error.")]]
    novelty: Annotated[float | None, about("About one ordinary point in 100 passes 0.99.")]
    trend: NotRequired[Annotated[float | None, about("With `explain`: its part in the answer.")]]
    neighbors: NotRequired[Annotated[list[WeightedNeighbor] | None, about("With `explain`.")]]
    doubts: NotRequired[Annotated[list[str] | None, about("With `explain`: why to trust it less.")]]


class PredictedFile(Versioned):
    """A file's rows, each followed by its prediction."""

    columns: list[str]
    rows: list[list[Any]]
    nearest_ids: Annotated[list[str | None], about("The id of each row's `nearest`.")]
    warnings: list[str]


class Embedding(Versioned):
    """A point's vector."""

    vector: list[float]


class PublishedMetric(Versioned):
    """With z = (x - mean) * gain, and 0 for a missing value, a row's vector is z @ projection.

    When `basis` is not null, it is identity * z + z @ projection @ basis.T.
    """

    features: list[str]
    levels: Annotated[list[str | None], about("For a category, the one for which x is 1, not 0.")]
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
    labels: list[Label]
    learned: list[tuple[float, float]]
    euclidean: list[tuple[float, float]]
