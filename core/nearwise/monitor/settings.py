"""A monitor's parameters, checked once."""

import math
from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self, get_args

from nearwise._exported import exported
from nearwise.data.keys import as_key, from_json, sort_key
from nearwise.data.messages import quoted
from nearwise.data.parameters import MONITOR, RUNNING, checked
from nearwise.errors import InputError
from nearwise.monitor.terms import Tag

Treatment = Literal["level", "difference", "ignore"]

# The parameters that a baseline's fit rests on, and those that only the fault library does.
FITTED = ("false_alarm_rate", "treatments", "smoothing", "lags", "running", "inputs")
LEARNED = ("frozen_after", "memory", "seed")
MOST_INPUTS = 64


@exported
@dataclass(frozen=True)
class MonitorSettings:
    """The parameters of `ProcessMonitor`, which describes them."""

    false_alarm_rate: float = 0.01
    treatments: Mapping[Tag, Treatment] = field(default_factory=dict)
    open_after: int = 3
    close_after: int = 10
    deadband: float = 0.1
    smoothing: float = 0.7
    lags: int = 2
    frozen_after: int = 30
    period: float | None = None
    memory: int = 8192
    seed: int = 0
    running: Mapping[str, Any] | None = None
    inputs: Sequence[Tag] = ()

    def __post_init__(self) -> None:
        vars(self).update(
            checked(MONITOR, vars(self)),
            treatments=_checked_treatments(self.treatments),
            running=None if self.running is None else _checked_running(self.running),
            inputs=_checked_inputs(self.inputs),
        )
        if treated := [tag for tag in self.inputs if tag in self.treatments]:
            raise InputError(
                f"An input is not scored, so it takes no treatment: {quoted(*treated)}. "
                "Take it out of inputs or out of treatments."
            )

    def changed(self, **changes: Any) -> Self:
        """Return these settings with some of them replaced."""
        known = vars(self)
        if unknown := sorted(changes.keys() - known.keys()):
            raise InputError(f"{unknown[0]!r} is not one of {', '.join(known)}.")
        return replace(self, **changes)

    def only(self, names: tuple[str, ...]) -> dict[str, Any]:
        """Return the settings of these names."""
        return {name: getattr(self, name) for name in names}

    def to_json(self) -> dict[str, Any]:
        """Return the settings in a form that keeps each tag's type through JSON."""
        return asdict(self) | {"treatments": list(self.treatments.items())}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """Undo `to_json`."""
        given = dict(saved)
        given["treatments"] = {from_json(tag): how for tag, how in given["treatments"]}
        if given["running"]:
            given["running"] = given["running"] | {"tag": from_json(given["running"]["tag"])}
        given["inputs"] = list(map(from_json, given["inputs"]))
        return cls(**given)


@dataclass(frozen=True)
class NeededTags(Container[Tag]):
    """The tags that must hold numbers, while no baseline says which are watched."""

    settings: MonitorSettings

    def __contains__(self, tag: object) -> bool:
        running = self.settings.running or {}
        return self.settings.treatments.get(tag) != "ignore" or tag == running.get("tag")


def rows_until_running(running: Mapping[str, Any], value: float, rows: int) -> int:
    """Follow the running condition by one value of its tag. The process runs while this is 0.

    `rows` is the last result, and a missing value changes nothing.
    """
    if math.isnan(value):
        return rows
    return int(running.get("settle", 0)) + 1 if is_off(running, value) else max(rows - 1, 0)


def is_off(running: Mapping[str, Any], value: Any) -> Any:
    """Whether a value of the running tag, or each of an array, says that the process is off."""
    return value <= running["above"] if "above" in running else value >= running["below"]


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


def _checked_inputs(inputs: Any) -> list[Tag]:
    if isinstance(inputs, str | bytes | Mapping) or not isinstance(inputs, Collection):
        raise InputError(f"inputs must be a list of tags, like ['load'], not {inputs!r:.80}.")
    tags = {as_key(tag, "A tag's name") for tag in inputs}
    if len(tags) > MOST_INPUTS:
        raise InputError(f"inputs may name {MOST_INPUTS} tags, and names {len(tags):,}.")
    return sorted(tags, key=sort_key)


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
