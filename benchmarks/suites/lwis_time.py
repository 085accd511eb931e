"""The time that each selector takes as the rows of covertype grow."""

import time
from functools import partial

import pandas as pd

from benchmarks import methods, report, timing
from benchmarks.bench import Bench, BenchmarkError
from benchmarks.protocol import Dataset, Method
from nearwise import OnlineITML
from nearwise.batch import ITML

PAGE = "benchmarks.md"
ROWS = [5000, 10_000, 20_000, 50_000]
SELECTORS = {"uniform": "random", "LWIS": "lwis", "Liu & Vemuri": "liu-vemuri", "Mei et al.": "mei"}
MOST_ROWS = {"Liu & Vemuri": 20_000, "Mei et al.": 10_000}
"""Beyond these, the selectors that are quadratic would take most of the run."""
FIXED, GROWING, ONLINE = "ITML, 1,000 triplets", "ITML, a triplet to 5 rows", "OnlineITML"


def contenders(case: str, rows: int) -> dict[str, Method]:
    if case == ONLINE:
        rates = {"uniform": 0, "LWIS": 1}
        return {name: methods.online(OnlineITML, weight_rate=rate) for name, rate in rates.items()}
    triplets = 1000 / rows if case == FIXED else 0.2
    return {
        name: methods.batch(ITML, selector=selector, triplets=triplets, cycles=2)
        for name, selector in SELECTORS.items()
        if rows <= MOST_ROWS.get(name, rows)
    }


def measure(case: str, data: Dataset) -> dict[str, float]:
    fits = {name: partial(fit, *data, 0) for name, fit in contenders(case, len(data.y)).items()}
    return timing.race(fits, 3, warm_up=False, clock=time.process_time)


def summary(case: str, times: pd.DataFrame) -> str:
    return (
        f"- {case}: {ROWS[-1] / ROWS[0]:.0f} times the rows take LWIS "
        f"{times['LWIS'].iloc[-1] / times['LWIS'].iloc[0]:.1f} times as long, and it takes at most "
        f"{(times['LWIS'] / times['uniform']).max():.2f} times as long as uniform selection."
    )


def run(bench: Bench) -> None:
    data = bench.load("covertype").shuffled()
    if len(data.y) < ROWS[-1]:
        raise BenchmarkError(f"covertype has {len(data.y):,} rows, and {ROWS[-1]:,} are needed")
    cases = [FIXED, GROWING, ONLINE]
    figure, axes = report.figure(len(cases), sharey=True)
    rows, summaries = [], []
    for case, panel in zip(bench.track(cases), axes, strict=True):
        measure(case, data.take(slice(200)))  # Compiles the kernels.
        found = {count: measure(case, data.take(slice(count))) for count in ROWS}
        rows += [{"learner": case, "rows": count} | times for count, times in found.items()]
        times = pd.DataFrame(found).T
        summaries.append(summary(case, times))
        for name in times:
            panel.loglog(times[name], marker="o", label=name)
        panel.set(title=case, xlabel="rows")
        report.ticks(panel, ROWS)
    axes[0].set(ylabel="seconds")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    bench.write(PAGE, "lwis-time", "\n".join([report.table(rows, 3), "", *summaries]))
    bench.plot("lwis-time", figure)
