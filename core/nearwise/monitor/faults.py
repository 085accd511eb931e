"""The fault library: labelled episodes, and a metric learned to tell them apart."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from nearwise.errors import InputError
from nearwise.learners import OnlineLDML
from nearwise.monitor.baseline import Reference
from nearwise.monitor.detector import Detector
from nearwise.monitor.gaussian import Floats
from nearwise.monitor.novelty import Profile
from nearwise.monitor.recording import Recording
from nearwise.monitor.settings import Label, Settings

UNKNOWN = "unknown"
VOTERS = 5
AGREEING = 0.5
SAMPLED_ROWS = 128


@dataclass(frozen=True, eq=False)
class Episode:
    """A labelled stretch of rows."""

    label: Label
    recording: Recording


class Match(NamedTuple):
    """An episode that resembles a stretch of rows. Only the order of distances has a meaning."""

    id: int
    label: Label
    distance: float


class FaultLibrary:
    """Names faults under one baseline. It depends only on its episodes and their order."""

    def __init__(
        self, reference: Reference, settings: Settings, episodes: Iterable[Episode]
    ) -> None:
        self._reference = reference
        self._settings = settings
        self._names = tuple(range(len(reference.baseline.tags)))
        self.learner = OnlineLDML(memory=settings.memory, seed=settings.seed)
        self.profiles: dict[Label, Profile] = {}
        for episode in episodes:
            self.learn(episode)

    def learn(self, episode: Episode) -> None:
        """Learn from the rows over the limit: the others never ask for a name."""
        signatures, over = self._read(episode.recording)
        if not over.any():
            return
        signatures, label = signatures[over], episode.label
        sample = self._energies(_sample(signatures))
        self.learner.learn_many(sample, [label] * len(sample))
        self.learner.publish()
        self.profiles[label] = Profile.of(signatures, self.profiles.get(label))

    def name(self, signature: Floats) -> Label:
        """The label of the nearest rows by energy, if its profile admits this one.

        A drift may well come back the other way up, so the direction only chooses between labels.
        """
        if not self.profiles:
            return UNKNOWN
        leans, energies = signature[: len(self._names)], self._energies(signature)
        label = self._vote(energies, None)
        if not self.profiles[label].admits(energies):
            return UNKNOWN
        if self.profiles[label].agreement(leans) >= 0:
            return label
        rivals = [
            rival
            for rival in self.learner.labels
            if self.profiles[rival].agreement(leans) > AGREEING
            and self.profiles[rival].admits(energies)
        ]
        return self._vote(energies, rivals) if rivals else label

    def distances(self, query: Recording, candidates: Mapping[int, Recording]) -> dict[int, float]:
        """For each candidate, the mean distance from a row of the query to its nearest row.

        The first minutes of a fault thus match a long episode of it. The nearest comes first.
        """
        points = self._points(query)
        if not len(points):
            raise InputError("No row to compare has at least half of the baseline's tags.")
        distances = {}
        for key, recording in candidates.items():
            if len(others := self._points(recording)):
                squares = (others**2).sum(axis=1) - 2 * points @ others.T
                nearest = squares.min(axis=1) + (points**2).sum(axis=1)
                distances[key] = float(np.sqrt(np.maximum(nearest, 0)).mean())
        return dict(sorted(distances.items(), key=itemgetter(1)))

    def _vote(self, energies: Floats, labels: list[Label] | None) -> Label:
        (neighbors,) = self.learner.neighbors_many(energies[None], VOTERS, labels)
        votes = [neighbor.label for neighbor in neighbors]
        return max(votes, key=votes.count)

    def _energies(self, signatures: Floats) -> Floats:
        return signatures[..., len(self._names) :]

    def _points(self, recording: Recording) -> Floats:
        """A sample of the rows over the limit, or else of all, under the learned metric."""
        signatures, over = self._read(recording)
        if over.any():
            signatures = signatures[over]
        energies = self._energies(_sample(signatures))
        if len(self.profiles) < 2 or not len(energies):
            return np.nan_to_num(energies)
        return np.asarray(self.learner.transform_many(energies), dtype=float)

    def _read(self, recording: Recording) -> tuple[Floats, np.ndarray]:
        """The signature of each row that can be scored, and whether it is over the limit."""
        detector, baseline = Detector(self._reference, self._settings), self._reference.baseline
        signatures, over = [], []
        for stretch in recording.stretches(baseline.tags):
            detector.restart()
            for row in stretch:
                if (score := detector.step(row)) is not None:
                    signatures.append(detector.signature())
                    over.append(score > baseline.limit)
        width = 2 * len(baseline.tags)
        return np.reshape(signatures, (-1, width)), np.array(over, dtype=bool)


def _sample(signatures: Floats) -> Floats:
    """A few rows that stand for an episode, closest together at its start, where they change fast.

    Consecutive signatures are nearly equal. Kept whole, a long episode would push its own start,
    and the earlier episodes of its fault, out of the memory.
    """
    if (count := len(signatures)) <= SAMPLED_ROWS:
        return signatures
    rest = np.geomspace(1, count - SAMPLED_ROWS + 1, SAMPLED_ROWS).round().astype(int) - 1
    sample: Floats = signatures[np.arange(SAMPLED_ROWS) + rest]
    return sample
