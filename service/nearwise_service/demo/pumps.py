"""The fleet `simulated-pumps`: six pumps on one suction line. No real process is behind it.

Every half hour, the bearings of p2 and p5 run hot in turn, which was labelled once on p2, and then
the suction pressure of all six dips. p4 has given less flow than the others from the start.
"""

import asyncio
import math
import time
from contextlib import suppress
from functools import partial

import numpy as np

from nearwise.data.features import NamedMatrix
from nearwise_service.errors import Refusal, Unavailable
from nearwise_service.fleets import members, sharing
from nearwise_service.monitors import baselines, intake, labels, rescoring
from nearwise_service.monitors.resource import Monitor, default_config
from nearwise_service.runtime.commit import Transaction
from nearwise_service.runtime.registry import Runtime
from nearwise_service.schemas.monitors.times import ALWAYS, Span, key_of
from nearwise_service.settings import Limits

NAME = "simulated-pumps"
KNOWN_FAULT = "hot bearing"
CONFIG = default_config() | {"false_alarm_rate": 0.001, "inputs": ["speed"], "retention_days": 1.0}

PUMPS = range(1, 7)
PERIOD = 5
CYCLE = 1800
HOT_BEARING = {2: range(200, 500), 5: range(700, 1100)}
LOW_SUCTION = range(1400, 1550)
# tag: the deviation of its sensor's noise
SENSORS = {"speed": 2, "suction": 0.01, "flow": 0.3, "current": 0.1, "bearing_temperature": 0.3}


def simulate(pump: int, second: int, faulty: bool) -> list[float]:
    phase = second % CYCLE if faulty else -1
    load = 1 + 0.05 * math.sin(math.tau * (second % 430) / 430)
    suction = 1.5 - 0.15 * (phase in LOW_SUCTION)
    flow = 60 * load * (0.93 if pump == 4 else 1) + 0.1 * pump
    heat = 50 + 10 * load + 0.2 * pump + 4 * (phase in HOT_BEARING.get(pump, ()))
    noise = np.random.default_rng([pump, second]).normal(scale=list(SENSORS.values()))
    true_values = [1450 * load, suction, flow, 20 * load, heat]
    readings: list[float] = np.round(true_values + noise, 3).tolist()
    return readings


async def feed(runtime: Runtime) -> None:
    """Give a new fleet a past, then send each pump a reading every period until cancelled."""
    now = int(time.time())
    is_new = False
    with suppress(Refusal):  # The user may have changed its settings.
        is_new = await members.create(runtime, NAME, CONFIG, None)
    for pump in PUMPS:
        teach = partial(_teach, pump=pump, now=now, limits=runtime.limits)
        await runtime.write(Monitor, f"{NAME}.p{pump}", teach, create=CONFIG)
    if is_new:  # The stored alarms get the fault's name.
        await sharing.catch_up(runtime)
        for pump in HOT_BEARING:
            await rescoring.begin(runtime, f"{NAME}.p{pump}", ALWAYS, None)
    while True:
        await asyncio.sleep(PERIOD - time.time() % PERIOD)
        last = now
        now = int(time.time())
        for pump in PUMPS:
            span = range(max(last + 1, now - CYCLE), now + 1)
            with suppress(Refusal, Unavailable):
                send = partial(_send, pump=pump, span=span, limits=runtime.limits)
                await runtime.write(Monitor, f"{NAME}.p{pump}", send)


def _teach(monitor: Monitor, transaction: Transaction, pump: int, now: int, limits: Limits) -> None:
    if not transaction.created:
        return
    history = transaction.history
    start = now - now % CYCLE - CYCLE
    _send(monitor, transaction, pump, range(start - 2 * CYCLE, start), limits, faulty=False)
    choice = baselines.BaselineChoice([Span(key_of(start - 2 * CYCLE), key_of(start - 1))])
    fit = baselines.fit_choice(choice, monitor.process.parameters, [], history)
    baselines.adopt(monitor, transaction, fit, limits)
    _send(monitor, transaction, pump, range(start, now + 1), limits)
    if pump == min(HOT_BEARING):
        hot = Span(key_of(start + HOT_BEARING[pump][0]), key_of(start + HOT_BEARING[pump][-1]))
        label = labels.label_command(monitor, KNOWN_FAULT, hot, limits, history)
        labels.take(monitor, transaction, partial(labels.adding, command=label), limits)


def _send(
    monitor: Monitor,
    transaction: Transaction,
    pump: int,
    span: range,
    limits: Limits,
    faulty: bool = True,
) -> None:
    seconds = [second for second in span if second % PERIOD == 0]
    values = np.reshape([simulate(pump, second, faulty) for second in seconds], (-1, len(SENSORS)))
    batch = intake.Batch(NamedMatrix(tuple(SENSORS), values), list(map(key_of, seconds)))
    intake.take(monitor, transaction, batch, limits, verdicts=False)
