"""The class of every route: what it checks before its function is called."""

from collections.abc import Callable, Coroutine
from inspect import signature
from typing import Any, get_args

import anyio
from fastapi import APIRouter, Request, Response
from fastapi.dependencies.utils import get_flat_params
from fastapi.middleware.asyncexitstack import AsyncExitStackMiddleware
from fastapi.params import Query
from fastapi.routing import APIRoute
from pydantic import TypeAdapter
from starlette.datastructures import Headers, QueryParams
from starlette.exceptions import HTTPException
from starlette.routing import Match
from starlette.types import Message, Receive, Scope, Send

from nearwise.data.messages import quoted
from nearwise.errors import InputError
from nearwise_service.api.http import off_loop, parse, read_body
from nearwise_service.api.problems import BAD_NAME
from nearwise_service.schemas.common import NAME, one_or_many

READ_ONLY = "x-read-only"  # In a route's OpenAPI operation: it changes nothing, though not a GET.


class Route(APIRoute):
    """Refuses a write with the read key and an unknown query parameter, and answers HEAD.

    A function's `body` is read within the limits, and validated off the event loop if it is long.
    One that takes no other argument but `name` and `request` is then called directly, since
    FastAPI's handling of arguments costs more than a distance query does.
    """

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        super().__init__(path, endpoint, **options)
        operation = self.openapi_extra or {}
        self._ending = path.rpartition("}")[2]
        self._is_get = self.methods == {"GET"}
        self._read_only = self._is_get or READ_ONLY in operation
        declared = get_flat_params(self.dependant)
        self._parameters = {field.alias for field in declared if type(field.field_info) is Query}
        self._parameters |= {p["name"] for p in operation["parameters"] if p["in"] == "query"}
        arguments = signature(endpoint).parameters
        self._validate = _validator(arguments["body"].annotation) if self.body_field else None
        if arguments.keys() - {"body"} == {"name", "request"} and not self.is_sse_stream:
            self.app = self._call_directly
        else:
            self.app = AsyncExitStackMiddleware(self.app)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def with_body(request: Request) -> Response:
            return await handler(_ParsedRequest(request.scope, await self._body(request)))

        return with_body if self.body_field else handler

    async def _body(self, request: Request) -> Any:
        """No body at all reads as `{}`."""
        body = await read_body(request) or b"{}"
        return await off_loop(len(body), parse, body, self._validate)

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        if not scope["path"].endswith(self._ending):  # This spares most routes the pattern.
            return Match.NONE, {}
        match, child_scope = super().matches(scope)
        if match is Match.PARTIAL and self._is_head(scope):
            match = Match.FULL
        return match, child_scope

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if "nearwise.read_only" in scope and not self._read_only:
            raise HTTPException(
                403, "The read key can change nothing. Use the API key for this request."
            )
        head = self._is_head(scope)
        if not (head or scope["method"] in (self.methods or ())):
            raise HTTPException(405)
        if scope["query_string"]:
            self._check_parameters(QueryParams(scope["query_string"]))
        try:
            await (self._send_headers if head else self.app)(scope, receive, send)
        except* anyio.BrokenResourceError:
            pass  # FastAPI raises this when an event stream's client leaves with events unread.

    def _is_head(self, scope: Scope) -> bool:
        return self._is_get and scope["method"] == "HEAD"

    def _check_parameters(self, query: QueryParams) -> None:
        """Those that start with an underscore pass, for clients that add one to defeat caches."""
        unknown = [name for name in query if name not in self._parameters and name[:1] != "_"]
        if unknown:
            known = quoted(*sorted(self._parameters), most=50) if self._parameters else "none"
            raise InputError(f"This route has no parameter {quoted(*unknown)}. It takes {known}.")

    async def _send_headers(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer as for a GET, but stop at the body, which for an event stream has no end."""

        async def send_start(message: Message) -> None:
            if message["type"] == "http.response.start":
                await send(message)
                await send({"type": "http.response.body"})
                answering.cancel()

        with anyio.CancelScope() as answering:
            await self.app(scope, receive, send_start)

    async def _call_directly(self, scope: Scope, receive: Receive, send: Send) -> None:
        name = scope["path_params"]["name"]
        if not NAME.fullmatch(name):
            raise InputError(BAD_NAME)
        request = Request(scope, receive)
        if self._validate:
            response = await self.endpoint(name, await self._body(request), request)
        else:
            response = await self.endpoint(name, request)
        await response(scope, receive, send)


class _ParsedRequest(Request):
    """Hands FastAPI a validated body as JSON, whatever its type said: curl's -d says form."""

    headers = Headers({"content-type": "application/json"})

    def __init__(self, scope: Scope, parsed: Any) -> None:
        super().__init__(scope)
        self._parsed = parsed

    async def body(self) -> bytes:
        return b"{}"  # FastAPI only asks whether there is one.

    async def json(self) -> Any:
        return self._parsed


def _validator(body: Any) -> Callable[[Any], Any]:
    """For a body that is declared as `Schema`, or as `Schema | list[Schema]`."""
    options = get_args(body)
    return one_or_many(options[0]) if options else TypeAdapter(body).validate_python


class Router(APIRouter):
    """A group of `Route`s. An operation's id in the OpenAPI document is its function's name."""

    def __init__(self, *, prefix: str = "", tags: list[Any]) -> None:
        super().__init__(
            prefix=prefix,
            tags=tags,
            route_class=Route,
            generate_unique_id_function=lambda route: route.name,
        )
