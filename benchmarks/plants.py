"""The two plants of the monitoring suites, cut into runs of consecutive rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.bench import BOOKKEEPING, Bench
from nearwise import ProcessMonitor

FAINT = (3, 9, 15)  # Tennessee Eastman's faults that barely show in the measurements.
SKAB_BASELINE_ROWS = 400


class Run(NamedTuple):
    rows: np.ndarray
    faulty: np.ndarray


def _runs(bench: Bench, name: str, normal: object) -> dict:
    table = bench.frame(name)
    tags = table.columns.drop([*BOOKKEEPING, "label"], errors="ignore")
    return {
        key: Run(np.ascontiguousarray(run[tags], float), (run.label != normal).to_numpy())
        for key, run in table.groupby("run")
    }


def tennessee_eastman(bench: Bench) -> tuple[dict[int, Run], dict[int, Run]]:
    """The training and the test runs by the number of their fault. Run 0 is normal."""
    return _runs(bench, "tep_train", "normal"), _runs(bench, "tep_test", "normal")


def pump_rig(bench: Bench) -> Iterator[tuple[np.ndarray, Run]]:
    """SKAB by its own protocol: each file's first rows as the baseline, and the rest to judge."""
    cut = SKAB_BASELINE_ROWS
    for name, (rows, faulty) in _runs(bench, "skab", 0).items():
        if name != "anomaly-free":
            yield rows[:cut], Run(rows[cut:], faulty[cut:])


def taught(runs: dict[int, Run], without: int | None = None) -> ProcessMonitor:
    """A default monitor with run 0 as its baseline, and the others' faulty rows as episodes."""
    monitor = ProcessMonitor()
    monitor.fit_baseline(runs[0].rows)
    for fault, (rows, faulty) in runs.items():
        if fault not in (0, without):
            monitor.add_episode(rows[faulty], fault)
    return monitor
