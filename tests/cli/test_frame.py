"""What holds for every command: help, exit codes, errors and progress."""

import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.cli.conftest import start
from tests.cli.tables import labelled, saved
from tests.servers import free_port

COMMANDS = [
    "serve",
    "sample",
    "evaluate",
    "backtest",
    "send",
    "neighbors",
    "predict",
    "export",
    "import",
    "migrate",
    "test-notify",
    "bridge",
]


def test_help_lists_every_command_in_full(run):
    status, out, _ = run("--help")
    assert status == 0
    assert [line.split()[0] for line in out.split("Commands:\n")[1].splitlines()] == COMMANDS
    assert "...\n" not in out.split("Commands:")[1]


def test_help_loads_no_slow_library():
    script = f"""
import sys
from nearwise_service.cli import app
for command in [[], *([name] for name in {COMMANDS})]:
    app([*command, "--help"], standalone_mode=False)
print(*sys.modules, file=sys.stderr)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.count("Usage:") == 1 + len(COMMANDS)
    assert not {"numpy", "numba", "httpx", "plotly", "fastapi"} & set(done.stderr.split())


def test_sending_and_bridging_load_no_learner():
    script = """
import sys
import nearwise_service.bridges.mqtt.bridge, nearwise_service.bridges.opcua.bridge
import nearwise_service.cli.inputs, nearwise_service.cli.transfer
assert not {"numba", "river", "scipy"} & set(sys.modules)
import nearwise
assert "load" in dir(nearwise) and not hasattr(nearwise, "absent")
assert nearwise.monitor.ProcessMonitor and nearwise.errors.InputError
assert all(getattr(nearwise, name).__name__ == name for name in nearwise.__all__)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("command", "status", "expected"),
    [
        ("evaluate absent.csv", 1, "absent.csv: No such file"),
        ("evaluate .", 1, "Is a directory"),
        ("evaluate empty.csv", 1, "The file is empty"),
        ("evaluate table.csv --label kind", 1, "no column 'kind'"),
        ("evaluate table.csv --timezone Mars/Base", 1, "--timezone Europe/Berlin"),
        ("evaluate table.csv --split late", 2, "--split"),
        ("backtest table.csv", 2, "--normal"),
        ("send table.csv", 2, "--model NAME or --monitor NAME"),
        ("send table.csv --model a --monitor b", 2, "--model NAME or --monitor NAME"),
        ("send table.csv --model a/b", 1, "cannot be a name"),
        ("send table.csv --model ..", 1, "cannot be a name"),
        ("send table.csv --model a --url ftp://localhost", 1, "is not a URL"),
        ("send table.csv --model a --key wrong", 1, "--key or NEARWISE_API_KEY"),
        ("send table.csv --monitor a", 1, "--time NAME"),
        ("send dates.csv --monitor a", 1, "--dayfirst or --no-dayfirst"),
        ("neighbors absent r1", 1, "no model 'absent'"),
        ("neighbors absent x=nan", 2, "not a number"),
        ("neighbors absent x=1 x=2", 2, "each feature once"),
        ("neighbors absent {x", 2, "not JSON"),
        ("export absent rows.csv", 1, "no model 'absent'"),
        ("export absent rows.xlsx", 2, ".csv or .jsonl"),
        ("export absent nowhere/rows.csv", 1, "does not exist"),
        ("import absent table.csv", 1, "nearwise send table.csv --model absent"),
        ("import absent notes", 1, "not a nearwise snapshot"),
    ],
)
def test_a_mistake_gets_a_message_and_a_status(run, name, command, status, expected):
    saved(labelled(20))
    files = {"empty.csv": "", "dates.csv": "time,x\n03/04/2025 08:00,1\n", "notes": "hello"}
    for path, text in files.items():
        Path(path).write_text(text)
    outcome = run(*command.split())
    assert (outcome.status, outcome.out) == (status, "")
    assert expected in outcome.err
    assert {path.name for path in Path().iterdir()} == {"table.csv", *files}


def test_an_absent_service_has_a_status_of_its_own(run):
    status, _, err = run("neighbors", "a", "r1", "--url", f"127.0.0.1:{free_port()}")
    assert status == 3
    assert "nearwise serve" in err


def test_a_terminal_shows_progress_and_the_output_stays_clean(name):
    screen, terminal = pty.openpty()
    arguments = ["send", saved(labelled(50)), "--model", name]
    with start(*arguments, stderr=terminal, variables={"TERM": "xterm"}) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while part := os.read(screen, 4096):
                shown += part
        os.close(screen)
        out = process.stdout.read().decode()
    assert b"Sending rows" in shown
    assert out == f"Sent 50 rows of 7 features to the model '{name}'.\n"


def test_a_pipe_in_and_an_ascii_terminal_out(name):
    rows = "id,x,label\nr1,1,冷\nr2,2,熱\n".encode()
    with start("send", "-", "--model", name, stdin=subprocess.PIPE) as process:
        assert b"Sent 2 rows" in process.communicate(rows)[0]
    with start("neighbors", name, "x=1", variables={"PYTHONIOENCODING": "ascii"}) as process:
        out, err = process.communicate()
    assert (process.returncode, err) == (0, b"")
    assert rb"\u51b7" in out
