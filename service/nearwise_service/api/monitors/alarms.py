"""A monitor's alarms, and its live stream of events."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated

import orjson
from fastapi import Depends, Header, Path, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent

from nearwise_service.api.http import Name, request_key, respond, runtime_of
from nearwise_service.api.monitors import answers
from nearwise_service.api.monitors.readings import End, Start
from nearwise_service.api.monitors.schemas import span_between
from nearwise_service.api.openapi import described
from nearwise_service.api.routing import Router
from nearwise_service.monitors import commands, events, reports
from nearwise_service.monitors.resource import Monitor

router = Router(prefix="/v1/monitors/{name}", tags=["alarms"])

AlarmId = Annotated[int, Path(ge=1, lt=2**63, description="The alarm's id.", examples=[1])]


@router.get("/alarms", **described(answer=answers.AlarmPage))
async def list_alarms(
    name: Name,
    request: Request,
    start: Start = None,
    end: End = None,
    acknowledged: Annotated[bool | None, Query(description="Only those that are, or not.")] = None,
    before: Annotated[int | None, Query(ge=1, lt=2**63, description="A page's `next`.")] = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
) -> Response:
    """The alarms that overlap a range of time, newest first."""
    span = span_between(start, end)
    return await runtime_of(request).browse(
        Monitor,
        name,
        lambda history: respond(reports.list_alarms(history, span, acknowledged, before, limit)),
    )


@router.get("/alarms/{id}", **described(answer=answers.Alarm))
async def get_alarm(name: Name, id: AlarmId, request: Request) -> Response:
    """One alarm."""
    find = partial(reports.find_alarm, id=id)
    return respond(await runtime_of(request).browse(Monitor, name, find))


@router.post("/alarms/{id}/acknowledge", **described(answer=answers.Alarm, write=True))
async def acknowledge_alarm(name: Name, id: AlarmId, request: Request) -> Response:
    """Mark an alarm as seen. It stays open until the process is back to normal."""
    acknowledge, key = partial(commands.acknowledge, id=id), request_key(request)
    return respond(await runtime_of(request).write(Monitor, name, acknowledge, request_key=key))


async def _first_cursor(
    name: Name,
    request: Request,
    after: Annotated[str | None, Query(description="Like Last-Event-ID, which wins.")] = None,
    last_event_id: Annotated[str | None, Header(description="Resume after this event.")] = None,
) -> events.Cursor:
    """A dependency, because a refusal must come before the stream starts."""
    locate = partial(events.locate, last_id=last_event_id or after)
    return await runtime_of(request).browse(Monitor, name, locate)


@router.get("/events", response_class=EventSourceResponse, **described())
async def stream_events(
    name: Name,
    request: Request,
    cursor: Annotated[events.Cursor, Depends(_first_cursor)],
    verdicts: Annotated[bool, Query(description="False leaves out the verdicts.")] = True,
) -> AsyncIterator[ServerSentEvent]:
    """Server-sent events, from now or from an event's id. The stream does not end by itself.

    `verdict` carries a Verdict. `alarm` carries an Alarm that has opened, closed, changed its
    fault, or been acknowledged or labelled. `reset` says that events were missed: the last 10,000
    are kept, and the id `0` asks for them all.
    """
    # An id without data is no event, but a client resumes from it all the same.
    yield ServerSentEvent(id=str(cursor), comment="ping")
    async for run in events.follow(runtime_of(request), name, cursor):
        for id, kind, data in run:
            if verdicts or kind != "verdict":
                yield ServerSentEvent(id=str(id), event=kind, raw_data=orjson.dumps(data).decode())
        if not verdicts and run[-1].kind == "verdict":
            yield ServerSentEvent(id=str(run[-1].id))
