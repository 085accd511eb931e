"""A model's rows: sending, listing, relabelling and removing them, and direct constraints."""

from functools import partial
from typing import Annotated, Any

import numpy as np
from fastapi import Path, Query, Request, Response
from starlette.convertors import PathConvertor, register_url_convertor

from nearwise._inputs.features import NamedMatrix
from nearwise.errors import InputError
from nearwise_service.api.http import (
    Name,
    flag,
    hold,
    off_loop,
    parse,
    read_body,
    read_json,
    request_key,
    respond,
    runtime_of,
)
from nearwise_service.api.models import answers
from nearwise_service.api.models.schemas import (
    Constraint,
    Observation,
    ObservationTable,
    Relabelling,
)
from nearwise_service.api.openapi import PUBLISH, described
from nearwise_service.api.routing import Router
from nearwise_service.api.schemas import one_or_many
from nearwise_service.api.uploads import is_file, read_upload
from nearwise_service.models import commands, reports
from nearwise_service.models.observations import Observations
from nearwise_service.models.resource import Model, default_config
from nearwise_service.runtime.limits import check_shape
from nearwise_service.runtime.points import gather
from nearwise_service.settings import Limits


class AnyText(PathConvertor):
    """An id may hold slashes and line breaks."""

    regex = "(?s:.*)"


register_url_convertor("text", AnyText())
router = Router(prefix="/v1/models/{name}", tags=["observations"])

Id = Annotated[str, Path(description="The row's id, percent-encoded.", examples=["r1"])]


@router.post(
    "/observations",
    **described(
        body=Observation | list[Observation] | ObservationTable,
        answer=answers.Accepted,
        write=True,
        files=True,
        parameters=[PUBLISH],
    ),
)
async def add_observations(name: Name, request: Request) -> Response:
    """Learn from rows, all or none. The first write to a new name creates the model.

    A stored id with the same content changes nothing; with other content it replaces the row.
    """
    runtime = runtime_of(request)
    body = await read_body(request)
    if is_file(request):
        batch, warnings = await _from_file(request, body, runtime.limits)
    else:
        batch, warnings = await off_loop(len(body), _from_json, body, runtime.limits), []
    hold(request, batch.matrix.values.nbytes - len(body))  # Sparse rows grow a thousandfold.
    key = request_key(request, body)
    answer = await commands.observe(runtime, name, batch, warnings, flag(request, "publish"), key)
    return respond(answer)


@router.get("/observations", **described(answer=answers.ObservationPage))
async def list_observations(
    name: Name,
    request: Request,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
    after: Annotated[int | None, Query(ge=0, lt=2**63, description="A page's `next`.")] = None,
) -> Response:
    """The stored rows, oldest first. A wide model's pages may be shorter than `limit`."""
    return await runtime_of(request).read(
        Model, name, lambda model: respond(reports.page(model, after, limit))
    )


@router.get("/observations/{id:text}", **described(answer=answers.StoredObservation))
async def get_observation(name: Name, id: Id, request: Request) -> Response:
    """One stored row."""
    return await runtime_of(request).read(
        Model, name, lambda model: respond(reports.observation(model.learner.row(id))), quick=True
    )


@router.patch(
    "/observations/{id:text}", **described(body=Relabelling, answer=answers.Versioned, write=True)
)
async def relabel_observation(name: Name, id: Id, request: Request) -> Response:
    """Give a stored row a late or corrected label, learn from it, and publish."""
    body, key = await read_json(request, Relabelling.model_validate)
    runtime = runtime_of(request)
    relabel = partial(commands.relabel, id=id, label=body.label, limits=runtime.limits)
    return respond(await runtime.write(Model, name, relabel, request_key=key))


@router.delete(
    "/observations/{id:text}",
    response_class=Response,
    **described(status=204, write=True, parameters=[PUBLISH]),
)
async def remove_observation(name: Name, id: Id, request: Request) -> Response:
    """Take a row out of memory. What the metric has learned from it stays."""
    remove = partial(commands.remove, id=id, publish=flag(request, "publish"))
    await runtime_of(request).write(Model, name, remove, request_key=request_key(request))
    return Response(status_code=204)


@router.post("/constraints", **described(body=Constraint, answer=answers.Learned, write=True))
async def add_constraint(name: Name, request: Request) -> Response:
    """Learn directly that some points are near or far, and publish."""
    body, key = await read_json(request, Constraint.model_validate)
    runtime = runtime_of(request)
    constrain = partial(
        commands.constrain, kind=body.kind, points=body.points, limits=runtime.limits
    )
    return respond(
        await runtime.write(Model, name, constrain, create=default_config(), request_key=key)
    )


async def _from_file(
    request: Request, body: bytes, limits: Limits
) -> tuple[Observations, list[str]]:
    table = await read_upload(request, body, timed=False)
    matrix = NamedMatrix(table.names, table.values)
    return await off_loop(len(body), _from_columns, matrix, table, limits), table.warnings


def _from_json(body: bytes, limits: Limits) -> Observations:
    def validate(data: Any) -> Any:
        tabular = type(data) is dict and ("rows" in data or "columns" in data)
        if type(rows := data.get("rows") if tabular else data) is list:
            check_shape(len(rows), 0, limits)
        return ObservationTable.model_validate(data) if tabular else one_or_many(Observation)(data)

    sent = parse(body, validate)
    if type(sent) is ObservationTable:
        values = np.array(sent.rows, float).reshape(-1, len(sent.columns))
        return _from_columns(NamedMatrix(tuple(sent.columns), values), sent, limits)
    rows = sent if type(sent) is list else [sent]
    batch = Observations(
        gather([row.features for row in rows], limits),
        [row.label for row in rows],
        [row.id for row in rows],
        [row.meta for row in rows],
    )
    batch.check(limits)
    return batch


def _from_columns(matrix: NamedMatrix, table: Any, limits: Limits) -> Observations:
    rows, lists = len(matrix.values), []
    for field in ("labels", "ids", "meta"):
        if (items := getattr(table, field)) is not None and len(items) != rows:
            raise InputError(f"There are {rows} rows but {len(items)} {field}.")
        lists.append(items or [None] * rows)
    batch = Observations(matrix, *lists)
    batch.check(limits)
    return batch
