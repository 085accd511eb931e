"""Finds the columns that hold a row's time, and how the times in them are written."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone, tzinfo
from itertools import pairwise, takewhile
from math import inf

from nearwise._inputs.messages import quoted
from nearwise_service.file_options import ReadOptions
from nearwise_service.formats.columns import names
from nearwise_service.formats.columns.numbers import parse_number
from nearwise_service.formats.columns.survey import Profile
from nearwise_service.formats.columns.text import as_text
from nearwise_service.formats.table import Chunk, FormatError, Notes
from nearwise_service.formats.times.dates import (
    DAY_ZERO,
    find_period,
    parse_offset,
    parse_stamp,
    year_last,
)
from nearwise_service.formats.times.epochs import (
    SECONDS,
    SERIAL,
    Epoch,
    epoch_of,
    is_compact,
    is_epoch,
)
from nearwise_service.formats.times.zones import detect_zone

CALENDAR = ("year", "month", "day")
TIME_OF_DAY = ("hour", "minute", "second")

_MIDNIGHT = re.compile(r"[T ](0?0:00(:00(\.0+)?)?|12:00(:00)? AM)$")
_LIKE_TIME = re.compile(r"time|stamp|date|epoch")
_DOTTED = re.compile(r"\d\d?\. ?\d\d?\. ?\d\d")
_TIME_NAME = re.compile(r"^(time|dat[eu]|zeit|t\d*$|$)|(time|date|stamp|zeit|datum)\d*$")


class DateOrderError(FormatError):
    """Dates have two readings, between which a true-or-false option chooses."""

    def __init__(self, message: str, option: str) -> None:
        super().__init__(f"{message} Set `{option}=true` or `{option}=false`.")
        self.fixes = [{option: True}, {option: False}]


@dataclass(frozen=True)
class TimeFormat:
    """How the times of one file are written."""

    parts: dict[str, str]
    dayfirst: bool
    yearfirst: bool
    epoch: Epoch | None
    zone: tzinfo | None
    periods: bool
    fractions: bool  # Whether a number in the place of a time of day is a fraction of a day.
    offset_unit: int  # The seconds in a unit of the zone's column, if that holds numbers.

    @classmethod
    def detect(
        cls, parts: dict[str, str], profiles: dict[str, Profile], options: ReadOptions, notes: Notes
    ) -> "TimeFormat":
        name = next(iter(parts.values()))
        found = profiles[name]
        if found.clocks and not found.stamps:
            raise FormatError(
                f"The column {quoted(name)} has times of day, but no column has the date."
            )
        epoch = epoch_of(name, found) if "date" in parts else None
        if epoch and (epoch is not SECONDS or found.low < SECONDS.low):
            notes.say(f"The numbers in {quoted(name)} are read as {epoch.name}.")
        periods = _has_periods(profiles[parts.get("clock", name)], notes)
        has_offsets = (found.has_offsets and not periods) or "zone" in parts
        zone = detect_zone(options.timezone, " ".join(parts.values()), has_offsets, notes)
        yearfirst = options.yearfirst and bool(found.short_dates)
        if options.yearfirst is None and found.stamps:
            _check_year_is_last(name, found)
        dayfirst = yearfirst or options.dayfirst
        if dayfirst is None:
            dayfirst = _is_day_first(name, found, notes) if found.stamps else True
        if found.stamps and found.short_dates and options.yearfirst is None:
            notes.say(
                f"Years have two digits, and come last in dates like {min(found.short_dates)!r}. "
                "If they come first, set `yearfirst=true`."
            )
        fractions = "clock" in parts and profiles[parts["clock"]].high <= 1
        offset_unit = _offset_unit(profiles[parts["zone"]]) if "zone" in parts else 0
        return cls(parts, dayfirst, bool(yearfirst), epoch, zone, periods, fractions, offset_unit)

    def texts(self, chunk: Chunk) -> list[str]:
        """Each row's time as one text, which is empty if the row has none."""
        cells = {part: list(map(as_text, chunk.cells(name))) for part, name in self.parts.items()}
        if self.periods:
            for texts in cells.values():
                texts[:] = [cut.start if (cut := find_period(text)) else text for text in texts]
        if self.epoch and len(cells) > 1:
            days = [self.epoch.moment(text) for text in cells["date"]]
            cells["date"] = [
                day.replace(tzinfo=None).isoformat() if day else text
                for day, text in zip(days, cells["date"], strict=True)
            ]
        if self.fractions:
            cells["clock"] = list(map(_from_fraction, cells["clock"]))
        if self.offset_unit:
            cells["zone"] = [_offset(text, self.offset_unit) for text in cells["zone"]]
        return _joined(cells)

    def parse(self, text: str, line: int) -> tuple[datetime, str]:
        """The time as it is written, and any abbreviation of a zone that has several meanings."""
        if self.epoch and (moment := self.epoch.moment(text)):
            return moment, ""
        stamp = parse_stamp(year_last(text) if self.yearfirst else text)
        moment = stamp and (stamp.day_first if self.dayfirst else stamp.month_first)
        if stamp and moment and 1000 <= moment.year < 9999:
            return moment, stamp.zone
        where = f"Line {line}, column {quoted(*self.parts.values())}: {quoted(text)}"
        if stamp and not moment:
            raise FormatError(f"{where} is no date with `dayfirst={str(self.dayfirst).lower()}`.")
        raise FormatError(
            f"{where} is not a time. Write it like 2026-03-25 08:00:00, "
            "or name another column with `time=NAME`."
        )


def _has_periods(found: Profile, notes: Notes) -> bool:
    if period := found.examples.get("period"):
        notes.say(f"A period like {quoted(period.text)} is read as the time at which it starts.")
    elif doubt := found.examples.get("period or offset"):
        notes.say(
            f"{quoted(doubt.text)} is read as a time with an offset from UTC. "
            "If it is a period, keep only its start."
        )
    return bool(period)


def _check_year_is_last(name: str, found: Profile) -> None:
    """Days that follow each other, if their year comes first, are years apart if it does not."""
    first = _span(map(year_last, found.short_dates), 0)
    if 2 * first < min(_span(found.short_dates, order) for order in (0, 1)):
        raise DateOrderError(
            f"The dates in {quoted(name)} may start with the year: "
            f"{quoted(*sorted(found.short_dates), most=3)}.",
            "yearfirst",
        )


def _span(dates: Iterable[str], order: int) -> float:
    """The days from the first date to the last, or infinity if one is no date in this order."""
    stamps = [stamp[order] if (stamp := parse_stamp(text)) else None for text in dates]
    days = [day.toordinal() for day in stamps if isinstance(day, datetime)]
    return max(days) - min(days) if days and len(days) == len(stamps) else inf


def _is_day_first(name: str, found: Profile, notes: Notes) -> bool:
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
    raise DateOrderError(
        f"Line {either.line}, column {quoted(name)}: {quoted(either.text)} may have the day or the "
        "month first, and no other date tells.",
        "dayfirst",
    )


def find_time(
    profiles: dict[str, Profile], top: Chunk, given: str | None, timed: bool, notes: Notes
) -> dict[str, str]:
    """The column of each part of the time; none if the file has no times.

    The parts are "date", which may include the time of day, or else those of `CALENDAR`; "clock",
    or else those of `TIME_OF_DAY`; and "millisecond", "half" (AM or PM) and "zone".
    """
    columns = names.require_list("time", given, list(profiles)) if given else []
    if len(columns) > 2:
        raise FormatError("Give one column of times, or two as in `time=Date,Time`.")
    _find_dotted_clocks(profiles)
    columns.sort(key=lambda name: profiles[name].clocks > 0)
    columns = columns or _dates(profiles, timed)
    parts = dict(zip(("date", "clock"), columns, strict=False))
    if len(parts) == 1:
        parts |= _clock_beside(columns[0], profiles, timed)
    # To a model, the hour or the month may well be a feature.
    if timed:
        parts = _with_numbered_parts(parts, profiles, top)
    parts = parts and parts | _suffixes(parts, profiles)
    used = list(dict.fromkeys(parts.values()))
    if guessed := [n for n in used[1:] if n not in columns and not profiles[n].clocks]:
        notes.say(f"Times are put together from {quoted(*used)}. {names.if_measured(guessed[-1])}")
    if parts and timed and (other := _times_beside(used, profiles, top)):
        problem = (
            f"The values beside {quoted(other)} seem to have times of their own, not those in "
            f"{quoted(used[0])}. Read one table at a time: choose its times with `time=NAME`, and "
            "leave out the other's columns with `ignore=NAME`."
        )
        if not given:
            raise FormatError(problem)
        notes.say(problem)
    return parts


def _find_dotted_clocks(profiles: dict[str, Profile]) -> None:
    """Count 14.05.30 as a time of day, if its column is no column of dates."""
    for name, found in profiles.items():
        key = names.key(name)
        if not found.dotted or found.dotted < found.filled - found.errors or "dat" in key:
            continue
        years = {text[-2:] for text in found.short_dates}
        dated = any(
            other.stamps and not other.has_hours
            for other in profiles.values()
            if other is not found
        )
        if (
            found.stamps < found.dotted
            or "00" in years
            or (key in names.TIME and (dated or len(years) > 1))
        ):
            found.clocks, found.stamps, found.texts = found.dotted, 0, 0


def _times_beside(used: list[str], profiles: dict[str, Profile], top: Chunk) -> str | None:
    """The times of a second table, to the side: other times, with values before and after them."""
    places = {name: place for place, name in enumerate(profiles)}
    numeric = [places[name] for name in profiles if profiles[name].is_numeric and name not in used]
    for name, found in profiles.items():
        key = names.key(name)
        has_times = 2 * (found.stamps + found.clocks) > found.filled or (
            key in names.TIME and is_epoch(found)
        )
        if not (has_times and (key in names.TIME or _TIME_NAME.search(key))) or len(top.lines) < 2:
            continue
        if any(found.digest == profiles[own].digest for own in used):
            continue
        left, right = sorted([places[used[0]], places[name]])
        has_own_values = key == names.key(used[0]) or any(place > right for place in numeric)
        between = any(left < place < right for place in numeric)
        if between and has_own_values and top.distinct_share(name) > 0.9:
            return name
    return None


def _dates(profiles: dict[str, Profile], timed: bool) -> list[str]:
    named = [name for name in profiles if names.key(name) in names.TIME]
    dates = [name for name, found in profiles.items() if 2 * found.stamps > found.filled]
    counted = [name for name in named if is_epoch(profiles[name])]
    if not timed:
        # To a model, whole numbers around 45,000 under 'time' are more likely durations than days.
        counted = [
            name
            for name in counted
            if "dat" in names.key(name)
            or not (profiles[name].whole and profiles[name].high < SERIAL.high)
        ]
    dates = [name for name in dates if name in named] or counted[:1] or dates
    exact = [name for name in counted if profiles[name].low >= SECONDS.low]
    dates = [name for name in dates if profiles[name].has_hours] or exact[:1] or dates
    if not timed:
        return dates[:1]
    if len({profiles[name].digest for name in dates}) > 1:
        raise FormatError(
            f"Several columns hold times: {quoted(*dates)}. Choose with `time=NAME`. "
            "If each tag has times of its own, export the tags at the same times."
        )
    likely = [
        name
        for name, found in profiles.items()
        if _LIKE_TIME.search(names.key(name)) and is_epoch(found) and found.low >= SECONDS.low
    ]
    last_resort = [name for name in named if name.lower() != "t" and profiles[name].filled]
    return (dates or likely or last_resort)[:1]


def _lacks_clock(found: Profile) -> bool:
    is_instant = found.is_numeric and not (found.whole and found.high < 1e8)
    return not (found.has_hours or found.clocks or is_instant)


def _clock_beside(date: str, profiles: dict[str, Profile], timed: bool) -> dict[str, str]:
    if not _lacks_clock(profiles[date]):
        return {}
    others = {name: other for name, other in profiles.items() if name != date}
    clocks = [name for name, other in others.items() if 2 * other.clocks > other.filled]
    named = [
        name for name in others if names.key(name) in names.TIME - {"t"} and others[name].filled
    ]
    if not (timed or profiles[date].is_numeric):
        # To a model, numbers under 'time' beside a date are more likely a duration.
        named = [name for name in named if not others[name].is_numeric]
    found = [name for name in clocks if name in named] or named or clocks
    return {"clock": found[0]} if found else {}


def _with_numbered_parts(
    parts: dict[str, str], profiles: dict[str, Profile], top: Chunk
) -> dict[str, str]:
    """Add columns like Year, Hour and Millitm, where the time lacks what they hold."""
    numbered = {
        part: name
        for part, (spellings, highest) in names.TIME_PARTS.items()
        for name, found in profiles.items()
        if names.key(name) in spellings and found.is_numeric and found.whole
        if 0 <= found.low <= found.high <= highest
    }
    if numbered.keys() >= set(CALENDAR) and (not parts or profiles[parts["date"]].clocks):
        parts = {part: numbered[part] for part in CALENDAR} | (parts and {"clock": parts["date"]})
    if not parts:
        return {}
    if parts.get("clock") == numbered.get("hour") and (
        "date" not in parts or _lacks_clock(profiles[parts["date"]])
    ):
        parts.pop("clock", None)
    repeats = len(set(zip(*map(top.cells, parts.values()), strict=True))) < len(top.lines)
    if "clock" not in parts and ("date" not in parts or _lacks_clock(profiles[parts["date"]])):
        # With one row a day, an 'hour' that varies counts hours of running or of sunshine.
        hour = profiles.get(numbered.get("hour", ""))
        if hour and (repeats or "minute" in numbered or hour.low == hour.high):
            parts |= {part: numbered[part] for part in takewhile(numbered.get, TIME_OF_DAY)}
    elif (name := numbered.get("millisecond")) and _has_whole_seconds(parts, profiles):
        # Beside times that need no finer part, 'ms' is as likely a delay.
        follows_clock = (parts.get("clock", ""), name) in pairwise(profiles)
        if repeats or follows_clock or names.key(name) == "millitm":
            parts["millisecond"] = name
    return parts


def _has_whole_seconds(parts: dict[str, str], profiles: dict[str, Profile]) -> bool:
    found = profiles[parts.get("clock") or parts["date"]]
    example = found.examples.get("clock") or found.examples.get("date")
    return bool(example and re.search(r"(?<![\d:])\d\d?:\d\d:\d\d$", example.text))


def _suffixes(parts: dict[str, str], profiles: dict[str, Profile]) -> dict[str, str]:
    first = next(iter(parts.values()))
    is_instant = profiles[first].has_offsets or SECONDS.low <= profiles[first].low < inf
    is_local = not (is_instant and not is_compact(profiles[first])) and "utc" not in first.lower()
    suffixes = {}
    for name, found in profiles.items():
        key, words = names.key(name), found.words if found.texts == found.filled else set()
        if words and {word.upper() for word in words} <= {"AM", "PM"} and "pm" in key:
            suffixes["half"] = name
        elif is_local and key in names.ZONE:
            in_numbers = key.startswith(("utc", "gmt")) and _offset_unit(found)
            if in_numbers or (words and all(map(parse_offset, words))):
                suffixes["zone"] = name
    return suffixes


def _offset_unit(found: Profile) -> int:
    """The seconds in a unit of offsets from UTC, going by their size; 0 if they are none."""
    size = max(abs(found.low), abs(found.high))
    if found.whole and size >= 100 and size % 60 and size % 100 in (0, 30, 45):
        return 0  # Hours and minutes, as in +0200.
    fits = (unit for unit in (3600, 60, 1) if size * unit <= 14 * 3600 and size * unit % 900 == 0)
    return next(fits, 0) if found.is_numeric else 0


def _offset(text: str, unit: int) -> str:
    number = parse_number(text)
    return str(timezone(timedelta(seconds=number.point * unit))) if number else text


def _joined(parts: Mapping[str, Sequence[str]]) -> list[str]:
    """Each row's time from the cells of its parts; empty where the date or the clock is."""
    if parts.keys() == {"date"}:
        return list(parts["date"])
    return [_text(dict(zip(parts, row, strict=True))) for row in zip(*parts.values(), strict=True)]


def _text(cells: dict[str, str]) -> str:
    if not all(cells.get(part, True) for part in ("date", "clock", *CALENDAR, *TIME_OF_DAY)):
        return ""
    text = cells.get("date") or "-".join(cells[part].zfill(2) for part in CALENDAR)
    if "clock" in cells:
        text = f"{_MIDNIGHT.sub('', text)} {_clock(cells['clock'])}"
    elif "hour" in cells:
        clock = ":".join(cells.get(part, "").zfill(2) for part in TIME_OF_DAY)
        text = f"{_MIDNIGHT.sub('', text)} {clock}"
    if cells.get("millisecond"):
        text += f".{cells['millisecond'].zfill(3)}"
    return " ".join(filter(None, [text, cells.get("half"), cells.get("zone")]))


def _clock(text: str) -> str:
    """A logger may drop the colons."""
    if re.fullmatch(r"(\d\d){2,3}", text):
        return ":".join(re.findall("..", text))
    return DAY_ZERO.sub("", text)


def _from_fraction(text: str) -> str:
    """A spreadsheet holds a time of day as a fraction of a day."""
    if not re.fullmatch(r"0|0[.,]\d+", text):
        return text
    return str(timedelta(seconds=min(round(float(text.replace(",", ".")) * 86_400), 86_399)))
