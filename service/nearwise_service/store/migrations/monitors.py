"""A monitor that an older version stored."""

from nearwise_service.monitors.resource import Monitor
from nearwise_service.store.migrations.stored import Stored


def upgrade(old: Stored) -> Monitor:
    if old.snapshot is None:
        monitor = Monitor.create(next(old.commands).fields)
    else:
        monitor = Monitor.restore(old.snapshot)
    for command in old.commands:
        monitor.apply(command)
    return monitor
