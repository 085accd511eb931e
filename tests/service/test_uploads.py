"""A file's preview, the options that settle its findings, and undoing it."""

import numpy as np
import pytest

from nearwise.snapshot import pack, unpack
from tests.servers import in_process
from tests.service.conftest import ModelClient
from tests.service.rows import observations

COUNTS = ("new", "repeated", "replaced", "pushed_out", "skipped")


def csv(seed=0, header="id,flow,pressure,label", rows=40, label=lambda row: "ab"[row % 2]):
    values = np.random.default_rng(seed).normal(size=(rows, 2)).round(4)
    cells = {"id": lambda row: row + 1, "sample": lambda row: 500 + row, "label": label}
    cells["date"] = lambda row: f"0{row % 9 + 1}/04/2026"
    lines = [header]
    for row in range(rows):
        numbers = iter(values[row])
        names = header.split(",")
        lines.append(",".join(str(cells[n](row) if n in cells else next(numbers)) for n in names))
    return "\n".join(lines)


def upload(model, file, status=200, **params):
    headers = {"Content-Type": "text/csv"}
    return model(
        "POST", "/observations", None, status, content=file, headers=headers, params=params
    )


def findings(model, file, **params):
    return {each["kind"]: each for each in upload(model, file, preview=True, **params)["findings"]}


def settle(model, file, kind, **params):
    """Upload with the fix for the file's one finding, which the fix must end."""
    found = findings(model, file, **params)
    assert list(found) == [kind]
    params |= found[kind]["fixes"][0]
    assert findings(model, file, **params) == {}
    return upload(model, file, **params)


def counts(answer):
    return tuple(answer[count] for count in COUNTS)


def test_a_preview_tells_the_roles_and_creates_nothing(model):
    preview = upload(model, csv(), preview=True, ignore="pressure")
    assert [(each["name"], each["role"]) for each in preview["columns"]] == [
        ("id", "id"),
        ("flow", "feature"),
        ("pressure", "ignored"),
        ("label", "label"),
    ]
    assert (preview["exists"], preview["rows"], preview["findings"]) == (False, 40, [])
    model("GET", status=404)
    upload(model, csv(), ignore="pressure")
    assert preview["sample"] == model("GET", "/observations?limit=5")["observations"]


def test_a_preview_counts_as_the_upload_then_does(model):
    model("PUT", body={"memory": 50}, status=201)
    upload(model, csv())
    model("PATCH", "/observations/3", {"label": "c"})
    before, file = model.snapshot(), csv(rows=70)
    preview = upload(model, file, preview=True)
    assert model.snapshot() == before
    assert counts(preview) == counts(upload(model, file)) == (30, 39, 1, 20, 0)


def test_a_preview_of_json_stores_nothing(trained):
    preview = trained("POST", "/observations?preview=true", observations(290, 320))
    assert counts(preview) == (20, 10, 0, 0, 0)
    assert trained("GET")["seen"] == 300


def test_ids_that_restart_can_keep_both_files(model):
    upload(model, csv(0))
    answer = settle(model, csv(1), "ids_restart", source="march.csv")
    assert (answer["new"], answer["ids"][0]) == (40, "march.csv/1")
    assert settle(model, csv(2), "ids_restart", source="march.csv")["new"] == 40
    assert model("GET")["stored"] == 120


def test_the_same_file_again_can_keep_corrected_labels(model):
    upload(model, csv())
    model("PATCH", "/observations/3", {"label": "c"})
    assert "1 would lose the label" in findings(model, csv())["already_stored"]["message"]
    assert counts(settle(model, csv(rows=45), "already_stored")) == (5, 0, 0, 0, 40)
    assert model("GET", "/observations/3")["label"] == "c"


def test_the_same_file_without_ids_need_not_double_the_rows(model):
    file = csv(header="date,flow,pressure,label")
    assert findings(model, file)["ambiguous_dates"]["fixes"][0] == {"dayfirst": True}
    first = upload(model, file)
    again = settle(model, file, "already_stored", dayfirst=True)
    assert (again["ids"], again["skipped"], model("GET")["stored"]) == (first["ids"], 40, 40)


def test_values_that_only_hash_alike_are_different_rows(model):
    upload(model, "x,label\n-1,a\n")
    assert upload(model, "x,label\n-2,a\n-1,a\n-1,a\n", skip_stored=True)["new"] == 2


def test_columns_that_do_not_match_are_found(model):
    upload(model, csv(header="flow,pressure,label"))
    other = upload(model, csv(1, "height,weight,label"), preview=True)
    assert [each["kind"] for each in other["findings"]] == ["no_common_column"]
    assert other["absent"] == ["flow", "pressure"]
    assert settle(model, csv(1, "Flow,PRESSURE,label"), "column_case")["warnings"] == []
    assert model("GET")["features"] == ["flow", "pressure"]


def test_one_name_in_common_does_not_make_the_same_table(model):
    upload(model, "age,loan,rate,label\n1,2,3,a\n")
    other = findings(model, "age,cement,water,label\n4,5,6,a\n")
    assert "only 1 of the model's 3" in other["no_common_column"]["message"]
    assert (
        findings(model, "age,label\n4,a\n") == findings(model, "age,loan,rate,new\n4,5,6,7\n") == {}
    )


def test_a_running_number_can_be_left_out(model):
    settle(model, csv(header="flow,sample,pressure,label"), "running_number")
    assert model("GET")["features"] == ["flow", "pressure"]


def test_a_file_sorted_by_label_can_be_shuffled(model):
    answer = settle(model, csv(label=lambda row: "ab"[row >= 20]), "sorted_by_label")
    assert answer["ids"] == [str(n) for n in range(1, 41)]
    stored = model("GET", "/observations")["observations"]
    assert {row["label"] for row in stored[:10]} == {"a", "b"}
    assert all(row["label"] == "ab"[int(row["id"]) > 20] for row in stored)


def test_rows_lead_back_to_their_lines(model):
    upload(model, "flow,line,label\n1.5,north,a\n\n2.5,south,b\n", source="x.csv", shuffle=True)
    [row] = model("GET", '/observations?where={"_line": 4}')["observations"]
    assert row["features"] == {"flow": 2.5}
    assert row["meta"] == {"line": "south", "_file": "x.csv", "_line": 4}
    assert model("POST", "/observations/delete", {"where": {"_file": "x.csv"}})["deleted"] == 2


def test_an_upload_is_undone_whole_even_after_a_restart(location):
    with in_process(location) as http:
        model = ModelClient(http, "m")
        model("PUT", body={"memory": 50}, status=201)
        upload(model, csv(0))
        before, state = model.snapshot(), model("GET")
        answer = upload(model, csv(1, rows=70), undoable=True, publish=True, source="b")
        token, version = answer["undo"], answer["version"] + 1
    with in_process(location) as http:
        model = ModelClient(http, "m")
        assert model("GET")["undo"] == {
            "token": token,
            "source": "b",
            "rows": 70,
            "added": 30,
            "replaced": 20,
            "pushed_out": 20,
            "created": False,
        }
        model("POST", "/undo", {"undo": "another"}, status=409)
        assert model("POST", "/undo", {"undo": token}) == state | {"version": version}
        model("POST", "/undo", {"undo": token}, status=409)
    with in_process(location) as http:
        header, arrays = unpack(ModelClient(http, "m").snapshot())
    assert header["metric"]["version"] == version
    header["metric"]["version"] = state["version"]
    assert pack(header, arrays) == before


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("PATCH", "/observations/1", {"meta": 1}),
        ("POST", "/observations", {"features": {"flow": 1}}),
        ("POST", "/observations/delete", {"ids": [1]}),
    ],
)
def test_undoing_never_loses_a_later_write(model, method, path, body):
    token = upload(model, csv(), undoable=True)["undo"]
    model("PATCH", "/observations/gone", {"label": "a"}, status=404)
    assert model("GET")["undo"]["token"] == token
    model(method, path, body)
    assert "changed since" in model("POST", "/undo", {"undo": token}, status=409)


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("POST", "/observations/delete", {"ids": ["1"]}, 200),
        ("POST", "/observations/delete", {"where": {"_file": "old"}}, 200),
        ("DELETE", "/observations/1", None, 404),
    ],
)
def test_undoing_brings_back_no_row_that_was_asked_to_go(model, method, path, body, status):
    model("PUT", body={"memory": 40}, status=201)
    upload(model, csv(0), source="old")
    token = upload(model, csv(1), undoable=True, id_prefix="new")["undo"]
    model("POST", "/observations/delete", {"ids": ["never stored"]})
    assert model("GET")["undo"]["pushed_out"] == 40
    model(method, path, body, status)
    model("POST", "/undo", {"undo": token}, status=409)
    assert model("GET")["stored"] == 40


def test_undoing_counts_only_the_rows_that_go(model):
    upload(model, csv(rows=100))
    upload(model, csv(rows=150), undoable=True)
    assert model("GET")["undo"]["added"] == 50


@pytest.mark.parametrize("put", [False, True])
def test_undoing_the_upload_that_made_a_model_frees_its_settings(model, put):
    token = upload(model, csv(label=lambda row: row / 7), undoable=True, target="number")["undo"]
    model = ModelClient(model.http, model("POST", "/rename", {"name": f"{model.name}-2"})["name"])
    assert model("GET")["undo"]["created"]
    assert model("POST", "/undo", {"undo": token})["config"]["target"] == "label"
    file = csv(header="flow,date,label")
    assert not upload(model, file, preview=True)["exists"]
    if put:
        model("PUT", body={"categorical": ["date"]}, status=201)
    upload(model, file, categorical="date")
    assert list(model("GET")["categories"]) == ["date"]
    upload(model, file, status=409, target="number")


def test_the_order_of_the_last_files_columns_is_kept_and_undone(model):
    upload(model, csv(header="pressure,id,flow,label"))
    token = upload(model, csv(1, "label,FLOW,pressure"), undoable=True, ignore_case=True)["undo"]
    assert model("GET")["columns"] == ["label", "flow", "pressure"]
    assert model("POST", "/undo", {"undo": token})["columns"] == ["pressure", "id", "flow", "label"]


def test_uploads_of_one_name_are_numbered_and_a_repeat_stays_one(model):
    for seed in range(3):
        upload(model, csv(seed), source="export.csv", id_prefix=f"{seed}/")
    assert upload(model, csv(1), source="export.csv", id_prefix="1/")["repeated"] == 40
    assert [model("GET", f"/observations/{seed}%2F1")["meta"] for seed in range(3)] == [
        {"_file": "export.csv", "_line": 2} | number
        for number in ({}, {"_upload": 2}, {"_upload": 3})
    ]
    first = {"where": {"_file": "export.csv", "_upload": None}}
    assert model("POST", "/observations/delete", first)["ids"] == [f"0/{n}" for n in range(1, 41)]


@pytest.mark.parametrize("option", ["source", "id_prefix"])
def test_text_that_every_row_would_repeat_is_as_short_as_a_name(model, option):
    assert f"`{option}`" in upload(model, csv(), status=422, **{option: "x" * 257})


def test_a_long_heading_is_not_copied_into_rows_past_what_a_body_holds(model):
    file = f"flow,label,{'n' * 15_000}\n" + "1,a,x\n2,b,y\n" * 2_500
    assert "in parts" in upload(model, file, status=413)
    model("GET", status=404)
