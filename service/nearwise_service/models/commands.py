"""Writes to a model: checked against its state and the limits, then run as commands."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from nearwise import Written
from nearwise.data.keys import as_json, as_text, same_json
from nearwise.data.messages import quoted
from nearwise.errors import InputError
from nearwise_service.errors import Conflict
from nearwise_service.models import reports
from nearwise_service.models.columns import check_widths, widths_of
from nearwise_service.models.observations import (
    Observations,
    admit,
    as_matrix,
    as_targets,
    check_meta,
    check_size,
    column_count,
)
from nearwise_service.models.resource import Model, default_config
from nearwise_service.runtime.commit import Transaction
from nearwise_service.runtime.limits import check_lengths, check_shape
from nearwise_service.runtime.resource import Command
from nearwise_service.schemas.models.answers import Changed, Learned, ModelReport, Removed
from nearwise_service.schemas.models.requests import Constraint, NamedRowChange, Selection
from nearwise_service.settings import Limits

PUBLISH = Command("publish")


def reset(settings: Mapping[str, Any], *, vacant: bool = False) -> Command:
    return Command("reset", {"settings": settings, "vacant": vacant})


def run(model: Model, transaction: Transaction, command: Command) -> Any:
    """Run a command, and erase the earlier content of rows once nothing can bring it back."""
    kept = model.checkpoint is not None and model.checkpoint.upload["replaced"]
    result = transaction.run(command)
    if kept or (isinstance(result, Written) and result.replaced):
        transaction.erase()
    return result


def checked(settings: Mapping[str, Any], limits: Limits) -> dict[str, Any]:
    """Settings with every default filled in, once the library and the limits allow them."""
    names = settings.get("categorical")
    if isinstance(names, list):
        if not all(type(name) in (str, int) for name in names):
            raise InputError("`categorical` must be 'auto', or a list of features' names.")
        check_shape(0, len(names), limits)
        settings = {**settings, "categorical": list(map(as_text, names))}
    model = Model.create({"memory": default_config(limits)["memory"], **settings})
    check_size(model.learner, 1, limits)
    return model.config


def confirm(
    model: Model, transaction: Transaction, config: Mapping[str, Any], given: Collection[str]
) -> tuple[bool, ModelReport]:
    """Answer a PUT: whether it has made the model, and the model's state."""
    if model.vacant:
        transaction.run(reset(config))
        return True, reports.state(model)
    differing = {
        name: value
        for name, value in model.config.items()
        if value != config.get(name)
        and (name in given or (name, value) not in model.defaults.items())
    }
    if differing:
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
) -> ModelReport:
    learner = model.learner
    wanted = Model.create({**model.config, **changes}).learner
    columns = column_count(learner.features, learner.categories)
    grows = wanted.max_nbytes(max(columns, 1)) > learner.max_nbytes(max(columns, 1))
    if grows:
        check_size(wanted, columns, limits)
        transaction.forget_files()
    thaws = learner.frozen and not wanted.frozen
    if publish:
        transaction.run(PUBLISH)  # First, so that a freeze holds the latest metric.
    run(model, transaction, Command("configure", changes))
    if thaws:
        transaction.run(PUBLISH)
    return reports.state(model)


def drop_features(model: Model, transaction: Transaction, names: Sequence[str]) -> ModelReport:
    transaction.run(Command("drop_features", {"names": names}))
    transaction.erase()
    return reports.state(model)


def undo(model: Model, transaction: Transaction, token: str, limits: Limits) -> ModelReport:
    created = model.checkpoint is not None and model.checkpoint.upload["created"]
    transaction.run(Command("undo", {"token": token}))
    if created:
        transaction.run(reset(default_config(limits), vacant=True))
    transaction.erase()
    return reports.state(model)


def amend(
    model: Model, transaction: Transaction, changes: Sequence[NamedRowChange], limits: Limits
) -> Changed:
    """Give stored rows another `label` or other `meta`. Of two for one id, the last holds.

    A row may have left memory while its label was awaited, so an unknown id is only reported.
    """
    learner = model.learner
    check_shape(len(changes), 0, limits)
    given = model.spelt(change.label for change in changes)
    check_lengths("Row {}: the label", given, limits)
    if learner.target == "number":
        given = as_targets(given)
    labels = {}
    metas = {}
    for place, change in enumerate(changes):
        if "label" in change.model_fields_set:
            labels[change.id] = given[place]
        if "meta" in change.model_fields_set:
            check_meta(place, change.meta, limits)
            metas[change.id] = change.meta
    missing = list(dict.fromkeys(change.id for change in changes if change.id not in learner))
    labels = {
        id: label
        for id, label in labels.items()
        if id in learner and learner.row(id).label != label
    }
    metas = {
        id: meta
        for id, meta in metas.items()
        if id in learner and not same_json(learner.meta_json(id), as_json(meta, "`meta`"))
    }
    for id, meta in metas.items():
        transaction.run(Command("set_meta", {"id": id, "meta": meta}))
    if metas:
        transaction.erase()
    if labels:
        fields = {"ids": list(labels), "labels": list(labels.values())}
        run(model, transaction, Command("relabel_many", fields))
    return Changed(
        changed=len(labels.keys() | metas.keys()),
        missing=missing,
        version=model.version,
        warnings=[not_stored(missing)] if missing else [],
    )


def not_stored(ids: Sequence[str]) -> str:
    return (
        f"No stored row has the id {quoted(*ids)}. If it had, the row has been removed or has left "
        "the memory: send it again, or raise `memory` or `waiting`."
    )


def remove(model: Model, transaction: Transaction, selection: Selection, publish: bool) -> Removed:
    """Delete rows for good, with those that have left memory but are still kept somewhere."""
    removal = reports.removal(model, selection)
    ids = removal["ids"]
    doubts = removal.get("warnings")
    if ids and doubts:  # A `not` or a null on a misspelt field passes every row.
        raise InputError(
            f"{doubts[0]} As it stands, this would delete {len(ids):,} rows. "
            "If that is meant, send the `ids` that ?preview=true gives."
        )
    if ids or (model.checkpoint and reports.removal(model.checkpoint.model, selection)["ids"]):
        transaction.run(Command("remove_many", {"ids": ids}))  # This ends the chance to undo.
    transaction.erase()  # The log and the snapshots may hold rows that memory does not.
    if publish:
        transaction.run(PUBLISH)
    removal["version"] = model.version
    return removal


def constrain(
    model: Model, transaction: Transaction, constraints: Sequence[Constraint], limits: Limits
) -> Learned:
    """Learn constraints, and publish once."""
    check_shape(len(constraints), 0, limits)
    given = [point for each in constraints for point in each.points if not isinstance(point, str)]
    rows, warnings = admit(model, Observations.of(as_matrix(given, limits)).checked(limits), limits)
    check_widths(model, widths_of(given))
    features = map(rows.features, range(len(given)))
    resolved = [
        [each.kind, *(point if isinstance(point, str) else next(features) for point in each.points)]
        for each in constraints
    ]
    if resolved:
        run(model, transaction, Command("constrain_many", {"constraints": resolved}))
    return Learned(version=model.version, warnings=warnings)
