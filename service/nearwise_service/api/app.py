"""The application, wired together."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from prometheus_client import CollectorRegistry
from starlette.applications import Starlette
from starlette.types import ASGIApp

from nearwise_service import dashboard
from nearwise_service.api import fleets, health, openapi
from nearwise_service.api.guard import Guard
from nearwise_service.api.models import observations, queries, uploads
from nearwise_service.api.models import routes as models
from nearwise_service.api.monitors import alarms, baselines, labels, readings, sensors
from nearwise_service.api.monitors import routes as monitors
from nearwise_service.api.outcomes import Outcomes
from nearwise_service.demo import plant, pumps, segments
from nearwise_service.fleets.resource import Fleet
from nearwise_service.fleets.sharing import share
from nearwise_service.models.resource import Model
from nearwise_service.monitors import rescoring
from nearwise_service.monitors.resource import Monitor
from nearwise_service.monitors.sensors import learning
from nearwise_service.notices.courier import Courier
from nearwise_service.notices.fleets import merge
from nearwise_service.runtime.registry import Job, Runtime
from nearwise_service.runtime.resource import Resource
from nearwise_service.settings import Settings
from nearwise_service.store import Store
from nearwise_service.store.migrations import migrate
from nearwise_service.warmup import warm_up

logger = logging.getLogger("nearwise")


async def _catch_up(runtime: Runtime, name: str) -> None:
    await learning.run(runtime, name)
    await rescoring.run(runtime, name)


JOBS: dict[type[Resource], Job] = {Monitor: _catch_up}
KINDS: list[type[Resource]] = [Model, Monitor, Fleet]
# Paths are tried in order, so the busiest come first.
ROUTERS = [
    queries.router,
    uploads.router,
    readings.router,
    observations.router,
    models.router,
    monitors.router,
    baselines.router,
    labels.router,
    alarms.router,
    sensors.router,
    fleets.router,
    health.router,
]
DEMOS: list[Callable[[Runtime], Coroutine[Any, Any, None]]] = [plant.feed, pumps.feed]


class Application(Starlette):
    """Has only the middleware that is added to it, since each layer slows every query."""

    def build_middleware_stack(self) -> ASGIApp:
        app: ASGIApp = self.router.app
        for layer, arguments, options in reversed(self.user_middleware):
            app = layer(app, *arguments, **options)
        return app


def create_app(settings: Settings) -> Starlette:
    """The service as an ASGI application. `app.state.runtime` holds its resources."""
    runtime = Runtime(settings, KINDS, JOBS, _take_up)
    courier = Courier(runtime, settings, merge)

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        await asyncio.to_thread(warm_up)
        await asyncio.to_thread(runtime.open_store)
        if settings.demo:
            await segments.learn(runtime)
        chores = [
            Runtime.keep_house,
            Runtime.take_over_jobs,
            share,
            *(DEMOS if settings.demo else []),
        ]
        tasks = [asyncio.create_task(chore(runtime)) for chore in chores]
        tasks.append(asyncio.create_task(courier.run()))
        for task in tasks:
            task.add_done_callback(_report_failure)
        yield
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await runtime.close()

    app = Application(routes=[r for router in ROUTERS for r in router.routes], lifespan=lifespan)
    app.router.redirect_slashes = False
    openapi.mount(app)
    dashboard.mount(app)
    app.state.runtime = runtime
    app.state.courier = courier
    app.state.restoring = asyncio.Lock()
    app.state.metrics = CollectorRegistry()
    app.add_middleware(Guard, settings=settings)
    app.add_middleware(Outcomes, registry=app.state.metrics)
    return app


def _take_up(store: Store) -> None:
    store.database.claim()
    migrate(store)


def _report_failure(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (error := task.exception()):
        logger.error("A background task has stopped.", exc_info=error)
