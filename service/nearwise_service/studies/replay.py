"""A monitor run over history, with an operator who labels each fault once it has ended."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearwise.errors import InputError
from nearwise.monitor import Alarm, Baseline, ProcessMonitor, Verdict
from nearwise_service.formats.table import Floats
from nearwise_service.studies.history import FileHistory, LabelledFault, Mask, Rows, runs

BATCH = 2048
MOST_TAUGHT = 3  # Episodes of one label. Each makes the monitor learn its names again.
MOST_LABELS = 30


@dataclass
class Replay:
    """The arrays have an entry for every row of the history.

    `fault` is the name that the monitor gave a row, and `candidate` its likeliest label. `taught`
    maps a label to the last row of the first episode that the monitor learned it from. `notices`
    maps each row at which somebody is told to the id of its alarm.
    """

    baseline: Baseline
    normal: Mask
    observed: Mask
    severity: Floats
    state: NDArray[Any]
    fault: NDArray[Any]
    candidate: NDArray[Any]
    alarms: dict[int, Alarm] = field(default_factory=dict)
    notices: dict[int, int] = field(default_factory=dict)
    taught: dict[str, int] = field(default_factory=dict)
    warnings: Sequence[str] = ()

    @property
    def scored(self) -> Mask:
        return ~np.isnan(self.severity)

    @property
    def over(self) -> Mask:
        return self.severity > 1

    @property
    def alarmed(self) -> Mask:
        return np.asarray(self.state == "alarm")

    def record(self, row: int, verdict: Verdict) -> None:
        self.severity[row] = np.nan if verdict.severity is None else verdict.severity
        self.state[row], self.fault[row] = verdict.state, verdict.fault
        self.candidate[row] = verdict.candidates[0].label if verdict.candidates else None
        if verdict.alarm:
            self.alarms[verdict.alarm.id] = verdict.alarm
            if verdict.notice:
                self.notices[int(row)] = verdict.alarm.id


def replay(
    history: FileHistory,
    normal: Mask,
    observed: Mask,
    settings: dict[str, Any],
    episodes: Sequence[LabelledFault] = (),
    progress: Callable[[float], None] = lambda done: None,
) -> Replay:
    """Fit on the `normal` rows, and score the `observed`. No row is named with its own label."""
    monitor, stretches, count = ProcessMonitor(**settings), runs(normal), len(normal)
    baseline = monitor.fit_baseline(
        [history.matrix(rows) for rows in stretches], [history.times[rows] for rows in stretches]
    )
    state, fault, candidate = np.full((3, count), None)
    run = Replay(baseline, normal, observed, np.full(count, np.nan), state, fault, candidate)
    by_label: dict[str, list[LabelledFault]] = {}
    for each in episodes:
        by_label.setdefault(each.label, []).append(each)
    lessons = [own[:MOST_TAUGHT] for own in by_label.values()][:MOST_LABELS]
    ending = {int(each.rows[-1]): each for own in lessons for each in own}
    rows: Rows = np.flatnonzero(observed)
    cuts = {*range(BATCH, len(rows), BATCH), *np.searchsorted(rows, list(ending), "right")}
    done = 0
    for part in filter(len, np.split(rows, sorted(cuts))):
        verdicts = monitor.observe_many(history.matrix(part), history.times[part])
        for row, verdict in zip(part, verdicts, strict=True):
            run.record(row, verdict)
        if episode := ending.get(int(part[-1])):
            with suppress(InputError):  # It is too short, or the process was off.
                taught = episode.rows
                monitor.add_episode(history.matrix(taught), episode.label, history.times[taught])
                run.taught.setdefault(episode.label, int(part[-1]))
        progress(done := done + len(part))
    run.warnings = monitor.warnings
    return run
