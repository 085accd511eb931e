"""Filters on the meta of stored rows: their syntax, and the index that makes them quick.

A filter maps fields of the meta to conditions. The index keeps a field's distinct values in order,
and each row's rank among them. So a condition on any kind of value is a comparison of integers.
"""

import copy
import json
import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from nearwise._kernels.simd import Array
from nearwise.errors import InputError

Where = Mapping[str, Any]
SortKey = tuple[Any, ...]  # A value's kind, and then the value, so that any two can be compared.

NULL, BOOLEAN, NUMBER, TEXT, NESTED = range(5)
KINDS = {type(None): NULL, bool: BOOLEAN, int: NUMBER, float: NUMBER, str: TEXT}
KIND_NAMES = {BOOLEAN: "true or false", NUMBER: "numbers", TEXT: "text", NESTED: "lists or objects"}
OPERATORS = ("in", "not", "lt", "lte", "gt", "gte")
MOST_FIELDS = 16  # In a filter, and in the index, where each one slows writes a little.
BYTES_A_VALUE = 128


def parse(where: Any) -> Where:
    """Check a filter without any rows, and return it."""
    MetaIndex().matches(where, [])
    return dict(where)


class MetaIndex:
    """The fields that filters have lately named. The first filter on a field reads every row."""

    def __init__(self) -> None:
        self._fields: dict[str, _Field] = {}

    def __copy__(self) -> Self:
        twin = type(self)()
        twin._fields = {name: copy.copy(field) for name, field in self._fields.items()}
        return twin

    @property
    def nbytes(self) -> int:
        """Estimate the bytes held."""
        return sum(f.ranks.nbytes + BYTES_A_VALUE * len(f.values) for f in self._fields.values())

    def matches(self, where: Any, meta: Sequence[str | None]) -> Array:
        """Return which slots pass a filter, given each slot's meta as JSON."""
        if not isinstance(where, Mapping) or not all(isinstance(name, str) for name in where):
            raise InputError(
                "`where` must map names in the meta to conditions, such as "
                f'{{"site": "north", "price": {{"lt": 10}}}}, not {where!r:.60}.'
            )
        if len(where) > MOST_FIELDS:
            raise InputError(f"`where` names {len(where)} fields, and may name {MOST_FIELDS}.")
        fields = self._fields
        if new := [name for name in where if name not in fields]:
            objects = [_load(text) for text in meta]
            fields = fields | {name: _Field(item.get(name) for item in objects) for name in new}
            # Queries may run side by side, so the dictionary is replaced and never changed.
            kept = sorted(fields, key=where.__contains__)[-MOST_FIELDS:]
            self._fields = {name: fields[name] for name in kept}
        passed = np.ones(len(meta), bool)
        for name, condition in where.items():
            try:
                passed &= fields[name].matches(condition)[: len(meta)]
            except InputError as error:
                raise InputError(f"In `where`, for {name!r:.60}: {error}") from None
        return passed

    def warnings(self, where: Where, meta: Sequence[str | None]) -> list[str]:
        """Return a message for each field that no row has, or none with a value of that kind."""
        self.matches(where, meta)
        messages = []
        for name, condition in where.items() if meta else ():
            field = self._fields.get(name) or _Field(_load(text).get(name) for text in meta)
            held, asked = field.kinds(len(meta)), _kinds(condition) - {NULL}
            if not held:
                messages.append(f"No stored row has {name!r:.60} in its meta. Is it spelt so?")
            elif asked and not asked & held:
                messages.append(
                    f"The filter compares {name!r:.60} with {KIND_NAMES[min(asked)]}, but the "
                    f"stored rows have {KIND_NAMES[min(held)]} there."
                )
        return messages

    def __len__(self) -> int:
        """Return how many fields are indexed."""
        return len(self._fields)

    def record(self, slot: int, text: str | None) -> None:
        """Note a slot's new meta."""
        if self._fields:
            item = _load(text)
            for name, field in self._fields.items():
                field.record(slot, _sort_key(item.get(name)))


class _Field:
    """One field's distinct `values` in order, and by slot the `ranks` that point into them."""

    def __init__(self, values: Iterable[Any]) -> None:
        keys = list(map(_sort_key, values))
        self.values = sorted({_sort_key(None), *keys})
        rank_of = {key: rank for rank, key in enumerate(self.values)}
        self.ranks = np.array([rank_of[key] for key in keys], np.int32)

    def __copy__(self) -> Self:
        twin = type(self)([])
        twin.values, twin.ranks = self.values.copy(), self.ranks.copy()
        return twin

    def record(self, slot: int, key: SortKey) -> None:
        if slot >= len(self.ranks):
            self.ranks = np.pad(self.ranks, (0, 1 + slot // 8))
        rank, end = self._span(key)
        if rank == end:
            if rank < len(self.values):
                self.ranks += self.ranks >= rank
            self.values.insert(rank, key)
        self.ranks[slot] = rank
        if len(self.values) > 2 * len(self.ranks):  # Forget the values of rows that have left.
            used, self.ranks[:] = np.unique(self.ranks, return_inverse=True)
            self.values = [self.values[rank] for rank in used]

    def matches(self, condition: Any) -> Array:
        if not isinstance(condition, Mapping):
            return self._between(*self._span(_operand(condition)))
        if not condition:
            raise InputError(f"the condition is empty. Give a value, or {', '.join(OPERATORS)}.")
        passed = np.ones(len(self.ranks), bool)
        for operator, operand in condition.items():
            passed &= self._apply(operator, operand)
        return passed

    def kinds(self, rows: int) -> set[int]:
        """Return the kinds of value, other than null, that the first `rows` slots hold."""
        spans = {k: [bisect_left(self.values, (each,)) for each in (k, k + 1)] for k in KIND_NAMES}
        return {k for k, (a, b) in spans.items() if a < b and self._between(a, b)[:rows].any()}

    def _apply(self, operator: str, operand: Any) -> Array:
        if operator not in OPERATORS:
            raise InputError(f"{operator!r:.60} is not one of {', '.join(OPERATORS)}.")
        if operator == "not":
            if isinstance(operand, Mapping) and "not" in operand:
                raise InputError("a `not` cannot hold another. Leave both out.")
            return ~self.matches(operand)
        if operator == "in":
            if isinstance(operand, str | bytes | Mapping) or not isinstance(operand, Iterable):
                raise InputError(f"`in` takes a list of values, not {operand!r:.60}.")
            listed = np.zeros(len(self.values), bool)
            for value in operand:
                listed[slice(*self._span(_operand(value)))] = True
            return listed.take(self.ranks)
        kind, _ = key = _operand(operand)
        if kind not in (NUMBER, TEXT):
            raise InputError(f"`{operator}` takes a number or text, not {operand!r:.60}.")
        start, end = self._span(key)
        if operator in ("lt", "lte"):
            first = bisect_left(self.values, (kind,))
            return self._between(first, start if operator == "lt" else end)
        last = bisect_left(self.values, (kind + 1,))
        return self._between(end if operator == "gt" else start, last)

    def _span(self, key: SortKey) -> tuple[int, int]:
        """Return the ranks that equal a value, as a range. It is empty if no row has the value."""
        start = bisect_left(self.values, key)
        return start, start + (self.values[start : start + 1] == [key])

    def _between(self, start: int, end: int) -> Array:
        return (self.ranks >= start) & (self.ranks < end)


def _load(text: str | None) -> dict[str, Any]:
    """Return a row's meta. One that is not an object has no fields."""
    return json.loads(text) if text and text.lstrip().startswith("{") else {}


def _kinds(condition: Any) -> set[int]:
    """Return the kinds of the values in a condition that has been checked."""
    if isinstance(condition, str) or not isinstance(condition, Iterable):
        return {_operand(condition)[0]}
    parts = condition.values() if isinstance(condition, Mapping) else condition
    return set().union(*map(_kinds, parts))


def _sort_key(value: Any) -> SortKey:
    kind = KINDS.get(type(value), NESTED)
    return kind, 0 if kind in (NULL, NESTED) else value


def _operand(value: Any) -> SortKey:
    """Check a value in a filter."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if type(value) not in KINDS or (isinstance(value, float) and not math.isfinite(value)):
        raise InputError(
            f"{value!r:.60} is not text, a finite number, true, false or null. "
            'For any of several values, use {"in": [...]}.'
        )
    return _sort_key(value)
