"""A monitor's readings: sending, listing and deleting them."""

from functools import partial
from typing import Annotated

from fastapi import Query, Request, Response

from nearwise.errors import InputError
from nearwise.monitor import ProcessMonitor
from nearwise_service.api.http import (
    Name,
    hold,
    off_loop,
    read_body,
    request_key,
    respond,
    runtime_of,
    write,
)
from nearwise_service.api.openapi import described, post_rows
from nearwise_service.api.routing import Router
from nearwise_service.api.uploads import is_file, read_json, read_upload
from nearwise_service.errors import NotFound
from nearwise_service.fleets import members
from nearwise_service.monitors import commands, intake, reports
from nearwise_service.monitors.resource import Monitor
from nearwise_service.schemas.monitors import answers
from nearwise_service.schemas.monitors.requests import (
    NewReading,
    ReadingTable,
    Time,
    span_between,
)
from nearwise_service.settings import Limits
from nearwise_service.store import History

router = Router(prefix="/v1/monitors/{name}", tags=["readings"])

Start = Annotated[Time | None, Query(description="The earliest time to include.")]
End = Annotated[Time | None, Query(description="The latest time to include.")]
Tags = Annotated[list[str] | None, Query(description="Show only these tags.")]
Verdicts = Annotated[bool, Query(description="False leaves them out of the answer.")]
DryRun = Annotated[bool, Query(description="Store nothing, and tell what would be.")]
MOST_READINGS = 10_000


@post_rows(
    router,
    "/readings",
    "upload_readings",
    body=NewReading | list[NewReading] | ReadingTable,
    answer=answers.Intake,
)
async def add_readings(
    name: Name, request: Request, verdicts: Verdicts = True, preview: DryRun = False
) -> Response:
    """Store and judge readings, all or none. The first write to a new name creates the monitor.

    A repeated reading changes nothing. For a time already stored, new tags are merged in and
    conflicts reported. A reading older than the newest is stored, but not scored.
    """
    runtime = runtime_of(request)
    limits = runtime.limits
    body = await read_body(request)
    if is_file(request):
        batch = intake.Batch.of_file(await read_upload(request, body, timed=True))
    else:
        refuse_timezone(request)
        batch = await off_loop(len(body), _from_json, body, limits)
    hold(request, batch.rows.values.nbytes - len(body))
    if preview:
        config = await members.first_config(runtime, name)
        return respond(await intake.preview(runtime, name, batch, config))
    send = partial(intake.send, runtime, name, batch, key=request_key(request), verdicts=verdicts)
    try:
        return respond(await send(None))
    except NotFound:
        return respond(await send(await members.first_config(runtime, name)))


@router.get("/readings", **described(answer=answers.ReadingPage))
async def list_readings(
    name: Name,
    request: Request,
    start: Start = None,
    end: End = None,
    after: Annotated[Time | None, Query(description="A page's `next`.")] = None,
    limit: Annotated[int, Query(ge=1, le=MOST_READINGS)] = 1000,
    points: Annotated[
        int | None,
        Query(
            ge=1,
            le=MOST_READINGS,
            description="Thin the whole range to at most this many readings, for a plot: the "
            "highest severity of each slice of time, and the highs and lows of the tags shown.",
        ),
    ] = None,
    tags: Tags = None,
    expected: Annotated[
        bool, Query(description="Add what each tag should read, under the present baseline.")
    ] = False,
) -> Response:
    """Stored readings with their scores, oldest first."""
    span = span_between(start, end)
    if after is not None:
        span = span._replace(start=max(span.start, after + 1))
    runtime = runtime_of(request)
    process = await runtime.read(Monitor, name, _process) if expected else None

    def read(history: History) -> Response:
        count = points or limit
        page = reports.list_readings(history, span, tags, count, thin=bool(points), process=process)
        return respond(page)

    return await runtime.browse(Monitor, name, read)


@router.get("/drift", **described(answer=answers.DriftReport))
async def get_drift(
    name: Name,
    request: Request,
    start: Start = None,
    end: End = None,
    points: Annotated[int, Query(ge=1, le=500, description="Slices of the range.")] = 100,
    tags: Tags = None,
) -> Response:
    """How far each tag stands from the present baseline: now, and over a range of time."""
    runtime = runtime_of(request)
    span = span_between(start, end)
    process = await runtime.read(Monitor, name, _process)
    read = partial(reports.drift, process=process, asked=span, tags=tags, points=points)
    return respond(await runtime.browse(Monitor, name, read))


@router.delete("/readings", **described(answer=answers.Deleted, write=True))
async def delete_readings(
    name: Name, request: Request, start: Start = None, end: End = None
) -> Response:
    """Delete the readings of a range. The baseline and the labels keep their own copies.

    If the newest goes, an open alarm closes, and readings after those left are scored again.
    """
    if start is None and end is None:
        raise InputError("Give 'start', 'end' or both, to say which readings to delete.")
    delete = partial(commands.delete_readings, span=span_between(start, end))
    return respond(await write(request, Monitor, name, delete))


def _process(monitor: Monitor) -> ProcessMonitor:
    return monitor.process.copy()


def refuse_timezone(request: Request) -> None:
    if "timezone" in request.query_params:
        raise InputError("'timezone' is for files. In JSON, give each time its offset from UTC.")


def _from_json(body: bytes, limits: Limits) -> intake.Batch:
    return intake.Batch.of(read_json(body, limits, NewReading, ReadingTable), limits)
