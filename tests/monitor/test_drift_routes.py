"""Slow drift, inputs and expected values, over HTTP."""

import numpy as np
import pytest

from tests.monitor.client import TAGS, at, iso, span
from tests.monitor.rig import biased, normal

CREEP = 1.5


def crept(rows, seed=2):
    return biased(rows, 1, CREEP, seed=seed)


@pytest.fixture
def drifting(watching):
    """Tag b has crept up from row 300 to 3299, and stands there until row 3599."""
    rows = normal(3000, seed=1)
    rows[:, 1] += np.linspace(0, CREEP, 3000)
    watching("PATCH", "", {"false_alarm_rate": 0.0001})
    watching.send(np.vstack([rows, crept(300)]), params={"verdicts": False})
    return watching


def test_a_drift_is_an_alarm_of_lower_rank_and_a_sudden_one_opens_over_it(drifting):
    (drift,) = drifting.alarms(kind="drift")
    state = drifting("GET")
    assert (state["state"], state["alarm"], state["drift"]) == ("drift", drift, drift)
    assert (drift["tags"][0]["tag"], state["unacknowledged"]) == ("b", ["drift"])
    gauges = drifting.gauges()
    assert (gauges["drift"], gauges["unacknowledged_drift"], gauges["unacknowledged"]) == (1, 1, 0)
    drifting("POST", f"/alarms/{drift['id']}/acknowledge")
    drifting("POST", "/labels", {"alarm": drift["id"], "label": "fouling"}, 201)

    rows = crept(20, seed=3)
    rows[:, 4] += 3
    verdict = drifting.send(rows)["verdicts"][-1]
    for state in (drifting("GET"), drifting.rescore()):
        sudden = state["alarm"]
        assert (sudden["id"], sudden["kind"]) == (verdict["alarm"], "sudden")
        assert (sudden["label"], state["unacknowledged"]) == (None, ["sudden"])
        assert (state["drift"]["id"], state["drift"]["label"]) == (drift["id"], "fouling")
    ids = [drifting.readings(**span(row, row))[0]["alarm"] for row in (3590, 3619)]
    assert ids == [drift["id"], sudden["id"]]
    assert drifting("GET", "/report")["drifts"] == 1


def test_a_rescore_of_a_range_within_a_drift_finds_the_same(drifting):
    before = drifting.rescore()["drift"]
    after = drifting.rescore(**span(3400, 3410))
    assert (after["state"], after["drift"]["id"]) == ("drift", before["id"])


def test_each_tags_drift_is_drawn_over_time(drifting):
    drift = drifting("GET", "/drift", params=span(300, 3299) | {"points": 5})
    assert drift["offsets"].keys() == drift["trends"].keys() == set(TAGS)
    assert iso(300) < drift["times"][0] < iso(900) < drift["times"][1]
    # The other tags share the plant's own swings, which a sample does not quite average out.
    against_others = np.subtract(drift["trends"]["b"], drift["trends"]["a"])
    assert against_others[-1] - against_others[0] == pytest.approx(0.8 * CREEP, abs=0.6)
    assert drifting("GET", "/drift", params=span(9000, 9001) | {"tags": "b"})["trends"] == {"b": []}


def test_an_accepted_drift_is_normal_from_then_on_until_it_is_removed(drifting):
    drift = drifting("GET")["drift"]
    offsets = drifting("GET", "/drift")["offsets"]
    label = drifting("POST", "/drift/accept", status=201)
    assert (label["accepted"], label["alarm"]) == (offsets, drift["id"])
    assert drifting("GET", "/labels")["labels"] == [label]
    assert drifting("GET")["awaiting_reading"]
    assert drifting.send(crept(100, seed=3))["verdicts"][-1]["state"] == "normal"
    for state in (drifting("GET"), drifting.rescore()):
        closed = drifting("GET", f"/alarms/{drift['id']}")
        assert (state["alarm"], closed["reason"], closed["normal"]) == (None, "accepted", True)
    drifting("DELETE", f"/labels/{label['id']}", status=204)
    assert drifting.rescore()["drift"]["id"] == drift["id"]


def test_a_drift_needs_attention_again_while_its_acceptance_has_lapsed(drifting):
    label = drifting("POST", "/drift/accept", status=201)
    drifting.set_baseline(5, 299)
    state = drifting.rescore()
    assert (state["drift"]["normal"], state["unacknowledged"]) == (False, ["drift"])
    drifting("PUT", "/baseline", {"id": 1})
    assert drifting.rescore()["unacknowledged"] == []
    assert drifting.alarms(kind="drift")[0]["label_id"] == label["id"]


def test_there_is_no_drift_without_a_baseline(monitor):
    monitor.send(normal(3))
    assert "no baseline" in monitor("GET", "/drift", status=404)
    assert "no drift" in monitor("POST", "/drift/accept", status=409)
    assert monitor.readings(expected=True)[0]["expected"] == {}


def test_a_reading_has_its_expected_values_and_a_plot_its_worst_severity(watching):
    rows = normal(200, seed=1)
    healthy = rows[:, 1].copy()
    rows[:, 1] += 3
    rows[137, 1] += 9
    watching.send(rows)
    expected = [each["expected"] for each in watching.readings(start=at(300), expected=True)]
    assert np.abs([each["b"] for each in expected] - healthy).max() < 1
    plot = watching.readings(start=at(300), points=4, tags="a", expected=True)
    assert all(each["expected"].keys() == {"a"} for each in plot)
    worst = max(each["severity"] for each in watching.readings(start=at(300)))
    assert max(each["severity"] for each in plot) == worst


def test_inputs_explain_the_other_tags_and_are_never_blamed(monitor):
    rng = np.random.default_rng(0)

    def run(loads, loss=0.0):
        loads = rng.uniform(*loads, 300)
        return np.column_stack([loads, 2 * loads - loss, loads]) + rng.normal(0, 0.05, (300, 3))

    tags = ["load", "power", "heat"]
    monitor.send(run((1, 9)), tags=tags)
    monitor.set_baseline(0, 299)
    state = monitor("PATCH", "", {"inputs": ["load"]})
    assert state["config"]["inputs"] == state["baseline"]["inputs"] == ["load"]
    beyond = monitor.send(run((11, 12)), tags=tags)
    assert (beyond["verdicts"][-1]["outside"], beyond["warnings"]) == (["load"], [])
    assert monitor.gauges()["outside_inputs"] == 1
    alarm = monitor.send(run((1, 9), loss=2), tags=tags)["alarms"][-1]
    assert alarm["tags"][0]["tag"] == "power"
    assert "load" not in [part["tag"] for part in alarm["tags"]]
