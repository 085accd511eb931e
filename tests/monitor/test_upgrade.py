"""A monitor that the first release stored, whose log holds its baseline's rows and not its fit."""

import json
import shutil
from contextlib import closing

import pytest

from nearwise_service.monitors import trends
from nearwise_service.runtime import registry
from nearwise_service.store import Address, open_store
from tests.fixtures import make_format_2, make_store
from tests.fixtures.make_monitor_log import ANSWERS, STORE
from tests.fixtures.make_store import readings, span
from tests.fixtures.test_released import assert_kept
from tests.monitor.client import MonitorClient
from tests.servers import in_process, wait_until

TANK = Address("monitor", "tank")


@pytest.fixture
def copy(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "SWEEP_SECONDS", 86_400)  # Its readings are old by now.
    return shutil.copyfile(STORE, tmp_path / "nearwise.db")


@pytest.mark.parametrize("through_a_snapshot", [False, True])
def test_it_keeps_what_it_had_judged(copy, through_a_snapshot):
    if through_a_snapshot:
        with in_process(copy) as http:
            MonitorClient(http, TANK.name)("GET")
    with in_process(copy) as http:
        assert_kept(http, json.loads(ANSWERS.read_text()))


def test_it_is_rescored_and_takes_a_new_baseline(copy):
    with in_process(copy) as http:
        monitor = MonitorClient(http, TANK.name)
        assert monitor("GET", "/baseline")["sensitivity"]["flow"] > 0
        assert monitor.rescore()["config"]["retention_days"] is None
        kept = [(each["id"], each["acknowledged"], each["label"]) for each in monitor.alarms()]
        assert kept == [(2, True, None), (1, False, "leak")]
        assert monitor("PUT", "/baseline", {"id": 1})["sensitivity"]["flow"] > 0
        (alarm,) = monitor("POST", "/readings", readings(280, 300, leak=2))["alarms"]
    assert (alarm["id"], alarm["fault"]) == (3, "leak")


def test_its_baseline_is_extended_after_its_readings_are_gone(copy):
    with in_process(copy) as http:
        monitor = MonitorClient(http, TANK.name)
        rows = monitor("GET", "/baseline")["rows"]
        monitor("DELETE", "/readings", params=span(0, 200))
        assert (
            monitor("PUT", "/baseline", {"id": 1, "ranges": [span(240, 260)]})["rows"] == rows + 20
        )


def test_its_open_alarm_closes_at_the_next_reading(copy):
    with in_process(copy) as http:
        monitor = MonitorClient(http, TANK.name)
        old, new = monitor("POST", "/readings", readings(280, 300, leak=2))["alarms"]
    assert (old["id"], old["reason"], old["acknowledged"]) == (2, "baseline", True)
    assert (new["id"], new["end"], new["fault"]) == (3, None, "leak")


@pytest.mark.parametrize("file", [STORE, make_store.STORE, make_format_2.STORE])
def test_it_keeps_its_history_for_ever_and_its_events_are_whole(file, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "SWEEP_SECONDS", 0.01)
    with in_process(shutil.copyfile(file, tmp_path / "nearwise.db")) as http:
        monitor = MonitorClient(http, TANK.name)
        state = monitor("GET")
        assert state["config"]["retention_days"] is None
        told = monitor.events_so_far("0")
        assert {(data["kind"], data["notices"]) for kind, data in told if kind == "alarm"} == {
            ("sudden", 1)
        }
        assert len(monitor.readings()) == state["seen"]


def test_a_plot_keeps_its_spikes_and_has_it_summarized(copy):
    with in_process(copy) as http, closing(open_store(str(copy))) as store:
        monitor, history = MonitorClient(http, TANK.name), store.history(store.head(TANK)[0])
        lowest = min(monitor.readings(), key=lambda reading: reading["values"]["flow"])
        assert lowest in monitor.readings(points=9)
        wait_until(lambda: history.first(trends.SUMMARIES[0]), "the summaries", 60)
        assert lowest in monitor.readings(points=9)
