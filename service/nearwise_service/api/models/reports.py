"""What a model has learned, to look at or to use elsewhere."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Query, Request, Response

from nearwise_service.api.http import Name, respond, runtime_of
from nearwise_service.api.models import answers
from nearwise_service.api.openapi import described
from nearwise_service.api.routing import Router
from nearwise_service.models import reports as views
from nearwise_service.models.resource import Model

router = Router(prefix="/v1/models/{name}", tags=["models"])


@router.get("/metric", **described(answer=answers.PublishedMetric))
async def get_metric(name: Name, request: Request) -> Response:
    """The published metric, with which a vector database can embed rows by itself."""
    return await _show(name, request, lambda model: model.learner.metric.to_dict())


@router.get("/accuracy", **described(answer=answers.AccuracyHistory))
async def get_accuracy(name: Name, request: Request) -> Response:
    """Test-then-train accuracy over the model's life, oldest first."""
    return await _show(name, request, lambda model: {"history": list(model.scorecard.history)})


@router.get("/importance", **described(answer=answers.Importance))
async def get_importance(name: Name, request: Request) -> Response:
    """Each feature's share of the metric, largest first."""
    return await _show(name, request, views.importance)


@router.get("/hardest", **described(answer=answers.Hardest))
async def get_hardest(
    name: Name, request: Request, limit: Annotated[int, Query(ge=1, le=1_000)] = 20
) -> Response:
    """The stored rows with the highest weights: those on a boundary, and the mislabelled."""
    return await _show(name, request, lambda model: views.hardest(model, limit))


@router.get("/map", **described(answer=answers.Map))
async def get_map(
    name: Name, request: Request, limit: Annotated[int, Query(ge=1, le=5_000)] = 1_000
) -> Response:
    """A sample of the stored rows on their two principal axes, under each of the two metrics."""
    return await _show(name, request, lambda model: views.flat_map(model, limit))


async def _show(name: str, request: Request, view: Callable[[Model], Any]) -> Response:
    return await runtime_of(request).read(Model, name, lambda model: respond(view(model)))
