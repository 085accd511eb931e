"""The service's rates, its latency and its start, on SQLite with 52 features. Needs wrk."""

import io
import time
from collections.abc import Iterator
from http.client import HTTPConnection
from itertools import cycle, islice
from typing import Any

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa

from benchmarks import wrk
from benchmarks.bench import Bench, BenchmarkError
from nearwise import OnlineLDML
from tests.servers import Server, serving, wait_until

PAGE = "service.md"
MODEL = "models/plant"
BATCH, FULL = 1_000, 100_000
CONNECTIONS = 32
BATCH_CONNECTIONS = 4
ROUNDS, SECONDS = 3, 3
LATENCY_SECONDS = 10
PAUSE_SECONDS = 0.005
ARROW = "application/vnd.apache.arrow.stream"


def run(bench: Bench) -> None:
    frame = bench.frame("tep_train").drop(columns=["run", "sample"]).sample(frac=1, random_state=0)
    batches = [frame[start : start + BATCH] for start in range(0, len(frame) - BATCH + 1, BATCH)]
    with serving() as server:
        for batch in filling(batches):
            server.call("POST", f"{MODEL}/observations", content=as_json(batch))
        loads = loads_on(server, batches)
        for load in loads.values():  # The first file of a kind imports its reader.
            headers = {"Content-Type": load.media_type}
            server.http.post(load.url, content=load.bodies[0], headers=headers).raise_for_status()
        bench.table(PAGE, "http-rates", rates(bench, server, loads, batches), digits=2)
        bench.table(PAGE, "http-latency", latencies(server, loads), digits=2)


def filling(batches: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """The batches over and over, until they fill a default memory."""
    return list(islice(cycle(batches), FULL // BATCH))


def as_json(batch: pd.DataFrame) -> bytes:
    values = batch.drop(columns="label")
    table = {"columns": list(values), "rows": values.to_numpy().tolist()}
    return orjson.dumps(table | {"labels": batch["label"].tolist()})


def as_arrow(batch: pd.DataFrame) -> bytes:
    table, file = pa.Table.from_pandas(batch, preserve_index=False), io.BytesIO()
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)
    return file.getvalue()


def loads_on(server: Server, batches: list[pd.DataFrame]) -> dict[str, wrk.Load]:
    """No row has an id, so each is learned anew however often it is sent."""
    frame = pd.concat(batches)
    labels, points = frame.pop("label"), frame.to_dict("records")

    def load(route: str, bodies: Any, connections: int, **options: str) -> wrk.Load:
        url = f"{server.url}/v1/{MODEL}/{route}"
        return wrk.Load(url, server.process.pid, connections, list(bodies), **options)

    rows = ({"features": x, "label": y} for x, y in zip(points, labels, strict=True))
    pairs = ({"a": a, "b": b} for a, b in zip(points[:BATCH], points[-BATCH:], strict=True))
    searches = ({"point": point} for point in points[:BATCH])
    return {
        "row": load("observations", map(orjson.dumps, rows), CONNECTIONS),
        "distance": load("distance", map(orjson.dumps, pairs), CONNECTIONS),
        "neighbors": load("neighbors", map(orjson.dumps, searches), CONNECTIONS),
        "json": load("observations", map(as_json, batches), BATCH_CONNECTIONS),
        "arrow": load("observations", map(as_arrow, batches), BATCH_CONNECTIONS, media_type=ARROW),
    }


def learn_in_process(learner: OnlineLDML, batches: list[pd.DataFrame]) -> wrk.Rate:
    prepared = [(b.drop(columns="label").to_numpy(), b["label"].tolist()) for b in batches] * 3
    clock, cpu = time.perf_counter(), time.process_time()
    for values, labels in prepared:
        learner.learn_many(values, labels)
    elapsed = time.perf_counter() - clock, time.process_time() - cpu
    return wrk.Rate(*(len(prepared) / seconds for seconds in elapsed))


def rates(
    bench: Bench, server: Server, loads: dict[str, wrk.Load], batches: list[pd.DataFrame]
) -> Iterator[dict[str, Any]]:
    """The loads and their peers take turns, and each keeps its median round."""
    learner, rounds = OnlineLDML(), []
    learn_in_process(learner, filling(batches))
    with wrk.empty_route(CONNECTIONS) as empty:
        for _ in bench.track(range(ROUNDS), "round"):
            lap = {"learn_many": learn_in_process(learner, batches)}
            for name, load in {"empty": empty, **loads}.items():
                lap[name] = wrk.measure(load, SECONDS)
                # This waits behind the writes that wrk left, which would slow the next in turn.
                server.call("POST", f"{MODEL}/observations", [])
            rounds.append(lap)
    rate = {name: wrk.Rate(*np.median([lap[name] for lap in rounds], axis=0)) for name in rounds[0]}
    for work, name, peer in [
        ("One durable row a request", "row", "empty"),
        ("A distance", "distance", "empty"),
        ("5 neighbours among 100,000 rows", "neighbors", "empty"),
        ("Durable rows, 1,000 a request as JSON", "json", "learn_many"),
        ("The same as Arrow", "arrow", "learn_many"),
    ]:
        rows, beside = (1, "an empty FastAPI route") if peer == "empty" else (BATCH, "`learn_many`")
        yield {
            "Work": work,
            "A second": round(rows * rate[name].by_clock),
            "Beside": beside,
            "Its rate": round(rows * rate[peer].by_clock),
            "Ratio": rate[name].by_clock / rate[peer].by_clock,
            "Ratio by CPU time": rate[name].by_cpu / rate[peer].by_cpu,
        }


def milliseconds(server: Server, route: str, load: wrk.Load) -> list[float]:
    """Ask at random moments. Asking back to back would mostly sample the gaps between writes."""
    connection, chance = HTTPConnection("127.0.0.1", server.port), np.random.default_rng(0)
    waits, deadline = [], time.perf_counter() + LATENCY_SECONDS
    while time.perf_counter() < deadline:
        time.sleep(chance.exponential(PAUSE_SECONDS))
        started = time.perf_counter()
        connection.request("POST", f"/v1/{MODEL}/{route}", load.bodies[len(waits) % BATCH])
        reply = connection.getresponse()
        body = reply.read()
        waits.append(1000 * (time.perf_counter() - started))
        if reply.status != 200:
            raise BenchmarkError(f"a query failed: {body!r}")
    connection.close()
    return waits


def latencies(server: Server, loads: dict[str, wrk.Load]) -> Iterator[dict[str, Any]]:
    def seen() -> int:
        return int(server.call("GET", MODEL)["seen"])

    def is_quiet() -> bool:
        before = seen()
        time.sleep(0.5)
        return seen() == before

    def row(state: str, idle_tail: float | None = None) -> dict[str, Any]:
        before, started = seen(), time.perf_counter()
        median, tail = np.percentile(
            milliseconds(server, "neighbors", loads["neighbors"]), [50, 99]
        )
        return {
            "The model": state,
            "Rows learned a second": round((seen() - before) / (time.perf_counter() - started)),
            "Median, ms": median,
            "99th percentile, ms": tail,
            "Ratio to idle": tail / (idle_tail or tail),
        }

    wait_until(is_quiet, "the last writes")
    yield (at_rest := row("idle"))
    for state, name in {"taking single rows": "row", "taking batches of 1,000": "json"}.items():
        with wrk.running(loads[name], 10 * LATENCY_SECONDS):
            idle = seen() + BATCH_CONNECTIONS * BATCH
            wait_until(lambda idle=idle: seen() > idle, "the load")
            yield row(f"{state} at full rate", at_rest["99th percentile, ms"])
