"""The types that the requests and answers of all routes are made of."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence, Sized
from functools import cache
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    WithJsonSchema,
)

from nearwise.data.bounds import LARGEST
from nearwise.data.keys import as_text


def _as_text(value: Any) -> Any:
    if type(value) is str:
        return value
    if type(value) is float and abs(value) >= 2**53:
        raise ValueError("this number is too large to be kept exactly. Send it as text")
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return as_text(value)
    raise ValueError("this should be text or a number")


NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")
NAME_RULE = "Up to 128 letters, digits, dots, dashes and underscores, from a letter or a digit."
EXAMPLES = "x-examples"
# Without this, a million bad values would make a million errors.
FIRST_ERROR = Field(fail_fast=True)

Number = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=-LARGEST, le=LARGEST)]
"""A measured value. A plain `float` would let `true`, "1" and NaN through."""

Text = Annotated[
    str,
    Field(min_length=1),
    BeforeValidator(_as_text),
    WithJsonSchema({"anyOf": [{"type": "string", "minLength": 1}, {"type": "number"}]}),
]
"""A label, an id or a column's name. `1` and "1" are the same."""

Moment = Annotated[str, Field(json_schema_extra={"format": "date-time"})]
"""A time in an answer: ISO 8601 text, in UTC."""

Vector = Annotated[list[Number | None], FIRST_ERROR]


class Strict(BaseModel):
    """A request's body: nothing is coerced, and a misspelt field is an error."""

    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


def check_columns(columns: Sequence[str]) -> None:
    """Refuse a table that names a column twice."""
    if len(set(columns)) < len(columns):
        twice, _ = Counter(columns).most_common(1)[0]
        raise ValueError(f"the column {twice!r:.300} is named twice. Rename or drop one")


def check_widths(rows: Sequence[Sized], columns: int) -> None:
    """Refuse a table whose rows do not all have a value for each column."""
    for place, row in enumerate(rows):
        if len(row) != columns:
            raise ValueError(
                f"row {place} has {len(row)} values for {columns} columns. "
                "Send null for a missing one"
            )


def about(text: str) -> Any:
    """What a field means, as in `Annotated[int, about("Rows in memory.")]`."""
    return Field(description=text)


def example(*examples: Any) -> ConfigDict:
    """The `model_config` that shows examples in the OpenAPI document.

    They travel as text, because FastAPI drops every null from the document.
    """
    return ConfigDict(json_schema_extra={EXAMPLES: json.dumps(examples)})


@cache
def one_or_many(schema: type[Strict]) -> Callable[[Any], Any]:
    """A validator for a body that is one `schema` or an array of them."""
    array: Any = Annotated[list[schema], FIRST_ERROR]  # type: ignore[valid-type]
    many = TypeAdapter(array)
    validate_one = schema.__pydantic_validator__.validate_python
    return lambda data: many.validate_python(data) if type(data) is list else validate_one(data)


class NewName(Strict):
    """The name that a model or a monitor is to have. The old one becomes free."""

    model_config = example({"name": "pumps-east"})

    name: Annotated[str, Field(pattern=f"^{NAME.pattern}$", description=NAME_RULE)]


class Problem(BaseModel):
    """Why a request failed. `detail` names the cause and the remedy."""

    model_config = example(
        {
            "type": "about:blank",
            "title": "Not Found",
            "status": 404,
            "detail": "There is no model 'demo'. GET /v1/models lists those that exist.",
        }
    )

    type: str
    title: str
    status: int
    detail: str
