"""A learner's features as columns of numbers: one for a number, and one for a category's level."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from nearwise._kernels.simd import Array
from nearwise.data.features import (
    Columns,
    Features,
    IsCategory,
    Level,
    NamedMatrix,
    as_level,
    as_matrix,
    as_number,
    as_row,
    holds_text,
    items,
)
from nearwise.data.messages import quoted
from nearwise.errors import InputError

MOST_LEVELS = 64
OTHER = "(other)"  # The last level of a category, which all later ones share.

Categorical = str | Sequence[Hashable] | None


def vacant(feature: Hashable, column: int) -> Level:
    """Return the name of a forgotten level's column, which is missing in every row until reused."""
    return Level(feature, f"(vacant {column})")


class Encoder(Columns):
    """Columns in which a category is one indicator for each `Level`: 1, 0, or NaN if missing."""

    _shares_vectors = True  # A row is often predicted and then learned, and learners only read it.

    def __init__(self, names: Iterable[Hashable] = ()) -> None:
        super().__init__(names)
        self.owners = [name.feature if isinstance(name, Level) else name for name in self.names]
        self.features = dict.fromkeys(self.owners)
        self.indicators = np.array([isinstance(name, Level) for name in self.names], bool)
        self.levels: dict[Hashable, dict[str, int]] = {}
        for column, name in enumerate(self.names):
            if isinstance(name, Level):
                levels = self.levels.setdefault(name.feature, {})
                if name != vacant(name.feature, column):
                    levels[name.value] = column
        # JSON and Polars turn an array's column numbers into text.
        self._spellings = {_respelled(name): name for name in self.features}
        self._spellings |= {name: name for name in self.features}

    @classmethod
    def from_pairs(cls, pairs: Iterable[tuple[Hashable, str | None]]) -> Self:
        """Undo `pairs`."""
        return cls(name if level is None else Level(name, level) for name, level in pairs)

    def pairs(self) -> list[tuple[Hashable, str | None]]:
        """Return each column's feature, and its level if it has one."""
        return [(n.feature, n.value) if isinstance(n, Level) else (n, None) for n in self.names]

    def decode(self, vector: Array) -> dict[Hashable, Any]:
        """Return a vector's features as they were given, without the missing ones."""
        features = {}
        for name, value in zip(self.names, vector.tolist(), strict=True):
            if not isinstance(name, Level):
                if value == value:
                    features[name] = value
            elif value == 1.0:
                features[name.feature] = name.value
        return features

    # Queries, which leave out what has no column.

    def vector(self, x: Features) -> Array:
        """Check a query, and return its vector."""
        vector = self._packed(x)
        if vector is None:
            vector, given = np.full(len(self.names), np.nan), dict(items(x))
            names = self._respell(given)
            if self.features.keys().isdisjoint(names) and not self._is_one_hot(given):
                self._require_known(names)
            for name, value in zip(names, given.values(), strict=True):
                if name in self.levels:
                    self._mark(vector, self.levels[name], as_level(name, value))
                elif name in self.features:
                    vector[self.index[name]] = as_number(name, value)
        return vector

    def select(self, X: Any) -> Array:
        """Check a table of queries, and return their vectors."""
        table = as_matrix(X, self._spellings, self._is_known_category if self.levels else None)
        if table.names == self.names:
            return table.values
        if len(table.values):
            self._require_known(self._respell([*table.names, *table.categories, *table.skipped]))
        table = self._respelled(table)
        vectors = self.matrix(table)
        for name, values in table.categories.items():
            if name in self.levels:
                for vector, value in zip(vectors, values, strict=True):
                    self._mark(vector, self.levels[name], value)
            elif name in self.features:
                _refuse_text(name, values)
        return vectors

    def _is_one_hot(self, x: Features) -> bool:
        """Tell whether a row is like River's {"grade_d": 1}, a new level beside "grade_a"."""
        stems = set(map(_stem, self.features)) - {None}
        return all(_stem(name) in stems and _is_one(value) for name, value in x.items())

    def _is_known_category(self, name: Hashable, _: Any) -> bool:
        return self._spellings.get(name) in self.levels

    def _mark(self, vector: Array, columns: dict[str, int], value: str | None) -> None:
        if value is not None:
            vector[list(columns.values())] = 0.0
            if (column := columns.get(value, columns.get(OTHER))) is not None:
                vector[column] = 1.0

    def _require_known(self, names: Collection[Hashable]) -> None:
        if names and self.features and self.features.keys().isdisjoint(names):
            raise InputError(
                f"None of the features {quoted(*names)} has been learned; those are "
                f"{quoted(*self.features)}. Use the same names. An array's are 0, 1, ..."
            )

    # Rows to learn, which may bring new features and levels.

    def complete(self, x: Features) -> Array | None:
        """Return the vector of a row that has every feature, and no new feature or level."""
        if not self.levels:
            return self._packed(x) if type(x) is dict and len(x) == len(self.names) else None
        known = type(x) is dict and x.keys() == self.features.keys()
        if known and all(as_level(n, x[n]) in levels for n, levels in self.levels.items()):
            return self.vector(x)
        return None

    def encode_rows(self, rows: Sequence[Features], categorical: Categorical) -> NamedMatrix:
        """Do `encode` for rows that are dicts."""
        if len(rows) == 1 and not categorical:
            return self._respelled(as_row(rows[0]))
        return self.encode(
            NamedMatrix.from_dicts(rows, self.category_test(categorical)), categorical
        )

    def encode(self, X: Any, categorical: Categorical) -> NamedMatrix:
        """Check a table, and return it with indicators in place of its categories."""
        is_category = self.category_test(categorical)
        table = self._respelled(as_matrix(X, None, is_category))
        if not table.categories:
            return table
        names, parts = list(table.names), [table.values]
        for name, values in table.categories.items():
            if is_category is None or not is_category(name, values):
                _refuse_text(name, values)
                continue
            levels, indicators = self._indicators(name, values)
            names += (Level(name, level) for level in levels)
            parts.append(indicators)
        return NamedMatrix(tuple(names), np.hstack(parts))

    def category_test(self, categorical: Categorical) -> IsCategory | None:
        """Return the function that tells which columns are categories, if any can be."""

        def is_category(name: Hashable, values: Iterable[Any]) -> bool:
            if name in self._spellings:
                return self._is_known_category(name, values)
            return holds_text(name, values) if categorical == "auto" else name in declared

        declared = categorical or ()
        return is_category if categorical else None

    def _indicators(self, name: Hashable, values: Sequence[str | None]) -> tuple[list[str], Array]:
        """Return a category's levels and columns. A new level is missing until its first row."""
        codes = {level: code for code, level in enumerate(self.levels.get(name, ()))}
        indicators = np.full((len(values), MOST_LEVELS), np.nan)
        for row, value in enumerate(values):
            if value is not None:
                level = value if value in codes or len(codes) < MOST_LEVELS - 1 else OTHER
                code = codes.setdefault(level, len(codes))
                indicators[row, : len(codes)] = 0.0
                indicators[row, code] = 1.0
        return list(codes), indicators[:, : len(codes)]

    def _respell(self, names: Collection[Hashable]) -> list[Hashable]:
        """Read 0 as "0", or "0" as 0, if none of the names is known as it stands."""
        if self.features.keys().isdisjoint(names):
            return [self._spellings.get(name, name) for name in names]
        return list(names)

    def _respelled(self, table: NamedMatrix) -> NamedMatrix:
        if table.names == self.names and not table.categories:
            return table
        names, count = self._respell([*table.names, *table.categories]), len(table.names)
        categories = dict(zip(names[count:], table.categories.values(), strict=True))
        return NamedMatrix(tuple(names[:count]), table.values, categories)


def _respelled(name: Hashable) -> Hashable:
    if isinstance(name, str) and name.isdecimal() and len(name) < 10:
        return int(name)
    return str(name) if isinstance(name, int) else name


def _stem(name: Hashable) -> str | None:
    return name.partition("_")[0] if isinstance(name, str) and "_" in name else None


def _is_one(value: Any) -> bool:
    return isinstance(value, int | float) and value == 1


def _refuse_text(name: Hashable, values: Iterable[str | None]) -> None:
    for value in values:
        as_number(name, value)
