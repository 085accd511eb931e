"""A monitor's soft sensors, and their lab values."""

from functools import partial
from io import BytesIO
from typing import Annotated

import numpy as np
from fastapi import Query, Request, Response
from starlette.concurrency import run_in_threadpool

from nearwise.errors import InputError
from nearwise_service.api.http import (
    Name,
    off_loop,
    parse,
    read_body,
    respond,
    runtime_of,
    write,
)
from nearwise_service.api.monitors.readings import MOST_READINGS, End, Start
from nearwise_service.api.openapi import described, post_rows
from nearwise_service.api.routing import Router
from nearwise_service.api.uploads import is_file, reading
from nearwise_service.formats.lab import LabValues, by_time, read_lab
from nearwise_service.monitors.resource import Monitor
from nearwise_service.monitors.sensors import learning, samples
from nearwise_service.runtime.limits import check_shape
from nearwise_service.runtime.registry import Runtime
from nearwise_service.schemas.common import one_or_many
from nearwise_service.schemas.monitors.answers import Deleted
from nearwise_service.schemas.monitors.requests import Time, span_between
from nearwise_service.schemas.monitors.sensors import (
    NewSample,
    SampleIntake,
    SamplePage,
    SensorList,
    SensorSettings,
    SensorState,
)
from nearwise_service.schemas.monitors.times import key_of, seconds

router = Router(prefix="/v1/monitors/{name}/sensors", tags=["sensors"])


@post_rows(
    router,
    "/{sensor}/samples",
    "upload_samples",
    body=NewSample | list[NewSample],
    answer=SampleIntake,
)
async def add_samples(
    name: Name,
    sensor: Name,
    request: Request,
    column: Annotated[str | None, Query(description="For files. That of the lab value.")] = None,
) -> Response:
    """Store lab values, and answer once the sensor has learned from them. The first create it.

    They may come late, out of order, or before their readings. A second value for one time
    corrects the first.
    """
    runtime = runtime_of(request)
    body = await read_body(request)
    if is_file(request):
        lab = await run_in_threadpool(read_lab, BytesIO(body), sensor, column, *reading(request))
    elif given := [option for option in ("timezone", "column") if option in request.query_params]:
        raise InputError(f"{given[0]!r} is for files, and this body is JSON.")
    else:
        lab = await off_loop(len(body), _from_json, body)
    values = dict(zip(map(key_of, lab.times.tolist()), lab.values.tolist(), strict=True))
    warnings = lab.warnings
    if not values:
        raise InputError(" ".join(["There is no lab value in this request.", *warnings]))
    check_shape(len(values), 1, runtime.limits)
    add = partial(samples.add, name=sensor, values=values, limits=runtime.limits)
    counts = await write(request, Monitor, name, add)
    await learning.run(runtime, name)
    state = await _state(runtime, name, sensor)
    return respond(SampleIntake(**counts, sensor=state, warnings=warnings + state["warnings"]))


@router.get("/{sensor}/samples", **described(answer=SamplePage))
async def list_samples(
    name: Name,
    sensor: Name,
    request: Request,
    start: Start = None,
    end: End = None,
    before: Annotated[Time | None, Query(description="A page's `next`.")] = None,
    limit: Annotated[int, Query(ge=1, le=MOST_READINGS)] = 1000,
) -> Response:
    """A sensor's lab values, newest first, each with what it had expected."""
    span = span_between(start, end)
    if before is not None:
        span = span._replace(end=min(span.end, before - 1))
    runtime = runtime_of(request)
    monitor = await runtime.read(Monitor, name, Monitor.copy)
    read = partial(samples.listed, monitor, sensor, span, limit)
    return respond(await runtime.browse(Monitor, name, read))


@router.delete("/{sensor}/samples", **described(answer=Deleted, write=True))
async def delete_samples(
    name: Name, sensor: Name, request: Request, start: Start = None, end: End = None
) -> Response:
    """Delete the lab values of a range. The sensor forgets them."""
    if start is None and end is None:
        raise InputError("Give 'start', 'end' or both, to say which lab values to delete.")
    runtime = runtime_of(request)
    remove = partial(samples.remove, name=sensor, span=span_between(start, end))
    answer = await write(request, Monitor, name, remove)
    await learning.run(runtime, name)
    return respond(answer)


@router.get("", **described(answer=SensorList))
async def list_sensors(name: Name, request: Request) -> Response:
    """A monitor's soft sensors, by name."""
    runtime = runtime_of(request)
    monitor = await runtime.read(Monitor, name, Monitor.copy)
    reads = [partial(samples.describe, monitor, each) for each in sorted(monitor.sensors.named)]
    return respond({"sensors": [await runtime.browse(Monitor, name, read) for read in reads]})


@router.put("/{sensor}", **described(answer=SensorState, write=True, creates=True))
async def set_sensor(name: Name, sensor: Name, body: SensorSettings, request: Request) -> Response:
    """Create a sensor: 201. Or give one other settings, under which it learns anew: 200."""
    runtime = runtime_of(request)
    set_up = partial(samples.set_up, name=sensor, settings=body, limits=runtime.limits)
    created = await write(request, Monitor, name, set_up)
    await learning.run(runtime, name)
    return respond(await _state(runtime, name, sensor), 201 if created else 200)


@router.get("/{sensor}", **described(answer=SensorState))
async def get_sensor(name: Name, sensor: Name, request: Request) -> Response:
    """A sensor's error beside that of holding the last lab value, and the tags that matter."""
    return respond(await _state(runtime_of(request), name, sensor))


@router.delete("/{sensor}", response_class=Response, **described(status=204, write=True))
async def delete_sensor(name: Name, sensor: Name, request: Request) -> Response:
    """Delete a sensor and its lab values. Stored readings keep the estimates that they got."""
    delete = partial(samples.delete, name=sensor)
    await write(request, Monitor, name, delete)
    return Response(status_code=204)


async def _state(runtime: Runtime, name: str, sensor: str) -> SensorState:
    monitor = await runtime.read(Monitor, name, Monitor.copy)
    return await runtime.browse(Monitor, name, partial(samples.describe, monitor, sensor))


def _from_json(body: bytes) -> LabValues:
    sent = parse(body, one_or_many(NewSample))
    given = sent if type(sent) is list else [sent]
    times = np.array([seconds(each.time) for each in given])
    return by_time(times, np.array([each.value for each in given], float))
