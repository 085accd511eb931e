"""Users' queries and filters, checked, and the search for their neighbours."""

import math
import warnings
from collections.abc import Hashable, Iterable
from typing import Any, cast

from nearwise._kernels.simd import Array
from nearwise.data.features import Features, blank_rows
from nearwise.data.keys import listed_keys
from nearwise.data.messages import quoted
from nearwise.data.parameters import Number, as_count
from nearwise.errors import InputError
from nearwise.learners.constraints import Point, is_id
from nearwise.learners.engine import Engine
from nearwise.memory import Memory, Neighbor
from nearwise.memory.filters import Where
from nearwise.memory.search import EVERY_SLOT

RADIUS = Number(0, 1e150)


def as_query(engine: Engine, x: Point) -> Array:
    """Return a row, or the stored one with this id, as a matrix of one row."""
    if is_id(x):
        query = engine.memory.slots.raw[engine.memory.find(x)][None]
    else:
        query = engine.columns.vector(cast(Features, x))[None]
    if _blanks(engine, query):
        raise InputError(
            f"The query has no values. Give at least one of {quoted(*engine.columns.features)}."
        )
    return query  # type: ignore[no-any-return]


def as_queries(engine: Engine, X: Any) -> Array:
    """Return a table's rows as a matrix."""
    queries = engine.columns.select(X)
    if blanks := _blanks(engine, queries):
        warnings.warn(
            f"These rows have no values, and so no neighbours: {quoted(*blanks)}.", stacklevel=3
        )
    return queries


def _blanks(engine: Engine, queries: Array) -> list[int]:
    """Return the queries that have no values by mistake. A text may have only new words."""
    return [] if engine.columns.tokens or not queries.size else blank_rows(queries)


def allowed_slots(memory: Memory, where: Where | None, exclude: Iterable[Hashable] | None) -> Array:
    """Return which slots pass a filter on meta, and are not excluded."""
    return memory.searchable(where, None if exclude is None else listed_keys(exclude, "exclude"))


def label_mask(memory: Memory, labels: Iterable[Hashable] | None) -> Array:
    """Return which of the labels' codes are wanted."""
    if labels is None:
        return memory.full_mask
    keys = listed_keys(labels, "labels")
    if memory.numbers and any(key is not None for key in keys):
        raise InputError("The labels here are numbers, which cannot serve as a filter.")
    return memory.mask(keys)


def find_neighbors(
    engine: Engine,
    queries: Array,
    k: int,
    labels: Iterable[Hashable] | None,
    where: Where | None,
    radius: float | None,
    exclude: Iterable[Hashable] | None,
) -> list[list[Neighbor]]:
    """Do `Learner.neighbors` for each checked query."""
    memory = engine.memory
    wanted = EVERY_SLOT if labels is None else label_mask(memory, labels)
    allowed = allowed_slots(memory, where, exclude)
    radius = math.inf if radius in (None, math.inf) else float(RADIUS.check("radius", radius))
    slots, distances = engine.nearest(queries, as_count(k, "k", 1), wanted, allowed, radius)
    for row in blank_rows(queries):
        distances[row] = math.inf
    return memory.neighbors(slots, distances)
