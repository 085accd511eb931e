"""Imported by the parent that workers are forked from, to do the slow part of starting once."""

import gc

import nearwise_service.cli
import nearwise_service.server
import nearwise_service.store.postgres  # noqa: F401
from nearwise import ProcessMonitor
from nearwise_service.runtime.model import warm_up
from tests.ops.ledger import sensor_rows

warm_up()
_monitor = ProcessMonitor()
_monitor.fit_baseline(sensor_rows(range(300)))
_monitor.observe_many(sensor_rows(range(300, 320)))
gc.freeze()
