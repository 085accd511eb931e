"""The one parser of a single time, for the library, the HTTP API and the bridges."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal

import numpy as np

from nearwise.errors import InputError

Time = float | str | datetime | np.datetime64

MICROSECOND = timedelta(microseconds=1)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
FARTHEST = 1e20
NUMERAL = re.compile(r"-?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?")
COMPACT = re.compile(r"((?:19|20)\d{6})(?:[ _-]?(\d{4}|\d{6}))?")  # A date, and its time of day.


def seconds(time: object, zone: tzinfo = UTC) -> float:
    """Return seconds since 1970. A datetime or ISO 8601 text without an offset is in `zone`."""
    value = _read(time, zone)
    return value.timestamp() if isinstance(value, datetime) else float(value)


def microseconds(time: object, zone: tzinfo = UTC) -> int:
    """Return whole microseconds since 1970, exactly for a datetime or ISO 8601 text."""
    value = _read(time, zone)
    return (value - EPOCH) // MICROSECOND if isinstance(value, datetime) else round(value * 10**6)


def iso(microseconds: int) -> str:
    """Return ISO 8601 text, in UTC."""
    return (EPOCH + microseconds * MICROSECOND).isoformat().replace("+00:00", "Z")


def _read(time: object, zone: tzinfo) -> datetime | float:
    value = _from_text(time.strip()) if isinstance(time, str) else time
    if isinstance(value, np.datetime64):
        value = (value - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    if isinstance(value, np.integer | np.floating | Decimal):
        value = float(value)
    if isinstance(value, float | int) and not isinstance(value, bool) and abs(value) < FARTHEST:
        return value
    if isinstance(value, datetime) and value == value:  # pandas' NaT is an unequal datetime.
        return value if value.tzinfo else value.replace(tzinfo=zone)
    raise InputError(
        f"A time must be a datetime, ISO 8601 text or a number of seconds, not {time!r:.60}. "
        "Write it like 2026-01-31T08:00:00Z."
    )


def _from_text(text: str) -> datetime | float | None:
    """Digits that make a date, like 20260301 or 202603010800, are one. Others count seconds."""
    numeral, compact = NUMERAL.fullmatch(text), COMPACT.fullmatch(text)
    with suppress(ValueError):
        if compact and compact[2]:
            return datetime.fromisoformat(f"{compact[1]}T{compact[2]}")
        if not numeral or len(text) == len("YYYYMMDD"):
            return datetime.fromisoformat(text)
    return float(text) if numeral else None
