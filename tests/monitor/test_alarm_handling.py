"""Shelving, ranking, gaps, and the report on the alarm load."""

import time
from datetime import datetime

import numpy as np
import pytest

from tests.monitor.client import iso, span
from tests.monitor.rig import biased, normal
from tests.servers import wait_until


def episode(rows, by=2.0, calm=40):
    return np.vstack([biased(rows, 1, by), normal(calm, seed=2)])


def test_a_shelved_monitor_scores_but_announces_only_what_is_open_afterwards(watching):
    last_id, shelving = watching.last_event_id(), {"until": "2100-01-01T00:00:00Z", "reason": "job"}
    assert watching("POST", "/shelve", shelving)["shelved"] == shelving
    answer = watching.send(np.vstack([episode(20), biased(20, 4)]))
    assert (answer["verdicts"][-1]["state"], answer["verdicts"][-1]["shelved"]) == ("alarm", True)
    assert [alarm["shelved"] for alarm in watching.alarms()] == [True, True]
    names = ("shelved", "alarm", "unacknowledged", "alarms")
    assert [watching.gauges()[name] for name in names] == [1, 1, 0, 0]
    state = watching("DELETE", "/shelve")
    assert (state["shelved"], state["alarm"]["shelved"]) == (None, False)
    assert [watching.gauges()[name] for name in names] == [0, 1, 1, 1]
    *events, (_, notice) = watching.events_so_far(last_id)
    assert (notice["notice"], notice["alarm"], notice["tags"][0]) == ("alarm", 2, "e")
    assert events == [
        ("shelved", shelving),
        ("shelved", {"until": None, "reason": None}),
        ("alarm", state["alarm"]),
    ]


def test_an_alarm_announced_before_the_shelving_is_announced_as_closed(alarmed):
    alarmed("POST", "/shelve", {"until": 2**32})
    last_id = alarmed.last_event_id()
    alarmed.send(normal(40, seed=2))
    assert [data["reason"] for _, data in alarmed.events_so_far(last_id)] == ["recovered"]


def test_shelving_ends_by_the_clock(watching, monkeypatch):
    now = time.time
    watching("POST", "/shelve", {"until": now() + 600})
    last_id = watching.last_event_id()
    assert watching.send(biased(20, 1))["verdicts"][-1]["shelved"]
    monkeypatch.setattr(time, "time", lambda: now() + 600)
    wait_until(lambda: watching("GET")["shelved"] is None, "the end of the shelving")
    assert watching.gauges()["unacknowledged"] == 1
    assert not watching.send(biased(1, 1))["verdicts"][0]["shelved"]
    assert [kind for kind, _ in watching.events_so_far(last_id)] == ["shelved", "alarm", "notice"]


def test_alarms_are_ranked_by_severity_in_pages(watching):
    watching.send(np.vstack([episode(20, by) for by in (3, 9, 2, 5)]))
    first = watching("GET", "/alarms?order=severity&limit=2")
    rest = watching.alarms(order="severity", before=first["next"])
    assert [alarm["id"] for alarm in first["alarms"] + rest] == [2, 4, 1, 3]


@pytest.mark.parametrize(
    ("minutes", "tag", "acknowledged"), [(12, 1, True), (12, 4, False), (60, 1, False)]
)
def test_an_alarm_that_a_gap_cuts_in_two_says_so(alarmed, minutes, tag, acknowledged):
    alarmed("POST", "/alarms/1/acknowledge")
    alarmed.send(biased(20, tag), 340 + minutes)
    second, first = alarmed.alarms()
    assert (first["reason"], first["end"], first["follows"]) == ("gap", iso(339), None)
    assert (second["follows"], second["acknowledged"]) == (1, acknowledged)


def test_an_alarm_after_a_gap_of_days_follows_none(alarmed):
    earlier, later = alarmed.send(biased(20, 1), 340 + 5 * 1440)["alarms"]
    assert (earlier["reason"], later["follows"]) == ("gap", None)


def test_an_alarm_long_after_a_gap_follows_none(alarmed):
    alarmed("POST", "/alarms/1/acknowledge")
    (_, later) = alarmed.send(np.vstack([normal(40, seed=2), biased(20, 1)]), 352)["alarms"]
    assert (later["follows"], later["acknowledged"]) == (None, False)


def test_the_report_leaves_gaps_out_of_its_time(watching):
    for first in (5000, 90_000):
        watching.send(np.vstack([episode(20), normal(540, seed=3)]), first)
    watching("DELETE", "/readings", params=span(5300, 5399))
    report = watching("GET", "/report")
    assert report["alarms_per_day"] == pytest.approx(report["alarms"] * 1440 / (1100 - 3))


def test_the_report_counts_time_in_alarm_and_finds_chattering_and_stale_alarms(watching):
    brief = [episode(5, calm=22)] * 3
    watching.send(np.vstack([*brief, normal(40, seed=2), biased(1500, 4)]))
    watching("POST", "/alarms/1/acknowledge")
    alarms, last = watching.alarms(), iso(watching.next_row - 1)
    times = [[datetime.fromisoformat(a[end] or last) for end in ("start", "end")] for a in alarms]
    minutes = sum((end - start).total_seconds() / 60 for start, end in times)
    assert watching("GET", "/report") == {
        "start": iso(300),
        "end": last,
        "alarms": 4,
        "drifts": 0,
        "unacknowledged": 3,
        "time_in_alarm": pytest.approx(minutes / 1620),
        "alarms_per_day": pytest.approx(4 * 1440 / 1620),
        "chattering": [1, 2, 3],
        "stale": [4],
        "tags": [{"tag": "b", "alarms": 3}, {"tag": "e", "alarms": 1}],
    }
    assert watching("GET", "/report", params=span(500, 600))["time_in_alarm"] == 1
    empty = watching("GET", "/report", params=span(5000, 6000))
    assert (empty["alarms"], empty["time_in_alarm"]) == (0, None)
