"""Imported by the parent that workers are forked from, to do the slow part of starting once."""

import gc

import nearwise_service.bridges.mqtt.bridge
import nearwise_service.bridges.opcua.bridge
import nearwise_service.cli
import nearwise_service.server
import nearwise_service.store.postgres  # noqa: F401
from nearwise_service.warmup import warm_up

warm_up()
gc.freeze()
