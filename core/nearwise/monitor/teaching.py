"""What people have told a monitor, which outlasts its baselines."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from nearwise.data.keys import as_key, from_json
from nearwise.errors import InputError, UnknownIdError
from nearwise.migrations import Header
from nearwise.monitor.baseline.marks import resting_rows
from nearwise.monitor.baseline.value import Baseline
from nearwise.monitor.faults.signature import Signature, read_signature
from nearwise.monitor.recording import Recording
from nearwise.monitor.settings import FITTED, LEARNED, MonitorSettings
from nearwise.monitor.stored import require
from nearwise.monitor.stream.accepted import AcceptedDrift, Shifts, checked_drift
from nearwise.monitor.stream.expected import standing_offsets
from nearwise.monitor.terms import UNKNOWN, Floats, Label
from nearwise.snapshot import Arrays


class Example(NamedTuple):
    """The rows of a fault or a mark, and maybe some from before, to show how far it had drifted."""

    rows: Recording
    before: Recording | None = None

    @property
    def digest(self) -> str:
        return "".join(part.digest for part in self if part)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self if part)

    def dump(self, arrays: Arrays, id: int) -> Header:
        before = self.before and self.before.dump(arrays, f"episode.{id}.before")
        return self.rows.dump(arrays, f"episode.{id}") | {"id": id, "before": before}

    @classmethod
    def load(cls, saved: Header, arrays: Arrays) -> "Example":
        name = f"episode.{saved['id']}"
        before = saved["before"]
        rows = Recording.load(saved, arrays, name)
        return cls(
            rows, None if before is None else Recording.load(before, arrays, f"{name}.before")
        )


class Episode(NamedTuple):
    """A fault's label, with its rows or, if it was adopted, with its signature."""

    label: Label
    example: Example | Signature


class Acceptance(NamedTuple):
    """An accepted drift, which holds under baselines of the rows with this digest."""

    drift: AcceptedDrift
    rows: str


@dataclass(frozen=True, eq=False)
class Teaching:
    """The episodes, marks and accepted drifts by id, oldest first. A change gives a new one."""

    episodes: Mapping[int, Episode] = field(default_factory=dict)
    marks: Mapping[int, Example] = field(default_factory=dict)
    acceptances: Mapping[int, Acceptance] = field(default_factory=dict)
    last_id: int = 0

    @property
    def nbytes(self) -> int:
        examples = [episode.example for episode in self.episodes.values()]
        return sum(each.nbytes for each in (*examples, *self.marks.values()))

    def episode(self, id: int) -> Episode:
        if id in self.marks or id in self.acceptances:
            raise InputError(f"Episode {id} is a mark of normal operation, which has no label.")
        if id not in self.episodes:
            raise UnknownIdError(f"There is no episode {id!r}.")
        return self.episodes[id]

    def with_episode(self, label: Label, example: Example | Signature) -> Self:
        id = self.last_id + 1
        episode = Episode(_as_label(label), example)
        return replace(self, episodes={**self.episodes, id: episode}, last_id=id)

    def with_mark(self, marked: Example) -> Self:
        id = self.last_id + 1
        return replace(self, marks={**self.marks, id: marked}, last_id=id)

    def with_drift(self, drift: AcceptedDrift, baseline: Baseline) -> Self:
        id = self.last_id + 1
        acceptance = Acceptance(drift, baseline.source.normal.digest)
        return replace(self, acceptances={**self.acceptances, id: acceptance}, last_id=id)

    def renamed(self, id: int, label: Label) -> Self:
        episode = Episode(_as_label(label), self.episode(id).example)
        return replace(self, episodes={**self.episodes, id: episode})

    def without(self, id: int) -> Self:
        parts = {name: dict(getattr(self, name)) for name in ("episodes", "marks", "acceptances")}
        if not [part.pop(id) for part in parts.values() if id in part]:
            raise UnknownIdError(f"There is no episode {id!r}.")
        return type(self)(last_id=self.last_id, **parts)

    def accepted(self, baseline: Baseline | None) -> dict[int, AcceptedDrift]:
        """The accepted drifts that hold under a baseline."""
        return {
            id: drift
            for id, (drift, rows) in self.acceptances.items()
            if baseline is not None and rows == baseline.source.normal.digest
        }

    def shift(self, baseline: Baseline, example: Example, id: float = math.inf) -> Floats:
        """How far the tags had drifted by an example's time: what was accepted, and the rest."""
        earlier = [drift for own, drift in self.accepted(baseline).items() if own < id]
        start = example.rows.times[0] if len(example.rows.times) else 0
        shift = Shifts(baseline.model, earlier).at(start)
        if example.before is None:
            return shift
        model = baseline.model.shifted(shift)
        before = example.before.while_running(baseline.source.settings.running)
        return shift + standing_offsets(model, np.concatenate(before.stretches(model.columns)))

    def marked(self, baseline: Baseline) -> Baseline:
        """A baseline with these marks, and no others."""
        baseline = baseline.without_marks()
        for id in self.marks:
            baseline = self.marked_by(id, baseline)
        return baseline

    def marked_by(self, id: int, baseline: Baseline) -> Baseline:
        marked = self.marks[id]
        shift = self.shift(baseline, marked, id)
        if marked.before is None:
            model = baseline.model.shifted(shift)
            shift = shift + standing_offsets(model, resting_rows(model, marked.rows))
        return baseline.with_mark(marked.rows, shift)

    def signature(
        self, id: int, baseline: Baseline, settings: MonitorSettings, abnormal: bool = False
    ) -> Signature:
        label, example = self.episode(id)
        if isinstance(example, Signature):
            return replace(example, label=label)
        model = baseline.model.shifted(self.shift(baseline, example, id))
        return read_signature(model, settings, example.rows, label, abnormal)

    def digest(self, baseline: Baseline, settings: MonitorSettings) -> str:
        """Equal for monitors that would learn the same fault library."""
        episodes = [(id, label, example.digest) for id, (label, example) in self.episodes.items()]
        marks = [(id, marked.digest) for id, marked in self.marks.items()], self.accepted(baseline)
        fit = baseline.source.normal.digest, baseline.limit, settings.only(FITTED + LEARNED)
        return hashlib.sha256(repr((episodes, marks, fit)).encode()).hexdigest()

    def dump(self, arrays: Arrays) -> Header:
        """Put the rows among `arrays`, and return the rest as JSON values."""
        episodes = []
        for id, (label, example) in self.episodes.items():
            if isinstance(example, Signature):
                saved, samples = example.to_state(f"episode.{id}")
                arrays.update(samples)
            else:
                saved = example.dump(arrays, id)
            episodes.append(saved | {"id": id, "label": label})
        marks = [each.dump(arrays, id) for id, each in self.marks.items()]
        accepted = [
            {"id": id, "offsets": list(drift.offsets.items()), "since": drift.since, "rows": rows}
            for id, (drift, rows) in self.acceptances.items()
        ]
        return {
            "episodes": episodes,
            "marks": marks,
            "accepted": accepted,
            "last_episode": self.last_id,
        }

    @classmethod
    def load(cls, header: Header, arrays: Arrays) -> Self:
        """Undo `dump`."""
        episodes = {
            int(saved["id"]): Episode(
                _as_label(from_json(saved["label"])),
                Signature.from_state(saved, arrays)
                if "samples" in saved
                else Example.load(saved, arrays),
            )
            for saved in header["episodes"]
        }
        marks = {int(saved["id"]): Example.load(saved, arrays) for saved in header["marks"]}
        acceptances = {
            int(saved["id"]): Acceptance(
                checked_drift({from_json(tag): by for tag, by in saved["offsets"]}, saved["since"]),
                str(saved["rows"]),
            )
            for saved in header["accepted"]
        }
        last_id = int(header["last_episode"])
        require(last_id >= max([0, *episodes, *marks, *acceptances]), "episode ids")
        return cls(episodes, marks, acceptances, last_id)


def _as_label(label: Label) -> Label:
    label = as_key(label, "A label")
    if label in (None, "", UNKNOWN):
        raise InputError(f"A fault cannot be called {label!r}. Give it a name of its own.")
    return label
