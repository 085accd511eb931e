"""The monitor `simulated-plant`, fed by the simulated tank at a step a second.

Every five minutes the cooler fouls, a fault that the monitor has been taught, and later the tank
leaks, which it has not. A lab measures the product's viscosity, for a soft sensor. A reading
depends on its second alone, so workers that share a store send the same ones, and each counts once.
"""

import asyncio
import time
from contextlib import suppress
from functools import partial

import numpy as np

from nearwise.data.features import NamedMatrix
from nearwise_service.demo import tank
from nearwise_service.demo.tank import LAB_VALUE, SENSORS
from nearwise_service.errors import Refusal, Unavailable
from nearwise_service.monitors import baselines, intake, labels, rescoring
from nearwise_service.monitors.resource import Monitor, default_config
from nearwise_service.monitors.sensors import samples
from nearwise_service.runtime.commit import Transaction
from nearwise_service.runtime.registry import Runtime
from nearwise_service.schemas.monitors.sensors import SensorSettings
from nearwise_service.schemas.monitors.times import ALWAYS, Span, key_of
from nearwise_service.settings import Limits

NAME = "simulated-plant"
KNOWN_FAULT = "fouled cooler"
CONFIG = default_config() | {"false_alarm_rate": 0.001, "retention_days": 1.0}

CYCLE = 300
FOULING, LEAK = range(60, 110), range(200, 240)
BASELINE_CYCLES = 4
LAB_EVERY = 20
LAB_DELAY = 10


def simulate(second: int, faulty: bool = True) -> list[float]:
    """The tank's sensors at this second of its cycle of faults."""
    if not faulty:
        return tank.simulate(second)
    phase = second % CYCLE
    return tank.simulate(second, tank.strength(phase, FOULING), tank.strength(phase, LEAK))


async def feed(runtime: Runtime) -> None:
    """Give a new monitor a past, then send a reading each second until cancelled."""
    limits, now = runtime.limits, int(time.time())
    teach = partial(_teach, now=now, limits=limits)
    if await runtime.write(Monitor, NAME, teach, create=CONFIG):
        await rescoring.begin(runtime, NAME, ALWAYS, None)  # Or its page would ask for one.
    runtime.start_job(Monitor, NAME)
    while True:
        if now % LAB_EVERY == LAB_DELAY:
            runtime.start_job(Monitor, NAME)
        await asyncio.sleep(1 - time.time() % 1)
        last, now = now, int(time.time())
        seconds = range(max(last + 1, now - CYCLE), now + 1)
        # The user may have deleted the monitor, and the store may be away for a while.
        with suppress(Refusal, Unavailable):
            await runtime.write(Monitor, NAME, partial(_send, seconds=seconds, limits=limits))


def _teach(monitor: Monitor, transaction: Transaction, now: int, limits: Limits) -> bool:
    """Give a new monitor a baseline, a labelled fouling and more faults. Tell if it was new."""
    if not transaction.created:
        return False
    first_cycle = now - now % CYCLE - 2 * CYCLE
    normal = range(first_cycle - BASELINE_CYCLES * CYCLE, first_cycle)
    taught = range(first_cycle, first_cycle + LEAK.start)
    samples.set_up(monitor, transaction, LAB_VALUE, SensorSettings(), limits)
    _send(monitor, transaction, normal, limits, faulty=False)
    history = transaction.history
    choice = baselines.BaselineChoice([_span(normal)])
    fit = baselines.fit_choice(choice, monitor.process.parameters, [], history)
    baselines.adopt(monitor, transaction, fit, limits)
    _send(monitor, transaction, taught, limits)
    fouling = _span(taught[FOULING.start : FOULING.stop])
    label = labels.label_command(monitor, KNOWN_FAULT, fouling, limits, history)
    labels.take(monitor, transaction, partial(labels.adding, command=label), limits)
    _send(monitor, transaction, range(taught.stop, now + 1), limits)
    return True


def _send(
    monitor: Monitor, transaction: Transaction, seconds: range, limits: Limits, faulty: bool = True
) -> None:
    values = np.reshape([simulate(second, faulty) for second in seconds], (-1, len(SENSORS)))
    batch = intake.Batch(
        NamedMatrix(tuple(SENSORS), values), [key_of(second) for second in seconds]
    )
    intake.take(monitor, transaction, batch, limits, verdicts=False)
    if LAB_VALUE in monitor.sensors.named:
        sampled = [second - LAB_DELAY for second in seconds if second % LAB_EVERY == LAB_DELAY]
        found = {key_of(second): tank.viscosity(second) for second in sampled}
        samples.add(monitor, transaction, LAB_VALUE, found, limits)


def _span(seconds: range) -> Span:
    return Span(key_of(seconds[0]), key_of(seconds[-1]))
