"""Finds the column of times, settles how it is written, and converts it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple

from nearwise_service.file_options import ReadOptions
from nearwise_service.formats import names
from nearwise_service.formats.dates import DAY_ZERO, parse_offset, parse_stamp
from nearwise_service.formats.numbers import parse_number
from nearwise_service.formats.survey import Profile
from nearwise_service.formats.table import Chunk, FormatError, Notes, quoted
from nearwise_service.formats.text import as_text
from nearwise_service.formats.zones import parse_zone

_ZONE_IN_NAME = re.compile(r"(?:UTC|GMT) ?[+-]\d\d?(?::?\d\d)?")
_DOTTED = re.compile(r"\d\d?\. ?\d\d?\. ?\d\d")
_SHORT_YEAR = re.compile(r"\d\d?([-/.])\d\d?\1\d\d(?!\d)")
_MIDNIGHT = re.compile(r"[T ](0?0:00(:00(\.0+)?)?|12:00(:00)? AM)$")


class Count(NamedTuple):
    """Times as numbers. Each way of counting is known by the range that today's dates fall in."""

    name: str
    low: float
    high: float
    origin: datetime
    seconds: float


_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
SECONDS = Count("seconds since 1970", 3e8, 5e9, _EPOCH, 1)
SERIAL = Count("a spreadsheet's count of days", 29_000, 73_000, datetime(1899, 12, 30), 86_400)  # noqa: DTZ001
COUNTS = [
    SECONDS,
    SERIAL,
    Count("milliseconds since 1970", 3e11, 5e12, _EPOCH, 1e-3),
    Count("microseconds since 1970", 3e14, 5e15, _EPOCH, 1e-6),
    Count("nanoseconds since 1970", 3e17, 5e18, _EPOCH, 1e-9),
]


def find_time(profiles: dict[str, Profile], given: str | None, timed: bool) -> list[str]:
    """The column of times, or those of the date and of the time of day; none if there is none."""
    if given:
        columns = names.require_list("time", given, list(profiles))
        if len(columns) > 2:
            raise FormatError("Give one column of times, or two as in `time=Date,Time`.")
        dates, named = sorted(columns, key=lambda name: profiles[name].clocks > 0), columns
        if len(dates) == 2:
            return dates
    else:
        named = [name for name in profiles if names.key(name) in names.TIME]
        dates = [name for name, found in profiles.items() if 2 * found.stamps > found.filled]
        counted = [name for name in named if _is_counted(profiles[name])]
        dates = [name for name in dates if name in named] or counted[:1] or dates
        exact = [name for name in counted if profiles[name].low >= SECONDS.low]
        dates = [name for name in dates if profiles[name].has_hours] or exact[:1] or dates
        if not dates and timed:
            dates = [name for name in named if name.lower() != "t" and profiles[name].filled][:1]
    if len(dates) > 1 and timed:
        raise FormatError(f"Several columns hold times: {quoted(*dates)}. Choose with `time=NAME`.")
    return dates[:1] + (_clock_beside(dates[0], profiles, timed) if dates else [])


def _clock_beside(date: str, profiles: dict[str, Profile], timed: bool) -> list[str]:
    found = profiles[date]
    if (
        found.has_hours
        or found.clocks
        or (found.is_numeric and not (found.whole and found.high < 1e8))
    ):
        return []
    others = {name: other for name, other in profiles.items() if name != date}
    clocks = [name for name, other in others.items() if 2 * other.clocks > other.filled]
    named = [
        name for name in others if names.key(name) in names.TIME - {"t"} and others[name].filled
    ]
    if not (timed or found.is_numeric):
        # To a model, numbers under 'time' beside a date are more likely a duration.
        named = [name for name in named if not others[name].is_numeric]
    return ([name for name in clocks if name in named] or named or clocks)[:1]


def _is_compact(found: Profile) -> bool:
    """20260325, 202603250800 or 20260325080000."""
    return found.whole and any(
        1970 * size <= found.low <= found.high < 2100 * size for size in (1e4, 1e8, 1e10)
    )


def _count_of(found: Profile) -> Count | None:
    return next((c for c in COUNTS if c.low <= found.low <= found.high < c.high), None)


def _is_counted(found: Profile) -> bool:
    return found.is_numeric and bool(_is_compact(found) or _count_of(found))


@dataclass(frozen=True)
class TimeFormat:
    """How the times of one file are written."""

    columns: Sequence[str]
    dayfirst: bool
    count: Count | None
    zone: tzinfo | None

    @classmethod
    def settle(
        cls, columns: list[str], profiles: dict[str, Profile], options: ReadOptions, notes: Notes
    ) -> "TimeFormat":
        name, found = columns[0], profiles[columns[0]]
        if found.clocks and not found.stamps:
            raise FormatError(
                f"The column {quoted(name)} has times of day, but no column has the date."
            )
        count = None
        if found.is_numeric and not _is_compact(found):
            count = _count_of(found) or SECONDS
            if count is not SECONDS or found.low < SECONDS.low:
                notes.say(f"The numbers in {quoted(name)} are read as {count.name}.")
        in_name = _ZONE_IN_NAME.search(" ".join(columns))
        zone: tzinfo | None = parse_offset(in_name[0]) if in_name else None
        zone = parse_zone(options.timezone) if options.timezone else zone
        dayfirst = (
            _settle_order(name, found, notes) if options.dayfirst is None else options.dayfirst
        )
        time_format = cls(columns, dayfirst, count, zone)
        if (example := found.examples.get("date")) and _SHORT_YEAR.match(example.text):
            moment, _ = time_format.parse(example.text, example.line)
            notes.say(
                f"Years have two digits: {quoted(example.text)} is read as {moment:%d %B %Y}."
            )
        return time_format

    def texts(self, chunk: Chunk) -> list[str]:
        """Each row's time as one text; empty where any part of it is."""
        blank = [""] * len(chunk.lines)
        parts = [map(as_text, chunk.columns.get(name, blank)) for name in self.columns]
        if len(parts) == 1:
            return list(parts[0])
        return [
            f"{self._day(day)} {_clock(clock)}" if day and clock else ""
            for day, clock in zip(*parts, strict=True)
        ]

    def _day(self, text: str) -> str:
        if self.count and (moment := self._counted(text)):
            return moment.date().isoformat()
        return _MIDNIGHT.sub("", text)

    def parse(self, text: str, line: int) -> tuple[datetime, str]:
        """The time as it is written, and any abbreviation of a zone that has several meanings."""
        if self.count and (moment := self._counted(text)):
            return moment, ""
        stamp = parse_stamp(text)
        moment = stamp and (stamp.day_first if self.dayfirst else stamp.month_first)
        if stamp and moment and 1000 <= moment.year < 9999:
            return moment, stamp.zone
        where = f"Line {line}, column {quoted(*self.columns)}: {quoted(text)}"
        if stamp and not moment:
            raise FormatError(f"{where} is no date with `dayfirst={str(self.dayfirst).lower()}`.")
        raise FormatError(
            f"{where} is not a time. Write it like 2026-03-25 08:00:00, "
            "or name another column with `time=NAME`."
        )

    def _counted(self, text: str) -> datetime | None:
        if not self.count or not (number := parse_number(text)) or number.unit:
            return None
        # A count's range tells 46106.500 from 46,106,500.
        value = number.point if self.count is SECONDS else min(number.point, number.comma)
        seconds = value * self.count.seconds
        if not 0 <= seconds < 1e10:
            return None
        if self.count is SERIAL:
            # Five decimals of a day, the usual precision, are within half a second.
            decimals = len(re.split("[.,]", text)[-1])
            seconds = round(seconds, 3 if decimals > 8 else 0)
        return self.count.origin + timedelta(seconds=seconds)


def _clock(text: str) -> str:
    """A spreadsheet holds a time of day as a fraction of a day."""
    if re.fullmatch(r"0|0[.,]\d+", text):
        return str(timedelta(seconds=min(round(float(text.replace(",", ".")) * 86_400), 86_399)))
    return DAY_ZERO.sub("", text)


def _settle_order(name: str, found: Profile, notes: Notes) -> bool:
    day, month, either = map(found.examples.get, ("day first", "month first", "either order"))
    if day and month:
        raise FormatError(
            f"The column {quoted(name)} mixes two orders: {quoted(day.text)} on line {day.line} "
            f"and {quoted(month.text)} on line {month.line}. Write all dates one way."
        )
    if day or month or not either:
        return not month
    if _DOTTED.match(either.text):
        notes.say(
            f"Dates like {quoted(either.text)} are read day first. "
            "If that is wrong, set `dayfirst=false`."
        )
        return True
    raise FormatError(
        f"Line {either.line}, column {quoted(name)}: {quoted(either.text)} may have the day or the "
        "month first, and no other date tells. "
        "Set `dayfirst=true` or `dayfirst=false`."
    )
