"""Fault detection on seven plants: alone, with an operator's marks, and beside five detectors."""

import numpy as np
import pandas as pd

from benchmarks.bench import Bench
from benchmarks.peers.detectors import DETECTORS
from benchmarks.plants import Run, Unit, plants
from nearwise import ProcessMonitor

PAGE = "monitoring.md"
GLANCE_ROWS = 20
SMOOTHING = ProcessMonitor().settings["smoothing"]


def judge(monitor: ProcessMonitor, run: Run, operator: bool) -> pd.DataFrame:
    """An operator looks up every 20 rows, and marks them as normal if they were a false alarm."""
    monitor.restart()
    over, alarming = np.zeros((2, len(run.rows)), bool)
    for start in range(0, len(run.rows), GLANCE_ROWS):
        glance = slice(start, start + GLANCE_ROWS)
        verdicts = monitor.observe_many(run.rows[glance])
        over[glance] = [(verdict.score or 0) > verdict.limit for verdict in verdicts]
        alarming[glance] = over[glance] & [verdict.state == "alarm" for verdict in verdicts]
        if operator and alarming[glance].any() and not run.faulty[glance].any():
            monitor.mark_normal(run.rows[glance])
    return pd.DataFrame({"over": over, "faulty": run.faulty})


def rates(units: list[Unit], monitors: list[ProcessMonitor], operator: bool) -> tuple[float, float]:
    """The percentages of faulty and of normal rows that are over the limit."""
    rows = pd.concat(
        judge(monitor, run, operator)
        for unit, monitor in zip(units, monitors, strict=True)
        for run in unit.later
    )
    return 100 * rows.over[rows.faulty].mean(), 100 * rows.over[~rows.faulty].mean()


def peer_detects(name: str, units: list[Unit], flagged: float) -> float:
    """With the monitor's smoothing, and a limit set in hindsight to flag as many normal rows."""
    scores = []
    for unit in units:
        normal = _filled(np.concatenate(unit.baseline))
        score = DETECTORS[name](normal)
        usual = score(normal)  # Makes the scores of a plant's units comparable.
        for run in unit.later:
            standard = (score(_filled(run.rows)) - usual.mean()) / (usual.std() or 1)
            scores.append(pd.Series(standard).ewm(alpha=1 - SMOOTHING).mean())
    faulty = np.concatenate([run.faulty for unit in units for run in unit.later])
    joined = np.concatenate(scores)
    return 100 * (joined[faulty] > np.quantile(joined[~faulty], 1 - flagged / 100)).mean()


def run(bench: Bench) -> None:
    every, ours, peers = plants(bench), {}, {}
    for plant in bench.track(every):
        units = every[plant]
        monitors = [unit.monitor() for unit in units]
        detected, flagged = rates(units, monitors, operator=False)
        ours[plant] = [detected, flagged, *rates(units, monitors, operator=True)]
        peers[plant] = [detected, *(peer_detects(name, units, flagged) for name in DETECTORS)]
    headings = ["Faulty rows detected, %", "Normal rows flagged, %"]
    headings += ["Detected with an operator, %", "Flagged with an operator, %"]
    bench.table(PAGE, "monitoring-plants", with_mean(ours, headings))
    bench.table(PAGE, "monitoring-peers", with_mean(peers, ["**nearwise**", *DETECTORS]))


def with_mean(figures: dict[str, list[float]], headings: list[str]) -> list[dict[str, object]]:
    table = pd.DataFrame.from_dict(figures, "index", columns=headings)
    table.loc["**Mean**"] = table.mean()
    return table.reset_index(names="Plant").to_dict("records")


def _filled(rows: np.ndarray) -> np.ndarray:
    return pd.DataFrame(rows).ffill().bfill().fillna(0).to_numpy()
