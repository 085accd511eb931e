"""The process monitor."""

import copy
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearwise import snapshot
from nearwise.data.features import Columns, Features
from nearwise.data.keys import as_key
from nearwise.data.messages import quoted
from nearwise.data.parameters import Choice, as_count
from nearwise.data.times import Time, seconds
from nearwise.errors import InputError, UnknownIdError
from nearwise.monitor import fitting, persistence, version1
from nearwise.monitor.alarms import Alarm, Annunciator, Reason, State, Verdict, largest_parts
from nearwise.monitor.baseline import Baseline, NormalModel
from nearwise.monitor.clock import Clock, increasing_seconds, later
from nearwise.monitor.detector import Detector
from nearwise.monitor.faults import UNKNOWN, Episode, FaultLibrary, Match, nearest_first, new_tuple
from nearwise.monitor.gaussian import Floats
from nearwise.monitor.marks import with_mark
from nearwise.monitor.recording import Recording, as_table, most_rows
from nearwise.monitor.settings import (
    FITTED,
    LEARNED,
    Label,
    Settings,
    Tag,
    Treatment,
    rows_until_running,
)
from nearwise.monitor.version1 import VotingLibrary

FITS = {1: version1.fit, fitting.VERSION: fitting.fit}


class ProcessMonitor:
    """Detects faults in a stream of sensor rows, names them, and tells which tags moved.

    Rows are scored against a baseline of normal operation, which stays frozen until another is
    fitted. Faults are named by their nearest labelled episodes, under a metric that `OnlineLDML`
    learns. A call that raises `InputError` has changed nothing.

    Args:
        false_alarm_rate: The share of normal rows whose score may pass the limit.
        treatments: For any tag, "level" (hold it to its range in the baseline, even if it drifts
            there), "difference" (score only its change from row to row) or "ignore".
        open_after: An alarm opens after this many consecutive rows over the limit.
        close_after: It closes after this many consecutive rows under the deadband.
        deadband: How far under the limit those must be, as a share of it.
        smoothing: The weight of the previous score in the next.
        lags: How many earlier rows are scored with each, if the baseline is long enough.
        frozen_after: A tag is frozen after holding one value for this many rows, or for three
            times its longest hold in the baseline if that is more.
        period: The usual seconds between rows; by default, the median of recent intervals. A gap
            of ten periods closes an open alarm and restarts the filters.
        memory: The most rows that the fault library keeps for naming, at up to 64 an episode.
        seed: Seeds the fault library's learner.
        running: When the process runs, as `{"tag": "fan", "above": 0.5}` or with "below". Other
            rows are "off": they are not scored, and do not count in a baseline. So are as many
            rows after each start as the optional "settle" says.

    Examples:
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> def run(rows):
        ...     return rng.normal(size=(rows, 1)) + 0.1 * rng.normal(size=(rows, 3))
        >>> monitor = ProcessMonitor()
        >>> baseline = monitor.fit_baseline(run(500))
        >>> monitor.add_episode(run(100) + [0, 1, 0], "biased sensor")
        1
        >>> verdict = monitor.observe_many(run(30) + [0, 1, 0])[-1]
        >>> verdict.state, verdict.fault, verdict.tags[0].tag
        ('alarm', 'biased sensor', 1)
    """

    def __init__(
        self,
        false_alarm_rate: float = 0.01,
        *,
        treatments: Mapping[Any, Treatment] | None = None,
        open_after: int = 3,
        close_after: int = 10,
        deadband: float = 0.1,
        smoothing: float = 0.7,
        lags: int = 2,
        frozen_after: int = 30,
        period: float | None = None,
        memory: int = 8192,
        seed: int = 0,
        running: Mapping[str, Any] | None = None,
    ) -> None:
        self._settings = Settings(
            false_alarm_rate=false_alarm_rate,
            treatments={} if treatments is None else treatments,
            open_after=open_after,
            close_after=close_after,
            deadband=deadband,
            smoothing=smoothing,
            lags=lags,
            frozen_after=frozen_after,
            period=period,
            memory=memory,
            seed=seed,
            running=running,
        )
        # What the monitor was given. `_model` is as fitted, and the detector's has the marks too.
        self._normal: Recording | None = None
        self._model: NormalModel | None = None
        self._episodes: dict[int, Episode] = {}
        self._last_episode = 0
        self._learned: FaultLibrary | VotingLibrary | None = None
        # Where the stream stands.
        self._columns = Columns()
        self._detector: Detector | None = None
        self._annunciator = Annunciator()
        self._clock = Clock(self._settings.period)
        self._rows_until_running = 0

    @property
    def settings(self) -> dict[str, Any]:
        """The parameters, by name."""
        return self._settings.to_dict()

    @property
    def baseline(self) -> Baseline | None:
        """What the monitor knows of normal operation, once it has been fitted."""
        return None if self._model is None else self._model.baseline

    @property
    def episodes(self) -> dict[int, Label]:
        """Each taught fault's label by its episode's id, oldest first."""
        return {id: each.label for id, each in self._episodes.items() if each.label is not None}

    @property
    def marks(self) -> tuple[int, ...]:
        """The ids of the stretches that were marked as normal, oldest first."""
        return tuple(id for id, episode in self._episodes.items() if episode.label is None)

    @property
    def faults(self) -> tuple[Label, ...]:
        """The labels that can be named. Asking has them learned, if a change still calls for it."""
        return () if self._detector is None else self._library(self._detector).labels

    @property
    def alarm(self) -> Alarm | None:
        """The open alarm."""
        return self._annunciator.alarm

    @property
    def alarms_opened(self) -> int:
        """How many alarms have opened, which is the id of the last."""
        return self._annunciator.opened

    @property
    def period(self) -> float | None:
        """The usual seconds between rows."""
        return self._clock.period

    @property
    def warnings(self) -> tuple[str, ...]:
        """Sentences on what the recent rows call for. The baseline has warnings of its own."""
        warnings = []
        if standing := self._annunciator.standing():
            warnings.append(
                f"The monitor has been in alarm for {standing[0]:.0%} of its recent rows, mostly "
                f"because of {quoted(*standing[1])}. If that is no fault, mark it as normal or set "
                "a baseline that holds it."
            )
        if self._detector is not None and (rounded := self._detector.rounded):
            warnings.append(
                "Rounded more coarsely than in the baseline, so their smallest shifts now go "
                f"unseen: {quoted(*rounded)}."
            )
        return tuple(warnings)

    @property
    def nbytes(self) -> int:
        """Roughly the memory in use."""
        recordings = [episode.recording for episode in self._episodes.values()]
        total = sum(each.values.nbytes + each.times.nbytes for each in recordings)
        if self._detector is not None and self._normal is not None:
            total += self._normal.values.nbytes + self._normal.times.nbytes
            total += sum(
                4 * each.gaussian.precision.nbytes for each in self._detector.model.regions
            )
        return total + (0 if self._learned is None else self._learned.nbytes)

    def fit_baseline(self, X: Any, times: Any = None, version: int = fitting.VERSION) -> Baseline:
        """Take rows in time order as normal operation, in place of any earlier baseline.

        Args:
            X: A data frame, a 2-D array or a list of dicts, or a list of those for separate
                stretches. Of more than 4 million values, evenly spread runs of rows are kept.
            times: The rows' times, shaped like `X`. Stretches are also cut at their gaps.
            version: The method: see `Baseline.version`.

        Returns:
            The baseline. Read its `warnings` and `sensitivity` before going live.

        Raises:
            InputError: If there are too few rows, or no tag moves.
        """
        settings = self._settings
        version = Choice(tuple(FITS)).check("version", version)
        normal = Recording.of(X, times, settings.period, _Unignored(settings))
        if version > 1:
            normal = normal.thinned(most_rows(len(normal.tags)))
        return self._fit(normal, settings, version)

    def take_baseline(self, other: "ProcessMonitor") -> None:
        """Take over another monitor's baseline, with the parameters that its fit rests on.

        This is quick, so a fit can be made on a `copy` while this monitor goes on observing. The
        episodes and marks stay this monitor's own. An open alarm closes.
        """
        normal, model, theirs, *_ = other._taught()  # noqa: SLF001
        if normal is None or model is None:
            raise InputError("The other monitor has no baseline. Fit one first.")
        settings = replace(self._settings, **{name: getattr(theirs, name) for name in FITTED})
        self._install(normal, model, settings)
        self.take_faults(other)

    def take_faults(self, other: "ProcessMonitor") -> None:
        """Take over what a `copy` has learned of the faults, if both have had the same changes.

        Otherwise the next row over the limit waits for that learning. No verdict changes by it.
        """
        _, model, settings, episodes, learned = other._taught()  # noqa: SLF001
        alike = (other.episodes, other.marks) == (self.episodes, self.marks) and all(
            np.array_equal(episodes[id].recording.values, own.recording.values, equal_nan=True)
            for id, own in self._episodes.items()
        )
        if alike and model is self._model and not settings.differ(self._settings, LEARNED):
            self._learned = self._learned or learned

    def add_episode(self, X: Any, label: Label, times: Any = None) -> int:
        """Teach a fault by rows in time order, before or after the baseline.

        Args:
            X: The rows, as for `fit_baseline`. They teach whether they are over the limit or not.
            label: The fault's name.
            times: As for `fit_baseline`.

        Returns:
            The episode's id.
        """
        episode = Episode(_as_label(label), self._recording(X, times))
        learned = self._learned
        self._learned = (
            learned.with_episode(episode) if isinstance(learned, VotingLibrary) else None
        )
        return self._keep(episode)

    def mark_normal(self, X: Any, times: Any = None) -> int:
        """Quiet rows like these from now on, under this baseline and later ones.

        The limit does not move, and a fault in the marked state still alarms.

        Args:
            X: The rows, as for `fit_baseline`: those of a false alarm, say, or of a new load.
            times: As for `fit_baseline`.

        Returns:
            An id among the episodes', by which `remove_episode` undoes the mark.
        """
        recording = self._recording(X, times)
        if self._detector is not None:
            self._swap_detector(with_mark(self._detector.model, self._settings, recording))
            self._annunciator.forget_recent()
        return self._keep(Episode(None, recording))

    def rename_episode(self, id: int, label: Label) -> None:
        """Give a taught fault's episode another label."""
        old, label = self._episode(id), _as_label(label)
        if old.label is None:
            raise InputError(f"Episode {id} is a mark of normal operation, which has no label.")
        self._episodes[id], self._learned = replace(old, label=label), None
        if old.label not in self.episodes.values():
            self._annunciator.relabel(old.label, label)

    def remove_episode(self, id: int) -> None:
        """Leave the monitor as it would be had an episode or a mark never been added."""
        label = self._episode(id).label
        del self._episodes[id]
        if label is not None:
            self._learned = None
            if label not in self.episodes.values():
                self._annunciator.relabel(label, None)
        elif self._model is not None:
            self._swap_detector(self._with_marks(self._model, self._settings))

    def observe(self, x: Features, time: Time | None = None) -> Verdict:
        """Judge the next row.

        Args:
            x: The tags' values by name. Tags outside the baseline are passed over.
            time: A datetime, ISO 8601 text or epoch seconds. It must be later than the last, and
                by default is one period on.
        """
        clock = self._clock
        when = clock.upcoming() if time is None else later(seconds(time), clock.last)
        return self._step(self._columns.vector(x), when)

    def observe_many(self, X: Any, times: Any = None) -> list[Verdict]:
        """Judge the rows of a data frame or a 2-D array, exactly as `observe` would."""
        return list(self.observe_each(X, times))

    def observe_each(self, X: Any, times: Any = None) -> Iterator[Verdict]:
        """As `observe_many`, but judge each row only when its verdict is asked for."""
        rows = self._columns.matrix(as_table(X, self._columns.index))
        if times is None:
            times = [self._clock.upcoming(row) for row in range(len(rows))]
        else:
            times = increasing_seconds(times, len(rows), self._clock.last)
        return map(self._step, rows, times)

    def score_one(self, x: Features) -> float:
        """Score a row as if it came next, and change nothing. See also `AnomalyDetector`.

        Returns:
            `severity / (1 + severity)`, which is 0.5 at the limit; 0 for a row that has no score.
        """
        if (detector := self._detector) is None:
            raise InputError("A row is scored against a baseline. Set one first.")
        row = self._columns.vector(x)
        severity = 0.0 if self._wait_after(row) else detector.peek(row[: detector.width])
        return severity / (1 + severity)

    def similar(self, X: Any, k: int = 5) -> list[Match]:
        """Return the `k` taught episodes most like the rows of `X`, nearest first."""
        nearest = list(self.distances(X, {}).items())[: as_count(k, "k", 1)]
        return [Match(id, self._episodes[id].label, distance) for id, distance in nearest]

    def distances(self, X: Any, others: Mapping[int, Any]) -> dict[int, float]:
        """Return how far the rows of `X` are from each episode, nearest first.

        Args:
            X: The rows.
            others: More tables to compare with, under ids that no episode has.
        """
        if self._detector is None:
            raise InputError("Episodes are compared against a baseline. Set one first.")
        library, needed = self._library(self._detector), self._columns.index
        candidates = {id: self._episodes[id].recording for id in self.episodes}
        candidates |= {id: Recording.of(rows, needed=needed) for id, rows in others.items()}
        points = library.embed(Recording.of(X, needed=needed))
        return nearest_first(points, {id: library.embed(each) for id, each in candidates.items()})

    def configure(self, **changes: Any) -> None:
        """Change parameters, keeping the baseline's rows, the episodes and the marks.

        A change to what the limit rests on fits the baseline again, which closes an open alarm.
        """
        before, settings = self._settings, self._changed(changes)
        if self._normal is not None and self._model is not None and settings.differ(before, FITTED):
            self._fit(self._normal, settings, self._model.baseline.version)
        self._settings, self._clock.fixed_period = settings, settings.period
        if self._detector is not None and settings.differ(before, LEARNED):
            self._swap_detector(self._detector.model)
            self._learned = None

    def refits(self, **changes: Any) -> bool:
        """Tell whether `configure` would fit the baseline again for these changes."""
        return self._changed(changes).differ(self._settings, FITTED) and self._model is not None

    def restart(self) -> None:
        """Close any alarm and forget the rows observed, so that the next may have any time."""
        self._annunciator.close(self._clock.last, "restart")
        self._annunciator.forget_recent()
        self._clock.last, self._rows_until_running = None, 0
        if self._detector is not None:
            self._detector.reset()

    def copy(self) -> Self:
        """Return an independent monitor that goes on exactly as this one would. It is cheap."""
        other = object.__new__(type(self))
        detector = self._detector and Detector(self._detector.model, self._settings)
        vars(other).update(
            vars(self),
            _episodes=dict(self._episodes),
            _detector=detector,
            _clock=copy.copy(self._clock),
        )
        other.resume(*self.position())
        return other

    def position(self) -> tuple[dict[str, Any], snapshot.Arrays]:
        """Return where the stream stands, as a few JSON values and small arrays."""
        return persistence.dump_stream(
            self._clock, self._annunciator, self._detector, self._rows_until_running
        )

    def resume(self, fields: Mapping[str, Any], arrays: snapshot.Arrays) -> None:
        """Go to a `position` that was taken under the same baseline."""
        self._annunciator, self._rows_until_running = persistence.load_stream(
            fields, arrays, self._clock, self._detector
        )

    def save(self, file: snapshot.File) -> None:
        """Write everything to a path or a binary file, which `nearwise.load` reads."""
        snapshot.write(file, snapshot.pack(*self.to_state()))

    def to_state(self) -> tuple[dict[str, Any], snapshot.Arrays]:
        """Return what `save` writes, as JSON values and arrays, to embed in another snapshot."""
        if self._detector is not None and self._detector.model.baseline.version == 1:
            self._library(self._detector)
        return persistence.dump(self._taught(), self._last_episode, self.position())

    @classmethod
    def from_state(cls, header: dict[str, Any], arrays: snapshot.Arrays) -> Self:
        """Return the monitor whose `to_state` gave these."""
        self = cls()
        cls._load(self, header, arrays)
        return self

    _restore = from_state  # Pickles of nearwise 0.1 call it by this name.

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy of each array would part the detector's views of its state.
        return self.from_state, self.to_state()

    def _load(self, header: dict[str, Any], arrays: snapshot.Arrays) -> None:
        taught, self._last_episode = persistence.load(header, arrays)
        self._settings, self._episodes = taught.settings, taught.episodes
        self._clock = Clock(taught.settings.period)
        if taught.normal is not None and taught.model is not None:
            self._install(taught.normal, taught.model, taught.settings)
        self._learned = taught.library
        self.resume(header["position"], arrays)

    def _taught(self) -> persistence.Taught:
        return persistence.Taught(
            self._normal, self._model, self._settings, self._episodes, self._learned
        )

    def _step(self, row: Floats, time: float) -> Verdict:
        last = self._clock.last
        if self._clock.advance(time):
            self._interrupt(last, "gap")
        if (detector := self._detector) is None:
            return Verdict(time, "no_baseline")
        limit, annunciator, settings = detector.limit, self._annunciator, self._settings
        if settings.running is not None:
            was_running = not self._rows_until_running
            self._rows_until_running = self._wait_after(row)
            if self._rows_until_running:
                if was_running:
                    self._interrupt(time, "off")
                return Verdict(time, "off", None, limit)
            row = row[: detector.width]

        score = detector.step(row)
        missing, frozen = detector.missing, detector.frozen
        if score is None:
            alarm = annunciator.alarm
            return Verdict(time, "no_data", None, limit, None, (), missing, frozen, alarm)
        joined = None
        if score > limit:
            joined = annunciator.over(time, score, limit, detector.distance, settings)
        else:
            annunciator.under(time, score, limit, settings)
            if annunciator.pending is None:
                verdict = new_tuple(
                    Verdict, (time, "normal", score, limit, None, (), missing, frozen, None)
                )
                verdict.severity = detector.severity
                return verdict

        detector.explain()
        fault, candidates = self._library(detector).name(detector)
        tags = largest_parts(annunciator.tags, detector, time)
        alarm = annunciator.alarm
        state: State = "normal" if alarm is None else "alarm"
        verdict = new_tuple(
            Verdict, (time, state, score, limit, fault, tags, missing, frozen, alarm)
        )
        verdict.severity, verdict.candidates = detector.severity, candidates
        if joined is not None:
            annunciator.gather(joined, verdict, detector)
        return verdict

    def _wait_after(self, row: Floats) -> int:
        if (running := self._settings.running) is None:
            return 0
        value = row.item(self._columns.index[running["tag"]])
        return rows_until_running(running, value, self._rows_until_running)

    def _interrupt(self, time: float | None, reason: Reason) -> None:
        self._annunciator.close(time, reason)
        if self._detector is not None:
            self._detector.restart()

    def _library(self, detector: Detector) -> FaultLibrary | VotingLibrary:
        """The fault library, learned when first needed, so that many changes learn it once."""
        if self._learned is None:
            faults = [self._episodes[id] for id in self.episodes]
            if self._model is not None and self._model.baseline.version == 1:
                self._learned = VotingLibrary(self._model, self._settings, faults)
            else:
                self._learned = FaultLibrary(detector.model, self._settings, faults)
        return self._learned

    def _fit(self, normal: Recording, settings: Settings, version: int) -> Baseline:
        model = FITS[version](normal.while_running(settings.running), settings)
        self._install(normal, model, settings)
        return model.baseline

    def _install(self, normal: Recording, model: NormalModel, settings: Settings) -> None:
        """Judge by another baseline. An open alarm closes, since its limit no longer stands."""
        self._detector = Detector(self._with_marks(model, settings), settings)
        self._normal, self._model, self._settings, self._learned = normal, model, settings, None
        tags = model.baseline.watched
        self._annunciator.close(self._clock.last, "baseline")
        self._annunciator = Annunciator(tags, self._annunciator.opened)
        switch = [] if settings.running is None else [settings.running["tag"]]
        self._columns = Columns(dict.fromkeys([*tags, *switch]))
        if not switch:
            self._rows_until_running = 0

    def _with_marks(self, model: NormalModel, settings: Settings) -> NormalModel:
        for id in self.marks:
            model = with_mark(model, settings, self._episodes[id].recording)
        return model

    def _swap_detector(self, model: NormalModel) -> None:
        """Go on from the same position, under the same baseline with other marks or settings."""
        old, self._detector = self._detector, Detector(model, self._settings)
        if old is not None:
            self._detector.resume(old.state, persistence.VERSION)
            if model is not old.model and model.baseline.version > 1:
                self._learned = None

    def _recording(self, X: Any, times: Any) -> Recording:
        needed = _Unignored(self._settings) if self._model is None else self._columns.index
        recording = Recording.of(X, times, self._settings.period, needed)
        if np.isnan(recording.values).all():
            raise InputError("An episode needs at least one row, and these have no values.")
        if self._model is not None:
            self._model.baseline.require_tags(recording.tags)
        return recording

    def _keep(self, episode: Episode) -> int:
        self._last_episode += 1
        self._episodes[self._last_episode] = episode
        return self._last_episode

    def _episode(self, id: int) -> Episode:
        if id not in self._episodes:
            raise UnknownIdError(f"There is no episode {id!r}.")
        return self._episodes[id]

    def _changed(self, changes: Mapping[str, Any]) -> Settings:
        if unknown := sorted(changes.keys() - self.settings.keys()):
            raise InputError(f"{unknown[0]!r} is not one of {', '.join(self.settings)}.")
        return replace(self._settings, **changes)


@dataclass(frozen=True)
class _Unignored(Container[Tag]):
    """The tags that must hold numbers while no baseline says which are needed."""

    settings: Settings

    def __contains__(self, tag: object) -> bool:
        running = self.settings.running or {}
        return self.settings.treatments.get(tag) != "ignore" or tag == running.get("tag")


def _as_label(label: Label) -> Label:
    label = as_key(label, "A label")
    if label in (None, "", UNKNOWN):
        raise InputError(f"A fault cannot be called {label!r}. Give it a name of its own.")
    return label
