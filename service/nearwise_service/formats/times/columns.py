"""Finds the columns that hold a row's time."""

import re
from itertools import filterfalse, pairwise, takewhile
from math import inf

from nearwise.data.messages import quoted
from nearwise_service.formats.columns import names
from nearwise_service.formats.columns.survey import Profile
from nearwise_service.formats.columns.text import is_no_value
from nearwise_service.formats.table import Chunk, FormatError, Notes
from nearwise_service.formats.times.epochs import EARLIEST_SECONDS, LATEST_DAY, is_compact, is_epoch
from nearwise_service.formats.times.zones import ABBREVIATION, any_offset

CALENDAR = ("year", "month", "day")
TIME_OF_DAY = ("hour", "minute", "second")

_ZONE_NAME = re.compile(r"\w*(timezone|zeitzone|(utc|gmt|tz)offset)\w*|tz(cd|name|id)")
_ZONE = re.compile(rf"[+-]\d|UTC|GMT|{ABBREVIATION.pattern}$|Etc/|[A-Z][A-Za-z]+/[A-Z][a-z]")
_LIKE_TIME = re.compile(r"time|stamp|date|epoch")
_TIME_NAME = re.compile(r"^(time|dat[eu]|zeit|t\d*$|$)|(time|date|stamp|zeit|datum)\d*$")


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
        others = (other for other in profiles.values() if other is not found)
        dated = any(other.stamps and not other.has_hours for other in others)
        by_name = key in names.TIME and (dated or len(years) > 1)
        if by_name or found.stamps < found.dotted or "00" in years:
            found.clocks = found.dotted
            found.stamps = 0
            found.texts = 0


def _times_beside(used: list[str], profiles: dict[str, Profile], top: Chunk) -> str | None:
    """The times of a second table, to the side: other times, with values before and after them."""
    places = {name: place for place, name in enumerate(profiles)}
    numeric = [places[name] for name in profiles if profiles[name].is_numeric and name not in used]
    for name, found in profiles.items():
        key = names.key(name)
        is_written = 2 * (found.stamps + found.clocks) > found.filled
        is_named = key in names.TIME or _TIME_NAME.search(key)
        if not (is_named and (is_written or (key in names.TIME and is_epoch(found)))):
            continue
        if any(found.digest == profiles[own].digest for own in used):
            continue
        left, right = sorted([places[used[0]], places[name]])
        has_own_values = key == names.key(used[0]) or any(place > right for place in numeric)
        between = any(left < place < right for place in numeric)
        if between and has_own_values and len(top.lines) > 1 and top.distinct_share(name) > 0.9:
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
            or not (profiles[name].whole and profiles[name].high < LATEST_DAY)
        ]
    dates = [name for name in dates if name in named] or counted[:1] or dates
    exact = [name for name in counted if profiles[name].low >= EARLIEST_SECONDS]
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
        if _LIKE_TIME.search(names.key(name)) and is_epoch(found) and found.low >= EARLIEST_SECONDS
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
    days_only = "date" not in parts or _lacks_clock(profiles[parts["date"]])
    if days_only and parts.get("clock") == numbered.get("hour"):
        parts.pop("clock", None)
    repeats = len(set(zip(*map(top.cells, parts.values()), strict=True))) < len(top.lines)
    if days_only and "clock" not in parts:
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
    suffixes = {}
    for name, found in profiles.items():
        words = found.words if found.texts == found.filled else set()
        if words and {word.upper() for word in words} <= {"AM", "PM"} and "pm" in names.key(name):
            suffixes["half"] = name
    for name in zone_columns(parts, profiles):
        cells = set(filterfalse(is_no_value, profiles[name].levels))
        if cells and all(map(any_offset, cells)):
            suffixes["zone"] = name
    return suffixes


def zone_columns(parts: dict[str, str], profiles: dict[str, Profile]) -> list[str]:
    """The columns that are named like a zone, if the times themselves have none."""
    first = next(iter(parts.values()))
    is_count = EARLIEST_SECONDS <= profiles[first].low < inf and not is_compact(profiles[first])
    in_name = re.search("(?i)utc|gmt", " ".join(parts.values()))
    if is_count or in_name or profiles[first].has_offsets:
        return []
    return [
        name
        for name, found in profiles.items()
        if (found.filled > found.errors and _ZONE_NAME.fullmatch(names.key(name)))
        or (names.key(name) in ("tz", "offset", "zone") and any(map(_ZONE.match, found.words)))
        or (names.key(name) in ("tz", "offset") and found.clocks)
    ]
