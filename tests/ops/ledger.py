"""A client that remembers what was acknowledged, and audits the service against that.

Each row carries a serial number as a value, but no id and no time. So the service cannot tell a
repeated row by its content, and a write that counted twice shows as a serial stored twice.
"""

import itertools
import threading
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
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

    def rows(self, http, kind):
        """Every stored row of the model, or every reading of the monitor."""
        url, route = f"/v1/{kind}/{self.name}", ROUTES[kind]
        rows, query = [], {"limit": 10_000}
        while True:
            page = http.get(f"{url}/{route}", params=query).raise_for_status().json()
            rows += page[route]
            if page["next"] is None:
                break
            query["after"] = page["next"]
        assert http.get(url).json()["seen"] == len(rows), f"{url} counts other rows than it has"
        return rows

    def _stored(self, http, kind):
        field = "features" if kind == "models" else "values"
        return [row[field]["serial"] for row in self.rows(http, kind)]


class Operator:
    """Sets baselines on a ledger's monitor and rescores it, through any of the clients."""

    def __init__(self, ledger, *clients):
        self.rescores = 0
        self._skipped = itertools.cycle([20, 0])
        self._ledger = ledger
        self._url = f"/v1/monitors/{ledger.name}"
        self._clients = itertools.cycle(clients)
        self._times = [reading["time"] for reading in ledger.rows(clients[0], "monitors")]

    def set_baseline(self):
        """Fit it on other rows than last time, so that every score changes."""
        ranges = [{"start": self._times[next(self._skipped)], "end": self._times[-1]}]
        self._send("PUT", "/baseline", {"ranges": ranges})

    def start_rescore(self):
        self._send("POST", "/rescore", {})
        self.rescores += 1

    def is_rescoring(self):
        return self._send("GET", "")["rescoring"] is not None

    def await_rescore(self):
        wait_until(lambda: not self.is_rescoring(), "the rescore")

    def correct(self):
        self.set_baseline()
        self.start_rescore()
        self.await_rescore()

    def wrong_scores(self, http):
        """Count the stored scores that differ from those of a rescore which nothing disturbs."""
        self.await_rescore()
        before = self._ledger.rows(http, "monitors")
        self.start_rescore()
        self.await_rescore()
        scores = [
            np.array([reading["score"] for reading in readings], float)
            for readings in (before, self._ledger.rows(http, "monitors"))
        ]
        return int((~np.isclose(*scores, rtol=1e-6, equal_nan=True)).sum())

    def _send(self, method, path, body=None):
        return insist(self._clients, method, self._url + path, body).raise_for_status().json()


class Administrator:
    """Renames, deletes and makes anew a model and a monitor, and repeats each request later.

    `wrong` counts the times when one then had other rows than it should.
    """

    def __init__(self, *clients):
        self.renames = self.deletions = self.wrong = 0
        self._clients = itertools.cycle(clients)
        self._turns = itertools.count()

    def take_turn(self):
        for kind in ROUTES:
            name = f"turn-{next(self._turns)}"
            self._administer(f"/v1/{kind}/{name}", ROUTES[kind], f"{name}-renamed")

    def _administer(self, old, route, new_name):
        new = f"{old.rpartition('/')[0]}/{new_name}"
        rows = {"columns": COLUMNS, "rows": sensor_rows(range(120)).tolist()}

        def send(method, url, body, key, then):
            insist(self._clients, method, url, body, key).raise_for_status()
            seen = [insist(self._clients, "GET", each).json().get("seen") for each in (old, new)]
            self.wrong += seen != then

        send("POST", f"{old}/{route}", rows, "rows", then=[120, None])
        send("POST", f"{old}/rename", {"name": new_name}, "rename", then=[None, 120])
        send("POST", f"{new}/{route}", rows, "rows", then=[None, 120])
        send("POST", f"{old}/{route}", rows, "rows", then=[None, 120])
        send("PUT", old, {}, "anew", then=[0, 120])
        send("POST", f"{old}/{route}", rows, "rows", then=[120, 120])
        send("POST", f"{old}/rename", {"name": new_name}, "rename", then=[120, 120])
        send("DELETE", new, None, "delete", then=[120, None])
        send("POST", f"{new}/{route}", rows, "rows", then=[120, 120])
        send("DELETE", new, None, "delete", then=[120, 120])
        send("DELETE", new, None, "delete again", then=[120, None])
        send("DELETE", old, None, "delete", then=[None, None])
        self.renames += 1
        self.deletions += 3


class FleetKeeper:
    """Sends a fleet readings that span its members, and has one member teach the others.

    The readings have no times, so only their keys keep a retry from doubling them.
    """

    URL = "/v1/fleets/units"
    ASSETS = ("a", "b", "c")

    def __init__(self, *clients):
        self.requests = 0
        self._clients = itertools.cycle(clients)
        self._serials = range(0)
        self._send("PUT", self.URL, {"treatments": {"serial": "ignore"}, "period": 3600})
        self._feed(BASELINE_ROWS)
        self._always = {"start": "2000-01-01T00:00:00Z", "end": "2200-01-01T00:00:00Z"}
        assert not self._send("PUT", f"{self.URL}/baseline", {"ranges": [self._always]})["failed"]

    def take_turn(self):
        for _ in range(5):
            self._feed(2)
        # Each label replaces the last, since it has the same name and start.
        self._send("POST", "/v1/monitors/units.a/labels", self._always | {"label": "fault"})

    def wrong_members(self):
        """Count the members whose readings are not those sent, once all have adopted the label."""
        (label,) = self._send("GET", "/v1/monitors/units.a/labels")["labels"]

        def adopted(asset):
            state = self._send("GET", f"/v1/monitors/units.{asset}")
            return [each["label_id"] for each in state["adopted"]] == [label["id"]]

        wait_until(lambda: all(map(adopted, self.ASSETS[1:])), "the shared fault")
        return sum(self._stored(asset) != list(self._serials) for asset in self.ASSETS)

    def _feed(self, rows):
        serials = range(self._serials.stop, self._serials.stop + rows)
        readings = [
            {"asset": asset, "values": dict(zip(COLUMNS, row, strict=True))}
            for row in sensor_rows(serials).tolist()
            for asset in self.ASSETS
        ]
        self._send("POST", f"{self.URL}/readings", readings)
        self._serials = range(serials.stop)
        self.requests += 1

    def _stored(self, asset):
        url, serials, after = f"/v1/monitors/units.{asset}/readings", [], 0
        while after is not None:
            page = self._send("GET", f"{url}?limit=10000&after={after}")
            serials += [reading["values"]["serial"] for reading in page["readings"]]
            after = page["next"]
        return serials

    def _send(self, method, url, body=None):
        return insist(self._clients, method, url, body).raise_for_status().json()


def insist(clients, method, url, body=None, key=None):
    """Send a request with one key to each of the clients in turn, until it is answered."""
    headers = {"Idempotency-Key": key or uuid.uuid4().hex}

    def answer():
        with suppress(httpx.TransportError):
            reply = next(clients).request(method, url, json=body, headers=headers)
            return reply.status_code != 503 and reply

    return wait_until(answer, "an answer")


@contextmanager
def over_and_over(action):
    """Keep a thread at an action until the block ends."""
    done = threading.Event()

    def repeat():
        while not done.is_set():
            action()

    with ThreadPoolExecutor(1) as pool:
        repeating = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
    repeating.result()
