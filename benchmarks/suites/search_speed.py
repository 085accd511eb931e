"""The time of a search in a million readings, over HTTP and in memory, beside STUMPY's MASS."""

from typing import Any

import numpy as np
import orjson

from benchmarks.bench import Bench, BenchmarkError
from benchmarks.peers import mass
from benchmarks.timing import race
from nearwise.data.times import seconds
from nearwise.monitor import Archive
from tests.monitor.rig import normal
from tests.servers import Server, serving

EPOCH = 1_700_000_000
READINGS, TAGS = 1_000_000, 30
LENGTHS = (30, 120, 480)
ROWS_A_REQUEST = 10_000


def run(bench: Bench) -> None:
    rows = history()
    with serving() as server:
        store(server, rows)
        table = [measure(server, rows, length) for length in bench.track(LENGTHS)]
    bench.table("search.md", "search-speed", table, digits=2)


def places(length: int) -> tuple[int, int]:
    """Where the stretch of this length that is asked about starts, and where its repeat does."""
    first = READINGS // 10 * (1 + LENGTHS.index(length)) + 7
    return first, first + READINGS // 2 + 13


def history() -> np.ndarray:
    """Normal rows, in which a swing of a third of the tags comes twice at each length."""
    rows = normal(READINGS, TAGS)
    for length in LENGTHS:
        swing = np.sin(np.linspace(0, 2 * np.pi, length))[:, None] * 6 * rows.std(axis=0)[::3]
        for start in places(length):
            rows[start : start + length, ::3] += swing
    return rows.round(3)


def store(server: Server, rows: np.ndarray) -> None:
    for first in range(0, len(rows), ROWS_A_REQUEST):
        body = {
            "columns": [f"tag{tag}" for tag in range(TAGS)],
            "rows": rows[first : first + ROWS_A_REQUEST].tolist(),
            "times": list(range(EPOCH + first, EPOCH + first + ROWS_A_REQUEST)),
        }
        server.call("POST", "monitors/m/readings?verdicts=false", content=orjson.dumps(body))


def measure(server: Server, rows: np.ndarray, length: int) -> dict[str, Any]:
    start, repeat = places(length)
    end = start + length - 1
    archive = Archive(rows)
    by_tag = rows.T.copy()

    def over_http() -> float:
        body = {"start": EPOCH + start, "end": EPOCH + end}
        first, *_ = server.call("POST", "monitors/m/search", body)["matches"]
        return seconds(first["start"]) - EPOCH

    def in_memory() -> float:
        return archive.search(start, end).matches[0].start

    if max(abs(search() - repeat) for search in (over_http, in_memory)) > length / 10:
        raise BenchmarkError(f"the search missed the repeat of {length} readings")
    rivals = {
        "http": over_http,
        "memory": in_memory,
        "mass": lambda: mass.nearest_start(rows[start : end + 1], by_tag),
    }
    times = race(rivals, repeats=3, warm_up=False)
    return {
        "Readings asked about": length,
        "MASS, s": times["mass"],
        "Over HTTP, s": times["http"],
        "Times as fast": round(times["mass"] / times["http"]),
        "In memory, s": times["memory"],
        "Times as fast, in memory": round(times["mass"] / times["memory"]),
    }
