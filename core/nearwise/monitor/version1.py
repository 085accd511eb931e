"""The method of nearwise 0.1, by which its stored monitors judge until their baseline is next set.

It fits one Gaussian, scores drifting tags by their changes, and names a fault by a vote among the
nearest rows if the row fits that label's profile. Nothing here may change what it decides.
"""

import copy
import math
from collections import Counter
from collections.abc import Iterable

import numpy as np

from nearwise.data.parameters import RELEASED
from nearwise.learner import OnlineLDML
from nearwise.monitor.baseline import Baseline, NormalModel, Region, bands_of
from nearwise.monitor.calibration import FOLDS, MARGIN, limit_for
from nearwise.monitor.detector import Detector
from nearwise.monitor.faults import CANDIDATES, UNKNOWN, Candidate, Episode, replay
from nearwise.monitor.gaussian import RIDGE, Flags, Floats, Gaussian, window_ends, windows_at
from nearwise.monitor.recording import Recording
from nearwise.monitor.screening import findings, screen, without_holes
from nearwise.monitor.settings import Label, Settings

DRIFT_BLOCKS = 4
DRIFT_SHARE = 0.3
# A standardised column with less variance than this moved only inside the held-out fold.
STILL = 1e-9
VOTERS = 5
AGREEING = 0.5
SAMPLED_ROWS = 128
ENERGY_FLOOR = 0.01
# No two cases of a fault are alike, so a log energy always has this much variance.
CASE_VARIANCE = 0.03
# The log energy of a quiet tag differs between two short episodes with about this variance, and
# takes about this many rows to forget itself. A fault known from few rows is given that leeway.
QUIET_VARIANCE = 0.1
ENERGY_MEMORY = 40
# Normal z-scores lie 0.8 from their middle on average, and less surely so over fewer tags.
USUAL_MISFIT = 0.8
MISFIT_NOISE = 1.5
# An average over hundreds of tags would hide the one that has no part in the fault.
BYSTANDER_LIMIT = 6.0
# A tag has a side when its lean stays this many deviations from zero.
ONE_SIDED = 2.0
LEAN_VARIANCE = 0.01


def fit(normal: Recording, settings: Settings) -> NormalModel:
    found = screen(normal, settings, _drifts)
    mean, scale = np.nanmean(found.signals, axis=0), np.nanstd(found.signals, axis=0)
    rows, ends = (found.signals - mean) / scale, window_ends(found.lengths, found.lags)
    windows = windows_at(rows, ends, found.lags)
    filled = windows_at(without_holes(rows), ends, found.lags)
    distances, gaussian = _held_out(windows, filled), Gaussian.fit(filled)
    # Where tags move so rarely that no fold can be held out, the in-sample mean is the floor.
    floor = float(gaussian.distances(windows).mean())
    untreated = [tag for tag in found.unbounded if tag not in settings.treatments]
    bands = bands_of(found.levels)
    baseline = Baseline(
        limit=max(limit_for(distances, settings), floor),
        rows=len(rows),
        lags=found.lags,
        tags=found.tags,
        drifting=found.unbounded,
        constant=found.constant,
        ignored=found.ignored,
        warnings=findings(
            (untreated, "Drifting, so scored by their change from row to row (see treatments)"),
            (found.constant, "Constant in the baseline, so not scored"),
        )
        + found.warnings,
        bands=dict(zip(found.tags, bands, strict=True)),
    )
    return NormalModel(
        baseline,
        typical=float(np.median(distances)),
        regions=(Region(gaussian, bands),),
        modes=1,
        differenced=found.differenced,
        mean=mean,
        scale=scale,
        longest_repeats=found.longest_repeats,
        lowest=np.nanmin(found.levels, axis=0),
        highest=np.nanmax(found.levels, axis=0),
        finest_steps=np.ones(len(mean)),
    )


def _drifts(values: Floats) -> bool:
    """Whether the means of consecutive blocks explain much of the variance."""
    centered = values - values.mean()
    blocks = np.array_split(centered, DRIFT_BLOCKS)
    between = sum(len(block) * block.mean() ** 2 for block in blocks)
    return bool(between > DRIFT_SHARE * (centered @ centered))


def _held_out(windows: Floats, filled: Floats) -> Floats:
    """Score each fold, holes and all, under the covariance of the filled windows clear of it."""
    total, scatter = filled.sum(axis=0), filled.T @ filled
    distances = np.empty(len(windows))
    for fold in np.array_split(np.arange(len(windows)), FOLDS):
        withheld = filled[max(0, fold[0] - MARGIN) : fold[-1] + 1 + MARGIN]
        count = len(windows) - len(withheld)
        center = (total - withheld.sum(axis=0)) / count
        covariance = (scatter - withheld.T @ withheld) / count - np.outer(center, center)
        moving = np.diag(covariance) > STILL
        covariance = covariance[np.ix_(moving, moving)] + RIDGE * np.eye(moving.sum())
        others = Gaussian.from_moments(center[moving], covariance)
        distances[fold] = others.distances(windows[fold][:, moving])
    return distances


class Profile:
    """The mean and variance of the signatures that carry one label."""

    def __init__(self, moments: Floats) -> None:
        """`moments` holds, for each column, the count, sum and sum of squares of its values."""
        self.moments = moments
        count, total, squares = moments
        known = np.where(count > 0, count, np.nan)
        mean = total / known
        leans, self._energies = np.split(mean, 2)
        lean_variance, variance = np.split(np.maximum(squares / known - mean**2, 0), 2)
        leeway = QUIET_VARIANCE * ENERGY_MEMORY / (count[len(leans) :] + ENERGY_MEMORY)
        self._deviations = np.sqrt(variance + CASE_VARIANCE + leeway)
        self._bystanders = self._energies < np.nan_to_num(self._energies).max() / 2
        one_sided = np.abs(leans) > ONE_SIDED * np.sqrt(lean_variance + LEAN_VARIANCE)
        sides = np.where(one_sided, leans, 0.0)
        self._direction = sides / (sides @ sides or 1)

    @classmethod
    def of(cls, signatures: Floats, earlier: "Profile | None" = None) -> "Profile":
        present = ~np.isnan(signatures)
        values = np.where(present, signatures, 0.0)
        moments = np.stack([present.sum(axis=0), values.sum(axis=0), (values**2).sum(axis=0)])
        return cls(moments if earlier is None else earlier.moments + moments)

    def admits(self, energies: Floats) -> bool:
        """Whether the same tags disagree with the rest, in about the same proportions.

        A stronger or weaker case shifts all z-scores, so each is taken from their median.
        """
        scores = (energies - self._energies) / self._deviations
        known = ~np.isnan(scores)
        if not known.any():
            return False
        middle = float(np.median(scores[known]))
        misfit = np.abs(scores[known] - middle).mean()
        loudest = scores[known & self._bystanders].max(initial=-math.inf)
        usual = misfit <= USUAL_MISFIT + MISFIT_NOISE / math.sqrt(known.sum())
        return bool(usual and loudest <= max(middle, 0.0) + BYSTANDER_LIMIT)

    def agreement(self, leans: Floats) -> float:
        """Near 1 if tags lean as they did, near -1 if the other way, and 0 if none did."""
        return float(self._direction.dot(leans))


class VotingLibrary:
    """The fault library of version 1. A signature here is each tag's lean, then its log energy."""

    def __init__(self, model: NormalModel, settings: Settings, episodes: Iterable[Episode]) -> None:
        self._model, self._settings, self._tags = model, settings, len(model.baseline.tags)
        self.learner = OnlineLDML(memory=settings.memory, seed=settings.seed, **RELEASED)
        self.profiles: dict[Label, Profile] = {}
        for episode in episodes:
            self._learn(episode)

    @property
    def labels(self) -> tuple[Label, ...]:
        return tuple(self.learner.labels)

    @property
    def nbytes(self) -> int:
        return self.learner.nbytes

    def with_episode(self, episode: Episode) -> "VotingLibrary":
        other = copy.copy(self)
        other.learner, other.profiles = self.learner.copy(), dict(self.profiles)
        VotingLibrary._learn(other, episode)
        return other

    def name(self, detector: Detector) -> tuple[Label, tuple[Candidate, ...]]:
        """The label of the nearest rows by energy, if its profile admits this one.

        A drift may well come back the other way up, so the direction only chooses between labels.
        """
        if not self.profiles:
            return UNKNOWN, ()
        leans, energies = np.split(_signature(detector), 2)
        candidates = self._vote(energies, None)
        profile = self.profiles[candidates[0].label]
        if not profile.admits(energies):
            return UNKNOWN, candidates
        if profile.agreement(leans) < 0 and (
            rivals := [
                rival
                for rival in self.learner.labels
                if self.profiles[rival].agreement(leans) > AGREEING
                and self.profiles[rival].admits(energies)
            ]
        ):
            candidates = self._vote(energies, rivals)
        return candidates[0].label, candidates

    def embed(self, recording: Recording) -> Floats:
        """A sample of the rows over the limit, or else of all, under the learned metric."""
        signatures, over = self._read(recording)
        energies = _sample(signatures[over] if over.any() else signatures)[:, self._tags :]
        if len(self.profiles) < 2 or not len(energies):
            return np.nan_to_num(energies)
        return np.asarray(self.learner.transform_many(energies), dtype=float)

    def _learn(self, episode: Episode) -> None:
        signatures, over = self._read(episode.recording)
        if over.any():
            signatures, label = signatures[over], episode.label
            sample = _sample(signatures)[:, self._tags :]
            self.learner.learn_many(sample, [label] * len(sample))
            self.learner.publish()
            self.profiles[label] = Profile.of(signatures, self.profiles.get(label))

    def _vote(self, energies: Floats, labels: list[Label] | None) -> tuple[Candidate, ...]:
        (neighbors,) = self.learner.neighbors_many(energies[None], VOTERS, labels)
        votes = Counter(neighbor.label for neighbor in neighbors).most_common(CANDIDATES)
        return tuple(Candidate(label, count / len(neighbors)) for label, count in votes)

    def _read(self, recording: Recording) -> tuple[Floats, Flags]:
        running = recording.while_running(self._settings.running)
        rows = [(_signature(d), over) for d, over in replay(self._model, self._settings, running)]
        signatures = np.reshape([signature for signature, _ in rows], (-1, 2 * self._tags))
        return signatures, np.array([over for _, over in rows], bool)


def _signature(detector: Detector) -> Floats:
    floored, holes = detector.energy + ENERGY_FLOOR, detector.holes
    leans = np.where(holes, 0.0, detector.bias / np.sqrt(floored))
    return np.concatenate([leans, np.where(holes, np.nan, np.log(floored))])


def _sample(signatures: Floats) -> Floats:
    """A few rows that stand for an episode, closest together at its start."""
    if (count := len(signatures)) <= SAMPLED_ROWS:
        return signatures
    rest = np.geomspace(1, count - SAMPLED_ROWS + 1, SAMPLED_ROWS).round().astype(int) - 1
    sample: Floats = signatures[np.arange(SAMPLED_ROWS) + rest]
    return sample
