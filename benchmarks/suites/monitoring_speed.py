"""Rows a second, one dict at a time, of a monitor and River's HalfSpaceTrees on 52 tags."""

import time
from functools import partial

from river import anomaly, preprocessing

from benchmarks.bench import Bench
from benchmarks.plants import tennessee_eastman
from benchmarks.timing import race

ROWS_A_RUN = 100
FEEDS = ["xmeas_1", "xmeas_2", "xmeas_3", "xmeas_4"]


def run(bench: Bench) -> None:
    unit = tennessee_eastman(bench)
    untaught, monitor = unit.monitor(), unit.monitor(taught=True)
    with_inputs = unit.monitor(taught=True, inputs=FEEDS)
    faulty = [row for run in unit.test for row in run.rows[run.faulty][:ROWS_A_RUN].tolist()]
    streams = {
        "normal": (monitor, unit.test[0].rows.tolist()),
        "normal, with inputs": (with_inputs, unit.test[0].rows.tolist()),
        "faulty, with tags": (untaught, faulty),
        "faulty, with tags and a name": (monitor, faulty),
        "faulty, with inputs, tags and a name": (with_inputs, faulty),
    }
    # The trees need values from 0 to 1. Scaling them is left out of their time.
    scaler, trees = preprocessing.MinMaxScaler(), anomaly.HalfSpaceTrees(seed=0)
    baseline = [dict(enumerate(row)) for row in unit.baseline[0].tolist()]
    for row in baseline:
        scaler.learn_one(row)
    for row in baseline:
        trees.learn_one(scaler.transform_one(row))
    learning = anomaly.HalfSpaceTrees(seed=0)

    def score_and_learn(row: dict[int, float]) -> None:
        learning.score_one(row)
        learning.learn_one(row)

    def feed(step, rows: list[dict[int, float]]) -> None:
        for row in rows:
            step(row)

    table = []
    for name, (judge, values) in streams.items():
        rows = [dict(enumerate(row)) for row in values]
        scaled = [scaler.transform_one(row) for row in rows]
        rivals = {
            "nearwise": partial(feed, judge.observe, rows),
            "HalfSpaceTrees, score only": partial(feed, trees.score_one, scaled),
            "HalfSpaceTrees, score and learn": partial(feed, score_and_learn, scaled),
        }
        times = race(rivals, clock=time.process_time)
        speeds = {rival: round(len(rows) / seconds) for rival, seconds in times.items()}
        table.append({"Rows a second": name} | speeds)
    bench.table("monitoring.md", "monitoring-speed", table)
