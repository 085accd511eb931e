"""Whether the columns of a table, or the width of an array, are the model's."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from nearwise.data.messages import quoted
from nearwise.errors import InputError
from nearwise_service.models.resource import Model, is_place

IF_MEANT = "If that is meant, set `new_features=true`."


def widths_of(points: Iterable[Any]) -> frozenset[int]:
    """Those of the points that are arrays."""
    return frozenset(len(point) for point in points if type(point) is list)


def is_numbered(names: Sequence[str]) -> bool:
    """Whether a table's columns are those of an array."""
    return all(name == str(place) for place, name in enumerate(names))


def check_widths(model: Model, widths: Collection[int]) -> None:
    """Refuse arrays that are not as wide as the first: their values would be out of place."""
    if not widths or {model.width} == widths:
        return
    features = model.learner.feature_set
    places = (int(str(name)) for name in features if is_place(name))
    width = max(model.width, max(places, default=-1) + 1)
    if features and not width:
        raise InputError(
            f"The model's features have names, {quoted(*features)}, and an array has none. Send "
            "an object of names, or a table with `columns`."
        )
    width = width or min(widths)
    if other := set(widths) - {width}:
        raise InputError(
            f"An array is {min(other):,} wide, where the model's are {width:,}. Send null for "
            f"a missing value, so that the others keep their places. {IF_MEANT}"
        )


def mismatch(model: Model, names: Collection[str]) -> str | None:
    """Why these columns look renamed: they lack a feature, and bring an unknown one."""
    features = model.learner.feature_set
    dropped = model.learner.dropped
    unknown = [name for name in names if name not in features and name not in dropped]
    absent = sorted(map(str, features - set(names))) if unknown else []
    if not absent:
        return None
    return f"These rows lack the model's {quoted(*absent)}, and have {quoted(*unknown)} instead."


def check_names(model: Model, names: Collection[str]) -> None:
    if cause := mismatch(model, names):
        raise InputError(f"{cause} Check the names of the columns. {IF_MEANT}")
