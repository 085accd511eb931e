"""Users' constraints, checked and turned into the rows of their one or two pairs."""

from collections.abc import Hashable, Set
from typing import Any, NamedTuple

from nearwise.data.features import Features, NamedMatrix
from nearwise.errors import InputError
from nearwise.learners.engine import Engine

Point = Features | Hashable  # A row, or the id of a stored one.

# For each kind of constraint, which of its points make up its pairs.
PAIRS = {
    "similar": (0, 1),
    "dissimilar": (0, 1),
    "triplet": (0, 1, 0, 2),
    "quadruplet": (0, 1, 2, 3),
}


class Constraint(NamedTuple):
    """The arguments of `Engine.constrain`."""

    points: NamedMatrix
    similar: bool
    anchor: int | None


def is_id(point: Point) -> bool:
    """Tell an id from a row."""
    return not hasattr(point, "items") and isinstance(point, Hashable)


def as_constraint(engine: Engine, constraint: Any, dropped: Set[str]) -> Constraint:
    """Check a kind and its points, and leave out the features that have been dropped."""
    match constraint:
        case [str(kind), *given] if kind in PAIRS and len(given) == max(PAIRS[kind]) + 1:
            points = [given[i] for i in PAIRS[kind]]
        case _:
            raise InputError(
                "A constraint is 'similar' or 'dissimilar' and 2 points, 'triplet' and 3, or "
                f"'quadruplet' and 4, not {constraint!r:.100}."
            )
    memory, columns = engine.memory, engine.columns
    slots = [memory.find(point) for point in points if is_id(point)]
    if len(slots) == len(points):
        matrix = NamedMatrix(columns.names, memory.slots.raw[slots])
    else:
        rows = [memory.row(memory.find(p), columns).features if is_id(p) else p for p in points]
        matrix = columns.encode_rows(rows, engine.settings.categorical).without(dropped)
    return Constraint(matrix, kind != "dissimilar", slots[0] if is_id(points[0]) else None)
