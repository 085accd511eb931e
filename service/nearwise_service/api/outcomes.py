"""How each request ends: an error becomes its answer, and every answer is counted."""

import time
from collections.abc import Awaitable
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nearwise_service.api.problems import METHODS, problem_for
from nearwise_service.runtime.commit import began

BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
COUNTED_METHODS = {*METHODS, "HEAD"}


class Outcomes:
    """ASGI middleware that answers errors as problems, and counts and times requests by route."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        requests = Counter(
            "nearwise_requests",
            "Requests answered.",
            ["method", "route", "status"],
            registry=registry,
        )
        seconds = Histogram(
            "nearwise_request_seconds",
            "Time to the start of the answer.",
            ["route"],
            buckets=BUCKETS,
            registry=registry,
        )
        self._requests = cache(requests.labels)
        self._seconds = cache(seconds.labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started = time.perf_counter()
        answered = False
        began.set(time.monotonic())
        # An application in which this one is mounted would answer some errors in its own way.
        scope.pop("starlette.exception_handlers", None)

        def counted(message: Message) -> Awaitable[None]:
            nonlocal answered
            if not answered:
                answered = True
                route = getattr(scope.get("route"), "path_format", "other")
                method = scope["method"] if scope["method"] in COUNTED_METHODS else "other"
                self._requests(method, route, message["status"]).inc()
                self._seconds(route).observe(time.perf_counter() - started)
            return send(message)

        try:
            await self._app(scope, receive, counted)
        except Exception as error:
            if answered:
                raise
            answer = problem_for(error, Request(scope))
            await answer(scope, receive, counted)
            if answer.status_code == 500:
                raise  # The server logs it.
