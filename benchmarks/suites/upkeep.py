"""What a filter adds to a query, and an array to a constraint or a relabel, on a large model."""

import io
import time
from collections.abc import Callable
from itertools import count
from statistics import median
from typing import Any

import numpy as np

from benchmarks.bench import Bench, BenchmarkError
from nearwise import OnlineLDML
from tests.servers import serving

ROWS, FEATURES, LABELS, SITES, MANY = 100_000, 384, 20, 500, 1_000
MODEL = "models/large"


def run(bench: Bench) -> None:
    generator, fresh = np.random.default_rng(0), count()

    def ids(n: int) -> list[int]:
        return generator.choice(ROWS, n, replace=False).tolist()

    def query(**terms: Any) -> dict[str, Any]:
        return {"point": ids(1)[0], "k": 10, **terms}

    def constraints(n: int) -> list[Any]:
        return [{"kind": "triplet", "points": ids(3)} for _ in range(n)]

    def relabels(n: int) -> list[Any]:
        label = f"new {next(fresh)}"
        return [{"id": id, "label": label} for id in ids(n)]

    search = "POST", "neighbors", 50, query
    # What is compared, the most that its ratio may be, the route, the repeats, and the two bodies.
    comparisons = [
        (f"A query for one site in {SITES}", 2, *search, lambda: query(where={"site": 7})),
        ("A query for half of the prices", 2, *search, lambda: query(where={"price": {"lt": 0.5}})),
        (
            f"{MANY:,} constraints",
            5,
            "POST",
            "constraints",
            5,
            lambda: constraints(1),
            lambda: constraints(MANY),
        ),
        (
            f"{MANY:,} relabels",
            5,
            "PATCH",
            "observations",
            5,
            lambda: relabels(1),
            lambda: relabels(MANY),
        ),
    ]
    rows, misses = [], []
    with serving() as server:
        server.http.put(f"/v1/{MODEL}/snapshot", content=snapshot(), timeout=600).raise_for_status()

        def milliseconds(method: str, route: str, make: Callable[[], Any]) -> float:
            body, started = make(), time.perf_counter()
            server.call(method, f"{MODEL}/{route}", body)
            return 1000 * (time.perf_counter() - started)

        for name, most, method, route, repeats, *bodies in bench.track(comparisons):
            pairs = [[milliseconds(method, route, make) for make in bodies] for _ in range(repeats)]
            plain, asked = map(median, zip(*pairs, strict=True))
            rows.append(
                {
                    "Request": name,
                    "ms": asked,
                    "No filter, or one, ms": plain,
                    "Ratio": asked / plain,
                }
            )
            if asked > most * plain:
                misses.append(f"{name} took over {most} times as long")
    bench.table("api.md", "upkeep", rows)
    if misses:
        raise BenchmarkError("; ".join(misses))


def snapshot() -> bytes:
    generator, file = np.random.default_rng(1), io.BytesIO()
    labels = generator.integers(LABELS, size=ROWS)
    values = generator.normal(size=(ROWS, FEATURES))
    values += generator.normal(size=(LABELS, FEATURES))[labels]
    meta = [
        {"site": row % SITES, "price": price} for row, price in enumerate(generator.random(ROWS))
    ]
    learner = OnlineLDML(memory=ROWS)
    learner.learn_many(values, labels, meta=meta)
    learner.save(file)
    return file.getvalue()
