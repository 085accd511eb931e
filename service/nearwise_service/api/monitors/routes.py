"""Monitors as wholes, and what they are taught: a baseline and labels."""

from functools import partial
from io import BytesIO
from typing import Annotated

from fastapi import Path, Request, Response

from nearwise.errors import InputError
from nearwise_service.api.http import Name, download, read_json, request_key, respond, runtime_of
from nearwise_service.api.monitors import answers
from nearwise_service.api.monitors.schemas import (
    MonitorSettings,
    NewBaseline,
    NewLabel,
    SimilarQuery,
)
from nearwise_service.api.openapi import SNAPSHOT, described
from nearwise_service.api.routing import Router
from nearwise_service.errors import NotFound
from nearwise_service.monitors import commands, reports, similar
from nearwise_service.monitors.records import Json
from nearwise_service.monitors.resource import Monitor
from nearwise_service.runtime.registry import Runtime

router = Router(prefix="/v1/monitors", tags=["monitors"])

LabelId = Annotated[int, Path(ge=1, lt=2**63, description="The label's id.", examples=[1])]


@router.get("", **described(answer=answers.MonitorList))
async def list_monitors(request: Request) -> Response:
    """Every monitor, by name."""
    summaries = await runtime_of(request).summaries(Monitor)
    return respond({"monitors": [reports.brief(*named) for named in summaries.items()]})


@router.put(
    "/{name}",
    **described(body=MonitorSettings, answer=answers.MonitorState, write=True, creates=True),
)
async def create_monitor(name: Name, request: Request) -> Response:
    """Create a monitor: 201; 200 if it exists with these settings; 409 if it has others."""
    runtime = runtime_of(request)
    body, key = await read_json(request, MonitorSettings.model_validate)
    config = commands.checked(body.model_dump(), runtime.limits)
    confirm = partial(commands.confirm, config=config)
    created, state = await runtime.write(Monitor, name, confirm, create=config, request_key=key)
    return respond(await _completed(runtime, name, state), 201 if created else 200)


@router.get("/{name}", **described(answer=answers.MonitorState))
async def get_monitor(name: Name, request: Request) -> Response:
    """A monitor's settings, baseline, last verdict and open alarm."""
    runtime = runtime_of(request)
    state = await runtime.read(Monitor, name, Monitor.describe)
    return respond(await _completed(runtime, name, state))


@router.patch("/{name}", **described(body=MonitorSettings, answer=answers.MonitorState, write=True))
async def change_monitor(name: Name, request: Request) -> Response:
    """Change some settings. History and labels stay.

    A change to `false_alarm_rate`, `treatments`, `smoothing` or `lags` fits the baseline's rows
    again, which closes an open alarm.
    """
    runtime = runtime_of(request)
    body, key = await read_json(request, MonitorSettings.model_validate)
    given = commands.checked(body.model_dump(exclude_unset=True), runtime.limits)
    configure = partial(commands.configure, changes=given, limits=runtime.limits)
    state = await runtime.write(Monitor, name, configure, request_key=key)
    return respond(await _completed(runtime, name, state))


@router.delete("/{name}", response_class=Response, **described(status=204, write=True))
async def delete_monitor(name: Name, request: Request) -> Response:
    """Delete a monitor and its history for good."""
    await runtime_of(request).delete(Monitor, name, request_key(request))
    return Response(status_code=204)


@router.put(
    "/{name}/baseline", **described(body=NewBaseline, answer=answers.FittedBaseline, write=True)
)
async def set_baseline(name: Name, request: Request) -> Response:
    """Take the stored readings of these ranges as normal, until another baseline is set.

    A monitor's first baseline also judges the readings that are stored after its last range.
    A later one leaves stored verdicts as they are, and closes an open alarm.
    """
    runtime = runtime_of(request)
    body, key = await read_json(request, NewBaseline.model_validate)
    ranges = [each.span for each in body.ranges]
    fit = partial(commands.set_baseline, ranges=ranges, limits=runtime.limits)
    return respond(await runtime.write(Monitor, name, fit, request_key=key))


@router.get("/{name}/baseline", **described(answer=answers.Baseline))
async def get_baseline(name: Name, request: Request) -> Response:
    """The baseline's ranges, its limit, and what it made of each tag."""
    baseline = await runtime_of(request).read(Monitor, name, Monitor.describe_baseline)
    if baseline is None:
        raise NotFound(f"The monitor {name!r} has no baseline yet. PUT one here.")
    return respond(baseline)


@router.post(
    "/{name}/labels", **described(body=NewLabel, answer=answers.Label, status=201, write=True)
)
async def add_label(name: Name, request: Request) -> Response:
    """Name the fault in a range of stored readings, or in an alarm, and learn it."""
    runtime = runtime_of(request)
    body, key = await read_json(request, NewLabel.model_validate)
    add = partial(commands.add_label, name=body.label, what=body.what, limits=runtime.limits)
    return respond(await runtime.write(Monitor, name, add, request_key=key), 201)


@router.get("/{name}/labels", **described(answer=answers.LabelList))
async def list_labels(name: Name, request: Request) -> Response:
    """Every label, in the order in which they were given."""
    return await runtime_of(request).read(
        Monitor, name, lambda monitor: respond({"labels": list(monitor.labels.values())})
    )


@router.delete("/{name}/labels/{id}", response_class=Response, **described(status=204, write=True))
async def remove_label(name: Name, id: LabelId, request: Request) -> Response:
    """Leave the fault library as if this label had never been sent."""
    remove = partial(commands.remove_label, id=id)
    await runtime_of(request).write(Monitor, name, remove, request_key=request_key(request))
    return Response(status_code=204)


@router.post(
    "/{name}/similar",
    **described(body=SimilarQuery, answer=answers.SimilarEpisodes, read_only=True),
)
async def find_similar(name: Name, request: Request) -> Response:
    """Other episodes like this one, nearest first: labelled ranges, and recent alarms."""
    runtime = runtime_of(request)
    body, _ = await read_json(request, SimilarQuery.model_validate)
    if body.k > runtime.limits.max_k:
        raise InputError(f"k may be at most {runtime.limits.max_k:,} (NEARWISE_MAX_K).")
    gather = partial(similar.gather, what=body.what, limits=runtime.limits)
    query, alarms = await runtime.browse(Monitor, name, gather)
    rank = partial(similar.rank, query=query, alarms=alarms, k=body.k)
    return respond(await runtime.read(Monitor, name, rank))


@router.get("/{name}/snapshot", response_class=Response, **described(answer_content=SNAPSHOT))
async def export_monitor(name: Name, request: Request) -> Response:
    """The monitor without its history, as a file that `nearwise.load` reads."""
    file = BytesIO()
    await runtime_of(request).read(Monitor, name, lambda monitor: monitor.process.save(file))
    return download(name, file.getvalue())


async def _completed(runtime: Runtime, name: str, state: Json) -> Json:
    first_time = await runtime.browse(Monitor, name, reports.first_time)
    return {"name": name, **state, "first_time": first_time}
