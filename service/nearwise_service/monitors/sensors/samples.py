"""What people do to a sensor, and ask of it: its settings, its lab values, and how well it does."""

import math
import secrets
from collections.abc import Iterator, Mapping
from itertools import islice

from nearwise.data.messages import quoted
from nearwise.data.times import iso
from nearwise.errors import InputError
from nearwise.sensor import MOST_TAGS
from nearwise_service.errors import TooLarge
from nearwise_service.monitors.commands import require_room
from nearwise_service.monitors.records import json_of, json_record
from nearwise_service.monitors.resource import Monitor
from nearwise_service.monitors.sensors.state import Sensor
from nearwise_service.runtime.commit import Transaction
from nearwise_service.runtime.resource import Command
from nearwise_service.schemas.monitors.answers import Deleted
from nearwise_service.schemas.monitors.sensors import (
    Influence,
    Sample,
    SampleCounts,
    SamplePage,
    SensorSettings,
    SensorState,
)
from nearwise_service.schemas.monitors.times import ALWAYS, Span, key_of, moment
from nearwise_service.settings import Limits
from nearwise_service.store import History

MEMORY = 800  # The newest lab values that a sensor learns from.
MOST_SENSORS = 16
BYTES_A_TAG = 1 << 20


def stream(name: str) -> str:
    """The stream of history with a sensor's lab values, by their times."""
    return f"samples:{name}"


def set_up(
    monitor: Monitor, transaction: Transaction, name: str, settings: SensorSettings, limits: Limits
) -> bool:
    """Make a sensor, and return True; or have one learn anew, if its settings were others."""
    old = monitor.sensors.named.get(name)
    tags = settings.tags and list(dict.fromkeys(settings.tags))
    if old is not None and (old.tags, old.period) == (tags, settings.period):
        return False
    if old is None and len(monitor.sensors.named) >= MOST_SENSORS:
        raise TooLarge(f"A monitor may have {MOST_SENSORS} sensors. Delete one first.")
    if unknown := sorted(set(tags or ()).difference(monitor.tags)):
        raise InputError(f"The monitor has no tag {quoted(*unknown)}.")
    count = len(tags or monitor.tags)
    if count > MOST_TAGS:
        raise InputError(
            f"A sensor takes at most {MOST_TAGS} tags, and these are {count:,}. Name those that "
            f"can bear on the lab value. PUT /sensors/{name} takes them as `tags`."
        )
    require_room(monitor, limits, count * BYTES_A_TAG)
    sensor = Sensor(stamp=secrets.randbits(48), tags=tags, period=settings.period)
    transaction.run(Command("sensor_deleted", {"name": name}))
    transaction.run((sensor if old is None else sensor.behind(latest=old.latest)).command(name))
    return old is None


def delete(monitor: Monitor, transaction: Transaction, name: str) -> None:
    monitor.sensors.find(name)
    transaction.run(Command("sensor_deleted", {"name": name}))
    transaction.history.delete(stream(name))
    transaction.erase()


def add(
    monitor: Monitor,
    transaction: Transaction,
    name: str,
    values: Mapping[int, float],
    limits: Limits,
) -> SampleCounts:
    """Store lab values by their times. The first make the sensor."""
    if name not in monitor.sensors.named:
        set_up(monitor, transaction, name, SensorSettings(), limits)
    history = transaction.history
    stored = history.get_many(stream(name), values)
    new = [key for key in values if key not in stored or json_of(stored[key]) != values[key]]
    if new:
        history.put(stream(name), [json_record(key, values[key]) for key in new])
        sensor = monitor.sensors.named[name]
        transaction.run(sensor.behind(latest=max(sensor.latest, *new)).command(name))
    accepted = len(values) - len(stored)
    repeated = len(values) - len(new)
    return {"accepted": accepted, "corrected": len(new) - accepted, "repeated": repeated}


def remove(monitor: Monitor, transaction: Transaction, name: str, span: Span) -> Deleted:
    sensor = monitor.sensors.find(name)
    count = transaction.history.count(stream(name), *span)
    if count:
        transaction.history.delete(stream(name), *span)
        transaction.run(sensor.behind(erasing=True).command(name))
    return {"deleted": count}


def describe(monitor: Monitor, name: str, history: History) -> SensorState:
    sensor = monitor.sensors.find(name)
    learned = monitor.sensors.learned.get(name)
    model = learned and learned.model
    errors = model and model.errors
    newest = monitor.ledger.newest
    state = SensorState(
        name=name,
        config={"tags": sensor.tags, "period": sensor.period},
        samples=history.count(stream(name)),
        learned=len(model.samples) if model else 0,
        waiting=history.count(stream(name), None if newest is None else newest + 1),
        learning=sensor.is_due(newest),
        estimate=monitor.sensors.estimates(monitor.ledger.last).get(name),
        judged=errors.samples if errors else 0,
        error=errors.error if errors else None,
        holding_error=errors.holding_error if errors else None,
        averaging_error=errors.averaging_error if errors else None,
        better=errors.better if errors else None,
        tags=[
            Influence(tag=str(tag), share=share, delay=delay)
            for tag, share, delay in (learned.influences if learned else ())
        ],
        warnings=[],
    )
    return state | {"warnings": list(_warnings(monitor, state))}


def listed(monitor: Monitor, name: str, span: Span, count: int, history: History) -> SamplePage:
    """A page of lab values, newest first."""
    monitor.sensors.find(name)
    learned = monitor.sensors.learned.get(name)
    known = {key_of(each.time): each for each in learned.model.samples} if learned else {}
    doubted = {key_of(each.time) for each in learned.model.doubted} if learned else set()
    newest = ALWAYS.start if monitor.ledger.newest is None else monitor.ledger.newest
    records = list(islice(history.scan(stream(name), *span, reverse=True), count + 1))
    samples = []
    for record in records[:count]:
        shown = Sample(time=iso(record.key), value=json_of(record), use="unused", estimate=None)
        sample = known.get(record.key)
        if learned is not None and sample is not None:
            shown["use"] = "doubted" if record.key in doubted else "learned"
            if not math.isnan(sample.estimate):
                spread = learned.model.calibration * sample.deviation
                shown["estimate"] = {"value": sample.estimate, "spread": spread}
        elif record.key > newest:
            shown["use"] = "waiting"
        samples.append(shown)
    return {"samples": samples, "next": samples[-1]["time"] if len(records) > count else None}


def _warnings(monitor: Monitor, state: SensorState) -> Iterator[str]:
    if state["better"] is False:
        yield (
            "The estimates do little or no better than holding the last lab value, or averaging "
            "the last ones. The tags may not tell this value, or the samples' times may be wrong."
        )
    unused = state["samples"] - state["learned"] - state["waiting"]
    if unused > 0 and state["learned"] < MEMORY and not state["learning"]:
        yield (
            f"Lab values that are not used: {unused:,}. No reading is stored of their times, or "
            "the unit was off. Check that both have the same clock and zone."
        )
    if state["waiting"]:
        yield f"Lab values that wait for the readings of their times: {state['waiting']:,}."
    learned = monitor.sensors.learned.get(state["name"])
    if learned is not None and (doubted := learned.model.doubted):
        yield (
            f"Lab values that are set aside as mistyped: {len(doubted):,}, the last at "
            f"{moment(doubted[-1].time)}. Send another value for a time to correct it."
        )
    if state["config"]["tags"] is None and len(monitor.tags) > MOST_TAGS:
        yield f"Only the monitor's first {MOST_TAGS} tags are used. Give the sensor its `tags`."
