"""A monitor that an older version stored."""

from nearwise_service.monitors.resource import Monitor
from nearwise_service.store.migrations.stored import Stored

OLD_DEFAULT_DAYS = 90  # A stored 90 cannot be told from it, so it is taken for "keep".


def upgrade(old: Stored) -> Monitor:
    if old.snapshot is None:
        monitor = Monitor.create(next(old.commands).fields)
    else:
        monitor = Monitor.restore(old.snapshot)
    for command in old.commands:
        monitor.apply(command)
    if monitor.retention_days == OLD_DEFAULT_DAYS:
        monitor.retention_days = None
    return monitor
