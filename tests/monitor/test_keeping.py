"""What a monitor keeps, what it forgets when told to, and what a wrong date cannot do to it."""

import time
from itertools import takewhile

import numpy as np
import pytest

from tests.monitor.client import TAGS, at, iso, span
from tests.monitor.rig import biased, normal
from tests.servers import wait_until

SECRET = 7777.125


def all_events(monitor):
    monitor("POST", "/shelve", {"until": 2**32, "reason": "the end"})
    with monitor.events("0") as events:
        return list(takewhile(lambda event: event[2].get("reason") != "the end", events))


def send_at(monitor, rows, start):
    times = [start + row for row in range(len(rows))]
    return monitor("POST", "/readings", {"columns": TAGS, "rows": rows.tolist(), "times": times})


def live(monitor, last):
    """A reading a second up to the time `last`, all of them its baseline."""
    send_at(monitor, normal(300), last - 299)
    monitor("PUT", "/baseline", {"ranges": [{"start": last - 299, "end": last}]})


@pytest.mark.parametrize("calm", [0, 40])
def test_deleted_readings_leave_the_events_and_the_alarms(watching, calm):
    rows = np.vstack([biased(20, 1), normal(calm, seed=2)])
    rows[10:, 1][:10] = SECRET
    watching.send(rows)
    watching("POST", "/alarms/1/acknowledge")
    assert str(SECRET) in str(watching.alarms())
    watching("DELETE", "/readings", params=span(310, 319))
    events = all_events(watching)
    assert str(SECRET) not in str([events, watching.alarms(superseded=True), watching("GET")])
    times = [data["time"] for _, kind, data in events if kind == "verdict"]
    assert times == [each["time"] for each in watching.readings()]
    assert watching("GET", "/alarms/1")["acknowledged"]


def test_expired_readings_leave_the_events(alarmed):
    alarmed("PATCH", "", {"retention_days": 1e-6})
    wait_until(lambda: not alarmed.readings() and not alarmed.alarms(), "the sweep", 60)
    assert alarmed("PATCH", "", {"retention_days": None})["last"] is None
    assert "verdict" not in [kind for _, kind, _ in all_events(alarmed)]


@pytest.mark.parametrize("earlier", [{}, {"id": 1}])
@pytest.mark.parametrize("gone", [250, 349])
def test_a_baseline_that_is_extended_over_readings_that_are_gone_keeps_its_rows(
    monitor, earlier, gone
):
    rows = normal(600)
    rows[300:] += 20
    monitor.send(rows)
    monitor.set_baseline(0, 349)
    monitor("DELETE", "/readings", params={"end": at(gone)})
    extended = monitor("PUT", "/baseline", earlier | {"ranges": [span(0, 599)]})
    assert (extended["rows"], len(extended["modes"])) == (600, 2)
    assert monitor.send(normal(100, seed=2))["verdicts"][-1]["state"] == "normal"


def test_readings_deleted_from_within_a_range_leave_the_next_baseline(watching):
    watching("DELETE", "/readings", params=span(100, 149))
    assert watching.set_baseline(0, 299)["rows"] == 250


@pytest.mark.parametrize("strays", [1, 30])
def test_readings_dated_ahead_blind_nothing(monitor, strays):
    now = int(time.time())
    live(monitor, now - 100)
    send_at(monitor, normal(strays, seed=2), now + 500)
    answer = send_at(monitor, biased(40, 1), now - 99)
    assert (answer["late"], answer["verdicts"][-1]["state"]) == (0, "alarm")
    assert monitor.rescore()["alarm"]["id"] == answer["alarms"][-1]["id"]
    (stamped,) = monitor("POST", "/readings", {"values": {"a": 50}})["verdicts"]
    assert monitor.readings(end=now + 400)[-1]["time"] == stamped["time"]
    assert len(monitor.readings()) == 341 + strays


def test_a_reading_dated_ahead_leaves_a_live_alarm_open(monitor):
    now = int(time.time())
    monitor("PUT", "", {"period": 30}, 201)
    live(monitor, now - 40)
    send_at(monitor, biased(20, 1), now - 39)
    answer = send_at(monitor, normal(1), now + 540)
    assert (answer["accepted"], answer["late"], answer["verdicts"]) == (1, 1, [])
    assert "sender's clock" in answer["warnings"][0]
    assert send_at(monitor, biased(1, 1), now - 19)["verdicts"][0]["alarm"] == 1
    assert send_at(monitor, normal(1), now + 540)["repeated"] == 1


def test_a_sender_whose_clock_is_fast_is_scored(monitor):
    now = int(time.time())
    live(monitor, now + 300)
    assert send_at(monitor, biased(20, 1), now + 301)["verdicts"][-1]["state"] == "alarm"


def test_a_mistyped_date_in_the_past_blinds_nothing(watching):
    watching.send(normal(1), 100_000)
    answer = watching.send(biased(20, 1), 300)
    assert (answer["late"], answer["verdicts"][-1]["state"]) == (0, "alarm")
    assert watching("GET")["last_time"] == iso(319)


def test_readings_that_are_nearly_all_gaps_are_refused_or_taken_in_parts(monitor):
    names = [f"tag {tag}" for tag in range(1000)]
    monitor.send(np.ones((1, 1000)), tags=names)
    detail = monitor.send(np.ones((5000, 1)), 1, names[:1], status=413)
    assert "at most 2,099 such readings" in detail
    scattered = [{"time": at(row), "values": {names[row % 1000]: 1}} for row in range(1, 5000)]
    assert "lack 4,994,001" in monitor("POST", "/readings", scattered, 413)
    assert monitor.send(np.ones((50, 1)), 1, names[:1])["accepted"] == 50
