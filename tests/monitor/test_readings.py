"""Readings as they really arrive: twice, late, early, in pieces, and in files."""

import time
from datetime import datetime

import numpy as np
import pytest

from nearwise_service.monitors import reports
from tests.monitor.client import TAGS, at, iso, span
from tests.monitor.rig import biased, normal
from tests.servers import wait_until


def test_every_form_of_a_reading_and_of_a_time(monitor):
    monitor("POST", "/readings", {"time": at(0), "values": {"a": 0}})
    listed = [
        {"time": iso(1), "values": {"a": 1}},
        {"time": "2023-11-15T00:16:00+02:00", "values": {"a": 2, "b": None}},
    ]
    monitor("POST", "/readings", listed)
    monitor("POST", "/readings", {"columns": ["a"], "rows": [[3]], "times": ["2023-11-14 22:17"]})
    csv = "Zeit;a\n14.11.2023 23:18:00;4,0\n"
    headers = {"Content-Type": "text/csv"}
    monitor("POST", "/readings?timezone=Europe/Berlin", content=csv, headers=headers)
    stored = [(reading["time"], reading["values"]) for reading in monitor.readings()]
    assert stored == [(iso(row), {"a": row}) for row in range(5)]
    assert "dayfirst" in monitor(
        "POST", "/readings", None, 422, content="time,a\n03/04/2023 08:00,1\n", headers=headers
    )


def test_eight_digits_are_a_date(monitor):
    answer = monitor("POST", "/readings", {"time": "20260301", "values": {"a": 0}})
    assert answer["verdicts"][0]["time"] == "2026-03-01T00:00:00Z"
    assert len(monitor.readings(start="20260301", end="20260301")) == 1
    assert len(monitor.readings(start="2026-03-01T01:00:00 01:00 ")) == 1


def test_readings_without_a_time_are_stamped_in_order(monitor):
    before = time.time()
    answer = monitor("POST", "/readings", [{"values": {"a": 1}}] * 3)
    times = [datetime.fromisoformat(verdict["time"]).timestamp() for verdict in answer["verdicts"]]
    assert before <= times[0] < times[1] < times[2] <= time.time()


def test_a_repeated_reading_changes_nothing_and_gets_its_first_verdict(watching):
    first = watching.send(biased(20, 1))
    state = watching("GET")
    again = watching.send(biased(20, 1), 300)
    assert (again["accepted"], again["repeated"], again["verdicts"]) == (0, 20, first["verdicts"])
    assert watching("GET") == state


def test_a_retry_with_its_key_counts_once(monitor):
    send = {"body": {"values": {"a": 1}}, "headers": {"Idempotency-Key": "one"}}
    assert monitor("POST", "/readings", **send) == monitor("POST", "/readings", **send)
    assert monitor("GET")["seen"] == 1


def test_new_tags_are_merged_and_the_first_value_stands(monitor):
    monitor("POST", "/readings", {"time": at(0), "values": {"a": 1}})
    answer = monitor("POST", "/readings", {"time": at(0), "values": {"a": 2, "b": 3}})
    assert (answer["accepted"], answer["merged"], answer["conflicts"]) == (0, 1, 1)
    assert f"'a' at {iso(0)}" in answer["warnings"][0]
    assert monitor.readings()[0]["values"] == {"a": 1, "b": 3}


def test_a_batch_is_put_in_order_and_a_late_reading_is_stored_but_not_scored(watching):
    body = {"columns": TAGS, "rows": normal(3).tolist(), "times": [at(303), at(300), at(302)]}
    verdicts = watching("POST", "/readings", body)["verdicts"]
    assert [verdict["time"] for verdict in verdicts] == [iso(300), iso(302), iso(303)]
    answer = watching.send(biased(1, 1, by=99), 301)
    assert (answer["accepted"], answer["late"], answer["verdicts"]) == (1, 1, [])
    assert "Late readings" in answer["warnings"][0]
    assert [r["state"] for r in watching.readings(start=at(300))] == [
        "normal",
        None,
        "normal",
        "normal",
    ]
    assert watching("GET")["last"] == verdicts[-1]


def test_a_reading_from_the_future_refuses_its_whole_batch(watching):
    readings = [{"time": time.time() + ahead, "values": {"a": 1}} for ahead in (500, 3600)]
    assert "Row 1 is dated" in watching("POST", "/readings", readings, 422)
    assert watching("GET")["seen"] == 300
    assert watching("POST", "/readings", readings[:1])["accepted"] == 1


def test_tags_that_are_not_scored_are_stored_and_reported(monitor):
    monitor.send(np.column_stack([normal(300), np.ones(300)]), tags=[*TAGS, "setpoint"])
    assert monitor.set_baseline(0, 299)["constant"] == ["setpoint"]
    rows = np.column_stack([normal(40, seed=1), np.full((40, 2), 1e9)])
    rows[:, 0] = 50
    answer = monitor.send(rows, tags=[*TAGS, "setpoint", "new"])
    assert answer["warnings"] == [
        "New tags: 'new'.",
        "Not in the baseline, so stored but not scored: 'new'.",
        "Frozen at one value: 'a'.",
    ]
    assert answer["verdicts"][-1]["tags"][0]["tag"] == "setpoint"
    assert monitor.readings(start=at(339), tags="new")[0]["values"] == {"new": 1e9}
    monitor("PATCH", "", {"treatments": {"setpoint": "ignore", "new": "ignore"}})
    assert monitor.send(rows[:1], tags=[*TAGS, "setpoint", "new"])["warnings"] == []


def test_a_preview_tells_what_an_upload_would_do_and_stores_nothing(monitor):
    def send(csv, **query):
        headers = {"Content-Type": "text/csv"}
        return monitor("POST", "/readings", params=query, content=csv, headers=headers)

    first = f"time,a\n{iso(0)},1\n{iso(2)},2\n"
    preview = send(first, preview=True)
    assert (preview["accepted"], preview["new_tags"]) == (2, ["a"])
    assert preview["roles"] == {"time": "time", "a": "feature"}
    monitor("GET", status=404)
    send(first)
    before, second = monitor("GET"), f"time,a,b\n{iso(0)},7,1\n{iso(1)},1,1\n{iso(3)},1,1\n"
    preview = send(second, preview=True)
    assert (preview["start"], preview["end"], preview["new_tags"]) == (iso(0), iso(3), ["b"])
    assert monitor("GET") == before
    answer = send(second)
    assert (answer["merged"], answer["late"], answer["conflicts"]) == (1, 1, 1)
    assert {name: preview[name] for name in answer} == answer | {"verdicts": []}


def test_wide_readings_get_shorter_pages(watching, monkeypatch):
    monkeypatch.setattr(reports, "VALUES_A_PAGE", 600)
    page = watching("GET", "/readings")
    assert (len(page["readings"]), page["next"]) == (100, iso(99))
    assert len(watching.readings(tags="a")) == 300


def test_pages_cover_a_range_and_thinning_keeps_the_peak(watching):
    rows = normal(200, seed=1)
    rows[77, 1] += 3
    watching.send(rows)
    times, query = [], span(10, 259) | {"limit": 100}
    while query.get("after", True):
        page = watching("GET", "/readings", params=query)
        times += [reading["time"] for reading in page["readings"]]
        query["after"] = page["next"]
    assert times == [iso(row) for row in range(10, 260)]
    thinned = watching.readings(start=at(300), points=10)
    assert len(thinned) == 10
    assert max(r["score"] for r in thinned) == max(r["score"] or 0 for r in watching.readings())


def test_deleting_the_newest_readings_lets_them_be_sent_again(alarmed):
    assert alarmed("DELETE", "/readings", params={"start": at(300)}) == {"deleted": 40}
    state = alarmed("GET")
    assert (state["last_time"], state["alarm"]) == (iso(299), None)
    answer = alarmed.send(normal(40, seed=1), 300)
    assert (answer["late"], answer["verdicts"][-1]["state"]) == (0, "normal")


def test_history_expires_but_the_baseline_and_the_labels_do_not(alarmed):
    alarmed.label(300, 339, "bias")
    alarmed("PATCH", "", {"retention_days": 1e-6})
    wait_until(lambda: not alarmed.readings() and not alarmed.alarms(), "the sweep", 60)
    assert alarmed("POST", "/alarms/1/acknowledge")["acknowledged"]
    state = alarmed("PATCH", "", {"retention_days": 1, "lags": 1})
    assert (state["baseline"]["rows"], state["first_time"]) == (300, None)
    assert alarmed.send(biased(40, 1, seed=2))["verdicts"][-1]["fault"] == "bias"


@pytest.mark.parametrize("tags", [1, 500])
def test_the_fewest_and_the_most_tags(monitor, tags):
    names, rows = [f"tag {tag}" for tag in range(tags)], 2 * tags + 100
    monitor.send(normal(rows, tags).round(3), tags=names, params={"verdicts": False})
    assert len(monitor.set_baseline(0, rows)["tags"]) == tags
    verdict = monitor.send(biased(5, 0, 9, tags), tags=names)["verdicts"][-1]
    assert (verdict["state"], verdict["tags"][0]["tag"]) == ("alarm", "tag 0")
