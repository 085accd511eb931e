"""The service about itself: /healthz, /readyz, /metrics, /v1/access and /v1/receivers."""

import asyncio

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import PROCESS_COLLECTOR, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from pydantic import BaseModel

from nearwise_service.api.http import respond, runtime_of
from nearwise_service.api.openapi import described
from nearwise_service.api.routing import Router
from nearwise_service.errors import Damaged, Unavailable
from nearwise_service.schemas.common import example
from nearwise_service.schemas.receivers import ReceiverList, ReceiverState

router = Router(tags=["service"])

READY_SECONDS = 5
PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"


class Status(BaseModel):
    model_config = example({"status": "ok"})

    status: str


class Access(BaseModel):
    model_config = example({"write": True})

    write: bool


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


@router.get("/v1/receivers", **described(answer=ReceiverList))
async def list_receivers(request: Request) -> Response:
    """Each address to which notices are sent, by its number, and whether they reach it."""
    return respond({"receivers": await request.app.state.courier.states()})


@router.get("/metrics", response_class=PlainTextResponse, **described())
async def get_metrics(request: Request) -> Response:
    """Prometheus metrics. Those of models and monitors are the same on every worker."""
    runtime = runtime_of(request)
    try:
        stored = await asyncio.wait_for(_stored_gauges(request), READY_SECONDS)
    except (Unavailable, Damaged, TimeoutError):
        stored = []
    gauges = [
        ("nearwise_store_up", "Whether the store answers this worker.", bool(stored)),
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


async def _stored_gauges(request: Request) -> list[Metric]:
    runtime = runtime_of(request)
    families: dict[str, Metric] = {}
    for kind in runtime.kinds:
        for name, summary in (await runtime.summaries(kind)).items():
            for gauge in kind.gauges(summary):
                if gauge.name not in families:
                    families[gauge.name] = Metric(gauge.name, gauge.help, "gauge")
                labels = {kind.kind: name, **gauge.labels}
                families[gauge.name].add_sample(gauge.name, labels, gauge.value)
    size, room = await runtime.survey(lambda store: (store.database.size(), store.database.room()))
    return [
        GaugeMetricFamily("nearwise_store_bytes", "The store's size on disk.", size),
        GaugeMetricFamily("nearwise_store_free_bytes", "Room on a SQLite store's disk.", room),
        *_receiver_gauges(await request.app.state.courier.states()),
        *families.values(),
    ]


def _receiver_gauges(states: list[ReceiverState]) -> list[Metric]:
    messages = Metric("nearwise_receiver_messages", "Messages that a receiver got.", "gauge")
    failures = Metric("nearwise_receiver_failures", "Failed tries since its last.", "gauge")
    for state in states:
        labels = {"receiver": str(state["number"]), "service": state["service"]}
        messages.add_sample(messages.name, labels, state["messages"])
        failures.add_sample(failures.name, labels, state["failures"])
    return [messages, failures]


class _Collected:
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return self._families
