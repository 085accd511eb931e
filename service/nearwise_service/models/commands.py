"""Every write to a model: checked against its state and the limits, then run as a command."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nearwise._inputs.features import NamedMatrix
from nearwise._inputs.messages import quoted
from nearwise.errors import SnapshotError
from nearwise.learners import Learner
from nearwise.snapshot import pack
from nearwise_service.errors import Conflict
from nearwise_service.models import reports
from nearwise_service.models.observations import Observations, check_meta, check_size
from nearwise_service.models.resource import Model, default_config, load_learner
from nearwise_service.runtime.commit import RequestKey, Transaction
from nearwise_service.runtime.limits import check_lengths
from nearwise_service.runtime.points import Point, as_features, as_text, gather
from nearwise_service.runtime.registry import Runtime
from nearwise_service.runtime.resource import Command
from nearwise_service.settings import Limits

Answer = dict[str, Any]
PUBLISH = Command("publish")
FEW_ROWS = 16  # Up to here, a batch is learned in one call with others that are waiting.


class _Batch(NamedTuple):
    observations: Observations
    warnings: Sequence[str]
    limits: Limits


def checked(settings: Mapping[str, Any], limits: Limits) -> dict[str, Any]:
    """Settings with every default filled in, once the library and the limits allow them."""
    model = Model.create(settings)
    check_size(model.learner, 1, limits)
    return model.config


def confirm(
    model: Model, transaction: Transaction, config: Mapping[str, Any]
) -> tuple[bool, Answer]:
    """Answer a PUT: whether it has made the model, and the model's state."""
    if differing := {
        name: value for name, value in model.config.items() if config.get(name) != value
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
        check_size(wanted.learner, len(model.learner.features), limits)
    thaws = model.config["frozen"] and not wanted.config["frozen"]
    if publish:
        transaction.run(PUBLISH)  # First, so that a freeze holds the latest metric.
    transaction.run(Command("configure", changes))
    if thaws:
        transaction.run(PUBLISH)
    return reports.state(model)


def read_learner(snapshot: bytes, limits: Limits) -> bytes:
    """Check a learner's file against the limits, and return it with text for all of its keys."""
    learner = load_learner(snapshot)
    check_size(learner, len(learner.features), limits)
    header, arrays = learner.to_state()
    for field in ("features", "labels", "ids"):
        header[field] = texts = [as_text(key) for key in header[field]]
        if len(set(texts)) < len(texts):
            raise SnapshotError(
                f"Two of the snapshot's {field} are the same as text, like 1 and '1', and the "
                "service cannot tell them apart. Rename one."
            )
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
    return transaction.created, reports.state(model)


async def observe(
    runtime: Runtime,
    name: str,
    observations: Observations,
    warnings: Sequence[str] = (),
    publish: bool = False,
    key: RequestKey | None = None,
) -> Answer:
    batch = _Batch(observations, warnings, runtime.limits)
    if len(observations.ids) <= FEW_ROWS and not publish:
        return await runtime.write_together(
            Model, name, _learn, batch, create=default_config(), request_key=key
        )

    def change(model: Model, transaction: Transaction) -> Answer:
        [answer] = _learn(model, transaction, [batch])
        if publish:
            transaction.run(PUBLISH)
        return answer | {"version": model.version}

    return await runtime.write(Model, name, change, create=default_config(), request_key=key)


def _learn(model: Model, transaction: Transaction, batches: list[_Batch]) -> list[Answer]:
    limits = batches[0].limits
    joined = Observations.join([batch.observations for batch in batches], limits)
    news = _admit_features(model.learner, joined.matrix, limits)
    if news and len(batches) > 1:
        raise Conflict("Only the request that brings a feature is told so: each goes alone.")
    command = joined.command()
    if joined.ids:
        transaction.run(command)
    ids, version, end = command.fields["ids"], model.version, 0
    answers = []
    for batch in batches:
        start, end = end, end + len(batch.observations.ids)
        answers.append(
            {
                "accepted": end - start,
                "ids": ids[start:end],
                "version": version,
                "warnings": [*batch.warnings, *news],
            }
        )
    return answers


def _admit_features(learner: Learner, matrix: NamedMatrix, limits: Limits) -> list[str]:
    """Check that there is room for the features that a matrix brings, and warn of them."""
    unknown = set(matrix.names).difference(learner.features)
    if not unknown:
        return []
    given = (matrix.names[place] for place in np.flatnonzero(~np.isnan(matrix.values).all(axis=0)))
    new = [name for name in given if name in unknown]
    if new:
        check_size(learner, len(learner.features) + len(new), limits)
    if not (new and learner.features):
        return []
    return [f"New features: {quoted(*new)}. Earlier rows count as missing them."]


def relabel(
    model: Model, transaction: Transaction, id: str, label: str | None, limits: Limits
) -> Answer:
    check_lengths("The label", [label], limits)
    if model.learner.row(id).label != label:
        transaction.run(Command("relabel", {"id": id, "label": label}))
        transaction.run(PUBLISH)
    return {"version": model.version}


def remove(model: Model, transaction: Transaction, id: str, publish: bool) -> None:
    transaction.run(Command("remove", {"id": id}))
    if publish:
        transaction.run(PUBLISH)


def constrain(
    model: Model, transaction: Transaction, kind: str, points: Sequence[Point | str], limits: Limits
) -> Answer:
    matrix = gather([point for point in points if not isinstance(point, str)], limits)
    check_lengths("A feature's name", matrix.names, limits)
    resolved = [model.learner.row(p).id if isinstance(p, str) else as_features(p) for p in points]
    warnings = _admit_features(model.learner, matrix, limits)
    transaction.run(Command("constrain", {"kind": kind, "points": resolved}))
    transaction.run(PUBLISH)
    return {"version": model.version, "warnings": warnings}
