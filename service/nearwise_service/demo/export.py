"""Five days of the simulated tank at a step a minute, as a historian and a lab export them."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from nearwise_service.demo import tank

START = datetime(2026, 3, 1, tzinfo=UTC)
DAY = 24 * 60
MINUTES = 5 * DAY
LAB_EVERY = 60


def _hours(day: int, first: int, last: int) -> range:
    midnight = (day - 1) * DAY
    return range(midnight + 60 * first, midnight + 60 * last)


FOULINGS = [_hours(3, 9, 11), _hours(5, 14, 16)]
STOP = _hours(4, 1, 5)
LEAK = _hours(4, 18, 19)
STILL_WHEN_STOPPED = ("feed_valve", "feed_flow", "outlet_flow", "pump_current")


def readings() -> Iterator[dict[str, str | float]]:
    for minute in range(MINUTES):
        fouling = max(tank.strength(minute, during) for during in FOULINGS)
        values = tank.simulate(minute, fouling, tank.strength(minute, LEAK))
        row = dict(zip(tank.SENSORS, values, strict=True))
        if minute in STOP:
            row |= dict.fromkeys(STILL_WHEN_STOPPED, 0.0)
        yield {"time": _stamp(minute), **row}


def lab_values() -> Iterator[dict[str, str | float]]:
    for minute in range(LAB_EVERY, MINUTES, LAB_EVERY):
        if minute not in STOP:
            yield {"time": _stamp(minute), tank.LAB_VALUE: tank.viscosity(minute)}


def _stamp(minute: int) -> str:
    return f"{START + timedelta(minutes=minute):%Y-%m-%dT%H:%M:%SZ}"
