"""Whether a search's first match is the same fault, on three plants, beside STUMPY's MASS."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.bench import Bench
from benchmarks.peers import mass
from benchmarks.plants import NORMAL, Run, Unit, plants
from nearwise.monitor import Archive, FaultLibrary

LONGEST_ASKED = 480
GAP_ROWS = 1000


class Question(NamedTuple):
    asked: Run
    history: list[Run]
    faults: FaultLibrary | None = None


def run(bench: Bench) -> None:
    units = plants(bench)
    questions = {name: _taught(units[name][0]) for name in ("Tennessee Eastman", "Hydraulic rig")}
    questions["SKAB's valves"] = _valves(bench)
    rows = []
    for name in bench.track(questions):
        marks = [_marks(question) for question in questions[name]]
        right = {method: sum(mark[method] for mark in marks) for method in marks[0]}
        rows.append({"Plant": name, "Searches": len(marks), "With faults taught": ""} | right)
    headings = ["Plant", "Searches", "nearwise", "With faults taught", "MASS", "MASS on levels"]
    bench.table("search.md", "search-faults", [{h: row[h] for h in headings} for row in rows])


def _taught(unit: Unit) -> Iterator[Question]:
    """Each taught episode is sought in the test runs, if they have its fault."""
    faults = unit.monitor(taught=True).fault_library
    for episode in unit.episodes:
        if any(episode.labels[0] in run.labels for run in unit.test):
            yield Question(episode, unit.test, faults)


def _valves(bench: Bench) -> Iterator[Question]:
    """Each closing of the inlet or the outlet valve is sought in all the other files."""
    runs = []
    for name, file in bench.frame("skab").groupby("run", sort=False):
        labels = np.where(file.label == 1, name.partition("_")[0], NORMAL)
        runs.append(Run(file.drop(columns=["run", "datetime", "label"]).to_numpy(float), labels))
    for own in runs:
        episode = Run(own.rows[own.faulty], own.labels[own.faulty])
        if any(label.startswith("valve") for label in episode.labels):
            yield Question(episode, [run for run in runs if run is not own])


def _marks(question: Question) -> dict[str, bool]:
    """For each method, whether most rows of its first match have the fault asked about."""
    asked = question.asked.rows[:LONGEST_ASKED]
    parts = [*(run.rows for run in question.history), asked]
    runs = np.repeat(range(len(parts)), [len(part) for part in parts])
    times = np.arange(len(runs)) + float(GAP_ROWS) * runs
    rows = np.concatenate(parts)
    labels = np.concatenate([run.labels for run in question.history])
    archive = Archive(rows, times)

    def ours(faults: FaultLibrary | None) -> slice:
        (match,) = archive.search(times[-len(asked)], times[-1], 1, faults=faults).matches
        return slice(times.searchsorted(match.start), times.searchsorted(match.end, "right"))

    def theirs(normalize: bool) -> slice:
        scaled = (rows - rows.mean(axis=0)) / np.maximum(rows.std(axis=0), 1e-9)
        by_tag = scaled[: len(labels)].T.copy()
        start = mass.nearest_start(scaled[len(labels) :], by_tag, normalize=normalize)
        return slice(start, start + len(asked))

    found = {"nearwise": ours(None), "MASS": theirs(True), "MASS on levels": theirs(False)}
    if question.faults is not None:
        found["With faults taught"] = ours(question.faults)
    return {
        method: Counter(labels[match]).most_common(1)[0][0] == question.asked.labels[0]
        for method, match in found.items()
    }
