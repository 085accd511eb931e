"""The LDML paper's experiments on time: its rivals, and against rank, rows and features."""

import time
from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from benchmarks import methods, report, timing
from benchmarks.bench import Bench
from benchmarks.protocol import Dataset, Method
from benchmarks.suites import ldml
from nearwise import LEGO, OnlineLDML

PAGE = "benchmarks.md"
ROWS = [2500, 5000, 10_000, 20_000]
FEATURES = [40, 80, 160, 320, 640]
WIDE_ROWS, RANK = 500, 20
FULL_LEGO = {"LEGO, full rank": methods.online(LEGO, rank=10**6, **methods.RANDOM_TRIPLETS)}
COMPRESSED = {
    "our default": methods.online(OnlineLDML),
    f"paper's setting, rank {RANK}": methods.ldml_as_published(rank=RANK),
}


def milliseconds(contenders: Mapping[str, Method], data: Dataset, laps: int) -> dict[str, float]:
    fits = {name: partial(method, *data, 0) for name, method in contenders.items()}
    found = timing.race(fits, laps, warm_up=False, clock=time.process_time)
    return {name: 1000 * seconds for name, seconds in found.items()}


def rivals(bench: Bench) -> None:
    learners = ldml.OURS | ldml.RIVALS
    del learners["Euclidean"], learners["paper's, our step"]
    milliseconds(learners, bench.load("iris").shuffled(), 1)  # Compiles the kernels.
    rows = [
        {"set": name} | milliseconds(learners, bench.load(name).shuffled(), 3)
        for name in ldml.SMALL_SETS
    ]
    bench.table(PAGE, "ldml-time-small", rows)


def large_sets(bench: Bench) -> None:
    rows = []
    for name in ldml.LARGE_SETS:
        data = bench.load(name).shuffled()
        if data.X.shape[1] > 128:
            data = data.take(slice(WIDE_ROWS))
        size = {"set": name, "rows": len(data.y), "features": data.X.shape[1]}
        rows.append(size | milliseconds(COMPRESSED | FULL_LEGO, data, 2))
    bench.table(PAGE, "ldml-time-large", rows, digits=0)


def against_rank(bench: Bench) -> pd.DataFrame:
    found = {}
    for name in ldml.RANK_SETS:
        data = bench.load(name).shuffled()
        sizes = [*ldml.RANKS, data.X.shape[1]]
        learners = {str(size): methods.ldml_as_published(rank=size) for size in sizes}
        found[name] = dict(zip(sizes, milliseconds(learners, data, 5).values(), strict=True))
    return pd.DataFrame(found).sort_index()


def against_rows(bench: Bench) -> pd.DataFrame:
    data = bench.load("letter-recognition")
    found = {rows: milliseconds(COMPRESSED | FULL_LEGO, data.take(slice(rows)), 3) for rows in ROWS}
    return pd.DataFrame(found).T


def against_features(bench: Bench) -> pd.DataFrame:
    X, y = bench.load("mfeat").shuffled().take(slice(WIDE_ROWS))
    order = np.random.default_rng(0).permutation(X.shape[1])
    cuts = {width: Dataset(np.ascontiguousarray(X[:, order[:width]]), y) for width in FEATURES}
    found = {width: milliseconds(COMPRESSED | FULL_LEGO, data, 2) for width, data in cuts.items()}
    return pd.DataFrame(found).T


def run(bench: Bench) -> None:
    rivals(bench)
    large_sets(bench)
    sweeps = {
        "rank": ("paper's setting", against_rank, [*ldml.RANKS, 60]),
        "rows": ("letter-recognition", against_rows, ROWS),
        "features": (f"mfeat, {WIDE_ROWS} rows", against_features, FEATURES),
    }
    figure, axes = report.figure(len(sweeps))
    for axis, panel in zip(bench.track(sweeps), axes, strict=True):
        title, sweep, marks = sweeps[axis]
        for name, times in sweep(bench).items():
            panel.loglog(times.dropna(), marker="o", label=name)
        panel.set(title=title, xlabel=axis)
        panel.legend(frameon=False, fontsize="small")
        report.ticks(panel, marks)
    axes[0].set_yscale("linear")  # The rank changes the time too little for a log scale.
    axes[0].set(ylabel="milliseconds", ylim=(0, None))
    bench.plot("ldml-time", figure)
