"""Every write to a model: checked against its state and the limits, then run as a command."""

import json
import secrets
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from nearwise import Written
from nearwise.data.keys import as_json, as_text, same_json
from nearwise.data.parameters import RELEASED
from nearwise.errors import InputError, SnapshotError
from nearwise.snapshot import pack
from nearwise_service.errors import Conflict, NotFound
from nearwise_service.models import reports
from nearwise_service.models.observations import (
    Observations,
    admit,
    as_matrix,
    as_targets,
    check_meta,
    check_size,
    column_count,
)
from nearwise_service.models.reports import Answer
from nearwise_service.models.resource import Model, default_config, load_learner
from nearwise_service.models.uploads import NO_OPTIONS, Upload, file_columns, plan
from nearwise_service.runtime.commit import RequestKey, Transaction
from nearwise_service.runtime.limits import check_lengths, check_shape
from nearwise_service.runtime.points import Point
from nearwise_service.runtime.registry import Runtime
from nearwise_service.runtime.resource import Command
from nearwise_service.schemas.models.requests import Selection
from nearwise_service.settings import Limits

PUBLISH = Command("publish")
NOTHING = Written(0, 0, 0, 0)
FEW_ROWS = 16  # Up to here, a batch is learned in one call with others that are waiting.
MANY_ROWS = 100  # From here, it is learned on a copy, so that queries need not wait,
COPIED_A_ROW = 50  # unless copying takes longer: this many stored rows cost as much as one new.


def checked(settings: Mapping[str, Any], limits: Limits) -> dict[str, Any]:
    """Settings with every default filled in, once the library and the limits allow them."""
    if isinstance(names := settings.get("categorical"), list):
        if not all(type(name) in (str, int) for name in names):
            raise InputError("`categorical` must be 'auto', or a list of features' names.")
        check_shape(0, len(names), limits)
        settings = {**settings, "categorical": list(map(as_text, names))}
    model = Model.new(settings)
    check_size(model.learner, 1, limits)
    return model.config


def confirm(
    model: Model, transaction: Transaction, config: Mapping[str, Any], given: Collection[str]
) -> tuple[bool, Answer]:
    """Answer a PUT: whether it has made the model, and the model's state.

    The request that made a model under an older version, with its defaults, still agrees with it.
    """
    if model.vacant:
        transaction.run(Command("reset", {"settings": config, "vacant": False}))
        return True, reports.state(model)
    older = {name: value for name, value in RELEASED.items() if name not in given}
    if differing := {
        name: value
        for name, value in model.config.items()
        if value not in (config.get(name), older.get(name, config.get(name)))
    }:
        raise Conflict(
            f"The model exists with other settings: {differing}. "
            "PATCH those that can change, DELETE the model, or choose another name."
        )
    return transaction.created, reports.state(model)


def configure(
    model: Model,
    transaction: Transaction,
    changes: Mapping[str, Any],
    publish: bool,
    limits: Limits,
) -> Answer:
    wanted = Model.create({**model.config, **changes})
    if wanted.config["memory"] > model.config["memory"]:
        check_size(
            wanted.learner, column_count(model.learner.features, model.learner.categories), limits
        )
    thaws = model.config["frozen"] and not wanted.config["frozen"]
    if publish:
        transaction.run(PUBLISH)  # First, so that a freeze holds the latest metric.
    _run(model, transaction, Command("configure", changes))
    if thaws:
        transaction.run(PUBLISH)
    return reports.state(model)


def read_learner(snapshot: bytes, limits: Limits) -> bytes:
    """Check a learner's file against the limits, and return it with text for all of its keys."""
    learner = load_learner(snapshot)
    check_size(learner, column_count(learner.features, learner.categories), limits)
    try:
        learner = learner.renamed(as_text)
    except InputError:
        raise SnapshotError(
            "Two of the snapshot's features, labels or ids are the same as text, like 1 and '1', "
            "and the service cannot tell them apart. Rename one."
        ) from None
    header, arrays = learner.to_state()
    for field in ("features", "levels", "labels", "ids"):
        texts = [key for key in header[field] if isinstance(key, str)]
        check_lengths(f"Among the snapshot's {field},", texts, limits)
        try:
            "".join(texts).encode()
        except UnicodeError:
            raise SnapshotError(f"One of the snapshot's {field} is not valid Unicode.") from None
    for row, text in enumerate(header["meta"]):
        if text is not None:
            check_meta(row, json.loads(text), limits)
    return pack(header, arrays)


def replace(model: Model, transaction: Transaction, snapshot: bytes) -> tuple[bool, Answer]:
    """Make the model the learner that `read_learner` gave; say whether it is new, and its state."""
    transaction.run(Command("import", arrays={"learner": np.frombuffer(snapshot, np.uint8)}))
    if not transaction.created:
        transaction.erase()
    return transaction.created, reports.state(model)


async def observe(
    runtime: Runtime,
    name: str,
    upload: Upload,
    publish: bool = False,
    key: RequestKey | None = None,
    create: Mapping[str, Any] | None = None,
) -> Answer:
    """Learn rows. A missing model is made with the settings in `create`, or the defaults."""
    count, create = len(upload.rows.ids), create or default_config()
    if count <= FEW_ROWS and not publish and upload[1:] == (NO_OPTIONS, None):
        item = upload.rows, runtime.limits
        return await runtime.write_together(
            Model, name, _learn_together, item, create=create, request_key=key
        )
    long = False
    if count >= MANY_ROWS:
        with suppress(NotFound):
            stored = await runtime.read(Model, name, lambda model: model.learner.stored, quick=True)
            long = stored <= COPIED_A_ROW * count
    learn = partial(_learn, upload=upload, publish=publish, create=create, limits=runtime.limits)
    return await runtime.write(Model, name, learn, create=create, request_key=key, long=long)


def _learn(
    model: Model,
    transaction: Transaction,
    upload: Upload,
    publish: bool,
    create: Mapping[str, Any],
    limits: Limits,
) -> Answer:
    created = transaction.created or model.vacant
    planned = plan(Model.new(create) if model.vacant else model, upload, limits)
    if model.vacant:
        transaction.run(Command("reset", {"settings": create, "vacant": False}))
    undo = None
    if upload.options.undoable:
        source = upload.options.source or None
        undo = {"token": secrets.token_hex(8), "source": source, "created": created}
    rows = planned.learned
    command = rows.command(upload=undo, columns=file_columns(model, upload))
    written = _run(model, transaction, command) if rows.ids or undo else NOTHING
    if publish:
        transaction.run(PUBLISH)
    answer = _accepted(model, planned.rows.ids, written, planned.warnings)
    return answer | ({"undo": undo["token"]} if undo else {})


def _run(model: Model, transaction: Transaction, command: Command) -> Any:
    """Run a command, and erase the earlier content of rows once nothing can bring it back."""
    kept = model.checkpoint is not None and model.checkpoint.upload["replaced"]
    result = transaction.run(command)
    if kept or (isinstance(result, Written) and result.replaced):
        transaction.erase()
    return result


def _learn_together(
    model: Model, transaction: Transaction, items: list[tuple[Observations, Limits]]
) -> list[Answer]:
    """Learn several requests in one call, if each can still be told what became of its rows."""
    batches, limits = [rows for rows, _ in items], items[0][1]
    rows, warnings = admit(model, Observations.join(batches, limits), limits)
    rows = rows.with_ids()
    if len(batches) > 1 and (
        warnings
        or len(set(rows.ids)) < len(rows.ids)
        or any(id in model.learner for id in rows.ids)
        or 0 < rows.labels.count(None) < len(rows.labels)  # The two kinds have their own room.
    ):
        raise Conflict("These requests differ in what they do, so each goes alone.")
    written = _run(model, transaction, rows.command()) if rows.ids else NOTHING
    if len(batches) == 1:
        return [_accepted(model, rows.ids, written, warnings)]
    answers, start, room = [], 0, written.new - written.pushed_out
    for batch in batches:
        end = start + len(batch.ids)
        own = Written(end - start, 0, 0, max(0, end - max(start, room)))
        answers.append(_accepted(model, rows.ids[start:end], own, []))
        start = end
    return answers


def _accepted(model: Model, ids: Sequence[Any], written: Written, warnings: list[str]) -> Answer:
    return {
        "accepted": len(ids),
        **written._asdict(),
        "skipped": len(ids) - written.new - written.repeated - written.replaced,
        "ids": ids,
        "version": model.version,
        "warnings": warnings,
    }


def undo(model: Model, transaction: Transaction, token: str) -> Answer:
    created = model.checkpoint is not None and model.checkpoint.upload["created"]
    transaction.run(Command("undo", {"token": token}))
    if created:
        transaction.run(Command("reset", {"settings": default_config(), "vacant": True}))
    transaction.erase()
    return reports.state(model)


def amend(
    model: Model, transaction: Transaction, changes: Sequence[Mapping[str, Any]], limits: Limits
) -> Answer:
    """Give stored rows another `label` or other `meta`. Of two for one id, the last holds."""
    learner = model.learner
    given: list[Any] = [change.get("label") for change in changes]
    check_lengths("Row {}: the label", given, limits)
    if learner.target == "number":
        given = as_targets(given)
    for place, change in enumerate(changes):
        check_meta(place, change.get("meta"), limits)
    labels = {c["id"]: label for c, label in zip(changes, given, strict=True) if "label" in c}
    labels = {id: label for id, label in labels.items() if learner.row(id).label != label}
    metas = {change["id"]: change["meta"] for change in changes if "meta" in change}
    metas = {
        id: meta
        for id, meta in metas.items()
        if not same_json(learner.meta_json(id), as_json(meta, "`meta`"))
    }
    for id, meta in metas.items():
        transaction.run(Command("set_meta", {"id": id, "meta": meta}))
    if metas:
        transaction.erase()
    if labels:
        _run(
            model,
            transaction,
            Command("relabel_many", {"ids": [*labels], "labels": [*labels.values()]}),
        )
    return {"changed": len(labels.keys() | metas.keys()), "version": model.version}


def remove(model: Model, transaction: Transaction, selection: Selection, publish: bool) -> Answer:
    """Delete rows for good, with those that have left memory but are still kept somewhere."""
    ids = model.select(selection.ids, selection.labels, selection.where)
    doubts = model.filter_warnings(selection.where)
    if ids and doubts:  # A `not` or a null on a misspelt field passes every row.
        raise InputError(
            f"{doubts['warnings'][0]} As it stands, this would delete {len(ids):,} rows. "
            "If that is meant, send the `ids` that ?preview=true gives."
        )
    earlier = model.checkpoint and model.checkpoint.model
    if ids or (earlier and earlier.select(selection.ids, selection.labels, selection.where)):
        transaction.run(Command("remove_many", {"ids": ids}))  # This ends the chance to undo.
    transaction.erase()  # The log and the snapshots may hold rows that memory does not.
    if publish:
        transaction.run(PUBLISH)
    return reports.deleted(model, ids) | doubts


def constrain(
    model: Model,
    transaction: Transaction,
    constraints: Sequence[tuple[str, Sequence[Point | str]]],
    limits: Limits,
) -> Answer:
    """Learn constraints, each a kind and its points, and publish once."""
    given = [point for _, points in constraints for point in points if not isinstance(point, str)]
    rows, warnings = admit(model, Observations.of(as_matrix(given, limits)).checked(limits), limits)
    features = map(rows.features, range(len(given)))
    resolved = [
        [kind, *(point if isinstance(point, str) else next(features) for point in points)]
        for kind, points in constraints
    ]
    if resolved:
        _run(model, transaction, Command("constrain_many", {"constraints": resolved}))
    return {"version": model.version, "warnings": warnings}
