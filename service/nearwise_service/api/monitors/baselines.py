"""A monitor's baseline, and its earlier ones."""

from functools import partial
from typing import Annotated

from fastapi import Path, Query, Request, Response

from nearwise_service.api.http import Name, request_key, respond, runtime_of
from nearwise_service.api.openapi import described
from nearwise_service.api.routing import Router
from nearwise_service.errors import NotFound
from nearwise_service.monitors import baselines, descriptions, previews, rescoring
from nearwise_service.monitors.resource import Monitor
from nearwise_service.schemas.monitors import answers
from nearwise_service.schemas.monitors.requests import NewBaseline

router = Router(prefix="/v1/monitors/{name}", tags=["baselines"])

Preview = Annotated[
    bool, Query(description="Change nothing, and tell what the baseline would be and would do.")
]
RangeIndex = Annotated[int, Path(ge=0, description="Its place among the ranges.", examples=[0])]


@router.put("/baseline", **described(answer=answers.FittedBaseline, write=True))
async def set_baseline(
    name: Name, body: NewBaseline, request: Request, preview: Preview = False
) -> Response:
    """Take the stored readings of these ranges as normal, until another baseline is set.

    A monitor's first baseline also judges the readings that are stored after its last range.
    A later one closes an open alarm, and leaves stored verdicts as they are until a rescore.
    """
    choice = baselines.BaselineChoice([each.span for each in body.ranges], body.id)
    return respond(await choose(request, name, choice, preview))


@router.delete("/baseline/ranges/{index}", **described(answer=answers.FittedBaseline, write=True))
async def remove_baseline_range(
    name: Name, index: RangeIndex, request: Request, preview: Preview = False
) -> Response:
    """Set the baseline again without one of its ranges."""
    choice = baselines.BaselineChoice(without=index)
    return respond(await choose(request, name, choice, preview))


@router.get("/baseline", **described(answer=answers.Baseline))
async def get_baseline(name: Name, request: Request) -> Response:
    """The baseline's ranges, its limit, and what it made of each tag."""
    baseline = await runtime_of(request).read(Monitor, name, descriptions.baseline)
    if baseline is None:
        raise NotFound(f"The monitor {name!r} has no baseline yet. PUT one here.")
    return respond(baseline)


@router.get("/baselines", **described(answer=answers.BaselineList))
async def list_baselines(name: Name, request: Request) -> Response:
    """The last ten baselines, newest first. Any of them can be set again by its id."""
    listed = await runtime_of(request).read(Monitor, name, descriptions.baselines)
    return respond(answers.BaselineList(baselines=listed))


async def choose(
    request: Request, name: str, choice: baselines.BaselineChoice, preview: bool
) -> answers.FittedBaseline:
    """Set or preview the baseline of the monitor `name`."""
    runtime = runtime_of(request)
    if preview:
        fit = await baselines.fit(runtime, name, choice)
        trial = await runtime.read(Monitor, name, Monitor.copy)
        return await runtime.work(Monitor, name, partial(previews.baseline, trial, fit))
    key = request_key(request)
    answer: answers.FittedBaseline | None = await runtime.answered(Monitor, name, key)
    if answer is None:
        fit = await baselines.fit(runtime, name, choice)
        adopt = partial(baselines.adopt, fit=fit, limits=runtime.limits)
        answer = await runtime.write(Monitor, name, adopt, request_key=key)
    if answer["judged"]:
        await rescoring.finish(runtime, name)
    return answer
