"""The times in payloads: ISO 8601 text, or counts since 1970. Results are in microseconds."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any

from nearwise.data.times import NUMERAL, iso, microseconds
from nearwise_service.bridges.values import SECOND, now
from nearwise_service.signals.epochs import unit_of
from nearwise_service.signals.wallclock import Passes

YEAR_2000 = 946_684_800 * SECOND
DAY = 86_400 * SECOND


def moment(time: Any, zone: tzinfo = UTC) -> int:
    """A time, which is in `zone` if it has no offset."""
    with suppress(ValueError, OverflowError):
        count = microseconds(time, zone)
        if isinstance(time, str) and not NUMERAL.fullmatch(time.strip()):
            iso(count)  # Overflows outside the years 1 to 9999.
            return count
        if unit := unit_of(count // SECOND):
            return (count + unit.per_second // 2) // unit.per_second
    raise ValueError(
        "its time is neither ISO 8601, like 2026-01-31T08:00:00Z, nor a count from 1970; "
        "give --ignore-time to do without it"
    )


def is_time(value: Any) -> bool:
    """Whether it could date a reading, as a duration or a measurement could not."""
    try:
        return YEAR_2000 <= moment(value) <= now() + DAY
    except ValueError:
        return False


def is_zoneless(time: Any) -> bool:
    """Whether it is a wall clock's time, with no offset."""
    return moment(time) != moment(time, timezone(timedelta(hours=1)))


def local_moment(time: Any, zone: tzinfo) -> int:
    """A wall clock's time. In the hour that autumn repeats, it is the one nearer to the present."""
    seconds, fraction = divmod(moment(time), SECOND)
    passes = Passes.of(datetime.fromtimestamp(seconds, UTC), zone)
    return round(passes.nearest(now() / SECOND)) * SECOND + fraction
