"""The rows of a JSON table as a matrix, at a fraction of the cost of validating each value."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter, ValidationError

from nearwise.features import LARGEST
from nearwise_service.api.schemas import Vector

_validate = TypeAdapter(Vector).validate_python


def as_matrix(rows: list[Any], width: int) -> NDArray[np.float64] | None:
    """The values, with NaN for null; or None, unless each row is a `Vector` of this width."""
    values = np.empty((len(rows), width))
    layout, buffer = struct.Struct(f"{width}d"), values.data
    for place, row in enumerate(rows):
        try:
            layout.pack_into(buffer, place * layout.size, *row)
        except (struct.error, TypeError):
            values[place] = np.nan
    # Packing stops at null and at text, but takes true and false for 1 and 0.
    plain = (np.abs(values) <= LARGEST) & (values != 0) & (values != 1)
    for place in np.flatnonzero(~plain.all(axis=1)).tolist():
        try:
            row = _validate(rows[place])
        except ValidationError:
            return None
        if len(row) != width:
            return None
        values[place] = row
    return values
