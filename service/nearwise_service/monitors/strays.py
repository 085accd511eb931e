"""Readings that are dated ahead of their stream, which must not make the right ones late.

While readings come on time, one that leaps ahead of the server's clock is stored but not scored.
Otherwise only later readings show the mistake, and the stream then goes back to take them.
"""

from collections.abc import Sequence
from itertools import islice, pairwise

from nearwise.monitor import shortest_gap
from nearwise_service.monitors.records import READINGS
from nearwise_service.schemas.monitors.times import EARLIEST, key_of
from nearwise_service.store import History

# Clocks may differ by so many periods, or seconds, before a reading counts as ahead.
MARGIN_PERIODS = 2
MARGIN_SECONDS = 5.0
MOST_STRAYS = 3  # After a gap, more readings than this are the stream itself.


def margin(period: float | None) -> int:
    return round(1e6 * max(MARGIN_PERIODS * (period or 0), MARGIN_SECONDS))


def leaping(keys: Sequence[int], newest: int, period: float | None, now: float) -> list[int]:
    """Those of some new readings, in order, that leap ahead of a stream which is on time."""
    present = key_of(now)
    horizon = present + margin(period)
    for place, (before, key) in enumerate(pairwise([newest, *keys])):
        if key > horizon:
            on_time = period is not None and present - _gap(period) < before <= horizon
            return list(keys[place:]) if on_time and key - before > margin(period) else []
    return []


def resumed_after(
    history: History, late: Sequence[int], newest: int, period: float | None, now: float
) -> int:
    """The time after which readings are scored: `newest`, unless late ones show it to be wrong."""
    horizon = key_of(now) + margin(period)
    if newest > horizon:
        record = history.last(READINGS, end=horizon)
        before = EARLIEST - 1 if record is None else record.key
        if any(before < key <= horizon for key in late):
            return before
    gap = _gap(period)
    last = islice(history.scan(READINGS, end=newest, reverse=True), MOST_STRAYS + 1)
    for after, before in pairwise(record.key for record in last):
        if after - before >= gap and any(before < key < before + gap for key in late):
            return before
    return newest


def _gap(period: float | None) -> float:
    return 1e6 * shortest_gap(None, period)
