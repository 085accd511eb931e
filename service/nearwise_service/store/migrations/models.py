"""A model that an older version stored: formats 1 and 2, and their logs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from nearwise import Learner, Scorecard
from nearwise.migrations.learner import FIRST_BEHAVIOUR, REPLAYED
from nearwise.snapshot import unpack
from nearwise_service.models.resource import Model, default_config, load_learner
from nearwise_service.runtime.resource import Command
from nearwise_service.settings import Limits
from nearwise_service.store.migrations.stored import OldResource

OLD_DEFAULTS = {**FIRST_BEHAVIOUR, "memory": 8192}


def upgrade(old: OldResource) -> Model:
    if old.snapshot is None:
        # The first format's settings lack those that came later, and stand for its behaviour.
        model = Model.create({**FIRST_BEHAVIOUR, **next(old.commands).fields})
    else:
        model = _restore(old.snapshot)
    for command in old.commands:
        _configure(model, REPLAYED)
        if not _apply_retired(model.learner, command):
            model.apply(_as_today(command))
    today = default_config(Limits())
    _configure(model, {name: today[name] for name in REPLAYED})
    model.defaults = dict(OLD_DEFAULTS)
    return model


def _configure(model: Model, parameters: Mapping[str, Any]) -> None:
    if not parameters.items() <= model.learner.parameters.items():
        model.learner.mutate(dict(parameters))
    if model.checkpoint:
        _configure(model.checkpoint.model, parameters)


def _restore(snapshot: bytes) -> Model:
    header, arrays = unpack(snapshot)
    model = Model(load_learner(arrays["learner"]), Scorecard.from_dict(header["scorecard"]))
    if "checkpoint" in arrays:
        earlier = _restore(arrays["checkpoint"].tobytes())
        upload = header["upload"] | {"created": False}
        model.checkpoint = model.undoable(earlier, model.learner.ids(), upload)
    return model


def _as_today(command: Command) -> Command:
    """An upload did not record whether it made its model."""
    upload = command.fields.get("upload")
    if not upload:
        return command
    return replace(command, fields={**command.fields, "upload": upload | {"created": False}})


def _apply_retired(learner: Learner, command: Command) -> bool:
    """Apply a command that only the first format has, or return False."""
    match command.op, command.fields:
        case "relabel", {"id": id, "label": label}:
            learner.relabel(id, label)
        case "remove", {"id": id}:
            learner.remove(id)
        case "constrain", {"kind": "triplet", "points": points}:
            learner.learn_triplet(*points)
        case "constrain", {"kind": "quadruplet", "points": points}:
            learner.learn_quadruplet(*points)
        case "constrain", {"kind": kind, "points": [a, b]}:
            learner.learn_pair(a, b, similar=kind == "similar")
        case _:
            return False
    return True
