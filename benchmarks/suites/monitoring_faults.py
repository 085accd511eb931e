"""Naming Tennessee Eastman's faults, and calling each "unknown" when it is left out in turn."""

import numpy as np

from benchmarks.bench import Bench
from benchmarks.plants import FAINT, Run, taught, tennessee_eastman
from nearwise import ProcessMonitor


def diagnose(monitor: ProcessMonitor, run: Run) -> tuple[np.ndarray, np.ndarray]:
    """For each faulty row, the name that it is given and whether it is over the limit."""
    monitor.restart()
    verdicts = monitor.observe_many(run.rows)
    names = np.array([verdict.fault for verdict in verdicts], dtype=object)
    over = np.array([(verdict.score or 0) > verdict.limit for verdict in verdicts])
    return names[run.faulty], over[run.faulty]


def study(bench: Bench, train: dict[int, Run], test: dict[int, Run]) -> dict[str, object]:
    faults = [fault for fault in test if fault]
    monitor = taught(train)
    right = np.concatenate([diagnose(monitor, test[fault])[0] == fault for fault in faults])
    clear = [fault for fault in faults if fault not in FAINT]
    unseen, known = [], []
    for left_out in bench.track(clear, "without fault"):
        monitor = taught(train, left_out)
        for fault in clear:
            names, over = diagnose(monitor, test[fault])
            (unseen if fault == left_out else known).append(names[over] == "unknown")
    return {
        "Faulty rows named right, %": 100 * right.mean(),
        'Unseen fault "unknown", %': 100 * np.concatenate(unseen).mean(),
        'Known fault "unknown", %': 100 * np.concatenate(known).mean(),
        f'Of {len(clear)} unseen, mostly "unknown"': sum(int(e.mean() > 0.5) for e in unseen),
    }


def run(bench: Bench) -> None:
    train, test = tennessee_eastman(bench)
    rows = [
        {"Taught on": "the training runs"} | study(bench, train, test),
        {"Taught on": "the test runs, and tried on the others"} | study(bench, test, train),
    ]
    bench.table("monitoring.md", "monitoring-faults", rows)
