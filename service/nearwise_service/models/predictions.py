"""A file of new rows, which comes back with predictions."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any

from nearwise.data.messages import quoted
from nearwise.errors import InputError
from nearwise_service.formats import Table
from nearwise_service.models.observations import Observations, as_matrix
from nearwise_service.models.resource import Model
from nearwise_service.models.uploads import case_twins
from nearwise_service.settings import Limits

PART = 1_000  # Rows that are predicted at a time.


def predicted(model: Model, table: Table, limits: Limits) -> dict[str, Any]:
    """A file's own columns, and a prediction for each row that has a known value."""
    learner, sent = model.learner, Observations.from_file(table).checked(limits)
    rows = sent.renamed(case_twins(learner.feature_set, sent.names))
    if learner.feature_set.isdisjoint(rows.names):
        raise InputError(
            f"The file's columns, {quoted(*rows.names)}, are not among the model's features: "
            f"{quoted(*learner.features) or 'it has none yet'}."
        )
    added: list[list[Any]] = [[None] * 4 for _ in rows.ids]
    for start in range(0, len(added), PART):
        points = {
            place: point
            for place in range(start, min(start + PART, len(added)))
            if (
                point := {n: v for n, v in rows.features(place).items() if n in learner.feature_set}
            )
        }
        found = learner.predict_many(as_matrix(list(points.values()), limits))
        for place, guess in zip(points, found, strict=True):
            if guess.neighbors:
                answer: tuple[Any, Any] = guess.value, guess.spread
                if learner.target == "label":
                    answer = guess.label, guess.probabilities.get(guess.label)
                added[place] = [*answer, guess.neighbors[0].id, guess.neighbors[0].distance]

    own = _own_columns(table)
    names = [
        "prediction",
        "spread" if learner.target == "number" else "probability",
        "nearest",
        "distance",
    ]
    line, *names = (f"{name} (added)" if name in own else name for name in ["line", *names])
    unknown = [name for name in rows.names if name not in learner.feature_set]
    absent = [name for name in learner.features if name not in rows.names]
    blank = sum(cells[0] is None for cells in added)
    causes = {
        f"Columns that the model never learned play no part: {quoted(*unknown)}.": unknown,
        f"The file lacks these features, which count as missing: {quoted(*absent)}.": absent,
        f"Rows with no known value, or no labelled neighbour, get no prediction: {blank:,}.": blank,
    }
    cells = zip(table.lines or (), *own.values(), strict=True)
    return {
        "columns": [line, *own, *names],
        "rows": [[*left, *right] for left, right in zip(cells, added, strict=True)],
        "warnings": [*table.warnings, *filter(causes.get, causes)],
        "version": model.version,
    }


def _as_written(value: float) -> float | None:
    if value.is_integer() and abs(value) < 2**53:
        return int(value)
    return None if math.isnan(value) else value


def _own_columns(table: Table) -> dict[str, Sequence[Any]]:
    """The columns that were read, in the file's order."""
    numbers = [list(map(_as_written, column)) for column in table.values.T.tolist()]
    columns: dict[str, Any] = dict(zip(table.names, numbers, strict=True)) | table.categories
    metas = [meta or {} for meta in table.meta or ()]
    for name in dict.fromkeys(chain.from_iterable(metas)):
        columns.setdefault(name, [meta.get(name) for meta in metas])
    for name, role in table.roles.items():
        if cells := {"id": table.ids, "label": table.labels}.get(role):
            columns[name] = cells
    return {name: columns[name] for name in [*table.roles, *columns] if name in columns}
