"""The service with 200 monitors at a reading a second, and at ten times the history and tags."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import psutil

from benchmarks.bench import Bench, BenchmarkError
from tests.monitor.rig import normal
from tests.servers import Server, serving, wait_until

EPOCH = 1_700_000_000
MONITORS, SECONDS, TAGS, BASELINE_ROWS = 200, 30, 30, 1000
SIZES = [(50_000, 30), (500_000, 30), (50_000, 300)]
VALUES_A_REQUEST = 300_000


def run(bench: Bench) -> None:
    bench.table("monitor-api.md", "monitor-fleet", [fleet()])
    rows = [growth(readings, tags) for readings, tags in bench.track(SIZES)]
    bench.table("monitor-api.md", "monitor-growth", rows, digits=2)


def table(first: int, rows: int, tags: int) -> bytes:
    """Readings a second apart, with three decimals."""
    body = {
        "columns": [f"tag{tag}" for tag in range(tags)],
        "rows": normal(rows, tags, seed=first).round(3).tolist(),
        "times": list(range(EPOCH + first, EPOCH + first + rows)),
    }
    return orjson.dumps(body)


def send(server: Server, name: str, body: bytes) -> None:
    server.call("POST", f"monitors/{name}/readings?verdicts=false", content=body)


def set_baseline(server: Server, name: str, rows: int) -> None:
    ranges = [{"start": EPOCH, "end": EPOCH + rows - 1}]
    server.call("PUT", f"monitors/{name}/baseline", {"ranges": ranges})


def fleet() -> dict[str, Any]:
    with serving() as server:
        worker, past = psutil.Process(server.process.pid), table(0, BASELINE_ROWS, TAGS)
        for number in range(MONITORS):
            send(server, f"m{number}", past)
            set_baseline(server, f"m{number}", BASELINE_ROWS)
        bodies = [table(BASELINE_ROWS + second, 1, TAGS) for second in range(SECONDS)]
        busy, started = sum(worker.cpu_times()[:2]), time.perf_counter()

        async def all_senders() -> list[list[float]]:
            senders = (sender(server.port, n, bodies, started) for n in range(MONITORS))
            return await asyncio.gather(*senders)

        waits = 1000 * np.ravel(asyncio.run(all_senders()))
        share = (sum(worker.cpu_times()[:2]) - busy) / (time.perf_counter() - started)
        return {
            "Monitors, at a reading a second": MONITORS,
            "Median answer, ms": np.median(waits),
            "99th percentile, ms": np.percentile(waits, 99),
            "Share of a core, %": round(100 * share),
            "Memory, MiB": worker.memory_info().rss >> 20,
        }


async def sender(port: int, number: int, bodies: list[bytes], started: float) -> list[float]:
    """The seconds from when each reading was due to its answer, so that a backlog counts."""
    head = f"POST /v1/monitors/m{number}/readings HTTP/1.1\r\nHost: localhost\r\n".encode()
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    waits = []
    for second, body in enumerate(bodies):
        due = started + second + number / MONITORS
        await asyncio.sleep(due - time.perf_counter())
        writer.write(head + b"Content-Length: %d\r\n\r\n" % len(body) + body)
        reply = (await reader.readuntil(b"\r\n\r\n")).lower()
        text = await reader.readexactly(int(reply.partition(b"content-length:")[2].split()[0]))
        if not reply.startswith(b"http/1.1 200"):
            raise BenchmarkError(text.decode())
        waits.append(time.perf_counter() - due)
    writer.close()
    return waits


def growth(readings: int, tags: int) -> dict[str, Any]:
    with serving() as server:
        send(server, "m", table(0, 4 * BASELINE_ROWS, tags))
        set_baseline(server, "m", 4 * BASELINE_ROWS)
        step, storing = VALUES_A_REQUEST // tags, 0.0
        for first in range(4 * BASELINE_ROWS, readings, step):
            body = table(first, min(step, readings - first), tags)
            storing += seconds(send, server, "m", body)
        server.stop()
        stored = Path(server.store).stat().st_size
        server.start()
        live = [table(readings + second, 1, tags) for second in range(100)]
        plot = "monitors/m/readings?points=1500&tags=tag0"

        def rescore() -> None:
            server.call("POST", "monitors/m/rescore", {})
            wait_until(lambda: not server.call("GET", "monitors/m")["rescoring"], seconds=3600)

        return {
            "Readings": readings,
            "Tags": tags,
            "Stored a second": round((readings - 4 * BASELINE_ROWS) / storing),
            "Bytes each": stored // readings,
            "One more, ms": 1000 * np.median([seconds(send, server, "m", each) for each in live]),
            "A plot of all, s": min(seconds(server.call, "GET", plot) for _ in range(3)),
            "A baseline of all, s": seconds(set_baseline, server, "m", readings),
            "A rescore, s": seconds(rescore),
            "Peak memory, MiB": peak_memory(server) >> 20,
        }


def seconds(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def peak_memory(server: Server) -> int:
    """The most that the process has held since it started, which Linux keeps track of."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])
