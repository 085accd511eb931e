import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nearwise
from nearwise_service.client import ServiceError, resource

COLUMNS = {
    "flow": [1.5, None, 3.0],
    "open": [True, False, None],
    "kind": ["a", None, "b"],
    "serial": [7, 8, 9],
}
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]


def blobs(count):
    hot = np.arange(count) % 2
    values = np.random.default_rng(0).normal(size=(count, 2)) + np.outer(hot, [9, 0])
    return pd.DataFrame(values, columns=["heat", "noise"]), np.array(["cold", "hot"])[hot]


@pytest.mark.parametrize(
    "rows",
    [
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pl.DataFrame(COLUMNS),
        pa.table(COLUMNS),
        RECORDS,
    ],
    ids=["pandas", "nullable", "polars", "arrow", "dicts"],
)
def test_every_kind_of_frame_gives_the_same_rows(model, rows):
    model.learn_many(rows, "kind", ids="serial", meta=pd.DataFrame({"site": ["n", "s", None]}))
    assert [(row["id"], row["features"], row["label"], row["meta"]) for row in model.rows()] == [
        ("7", {"flow": 1.5, "open": 1}, "a", {"site": "n"}),
        ("8", {"open": 0}, None, {"site": "s"}),
        ("9", {"flow": 3}, "b", {"site": None}),
    ]


def test_many_rows_go_in_batches_and_come_back_in_pages(model):
    X, y = blobs(1200)
    answer = model.learn_many(X.to_numpy(), y, columns=list(X), ids=X.index)
    assert (answer["accepted"], answer["ids"]) == (1200, list(map(str, range(1200))))
    assert answer["version"] == model.state()["version"]
    assert [row["features"] for row in model.rows()] == X.to_dict("records")
    assert [found["label"] for found in model.predict_many(X)] == list(y)
    assert model.neighbors_many(X[:3], 1) == [model.neighbors(X.iloc[row], 1) for row in range(3)]
    a, b = (found["vector"] for found in model.transform_many(X[:2]))
    assert model.distance(0, 1)["distance"] == pytest.approx(np.linalg.norm(np.subtract(a, b)))


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (pd.DataFrame({"a": [1, np.inf]}), None, "'a' is infinite"),
        (pd.DataFrame({"a": pd.to_datetime(["2026-01-01"])}), None, "'a' holds a time"),
        (pd.DataFrame({"a": [1]}), "kind", "the column 'kind', but there is none"),
        (np.ones((3, 2)), [1, 2], "3 rows, but `y` has 2"),
        ([1, 2], None, "a 2-D array"),
        ({"a": [1, 2]}, None, "a 2-D array"),
    ],
)
def test_rows_that_json_would_garble_are_refused_whole(model, rows, labels, message):
    with pytest.raises(ValueError, match=message):
        model.learn_many(rows, labels)
    assert not model.exists()


def test_a_refusal_says_how_far_the_rows_got(model):
    rows = [{"a": 1.0}] * 700 + [{"a": 1e200}]
    with pytest.raises(ServiceError, match="first 700 rows went through") as refusal:
        model.learn_many(rows)
    assert (refusal.value.status, model.state()["stored"]) == (422, 700)


@pytest.mark.parametrize("id", ["pump/7", "..", "a b?c#d%2F", "ü"])
def test_an_id_is_never_part_of_the_route(model, id):
    model.learn_one({"a": 1}, id=id)
    model.relabel(id, "leak")
    assert (model.row(id)["id"], model.row(id)["label"]) == (id, "leak")
    model.remove(id)
    assert list(model.rows()) == []


def test_a_snapshot_opens_in_the_library_and_restores(client, model, tmp_path):
    model.create(memory=64)
    model.learn_many(*blobs(40))
    model.save(tmp_path / "saved")
    assert nearwise.load(tmp_path / "saved").memory == 64
    copy = client.model(f"{model.name}-copy")
    copy.restore(tmp_path / "saved")
    assert copy.metric() == model.metric()
    copy.delete()
    with pytest.raises(ServiceError, match="no model"):
        copy.save(tmp_path / "saved")
    assert [path.name for path in tmp_path.iterdir()] == ["saved"]


def test_frames_are_held_to_the_models_columns_and_their_index_but_dicts_are_not(model):
    X = pd.DataFrame({"amount": [1.0, 2.0], "age": [3.0, 4.0]})
    y = pd.Series([True, False])
    with pytest.raises(ValueError, match="another order"):
        model.learn_many(X, y[::-1])
    model.learn_many(X, y, ids=["a", "b"])
    with pytest.raises(ServiceError, match="'Amount' instead"):
        model.learn_many(X.rename(columns={"amount": "Amount"}), y)
    model.learn_many([{"amount": 5.0, "hour": 1.0}], [1])
    assert model.state()["labels"] == {"True": 2, "False": 1}
    assert model.update([{"id": "a", "label": 0}, {"id": "gone", "label": 0}])["missing"] == [
        "gone"
    ]


def test_a_file_is_previewed_uploaded_predicted_and_undone(model, tmp_path):
    X, y = blobs(100)
    X.assign(kind=y).to_csv(tmp_path / "rows.csv", index=False)
    model.learn_one({"heat": 0, "noise": 0}, "cold", id="first")
    assert model.preview(tmp_path / "rows.csv", label="kind")["new"] == 100
    token = model.upload(tmp_path / "rows.csv", label="kind", undoable=True)["undo"]
    answer = model.predict_file(b"heat,noise\n9,0\n")
    assert dict(zip(answer["columns"], answer["rows"][0], strict=True))["prediction"] == "hot"
    assert model.undo(token)["stored"] == 1


def test_filters_constraints_and_reports(model):
    X, y = blobs(60)
    model.learn_many(X, y, ids=X.index, meta=[{"n": n} for n in range(60)])
    low = {"n": {"lt": 4}}
    assert [row["id"] for row in model.rows(labels=["hot"], where=low)] == ["1", "3"]
    assert list(model.rows(labels=[])) == []
    assert {row["id"] for row in model.neighbors(0, where=low, exclude={0})["neighbors"]} == {
        *"123"
    }
    assert "1" not in {
        row["id"] for row in model.predict(1, exclude=[1], explain=True)["neighbors"]
    }
    before = model.distance(0, 1)["distance"]
    model.learn_constraints([("similar", 0, 1)] * 20)
    assert model.distance(0, 1)["distance"] < before
    model.relabel(0, "hot")
    assert (model.hardest(1)[0]["id"], sum(model.importance().values())) == ("0", pytest.approx(1))
    assert model.remove_many(where=low, preview=True) == model.remove_many(where=low) == [*"0123"]


def test_categories_and_a_number_target(model):
    model.create(target="number", categorical=["grade"])
    rows = pd.DataFrame({"grade": pd.Categorical(["x", "y"] * 50), "size": np.arange(100) / 100})
    model.learn_many(rows, 10 * (rows["grade"] == "y") + rows["size"])
    predicted = model.predict_many(pl.DataFrame({"grade": ["x", "y"], "size": [0.5, 0.5]}))
    assert [answer["value"] for answer in predicted] == pytest.approx([0.5, 10.5], abs=0.5)


def test_options_for_a_whole_table_do_not_act_on_its_batches(model, monkeypatch):
    monkeypatch.setattr(resource, "BATCH_ROWS", 10)
    X, y = blobs(30)
    token = model.learn_many(X, sorted(y), shuffle=True, source="f", undoable=True)["undo"]
    lines = [row["meta"]["_line"] for row in model.rows()]
    assert sorted(lines) == list(range(1, 31))
    assert max(lines[:10]) > 20
    assert model.undo(token)["stored"] == 0


def test_rows_without_a_label_are_listed(model):
    model.learn_many([[1], [2], [3]], ["a", None, "b"], ids=[1, 2, 3])
    assert [row["id"] for row in model.rows(labels=[None])] == ["2"]
    assert [row["id"] for row in model.rows(labels=["b", None])] == ["2", "3"]


def test_boolean_labels_are_text_and_an_infinite_one_is_refused(model):
    X, _ = blobs(4)
    model.learn_many(X, X["heat"] > 4, ids=X.index)
    assert [row["label"] for row in model.rows(labels=[True])] == ["True", "True"]
    with pytest.raises(ValueError, match="infinite"):
        model.learn_many(X, [1, 2, np.inf, 4])
    with pytest.raises(ValueError, match="must be a list"):
        model.remove_many(labels="True")


def test_pairs_give_a_model_a_score_and_a_pair_a_probability(client):
    random = np.random.default_rng(0)
    things = random.normal(size=(150, 4))
    records = np.vstack([random.normal(things, [0.02, 0.02, 2, 2]) for _ in range(2)])
    model = client.model("matcher")
    model.learn_many(records, ids=range(300))
    assert model.state()["constraint_score"] is None
    assert "match_probability" not in model.distance(0, 1)

    model.learn_constraints(("similar", i, 150 + i) for i in range(100))
    state = model.state()
    assert state["constraint_score"]["learned"] > 0.95 > state["constraint_score"]["euclidean"]
    assert state["warnings"] == []
    twins, strangers = model.distance_many([(120, 270), (120, 271)])
    even = twins["match_probability"]
    assert even > 0.9 > 0.1 > strangers["match_probability"]
    rare = model.distance(120, 270, prior=0.01)["match_probability"]
    assert rare / (1 - rare) == pytest.approx(even / (1 - even) / 99)
