"""How the times of a file are written, and how to read one from its columns."""

import re
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import filterfalse
from math import inf, nan

import numpy as np

from nearwise.data.messages import quoted
from nearwise_service.file_options import ReadOptions
from nearwise_service.formats.columns.survey import Profile
from nearwise_service.formats.columns.text import as_text, is_no_value
from nearwise_service.formats.table import Chunk, Floats, FormatError, Notes
from nearwise_service.formats.times.columns import CALENDAR, TIME_OF_DAY, zone_columns
from nearwise_service.formats.times.dates import DAY_ZERO, find_period, parse_stamp, year_last
from nearwise_service.formats.times.epochs import EARLIEST_SECONDS, SECONDS, SERIAL, epoch_of
from nearwise_service.formats.times.zones import any_offset, parse_zone, stated_zone

_MIDNIGHT = re.compile(r"[T ](0?0:00(:00(\.0+)?)?|12:00(:00)? AM)$")
_DOTTED = re.compile(r"\d\d?\. ?\d\d?\. ?\d\d")


class DateOrderError(FormatError):
    """Dates have two readings, between which a true-or-false option chooses."""

    def __init__(self, message: str, option: str) -> None:
        super().__init__(f"{message} Set `{option}=true` or `{option}=false`.")
        self.fixes = [{option: True}, {option: False}]


class TimeFormat:
    """How the times of one file are written. `parts` are as `find_time` gives them."""

    def __init__(
        self,
        parts: dict[str, str],
        profiles: dict[str, Profile],
        options: ReadOptions,
        notes: Notes,
    ) -> None:
        name = next(iter(parts.values()))
        found = profiles[name]
        if found.clocks and not found.stamps:
            raise FormatError(
                f"The column {quoted(name)} has times of day, but no column has the date."
            )
        self._parts = parts
        self._epoch = epoch_of(name, found) if "date" in parts else None
        if self._epoch and (self._epoch is not SECONDS or found.low < EARLIEST_SECONDS):
            notes.say(f"The numbers in {quoted(name)} are read as {self._epoch.name}.")
        self._periods = _has_periods(profiles[parts.get("clock", name)], notes)
        has_offsets = (found.has_offsets and not self._periods) or "zone" in parts
        is_local = not (has_offsets or (self._epoch and self._epoch is not SERIAL))
        self.zone = _zone(parts, profiles, options.timezone, is_local, notes)
        self._yearfirst = options.yearfirst and bool(found.short_dates)
        if options.yearfirst is None and options.dayfirst is None and found.stamps:
            _check_year_is_last(name, found)
        self._dayfirst = self._yearfirst or options.dayfirst
        if self._dayfirst is None:
            self._dayfirst = _is_day_first(name, found, notes)
        if found.stamps and found.short_dates and options.yearfirst is None:
            notes.say(
                f"Years have two digits, and come last in dates like {min(found.short_dates)!r}. "
                "If they come first, set `yearfirst=true`."
            )
        self._day_fractions = "clock" in parts and profiles[parts["clock"]].high <= 1

    def texts(self, chunk: Chunk) -> list[str]:
        """Each row's time as one text, which is empty if the row has none."""
        cells = {part: list(map(as_text, chunk.cells(name))) for part, name in self._parts.items()}
        if self._periods:
            for texts in cells.values():
                texts[:] = [cut.start if (cut := find_period(text)) else text for text in texts]
        if self._epoch and len(cells) > 1:
            days = [self._epoch.moment(text) for text in cells["date"]]
            cells["date"] = [
                day.replace(tzinfo=None).isoformat() if day else text
                for day, text in zip(days, cells["date"], strict=True)
            ]
        if self._day_fractions:
            cells["clock"] = list(map(_from_fraction, cells["clock"]))
        if "zone" in cells:
            offsets = {text: str(any_offset(text) or text) for text in set(cells["zone"])}
            cells["zone"] = [offsets[text] for text in cells["zone"]]
        if cells.keys() == {"date"}:
            return cells["date"]
        rows = zip(*cells.values(), strict=True)
        return [_joined(dict(zip(cells, row, strict=True))) for row in rows]

    def shown(self, chunk: Chunk) -> Floats:
        """Each row's time in seconds, as if no clock were ever set. NaN where there is none."""
        texts = self.texts(chunk)
        seconds = dict.fromkeys(texts, nan)
        for text in seconds:
            with suppress(FormatError):
                moment, _ = self.parse(text, 0)
                seconds[text] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        return np.array([seconds[text] for text in texts])

    def parse(self, text: str, line: int) -> tuple[datetime, str]:
        """The time as it is written, and any abbreviation of a zone that has several meanings."""
        if self._epoch and (moment := self._epoch.moment(text)):
            return moment, ""
        stamp = parse_stamp(year_last(text) if self._yearfirst else text)
        moment = stamp and (stamp.day_first if self._dayfirst else stamp.month_first)
        if stamp and moment and 1000 <= moment.year < 9999:
            return moment, stamp.zone
        where = f"Line {line}, column {quoted(*self._parts.values())}: {quoted(text)}"
        if stamp and not moment:
            raise FormatError(f"{where} is no date with `dayfirst={str(self._dayfirst).lower()}`.")
        raise FormatError(
            f"{where} is not a time. Write it like 2026-03-25 08:00:00, "
            "or name another column with `time=NAME`."
        )


def _zone(
    parts: dict[str, str],
    profiles: dict[str, Profile],
    given: str | None,
    is_local: bool,
    notes: Notes,
) -> tzinfo | None:
    """The zone that was given, or else the one that the file states anywhere."""
    first = profiles[next(iter(parts.values()))].examples.get("date")
    units = (f"({unit})" for name in parts.values() for unit in notes.units.get(name, ()))
    heading = " ".join([*parts.values(), *units])[:200]
    remarks = [*notes.remarks, re.findall(r"\w+/[A-Z].*", first.text if first else "")]
    for name in zone_columns(parts, profiles) if is_local else ():
        zones = sorted(filterfalse(is_no_value, profiles[name].levels))
        if len(zones) > 1 and not given:
            raise FormatError(
                f"The zones in {quoted(name)} differ: {quoted(*zones)}. Write them as offsets, "
                "like +01:00; or, to read all times in one zone, set `timezone=Area/City`."
            )
        remarks.append(["Time zone", *zones])
    stated = None
    with suppress(FormatError) if given or not is_local else nullcontext():
        stated = stated_zone(heading, remarks)
    zone = parse_zone(given) if given else stated
    if is_local and stated and str(stated) != str(zone):
        notes.say(f"Times are read in {zone}, although the file states {stated}.")
    elif is_local and stated and not given and stated != UTC:
        notes.say(f"Times are read in {zone}, as the file states. If wrong, set `timezone=NAME`.")
    return zone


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
    last = min(_span(found.short_dates, order) for order in (0, 1))
    # A date in every month of some years looks like a few days in every month of one.
    is_monthly = last <= min(31 * len(found.short_dates), 25 * 365)
    if 2 * first < last and not is_monthly:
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


def _joined(cells: dict[str, str]) -> str:
    """A time from the cells of its parts; empty if the date or the clock is."""
    if not all(cells.get(part, True) for part in ("date", "clock", *CALENDAR, *TIME_OF_DAY)):
        return ""
    text = cells.get("date") or "-".join(cells[part].zfill(2) for part in CALENDAR)
    if "clock" in cells:
        text = f"{_MIDNIGHT.sub('', text)} {_clock(cells['clock'])}"
    elif "hour" in cells:
        clock = ":".join(cells.get(part, "").zfill(2) for part in TIME_OF_DAY)
        text = f"{_MIDNIGHT.sub('', text)} {clock}"
    elif cells.get("zone") and ":" not in text and len(text) < 13:
        text += " 00:00"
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
