"""The service about itself: /healthz, /readyz, /metrics and /v1/access."""

import asyncio
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Awaitable, Iterator
from itertools import accumulate

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import PROCESS_COLLECTOR, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from pydantic import BaseModel
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nearwise_service.api.http import respond, runtime_of
from nearwise_service.api.openapi import described
from nearwise_service.api.schemas import example
from nearwise_service.errors import Damaged, Unavailable
from nearwise_service.runtime.registry import Runtime

router = APIRouter(tags=["service"])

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


class Traffic:
    """This worker's requests. Only the event loop counts, so plain numbers need no locks."""

    def __init__(self) -> None:
        self._requests: Counter[tuple[str, str, int]] = Counter()
        self._buckets: dict[str, list[int]] = defaultdict(lambda: [0] * (len(BUCKETS) + 1))
        self._seconds: dict[str, float] = defaultdict(float)

    def count(self, scope: Scope, status: int, seconds: float) -> None:
        route = getattr(scope.get("route"), "path_format", "other")
        method = scope["method"] if scope["method"] in METHODS else "other"
        self._requests[method, route, status] += 1
        self._buckets[route][bisect_left(BUCKETS, seconds)] += 1
        self._seconds[route] += seconds

    def collect(self) -> Iterator[Metric]:
        labels = ["method", "route", "status"]
        requests = CounterMetricFamily("nearwise_requests", "Requests answered.", labels=labels)
        for (method, route, status), count in self._requests.items():
            requests.add_metric([method, route, str(status)], count)
        seconds = HistogramMetricFamily(
            "nearwise_request_seconds", "Time to the start of the answer.", labels=["route"]
        )
        for route, counts in self._buckets.items():
            buckets = zip([*map(str, BUCKETS), "+Inf"], accumulate(counts), strict=True)
            seconds.add_metric([route], list(buckets), self._seconds[route])
        yield from (requests, seconds)


class CountRequests:
    """ASGI middleware that feeds `Traffic`."""

    def __init__(self, app: ASGIApp, traffic: Traffic) -> None:
        self._app = app
        self._traffic = traffic

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, answered = time.perf_counter(), scope["type"] != "http"

        def counted(message: Message) -> Awaitable[None]:
            nonlocal answered
            if message["type"] == "http.response.start":
                answered = True
                self._traffic.count(scope, message["status"], time.perf_counter() - started)
            return send(message)

        try:
            await self._app(scope, receive, counted)
        except Exception:
            if not answered:  # Starlette sends the 500 from outside all middleware.
                self._traffic.count(scope, 500, time.perf_counter() - started)
            raise


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz", **described(answer=Status, public=True))
async def check_health() -> Response:
    """The process is alive."""
    return respond({"status": "ok"})


@router.head("/readyz", include_in_schema=False)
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
        *request.app.state.traffic.collect(),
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
