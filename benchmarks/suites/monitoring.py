"""Twelve plants as the person on call meets them, and row by row, beside five detectors."""

import hashlib
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.bench import Bench
from benchmarks.peers.detectors import DETECTORS
from benchmarks.plants import Run, Unit, plants
from nearwise import ProcessMonitor

PAGE = "monitoring.md"
DEFAULTS = ProcessMonitor().parameters
GLANCE_ROWS = 20
# A notice so many rows after a fault has ended still belongs to it.
GRACE_ROWS = 3
# A peer's limit comes from this last share of the baseline, under a fit on the rest.
HELD_OUT = 0.3
CAP = 2
FIGURES = ["Faults told, %", "False notices in 1,000 rows", "Normal time in alarm, %"]
INPUTS = {
    "Solar inverters": ["IRRADIATION", "AMBIENT_TEMPERATURE", "MODULE_TEMPERATURE"],
    "Gas turbine": ["AT", "AP", "AH", "TEY"],
}


class Watch(NamedTuple):
    """What became of each row of a run."""

    faulty: np.ndarray
    scored: np.ndarray
    over: np.ndarray
    noticed: np.ndarray
    alarmed: np.ndarray


def watch(monitor: ProcessMonitor, run: Run, operator: bool = False) -> Watch:
    """An operator looks up every 20 rows, and marks them as normal if they were a false alarm."""
    monitor.restart()
    rows = []
    step = GLANCE_ROWS if operator else len(run.rows)
    for start in range(0, len(run.rows), step):
        glance = slice(start, start + step)
        is_called = False
        for verdict in monitor.observe_each(run.rows[glance]):
            over = (verdict.score or 0) > verdict.limit
            is_called |= over and verdict.state != "normal"
            rows.append(
                (verdict.score is not None, over, bool(verdict.notice), verdict.state == "alarm")
            )
        if operator and is_called and not run.faulty[glance].any():
            monitor.mark_normal(run.rows[glance])
    return Watch(run.faulty, *np.array(rows).T)


def watch_all(units: list[Unit], operator: bool = False, inputs: Sequence[str] = ()) -> list[Watch]:
    monitors = [(unit, unit.monitor(inputs=inputs)) for unit in units]
    return [watch(monitor, run, operator) for unit, monitor in monitors for run in unit.later]


def on_call(watches: Iterable[Watch]) -> list[float]:
    """The three `FIGURES`. A fault is told by a notice while it lasts."""
    told, false, alarmed = [], 0, []
    for each in watches:
        excused = each.faulty.copy()
        edges = np.flatnonzero(np.diff(each.faulty, prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2):
            told.append(each.noticed[start : stop + GRACE_ROWS].any())
            excused[stop : stop + GRACE_ROWS] = True
        false += (each.noticed & ~excused).sum()
        alarmed.append(each.alarmed[each.scored & ~each.faulty])
    normal = np.concatenate(alarmed)
    return [100 * np.mean(told or np.nan), 1000 * false / len(normal), 100 * normal.mean()]


def by_row(watches: list[Watch]) -> list[float]:
    """The percentages of faulty and of normal rows that are over the limit."""
    over = pd.Series(np.concatenate([each.over for each in watches]))
    faulty = np.concatenate([each.faulty for each in watches])
    return [100 * over[faulty].mean(), 100 * over[~faulty].mean()]


def peer_scores(bench: Bench, name: str, unit: Unit) -> list[np.ndarray]:
    """Those of held-out baseline rows, of the whole baseline, and of each later run."""
    normal = _filled(np.concatenate(unit.baseline))
    later = [_filled(run.rows) for run in unit.later]
    recipe = f"{name} {HELD_OUT} {version('river')} {version('scikit-learn')}".encode()
    digest = hashlib.sha256(recipe + np.concatenate([normal, *later]).tobytes())
    path = bench.cache / "detectors" / f"{digest.hexdigest()}.npz"
    if not path.exists():
        early, late = np.split(normal, [round((1 - HELD_OUT) * len(normal))])
        scores = [DETECTORS[name](early)(late), *map(DETECTORS[name](normal), [normal, *later])]
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, *scores)
    with np.load(path) as saved:
        return list(saved.values())


def peer_watches(unit: Unit, scores: list[np.ndarray]) -> Iterable[Watch]:
    """With the monitor's false-alarm rate, cap, smoothing, delays and deadband."""
    held_out, usual, *later = (part - scores[1].min() for part in scores)
    limit = np.quantile(_smoothed(held_out), 1 - DEFAULTS.false_alarm_rate)
    for run, raw in zip(unit.later, later, strict=True):
        score = _smoothed(np.r_[np.median(usual), np.minimum(raw, CAP * limit)])[1:]
        opens = pd.Series(score > limit).rolling(DEFAULTS.open_after).min() == 1
        is_under = pd.Series(score < (1 - DEFAULTS.deadband) * limit)
        closes = is_under.rolling(DEFAULTS.close_after).min() == 1
        alarmed = opens.astype(float).where(opens | closes).ffill().to_numpy() == 1
        noticed = np.diff(alarmed, prepend=False) & alarmed
        scored = ~np.isnan(run.rows).all(axis=1)
        yield Watch(run.faulty, scored, score > limit, noticed, alarmed)


def peer_detects(units: list[Unit], scores: list[list[np.ndarray]], flagged: float) -> float:
    """With the monitor's smoothing, and a limit set in hindsight to flag as many normal rows."""
    standard = [
        _smoothed((raw - usual.mean()) / (usual.std() or 1))
        for _, usual, *later in scores
        for raw in later
    ]
    joined = pd.Series(np.concatenate(standard))
    faulty = np.concatenate([run.faulty for unit in units for run in unit.later])
    return 100 * (joined[faulty] > joined[~faulty].quantile(1 - flagged / 100)).mean()


def run(bench: Bench) -> None:
    every = plants(bench)
    calls: dict[str, dict[str, list[float]]] = {name: {} for name in ("**nearwise**", *DETECTORS)}
    ours = calls["**nearwise**"]
    rows, peers, inputs = {}, {}, {}
    for plant in bench.track(every):
        units = every[plant]
        watches = watch_all(units)
        ours[plant] = on_call(watches)
        detected, flagged = by_row(watches)
        rows[plant] = [detected, flagged, *by_row(watch_all(units, operator=True))]
        peers[plant] = [detected]
        for name in DETECTORS:
            scores = [peer_scores(bench, name, unit) for unit in units]
            parts = map(peer_watches, units, scores)
            calls[name][plant] = on_call(each for part in parts for each in part)
            peers[plant].append(peer_detects(units, scores, flagged))
        if plant in INPUTS:
            inputs[f"{plant}, no inputs"] = ours[plant]
            inputs[f"{plant}, with inputs"] = on_call(watch_all(units, inputs=INPUTS[plant]))

    means = {name: np.nanmean(list(each.values()), axis=0) for name, each in calls.items()}
    bench.table(PAGE, "monitoring-on-call", _records(means, FIGURES, "Mean of 12 plants"))
    cells = {plant: [_cell(each[plant]) for each in calls.values()] for plant in every}
    bench.table(PAGE, "monitoring-on-call-plants", _records(cells, list(calls)))
    bench.table(PAGE, "monitoring-inputs", _records(inputs, FIGURES))
    headings = ["Faulty rows detected, %", "Normal rows flagged, %"]
    headings += ["Detected with an operator, %", "Flagged with an operator, %"]
    bench.table(PAGE, "monitoring-plants", with_mean(rows, headings))
    faulty = {plant: figures for plant, figures in peers.items() if not np.isnan(figures[0])}
    bench.table(PAGE, "monitoring-peers", with_mean(faulty, list(calls)))


def with_mean(figures: dict[str, list[float]], headings: list[str]) -> list[dict[str, object]]:
    return _records(figures | {"**Mean**": np.nanmean(list(figures.values()), axis=0)}, headings)


def _records(figures: dict, headings: list[str], title: str = "Plant") -> list[dict[str, object]]:
    return [
        {title: name}
        | {key: None if pd.isna(cell) else cell for key, cell in zip(headings, cells, strict=True)}
        for name, cells in figures.items()
    ]


def _cell(figures: list[float]) -> str:
    told, false, alarmed = figures
    return f"{'-' if np.isnan(told) else round(told)} / {false:.1f} / {alarmed:.0f}"


def _smoothed(scores: np.ndarray) -> np.ndarray:
    return pd.Series(scores).ewm(alpha=1 - DEFAULTS.smoothing).mean().to_numpy()


def _filled(rows: np.ndarray) -> np.ndarray:
    return pd.DataFrame(rows).ffill().bfill().fillna(0).to_numpy()
