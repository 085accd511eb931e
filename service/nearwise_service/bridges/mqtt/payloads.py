"""Read the payloads of MQTT messages. Whatever cannot be read raises `ValueError`."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from nearwise._inputs.times import NUMERAL, iso, microseconds
from nearwise_service.bridges.assembly import SECOND, Values, measured

MOST_BYTES = 1 << 20
MOST_NESTING = 8
TIME_FIELDS = ("time", "timestamp", "ts")
# From 1973 to 5138, a count's size tells seconds from milli-, micro- and nanoseconds.
MOST_SECONDS = 10**11
WORDS = {"true": 1.0, "on": 1.0, "false": 0.0, "off": 0.0, "null": None, "": None}
GOOD_QUALITIES = ("good", "ok", "true", "192")


class Sample(NamedTuple):
    """Tags' values, with the time that their sender gave them, if any."""

    time: int | None
    values: Values


def read_rows(payload: bytes, time_field: str | None = None) -> list[Sample]:
    """A JSON object of tags, flat or under `values`, or an array of such objects."""
    content = _json(_text(payload))
    items = content if isinstance(content, list) else [content]
    return [_row(item, time_field) for item in items]


def read_tag(tag: str, payload: bytes, time_field: str | None = None) -> list[Sample]:
    """A bare value, or a JSON object with `value` and perhaps a time and a `quality`."""
    text = _text(payload)
    if not text.startswith(("{", '"')):
        return [Sample(None, {tag: _value(text)})]
    content = _json(text)
    if not isinstance(content, dict):
        return [Sample(None, {tag: _value(content)})]
    time = _take_time(content, time_field)
    fields = {name.lower(): value for name, value in content.items()}
    if not str(fields.get("quality", "good")).lower().startswith(GOOD_QUALITIES):
        return [Sample(time, {tag: None})]
    if "value" not in fields:
        raise ValueError("it has no field 'value'; for a row of tags, subscribe with --rows")
    return [Sample(time, {tag: _value(fields["value"])})]


def _text(payload: bytes) -> str:
    if len(payload) > MOST_BYTES:
        raise ValueError(f"it is longer than {MOST_BYTES:,} bytes")
    try:
        return payload.decode("utf-8-sig").strip("\0 \t\r\n")
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text") from None


def _json(text: str) -> Any:
    try:
        return json.loads(text)  # Unlike orjson, it takes the NaN that many publishers write.
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON ({error})") from None


def _row(item: Any, time_field: str | None) -> Sample:
    if not isinstance(item, dict):
        raise ValueError("it is not a JSON object; for one tag a topic, subscribe with --tags")
    time = _take_time(item, time_field)
    values = dict(_fields(item["values"] if isinstance(item.get("values"), dict) else item))
    if not values:
        raise ValueError("it holds no numbers")
    if not all(tag and tag.isprintable() for tag in values):
        raise ValueError("a tag's name is empty or not printable")
    return Sample(time, values)


def _fields(item: dict[str, Any], *path: str) -> Iterator[tuple[str, float | None]]:
    """An object's numbers, named by their paths. Text and arrays are not measurements."""
    if len(path) > MOST_NESTING:
        raise ValueError(f"it is nested more than {MOST_NESTING} deep")
    for name, value in item.items():
        if isinstance(value, dict):
            yield from _fields(value, *path, name)
            continue
        try:
            yield ".".join((*path, name)), _value(value)
        except ValueError:
            continue


def _value(value: Any) -> float | None:
    if value is None:
        return None
    if isinstance(value, int | float):
        return measured(value)
    if isinstance(value, str) and "_" not in value:  # float() would read "1_2" as 12.
        word = value.strip().lower()
        try:
            return WORDS[word] if word in WORDS else measured(float(word))
        except ValueError:
            pass
    raise ValueError("its value is not a number")


def _take_time(item: dict[str, Any], time_field: str | None) -> int | None:
    """Remove the time from an object. Every field with a time's name goes, lest it be a tag."""
    names = {name.lower(): name for name in item}
    wanted = (time_field.lower(),) if time_field else TIME_FIELDS
    found = [item.pop(names[name]) for name in wanted if name in names]
    time = next((time for time in found if time is not None), None)
    if time is None and time_field:
        raise ValueError(f"it has no field {time_field!r}")
    return None if time is None else _time(time)


def _time(time: Any) -> int:
    with suppress(ValueError, OverflowError):
        moment = microseconds(time)
        if isinstance(time, str) and not NUMERAL.fullmatch(time.strip()):
            iso(moment)  # Overflows outside the years 1 to 9999.
            return moment
        for per_second in (1, 10**3, 10**6, 10**9):
            if 0 <= moment < MOST_SECONDS * SECOND * per_second:
                return (moment + per_second // 2) // per_second
    raise ValueError(
        "its time is neither ISO 8601, like 2026-01-31T08:00:00Z, nor a count from 1970"
    )
