"""Tell apart the kinds of JSON object that senders publish, and find their fields.

- a *row* has tags as its fields: `{"time": ..., "flow": 12.1, "level": 3}`;
- a *record* has one tag's name and value: `{"id": "flow", "v": 12.1, "q": true, "t": ...}`;
- a *metric* is Telegraf's: `{"name": "pump", "tags": {...}, "fields": {...}, "timestamp": ...}`;
- a *data set* is OPC UA PubSub's: `{"DataSetWriterId": 1, "Timestamp": ..., "Payload": {...}}`.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from nearwise_service.bridges.mqtt.times import is_time
from nearwise_service.bridges.values import measured
from nearwise_service.signals.epochs import LEAST_SECONDS
from nearwise_service.signals.quality import FIELDS as QUALITY_FIELDS

MOST_NESTING = 16
WORDS = {"true": 1.0, "on": 1.0, "false": 0.0, "off": 0.0, "null": None, "": None}

# Fields' names, in lower case. Underscores count only in those of times, as `t_s` is none.
TIME_FIELDS = ("time", "timestamp", "ts")
RECORD_TIME_FIELDS = (*TIME_FIELDS, "t", "sourcetimestamp", "source_timestamp", "servertimestamp")
VALUE_FIELDS = ("value", "tagvalue", "val", "v")
TAG_FIELDS = ("tagname", "tag", "tagpath", "tagid", "datapointid", "nodeid")
SENDER_FIELDS = ("name", "sensorid", "sensor", "deviceid", "device", "id")
NAME_FIELDS = (*TAG_FIELDS, *SENDER_FIELDS, "key", "label")
# These tell apart the values of one sender.
PART_FIELDS = ("channel", "ch", "port", "slot", "address", "addr", "idx", "type", "kind")
# These tell which thing an element is. Other text may tell how it is, and change at any time.
WHICH_FIELDS = {"room", "location", "place", "site", "area", "station", "line", "side", "axis"}
WHICH_FIELDS |= {"asset", "machine", "equipment", "probe", "meter", "point", "path", "mac"}
WHICH_FIELDS |= {"measurement", "metric", "parameter", "param", "variable", "signal", "quantity"}
WHICH_FIELDS |= {"unit", "units", "uom", "serial", "title", "description"}
NUMBERED_FIELDS = {"type", "index", "zone", "phase", "no"}
# The name or the number of one of these is that of a moment, and not of a thing.
PASSING = {"state", "status", "mode", "action", "alarm", "error", "fault", "event"}
PASSING |= {"batch", "lot", "order", "job", "product", "recipe", "shift", "operator", "step"}
PASSING |= {"message", "msg", "record", "row", "seq", "sequence", "sample", "reading", "uplink"}
WRITER_FIELDS = ("datasetwritername", "datasetwriterid")
RECORD_FIELDS = {*RECORD_TIME_FIELDS, *VALUE_FIELDS, *TAG_FIELDS, *SENDER_FIELDS, *QUALITY_FIELDS}
# Numbers beside a record's value that describe the message, and measure nothing.
BOOKKEEPING_FIELDS = {"alias", "datatype", "type", "uatype", "seq", "sequencenumber"}
BOOKKEEPING_FIELDS |= {"sourcepicoseconds", "serverpicoseconds"}
BOOKKEEPING_FIELDS |= RECORD_FIELDS - {*VALUE_FIELDS, "t", "q", "status", "good"}
SENML_FIELDS = {"bn", "bt", "bu", "bv", "bs", "bver", "n", "u", "v", "vs", "vb", "s", "t", "ut"}

_DATA_TYPE = re.compile(r"u?int\d*|float\d*|double|l?real|bool(ean)?|number|integer|long|string")
_ID_FIELD = re.compile(r"(.+?)(_id|Id|ID|_no|No|_?[Nn]ame|_?[Tt]ype)")

Object = dict[str, Any]


def key_of(name: str) -> str:
    return name.lower().replace("_", "")


def find(item: Object, keys: Iterable[str]) -> str | None:
    """The object's own spelling of the first of these fields that it has."""
    names = {key_of(name): name for name in item}
    return next((names[key] for key in keys if key in names), None)


def get(item: Object, keys: Iterable[str]) -> Any:
    """The value of the first of these fields that the object has, or None."""
    name = find(item, keys)
    return None if name is None else item[name]


def number(value: Any) -> float | None:
    """A value as a number, or None if it is missing. Raises `ValueError` for anything else."""
    if value is None:
        return None
    if isinstance(value, int | float):
        return measured(value)
    if isinstance(value, str) and "_" not in value:  # float() would read "1_2" as 12.
        word = value.strip().lower()
        with suppress(ValueError):
            return WORDS[word] if word in WORDS else measured(float(word))
    raise ValueError("its value is not a number")


def is_metric(item: Object) -> bool:
    parts = item.get("name"), item.get("tags", {}), item.get("fields")
    return list(map(type, parts)) == [str, dict, dict]


def series_of(metric: Object) -> str:
    """A metric's name and its tags' values, which together tell one instrument from another."""
    tags = metric.get("tags", {})
    return ".".join([metric["name"], *(str(tags[key]) for key in sorted(tags))])


def data_sets(item: Object) -> list[tuple[str, Object]]:
    """The data sets in a message of OPC UA PubSub, which may itself be one. Others have none.

    One that is in no array comes with the path of its payload.
    """
    if find(item, WRITER_FIELDS) and find(item, ("payload", "messagetype")):
        return [(f"{find(item, ('payload',))}.", item)]
    name = find(item, ("messages",))
    messages = item.get(name or "")
    is_list = isinstance(messages, list)
    return [
        ("" if is_list else f"{name}.{find(part, ('payload',))}.", part)
        for part in (messages if isinstance(messages, list) else [messages])
        if isinstance(part, dict) and (find(part, WRITER_FIELDS) or "Payload" in part)
    ]


def writer_of(message: Object, data_set: Object) -> str:
    names = get(message, ("publisherid",)), get(data_set, WRITER_FIELDS)
    return "".join(f"{name}." for name in names if name is not None)


def is_bookkeeping(name: str, value: Any) -> bool:
    key = key_of(name)
    if isinstance(value, dict | list):
        return key == "dimensions"
    return key in BOOKKEEPING_FIELDS or (key == "t" and is_time(value))


def is_typed(value: Any) -> bool:
    """Whether it is OPC UA's JSON for a value with its type."""
    return isinstance(value, dict) and value.keys() - {"Dimensions"} == {"Type", "Body"}


def from_senml(items: list[Any]) -> list[Any]:
    """SenML (RFC 8428) as records, and any other array as it is. Relative times are left out."""
    is_pack = all(isinstance(item, dict) and item.keys() <= SENML_FIELDS for item in items)
    if not (is_pack and any(isinstance(item.get("n", item.get("bn")), str) for item in items)):
        return items
    records = []
    latest: Object = {}
    for item in items:
        latest |= item
        time = (number(latest.get("bt")) or 0) + (number(item.get("t")) or 0)
        value = item.get("v", item.get("vb", item.get("s")))
        if "v" in item and _is_number(value):
            value = (number(value) or 0) + (number(latest.get("bv")) or 0)
        record = {"tagname": f"{latest.get('bn', '')}{item.get('n', '')}", "value": value}
        if value is not None:
            records.append(record | {"time": time if time >= LEAST_SECONDS else None})
    return records


def take_measurements(record: Object) -> Object:
    """Remove a `t` that is too small for a time, and a `q` that is no code."""
    time = record.get("t")
    is_measured = {
        "t": isinstance(time, int | float) and time < LEAST_SECONDS,
        "q": isinstance(record.get("q"), float) and not record["q"].is_integer(),
    }
    return {name: record.pop(name) for name in is_measured if is_measured[name]}


def text_of(item: Object, keys: Iterable[str]) -> str:
    """The text in the first of these fields that the object has, or else an empty one."""
    text = get(item, keys)
    return text if isinstance(text, str) else ""


def parts_of(item: Object) -> Object:
    """The fields that say which of its sender's values an object holds. A data type does not."""
    found = {name: item[name] for key in PART_FIELDS if (name := find(item, (key,)))}
    return {
        name: part
        for name, part in found.items()
        if _is_name(part) and not (key_of(name) == "type" and _is_data_type(part))
    }


def naming_fields(element: Object, timed: bool, array: str = "") -> list[str]:
    """The fields that name an array's element: its names, or else their like, and its parts."""
    if is_typed(element):
        return []
    found = (find(element, (key,)) for key in NAME_FIELDS)
    names = [name for name in found if name and _is_name(element[name])]
    parts = parts_of(element)
    if timed and len(names) + len(parts) > 1:  # The `id` is then more likely each row's own.
        names = [name for name in names if key_of(name) != "id"]
    others = (name for name in sorted(element) if _says_which(name, element[name], array))
    return list(dict.fromkeys([*(names or others), *parts]))


def is_value(value: Any) -> bool:
    """Whether it is a number, or a missing one."""
    with suppress(ValueError):
        number(value)
        return True
    return False


def is_word(value: Any) -> bool:
    """Whether it is text that holds no value, time or JSON."""
    is_text = isinstance(value, str) and not value.startswith(("{", "["))
    return is_text and not (is_value(value) or is_time(value))


def _says_which(name: str, value: Any, array: str) -> bool:
    """Whether a field is like `probe_id`, or has text and is like `room`, or `tank` in `tanks`."""
    key = key_of(name)
    if stem := _ID_FIELD.fullmatch(name):
        is_numbered = key_of(stem[1]) not in PASSING and key != "datatype"
    else:
        is_numbered = key in NUMBERED_FIELDS
    if type(value) is int:
        return is_numbered
    is_singular = key not in PASSING and key_of(array).endswith(f"{key}s")
    is_known = is_numbered or is_singular or key in WHICH_FIELDS
    return is_known and is_word(value) and key not in BOOKKEEPING_FIELDS


def _is_name(value: Any) -> bool:
    return type(value) in (str, int) and value != ""


def _is_data_type(value: str | int) -> bool:
    return isinstance(value, int) or bool(_DATA_TYPE.fullmatch(value.lower()))


def tag_of(item: Object, listed: bool, wrapped: bool) -> str | None:
    """The tag that a record names, or None for any other object.

    `name` and `id` may also be those of a row's sender, so they need more evidence than `tagname`.
    Being `listed` in an array is some, and an array that is `wrapped` in an object is enough.
    One that has only a part, such as a channel, is named by its value's field.
    """
    if not find(item, VALUE_FIELDS):
        return None
    parts = {}
    if find(item, TAG_FIELDS):
        is_record = wrapped or is_one_value(item) or bool(find(item, ("tagname",)))
    else:
        parts = parts_of(item)
        rest = {name: item[name] for name in item if name not in parts}
        is_rated = isinstance(item.get("q"), bool)
        is_record = wrapped or (is_one_value(rest) and (listed or is_rated))
    tag = get(item, (*TAG_FIELDS, *SENDER_FIELDS))
    is_name = isinstance(tag, str) or (wrapped and type(tag) is int)
    if is_record and is_name:
        return str(tag)
    return find(item, VALUE_FIELDS) if is_record and parts and not wrapped else None


def is_one_value(item: Object) -> bool:
    """Whether its only number is a value. Alone, `v`, `q` and `t` may be volts, a flow and heat."""
    value = find(item, VALUE_FIELDS)
    others = (item[name] for name in item if key_of(name) not in RECORD_FIELDS)
    if value is None or any(isinstance(other, dict) or _is_number(other) for other in others):
        return False
    time = item.get("t")
    quality = item.get("q")
    if isinstance(quality, float) or (isinstance(time, int | float) and time < LEAST_SECONDS):
        return False
    return value != "v" or time is not None or not _is_number(quality) or isinstance(quality, bool)


def name_columns(item: Object) -> None:
    """Turn `{"columns": ["a", "b"], "rows": [[1, 2]]}` into `{"a": [1], "b": [2]}`."""
    columns = item.get("columns")
    if not (isinstance(columns, list) and all(isinstance(name, str) for name in columns)):
        return
    for name, rows in list(item.items()):
        is_table = isinstance(rows, list) and all(isinstance(row, list) for row in rows)
        if is_table and {len(row) for row in rows} == {len(columns)}:
            del item[name]
            item.update(zip(columns, map(list, zip(*rows, strict=True)), strict=True))


def take_columns(item: Object, length: int) -> Object:
    """Remove and return the arrays of this length, from an object and from those directly in it."""
    columns = _take_arrays(item, length)
    for name, inner in item.items():
        if isinstance(inner, dict) and (arrays := _take_arrays(inner, length)):
            columns[name] = [row_of(arrays, place) for place in range(length)]
    return columns


def row_of(columns: Object, place: int) -> Object:
    return {name: column[place] for name, column in columns.items()}


def _take_arrays(item: Object, length: int) -> Object:
    names = [name for name in item if isinstance(item[name], list) and len(item[name]) == length]
    return {name: item.pop(name) for name in names}


def _is_number(value: Any) -> bool:
    with suppress(ValueError):
        return number(value) is not None
    return False
