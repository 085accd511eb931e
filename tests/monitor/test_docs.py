"""The examples of the two pages, run as they stand."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

from nearwise_service.demo import plant
from nearwise_service.monitors.resource import default_config
from nearwise_service.schemas.monitors.requests import MonitorSettings
from tests.monitor.client import MonitorClient
from tests.monitor.rig import normal
from tests.pages import blocks, run_shell
from tests.servers import in_process, wait_until

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def export(tmp_path, monkeypatch):
    """Three days of a pump, with two faults on the third."""
    times = pd.date_range("2026-03-01", periods=3 * 720, freq="2min", name="Timestamp")
    history = pd.DataFrame(normal(len(times), 3), times, ["flow", "pressure", "current"])
    history.loc["2026-03-03 00:10":"2026-03-03 02:00", "current"] += 2
    history.loc["2026-03-03 14:00":"2026-03-03 15:00", "flow"] -= 2
    history.round(3).to_csv(tmp_path / "export.csv")
    monkeypatch.chdir(tmp_path)


def test_from_an_export_to_a_live_alarm(export):
    with in_process("nearwise.db") as http:
        run_shell("docs/monitoring.md", http)
        state = MonitorClient(http, "pump")("GET")
    assert list(state["labels"]) == ["worn impeller", "leak"]
    assert (state["last"]["missing"], state["seen"]) == ([], 3 * 720 + 1)


def test_the_python_example(export, capsys):
    exec("".join(blocks(DOCS / "monitoring.md", "python")), {})
    assert "leak Contribution(tag='flow'" in capsys.readouterr().out


def test_the_routes_page(tmp_path):
    with in_process(tmp_path / "nearwise.db", demo=True) as http:
        monitor = MonitorClient(http, plant.NAME)
        wait_until(lambda: http.get(monitor.url).is_success, "the plant")
        run_shell("docs/monitor-api.md", http)
        assert monitor("GET", "/alarms/2")["label"] == "tank leak"


def test_the_table_of_settings():
    rows = re.findall(
        r"\| `(\w+)` \| ([\d.]+|null|\{\}|\[\]) \|", (DOCS / "monitor-api.md").read_text()
    )
    assert {name: json.loads(default) for name, default in rows} == default_config()
    assert MonitorSettings().model_dump() == default_config()
