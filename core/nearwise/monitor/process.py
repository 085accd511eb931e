"""The process monitor, which joins a baseline, what has been taught, and a stream."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any, Self

import numpy as np

from nearwise import snapshot
from nearwise._exported import exported
from nearwise.data.features import Features
from nearwise.data.messages import quoted
from nearwise.data.parameters import as_count
from nearwise.data.times import Time, seconds
from nearwise.errors import InputError
from nearwise.migrations import Header, State
from nearwise.migrations.monitors import MONITOR_FORMAT
from nearwise.monitor.baseline.value import Baseline, fit_baseline
from nearwise.monitor.faults.library import FaultLibrary, Match
from nearwise.monitor.faults.signature import Signature, read_signature
from nearwise.monitor.recording import RUN_ROWS, Recording, as_table
from nearwise.monitor.settings import (
    FITTED,
    LEARNED,
    MonitorSettings,
    NeededTags,
    Treatment,
    is_off,
)
from nearwise.monitor.stream.accepted import AcceptedDrift, Shifts, checked_drift
from nearwise.monitor.stream.detector import Detector
from nearwise.monitor.stream.evidence import Candidate
from nearwise.monitor.stream.expected import Expectations, expectations
from nearwise.monitor.stream.judge import Stream
from nearwise.monitor.stream.position import dump_position, load_position
from nearwise.monitor.stream.verdict import Alarm, Verdict
from nearwise.monitor.teaching import Example, Teaching
from nearwise.monitor.terms import Floats, Label, Tag
from nearwise.monitor.timing import all_seconds, increasing_seconds, later


@exported
class ProcessMonitor:
    """Detects faults in a stream of sensor rows, names them, and tells which tags moved.

    Rows are scored against a baseline of normal operation, which stays frozen until another is
    fitted. Faults are named by their nearest labelled episodes, under a metric that `OnlineLDML`
    learns. A call that raises `InputError` has changed nothing.

    Args:
        false_alarm_rate: The share of normal rows whose score may pass the limit.
        treatments: For any tag, "level" (hold it to its range in the baseline, even if it drifts
            there), "difference" (score only its change from row to row) or "ignore".
        open_after: An alarm opens after this many consecutive rows over the limit, or a few
            more if they are barely over.
        close_after: It closes after this many consecutive rows under the deadband.
        deadband: How far under the limit those must be, as a share of it.
        smoothing: The weight of the previous score in the next.
        lags: How many earlier rows are scored with each, if the baseline is long enough.
        frozen_after: A tag is frozen after holding one value for this many rows, or for three
            times its longest hold in the baseline if that is more.
        period: The usual seconds between rows; by default, the median of recent intervals. A gap
            of ten periods closes a sudden alarm and restarts the filters.
        memory: The most rows that the fault library keeps for naming, at up to 64 an episode.
        seed: Seeds the fault library's learner.
        running: When the process runs, as `{"tag": "fan", "above": 0.5}` or with "below". Other
            rows are "off": they are not scored, and do not count in a baseline. So are as many
            rows after each start as the optional "settle" says.
        inputs: Tags such as load and weather, which set the level and the spread of the others.
            They never alarm, and are never blamed.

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
        inputs: Sequence[Any] | None = None,
    ) -> None:
        settings = MonitorSettings(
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
            inputs=() if inputs is None else inputs,
        )
        self._baseline: Baseline | None = None
        self._teaching = Teaching()
        self._library: FaultLibrary | None = None  # Learned when needed, so once for many changes.
        self._stream = Stream(settings)

    @property
    def parameters(self) -> MonitorSettings:
        """The parameters, as one value."""
        return self._stream.settings

    @property
    def settings(self) -> dict[str, Any]:
        """The parameters, by name."""
        return asdict(self.parameters)

    @property
    def baseline(self) -> Baseline | None:
        """What the monitor knows of normal operation, with its marks, once it has a baseline."""
        return self._baseline

    @property
    def episodes(self) -> dict[int, Label]:
        """Each taught fault's label by its episode's id, oldest first."""
        return {id: episode.label for id, episode in self._teaching.episodes.items()}

    @property
    def marks(self) -> tuple[int, ...]:
        """The ids of the stretches that were marked as normal, oldest first."""
        return tuple(self._teaching.marks)

    @property
    def fault_library(self) -> FaultLibrary | None:
        """What names faults, given a baseline. Asking has it learned, if a change calls for it."""
        return None if self._baseline is None else self._learned()

    @property
    def faults(self) -> tuple[Label, ...]:
        """The labels that can be named: those of the `fault_library`."""
        return () if self._baseline is None else self._learned().labels

    @property
    def alarm(self) -> Alarm | None:
        """The open sudden alarm, or else the open drift."""
        return self._stream.annunciator.alarm

    @property
    def drift(self) -> Alarm | None:
        """The open drift."""
        return self._stream.annunciator.drift

    @property
    def open_alarms(self) -> tuple[Alarm, ...]:
        """The open drift, and then the open sudden alarm, as far as there are any."""
        return tuple(filter(None, (self.drift, self._stream.annunciator.sudden)))

    @property
    def offsets(self) -> dict[Tag, float]:
        """How far each tag has drifted from its usual level, in its units."""
        detector = self._stream.detector
        if detector is None:
            return {}
        offsets = detector.offsets.slow * detector.model.scale
        return dict(zip(detector.model.tags, offsets.tolist(), strict=False))

    @property
    def accepted(self) -> dict[int, AcceptedDrift]:
        """The accepted drifts that hold under the baseline, by id."""
        return self._teaching.accepted(self._baseline)

    @property
    def alarms_opened(self) -> int:
        """How many alarms have opened, which is the id of the last."""
        return self._stream.annunciator.counts.opened

    @property
    def period(self) -> float | None:
        """The usual seconds between rows."""
        return self._stream.clock.period

    @property
    def warnings(self) -> tuple[str, ...]:
        """Sentences on what the recent rows call for. The baseline has warnings of its own."""
        warnings = []
        if standing := self._stream.annunciator.standing():
            warnings.append(
                f"The monitor has been in alarm for {standing[0]:.0%} of its recent rows, mostly "
                f"because of {quoted(*standing[1])}. If that is no fault, mark it as normal or set "
                "a baseline that holds it."
            )
        annunciator = self._stream.annunciator
        if spiking := [annunciator.tags[tag] for tag in annunciator.chatter.chattering()]:
            warnings.append(
                "Spiking again and again, so a spike like the last ones now seldom opens an alarm: "
                f"{quoted(*spiking)}."
            )
        detector = self._stream.detector
        if detector is not None and (rounded := detector.rounded):
            warnings.append(
                "Rounded more coarsely than in the baseline, so their smallest shifts now go "
                f"unseen: {quoted(*rounded)}."
            )
        if detector is not None and (frozen := detector.frozen_inputs):
            warnings.append(
                f"Inputs that have held one value for unusually long: {quoted(*frozen)}. If one is "
                "stuck, the tags that it explains are blamed for its moves."
            )
        return tuple(warnings)

    @property
    def nbytes(self) -> int:
        """Roughly the memory in use."""
        parts = (self._baseline, self._teaching, self._library)
        return sum(part.nbytes for part in parts if part is not None)

    def fit_baseline(self, X: Any, times: Any = None) -> Baseline:
        """Take rows in time order as normal operation, in place of any earlier baseline.

        Args:
            X: A data frame, a 2-D array or a list of dicts, or a list of those for separate
                stretches. Of more than 4 million values, evenly spread runs of rows are kept.
            times: The rows' times, shaped like `X`. Stretches are also cut at their gaps.

        Returns:
            The baseline. Read its `warnings` and `sensitivity` before going live.

        Raises:
            InputError: If there are too few rows, or no tag moves.
        """
        return self.set_baseline(fit_baseline(X, times, self.parameters))

    def set_baseline(self, baseline: Baseline) -> Baseline:
        """Judge by a baseline that was fitted elsewhere, which is quick. An open alarm closes.

        Args:
            baseline: Another monitor's, or what `nearwise.monitor.fit_baseline` returned. This
                monitor takes on the parameters that the fit rests on, and keeps its own episodes
                and marks.

        Returns:
            The baseline, with those marks.
        """
        settings = self.parameters.changed(**baseline.source.settings.only(FITTED))
        self._baseline = self._teaching.marked(baseline)
        self._library = None
        self._stream.begin(self._baseline.model, settings, self.accepted.values())
        return self._baseline

    def take_faults(self, library: FaultLibrary | None) -> None:
        """Take a `fault_library` that a copy has learned, so that no row waits for the learning.

        Args:
            library: It is passed over unless this monitor would learn just the same. So no
                verdict changes by it.
        """
        if library is None or self._baseline is None:
            return
        if library.source == self._teaching.digest(self._baseline, self.parameters):
            self._library = library

    def add_episode(self, X: Any, label: Label, times: Any = None, before: Any = None) -> int:
        """Teach a fault by rows in time order, before or after the baseline.

        Args:
            X: The rows, as for `fit_baseline`. They teach whether they are over the limit or not.
            label: The fault's name.
            times: As for `fit_baseline`.
            before: Healthy rows from before, best from over a tenth of the baseline's length. The
                fault is then the change from those, apart from any drift.

        Returns:
            The episode's id.
        """
        return self._teach(self._teaching.with_episode(label, self._example(X, times, before)))

    def signature(self, id: int) -> Signature:
        """Return how the episode with this `id` shows under the baseline, for others to `adopt`."""
        return self._teaching.signature(id, self._require_baseline(), self.parameters)

    def adopt(self, signature: Signature) -> int:
        """Teach a fault that a like unit has had.

        Args:
            signature: From that unit's monitor: its `signature` of an episode, or one of its
                `fault_library.signatures`. Tags are matched by name.

        Returns:
            An id among the episodes'.
        """
        if self._baseline is not None:
            self._baseline.require_tags(signature.tags)
        return self._teach(self._teaching.with_episode(signature.label, signature))

    def mark_normal(self, X: Any, times: Any = None, before: Any = None) -> int:
        """Quiet rows like these from now on, under this baseline and later ones.

        The limit does not move, and a fault in the marked state still alarms.

        Args:
            X: The rows, as for `fit_baseline`: those of a false alarm, say, or of a new load.
            times: As for `fit_baseline`.
            before: For a sudden alarm, as for `add_episode`. The mark is then of the change, and
                not of a drift beneath it. For a whole alarm, its last rows serve by default.

        Returns:
            An id among the episodes', by which `remove_episode` undoes the mark.
        """
        id = self._teach(self._teaching.with_mark(self._example(X, times, before)))
        if self._baseline is not None:
            self._adjust(self._teaching.marked_by(id, self._baseline), self.parameters)
            self._stream.annunciator.forget_recent()
        return id

    def accept_drift(
        self, offsets: Mapping[Any, float] | None = None, since: Time | None = None
    ) -> int:
        """Take the tags' present levels as normal. An open drift closes.

        This holds while the baseline rests on the same rows.

        Args:
            offsets: How far the tags' usual levels move. By default, the monitor's `offsets`.
            since: If given, rows up to this time are judged as before, also after a `restart`.

        Returns:
            An id among the episodes', by which `remove_episode` undoes it.
        """
        baseline = self._require_baseline()
        drift = checked_drift(self.offsets if offsets is None else offsets, since)
        id = self._teach(self._teaching.with_drift(drift, baseline))
        self._adjust(baseline, self.parameters)
        return id

    def rename_episode(self, id: int, label: Label) -> None:
        """Give the taught fault's episode with this `id` another `label`."""
        old = self._teaching.episode(id).label
        self._teach(self._teaching.renamed(id, label))
        self._relabel(old, self.episodes[id])

    def remove_episode(self, id: int) -> None:
        """Leave the monitor as it would be without the episode, mark or drift of this `id`."""
        label = self.episodes.get(id)
        self._teach(self._teaching.without(id))
        if label is not None:
            self._relabel(label, None)
        elif self._baseline is not None:
            self._adjust(self._teaching.marked(self._baseline), self.parameters)

    def observe(self, x: Features, time: Time | None = None) -> Verdict:
        """Judge the next row.

        Args:
            x: The tags' values by name. Tags outside the baseline are passed over.
            time: A datetime, ISO 8601 text or epoch seconds. It must be later than the last, and
                by default is one period on.
        """
        stream = self._stream
        clock = stream.clock
        when = clock.upcoming() if time is None else later(seconds(time), clock.last)
        return stream.step(self._name, stream.columns.vector(x), when)

    def observe_many(self, X: Any, times: Any = None) -> list[Verdict]:
        """Judge the rows of a data frame or a 2-D array, exactly as `observe` would."""
        return list(self.observe_each(X, times))

    def observe_each(self, X: Any, times: Any = None) -> Iterator[Verdict]:
        """As `observe_many`, but judge each row only when its verdict is asked for."""
        stream = self._stream
        rows = stream.columns.matrix(as_table(X, stream.columns.index))
        if times is None:
            times = [stream.clock.upcoming(row) for row in range(len(rows))]
        else:
            times = increasing_seconds(times, len(rows), stream.clock.last)
        return map(partial(stream.step, self._name), rows, times)

    def score_one(self, x: Features) -> float:
        """Score a row as if it came next, and change nothing. See also `AnomalyDetector`.

        Returns:
            `severity / (1 + severity)`, which is 0.5 at the limit; 0 for a row that has no score.
        """
        self._require_baseline()
        severity = self._stream.peek(self._stream.columns.vector(x))
        return severity / (1 + severity)

    def expected(self, X: Any, times: Any = None) -> Floats:
        """Return what each tag should read in each row, given the row's healthy tags and inputs.

        Args:
            X: Any rows. Each is taken by itself, and nothing changes.
            times: Their times, which matter only if a drift was accepted `since` some time.

        Returns:
            A column for each of `baseline.watched`. It has NaN where the process is off or most
            tags are missing, and for a tag that is scored by its changes.
        """
        return self._expectations(X, times)[1].given_others

    def deviations(self, X: Any, times: Any = None) -> Floats:
        """Return each reading less the centre of its mode, whose slow average is the `offsets`.

        The arguments and the result are shaped as for `expected`.
        """
        readings, found = self._expectations(X, times)
        return readings - found.centers

    def similar(self, X: Any, k: int = 5) -> list[Match]:
        """Return the `k` taught episodes most like the rows of `X`, nearest first."""
        nearest = list(self.distances(X, {}).items())[: as_count(k, "k", 1)]
        labels = self.episodes
        return [Match(id, labels[id], distance) for id, distance in nearest]

    def distances(self, X: Any, others: Mapping[int, Any]) -> dict[int, float]:
        """Return how far the rows of `X` are from each episode, nearest first.

        Args:
            X: The rows.
            others: More tables to compare with, under ids that no episode has.
        """
        baseline = self._require_baseline()

        def read(rows: Any) -> Signature:
            recording = Recording.of(rows, needed=self._stream.columns.index)
            model = baseline.model.shifted(self._teaching.shift(baseline, Example(recording)))
            return read_signature(model, self.parameters, recording, abnormal=True)

        signatures = {
            id: self._teaching.signature(id, baseline, self.parameters, abnormal=True)
            for id in self.episodes
        }
        signatures |= {id: read(rows) for id, rows in others.items()}
        return self._learned().distances(read(X), signatures)

    def configure(self, **changes: Any) -> None:
        """Change parameters, keeping the baseline's rows, the episodes and the marks.

        A change to what the limit rests on fits the baseline again, which closes an open alarm.
        """
        settings = self.parameters.changed(**changes)
        if self._baseline is not None and not self._baseline.fits(settings):
            self.set_baseline(self._baseline.refit(settings))
        if settings.only(LEARNED) != self.parameters.only(LEARNED):
            self._library = None
        self._adjust(self._baseline, settings)

    def restart(self, offsets: Mapping[Any, float] | None = None) -> None:
        """Close any alarm and forget the rows observed, so that the next may have any time.

        Args:
            offsets: How far the tags had drifted by the next row, if that is known. Otherwise a
                drift that is under way counts as sudden.
        """
        known = checked_drift(offsets or {}, None)
        self._stream.restart()
        if known.offsets and (detector := self._stream.detector) is not None:
            detector.seed(Shifts(detector.model, [known]).sums[-1])

    def copy(self) -> Self:
        """Return an independent monitor that goes on exactly as this one would. It is cheap."""
        stream = Stream(self.parameters)
        if self._baseline is not None:
            stream.begin(self._baseline.model, self.parameters, self.accepted.values())
        load_position(stream, *self.position())
        other = object.__new__(type(self))
        vars(other).update(vars(self), _stream=stream)
        return other

    def position(self) -> State:
        """Return where the stream stands, as a few JSON values and small arrays."""
        return dump_position(self._stream)

    def resume(self, fields: Mapping[str, Any], arrays: snapshot.Arrays) -> None:
        """Go to a `position` that was taken under the same baseline."""
        load_position(self._stream, fields, arrays)

    def save(self, file: snapshot.File) -> None:
        """Write everything to a path or a binary file, which `nearwise.load` reads."""
        snapshot.write(file, snapshot.pack(*self.to_state()))

    def to_state(self) -> State:
        """Return what `save` writes, as JSON values and arrays, to embed in another snapshot."""
        position, arrays = self.position()
        header = {
            "kind": "ProcessMonitor",
            "monitor_version": MONITOR_FORMAT.version,
            "settings": self.parameters.to_json(),
            "position": position,
            "baseline": None,
        }
        if self._baseline is not None:
            header["baseline"], fitted = self._baseline.to_state()
            arrays |= fitted
        return header | self._teaching.dump(arrays), arrays

    @classmethod
    def from_state(cls, header: Header, arrays: snapshot.Arrays) -> Self:
        """Return the monitor whose `to_state` gave these."""
        header, arrays = MONITOR_FORMAT.upgrade(header, arrays)
        self = cls()
        self._stream = Stream(MonitorSettings.from_json(header["settings"]))
        self._teaching = Teaching.load(header, arrays)
        if header["baseline"] is not None:
            self.set_baseline(Baseline.from_state(header["baseline"], arrays))
        self.resume(header["position"], arrays)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, self.to_state()

    def _require_baseline(self) -> Baseline:
        if self._baseline is None:
            raise InputError("This needs a baseline to measure rows against. Set one first.")
        return self._baseline

    def _learned(self) -> FaultLibrary:
        if self._library is None:
            baseline = self._require_baseline()
            settings = self.parameters
            self._library = FaultLibrary(
                baseline.watched,
                [self._teaching.signature(id, baseline, settings) for id in self.episodes],
                settings.memory,
                settings.seed,
                self._teaching.digest(baseline, settings),
            )
        return self._library

    def _name(self, detector: Detector) -> tuple[Label, tuple[Candidate, ...]]:
        return (self._library or self._learned()).name(detector)

    def _teach(self, teaching: Teaching) -> int:
        self._teaching = teaching
        self._library = None
        return teaching.last_id

    def _relabel(self, old: Label, new: Label | None) -> None:
        if old not in self.episodes.values():
            self._stream.annunciator.relabel(old, new)

    def _adjust(self, baseline: Baseline | None, settings: MonitorSettings) -> None:
        self._baseline = baseline
        self._stream.adjust(
            None if baseline is None else baseline.model, settings, self.accepted.values()
        )

    def _expectations(self, X: Any, times: Any) -> tuple[Floats, Expectations]:
        """The watched tags' readings, and what is expected of them."""
        model = self._require_baseline().model
        columns = self._stream.columns
        rows = columns.matrix(as_table(X, columns.index))
        instants = [math.inf] * len(rows) if times is None else all_seconds(times, len(rows))
        shifts = Shifts(model, self.accepted.values())
        periods = np.searchsorted(shifts.starts, instants)
        if running := self.parameters.running:
            periods[is_off(running, rows[:, columns.index[running["tag"]]])] = -1
        found = np.full((2, len(rows), len(model.watched)), np.nan)
        for period in set(periods.tolist()) - {-1}:
            chosen = periods == period
            shifted = model.shifted(shifts.sums[period])
            found[:, chosen] = expectations(shifted, rows[chosen, : len(model.columns)])
        return rows[:, : len(model.watched)], Expectations(*found)

    def _example(self, X: Any, times: Any, before: Any) -> Example:
        settings = self.parameters
        needed = NeededTags(settings) if self._baseline is None else self._stream.columns.index
        recording = Recording.of(X, times, settings.period, needed)
        if np.isnan(recording.values).all():
            raise InputError("An episode needs at least one row, and these have no values.")
        if self._baseline is not None:
            self._baseline.require_tags(recording.tags)
        if before is None:
            return Example(recording)
        return Example(recording, Recording.of(before, needed=needed).thinned(RUN_ROWS))
