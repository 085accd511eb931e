"""The service about itself: /healthz, /readyz, /metrics and /v1/access."""

import asyncio
import time
from collections.abc import Awaitable
from functools import cache

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import (
    PROCESS_COLLECTOR,
    CollectorRegistry,
    Counter,
    Histogram,
    Metric,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from pydantic import BaseModel
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nearwise_service.api.http import respond, runtime_of
from nearwise_service.api.openapi import described
from nearwise_service.api.routing import Router
from nearwise_service.api.schemas import example
from nearwise_service.errors import Damaged, Unavailable
from nearwise_service.runtime.registry import Runtime

router = Router(tags=["service"])

READY_SECONDS = 5
BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"
METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"}


class Status(BaseModel):
    model_config = example({"status": "ok"})

    status: str


class Access(BaseModel):
    model_config = example({"write": True})

    write: bool


class CountRequests:
    """ASGI middleware that counts and times this worker's requests, by route."""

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
        self._requests, self._seconds = cache(requests.labels), cache(seconds.labels)

    def _count(self, scope: Scope, status: int, seconds: float) -> None:
        route = getattr(scope.get("route"), "path_format", "other")
        method = scope["method"] if scope["method"] in METHODS else "other"
        self._requests(method, route, status).inc()
        self._seconds(route).observe(seconds)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, answered = time.perf_counter(), scope["type"] != "http"

        def counted(message: Message) -> Awaitable[None]:
            nonlocal answered
            if message["type"] == "http.response.start":
                answered = True
                self._count(scope, message["status"], time.perf_counter() - started)
            return send(message)

        try:
            await self._app(scope, receive, counted)
        except Exception:
            if not answered:  # Starlette sends the 500 from outside all middleware.
                self._count(scope, 500, time.perf_counter() - started)
            raise


@router.get("/healthz", **described(answer=Status, public=True))
async def check_health() -> Response:
    """The process is alive."""
    return respond({"status": "ok"})


@router.get("/readyz", **described(answer=Status, public=True))
async def check_readiness(request: Request) -> Response:
    """The store answers, so this worker can take requests."""
    try:
        await asyncio.wait_for(runtime_of(request).check(), READY_SECONDS)
    except TimeoutError:
        raise Unavailable(f"The store did not answer in {READY_SECONDS} seconds.") from None
    return respond({"status": "ok"})


@router.get("/v1/access", **described(answer=Access))
async def get_access(request: Request) -> Response:
    """Whether this request's key may write. Only the read key may not."""
    return respond({"write": "nearwise.read_only" not in request.scope})


@router.get("/metrics", response_class=PlainTextResponse, **described())
async def get_metrics(request: Request) -> Response:
    """Prometheus metrics. Those of models and monitors are the same on every worker."""
    runtime = runtime_of(request)
    try:
        stored, up = await asyncio.wait_for(_resource_gauges(runtime), READY_SECONDS), 1
    except (Unavailable, Damaged, TimeoutError):
        stored, up = [], 0
    gauges = [
        ("nearwise_store_up", "Whether the store answers this worker.", up),
        ("nearwise_loaded_resources", "Resources in this worker's memory.", runtime.loaded),
        ("nearwise_loaded_bytes", "Memory that they take.", runtime.loaded_bytes),
        ("nearwise_waiting_writes", "Writes not yet committed.", runtime.waiting_writes),
    ]
    families = [
        *(GaugeMetricFamily(*gauge) for gauge in gauges),
        *request.app.state.metrics.collect(),
        *PROCESS_COLLECTOR.collect(),
        *stored,
    ]
    text = await asyncio.to_thread(generate_latest, _Collected(families))
    return Response(text, media_type=PROMETHEUS_TEXT)


async def _resource_gauges(runtime: Runtime) -> list[Metric]:
    families: dict[str, Metric] = {}
    for kind in runtime.kinds:
        for name, summary in (await runtime.summaries(kind)).items():
            for gauge in kind.gauges(summary):
                if gauge.name not in families:
                    families[gauge.name] = Metric(gauge.name, gauge.help, "gauge")
                labels = {kind.kind: name, **gauge.labels}
                families[gauge.name].add_sample(gauge.name, labels, gauge.value)
    return list(families.values())


class _Collected:
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return self._families
