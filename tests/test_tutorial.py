"""The tutorial, run as it is written, gives what it says."""

from datetime import datetime, timedelta

from tests.monitor.client import MonitorClient
from tests.pages import run_shell
from tests.servers import in_process


def test_the_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with in_process(tmp_path / "nearwise.db") as http:
        printed = run_shell("docs/tutorial.md", http)
        tank = MonitorClient(http, "tank")
        alarms = tank("GET", "/alarms")["alarms"][::-1]
        sensor = tank("GET", "/sensors/viscosity")
    assert "Alarms: 4, " in printed
    assert "Rounded more coarsely" not in printed
    assert [(alarm["fault"], alarm["label"]) for alarm in alarms] == [
        ("fouled cooler", "fouled cooler"),
        ("leak", "leak"),
        ("fouled cooler", None),
        ("leak", None),
    ]
    for alarm, hour in zip(alarms, ["03T09", "04T18", "05T14", "06T00"], strict=True):
        logged = datetime.fromisoformat(f"2026-03-{hour}:00Z")
        assert abs(datetime.fromisoformat(alarm["start"]) - logged) < timedelta(minutes=10)
    assert {tag["tag"] for tag in alarms[0]["tags"][:2]} == {"coolant_flow", "coolant_valve"}
    assert alarms[-1]["end"] is None
    assert sensor["better"]
    assert [tag["tag"] for tag in sensor["tags"][:2]] == ["feed_temperature", "feed_flow"]
