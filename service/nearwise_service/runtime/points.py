"""Points as requests spell them, by name or as arrays, gathered into one matrix."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from nearwise.data.features import NamedMatrix
from nearwise_service.runtime.limits import check_shape
from nearwise_service.settings import Limits

Point = dict[str, float | None] | list[float | None]


def as_features(point: Point) -> dict[str, float | None]:
    """An array is short for features named "0", "1" and so on."""
    if isinstance(point, dict):
        return point
    return dict(zip(_names(point), point, strict=True))


def has_text(values: Collection[Any]) -> bool:
    """Whether any of a point's values is text, and not a number or None."""
    try:
        sum(values)  # Several times as quick as asking each for its type.
    except TypeError:
        return str in map(type, values)
    return False


def _names(point: Point) -> tuple[str, ...]:
    return tuple(point) if isinstance(point, dict) else _numbered(len(point))


@lru_cache(maxsize=4)
def _numbered(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def gather(points: Sequence[Point], limits: Limits) -> NamedMatrix:
    """Put checked points, whose features may differ, in one matrix."""
    if len(points) == 1:
        names = _names(points[0])
        point = points[0]
        check_shape(1, len(names), limits)
        cells = point.values() if isinstance(point, dict) else point
        return NamedMatrix(names, np.fromiter(cells, float, len(names))[None])
    layouts = dict.fromkeys(_names(point) for point in points)  # A generator lets go of the GIL.
    alike = len(layouts) == 1
    names = next(iter(layouts)) if alike else tuple(dict.fromkeys(chain.from_iterable(layouts)))
    check_shape(len(points), len(names), limits)
    values = np.empty((len(points), len(names)))
    for place, point in enumerate(points):
        if alike:
            values[place] = list(point.values()) if isinstance(point, dict) else point
        else:
            values[place] = list(map(as_features(point).get, names))
    return NamedMatrix(names, values)
