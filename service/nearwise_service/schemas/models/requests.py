"""The bodies that the model routes take."""

from collections.abc import Callable
from math import hypot
from operator import countOf
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    WithJsonSchema,
    WrapValidator,
    create_model,
    model_validator,
)

from nearwise.data.bounds import LARGEST
from nearwise.data.parameters import LEARNER, MUTABLE, Choice, Names
from nearwise_service.schemas.common import (
    FIRST_ERROR,
    Number,
    Strict,
    Text,
    Vector,
    about,
    check_columns,
    check_widths,
    example,
)

SHAPES = {dict: "<object>", list: "<array>", str: "<id>", int: "<id>", float: "<id>"}


def _by_shape(expected: str) -> Discriminator:
    return Discriminator(
        lambda point: SHAPES.get(type(point)),
        custom_error_type="point",
        custom_error_message=expected,
    )


def _or_text(values: Any, check: Callable[[Any], Any]) -> Any:
    """Check the numbers, and let text pass: only the model knows which features are categories."""
    try:
        return check(values)
    except ValidationError:
        if type(values) not in (dict, list):
            raise
    cells = values.items() if type(values) is dict else enumerate(values)
    texts = {place: cell for place, cell in cells if type(cell) is str}
    numbers = values.copy()
    for place in texts:
        numbers[place] = None
    checked = check(numbers)
    for place, text in texts.items():
        checked[place] = text
    return checked


def _unless_floats(point: Any, check: Callable[[Any], Any]) -> Any:
    """Pass the usual point, of named floats in range, in half the time of checking each."""
    if type(point) is dict:
        values = point.values()
        if 0 < len(point) == countOf(map(type, values), float) and hypot(*values) <= LARGEST:
            return point
    return check(point)


_Value = Number | str | None
_Cells = Annotated[Vector, WrapValidator(_or_text, list[_Value])]
_Named = Annotated[
    dict[str, Number | None],
    Field(min_length=1),
    FIRST_ERROR,
    WrapValidator(_or_text, dict[str, _Value]),
    Tag("<object>"),
]
_Unnamed = Annotated[
    Vector, Field(min_length=1), WrapValidator(_or_text, list[_Value]), Tag("<array>")
]

Features = Annotated[
    _Named | _Unnamed,
    _by_shape("this should be an object of names and numbers, or an array"),
    WrapValidator(_unless_floats),
]
Point = Annotated[
    _Named | _Unnamed | Annotated[Text, Tag("<id>")],
    _by_shape("this should be an object of names and numbers, an array, or a stored id"),
    WrapValidator(_unless_floats),
    Field(description='Features by name; an array, for features "0", "1", ...; or a stored id.'),
]
Label = Annotated[
    Text,
    BeforeValidator(lambda label: str(label).lower() if type(label) is bool else label),
    WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "number"}, {"type": "boolean"}]}),
]
Ids = Annotated[list[Text], FIRST_ERROR] | None
Labels = Annotated[
    Annotated[list[Label | None], FIRST_ERROR] | None,
    Field(description="Only the rows with one of these labels. Null stands for none."),
]
Where = Annotated[
    dict[str, Any] | None,
    Field(description="For keys of meta: a value, or any of in, not, lt, lte, gt and gte."),
]
Algorithm: Any = Literal["ldml", "itml", "lego"]
ROW = {"flow": 4.2, "pressure": 1.08}
MEANINGS = {
    "rank": "How many directions are learned.",
    "memory": "Labelled rows to store. `auto` is 100,000, or as many as fit in 256 MB.",
    "eviction": "Whether a full memory thins a common label's past, or balances the labels.",
    "pairs": "Whether pairs are learned together, by their scatter, or by one step each.",
    "waiting": "Rows without a label to store besides. `auto` follows `memory`.",
    "selection": "How an anchor's partners are picked.",
    "weight_rate": "How fast a row's loss raises its chance to be an anchor.",
    "triplets": "Triplets for each new row.",
    "step": "The size of an update; 0 learns nothing.",
    "margin": "As a share of the near distance.",
    "absolute_margin": "In squared distance.",
    "scale": "Standardise each feature as rows arrive.",
    "residual_weight": "The weight of what lies outside the learned directions.",
    "target": "Whether each label names a class, or is a number to predict.",
    "categorical": "The features that hold text; `auto` takes each whose first value is text.",
    "vote": "Predict by the local fit, or by a vote of the five nearest.",
    "drift": "Let the local fit keep to recent rows when they predict better.",
    "robust": "Take smaller steps on rows that look mislabelled.",
    "basis": "What the learned directions of wide rows follow.",
    "anchors": "Which rows anchor the triplets.",
    "weight_loss": "Whether a row is charged its loss from before an update, or after.",
    "frozen": "Hold the published metric still.",
}


def _parameters(*, mutable: bool) -> dict[str, Any]:
    """Fields for the learner's parameters. The library checks them, so these only describe them."""
    fields = {}
    for name, rule in LEARNER.items():
        if isinstance(rule, Choice):
            schema: Any = {"type": "boolean"} if True in rule.values else {"enum": [*rule.values]}
        elif isinstance(rule, Names):
            names = {"type": "array", "items": {"type": "string"}}
            schema = {"anyOf": [names, {"enum": ["auto"]}, {"type": "null"}]}
        else:
            kind = "integer" if rule.whole else "number"
            schema = {"type": kind, "minimum": rule.low, "maximum": rule.high}
            schema = {"anyOf": [schema, {"enum": [*rule.also]}]} if rule.also else schema
        if (name in MUTABLE) == mutable:
            field = Field(None, description=MEANINGS.get(name))
            fields[name] = Annotated[Any, WithJsonSchema(schema)], field
    return fields


class _Settings(Strict):
    @model_validator(mode="before")
    @classmethod
    def _tell_fixed_from_misspelt(cls, data: Any) -> Any:
        for name in ("algorithm", *LEARNER) if type(data) is dict else ():
            if name in data and name not in cls.model_fields:
                raise ValueError(
                    f"`{name}` cannot change. These can: {', '.join(cls.model_fields)}"
                )
        return data


ModelChanges: Any = create_model(
    "ModelChanges",
    __doc__="The settings that can change while a model runs.",
    __base__=_Settings,
    __config__=example({"frozen": True}),
    **_parameters(mutable=True),
)
ModelSettings: Any = create_model(
    "ModelSettings",
    __doc__="A learner and its parameters. Each that is left out takes the library's default.",
    __base__=ModelChanges,
    __config__=example({"algorithm": "ldml", "memory": 8192}),
    algorithm=(Algorithm, "ldml"),
    **_parameters(mutable=False),
)


PUBLISH = "Show queries at once all that has been learned. For slow streams."
PREVIEW = "Store nothing, and say what the request would do."


class UploadOptions(BaseModel, frozen=True):
    """What to do with rows once they are read: the query parameters of an upload."""

    publish: Annotated[bool, about(PUBLISH)] = False
    preview: Annotated[bool, about(PREVIEW)] = False
    source: Annotated[str, about("The file's name, for each row's meta, as `_file`.")] = ""
    upload: Annotated[
        int, Field(ge=0, lt=2**31), about("For a file's later parts: the first answer's `upload`.")
    ] = 0
    undoable: Annotated[bool, about("Keep the model as it was, for POST /undo.")] = False
    shuffle: Annotated[bool, about("Learn the rows in a random order.")] = False
    id_prefix: Annotated[str, about("Put this before each id.")] = ""
    skip_stored: Annotated[bool, about("Skip a row whose id or values are stored.")] = False
    ignore_case: Annotated[bool, about("Match columns to features in any case.")] = False
    new_features: Annotated[bool, about("Take columns that differ from the model's.")] = False


NO_OPTIONS = UploadOptions()


class Observation(Strict):
    """One row. Without a label it can be found as a neighbour, and labelled later."""

    model_config = example({"features": ROW, "label": "normal", "id": "pump-7/0001"})

    features: Features
    label: Label | None = None
    id: Text | None = None
    meta: Any = Field(None, description="Any JSON value, given back with the row.")


class ObservationTable(Strict):
    """Many rows with the same features: the fastest form of JSON."""

    model_config = example(
        {"columns": list(ROW), "rows": [[4.2, 1.08], [0.3, None]], "labels": ["normal", "leak"]}
    )

    columns: Annotated[list[Text], Field(min_length=1), FIRST_ERROR]
    rows: Annotated[list[_Cells], FIRST_ERROR]
    labels: Annotated[list[Label | None], FIRST_ERROR] | None = None
    ids: Annotated[list[Text | None], FIRST_ERROR] | None = None
    meta: list[Any] | None = None
    lines: Annotated[list[Annotated[int, Field(ge=0, lt=2**63)]], FIRST_ERROR] | None = Field(
        None, description="With `source`: each row's line in its file."
    )
    keep: Annotated[list[bool], FIRST_ERROR] | None = Field(
        None, description="For each row, whether to skip it if its id is stored."
    )

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        check_columns(self.columns)
        check_widths(self.rows, len(self.columns))
        for name, items in {"lines": self.lines, "keep": self.keep}.items():
            if items is not None and len(items) != len(self.rows):
                raise ValueError(f"`{name}` must have an item for each of {len(self.rows)} rows")
        return self


class RowChange(Strict):
    """A late or corrected label, other meta, or both. Null takes either away."""

    model_config = example({"label": "leak"})

    label: Label | None = None
    meta: Any = Field(None, description="Replaces the row's meta, and teaches nothing.")

    @model_validator(mode="after")
    def _check_given(self) -> Self:
        if not self.model_fields_set & {"label", "meta"}:
            raise ValueError("give `label`, `meta` or both")
        return self


class NamedRowChange(RowChange):
    model_config = example({"id": "pump-7/0001", "label": "leak"})

    id: Text


class Selection(Strict):
    """The rows that pass all the filters that are given."""

    model_config = example({"where": {"site": "north"}})

    ids: Ids = None
    labels: Labels = None
    where: Where = None

    @model_validator(mode="after")
    def _check_given(self) -> Self:
        if self.ids is None and self.labels is None and not self.where:
            raise ValueError("give `ids`, `labels` or `where`. To delete all, DELETE the model")
        return self


class FeatureNames(Strict):
    model_config = example({"features": ["pressure"]})

    features: Annotated[list[Text], Field(min_length=1), FIRST_ERROR]


class Undo(Strict):
    model_config = example({"undo": "9f2c41d07be35a68"})

    undo: str = Field(description="The token in the answer to the upload.")


class Constraint(Strict):
    """What is known about some points, without labels.

    `similar` and `dissimilar` take two. A `triplet` is an anchor, a near point and a far one. In
    a `quadruplet`, the first two are nearer each other than the last two.
    """

    model_config = example({"kind": "similar", "points": [ROW, "pump-7/0001"]})

    kind: Literal["similar", "dissimilar", "triplet", "quadruplet"]
    points: Annotated[list[Point], Field(min_length=2, max_length=4), FIRST_ERROR]

    @model_validator(mode="after")
    def _check_count(self) -> Self:
        needed = {"triplet": 3, "quadruplet": 4}.get(self.kind, 2)
        if len(self.points) != needed:
            raise ValueError(f"{self.kind!r} takes {needed} points, not {len(self.points)}")
        return self


class DistanceQuery(Strict):
    model_config = example({"a": ROW, "b": "pump-7/0001", "explain": True})

    a: Point
    b: Point
    explain: bool = Field(False, description="Give each feature's share of the distance too.")
    prior: float | None = Field(
        None, gt=0, lt=1, description="The share of matches among the pairs that you ask about."
    )


class PointQuery(Strict):
    model_config = example({"point": ROW})

    point: Point


class _FilteredQuery(PointQuery):
    where: Where = None
    exclude: Ids = Field(None, description="The ids of rows to leave out.")


class PredictQuery(_FilteredQuery):
    k: int | None = Field(None, ge=1, description="Have this many vote, in place of the local fit.")
    explain: bool = Field(False, description="Give the rows behind the answer too.")


class NeighborsQuery(_FilteredQuery):
    model_config = example({"point": ROW, "k": 3, "where": {"site": "north"}})

    k: int = Field(5, ge=1)
    labels: Labels = None
    radius: float | None = Field(None, ge=0, description="The greatest distance.")
