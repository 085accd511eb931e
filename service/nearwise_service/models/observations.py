"""Rows on their way into a model."""

import secrets
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import orjson

from nearwise._inputs.features import Block, Columns
from nearwise.errors import InputError
from nearwise.learners.base import Learner
from nearwise_service.errors import TooLarge
from nearwise_service.runtime.resource import Command
from nearwise_service.settings import Limits

Point = dict[str, float | None] | list[float | None]


class Observations(NamedTuple):
    """A batch: each list has one item for each row of the block."""

    block: Block
    labels: list[str | None]
    ids: list[str | None]
    meta: list[Any]

    @classmethod
    def join(cls, batches: Sequence[Self], limits: Limits) -> Self:
        if len(batches) == 1:
            return batches[0]
        blocks, *lists = zip(*batches, strict=True)
        return cls(_stack(blocks, limits), *(list(chain.from_iterable(part)) for part in lists))

    def check(self, limits: Limits) -> None:
        """Refuse a batch that is past a limit."""
        check_shape(len(self.labels), len(self.block.names), limits)
        check_lengths("A feature's name", self.block.names, limits)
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
        fields = {"names": self.block.names, "labels": self.labels, "ids": ids, "meta": meta}
        return Command("learn", fields, {"values": self.block.values})


def as_text(key: object) -> str:
    """A label, an id or a name as the service keeps it: 1, 1.0 and "1" are the same."""
    return str(int(key) if isinstance(key, float) and key.is_integer() else key)


def as_features(point: Point) -> dict[str, float | None]:
    """An array is short for features named "0", "1" and so on."""
    if isinstance(point, dict):
        return point
    return dict(zip(_names(point), point, strict=True))


def _names(point: Point) -> tuple[str, ...]:
    return tuple(point) if isinstance(point, dict) else _numbered(len(point))


@lru_cache(maxsize=4)
def _numbered(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def gather(points: Sequence[Point], limits: Limits) -> Block:
    """Put checked points, whose features may differ, in one block."""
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
    return Block(names, values)


def _stack(blocks: Sequence[Block], limits: Limits) -> Block:
    names = blocks[0].names
    if all(block.names == names for block in blocks):
        return Block(names, np.concatenate([block.values for block in blocks]))
    columns = Columns(dict.fromkeys(chain.from_iterable(block.names for block in blocks)))
    check_shape(sum(len(block.values) for block in blocks), len(columns.names), limits)
    return Block(columns.names, np.concatenate([columns.matrix(block) for block in blocks]))


def check_shape(rows: int, features: int, limits: Limits) -> None:
    if rows > limits.max_rows:
        raise TooLarge(
            f"The request has {rows:,} rows, and the limit is {limits.max_rows:,} "
            "(NEARWISE_MAX_ROWS). Send it in parts."
        )
    if features > limits.max_features:
        raise InputError(
            f"That makes {features:,} features, and the limit is {limits.max_features:,} "
            "(NEARWISE_MAX_FEATURES). Check that names do not change from row to row."
        )
    if rows * features > limits.max_values:
        raise TooLarge(
            f"{rows:,} rows of {features:,} features are over {limits.max_values:,} values "
            "(half of NEARWISE_MAX_BODY_BYTES). Send the request in parts."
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


def check_lengths(what: str, texts: Sequence[Any], limits: Limits) -> None:
    """Refuse a long name, label or id. `{}` in `what` stands for its place."""
    if max(map(len, filter(None, texts)), default=0) > (limit := limits.max_name_length):
        place = next(place for place, text in enumerate(texts) if len(text or "") > limit)
        raise InputError(
            f"{what.format(place)} {texts[place][:40]!r}... is over {limit} characters "
            "(NEARWISE_MAX_NAME_LENGTH). Shorten it."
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
