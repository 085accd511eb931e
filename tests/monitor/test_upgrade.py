"""A monitor that the first release stored, whose log holds its baseline's rows and not its fit."""

import json
import shutil
from contextlib import closing

import numpy as np
import pytest

from nearwise.data.features import NamedMatrix
from nearwise_service.monitors import intake, trends
from nearwise_service.monitors.resource import Monitor, default_config
from nearwise_service.runtime import registry
from nearwise_service.runtime.resource import Command
from nearwise_service.settings import Limits
from nearwise_service.store import Address, open_store
from tests.fixtures.make_monitor_log import ANSWERS, STORE
from tests.fixtures.make_store import START, readings
from tests.fixtures.test_released import assert_holds
from tests.monitor.client import TAGS, MonitorClient, at, span
from tests.monitor.rig import normal
from tests.servers import in_process, wait_until

TANK = Address("monitor", "tank")


@pytest.fixture
def copy(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "SWEEP_SECONDS", 86_400)  # Its readings are old by now.
    return shutil.copyfile(STORE, tmp_path / "nearwise.db")


@pytest.mark.parametrize("through_a_snapshot", [False, True])
def test_it_answers_and_judges_as_it_did(copy, through_a_snapshot):
    if through_a_snapshot:
        with in_process(copy) as http:
            MonitorClient(http, TANK.name)("GET")
    with in_process(copy) as http:
        for pair in json.loads(ANSWERS.read_text()):
            answer = http.request(**pair["request"]).raise_for_status().json()
            for alarm in pair["answer"].get("alarms", ()) if "verdicts" in answer else ():
                # The release took the wrong reading for the worst of a tag that is only noise.
                del alarm["tags"][1:], answer["alarms"][0]["tags"][1:]
            assert_holds(answer, pair["answer"], pair["request"]["url"])


def test_it_is_rescored_and_takes_a_new_baseline(copy):
    with in_process(copy) as http:
        monitor = MonitorClient(http, TANK.name)
        assert monitor("GET", "/baseline")["sensitivity"] == {}
        monitor.rescore()
        kept = [(each["id"], each["acknowledged"], each["label"]) for each in monitor.alarms()]
        assert kept == [(2, True, None), (1, False, "leak")]
        assert monitor("PUT", "/baseline", {"id": 1})["sensitivity"]["flow"] > 0
        (alarm,) = monitor("POST", "/readings", readings(280, 300, leak=2))["alarms"]
    assert (alarm["id"], alarm["fault"]) == (3, "leak")


def test_a_label_that_an_old_baseline_cannot_name_is_reported(copy):
    with in_process(copy) as http:
        monitor = MonitorClient(http, TANK.name)
        monitor("POST", "/labels", {"start": START, "end": START + 9, "label": "ghost"}, 201)
        assert "no row of 'ghost' over the limit" in monitor("GET")["warnings"][-1]


def test_a_constant_tag_that_an_old_baseline_does_not_watch_is_reported_when_it_moves():
    monitor, tags = Monitor.create(default_config()), [*TAGS, "setpoint"]
    rows = np.column_stack([normal(300), np.ones(300)])
    fields = {"tags": tags, "breaks": [], "ranges": [span(0, 299)]}
    monitor.apply(Command("baseline", fields, {"values": rows, "times": at(np.arange(300.0))}))
    batch = intake.Batch(NamedMatrix(tuple(tags), 2 * rows[:1]), [None])
    assert intake.preview(monitor, None, batch, at(300), Limits())["warnings"] == [
        "Constant in the baseline and so not scored, but now moved: 'setpoint'."
    ]


def test_a_plot_keeps_its_spikes_and_has_it_summarized(copy):
    with in_process(copy) as http, closing(open_store(str(copy))) as store:
        monitor, history = MonitorClient(http, TANK.name), store.history(store.head(TANK)[0])
        lowest = min(monitor.readings(), key=lambda reading: reading["values"]["flow"])
        assert lowest in monitor.readings(points=9)
        wait_until(lambda: trends.has_summaries(history), "the summaries", 60)
        assert lowest in monitor.readings(points=9)
