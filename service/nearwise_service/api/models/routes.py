"""Models as wholes: creating, changing, copying and deleting them, and what they have learned."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from fastapi import Query, Request, Response

from nearwise_service.api.http import (
    Name,
    download,
    request_key,
    respond,
    runtime_of,
    snapshot_body,
    write,
)
from nearwise_service.api.models.observations import Publish
from nearwise_service.api.openapi import SNAPSHOT, described
from nearwise_service.api.routing import Router
from nearwise_service.models import commands, reports, snapshots
from nearwise_service.models.resource import Model, default_config
from nearwise_service.schemas.common import NewName
from nearwise_service.schemas.models import answers
from nearwise_service.schemas.models.requests import (
    FeatureNames,
    ModelChanges,
    ModelSettings,
    Undo,
)

router = Router(prefix="/v1/models", tags=["models"])


@router.get("", **described(answer=answers.ModelList))
async def list_models(request: Request) -> Response:
    """Every model, by name."""
    summaries = await runtime_of(request).summaries(Model)
    return respond({"models": [{"name": name, **summary} for name, summary in summaries.items()]})


@router.put("/{name}", **described(answer=answers.ModelState, write=True, creates=True))
async def create_model(name: Name, body: ModelSettings, request: Request) -> Response:
    """Create a model: 201; 200 if it exists with these settings; 409 if it has others."""
    runtime = runtime_of(request)
    given = body.model_dump(exclude_none=True)
    config = commands.checked(given, runtime.limits)
    confirm = partial(commands.confirm, config=config, given=given)
    created, state = await write(request, Model, name, confirm, create=config)
    return respond({"name": name, **state}, 201 if created else 200)


@router.get("/{name}", **described(answer=answers.ModelState))
async def get_model(name: Name, request: Request) -> Response:
    """A model's settings, counts and accuracy, with warnings if it is not learning."""
    return await _show(name, request, lambda model: {"name": name, **reports.state(model)})


@router.patch("/{name}", **described(answer=answers.ModelState, write=True))
async def change_model(
    name: Name, body: ModelChanges, request: Request, publish: Publish = False
) -> Response:
    """Change some settings. What the model has learned stays."""
    runtime = runtime_of(request)
    changes = body.model_dump(exclude_none=True)
    configure = partial(commands.configure, changes=changes, publish=publish, limits=runtime.limits)
    state = await write(request, Model, name, configure)
    return respond({"name": name, **state})


@router.post("/{name}/rename", **described(answer=answers.ModelState, write=True))
async def rename_model(name: Name, body: NewName, request: Request) -> Response:
    """Give a model another name; 409 if that is taken."""
    await runtime_of(request).rename(Model, name, body.name, request_key(request))
    return await get_model(body.name, request)


@router.post("/{name}/undo", **described(answer=answers.ModelState, write=True))
async def undo_upload(name: Name, body: Undo, request: Request) -> Response:
    """Put a model back as it was before an `undoable` upload; 409 if it has changed since."""
    undo = partial(commands.undo, token=body.undo, limits=runtime_of(request).limits)
    state = await write(request, Model, name, undo)
    return respond({"name": name, **state})


@router.post("/{name}/features/delete", **described(answer=answers.ModelState, write=True))
async def drop_features(name: Name, body: FeatureNames, request: Request) -> Response:
    """Take features out of the stored rows and the metric, for good."""
    drop = partial(commands.drop_features, names=body.features)
    state = await write(request, Model, name, drop, long=True)
    return respond({"name": name, **state})


@router.delete("/{name}", response_class=Response, **described(status=204, write=True))
async def delete_model(name: Name, request: Request) -> Response:
    """Delete a model for good."""
    await runtime_of(request).delete(Model, name, request_key(request))
    return Response(status_code=204)


@router.get("/{name}/snapshot", response_class=Response, **described(answer_content=SNAPSHOT))
async def export_model(name: Name, request: Request) -> Response:
    """The model as a file, which `nearwise.load` and PUT here both read."""
    return download(name, await runtime_of(request).read(Model, name, Model.export))


@router.put(
    "/{name}/snapshot",
    **described(content=SNAPSHOT, answer=answers.ModelState, write=True, creates=True),
)
async def import_model(name: Name, request: Request) -> Response:
    """Create or replace a model from a learner's file. Its names, labels and ids become text."""
    runtime = runtime_of(request)
    async with snapshot_body(request) as (body, key):
        snapshot = await asyncio.to_thread(snapshots.read_learner, body, runtime.limits)
        replace = partial(snapshots.replace, snapshot=snapshot)
        created, state = await runtime.write(
            Model, name, replace, create=default_config(runtime.limits), request_key=key, long=True
        )
    return respond({"name": name, **state}, 201 if created else 200)


@router.get("/{name}/metric", **described(answer=answers.PublishedMetric))
async def get_metric(name: Name, request: Request) -> Response:
    """The published metric, with which a vector database can embed rows by itself."""
    return await _show(name, request, reports.metric)


@router.get("/{name}/accuracy", **described(answer=answers.AccuracyHistory))
async def get_accuracy(name: Name, request: Request) -> Response:
    """Test-then-train accuracy over the model's life, oldest first."""
    return await _show(name, request, reports.history)


@router.get("/{name}/importance", **described(answer=answers.Importance))
async def get_importance(name: Name, request: Request) -> Response:
    """Each feature's share in telling the labels or the numbers apart, largest first."""
    return await _show(name, request, reports.importance)


@router.get("/{name}/hardest", **described(answer=answers.Hardest))
async def get_hardest(
    name: Name, request: Request, limit: Annotated[int, Query(ge=1, le=1_000)] = 20
) -> Response:
    """The stored rows that their neighbours dispute most: mislabelled, or on a boundary."""
    return await _show(name, request, lambda model: reports.hardest(model, limit))


@router.get("/{name}/map", **described(answer=answers.Map))
async def get_map(
    name: Name, request: Request, limit: Annotated[int, Query(ge=1, le=5_000)] = 1_000
) -> Response:
    """A sample of the stored rows on their two principal axes, under each of the two metrics."""
    return await _show(name, request, lambda model: reports.flat_map(model, limit))


async def _show(name: str, request: Request, view: Callable[[Model], Any]) -> Response:
    return await runtime_of(request).read(Model, name, lambda model: respond(view(model)))
