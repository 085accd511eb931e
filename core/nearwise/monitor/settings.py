"""A monitor's parameters, checked once."""

from collections.abc import Hashable, Mapping
from dataclasses import asdict, dataclass
from numbers import Integral, Real
from typing import Any, Literal, get_args

from nearwise._inputs.keys import as_key
from nearwise.errors import InputError

Tag = Hashable
Label = Hashable
Treatment = Literal["level", "difference", "ignore"]

# name: (kind, lowest, highest)
BOUNDS: dict[str, tuple[type, float, float]] = {
    "false_alarm_rate": (Real, 1e-6, 0.5),
    "open_after": (Integral, 1, 1_000_000),
    "close_after": (Integral, 1, 1_000_000),
    "deadband": (Real, 0, 0.9),
    "smoothing": (Real, 0, 0.99),
    "lags": (Integral, 0, 8),
    "frozen_after": (Integral, 2, 1_000_000_000),
    "period": (Real, 1e-6, 1e9),
    "memory": (Integral, 16, 1_000_000),
    "seed": (Integral, 0, 2**32 - 1),
}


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

    def __post_init__(self) -> None:
        for name, (kind, lowest, highest) in BOUNDS.items():
            value = getattr(self, name)
            if name == "period" and value is None:
                continue
            fits = isinstance(value, kind) and not isinstance(value, bool)
            if not fits or not lowest <= value <= highest:
                noun = "a whole number" if kind is Integral else "a number"
                raise InputError(
                    f"{name} must be {noun} from {lowest} to {highest}, not {value!r}."
                )
            object.__setattr__(self, name, int(value) if kind is Integral else float(value))
        if not isinstance(self.treatments, Mapping):
            raise InputError("treatments must map tags to 'level', 'difference' or 'ignore'.")
        for tag, treatment in self.treatments.items():
            if treatment not in get_args(Treatment):
                raise InputError(
                    f"The treatment of tag {tag!r} must be 'level', 'difference' or 'ignore', "
                    f"not {treatment!r}."
                )
        treatments = {as_key(tag, "A tag's name"): how for tag, how in self.treatments.items()}
        object.__setattr__(self, "treatments", treatments)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def refits(self, other: "Settings") -> bool:
        """Whether the baseline would come out differently under these."""
        return self._differ(other, "false_alarm_rate", "treatments", "smoothing", "lags")

    def relearns(self, other: "Settings") -> bool:
        """Whether the fault library would."""
        return self._differ(other, "frozen_after", "memory", "seed")

    def _differ(self, other: "Settings", *names: str) -> bool:
        return any(getattr(self, name) != getattr(other, name) for name in names)
