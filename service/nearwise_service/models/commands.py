"""Every write to a model: checked against its state and the limits, then run as a command."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nearwise._inputs.features import Block
from nearwise._inputs.messages import quoted
from nearwise.learners import Learner
from nearwise_service.errors import Conflict
from nearwise_service.models import reports
from nearwise_service.models.imports import read_learner
from nearwise_service.models.observations import Observations, check_size
from nearwise_service.models.resource import Model
from nearwise_service.runtime.commit import RequestKey, Transaction
from nearwise_service.runtime.limits import check_lengths
from nearwise_service.runtime.points import Point, as_features, gather
from nearwise_service.runtime.registry import Runtime
from nearwise_service.runtime.resource import Command
from nearwise_service.settings import Limits

Answer = dict[str, Any]
Key = RequestKey | None
PUBLISH = Command("publish")
FEW_ROWS = 16  # Up to here, a batch is learned in one call with others that are waiting.


class _Batch(NamedTuple):
    observations: Observations
    warnings: Sequence[str]
    limits: Limits


@cache
def _defaults() -> Mapping[str, Any]:
    return Model.create({"algorithm": "ldml"}).config


async def create(
    runtime: Runtime, name: str, settings: Mapping[str, Any], key: Key
) -> tuple[bool, Answer]:
    """Whether the model is new, and its state. One that exists must have these settings."""
    wanted = Model.create(settings)
    check_size(wanted.learner, 1, runtime.limits)
    config = wanted.config

    def change(model: Model, transaction: Transaction) -> tuple[bool, Answer]:
        if differing := {k: value for k, value in model.config.items() if config.get(k) != value}:
            raise Conflict(
                f"The model {name!r} exists with other settings: {differing}. "
                "PATCH those that can change, DELETE the model, or choose another name."
            )
        return transaction.created, reports.state(model, name)

    return await runtime.write(Model, name, change, create=config, request_key=key)


async def configure(
    runtime: Runtime, name: str, settings: Mapping[str, Any], publish: bool, key: Key
) -> Answer:
    def change(model: Model, transaction: Transaction) -> Answer:
        wanted = Model.create({**model.config, **settings})
        if "memory" in settings and settings["memory"] > model.config["memory"]:
            check_size(wanted.learner, len(model.learner.features), runtime.limits)
        thaws = model.config["frozen"] and not wanted.config["frozen"]
        if publish:
            transaction.run(PUBLISH)  # First, so that a freeze holds the latest metric.
        transaction.run(Command("configure", settings))
        if thaws:
            transaction.run(PUBLISH)
        return reports.state(model, name)

    return await runtime.write(Model, name, change, request_key=key)


async def replace(runtime: Runtime, name: str, snapshot: bytes, key: Key) -> tuple[bool, Answer]:
    """Make the model the learner in an uploaded file; say whether it is new, and its state."""
    checked = await asyncio.to_thread(read_learner, snapshot, runtime.limits)

    def change(model: Model, transaction: Transaction) -> tuple[bool, Answer]:
        transaction.run(Command("import", arrays={"learner": np.frombuffer(checked, np.uint8)}))
        return transaction.created, reports.state(model, name)

    return await runtime.write(Model, name, change, create=_defaults(), request_key=key)


async def observe(
    runtime: Runtime,
    name: str,
    observations: Observations,
    warnings: Sequence[str] = (),
    publish: bool = False,
    key: Key = None,
) -> Answer:
    batch = _Batch(observations, warnings, runtime.limits)
    if len(observations.ids) <= FEW_ROWS and not publish:
        return await runtime.write_together(
            Model, name, _learn, batch, create=_defaults(), request_key=key
        )

    def change(model: Model, transaction: Transaction) -> Answer:
        [answer] = _learn(model, transaction, [batch])
        if publish:
            transaction.run(PUBLISH)
        return answer | {"version": model.version}

    return await runtime.write(Model, name, change, create=_defaults(), request_key=key)


def _learn(model: Model, transaction: Transaction, batches: list[_Batch]) -> list[Answer]:
    limits = batches[0].limits
    joined = Observations.join([batch.observations for batch in batches], limits)
    news = _admit_features(model.learner, joined.block, limits)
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


def _admit_features(learner: Learner, block: Block, limits: Limits) -> list[str]:
    """Check that there is room for the features that a block brings, and warn of them."""
    unknown = set(block.names).difference(learner.features)
    if not unknown:
        return []
    given = (block.names[place] for place in np.flatnonzero(~np.isnan(block.values).all(axis=0)))
    new = [name for name in given if name in unknown]
    if new:
        check_size(learner, len(learner.features) + len(new), limits)
    if not (new and learner.features):
        return []
    return [f"New features: {quoted(*new)}. Earlier rows count as missing them."]


async def relabel(runtime: Runtime, name: str, id: str, label: str | None, key: Key) -> Answer:
    check_lengths("The label", [label], runtime.limits)

    def change(model: Model, transaction: Transaction) -> Answer:
        if model.learner.row(id).label != label:
            transaction.run(Command("relabel", {"id": id, "label": label}))
            transaction.run(PUBLISH)
        return {"version": model.version}

    return await runtime.write(Model, name, change, request_key=key)


async def remove(runtime: Runtime, name: str, id: str, publish: bool, key: Key) -> None:
    def change(model: Model, transaction: Transaction) -> None:
        transaction.run(Command("remove", {"id": id}))
        if publish:
            transaction.run(PUBLISH)

    await runtime.write(Model, name, change, request_key=key)


async def constrain(
    runtime: Runtime, name: str, kind: str, points: Sequence[Point | str], key: Key
) -> Answer:
    limits = runtime.limits
    block = gather([point for point in points if not isinstance(point, str)], limits)
    check_lengths("A feature's name", block.names, limits)

    def change(model: Model, transaction: Transaction) -> Answer:
        resolved = [
            model.learner.row(p).id if isinstance(p, str) else as_features(p) for p in points
        ]
        warnings = _admit_features(model.learner, block, limits)
        transaction.run(Command("constrain", {"kind": kind, "points": resolved}))
        transaction.run(PUBLISH)
        return {"version": model.version, "warnings": warnings}

    return await runtime.write(Model, name, change, create=_defaults(), request_key=key)
