"""Which topics the MQTT bridge listens to, and what a message on each of them means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, zip_longest
from typing import TypeVar

from nearwise_service.bridges.mqtt.payloads import Payloads, TagValues

T = TypeVar("T")
MOST_OWNERS = 100_000


@dataclass(frozen=True)
class Topics:
    """`rows` and `tags` are topic filters. The bridge publishes below `output`.

    For a fleet, `asset_level` is the level of a topic, from 1, that names the asset.
    """

    output: str
    rows: Sequence[str] = ()
    tags: Sequence[str] = ()
    strip: str = ""
    rename: Mapping[str, str] = field(default_factory=dict)
    payloads: Payloads = field(default_factory=Payloads)
    asset_level: int | None = None

    def __post_init__(self) -> None:
        if not self.filters:
            raise ValueError("Say what to subscribe to, with --rows or --tags.")
        for pattern in self.filters:
            _check_filter(pattern)
        for first, second in combinations(self.filters, 2):
            if overlap(first, second):
                raise ValueError(
                    f"The filters {first!r} and {second!r} overlap, so the broker may deliver a "
                    "message twice. Narrow or drop one."
                )
        if not self.output or set(self.output) & set("+#"):
            raise ValueError("--output must be a topic without wildcards, like plant/nearwise.")

    @property
    def filters(self) -> list[str]:
        return [*self.rows, *self.tags]

    def split(self, topic: str) -> tuple[str, str]:
        """A topic's asset, or "" for a monitor, and the part of it that names tags."""
        if self.asset_level is None:
            return "", topic
        levels = topic.split("/")
        place = self.asset_level - 1
        if place >= len(levels) or not levels[place]:
            raise ValueError(f"its topic has no level {self.asset_level} to name an asset")
        return levels[place], "/".join(levels[place + 1 :] or levels[:place] or ["value"])

    def read(self, topic: str, payload: bytes, owners: dict[str, str]) -> list[TagValues]:
        """A message's values. An empty message, which clears a retained one, has none.

        `owners` has the series that came first with each tag that is named by its path.
        """
        if not payload or topic.startswith(f"{self.output}/"):
            return []
        asset, rest = self.split(topic)
        name = rest.removeprefix(self.strip) or rest
        if any(overlap(pattern, topic) for pattern in self.rows):
            samples = self.payloads.read_rows(payload)
            prefix = f"{name}/" if "topic" in self.payloads.name_by else ""
        elif any(overlap(pattern, topic) for pattern in self.tags):
            samples = self.payloads.read_tag(name, payload)
            prefix = ""
        else:
            return []
        for sample in samples:
            _keep_apart(sample, owners, f"{asset}/{prefix}")
            sample.values = self._named(sample.values, prefix)
            sample.bad = self._named(sample.bad, prefix)
            sample.partial |= bool(self.payloads.name_by)
        return samples

    def _named(self, by_tag: dict[str, T], prefix: str) -> dict[str, T]:
        named = {self.rename.get(prefix + tag, prefix + tag): by_tag[tag] for tag in by_tag}
        if len(named) < len(by_tag):
            raise ValueError("--rename gives one of its tags the name of another")
        return named


def _keep_apart(sample: TagValues, owners: dict[str, str], place: str) -> None:
    """A tag that another series has already is named by its own series."""
    series = sample.series
    if series is None or series.path == series.name:
        return
    for tag in {**sample.values, **sample.bad}:
        if len(owners) < MOST_OWNERS:
            owners.setdefault(place + tag, series.name)
        if owners.get(place + tag) != series.name:
            own = series.name + tag.removeprefix(series.path)
            if tag in sample.values:
                sample.values[own] = sample.values.pop(tag)
            if tag in sample.bad:
                sample.bad[own] = sample.bad.pop(tag)


def overlap(first: str, second: str) -> bool:
    """Whether some topic matches both filters. A topic is a filter that matches only itself."""
    for one, other in zip_longest(first.split("/"), second.split("/")):
        if "#" in (one, other):
            return True
        if one is None or other is None or (one != other and "+" not in (one, other)):
            return False
    return True


def _check_filter(pattern: str) -> None:
    levels = pattern.split("/")
    if levels[0] == "$share":
        raise ValueError("A shared subscription splits a stream, and a monitor needs all of it.")
    mixed = any(len(level) > 1 and set(level) & set("+#") for level in levels)
    if not pattern or mixed or "#" in levels[:-1]:
        raise ValueError(
            f"{pattern!r} is not a topic filter. + stands for one whole level, and # for all the "
            "last ones, as in plant/+/flow or plant/#."
        )
