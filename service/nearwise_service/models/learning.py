"""Learning rows: a few together with others that wait, and many on a copy of the model."""

import secrets
import time
from contextlib import suppress
from functools import partial
from typing import Any

from nearwise import Written
from nearwise_service.errors import Conflict, NotFound
from nearwise_service.models.columns import check_names, check_widths
from nearwise_service.models.commands import PUBLISH, reset, run
from nearwise_service.models.observations import Observations, admit
from nearwise_service.models.origins import next_upload
from nearwise_service.models.resource import Model
from nearwise_service.models.uploads import Upload, file_columns, plan
from nearwise_service.runtime.commit import Transaction
from nearwise_service.runtime.registry import Runtime
from nearwise_service.runtime.retries import RequestKey
from nearwise_service.schemas.models.answers import Accepted
from nearwise_service.schemas.models.requests import NO_OPTIONS
from nearwise_service.settings import Limits

NOTHING = Written(0, 0, 0, 0)
FEW_ROWS = 16  # Up to here, a batch is learned in one call with others that are waiting.
MANY_ROWS = 100  # From here, it is learned on a copy, so that queries need not wait,
COPIED_A_ROW = 25  # unless it has more stored rows for each new: a copy would add over a third.
COPIED_WHILE_ASKED, ASKED_SECONDS = 100, 1.0  # While queries come, a copy may double the time.


async def learn(
    runtime: Runtime, name: str, upload: Upload, key: RequestKey | None = None
) -> Accepted:
    """Learn an upload's rows, all or none. A missing model is made with its settings."""
    count = len(upload.rows.ids)
    is_plain = upload.options is NO_OPTIONS and upload.table is None and not upload.keep
    if count <= FEW_ROWS and is_plain:
        item = upload, runtime.limits
        return await runtime.write_together(
            Model, name, _learn_together, item, create=upload.settings, request_key=key
        )
    long = False
    if count >= MANY_ROWS:
        with suppress(NotFound):
            long = await runtime.read(Model, name, partial(is_worth_a_copy, rows=count), quick=True)
    change = partial(_learn, upload=upload, limits=runtime.limits)
    return await runtime.write(
        Model, name, change, create=upload.settings, request_key=key, long=long
    )


def is_worth_a_copy(model: Model, rows: int) -> bool:
    """Whether a batch should be learned on a copy, so that queries need not wait for it."""
    is_asked = time.monotonic() - model.asked < ASKED_SECONDS
    return model.learner.stored <= rows * (COPIED_WHILE_ASKED if is_asked else COPIED_A_ROW)


def _learn(model: Model, transaction: Transaction, upload: Upload, limits: Limits) -> Accepted:
    options = upload.options
    created = transaction.created or model.vacant
    planned = plan(Model.create(upload.settings) if model.vacant else model, upload, limits)
    if model.vacant:
        transaction.run(reset(upload.settings))
    number = options.source and (options.upload or next_upload(model.learner, options.source))
    undo = None
    if options.undoable:
        undo = {
            "token": secrets.token_hex(8),
            "source": options.source or None,
            "rows": len(planned.rows.ids),
            "created": created,
        }
    rows = planned.learned
    width = max(upload.widths, default=0)
    command = rows.command(upload=undo, columns=file_columns(model, upload), width=width)
    written = run(model, transaction, command) if rows.ids or undo else NOTHING
    if options.publish:
        transaction.run(PUBLISH)
    answer = _accepted(model, planned.rows.ids, written, planned.warnings)
    if number:
        answer["upload"] = number
    if model.checkpoint and undo:
        answer["undo"] = model.checkpoint.upload["token"]
    return answer


def _learn_together(
    model: Model, transaction: Transaction, items: list[tuple[Upload, Limits]]
) -> list[Accepted]:
    """Learn several requests in one call, if each can still be told what became of its rows."""
    batches = [upload.rows for upload, _ in items]
    limits = items[0][1]
    rows, warnings = admit(model, Observations.join(batches, limits), limits)
    widths = frozenset().union(*(upload.widths for upload, _ in items))
    check_widths(model, widths)
    for upload, _ in items:
        if upload.tabular:
            check_names(model, upload.rows.names)
    rows = rows.with_ids()
    if len(batches) > 1 and (
        warnings
        or not model.learner.feature_set  # The first sets the columns.
        or len(set(rows.ids)) < len(rows.ids)
        or any(id in model.learner for id in rows.ids)
        or 0 < rows.labels.count(None) < len(rows.labels)  # The two kinds have their own room.
    ):
        raise Conflict("These requests differ in what they do, so each goes alone.")
    written = (
        run(model, transaction, rows.command(width=max(widths, default=0))) if rows.ids else NOTHING
    )
    if len(batches) == 1:
        return [_accepted(model, rows.ids, written, warnings)]
    answers = []
    room = written.new - written.pushed_out
    start = 0
    for batch in batches:
        end = start + len(batch.ids)
        own = Written(end - start, 0, 0, max(0, end - max(start, room)))
        answers.append(_accepted(model, rows.ids[start:end], own, []))
        start = end
    return answers


def _accepted(model: Model, ids: list[Any], written: Written, warnings: list[str]) -> Accepted:
    return Accepted(
        accepted=len(ids),
        new=written.new,
        repeated=written.repeated,
        replaced=written.replaced,
        pushed_out=written.pushed_out,
        skipped=len(ids) - written.new - written.repeated - written.replaced,
        ids=ids,
        version=model.version,
        warnings=warnings,
    )
