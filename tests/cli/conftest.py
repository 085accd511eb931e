import json
import os
import subprocess
import sys
import uuid
from pathlib import Path
from typing import NamedTuple

import pytest

from nearwise_service.cli import main
from tests.ops.workers import working

KEY = "a-key-for-tests"


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert (self.status, self.err) == (0, "")
        return json.loads(self.out)


@pytest.fixture(scope="package")
def server():
    """Takes fewer rows a request than `send` tries, so that every long file is cut down."""
    with working(NEARWISE_API_KEY=KEY, NEARWISE_MAX_ROWS=1500) as running:
        yield running


@pytest.fixture
def name(server, monkeypatch):
    """An unused name on the server, at which the commands are pointed."""
    monkeypatch.setenv("NEARWISE_URL", server.url)
    monkeypatch.setenv("NEARWISE_API_KEY", KEY)
    return f"n{uuid.uuid4().hex}"


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys, monkeypatch):
    """Run a command in this process, where anything but an exit fails the test."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["nearwise", *map(str, arguments)])
        monkeypatch.setattr(sys, "excepthook", sys.excepthook)
        with pytest.raises(SystemExit) as caught:
            main()
        return Outcome(caught.value.code, *capsys.readouterr())

    return run


def start(*arguments, variables=None, **streams):
    """The installed command, as a process of its own."""
    command = [Path(sys.executable).with_name("nearwise"), *map(str, arguments)]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.Popen(command, env=os.environ | (variables or {}), **streams)
