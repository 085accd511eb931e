import os
import sys
import threading
import uuid
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from nearwise_service.bridges import daemon
from nearwise_service.cli import main
from tests.bridges.certificates import Identity
from tests.bridges.mosquitto import PROGRAM, Mosquitto, Plant
from tests.ops.workers import fork_command, working
from tests.servers import wait_until

KEY = "api-s3cret-0123456789abcdef"
SECONDS = 120


class Bridge:
    """One `nearwise bridge` process. It keeps its state file and its log across restarts."""

    def __init__(self, folder, service, kind, monitor, flags, variables):
        self.monitor, self.client_id = monitor, f"nearwise-{monitor}"
        self.flags = list(flags)
        self._folder, self._service = folder, service
        self._command = ["bridge", kind, monitor]
        self._log = folder / f"{uuid.uuid4().hex}.log"
        inherited = {key: text for key, text in os.environ.items() if "NEARWISE_" not in key}
        own = {"NEARWISE_URL": service.url, "NEARWISE_API_KEY": KEY}
        self._variables = inherited | own | variables

    def start(self):
        self._start = self._log.stat().st_size if self._log.exists() else 0
        words = [*self._command, *self.flags]
        self.process = fork_command(words, self._variables, self._log, self._folder)
        return self

    def log(self):
        """What it has written since its last start. That never holds a secret or a traceback."""
        text = self._log.read_bytes()[self._start :].decode(errors="replace")
        assert "s3cret" not in text
        assert "Traceback" not in text, text
        return text

    def until(self, condition, what="the condition"):
        def check():
            alive = self.process.poll() is None
            return condition() or (None if alive else pytest.fail(self.log()))

        try:
            return wait_until(check, what, SECONDS)
        except TimeoutError as error:
            pytest.fail(f"{error}\n{self.log()}")

    def says(self, text, times=1):
        self.until(lambda: self.log().count(text) >= times, repr(text))
        return self

    def readings(self):
        path = f"/v1/monitors/{self.monitor}/readings?limit=10000"
        return self._service.http.get(path).json().get("readings", [])

    def state(self):
        return self._service.http.get(f"/v1/monitors/{self.monitor}").json()

    def stored(self, count):
        self.until(lambda: self.state().get("seen", 0) >= count, f"{count} readings")

    def values(self, count=0):
        """The stored readings' values, once there are that many."""
        self.stored(count)
        return [reading["values"] for reading in self.readings()]

    def error(self):
        """The message with which it gives up."""
        assert self.process.wait(SECONDS) == 1, self.log()
        return self.log().splitlines()[-1]

    def stop(self):
        self.process.terminate()
        assert self.process.wait(SECONDS) == 0, self.log()
        return self.log()

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="package")
def _service():
    with working(NEARWISE_API_KEY=KEY) as server:
        yield server


@pytest.fixture
def service(_service):
    """The one service, started again if the last test left it dead."""
    if _service.process.poll() is not None:
        _service.start()
    return _service


@pytest.fixture
def monitor():
    return f"m{uuid.uuid4().hex[:8]}"


@pytest.fixture
def bridge(tmp_path, service, monitor):
    with ExitStack() as started:

        def start(kind, *flags, monitor=monitor, **variables):
            bridge = Bridge(tmp_path, service, kind, monitor, flags, variables).start()
            started.callback(bridge.log)
            started.callback(bridge.kill)
            return bridge

        yield start


@pytest.fixture
def refusal(monkeypatch, capsys, tmp_path, service, monitor):
    """The message with which a bridge gives up, run in this process to save a start."""
    stop = threading.Event()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(daemon, "start", lambda: stop)
    monkeypatch.setenv("NEARWISE_URL", service.url)
    monkeypatch.setenv("NEARWISE_API_KEY", KEY)

    def run(kind, *flags, monitor=monitor, status=1):
        monkeypatch.setattr(sys, "argv", ["nearwise", "bridge", kind, monitor, *map(str, flags)])
        with pytest.raises(SystemExit) as end:
            main()
        message = capsys.readouterr().err
        assert (end.value.code, "s3cret" in message) == (status, False), message
        return message

    deadline = threading.Timer(SECONDS, stop.set)
    deadline.start()
    yield run
    deadline.cancel()


@pytest.fixture
def mosquitto(tmp_path):
    if PROGRAM is None:
        pytest.skip("Mosquitto is not installed")
    with ExitStack() as started:

        def start(*settings, guard=()):
            broker = Mosquitto(tmp_path, *settings, guard=guard)
            broker.start()
            started.callback(broker.kill)
            broker.plant = Plant(broker)
            started.callback(broker.plant.close)
            return broker

        yield start


@pytest.fixture
def broker(mosquitto):
    return mosquitto()


@pytest.fixture
def mqtt(bridge, broker):
    """Start an MQTT bridge on the broker, and wait for its subscription."""
    return lambda *flags: bridge("mqtt", "--broker", broker.url, *flags).says("Subscribed")


@pytest.fixture(scope="package")
def identities(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    authority = Identity(folder, "authority")
    return SimpleNamespace(
        authority=authority,
        server=Identity(folder, "server", authority),
        bridge=Identity(folder, "bridge", authority),
        stranger=Identity(folder, "stranger"),
    )
