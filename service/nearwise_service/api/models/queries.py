"""Queries on a model. Each takes one request, or an array of them and answers with an array."""

import time
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response

from nearwise_service.api.http import (
    SMALL_BYTES,
    Name,
    body_size,
    read_body,
    respond,
    runtime_of,
)
from nearwise_service.api.models.uploads import read_file
from nearwise_service.api.openapi import described
from nearwise_service.api.routing import Router
from nearwise_service.formats import csv_as_written
from nearwise_service.models import queries
from nearwise_service.models.predictions import predicted
from nearwise_service.models.resource import Model
from nearwise_service.models.uploads import known_columns
from nearwise_service.schemas.models import answers
from nearwise_service.schemas.models.requests import (
    DistanceQuery,
    NeighborsQuery,
    PointQuery,
    PredictQuery,
)
from nearwise_service.settings import Limits

router = Router(prefix="/v1/models/{name}", tags=["queries"])


def _described(answer: Any) -> dict[str, Any]:
    return described(answer=answer | list[answer], read_only=True)


@router.post("/distance", **_described(answers.Distance))
async def measure_distance(
    name: Name, body: DistanceQuery | list[DistanceQuery], request: Request
) -> Response:
    """The distance between two points under the learned metric."""
    return await _answer(name, request, body, queries.distances)


@router.post("/neighbors", **_described(answers.Neighbors))
async def find_neighbors(
    name: Name, body: NeighborsQuery | list[NeighborsQuery], request: Request
) -> Response:
    """The `k` stored rows nearest a point, exactly, and nearest first."""
    return await _answer(name, request, body, queries.neighbors)


@router.post("/predict", **_described(answers.Prediction))
async def predict_label(
    name: Name, body: PredictQuery | list[PredictQuery], request: Request
) -> Response:
    """A point's label or number, from its nearest labelled rows."""
    return await _answer(name, request, body, queries.predictions)


@router.post(
    "/predictions",
    **described(
        answer=answers.PredictedFile,
        answer_content={"text/csv": {"schema": {"type": "string"}}},
        files=True,
        read_only=True,
    ),
)
async def predict_file(
    name: Name,
    request: Request,
    format: Annotated[Literal["json", "csv"], Query(description="That of the answer.")] = "json",
) -> Response:
    """A file of new rows, with a prediction added to each. Nothing is stored."""
    runtime = runtime_of(request)
    body = await read_body(request)
    known = await runtime.read(Model, name, known_columns)
    table, cells = await read_file(
        request, body, known, lambda reader: (reader.read(), reader.cells()), ignore_case=True
    )

    def predict(model: Model) -> Response:
        answer = predicted(model, table, cells, runtime.limits)
        if format == "json":
            return respond(answer)
        text = csv_as_written([answer["columns"], *answer["rows"]])
        return Response(text.encode("utf-8-sig"), media_type="text/csv")

    return await runtime.read(Model, name, predict)


@router.post("/transform", **_described(answers.Embedding))
async def transform_point(
    name: Name, body: PointQuery | list[PointQuery], request: Request
) -> Response:
    """A point as a vector, between two of which the Euclidean distance is the learned one."""
    return await _answer(name, request, body, queries.vectors)


async def _answer(
    name: str,
    request: Request,
    asked: Any,
    ask: Callable[[Model, Sequence[Any], Limits], list[Any]],
) -> Response:
    runtime = runtime_of(request)
    limits = runtime.limits

    def query(model: Model) -> Response:
        model.asked = time.monotonic()
        if type(asked) is list:
            return respond(ask(model, asked, limits))
        return respond(ask(model, [asked], limits)[0])

    quick = type(asked) is not list and body_size(request) <= SMALL_BYTES
    return await runtime.read(Model, name, query, quick=quick)
