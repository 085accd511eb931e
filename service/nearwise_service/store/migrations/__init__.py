"""All that knows an older store: its tables, log entries, states and records of history.

A step brings a store to the format that numbers it. It changes the tables in one transaction, and
then each resource in one more, so a start that is killed leaves the rest to the next.
"""

import logging
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import NamedTuple

from nearwise_service.errors import Damaged
from nearwise_service.store import Address, Store
from nearwise_service.store.database import SETUP_LOCK, Connection
from nearwise_service.store.migrations import models, monitors, tables
from nearwise_service.store.migrations.stored import Upgrade, rebuild

logger = logging.getLogger("nearwise")


class Step(NamedTuple):
    """How to reach a format: the change to the tables, and that to each kind of resource."""

    format: int
    tables: Callable[[Connection, str], None]
    resources: Mapping[str, Upgrade]


STEPS = [Step(2, tables.to_format_2, {"model": models.upgrade, "monitor": monitors.upgrade})]


def migrate(store: Store) -> None:
    """Run what is left of each step. Workers that start together take turns."""
    database = store.database
    with nullcontext() if database.is_local else database.lock(SETUP_LOCK):
        for step in STEPS:
            _change_tables(store, step)
        for step in STEPS:
            _change_resources(store, step)
    tables.let_shrink(database)


def _change_tables(store: Store, step: Step) -> None:
    if store.database.format() < step.format:
        logger.info(
            "Upgrading the store to format %d. This happens once, and can take minutes.",
            step.format,
        )
        with store.database.transaction(write=True) as connection:
            step.tables(connection, store.database.blob)
            connection.execute("UPDATE nearwise_format SET version = ?", (step.format,))


def _change_resources(store: Store, step: Step) -> None:
    sql = "SELECT name FROM nearwise_resources WHERE kind = ? AND format < ? ORDER BY name"
    for kind, upgrade in step.resources.items():
        for (name,) in store.database.query(sql, kind, step.format):
            address = Address(kind, name)
            logger.info("Upgrading the %s.", address)
            try:
                rebuild(store, address, upgrade)
            except Damaged as fault:
                logger.error("The %s is left as it is, until the next start. %s", address, fault)
