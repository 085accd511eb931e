"""From the time on a wall clock to an instant, across changes to and from summer time."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from math import copysign
from zoneinfo import ZoneInfo

from nearwise.data.messages import quoted
from nearwise_service.formats.columns.numbers import parse_number
from nearwise_service.formats.table import FormatError, Notes
from nearwise_service.formats.times.dates import parse_offset
from nearwise_service.signals.wallclock import Passes

HOUR = 3600
SUNDAY = 6

_ZONE_IN_NAME = re.compile(
    r"""(?:(?i:utc|gmt)\ ?|[(\[](?=.\d\d:?\d\d))(?P<offset>[+-]\ ?\d+(?:[:.]\d+)?)
    | (?<![A-Za-z])(?i:utc)\b | (?:[A-Z][a-z]+|US)(?:/[A-Z]\w+)+(?:-[a-z]+-\w+)?""",
    re.VERBOSE,
)
# Besides those that `parse_offset` knows.
_ABBREVIATIONS = {"BST", "CDT", "CST", "IST"}


def parse_zone(name: str) -> tzinfo:
    # A plus sign that is not escaped in a URL arrives as a space.
    if name[:1] == " ":
        name = f"+{name.strip()}"
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        if offset := parse_offset(name.upper().replace(" ", "+")):
            return offset
    raise FormatError(
        f"{quoted(name)} is not a time zone. Give a name, as in `timezone=Europe/Berlin`, "
        "or an offset, as in `timezone=+01:00`."
    )


def any_offset(text: str) -> timezone | None:
    """An offset in any spelling, or as a count of hours, minutes or seconds, going by its size."""
    number = None if re.fullmatch(r"[+-]?(0\d|1[0-4])\d\d", text) else parse_number(text)
    if not number:
        return parse_offset(f"+{text}" if text[:1].isdigit() else text)
    counts = (number.point * unit for unit in (HOUR, 60, 1))
    fitting = (seconds for seconds in counts if abs(seconds) <= 14 * HOUR and not seconds % 900)
    return next((timezone(timedelta(seconds=seconds)) for seconds in fitting), None)


def detect_zone(given: str | None, heading: str, has_offsets: bool, notes: Notes) -> tzinfo | None:
    """The zone that was given, or else one in the heading, as in 'Time (UTC+1)'."""
    named: tzinfo | None = None
    for match in _ZONE_IN_NAME.finditer(heading[:200].replace("\u2212", "-")):
        if offset := (match["offset"] or "").replace(" ", ""):
            named = parse_offset(offset) or any_offset(offset)
        else:
            with suppress(FormatError):
                named = parse_zone(match[0] if "/" in match[0] else "UTC")
    if given:
        zone = parse_zone(given)
        if named and str(named) != str(zone):
            notes.say(f"Times are read in {zone}, although their column is {quoted(heading)}.")
        return zone
    if not (named or has_offsets) and any(
        word in _ABBREVIATIONS or (word not in ("Z", "GMT") and parse_offset(word))
        for word in re.findall(r"\b[A-Z]+\b", heading)
    ):
        raise FormatError(
            f"The zone in {quoted(heading)} may or may not follow summer time. "
            "Set `timezone=Area/City`, or an offset, as in `timezone=+01:00`."
        )
    return named


@dataclass
class _Position:
    """Where a series of times has got to."""

    last: float
    step: float = 0
    in_repeated_hour: bool = False
    fold: int = 0


class WallClock:
    """Places times in the order of the file, which alone tells the two passes of an hour apart."""

    def __init__(self, zone: tzinfo | None, notes: Notes) -> None:
        self._zone = zone
        self._notes = notes
        self._tracks: dict[str, _Position] = {}
        self._offsets: set[timedelta | None] = set()

    def instant(
        self, moment: datetime, line: int, abbreviation: str = "", series: str = ""
    ) -> float:
        """Epoch seconds. A file with one tag a line has a `series` of times for each tag."""
        if abbreviation:
            return self._by_abbreviation(moment, line, abbreviation)
        if (offset := moment.utcoffset()) not in self._offsets:
            self._add_offset(offset)
        if moment.tzinfo:
            return moment.timestamp()
        passes = Passes.of(moment, self._zone or UTC)
        if passes.is_skipped:
            raise FormatError(
                f"Line {line}: {moment} does not exist in {self._zone}, where clocks skip that "
                "hour. If the logger ignores summer time, give its offset, as in `timezone=+01:00`."
            )
        instant = passes.first
        track = self._tracks.get(series) or self._tracks.setdefault(series, _Position(instant))
        if passes.is_repeated:
            instant = self._choose(track, passes, line)
        if not self._zone and _looks_set_back(track, instant, moment):
            self._notes.count(
                "set back",
                f"Line {line}: the clock goes back, as it does when summer time ends, but times "
                "are read as UTC. If they are local, set `timezone=Area/City`.",
            )
        track.step = instant - track.last or track.step
        track.last = instant
        track.in_repeated_hour = passes.is_repeated
        return instant

    def _add_offset(self, offset: timedelta | None) -> None:
        self._offsets.add(offset)
        if None in self._offsets and len(self._offsets) > 1 and not self._zone:
            self._notes.say(
                "Some times have an offset, and those without are read as UTC. "
                "If they are local, set `timezone=Area/City`."
            )

    def _choose(self, track: _Position, passes: Passes, line: int) -> float:
        self._notes.count(
            "repeated hour",
            f"Line {line}: this time occurs twice in {self._zone}, as summer time ends. "
            "It is placed by the order of the rows.",
        )
        shift = passes.second - passes.first
        if not track.in_repeated_hour:
            track.fold = int(track.last > passes.second)
            return passes[track.fold]
        # The clock was set back if the other pass continues the series by a usual step.
        other = 1 - track.fold
        onward = (passes[other] - track.last) * (1 if other else -1)
        heading_there = (track.step >= 0) == bool(other)
        if heading_there and 0 < onward <= min(shift, max(shift / 2, 1.5 * abs(track.step))):
            track.fold = other
        elif (passes[track.fold] - track.last) * copysign(1, track.step) < -shift / 2:
            raise FormatError(
                f"Line {line}: the order of the rows does not tell which pass of the repeated hour "
                f"in {self._zone} is meant. Sort the file oldest first, or write offsets."
            )
        return passes[track.fold]

    def _by_abbreviation(self, moment: datetime, line: int, abbreviation: str) -> float:
        for fold in (0, 1):
            local = moment.replace(tzinfo=self._zone, fold=fold)
            if local.tzname() == abbreviation:
                return local.timestamp()
        raise FormatError(
            f"Line {line}: {quoted(abbreviation)} does not name one time zone. "
            "Set `timezone=Area/City` to the zone that uses it on that day."
        )


def _looks_set_back(track: _Position, instant: float, moment: datetime) -> bool:
    if moment.hour > 3 or moment.weekday() != SUNDAY or not track.step:
        return False
    expected = track.last + track.step - (HOUR if track.step > 0 else -HOUR)
    return abs(track.step) <= HOUR and abs(instant - expected) <= abs(track.step) / 2
