"""A fleet's time and memory, at 50 members and at ten times as many."""

import time
from typing import Any

import pandas as pd
import psutil

from benchmarks.bench import Bench
from benchmarks.timing import best, seconds
from nearwise_service.client import Client
from tests.monitor.rig import biased, normal
from tests.notices.listeners import webhook
from tests.servers import Server, serving, wait_until

SIZES = (50, 500)
EPOCH, PERIOD = 1_700_000_000, 60
TAGS = [f"tag{tag}" for tag in range(10)]
BASELINE_ROWS, FAULT_ROWS, IDLE_SECONDS = 300, 20, 10


def run(bench: Bench) -> None:
    figures = {}
    for size in bench.track(SIZES):
        with webhook() as hook, serving(NEARWISE_NOTIFY=hook.address) as server:
            figures[size] = measure(server, size)
    rows = [
        {"Work": work} | {f"{size} members": figures[size][work] for size in SIZES}
        for work in figures[SIZES[0]]
    ]
    bench.table("fleets.md", "fleet-growth", rows, digits=2)


def history(member: int) -> pd.DataFrame:
    """It ends in a fault, so that every member has an open alarm to list."""
    healthy = normal(BASELINE_ROWS, len(TAGS), seed=member)
    faulty = biased(FAULT_ROWS, 1, tags=len(TAGS), seed=member)
    table = pd.DataFrame([*healthy, *faulty], columns=TAGS).round(3)
    return table.assign(asset=f"p{member}", time=EPOCH + PERIOD * table.index)


def measure(server: Server, size: int) -> dict[str, Any]:
    worker = psutil.Process(server.process.pid)
    empty = worker.memory_info().rss
    groups = [range(first, first + SIZES[0]) for first in range(0, size, SIZES[0])]
    files = [pd.concat(map(history, group)).to_csv(index=False).encode() for group in groups]
    fault = EPOCH + PERIOD * BASELINE_ROWS
    end = fault + PERIOD * FAULT_ROWS
    values = dict(zip(TAGS, biased(1, 1, tags=len(TAGS))[0], strict=True))
    readings = [{"asset": f"p{member}", "time": end, "values": values} for member in range(size)]
    with Client(server.url, timeout=600) as client:
        fleet = client.fleet("pumps")

        def upload() -> None:
            for file in files:
                fleet.upload(file, verdicts=False)

        def teach() -> None:
            fleet.member("p0").label((fault, end), "leak")
            for member in fleet.state()["members"]:
                wait_until(lambda name=member["monitor"]: knows_fault(name), "the fault", 600)

        def knows_fault(name: str) -> bool:
            return name == "pumps.p0" or bool(client.monitor(name).state()["adopted"])

        def idle() -> float:
            busy = seconds(lambda: time.sleep(IDLE_SECONDS), lambda: sum(worker.cpu_times()[:2]))
            return 100 * busy / IDLE_SECONDS

        return {
            "Store their files, s": seconds(upload),
            "Set all baselines, s": seconds(lambda: fleet.set_baseline((EPOCH, fault - 1))),
            "A reading for each, in one request, s": seconds(lambda: fleet.send(readings)),
            "The watch list, s": best(fleet.state, 2),
            "The newest 100 alarms, s": best(lambda: client.call("GET", "alarms"), 2),
            "Peers, s": best(fleet.peers, 1, warm_up=False),
            "Common causes, s": best(fleet.causes, 2),
            "From a label until all have adopted it, s": seconds(teach),
            "Idle, with one receiver, % of a core": idle(),
            "Memory added, MiB": (worker.memory_info().rss - empty) / 2**20,
        }
