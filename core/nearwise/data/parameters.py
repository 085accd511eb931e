"""The values that each parameter accepts. The estimators' docstrings say what they mean."""

import math
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from nearwise.data.keys import from_json, sort_key
from nearwise.errors import InputError


class Number(NamedTuple):
    """A finite number from `low` to `high`, or one of the values in `also`."""

    low: float
    high: float = math.inf
    whole: bool = False
    also: tuple[str | None, ...] = ()
    above: bool = False  # Whether `low` itself is refused,
    below: bool = False  # and `high`.

    def check(self, name: str, value: Any) -> Any:
        """Return the value as Python's own int or float, or raise `InputError`."""
        if isinstance(value, str | None) and value in self.also:
            return value
        if (
            isinstance(value, Integral if self.whole else Real)
            and not isinstance(value, bool)
            and self._holds(value)
        ):
            return int(value) if self.whole else float(value)  # type: ignore[call-overload]
        span = f"above {self.low}" if self.above else f"of at least {self.low}"
        if self.high < math.inf:
            span = f"from {self.low} to {'below ' if self.below else ''}{self.high}"
        kinds = [*map(repr, self.also), "a whole number" if self.whole else "a number"]
        raise InputError(f"`{name}` must be {' or '.join(kinds)} {span}, not {value!r:.60}.")

    def _holds(self, value: Any) -> bool:
        refused = (self.above and value == self.low) or (self.below and value == self.high)
        return bool(self.low <= value <= self.high and value != math.inf and not refused)


class Choice(NamedTuple):
    """One of a few values."""

    values: tuple[Any, ...]

    def check(self, name: str, value: Any) -> Any:
        """Return the value as Python's own, or raise `InputError`."""
        plain = value.item() if isinstance(value, np.generic) else value
        for choice in self.values:
            if isinstance(plain, type(choice)) and plain == choice:
                return choice
        choices = " or ".join(map(repr, self.values))
        raise InputError(f"`{name}` must be {choices}, not {value!r:.60}.")


class Names(NamedTuple):
    """A list of features' names, or one of the values in `also`."""

    also: tuple[str | None, ...]

    def check(self, name: str, value: Any) -> Any:
        """Return the value, with the names as a list, or raise `InputError`."""
        if isinstance(value, str | None) and value in self.also:
            return value
        if isinstance(value, str | bytes) or not isinstance(value, Iterable):
            others = " or ".join(map(repr, self.also))
            raise InputError(f"`{name}` must be {others} or a list of names, not {value!r:.60}.")
        return sorted(set(map(from_json, value)), key=sort_key)


Table = Mapping[str, Number | Choice | Names]
FLAG = Choice((True, False))

LEARNER: Table = {
    "rank": Number(1, 10**6, whole=True, also=("auto",)),
    "memory": Number(4, 4_000_000, whole=True, also=("auto",)),
    "selection": Choice(("nearest", "random")),
    "weight_rate": Number(0, 100),
    "triplets": Number(0, 1000, whole=True),
    "step": Number(0, 1000.0),  # LDML has a lower limit of its own.
    "margin": Number(0, 100),
    "absolute_margin": Number(0, 1e150),
    "scale": FLAG,
    "residual_weight": Number(0, 1000),
    "frozen": FLAG,
    "seed": Number(0, 2**64 - 1, whole=True),
    "target": Choice(("label", "number")),
    "categorical": Names(also=(None, "auto")),
    "vote": Choice(("local", "distance")),
    "drift": FLAG,
    "robust": FLAG,
    "basis": Choice(("auto", "labels", "variance")),
    "anchors": Choice(("mixed", "new", "weighted")),
    "weight_loss": Choice(("after", "before")),
    "waiting": Number(4, 4_000_000, whole=True, also=("auto",)),
    "eviction": Choice(("thin", "balance")),
    "pairs": Choice(("scatter", "steps")),
}
MUTABLE = frozenset(LEARNER) - {
    "rank",
    "scale",
    "residual_weight",
    "seed",
    "target",
    "categorical",
    "basis",
}

MONITOR: Table = {
    "false_alarm_rate": Number(1e-6, 0.5),
    "open_after": Number(1, 1_000_000, whole=True),
    "close_after": Number(1, 1_000_000, whole=True),
    "deadband": Number(0, 0.9),
    "smoothing": Number(0, 0.99),
    "lags": Number(0, 8, whole=True),
    "frozen_after": Number(2, 1_000_000_000, whole=True),
    "period": Number(1e-6, 1e9, also=(None,)),
    "memory": Number(16, 1_000_000, whole=True),
    "seed": Number(0, 2**32 - 1, whole=True),
}
RUNNING: Table = {
    "above": Number(-1e150, 1e150),
    "below": Number(-1e150, 1e150),
    "settle": Number(0, 1_000_000, whole=True),
}

_BATCH: Table = {
    "selector": Choice(("random", "lwis", "liu-vemuri", "mei")),
    "triplets": Number(0, above=True),
    "cycles": Number(1, whole=True),
    "weight_rate": Number(0),
    "weight_rule": Choice(("capped", "literal")),
    "scale": Choice((True, False, 1, 0)),
}
BATCH_LDML: Table = {
    **_BATCH,
    "step": Number(0, 1, below=True),
    "margin": Number(0),
    "absolute_margin": Number(0),
}
BATCH_ITML: Table = {
    **_BATCH,
    "slack": Number(0, above=True),
    "max_iter": Number(1, whole=True),
    "tol": Number(0),
    "absolute_margin": Number(0, above=True, also=(None,)),
}


def checked(table: Table, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values, having checked and converted those that the table names."""
    return {
        name: table[name].check(name, value) if name in table else value
        for name, value in values.items()
    }


def as_count(value: Any, name: str, least: int) -> int:
    """Check an argument that counts something."""
    if type(value) is int and value >= least:
        return value
    return int(Number(least, whole=True).check(name, value))
