"""Fleets, and the list of every monitor's alarms."""

from collections import defaultdict
from functools import partial
from typing import Annotated

from fastapi import Query, Request, Response

from nearwise_service.api.http import (
    Name,
    hold,
    off_loop,
    read_body,
    request_key,
    respond,
    runtime_of,
)
from nearwise_service.api.monitors.alarms import Listing
from nearwise_service.api.monitors.baselines import Preview, choose
from nearwise_service.api.monitors.readings import DryRun, End, Start, Verdicts, refuse_timezone
from nearwise_service.api.openapi import described, post_rows
from nearwise_service.api.routing import Router
from nearwise_service.api.uploads import is_file, open_upload, read_json
from nearwise_service.fleets import causes, members, peers
from nearwise_service.formats import Reader
from nearwise_service.monitors import baselines, commands, rescoring
from nearwise_service.monitors.intake import Batch
from nearwise_service.monitors.resource import default_config
from nearwise_service.schemas import fleets as schemas
from nearwise_service.schemas.fleets import AssetReading, AssetTable, FleetBaseline
from nearwise_service.schemas.monitors.requests import (
    MonitorChanges,
    MonitorSettings,
    NewRescore,
    span_between,
)
from nearwise_service.settings import Limits

router = Router(prefix="/v1", tags=["fleets"])


@post_rows(
    router,
    "/fleets/{name}/readings",
    "upload_fleet_readings",
    body=AssetReading | list[AssetReading] | AssetTable,
    answer=schemas.FleetIntake,
)
async def add_fleet_readings(
    name: Name, request: Request, verdicts: Verdicts = True, preview: DryRun = False
) -> Response:
    """Give each asset its readings. A new asset becomes a member, and a new name a fleet.

    Each member's readings are stored all or none. If some members refuse theirs, the others' are
    stored, and the error names those that were not. Sending all again doubles nothing.
    """
    runtime = runtime_of(request)
    body = await read_body(request)
    if is_file(request):
        batches, warnings = await open_upload(request, body, _from_file, timed=True, asset="asset")
    else:
        refuse_timezone(request)
        batches = await off_loop(len(body), _from_json, body, runtime.limits)
        warnings = []
    hold(request, sum(batch.rows.values.nbytes for batch in batches.values()) - len(body))
    key = request_key(request)
    taken = await members.send(runtime, name, batches, key, verdicts=verdicts, preview=preview)
    accepted = sum(member["accepted"] for member in taken)
    return respond(schemas.FleetIntake(accepted=accepted, members=taken, warnings=warnings))


@router.get("/fleets", **described(answer=schemas.FleetList))
async def list_fleets(request: Request) -> Response:
    """Every fleet, by name."""
    return respond(schemas.FleetList(fleets=await runtime_of(request).survey(members.briefs)))


@router.put("/fleets/{name}", **described(answer=schemas.FleetState, write=True, creates=True))
async def create_fleet(name: Name, body: MonitorSettings, request: Request) -> Response:
    """Create a fleet: 201; 200 if it exists with these settings; 409 if it has others."""
    runtime = runtime_of(request)
    config = default_config() | commands.checked(body, runtime.limits)
    created = await members.create(runtime, name, config, request_key(request))
    return respond(await members.describe(runtime, name), 201 if created else 200)


@router.get("/fleets/{name}", **described(answer=schemas.FleetState))
async def get_fleet(name: Name, request: Request) -> Response:
    """A fleet's settings, and its members, worst first."""
    return respond(await members.describe(runtime_of(request), name))


@router.patch("/fleets/{name}", **described(answer=schemas.FleetState, write=True))
async def change_fleet(name: Name, body: MonitorChanges, request: Request) -> Response:
    """Change some settings, for every member and for those to come."""
    runtime = runtime_of(request)
    key = request_key(request)
    changes = commands.checked(body, runtime.limits)
    await members.change(runtime, name, key, config=changes)
    change = partial(baselines.change_settings, runtime, changes=changes, key=key)
    _, _, failed = await members.on_each(runtime, name, change)
    return respond(await members.describe(runtime, name, failed))


@router.delete("/fleets/{name}", response_class=Response, **described(status=204, write=True))
async def delete_fleet(name: Name, request: Request) -> Response:
    """Delete a fleet, and all its members with their history, for good."""
    await members.delete(runtime_of(request), name, request_key(request))
    return Response(status_code=204)


@router.put("/fleets/{name}/baseline", **described(answer=schemas.FleetBaselines, write=True))
async def set_fleet_baseline(
    name: Name, body: FleetBaseline, request: Request, preview: Preview = False
) -> Response:
    """Give each member a baseline of its own readings in these ranges. Any that fail are named."""
    choice = baselines.BaselineChoice([each.span for each in body.ranges])
    set_one = partial(choose, request, choice=choice, preview=preview)
    fleet, done, failed = await members.on_each(runtime_of(request), name, set_one)
    shown = [schemas.MemberBaseline(**fleet.member(each), baseline=done[each]) for each in done]
    return respond(schemas.FleetBaselines(members=shown, failed=failed))


@router.post(
    "/fleets/{name}/rescore", **described(answer=schemas.FleetState, status=202, write=True)
)
async def rescore_fleet(name: Name, body: NewRescore, request: Request) -> Response:
    """Begin a rescore of every member."""
    runtime = runtime_of(request)
    span = span_between(body.start, body.end)
    begin = partial(rescoring.begin, runtime, span=span, key=request_key(request))
    _, _, failed = await members.on_each(runtime, name, begin)
    return respond(await members.describe(runtime, name, failed), 202)


@router.get("/fleets/{name}/peers", **described(answer=schemas.Peers))
async def compare_peers(
    name: Name, request: Request, start: Start = None, end: End = None
) -> Response:
    """How each member differs from the fleet's median at the same times, oddest first."""
    compare = partial(peers.compare, asked=span_between(start, end))
    return respond(await members.survey(runtime_of(request), name, compare, long=True))


@router.get("/fleets/{name}/causes", **described(answer=schemas.CommonCauses))
async def list_common_causes(
    name: Name, request: Request, start: Start = None, end: End = None
) -> Response:
    """The times at which half of the fleet alarmed at once."""
    span = span_between(start, end)
    found = await members.survey(runtime_of(request), name, lambda _, all: causes.find(all, span))
    return respond(schemas.CommonCauses(causes=found[::-1]))


@router.get("/alarms", **described(answer=schemas.AllAlarms))
async def list_all_alarms(
    request: Request,
    listing: Listing,
    fleet: Annotated[str | None, Query(description="Only those of this fleet.")] = None,
    before: Annotated[str | None, Query(description="A page's `next`.")] = None,
) -> Response:
    """The alarms of every monitor that overlap a range of time."""
    page = partial(causes.page, listing=listing, fleet=fleet, before=before)
    return await runtime_of(request).survey(lambda store: respond(page(store)))


def _from_file(reader: Reader) -> tuple[dict[str, Batch], list[str]]:
    tables = reader.by_asset()
    return {asset: Batch.of_file(table) for asset, table in tables.items()}, reader.warnings


def _from_json(body: bytes, limits: Limits) -> dict[str, Batch]:
    sent = read_json(body, limits, AssetReading, AssetTable)
    if isinstance(sent, AssetTable):
        return {sent.asset: Batch.of(sent, limits)}
    readings = defaultdict[str, list[AssetReading]](list)
    for reading in sent:
        readings[reading.asset].append(reading)
    return {asset: Batch.of(own, limits) for asset, own in readings.items()}
