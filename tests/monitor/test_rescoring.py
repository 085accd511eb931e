"""Correcting a monitor, and seeing its history change."""

from itertools import pairwise

import numpy as np
import pytest

from nearwise import ProcessMonitor
from nearwise_service.monitors import rescoring, revisions
from nearwise_service.monitors.alarms import leaders
from nearwise_service.store import PendingHistory
from tests.monitor.client import MonitorClient, at, iso, span
from tests.monitor.rig import biased, normal
from tests.ops.workers import stall_rescores, working
from tests.servers import wait_until

# A baseline's 300 rows, then three faults of 60 rows that start at rows 400, 560 and 720.
HISTORY = normal(900, seed=3)
HISTORY[400:460, 1] += 2
HISTORY[560:620, 4] += 2
HISTORY[720:780, 1] += 3


@pytest.fixture(autouse=True)
def short_steps(monkeypatch):
    monkeypatch.setattr(rescoring, "STEP_READINGS", 47)


def uploaded(monitor, rows=HISTORY):
    monitor("PUT", "", {"false_alarm_rate": 0.001}, 201)
    monitor.send(rows, params={"verdicts": False})
    monitor.set_baseline(0, 299)
    return monitor


@pytest.fixture
def judged(monitor):
    return uploaded(monitor)


def alarm_at(monitor, row, **query):
    return next(iter(monitor.alarms(**span(row, row), **query)), None)


def without_ids(items):
    return [item | {"id": None, "alarm": item.get("alarm") is not None} for item in items]


def test_a_wrong_baseline_is_undone(judged):
    mistaken = MonitorClient(judged.http)
    mistaken("PUT", "", {"false_alarm_rate": 0.001}, 201)
    mistaken.send(HISTORY)
    mistaken.set_baseline(380, 800)
    mistaken.set_baseline(0, 299)
    state = mistaken("GET")
    assert (state["stale"], state["awaiting_reading"]) == (["baseline"], True)
    assert alarm_at(mistaken, 430) is None
    state = mistaken.rescore()
    assert (state["stale"], state["state"], state["awaiting_reading"]) == ([], "normal", False)
    assert {each["limit"] for each in mistaken.readings()} == {state["baseline"]["limit"]}
    leading = [alarm_at(mistaken, row)["tags"][0]["tag"] for row in (430, 590, 750)]
    assert leading == ["b", "e", "b"]
    judged.rescore()
    assert without_ids(mistaken.readings()) == without_ids(judged.readings())
    assert without_ids(mistaken.alarms()) == without_ids(judged.alarms())


def test_the_size_of_the_steps_changes_nothing(judged, monkeypatch):
    judged.rescore()
    in_steps = judged.readings(), judged.alarms()
    monkeypatch.setattr(rescoring, "STEP_READINGS", 1000)
    judged.rescore()
    assert (judged.readings(), judged.alarms()) == in_steps


def test_a_label_names_later_alarms_and_can_be_renamed_and_undone(judged):
    label = judged.label(400, 459, "leek")
    first = alarm_at(judged, 430)
    assert (first["label"], first["label_id"], first["fault"]) == ("leek", label["id"], "unknown")
    assert judged("GET")["stale"] == ["labels"]
    judged.rescore()
    later = alarm_at(judged, 750)
    assert (later["fault"], later["candidates"][0]["label"]) == ("leek", "leek")
    assert (later["label"], alarm_at(judged, 590)["fault"]) == (None, "unknown")

    assert judged("PATCH", f"/labels/{label['id']}", {"label": "leak"}) == label | {"label": "leak"}
    assert alarm_at(judged, 430)["label"] == "leak"
    judged.rescore()
    assert alarm_at(judged, 750)["fault"] == "leak"
    judged("DELETE", f"/labels/{label['id']}", status=204)
    judged.rescore()
    assert {(alarm["fault"], alarm["label"]) for alarm in judged.alarms()} == {("unknown", None)}


def test_labels_that_are_likely_mistakes_are_warned_of(judged):
    assert judged.label(400, 459, "leak")["warnings"] == []
    (case,) = judged.label(720, 779, "Leak")["warnings"]
    (word,) = judged.label(560, 619, "Normal")["warnings"]
    assert ("only in case" in case, "mark it as normal" in word) == (True, True)
    assert {case, word} <= set(judged("GET")["warnings"])
    judged.label(410, 419, "leak")
    assert judged("PATCH", "/labels/1", {"label": "Leak", "all": True})["warnings"] == []
    assert list(judged("GET")["labels"]) == ["Leak", "Normal"]


def test_a_marked_alarm_is_superseded_and_comes_back_when_the_mark_is_undone(judged):
    false, limit = alarm_at(judged, 590), judged("GET", "/baseline")["limit"]
    mark = judged("POST", "/labels", {"alarm": false["id"], "normal": True}, 201)
    assert (mark["label"], mark["normal"]) == (None, True)
    assert "marks readings" in judged("PATCH", f"/labels/{mark['id']}", {"label": "x"}, 409)
    state = judged.rescore()
    assert (state["labels"], state["baseline"]["limit"]) == ({}, limit)
    assert [bool(alarm_at(judged, row)) for row in (430, 590, 750)] == [True, False, True]
    kept = false | {"superseded": True, "normal": True, "label_id": mark["id"]}
    assert alarm_at(judged, 590, superseded=True) == kept
    judged("DELETE", f"/labels/{mark['id']}", status=204)
    judged.rescore()
    assert alarm_at(judged, 590)["tags"][0]["tag"] == "e"


def test_what_a_person_has_seen_is_never_lost_and_nothing_old_is_announced(judged):
    kept, seen, unseen = (alarm_at(judged, row)["id"] for row in (590, 430, 750))
    for id in (kept, seen):
        judged("POST", f"/alarms/{id}/acknowledge")
    judged("PATCH", "", {"treatments": {"b": "ignore"}})
    last_id, announced = judged.last_event_id(), judged.gauges()["alarms"]
    judged.rescore()
    assert [(each["id"], each["acknowledged"]) for each in judged.alarms()] == [(kept, True)]
    assert judged.readings(**span(590, 590))[0]["alarm"] == kept
    assert judged("GET", f"/alarms/{seen}")["superseded"]
    judged("GET", f"/alarms/{unseen}", status=404)
    judged("PATCH", "", {"treatments": {}})
    judged.rescore()
    starts = [alarm["start"] for alarm in judged.alarms()]
    assert (len(starts), starts) == (3, sorted(starts, reverse=True))
    assert judged.gauges()["alarms"] == announced
    assert judged.events_so_far(last_id) == [("rescored", {"start": None, "end": None})] * 2


def test_the_open_alarm_keeps_its_id_and_its_acknowledgement(monitor):
    uploaded(monitor, np.vstack([normal(300), biased(200, 1)]))
    monitor("POST", "/alarms/1/acknowledge")
    monitor.label(300, 350, "bias")
    last_id = monitor.last_event_id()
    alarm = monitor.rescore()["alarm"]
    assert (alarm["id"], alarm["acknowledged"], alarm["fault"]) == (1, True, "bias")
    assert monitor.alarms(superseded=True) == [alarm]
    assert {each["alarm"] for each in monitor.readings(start=at(320))} == {1}
    assert monitor.send(biased(1, 1))["verdicts"][0]["alarm"] == 1
    assert [data.get("id") for _, data in monitor.events_so_far(last_id)] == [1, None]


def test_an_open_alarm_that_was_false_is_closed_for_those_who_heard_of_it(monitor):
    uploaded(monitor, np.vstack([normal(300), biased(200, 1)]))
    monitor.mark(300, 499)
    last_id = monitor.last_event_id()
    state = monitor.rescore()
    assert (state["state"], state["alarm"], monitor.alarms()) == ("normal", None, [])
    (_, closed), _ = monitor.events_so_far(last_id)
    assert (closed["id"], closed["end"], closed["reason"]) == (1, iso(499), "rescore")


def test_an_alarm_that_a_refit_closed_is_not_counted_as_new_when_it_reopens(monitor):
    uploaded(monitor, np.vstack([normal(300), biased(200, 1)]))
    monitor("POST", "/alarms/1/acknowledge")
    assert monitor("PATCH", "", {"smoothing": 0.6})["alarm"] is None
    alarm = monitor.rescore()["alarm"]
    assert (alarm["id"], alarm["acknowledged"], monitor.gauges()["alarms"]) == (1, True, 1)


def test_a_superseded_alarm_comes_back_as_it_was_when_the_mistake_is_undone(judged):
    judged("POST", f"/alarms/{alarm_at(judged, 430)['id']}/acknowledge")
    judged.rescore()
    seen = alarm_at(judged, 430)
    for treatments, superseded in (({"b": "ignore"}, True), ({}, False)):
        judged("PATCH", "", {"treatments": treatments})
        judged.rescore()
        stored = judged.alarms(**span(430, 430), superseded=True)
        assert stored == [seen | {"superseded": superseded}]
    assert judged.readings(**span(430, 430))[0]["alarm"] == seen["id"]


def test_a_fault_that_follows_a_marked_alarm_is_not_shown_as_normal(monitor):
    uploaded(monitor, np.vstack([normal(300), biased(40, 4)]))
    monitor("POST", "/labels", {"alarm": 1, "normal": True}, 201)
    monitor.send(biased(100, 1, 5))
    for alarm in (monitor("GET")["alarm"], monitor.rescore()["alarm"]):
        assert (alarm["id"], alarm["end"], alarm["normal"]) == (1, None, False)


def test_an_alarm_that_is_marked_as_it_opens_is_still_marked_when_it_closes(monitor):
    uploaded(monitor, np.vstack([normal(300), biased(6, 4)]))
    monitor("POST", "/labels", {"alarm": 1, "normal": True}, 201)
    for rows in np.split(normal(30, seed=5), 3):
        monitor.send(rows)
    alarm = monitor("GET", "/alarms/1")
    assert (alarm["reason"], alarm["normal"]) == ("recovered", True)


def test_an_alarm_that_a_rescore_lengthens_keeps_the_label_of_a_range(judged):
    judged.label(400, 459, "leak")
    judged("PATCH", "", {"close_after": 150})
    judged.rescore()
    assert [alarm["label"] for alarm in judged.alarms()] == ["leak"]


def test_a_range_is_widened_to_whole_alarms_and_leaves_the_rest(judged):
    judged.label(400, 459, "leak")
    before, second = judged.readings(), alarm_at(judged, 750)
    assert judged.rescore(**span(740, 745))["stale"] == ["labels"]
    renamed = alarm_at(judged, 750)
    assert (renamed["id"], renamed["start"], renamed["end"], renamed["fault"]) == (
        second["id"],
        second["start"],
        second["end"],
        "leak",
    )
    after = judged.readings()
    assert (after[:720], after[820:]) == (before[:720], before[820:])
    assert len(judged.alarms()) == 3


def test_late_readings_are_judged(watching):
    watching.send(normal(10, seed=2), 400)
    watching.send(biased(100, 1), 300)
    assert watching("GET")["stale"] == ["readings"]
    watching.rescore()
    assert alarm_at(watching, 350)["tags"][0]["tag"] == "b"


def test_a_monitor_without_a_baseline_cannot_rescore(monitor):
    monitor.send(normal(3))
    assert "no baseline" in monitor("POST", "/rescore", {}, 409)


def test_live_readings_and_changes_go_on_during_a_rescore(judged, monkeypatch):
    """Each lands between the judging of a step and its commit."""
    prepare, progress = rescoring.next_step, []

    def interrupted(trial, history):
        step = prepare(trial, history)
        if isinstance(history, PendingHistory):  # It is judged again, in the monitor's turn.
            return step
        progress.append(judged("GET")["rescoring"]["done"])
        assert judged.send(biased(3, 1, seed=len(progress)))["verdicts"][-1]["score"]
        if len(progress) == 3:
            judged.label(400, 459, "leak")
        if len(progress) == 6:
            judged("POST", "/readings", {"time": at(100), "values": {"extra": 7}})
        return step

    monkeypatch.setattr(rescoring, "next_step", interrupted)
    judged.rescore()
    monkeypatch.setattr(rescoring, "next_step", prepare)
    assert progress[:6] == [0, 47, 94, 0, 47, 94]
    assert judged.readings(**span(100, 100))[0]["values"]["extra"] == 7
    assert alarm_at(judged, 750)["fault"] == "leak"
    outcome = judged.readings(), judged.alarms(superseded=True)
    assert len(outcome[0]) == 900 + 3 * len(progress)
    judged.rescore()
    assert (judged.readings(), judged.alarms(superseded=True)) == outcome


@pytest.mark.parametrize("seed", [10, 24])
def test_readings_and_alarms_agree_after_any_corrections(monitor, monkeypatch, seed):
    rng, seen = np.random.default_rng(seed), []
    uploaded(monitor, HISTORY[:750])

    def some_range():
        first = int(rng.integers(300, monitor.next_row - 10))
        return first, first + int(rng.integers(5, 150))

    for turn in range(8):
        monkeypatch.setattr(rescoring, "STEP_READINGS", int(rng.integers(20, 200)))
        monitor.send(biased(30, int(rng.integers(6)), float(rng.choice([0, 1, 3])), seed=turn))
        if alarms := monitor.alarms(acknowledged=False):
            alarm = monitor("POST", f"/alarms/{rng.choice(alarms)['id']}/acknowledge")
            seen.append(alarm | {"end": alarm["end"] or iso(monitor.next_row - 1)})
        match rng.integers(3):
            case 0:
                monitor.mark(*some_range())
            case 1:
                monitor("PATCH", "", {"close_after": int(rng.choice([2, 10, 120]))})
            case 2:
                monitor.set_baseline(0, int(rng.integers(200, 420)))
        state = monitor.rescore(**(span(*some_range()) if rng.random() < 0.5 else {}))
        alarms = monitor.alarms()
        for alarm in alarms:
            assert alarm["acknowledged"] == any(
                old["kind"] == alarm["kind"]
                and old["start"] <= (alarm["end"] or "9")
                and alarm["noticed"] <= old["end"]
                and set(leaders(old)) & set(leaders(alarm))
                for old in seen
            )
        still_open = {alarm["kind"]: alarm for alarm in alarms if not alarm["end"]}
        assert state["drift"] == still_open.get("drift")
        assert state["alarm"] == still_open.get("sudden", state["drift"])
        sudden = [alarm for alarm in alarms if alarm["kind"] == "sudden"]
        assert all(old["end"] <= new["start"] for new, old in pairwise(sudden))
        spans = {alarm["id"]: (alarm["start"], alarm["end"] or "9999") for alarm in alarms}
        in_alarm = [each for each in monitor.readings(limit=2000) if each["alarm"]]
        assert {each["alarm"] for each in in_alarm} >= {alarm["id"] for alarm in sudden}
        assert all(
            each["alarm"] for each in monitor.readings(limit=2000) if each["state"] == "alarm"
        )
        assert all(
            spans[each["alarm"]][0] <= each["time"] <= spans[each["alarm"]][1] for each in in_alarm
        )


def test_a_rescore_survives_a_kill(tmp_path):
    rows = np.vstack([HISTORY, *[HISTORY[300:]] * 20])
    with working(tmp_path / "nearwise.db") as server:
        monitor = uploaded(MonitorClient(server.http), rows)
        server.restart(stall_rescores)
        ids = [alarm["id"] for alarm in monitor.alarms()]
        monitor.label(400, 459, "leak")
        assert monitor("POST", "/rescore", {}, 202)["rescoring"]["total"] == len(rows)
        wait_until(lambda: monitor("GET")["rescoring"]["done"], "the first step")
        server.restart()
        assert monitor.rescored()["stale"] == []
        alarms = monitor.alarms(superseded=True)
    assert [alarm["id"] for alarm in alarms] == ids
    assert [alarm["fault"] for alarm in alarms] == ["leak", "unknown", "leak"] * 21


def test_a_rescore_leaves_the_summaries_that_its_readings_would_make(judged):
    judged.set_baseline(380, 800)
    judged("POST", "/rescore", span(130, 700), 202)
    wait_until(lambda: not judged("GET")["rescoring"], "the rescore")
    for first, last in [(0, 899), (0, 390), (100, 200), (470, 550), (630, 899)]:
        whole = judged.readings(**span(first, last))
        worst = max(whole, key=lambda reading: reading["severity"] or 0)
        plot = judged.readings(**span(first, last), points=6, tags="a")
        assert worst["time"] in [reading["time"] for reading in plot]


def test_a_rescores_verdicts_last_through_later_changes_and_no_longer_than_their_readings(
    judged, monkeypatch
):
    monkeypatch.setattr(revisions, "REVISIONS_A_BLOCK", 10)

    def severities():
        return np.array([each["severity"] for each in judged.readings()], float)

    judged.set_baseline(100, 390)
    judged.rescore()
    library = ProcessMonitor(0.001)
    library.fit_baseline(HISTORY[100:391])
    expected = np.array([verdict.severity for verdict in library.observe_many(HISTORY)], float)
    np.testing.assert_allclose(severities(), expected, rtol=1e-6)

    repeated = judged.send(HISTORY[20:25], 20)["verdicts"]
    np.testing.assert_allclose([each["severity"] for each in repeated], expected[20:25], rtol=1e-6)
    judged.send(np.ones((5, 1)), 20, tags=["later"])
    judged("DELETE", "/readings", params=span(33, 77))
    judged.send(HISTORY[33:78], 33)
    expected[33:78] = np.nan
    np.testing.assert_allclose(severities(), expected, rtol=1e-6)
    plot = judged.readings(**span(0, 299), points=3, tags="a")
    assert iso(int(np.nanargmax(expected[:300]))) in [each["time"] for each in plot]

    judged.set_baseline(0, 299)
    judged.rescore(**span(145, 255))
    outside = np.r_[:145, 256:900]
    np.testing.assert_allclose(severities()[outside], expected[outside], rtol=1e-6)
    assert not np.isclose(severities()[145:256], expected[145:256], rtol=1e-6).any()
