"""Columns that go wrong, and labels that are spelt in several ways."""

import numpy as np
import pytest

from tests.servers import in_process
from tests.service.conftest import ModelClient
from tests.service.test_uploads import csv, findings, upload


def numbered(*values):
    return {"columns": list(range(len(values))), "rows": [list(values)]}


@pytest.mark.parametrize("wrong", [[1, 2], [1, 2, 3, 4]])
def test_the_first_array_fixes_the_width(model, wrong):
    model("POST", "/observations", [{"features": [1, 2, 3]}, {"features": wrong}], 422)
    model("POST", "/observations", {"features": [1, 2, None], "id": "first"})
    for path, body in [
        ("/observations", {"features": wrong}),
        ("/observations?publish=true", numbered(*wrong)),
        ("/constraints", {"kind": "similar", "points": ["first", wrong]}),
    ]:
        assert f"{len(wrong)} wide, where the model's are 3" in model("POST", path, body, 422)
    model("POST", "/observations", numbered(5, 6, 7))
    assert model("POST", "/neighbors", {"point": [1, 2, 7]})["neighbors"][0]["id"] == "first"


@pytest.mark.parametrize(("settings", "gap"), [({}, 1.0), ({}, None), ({"rank": 4}, 1.0)])
def test_the_metric_has_an_arrays_features_in_their_order(model, settings, gap):
    X = np.random.default_rng(0).normal(size=(200, 12)) * np.arange(1, 13)
    rows = [{"features": x.tolist(), "label": int(x[10] > 0)} for x in X]
    rows[0]["features"][3] = gap
    model("PUT", body=settings, status=201)
    model("POST", "/observations?publish=true", rows)
    metric = model("GET", "/metric")
    assert metric["features"] == [str(place) for place in range(12)]
    z = (X[7] - metric["mean"]) * metric["gain"]
    vector = z @ metric["projection"]
    if metric["basis"]:
        vector = metric["identity"] * z + vector @ np.transpose(metric["basis"])
    asked = model("POST", "/transform", {"point": X[7].tolist()})
    assert vector == pytest.approx(asked["vector"], abs=1e-4)


def test_dropping_a_feature_mends_a_model_that_took_too_wide_an_array(location):
    with in_process(location) as http:
        model = ModelClient(http, "m")
        model("POST", "/observations", [{"features": [n, n % 3], "id": n} for n in range(9)])
        model("POST", "/observations?new_features=true", {"features": [1, 1, 7], "id": "wide"})
        model("POST", "/neighbors", {"point": [4, 1]}, 422)
        assert "'9'" in model("POST", "/features/delete", {"features": [2, 9]}, 422)
        assert model("POST", "/features/delete", {"features": [2]})["features"] == ["0", "1"]
    with in_process(location) as http:
        model = ModelClient(http, "m")
        assert model("GET", "/observations/wide")["features"] == {"0": 1, "1": 1}
        assert model("POST", "/neighbors", {"point": [4, 1]})["neighbors"][0]["id"] == "4"
        model("POST", "/observations", {"features": [1, 1]})
        model("POST", "/observations", {"features": [1, 1, 7]}, 422)


def test_two_hundred_levels_are_told_apart_and_none_is_called_unseen(model):
    model("PUT", body={"categorical": ["shop"]}, status=201)
    rows = [{"features": {"shop": f"s{n % 200}"}, "label": n % 2} for n in range(1000)]
    model("POST", "/observations?publish=true", rows)
    assert model("POST", "/observations?skip_stored=true", rows[-3:])["skipped"] == 3
    asked = [{"point": {"shop": f"s{n}"}, "explain": True} for n in (198, 199, 200)]
    even, odd, new = model("POST", "/predict", asked)
    assert (even["label"], odd["label"], even["doubts"], odd["doubts"]) == ("0", "1", [], [])
    assert "never seen" in new["doubts"][0]


def test_an_array_does_not_join_named_features(trained):
    assert "have names" in trained("POST", "/observations", {"features": [1, 2]}, 422)


def test_a_table_with_a_renamed_column_is_refused_unless_that_is_meant(model):
    upload(model, csv(header="flow,pressure,label"))
    file = csv(1, "flow,bar,label")
    table = {"columns": ["flow", "bar"], "rows": [[1, 2]]}
    for refusal in (upload(model, file, 422), model("POST", "/observations", table, 422)):
        assert "lack the model's 'pressure', and have 'bar'" in refusal
    assert model("GET")["seen"] == 40
    (fix,) = findings(model, file)["other_columns"]["fixes"]
    assert findings(model, file, **fix) == {}
    assert upload(model, file, **fix)["new"] == 40


def test_objects_may_gain_and_lose_features_and_a_table_may_do_either(model):
    for body in [
        {"features": {"a": 1, "b": 2}},
        {"features": {"a": 1, "c": 2}},
        {"columns": ["a"], "rows": [[1]]},
        {"columns": [*"abcd"], "rows": [[1, 2, 3, 4]]},
    ]:
        model("POST", "/observations", body)
    assert model("GET")["features"] == [*"abcd"]


@pytest.mark.parametrize(
    ("first", "no", "yes"), [((0, 1), "0", "1"), ((False, True), "false", "true")]
)
def test_yes_and_no_are_two_classes_however_they_are_spelt(model, first, no, yes):
    labels = [*first, False, True, 0, 1, "False", "True"]
    rows = [{"features": {"x": n % 2}, "label": label, "id": n} for n, label in enumerate(labels)]
    model("POST", "/observations", rows)
    upload(model, "x,label\n0,FALSE\n1,TRUE\n")
    assert model("PATCH", "/observations/1", {"label": "TRUE"})["changed"] == 0
    assert model("GET")["labels"] == {no: 5, yes: 5}
    assert len(model("GET", "/observations?label=True")["observations"]) == 5
    asked = {"point": "0", "k": 9, "labels": [True]}
    assert [near["label"] for near in model("POST", "/neighbors", asked)["neighbors"]] == [yes] * 5
    assert model("POST", "/observations/delete", {"labels": ["False"]})["deleted"] == 5


def test_a_row_that_is_delivered_again_keeps_the_label_that_it_has_been_given(model):
    event = {"features": {"x": 1}, "id": "e"}
    model("POST", "/observations", event)
    model("PATCH", "/observations/e", {"label": "fraud"})
    assert model("POST", "/observations", event)["repeated"] == 1
    assert model("GET", "/observations/e")["label"] == "fraud"


def test_an_id_that_has_left_does_not_fail_a_batch_of_labels(model):
    model("PUT", body={"memory": 10}, status=201)
    model("POST", "/observations", [{"features": {"x": n}, "id": n} for n in range(12)])
    answer = model("PATCH", "/observations", [{"id": n, "label": "ab"[n % 2]} for n in range(12)])
    assert (answer["changed"], answer["missing"]) == (10, ["0", "1"])
    assert "'0', '1'" in answer["warnings"][0]
    assert model("GET")["labels"] == {"a": 5, "b": 5}
    model("PATCH", "/observations/0", {"label": "a"}, 404)


def test_a_feature_that_gave_the_label_away_stays_dropped_and_flatters_no_more(model):
    chance = np.random.default_rng(0)
    rows = [
        {"features": {"noise": chance.normal(), "refunded": "ny"[label]}, "label": label}
        for label in chance.integers(2, size=330).tolist()
    ]
    model("PUT", body={"categorical": "auto"}, status=201)
    model("POST", "/observations", rows[:300])
    assert model("GET")["accuracy"]["learned"] == 1
    accuracy = model("POST", "/features/delete", {"features": ["refunded"]})["accuracy"]
    assert (accuracy["rows"], accuracy["learned"]) == (100, pytest.approx(0.5, abs=0.15))
    assert model("POST", "/observations", rows[300:])["warnings"] == []
    upload(model, "noise,refunded,label\n0.1,y,1\n")
    assert model("POST", "/predict", {"point": rows[0]["features"]})["label"] in "01"
    assert (model("GET")["features"], model("GET")["dropped"]) == (["noise"], ["refunded"])
