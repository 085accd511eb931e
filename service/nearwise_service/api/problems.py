"""From errors to `application/problem+json` answers (RFC 9457)."""

import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

import orjson
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Match

from nearwise.errors import InputError, SnapshotError, UnknownIdError
from nearwise_service.errors import Busy, Conflict, Damaged, NotFound, TooLarge, Unavailable
from nearwise_service.extras import MissingExtraError
from nearwise_service.formats import FormatError, TooLargeError
from nearwise_service.schemas.common import NAME_RULE

logger = logging.getLogger("nearwise")

MEDIA_TYPE = "application/problem+json"
STATUS: dict[type[Exception], int] = {
    ClientDisconnect: 400,
    NotFound: 404,
    UnknownIdError: 404,
    Conflict: 409,
    TooLarge: 413,
    TooLargeError: 413,
    MissingExtraError: 415,
    InputError: 422,
    FormatError: 422,
    SnapshotError: 422,
    Busy: 429,
    Unavailable: 503,
    Damaged: 503,
}
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
NGINX_LOCATION = "@nearwise_store_unavailable"  # In docker/nginx.conf, which says why.
BAD_NAME = f"This is not a valid name. {NAME_RULE}"
NUMBER_REMEDY = "Send a finite number within 1e150, or null for a missing value"
MESSAGES = {
    "float_type": "this is not a number",
    "finite_number": "this is NaN or infinite",
    "extra_forbidden": "there is no such field. Check its spelling against /docs",
    "missing": "this field is required",
    "model_type": "this should be a JSON object",
    "dict_type": "this should be a JSON object",
    "list_type": "this should be a JSON array",
}
UNION_TAGS = {"<object>", "<array>", "<id>", "<number>", "<text>"}
VALUE_FIELDS = {"features", "rows", "values", "point", "points", "a", "b"}
ROW_FIELDS = {"rows", "labels", "ids", "meta", "times"}


def problem_for(error: Exception, request: Request) -> Response:
    """The answer to any error. One that is neither in `STATUS` nor about routing is a 500."""
    if isinstance(error, HTTPException):
        return _unrouted(error, request)
    if isinstance(error, RequestValidationError):
        return _problem(422, _bad_parameter(error.errors()[0]))
    status = next((STATUS[kind] for kind in type(error).__mro__ if kind in STATUS), None)
    if status is None:
        return _problem(500, "The service failed. Its log has the cause: please report it.")
    detail = str(error) or "The request was cut short."
    headers = {"Retry-After": "1"} if isinstance(error, Busy | Unavailable) else {}
    if isinstance(error, Unavailable):
        # The cause can name hosts and users, which are the operator's business only.
        logger.warning("%s", error)
        detail = (
            "The store is unavailable; the service's log says why. A write may or may not have "
            "been stored: send it again with the same ids or Idempotency-Key, and it counts once."
        )
        if "x-nearwise-proxy" in request.headers:
            headers["X-Accel-Redirect"] = NGINX_LOCATION
    # Its traceback is in a cycle with the request's rows, which would wait for the collector.
    error.__traceback__ = error.__context__ = None
    return _problem(status, detail, headers)


def _problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    title = HTTPStatus(status).phrase
    detail = detail.encode(errors="replace").decode()
    body = {"type": "about:blank", "title": title, "status": status, "detail": detail}
    return Response(orjson.dumps(body), status, headers, MEDIA_TYPE)


def _unrouted(error: HTTPException, request: Request) -> Response:
    def takes(method: str) -> bool:
        scope = {**request.scope, "method": method}
        return any(route.matches(scope)[0] is Match.FULL for route in request.app.routes)

    if error.status_code == 405:
        allowed = ", ".join(filter(takes, METHODS))
        return _problem(405, f"This path takes {allowed}.", {"Allow": allowed})
    if error.status_code == 404:
        return _problem(404, "There is no such path. /docs lists them.")
    return _problem(error.status_code, error.detail, error.headers)


def _bad_parameter(error: Mapping[str, Any]) -> str:
    if error["loc"] == ("path", "name"):
        return BAD_NAME
    return describe({**error, "loc": error["loc"][1:]}).replace("Field", "Parameter", 1)


def describe(error: Mapping[str, Any], data: object = None) -> str:
    """One of pydantic's errors as a sentence that says where it is, and quotes no value."""
    message = MESSAGES.get(error["type"]) or error["msg"].removeprefix("Value error, ")
    if error["type"] in ("too_short", "too_long"):
        message = f"this {message.partition(' ')[2].replace(' after validation', '')}"
    path = [step for step in error["loc"] if step not in UNION_TAGS]
    if VALUE_FIELDS.intersection(path[:2]):
        if error["type"] in ("greater_than_equal", "less_than_equal"):
            message = f"this number is too large. {NUMBER_REMEDY}"
        elif error["type"] in ("float_type", "finite_number"):
            message = f"{message}. {NUMBER_REMEDY}"
    place = _place(path, data)
    return f"{place[0].upper()}{place[1:]}: {message[0].lower()}{message[1:].rstrip('.')}."


def _place(path: Sequence[Any], data: Any) -> str:
    match path:
        case []:
            return "the body"
        case [int(row)]:
            return f"row {row}"
        case [int(row), *rest]:
            return f"row {row}, {_place(rest, None)}"
        case ["rows", int(row), int(column)] if column < len(data["columns"]):
            return f"row {row}, column {data['columns'][column]!r:.300}"
        case [field, int(row), *_] if field in ROW_FIELDS and "rows" in (data or ()):
            return f"row {row}" if field == "rows" else f"row {row}, field {field!r}"
        case ["features", name]:
            return f"feature {str(name)!r:.300}"
    return f"field {'.'.join(map(str, path))!r:.300}"
