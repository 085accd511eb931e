"""Models as wholes: creating, changing, listing, deleting, exporting and importing them."""

from fastapi import Request, Response

from nearwise_service.api.http import (
    Name,
    download,
    flag,
    read_body,
    read_json,
    request_key,
    respond,
    runtime_of,
)
from nearwise_service.api.models import answers
from nearwise_service.api.models.schemas import ModelChanges, ModelSettings, check_changes
from nearwise_service.api.openapi import PUBLISH, SNAPSHOT, described
from nearwise_service.api.routing import Router
from nearwise_service.models import commands as changes
from nearwise_service.models import reports as views
from nearwise_service.models.resource import Model

router = Router(prefix="/v1/models", tags=["models"])


@router.get("", **described(answer=answers.ModelList))
async def list_models(request: Request) -> Response:
    """Every model, by name."""
    summaries = await runtime_of(request).summaries(Model)
    return respond({"models": [{"name": name, **summary} for name, summary in summaries.items()]})


@router.put(
    "/{name}", **described(body=ModelSettings, answer=answers.ModelState, write=True, creates=True)
)
async def create_model(name: Name, request: Request) -> Response:
    """Create a model: 201; 200 if it exists with these settings; 409 if it has others."""
    body, key = await read_json(request, ModelSettings.model_validate)
    settings = body.model_dump(exclude_none=True)
    created, state = await changes.create(runtime_of(request), name, settings, key)
    return respond(state, 201 if created else 200)


@router.get("/{name}", **described(answer=answers.ModelState))
async def get_model(name: Name, request: Request) -> Response:
    """A model's settings, counts and accuracy, with warnings if it is not learning."""
    return await runtime_of(request).read(
        Model, name, lambda model: respond(views.state(model, name))
    )


@router.patch(
    "/{name}",
    **described(body=ModelChanges, answer=answers.ModelState, write=True, parameters=[PUBLISH]),
)
async def change_model(name: Name, request: Request) -> Response:
    """Change some settings. What the model has learned stays."""
    body, key = await read_json(request, check_changes)
    settings, publish = body.model_dump(exclude_none=True), flag(request, "publish")
    return respond(await changes.configure(runtime_of(request), name, settings, publish, key))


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
    body = await read_body(request)
    key = request_key(request, body)
    created, state = await changes.replace(runtime_of(request), name, body, key)
    return respond(state, 201 if created else 200)
