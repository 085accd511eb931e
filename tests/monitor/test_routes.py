"""Settings, baselines, labels and alarms over HTTP."""

import io

import jsonschema_rs
import numpy as np
import pytest

from nearwise import load
from tests.monitor.client import TAGS, MonitorClient, at, iso, span
from tests.monitor.rig import biased, eventful, fitted, normal

ROWS = eventful()[0]


def test_create_change_list_and_delete(monitor):
    assert "There is no monitor" in monitor("GET", status=404)
    state = monitor("PUT", "", {"open_after": 5}, 201)
    assert (state["state"], state["config"]["retention_days"]) == ("no_baseline", None)
    assert monitor("PUT", "", {"open_after": 5}) == monitor("GET") == state
    assert "open_after 5 and not 3" in monitor("PUT", "", {}, 409)
    assert monitor("PATCH", "", {"lags": 1})["config"] == state["config"] | {"lags": 1}
    assert monitor.name in [
        each["name"] for each in monitor.http.get("/v1/monitors").json()["monitors"]
    ]
    monitor.send(normal(3))
    monitor("DELETE", status=204)
    monitor("GET", "/readings", status=404)
    assert monitor("PUT", "", {}, 201)["seen"] == len(monitor.readings()) == 0


def test_verdicts_are_those_of_the_library(alarmed):
    library = fitted(rows=300)
    library.observe_many(biased(40, 1))
    library.add_episode(biased(40, 1), "bias")
    alarmed.label(300, 339, "bias")
    verdicts, expected = alarmed.send(ROWS)["verdicts"], library.observe_many(ROWS)
    assert [v["score"] for v in verdicts] == pytest.approx([v.score for v in expected])
    for verdict, other in zip(verdicts, expected, strict=True):
        assert (verdict["state"], verdict["fault"]) == (other.state, other.fault)
        assert verdict["missing"] == [TAGS[tag] for tag in other.missing]
        assert [part["tag"] for part in verdict["tags"]] == [TAGS[part.tag] for part in other.tags]


def test_a_short_or_empty_baseline_is_refused_with_the_rows_needed(monitor):
    monitor.send(normal(49))
    assert "has 49 rows, and needs at least 50" in monitor.set_baseline(0, 99, status=422)
    assert "at least 50 rows" in monitor.set_baseline(60, 99, status=422)
    assert "at least 50 rows" in monitor("PUT", "/baseline", {"ranges": []}, 422)
    assert "no baseline" in monitor("GET", "/baseline", status=404)


def test_ranges_include_both_ends_and_count_each_row_once(monitor):
    monitor.send(normal(300))
    ranges = [span(200, 299), span(0, 99), span(50, 119)]
    baseline = monitor("PUT", "/baseline", {"ranges": ranges})
    assert (baseline["rows"], baseline["ranges"]) == (220, [span(0, 119), span(200, 299)])
    assert monitor("GET", "/baseline") | {"judged": 0} == baseline


def test_the_first_baseline_judges_what_is_stored_after_it(watching):
    exported = MonitorClient(watching.http)
    exported.send(np.vstack([normal(300), ROWS[:200]]))
    assert exported.set_baseline(0, 299)["judged"] == 200
    watching.send(ROWS[:200])
    assert exported.send(ROWS[200:]) == watching.send(ROWS[200:])
    assert exported.alarms() == watching.alarms() != []
    assert exported.set_baseline(0, 199)["judged"] == 0
    assert exported.readings() == watching.readings()


def test_an_alarm_is_acknowledged_labelled_and_known_the_next_time(alarmed):
    (alarm,) = alarmed.alarms()
    assert (alarm["end"], alarm["fault"], alarm["tags"][0]["tag"]) == (None, "unknown", "b")
    assert alarmed("POST", "/alarms/1/acknowledge") == alarm | {"acknowledged": True}
    assert alarmed("GET")["state"] == "alarm"
    (closed,) = alarmed.send(normal(40, seed=2))["alarms"]
    assert (closed["acknowledged"], closed["end"] > iso(349)) == (True, True)

    label = alarmed("POST", "/labels", {"alarm": 1, "label": "bias"}, 201)
    assert (label["start"], label["end"]) == (closed["start"], closed["end"])
    assert alarmed("GET", "/labels")["labels"] == [label]
    assert alarmed("GET", "/alarms/1")["label"] == "bias"
    alarmed.send(biased(40, 1, seed=3))
    assert [(a["id"], a["fault"]) for a in alarmed.alarms(acknowledged=False)] == [(2, "bias")]
    assert [a["id"] for a in alarmed.alarms(**span(310, 320))] == [1]
    assert [a["id"] for a in alarmed.alarms(before=alarmed("GET", "/alarms?limit=1")["next"])] == [
        1
    ]

    alarmed("DELETE", f"/labels/{label['id']}", status=204)
    assert alarmed("GET", "/alarms/1")["label"] is None
    alarmed("DELETE", f"/labels/{label['id']}", status=404)


def test_deleting_a_label_equals_never_having_sent_it(watching):
    never = MonitorClient(watching.http)
    never.send(normal(300))
    never.set_baseline(0, 299)
    for monitor in (watching, never):
        monitor.send(np.vstack([biased(40, 1), biased(40, 4), normal(40, seed=2)]))
    mistake = watching.label(300, 379, "mistake")
    for monitor in (watching, never):
        monitor.label(300, 339, "b")
        monitor.label(340, 379, "e")
    watching("DELETE", f"/labels/{mistake['id']}", status=204)
    assert watching.send(ROWS) == never.send(ROWS)


def test_a_change_of_settings_keeps_history_and_labels(alarmed):
    alarmed.label(300, 339, "bias")
    before = alarmed("GET")
    after = alarmed("PATCH", "", {"false_alarm_rate": 0.1, "treatments": {"f": "ignore"}})
    assert after["baseline"]["limit"] < before["baseline"]["limit"]
    assert (after["labels"], after["alarm"], after["seen"]) == ({"bias": 40}, None, 340)
    assert alarmed.alarms()[0]["end"] == iso(339)
    assert alarmed.send(biased(40, 1, seed=2))["verdicts"][-1]["fault"] == "bias"
    assert "No tag" in alarmed("PATCH", "", {"treatments": dict.fromkeys(TAGS, "ignore")}, 422)
    assert alarmed("GET")["config"] == after["config"]


def test_similar_episodes_are_distinct_and_nearest_first(alarmed):
    for tag in (4, 1, 4):
        alarmed.send(np.vstack([normal(100, seed=2), biased(40, tag, seed=alarmed.next_row)]))
    alarmed.label(440, 479, "e")
    alarmed.label(445, 479, "e")
    found = alarmed("POST", "/similar", span(720, 759))["episodes"]
    assert [(each["kind"], each["label"]) for each in found] == [("label", "e")] + [
        ("alarm", None)
    ] * 2
    assert found[0]["distance"] < found[1]["distance"] <= found[2]["distance"]
    (nearest,) = alarmed("POST", "/similar", {"alarm": 1, "k": 1})["episodes"]
    assert (nearest["kind"], nearest["id"]) == ("alarm", 3)


def test_the_snapshot_carries_on_in_the_library(alarmed):
    library = load(io.BytesIO(alarmed.snapshot()))
    verdict = library.observe(dict(zip(TAGS, ROWS[0], strict=True)), at(340))
    assert verdict.score == alarmed.send(ROWS[:1])["verdicts"][0]["score"]
    assert verdict.alarm.id == 1


def test_every_answer_fits_its_documented_schema(alarmed):
    spec = alarmed.http.get("/openapi.json").json()
    calls = [
        ("put", "", {}),
        ("patch", "", {"seed": 1}),
        ("post", "/readings", {"time": at(340), "values": {"a": 50}}),
        ("post", "/labels", {"alarm": 1, "label": "bias"}),
        ("post", "/similar", span(0, 20)),
        ("post", "/alarms/{id}/acknowledge", None),
        ("patch", "/labels/{id}", {"label": "offset"}),
        ("post", "/labels", span(0, 9) | {"normal": True}),
        ("post", "/shelve", {"until": 2**32}),
        ("delete", "/shelve", None),
        ("post", "/rescore", {}),
        *(("get", path, None) for path in ("", "/readings", "/labels", "/alarms", "/baseline")),
        *(("get", path, None) for path in ("/baselines", "/report")),
        ("put", "/baseline?preview=true", {"ranges": [span(0, 99), span(200, 299)]}),
        ("post", "/readings?preview=true", {"values": {"z": 1}}),
        ("put", "/baseline", {"ranges": [span(0, 299)]}),
    ]
    for method, path, body in calls:
        reply = alarmed.http.request(method, alarmed.url + path.format(id=1), json=body)
        answers = spec["paths"]["/v1/monitors/{name}" + path.partition("?")[0]][method]["responses"]
        schema = answers[str(reply.raise_for_status().status_code)]["content"]["application/json"]
        jsonschema_rs.validate(schema["schema"] | {"components": spec["components"]}, reply.json())


def test_a_label_that_contradicts_what_is_normal_is_reported(alarmed):
    alarmed.label(0, 9, "ghost")
    alarmed.label(300, 339, "bias")
    alarmed.mark(330, 339)
    baseline, mark = alarmed("GET")["warnings"]
    assert "Label 1, 'ghost', overlaps the baseline" in baseline
    assert "Label 2, 'bias', overlaps label 3" in mark


def test_a_patch_is_described_without_defaults(watching):
    spec = watching.http.get("/openapi.json").json()
    body = spec["paths"]["/v1/monitors/{name}"]["patch"]["requestBody"]["content"]
    schema = body["application/json"]["schema"]["$ref"].rpartition("/")[2]
    fields = spec["components"]["schemas"][schema]["properties"]
    assert fields.keys() == watching("GET")["config"].keys()
    assert not any("default" in field for field in fields.values())


def test_a_renamed_monitor_keeps_everything(alarmed):
    before, renamed = alarmed("GET"), MonitorClient(alarmed.http)
    assert alarmed("POST", "/rename", {"name": renamed.name}) == before | {"name": renamed.name}
    alarmed("GET", status=404)
    assert renamed.send(biased(1, 1), 340)["verdicts"][0]["alarm"] == 1


def test_readings_are_off_while_the_process_does_not_run(monitor):
    config = {"running": {"tag": "on", "above": 0.5, "settle": 5}}
    assert monitor("PUT", "", config, 201) == monitor("PUT", "", config)
    rows = np.column_stack([np.vstack([normal(300), biased(20, 1), normal(40, seed=2)]), [1] * 360])
    rows[320:330] = 0
    monitor.send(rows[:300], tags=[*TAGS, "on"])
    monitor.set_baseline(0, 299)
    monitor.send(rows[300:325], tags=[*TAGS, "on"])
    gauges = monitor.gauges()
    assert (gauges["off"], gauges["unacknowledged"], "score" in gauges) == (1, 0, False)
    monitor.send(rows[325:], tags=[*TAGS, "on"])
    assert [each["state"] for each in monitor.readings(start=at(320))] == ["off"] * 15 + [
        "normal"
    ] * 25
    assert [alarm["reason"] for alarm in monitor.alarms()] == ["off"]


def test_an_alarm_explains_itself_by_a_stored_reading(alarmed):
    (alarm,) = alarmed.alarms()
    leading = alarm["tags"][0]
    (worst,) = alarmed.readings(start=leading["time"], end=leading["time"])
    assert worst["values"]["b"] == leading["value"]
    assert leading["usual"]["low"] < 50 < leading["usual"]["high"]
    assert alarm["severity"] == max(each["severity"] or 0 for each in alarmed.readings()) > 2


def test_a_monitor_that_is_mostly_in_alarm_says_so(watching):
    watching.send(biased(2000, 1), params={"verdicts": False})
    assert any("alarm" in each and "b" in each for each in watching("GET")["warnings"])


def test_a_period_unlike_the_baselines_is_reported(watching):
    assert watching("GET")["warnings"] == []
    body = {"columns": TAGS, "rows": normal(20).tolist(), "times": [at(300) + s for s in range(20)]}
    watching("POST", "/readings", body)
    assert "come 1 s apart, and the baseline's came 60 s" in watching("GET")["warnings"][0]
