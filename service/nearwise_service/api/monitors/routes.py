"""Monitors as wholes: creating, changing, rescoring, shelving and deleting them."""

from functools import partial
from io import BytesIO

from fastapi import Request, Response

from nearwise_service.api.http import (
    Name,
    download,
    request_key,
    respond,
    runtime_of,
    write,
)
from nearwise_service.api.openapi import SNAPSHOT, described
from nearwise_service.api.routing import Router
from nearwise_service.fleets import members
from nearwise_service.monitors import baselines, commands, descriptions, reports, rescoring
from nearwise_service.monitors.resource import Monitor
from nearwise_service.schemas.common import NewName
from nearwise_service.schemas.monitors import answers
from nearwise_service.schemas.monitors.requests import (
    MonitorChanges,
    MonitorSettings,
    NewRescore,
    Shelving,
    span_between,
)

router = Router(prefix="/v1/monitors", tags=["monitors"])


@router.get("", **described(answer=answers.MonitorList))
async def list_monitors(request: Request) -> Response:
    """Every monitor, by name."""
    monitors = await runtime_of(request).survey(members.monitors)
    return respond(answers.MonitorList(monitors=monitors))


@router.put(
    "/{name}",
    **described(answer=answers.MonitorState, write=True, creates=True),
)
async def create_monitor(name: Name, body: MonitorSettings, request: Request) -> Response:
    """Create a monitor: 201; 200 if it exists with these settings; 409 if it has others."""
    runtime = runtime_of(request)
    config = await members.first_config(runtime, name) | commands.checked(body, runtime.limits)
    confirm = partial(commands.confirm, config=config)
    created, state = await write(request, Monitor, name, confirm, create=config)
    return await _show(request, name, state, 201 if created else 200)


@router.get("/{name}", **described(answer=answers.MonitorState))
async def get_monitor(name: Name, request: Request) -> Response:
    """A monitor's settings, baseline, last verdict and open alarm."""
    state = await runtime_of(request).read(Monitor, name, descriptions.describe)
    return await _show(request, name, state)


@router.patch("/{name}", **described(answer=answers.MonitorState, write=True))
async def change_monitor(name: Name, body: MonitorChanges, request: Request) -> Response:
    """Change some settings. History and labels stay.

    A change to `false_alarm_rate`, `treatments`, `smoothing`, `lags`, `running` or `inputs` fits
    the baseline's rows again, which closes an open alarm.
    """
    runtime = runtime_of(request)
    key = request_key(request)
    given = commands.checked(body, runtime.limits)
    state = await baselines.change_settings(runtime, name, given, key)
    return await _show(request, name, state)


@router.delete("/{name}", response_class=Response, **described(status=204, write=True))
async def delete_monitor(name: Name, request: Request) -> Response:
    """Delete a monitor and its history for good."""
    await runtime_of(request).delete(Monitor, name, request_key(request))
    return Response(status_code=204)


@router.post("/{name}/rename", **described(answer=answers.MonitorState, write=True))
async def rename_monitor(name: Name, body: NewName, request: Request) -> Response:
    """Give a monitor another name. It keeps its history, and its event streams end."""
    runtime = runtime_of(request)
    key = request_key(request)
    await runtime.rename(Monitor, name, body.name, key)
    runtime.start_job(Monitor, body.name)  # A rescore that ran under the old name has stopped.
    return await get_monitor(body.name, request)


@router.post(
    "/{name}/rescore",
    **described(answer=answers.MonitorState, status=202, write=True),
)
async def rescore_monitor(name: Name, body: NewRescore, request: Request) -> Response:
    """Judge stored readings again, by the baseline, labels and settings as they are now.

    The work goes on after the answer, until the monitor's `rescoring` is null. Labels and
    acknowledgements stay with their times. An old alarm that had one, and is not found again,
    stays as `superseded`.
    """
    span = span_between(body.start, body.end)
    state = await rescoring.begin(runtime_of(request), name, span, request_key(request))
    return await _show(request, name, state, 202)


@router.post("/{name}/shelve", **described(answer=answers.MonitorState, write=True))
async def shelve_monitor(name: Name, body: Shelving, request: Request) -> Response:
    """Announce no new alarm until a time. Readings are scored and alarms stored as ever."""
    shelve = partial(commands.shelve, shelving=body)
    state = await write(request, Monitor, name, shelve)
    return await _show(request, name, state)


@router.delete("/{name}/shelve", **described(answer=answers.MonitorState, write=True))
async def unshelve_monitor(name: Name, request: Request) -> Response:
    """End the shelving now. An alarm that opened meanwhile, and is still open, is announced."""
    state = await write(request, Monitor, name, commands.unshelve)
    return await _show(request, name, state)


@router.get("/{name}/snapshot", response_class=Response, **described(answer_content=SNAPSHOT))
async def export_monitor(name: Name, request: Request) -> Response:
    """The monitor without its history, as a file that `nearwise.load` reads."""
    file = BytesIO()
    await runtime_of(request).read(Monitor, name, lambda monitor: monitor.process.save(file))
    return download(name, file.getvalue())


async def _show(
    request: Request, name: str, state: answers.Description, status: int = 200
) -> Response:
    """Answer with a monitor's state, and what its history adds to that."""
    first_time = await runtime_of(request).browse(Monitor, name, reports.first_time)
    last = None if first_time is None else state["last"]  # Its values expire with its reading.
    shown: answers.MonitorState = {"name": name, **state, "first_time": first_time, "last": last}
    return respond(shown, status)
