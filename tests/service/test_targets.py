"""Number targets, categories and the local fit, in JSON and in files."""

import csv
import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nearwise
from tests.servers import in_process
from tests.service.conftest import ModelClient
from tests.service.rows import observations

CSV = {"Content-Type": "text/csv"}
GRADES = ["x", "y", "7"]


def samples(count=300):
    """Rows whose target is 3 a, and 10 more in grade y."""
    chance = np.random.default_rng(0)
    rows = zip(chance.normal(size=count).round(3).tolist(), GRADES * count, strict=False)
    return [
        {"id": f"s{n}", "features": {"a": a, "grade": grade}, "label": 3 * a + 10 * (grade == "y")}
        for n, (a, grade) in enumerate(rows)
    ]


def as_file(rows):
    lines = ([row["id"], *row["features"].values(), row["label"]] for row in rows)
    return "id,a,grade,label\n" + "\n".join(",".join(map(str, line)) for line in lines)


@pytest.fixture
def lab(model):
    model("PUT", body={"target": "number", "categorical": ["grade"]}, status=201)
    model("POST", "/observations?publish=true", samples())
    return model


def test_a_number_is_predicted_from_a_mixed_row(lab):
    points = [{"a": 1, "grade": grade} for grade in ("y", "7", 7)]
    answers = lab("POST", "/predict", [{"point": point, "explain": True} for point in points])
    assert [answer["value"] for answer in answers] == pytest.approx([13, 3, 3], abs=0.3)
    assert 0 < answers[0]["spread"] < 1
    behind = answers[0]["neighbors"]
    assert sum(n["weight"] * n["label"] for n in behind) == pytest.approx(13, abs=0.3)
    assert lab("POST", "/predict", {"point": points[2], "explain": True}) == answers[1]
    state = lab("GET")
    assert (state["categories"], state["labels"], state["warnings"]) == ({"grade": GRADES}, {}, [])
    assert state["accuracy"]["learned"] > 0.8 > state["accuracy"]["last_label"]


def test_every_report_shows_categories_whole(lab):
    assert lab("GET", "/observations/s1") == samples()[1] | {"meta": None}
    assert lab("GET", "/importance")["importance"].keys() == {"a", "grade"}
    pair = {"a": {"a": 0, "grade": "x"}, "b": {"a": 0, "grade": "y"}, "explain": True}
    assert lab("POST", "/distance", pair)["shares"]["grade"] == pytest.approx(1)
    assert len(lab("GET", "/map")["learned"]) == 300
    lab("POST", "/constraints", {"kind": "similar", "points": ["s0", {"a": 0, "grade": "new"}]})
    lab("PATCH", "/observations/s3", {"label": 500})
    [hardest] = lab("GET", "/hardest?limit=1")["observations"]
    assert (hardest["id"], hardest["label"]) == ("s3", 500)
    assert hardest["suggest"] == pytest.approx(samples()[3]["label"], abs=1)


def test_the_exported_metric_embeds_a_mixed_row(lab):
    metric, row = lab("GET", "/metric"), {"a": 0.5, "grade": "y"}
    columns = zip(metric["features"], metric["levels"], strict=True)
    x = np.array([row[name] if level is None else row[name] == level for name, level in columns])
    vector = (x - metric["mean"]) * metric["gain"] @ metric["projection"]
    assert lab("POST", "/transform", {"point": row})["vector"] == pytest.approx(vector)


def test_a_category_in_another_case_is_found_and_matched(lab):
    file = {"content": "a,GRADE,label\n1,y,13\n", "headers": CSV}
    [finding] = lab("POST", "/observations?preview=true", **file)["findings"]
    [id] = lab("POST", "/observations", params=finding["fixes"][0], **file)["ids"]
    assert lab("GET", f"/observations/{id}")["features"] == {"a": 1, "grade": "y"}


def test_what_cannot_apply_is_refused(lab):
    assert "numbers" in lab("GET", "/observations?label=3", status=422)
    assert "numbers" in lab("POST", "/neighbors", {"point": "s0", "labels": [3]}, status=422)
    assert "PUT" in lab("POST", "/observations?target=number", samples(1), status=422)
    lab("POST", "/observations?target=label", status=409, content="a,label\n1,2\n", headers=CSV)


def test_every_form_of_mixed_rows_gives_the_same_model(lab, http):
    rows = samples()
    table = {
        "columns": ["a", "grade"],
        "rows": [[a, 7 if g == "7" else g] for a, g in (r["features"].values() for r in rows)],
        "labels": [row["label"] for row in rows],
        "ids": [row["id"] for row in rows],
    }
    for body in ({"body": table}, {"content": as_file(rows), "headers": CSV}):
        other = ModelClient(http)
        other("PUT", body=lab("GET")["config"], status=201)
        other("POST", "/observations?publish=true", **body)
        assert other.snapshot() == lab.snapshot()
        assert other("POST", "/observations", **body)["repeated"] == 300


def test_a_preview_offers_the_settings_that_a_file_needs(model, http):
    file = {"content": as_file(samples()).replace(",7,", ",z,"), "headers": CSV}
    found = model("POST", "/observations?preview=true", **file)["findings"]
    assert {each["kind"] for each in found} == {"number_target", "text_column"}
    fixes = found[0]["fixes"][0] | found[1]["fixes"][0]
    assert (
        model("POST", "/observations", params=fixes | {"preview": True}, **file)["findings"] == []
    )
    model("POST", "/observations", params=fixes, **file)
    assert model("GET", "/observations/s1") == samples()[1] | {"meta": None}

    careless = ModelClient(http)
    assert '"target": "number"' in careless("POST", "/observations", **file)["warnings"][-1]
    assert '"target": "number"' in careless("GET")["warnings"][-1]


def test_concurrent_mixed_rows_survive_a_restart(location):
    with in_process(location) as http:
        model = ModelClient(http, "m")
        settings = {"target": "number", "categorical": "auto"}
        model("PUT", body=settings, status=201)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda row: model("POST", "/observations", row), samples(60)))
        before = model.snapshot()
    with in_process(location) as http:
        model = ModelClient(http, "m")
        model("PUT", body=settings)
        assert model.snapshot() == before
        assert model("POST", "/observations", samples(60))["repeated"] == 60


def test_a_value_of_the_wrong_kind_is_named_and_changes_nothing(lab):
    before, good = lab.snapshot(), samples(1)[0]
    for change, named in [
        ({"label": "high"}, "'high'"),
        ({"label": "nan"}, "'nan'"),
        ({"features": {"a": "7"}}, "'a'"),
        ({"features": {"colour": "red"}}, "`categorical`"),
        ({"features": {"grade": "x" * 300}}, "NAME_LENGTH"),
        ({"features": {"grade": True}}, "'grade'"),
    ]:
        detail = lab("POST", "/observations", [good, good | change], status=422)
        assert detail.startswith("Row 1"), detail
        assert named in detail
    assert "'high'" in lab("PATCH", "/observations/s0", {"label": "high"}, status=422)
    assert "'a'" in lab("POST", "/predict", {"point": {"a": "hot"}}, status=422)
    assert lab.snapshot() == before


def test_a_mixed_learner_can_be_imported(model):
    learner = nearwise.OnlineLDML(target="number", categorical=[1])
    for row in samples(60):
        learner.learn_one(dict(enumerate(row["features"].values())), row["label"])
    file = io.BytesIO()
    learner.save(file)
    model("PUT", "/snapshot", content=file.getvalue(), status=201)
    value = model("POST", "/predict", {"point": [0.5, "y"]})["value"]
    assert value == learner.predict({0: 0.5, 1: "y"}).value


def test_a_model_fed_arrays_answers_the_same_in_python(model):
    rows = [row | {"features": [*row["features"].values()]} for row in observations(0, 100)]
    model("POST", "/observations?publish=true", rows)
    probes = np.array([[*row["features"].values()] for row in observations(100, 120)])
    served = model("POST", "/predict", [{"point": probe} for probe in probes.tolist()])
    loaded = nearwise.KNNClassifier(nearwise.load(io.BytesIO(model.snapshot())))
    assert loaded.predict_many(probes).tolist() == [answer["label"] for answer in served]
    assert {answer["label"] for answer in served} == {"hot", "cold"}


def test_k_or_the_setting_keeps_the_vote_by_distance(trained):
    point = {"point": observations(900, 901)[0]["features"] | {"signal": 0.5}}
    nearest = trained("POST", "/neighbors", point)["neighbors"]
    votes = {near["id"]: 1 / near["distance"] for near in nearest}
    voted = trained("POST", "/predict", point | {"k": 5, "explain": True})
    assert {near["id"]: near["weight"] for near in voted["neighbors"]} == pytest.approx(
        {id: vote / sum(votes.values()) for id, vote in votes.items()}
    )
    assert len(trained("POST", "/predict", point | {"explain": True})["neighbors"]) > 5
    trained("PATCH", body={"vote": "distance"})
    assert trained("POST", "/predict", point | {"explain": True}) == voted | {"novelty": None}


def test_a_stored_row_can_be_judged_by_the_others(trained):
    row = observations(7, 8)[0]
    trained("PATCH", "/observations/r7", {"label": "odd"})
    assert trained("POST", "/predict", {"point": "r7", "k": 3})["label"] == "odd"
    for terms in ({}, {"k": 3}):
        answer = trained("POST", "/predict", {"point": "r7", "exclude": ["r7"], **terms})
        assert answer["label"] == row["label"]
    assert trained("POST", "/predict", {"point": "r7", "where": {"site": 1}})["label"] is None


@pytest.mark.parametrize("point", [{"signal": None}, {"unknown": None}, [None] * 5])
def test_a_point_with_no_known_value_gets_no_answer(trained, point):
    for route in ("/predict", "/neighbors"):
        trained("POST", route, {"point": point}, status=422)


def test_a_file_comes_back_with_predictions(lab):
    text = "name,A,Grade,distance\n=cmd(),1,y,5\n\nblank,,,6\nthird,0,7,7\n"
    answer = lab("POST", "/predictions", content=text, headers=CSV)
    assert answer["columns"] == [
        *("line", "name", "A", "Grade", "distance"),
        *("prediction", "spread", "nearest", "distance (added)", "novelty", "warning"),
    ]
    first, blank, third = answer["rows"]
    alone = lab("POST", "/predict", {"point": {"a": 1, "grade": "y"}})
    assert first[:7] == [2, "=cmd()", 1, "y", 5, alone["value"], alone["spread"]]
    assert blank == [4, "blank", None, None, 6, *[None] * 5, blank[-1]]
    assert blank[-1].startswith("No prediction")
    assert third[5] == pytest.approx(0, abs=0.3)
    assert any("'distance'" in warning for warning in answer["warnings"])

    file = lab.http.post(f"{lab.url}/predictions?format=csv", content=text, headers=CSV)
    lines = list(csv.reader(io.StringIO(file.content.decode("utf-8-sig"))))
    assert (lines[0], float(lines[1][5])) == (answer["columns"], alone["value"])
    assert not lines[1][1].startswith("=")
    assert "'height'" in lab("POST", "/predictions", None, 422, content="height\n1\n", headers=CSV)
    assert lab("GET")["seen"] == 300


def predicted_csv(model, text):
    reply = model.http.post(f"{model.url}/predictions?format=csv", content=text, headers=CSV)
    return list(csv.DictReader(io.StringIO(reply.raise_for_status().content.decode("utf-8-sig"))))


def test_a_predicted_file_has_each_cell_as_it_was_written(lab):
    rows = [
        ["000417", "4000123456789012341", "1.50", "y ", "03/04/2026", "-3,5", "1e3"],
        ["000418", "4000123456789012342", "pending", "x", "04/04/2026", "+49 171 5", "TRUE"],
        ["0", "-0", "-0.25", "x", "", "-", "1.0"],
    ]
    names = ["id", "reference", "a", "grade", "date", "note", "other"]
    text = "\n".join(";".join(row) for row in [names, *rows])
    assert [[row[name] for name in names] for row in predicted_csv(lab, text)] == rows
    answer = lab("POST", "/predictions?ignore=note", content=text, headers=CSV)
    assert [["" if c is None else str(c) for c in row[1:8]] for row in answer["rows"]] == rows


def test_a_predicted_file_keeps_an_unnamed_column_and_rows_without_numbers(lab):
    rows = [
        ["A", "pending", "", ""],
        ["B2", "1", "x", "ask Kim"],
        ["C3", "", "", ""],
        ["D4", "0", "y", "7"],
    ]
    text = "".join(",".join(row) + "\n" for row in [["name", "a", "grade", ""], *rows, ["# End"]])
    back = predicted_csv(lab, text)
    assert [[row[name] for name in ("name", "a", "grade", "(column 4)")] for row in back] == rows
    assert [bool(row["prediction"]) for row in back] == [False, True, False, True]
    assert [row["line"] for row in back] == list("2345")


@pytest.mark.parametrize("cell", ["=1+1", " =A1", "@SUM(A1)", "-1+2", "+cmd|x", "\uff1dA1"])
def test_a_predicted_file_runs_no_formula(lab, cell):
    (row,) = predicted_csv(lab, f'a,"=B2"\n1,"{cell}"\n')
    assert row["'=B2"] == f"'{cell}"


def test_a_predicted_file_doubts_what_a_single_prediction_does(lab):
    points = [{"a": 0, "grade": "Slug"}, {"a": 786, "grade": "x"}, {"grade": "x"}]
    text = "a,grade\n0,Slug\n786,x\npending,x\n"
    warnings = [row["warning"] for row in predicted_csv(lab, text)]
    asked = lab("POST", "/predict", [{"point": point, "explain": True} for point in points])
    assert warnings == [" ".join(answer["doubts"]) for answer in asked]
    causes = ["never seen “Slug” in grade", "No stored row is like", "so guessed: a"]
    assert all(cause in warning for cause, warning in zip(causes, warnings, strict=True))


def test_a_predicted_file_names_the_nearest_rows_file_and_line(model):
    for text in ("x,label\n0,a\n1,a\n", "x,label\n8,b\n9,b\n", "id,x,label\nK7,5,b\n"):
        model("POST", "/observations?source=may.csv&publish=true", content=text, headers=CSV)
    rows = predicted_csv(model, "x\n1\n8\n5\n")
    assert [(row["nearest"], row["warning"]) for row in rows] == [
        ("may.csv, line 3", ""),
        ("may.csv (upload 2), line 2", ""),
        ("K7", ""),
    ]


def test_a_gain_within_chance_is_called_level(model, http):
    model("POST", "/observations", observations(0, 12))
    assert model("GET")["accuracy"]["verdict"] == "level"
    chance, noisy = np.random.default_rng(0), ModelClient(http)
    rows = chance.normal(size=(1500, 25))
    table = {
        "columns": [*range(25)],
        "rows": rows.tolist(),
        "labels": (rows[:, 0] * rows[:, 1] > 0).astype(int).tolist(),  # No trend tells these.
    }
    noisy("POST", "/observations", table)
    accuracy = noisy("GET")["accuracy"]
    assert accuracy["verdict"] == "better"
    assert 0 < accuracy["margin"] < accuracy["learned"] - accuracy["euclidean"]


def test_late_labels_are_scored_as_prompt_ones_are_and_a_rare_one_by_itself(model, http):
    rows = np.random.default_rng(0).normal(size=(450, 3))
    labels = np.where(rows[:, 0] > 1.3, "fraud", "fine").tolist()
    table = {"columns": [*"abc"], "rows": rows.tolist(), "ids": [*range(450)]}
    prompt = ModelClient(http)
    prompt("POST", "/observations", table | {"labels": labels})
    model("POST", "/observations", table)
    by_label = np.argsort(labels).tolist()
    model("PATCH", "/observations", [{"id": i, "label": labels[i]} for i in by_label])
    for state in (prompt("GET"), model("GET")):
        (fraud,) = state["accuracy"]["rare"]
        assert (fraud["label"], fraud["rows"]) == ("fraud", labels[-150:].count("fraud"))
        assert min(fraud["precision"], fraud["recall"]) > 0.8
        assert state["warnings"] == []
    late, early = ([at["seen"] for at in m("GET", "/accuracy")["history"]] for m in (model, prompt))
    assert late == early


def test_a_prediction_has_its_novelty_and_adds_up_from_the_trend_and_the_rows(model):
    rows = np.random.default_rng(0).normal(size=(400, 3))
    rows[:, 2] = rows[:, 1] + 0.02 * rows[:, 2]
    model("PUT", body={"target": "number"}, status=201)
    table = {"columns": [*range(3)], "rows": rows.tolist(), "labels": rows[:, 0].tolist()}
    model("POST", "/observations", table)
    asked = [{"point": point, "explain": True} for point in ([0.5, 0, 0], [0.5, 9, -9])]
    usual, odd = model("POST", "/predict", asked)
    assert usual["novelty"] < 0.9 < 0.99 < odd["novelty"]
    assert (usual["doubts"], len(odd["doubts"])) == ([], 1)
    local = sum(near["weight"] * near["label"] for near in usual["neighbors"])
    assert usual["value"] == pytest.approx(usual["trend"] + local)
    (row,) = predicted_csv(model, '"0","1","2",note\n0.5,0,0,x\n')
    assert float(row["novelty"]) == pytest.approx(usual["novelty"])
