"""What a monitor is taught: faults, what was normal, and which episodes are alike."""

from functools import partial
from typing import Annotated

from fastapi import Path, Query, Request, Response

from nearwise.errors import InputError
from nearwise_service.api.http import Name, request_key, respond, runtime_of
from nearwise_service.api.openapi import described
from nearwise_service.api.routing import Router
from nearwise_service.fleets import members
from nearwise_service.fleets.resource import fleet_of
from nearwise_service.monitors import descriptions, labels, previews, search, similar
from nearwise_service.monitors.resource import Monitor
from nearwise_service.schemas.monitors import answers
from nearwise_service.schemas.monitors.requests import (
    LabelChange,
    NewLabel,
    SearchQuery,
    SimilarQuery,
)

router = Router(prefix="/v1/monitors/{name}", tags=["labels"])

LabelId = Annotated[int, Path(ge=1, lt=2**63, description="The label's id.", examples=[1])]
Preview = Annotated[bool, Query(description="Store nothing, and tell what a mark would silence.")]


@router.post("/labels", **described(answer=answers.AddedLabel, write=True, creates=True))
async def add_label(
    name: Name, body: NewLabel, request: Request, preview: Preview = False
) -> Response:
    """Name the fault in a range of stored readings or in an alarm, or mark it as normal.

    The answer is 201, or 200 for a preview. The same label from the same start is stored once.
    """
    runtime = runtime_of(request)
    key = None if preview else request_key(request)
    if answer := await runtime.answered(Monitor, name, key):
        return respond(answer, 201)
    trial = await runtime.read(Monitor, name, Monitor.copy)
    read = partial(labels.label_command, trial, body.label, body.subject, runtime.limits)
    command = await runtime.browse(Monitor, name, read)
    if preview:
        return respond(await runtime.work(Monitor, name, partial(previews.label, trial, command)))
    lesson = partial(labels.adding, command=command)
    return respond(await labels.teach(runtime, name, lesson, key), 201)


@router.post("/drift/accept", **described(answer=answers.Label, status=201, write=True))
async def accept_drift(name: Name, request: Request) -> Response:
    """Take the tags' present offsets as normal, from now on. An open drift closes.

    It is listed among the labels, and deleting it there undoes it.
    """
    key = request_key(request)
    return respond(await labels.teach(runtime_of(request), name, labels.accepting, key), 201)


@router.get("/labels", **described(answer=answers.LabelList))
async def list_labels(name: Name, request: Request) -> Response:
    """Every label, mark and accepted drift, in the order in which they were given."""

    def listed(monitor: Monitor) -> answers.LabelList:
        return {"labels": [descriptions.label(monitor, id) for id in monitor.labels]}

    return respond(await runtime_of(request).read(Monitor, name, listed))


@router.patch("/labels/{id}", **described(answer=answers.Label, write=True))
async def rename_label(name: Name, id: LabelId, body: LabelChange, request: Request) -> Response:
    """Give a label another name. The alarms that it has named keep theirs until a rescore."""
    runtime = runtime_of(request)
    lesson = partial(labels.renaming, id=id, change=body, limits=runtime.limits)
    return respond(await labels.teach(runtime, name, lesson, request_key(request), id))


@router.delete("/labels/{id}", response_class=Response, **described(status=204, write=True))
async def remove_label(name: Name, id: LabelId, request: Request) -> Response:
    """Leave the monitor as if this label, mark or accepted drift had never been sent."""
    lesson = partial(labels.removing, id=id)
    await labels.teach(runtime_of(request), name, lesson, request_key(request), id)
    return Response(status_code=204)


@router.post("/search", **described(answer=answers.Matches, read_only=True))
async def search_history(name: Name, body: SearchQuery, request: Request) -> Response:
    """The stretches most like this one in the whole history, whether or not they alarmed.

    They come nearest first, and overlap neither the stretch asked about nor each other.
    """
    runtime = runtime_of(request)
    trial = await runtime.read(Monitor, name, Monitor.copy)
    others = {}
    if body.fleet:
        fleets = await runtime.survey(members.stored)
        others = {each.name: each.history for each in fleets.get(fleet_of(name) or "", [])}
        if others.pop(name, None) is None:
            raise InputError(f"The monitor {name!r} is in no fleet. Search without 'fleet'.")
    found = await runtime.work(Monitor, name, partial(search.find, name, trial, body, others))
    for match in found["matches"]:
        match["label"] = await runtime.read(
            Monitor, match["monitor"], partial(search.label_of, match)
        )
    return respond(found)


@router.post("/similar", **described(answer=answers.SimilarEpisodes, read_only=True))
async def find_similar(name: Name, body: SimilarQuery, request: Request) -> Response:
    """Other episodes like this one, nearest first: labelled ranges, and recent alarms."""
    runtime = runtime_of(request)
    trial = await runtime.read(Monitor, name, Monitor.copy)
    find = partial(similar.find, trial, body, runtime.limits)
    return respond(await runtime.browse(Monitor, name, find))
