"""A monitor's parameters, checked once."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

from nearwise.data.keys import as_key
from nearwise.data.parameters import MONITOR, RUNNING, checked
from nearwise.errors import InputError

Tag = Hashable
Label = Hashable
Treatment = Literal["level", "difference", "ignore"]

# The parameters that a baseline's fit rests on, and those that only the fault library does.
FITTED = ("false_alarm_rate", "treatments", "smoothing", "lags", "running")
LEARNED = ("frozen_after", "memory", "seed")


@dataclass(frozen=True)
class Settings:
    """The parameters of `ProcessMonitor`, which describes them."""

    false_alarm_rate: float
    treatments: Mapping[Tag, Treatment]
    open_after: int
    close_after: int
    deadband: float
    smoothing: float
    lags: int
    frozen_after: int
    period: float | None
    memory: int
    seed: int
    running: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        vars(self).update(
            checked(MONITOR, vars(self)),
            treatments=_checked_treatments(self.treatments),
            running=None if self.running is None else _checked_running(self.running),
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def differ(self, other: "Settings", names: tuple[str, ...]) -> bool:
        return any(getattr(self, name) != getattr(other, name) for name in names)


def rows_until_running(running: Mapping[str, Any], value: float, rows: int) -> int:
    """Follow the running condition by one value of its tag. The process runs while this is 0.

    `rows` is the last result, and a missing value changes nothing.
    """
    if math.isnan(value):
        return rows
    runs = value > running["above"] if "above" in running else value < running["below"]
    return max(rows - 1, 0) if runs else int(running.get("settle", 0)) + 1


def _checked_treatments(treatments: Any) -> dict[Tag, Treatment]:
    if not isinstance(treatments, Mapping):
        raise InputError("treatments must map tags to 'level', 'difference' or 'ignore'.")
    for tag, treatment in treatments.items():
        if treatment not in get_args(Treatment):
            raise InputError(
                f"The treatment of tag {tag!r} must be 'level', 'difference' or 'ignore', "
                f"not {treatment!r}."
            )
    return {as_key(tag, "A tag's name"): how for tag, how in treatments.items()}


def _checked_running(running: Any) -> dict[str, Any]:
    given = (
        {k: v for k, v in running.items() if v is not None} if isinstance(running, Mapping) else {}
    )
    if given.keys() - {"settle"} not in ({"tag", "above"}, {"tag", "below"}):
        raise InputError(
            "running must have a 'tag', one of 'above' and 'below', and optionally 'settle', "
            f"like {{'tag': 'fan', 'above': 0.5}}, not {running!r:.80}."
        )
    return checked(RUNNING, given) | {"tag": as_key(given["tag"], "A tag's name")}
