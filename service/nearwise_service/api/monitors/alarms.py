"""A monitor's alarms, and its live stream of events."""

import time
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated

import orjson
from fastapi import APIRouter, Header, Path, Query, Request, Response
from fastapi.responses import StreamingResponse

from nearwise_service.api.http import Name, request_key, respond, runtime_of
from nearwise_service.api.monitors import answers
from nearwise_service.api.monitors.readings import End, Start
from nearwise_service.api.monitors.schemas import span_between
from nearwise_service.api.openapi import described
from nearwise_service.monitors import commands as changes
from nearwise_service.monitors import events
from nearwise_service.monitors import reports as views
from nearwise_service.monitors.resource import Monitor

router = APIRouter(prefix="/v1/monitors/{name}", tags=["alarms"])

AlarmId = Annotated[int, Path(ge=1, lt=2**63, description="The alarm's id.", examples=[1])]
PING = b": ping\n\n"
PING_SECONDS = 15
EVENT_STREAM = "text/event-stream"
# The second header stops nginx from holding events back.
UNBUFFERED = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}


def _encode(event: events.Event) -> bytes:
    head = f"id: {event.id}\nevent: {event.kind}\ndata: "
    return head.encode() + orjson.dumps(event.data) + b"\n\n"


EXAMPLE = _encode(events.Event(events.Cursor(0x5EED, 42), "verdict", answers.VERDICT)).decode()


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
        lambda history: respond(views.list_alarms(history, span, acknowledged, before, limit)),
    )


@router.get("/alarms/{id}", **described(answer=answers.Alarm))
async def get_alarm(name: Name, id: AlarmId, request: Request) -> Response:
    """One alarm."""
    find = partial(views.find_alarm, id=id)
    return respond(await runtime_of(request).browse(Monitor, name, find))


@router.post("/alarms/{id}/acknowledge", **described(answer=answers.Alarm, write=True))
async def acknowledge_alarm(name: Name, id: AlarmId, request: Request) -> Response:
    """Mark an alarm as seen. It stays open until the process is back to normal."""
    acknowledge, key = partial(changes.acknowledge, id=id), request_key(request)
    return respond(await runtime_of(request).write(Monitor, name, acknowledge, request_key=key))


@router.get(
    "/events",
    response_class=StreamingResponse,
    **described(answer_content={EVENT_STREAM: {"schema": {"type": "string"}, "example": EXAMPLE}}),
)
async def stream_events(
    name: Name,
    request: Request,
    verdicts: Annotated[bool, Query(description="False sends only alarms.")] = True,
    after: Annotated[str | None, Query(description="Like Last-Event-ID, which wins.")] = None,
    last_event_id: Annotated[str | None, Header(description="Resume after this event.")] = None,
) -> Response:
    """Server-sent events, from now or from an event's id. The stream does not end by itself.

    `verdict` carries a Verdict. `alarm` carries an Alarm that has opened, closed, changed its
    fault, or been acknowledged or labelled. `reset` says that events were missed: the last 10,000
    are kept, and the id `0` asks for them all.
    """
    runtime = runtime_of(request)
    locate = partial(events.locate, last_id=last_event_id or after)
    cursor = await runtime.browse(Monitor, name, locate)
    stream = _frames(events.follow(runtime, name, cursor), verdicts)
    return StreamingResponse(stream, headers=UNBUFFERED, media_type=EVENT_STREAM)


async def _frames(runs: AsyncIterator[list[events.Event]], verdicts: bool) -> AsyncIterator[bytes]:
    """Pings keep proxies from closing a quiet stream, and reveal a client that has gone."""
    yield PING
    sent = time.monotonic()
    async for run in runs:
        frames = b"".join(_encode(event) for event in run if verdicts or event.kind != "verdict")
        if frames or time.monotonic() > sent + PING_SECONDS:
            yield frames or PING
            sent = time.monotonic()
