"""A rescore's speed, beside the library's `observe_many` on the same readings."""

import time
from typing import Any

import numpy as np
import orjson
import psutil

from benchmarks.bench import Bench
from benchmarks.suites.monitor_service import EPOCH, send, set_baseline
from benchmarks.timing import seconds
from nearwise import ProcessMonitor
from tests.monitor.rig import normal
from tests.servers import Server, serving

READINGS, TAGS, BASELINE_ROWS, ROWS_A_REQUEST, REPEATS = 100_000, 30, 4000, 10_000, 3
FAULT_ROWS = {"Normal": 0, "A tenth in a taught fault": 100}  # Of every thousand.


def run(bench: Bench) -> None:
    with serving() as server:
        rows = [compare(server, history) for history in bench.track(FAULT_ROWS)]
    bench.table("monitor-api.md", "monitor-rescore", rows, digits=2)


def compare(server: Server, history: str) -> dict[str, Any]:
    name = f"m{FAULT_ROWS[history]}"
    places = np.arange(READINGS)
    times = float(EPOCH) + places
    rows = normal(READINGS, TAGS).round(3)
    is_faulty = (places >= BASELINE_ROWS) & (places % 1000 < FAULT_ROWS[history])
    rows[is_faulty, 1] += 2
    for first in range(0, READINGS, ROWS_A_REQUEST):
        part = slice(first, first + ROWS_A_REQUEST)
        columns = [f"tag{tag}" for tag in range(TAGS)]
        body = {"columns": columns, "rows": rows[part], "times": times[part]}
        send(server, name, orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY))
    monitor = ProcessMonitor()
    if episode := np.flatnonzero(is_faulty)[: FAULT_ROWS[history]].tolist():
        monitor.add_episode(rows[episode], "fault")
        label = {"start": EPOCH + episode[0], "end": EPOCH + episode[-1], "label": "fault"}
        server.call("POST", f"monitors/{name}/labels", label)

    def rescore() -> None:
        server.call("POST", f"monitors/{name}/rescore", {})
        while server.call("GET", f"monitors/{name}")["rescoring"]:
            time.sleep(0.5)

    worker = psutil.Process(server.process.pid)
    library, service = [], []
    for repeat in range(REPEATS):  # Each under another baseline, so that every verdict changes.
        monitor.fit_baseline(rows[: BASELINE_ROWS - repeat])
        monitor.restart()
        set_baseline(server, name, BASELINE_ROWS - repeat)
        library.append(seconds(lambda: monitor.observe_many(rows, times), time.process_time))
        service.append(seconds(rescore, lambda: sum(worker.cpu_times()[:2])))
    return {
        "Readings": history,
        "`observe_many`, a second": round(READINGS / min(library)),
        "A rescore, a second": round(READINGS / min(service)),
        "Ratio": min(library) / min(service),
    }
