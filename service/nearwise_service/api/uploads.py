"""Rows as the body of a request: JSON, or a file with its options in the query."""

from collections.abc import Callable, Mapping
from io import BytesIO
from typing import Any, TypeVar

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, TypeAdapter, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from nearwise_service.api.http import header, parse, runtime_of
from nearwise_service.file_options import OPTIONS, REPEATABLE
from nearwise_service.formats import FileLimits, FormatError, Reader, ReadOptions, Table, open_table
from nearwise_service.runtime.limits import check_shape
from nearwise_service.schemas.common import Strict, one_or_many
from nearwise_service.settings import Limits

T = TypeVar("T")
One = TypeVar("One", bound=Strict)
Many = TypeVar("Many", bound=Strict)
Options = TypeVar("Options", bound=BaseModel)

MEDIA_TYPES = (
    "text/csv",
    "text/tab-separated-values",
    "application/x-ndjson",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "application/vnd.apache.parquet",
    "application/vnd.apache.arrow.file",
    "application/vnd.apache.arrow.stream",
    "application/gzip",
    "application/octet-stream",
)
NOT_FILES = {"", "application/json", "application/x-www-form-urlencoded"}

_OPTIONS = TypeAdapter(ReadOptions)

FILE_CONTENT = {kind: {"schema": {"type": "string", "format": "binary"}} for kind in MEDIA_TYPES}
FILE_PARAMETERS = [
    {
        "name": name,
        "in": "query",
        "description": f"For files. {OPTIONS[name][1]}",
        "schema": schema["anyOf"][0],
    }
    for name, schema in _OPTIONS.json_schema()["properties"].items()
]


def query_parameters(options: type[BaseModel]) -> list[dict[str, Any]]:
    """How the OpenAPI document lists the options that a route reads with `from_query`."""
    return [
        {"name": name, "in": "query", "description": schema["description"], "schema": schema}
        for name, schema in options.model_json_schema()["properties"].items()
    ]


def from_query(options: type[Options], query: Mapping[str, str]) -> Options:
    try:
        return options.model_validate(dict(query))
    except ValidationError as error:
        first = error.errors()[0]
        raise RequestValidationError([first | {"loc": ("query", *first["loc"])}]) from None


def read_json(body: bytes, limits: Limits, one: type[One], table: type[Many]) -> Many | list[One]:
    """A body that is a `table`, or `one` row or an array of them."""

    def validate(data: Any) -> Any:
        tabular = type(data) is dict and ("rows" in data or "columns" in data)
        rows = data.get("rows") if tabular else data
        if type(rows) is list:
            check_shape(len(rows), 0, limits)
        return table.model_validate(data) if tabular else one_or_many(one)(data)

    sent = parse(body, validate)
    return sent if type(sent) in (table, list) else [sent]


def _media_type(request: Request) -> str:
    return header(request, b"content-type").partition(";")[0].strip().lower()


def is_file(request: Request) -> bool:
    """Any type but JSON's counts, since systems disagree on the types of CSV and the rest."""
    kind = _media_type(request)
    return kind not in NOT_FILES and not kind.endswith("+json")


async def read_upload(request: Request, body: bytes, *, timed: bool, **known: Any) -> Table:
    """The body as a table."""
    return await open_upload(request, body, Reader.read, timed=timed, **known)


async def open_upload(
    request: Request, body: bytes, read: Callable[[Reader], T], *, timed: bool, **known: Any
) -> T:
    """Read the body in a worker thread. The limit on bodies bounds it once decompressed too.

    `known` is what the model is already known to have, as `open_table` takes it.
    """
    options, limits = reading(request)

    def work() -> T:
        stream = BytesIO(body)
        with open_table(
            stream, options, timed=timed, limits=limits, known=ReadOptions(**known)
        ) as reader:
            return read(reader)

    return await run_in_threadpool(work)


def reading(request: Request) -> tuple[ReadOptions, FileLimits]:
    """How a request's file is to be read."""
    if _media_type(request).startswith("multipart/"):
        raise FormatError(
            "Send the file itself as the body, not a form: "
            "curl --data-binary @FILE -H 'Content-Type: text/csv'."
        )
    allowed = runtime_of(request).limits
    limits = FileLimits(allowed.max_body_bytes, allowed.max_rows, allowed.max_features)
    return _options(request), limits


def _options(request: Request) -> ReadOptions:
    query = request.query_params
    given: dict[str, Any] = {
        name: [text for text in query.getlist(name) if text] if name in REPEATABLE else query[name]
        for name in OPTIONS
        if query.get(name)
    }
    try:
        return _OPTIONS.validate_python(given)
    except ValidationError as error:
        first = error.errors()[0]
        raise FormatError(f"The option '{first['loc'][0]}': {first['msg']}.") from None
