"""Tell apart the kinds of JSON object that senders publish, and find their fields.

- a *row* has tags as its fields: `{"time": ..., "flow": 12.1, "level": 3}`;
- a *record* has one tag's name and value: `{"id": "flow", "v": 12.1, "q": true, "t": ...}`;
- a *metric* is Telegraf's: `{"name": "pump", "tags": {...}, "fields": {...}, "timestamp": ...}`;
- a *data set* is OPC UA PubSub's: `{"DataSetWriterId": 1, "Timestamp": ..., "Payload": {...}}`.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from nearwise_service.bridges.mqtt.times import is_time
from nearwise_service.bridges.values import measured
from nearwise_service.signals.epochs import LEAST_SECONDS
from nearwise_service.signals.quality import FIELDS as QUALITY_FIELDS

WORDS = {"true": 1.0, "on": 1.0, "false": 0.0, "off": 0.0, "null": None, "": None}

# Fields' names, in lower case. Underscores count only in those of times, as `t_s` is none.
TIME_FIELDS = ("time", "timestamp", "ts")
RECORD_TIME_FIELDS = (*TIME_FIELDS, "t", "sourcetimestamp", "source_timestamp", "servertimestamp")
VALUE_FIELDS = ("value", "tagvalue", "val", "v")
TAG_FIELDS = ("tagname", "tag", "tagpath", "tagid", "datapointid", "nodeid")
SENDER_FIELDS = ("name", "sensorid", "sensor", "deviceid", "device", "id")
WRITER_FIELDS = ("datasetwritername", "datasetwriterid")
RECORD_FIELDS = {*RECORD_TIME_FIELDS, *VALUE_FIELDS, *TAG_FIELDS, *SENDER_FIELDS, *QUALITY_FIELDS}
# Numbers beside a record's value that describe the message, and measure nothing.
BOOKKEEPING_FIELDS = {"alias", "datatype", "type", "uatype", "seq", "sequencenumber"}
BOOKKEEPING_FIELDS |= {"sourcepicoseconds", "serverpicoseconds"}
BOOKKEEPING_FIELDS |= RECORD_FIELDS - {*VALUE_FIELDS, "t", "q", "status", "good"}
SENML_FIELDS = {"bn", "bt", "bu", "bv", "bs", "bver", "n", "u", "v", "vs", "vb", "s", "t", "ut"}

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


def tag_of(item: Object, listed: bool, wrapped: bool) -> str | None:
    """The tag that a record names, or None for any other object.

    `name` and `id` may also be those of a row's sender, so they need more evidence than `tagname`.
    Being `listed` in an array is some, and an array that is `wrapped` in an object is enough.
    """
    if not find(item, VALUE_FIELDS):
        return None
    if find(item, TAG_FIELDS):
        is_record = wrapped or is_one_value(item) or bool(find(item, ("tagname",)))
    else:
        is_rated = isinstance(item.get("q"), bool)
        is_record = wrapped or (is_one_value(item) and (listed or is_rated))
    tag = get(item, (*TAG_FIELDS, *SENDER_FIELDS))
    is_name = isinstance(tag, str) or (wrapped and type(tag) is int)
    return str(tag) if is_record and is_name else None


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
