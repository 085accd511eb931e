"""What the names of columns say about their roles."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache

from nearwise.data.messages import quoted
from nearwise_service.file_options import ReadOptions
from nearwise_service.formats.columns.text import as_text, unguard
from nearwise_service.formats.table import FormatError, Notes


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


TIME = _words(
    "time timestamp datetime date dateandtime timestring ts t timeutc timestamputc utc epoch "
    "unixtime eventtime localtime zeit zeitstempel datum uhrzeit datumzeit datumuhrzeit heure "
    "horodatage fecha hora fechahora tijd"
)
# The names of columns that hold one part of a time, and the highest value of each.
TIME_PARTS = {
    "year": (_words("year yyyy yr jahr"), 9999),
    "month": (_words("month monat"), 12),
    "day": (_words("day dd"), 31),
    "hour": (_words("hour hh hr stunde"), 24),
    "minute": (_words("minute"), 59),
    "second": (_words("second sec sekunde"), 59),
    "millisecond": (_words("millitm ms msec millis millisecond milliseconds"), 999),
}
TAG = _words(
    "tag tagname tagid tagpath varname variable variablename name sensor sensorid sensorname "
    "signal metric point pointname item itemid channel field parameter attribute nodeid "
    "itemname metricname signalname channelname datapoint entityid topic key measurename "
    "tagindex valueid datapointid"
)
VALUE = _words("value varvalue val tagvalue reading wert messwert valeur valor pv state")
UNIT = _words("unit units uom engunits unitofmeasurement einheit")
INDEX = _words("index idx row rownumber rownames no nr") | {""}
KEYS = _words("label id class target")
HEADINGS = (TIME | KEYS) - {"t"}
LIST_ROLES = ("ignore", "meta", "categorical", "feature")
AUTO = ("categorical", "auto")
# The columns that the titles of a file's sections become.
SECTION_NAME = "(section)"
SECTION_TITLE = "(title)"
SECTIONS = (SECTION_NAME, SECTION_TITLE)

_DEVICE = r"(device|machine|asset|equipment|node|station|host|meter|probe|logger|turbine|inverter)"
_DEVICE_NAME = re.compile(rf"{_DEVICE}(name|id|no|nr|number)?")
_PLACE_NAME = re.compile(
    rf"({_DEVICE}|unit|site|location|pump|sensor|channel|series|source|serial|addr|address|mac)"
    r"(name|id|no|nr|number)?|name|id"
)
_STATE_NAME = re.compile(
    r"^day|(day|shift|state|status|mode|tariff|timezone|operator|batch|product|recipe|phase|"
    r"flag|note|comment|label|alarm|event|result)s?$"
)

_UNIT = re.compile(r"\s*[(\[].*[)\]]$")
_UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?|\.\.\.\d+|")
FRAME_INDEX = re.compile(r"__index_level_\d+__")
PLACEHOLDER = re.compile(r"\(column \d+\)")  # The name that a column without one gets.


def key(name: str) -> str:
    """A name without its case, punctuation and unit: 'Time stamp (UTC)' gives 'timestamp'."""
    return _key(name[:200])


@lru_cache(maxsize=4096)
def _key(name: str) -> str:
    return "".join(filter(str.isalnum, _UNIT.sub("", name))).casefold()


def in_brackets(name: str) -> str:
    """What `key` leaves out: 'flow (Quality)' gives 'Quality'."""
    return re.split(r"[(\[]", name)[-1][:-1] if name.endswith((")", "]")) else ""


def names_series(name: str) -> bool:
    """Whether it is a heading for tags or devices. A 'name' may be anyone's."""
    is_tag = key(name) in TAG - {"name", "signal", "item"} or name == SECTION_NAME
    return is_tag or bool(_DEVICE_NAME.fullmatch(key(name)))


def may_name_series(name: str) -> bool:
    """Whether it is a heading like 'site' or 'unit'."""
    return bool(_PLACE_NAME.fullmatch(key(name)))


def is_state(name: str) -> bool:
    """Whether it is a heading like 'shift' or 'alarm'."""
    return bool(_STATE_NAME.search(key(name)))


def placeholder(place: int) -> str:
    return f"(column {place})"


def distinct_names(cells: Iterable[str], notes: Notes) -> list[str]:
    """Give every column a name of its own."""
    names: dict[str, None] = {}
    for place, cell in enumerate(cells, 1):
        name = unguard(as_text(cell))
        if _UNNAMED.fullmatch(name):
            name = placeholder(place)
        while name in names:
            renamed = f"{name} (column {place})"
            notes.count(
                "twice", f"Two columns are named {quoted(name)}: one is now {quoted(renamed)}."
            )
            name = renamed
        names[name] = None
    return list(names)


def written(names: Iterable[str]) -> list[str]:
    """Those that the file has as columns."""
    return [name for name in names if name not in SECTIONS]


def lookup(wanted: str, names: Collection[str]) -> str | None:
    """The column of that name: exactly, or else in any case."""
    wanted = as_text(wanted)
    if wanted in names:
        return wanted
    return next((name for name in names if name.casefold() == wanted.casefold()), None)


def require(option: str, wanted: str, names: Collection[str]) -> str:
    if (name := lookup(wanted, names)) is None:
        raise FormatError(
            f"The file has no column {quoted(wanted)} for the option '{option}'. "
            f"Its columns are {quoted(*written(names), most=20)}."
        )
    return name


def require_list(option: str, wanted: str, names: Collection[str]) -> list[str]:
    """One column, or several with commas between them."""
    parts = [wanted] if lookup(wanted, names) else wanted.split(",")
    return [require(option, part, names) for part in parts]


def listed(option: str, options: ReadOptions, names: Collection[str]) -> list[str]:
    """The columns of an option that may be repeated. To `categorical`, auto is no column."""
    texts = [text for text in getattr(options, option) or () if (option, text) != AUTO]
    return [name for text in texts for name in require_list(option, text, names)]


def mentioned(options: ReadOptions, names: Collection[str]) -> set[str]:
    """Every column that an option gives a role."""
    given = (options.label, options.id, options.time, options.tag, options.value, options.asset)
    texts = filter(None, given)
    single = {lookup(part, names) or "" for text in texts for part in [text, *text.split(",")]}
    return single.union(*(listed(option, options, names) for option in LIST_ROLES))


def if_measured(name: str) -> str:
    """How to turn off a guess about a column."""
    return f"If it is a measurement, set `feature={name[:200]}`."
