"""Fault detection on Tennessee Eastman and SKAB, against PCA and River's HalfSpaceTrees.

Each peer's limit is set in hindsight, to flag as many normal test rows as the monitor does.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.bench import Bench
from benchmarks.peers.detectors import DETECTORS
from benchmarks.plants import FAINT, Run, pump_rig, tennessee_eastman
from nearwise import ProcessMonitor

PAGE = "monitoring.md"
MINUTES_A_ROW = 3
OPEN_AFTER = ProcessMonitor().settings["open_after"]


class Trial(NamedTuple):
    normal: np.ndarray
    runs: list[Run]


def watch(trials: list[Trial]) -> tuple[list[np.ndarray], int]:
    """For each run, the rows over the monitor's limit; and the alarms opened on normal rows."""
    flags, false_alarms = [], 0
    for normal, runs in trials:
        monitor = ProcessMonitor()
        monitor.fit_baseline(normal)
        for run in runs:
            monitor.restart()
            verdicts = monitor.observe_many(run.rows)
            flags.append(np.array([(v.score or 0) > v.limit for v in verdicts]))
            alarmed = np.array([v.alarm is not None for v in verdicts], dtype=int)
            false_alarms += int(((np.diff(alarmed, prepend=0) > 0) & ~run.faulty).sum())
    return flags, false_alarms


def peers(trials: list[Trial], flagged: float) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Each peer's flags. Scores are first made comparable across trials by their baselines'."""
    faulty = np.concatenate([run.faulty for trial in trials for run in trial.runs])
    for name, fit in DETECTORS.items():
        scores = []
        for normal, runs in trials:
            score = fit(normal)
            usual = score(normal)
            scores += [(score(run.rows) - usual.mean()) / usual.std() for run in runs]
        limit = np.quantile(np.concatenate(scores)[~faulty], 1 - flagged)
        yield name, [each > limit for each in scores]


def delay(over: np.ndarray, run: Run) -> float:
    """Minutes from a fault's start until enough rows in a row are over the limit for an alarm."""
    streaks = np.convolve(over[run.faulty], np.ones(OPEN_AFTER), "valid") == OPEN_AFTER
    return MINUTES_A_ROW * (streaks.argmax() + OPEN_AFTER) if streaks.any() else np.inf


def compare(trials: list[Trial]) -> tuple[dict[str, list[np.ndarray]], np.ndarray, int]:
    faulty = np.concatenate([run.faulty for trial in trials for run in trial.runs])
    flags, false_alarms = watch(trials)
    others = peers(trials, np.concatenate(flags)[~faulty].mean())
    return {"**nearwise**": flags, **dict(others)}, faulty, false_alarms


def rates(name: str, over: np.ndarray, faulty: np.ndarray) -> dict[str, object]:
    return {
        "Detector": name,
        "Faulty rows detected, %": 100 * over[faulty].mean(),
        "Normal rows flagged, %": 100 * over[~faulty].mean(),
    }


def run(bench: Bench) -> None:
    train, test = tennessee_eastman(bench)
    runs = list(test.values())
    flags, faulty, false_alarms = compare([Trial(train[0].rows, runs)])
    rows = []
    for name, overs in flags.items():
        clear = [pair for fault, *pair in zip(test, overs, runs, strict=True) if fault not in FAINT]
        delays = [delay(over, run) for over, run in clear if run.faulty.any()]
        rows.append(
            rates(name, np.concatenate(overs), faulty)
            | {
                "Median delay, minutes": f"{np.median(delays):.0f}".replace("inf", "never"),
                f"Of {len(delays)}, caught in an hour": sum(int(each <= 60) for each in delays),
            }
        )
    hours = (~faulty).sum() * MINUTES_A_ROW // 60
    bench.table(PAGE, "monitoring-tep", rows)
    note = f"False alarms that nearwise opened in {hours} hours of normal rows: {false_alarms}."
    bench.write(PAGE, "monitoring-tep-alarms", note, hardware=False)

    flags, faulty, false_alarms = compare([Trial(normal, [run]) for normal, run in pump_rig(bench)])
    flags["Always in alarm"] = [np.ones_like(faulty)]
    rows = []
    for name, overs in flags.items():
        over = np.concatenate(overs)
        f1 = 2 * (over & faulty).sum() / (over.sum() + faulty.sum())
        rows.append(rates(name, over, faulty) | {"F1": f"{f1:.3f}"})
    bench.table(PAGE, "monitoring-skab", rows)
