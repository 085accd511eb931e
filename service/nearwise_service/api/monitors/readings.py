"""A monitor's readings: sending, listing and deleting them."""

from functools import partial
from typing import Annotated, Any

import numpy as np
from fastapi import Query, Request, Response

from nearwise._inputs.features import Block
from nearwise.errors import InputError
from nearwise_service.api.http import (
    Name,
    hold,
    off_loop,
    parse,
    read_body,
    request_key,
    respond,
    runtime_of,
)
from nearwise_service.api.monitors import answers
from nearwise_service.api.monitors.schemas import (
    DEFAULTS,
    NewReading,
    ReadingTable,
    Time,
    span_between,
)
from nearwise_service.api.openapi import described
from nearwise_service.api.routing import Router
from nearwise_service.api.schemas import one_or_many
from nearwise_service.api.uploads import is_file, read_upload
from nearwise_service.monitors import commands, intake, reports
from nearwise_service.monitors.resource import Monitor
from nearwise_service.monitors.times import key_of
from nearwise_service.runtime.limits import check_shape
from nearwise_service.runtime.points import gather
from nearwise_service.settings import Limits

router = Router(prefix="/v1/monitors/{name}", tags=["readings"])

Start = Annotated[Time | None, Query(description="The earliest time to include.")]
End = Annotated[Time | None, Query(description="The latest time to include.")]
MOST_READINGS = 10_000


@router.post(
    "/readings",
    **described(
        body=NewReading | list[NewReading] | ReadingTable,
        answer=answers.Intake,
        write=True,
        files=True,
    ),
)
async def add_readings(
    name: Name,
    request: Request,
    verdicts: Annotated[bool, Query(description="False leaves them out of the answer.")] = True,
) -> Response:
    """Store and judge readings, all or none. The first write to a new name creates the monitor.

    A repeated reading changes nothing. For a time already stored, new tags are merged in and
    conflicts reported. A reading older than the newest is stored, but not scored.
    """
    runtime = runtime_of(request)
    limits, body = runtime.limits, await read_body(request)
    if is_file(request):
        batch = await _from_file(request, body)
    elif "timezone" in request.query_params:
        raise InputError("'timezone' is for files. In JSON, give each time its offset from UTC.")
    else:
        batch = await off_loop(len(body), _from_json, body, limits)
    hold(request, batch.block.values.nbytes - len(body))
    take = partial(intake.take, batch=batch, limits=limits, verdicts=verdicts)
    key = request_key(request, body)
    return respond(await runtime.write(Monitor, name, take, create=DEFAULTS, request_key=key))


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
            description="Thin the whole range to at most this many readings, for a plot: from "
            "each slice of time, the one with the highest score.",
        ),
    ] = None,
    tags: Annotated[list[str] | None, Query(description="Show only these tags' values.")] = None,
) -> Response:
    """Stored readings with their scores, oldest first."""
    span = span_between(start, end)
    if after is not None:
        span = span._replace(start=max(span.start, after + 1))
    count, thin = points or limit, points is not None
    return await runtime_of(request).browse(
        Monitor,
        name,
        lambda history: respond(reports.list_readings(history, span, tags, count, thin=thin)),
    )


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
    key = request_key(request)
    return respond(await runtime_of(request).write(Monitor, name, delete, request_key=key))


async def _from_file(request: Request, body: bytes) -> intake.Batch:
    table = await read_upload(request, body, timed=True)
    assert table.times is not None
    keys = [key_of(time) for time in table.times.tolist()]
    return intake.Batch(Block(table.names, table.values), keys, table.warnings)


def _from_json(body: bytes, limits: Limits) -> intake.Batch:
    def validate(data: Any) -> Any:
        tabular = type(data) is dict and bool(data.keys() & {"columns", "rows"})
        rows = data.get("rows") if tabular else data
        check_shape(len(rows) if type(rows) is list else 1, 0, limits)
        return ReadingTable.model_validate(data) if tabular else one_or_many(NewReading)(data)

    sent = parse(body, validate)
    if isinstance(sent, ReadingTable):
        values = np.array(sent.rows, dtype=float).reshape(-1, len(sent.columns))
        return intake.Batch(Block(tuple(sent.columns), values), sent.times or [None] * len(values))
    readings = sent if type(sent) is list else [sent]
    block = gather([reading.values for reading in readings], limits)
    return intake.Batch(block, [reading.time for reading in readings])
