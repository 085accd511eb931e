"""Settles how the times of a file are written, and converts them."""

import re
from dataclasses import dataclass
from datetime import datetime, tzinfo

from nearwise_service.file_options import ReadOptions
from nearwise_service.formats.counts import SECONDS, Count, count_of
from nearwise_service.formats.dates import find_period, parse_stamp
from nearwise_service.formats.survey import Profile
from nearwise_service.formats.table import Chunk, FormatError, Notes, quoted
from nearwise_service.formats.text import as_text
from nearwise_service.formats.time_columns import joined
from nearwise_service.formats.zones import settle_zone

_DOTTED = re.compile(r"\d\d?\. ?\d\d?\. ?\d\d")
_SHORT_YEAR = re.compile(r"\d\d?([-/.])\d\d?\1\d\d(?!\d)")


@dataclass(frozen=True)
class TimeFormat:
    """How the times of one file are written."""

    parts: dict[str, str]
    dayfirst: bool
    count: Count | None
    zone: tzinfo | None
    periods: bool

    @classmethod
    def settle(
        cls, parts: dict[str, str], profiles: dict[str, Profile], options: ReadOptions, notes: Notes
    ) -> "TimeFormat":
        name = next(iter(parts.values()))
        found = profiles[name]
        if found.clocks and not found.stamps:
            raise FormatError(
                f"The column {quoted(name)} has times of day, but no column has the date."
            )
        count = count_of(name, found) if "date" in parts else None
        if count and (count is not SECONDS or found.low < SECONDS.low):
            notes.say(f"The numbers in {quoted(name)} are read as {count.name}.")
        periods = _has_periods(profiles[parts.get("clock", name)], notes)
        has_offsets = (found.has_offsets and not periods) or "zone" in parts
        zone = settle_zone(options.timezone, " ".join(parts.values()), has_offsets, notes)
        dayfirst = (
            _settle_order(name, found, notes) if options.dayfirst is None else options.dayfirst
        )
        example = found.examples.get("date")
        stamp = parse_stamp(example.text) if example and _SHORT_YEAR.match(example.text) else None
        if example and stamp and (moment := stamp.day_first if dayfirst else stamp.month_first):
            notes.say(
                f"Years have two digits: {quoted(example.text)} is read as {moment:%d %B %Y}. "
                "If the year comes first, write it with four."
            )
        return cls(parts, dayfirst, count, zone, periods)

    def texts(self, chunk: Chunk) -> list[str]:
        """Each row's time as one text, which is empty if the row has none."""
        blank = [""] * len(chunk.lines)
        cells = {
            part: list(map(as_text, chunk.columns.get(name, blank)))
            for part, name in self.parts.items()
        }
        if self.periods:
            for texts in cells.values():
                texts[:] = [cut.start if (cut := find_period(text)) else text for text in texts]
        if self.count and len(cells) > 1:
            days = [self.count.moment(text) for text in cells["date"]]
            cells["date"] = [
                day.replace(tzinfo=None).isoformat() if day else text
                for day, text in zip(days, cells["date"], strict=True)
            ]
        return joined(cells)

    def parse(self, text: str, line: int) -> tuple[datetime, str]:
        """The time as it is written, and any abbreviation of a zone that has several meanings."""
        if self.count and (moment := self.count.moment(text)):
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
