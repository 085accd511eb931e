"""Rows on their way into a model."""

import math
import secrets
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate, chain, compress
from typing import Any, NamedTuple, Self, cast

import numpy as np
import orjson

from nearwise import Learner
from nearwise.data.bounds import LARGEST
from nearwise.data.encoding import MOST_LEVELS
from nearwise.data.features import NamedMatrix
from nearwise.data.keys import as_text
from nearwise.data.messages import quoted
from nearwise.errors import InputError
from nearwise_service.errors import TooLarge
from nearwise_service.formats import Table
from nearwise_service.labels import YES_OR_NO
from nearwise_service.models.resource import NOT_A_CATEGORY, Model
from nearwise_service.runtime.limits import check_lengths, check_shape
from nearwise_service.runtime.points import as_features, gather, has_text
from nearwise_service.runtime.resource import Command
from nearwise_service.settings import Limits


class Observations(NamedTuple):
    """A batch: each list has one item for each row of the matrix.

    Its labels are text, and its categories the columns with text, until `admit` has seen it.
    """

    matrix: NamedMatrix
    labels: list[Any]
    ids: list[str | None]
    meta: list[Any]

    @classmethod
    def of(cls, matrix: NamedMatrix, labels: Any = None, ids: Any = None, meta: Any = None) -> Self:
        rows = len(matrix.values)
        lists = []
        for field, items in {"labels": labels, "ids": ids, "meta": meta}.items():
            if items is not None and len(items) != rows:
                raise InputError(f"There are {rows} rows but {len(items)} {field}.")
            lists.append(items or [None] * rows)
        return cls(matrix, *lists)

    @classmethod
    def from_file(cls, table: Table) -> Self:
        matrix = NamedMatrix(table.names, table.values, cast(Any, table.categories))
        return cls.of(matrix, table.labels and _as_texts(table.labels), table.ids, table.meta)

    @classmethod
    def join(cls, batches: Sequence[Self], limits: Limits) -> Self:
        if len(batches) == 1:
            return batches[0]
        matrices, *lists = zip(*batches, strict=True)
        names = matrices[0].names
        if all(matrix.names == names and not matrix.categories for matrix in matrices):
            joined = NamedMatrix(names, np.concatenate([matrix.values for matrix in matrices]))
        else:
            rows = [batch.features(place) for batch in batches for place in range(len(batch.ids))]
            joined = as_matrix(rows, limits)
        return cls(joined, *(list(chain.from_iterable(part)) for part in lists))

    @property
    def names(self) -> tuple[str, ...]:
        """Those of the numbers, and then those of the categories."""
        return cast(tuple[str, ...], (*self.matrix.names, *self.matrix.categories))

    def features(self, place: int) -> dict[str, Any]:
        """One row's values, without the missing ones."""
        levels = (cells[place] for cells in self.matrix.categories.values())
        values = zip(self.names, [*self.matrix.values[place].tolist(), *levels], strict=True)
        return {name: value for name, value in values if value is not None and value == value}

    def take(self, places: list[int]) -> Self:
        def taken(items: Sequence[Any]) -> list[Any]:
            return [items[place] for place in places]

        categories = {name: taken(cells) for name, cells in self.matrix.categories.items()}
        matrix = NamedMatrix(self.matrix.names, self.matrix.values[places], categories)
        return type(self)(matrix, *map(taken, self[1:]))

    def renamed(self, new: Mapping[Any, str]) -> Self:
        names = tuple(new.get(name, name) for name in self.matrix.names)
        categories = {new.get(name, name): cells for name, cells in self.matrix.categories.items()}
        return self._replace(matrix=NamedMatrix(names, self.matrix.values, categories))

    def with_ids(self) -> Self:
        """Give an id to each row that has none."""
        if None not in self.ids:
            return self
        prefix = secrets.token_hex(6)
        return self._replace(ids=[id or f"{prefix}-{row}" for row, id in enumerate(self.ids)])

    def checked(self, limits: Limits) -> Self:
        """Refuse a batch that is past a limit."""
        names = self.names
        check_shape(len(self.labels), len(names), limits)
        check_lengths("A feature's name", names, limits)
        for cells in self.matrix.categories.values():
            check_lengths("Row {}: the text", _as_texts(cells), limits)
        check_lengths("Row {}: the label", self.labels, limits)
        check_lengths("Row {}: the id", self.ids, limits)
        if self.meta.count(None) < len(self.meta):
            # A file's headings and its `source` are copied into every row.
            sizes = (check_meta(row, meta, limits) for row, meta in enumerate(self.meta))
            if any(total > limits.max_body_bytes for total in accumulate(sizes)):
                raise TooLarge(
                    f"The rows' meta, with its names in each, is over {limits.max_body_bytes:,} "
                    "bytes (NEARWISE_MAX_BODY_BYTES). Send the rows in parts."
                )
        return self

    def command(self, **extra: Any) -> Command:
        """The command that learns these rows, which must all have ids."""
        meta = self.meta if self.meta.count(None) < len(self.meta) else None
        fields: dict[str, Any] = {
            "names": self.matrix.names,
            "labels": self.labels,
            "ids": self.ids,
            "meta": meta,
        }
        if self.matrix.categories:
            fields["categories"] = self.matrix.categories
        return Command("learn", fields | extra, {"values": self.matrix.values})


def as_matrix(points: Sequence[Any], limits: Limits) -> NamedMatrix:
    """Put checked points in one matrix. A column that has any text goes among its categories."""
    if not any(has_text(p.values() if isinstance(p, dict) else p) for p in points):
        return gather(points, limits)
    rows = list(map(as_features, points))
    texts = dict.fromkeys(name for row in rows for name in row if isinstance(row[name], str))
    numbers = gather([{n: row[n] for n in row if n not in texts} for row in rows], limits)
    check_shape(len(rows), len(numbers.names) + len(texts), limits)
    categories: Any = {name: [row.get(name) for row in rows] for name in texts}
    return numbers._replace(categories=categories)


def _as_texts(cells: Sequence[Any]) -> list[str | None]:
    return [None if cell in (None, "") or cell != cell else as_text(cell) for cell in cells]


def admit(model: Model, rows: Observations, limits: Limits) -> tuple[Observations, list[str]]:
    """Give rows the model's types, check that there is room for them, and warn of new features."""
    learner = model.learner
    rows = rows._replace(matrix=rows.matrix.without(learner.dropped))
    if learner.target == "number":
        rows = rows._replace(labels=as_targets(rows.labels))
    elif not YES_OR_NO.isdisjoint(rows.labels):
        rows = rows._replace(labels=model.spelt(rows.labels))
    if learner.categorical or rows.matrix.categories:
        rows = rows._replace(matrix=_with_categories(learner, rows.matrix))
    elif learner.feature_set >= set(rows.names):
        return rows, []
    levels = {name: set(known) for name, known in learner.categories.items()}
    given = list(compress(rows.matrix.names, np.isfinite(rows.matrix.values).sum(axis=0)))
    before = column_count(learner.feature_set, levels)
    for name, cells in rows.matrix.categories.items():
        if values := set(cells) - {None}:
            given.append(name)
            levels[name] = levels.get(name, set()) | cast(set[str], values)
    new = [name for name in given if name not in learner.feature_set]
    if (columns := column_count([*learner.features, *new], levels)) > before:
        check_size(learner, columns, limits)
    if rows.matrix.categories:
        check_shape(len(rows.ids), columns, limits)
    if not (new and learner.features):
        return rows, []
    return rows, [f"New features: {quoted(*new)}. Earlier rows count as missing them."]


def column_count(features: Collection[Any], levels: Mapping[Any, Collection[str]]) -> int:
    """A category takes a column for each of its levels."""
    return len(features) + sum(min(len(each), MOST_LEVELS) - 1 for each in levels.values())


def _with_categories(learner: Learner, matrix: NamedMatrix) -> NamedMatrix:
    """Make text of the model's categories, so that 1 and "1" are one level. Refuse other text."""
    known = learner.categories
    declared = learner.categorical or ()

    def is_category(name: Any, is_text: bool) -> bool:
        if name in learner.feature_set:
            return name in known
        return is_text if declared == "auto" else name in declared

    categories = {name: _as_texts(cells) for name, cells in matrix.categories.items()}
    for name, cells in matrix.categories.items():
        texts = (row for row, cell in enumerate(cells) if isinstance(cell, str))
        if not is_category(name, is_text=True) and (row := next(texts, None)) is not None:
            raise InputError(f"Row {row}, feature {quoted(name)}: {NOT_A_CATEGORY}")
    kept = []
    for place, name in enumerate(matrix.names):
        if is_category(name, is_text=False):
            categories[name] = _as_texts(matrix.values[:, place].tolist())
        else:
            kept.append(place)
    return NamedMatrix(tuple(matrix.names[i] for i in kept), matrix.values[:, kept], categories)


def as_targets(labels: Sequence[str | None]) -> list[float | None]:
    """Labels as the numbers that they spell."""
    targets: list[float | None] = []
    for row, label in enumerate(labels):
        try:
            targets.append(None if label is None else float(label))
        except ValueError:
            targets.append(math.nan)
        if not abs(targets[-1] or 0) <= LARGEST:
            raise InputError(
                f"Row {row}: this model's target is a number within 1e150, not {quoted(label)}. "
                "Send null if it is not known yet."
            )
    return targets


def check_size(learner: Learner, features: int, limits: Limits) -> None:
    """Refuse a model that would outgrow its limit once its memory is full."""
    check_shape(0, features, limits)
    if (size := learner.max_nbytes(features)) > limits.max_resource_bytes:
        raise InputError(
            f"With {features:,} features and these settings, a full model takes {size:,} bytes, "
            f"and the limit is {limits.max_resource_bytes:,} (NEARWISE_MAX_RESOURCE_BYTES). "
            "Give it a smaller `memory`, `waiting` or `rank`."
        )


def check_meta(row: int, meta: Any, limits: Limits) -> int:
    """Refuse meta that is too deep or too large, and return its size."""
    level = [meta]
    for _ in range(limits.max_nesting + 1):
        nested = [item for item in level if isinstance(item, dict | list)]
        if not nested:
            break
        level = list(chain(*(item.values() if isinstance(item, dict) else item for item in nested)))
    else:
        raise InputError(
            f"Row {row}: meta is nested over {limits.max_nesting} deep (NEARWISE_MAX_NESTING). "
            "Flatten it."
        )
    try:
        size = len(orjson.dumps(meta))
    except orjson.JSONEncodeError as error:
        raise InputError(f"Row {row}: meta cannot be stored as JSON: {error}.") from None
    if size > limits.max_meta_bytes:
        raise InputError(
            f"Row {row}: meta takes {size:,} bytes, and the limit is {limits.max_meta_bytes:,} "
            "(NEARWISE_MAX_META_BYTES). Store a reference to it instead."
        )
    return size
