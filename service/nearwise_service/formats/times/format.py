"""Finds the columns that hold a row's time, and how the times in them are written."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo

from nearwise._inputs.messages import quoted
from nearwise_service.file_options import ReadOptions
from nearwise_service.formats.columns import names
from nearwise_service.formats.columns.survey import Profile
from nearwise_service.formats.columns.text import as_text
from nearwise_service.formats.table import Chunk, FormatError, Notes
from nearwise_service.formats.times.dates import DAY_ZERO, find_period, parse_offset, parse_stamp
from nearwise_service.formats.times.epochs import SECONDS, Epoch, epoch_of, is_epoch
from nearwise_service.formats.times.zones import detect_zone

CALENDAR = ("year", "month", "day")
TIME_OF_DAY = ("hour", "minute", "second")

_MIDNIGHT = re.compile(r"[T ](0?0:00(:00(\.0+)?)?|12:00(:00)? AM)$")
_LIKE_TIME = re.compile(r"time|stamp|date|epoch")
_DOTTED = re.compile(r"\d\d?\. ?\d\d?\. ?\d\d")
_SHORT_YEAR = re.compile(r"\d\d?([-/.])\d\d?\1\d\d(?!\d)")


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
    epoch: Epoch | None
    zone: tzinfo | None
    periods: bool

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
        dayfirst = (
            _is_day_first(name, found, notes) if options.dayfirst is None else options.dayfirst
        )
        example = found.examples.get("date")
        stamp = parse_stamp(example.text) if example and _SHORT_YEAR.match(example.text) else None
        if example and stamp and (moment := stamp.day_first if dayfirst else stamp.month_first):
            notes.say(
                f"Years have two digits: {quoted(example.text)} is read as {moment:%d %B %Y}. "
                "If the year comes first, write it with four."
            )
        return cls(parts, dayfirst, epoch, zone, periods)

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
        return _joined(cells)

    def parse(self, text: str, line: int) -> tuple[datetime, str]:
        """The time as it is written, and any abbreviation of a zone that has several meanings."""
        if self.epoch and (moment := self.epoch.moment(text)):
            return moment, ""
        stamp = parse_stamp(text)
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
    columns.sort(key=lambda name: profiles[name].clocks > 0)
    columns = columns or _dates(profiles, timed)
    parts = dict(zip(("date", "clock"), columns, strict=False))
    if len(parts) == 1:
        parts |= _clock_beside(columns[0], profiles, timed)
    # To a model, the hour or the month may well be a feature.
    if timed:
        parts = _with_numbered_parts(parts, profiles)
    parts = parts and parts | _suffixes(profiles)
    if parts.keys() - {"date", "clock"}:
        notes.say(f"Times are put together from {quoted(*dict.fromkeys(parts.values()))}.")
    return parts


def _dates(profiles: dict[str, Profile], timed: bool) -> list[str]:
    named = [name for name in profiles if names.key(name) in names.TIME]
    dates = [name for name, found in profiles.items() if 2 * found.stamps > found.filled]
    counted = [name for name in named if is_epoch(profiles[name])]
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


def _with_numbered_parts(parts: dict[str, str], profiles: dict[str, Profile]) -> dict[str, str]:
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
    if "clock" not in parts and ("date" not in parts or _lacks_clock(profiles[parts["date"]])):
        if "hour" not in numbered:
            return parts
        parts |= {part: numbered[part] for part in TIME_OF_DAY if part in numbered}
    elif "millisecond" in numbered and _has_whole_seconds(parts, profiles):
        parts["millisecond"] = numbered["millisecond"]
    return parts


def _has_whole_seconds(parts: dict[str, str], profiles: dict[str, Profile]) -> bool:
    found = profiles[parts.get("clock") or parts["date"]]
    example = found.examples.get("clock") or found.examples.get("date")
    return bool(example and re.search(r"(?<![\d:])\d\d?:\d\d:\d\d$", example.text))


def _suffixes(profiles: dict[str, Profile]) -> dict[str, str]:
    parts = {}
    for name, found in profiles.items():
        if not found.words or found.texts < found.filled:
            continue
        if {word.upper() for word in found.words} <= {"AM", "PM"} and "pm" in names.key(name):
            parts["half"] = name
        elif names.key(name) in names.ZONE and all(map(parse_offset, found.words)):
            parts["zone"] = name
    return parts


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
    """A spreadsheet holds a time of day as a fraction of a day; a logger may drop the colons."""
    if re.fullmatch(r"(\d\d){2,3}", text):
        return ":".join(re.findall("..", text))
    if re.fullmatch(r"0|0[.,]\d+", text):
        return str(timedelta(seconds=min(round(float(text.replace(",", ".")) * 86_400), 86_399)))
    return DAY_ZERO.sub("", text)
