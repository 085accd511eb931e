"""The process monitor."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from nearwise import snapshot
from nearwise._inputs.features import Features
from nearwise._inputs.keys import as_key
from nearwise._inputs.parameters import as_count
from nearwise._inputs.times import Time, seconds
from nearwise.errors import InputError, UnknownIdError
from nearwise.monitor import saving
from nearwise.monitor.alarms import Alarm, Verdict
from nearwise.monitor.baseline import Baseline, fit
from nearwise.monitor.faults import UNKNOWN, Episode, FaultLibrary, Match
from nearwise.monitor.pace import increasing_seconds, later
from nearwise.monitor.recording import Recording, to_block
from nearwise.monitor.settings import Label, Settings, Treatment
from nearwise.monitor.watch import Judge, Watch


class ProcessMonitor:
    """Detects faults in a stream of sensor rows, names them, and tells which tags moved.

    Rows are scored against a baseline of normal operation, which stays frozen until another is
    fitted. Faults are named by their nearest labelled episodes, under a metric that `OnlineLDML`
    learns. A call that raises `InputError` has changed nothing.

    Args:
        false_alarm_rate: The share of normal rows whose score may pass the limit.
        treatments: For any tag, "level", "difference" (score its change from row to row) or
            "ignore". By default, tags that drift in the baseline are scored by difference.
        open_after: An alarm opens after this many consecutive rows over the limit.
        close_after: It closes after this many consecutive rows under the deadband.
        deadband: How far under the limit those must be, as a share of it.
        smoothing: The weight of the previous score in the next.
        lags: How many earlier rows are scored with each, if the baseline is long enough.
        frozen_after: A tag is frozen after holding one value for this many rows, or for three
            times its longest hold in the baseline if that is more.
        period: The usual seconds between rows; by default, the median of recent intervals. A gap
            of ten periods closes an open alarm and restarts the filters.
        memory: The most rows that the fault library keeps for naming, at up to 128 an episode.
        seed: Seeds the fault library's learner.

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
    ) -> None:
        self._watch = Watch(
            Settings(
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
            )
        )
        self._normal: Recording | None = None
        self._episodes: dict[int, Episode] = {}
        self._last_episode = 0

    @property
    def settings(self) -> dict[str, Any]:
        """The parameters, by name."""
        return self._watch.settings.to_dict()

    @property
    def baseline(self) -> Baseline | None:
        return None if self._watch.judge is None else self._watch.judge.baseline

    @property
    def episodes(self) -> dict[int, Label]:
        """Each episode's label by its id, oldest first."""
        return {id: episode.label for id, episode in self._episodes.items()}

    @property
    def alarm(self) -> Alarm | None:
        """The open alarm."""
        return self._watch.gate.alarm

    @property
    def faults(self) -> tuple[Label, ...]:
        """The labels that can be named: those with a row over the limit in the memory."""
        return () if self._watch.judge is None else tuple(self._watch.judge.library.learner.labels)

    @property
    def period(self) -> float | None:
        """The usual seconds between rows."""
        return self._watch.pace.period

    @property
    def alarms_opened(self) -> int:
        """How many alarms have opened, which is the id of the last."""
        return self._watch.gate.opened

    def position(self) -> tuple[dict[str, Any], snapshot.Arrays]:
        """Where the stream stands, as JSON and arrays."""
        return self._watch.position()

    def resume(self, fields: Mapping[str, Any], arrays: snapshot.Arrays) -> None:
        """Go to a `position` that was taken under the same baseline."""
        self._watch.resume(fields, arrays)

    @property
    def nbytes(self) -> int:
        """Roughly the memory in use."""
        total = sum(episode.recording.values.nbytes for episode in self._episodes.values())
        if (judge := self._watch.judge) is not None and self._normal is not None:
            total += self._normal.values.nbytes + judge.library.learner.nbytes
            total += 2 * judge.reference.gaussian.precision.nbytes
        return total

    def fit_baseline(self, X: Any, times: Any = None) -> Baseline:
        """Take rows in time order as normal operation, in place of any earlier baseline.

        `X` is a data frame or a 2-D array, or a list of those for separate stretches. With
        `times`, which are shaped like the rows, stretches are also cut at gaps.
        """
        settings = self._watch.settings
        return self._adopt(Recording.of(X, times, settings.period), settings)

    def add_episode(self, X: Any, label: Label, times: Any = None) -> int:
        """Teach a fault by rows in time order, before or after the baseline. Returns an id."""
        label = as_key(label, "A label")
        if label in (None, "", UNKNOWN):
            raise InputError(f"A fault cannot be called {label!r}. Give it a name of its own.")
        episode = Episode(label, Recording.of(X, times, self._watch.settings.period))
        if np.isnan(episode.recording.values).all():
            raise InputError("An episode needs at least one row, and these have no values.")
        if (judge := self._watch.judge) is not None:
            judge.reference.require_tags(episode.recording.tags)
            judge.library.learn(episode)
        self._last_episode += 1
        self._episodes[self._last_episode] = episode
        return self._last_episode

    def remove_episode(self, id: int) -> None:
        """Leave the fault library as it would be had the episode never been added."""
        if id not in self._episodes:
            raise UnknownIdError(f"There is no episode {id!r}.")
        del self._episodes[id]
        if (judge := self._watch.judge) is not None:
            episodes = self._episodes.values()
            judge.library = FaultLibrary(judge.reference, self._watch.settings, episodes)

    def observe(self, x: Features, time: Time | None = None) -> Verdict:
        """Judge the next row. Tags outside the baseline are passed over.

        `time` is a datetime, ISO 8601 text or epoch seconds. It must be later than the last, and
        by default is one period on.
        """
        watch = self._watch
        when = watch.pace.upcoming() if time is None else later(seconds(time), watch.pace.last)
        return watch.step(watch.columns.vector(x), when)

    def observe_many(self, X: Any, times: Any = None) -> list[Verdict]:
        """Judge the rows of a data frame or a 2-D array, exactly as `observe` would."""
        return list(self.observe_each(X, times))

    def observe_each(self, X: Any, times: Any = None) -> Iterator[Verdict]:
        """As `observe_many`, but judge each row only when its verdict is asked for."""
        rows = self._watch.columns.matrix(to_block(X))
        pace = self._watch.pace
        if times is None:
            times = [pace.upcoming(row) for row in range(len(rows))]
        else:
            times = increasing_seconds(times, len(rows), pace.last)
        return map(self._watch.step, rows, times)

    def similar(self, X: Any, k: int = 5) -> list[Match]:
        """The `k` episodes most like the rows of `X`, nearest first."""
        nearest = list(self.distances(X, {}).items())[: as_count(k, "k", 1)]
        return [Match(id, self._episodes[id].label, distance) for id, distance in nearest]

    def configure(self, **changes: Any) -> None:
        """Change parameters, keeping the baseline's rows and the episodes.

        A change to what the limit rests on fits the baseline again, which closes an open alarm.
        """
        if unknown := sorted(changes.keys() - self.settings.keys()):
            raise InputError(f"{unknown[0]!r} is not one of {', '.join(self.settings)}.")
        watch = self._watch
        settings = replace(watch.settings, **changes)
        if self._normal is not None and settings.refits(watch.settings):
            self._adopt(self._normal, settings)
        elif watch.judge is not None and settings.relearns(watch.settings):
            judge = Judge(watch.judge.reference, settings, self._episodes.values())
            judge.detector.state[:] = watch.judge.detector.state
            watch.judge = judge
        watch.settings, watch.pace.fixed_period = settings, settings.period

    def restart(self) -> None:
        """Close any alarm and forget the rows observed, so that the next may have any time."""
        self._watch.interrupt(self._watch.pace.last)
        self._watch.pace.last = None

    def save(self, file: snapshot.File) -> None:
        """Write everything to a path or a binary file, which `nearwise.load` reads."""
        snapshot.write(file, snapshot.pack(*self.to_state()))

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            self.from_state,
            self.to_state(),
        )  # A copy of each array would part the filters' views.

    def to_state(self) -> tuple[dict[str, Any], snapshot.Arrays]:
        return saving.state(self._watch, self._normal, self._episodes, self._last_episode)

    @classmethod
    def from_state(cls, header: dict[str, Any], arrays: snapshot.Arrays) -> Self:
        self = cls()
        self._watch, self._normal, self._episodes, self._last_episode = saving.parts(header, arrays)
        return self

    def _adopt(self, normal: Recording, settings: Settings) -> Baseline:
        reference = fit(normal.tags, normal.stretches(normal.tags), settings)
        self._watch.appoint(Judge(reference, settings, self._episodes.values()))
        self._normal = normal
        return reference.baseline

    def distances(self, X: Any, others: Mapping[int, Any]) -> dict[int, float]:
        """From the rows of `X` to each episode, and to other tables under ids of their own."""
        if (judge := self._watch.judge) is None:
            raise InputError("Episodes are compared against a baseline. Set one first.")
        candidates = {id: episode.recording for id, episode in self._episodes.items()}
        candidates |= {id: Recording.of(rows) for id, rows in others.items()}
        return judge.library.distances(Recording.of(X), candidates)
