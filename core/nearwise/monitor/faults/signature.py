"""How a fault shows itself, in terms that carry over from one unit to a like one."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearwise._exported import exported
from nearwise.data.keys import from_json
from nearwise.migrations import Header, State
from nearwise.migrations.monitors import SIGNATURE_FORMAT
from nearwise.monitor.baseline.model import NormalModel
from nearwise.monitor.recording import Recording
from nearwise.monitor.settings import MonitorSettings
from nearwise.monitor.stored import require, stored_floats, stored_tags
from nearwise.monitor.stream.detector import LOUDEST, Detector
from nearwise.monitor.terms import Floats, Label, Tag
from nearwise.snapshot import Arrays

READ_ROWS = 5000
RESOLUTION_ROWS = 100
SAMPLED_ROWS = 64
BIAS, ENERGY = range(2)


@exported
@dataclass(frozen=True, eq=False)
class Signature:
    """How much, and which way, each tag disagreed with the rest during an episode.

    It is in units of its own monitor's noise, so a like unit's monitor can `adopt` it.

    Attributes:
        label: The fault.
        tags: The tags that were watched.
        samples: For up to 64 rows, a line of the tags' mean surprises and one of their squares'.
    """

    label: Label
    tags: tuple[Tag, ...]
    samples: Floats

    @cached_property
    def digest(self) -> str:
        """Equal for the same tags and samples."""
        return hashlib.sha256(repr(self.tags).encode() + self.samples.tobytes()).hexdigest()

    @property
    def nbytes(self) -> int:
        """Roughly the memory in use."""
        return self.samples.nbytes

    def over(self, tags: Sequence[Tag]) -> Floats:
        """Return the samples for other `tags`. One that was not watched has only normal noise."""
        samples = np.zeros((len(self.samples), 2, len(tags)))
        samples[:, ENERGY] = 1
        places = {tag: place for place, tag in enumerate(self.tags)}
        known = [column for column, tag in enumerate(tags) if tag in places]
        samples[:, :, known] = self.samples[:, :, [places[tags[column]] for column in known]]
        return samples

    def to_state(self, name: str = "signature") -> State:
        """Return it as JSON values, and one array with that `name`."""
        header = {"version": SIGNATURE_FORMAT.version, "label": self.label, "tags": self.tags}
        return header | {"samples": name}, {name: self.samples}

    @classmethod
    def from_state(cls, header: Header, arrays: Arrays) -> Self:
        """Return the signature whose `to_state` gave these."""
        header, arrays = SIGNATURE_FORMAT.upgrade(header, arrays)
        tags = stored_tags(header["tags"])
        name = header["samples"]
        samples = stored_floats(arrays, name, (len(arrays[name]), 2, len(tags)), 2 * LOUDEST**2)
        require((samples[:, ENERGY] >= 0).all(), name)
        return cls(from_json(header["label"]), tags, samples)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, self.to_state()


def read_signature(
    model: NormalModel,
    settings: MonitorSettings,
    recording: Recording,
    label: Label = None,
    abnormal: bool = False,
) -> Signature:
    """The signature of all rows that can be scored, or of the `abnormal` ones if there are any."""
    running = recording.while_running(settings.running).thinned(READ_ROWS)
    rows, over = [], []
    for detector, is_over in _replay(model, settings, running):
        rows.append(np.array([detector.bias, detector.energy]))
        over.append(is_over)
    samples = np.reshape(rows, (-1, 2, len(model.watched)))
    if abnormal and any(over):
        samples = samples[over]
    return Signature(label, model.watched, sample(samples, SAMPLED_ROWS))


def sample(rows: Floats, most: int) -> Floats:
    """A few rows that stand for an episode. Consecutive ones are nearly equal."""
    count = min(most, len(rows))
    return rows[np.arange(1, count + 1) * len(rows) // max(count, 1) - 1]


def _replay(
    model: NormalModel, settings: MonitorSettings, recording: Recording
) -> Iterator[tuple[Detector, bool]]:
    """Yield a detector after each row that it can score, and whether that is over the limit."""
    detector = Detector(model, settings)
    stretches = recording.stretches(model.columns)
    for row in stretches[0][:RESOLUTION_ROWS]:  # A live detector would know how rows are rounded.
        detector.step(row)
    detector.offsets.reset()
    for stretch in stretches:
        detector.restart()
        for row in stretch:
            if (score := detector.step(row)) is not None:
                yield detector, score > model.limit
