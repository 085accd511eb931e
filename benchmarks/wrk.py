"""HTTP load from wrk, and the empty FastAPI route that the service's rates are set against."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil

from benchmarks.bench import BenchmarkError
from tests.servers import free_port, wait_until

# Sends the bodies in the files 1, 2, ... of a folder in turn; with no files, a GET.
SCRIPT = """
local requests, turn = {}, 0
function init(arguments)
  for number = 1, tonumber(arguments[2]) do
    local file = io.open(arguments[1] .. "/" .. number, "rb")
    requests[number] = wrk.format("POST", nil, nil, file:read("*a"))
    file:close()
  end
  requests[1] = requests[1] or wrk.format("GET")
end
function request()
  turn = turn % #requests + 1
  return requests[turn]
end
function done(summary)
  local e = summary.errors
  local failed = e.connect + e.read + e.write + e.status + e.timeout
  print(string.format("[%d, %d, %d]", summary.requests, summary.duration, failed))
end
"""
EMPTY = """
import sys, fastapi, uvicorn
app = fastapi.FastAPI()
@app.get("/")
async def empty():
    return {}
uvicorn.run(
    app, port=int(sys.argv[1]), log_level="warning", proxy_headers=False, server_header=False
)
"""


class Load(NamedTuple):
    """Requests to one URL of the server with this process id."""

    url: str
    pid: int
    connections: int
    bodies: Sequence[bytes] = ()
    media_type: str = "application/json"


class Rate(NamedTuple):
    """Requests answered in a second on the clock, and in a second of the server's CPU time."""

    by_clock: float
    by_cpu: float


@contextmanager
def running(load: Load, seconds: int) -> Iterator[subprocess.Popen[str]]:
    """Keep up a load for the length of the block, and at most so many seconds."""
    if shutil.which("wrk") is None:
        raise BenchmarkError("wrk is not installed")
    with tempfile.TemporaryDirectory() as folder:
        for number, body in enumerate(load.bodies, 1):
            Path(folder, str(number)).write_bytes(body)
        Path(folder, "load.lua").write_text(SCRIPT)
        command = ["wrk", "-t1", f"-c{load.connections}", f"-d{seconds}", "--timeout=60"]
        command += ["-H", f"Content-Type: {load.media_type}", "-s", f"{folder}/load.lua"]
        command += [load.url, "--", folder, str(len(load.bodies))]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process
            finally:
                process.kill()


def measure(load: Load, seconds: int) -> Rate:
    server = psutil.Process(load.pid)
    before = sum(server.cpu_times()[:2])
    with running(load, seconds) as process:
        output, _ = process.communicate()
    busy = sum(server.cpu_times()[:2]) - before
    requests, microseconds, failed = json.loads(output.splitlines()[-1])
    if failed or not requests:
        raise BenchmarkError(f"{failed} of {requests} requests to {load.url} failed")
    return Rate(requests / microseconds * 1e6, requests / busy)


@contextmanager
def empty_route(connections: int) -> Iterator[Load]:
    """Serve a FastAPI route that reads nothing and answers `{}`, on the service's own server."""
    port = free_port()
    url = f"http://127.0.0.1:{port}/"

    def answers() -> bool:
        try:
            return httpx.get(url, trust_env=False).is_success
        except httpx.TransportError:
            return False

    with subprocess.Popen([sys.executable, "-c", EMPTY, str(port)]) as process:
        try:
            wait_until(answers, "the empty route")
            yield Load(url, process.pid, connections)
        finally:
            process.kill()
