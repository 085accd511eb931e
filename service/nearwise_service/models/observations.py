"""Rows on their way into a model."""

import secrets
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import orjson

from nearwise._inputs.features import Columns, NamedMatrix
from nearwise.errors import InputError
from nearwise.learners import Learner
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
    def join(cls, batches: Sequence[Self], limits: Limits) -> Self:
        if len(batches) == 1:
            return batches[0]
        matrices, *lists = zip(*batches, strict=True)
        return cls(_stack(matrices, limits), *(list(chain.from_iterable(part)) for part in lists))

    def check(self, limits: Limits) -> None:
        """Refuse a batch that is past a limit."""
        check_shape(len(self.labels), len(self.matrix.names), limits)
        check_lengths("A feature's name", self.matrix.names, limits)
        check_lengths("Row {}: the label", self.labels, limits)
        check_lengths("Row {}: the id", self.ids, limits)
        if self.meta.count(None) < len(self.meta):
            for row, meta in enumerate(self.meta):
                check_meta(row, meta, limits)

    def command(self) -> Command:
        """The command that learns these rows. It gives an id to each that has none."""
        ids = self.ids
        if None in ids:
            prefix = secrets.token_hex(6)
            ids = [f"{prefix}-{row}" if id is None else id for row, id in enumerate(ids)]
        meta = self.meta if self.meta.count(None) < len(self.meta) else None
        fields = {"names": self.matrix.names, "labels": self.labels, "ids": ids, "meta": meta}
        return Command("learn", fields, {"values": self.matrix.values})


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
