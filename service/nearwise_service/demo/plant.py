"""The monitor `simulated-plant`, fed by a simulated cooled tank. No real process is behind it.

Every five minutes the cooler fouls, a fault that the monitor has been taught, and later the tank
leaks, which it has not. A lab measures the product's viscosity, for a soft sensor. A reading
depends on its second alone, so workers that share a store send the same ones, and each counts once.
"""

import asyncio
import math
import time
from contextlib import suppress
from functools import partial

import numpy as np

from nearwise.data.features import NamedMatrix
from nearwise_service.errors import Refusal, Unavailable
from nearwise_service.monitors import baselines, intake, labels
from nearwise_service.monitors.resource import Monitor, default_config
from nearwise_service.monitors.sensors import samples
from nearwise_service.runtime.commit import Transaction
from nearwise_service.runtime.registry import Runtime
from nearwise_service.schemas.monitors.sensors import SensorSettings
from nearwise_service.schemas.monitors.times import Span, key_of
from nearwise_service.settings import Limits

NAME = "simulated-plant"
KNOWN_FAULT = "fouled cooler"
CONFIG = default_config() | {"false_alarm_rate": 0.001, "retention_days": 1.0}

CYCLE = 300
FOULING, LEAK = range(60, 110), range(200, 240)
ONSET_SECONDS = 8
BASELINE_CYCLES = 4
LAB_VALUE = "viscosity"
LAB_EVERY = 20
LAB_DELAY = 10
# tag: the deviation of its sensor's noise
SENSORS = {
    "feed_valve": 0.15,
    "feed_flow": 0.05,
    "feed_pressure": 0.004,
    "supply_temperature": 0.1,
    "feed_temperature": 0.1,
    "outlet_flow": 0.05,
    "pump_current": 0.04,
    "tank_level": 0.15,
    "tank_temperature": 0.08,
    "coolant_valve": 0.3,
    "coolant_flow": 0.1,
    "coolant_return_temperature": 0.1,
}


def simulate(second: int, faulty: bool = True) -> list[float]:
    """The sensors, from balances of mass and heat under proportional control."""

    def swing(*periods: int) -> float:
        return sum(math.sin(math.tau * (second % period) / period) for period in periods)

    def strength(during: range) -> float:
        phase = second % CYCLE
        return min(1, (phase - during.start + 1) / ONSET_SECONDS) if phase in during else 0

    fouling, leak = (strength(FOULING), strength(LEAK)) if faulty else (0, 0)
    feed, feed_temperature = 12 + 0.3 * swing(47, 131), 70 + 0.8 * swing(59, 173)
    outlet = feed - 0.7 * leak
    heat = feed * (feed_temperature - 45)
    transfer = 1 - 0.12 * fouling
    coolant = heat / 15 / transfer
    true_values = [
        4 * feed,
        feed,
        1 + feed**2 / 250,
        feed_temperature + 1.5,
        feed_temperature,
        outlet,
        2 + 0.45 * outlet,
        60 + 4 * (outlet - 12),
        45 + 0.25 * (coolant - 20),
        2.5 * coolant,
        coolant,
        18 + 0.4 * swing(83) + heat / coolant,
    ]
    noise = np.random.default_rng(second).normal(scale=list(SENSORS.values()))
    readings: list[float] = np.round(true_values + noise, 3).tolist()
    return readings


def viscosity(second: int) -> float:
    """What the lab finds. It follows the feed's flow after 3 seconds, and its heat after 12."""
    flow = dict(zip(SENSORS, simulate(second - 3), strict=True))["feed_flow"]
    heat = dict(zip(SENSORS, simulate(second - 12), strict=True))["feed_temperature"]
    noise = np.random.default_rng([second, 1]).normal(scale=0.15)
    return round(30 + 2 * (flow - 12) - 1.5 * (heat - 70) + noise, 2)


async def feed(runtime: Runtime) -> None:
    """Give a new monitor a past, then send a reading each second until cancelled."""
    limits, now = runtime.limits, int(time.time())
    await runtime.write(Monitor, NAME, partial(_teach, now=now, limits=limits), create=CONFIG)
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


def _teach(monitor: Monitor, transaction: Transaction, now: int, limits: Limits) -> None:
    """A normal stretch as the baseline, one labelled fouling, and then both faults once more."""
    if not transaction.created:
        return
    first_cycle = now - now % CYCLE - 2 * CYCLE
    normal = range(first_cycle - BASELINE_CYCLES * CYCLE, first_cycle)
    taught = range(first_cycle, first_cycle + LEAK.start)
    samples.set_up(monitor, transaction, LAB_VALUE, SensorSettings(), limits)
    _send(monitor, transaction, normal, limits, faulty=False)
    history = transaction.history
    choice = baselines.Choice([_span(normal)])
    fit = baselines.fit_choice(choice, monitor.process.parameters, [], history)
    baselines.adopt(monitor, transaction, fit, limits)
    _send(monitor, transaction, taught, limits)
    fouling = _span(taught[FOULING.start : FOULING.stop])
    label = labels.label_command(monitor, KNOWN_FAULT, fouling, limits, history)
    labels.take(monitor, transaction, partial(labels.adding, command=label), limits)
    _send(monitor, transaction, range(taught.stop, now + 1), limits)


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
        found = {key_of(second): viscosity(second) for second in sampled}
        samples.add(monitor, transaction, LAB_VALUE, found, limits)


def _span(seconds: range) -> Span:
    return Span(key_of(seconds[0]), key_of(seconds[-1]))
