"""The OpenAPI document, and what a route tells it beyond its function's arguments."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from importlib.metadata import version
from typing import Any, TypeVar

from fastapi.openapi.utils import get_openapi
from pydantic import TypeAdapter
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import BaseRoute

from nearwise_service.api.problems import MEDIA_TYPE
from nearwise_service.api.routing import READ_ONLY, Router
from nearwise_service.api.uploads import FILE_CONTENT, FILE_PARAMETERS
from nearwise_service.schemas.common import EXAMPLES, Problem

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])

DESCRIPTION = "Distances, neighbours and process monitoring under a metric learned online."
REFERENCE = "#/components/schemas/{model}"
PROBLEMS = {
    400: "The request was cut short.",
    401: "The key is missing or wrong.",
    403: "The read key cannot write; or no key is set, and the Host or Origin is foreign.",
    404: "There is no such resource, or no such part of it.",
    409: "The request contradicts what is stored, or reuses an Idempotency-Key.",
    413: "The request is past a limit on size.",
    415: "The file's format needs an extra that is not installed.",
    422: "The input is invalid. Nothing has changed.",
    429: "Too much is waiting. Try again after Retry-After seconds.",
    503: "The store is unavailable, or the resource's stored data is damaged.",
}
IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "For 7 days, a repeat of this request gets the first answer and does nothing.",
    "schema": {"type": "string"},
}
BINARY = "application/octet-stream"
SNAPSHOT = {BINARY: {"schema": {"type": "string", "format": "binary"}}}


def described(
    *,
    body: Any = None,
    answer: Any = None,
    status: int = 200,
    write: bool = False,
    read_only: bool = False,
    creates: bool = False,
    files: bool = False,
    public: bool = False,
    parameters: Sequence[dict[str, Any]] = (),
    content: Mapping[str, Any] | None = None,
    answer_content: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The arguments of a route's decorator, given the type of its answer.

    A JSON body is an argument of the route's function, named `body`. Only a route that takes
    files as well reads its own, and gives its type here.

    `content` and `answer_content` describe, by media type, those that are not JSON. A route that
    `creates` may answer 201 as well, a `public` one needs no key, and a `read_only` one is open to
    the read key although it is not a GET. `parameters` lists those that the function reads from
    the request itself; any other that is not among its arguments is refused.
    """
    codes = {400, 401, 403, 404, 413, 422, 429, 503}
    extra: dict[str, Any] = {"parameters": [*parameters]}
    bodies = dict(content or {})
    if public:
        codes = {503}
        extra["security"] = []
    if read_only:
        extra[READ_ONLY] = True
    if write:
        codes.add(409)
        extra["parameters"].append(IDEMPOTENCY_KEY)
    if body is not None:
        # As an array's item, a body becomes a component, and so keeps its name in a client.
        array = TypeAdapter(list[body]).json_schema(ref_template=REFERENCE)
        schema = array["items"] | {"$defs": array.get("$defs", {})}
        bodies["application/json"] = {"schema": schema}
    if files:
        codes.add(415)
        # Generated clients send bytes as BINARY, and fail if a route takes both that and an array.
        bodies |= {k: v for k, v in FILE_CONTENT.items() if (k == BINARY) == (body is None)}
        extra["parameters"] += FILE_PARAMETERS
    if bodies:
        extra["requestBody"] = {"required": True, "content": bodies}
    responses = {code: _problem(code) for code in sorted(codes)}
    if creates:
        responses[201] = {"description": "Created.", "model": answer}
    if answer_content:
        responses[status] = {"content": answer_content}
    return {
        "response_model": answer,
        "status_code": status,
        "responses": responses,
        "openapi_extra": extra,
    }


def post_rows(
    router: Router, path: str, upload: str, *, body: Any, **options: Any
) -> Callable[[Endpoint], Endpoint]:
    """Add a route that writes a JSON `body` or a file. The `options` are those of `described`.

    A generated client cannot send both an array and bytes to one route, so a second one, whose
    operation is named `upload`, takes only files.
    """
    describe = partial(described, write=True, files=True, **options)

    def add(endpoint: Endpoint) -> Endpoint:
        router.post(path, **describe(body=body))(endpoint)
        return router.post(f"{path}/file", name=upload, **describe())(endpoint)

    return add


def _problem(code: int) -> dict[str, Any]:
    schema = {"$ref": REFERENCE.format(model="Problem")}
    return {"description": PROBLEMS[code], "content": {MEDIA_TYPE: {"schema": schema}}}


def mount(app: Starlette) -> None:
    """Serve the document of an application's routes, which is made when first asked for."""
    document = cache(lambda: _document(app.routes))

    async def serve(request: Request) -> JSONResponse:
        prefix = request.scope.get("root_path", "").rstrip("/")
        return JSONResponse(document() | ({"servers": [{"url": prefix}]} if prefix else {}))

    app.add_route("/openapi.json", serve)


def _document(routes: Sequence[BaseRoute]) -> dict[str, Any]:
    """FastAPI's document, with the bodies' schemas among its components, and the bearer key."""
    spec = get_openapi(
        title="nearwise", version=version("nearwise"), description=DESCRIPTION, routes=routes
    )
    components = spec["components"]
    schemas = components["schemas"] | {"Problem": Problem.model_json_schema()}
    for methods in spec["paths"].values():
        for operation in methods.values():
            for media in operation.get("requestBody", {}).get("content", {}).values():
                schemas |= media.get("schema", {}).pop("$defs", {})
    settings = {"$ref": REFERENCE.format(model="MonitorSettings")}  # To a client, any dict.
    schemas["MonitorState"]["properties"]["config"] = settings
    components["schemas"] = dict(sorted(schemas.items()))
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    _decode_examples(spec)
    return spec | {"security": [{"key": []}, {}]}


def _decode_examples(node: Any) -> None:
    if isinstance(node, dict):
        if EXAMPLES in node:
            node["examples"] = json.loads(node.pop(EXAMPLES))
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        _decode_examples(child)
