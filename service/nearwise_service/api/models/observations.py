"""A model's stored rows: listing, relabelling and removing them; and direct constraints."""

from functools import partial
from typing import Annotated

import orjson
from fastapi import Path, Query, Request, Response
from starlette.convertors import PathConvertor, register_url_convertor

from nearwise.errors import InputError
from nearwise_service.api.http import Name, respond, runtime_of, write
from nearwise_service.api.openapi import described
from nearwise_service.api.routing import Router
from nearwise_service.errors import NotFound
from nearwise_service.models import commands, reports
from nearwise_service.models.resource import Model, default_config
from nearwise_service.runtime.commit import Transaction
from nearwise_service.schemas.models import answers
from nearwise_service.schemas.models.requests import (
    PREVIEW,
    PUBLISH,
    Constraint,
    NamedRowChange,
    RowChange,
    Selection,
)


class AnyText(PathConvertor):
    """An id may hold slashes and line breaks."""

    regex = "(?s:.*)"


register_url_convertor("text", AnyText())
router = Router(prefix="/v1/models/{name}", tags=["observations"])

Id = Annotated[str, Path(description="The row's id, percent-encoded.", examples=["r1"])]
Publish = Annotated[bool, Query(description=PUBLISH)]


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


@router.patch("/observations", **described(answer=answers.Changed, write=True))
async def change_observations(
    name: Name, body: NamedRowChange | list[NamedRowChange], request: Request
) -> Response:
    """Change the labels or the meta of many rows, and publish once. Unknown ids are `missing`."""
    changes = body if isinstance(body, list) else [body]
    amend = partial(commands.amend, changes=changes, limits=runtime_of(request).limits)
    return respond(await write(request, Model, name, amend))


@router.post("/observations/delete", **described(answer=answers.Removed, write=True))
async def remove_observations(
    name: Name,
    body: Selection,
    request: Request,
    publish: Publish = False,
    preview: Annotated[bool, Query(description=PREVIEW)] = False,
) -> Response:
    """Take rows out of memory. What the metric has learned from them stays."""
    if preview:
        find = partial(reports.removal, selection=body)
        return respond(await runtime_of(request).read(Model, name, find))
    remove = partial(commands.remove, selection=body, publish=publish)
    return respond(await write(request, Model, name, remove))


@router.get("/observations/{id:text}", **described(answer=answers.StoredObservation))
async def get_observation(name: Name, id: Id, request: Request) -> Response:
    """One stored row."""
    return await runtime_of(request).read(
        Model, name, lambda model: respond(reports.observation(model.learner.row(id))), quick=True
    )


@router.patch("/observations/{id:text}", **described(answer=answers.Changed, write=True))
async def change_observation(name: Name, id: Id, body: RowChange, request: Request) -> Response:
    """Change a stored row's meta; or its label, and then learn from it and publish."""
    change = NamedRowChange.model_construct(id=id, **body.model_dump(exclude_unset=True))
    amend = partial(commands.amend, changes=[change], limits=runtime_of(request).limits)

    def amend_if_stored(model: Model, transaction: Transaction) -> answers.Changed:
        if id not in model.learner:
            raise NotFound(commands.not_stored([id]))
        return amend(model, transaction)

    return respond(await write(request, Model, name, amend_if_stored))


@router.delete(
    "/observations/{id:text}", response_class=Response, **described(status=204, write=True)
)
async def remove_observation(
    name: Name, id: Id, request: Request, publish: Publish = False
) -> Response:
    """Take a row out of memory. What the metric has learned from it stays."""
    selection = Selection.model_construct(ids=[id])
    remove = partial(commands.remove, selection=selection, publish=publish)
    if not (await write(request, Model, name, remove))["deleted"]:
        raise NotFound(f"{commands.not_stored([id])} Whatever remains of it is being erased.")
    return Response(status_code=204)


@router.post("/constraints", **described(answer=answers.Learned, write=True))
async def add_constraints(
    name: Name, body: Constraint | list[Constraint], request: Request
) -> Response:
    """Learn directly that some points are near or far, all or none, and publish once."""
    constraints = body if isinstance(body, list) else [body]
    limits = runtime_of(request).limits
    learn = partial(commands.constrain, constraints=constraints, limits=limits)
    return respond(await write(request, Model, name, learn, create=default_config(limits)))
