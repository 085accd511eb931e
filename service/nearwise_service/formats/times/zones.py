"""From the time on a wall clock to an instant, across changes to and from summer time."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import chain, pairwise
from math import copysign
from zoneinfo import ZoneInfo

from nearwise.data.messages import quoted
from nearwise_service.formats.columns.numbers import parse_number
from nearwise_service.formats.table import FormatError, Notes
from nearwise_service.formats.times.dates import parse_offset
from nearwise_service.signals.wallclock import Passes

HOUR = 3600
SUNDAY = 6

_PLACE = re.compile(r"Etc/GMT[+-]\d+|(?:[A-Z][a-z]+|US)(?:/[A-Z]\w+)+(?:-[a-z]+-\w+)?")
# The sign in Etc/GMT-2 is the opposite of that in GMT-2.
_FROM_UTC = re.compile(
    r"(?<!Etc/)(?:(?:(?i:utc|gmt) ?|[(\[](?=.\d\d:?\d\d))(?P<offset>[+-] ?\d+(?:[:.]\d+)?)"
    r"|(?<![A-Za-z])(?i:utc)\b|\bGMT\b(?! Standard))"
)
# Windows' "(UTC+01:00) Berlin" follows summer time, as "CET" and "Eastern" may.
_WINDOWS = re.compile(r"^\W*\((UTC|GMT)[^)]*\) (?!Coordinated)[A-Z]")
_SEASON = re.compile(r"\bdst\b|daylight|summer|winter|sommer", re.IGNORECASE)
_NO_WORDS = (
    r"(?:(?:A[CEKW]?|NZ|[BCEHIJKMNP])[SD]T|[CE]ES?T|MES?Z|SAST|MSK|WIB|WITA|"
    r"(?:SG|HK|MY|PH|IC|PK|NP|BR|CL|TR)T)"
)
# Those that are also words count only in capitals, and none in mixed case, as 'cSt' and 'Ist' are.
ABBREVIATION = re.compile(
    r"(?<![A-Za-z])(?![A-Z]+[a-z]|[a-z]+[A-Z])"
    rf"(?:(?i:{_NO_WORDS})|WES?T|GST|[CEW]AT|ART|COT|PET)(?![A-Za-z])"
)
# Not that of a part, as in 'CST-101' or 'ICT board'.
_LAST_ABBREVIATION = re.compile(
    rf"{ABBREVIATION.pattern}(?=\W*$| ?[()\[\]/,;]|.(?i:time|date|zeit))"
)
_ZONE_IN_WORDS = re.compile(
    r"\b(standard|daylight|summer|eastern|central|mountain|pacific) time|\((east|pacif)\w+\)|"
    r"\((?-i:[ECMP]T)\)",
    re.IGNORECASE,
)
_STATEMENT = re.compile(
    r"time[ _-]?zone|\btz\b|zeitzone|fuseau( horaire)?|zona horaria|(utc|gmt)[ _]?offset"
    r"|offset (from|to) (utc|gmt)|\btime(stamp)?s? (are |is |shown |given )*in (?-i:(?=[A-Z]))",
    re.IGNORECASE,
)
_ANY_TIME = re.compile(r"time|clock|zeit|heure|hora", re.IGNORECASE)
_PLAIN_ZONE = re.compile(rf"\b{_NO_WORDS}\b")
# The file's own times, and not a 'Cycle time' or a 'Time series', beside which '(CT)' is no zone.
_OF_TIMES = re.compile(
    r"\b(times|time ?stamps?|clocks?|local|zeiten|zeitstempel|(uhr|orts)zeit)\b|"
    r"^\W*(all |date\W+)?(time|zeit|heure|hora)s?( ?[:=(\[]| (is|in|locale?)\b| (?-i:[A-Z]{3}))|"
    r"\b(eastern|central|mountain|pacific)( \w+)? time",
    re.IGNORECASE,
)
_MOMENT = re.compile(r"(?<![\d+:\u2212-])(?<![+-] )\d\d?:\d\d")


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


def stated_zone(heading: str, remarks: Sequence[Sequence[str]]) -> tzinfo | None:
    """The zone in a heading like 'Time (UTC+1)', or else in a remark like 'Time zone: UTC+1'.

    Raises a `FormatError` if one is stated that cannot be read without a guess.
    """
    heading = re.sub(r"(?<=[a-z])(?=[A-Z]{3})", " ", heading)  # As in TimeCET.
    if zone := _offset_in(heading) or _named_place(heading):
        return zone
    statement = next(chain(_statements(remarks), _mentions(remarks)), [])
    zone = next(filter(None, map(_stated, statement)), None)
    if not zone and (statement or _is_unclear(heading)):
        text = statement[0].strip(" :=") if statement else heading
        raise FormatError(
            f"The file's time zone, {quoted(text)}, may have several meanings, or follow summer "
            "time. Set `timezone=Area/City`, or an offset, as in `timezone=+01:00`."
        )
    return zone


def _is_unclear(text: str) -> bool:
    return bool(_LAST_ABBREVIATION.search(text) or _ZONE_IN_WORDS.search(text))


def _is_from_utc(cell: str) -> bool:
    """A name like 'plant-utc-01' gives no offset."""
    return bool(_FROM_UTC.search(cell)) and not re.search(r"\w-(utc|gmt)-", cell, re.IGNORECASE)


def _mentions(remarks: Sequence[Sequence[str]]) -> Iterator[list[str]]:
    """The cells that give a zone in passing, clearest first.

    An offset beside a time of day is only that of one moment, such as the export's.
    """
    lines = [cells for cells in remarks if not _MOMENT.search(" ".join(cells))]
    for cells in lines:
        line = " ".join(cells)
        is_plain = _ANY_TIME.search(line) and (_PLAIN_ZONE.search(line) or _is_from_utc(line))
        if is_plain or _OF_TIMES.search(line) or ABBREVIATION.fullmatch(line.strip("()[]# ")):
            yield from ([cell] for cell in cells if _FROM_UTC.search(cell) or _is_unclear(cell))
    yield from ([cell] for cell in chain.from_iterable(remarks) if _named_place(cell))
    yield from ([cell] for cell in chain.from_iterable(lines) if _is_from_utc(cell))


def _statements(remarks: Sequence[Sequence[str]]) -> Iterator[list[str]]:
    """For each cell like 'Time zone', where its value may be: after it, or else under it."""
    for cells, below in pairwise([*remarks, []]):
        for place, cell in enumerate(cells):
            if match := _STATEMENT.search(cell):
                after = " ".join([cell[match.end() :], *cells[place + 1 :]])
                yield [after, *below[place : place + 1]]


def _stated(text: str) -> tzinfo | None:
    """The zone in 'Europe/Oslo', in 'UTC+1', or in a bare offset such as '(hours): 1'."""
    place = _named_place(text)
    if place or _SEASON.search(text):
        return place
    bare = re.sub(r"^\W*[(\[]\w+[)\]]|(hours?|h)\s*$", "", text).strip(" :=")
    return _offset_in(text) or (None if bare[:1].isalpha() else any_offset(bare))


def _named_place(text: str) -> tzinfo | None:
    for name in _PLACE.findall(text)[:20]:
        with suppress(FormatError):
            return parse_zone(name)
    return None


def _offset_in(text: str) -> tzinfo | None:
    """None if there are two, as for winter and summer."""
    found = _FROM_UTC.findall(text.replace("\u2212", "-"))
    offsets = {offset.replace(" ", "") for offset in found if offset}
    if not found or len(offsets) > 1 or _WINDOWS.match(text):
        return None
    offset = offsets.pop() if offsets else "+0"
    return parse_offset(offset) or any_offset(offset)


@dataclass
class _Position:
    """Where a series of times has got to. `seen` has its times so far in the repeated hour."""

    last: float
    step: float = 0
    fold: int = 0
    seen: set[float] = field(default_factory=set)
    has_repeats: bool = False
    is_paired: bool = False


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
        else:
            track.has_repeats = bool(track.step) and instant == track.last
            track.seen.clear()
        if not self._zone and _looks_set_back(track, instant, moment):
            self._notes.count(
                "set back",
                f"Line {line}: the clock goes back, as it does when summer time ends, but times "
                "are read as UTC. If they are local, set `timezone=Area/City`.",
            )
        track.step = instant - track.last or track.step
        track.last = instant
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
        if not track.seen:
            track.fold = int(track.last > passes.second)
            track.is_paired = False
            track.seen.add(passes.first)
            return passes[track.fold]
        # In a file that is sorted by the clock, each time comes twice running, once for each pass.
        is_repeat = track.last == passes[track.fold]
        is_new = passes.first not in track.seen
        track.seen.add(passes.first)
        track.is_paired |= is_repeat and len(track.seen) == 1 and not track.has_repeats
        if track.is_paired:
            if not (is_new or is_repeat):
                raise self._unclear_order(line)
            return passes[track.fold ^ is_repeat]
        # The clock was set back if the other pass continues the series by a usual step.
        other = 1 - track.fold
        onward = (passes[other] - track.last) * (1 if other else -1)
        heading_there = (track.step >= 0) == bool(other)
        if heading_there and 0 < onward <= min(shift, max(shift / 2, 1.5 * abs(track.step))):
            track.fold = other
        elif (passes[track.fold] - track.last) * copysign(1, track.step) < -shift / 2:
            raise self._unclear_order(line)
        return passes[track.fold]

    def _unclear_order(self, line: int) -> FormatError:
        return FormatError(
            f"Line {line}: the order of the rows does not tell which pass of the repeated hour "
            f"in {self._zone} is meant. Sort the file oldest first, or write offsets."
        )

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
