"""The plants of the monitoring suites, cut into runs of consecutive rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.bench import BOOKKEEPING, Bench
from nearwise import ProcessMonitor

NORMAL = "normal"
SKAB_BASELINE_ROWS = 400
FOLDER_NAMES = {
    "BATADAL": "batadal",
    "PRONTO": "pronto",
    "Hydraulic rig": "hydraulic",
    "NAB machine": "nab_machine",
    "Cracker": "fcc",
    "Waterworks": "gecco_water",
    "Bearing": "ims_bearing",
    "Gas turbine": "gas_turbine",
}


class Run(NamedTuple):
    rows: np.ndarray
    labels: np.ndarray

    @property
    def faulty(self) -> np.ndarray:
        return self.labels != NORMAL


class Unit(NamedTuple):
    """The rows of one monitor. Detection is judged on `later`, and naming on `test`."""

    baseline: list[np.ndarray]
    episodes: list[Run]
    later: list[Run]
    test: list[Run]
    tags: list[str]

    def monitor(self, *, taught: bool = False, inputs: Sequence[str] = ()) -> ProcessMonitor:
        monitor = ProcessMonitor(inputs=[self.tags.index(tag) for tag in inputs])
        monitor.fit_baseline(self.baseline)
        for rows, labels in self.episodes if taught else ():
            monitor.add_episode(rows, labels[0])
        return monitor


def tennessee_eastman(bench: Bench, *, swapped: bool = False) -> Unit:
    """One file's run 0 is the baseline and its faults are taught. The other file is judged."""
    train, test = (bench.frame(name) for name in ("tep_train", "tep_test")[:: -1 if swapped else 1])
    train["part"] = np.where(train.run == 0, "baseline", "only taught")
    return _unit(pd.concat([train, test.assign(part="test")], ignore_index=True))


def plants(bench: Bench) -> dict[str, list[Unit]]:
    """SKAB, by its own protocol, the wells and the inverters have a monitor for each run."""
    pumps = bench.frame("skab").query("run != 'anomaly-free'")
    pumps = pumps.assign(
        label=pumps.label.map({0: NORMAL, 1: "fault"}),
        part=np.where(pumps.groupby("run").cumcount() < SKAB_BASELINE_ROWS, "baseline", "test"),
    )
    wells = bench.frame("plants/wells_3w").groupby("run")
    inverters = bench.frame("plants/pv_fleet").groupby("run")
    return {
        "Tennessee Eastman": [tennessee_eastman(bench)],
        "SKAB": [_unit(file) for _, file in pumps.groupby("run")],
        **{name: [_unit(bench.frame(f"plants/{file}"))] for name, file in FOLDER_NAMES.items()},
        "3W wells": [_unit(well.dropna(axis=1, how="all")) for _, well in wells],
        "Solar inverters": [_unit(inverter) for _, inverter in inverters],
    }


def _unit(table: pd.DataFrame) -> Unit:
    tags = table.columns.drop([*BOOKKEEPING, "part", "time", "label"], errors="ignore")

    def runs(chosen: pd.Series, by: tuple[str, ...] = ("run",)) -> list[Run]:
        rows = table[chosen].reset_index(names="line")
        keys = [rows.line - rows.index, *(rows[column] for column in by)]
        starts = np.any([key.ne(key.shift()) for key in keys], axis=0)
        return [
            Run(np.ascontiguousarray(run[tags], float), run.label.to_numpy(object))
            for _, run in rows.groupby(starts.cumsum())
        ]

    taught = table.part.isin(["teach", "only taught"]) & (table.label != NORMAL)
    return Unit(
        [run.rows for run in runs(table.part == "baseline")],
        runs(taught, ("run", "label")),
        runs(table.part.isin(["teach", "test"])),
        runs(table.part == "test"),
        list(tags),
    )
