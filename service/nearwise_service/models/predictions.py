"""A file of new rows, which comes back with predictions; and the reasons to doubt one."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from nearwise import Learner, Neighbor, Prediction
from nearwise.data.messages import quoted
from nearwise.errors import InputError
from nearwise_service.formats import Table
from nearwise_service.formats.columns.text import as_text
from nearwise_service.formats.table import Chunk
from nearwise_service.models.observations import Observations, as_matrix
from nearwise_service.models.origins import origin
from nearwise_service.models.resource import Model
from nearwise_service.models.uploads import case_twins
from nearwise_service.schemas.models.answers import PredictedFile
from nearwise_service.settings import Limits

Columns = Mapping[str, Sequence[Any]]

PART = 1_000  # Rows that are predicted at a time.
TYPICAL_DISTANCE = 1.0
NOVEL = 0.99
MOST_NAMED = 4
# By the service or by `nearwise send`. Stored rows may have either form.
MADE_UP_ID = re.compile(r"[0-9a-f]{12,16}-\d+|\d+-[0-9a-f]{10}")
NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")
UNLIKE = (
    "No stored row is like this one. Check the values and their units: it may be of a new kind."
)


class Doubts:
    """The reasons to trust a model's prediction less."""

    def __init__(self, learner: Learner) -> None:
        self._features = learner.features
        self._levels = {name: set(levels) for name, levels in learner.categories.items()}

    def about(self, point: Mapping[Any, Any], prediction: Prediction) -> list[str]:
        given = {name: value for name, value in point.items() if value not in (None, "")}
        unseen = [
            f"“{as_text(value)[:60]}” in {name}"
            for name, value in given.items()
            if name in self._levels and as_text(value) not in self._levels[name]
        ]
        missing = [str(name) for name in self._features if name not in given]
        doubts = []
        if unseen:
            doubts.append(f"The model has never seen {_some_of(unseen)}. Check the spelling.")
        if missing:
            doubts.append(f"Missing, and so guessed: {_some_of(missing)}.")
        far = prediction.neighbors and prediction.neighbors[0].distance > TYPICAL_DISTANCE
        if far or (prediction.novelty or 0.0) > NOVEL:  # A new or voting model has no novelty.
            doubts.append(UNLIKE)
        return doubts


def _some_of(texts: list[str]) -> str:
    rest = len(texts) - MOST_NAMED
    return ", ".join(texts[:MOST_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")


class Added(NamedTuple):
    """The cells that follow a row's own. For a number, `probability` holds the spread."""

    prediction: Any = None
    probability: float | None = None
    nearest: str | None = None
    distance: float | None = None
    novelty: float | None = None
    warning: str | None = None


UNANSWERED = Added(warning="No prediction: it has no known value, or no labelled neighbour.")


def predicted(model: Model, table: Table, cells: Chunk | None, limits: Limits) -> PredictedFile:
    """A file's own `cells`, and a prediction for each row that has a known value."""
    learner = model.learner
    sent = Observations.from_file(table).checked(limits)
    rows = sent.renamed(case_twins(learner.feature_set, sent.names))
    if learner.feature_set.isdisjoint(rows.names):
        raise InputError(
            f"The file's columns, {quoted(*rows.names)}, are not among the model's features: "
            f"{quoted(*learner.features) or 'it has none yet'}."
        )
    added, nearest_ids = _predict(learner, rows, limits)
    lines = table.lines or range(1, len(table) + 1)
    own = cells.columns if cells else _as_read(table)
    if cells and len(cells.lines) > len(lines):  # Some hold too little to be read as rows.
        by_line = dict(zip(lines, zip(added, nearest_ids, strict=True), strict=True))
        lines = cells.lines
        answers = [by_line.get(line, (UNANSWERED, None)) for line in lines]
        added = [answer for answer, _ in answers]
        nearest_ids = [id for _, id in answers]
    names = ["line", *Added._fields]
    if learner.target == "number":
        names[names.index("probability")] = "spread"
    line, *names = (f"{name} (added)" if name in own else name for name in names)
    written = zip(*(map(_as_written, column) for column in own.values()), strict=True)
    return PredictedFile(
        columns=[line, *own, *names],
        rows=[[n, *left, *right] for n, left, right in zip(lines, written, added, strict=True)],
        nearest_ids=nearest_ids,
        warnings=[*table.warnings, *_warnings(learner, rows.names, lines, added)],
        version=model.version,
    )


def _predict(
    learner: Learner, rows: Observations, limits: Limits
) -> tuple[list[Added], list[str | None]]:
    """What is added to each row, and the id of the stored row that is nearest it."""
    added = [UNANSWERED] * len(rows.ids)
    nearest_ids: list[str | None] = [None] * len(rows.ids)
    known = learner.feature_set
    doubts = Doubts(learner)
    points = (
        {name: value for name, value in rows.features(place).items() if name in known}
        for place in range(len(rows.ids))
    )
    filled = ((place, point) for place, point in enumerate(points) if point)
    while part := dict(islice(filled, PART)):
        found = learner.predict_many(as_matrix(list(part.values()), limits))
        for (place, point), prediction in zip(part.items(), found, strict=True):
            if prediction.neighbors:
                added[place] = _added(learner, prediction, doubts.about(point, prediction))
                nearest_ids[place] = str(prediction.neighbors[0].id)
    return added, nearest_ids


def _added(learner: Learner, prediction: Prediction, doubts: list[str]) -> Added:
    nearest = prediction.neighbors[0]
    number = learner.target == "number"
    return Added(
        prediction=prediction.value if number else prediction.label,
        probability=prediction.spread if number else prediction.probabilities[prediction.label],
        nearest=_known_as(learner, nearest),
        distance=nearest.distance,
        novelty=prediction.novelty,
        warning=" ".join(doubts) or None,
    )


def _known_as(learner: Learner, row: Neighbor) -> str:
    """A row's id; or its file and line, if the id is none of the user's."""
    id = str(row.id)
    return (MADE_UP_ID.fullmatch(id) and origin(learner, id)) or id


def _warnings(
    learner: Learner, names: Sequence[str], lines: Sequence[int], added: list[Added]
) -> list[str]:
    warnings = []
    if unknown := [name for name in names if name not in learner.feature_set]:
        warnings.append(f"Columns that the model never learned play no part: {quoted(*unknown)}.")
    if absent := sorted(map(str, learner.feature_set - set(names))):
        warnings.append(
            f"The file lacks these features, which count as missing: {quoted(*absent)}."
        )
    doubted = {line: row.warning for line, row in zip(lines, added, strict=True) if row.warning}
    if doubted:
        first = next(iter(doubted))
        warnings.append(
            f"{len(doubted):,} of {len(added):,} rows have a warning, in the last column. "
            f"Line {first}: {doubted[first]}"
        )
    return warnings


def _as_written(cell: Any) -> str | float | None:
    """A cell's text, or the number that JSON and CSV spell in the very same way."""
    if cell is None:
        return None
    text = cell if isinstance(cell, str) else as_text(cell)
    if NUMBER.fullmatch(text):
        number = float(text) if "." in text else int(text)
        if str(number) == text:
            return number
    return text or None


def _as_read(table: Table) -> Columns:
    """The columns of an export, or of a file in long form, whose rows are not its lines."""
    columns: dict[str, Any] = dict(zip(table.names, table.values.T, strict=True)) | table.categories
    metas = [meta if isinstance(meta, dict) else {"meta": meta} for meta in table.meta or ()]
    for name in dict.fromkeys(chain.from_iterable(metas)):
        columns.setdefault(name, [meta.get(name) for meta in metas])
    for name, role in table.roles.items():
        if cells := {"id": table.ids, "label": table.labels}.get(role):
            columns[name] = cells
    return {name: columns[name] for name in [*table.roles, *columns] if name in columns}
