"""A monitor's baseline, and its earlier ones."""

from functools import partial
from typing import Annotated

from fastapi import Path, Query, Request, Response

from nearwise_service.api.http import Name, read_json, request_key, respond, runtime_of
from nearwise_service.api.monitors.schemas import NewBaseline
from nearwise_service.api.openapi import described
from nearwise_service.api.routing import Router
from nearwise_service.errors import NotFound
from nearwise_service.monitors import baselines, rescoring
from nearwise_service.monitors.records import Json
from nearwise_service.monitors.resource import Monitor
from nearwise_service.runtime.commit import RequestKey
from nearwise_service.runtime.registry import Runtime
from nearwise_service.schemas.monitors import answers

router = Router(prefix="/v1/monitors/{name}", tags=["baselines"])

Preview = Annotated[
    bool, Query(description="Change nothing, and tell what the baseline would be and would do.")
]
RangeIndex = Annotated[int, Path(ge=0, description="Its place among the ranges.", examples=[0])]


@router.put("/baseline", **described(body=NewBaseline, answer=answers.FittedBaseline, write=True))
async def set_baseline(name: Name, request: Request, preview: Preview = False) -> Response:
    """Take the stored readings of these ranges as normal, until another baseline is set.

    A monitor's first baseline also judges the readings that are stored after its last range.
    A later one closes an open alarm, and leaves stored verdicts as they are until a rescore.
    """
    body, key = await read_json(request, NewBaseline.model_validate)
    choice = baselines.Choice([each.span for each in body.ranges], body.id)
    return respond(await _choose(runtime_of(request), name, choice, key, preview))


@router.delete("/baseline/ranges/{index}", **described(answer=answers.FittedBaseline, write=True))
async def remove_baseline_range(
    name: Name, index: RangeIndex, request: Request, preview: Preview = False
) -> Response:
    """Set the baseline again without one of its ranges."""
    choice, key = baselines.Choice(without=index), request_key(request)
    return respond(await _choose(runtime_of(request), name, choice, key, preview))


@router.get("/baseline", **described(answer=answers.Baseline))
async def get_baseline(name: Name, request: Request) -> Response:
    """The baseline's ranges, its limit, and what it made of each tag."""
    baseline = await runtime_of(request).read(Monitor, name, Monitor.describe_baseline)
    if baseline is None:
        raise NotFound(f"The monitor {name!r} has no baseline yet. PUT one here.")
    return respond(baseline)


@router.get("/baselines", **described(answer=answers.BaselineList))
async def list_baselines(name: Name, request: Request) -> Response:
    """The last ten baselines, newest first. Any of them can be set again by its id."""
    listed = await runtime_of(request).read(Monitor, name, Monitor.describe_baselines)
    return respond({"baselines": listed})


async def _choose(
    runtime: Runtime, name: str, choice: baselines.Choice, key: RequestKey | None, preview: bool
) -> Json:
    if preview:
        monitor = await runtime.read(Monitor, name, Monitor.copy)
        return await runtime.work(Monitor, name, partial(baselines.preview, monitor, choice=choice))
    answer = await baselines.set_baseline(runtime, name, choice, key)
    if answer["judged"]:
        await rescoring.finish(runtime, name)
    return answer
