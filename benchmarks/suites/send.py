"""How the time and the memory of `nearwise send` grow with the file."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.bench import Bench, BenchmarkError
from tests.servers import Server, serving

WARM_UP, SMALL, LARGE = 2_000, 50_000, 500_000
FEATURES = 16
MOST_TIME_RATIO, MOST_MEMORY_RATIO = 12, 1.5

# A child's peak memory starts from its parent's, so the command gets a small parent.
LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - started, peak / 2 ** (20 if sys.platform == "darwin" else 10))
"""


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


def run(bench: Bench) -> None:
    rows, misses = [], []
    with tempfile.TemporaryDirectory() as folder, serving() as server:
        files = {size: write_file(Path(folder), size) for size in (WARM_UP, SMALL, LARGE)}
        for kind in bench.track(["model", "monitor"]):
            _, small, large = (send(server, kind, file, size) for size, file in files.items())
            time, memory = large.seconds / small.seconds, large.mebibytes / small.mebibytes
            rows.append(
                {
                    "To a": kind,
                    f"{SMALL:,} rows, s": small.seconds,
                    f"{LARGE:,} rows, s": large.seconds,
                    "Time ratio": time,
                    f"{SMALL:,} rows, MiB": round(small.mebibytes),
                    f"{LARGE:,} rows, MiB": round(large.mebibytes),
                    "Memory ratio": f"{memory:.2f}",
                }
            )
            if time > MOST_TIME_RATIO or memory > MOST_MEMORY_RATIO:
                misses.append(kind)
    bench.table("cli.md", "send", rows)
    if misses:
        raise BenchmarkError(
            f"sending to a {' and a '.join(misses)} took over {MOST_TIME_RATIO} times the time, "
            f"or over {MOST_MEMORY_RATIO} times the memory"
        )


def write_file(folder: Path, rows: int) -> Path:
    generator = np.random.default_rng(0)
    labels = generator.integers(10, size=rows)
    values = generator.normal(size=(10, FEATURES))[labels] + generator.normal(size=(rows, FEATURES))
    frame = pd.DataFrame(values.round(4)).add_prefix("tag")
    frame.insert(0, "time", pd.date_range("2025-01-01", periods=rows, freq="s"))
    path = folder / f"{rows}.csv"
    frame.assign(label=labels).to_csv(path, index=False)
    return path


def send(server: Server, kind: str, file: Path, rows: int) -> Cost:
    command = [Path(sys.executable).with_name("nearwise"), "send", file, f"--{kind}", f"of-{rows}"]
    printed = subprocess.check_output(
        [sys.executable, "-c", LAUNCHER, *command, "--url", server.url, "--json"], text=True
    )
    result, _, cost = printed.rstrip().rpartition("\n")
    if json.loads(result)["new"] != rows:
        raise BenchmarkError(f"the {kind} did not take all {rows:,} rows: {result}")
    return Cost(*map(float, cost.split()))
