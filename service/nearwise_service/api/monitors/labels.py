"""What a monitor is taught: faults, stretches that were normal, and which episodes are alike."""

from functools import partial
from typing import Annotated

from fastapi import Path, Request, Response

from nearwise.errors import InputError
from nearwise_service.api.http import Name, read_json, request_key, respond, runtime_of
from nearwise_service.api.monitors.schemas import LabelChange, NewLabel, SimilarQuery
from nearwise_service.api.openapi import described
from nearwise_service.api.routing import Router
from nearwise_service.monitors import commands, reports
from nearwise_service.monitors.resource import Monitor
from nearwise_service.schemas.monitors import answers

router = Router(prefix="/v1/monitors/{name}", tags=["labels"])

LabelId = Annotated[int, Path(ge=1, lt=2**63, description="The label's id.", examples=[1])]


@router.post("/labels", **described(body=NewLabel, answer=answers.Label, status=201, write=True))
async def add_label(name: Name, request: Request) -> Response:
    """Name the fault in a range of stored readings or in an alarm, or mark it as normal."""
    runtime = runtime_of(request)
    body, key = await read_json(request, NewLabel.model_validate)
    if (answer := await runtime.answered(Monitor, name, key)) is None:
        read = partial(commands.label_command, name=body.label, what=body.what)
        command = await runtime.browse(Monitor, name, read)
        add = partial(commands.add_label, command=command, limits=runtime.limits)
        answer = await commands.teach(runtime, name, lambda trial: trial.apply(command), add, key)
    return respond(answer, 201)


@router.get("/labels", **described(answer=answers.LabelList))
async def list_labels(name: Name, request: Request) -> Response:
    """Every label and mark, in the order in which they were given."""
    labels = await runtime_of(request).read(
        Monitor, name, lambda monitor: list(map(monitor.describe_label, monitor.labels))
    )
    return respond({"labels": labels})


@router.patch("/labels/{id}", **described(body=LabelChange, answer=answers.Label, write=True))
async def rename_label(name: Name, id: LabelId, request: Request) -> Response:
    """Give a label another name. The alarms that it has named keep theirs until a rescore."""
    runtime = runtime_of(request)
    body, key = await read_json(request, LabelChange.model_validate)
    rename = partial(
        commands.rename_label, id=id, name=body.label, every=body.all, limits=runtime.limits
    )
    ahead = partial(commands.rename_on_copy, id=id, name=body.label, every=body.all)
    return respond(await commands.teach(runtime, name, ahead, rename, key))


@router.delete("/labels/{id}", response_class=Response, **described(status=204, write=True))
async def remove_label(name: Name, id: LabelId, request: Request) -> Response:
    """Leave the monitor as if this label or mark had never been sent."""
    remove = partial(commands.remove_label, id=id)
    runtime, key = runtime_of(request), request_key(request)
    await commands.teach(runtime, name, lambda trial: trial.process.remove_episode(id), remove, key)
    return Response(status_code=204)


@router.post(
    "/similar", **described(body=SimilarQuery, answer=answers.SimilarEpisodes, read_only=True)
)
async def find_similar(name: Name, request: Request) -> Response:
    """Other episodes like this one, nearest first: labelled ranges, and recent alarms."""
    runtime = runtime_of(request)
    body, _ = await read_json(request, SimilarQuery.model_validate)
    if body.k > runtime.limits.max_k:
        raise InputError(f"k may be at most {runtime.limits.max_k:,} (NEARWISE_MAX_K).")
    gather = partial(reports.episodes_to_compare, what=body.what, limits=runtime.limits)
    query, alarms = await runtime.browse(Monitor, name, gather)
    rank = partial(reports.similar, query=query, alarms=alarms, k=body.k)
    return respond(await runtime.read(Monitor, name, rank))
