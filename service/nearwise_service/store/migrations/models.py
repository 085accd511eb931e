"""A model that an older version stored."""

from nearwise_service.models.resource import Model
from nearwise_service.store.migrations.stored import Stored


def upgrade(old: Stored) -> Model:
    if old.snapshot is None:
        model = Model.create(next(old.commands).fields)
    else:
        model = Model.restore(old.snapshot)
    for command in old.commands:
        model.apply(command)
    return model
