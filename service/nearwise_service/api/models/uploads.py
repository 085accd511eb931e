"""Sending a model rows, as JSON or as a file."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
from fastapi import Request, Response

from nearwise.data.features import NamedMatrix
from nearwise.errors import InputError
from nearwise_service.api.http import (
    Name,
    hold,
    off_loop,
    read_body,
    request_key,
    respond,
    runtime_of,
)
from nearwise_service.api.openapi import post_rows
from nearwise_service.api.routing import Router
from nearwise_service.api.uploads import (
    from_query,
    is_file,
    open_upload,
    query_parameters,
    read_json,
)
from nearwise_service.errors import Conflict, NotFound
from nearwise_service.formats import Reader
from nearwise_service.models import commands, learning, previews, uploads
from nearwise_service.models.columns import is_numbered, widths_of
from nearwise_service.models.observations import Observations, as_matrix
from nearwise_service.models.resource import Model, default_config
from nearwise_service.models.uploads import Upload
from nearwise_service.runtime.points import has_text
from nearwise_service.schemas.models import answers
from nearwise_service.schemas.models.requests import (
    NO_OPTIONS,
    Observation,
    ObservationTable,
    UploadOptions,
)
from nearwise_service.settings import Limits

T = TypeVar("T")

router = Router(prefix="/v1/models/{name}", tags=["observations"])


@post_rows(
    router,
    "/observations",
    "upload_observations",
    body=Observation | list[Observation] | ObservationTable,
    answer=answers.Accepted | answers.Preview,
    parameters=query_parameters(UploadOptions),
)
async def add_observations(name: Name, request: Request) -> Response:
    """Learn from rows, all or none. The first write to a new name creates the model.

    A stored id with the same content changes nothing; with other content it replaces the row.
    """
    runtime = runtime_of(request)
    body = await read_body(request)
    has_query = bool(request.scope["query_string"])
    options = from_query(UploadOptions, request.query_params) if has_query else NO_OPTIONS
    if is_file(request):
        upload = await _from_file(name, request, body, options)
    elif has_query and {"target", "categorical"} & request.query_params.keys():
        raise InputError("`target` and `categorical` are for files. For JSON, PUT the model first.")
    else:
        upload = await off_loop(len(body), _from_json, body, options, runtime.limits)
    hold(request, upload.rows.matrix.values.nbytes - len(body))  # Sparse rows grow a thousandfold.
    if not options.preview:
        return respond(await learning.learn(runtime, name, upload, request_key(request)))
    preview = partial(previews.preview, upload=upload, limits=runtime.limits)
    with suppress(NotFound):
        return respond(await runtime.read(Model, name, preview))
    return respond(await asyncio.to_thread(preview, None))


async def _from_file(name: str, request: Request, body: bytes, options: UploadOptions) -> Upload:
    runtime = runtime_of(request)
    limits = runtime.limits
    known = {}
    with suppress(NotFound):
        known = await runtime.read(Model, name, uploads.known_columns, quick=True)
    table = await read_file(request, body, known, Reader.read, ignore_case=options.ignore_case)
    rows = await off_loop(len(body), lambda: Observations.from_file(table).checked(limits))
    settings = (
        default_config(limits) if known else commands.checked(uploads.settings_for(table), limits)
    )
    return Upload(rows, settings, options, table, tabular=True, lines=table.lines)


async def read_file(
    request: Request,
    body: bytes,
    known: dict[str, Any],
    read: Callable[[Reader], T],
    *,
    ignore_case: bool,
) -> T:
    """Read a file for a model, given its `known_columns` if it exists."""
    if known and (request.query_params.get("target") or known["target"]) != known["target"]:
        raise Conflict(f"The model's target is {known['target']!r}, and cannot change.")
    if ignore_case and known.get("categorical"):
        columns = await open_upload(request, body, attrgetter("columns"), timed=False, **known)
        twins = uploads.case_twins(known["categorical"], columns)
        known = known | {"categorical": [*known["categorical"], *twins]}
    return await open_upload(request, body, read, timed=False, **known)


def _from_json(body: bytes, options: UploadOptions, limits: Limits) -> Upload:
    sent = read_json(body, limits, Observation, ObservationTable)
    if isinstance(sent, ObservationTable):
        batch = _from_table(sent, limits).checked(limits)
        upload = Upload(batch, default_config(limits), options, lines=sent.lines, keep=sent.keep)
        if is_numbered(sent.columns):
            return upload._replace(widths=frozenset([len(sent.columns)]))
        return upload._replace(tabular=True)
    points = [row.features for row in sent]
    batch = Observations(
        as_matrix(points, limits),
        [row.label for row in sent],
        [row.id for row in sent],
        [row.meta for row in sent],
    )
    return Upload(batch.checked(limits), default_config(limits), options, widths=widths_of(points))


def _from_table(table: ObservationTable, limits: Limits) -> Observations:
    if any(map(has_text, table.rows)):
        matrix = as_matrix(
            [dict(zip(table.columns, row, strict=True)) for row in table.rows], limits
        )
    else:
        values = np.asarray(table.rows, float).reshape(-1, len(table.columns))
        matrix = NamedMatrix(tuple(table.columns), values)
    return Observations.of(matrix, table.labels, table.ids, table.meta)
