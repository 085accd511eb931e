"""What people have told a monitor, which outlasts its baselines."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from nearwise.data.keys import as_key, from_json
from nearwise.errors import InputError, UnknownIdError
from nearwise.migrations import Header
from nearwise.monitor.baseline.value import Baseline
from nearwise.monitor.faults.signature import Signature, read_signature
from nearwise.monitor.recording import Recording
from nearwise.monitor.settings import FITTED, LEARNED, MonitorSettings
from nearwise.monitor.stored import require
from nearwise.monitor.terms import UNKNOWN, Label
from nearwise.snapshot import Arrays


class Episode(NamedTuple):
    """A fault's label, with its rows or, if it was adopted, with its signature."""

    label: Label
    example: Recording | Signature

    def signature(
        self, baseline: Baseline, settings: MonitorSettings, abnormal: bool = False
    ) -> Signature:
        if isinstance(self.example, Signature):
            return replace(self.example, label=self.label)
        return read_signature(baseline.model, settings, self.example, self.label, abnormal)


@dataclass(frozen=True, eq=False)
class Teaching:
    """The episodes and the marks by id, oldest first. A change gives a new one."""

    episodes: Mapping[int, Episode] = field(default_factory=dict)
    marks: Mapping[int, Recording] = field(default_factory=dict)
    last_id: int = 0

    @property
    def nbytes(self) -> int:
        examples = [episode.example for episode in self.episodes.values()]
        return sum(each.nbytes for each in (*examples, *self.marks.values()))

    def episode(self, id: int) -> Episode:
        if id in self.marks:
            raise InputError(f"Episode {id} is a mark of normal operation, which has no label.")
        if id not in self.episodes:
            raise UnknownIdError(f"There is no episode {id!r}.")
        return self.episodes[id]

    def with_episode(self, label: Label, example: Recording | Signature) -> Self:
        id = self.last_id + 1
        episode = Episode(_as_label(label), example)
        return replace(self, episodes={**self.episodes, id: episode}, last_id=id)

    def with_mark(self, marked: Recording) -> Self:
        id = self.last_id + 1
        return replace(self, marks={**self.marks, id: marked}, last_id=id)

    def renamed(self, id: int, label: Label) -> Self:
        episode = Episode(_as_label(label), self.episode(id).example)
        return replace(self, episodes={**self.episodes, id: episode})

    def without(self, id: int) -> Self:
        if id not in self.episodes and id not in self.marks:
            raise UnknownIdError(f"There is no episode {id!r}.")
        episodes = {key: each for key, each in self.episodes.items() if key != id}
        marks = {key: each for key, each in self.marks.items() if key != id}
        return replace(self, episodes=episodes, marks=marks)

    def marked(self, baseline: Baseline) -> Baseline:
        """A baseline with these marks, and no others."""
        baseline = baseline.without_marks()
        for marked in self.marks.values():
            baseline = baseline.with_mark(marked)
        return baseline

    def digest(self, baseline: Baseline, settings: MonitorSettings) -> str:
        """Equal for monitors that would learn the same fault library."""
        episodes = [(label, example.digest) for label, example in self.episodes.values()]
        marks = [marked.digest for marked in self.marks.values()]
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
                saved = example.dump(arrays, f"episode.{id}")
            episodes.append(saved | {"id": id, "label": label})
        marks = [{"id": id} | each.dump(arrays, f"episode.{id}") for id, each in self.marks.items()]
        return {"episodes": episodes, "marks": marks, "last_episode": self.last_id}

    @classmethod
    def load(cls, header: Header, arrays: Arrays) -> Self:
        """Undo `dump`."""

        def rows(saved: Header) -> Recording:
            return Recording.load(saved, arrays, f"episode.{saved['id']}")

        episodes = {
            int(saved["id"]): Episode(
                _as_label(from_json(saved["label"])),
                Signature.from_state(saved, arrays) if "samples" in saved else rows(saved),
            )
            for saved in header["episodes"]
        }
        marks = {int(saved["id"]): rows(saved) for saved in header["marks"]}
        last_id = int(header["last_episode"])
        require(last_id >= max([0, *episodes, *marks]), "episode ids")
        return cls(episodes, marks, last_id)


def _as_label(label: Label) -> Label:
    label = as_key(label, "A label")
    if label in (None, "", UNKNOWN):
        raise InputError(f"A fault cannot be called {label!r}. Give it a name of its own.")
    return label
