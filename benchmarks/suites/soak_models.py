"""Serve 1,000 models that together are far over the memory budget, and watch the process."""

import io
import random
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import psutil
from prometheus_client.parser import text_string_to_metric_families

from benchmarks import streams
from benchmarks.bench import Bench, BenchmarkError
from nearwise import OnlineLDML
from tests.servers import Server, serving

MODELS = 1_000
SHARED_ROWS, OWN_ROWS = 2_000, 20
BUDGETS = (1_000_000_000, 500_000_000)


def run(bench: Bench) -> None:
    learner, snapshot = OnlineLDML(), io.BytesIO()
    learner.learn_many(*streams.draw(SHARED_ROWS, seed=0))
    learner.save(snapshot)
    answers: dict[int, Any] = {}

    def create(server: Server, number: int) -> bool:
        values, labels = streams.draw(OWN_ROWS, seed=1 + number)
        pairs = zip(values.tolist(), labels.tolist(), strict=True)
        rows = [{"features": row, "label": label} for row, label in pairs]
        server.call("PUT", f"models/m{number}/snapshot", content=snapshot.getvalue())
        server.call("POST", f"models/m{number}/observations?publish=true", rows)
        answers[number] = neighbors(server, number)
        return True

    def revisit(server: Server, number: int) -> bool:
        return bool(neighbors(server, number) == answers[number])

    shuffled = random.Random(0).sample(range(MODELS), MODELS)
    visits = [(revisit, number) for number in shuffled]
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "nearwise.db")
        first = [(create, number) for number in range(MODELS)] + visits
        rows = [
            {"work": "create, then query", **watch(bench, store, BUDGETS[0], first)},
            {"work": "restart, then query", **watch(bench, store, BUDGETS[1], visits)},
        ]
    bench.log(f"All loaded at once would take about {MODELS * learner.nbytes / 1e6:,.0f} MB.")
    bench.table("operations.md", "soak_models", rows, digits=0)
    if any(row["answers changed"] or row["peak loaded, MB"] > row["budget, MB"] for row in rows):
        raise BenchmarkError("a model changed its answer, or the budget was passed")


def neighbors(server: Server, number: int) -> Any:
    point = streams.draw(1, seed=MODELS + 1)[0][0].tolist()
    return server.call("POST", f"models/m{number}/neighbors", {"point": point})


def watch(
    bench: Bench, store: Path, budget: int, steps: list[tuple[Callable[..., bool], int]]
) -> dict[str, Any]:
    with serving(store, NEARWISE_MEMORY_BUDGET_BYTES=budget) as server:
        process = psutil.Process(server.process.pid)
        idle = peak = process.memory_info().rss
        changed, loaded = 0, []
        for start in bench.track(range(0, len(steps), 100), "step"):
            for step, number in steps[start : start + 100]:
                changed += not step(server, number)
                peak = max(peak, process.memory_info().rss)
            loaded.append(gauges(server, ["nearwise_loaded_bytes", "nearwise_loaded_resources"]))
        server.stop()
    size, count = max(loaded)
    return {
        "budget, MB": budget / 1e6,
        "models in memory": count,
        "peak loaded, MB": size / 1e6,
        "idle process, MB": idle / 1e6,
        "peak process, MB": peak / 1e6,
        "answers changed": changed,
    }


def gauges(server: Server, names: Iterable[str]) -> list[float]:
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    values = {sample.name: sample.value for family in families for sample in family.samples}
    return [values[name] for name in names]
