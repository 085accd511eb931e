"""Read the payloads of MQTT messages. Whatever cannot be read raises `ValueError`.

A payload holds objects of three kinds:

- a *row* has tags as its fields: `{"time": ..., "flow": 12.1, "level": 3}`;
- a *record* has one tag's name and value: `{"id": "flow", "v": 12.1, "q": true, "t": ...}`;
- a *metric* is Telegraf's: `{"name": "pump", "tags": {...}, "fields": {...}, "timestamp": ...}`.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any

from nearwise.data.times import MICROSECOND, NUMERAL, iso, microseconds
from nearwise_service.bridges.assembly import SECOND, Values, measured, now
from nearwise_service.bridges.mqtt import influx
from nearwise_service.bridges.mqtt.quality import NAMES as QUALITY_FIELDS
from nearwise_service.bridges.mqtt.quality import Quality

MOST_BYTES = 1 << 20
MOST_NESTING = 8
# From 1973 to 5138, a count's size tells seconds from milli-, micro- and nanoseconds.
LEAST_SECONDS, MOST_SECONDS = 10**8, 10**11
WORDS = {"true": 1.0, "on": 1.0, "false": 0.0, "off": 0.0, "null": None, "": None}

# Fields' names, in lower case. Underscores count only in those of times, as `t_s` is none.
TIME_FIELDS = ("time", "timestamp", "ts")
RECORD_TIME_FIELDS = (*TIME_FIELDS, "t", "sourcetimestamp", "source_timestamp", "servertimestamp")
VALUE_FIELDS = ("value", "tagvalue", "val", "v")
TAG_FIELDS = ("tagname", "tag", "tagpath", "tagid", "datapointid", "nodeid")
SENDER_FIELDS = ("name", "sensorid", "sensor", "deviceid", "device", "id")
RECORD_FIELDS = {*RECORD_TIME_FIELDS, *VALUE_FIELDS, *TAG_FIELDS, *SENDER_FIELDS, *QUALITY_FIELDS}

Object = dict[str, Any]


@dataclass
class Sample:
    """Tags' values at one time.

    Attributes:
        time: The time that their sender gave them, if any.
        values: The values by tag. One of bad quality is None.
        bad: For each tag of bad quality, what its sender said.
        sender: What a row calls its sender, which is not in the tags' names.
        partial: Whether the rest of its row may come in other objects.
        zoneless: Whether its time had no offset, and was taken for UTC.
    """

    time: int | None
    values: Values = field(default_factory=dict)
    bad: dict[str, str] = field(default_factory=dict)
    sender: str = ""
    partial: bool = False
    zoneless: bool = False


@dataclass(frozen=True)
class Payloads:
    """How to read payloads. `name_by` has the fields whose text starts the tags' names."""

    time_field: str | None = None
    zone: tzinfo | None = None
    ignore_time: bool = False
    name_by: Sequence[str] = ()
    quality: Quality = field(default_factory=Quality)

    def read_rows(self, payload: bytes) -> list[Sample]:
        """JSON with rows, records or metrics, or Influx line protocol."""
        text = _text(payload)
        if not text.startswith(("{", "[")):
            samples = [self._metric(metric, {}) for metric in influx.parse(text)]
        elif isinstance(content := _json(text), list):
            samples = [sample for item in content for sample in self._read(item, listed=True)]
        else:
            samples = self._read(content, listed=False)
        return _checked(samples) if samples else []

    def read_tag(self, tag: str, payload: bytes) -> list[Sample]:
        """A bare value, or a JSON object with `value` and perhaps a time and a quality."""
        text = _text(payload)
        content = _json(text) if text.startswith(("{", '"')) else text
        if not isinstance(content, dict):
            return [Sample(None, {tag: _value(content)}, partial=True)]
        value = _find(content, VALUE_FIELDS if _find(content, ("q", "t")) else ("value",))
        sample = self._record(content, tag, {})
        if not sample.bad and value is None:
            raise ValueError("it has no field 'value'; for many tags, subscribe with --rows")
        if not sample.values:
            raise ValueError("its value is not a number")
        return [sample]

    def _read(self, item: Any, listed: bool) -> list[Sample]:
        if not isinstance(item, dict):
            raise ValueError("it is not a JSON object; for one tag a topic, subscribe with --tags")
        if tag := _tag_of(item, listed):
            return [self._record(item, self._prefix(item) + tag, {})]
        if _is_metric(item) and "series" in self.name_by:
            return [self._metric(item, {})]
        # Gateways wrap a list of records or metrics in an object, which may hold their time.
        samples = []
        for part in _listed_objects(item):
            if _is_metric(part):
                samples.append(self._metric(part, item))
            elif tag := _tag_of(part, listed=True, wrapped=True):
                samples.append(self._record(part, self._prefix(item | part) + tag, item))
        if not samples:
            return [self._row(item)]
        with suppress(ValueError):  # The wrapper may have numbers of its own.
            own = self._row(item)
            own.time, own.partial = own.time or samples[-1].time, True
            samples.append(own)
        return samples

    def _row(self, item: Object) -> Sample:
        prefix, sender = self._prefix(item), _sender_of(item)
        sample = self._dated(item, {}, TIME_FIELDS)
        sample.sender = sender
        bad = None
        if isinstance(item.get("values"), dict):
            bad, item = self.quality.take(item, of_one_value=False).get(""), item["values"]
        self._add_fields(sample, item, prefix, bad)
        return sample

    def _record(self, item: Object, tag: str, wrapper: Object) -> Sample:
        sample = self._dated(item, wrapper, RECORD_TIME_FIELDS)
        sample.partial = True
        bad = self.quality.take(dict(wrapper), of_one_value=False)
        bad |= self.quality.take(item, of_one_value=True)
        value = _find(item, VALUE_FIELDS)
        if bad or value:
            _add(sample, tag, item.get(value or ""), next(iter(bad.values()), None))
        return sample

    def _metric(self, item: Object, wrapper: Object) -> Sample:
        sample = self._dated(item, wrapper, TIME_FIELDS, named=False)
        sample.partial = True
        bad = self.quality.take(item.get("tags", {}), of_one_value=False).get("")
        self._add_fields(sample, item["fields"], f"{_series(item)}.", bad)
        return sample

    def _add_fields(
        self, sample: Sample, item: Object, prefix: str, bad: str | None, depth: int = 0
    ) -> None:
        """Add an object's numbers, named by their paths. A rating covers the objects inside."""
        if depth > MOST_NESTING:
            raise ValueError(f"it is nested more than {MOST_NESTING} deep")
        one_value = _is_one_value(item)
        ratings = self.quality.take(item, of_one_value=one_value)
        for name, value in item.items():
            rating = ratings.get(name) or ratings.get("") or bad
            if isinstance(value, dict):
                self._add_fields(sample, value, f"{prefix}{name}.", rating, depth + 1)
            elif not (one_value and _key(name) in RECORD_TIME_FIELDS):
                with suppress(ValueError):  # Text and arrays are not measurements.
                    _add(sample, prefix + name, _value(value), rating)

    def _prefix(self, item: Object) -> str:
        fields = [name for name in self.name_by if name not in ("topic", "series")]
        for name in fields:
            if not isinstance(item.get(name), str | int):
                raise ValueError(f"it has no field {name!r} to name its tags by")
        return "".join(f"{item.pop(name)}." for name in fields)

    def _dated(
        self, item: Object, wrapper: Object, fields: Sequence[str], named: bool = True
    ) -> Sample:
        """An empty sample at an object's time, or else at that of the object around it."""
        required = self.time_field if named else None
        time = _take_time(item, [required.lower()] if required else fields)
        if time is None:
            time = _take_time(dict(wrapper), [required.lower()] if required else TIME_FIELDS)
        if self.ignore_time or (time is None and not required):
            return Sample(None)
        if time is None:
            raise ValueError(f"it has no field {required!r}")
        moment = _moment(time, UTC)
        if moment == _moment(time, timezone(timedelta(hours=1))):  # A count, or with an offset.
            return Sample(moment)
        return Sample(_local(time, self.zone)) if self.zone else Sample(moment, zoneless=True)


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


def _checked(samples: list[Sample]) -> list[Sample]:
    samples = [sample for sample in samples if sample.values]
    if not samples:
        raise ValueError("it holds no numbers")
    if not all(tag and tag.isprintable() for sample in samples for tag in sample.values):
        raise ValueError("a tag's name is empty or not printable")
    return samples


def _key(name: str) -> str:
    return name.lower().replace("_", "")


def _find(item: Object, keys: Iterable[str]) -> str | None:
    """The object's own spelling of the first of these fields that it has."""
    names = {_key(name): name for name in item}
    return next((names[key] for key in keys if key in names), None)


def _listed_objects(item: Object, depth: int = 0) -> Iterator[Object]:
    for value in item.values():
        if isinstance(value, list):
            yield from (part for part in value if isinstance(part, dict))
        elif isinstance(value, dict) and depth < MOST_NESTING:
            yield from _listed_objects(value, depth + 1)


def _is_metric(item: Object) -> bool:
    parts = item.get("name"), item.get("tags", {}), item.get("fields")
    return list(map(type, parts)) == [str, dict, dict]


def _series(metric: Object) -> str:
    """A metric's name and its tags' values, which together tell one instrument from another."""
    tags = metric.get("tags", {})
    return ".".join([metric["name"], *(str(tags[key]) for key in sorted(tags))])


def _sender_of(row: Object) -> str:
    if _is_metric(row):
        return _series(row)
    name = row.get(_find(row, SENDER_FIELDS) or "")
    return name if isinstance(name, str) else ""


def _tag_of(item: Object, listed: bool, wrapped: bool = False) -> str | None:
    """The tag that a record names, or None for any other object.

    `name` and `id` may also be those of a row's sender, so they need more evidence than `tagname`.
    """
    if not _find(item, VALUE_FIELDS):
        return None
    if _find(item, TAG_FIELDS):
        is_record = wrapped or _is_one_value(item) or bool(_find(item, ("tagname",)))
    else:
        is_rated = isinstance(item.get("q"), bool)
        is_record = wrapped or (_is_one_value(item) and (listed or is_rated))
    tag = item.get(_find(item, (*TAG_FIELDS, *SENDER_FIELDS)) or "")
    is_name = isinstance(tag, str) or (wrapped and type(tag) is int)
    return str(tag) if is_record and is_name else None


def _is_one_value(item: Object) -> bool:
    """Whether its only number is a value. Alone, `v`, `q` and `t` may be volts, a flow and heat."""
    value = _find(item, VALUE_FIELDS)
    others = (item[name] for name in item if _key(name) not in RECORD_FIELDS)
    if value is None or any(isinstance(other, dict) or _is_number(other) for other in others):
        return False
    time, quality = item.get("t"), item.get("q")
    if isinstance(quality, float) or (isinstance(time, int | float) and time < LEAST_SECONDS):
        return False
    return value != "v" or time is not None or not _is_number(quality) or isinstance(quality, bool)


def _is_number(value: Any) -> bool:
    with suppress(ValueError):
        return _value(value) is not None
    return False


def _add(sample: Sample, tag: str, value: Any, bad: str | None) -> None:
    if bad:
        sample.values[tag], sample.bad[tag] = None, bad
    else:
        with suppress(ValueError):
            sample.values[tag] = _value(value)


def _value(value: Any) -> float | None:
    if value is None:
        return None
    if isinstance(value, int | float):
        return measured(value)
    if isinstance(value, str) and "_" not in value:  # float() would read "1_2" as 12.
        word = value.strip().lower()
        with suppress(ValueError):
            return WORDS[word] if word in WORDS else measured(float(word))
    raise ValueError("its value is not a number")


def _take_time(item: Object, fields: Iterable[str]) -> Any:
    """Remove the time from an object. Every field with a time's name goes, lest it be a tag."""
    names = {name.lower(): name for name in item}
    found = [item.pop(names[key]) for key in fields if key in names]
    return next((time for time in found if time is not None), None)


def _moment(time: Any, zone: tzinfo) -> int:
    with suppress(ValueError, OverflowError):
        moment = microseconds(time, zone)
        if isinstance(time, str) and not NUMERAL.fullmatch(time.strip()):
            iso(moment)  # Overflows outside the years 1 to 9999.
            return moment
        for per_second in (1, 10**3, 10**6, 10**9):
            if 0 <= moment < MOST_SECONDS * SECOND * per_second:
                return (moment + per_second // 2) // per_second
    raise ValueError(
        "its time is neither ISO 8601, like 2026-01-31T08:00:00Z, nor a count from 1970; "
        "give --ignore-time to do without it"
    )


def _local(time: str, zone: tzinfo) -> int:
    """A wall-clock time. In the hour that autumn repeats, it is the one nearer to the present."""
    first = _moment(time, zone)
    local = datetime.fromtimestamp(first // SECOND, zone)
    repeat = (local.replace(fold=1).astimezone(UTC) - local.astimezone(UTC)) // MICROSECOND
    return min(first, first + repeat, key=lambda moment: abs(moment - now()))
