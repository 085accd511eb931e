"""Estimates for new readings, from the stored ones before them."""

from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np

from nearwise.data.features import NamedMatrix
from nearwise.monitor import is_off
from nearwise_service.monitors.records import READINGS, Floats, severities_and_values
from nearwise_service.monitors.resource import Monitor
from nearwise_service.monitors.stretches import ReadingSeries
from nearwise_service.runtime.commit import Transaction
from nearwise_service.runtime.resource import Command
from nearwise_service.schemas.monitors.answers import Verdict
from nearwise_service.schemas.monitors.times import ALWAYS, Span, key_of
from nearwise_service.store import History

MOST_LOOKED_BACK = 20_000  # Readings, should they come much faster than a sensor's period.
DECODED_AT_ONCE = 1000
# Other writes wait for a request's estimates, so it gets them for so many values at most. Each
# estimate counts for its sensor's tags, and some more.
ESTIMATED_VALUES = 300_000
VALUES_AN_ESTIMATE = 20


def add(
    monitor: Monitor, history: History, verdicts: Mapping[int, Verdict], rows: Floats
) -> list[str]:
    """Give the verdicts on new readings their estimates, and return any warning."""
    sensors = monitor.sensors
    if not sensors.learned:
        return []
    cost = sum(len(each.model.tags) + VALUES_AN_ESTIMATE for each in sensors.learned.values())
    most = ESTIMATED_VALUES // cost
    keys = np.array(list(verdicts))
    newest = list(zip(verdicts, verdicts.values(), rows, strict=True))[-most:]
    for name, learned in sensors.learned.items():
        model = learned.model
        columns = sensors.named[name].columns(monitor.tags)
        reach = key_of(model.reach)
        before = Span(int(keys[0]) - reach, int(keys[0]) - 1)
        past = looked_back(history, before, columns, sensors.recent.get(name))
        new = ReadingSeries(keys, rows[:, list(columns.values())])
        whole = _joined([past, new], MOST_LOOKED_BACK + len(newest))
        table = NamedMatrix(tuple(columns), whole.values)
        found = model.estimate_many(table, whole.times, len(whole.keys) - len(newest))
        sensors.recent[name] = whole
        # Once the newest readings are deleted, it knows later lab values until it has caught up.
        taught = key_of(model.samples[-1].time) if model.samples else ALWAYS.start
        for (key, verdict, row), estimate in zip(newest, found, strict=True):
            if estimate is not None and key > taught and runs(monitor, verdict, row):
                verdict["estimates"][name] = {"value": estimate.value, "spread": estimate.spread}
    warning = f"Only the newest {most:,} readings of a request get estimates. Send smaller ones."
    return [warning] if len(keys) > most else []


def runs(monitor: Monitor, verdict: Verdict | None, values: Floats) -> bool:
    """Whether the unit ran at a reading. Only a baseline's verdicts say so themselves."""
    if verdict is not None and verdict["state"] == "off":
        return False
    running = monitor.process.parameters.running
    if running is None or running["tag"] not in monitor.tags[: len(values)]:
        return True
    return not is_off(running, values[monitor.tags.index(running["tag"])])


def amend(monitor: Monitor, transaction: Transaction, span: Span, deleted: bool = False) -> None:
    """Tell the sensors that stored readings have changed, other than by new ones at the end."""
    if monitor.sensors.named:
        transaction.run(Command("sensor_readings", {"span": list(span), "deleted": deleted}))


def looked_back(
    history: History, span: Span, columns: Mapping[str, int], known: ReadingSeries | None
) -> ReadingSeries:
    """Some columns of a span's readings. Those that are `known` are not read again."""
    places = list(columns.values())
    if known is None or known.values.shape[1] != len(places):
        known = ReadingSeries(np.empty(0, np.int64), np.empty((0, len(places))))
    kept = slice(*known.keys.searchsorted([span.start, span.end + 1]))
    parts = [ReadingSeries(known.keys[kept], known.values[kept])]
    start = parts[0].span.end + 1 if len(parts[0].keys) else span.start
    records = islice(history.scan(READINGS, start, span.end, reverse=True), MOST_LOOKED_BACK)
    while some := list(islice(records, DECODED_AT_ONCE))[::-1]:
        values = severities_and_values(some, max(places) + 1)[1][:, places]
        parts.insert(1, ReadingSeries(np.array([record.key for record in some]), values))
    return _joined(parts, MOST_LOOKED_BACK)


def _joined(parts: Sequence[ReadingSeries], most: int) -> ReadingSeries:
    """The newest rows of consecutive stretches."""
    keys, values = zip(*parts, strict=True)
    return ReadingSeries(np.concatenate(keys)[-most:], np.concatenate(values)[-most:].copy())
