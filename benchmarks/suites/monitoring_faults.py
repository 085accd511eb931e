"""Naming taught faults on five plants, and calling each "unknown" when it is left out in turn."""

import pandas as pd

from benchmarks.bench import Bench
from benchmarks.plants import Run, Unit, plants, tennessee_eastman
from benchmarks.suites.monitoring import PAGE, with_mean
from nearwise import ProcessMonitor


def diagnose(monitor: ProcessMonitor, runs: list[Run]) -> pd.DataFrame:
    """The faulty rows over the limit: each one's label, name and first candidate."""
    rows = []
    for run in runs:
        monitor.restart()
        verdicts = monitor.observe_many(run.rows)
        rows += [
            (label, verdict.fault, verdict.candidates[0].label if verdict.candidates else None)
            for verdict, label, faulty in zip(verdicts, run.labels, run.faulty, strict=True)
            if faulty and (verdict.score or 0) > verdict.limit
        ]
    return pd.DataFrame(rows, columns=["label", "name", "candidate"])


def study(unit: Unit) -> list[float]:
    monitor = unit.monitor(taught=True)
    rows, taught = diagnose(monitor, unit.test), monitor.faults
    known, unseen = rows[rows.label.isin(taught)], [rows[~rows.label.isin(taught)]]
    for fault in taught:
        forgetful = monitor.copy()
        for id, label in monitor.episodes.items():
            if label == fault:
                forgetful.remove_episode(id)
        found = diagnose(forgetful, [run for run in unit.test if fault in run.labels])
        unseen.append(found[found.label == fault])
    shares = [known.candidate == known.label, known.name == known.label, known.name == "unknown"]
    return [100 * share.mean() for share in [*shares, pd.concat(unseen).name == "unknown"]]


def run(bench: Bench) -> None:
    units = {
        plant: unit
        for plant, (unit, *others) in plants(bench).items()
        if not others and len({episode.labels[0] for episode in unit.episodes}) > 1
    }
    headings = ["First candidate right, %", "Named right, %", 'Taught, but "unknown", %']
    headings += ['Untaught, and "unknown", %']
    rows = with_mean({plant: study(units[plant]) for plant in bench.track(units)}, headings)
    swapped = dict(zip(headings, study(tennessee_eastman(bench, swapped=True)), strict=True))
    rows.append({"Plant": "Tennessee Eastman, its files swapped"} | swapped)
    bench.table(PAGE, "monitoring-faults", rows)
