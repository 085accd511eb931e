"""Finds the columns that hold a row's time, and joins them into one text."""

import re
from collections.abc import Mapping, Sequence
from datetime import timedelta

from nearwise_service.formats import names
from nearwise_service.formats.counts import SECONDS, is_counted
from nearwise_service.formats.dates import DAY_ZERO, parse_offset
from nearwise_service.formats.survey import Profile
from nearwise_service.formats.table import FormatError, quoted

CALENDAR = ("year", "month", "day")
DIAL = ("hour", "minute", "second")

_MIDNIGHT = re.compile(r"[T ](0?0:00(:00(\.0+)?)?|12:00(:00)? AM)$")
_LIKE_TIME = re.compile(r"time|stamp|date|epoch")


def find_time(profiles: dict[str, Profile], given: str | None, timed: bool) -> dict[str, str]:
    """The column of each part of the time; none if the file has no times.

    The parts are "date", which may include the time of day, or else those of `CALENDAR`; "clock",
    or else those of `DIAL`; and "millisecond", "half" (AM or PM) and "zone".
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
    return parts and parts | _suffixes(profiles)


def _dates(profiles: dict[str, Profile], timed: bool) -> list[str]:
    named = [name for name in profiles if names.key(name) in names.TIME]
    dates = [name for name, found in profiles.items() if 2 * found.stamps > found.filled]
    counted = [name for name in named if is_counted(profiles[name])]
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
        if _LIKE_TIME.search(names.key(name)) and is_counted(found) and found.low >= SECONDS.low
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
        parts |= {part: numbered[part] for part in DIAL if part in numbered}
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


def joined(parts: Mapping[str, Sequence[str]]) -> list[str]:
    """Each row's time from the cells of its parts; empty where the date or the clock is."""
    if parts.keys() == {"date"}:
        return list(parts["date"])
    return [_text(dict(zip(parts, row, strict=True))) for row in zip(*parts.values(), strict=True)]


def _text(cells: dict[str, str]) -> str:
    if not all(cells.get(part, True) for part in ("date", "clock", *CALENDAR, *DIAL)):
        return ""
    text = cells.get("date") or "-".join(cells[part].zfill(2) for part in CALENDAR)
    if "clock" in cells:
        text = f"{_MIDNIGHT.sub('', text)} {_clock(cells['clock'])}"
    elif "hour" in cells:
        dial = ":".join(cells.get(part, "").zfill(2) for part in DIAL)
        text = f"{_MIDNIGHT.sub('', text)} {dial}"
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
