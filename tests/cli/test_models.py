"""The commands that query, export and import a model."""

import csv
from pathlib import Path

import pytest

import nearwise
from tests.cli.tables import labelled, saved

RISKY = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "007", "1E5", "3/4", "1-Mar", "TRUE", "'=A1"]


@pytest.fixture
def model(run, name):
    frame = labelled(60, noise=1).assign(id=[f"r{row}" for row in range(60)], site="north")
    assert run("send", saved(frame), "--model", name).status == 0
    return name


def stored(server, name):
    return server.call("GET", f"models/{name}/observations?limit=10000")["observations"]


@pytest.mark.parametrize(
    ("words", "query"),
    [
        (["r7"], {"point": "r7"}),
        (["signal=-0.5", "noise0=1", "-k", 2], {"point": {"signal": -0.5, "noise0": 1}, "k": 2}),
        (['{"signal": 2}', "--label", "ok"], {"point": {"signal": 2}, "labels": ["ok"]}),
    ],
)
def test_neighbors_are_the_services(run, server, model, words, query):
    expected = server.call("POST", f"models/{model}/neighbors", {"k": 5} | query)
    assert run("neighbors", model, *words, "--json").json == expected
    lines = run("neighbors", model, *words).out.strip().splitlines()[2:]
    for row, line in zip(expected["neighbors"], lines, strict=False):
        assert line.split()[:3] == [row["id"], row["label"], f"{row['distance']:.4f}"]


def test_a_label_cannot_steer_the_terminal(run, server, name):
    row = {"features": {"x": 1}, "label": "[red]a\x1b[2J"}
    server.call("POST", f"models/{name}/observations", row)
    assert "[red]a [2J" in run("neighbors", name, "x=1").out


def test_a_snapshot_moves_a_model(run, model):
    before = run("neighbors", model, "signal=1", "--json").json["neighbors"]
    assert run("export", model, "saved.nearwise").status == 0
    nearest = nearwise.load("saved.nearwise").neighbors({"signal": 1})
    assert [row.id for row in nearest] == [row["id"] for row in before]
    assert run("import", f"{model}-2", "saved.nearwise", "--json").json["stored"] == 60
    assert run("neighbors", f"{model}-2", "signal=1", "--json").json["neighbors"] == before


def test_nothing_is_replaced_without_force(run, model):
    Path("saved").write_text("mine")
    assert "--force" in run("export", model, "saved").err
    assert run("export", "absent", "saved", "--force").status == 1
    assert Path("saved").read_text() == "mine"
    assert run("export", model, "saved", "--force").status == 0
    assert "--force" in run("import", model, "saved").err
    assert run("import", model, "saved", "--force").status == 0


@pytest.mark.parametrize("file", ["rows.csv", "rows.jsonl"])
def test_exported_rows_read_back_as_they_were(run, server, name, file, monkeypatch):
    monkeypatch.setattr("nearwise_service.client.models.PAGE_ROWS", 4)
    rows = [
        {"id": text, "label": text, "features": {"=x": -0.1 * n, "é": 1e-9}, "meta": {"a": text}}
        for n, text in enumerate([*RISKY, 'a "b", c', "two\nlines", "冷"])
    ]
    rows.append({"id": "bare", "features": {"é": 2}})
    server.call("POST", f"models/{name}/observations", rows)
    assert run("export", name, file, "--json").json["rows"] == len(rows)
    assert run("send", file, "--model", f"{name}-2").status == 0
    assert stored(server, f"{name}-2") == stored(server, name)


def test_exported_text_stays_text_in_a_spreadsheet(run, server, name):
    rows = [{"id": text, "label": text, "features": {"=x": -1.5}} for text in RISKY]
    server.call("POST", f"models/{name}/observations", rows)
    run("export", name, "rows.csv")
    header, *lines = csv.reader(Path("rows.csv").read_text(encoding="utf-8").splitlines())
    assert header == ["\ufeffid", "label", "'=x", "meta"]
    assert lines == [[f"'{text}", f"'{text}", "-1.5", ""] for text in RISKY]


@pytest.mark.parametrize("file", ["rows.csv", "rows.jsonl"])
def test_an_export_is_not_read_by_its_names(run, server, name, file):
    features = {"time": 1.7e9, "id": 1.5, "label": 3.0, "index": 1.0}
    rows = [
        {"id": "Total", "label": "2.0", "features": features, "meta": 7},
        {"id": " #1", "label": "#N/A", "features": features | {"index": 2.0}, "meta": ["a"]},
    ]
    server.call("POST", f"models/{name}/observations", rows)
    run("export", name, file)
    assert run("send", file, "--model", f"{name}-2").status == 0
    assert stored(server, f"{name}-2") == rows


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--where site=b", "r1 r3"),
        ("--where site!=b --where price>=4", "r2 r4"),
        ("--where price<10 --where price>0 --exclude r2", "r1 r3 r4"),
        ("--where price=2 --where price=4", "r1 r2"),
        ('--where {"site":"a"} --radius 0.01', "r0"),
    ],
)
def test_neighbors_under_a_filter(run, name, flags, expected):
    lines = (f"r{n},{n},{'ab'[n % 2]},{2 * n},ok\n" for n in range(5))
    Path("rows.csv").write_text("id,x,site,price,label\n" + "".join(lines))
    run("send", "rows.csv", "--model", name, "--meta", "price")
    found = run("neighbors", name, "x=0", *flags.split(), "--json").json["neighbors"]
    assert [row["id"] for row in found] == expected.split()


@pytest.mark.parametrize("conditions", [('{"a": 1}', "a<3"), ("a<3", '{"a": 1}')])
def test_a_filter_in_json_replaces_no_other_condition(run, name, conditions):
    outcome = run("neighbors", name, "r0", *(f"--where={text}" for text in conditions))
    assert outcome.status == 2
    assert "one JSON filter" in outcome.err


def test_a_file_comes_back_with_predictions(run, server, model):
    Path("new.csv").write_text("Note;signal;noise0\n=1+1;0,02;0\n\nb;2,01;0\n")
    header, *rows = csv.reader(run("predict", model, "new.csv").out.splitlines())
    found = [dict(zip(header, row, strict=True)) for row in rows]
    assert [(row["line"], row["Note"], row["prediction"]) for row in found] == [
        ("2", "'=1+1", "ok"),
        ("4", "b", "cassé"),
    ]
    assert "2 rows" in run("predict", model, "new.csv", "--out", "out.csv").out
    assert list(csv.reader(Path("out.csv").read_text("utf-8-sig").splitlines())) == [header, *rows]
    assert "--force" in run("predict", model, "new.csv", "--out", "out.csv").err
    assert len(stored(server, model)) == 60


@pytest.mark.parametrize("file", ["rows.csv", "rows.jsonl"])
def test_categories_and_a_number_target_go_with_the_rows(run, server, name, file):
    lines = (f"r{n};{n % 7};{n % 2 + 1};{n % 7 + 10 * (n % 2)},5\n" for n in range(40))
    Path("lab.csv").write_text("id;x;line;label\n" + "".join(lines))
    run("send", "lab.csv", "--model", name, "--categorical", "line", "--target", "number")
    Path("more.csv").write_text("id;x;line;label\nlast;1;3;2,5\n")
    assert run("send", "more.csv", "--model", name).status == 0
    last = stored(server, name)[-1]
    assert (last["features"], last["label"]) == ({"x": 1, "line": "3"}, 2.5)
    out = run("neighbors", name, "x=3", "line=2", "-k", 1).out
    assert "13.5" in out
    run("export", name, file)
    assert run("send", file, "--model", f"{name}-2").status == 0
    assert stored(server, f"{name}-2") == stored(server, name)
