"""The examples of the two pages, run as they stand."""

import json
import re
import subprocess
import sys
from pathlib import Path

from nearwise_service.demo import plant
from nearwise_service.monitors.resource import default_config
from nearwise_service.schemas.monitors.requests import MonitorSettings
from tests.monitor.client import MonitorClient
from tests.pages import blocks, run_shell
from tests.servers import in_process, wait_until

DOCS = Path(__file__).parents[2] / "docs"


def test_the_python_example(tmp_path, monkeypatch, capsys):
    assert blocks(DOCS / "monitoring.md", "sh") == ["nearwise sample tank\ncd tank\n"]
    command = Path(sys.executable).with_name("nearwise")
    subprocess.run([command, "sample", "tank"], cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.chdir(tmp_path / "tank")
    exec("".join(blocks(DOCS / "monitoring.md", "python")), {})
    told = re.findall(r"03-(\d\d \d\d):.* alarm ([a-z ]+) \d", capsys.readouterr().out)
    assert told == [("03 09", "fouled cooler"), ("04 18", "unknown"), ("05 14", "fouled cooler")]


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
