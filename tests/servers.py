"""Real servers on free loopback ports, for tests and benchmarks."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import httpx

DEADLINE_SECONDS = 240  # The first start on a machine compiles the kernels.


def _find_postgres():
    found = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=shutil.which("initdb"))
    return Path(found).resolve().parent if found else None


POSTGRES_PROGRAMS = _find_postgres()


def free_port():
    """A port on which a connection has just closed, so for a minute no other test is given it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address):
            listener.accept()[0].close()
    return address[1]


def wait_until(condition, what="the condition", seconds=DEADLINE_SECONDS):
    """Poll until `condition()` gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while True:
        asked = time.monotonic()
        if result := condition():
            return result
        if asked > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        cost = time.monotonic() - asked
        time.sleep(min(max(0.05, 3 * cost), 1))  # A costly question would slow the awaited work.


@contextmanager
def frozen(pid):
    """Stop a process with its sockets open, as a paused virtual machine is."""
    import psutil

    process = psutil.Process(pid)
    process.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: process.status() == psutil.STATUS_STOPPED, "the freeze")
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def _client(port, key):
    return httpx.Client(
        base_url=f"http://127.0.0.1:{port}",
        headers={"Authorization": f"Bearer {key}"} if key else {},
        timeout=DEADLINE_SECONDS,
        trust_env=False,
    )


class Server:
    """One `nearwise serve` process. It keeps its port and its log across restarts."""

    def __init__(self, folder, store, flags, variables):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.store = str(store or Path(folder, "nearwise.db"))
        self.http = _client(self.port, variables.get("NEARWISE_API_KEY"))
        self.process = None
        self._flags = ["--port", str(self.port), "--store", self.store, *flags]
        self._log = Path(folder, "server.log")
        inherited = {key: text for key, text in os.environ.items() if "NEARWISE_" not in key}
        self._variables = inherited | {key: str(value) for key, value in variables.items()}

    @classmethod
    @contextmanager
    def running(cls, store=None, *flags, wait=True, **variables):
        """Run on a store, by default a scratch file, and kill the process afterwards."""
        with tempfile.TemporaryDirectory() as folder:
            server = cls(folder, store, flags, variables)
            try:
                server.start(wait)
                yield server
            finally:
                server.http.close()
                if server.process is not None:
                    server.kill()

    def start(self, wait=True):
        command = [Path(sys.executable).with_name("nearwise"), "serve", *self._flags]
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(command, env=self._variables, stdout=log, stderr=log)
        if wait:
            self.wait_until_ready()

    def wait_until_ready(self, path="/readyz"):
        def ready():
            if self.process.poll() is not None:
                raise RuntimeError(f"the server exited:\n{self.log()}")
            try:
                return self.http.get(path).is_success
            except httpx.TransportError:
                return False

        wait_until(ready, "the server")

    def call(self, method, path, body=None, **options):
        """The JSON answer to a request under /v1/, which must succeed."""
        reply = self.http.request(method, f"/v1/{path}", json=body, **options)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text[:500]}"
        return reply.json() if reply.content else None

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Stop cleanly, and return the exit status."""
        self.process.terminate()
        return self.process.wait(DEADLINE_SECONDS)

    def frozen(self):
        return frozen(self.process.pid)

    def log(self):
        return self._log.read_text()


serving = Server.running


@contextmanager
def in_process(store, **settings):
    """Run the service in a thread of this process, and give a client of it."""
    from nearwise_service.server import Server as Service
    from nearwise_service.settings import Settings

    port = free_port()
    server = Service(Settings(store=str(store), port=port, **settings))
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        wait_until(lambda: server.started or not thread.is_alive(), "the server")
        assert server.started, "the server exited"
        with _client(port, settings.get("api_key")) as client:
            yield client
    finally:
        server.should_exit = True
        thread.join(DEADLINE_SECONDS)


class Postgres:
    """A PostgreSQL cluster in a scratch folder. Under root it runs as the user `postgres`."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.port = free_port()
        self.url = self._url("postgres")
        self._user = "postgres" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "-N")

    @property
    def is_running(self):
        return (self.folder / "data/postmaster.pid").exists()

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder}"
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-t", "240", "-o", options)

    def stop(self, mode="immediate"):
        """Stop if running; the default mode is a crash, from which the next start recovers."""
        if self.is_running:
            self._run("pg_ctl", "stop", "-D", "data", "-m", mode)

    def new_database(self):
        """The URL of a new, empty database."""
        name = f"test_{uuid.uuid4().hex}"
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres", name)
        return self._url(name)

    def new_schema(self):
        """The URL of a new, empty schema, which is much quicker to make than a database."""
        import psycopg

        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{self.url}?options=-csearch_path%3D{name}"

    def _url(self, database):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def _run(self, program, *arguments):
        command = [POSTGRES_PROGRAMS / program, *arguments]
        subprocess.run(
            command, user=self._user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL
        )


@contextmanager
def postgres():
    """Run PostgreSQL. Callers skip first if `POSTGRES_PROGRAMS` is None."""
    with tempfile.TemporaryDirectory() as folder:
        database = Postgres(folder)
        try:
            database.start()
            yield database
        finally:
            database.stop()
