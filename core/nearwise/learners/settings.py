"""A learner's parameters, checked."""

import numbers
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from nearwise.errors import InputError

FULL_RANK_UP_TO = 128
AUTO_RANK = 64
MUTABLE = frozenset(
    {
        "memory",
        "selection",
        "weight_rate",
        "triplets",
        "step",
        "margin",
        "absolute_margin",
        "frozen",
    }
)

Rank = int | Literal["auto"]
Selection = Literal["nearest", "random"]

_WHOLE = {"memory": (4, 4_000_000), "triplets": (0, 1000), "seed": (0, 2**64 - 1)}
_REAL = {
    "weight_rate": (0, 100),
    "margin": (0, 100),
    "absolute_margin": (0, 1e150),
    "residual_weight": (0, 1000),
}


@dataclass
class Settings:
    rank: Rank
    memory: int
    selection: Selection
    weight_rate: float
    triplets: int
    step: float
    margin: float
    absolute_margin: float
    scale: bool
    residual_weight: float
    frozen: bool
    seed: int

    def check(self, largest_step: float) -> None:
        """Refuse any value that cannot work, and turn NumPy's numbers into Python's."""
        for name, (low, high) in _WHOLE.items():
            self._convert(name, numbers.Integral, low, high, "a whole number")
        for name, (least, most) in (_REAL | {"step": (0, largest_step)}).items():
            self._convert(name, numbers.Real, least, most, "a number")
        if self.rank != "auto":
            self._convert("rank", numbers.Integral, 1, 10**6, "'auto' or a whole number")
        if self.selection not in ("nearest", "random"):
            raise InputError(f"`selection` must be 'nearest' or 'random', not {self.selection!r}.")
        for name in ("scale", "frozen"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise InputError(f"`{name}` must be True or False, not {value!r}.")
            setattr(self, name, bool(value))

    def rank_for(self, width: int) -> int:
        """Return the size of the learned matrix for this many features."""
        if self.rank == "auto":
            return width if width <= FULL_RANK_UP_TO else AUTO_RANK
        return min(self.rank, width)

    def _convert(self, name: str, kind: Any, low: float, high: float, words: str) -> None:
        value = getattr(self, name)
        if isinstance(value, bool) or not isinstance(value, kind) or not low <= value <= high:
            raise InputError(f"`{name}` must be {words} from {low} to {high}, not {value!r:.60}.")
        setattr(self, name, int(value) if kind is numbers.Integral else float(value))
