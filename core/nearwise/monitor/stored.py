"""Checks on stored state, which may be damaged or come from elsewhere."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from nearwise.data.keys import from_json
from nearwise.errors import SnapshotError
from nearwise.monitor.terms import Floats, Tag
from nearwise.snapshot import Arrays

# Beyond anything that standardised values give, and too small to overflow with them.
MODEST = 1e15
FINITE = 1e300


def stored_floats(arrays: Arrays, name: str, shape: tuple[int, ...], most: float) -> Floats:
    values = np.array(arrays[name], dtype=float, order="C")
    require(values.shape == shape and bool((abs(values) <= most).all()), name)
    return values


def stored_tags(names: Iterable[Any]) -> tuple[Tag, ...]:
    return tuple(map(from_json, names))


def require_finite(signed: Iterable[float], unsigned: Iterable[float] = ()) -> None:
    require(all(abs(number) < FINITE for number in signed), "numbers")
    require(all(0 <= number < FINITE for number in unsigned), "numbers")


def require(holds: bool | np.bool_, what: str) -> None:
    if not holds:
        raise SnapshotError(f"This monitor's snapshot is damaged, in its {what}.")
