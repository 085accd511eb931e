"""Dates and times of day in their usual spellings."""

import re
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from typing import NamedTuple

from dateutil import parser

from nearwise.data.times import COMPACT

LONGEST = 80
# The date that spreadsheets and databases put before a bare time of day.
DAY_ZERO = re.compile(r"^(1899-12-3[01]|1900-01-01)[T ]")
SHORT_DATE = re.compile(r"^(\d\d?)(([-/.])(?:\d\d?|[^\W\d]{3})\3)(\d\d)(?!\d)")

# Only abbreviations with one meaning: CST, IST and BST each have several.
_ZONE_HOURS = {
    "Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "MEZ": 1, "CEST": 2, "MESZ": 2,
    "EET": 2, "EEST": 3, "EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
    "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11,
}  # fmt: skip
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-])([01]?\d)(?::?([0-5]\d))?")
_CLOCK = re.compile(
    r"""(?:^|(?<=[\sT_:,-]))(?P<hour>[01]?\d|2[0-4])(?P<mark>[:.]|-(?=\d\d-\d\d$))(?P<minute>[0-5]\d)
    (?:(?P=mark)(?P<second>[0-5]\d|60)(?:[.,:](?P<fraction>\d+))?)?(?![\d.:])
    (?:\s*(?P<half>[AaPp])\.?\s?[Mm]\b\.?)?(?:\s*Uhr)?
    (?:\s*(?P<open>\()?(?P<zone>(?:UTC|GMT)?\ ?[+-]\d\d?(?::?\d\d)?\b|[A-Z]{3,4}\b|Z\b)(?(open)\)))?
    (?:\s[A-Z]{3,4}$|\s\(.*\)$|\[.*\]$)?""",
    re.VERBOSE,
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:|$)|\d{8}T\d{4}")
_DIGITS = re.compile(r"(\d{1,4})([-/.年]) ?(\d\d?)(?:\2|月) ?(\d{1,4})[.日]?")
_PLC_PREFIX = re.compile(r"^L?DTL?#")
# Chinese, Japanese and Korean put the half of the day before the time.
_HALVES = {"上午": "AM", "下午": "PM", "午前": "AM", "午後": "PM", "오전": "AM", "오후": "PM"}
_HALF_FIRST = re.compile(rf"({'|'.join(_HALVES)}) ?([\d:.]+)")
_HOUR_WITH_H = re.compile(r"(?<!\d)(\d\d?)h(\d\d)$")
_BARE_HOUR = re.compile(r"(?:^|(?<=\d )|(?<=\d, ))(\d\d?) ?([AaPp][Mm])$")
_PERIOD = re.compile(
    r"""(?<![\d:T])\d\d?:\d\d(?P<seconds>:\d\d)?(?P<half>\ ?[AP]M)?
    (?P<end>(?:\ ?[-\u2013]\ ?|\ to\ )(?:[\d./-]{6,10}\ )?
        \d\d?:\d\d(?(seconds):\d\d)(?(half)\ ?[AP]M))$""",
    re.VERBOSE,
)
_WESTERN_OFFSET = re.compile(r" ?-(0?\d|1[0-2]):[03]0")
_WEEKDAY = re.compile(r"^[^\W\d]{2,10}\.?,? (?=\d+[-/.]\d)")


class _Months(parser.parserinfo):
    """English, German, French, Spanish, Italian, Dutch and Portuguese names."""

    MONTHS = [  # noqa: RUF012
        tuple(names.split())  # type: ignore[misc]
        for names in (
            "jan january januar jän janv janvier ene enero gen gennaio januari janeiro",
            "feb february februar févr février febrero febbraio februari fev fevereiro",
            "mar march mär märz mrz mars marzo mrt maart março",
            "apr april avr avril abr abril aprile",
            "may mai mayo mag maggio mei maio",
            "jun june juni juin junio giu giugno junho",
            "jul july juli juil juillet julio lug luglio julho",
            "aug august août ago agosto augustus",
            "sep sept september septembre septiembre set settembre setembro",
            "oct october okt oktober octobre octubre ott ottobre out outubro",
            "nov november novembre noviembre novembro",
            "dec december dez dezember déc décembre dic diciembre dicembre dezembro",
        )
    ]
    JUMP = [*parser.parserinfo.JUMP, "de"]  # noqa: RUF012

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """Two digits mean 1969 to 2068, as in POSIX. dateutil's own range moves with the clock."""
        return year if century_specified or year > 99 else 1969 + (year - 69) % 100


_MONTHS = _Months()


class Stamp(NamedTuple):
    """A cell's time if the day comes first, and if the month does; None where that cannot be.

    `zone` is an abbreviation that only a time zone can explain.
    """

    day_first: datetime | None
    month_first: datetime | None
    zone: str = ""


class Period(NamedTuple):
    """A time like 08:00-09:00, cut before its dash."""

    start: str
    end: str

    @property
    def may_be_offset(self) -> bool:
        return bool(_WESTERN_OFFSET.fullmatch(self.end))


def find_period(text: str) -> Period | None:
    # Most times end in seconds, and are spared the search.
    if (text[-6::3] == "::" and text.count(":") < 4) or not (match := _PERIOD.search(text)):
        return None
    return Period(text[: match.start("end")], match["end"])


def parse_stamp(text: str) -> Stamp | None:
    """Read a date, with or without a time of day."""
    if not 6 <= len(text) <= LONGEST:
        return None
    text = _usual_clock(_PLC_PREFIX.sub("", text))
    if compact := COMPACT.fullmatch(text):
        text = f"{compact[1]}T{compact[2] or '0000'}"
    if _ISO.match(text):
        try:
            moment = datetime.fromisoformat(text)
            return Stamp(moment, moment)
        except ValueError:
            pass
    day = _parse_day(text) if ":" not in text else None
    return day or _parse_day_and_clock(text)


def year_last(text: str) -> str:
    """Respell a date that starts with a year of two digits: 24/07/20 becomes 20/07/24."""
    return SHORT_DATE.sub(r"\4\2\1", text)


def is_clock(text: str) -> bool:
    """Whether the text is a time of day alone."""
    if len(text) > LONGEST:
        return False
    match = _CLOCK.fullmatch(_usual_clock(DAY_ZERO.sub("", text)))
    return bool(match and (match["mark"] == ":" or match["second"]))


def parse_offset(text: str) -> timezone | None:
    """Read +02:00, UTC-5, CEST and the like."""
    if text in _ZONE_HOURS:
        return timezone(timedelta(hours=_ZONE_HOURS[text]))
    if match := _OFFSET.fullmatch(text):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return timezone(-offset if match[1] == "-" else offset)
    return None


def _usual_clock(text: str) -> str:
    """Respell the rarer times of day, and cut a period down to its start."""
    if ":" not in text:
        text = _BARE_HOUR.sub(r"\1:00 \2", _HOUR_WITH_H.sub(r"\1:\2", text))
    elif (period := find_period(text)) and not period.may_be_offset:
        text = period.start
    if text.isascii():
        return text
    return _HALF_FIRST.sub(lambda match: f"{match[2]} {_HALVES[match[1]]}", text)


def _parse_day_and_clock(text: str) -> Stamp | None:
    # From the right, since the date in 14.03.26 14.05.00 could be a time of day too.
    for clock in reversed(list(_CLOCK.finditer(text))):
        rest = f"{text[: clock.start()].rstrip('T_:,-@ ')} {text[clock.end() :]}"
        if day := _parse_day(rest.strip(" ,")):
            return _add_clock(day, clock)
    return None


def _add_clock(day: Stamp, clock: re.Match[str]) -> Stamp | None:
    hour = int(clock["hour"])
    if clock["half"]:
        if hour > 12 and clock["half"] in "Aa":
            return None
        hour = hour % 12 + (12 if clock["half"] in "Pp" else 0)
    seconds = float(f"{clock['second'] or 0}.{clock['fraction'] or 0}")
    elapsed = timedelta(seconds=3600 * hour + 60 * int(clock["minute"]) + seconds)
    zone = clock["zone"] or ""
    offset = parse_offset(zone) if zone else None
    day_first, month_first = (
        midnight and (midnight + elapsed).replace(tzinfo=offset) for midnight in day[:2]
    )
    return Stamp(day_first, month_first, "" if offset else zone)


@lru_cache(maxsize=1024)
def _parse_day(text: str) -> Stamp | None:
    if compact := COMPACT.fullmatch(text):
        text = f"{compact[0][:4]}-{compact[0][4:6]}-{compact[0][6:]}"
    if not (digits := _DIGITS.fullmatch(_WEEKDAY.sub("", text))):
        day = _parse_named_month(text)
        return Stamp(day, day) if day else None
    first, _, second, third = digits.groups()
    if len(first) == 4:
        day = _midnight(int(first), int(second), int(third))
        return Stamp(day, day) if day else None
    if len(third) not in (2, 4):
        return None
    year = _MONTHS.convertyear(int(third), len(third) == 4)
    stamp = Stamp(
        _midnight(year, int(second), int(first)), _midnight(year, int(first), int(second))
    )
    return stamp if any(stamp) else None


def _parse_named_month(text: str) -> datetime | None:
    """dateutil fills in what the text lacks, so the text must hold a day, a month and a year."""
    numbers = re.findall(r"\d+", text)
    words = re.findall(r"[^\W\d_]+", text)
    if len(numbers) != 2 or not any(map(_MONTHS.month, words)):
        return None
    try:
        day = parser.parse(text, _MONTHS, dayfirst=True, ignoretz=True)
    except (ValueError, OverflowError):
        return None
    if sorted(int(number) % 100 for number in numbers) != sorted([day.day, day.year % 100]):
        return None
    return _midnight(day.year, day.month, day.day)


def _midnight(year: int, month: int, day: int) -> datetime | None:
    try:
        return datetime(year, month, day) if 1000 <= year < 9999 else None  # noqa: DTZ001
    except ValueError:
        return None
