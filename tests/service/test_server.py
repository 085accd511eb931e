"""`nearwise serve` as a process: killed, stopped and started wrongly."""

import itertools
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np

from nearwise_service.monitors import events
from nearwise_service.store import Address, open_store
from tests.ops.workers import working
from tests.servers import in_process, serving, wait_until
from tests.service.conftest import ModelClient
from tests.service.rows import observations

M = Address("model", "m")


def write_until_killed(server, writer, acknowledged):
    """Send batches, and return the ids of the one that got no answer."""
    for number in itertools.count():
        ids = [f"{writer}-{number}-{row}" for row in range(1 + number % 3 * 10)]
        rows = [{"id": id, "features": [number, writer], "label": number % 2} for id in ids]
        try:
            server.call("POST", "models/m/observations", rows)
        except httpx.TransportError:
            return set(ids)
        acknowledged.extend(ids)
    return None


def test_a_kill_under_concurrent_writes_loses_nothing_acknowledged(location):
    acknowledged = []
    with working(location, NEARWISE_SNAPSHOT_EVERY=5) as server, ThreadPoolExecutor(6) as pool:
        server.call("PUT", "models/m", {"memory": 100_000})
        writers = [pool.submit(write_until_killed, server, n, acknowledged) for n in range(6)]
        try:
            wait_until(lambda: len(acknowledged) > 1500 or any(w.done() for w in writers))
        finally:
            server.kill()
        unanswered = [writer.result() for writer in writers]
    with in_process(location) as http:
        model = ModelClient(http, "m")
        stored = {row["id"] for row in model("GET", "/observations?limit=10000")["observations"]}
        assert model("GET")["seen"] == len(stored)
    assert stored == set(acknowledged).union(*(ids for ids in unanswered if ids & stored))


def freeze_while_snapshotting(server, store, send):
    """Stop the process inside the transaction of a snapshot.

    Once a write is acknowledged nothing else is being written, so a held lock is the snapshot's.
    """
    probe = store.database._connect()
    sqlite = store.database.is_local
    probe.execute("PRAGMA busy_timeout = 0" if sqlite else "SET lock_timeout = 1")

    def locked():
        try:
            probe.execute("UPDATE nearwise_resources SET seq = seq WHERE name = 'm'")
        except store.database.driver_error:
            return True
        return False

    with closing(probe):
        for _ in range(200):
            send()
            while (head := store.head(M)).snapshot < head.seq:
                server.process.send_signal(signal.SIGSTOP)
                os.waitpid(server.process.pid, os.WUNTRACED)
                if locked() and (head := store.head(M)).snapshot < head.seq:
                    return
                server.process.send_signal(signal.SIGCONT)
                time.sleep(0.001)
    raise AssertionError("never caught a snapshot being written")


def test_a_kill_during_a_snapshot_loses_nothing(location, tmp_path):
    values = np.random.default_rng(0).normal(size=(3000, 100)).round(2)
    table = {"columns": list(range(100)), "rows": values.tolist(), "labels": [0, 1, 2] * 1000}
    sent = [table | {"ids": list(range(3000))}]

    def send():
        sent.append({"id": f"r{len(sent)}", "features": values[len(sent)].tolist(), "label": 0})
        server.call("POST", "models/m/observations", sent[-1])

    with (
        serving(location, NEARWISE_SNAPSHOT_EVERY=1) as server,
        closing(open_store(location)) as store,
    ):
        server.call("POST", "models/m/observations", sent[0])
        freeze_while_snapshotting(server, store, send)
        server.kill()
    with in_process(location) as recovered, in_process(tmp_path / "undisturbed.db") as undisturbed:
        for body in sent:
            ModelClient(undisturbed, "m")("POST", "/observations", body)
        assert ModelClient(recovered, "m").snapshot() == ModelClient(undisturbed, "m").snapshot()


def test_every_kind_of_write_is_replayed_exactly(database):
    location = database.new_schema()
    with in_process(location) as one, in_process(location) as two:
        model = ModelClient(one, "m")
        model("PUT", body={"algorithm": "itml", "memory": 64}, status=201)
        model("POST", "/observations", observations(0, 100))
        model("PUT", "/snapshot", content=model.snapshot())
        model("POST", "/observations?publish=true", {"features": {"new": 1}, "meta": [1.5]})
        model("PATCH", "/observations/r99", {"label": "warm"})
        model("DELETE", "/observations/r98", status=204)
        for kind, count in {"similar": 2, "dissimilar": 2, "triplet": 3, "quadruplet": 4}.items():
            points = [{"signal": 0.5}, "r97", "r96", "r95"][:count]
            model("POST", "/constraints", {"kind": kind, "points": points})
        model("PATCH", body={"memory": 32, "step": 0.1})
        model("POST", "/observations", observations(100, 150))
        replayed = ModelClient(two, "m")
        assert replayed.snapshot() == model.snapshot()
        assert replayed("GET") == model("GET")


def test_the_demo_prints_commands_that_work_and_a_stop_writes_snapshots(tmp_path):
    key, file = "hunter2" * 4, str(tmp_path / "nearwise.db")
    with serving(file, "--demo", NEARWISE_API_KEY=key, NEARWISE_ACCESS_LOG=1) as server:
        lines = wait_until(lambda: re.findall(r"^  curl .*/models/.*", server.log(), re.MULTILINE))
        for line in lines:
            _, _, _, url, *data = shlex.split(line)
            body = json.loads(data[1]) if data else None
            server.http.request("POST" if data else "GET", url, json=body).raise_for_status()
        assert server.call("GET", "models/demo")["accuracy"]["learned"] > 0.9
        assert server.call("POST", "models/demo/predict", body)["label"] == "grass"
        assert server.stop() == 0
        assert key not in server.log()
        assert "Traceback" not in server.log()
    with closing(open_store(file)) as store:
        head = store.head(Address("model", "demo"))
        assert head.snapshot == head.seq


def test_a_listener_that_reads_nothing_does_not_hold_up_a_stop(tmp_path, caplog, monkeypatch):
    async def flood(*_):
        while True:
            yield [events.Event(events.EventCursor(1, 1), "alarm", {"text": "x" * 100_000})]
            sent.append(time.monotonic())

    sent = []
    monkeypatch.setattr(events, "follow", flood)
    with socket.socket() as listener, in_process(tmp_path / "nearwise.db") as http:
        http.put("/v1/monitors/m").raise_for_status()
        listener.connect(("127.0.0.1", http.base_url.port))
        listener.sendall(b"GET /v1/monitors/m/events HTTP/1.1\r\nHost: localhost\r\n\r\n")
        wait_until(lambda: sent and time.monotonic() > sent[-1] + 0.5, "the stream to stall")
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_a_second_worker_on_a_sqlite_file_is_refused_until_the_first_dies(tmp_path):
    file, link = tmp_path / "nearwise.db", tmp_path / "link.db"
    link.symlink_to(file)
    with working(file) as first, working(link, wait=False) as second:
        assert second.process.wait(240) == 1
        assert "Another worker is using this SQLite file" in second.log()
        assert "Traceback" not in second.log()
        first.call("PUT", "models/m", {})
        first.kill()
        second.start()
        assert second.call("GET", "models/m")["seen"] == 0


def test_a_taken_port_gives_one_line_and_no_traceback(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = ["--port", str(taken.getsockname()[1]), "--store", tmp_path / "nearwise.db"]
        command = [Path(sys.executable).with_name("nearwise"), "serve", *flags]
        result = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert result.returncode == 1
    assert "Choose another with --host or --port" in result.stderr
    assert "Traceback" not in result.stderr
