"""A monitor's alarms, and its live stream of events."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated

import orjson
from fastapi import Depends, Header, Path, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent

from nearwise_service.api.http import Name, respond, runtime_of, write
from nearwise_service.api.monitors.readings import End, Start
from nearwise_service.api.openapi import described
from nearwise_service.api.routing import Router
from nearwise_service.monitors import alarms, commands, events, reports
from nearwise_service.monitors.resource import Monitor
from nearwise_service.schemas.monitors import answers
from nearwise_service.schemas.monitors.requests import span_between

router = Router(prefix="/v1/monitors/{name}", tags=["alarms"])

AlarmId = Annotated[int, Path(ge=1, lt=2**63, description="The alarm's id.", examples=[1])]
Acknowledged = Annotated[
    bool | None, Query(description="Only those that are, or are neither that nor marked as normal.")
]


async def _listing(
    start: Start = None,
    end: End = None,
    kind: Annotated[answers.Kind | None, Query(description="Only those of this kind.")] = None,
    acknowledged: Acknowledged = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
    order: Annotated[alarms.Order, Query(description="The latest or highest is first.")] = "start",
    superseded: Annotated[bool, Query(description="Include those that a rescore retired.")] = False,
) -> alarms.Listing:
    kinds = alarms.KINDS if kind is None else [kind]
    return alarms.Listing(span_between(start, end), limit, order, kinds, acknowledged, superseded)


Listing = Annotated[alarms.Listing, Depends(_listing)]


@router.get("/alarms", **described(answer=answers.AlarmPage))
async def list_alarms(
    name: Name,
    request: Request,
    listing: Listing,
    before: Annotated[int | None, Query(ge=1, lt=2**63, description="A page's `next`.")] = None,
) -> Response:
    """The alarms that overlap a range of time."""
    page = partial(alarms.page, listing=listing, before=before)
    return await runtime_of(request).browse(Monitor, name, lambda history: respond(page(history)))


@router.get("/report", **described(answer=answers.AlarmReport))
async def report_alarms(
    name: Name, request: Request, start: Start = None, end: End = None
) -> Response:
    """The alarm load by the measures of ISA-18.2, from the range's first reading to its last."""
    runtime = runtime_of(request)
    span = span_between(start, end)
    period = await runtime.read(Monitor, name, lambda monitor: monitor.process.period, quick=True)
    report = partial(reports.alarm_load, asked=span, period=period)
    return respond(await runtime.browse(Monitor, name, report))


@router.get("/alarms/{id}", **described(answer=answers.Alarm))
async def get_alarm(name: Name, id: AlarmId, request: Request) -> Response:
    """One alarm."""
    find = partial(alarms.find, id=id)
    return respond(await runtime_of(request).browse(Monitor, name, find))


@router.post("/alarms/{id}/acknowledge", **described(answer=answers.Alarm, write=True))
async def acknowledge_alarm(name: Name, id: AlarmId, request: Request) -> Response:
    """Mark an alarm as seen, until its next notice. It stays open until the process is normal."""
    acknowledge = partial(commands.acknowledge, id=id)
    return respond(await write(request, Monitor, name, acknowledge))


async def _first_cursor(
    name: Name,
    request: Request,
    after: Annotated[str | None, Query(description="Like Last-Event-ID, which wins.")] = None,
    last_event_id: Annotated[str | None, Header(description="Resume after this event.")] = None,
) -> events.EventCursor:
    """A dependency, because a refusal must come before the stream starts."""
    locate = partial(events.locate, last_id=last_event_id or after)
    return await runtime_of(request).browse(Monitor, name, locate)


@router.get("/events", response_class=EventSourceResponse, **described())
async def stream_events(
    name: Name,
    request: Request,
    cursor: Annotated[events.EventCursor, Depends(_first_cursor)],
    verdicts: Annotated[bool, Query(description="False leaves out the verdicts.")] = True,
) -> AsyncIterator[ServerSentEvent]:
    """Server-sent events, from now or from an event's id. The stream does not end by itself.

    `verdict` carries a Verdict. `alarm` carries an Alarm that has opened, closed, got worse,
    changed its fault, or been acknowledged or labelled. `notice` carries a Notice: what whoever is
    on call must be told. `shelved` tells of shelving and of its end, and `rescored` that a rescore
    is over. `reset` says that events were missed: the last 10,000 are kept, and the id `0` asks
    for them all.
    """
    # An id without data is no event, but a client resumes from it all the same.
    yield ServerSentEvent(id=str(cursor), comment="ping")
    left_out = {events.BLANK} if verdicts else {events.BLANK, "verdict"}
    async for run in events.follow(runtime_of(request), name, cursor):
        for id, kind, data in run:
            if kind not in left_out:
                yield ServerSentEvent(id=str(id), event=kind, raw_data=orjson.dumps(data).decode())
        if run[-1].kind in left_out:
            yield ServerSentEvent(id=str(run[-1].id))
