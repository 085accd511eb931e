"""Users' labels and numbers to predict, checked."""

import warnings
from collections.abc import Hashable
from typing import Any

from nearwise.data.features import as_target
from nearwise.data.keys import as_key, as_keys, as_list

MANY_LABELS = 100  # The rows after which labels that are really numbers are pointed out.


def as_label(y: Any, target: str) -> Hashable:
    """Check one label, or a number if that is the learner's `target`."""
    return as_target(y, "A target") if target == "number" else as_key(y, "A label")


def as_labels(y: Any, rows: int, target: str) -> list[Hashable]:
    """Do `as_label` for each of so many rows."""
    if target == "label":
        return as_keys(y, rows, "label")
    targets = as_list(y, rows, "targets")
    return [as_target(value, f"Row {i}: the target") for i, value in enumerate(targets)]


def warn_of_numbers(counts: dict[Any, int]) -> None:
    """Warn if labels look like measurements, given how many rows have each."""
    if len(counts) >= 30 and all(isinstance(label, int | float) for label in counts):
        fractions = any(label != int(label) for label in counts)
        if fractions or len(counts) > 0.9 * sum(counts.values()):
            warnings.warn(
                f"The labels are {len(counts):,} different numbers, and each counts as a class "
                'of its own. To predict a number, use target="number" and KNNRegressor.',
                stacklevel=3,
            )
