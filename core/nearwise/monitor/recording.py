"""Raw rows of a baseline or an episode, kept so that they can be read under any baseline."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearwise._inputs.features import Block, Columns, as_block
from nearwise._inputs.keys import as_key, sort_key
from nearwise.errors import InputError
from nearwise.monitor.gaussian import Floats
from nearwise.monitor.pace import gaps, increasing_seconds
from nearwise.monitor.settings import Tag


@dataclass(frozen=True, eq=False)
class Recording:
    """Rows in time order. `breaks` are the rows that start a new stretch."""

    tags: tuple[Tag, ...]
    values: Floats
    breaks: tuple[int, ...]

    @classmethod
    def of(cls, X: Any, times: Any = None, period: float | None = None) -> "Recording":
        """Copy one table of rows, or a list of tables, and cut them at the gaps in `times`."""
        several = type(X) in (list, tuple) and all(map(_is_table, X))
        blocks = [to_block(part) for part in (X if several else [X])]
        all_times = [None] * len(blocks) if times is None else times if several else [times]
        if not isinstance(all_times, Collection) or len(all_times) != len(blocks):
            raise InputError("With a list of stretches, give a list of as many sequences of times.")
        breaks, count = set[int](), 0
        for block, its_times in zip(blocks, all_times, strict=True):
            breaks.add(count)
            if its_times is not None:
                seconds = increasing_seconds(its_times, len(block.values))
                breaks.update(count + row for row in gaps(seconds, period))
            count += len(block.values)
        names = {as_key(name, "A tag's name") for block in blocks for name in block.names}
        tags = tuple(sorted(names, key=sort_key))
        parts = [Columns(tags).matrix(block) for block in blocks]
        values = np.concatenate(parts) if parts else np.empty((0, 0))
        return cls(tags, values, tuple(sorted(breaks - {0, count})))

    def stretches(self, tags: Sequence[Tag]) -> list[Floats]:
        return np.split(Columns(tags).matrix(Block(self.tags, self.values)), self.breaks)


def to_block(X: Any) -> Block:
    if type(X) in (list, tuple) and all(isinstance(row, Mapping) for row in X):
        return Block.from_dicts(X)
    return as_block(X)


def _is_table(item: Any) -> bool:
    """Whether an item of a list is a whole stretch, and not one row."""
    if type(item) in (list, tuple):
        return all(isinstance(row, Mapping | list | tuple | np.ndarray) for row in item)
    return isinstance(item, Block) or len(getattr(item, "shape", ())) == 2
