"""Match the ratings in an object or an array with their values: by name, or else by place."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from nearwise_service.bridges.mqtt import shapes
from nearwise_service.bridges.mqtt.shapes import MOST_NESTING, Object, key_of
from nearwise_service.signals.quality import DOUBT_FIELDS, FIELDS

STATUS_PARTS = ("code", "symbol", "name", "value")


class Rated(NamedTuple):
    """One rating, and where its value lies."""

    holder: Any
    key: str | int
    rating: Any


def normalised(rating: Any, values: Object) -> Any:
    """A field's content as one rating, an array of them by place, or an object of them by name."""
    if isinstance(rating, dict):
        names_values = any(key_of(key) not in STATUS_PARTS and key in values for key in rating)
        return rating if names_values else _plain(rating)
    if isinstance(rating, list) and rating:
        names = list(map(_rated_name, rating))
        if all(names):
            return {
                name: each[_rating_fields(each)[0]]
                for name, each in zip(names, rating, strict=True)
            }
    return rating


def paired(item: Object, rating: Any, field: str) -> list[Rated]:
    """Match the ratings in one of an object's fields with the values in the others."""
    return _paired(item, rating, 0, field)


def at(holder: Any, key: str | int, rating: Any, depth: int = 0) -> list[Rated]:
    """The ratings of one value's parts. If they do not match those, each rates all of it."""
    parts = _paired(holder[key], _plain(rating), depth + 1)
    return parts or [Rated(holder, key, each) for each in leaves(rating, depth)]


def leaves(rating: Any, depth: int = 0) -> Iterator[Any]:
    """Each rating. In an object that has a field for one, the others only describe it."""
    rating = _plain(rating)
    if not isinstance(rating, dict | list):
        yield rating
    elif depth <= MOST_NESTING:
        if isinstance(rating, dict):
            rating = [rating[name] for name in _rating_fields(rating) or rating]
        for each in rating:
            yield from leaves(each, depth + 1)


def is_status(rating: Object) -> bool:
    """Whether an object is one rating, and not several."""
    return _plain(rating) is not rating


def _paired(values: Any, rating: Any, depth: int, skipped: str | None = None) -> list[Rated]:
    if isinstance(rating, dict):
        spellings = {key.lower(): key for key in rating}
        return list(_by_name(values, rating, spellings, depth, skipped=skipped))
    if depth > MOST_NESTING or not isinstance(rating, list):
        return []
    if isinstance(values, dict):
        names = [name for name in values if name != skipped]
        return _fields_by_place(values, names, rating, depth)
    if isinstance(values, list) and len(values) == len(rating):
        return [each for place, own in enumerate(rating) for each in at(values, place, own, depth)]
    return []


def _by_name(
    values: Any,
    rating: Object,
    spellings: dict[str, str],
    depth: int,
    path: str = "",
    skipped: str | None = None,
) -> Iterator[Rated]:
    """A name may be a path, or in another case. The values may lie deeper, as under `data`."""
    if depth > MOST_NESTING:
        return
    if isinstance(values, list):
        for place, element in enumerate(values):
            for name in filter(rating.__contains__, _names_of(element)):
                yield from at(values, place, rating[name], depth)
    elif isinstance(values, dict):
        for name in (name for name in values if name != skipped):
            other = spellings.get(name.lower(), name)
            keys = path + name, name, name if other in values else other
            own = next(filter(rating.__contains__, keys), None)
            if own is not None:
                yield from at(values, name, rating[own], depth)
            elif key_of(name) not in FIELDS:
                yield from _by_name(values[name], rating, spellings, depth + 1, f"{path}{name}.")


def _fields_by_place(
    values: Object, names: list[str], rating: list[Any], depth: int
) -> list[Rated]:
    """Arrays of the ratings' length come first, and else the object's own numbers."""
    names = [name for name in names if key_of(name) not in FIELDS]
    if rated := [each for name in names for each in _paired(values[name], rating, depth + 1)]:
        return rated
    numbers = [
        name
        for name in names
        if shapes.is_value(values[name]) and not shapes.is_bookkeeping(name, values[name])
    ]
    pairs = zip(numbers, rating, strict=True) if len(numbers) == len(rating) else ()
    return [each for name, own in pairs for each in at(values, name, own, depth)]


def _names_of(element: Any) -> list[str]:
    """What an element of an array may be called."""
    if isinstance(element, dict):
        names = [str(element[name]) for name in shapes.naming_fields(element, timed=False)]
        return names or list(filter(shapes.is_word, element.values()))
    is_named = isinstance(element, list) and element and shapes.is_word(element[0])
    return element[:1] if is_named else []


def _rated_name(rating: Any) -> str:
    """The name in `{"name": "flow", "quality": "bad"}`."""
    if isinstance(rating, dict) and _rating_fields(rating):
        name = shapes.get(rating, shapes.NAME_FIELDS)
        return "" if name is None else str(name)
    return ""


def _rating_fields(rating: Object) -> list[str]:
    return [name for name in rating if key_of(name) in FIELDS - DOUBT_FIELDS]


def _plain(rating: Any) -> Any:
    """OPC UA's JSON has `{"Code": 2147483648, "Symbol": "Bad"}`, and leaves out a code of 0."""
    if not isinstance(rating, dict):
        return rating
    fields = {name.lower(): value for name, value in rating.items()}
    if not fields.keys() <= {*STATUS_PARTS, "description"}:
        return rating
    return next((fields[name] for name in STATUS_PARTS if name in fields), 0)
