"""Read every number in an MQTT message's payload. Whatever cannot be read raises `ValueError`.

`shapes` names the kinds of object that a payload may hold.
"""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from typing import Any, NamedTuple

from nearwise.data.messages import quoted
from nearwise_service.bridges.mqtt import influx, shapes, times
from nearwise_service.bridges.mqtt.quality import Quality, unmarked
from nearwise_service.bridges.mqtt.shapes import (
    MOST_NESTING,
    RECORD_TIME_FIELDS,
    TIME_FIELDS,
    Object,
)
from nearwise_service.bridges.values import TOO_LONG, Values, is_waveform

MOST_BYTES = 1 << 20
TIME_COLUMNS = (*TIME_FIELDS, "times", "timestamps", "t")


class Series(NamedTuple):
    """The start of some tags' names, by their `path` in the message and by their series' `name`."""

    path: str
    name: str


@dataclass
class TagValues:
    """Tags' values at one time.

    Attributes:
        time: The time that their sender gave them, if any.
        values: The values by tag. One of bad quality is None.
        bad: For each tag that is missing though it was sent, the cause.
        sender: What a row calls its sender, which is not in the tags' names.
        partial: Whether the rest of its row may come in other objects.
        zoneless: Whether its time had no offset, and was taken for UTC.
        series: How else its tags could be named, to keep them apart from another series'.
    """

    time: int | None
    values: Values = field(default_factory=dict)
    bad: dict[str, str] = field(default_factory=dict)
    sender: str = ""
    partial: bool = False
    zoneless: bool = False
    series: Series | None = None


@dataclass(frozen=True)
class Payloads:
    """How to read payloads. `name_by` has the fields whose text starts the tags' names."""

    time_field: str | None = None
    zone: tzinfo | None = None
    ignore_time: bool = False
    name_by: Sequence[str] = ()
    quality: Quality = field(default_factory=Quality)

    def read_rows(self, payload: bytes) -> list[TagValues]:
        """JSON with rows, records, metrics or data sets, or Influx line protocol."""
        text = _text(payload)
        is_json = text.startswith(("{", "["))
        content = _json(text) if is_json else influx.parse(text)
        settings = self if is_json else replace(self, name_by=["series"])
        listed = isinstance(content, list)
        samples = []
        for item in shapes.from_senml(content) if listed else [content]:
            if not isinstance(item, dict):
                raise ValueError(
                    "it is not a JSON object; for one tag a topic, subscribe with --tags"
                )
            samples += Walk(settings).message(item, listed)
        return _checked(samples, "it holds no numbers") if content != [] else []

    def read_tag(self, tag: str, payload: bytes) -> list[TagValues]:
        """A bare value, or a JSON object with `value` and perhaps a time and a quality."""
        text = _text(payload)
        content = _json(text) if text.startswith(("{", "[", '"')) else text
        if not isinstance(content, dict):
            samples = Walk(replace(self, time_field=None)).tag(tag, {"value": content})
            return _checked(samples, "its value is not a number")
        # Alone, `v` may be volts.
        names = shapes.VALUE_FIELDS if shapes.find(content, ("q", "t")) else ("value",)
        has_value = shapes.find(content, names)
        samples = Walk(self).tag(tag, content)
        if not has_value and not any(tag in sample.bad for sample in samples):
            raise ValueError("it has no field 'value'; for many tags, subscribe with --rows")
        return _checked(samples, "its value is not a number")


@dataclass(frozen=True)
class Inherited:
    """What a value gets from the objects around it.

    Attributes:
        sample: The sample that it belongs to, unless it has a time of its own.
        owner: The start of the names that records and metrics give themselves.
        bad: The rating that makes it missing, if any.
        depth: How deep it lies.
    """

    sample: TagValues
    owner: str = ""
    bad: str | None = None
    depth: int = 0


class Walk:
    """Collects the samples in one object of a payload. It takes the object apart as it goes."""

    def __init__(self, settings: Payloads) -> None:
        self._settings = settings
        self._quality = settings.quality
        self._samples: list[TagValues] = []
        self._time_field = (settings.time_field or "").lower()
        self._by_series = "series" in settings.name_by
        self._name_fields = [name for name in settings.name_by if name not in ("topic", "series")]

    def message(self, item: Object, listed: bool) -> list[TagValues]:
        top = Inherited(TagValues(None))
        if tag := self._tag_of(item, listed, wrapped=False):
            self._named_record(tag, item, top)
        elif shapes.is_metric(item):
            name = f"{shapes.series_of(item)}."
            owner = "" if self._by_series else self._owner(item)
            series = Series(name if self._by_series else f"{owner}fields.", owner + name)
            self._metric(series.path, item, top, owner=name if self._by_series else owner)
            self._mark(series)
        elif data_sets := shapes.data_sets(item):
            for path, data_set in data_sets:
                name = shapes.writer_of(item, data_set)
                series = Series(path if path and not self._by_series else name, name)
                self._data_set(series.path, data_set, top)
                self._mark(series)
        else:
            self._row(item)
        return self._finished()

    def tag(self, tag: str, item: Object) -> list[TagValues]:
        self._whole_record(tag, item, Inherited(TagValues(None)))
        return self._finished()

    def _mark(self, series: Series, start: int = 0) -> None:
        for sample in self._samples[start:]:
            sample.series = sample.series or series

    def _finished(self) -> list[TagValues]:
        samples = [sample for sample in self._samples if sample.values or sample.bad]
        needs_time = self._time_field and not self._settings.ignore_time
        if needs_time and any(sample.time is None for sample in samples):
            raise ValueError(f"it has no field {self._settings.time_field!r}")
        return samples

    def _row(self, item: Object) -> None:
        has_owner = all(name in item for name in self._name_fields)
        owner = self._owner(item) if has_owner else ""
        sender = shapes.text_of(item, shapes.SENDER_FIELDS)
        scope = self._dated(self._take_time(item, TIME_FIELDS), Inherited(TagValues(None), owner))
        self._fields(owner, item, scope, is_row=True)
        own, *listed = self._samples
        if own.values and not has_owner:  # Records inside may each have an owner of their own.
            raise ValueError(self._no_owner())
        own.sender = sender
        own.partial = bool(listed)
        if listed and own.time is None:
            own.time = listed[-1].time

    def _named_record(self, tag: str, item: Object, scope: Inherited) -> None:
        """Records of one name are series apart if they differ in a part, such as a channel."""
        owner = scope.owner or self._owner(item)
        fields = [name for name in shapes.parts_of(item) if name not in self._name_fields]
        parts = [str(item.pop(name)) for name in fields]
        if not parts or shapes.find(item, shapes.TAG_FIELDS):
            self._whole_record(owner + tag, item, scope)
            return
        name = owner + ".".join([tag, *parts])
        series = Series(name if self._by_series else owner + tag, name)
        start = len(self._samples)
        self._whole_record(series.path, item, scope)
        self._mark(series, start)

    def _whole_record(self, tag: str, item: Object, scope: Inherited) -> None:
        scope = self._record(tag, item, scope)
        self._rest(f"{tag}.", item, scope)

    def _record(self, tag: str, item: Object, scope: Inherited) -> Inherited:
        """Take an object's value, with its time and its rating."""
        measurements = {} if self._time_field == "t" else shapes.take_measurements(item)
        scope = self._dated(self._take_time(item, RECORD_TIME_FIELDS), scope)
        scope = _rated(scope, self._quality.take(item, of_one_value=True))
        name = shapes.find(item, shapes.VALUE_FIELDS)
        value, bad = unmarked(item.pop(name) if name else None)
        scope = _rated(scope, bad)
        if scope.bad or name:
            if shapes.is_typed(value):
                value = value["Body"]
            self._value(tag, None if scope.bad and isinstance(value, str) else value, scope)
        item.update(measurements)
        return scope

    def _rest(self, path: str, item: Object, scope: Inherited) -> None:
        """The numbers beside an object's main content, unless they describe the message."""
        for name, value in item.items():
            if not shapes.is_bookkeeping(name, value):
                self._value(path + name, value, scope)

    def _metric(self, path: str, item: Object, scope: Inherited, owner: str) -> None:
        scope = self._dated(_pop(item, TIME_FIELDS), scope)
        scope = _rated(scope, self._quality.take(item.pop("tags", {}), of_one_value=False))
        scope = _rated(scope, self._quality.take(item, of_one_value=False))
        fields, bad = unmarked(item.pop("fields"))
        self._fields(path, fields, _rated(scope, bad))
        self._rest(owner, item, scope)

    def _data_set(self, path: str, item: Object, scope: Inherited) -> None:
        """Its own time keeps its fields in one row, as theirs are those of their last changes."""
        scope = self._dated(self._take_time(item, TIME_FIELDS), scope)
        bad = self._quality.take(item, of_one_value=True)
        payload = _unpacked(shapes.get(item, ("payload",)))
        for name, value in payload.items() if isinstance(payload, dict) else ():
            if isinstance(value, dict) and shapes.find(value, ("value", "statuscode", "status")):
                if scope.sample.time is not None:
                    _pop(value, RECORD_TIME_FIELDS)
                inner = shapes.find(value, ("value",)) or "Value"
                if shapes.is_typed(value.get(inner)):
                    inner += ".Body"
                self._record(f"{path}{name}.{inner}", value, scope)
            else:
                self._value(path + name, value, replace(scope, bad=bad))

    def _value(self, name: str, value: Any, scope: Inherited) -> None:
        value, bad = unmarked(value)
        scope = _rated(scope, bad)
        value = _unpacked(value)
        if shapes.is_typed(value):
            value = {"Body": value["Body"]}
        if not isinstance(value, dict | list):
            with suppress(ValueError):  # Text is no measurement.
                _add(scope, name, shapes.number(value))
            return
        if scope.depth > MOST_NESTING:
            raise ValueError(f"it is nested more than {MOST_NESTING} deep")
        scope = replace(scope, depth=scope.depth + 1)
        if isinstance(value, dict):
            self._fields(f"{name}.", value, scope)
        else:
            self._array(name, value, scope)

    def _fields(self, path: str, item: Object, scope: Inherited, is_row: bool = False) -> None:
        """An object's fields, named by their paths. A rating covers the objects inside.

        A row may have its tags under `values`, which is then no part of their names.
        """
        shapes.name_columns(item)
        column = self._take_times(item)
        is_envelope = is_row and isinstance(item.get("values"), dict)
        one_value = not column and shapes.is_one_value(item)
        scope = _rated(scope, self._quality.take(item, of_one_value=one_value))
        columns = shapes.take_columns(item, len(column)) if column else {}
        for place, time in enumerate(column):
            self._fields(path, shapes.row_of(columns, place), self._dated(time, scope), is_row)
        tags, bad = unmarked(item.get("values"))
        for name, value in item.items():
            if is_envelope and name == "values":
                self._fields(path, tags, _rated(scope, bad))
            elif is_envelope:
                prefix = f"{path}message." if name in tags else path
                self._rest(prefix, {name: value}, scope)
            elif not (one_value and shapes.key_of(name) in RECORD_TIME_FIELDS):
                self._value(path + name, value, scope)

    def _take_times(self, item: Object) -> list[Any]:
        """Beside an array of times, each array of that length has a value for every time."""
        name = shapes.find(item, (shapes.key_of(self._time_field), *TIME_COLUMNS))
        column = item.get(name) if name else None
        if not (name and isinstance(column, list) and column and all(map(times.is_time, column))):
            return []
        del item[name]
        return column

    def _array(self, name: str, array: list[Any], scope: Inherited) -> None:
        """An element is known by its own name and time. Only those that are alike go by places."""
        others = {}
        scopes = {}
        for place, marked in enumerate(array):
            element, bad = unmarked(marked)
            element, own = self._quality.split(_unpacked(element))
            scopes[place] = _rated(scope, bad or own)
            if not self._names_itself(element, scopes[place]):
                others[place] = element
        stamps = {place: self._time_in(element) for place, element in others.items()}
        labels = {place: _take_label(others[place], stamps[place], name) for place in others}
        alike = Counter(zip(labels.values(), stamps.values(), strict=True))
        placed = {
            place
            for place, label in labels.items()
            if alike[label, stamps[place]] > 1 or (not label and stamps[place] is None)
        }
        is_too_long = is_waveform([others[place] for place in placed])
        if is_too_long:
            scope.sample.bad[name] = TOO_LONG
        for place, element in others.items():
            if place not in placed:
                self._element(name + labels[place], element, stamps[place], scopes[place])
            elif not is_too_long:
                self._element(f"{name}[{place}]", element, stamps[place], scopes[place])

    def _names_itself(self, element: Any, scope: Inherited) -> bool:
        """Read an element if it is a record or a metric, which gateways list in an object."""
        if not isinstance(element, dict):
            return False
        if shapes.is_metric(element):
            name = f"{shapes.series_of(element)}."
            self._metric(name, element, scope, owner=name)
        elif tag := self._tag_of(element, listed=True, wrapped=True):
            self._named_record(tag, element, scope)
        else:
            return False
        return True

    def _element(self, name: str, element: Any, stamp: Any, scope: Inherited) -> None:
        if stamp is not None:
            scope = self._dated(stamp, scope)
        if isinstance(element, dict):
            if stamp is not None:
                self._take_time(element, [key for key in RECORD_TIME_FIELDS if key != "t"])
                if element.get("t") == stamp:
                    del element["t"]
            scope = replace(scope, owner=f"{name}.", depth=scope.depth + 1)
            self._fields(f"{name}.", element, scope, is_row=True)
        elif stamp is not None:  # A time and its value, or its values.
            self._value(name, element[1] if len(element) == 2 else element[1:], scope)
        elif _is_named_pair(element):
            self._value(name, element[1], scope)
        else:
            self._value(name, element, scope)

    def _time_in(self, element: Any) -> Any:
        """An element's own time: in a field of an object, or first in an array."""
        found = []
        if isinstance(element, dict):
            keys = [self._time_field] if self._time_field else RECORD_TIME_FIELDS
            found = [value for name, value in element.items() if name.lower() in keys]
        elif isinstance(element, list) and len(element) > 1:
            found = element[:1]
        return next(filter(times.is_time, found), None)

    def _tag_of(self, item: Object, listed: bool, wrapped: bool) -> str | None:
        """A field that names the owner does not also name the tag."""
        others = {name: item[name] for name in item if name not in self._name_fields}
        return shapes.tag_of(others, listed, wrapped)

    def _owner(self, item: Object) -> str:
        """The start of an object's tags' names, from the fields that `name_by` lists."""
        if not all(isinstance(item.get(name), str | int) for name in self._name_fields):
            raise ValueError(self._no_owner())
        return "".join(f"{item.pop(name)}." for name in self._name_fields)

    def _no_owner(self) -> str:
        return f"it has no field {quoted(*self._name_fields)} to name its tags by"

    def _take_time(self, item: Object, fields: Iterable[str]) -> Any:
        return _pop(item, [self._time_field] if self._time_field else fields)

    def _dated(self, time: Any, scope: Inherited) -> Inherited:
        """Start a sample at a time, or else at that of the objects around."""
        if time is None or self._settings.ignore_time:
            sample = TagValues(scope.sample.time, zoneless=scope.sample.zoneless)
        elif not times.is_zoneless(time):
            sample = TagValues(times.moment(time))
        elif self._settings.zone:
            sample = TagValues(times.local_moment(time, self._settings.zone))
        else:
            sample = TagValues(times.moment(time), zoneless=True)
        sample.partial = True
        self._samples.append(sample)
        return replace(scope, sample=sample)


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


def _unpacked(value: Any) -> Any:
    """Some gateways put JSON into a field as text."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError):
            return _json(value)
    return value


def _rated(scope: Inherited, bad: str | None) -> Inherited:
    return replace(scope, bad=bad) if bad else scope


def _take_label(element: Any, stamp: Any, array: str) -> str:
    """What an element adds to its array's name. A number that names it is no measurement."""
    if _is_named_pair(element):
        return f".{element[0]}"
    if not isinstance(element, dict):
        return ""
    fields = shapes.naming_fields(element, timed=stamp is not None, array=array)
    return "".join(f".{element.pop(name)}" for name in fields if element[name] != stamp)


def _is_named_pair(element: Any) -> bool:
    return isinstance(element, list) and len(element) == 2 and shapes.is_word(element[0])


def _checked(samples: list[TagValues], if_none: str) -> list[TagValues]:
    if not samples:
        raise ValueError(if_none)
    if not all(tag and tag.isprintable() for sample in samples for tag in sample.values):
        raise ValueError("a tag's name is empty or not printable")
    return samples


def _add(scope: Inherited, tag: str, value: float | None) -> None:
    scope.sample.values[tag] = None if scope.bad else value
    if scope.bad:
        scope.sample.bad[tag] = f"its {scope.bad}"


def _pop(item: Object, fields: Iterable[str]) -> Any:
    """Remove all of these fields, lest one be a tag, and return the first that has a value."""
    names = {name.lower(): name for name in item}
    found = [item.pop(names[key]) for key in fields if key in names and _is_one(item[names[key]])]
    return next((time for time in found if time is not None), None)


def _is_one(time: Any) -> bool:
    """An array of times stays, for the arrays beside it."""
    return not (isinstance(time, list) and all(map(times.is_time, time)))
