"""Throughput through nginx on PostgreSQL, with two workers against one."""

import asyncio
import time
from contextlib import ExitStack

import orjson

from benchmarks import streams
from benchmarks.bench import Bench, BenchmarkError
from tests.ops.nginx import NGINX, proxying
from tests.ops.workers import working
from tests.servers import POSTGRES_PROGRAMS, postgres

MODELS = 16  # Each has one client, which sends its next request once it has an answer.
SECONDS = 4
LAPS = 3


def table(rows: int, seed: int) -> dict[str, object]:
    values, labels = streams.draw(rows, seed)
    return {"columns": streams.COLUMNS, "rows": values.round(4).tolist(), "labels": labels.tolist()}


def run(bench: Bench) -> None:
    if POSTGRES_PROGRAMS is None or NGINX is None:
        raise BenchmarkError("workers starts PostgreSQL and nginx: install them")
    point = dict(zip(streams.COLUMNS, streams.draw(1, seed=0)[0][0].tolist(), strict=True))
    loads = {
        "neighbour queries": ("neighbors", 1, [{"point": point}]),
        "rows, one a request": ("observations", 1, [table(1, seed) for seed in range(500)]),
        "rows, 500 a request": ("observations", 500, [table(500, seed) for seed in range(20)]),
    }
    rows = []
    with ExitStack() as stack:
        url = stack.enter_context(postgres()).url
        workers = [stack.enter_context(working(url)) for _ in range(2)]
        proxies = [stack.enter_context(proxying(workers[:count])).http for count in (1, 2)]
        for number in range(MODELS):
            workers[0].call("POST", f"models/m{number}/observations", table(2000, number))
        for name in bench.track(loads):
            route, size, bodies = loads[name]
            encoded = [orjson.dumps(body) for body in bodies]
            laps = [
                [asyncio.run(rate(http.base_url.port, route, encoded)) for http in proxies]
                for _ in range(LAPS)
            ]
            one, two = (round(size * max(rates)) for rates in zip(*laps, strict=True))
            rows.append({"a second": name, "one worker": one, "two": two, "ratio": two / one})
    bench.table("operations.md", "workers", rows, digits=2)


async def rate(port: int, route: str, bodies: list[bytes]) -> float:
    """Requests a second, after one untimed round in which the workers catch up."""

    async def clients(seconds: float) -> int:
        deadline = time.perf_counter() + seconds
        paths = [f"/v1/models/m{number}/{route}" for number in range(MODELS)]
        return sum(await asyncio.gather(*(client(port, path, bodies, deadline) for path in paths)))

    await clients(0)
    started = time.perf_counter()
    return await clients(SECONDS) / (time.perf_counter() - started)


async def client(port: int, path: str, bodies: list[bytes], deadline: float) -> int:
    """Bare sockets, because an HTTP library would take more of the cores than a worker does."""
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n".encode()
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    answered = 0
    while not answered or time.perf_counter() < deadline:
        body = bodies[answered % len(bodies)]
        writer.write(head % len(body) + body)
        reply = (await reader.readuntil(b"\r\n\r\n")).lower()
        text = await reader.readexactly(int(reply.partition(b"content-length:")[2].split()[0]))
        if not reply.startswith(b"http/1.1 20"):
            raise BenchmarkError(f"{path}: {text.decode()}")
        answered += 1
        if b"connection: close" in reply:
            writer.close()
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.close()
    return answered
