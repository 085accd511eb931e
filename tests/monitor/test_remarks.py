"""A label, a mark or an acknowledgement stays with its time, and with the tags that it was on."""

import numpy as np
import pytest

from nearwise_service.monitors import alarms, rescoring
from tests.monitor.client import iso, span
from tests.monitor.rig import biased, normal
from tests.monitor.test_rescoring import alarm_at, uploaded

# A baseline's 300 rows, faults from rows 400 and 520, and one from row 700 that is still there.
HISTORY = normal(900, seed=3)
HISTORY[400:420, 0] += 2
HISTORY[520:540, 1] -= 2
HISTORY[700:, 4] += 2


@pytest.fixture
def judged(monitor, monkeypatch):
    monkeypatch.setattr(rescoring, "STEP_READINGS", 105)  # One step ends inside the second fault.
    return uploaded(monitor, HISTORY)


def said(monitor, *rows):
    return [(each["label"], each["acknowledged"]) for each in map(alarm_at, [monitor] * 9, rows)]


def test_they_outlast_a_wrong_baseline(judged):
    leak = alarm_at(judged, 530)["id"]
    judged("POST", "/labels", {"alarm": leak, "label": "leak"}, 201)
    judged("POST", f"/alarms/{leak}/acknowledge")
    for baseline in ({"ranges": [span(710, 899)]}, {"id": 1}):
        judged("PUT", "/baseline", baseline)
        judged.rescore()
    assert said(judged, 410, 530, 850) == [(None, False), ("leak", True), (None, False)]
    assert alarm_at(judged, 530)["id"] == leak
    assert judged.readings(**span(530, 530))[0]["alarm"] == leak


@pytest.fixture
def misjudged(monitor):
    """A baseline in which tag f read high, so one alarm on f holds all three faults."""
    rows = HISTORY.copy()
    rows[:150, 5] += 6
    monitor.send(rows)
    monitor.set_baseline(0, 149)
    monitor.rescored()
    (alarm,) = monitor.alarms()
    assert alarms.leaders(alarm) == ["f"]
    return monitor


def corrected(monitor):
    monitor.set_baseline(160, 390)
    return monitor.rescore(start=iso(391))


def test_those_on_a_false_alarm_pass_to_no_fault_that_it_hid(misjudged):
    misjudged("POST", "/alarms/1/acknowledge")
    misjudged("POST", "/labels", {"alarm": 1, "label": "bad sensor"}, 201)
    state = corrected(misjudged)
    assert said(misjudged, 410, 530, 850) == [(None, False)] * 3
    assert state["unacknowledged"] == ["sudden"]
    (warning,) = misjudged("GET", "/labels")["labels"][0]["warnings"]
    assert ("other tags" in warning, warning in state["warnings"]) == (True, True)

    misjudged("POST", f"/alarms/{alarm_at(misjudged, 530)['id']}/acknowledge")
    misjudged.rescore()
    assert said(misjudged, 410, 530, 850) == [(None, False), (None, True), (None, False)]
    misjudged("PUT", "/baseline", {"id": 1})
    assert warning not in misjudged.rescore()["warnings"]
    assert said(misjudged, 850) == [("bad sensor", True)]


def test_a_fault_that_takes_a_false_alarms_id_takes_nothing_else(monitor):
    rows = np.vstack([normal(200), normal(200), biased(400, 4, seed=2), normal(100)])
    rows[:200, 5] += 6
    monitor.send(rows)
    monitor.set_baseline(0, 199)
    monitor.rescored()
    monitor("POST", "/alarms/1/acknowledge")
    monitor("POST", "/labels", {"alarm": 1, "label": "bad sensor"}, 201)
    monitor.set_baseline(200, 399)
    monitor("DELETE", "/readings", params=span(0, 199))
    monitor.rescore()
    assert said(monitor, 750) == [(None, False)]
    assert alarm_at(monitor, 750)["id"] == 1


def test_a_label_of_a_range_shows_on_the_alarms_of_any_tags(misjudged):
    misjudged.label(150, 899, "trial run")
    corrected(misjudged)
    assert said(misjudged, 410, 530, 850) == [("trial run", False)] * 3


def test_they_stay_on_an_alarm_whose_tags_change(watching):
    watching.send(biased(10, 1, by=3))
    watching("POST", "/alarms/1/acknowledge")
    watching("POST", "/labels", {"alarm": 1, "label": "leak"}, 201)
    watching.send(biased(100, 4, by=3, seed=2))
    for state in (watching("GET"), watching.rescore()):
        alarm = state["alarm"]
        assert (alarms.leaders(alarm), alarm["label"], alarm["acknowledged"]) == (
            ["e"],
            "leak",
            True,
        )


def test_a_rescore_acknowledges_nothing_and_forgets_nothing(judged):
    judged("POST", f"/alarms/{alarm_at(judged, 530)['id']}/acknowledge")
    for rows in (200, 10):
        judged("PATCH", "", {"close_after": rows})
        judged.rescore()
    assert said(judged, 410, 530, 850) == [(None, False), (None, True), (None, False)]


def test_an_alarm_that_gets_worse_is_told_again_and_needs_a_new_acknowledgement(alarmed):
    alarmed("POST", "/alarms/1/acknowledge")
    last_id = alarmed.last_event_id()
    answer = alarmed.send(biased(10, 1, by=40, seed=2))
    (told,) = [each for each in answer["verdicts"] if each["notice"]]
    (alarm,) = answer["alarms"]
    assert (told["notice"], alarm["notices"], alarm["noticed"]) == ("worse", 2, told["time"])
    assert not alarm["acknowledged"]
    gauges = alarmed.gauges()
    assert [gauges[name] for name in ("unacknowledged", "worsenings", "alarms")] == [1, 1, 1]
    assert not alarmed.rescore()["alarm"]["acknowledged"]
    alarmed("POST", "/alarms/1/acknowledge")
    assert alarmed.rescore()["alarm"]["acknowledged"]
    notices = [data for kind, data in alarmed.events_so_far(last_id) if kind == "notice"]
    assert [(each["notice"], each["alarm"], each["time"]) for each in notices] == [
        ("worse", 1, told["time"])
    ]


def test_readings_that_replace_deleted_ones_have_not_been_acknowledged(alarmed):
    alarmed("POST", "/alarms/1/acknowledge")
    alarmed("DELETE", "/readings", params={"start": iso(300)})
    alarmed.send(biased(40, 1, seed=2), 300)
    assert [(each["id"], each["acknowledged"]) for each in alarmed.alarms()] == [(2, False)]
    assert alarmed("GET", "/alarms/1")["superseded"]
    assert not alarmed.rescore()["alarm"]["acknowledged"]


def test_a_marked_alarm_needs_no_attention(alarmed):
    alarmed("POST", "/labels", {"alarm": 1, "normal": True}, 201)
    assert alarmed.alarms(acknowledged=False) == alarmed("GET")["unacknowledged"] == []
    assert alarmed("GET", "/report")["unacknowledged"] == alarmed.gauges()["unacknowledged"] == 0


def test_a_short_alarm_that_is_marked_goes(monitor):
    rows = 10 + np.random.default_rng(0).normal(0, 0.1, (500, 6))
    rows[400:406, 0] += 4
    monitor("PUT", "", {"smoothing": 0.8, "false_alarm_rate": 0.0001}, 201)
    monitor.send(rows)
    monitor.set_baseline(0, 349)
    alarm = alarm_at(monitor, 409)
    assert alarm["start"] == iso(400)
    monitor("POST", "/labels", {"alarm": alarm["id"], "normal": True}, 201)
    monitor.rescore()
    assert alarm_at(monitor, 409) is None


def test_a_label_that_is_saved_again_is_stored_once(alarmed):
    body = {"alarm": 1, "label": "bias"}
    assert alarmed("POST", "/labels", body, 201) == alarmed("POST", "/labels", body, 201)
    alarmed.send(biased(5, 1, seed=2))
    longer = alarmed("POST", "/labels", body, 201)
    assert (alarmed("GET", "/labels")["labels"], longer["rows"]) == ([longer], 45)
    assert alarmed("GET")["alarm"]["label_id"] == longer["id"]


def test_a_marks_preview_tells_what_it_would_silence_and_stores_nothing(monitor):
    parts = [biased(60, tag, seed=seed) for seed, tag in enumerate((1, 4, 1), 5)]
    uploaded(
        monitor, np.vstack([normal(300), *(np.vstack([p, normal(60, seed=2)]) for p in parts)])
    )
    monitor.label(540, 599, "leak")
    before = monitor("GET")
    preview = monitor("POST", "/labels?preview=true", {"alarm": 1, "normal": True})
    assert (preview["id"], preview["silenced"], monitor("GET")) == (None, [1, 3], before)
    assert [alarm["label"] for alarm in preview["alarms"]] == [None, "leak"]
    elsewhere, labelled = preview["warnings"]
    assert ("at other times" in elsewhere, "labelled as faults" in labelled) == (True, True)
    monitor("POST", "/labels", {"alarm": 1, "normal": True}, 201)
    monitor.rescore()
    assert [bool(alarm_at(monitor, row)) for row in (340, 460, 580)] == [False, True, False]


def test_alarms_whose_readings_are_gone_are_not_similar(judged):
    judged("DELETE", "/readings", params=span(390, 460))
    found = judged("POST", "/similar", span(700, 750))["episodes"]
    assert [each["id"] for each in found] == [alarm_at(judged, 530)["id"]]


def test_a_page_of_alarms_reads_few_of_them(watching, monkeypatch):
    watching("PATCH", "", {"close_after": 2, "smoothing": 0})
    rows = normal(6000, seed=2)
    rows[np.arange(6000) % 15 < 4, 1] += 3
    watching.send(rows, params={"verdicts": False})
    everything = watching.alarms(limit=1000)
    assert len(everything) > 190
    decode, decoded = alarms.json_of, []
    monkeypatch.setattr(alarms, "json_of", lambda record: decoded.append(1) or decode(record))
    assert watching.alarms(limit=1) == everything[:1]
    assert watching.alarms(limit=2, before=everything[99]["id"]) == everything[100:102]
    inside = everything[150]["peak_time"]
    assert watching.alarms(start=inside, end=inside) == everything[150:151]
    assert len(decoded) < 100
