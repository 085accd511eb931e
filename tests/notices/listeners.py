"""Real receivers on loopback, and a monitor whose readings end at the present."""

import json
import threading
import time
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from aiosmtpd.controller import Controller

from tests.servers import free_port, wait_until

SECRET = "hunter2secret"
TAGS = ["flow", "pressure", "level", "speed"]


class Webhook(ThreadingHTTPServer):
    """It answers with `status`, once `open` is set. `heard` has what it has accepted."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"json://user:{SECRET}@127.0.0.1:{self.server_port}/{SECRET}"
        self.status, self.tries, self.heard = 200, 0, []
        self.open = threading.Event()
        self.open.set()

    def titles(self, count):
        wait_until(lambda: len(self.heard) >= count, f"{count} messages", 60)
        return [message["title"] for message in self.heard]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        hook = self.server
        hook.tries += 1
        if not hook.open.is_set():
            hook.open.wait(60)
            return
        status = hook.status
        hook.heard += [message] * (status == 200)
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def webhook():
    with Webhook() as hook:
        threading.Thread(target=hook.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield hook
        finally:
            hook.open.set()
            hook.shutdown()


class Mailbox:
    def __init__(self):
        self.port, self.mail = free_port(), []
        self.address = f"mailto://127.0.0.1:{self.port}?from=plant@example.com&to=shift@example.com"

    async def handle_DATA(self, server, session, envelope):
        self.mail.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"


@contextmanager
def mailbox():
    box = Mailbox()
    server = Controller(box, "127.0.0.1", box.port, ready_timeout=60, server_hostname="localhost")
    server.start()
    try:
        yield box
    finally:
        server.stop()


class Plant:
    """A monitor with a reading each second, whose baseline ends `ago` seconds back."""

    def __init__(self, http, name="boiler", ago=250, tags=TAGS):
        self.http, self.url, self.tags = http, f"/v1/monitors/{name}", tags
        self.time = start = int(time.time()) - ago - 300
        self._chance = np.random.default_rng(0)
        self.run(300)
        self.call("PUT", "/baseline", {"ranges": [{"start": start, "end": self.time}]})

    def call(self, method, path, body=None):
        reply = self.http.request(method, self.url + path, json=body).raise_for_status()
        return reply.json() if reply.content else None

    def run(self, count, fault=0, held=None):
        """`held` gives, by their places, the tags that stay at one value or at None."""
        rows = (10 + self._chance.normal(0, 0.1, (count, 4)) + [0, fault, 0, 0]).astype(object)
        for place, value in (held or {}).items():
            rows[:, place] = value
        times = list(range(self.time, self.time + count))
        self.time += count
        body = {"columns": self.tags, "rows": rows.tolist(), "times": times}
        return self.call("POST", "/readings", body)

    def alarm(self):
        """Open one, and let it close."""
        [alarm] = self.run(10, fault=1)["alarms"]
        self.run(40)
        return alarm
