"""Send five million rows to one model, and follow its memory, its store and its accuracy."""

from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import psutil
import pyarrow as pa

from benchmarks import streams
from benchmarks.bench import Bench, BenchmarkError
from tests.servers import Server, serving

MILLIONS = 5
BATCH = 5_000
STRETCH = 200_000  # Rows between two tests of accuracy.
HELD_OUT = 4_000
GROWTH = 1.1  # The most that the last million may take, against the first.
MOST_SNAPSHOTS = 20  # The store holds up to three, and two logs of eight times their size.
NOISE = 1.0  # In points: a constant step keeps the metric, and so its accuracy, moving a little.
ARROW = {"Content-Type": "application/vnd.apache.arrow.stream"}


class Reading(NamedTuple):
    memory: float
    store: float
    accuracy: float


def run(bench: Bench) -> None:
    each = 1_000_000 // STRETCH
    with serving() as server:
        readings = [stretch(server, n) for n in bench.track(range(MILLIONS * each), "stretch")]
        if (seen := server.call("GET", "models/long")["seen"]) != MILLIONS * 1_000_000:
            raise BenchmarkError(f"the model has seen {seen:,} rows")
        snapshot = len(server.http.get("/v1/models/long/snapshot").raise_for_status().content) / 1e6
    millions = []
    for start in range(0, len(readings), each):
        memory, store, accuracy = zip(*readings[start : start + each], strict=True)
        millions.append(Reading(max(memory), max(store), fmean(accuracy)))
    headings = "peak memory, MB", "peak store, MB", "held-out accuracy, %"
    rows = [
        {"million": place, **dict(zip(headings, million, strict=True))}
        for place, million in enumerate(millions, 1)
    ]
    bench.table("operations.md", "soak_rows", rows)
    first, last = millions[0], millions[-1]
    if last.memory > GROWTH * first.memory or last.store > MOST_SNAPSHOTS * snapshot:
        raise BenchmarkError("the memory or the store keeps growing")
    if last.accuracy < first.accuracy - NOISE:
        raise BenchmarkError("the accuracy has fallen")


def stretch(server: Server, number: int) -> Reading:
    process, store = psutil.Process(server.process.pid), Path(server.store)
    memory = size = 0
    for batch in range(STRETCH // BATCH):
        body = arrow_batch(seed=1 + number * STRETCH + batch)
        server.call("POST", "models/long/observations", content=body, headers=ARROW)
        memory = max(memory, process.memory_info().rss)
        size = max(size, sum(file.stat().st_size for file in store.parent.glob(f"{store.name}*")))
    return Reading(memory / 1e6, size / 1e6, held_out_accuracy(server))


def arrow_batch(seed: int) -> bytes:
    values, labels = streams.draw(BATCH, seed)
    table = pa.table([*values.T, labels], names=[*streams.COLUMNS, "label"])
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def held_out_accuracy(server: Server) -> float:
    values, labels = streams.draw(HELD_OUT, seed=0)
    queries = [{"point": dict(zip(streams.COLUMNS, row, strict=True))} for row in values.tolist()]
    answers = server.call("POST", "models/long/predict", queries)
    pairs = zip(answers, labels, strict=True)
    return 100 * fmean(answer["label"] == str(label) for answer, label in pairs)
