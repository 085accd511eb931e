"""Bring what sensors have learned up to the stored lab values and readings, beside the queue.

A step compares a sensor with the history, and works on the difference for a few seconds. A short
write then stores the outcome, so any worker can carry on from there.
"""

import asyncio
import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from nearwise.data.features import NamedMatrix
from nearwise.errors import InputError
from nearwise.monitor import shortest_gap
from nearwise.sensor import SETTLING_ROWS, SoftSensor
from nearwise_service.monitors import revisions
from nearwise_service.monitors.journal import Journal
from nearwise_service.monitors.records import READINGS, json_of
from nearwise_service.monitors.resource import Monitor
from nearwise_service.monitors.sensors.estimates import looked_back, runs
from nearwise_service.monitors.sensors.samples import MEMORY, stream
from nearwise_service.monitors.sensors.state import SensorDump
from nearwise_service.runtime.commit import Transaction
from nearwise_service.runtime.registry import Runtime
from nearwise_service.schemas.monitors.times import ALWAYS, Span, key_of, seconds
from nearwise_service.store import History

STEP_SECONDS = 2.0
RETRY_SECONDS = 0.5
PERIOD_READINGS = 256


class LearningStep(NamedTuple):
    """What a sensor has learned, if anything, and when it is due again."""

    learned: SensorDump | None
    due: int | None


async def run(runtime: Runtime, name: str) -> None:
    """Return once no sensor of a monitor is behind, having done the work unless another does."""
    while True:
        trial = await runtime.read(Monitor, name, Monitor.copy)
        due = trial.sensors.due(trial.ledger.newest)
        if not due:
            return
        for sensor in due:
            step = await runtime.work(Monitor, name, partial(_next_step, trial, sensor))
            commit = partial(_commit, trial=trial, name=sensor, step=step)
            if not await runtime.write(Monitor, name, commit):
                await asyncio.sleep(RETRY_SECONDS)


def _commit(
    monitor: Monitor, transaction: Transaction, trial: Monitor, name: str, step: LearningStep
) -> bool:
    """Store a step, unless another has come first. Changes made meanwhile leave the sensor due."""
    old = trial.sensors.named[name]
    sensor = monitor.sensors.named.get(name)
    if sensor is None or sensor.stamp != old.stamp:
        return False
    amended = sensor.amended[len(old.amended) :]
    sensor = replace(
        sensor,
        stamp=secrets.randbits(48),
        due=step.due if sensor.edition == old.edition else sensor.due,
        amended=amended,
        erasing=sensor.erasing and bool(amended),
    )
    transaction.run(sensor.command(name))
    if step.learned is not None:
        transaction.log(step.learned.command(name, monitor.sensors.learned.get(name)))
        monitor.sensors.learned[name] = step.learned
        if old.erasing:
            transaction.erase()
    journal = Journal(monitor, transaction)
    journal.add_event("sensor", {"name": name})
    journal.close()
    return True


def _next_step(trial: Monitor, name: str, history: History) -> LearningStep:
    sensor = trial.sensors.named[name]
    old = trial.sensors.learned.get(name)
    newest = ALWAYS.start if trial.ledger.newest is None else trial.ledger.newest
    model = SoftSensor.from_state(old.header, old.arrays) if old else None
    known = {key_of(sample.time): sample.value for sample in model.samples} if model else {}
    reach = key_of(model.reach) if model else 0
    amended = [Span(start, end + reach) for start, end in sensor.amended]
    stored = history.get_many(stream(name), known)
    sound = {key for key in stored if not any(start <= key <= end for start, end in amended)}
    period = model.period if model and sound else sensor.period or _period(history, name, newest)
    usable = _usable(trial, name, history, period, sound) if period else ()
    wanted = dict(islice(usable, MEMORY))
    last = max(sound, default=ALWAYS.start)
    if sum(key < last for key in wanted.keys() - sound) > len(sound):
        sound = set()  # Only lab values that are learned in time order tell how well it does.
    if model is None or not sound:
        model = SoftSensor(sensor.tags, period=period, memory=MEMORY)
    model.forget_many(map(seconds, known.keys() - sound))
    corrections = {key: wanted[key] for key in wanted.keys() & sound if wanted[key] != known[key]}
    model.learn_many(corrections.values(), [seconds(key) for key in corrections])
    lessons = {key: wanted[key] for key in wanted if key not in sound}

    if _learn(model, lessons, sensor.columns(trial.tags), history):
        waiting = history.first(stream(name), newest + 1)
        due = None if waiting is None else waiting.key
        if period is None and history.first(stream(name), end=newest):
            due = newest + 1  # There are too few readings to tell the period.
    else:
        due = ALWAYS.start
    if not lessons and not corrections and sound == known.keys():
        return LearningStep(None, due)
    learned = SensorDump(*model.to_state())
    vars(learned)["model"] = model  # This spares the queue making it again.
    return LearningStep(learned, due)


def _learn(
    model: SoftSensor, lessons: dict[int, float], columns: dict[str, int], history: History
) -> bool:
    """Learn lab values in time order, and tell whether the step had time for all."""
    deadline = time.monotonic() + STEP_SECONDS
    past = None
    for key, value in sorted(lessons.items()):
        past = looked_back(history, Span(key - key_of(model.reach), key), columns, past)
        with suppress(InputError):  # Its readings have been deleted since it was chosen.
            table = NamedMatrix(tuple(columns), past.values)
            model.learn_many([value], [seconds(key)], table, past.times)
            if time.monotonic() > deadline:
                return key == max(lessons)
    return True


def _usable(
    monitor: Monitor, name: str, history: History, period: float, sound: set[int]
) -> Iterator[tuple[int, float]]:
    """The lab values that are learned, or have a reading of the running unit, newest first."""
    places = list(monitor.sensors.named[name].columns(monitor.tags).values())
    gap = key_of(shortest_gap(None, period))
    oldest = history.first(READINGS)
    first = ALWAYS.end if oldest is None else oldest.key
    reached = ALWAYS.start if monitor.ledger.newest is None else monitor.ledger.newest

    def has_reading(key: int) -> bool:
        record = history.last(READINGS, key - gap + 1, key)
        if record is None:
            return False
        [(_, values, verdict)] = revisions.readings(history, [record])
        own = values[[place for place in places if place < len(values)]]
        return runs(monitor, verdict, values) and not np.isnan(own).all()

    for record in history.scan(stream(name), min([first, *sound]), reached, reverse=True):
        if record.key in sound or has_reading(record.key):
            yield record.key, json_of(record)


def _period(history: History, name: str, newest: int) -> float | None:
    """The usual seconds between readings, at the middle one of the lab values to be learned."""
    labs = list(islice(history.scan(stream(name), end=newest, reverse=True), MEMORY))
    if not labs:
        return None
    middle = labs[len(labs) // 2].key
    sides = history.scan(READINGS, end=middle, reverse=True), history.scan(READINGS, middle + 1)
    keys = sorted(record.key for side in sides for record in islice(side, PERIOD_READINGS))
    return float(np.median(np.diff(keys))) / 1e6 if len(keys) >= SETTLING_ROWS else None
