"""Previewing a baseline, changing its ranges, and going back to an earlier one."""

import numpy as np

from nearwise_service.monitors import baselines, stretches
from tests.monitor.client import TAGS, at, iso, span
from tests.monitor.rig import biased, normal


def test_a_preview_changes_nothing_and_foretells_the_rescore(alarmed):
    alarmed.send(np.vstack([normal(100, seed=2), biased(40, 4), normal(60, seed=3)]))
    before, body = alarmed("GET"), {"ranges": [span(0, 199)]}
    preview = alarmed("PUT", "/baseline?preview=true", body)
    assert alarmed("GET") == before
    history = preview.pop("history")
    assert alarmed("PUT", "/baseline", body) == preview | {"id": 2}
    alarmed.rescore()
    alarms, states = alarmed.alarms()[::-1], [each["state"] for each in alarmed.readings()]
    assert history["count"] == len(alarms) >= 2
    assert [alarm | shown for alarm, shown in zip(alarms, history["alarms"], strict=True)] == alarms
    assert (history["readings"], history["in_alarm"]) == (540, states.count("alarm") / 540)


def test_a_baseline_tells_its_modes_excursions_and_sensitivity(monitor):
    rows = normal(1200)
    rows[600:] += 20
    rows[200:230, 1] += 3
    monitor.send(rows)
    baseline = monitor.set_baseline(0, 1199)
    assert sorted(round(mode["bands"]["a"]["value"]) for mode in baseline["modes"]) == [50, 70]
    assert baseline["bands"]["a"]["low"] < 50 < 70 < baseline["bands"]["a"]["high"]
    assert any(each["start"] <= iso(215) <= each["end"] for each in baseline["excursions"])
    assert list(baseline["sensitivity"]) == TAGS


def test_earlier_baselines_are_set_again_and_changed_without_their_readings(monitor):
    monitor.send(normal(900))
    first = monitor("PUT", "/baseline", {"ranges": [span(0, 199), span(300, 499)]})
    alone = monitor.set_baseline(300, 499)
    both = monitor("PUT", "/baseline", {"ranges": [span(300, 699)]})
    monitor("DELETE", "/readings", params={"end": at(449)})
    assert monitor("PUT", "/baseline", {"id": 1}) == first | {"id": 4, "judged": 0}
    assert monitor("DELETE", "/baseline/ranges/0?preview=true")["limit"] == alone["limit"]
    retry = {"headers": {"Idempotency-Key": "once"}}
    for _ in range(2):
        assert monitor("DELETE", "/baseline/ranges/0", **retry) == alone | {"id": 5}
    added = monitor("PUT", "/baseline", {"id": 5, "ranges": [span(450, 699)]})
    assert (added["ranges"], added["rows"]) == (both["ranges"], 400)
    listed = monitor("GET", "/baselines")["baselines"]
    assert [(each["id"], each["current"]) for each in listed[:2]] == [(6, True), (5, False)]
    assert listed[-1]["ranges"] == first["ranges"]


def test_a_long_baseline_is_fitted_on_runs_from_all_of_its_ranges(monitor, monkeypatch):
    runs = [range(100), range(250, 350), range(500, 600)]
    monkeypatch.setattr(
        stretches, "baseline_runs", lambda rows, tags: runs if rows > 300 else [range(rows)]
    )
    monitor.send(normal(700))
    sampled = monitor("PUT", "/baseline", {"ranges": [span(0, 299), span(400, 699)]})
    assert (sampled["readings"], sampled["rows"]) == (600, 300)
    monkeypatch.undo()
    kept = [span(0, 99), span(250, 299), span(400, 449), span(600, 699)]
    assert monitor("PUT", "/baseline", {"ranges": kept})["limit"] == sampled["limit"]


def test_readings_and_changes_go_on_during_a_fit(watching, monkeypatch):
    fit, fits = baselines.fit_choice, []

    def interrupted(*arguments):
        fits.append(watching.send(normal(1, seed=2))["verdicts"][0]["state"])
        watching("PATCH", "", {"lags": 1})
        return fit(*arguments)

    monkeypatch.setattr(baselines, "fit_choice", interrupted)
    assert watching.set_baseline(0, 199)["lags"] == 1
    state = watching("GET")
    assert (fits, state["seen"], state["last_time"]) == (["normal"], 301, iso(300))


def test_a_first_baselines_preview_foretells_just_the_alarms_that_it_finds(monitor):
    calm = normal(60, seed=2)
    monitor.send(np.vstack([biased(40, 4), calm, normal(300), biased(40, 1), calm]))
    preview = monitor("PUT", "/baseline?preview=true", {"ranges": [span(100, 399)]})
    assert monitor.set_baseline(100, 399)["judged"] == preview["judged"] == 100
    (alarm,), (foretold,) = monitor.alarms(), preview["history"]["alarms"]
    assert alarm | foretold == alarm
