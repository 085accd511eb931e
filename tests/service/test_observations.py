import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from tests.service.conftest import ModelClient
from tests.service.rows import NAMES, observations

JSON = {"Content-Type": "application/json"}


def stored(model):
    return model("GET", "/observations?limit=10000")["observations"]


def test_every_form_of_body_gives_the_same_model(http):
    rows = observations(0, 40)
    table = {
        "columns": NAMES,
        "rows": [list(row["features"].values()) for row in rows],
        "labels": [row["label"] for row in rows],
        "ids": [row["id"] for row in rows],
    }
    lines = [
        [*NAMES, "label", "id"],
        *([*r["features"].values(), r["label"], r["id"]] for r in rows),
    ]
    csv = "\n".join(",".join(map(str, line)) for line in lines)
    single, *others = (ModelClient(http) for _ in range(6))
    for row in rows:
        assert single("POST", "/observations", row)["ids"] == [row["id"]]
    bodies = [
        {"body": rows},
        {"body": table},
        {
            "content": json.dumps(rows),
            "headers": {"Content-Type": "application/x-www-form-urlencoded"},
        },
        {
            "content": gzip.compress(json.dumps(table).encode()),
            "headers": {"Content-Encoding": "gzip"},
        },
        {"content": csv, "headers": {"Content-Type": "text/csv"}},
    ]
    for model, body in zip(others, bodies, strict=True):
        answer = model("POST", "/observations", **body)
        assert (answer["accepted"], answer["ids"]) == (40, table["ids"])
        assert model.snapshot() == single.snapshot()


def test_concurrent_rows_each_get_their_own_answer(model):
    def send(n):
        features = {"x": n, "y": -n} if n % 2 else {"y": -n, f"z{n % 6}": 1.0, "x": n}
        row = {"features": features, "label": n % 3, "meta": n}
        if n % 10 == 9:
            return model("POST", "/observations", row | {"features": {"x": "bad"}}, status=422)
        return model("POST", "/observations", row)

    model("POST", "/observations", {"features": {"x": 0, "y": 0}, "id": "first"})
    with ThreadPoolExecutor(12) as pool:
        answers = {n: a for n, a in enumerate(pool.map(send, range(100))) if n % 10 != 9}
    rows = {
        row["id"]: (row["meta"], row["features"]["x"], row["label"]) for row in stored(model)[1:]
    }
    assert rows == {answer["ids"][0]: (n, n, str(n % 3)) for n, answer in answers.items()}
    assert sum(len(answer["warnings"]) for answer in answers.values()) == 3


def test_rows_come_back_as_sent_in_pages(model):
    rows = [
        {"id": 1, "features": {"a": 1, "b": None}, "label": 2.0, "meta": {"site": ["é", None]}},
        {"id": "a/b c?", "features": {"b": 1e-300}},
        {"id": "3", "features": {"a": -1e150, "b": 0.1}, "label": "<script>"},
    ]
    model("POST", "/observations", rows)
    first = model("GET", "/observations?limit=2")
    last = model("GET", f"/observations?limit=2&after={first['next']}")
    assert last["next"] is None
    listed = first["observations"] + last["observations"]
    assert list(listed[0]) == ["id", "features", "label", "meta"]
    assert [tuple(row.values()) for row in listed] == [
        ("1", {"a": 1}, "2", {"site": ["é", None]}),
        ("a/b c?", {"b": 1e-300}, None, None),
        ("3", {"a": -1e150, "b": 0.1}, "<script>", None),
    ]
    assert model("GET", "/observations/a%2Fb%20c%3F") == listed[1]


def test_a_stored_id_is_kept_or_replaced(trained):
    before = trained.snapshot()
    trained("POST", "/observations", observations(100, 200))
    assert trained.snapshot() == before
    trained("POST", "/observations", {"id": "r5", "features": {"signal": 9}})
    assert trained("GET", "/observations/r5")["features"] == {"signal": 9}
    assert trained("GET")["stored"] == 300


@pytest.mark.parametrize("id", ["a/b", "a\n", "a\nb", "50% ü?#"])
def test_any_id_can_be_named_in_a_path(model, id):
    model("POST", "/observations", [{"features": [1], "id": name} for name in ("a", id)])
    model("DELETE", f"/observations/{quote(id, safe='')}", status=204)
    assert [row["id"] for row in model("GET", "/observations")["observations"]] == ["a"]


def test_a_number_that_json_would_round_is_no_id(model):
    assert "as text" in model("POST", "/observations", {"features": [1], "id": 10**22 + 1}, 422)
    assert model("POST", "/observations", {"features": [1], "id": 2**63})["ids"] == [str(2**63)]


def test_a_file_is_learned_like_its_rows(model):
    file = gzip.compress(b"Tag,flow,Kind\np1,4.5,leak\np2,0.5,normal\n")
    headers = {"Content-Type": "text/csv", "Content-Encoding": "gzip"}
    model("POST", "/observations?id=Tag&label=Kind", content=file, headers=headers)
    row = model("GET", "/observations/p2")
    assert (row["features"], row["label"]) == ({"flow": 0.5}, "normal")


def test_a_new_feature_is_announced(trained):
    row = {"features": {"signal": 1, "sginal": 2, "never": None}}
    [warning] = trained("POST", "/observations", row)["warnings"]
    assert "'sginal'" in warning
    assert "never" not in warning
    assert trained("POST", "/observations", row)["warnings"] == []


def test_an_idempotency_key_makes_a_retry_harmless(model):
    key, rows = {"Idempotency-Key": "batch 1"}, [{"features": [1, 2]}, {"features": [3, 4]}]
    first = model("POST", "/observations", rows, headers=key)
    assert model("POST", "/observations", rows, headers=key) == first
    assert "Idempotency-Key" in model("POST", "/observations", rows[:1], headers=key, status=409)
    model("POST", "/observations?publish=true", rows, headers=key, status=409)
    assert model("GET")["seen"] == 2


def test_late_labels_and_removal(trained):
    trained("POST", "/observations", {"id": "late", "features": {"signal": 1}})
    version = trained("GET")["version"]
    assert trained("PATCH", "/observations/late", {"label": "hot"})["version"] > version
    assert trained("GET", "/observations/late")["label"] == "hot"
    trained("DELETE", "/observations/late", status=204)
    for method, body in [("GET", None), ("DELETE", None), ("PATCH", {"label": "x"})]:
        assert "raise `memory`" in trained(method, "/observations/late", body, status=404)


@pytest.mark.parametrize(
    ("kind", "points", "closer"),
    [
        ("similar", "af", True),
        ("dissimilar", "an", False),
        ("triplet", "afn", True),
        ("quadruplet", "afan", True),
    ],
)
def test_a_constraint_moves_the_metric_at_once(trained, kind, points, closer):
    anchor = observations(0, 1)[0]["features"]
    named = {
        "a": "r0",
        "n": anchor | {"noise 1": anchor["noise 1"] + 0.1},
        "f": anchor | {"signal": anchor["signal"] + 3},
    }
    pair = {"a": "r0", "b": named[points[1]]}
    before = trained("POST", "/distance", pair)
    answer = trained("POST", "/constraints", {"kind": kind, "points": [named[p] for p in points]})
    after = trained("POST", "/distance", pair)
    assert after["version"] == answer["version"] > before["version"]
    assert (after["distance"] < before["distance"]) == closer


def test_a_bad_constraint_changes_nothing(trained):
    before = trained.snapshot()
    pair = {"kind": "triplet", "points": ["r0", "r1"]}
    assert "takes 3 points" in trained("POST", "/constraints", pair, status=422)
    pair = {"kind": "similar", "points": [{"new": 1}, "gone"]}
    assert "'gone'" in trained("POST", "/constraints", pair, status=404)
    assert trained.snapshot() == before


BAD_BODIES = [
    *(
        (template % value, "Row 1", "'heat'")
        for value in ("NaN", "-Infinity", "1e999", "1e200", "9" * 400, "true", '"7"', "[1]", "{}")
        for template in (
            '[{"features": {"heat": 1}}, {"features": {"a": 1, "heat": %s}}]',
            '{"columns": ["a", "heat"], "rows": [[1, 1], [1, %s]]}',
        )
    ),
    ('[{"features": [1]}, {"features": [1, "x"]}]', "Row 1", "feature '1'"),
    ('[{"features": [1]}, 5]', "Row 1", "object"),
    ('{"features": {"a": 1}, "lable": "x"}', "'lable'", "no such field"),
    ('{"features": {"a": 1}, "label": []}', "'label'", "text or a number"),
    ('{"features": {"a": 1}, "label": NaN}', "'label'", "text or a number"),
    ('{"features": {"a": 1}, "id": ""}', "'id'", "at least 1"),
    ('{"features": {"a": 1}, "meta": NaN}', "not valid JSON", "column 32"),
    ('{"features": {"\\ud800": 1}}', "", ""),
    ('{"features": {}}', "'features'", "at least 1"),
    ('{"features": 5}', "'features'", "names and numbers"),
    ('{"heat": 5}', "'features'", "required"),
    ('{"columns": ["a", "b"], "rows": [[1, 2], [1]]}', "row 1", "2 columns"),
    ('{"columns": ["a"], "rows": [[1, true]]}', "Row 0", "not a number"),
    ('{"columns": ["a", "a"], "rows": []}', "'a'", "twice"),
    ('{"columns": ["a"], "rows": [[1]], "labels": []}', "1 rows", "0 labels"),
    ('{"columns": ["a"], "rows": [[1], [2]], "labels": ["a", {}]}', "Row 1", "labels"),
    ('{"rows": [["x"]]}', "'columns'", "required"),
    ("a,b\n1,2", "not valid JSON", "Content-Type"),
    ("[" * 100_000, "not valid JSON", ""),
    ("", "not valid JSON", ""),
    ("null", "The body", "object"),
]


def test_bad_input_is_named_and_changes_nothing(trained):
    before = trained.snapshot()
    for body, *named in BAD_BODIES:
        detail = trained("POST", "/observations", content=body, headers=JSON, status=422)
        assert all(part in detail for part in named), (body[:80], detail)
    assert "publish" in trained("POST", "/observations?publish=maybe", [], status=422)
    assert "Parameter 'limit'" in trained("GET", "/observations?limit=0", status=422)
    assert "gzip" in trained("POST", "/observations", [], 422, headers={"Content-Encoding": "gzip"})
    assert trained.snapshot() == before


def counts(answer):
    return tuple(answer[count] for count in ("new", "repeated", "replaced", "pushed_out"))


def test_a_write_says_what_became_of_its_rows(model):
    model("PUT", body={"memory": 100}, status=201)
    assert counts(model("POST", "/observations", observations(0, 80))) == (80, 0, 0, 0)
    rows = observations(70, 110)
    rows[0]["meta"] = "changed"
    assert counts(model("POST", "/observations", rows)) == (30, 9, 1, 10)
    assert counts(model("POST", "/observations", rows[-1])) == (0, 1, 0, 0)


def test_concurrent_writes_each_get_their_own_counts(model):
    model("PUT", body={"memory": 51}, status=201)
    batches = [observations(2 * n, 2 * n + 2) for n in range(60)]
    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(lambda rows: model("POST", "/observations", rows), batches))
    assert sorted(map(counts, answers)) == [(2, 0, 0, n) for n in [0] * 25 + [1] + [2] * 34]


@pytest.fixture
def shop(model):
    rows = [
        {"features": [n], "id": n, "label": ["a", "b", None][n % 3], "meta": {"price": n}}
        for n in range(12)
    ]
    model("POST", "/observations", rows)
    return model


@pytest.mark.parametrize(
    ("query", "body", "wanted"),
    [
        ("label=b", {"labels": ["b"]}, [1, 4, 7, 10]),
        ("label=a&unlabelled=true", {"labels": ["a", None]}, [0, 2, 3, 5, 6, 8, 9, 11]),
        ("id=7&id=2&id=gone&id=5&id=9", {"ids": [7, 2, "gone", 5, 9]}, [2, 5, 7, 9]),
        (
            'label=a&where={"price": {"gt": 3}}',
            {"labels": ["a"], "where": {"price": {"gt": 3}}},
            [6, 9],
        ),
        ("label=none", {"labels": []}, []),
    ],
)
def test_rows_are_listed_and_deleted_by_a_filter(shop, query, body, wanted):
    wanted = list(map(str, wanted))
    pages = [shop("GET", f"/observations?limit=3&{query}")]
    while pages[-1]["next"] is not None:
        pages.append(shop("GET", f"/observations?limit=3&{query}&after={pages[-1]['next']}"))
    assert [row["id"] for page in pages for row in page["observations"]] == wanted
    assert {page["total"] for page in pages} == {len(wanted)}
    assert shop("POST", "/observations/delete?preview=true", body)["ids"] == wanted
    assert shop("POST", "/observations/delete", body)["deleted"] == len(wanted)
    assert {row["id"] for row in stored(shop)} == set(map(str, range(12))) - set(wanted)


@pytest.mark.parametrize("body", [{}, {"where": {}}, {"ids": None}, {"where": {"price": {"l": 1}}}])
def test_a_filter_that_says_nothing_deletes_nothing(shop, body):
    shop("POST", "/observations/delete", body, status=422)
    assert "JSON" in shop("GET", "/observations?where=price", status=422)
    assert shop("GET")["stored"] == 12


def test_meta_changes_in_place_and_teaches_nothing(shop):
    before, state = stored(shop), shop("GET")
    assert shop("PATCH", "/observations/4", {"meta": {"sold": True}})["changed"] == 1
    assert shop("PATCH", "/observations/4", {"meta": {"sold": True}})["changed"] == 0
    before[4]["meta"] = {"sold": True}
    assert (stored(shop), shop("GET")) == (before, state)
    assert "`label`, `meta`" in shop("PATCH", "/observations/4", {}, status=422)
    assert "META_BYTES" in shop("PATCH", "/observations/4", {"meta": "x" * 20_000}, status=422)


@pytest.mark.parametrize(
    ("method", "path", "item"),
    [
        ("PATCH", "/observations", lambda id: {"id": id, "label": "warm", "meta": 1}),
        ("POST", "/constraints", lambda id: {"kind": "triplet", "points": ["r0", id, "r1"]}),
    ],
)
def test_an_array_of_changes_is_all_or_nothing_and_publishes_once(trained, method, path, item):
    items, before = [item(f"r{n}") for n in range(2, 200)], trained.snapshot()
    version = trained("GET")["version"]
    bad, status = (
        (item("r1") | {"label": "x" * 300}, 422) if method == "PATCH" else (item("x"), 404)
    )
    assert "'x" in trained(method, path, [*items, bad], status=status)
    assert trained(method, path, [])["version"] == version
    assert trained.snapshot() == before
    assert trained(method, path, items)["version"] == version + 1
    assert trained("GET")["labels"].get("warm", 0) == (198 if method == "PATCH" else 0)
