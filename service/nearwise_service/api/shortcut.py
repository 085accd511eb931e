"""A short way to the busiest routes. FastAPI's own layers cost more than a distance query does."""

import re

from fastapi import Request
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from nearwise_service.api.http import NAME
from nearwise_service.api.problems import STATUS, problem_for

PATH = re.compile(
    rf"/v1/models/({NAME.pattern})/(observations|distance|neighbors|predict|transform)"
)


class Shortcut:
    """ASGI middleware that calls a route's function itself, for a POST to a `PATH`.

    Each of those functions takes only the name and the request, and returns a `Response`.
    """

    def __init__(self, app: ASGIApp, routes: list[APIRoute]) -> None:
        self._app = app
        self._posts = {route.path: route for route in routes if "POST" in (route.methods or ())}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or not (match := PATH.fullmatch(scope["path"])):
            await self._app(scope, receive, send)
            return
        route = scope["route"] = self._posts[f"/v1/models/{{name}}/{match[2]}"]
        try:
            response = await route.endpoint(match[1], Request(scope, receive))
        except tuple(STATUS) as error:
            response = problem_for(error)
        await response(scope, receive, send)
