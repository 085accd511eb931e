"""A model's rows: sending, listing, relabelling and removing them, and direct constraints."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from functools import partial
from operator import attrgetter
from typing import Annotated, Any, TypeVar, get_args

import numpy as np
import orjson
from fastapi import Path, Query, Request, Response
from starlette.convertors import PathConvertor, register_url_convertor

from nearwise.data.features import NamedMatrix
from nearwise.data.messages import quoted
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
from nearwise_service.api.openapi import PUBLISH, described
from nearwise_service.api.routing import Router
from nearwise_service.api.uploads import is_file, open_upload
from nearwise_service.errors import Conflict, NotFound
from nearwise_service.formats import Reader
from nearwise_service.models import commands, reports, uploads
from nearwise_service.models.observations import Observations, as_matrix
from nearwise_service.models.resource import Model, default_config
from nearwise_service.models.uploads import NO_OPTIONS, Upload, UploadOptions
from nearwise_service.runtime.commit import RequestKey
from nearwise_service.runtime.limits import check_shape
from nearwise_service.runtime.points import has_text
from nearwise_service.schemas.common import one_or_many
from nearwise_service.schemas.models import answers
from nearwise_service.schemas.models.requests import (
    Constraint,
    NamedRowChange,
    Observation,
    ObservationTable,
    RowChange,
    Selection,
)
from nearwise_service.settings import Limits

T = TypeVar("T")


class AnyText(PathConvertor):
    """An id may hold slashes and line breaks."""

    regex = "(?s:.*)"


register_url_convertor("text", AnyText())
router = Router(prefix="/v1/models/{name}", tags=["observations"])

Id = Annotated[str, Path(description="The row's id, percent-encoded.", examples=["r1"])]
BOOLEAN = {"type": "boolean"}
UPLOAD_PARAMETERS = {
    option.name: {
        "name": option.name,
        "in": "query",
        "description": get_args(option.type)[1],
        "schema": BOOLEAN if option.default is False else {"type": "string"},
    }
    for option in fields(UploadOptions)
}


_describe_upload = partial(
    described,
    answer=answers.Accepted | answers.Preview,
    write=True,
    files=True,
    parameters=[PUBLISH, *UPLOAD_PARAMETERS.values()],
)


@router.post("/observations/file", name="upload_observations", **_describe_upload())
@router.post(
    "/observations", **_describe_upload(body=Observation | list[Observation] | ObservationTable)
)
async def add_observations(name: Name, request: Request) -> Response:
    """Learn from rows, all or none. The first write to a new name creates the model.

    A stored id with the same content changes nothing; with other content it replaces the row.
    """
    runtime, body, options = runtime_of(request), await read_body(request), _options(request)
    limits, table, create = runtime.limits, None, default_config()
    if is_file(request):
        known = {}
        with suppress(NotFound):
            known = await runtime.read(Model, name, uploads.known_columns, quick=True)
        table = await read_file(request, body, known, Reader.read, ignore_case=options.ignore_case)
        rows = await off_loop(len(body), lambda: Observations.from_file(table).checked(limits))
        create = (
            create if known else commands.checked({**create, **uploads.settings_for(table)}, limits)
        )
    elif request.scope["query_string"] and {"target", "categorical"} & request.query_params.keys():
        raise InputError("`target` and `categorical` are for files. For JSON, PUT the model first.")
    else:
        rows = await off_loop(len(body), _from_json, body, limits)
    hold(request, rows.matrix.values.nbytes - len(body))  # Sparse rows grow a thousandfold.
    upload = Upload(rows, options, table)
    if options.preview:
        preview = partial(uploads.preview, upload=upload, create=create, limits=limits)
        with suppress(NotFound):
            return respond(await runtime.read(Model, name, preview))
        return respond(await asyncio.to_thread(preview, None))
    publish, key = flag(request, "publish"), request_key(request, body)
    return respond(await commands.observe(runtime, name, upload, publish, key, create))


async def read_file(
    request: Request,
    body: bytes,
    known: dict[str, Any],
    read: Callable[[Reader], T],
    *,
    ignore_case: bool,
) -> T:
    """Read a file for a model, given its `known_columns` if it exists."""
    if known and (request.query_params.get("target") or known["target"]) != known["target"]:
        raise Conflict(f"The model's target is {known['target']!r}, and cannot change.")
    if ignore_case and known.get("categorical"):
        columns = await open_upload(request, body, attrgetter("columns"), timed=False, **known)
        twins = uploads.case_twins(known["categorical"], columns)
        known = known | {"categorical": [*known["categorical"], *twins]}
    return await open_upload(request, body, read, timed=False, **known)


def _options(request: Request) -> UploadOptions:
    if not request.scope["query_string"]:
        return NO_OPTIONS
    given: dict[str, Any] = {
        name: flag(request, name) if UPLOAD_PARAMETERS[name]["schema"] == BOOLEAN else text
        for name, text in request.query_params.items()
        if name in UPLOAD_PARAMETERS
    }
    return UploadOptions(**given)


@router.get("/observations", **described(answer=answers.ObservationPage))
async def list_observations(
    name: Name,
    request: Request,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
    after: Annotated[int | None, Query(ge=0, lt=2**63, description="A page's `next`.")] = None,
    id: Annotated[list[str] | None, Query(description="Only these rows.")] = None,
    label: Annotated[list[str] | None, Query(description="Only rows with these labels.")] = None,
    unlabelled: Annotated[
        bool, Query(description="Only rows with no label, or those too.")
    ] = False,
    where: Annotated[str | None, Query(description="A filter on meta, as JSON.")] = None,
) -> Response:
    """The stored rows, oldest first. A wide model's pages may be shorter than `limit`."""
    labels: list[str | None] = [*(label or ()), *[None] * unlabelled]
    try:
        condition = where and orjson.loads(where)
    except orjson.JSONDecodeError:
        raise InputError('Parameter \'where\' must be JSON, such as {"site": "north"}.') from None
    page = partial(
        reports.page, after=after, limit=limit, ids=id, labels=labels or None, where=condition
    )
    return await runtime_of(request).read(Model, name, lambda model: respond(page(model)))


@router.patch(
    "/observations", **described(body=list[NamedRowChange], answer=answers.Changed, write=True)
)
async def change_observations(name: Name, request: Request) -> Response:
    """Change the labels or the meta of many stored rows, all or none, and publish once."""
    rows, key = await _read_many(request, NamedRowChange)
    return await _amend(name, request, [row.model_dump(exclude_unset=True) for row in rows], key)


@router.post(
    "/observations/delete",
    **described(
        body=Selection,
        answer=answers.Removed,
        write=True,
        parameters=[PUBLISH, UPLOAD_PARAMETERS["preview"]],
    ),
)
async def remove_observations(name: Name, request: Request) -> Response:
    """Take rows out of memory. What the metric has learned from them stays."""
    runtime = runtime_of(request)
    body, key = await read_json(request, Selection.model_validate)

    def preview(model: Model) -> Any:
        ids = model.select(body.ids, body.labels, body.where)
        return reports.deleted(model, ids) | model.filter_warnings(body.where)

    if flag(request, "preview"):
        return respond(await runtime.read(Model, name, preview))
    remove = partial(commands.remove, selection=body, publish=flag(request, "publish"))
    return respond(await runtime.write(Model, name, remove, request_key=key))


@router.get("/observations/{id:text}", **described(answer=answers.StoredObservation))
async def get_observation(name: Name, id: Id, request: Request) -> Response:
    """One stored row."""
    return await runtime_of(request).read(
        Model, name, lambda model: respond(reports.observation(model.learner.row(id))), quick=True
    )


@router.patch(
    "/observations/{id:text}", **described(body=RowChange, answer=answers.Changed, write=True)
)
async def change_observation(name: Name, id: Id, request: Request) -> Response:
    """Change a stored row's meta; or its label, and then learn from it and publish."""
    body, key = await read_json(request, RowChange.model_validate)
    return await _amend(name, request, [body.model_dump(exclude_unset=True) | {"id": id}], key)


async def _amend(
    name: str, request: Request, changes: list[Any], key: RequestKey | None
) -> Response:
    runtime = runtime_of(request)
    amend = partial(commands.amend, changes=changes, limits=runtime.limits)
    return respond(await runtime.write(Model, name, amend, request_key=key))


@router.delete(
    "/observations/{id:text}",
    response_class=Response,
    **described(status=204, write=True, parameters=[PUBLISH]),
)
async def remove_observation(name: Name, id: Id, request: Request) -> Response:
    """Take a row out of memory. What the metric has learned from it stays."""
    selection = Selection.model_construct(ids=[id])
    remove = partial(commands.remove, selection=selection, publish=flag(request, "publish"))
    removed = await runtime_of(request).write(Model, name, remove, request_key=request_key(request))
    if not removed["deleted"]:
        raise NotFound(
            f"No stored row has the id {quoted(id)}. If it had, the row has been removed or has "
            "left the memory, and what remains of it is being erased. To keep more rows, "
            "raise `memory`."
        )
    return Response(status_code=204)


@router.post(
    "/constraints",
    **described(body=Constraint | list[Constraint], answer=answers.Learned, write=True),
)
async def add_constraints(name: Name, request: Request) -> Response:
    """Learn directly that some points are near or far, all or none, and publish once."""
    runtime = runtime_of(request)
    sent, key = await _read_many(request, Constraint)
    constraints = [(each.kind, each.points) for each in sent]
    learn = partial(commands.constrain, constraints=constraints, limits=runtime.limits)
    return respond(
        await runtime.write(Model, name, learn, create=default_config(), request_key=key)
    )


async def _read_many(request: Request, schema: Any) -> tuple[list[Any], RequestKey | None]:
    sent, key = await read_json(request, one_or_many(schema))
    items = sent if type(sent) is list else [sent]
    check_shape(len(items), 0, runtime_of(request).limits)
    return items, key


def _from_json(body: bytes, limits: Limits) -> Observations:
    def validate(data: Any) -> Any:
        tabular = type(data) is dict and ("rows" in data or "columns" in data)
        if type(rows := data.get("rows") if tabular else data) is list:
            check_shape(len(rows), 0, limits)
        return ObservationTable.model_validate(data) if tabular else one_or_many(Observation)(data)

    sent = parse(body, validate)
    if type(sent) is ObservationTable:
        if type(sent.rows) is list and any(map(has_text, sent.rows)):
            matrix = as_matrix([dict(zip(sent.columns, r, strict=True)) for r in sent.rows], limits)
        else:
            values = np.asarray(sent.rows, float).reshape(-1, len(sent.columns))
            matrix = NamedMatrix(tuple(sent.columns), values)
        return Observations.of(matrix, sent.labels, sent.ids, sent.meta).checked(limits)
    rows = sent if type(sent) is list else [sent]
    return Observations(
        as_matrix([row.features for row in rows], limits),
        [row.label for row in rows],
        [row.id for row in rows],
        [row.meta for row in rows],
    ).checked(limits)
