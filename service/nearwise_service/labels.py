"""Yes and no as labels, which programs and files spell in several ways."""

from collections.abc import Collection, Sequence
from typing import Any

NO = frozenset({"0", "false", "False", "FALSE"})
YES = frozenset({"1", "true", "True", "TRUE"})
YES_OR_NO = NO | YES


def respelt(labels: Sequence[Any], known: Collection[Any] = ()) -> list[Any]:
    """Make one class of 1 and true, and one of 0 and false, spelt as it is known or first came."""
    spelling: dict[str, Any] = {}
    for same in (NO, YES):
        used = (label for label in (*sorted(same.intersection(known)), *labels) if label in same)
        spelling |= dict.fromkeys(same.difference(known), next(used, None))
    return [spelling.get(label, label) for label in labels]
