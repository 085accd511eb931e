"""From users' rows, frames and arrays to checked float64 columns. NaN is a missing value."""

import array
import math
import operator
import struct
from collections.abc import Callable, Collection, Container, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from nearwise._kernels.jit import kernel
from nearwise._kernels.simd import Array
from nearwise.data.bounds import LARGEST
from nearwise.data.keys import as_key, as_text, is_missing, sort_key
from nearwise.errors import InputError

Features = Mapping[Any, Any]


IsCategory = Callable[[Hashable, Iterable[Any]], bool]  # Given a column's name and values.


class Level(NamedTuple):
    """The name of the column that indicates one value of a category."""

    feature: Hashable
    value: str


class NamedMatrix(NamedTuple):
    """Rows as a matrix with named columns. It is accepted wherever a data frame is."""

    names: tuple[Hashable, ...]
    values: Array
    categories: Mapping[Any, Sequence[str | None]] = {}  # Further columns, of text.
    skipped: tuple[Hashable, ...] = ()  # Those that `as_matrix` did not need.

    def part(self, rows: slice) -> "NamedMatrix":
        """Return some of the rows."""
        categories = {name: texts[rows] for name, texts in self.categories.items()}
        return NamedMatrix(self.names, self.values[rows], categories)

    def without(self, features: Collection[str]) -> "NamedMatrix":
        """Return all columns but those of the features with these names, as text."""
        if not features:
            return self
        owners = (name.feature if isinstance(name, Level) else name for name in self.names)
        kept = [place for place, owner in enumerate(owners) if as_text(owner) not in features]
        categories = {
            name: texts for name, texts in self.categories.items() if as_text(name) not in features
        }
        names = tuple(self.names[place] for place in kept)
        return NamedMatrix(names, self.values.take(kept, axis=1), categories)

    @classmethod
    def from_dicts(
        cls, rows: Iterable[Features], is_category: IsCategory | None = None
    ) -> "NamedMatrix":
        """Gather rows whose features may differ and come in any order."""
        rows = list(rows)
        names = sorted({name for row in rows for name, _ in items(row)}, key=sort_key)
        categories = {
            name: _as_levels(name, [row.get(name) for row in rows])
            for name in names
            if is_category and is_category(name, (row.get(name) for row in rows))
        }
        columns = Columns(name for name in names if name not in categories)
        values = np.empty((len(rows), len(columns.names)))
        for i, row in enumerate(rows):
            try:
                values[i] = columns.vector(row)
            except InputError as error:
                raise InputError(f"Row {i}: {error}") from None
        return cls(columns.names, values, categories)


class Columns:
    """The place of each feature's name in a vector."""

    _shares_vectors = False  # Whether a row that comes twice running may get the same array.

    def __init__(self, names: Iterable[Hashable] = ()) -> None:
        self.names = tuple(names)
        self.index = {name: i for i, name in enumerate(self.names)}
        self._getter = operator.itemgetter(*self.names) if len(self.names) > 1 else None
        self._pack = struct.Struct(f"{len(self.names)}d").pack
        self._last: tuple[bytes, Array | None] = b"", None
        self._last_order: tuple[tuple[Hashable, ...], Array | None] = (), None

    def __getstate__(self) -> dict[str, Any]:
        return {"names": self.names}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        type(self).__init__(self, attributes["names"])

    def _packed(self, x: Features) -> Array | None:
        if self._getter is None or type(x) is not dict:
            return None
        try:
            packed = self._pack(*self._getter(x))
        except (KeyError, TypeError, ValueError, OverflowError, struct.error):
            return None
        last, vector = self._last
        if packed != last:
            vector = np.frombuffer(bytearray(packed))
            if _first_too_large(vector) >= 0:
                return None
            if self._shares_vectors:
                self._last = packed, vector
        return vector

    def vector(self, x: Features) -> Array:
        """Return a row's vector, leaving out features that have no column."""
        vector = self._packed(x)
        if vector is None:
            vector = np.full(len(self.names), np.nan)
            for name, value in items(x):
                if name in self.index:
                    vector[self.index[name]] = as_number(name, value)
        return vector

    def matrix(self, table: NamedMatrix) -> Array:
        """Return a named matrix's rows in these columns, leaving out features that have none."""
        if table.names == self.names:
            return table.values
        if (order := self._order(table.names)) is not None:
            return table.values.take(order, axis=1)
        known = [i for i, name in enumerate(table.names) if name in self.index]
        matrix = np.full((len(table.values), len(self.names)), np.nan)
        matrix[:, [self.index[table.names[i]] for i in known]] = table.values[:, known]
        return matrix

    def _order(self, names: tuple[Hashable, ...]) -> Array | None:
        """Return where the columns are among these names, if they are the same but for order."""
        last, order = self._last_order
        if names != last:
            same = len(names) == len(self.names) and self.index.keys() == set(names)
            order = np.argsort([self.index[name] for name in names]) if same else None
            self._last_order = names, order
        return order

    def select(self, X: Any) -> Array:
        """Check a query's table, and return its rows in these columns. Others may hold anything."""
        return self.matrix(as_matrix(X, self.index))

    def arrivals(self, table: NamedMatrix) -> dict[int, list[Hashable]]:
        """Return the new features, sorted, under the row that first gives each a value."""
        arrivals: dict[int, list[Hashable]] = {}
        if table.names != self.names and self._order(table.names) is None:
            new = [i for i, name in enumerate(table.names) if name not in self.index]
            for i in sorted(new, key=lambda i: sort_key(table.names[i])):
                present = np.flatnonzero(~np.isnan(table.values[:, i]))
                if len(present):
                    arrivals.setdefault(int(present[0]), []).append(_as_name(table.names[i]))
        return arrivals


def items(x: Features) -> Iterable[tuple[Any, Any]]:
    """Return a row's names and values."""
    if not hasattr(x, "items") or getattr(x, "ndim", 1) > 1:
        raise InputError(
            f"A row is a dict of names and numbers, and this is of type {type(x).__name__}. "
            "For one row of an array, pass dict(enumerate(row)); for a table, use a `_many` method."
        )
    return x.items()


def as_row(x: Features) -> NamedMatrix:
    """Check one row, and return it as a named matrix."""
    numbers = {name: as_number(name, value) for name, value in items(x)}
    return NamedMatrix(tuple(numbers), np.array([list(numbers.values())], float))


def as_number(name: Hashable, value: Any) -> float:
    """Check one value."""
    if is_missing(value):
        return math.nan
    try:
        number: float = array.array("d", [value])[0]  # Unlike float(), this refuses text.
    except OverflowError:
        number = math.inf
    except (TypeError, ValueError):
        raise InputError(
            f"Feature {name!r} is {value!r:.60}, which is not a number. "
            "Encode it as numbers, leave it out, or name it in a new learner's `categorical`."
        ) from None
    if abs(number) > LARGEST:
        raise InputError(
            f"Feature {name!r} is {number}, and must be finite and within {LARGEST}. "
            "Use None for a missing value."
        )
    return number


def as_target(value: Any, what: str) -> float | None:
    """Check a number to predict. A missing one becomes None."""
    try:
        number = as_number(what, value)
    except InputError:
        raise InputError(
            f'{what} must be a finite number, since target="number", and is {value!r:.60}.'
        ) from None
    return None if math.isnan(number) else number


def as_level(name: Hashable, value: Any) -> str | None:
    """Check a category's value, and return it as text: 1, 1.0, True and "1" are one level."""
    key = as_key(value, f"Category {name!r}")
    return None if key is None else as_text(int(key) if isinstance(key, bool) else key)


def holds_text(name: Hashable, values: Iterable[Any]) -> bool:
    """Tell whether a column's first value that is not missing is text."""
    return isinstance(next((value for value in values if not is_missing(value)), None), str)


def as_matrix(
    X: Any, needed: Container[Hashable] | None = None, is_category: IsCategory | None = None
) -> NamedMatrix:
    """Check a data frame, a 2-D array or a named matrix. An array's columns are named 0, 1, ...

    Columns outside `needed`, if it is given, may be left out unchecked.
    """
    names, cells = _as_cells(X)
    given = X.categories if isinstance(X, NamedMatrix) else {}
    categories = {name: _as_levels(name, texts) for name, texts in given.items()}
    if any(name in names or len(texts) != len(cells) for name, texts in categories.items()):
        raise InputError("A category needs a name of its own, and one value for each row.")
    if is_category is not None:
        for name, column in zip(names, cells.T, strict=True):
            if is_category(name, column):
                categories[name] = _as_levels(name, column)
        if not categories.keys().isdisjoint(names):
            kept = [i for i, name in enumerate(names) if name not in categories]
            names, cells = tuple(names[i] for i in kept), cells[:, kept]
    if cells.dtype.kind in "biuf":
        values = np.require(cells, np.float64, ["C", "W", "E"])
        if _first_too_large(values.ravel()) < 0:
            return NamedMatrix(names, values, categories)
    kept = [i for i, name in enumerate(names) if needed is None or name in needed]
    skipped = tuple(name for name in names if needed is not None and name not in needed)
    names = tuple(names[i] for i in kept)
    return NamedMatrix(names, _check_each(names, cells[:, kept]), categories, skipped)


def _as_cells(X: Any) -> tuple[tuple[Hashable, ...], Array]:
    """Return a table's names, and its values as they are."""
    if isinstance(X, NamedMatrix):
        names, cells = X.names, X.values
    elif (frame := as_frame(X)) is not None:
        names, cells = tuple(frame.columns), _cells(frame)
    else:
        cells = _as_array(X)
        names = tuple(range(cells.shape[-1])) if cells.ndim else ()
    if cells.ndim != 2 or cells.shape[1] != len(names):
        raise InputError(
            f"Rows must be a data frame or a 2-D array with rows of one length; this "
            f"{type(X).__name__} has shape {cells.shape}."
        )
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"Feature {twice!r} is named twice. Rename or drop one column.")
    if np.ma.isMaskedArray(cells):
        cells = np.where(np.ma.getmaskarray(cells), np.nan, cells)
    return names, cells


def as_frame(X: Any) -> nw.DataFrame[Any] | None:
    """Return X as a narwhals frame, if it is a data frame."""
    if isinstance(X, np.ndarray):
        return None
    try:
        frame = nw.from_native(X, eager_only=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"A feature is named twice. {error}") from None
    return frame if isinstance(frame, nw.DataFrame) else None


def require_aligned(X: Any, values: Any, what: str) -> None:
    """Refuse a pandas series whose index has the same entries as that of X, in another order."""
    ours: Any = getattr(X, "index", None)
    theirs: Any = getattr(values, "index", None)
    if not (hasattr(ours, "equals") and hasattr(theirs, "equals")):
        return
    if not ours.equals(theirs) and len(ours) == len(theirs) and set(ours) == set(theirs):
        raise InputError(
            f"The index of the {what} is in another order than that of the rows. To match them by "
            "index, pass `.loc[X.index]`; to match them by position, pass `.to_numpy()`."
        )


def blank_rows(values: Array) -> list[int]:
    """Return which rows have no value at all."""
    if len(values) == 1 and values.size and not math.isnan(values.item(0)):  # The usual query.
        return []
    return np.flatnonzero(np.isnan(values).all(1)).tolist()


def like(X: Any, names: Sequence[Any], values: Array) -> Any:
    """Return values as the kind of table that X is, with its index if it has one."""
    frame = as_frame(X)
    if frame is None:
        return values
    library = nw.get_native_namespace(frame)
    if frame.implementation.is_pandas_like():
        return library.DataFrame(values, index=nw.maybe_get_index(frame), columns=names)
    return nw.from_numpy(values, [str(name) for name in names], backend=library).to_native()


def names_columns_by_text(X: Any) -> bool:
    """Tell whether X is a data frame of a library in which a column's name must be text."""
    frame = None if isinstance(X, NamedMatrix) else as_frame(X)
    return frame is not None and not frame.implementation.is_pandas_like()


def series_like(X: Any, name: str, values: Array) -> Any:
    """Return a value for each row as a series of X's library, if X is a data frame."""
    frame = as_frame(X)
    if frame is None:
        return values
    library = nw.get_native_namespace(frame)
    if frame.implementation.is_pandas_like():
        return library.Series(values.tolist(), index=nw.maybe_get_index(frame))
    return nw.new_series(name, values.tolist(), backend=library).to_native()


def _as_levels(name: Hashable, values: Iterable[Any]) -> list[str | None]:
    return [value if type(value) is str else as_level(name, value) for value in values]


def _as_name(name: Any) -> Hashable:
    if isinstance(name, Level):
        return Level(_as_name(name.feature), name.value)
    key = as_key(name, "A feature's name")
    if key is None:
        raise InputError(f"A feature is named {name!r}. Give it a name, or leave it out.")
    return key


def _as_array(X: Any) -> Array:
    if isinstance(X, np.ndarray):
        return X
    cells = X.toarray() if hasattr(X, "toarray") else np.array(X, dtype=object)  # SciPy's sparse.
    return cells.reshape(0, 0) if cells.shape == (0,) else cells


def _cells(frame: nw.DataFrame[Any]) -> Array:
    if not all(dtype.is_numeric() or dtype == nw.Boolean for dtype in frame.schema.dtypes()):
        return np.array(frame.rows(), dtype=object).reshape(frame.shape)
    cells = frame.to_numpy()  # Of objects, if pandas has booleans beside numbers.
    try:
        return cells.astype(float, copy=False)
    except TypeError:  # pandas' NA.
        return cells


def _check_each(names: Sequence[Hashable], cells: Array) -> Array:
    values = np.empty(cells.shape)
    for i, row in enumerate(cells):
        try:
            values[i] = [as_number(name, value) for name, value in zip(names, row, strict=True)]
        except InputError as error:
            raise InputError(f"Row {i}: {error}") from None
    return values


@kernel
def _first_too_large(values: Array) -> int:
    for i in range(len(values)):
        if abs(values[i]) > LARGEST:
            return i
    return -1
