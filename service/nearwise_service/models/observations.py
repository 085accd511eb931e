"""Rows on their way into a model."""

import secrets
from collections.abc import Mapping, Sequence
from itertools import chain, compress
from typing import Any, NamedTuple, Self, cast

import numpy as np
import orjson

from nearwise._inputs.features import Columns, NamedMatrix
from nearwise._inputs.messages import quoted
from nearwise.errors import InputError
from nearwise.learners import Learner
from nearwise_service.models.resource import Model
from nearwise_service.runtime.limits import check_lengths, check_shape
from nearwise_service.runtime.resource import Command
from nearwise_service.settings import Limits


class Observations(NamedTuple):
    """A batch: each list has one item for each row of the matrix."""

    matrix: NamedMatrix
    labels: list[str | None]
    ids: list[str | None]
    meta: list[Any]

    @classmethod
    def of(cls, matrix: NamedMatrix) -> Self:
        """Rows with nothing but their values."""
        nothing: list[Any] = [None] * len(matrix.values)
        return cls(matrix, nothing, nothing, nothing)

    @classmethod
    def join(cls, batches: Sequence[Self], limits: Limits) -> Self:
        if len(batches) == 1:
            return batches[0]
        matrices, *lists = zip(*batches, strict=True)
        return cls(_stack(matrices, limits), *(list(chain.from_iterable(part)) for part in lists))

    @property
    def names(self) -> tuple[str, ...]:
        return cast(tuple[str, ...], self.matrix.names)

    def features(self, place: int) -> dict[str, Any]:
        """One row's values, without the missing ones."""
        values = zip(self.names, self.matrix.values[place].tolist(), strict=True)
        return {name: value for name, value in values if value is not None and value == value}

    def take(self, places: list[int]) -> Self:
        matrix = self.matrix._replace(values=self.matrix.values[places])
        return type(self)(matrix, *([items[place] for place in places] for items in self[1:]))

    def renamed(self, names: Mapping[str, str]) -> Self:
        renamed = tuple(names.get(name, name) for name in self.names)
        return self._replace(matrix=self.matrix._replace(names=renamed))

    def with_ids(self) -> Self:
        """Give an id to each row that has none."""
        if None not in self.ids:
            return self
        prefix = secrets.token_hex(6)
        return self._replace(ids=[id or f"{prefix}-{row}" for row, id in enumerate(self.ids)])

    def check(self, limits: Limits) -> None:
        """Refuse a batch that is past a limit."""
        check_shape(len(self.labels), len(self.matrix.names), limits)
        check_lengths("A feature's name", self.matrix.names, limits)
        check_lengths("Row {}: the label", self.labels, limits)
        check_lengths("Row {}: the id", self.ids, limits)
        if self.meta.count(None) < len(self.meta):
            for row, meta in enumerate(self.meta):
                check_meta(row, meta, limits)

    def command(self, **extra: Any) -> Command:
        """The command that learns these rows, which must all have ids."""
        meta = self.meta if self.meta.count(None) < len(self.meta) else None
        fields = {"names": self.matrix.names, "labels": self.labels, "ids": self.ids, "meta": meta}
        return Command("learn", fields | extra, {"values": self.matrix.values})


def admit(model: Model, rows: Observations, limits: Limits) -> tuple[Observations, list[str]]:
    """Check that there is room for the features that rows bring, and warn of them."""
    learner = model.learner
    if learner.feature_set >= set(rows.names):
        return rows, []
    given = compress(rows.names, (~np.isnan(rows.matrix.values)).any(axis=0).tolist())
    new = [name for name in given if name not in learner.feature_set]
    if new:
        check_size(learner, len(learner.features) + len(new), limits)
    if not (new and learner.features):
        return rows, []
    return rows, [f"New features: {quoted(*new)}. Earlier rows count as missing them."]


def _stack(matrices: Sequence[NamedMatrix], limits: Limits) -> NamedMatrix:
    names = matrices[0].names
    if all(matrix.names == names for matrix in matrices):
        return NamedMatrix(names, np.concatenate([matrix.values for matrix in matrices]))
    columns = Columns(dict.fromkeys(chain.from_iterable(matrix.names for matrix in matrices)))
    check_shape(sum(len(matrix.values) for matrix in matrices), len(columns.names), limits)
    return NamedMatrix(
        columns.names, np.concatenate([columns.matrix(matrix) for matrix in matrices])
    )


def check_size(learner: Learner, features: int, limits: Limits) -> None:
    """Refuse a model that would outgrow its limit once its memory is full."""
    check_shape(0, features, limits)
    if (size := learner.max_nbytes(features)) > limits.max_resource_bytes:
        raise InputError(
            f"With {features:,} features and these settings, a full model takes {size:,} bytes, "
            f"and the limit is {limits.max_resource_bytes:,} (NEARWISE_MAX_RESOURCE_BYTES). "
            "Lower its `memory` or `rank`."
        )


def check_meta(row: int, meta: Any, limits: Limits) -> None:
    """Refuse meta that is too deep or too large."""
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
