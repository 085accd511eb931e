"""A client that remembers what was acknowledged, and audits the service against that.

Each row carries a serial number as a value, but no id and no time. So the service cannot tell a
repeated row by its content, and a write that counted twice shows as a serial stored twice.
"""

import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import httpx
import numpy as np

from tests.servers import wait_until

COLUMNS = ["serial", "flow", "pressure", "level"]
ROUTES = {"models": "observations", "monitors": "readings"}
BASELINE_ROWS = 200


def sensor_rows(serials):
    """Three related sensors, of which one is biased in every fifth thousand of serials."""
    serials = np.array(serials)
    chance = np.random.default_rng(serials[0])
    values = chance.normal(size=(len(serials), 1)) + 0.1 * chance.normal(size=(len(serials), 3))
    values[:, 0] += serials // 1000 % 5 == 4
    return np.column_stack([serials, values.round(4)])


class Write(NamedTuple):
    kind: str
    serials: range
    path: str
    body: dict

    @property
    def headers(self):
        return {"Idempotency-Key": str(self.serials)}


class Audit(NamedTuple):
    """Rows that are missing, rows stored twice, and rows never acknowledged."""

    lost: int = 0
    repeated: int = 0
    stray: int = 0


class Ledger:
    """Makes a model and a monitor of one name, and writes to both. Threads may share it."""

    def __init__(self, http, name="plant"):
        self.name = name
        self.acknowledged = []
        self.cut_off = set()
        self.refused = set()
        self._serials = itertools.count(step=1000)
        settings = {
            "models": {"memory": 1_000_000},
            "monitors": {"treatments": {"serial": "ignore"}, "period": 3600},
        }
        for kind in ROUTES:
            http.put(f"/v1/{kind}/{name}", json=settings[kind]).raise_for_status()
            self.deliver(http, self.draft(kind, BASELINE_ROWS))
        ranges = [{"start": "2000-01-01T00:00:00Z", "end": "2200-01-01T00:00:00Z"}]
        http.put(f"/v1/monitors/{name}/baseline", json={"ranges": ranges}).raise_for_status()

    def draft(self, kind, rows=5):
        """A write of up to 1,000 new rows."""
        first = next(self._serials)
        serials, values = range(first, first + rows), sensor_rows(range(first, first + rows))
        body = {"columns": COLUMNS, "rows": values.tolist()}
        if kind == "models":
            body["labels"] = np.where(values[:, 1] > values[:, 2], "high", "low").tolist()
        return Write(kind, serials, f"/v1/{kind}/{self.name}/{ROUTES[kind]}", body)

    def offer(self, http, write):
        """Send a write once, and say whether it was acknowledged. A refusal must invite a retry."""
        try:
            reply = http.post(write.path, json=write.body, headers=write.headers)
        except httpx.ConnectError:
            return False
        except httpx.TransportError:
            self.cut_off.add(write.serials)
            return False
        if reply.is_success:
            assert reply.json()["accepted"] == len(write.serials), reply.text
            self.acknowledged.append((write.kind, write.serials))
        else:
            assert (reply.status_code, "Retry-After" in reply.headers) == (503, True), reply.text
            self.refused.add(write.serials)
        return reply.is_success

    def deliver(self, http, write):
        wait_until(lambda: self.offer(http, write), "an acknowledgement")

    @contextmanager
    def writing(self, *clients):
        """Keep a thread writing to each resource through each client, retrying as told.

        Gives a function that waits for so many more acknowledgements.
        """
        done = threading.Event()

        def write(http, kind):
            for rows in itertools.cycle([1, 5, 1, 20]):
                if done.is_set():
                    return
                self.deliver(http, self.draft(kind, rows))

        def advance(writes):
            goal = len(self.acknowledged) + writes
            wait_until(lambda: len(self.acknowledged) >= goal or any(w.done() for w in writers))

        with ThreadPoolExecutor(len(clients) * len(ROUTES)) as pool:
            writers = [pool.submit(write, *each) for each in itertools.product(clients, ROUTES)]
            try:
                yield advance
            finally:
                done.set()
        for writer in writers:
            writer.result()

    def audit(self, http):
        """Compare the stored rows with the acknowledged. All is well if this equals `Audit()`."""
        expected = {(kind, serial) for kind, serials in self.acknowledged for serial in serials}
        stored = Counter((kind, serial) for kind in ROUTES for serial in self._stored(http, kind))
        repeated = stored.total() - len(stored)
        return Audit(len(expected - stored.keys()), repeated, len(stored.keys() - expected))

    def _stored(self, http, kind):
        url, route = f"/v1/{kind}/{self.name}", ROUTES[kind]
        field = "features" if kind == "models" else "values"
        serials, query = [], {"limit": 10_000}
        while True:
            page = http.get(f"{url}/{route}", params=query).raise_for_status().json()
            serials += [row[field]["serial"] for row in page[route]]
            if page["next"] is None:
                break
            query["after"] = page["next"]
        assert http.get(url).json()["seen"] == len(serials), f"{url} counts other rows than it has"
        return serials
