"""The tutorial, run as it is written, gives what it says."""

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
    assert "Alarms: 4 " in printed
    assert [(alarm["start"][5:13], alarm["fault"], alarm["label"]) for alarm in alarms] == [
        ("03-03T09", "fouled cooler", "fouled cooler"),
        ("03-04T18", "leak", "leak"),
        ("03-05T14", "fouled cooler", None),
        ("03-06T00", "leak", None),
    ]
    assert {tag["tag"] for tag in alarms[0]["tags"][:2]} == {"coolant_flow", "coolant_valve"}
    assert alarms[-1]["end"] is None
    assert sensor["better"]
    assert [tag["tag"] for tag in sensor["tags"][:2]] == ["feed_temperature", "feed_flow"]
