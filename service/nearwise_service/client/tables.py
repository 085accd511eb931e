"""Data frames, arrays and lists of dicts, as the columns that a request is made from."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any

import narwhals as nw
import numpy as np

from nearwise_service.client.transport import is_pandas_na


class ByColumn:
    """Rows by column. `take` removes the columns that are not features, and `rows` has the rest."""

    def __init__(self, data: Any, columns: Sequence[str] | None = None) -> None:
        frame = nw.from_native(data, eager_only=True, pass_through=True)
        self.index: Any = None
        self.from_dicts = isinstance(data, Sequence) and bool(data) and isinstance(data[0], Mapping)
        if isinstance(frame, nw.DataFrame):
            self.index = nw.maybe_get_index(frame)
            found = {str(series.name): _values(series) for series in frame.iter_columns()}
        elif self.from_dicts:
            names = dict.fromkeys(name for row in data for name in row)
            found = {str(name): [row.get(name) for row in data] for name in names}
        else:
            found = _from_array(data, columns)
        self.length = len(data)
        self.columns: dict[str, list[Any]] = found

    def take(self, source: str | Iterable[Any] | None, what: str) -> list[Any] | None:
        """Return a value for each row: from the column that `source` names, or `source` itself."""
        if source is None:
            return None
        if isinstance(source, str):
            if source not in self.columns:
                raise ValueError(f"`{what}` names the column {source!r}, but there is none.")
            return self.columns.pop(source)
        index = getattr(source, "index", None)  # A list has a method of this name.
        if self.index is not None and hasattr(index, "equals") and not self.index.equals(index):
            _check_order(self.index, index, what)
        series = nw.from_native(source, series_only=True, pass_through=True)
        values = _values(series) if isinstance(series, nw.Series) else list(source)
        if len(values) != self.length:
            raise ValueError(f"There are {self.length} rows, but `{what}` has {len(values)}.")
        return values

    def rows(self) -> list[tuple[Any, ...]]:
        """Return each row's features, in the order of `columns`."""
        features = [
            [_feature(name, value) for value in values] for name, values in self.columns.items()
        ]
        return list(zip(*features, strict=True)) if features else [()] * self.length

    def records(self) -> list[dict[str, Any]]:
        """Return each row's values by name, as they were given."""
        rows = zip(*self.columns.values(), strict=True)
        return [dict(zip(self.columns, row, strict=True)) for row in rows]


def _check_order(rows: Any, values: Any, what: str) -> None:
    """Values go by position, which is a mistake if their pandas index has the rows' reordered."""
    if len(rows) == len(values) and set(rows) == set(values):
        raise ValueError(
            f"`{what}` has the rows' index in another order. Align it, as in "
            f"`{what}.loc[X.index]`, or pass its values to go by position."
        )


def point(features: Any) -> Any:
    """Return a row as a request holds it. It is a mapping, a pandas row, an array or an id."""
    if hasattr(features, "items"):
        return {str(name): _feature(name, value) for name, value in features.items()}
    if isinstance(features, str | int | np.integer):
        return features
    return [_feature(place, value) for place, value in enumerate(features)]


def as_label(value: Any) -> Any:
    """Return a label as the service takes it: a Boolean is the text "True" or "False"."""
    if isinstance(value, float | np.floating) and math.isinf(value):  # JSON would make it missing.
        raise ValueError("A label is infinite. Make it None if it is not known.")
    return str(value) if isinstance(value, bool | np.bool_) else value


def _feature(name: object, value: Any) -> Any:
    """Return a value as the service takes it: a Boolean is 0 or 1, and text is a category."""
    if value is None or isinstance(value, str) or (type(value) is float and math.isfinite(value)):
        return value
    if is_pandas_na(value):
        return None
    if isinstance(value, date | np.datetime64):
        raise ValueError(f"The feature {name!r} holds a time. Drop it, or make it a number.")
    try:
        number = float(value)
    except TypeError:
        raise ValueError(f"The feature {name!r} holds {value!r:.60}, which is no number.") from None
    if math.isinf(number):  # JSON has no infinity, and would make it a missing value.
        raise ValueError(f"The feature {name!r} is infinite. Make it NaN if it is missing.")
    return number


def _values(series: nw.Series[Any]) -> list[Any]:
    pairs = zip(series.to_list(), series.is_null().to_list(), strict=True)
    return [None if missing else value for value, missing in pairs]


def _from_array(data: Any, columns: Sequence[str] | None) -> dict[str, list[Any]]:
    array = data if isinstance(data, np.ndarray) else np.array(data, dtype=object)
    if array.shape == (0,):
        array = array.reshape(0, len(columns or ()))
    if array.ndim != 2:
        raise ValueError("Rows must be a data frame, a 2-D array or a list of dicts.")
    names = list(map(str, range(array.shape[1]) if columns is None else columns))
    if not len(set(names)) == len(names) == array.shape[1]:
        raise ValueError(f"`columns` must give {array.shape[1]} different names.")
    return dict(zip(names, array.T.tolist(), strict=True))
