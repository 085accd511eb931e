import numpy as np
import pytest
from scipy.spatial.distance import pdist

from tests.service.rows import observations

PROBES = observations(1000, 1040)
POINT = PROBES[0]["features"]


def embed(metric, rows):
    """What a vector database would do with GET /metric."""
    values = np.array([[row[name] for name in metric["features"]] for row in rows])
    z = (values - metric["mean"]) * metric["gain"]
    if metric["basis"] is None:
        return z @ metric["projection"]
    return metric["identity"] * z + z @ metric["projection"] @ np.transpose(metric["basis"])


@pytest.mark.parametrize("settings", [{}, {"rank": 2}, {"rank": 2, "residual_weight": 0}])
def test_all_queries_agree_with_the_exported_metric(model, settings):
    rows = observations(0, 200)
    model("PUT", body=settings, status=201)
    model("POST", "/observations", rows)
    metric = model("GET", "/metric")
    [vector], stored = embed(metric, [POINT]), embed(metric, [row["features"] for row in rows])
    distances = np.linalg.norm(stored - vector, axis=1)

    assert model("POST", "/transform", {"point": POINT})["vector"] == pytest.approx(vector)
    found = model("POST", "/neighbors", {"point": POINT, "k": 4})
    assert [near["id"] for near in found["neighbors"]] == [f"r{i}" for i in distances.argsort()[:4]]
    assert [near["distance"] for near in found["neighbors"]] == pytest.approx(sorted(distances)[:4])
    assert model("POST", "/distance", {"a": POINT, "b": "r9"}) == {
        "distance": pytest.approx(distances[9]),
        "version": metric["version"],
    }


@pytest.mark.parametrize(
    ("route", "queries"),
    [
        ("/neighbors", [{"point": POINT}, {"point": "r1"}, {"point": {"signal": 1}}]),
        ("/neighbors", [{"point": POINT, "k": 2}, {"point": "r1", "labels": ["hot"]}]),
        ("/predict", [{"point": POINT}, {"point": "r1", "k": 9}]),
        ("/distance", [{"a": POINT, "b": "r1"}, {"a": "r2", "b": "r2", "explain": True}]),
        ("/neighbors", []),
        ("/transform", []),
    ],
)
def test_an_array_of_queries_is_answered_like_each_alone(trained, route, queries):
    assert trained("POST", route, queries) == [trained("POST", route, query) for query in queries]


def test_predictions_and_explanations_find_the_signal(trained):
    guesses = trained("POST", "/predict", [{"point": row["features"]} for row in PROBES])
    assert sum(g["label"] == row["label"] for g, row in zip(guesses, PROBES, strict=True)) >= 38
    assert sum(guesses[0]["probabilities"].values()) == pytest.approx(1)
    pair = {"a": POINT | {"signal": 0}, "b": POINT | {"signal": 1, "noise 1": 0}, "explain": True}
    assert next(iter(trained("POST", "/distance", pair)["shares"])) == "signal"
    assert next(iter(trained("GET", "/importance")["importance"])) == "signal"


def test_a_prediction_lists_only_the_labels_with_a_vote(model):
    rows = [{"features": [n], "label": label} for n, label in enumerate(["far", "near", "nearest"])]
    model("POST", "/observations", rows)
    answer = model("POST", "/predict", {"point": [1.75], "k": 2})
    assert answer["label"] == "nearest"
    assert answer["probabilities"] == pytest.approx({"nearest": 0.75, "near": 0.25}, rel=1e-4)


def test_neighbours_carry_meta_and_can_be_limited_to_labels(model):
    rows = [{"features": [n], "label": n % 2, "id": n, "meta": {"n": n}} for n in range(6)]
    model("POST", "/observations", rows)
    found = model("POST", "/neighbors", {"point": [2.2], "k": 50, "labels": [1]})["neighbors"]
    assert [(near["label"], near["meta"]["n"]) for near in found] == [("1", 3), ("1", 1), ("1", 5)]
    assert model("POST", "/neighbors", {"point": 4, "k": 1})["neighbors"][0]["distance"] == 0
    assert "'1'" in model("POST", "/neighbors", {"point": [1, 2]}, status=422)


@pytest.mark.parametrize(
    ("point", "status", "named"),
    [
        ({"sginal": 1}, 422, "'sginal'"),
        ([1, 2], 422, "array of 2"),
        ("gone", 404, "'gone'"),
        (None, 422, "or a stored id"),
    ],
)
def test_a_bad_point_is_refused_by_name(trained, point, status, named):
    for route in ("/neighbors", "/predict", "/transform"):
        assert named in trained("POST", route, {"point": point}, status=status)
    detail = trained("POST", "/distance", [{"a": POINT, "b": b} for b in ("r1", point)], status)
    assert detail.startswith("Row 1")
    assert named in detail


def test_an_empty_model_answers_and_a_missing_one_is_not_created(model):
    model("POST", "/neighbors", {"point": POINT}, status=404)
    model("PUT", status=201)
    assert model("POST", "/neighbors", [{"point": POINT}] * 2)[0]["neighbors"] == []
    assert "Send it rows first" in model("POST", "/transform", {"point": POINT}, status=422)
    assert model("POST", "/predict", {"point": POINT})["label"] is None
    assert model("GET", "/map")["learned"] == model("GET", "/hardest")["observations"] == []
    assert model("GET", "/importance")["importance"] == {}
    assert model("GET", "/accuracy")["history"] == model("GET", "/metric")["features"] == []


def test_the_hardest_rows_include_the_mislabelled(model):
    rows = observations(0, 600)
    for row in rows[50:100:10]:
        row["label"] = "hot" if row["label"] == "cold" else "cold"
    model("POST", "/observations", rows)
    hardest = model("GET", "/hardest?limit=15")["observations"]
    assert len({row["id"] for row in hardest} & {row["id"] for row in rows[50:100:10]}) >= 4
    assert hardest[0]["weight"] > 1


def test_the_learned_map_parts_the_labels_even_beside_a_wild_row(trained):
    wild = {"id": "wild", "features": {"noise 2": 1e29}}
    trained("POST", "/observations", wild)
    flat = trained("GET", "/map")
    labels = np.array(flat["labels"][:-1])

    def separation(points):
        points = np.array(points[:-1])
        gap = points[labels == "hot"].mean(0) - points[labels == "cold"].mean(0)
        return np.linalg.norm(gap) / pdist(points).mean()

    assert flat["ids"][-1] == "wild"
    assert separation(flat["learned"]) > max(1, separation(flat["euclidean"]))
    assert len(trained("GET", "/map?limit=1")["learned"]) == 1


def test_accuracy_has_a_history(trained):
    seen = [point["seen"] for point in trained("GET", "/accuracy")["history"]]
    assert len(seen) > 3
    assert seen == sorted(set(seen))


def test_neighbours_can_be_filtered_bounded_and_left_out(model):
    rows = [{"features": [n], "id": n, "meta": {"site": n % 4, "new": n == 9}} for n in range(20)]
    model("POST", "/observations?publish=true", rows)
    radius = model("POST", "/distance", {"a": [0], "b": [2.5]})["distance"]
    asked = [
        {"point": [6], "k": 3, "where": {"site": 1}, "exclude": [5]},
        {"point": 0, "k": 9, "radius": radius, "exclude": [0, "gone"]},
    ]
    flags = [{"point": 0, "where": {"new": value}} for value in (True, 1)]
    found = model("POST", "/neighbors", asked) + model("POST", "/neighbors", flags)
    ids = [[near["id"] for near in answer["neighbors"]] for answer in found]
    assert ids == [["9", "1", "13"], ["1", "2"], ["9"], []]
    asked[1]["where"] = {"site": {"under": 3}}
    detail = model("POST", "/neighbors", asked, status=422)
    assert detail.startswith("Row 1")
    assert "under" in detail


def test_a_filter_that_looks_mistaken_is_warned_of_and_deletes_nothing(model):
    rows = [{"features": [i], "label": "a", "id": i, "meta": {"site": str(i)}} for i in range(4)]
    model("POST", "/observations", rows)
    filters = {"site": {"in": [2, "2"]}}, {"stie": "2"}, {"site": {"lt": 2}}
    for path in ("/neighbors", "/predict"):
        sound, misspelt, kind = model("POST", path, [{"point": 0, "where": w} for w in filters])
        assert "warnings" not in sound
        assert "No stored row has 'stie'" in misspelt["warnings"][0]
        assert "with numbers, but the stored rows have text" in kind["warnings"][0]
    assert model("GET", '/observations?where={"site": 2}')["warnings"] == kind["warnings"]
    assert model("POST", "/observations/delete", {"where": filters[1]})["warnings"]
    for where in ({"stie": {"not": "2"}}, {"site": {"not": 2}}):
        assert "4 rows" in model("POST", "/observations/delete", {"where": where}, status=422)
    assert model("POST", "/observations/delete", {"where": {"site": {"not": "2"}}})["deleted"] == 3
