"""Names, labels and ids: the values that serve as keys, and that a snapshot can give back."""

import json
import math
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from nearwise.errors import InputError

_PLAIN = {str, int, bool, type(None)}


def is_missing(value: Any) -> bool:
    """Tell whether a value is None, NaN or pandas' NA."""
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ == "NAType"


def as_key(value: Any, what: str) -> Hashable:
    """Check a key. A missing one becomes None, and a NumPy scalar its Python equal."""
    if type(value) in _PLAIN:
        return value  # type: ignore[no-any-return]
    if is_missing(value):
        return None
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, tuple):
        return tuple(as_key(part, what) for part in value)
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise InputError(
        f"{what} must be text, a finite number or a tuple of those, not {value!r:.60}. "
        "Convert it first, with str for example."
    )


def as_text(key: object) -> str:
    """Return a key as text, which is the same for 1, 1.0 and "1"."""
    return str(int(key) if isinstance(key, float) and key.is_integer() else key)


def listed(values: Any, name: str) -> list[Any]:
    """Return the argument with this name as a list. One text is not a list of its letters."""
    if isinstance(values, str | bytes | dict) or not isinstance(values, Iterable):
        raise InputError(f"`{name}` must be a list, such as [{values!r:.60}].")
    return list(values)


def listed_keys(values: Any, name: str) -> list[Hashable]:
    """Return the argument with this name as a list of keys."""
    return [as_key(value, f"Each of `{name}`") for value in listed(values, name)]


def as_list(values: Any, rows: int, what: str) -> list[Any]:
    """Return a series, an array or a sequence as a list with one entry a row."""
    if values is None:
        return [None] * rows
    if isinstance(values, str | bytes | dict) or not hasattr(values, "__iter__"):
        raise InputError(f"Give {what} as a sequence with one entry a row, not {values!r:.60}.")
    if len(shape := getattr(values, "shape", ())) > 1:
        raise InputError(f"Give {what} as one column, not as a table of shape {shape}.")
    for method in ("tolist", "to_list", "to_pylist"):
        if hasattr(values, method):
            values = getattr(values, method)()
            break
    entries = list(values)
    if len(entries) != rows:
        raise InputError(f"There are {rows} rows but {len(entries)} {what}.")
    return entries


def as_keys(values: Any, rows: int, what: str) -> list[Hashable]:
    """Check one label or id for each row."""
    keys = as_list(values, rows, f"{what}s")
    if set(map(type, keys)) <= _PLAIN:
        return keys
    return [as_key(key, f"Row {i}: the {what}") for i, key in enumerate(keys)]


def as_json(meta: Any, what: str) -> str | None:
    """Check a row's meta, and return it as text, which no caller can change afterwards."""
    try:
        return None if meta is None else json.dumps(meta, allow_nan=False, default=_as_plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{what} must be a JSON value: {error}.") from None


def same_json(a: str | None, b: str | None) -> bool:
    """Tell whether two results of `as_json` differ at most in the order of their keys."""
    return a == b or len({json.dumps(json.loads(t or "null"), sort_keys=True) for t in (a, b)}) == 1


def from_json(key: Any) -> Hashable:
    """Undo what JSON does to a key: a tuple comes back as a list."""
    return tuple(map(from_json, key)) if isinstance(key, list) else as_key(key, "A key")


def sort_key(name: Any) -> tuple[int, Any]:
    """Order names of mixed types: numbers, then text, then the rest."""
    if isinstance(name, int | float | np.number):
        return 0, name
    return (1, name) if isinstance(name, str) else (2, repr(name))


def _as_plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biuf":
        return value.tolist()
    raise TypeError(f"it holds {value!r:.60}")
