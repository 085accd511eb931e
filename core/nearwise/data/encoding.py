"""A learner's features as columns of numbers: one for a number, and one for a category's level."""

import hashlib
import warnings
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
    as_frame,
    as_level,
    as_matrix,
    as_number,
    as_row,
    holds_text,
    items,
)
from nearwise.data.messages import quoted
from nearwise.errors import InputError

MOST_LEVELS = 64  # The most columns of one category.
OTHER = "(other)"  # Its last column, after which levels get codes in place of columns.
MOST_REPEATS = 8.0  # A word's least count in a text is no more than this.

Categorical = str | Sequence[Hashable] | None


def vacant(feature: Hashable, column: int) -> Level:
    """Return the name of a forgotten level's column, which is missing in every row until reused."""
    return Level(feature, f"(vacant {column})")


def code_of(level: str) -> Array:
    """Return a late level's values in its category's columns: the bits of a hash, as 1/8 or -1/8.

    Two such codes are about as far from each other, and from an indicator, as two indicators are.
    """
    digest = hashlib.blake2b(level.encode(errors="surrogatepass"), digest_size=8).digest()
    return (np.unpackbits(np.frombuffer(digest, np.uint8)) - 0.5) / 4.0


def signs_of(code: Array) -> bytes:
    """Return a key for a late level's code, whether or not its category has the last column."""
    return (code[: MOST_LEVELS - 1] > 0.0).tobytes()


def are_tokens(mean: Array, gain: Array, indicators: Array) -> bool:
    """Tell from a metric's scales whether most features are words, or the like."""
    if mean.all() and gain.all():
        return False
    absent_is_zero = (mean == 0.0) & (gain == 1.0)
    always_there = (gain == 0.0) & (mean > 0.0) & (mean <= MOST_REPEATS)
    always_there &= (mean <= 1.0) | (mean % 1.0 == 0.0)
    return 2 * int(np.count_nonzero((absent_is_zero | always_there) & ~indicators)) > len(mean)


class Encoder(Columns):
    """Columns in which a category is one indicator for each `Level`: 1, 0, or NaN if missing.

    Args:
        names: The columns' names.
        width: That of the first array, whose last columns may have had no value yet.
        tokens: Whether the features are words or the like, so that a row may have only new ones.
    """

    _shares_vectors = True  # A row is often predicted and then learned, and learners only read it.

    def __init__(
        self, names: Iterable[Hashable] = (), width: int = 0, tokens: bool = False
    ) -> None:
        super().__init__(names)
        self.tokens = tokens
        self.owners = [name.feature if isinstance(name, Level) else name for name in self.names]
        self.features = dict.fromkeys(self.owners)
        self.indicators = np.array([isinstance(name, Level) for name in self.names], bool)
        self.levels: dict[Hashable, dict[str, int]] = {}
        self.columns_of: dict[Hashable, list[int]] = {}  # Each category's, vacant ones too.
        for column, name in enumerate(self.names):
            if isinstance(name, Level):
                self.columns_of.setdefault(name.feature, []).append(column)
                levels = self.levels.setdefault(name.feature, {})
                if name != vacant(name.feature, column):
                    levels[name.value] = column
        # JSON and Polars turn an array's column numbers into text.
        self._spellings = {_respelled(name): name for name in self.features}
        self._spellings |= {name: name for name in self.features}
        self.width = max(width, _array_width(self.features))  # 0 if the features have names.

    @classmethod
    def from_pairs(cls, pairs: Iterable[tuple[Hashable, str | None]], width: int) -> Self:
        """Undo `pairs`."""
        names = (name if level is None else Level(name, level) for name, level in pairs)
        return cls(names, width)

    def scaled_by(self, mean: Array, gain: Array) -> "Encoder":
        """Return these columns, knowing what a metric on the first of them says of `tokens`."""
        tokens = are_tokens(mean, gain, self.indicators[: len(mean)])
        return self if tokens == self.tokens else Encoder(self.names, self.width, tokens)

    def for_first(self, names: Collection[Hashable]) -> "Encoder":
        """Return these columns, held to the width of a table if it is an array and the first."""
        width = 0 if self.names or self.width else _array_width(names)
        return Encoder((), width) if width else self

    def _check_names(self, names: Collection[Hashable], array: bool) -> None:
        """Refuse an array of another width, and a table in which a column seems to be renamed."""
        if array and self.width:
            if len(names) != self.width:
                raise InputError(
                    f"These rows have {len(names):,} columns, and those learned had "
                    f"{self.width:,}. An array's columns are known only by their places, so give "
                    "every one, with NaN for a missing value."
                )
            return
        given = dict.fromkeys(self._respell(names))
        unknown = [name for name in given if name not in self.features]
        lacking = [name for name in self.features if name not in given] if unknown else []
        if lacking and not self.tokens:
            self._require_known(given)
            raise InputError(
                f"The table lacks {quoted(*lacking)}, and has {quoted(*unknown)}, which has not "
                "been learned. If a column is misnamed, rename it. If one is missing, add it with "
                "no values."
            )

    def _check_table(self, X: Any, table: NamedMatrix) -> None:
        """A named matrix stands for dicts, and a sparse frame for counts. Both may vary."""
        if len(table.values) and not (isinstance(X, NamedMatrix) or hasattr(X, "sparse")):
            names = [*table.names, *table.categories, *table.skipped]
            self._check_names(names, array=as_frame(X) is None)

    def _warn_of_respelling(self, given: Collection[Hashable]) -> None:
        """A dict may gain and lose keys, but hardly `Amount` in the place of `amount`."""
        unknown = {_folded(name): name for name in given if name not in self.features}
        for name in self.features if unknown and not self.tokens else ():
            if name not in given and _folded(name) in unknown:
                warnings.warn(
                    f"The row lacks {quoted(name)}, and has {quoted(unknown[_folded(name)])}, "
                    "which counts as another feature. Use the same name.",
                    stacklevel=4,
                )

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
            self._require_known(names)
            self._warn_of_respelling(dict.fromkeys(names))
            for name, value in zip(names, given.values(), strict=True):
                if name in self.levels:
                    self._mark(vector, name, as_level(name, value))
                elif name in self.features:
                    vector[self.index[name]] = as_number(name, value)
        return vector

    def select(self, X: Any) -> Array:
        """Check a table of queries, and return their vectors."""
        table = as_matrix(X, self._spellings, self._is_known_category if self.levels else None)
        if table.names == self.names and len(table.names) >= self.width:
            return table.values
        self._check_table(X, table)
        if len(table.values):
            self._require_known(self._respell([*table.names, *table.categories, *table.skipped]))
        table = self._respelled(table)
        for name, values in table.categories.items():
            if name in self.features and name not in self.levels:
                _refuse_text(name, values)
        return self.matrix(table)

    def matrix(self, table: NamedMatrix) -> Array:
        """Return a named matrix's rows in these columns, with the levels of its categories."""
        vectors = super().matrix(table)
        if table.categories and vectors is table.values:
            vectors = vectors.copy()
        for name, values in table.categories.items():
            if name in self.levels:
                for vector, value in zip(vectors, values, strict=True):
                    self._mark(vector, name, value)
        return vectors

    def _is_known_category(self, name: Hashable, _: Any) -> bool:
        return self._spellings.get(name) in self.levels

    def _mark(self, vector: Array, name: Hashable, value: str | None) -> None:
        if value is None:
            return
        levels, columns = self.levels[name], self.columns_of[name]
        vector[list(levels.values())] = 0.0
        if value in levels:
            vector[levels[value]] = 1.0
        elif OTHER in levels and len(columns) >= MOST_LEVELS - 1:
            vector[columns[:MOST_LEVELS]] = code_of(value)[: len(columns)]

    def _require_known(self, names: Collection[Hashable]) -> None:
        if names and self.features and not self.tokens and self.features.keys().isdisjoint(names):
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
        if len(rows) == 1:
            self._warn_of_respelling(dict(items(rows[0])))
        if len(rows) == 1 and not categorical:
            return self._respelled(as_row(rows[0]))
        return self.encode(
            NamedMatrix.from_dicts(rows, self.category_test(categorical)), categorical
        )

    def encode(self, X: Any, categorical: Categorical) -> NamedMatrix:
        """Check a table, and return it with indicators in place of its categories.

        Its `categories` hold only the levels that came too late for a column of their own.
        """
        is_category = self.category_test(categorical)
        table = as_matrix(X, None, is_category)
        self._check_table(X, table)
        table = self._respelled(table)
        if not table.categories:
            return table
        names = list(table.names)
        parts = [table.values]
        late = {}
        for name, values in table.categories.items():
            if is_category is None or not is_category(name, values):
                _refuse_text(name, values)
                continue
            levels, indicators = self._indicators(name, values)
            names += (Level(name, level) for level in levels)
            parts.append(indicators)
            if set(values) - levels.keys() - {None}:
                late[name] = [None if value in levels else value for value in values]
        return NamedMatrix(tuple(names), np.hstack(parts), late)

    def category_test(self, categorical: Categorical) -> IsCategory | None:
        """Return the function that tells which columns are categories, if any can be."""

        def is_category(name: Hashable, values: Iterable[Any]) -> bool:
            if name in self._spellings:
                return self._is_known_category(name, values)
            return holds_text(name, values) if categorical == "auto" else name in declared

        declared = categorical or ()
        return is_category if categorical else None

    def _indicators(
        self, name: Hashable, values: Sequence[str | None]
    ) -> tuple[dict[str, int], Array]:
        """Return a category's levels and columns. A new level is missing until its first row."""
        codes = {level: code for code, level in enumerate(self.levels.get(name, ()))}
        indicators = np.full((len(values), MOST_LEVELS), np.nan)
        full = OTHER in codes and len(self.columns_of[name]) >= MOST_LEVELS - 1
        for row, value in enumerate(values):
            if value is not None:
                full = full or len(codes) >= MOST_LEVELS - 1
                level = OTHER if full and value not in codes else value
                code = codes.setdefault(level, len(codes))
                indicators[row, : len(codes)] = 0.0
                indicators[row, code] = 1.0
        return codes, indicators[:, : len(codes)]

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


def _array_width(names: Collection[Hashable]) -> int:
    """Return the width of an array with these columns, or 0 if they are no array's."""
    places = [_respelled(name) if isinstance(name, str) else name for name in names]
    numbers = [place for place in places if type(place) is int and place >= 0]
    return max(numbers) + 1 if numbers and len(numbers) == len(places) else 0


def _folded(name: Hashable) -> Hashable:
    return "".join(filter(str.isalnum, name.casefold())) if isinstance(name, str) else name


def _refuse_text(name: Hashable, values: Iterable[str | None]) -> None:
    for value in values:
        as_number(name, value)
