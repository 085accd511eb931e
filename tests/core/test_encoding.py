"""Categories, and features that a query or a pipeline names differently."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import anomaly, linear_model, preprocessing

from nearwise import KNNClassifier, OnlineLDML
from nearwise.errors import InputError
from tests.core.streams import buried, fitted, reloaded, row, saved

X, y = buried(300, 3)
GRADES = np.array(["a", "b", "c"])[y]
TABLE = pd.DataFrame({"grade": GRADES, "noise": X[:, 2], "site": np.where(X[:, 2] > 0, "n", "s")})


def test_categories_are_the_same_in_dicts_and_frames():
    by_row = OnlineLDML(categorical="auto")
    for x, label in zip(TABLE.to_dict("records"), y, strict=True):
        by_row.learn_one(x, label)
    by_row.publish()
    for table in (TABLE, TABLE.astype({"grade": "category"}), pl.DataFrame(TABLE.to_dict("list"))):
        learner = fitted(OnlineLDML(categorical="auto"), table, y)
        assert saved(learner) == saved(by_row)
        assert list(KNNClassifier(learner).predict_many(table)) == y.tolist()
    learner = reloaded(by_row)
    assert learner.features == ("noise", "grade", "site")
    assert sorted(learner.categories["grade"]) == ["a", "b", "c"]
    assert [stored.features for stored in learner.rows()] == TABLE.to_dict("records")
    assert next(iter(learner.metric.importance())) == "grade"
    assert learner.metric.explain({"grade": "a"}, {"grade": "b"})["grade"] == pytest.approx(1)


def test_indicators_are_not_scaled_and_a_missing_level_is_their_mean():
    learner = fitted(OnlineLDML(categorical=["code"]), pd.DataFrame({"code": [1, 1, None, 1, 2]}))
    queries = pd.DataFrame({"code": ["1", 2.0, "new", None]})
    expected = [[0.25, -0.25], [-0.75, 0.75], [-0.75, -0.25], [0, 0]]
    np.testing.assert_allclose(learner.metric.standardize(queries), expected)


def test_many_levels_are_told_apart_in_a_bounded_number_of_columns():
    shops = np.random.default_rng(0).integers(300, size=2500)
    table = pd.DataFrame({"shop": shops.astype(str), "noise": np.sin(np.arange(2500))})
    learner = fitted(OnlineLDML(categorical="auto"), table[:2000], shops[:2000] % 2)
    assert len(learner.metric.features) == 1 + 64
    assert sorted(learner.categories["shop"]) == sorted(set(table.shop[:2000]))
    assert [stored.features for stored in reloaded(learner).rows()] == table[:2000].to_dict(
        "records"
    )
    assert np.mean(KNNClassifier(learner).predict_many(table[2000:]) == shops[2000:] % 2) > 0.97


def test_a_late_level_goes_with_its_last_row_however_the_rows_were_cut():
    rows = [{0: f"level {i}"} for i in range(100)]
    whole, single = (OnlineLDML(categorical="auto", memory=30) for _ in range(2))
    whole.learn_many([[x[0]] for x in rows])
    for x in rows:
        single.learn_one(x)
    assert saved(whole) == saved(single)
    whole.remove(80)
    assert whole.categories == {0: [f"level {i}" for i in range(70, 100) if i != 80]}
    assert whole.neighbors(rows[99], k=1) == [(99, None, 0)]
    assert not any(b"level %d" % i in saved(whole) for i in (10, 69, 80))


def test_text_outside_the_categories_is_refused():
    for categorical in (None, ["grade"]):
        with pytest.raises(InputError, match="`categorical`"):
            OnlineLDML(categorical=categorical).learn_many(TABLE, y)
    learner = fitted(OnlineLDML(categorical="auto"), TABLE, y)
    with pytest.raises(InputError, match="'noise' is 'loud'"):
        learner.learn_one({"noise": "loud", "grade": "new"})
    assert "new" not in learner.categories["grade"]


def test_a_constraint_may_hold_categories():
    learner = fitted(OnlineLDML(categorical="auto"), TABLE, y)
    before = learner.distance({"site": "n"}, {"site": "s"})
    learner.learn_constraints([("similar", {"grade": "a"}, {"grade": "b"})] * 50)
    assert learner.distance({"site": "n"}, {"site": "s"}) != before


@pytest.mark.parametrize(
    "ask",
    [
        lambda learner: learner.neighbors(row(X[0])),
        lambda learner: learner.neighbors_many(X),
        lambda learner: learner.transform_many(TABLE),
        lambda learner: learner.distance({"A": 2.0}, {"a": 1.0}),
        lambda learner: KNNClassifier(learner).predict_many(X),
    ],
)
def test_a_query_with_no_known_feature_is_refused(ask):
    with pytest.raises(InputError, match="None of the features"):
        ask(fitted(OnlineLDML(), pd.DataFrame(X, columns=list("abc")), y))


def test_column_numbers_as_text_are_the_same_features():
    numbered = fitted(OnlineLDML(), X, y)
    texts = numbered.renamed(str)
    assert (texts.features, texts.row("0").label) == (("0", "1", "2"), str(y[0]))
    np.testing.assert_array_equal(texts.transform_many(X), numbered.transform_many(X))
    assert numbered.neighbors({str(i): v for i, v in enumerate(X[5])})[0] == (5, y[5], 0)
    texts.learn_many(X, y)
    assert texts.features == ("0", "1", "2")
    with pytest.raises(InputError, match="labels would be the same"):
        fitted(OnlineLDML(), X[:2], [1, "1"]).renamed(str)


def test_one_hot_rows_without_their_zeros():
    model, right = preprocessing.OneHotEncoder(drop_zeros=True) | KNNClassifier(), 0
    for grade, label in zip(GRADES.tolist(), y.tolist(), strict=True):
        right += model.predict_one({"grade": grade}) == label
        model.learn_one({"grade": grade}, label)
    assert right > 290


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("scaled", [False, True])
def test_a_pipeline_learns_from_its_first_batch(library, scaled):
    frame = library.DataFrame(dict(zip("abc", 1000 * X.T, strict=True)))
    steps = OnlineLDML() | preprocessing.StandardScaler() if scaled else OnlineLDML()
    model = steps | linear_model.LogisticRegression()
    model.learn_many(frame, library.Series(y == 1))
    guesses = [model.predict_one(dict(zip("abc", 1000 * values, strict=True))) for values in X]
    assert np.mean(guesses == (y == 1)) > 0.75


def test_a_detector_can_follow_a_learner():
    model = OnlineLDML() | anomaly.HalfSpaceTrees(n_trees=2, height=3, window_size=10, seed=0)
    for values in X[:40]:
        model.learn_one(row(values), None)
    assert 0 < model.score_one(row(X[50])) <= 1


def test_a_clone_with_its_attributes_uses_its_new_parameters():
    model = KNNClassifier(fitted(OnlineLDML(), X, y))
    twin = model.learner.clone({"memory": 30}, include_attributes=True)
    assert (twin.parameters["memory"], twin.stored, model.learner.stored) == (30, 30, 300)
    voter = model.clone({"n_neighbors": 1}, include_attributes=True)
    assert voter.predict_many(X).tolist() == y.tolist()
    assert model.clone().learner.seen == 0
    with pytest.raises(InputError, match="`rank` cannot change"):
        model.learner.clone({"rank": 2}, include_attributes=True)


@pytest.mark.parametrize("query", [{"Noise": 1}, {"a_b": 1.0, "c": True}])
def test_a_misspelt_query_of_ones_is_not_taken_for_one_hot(query):
    with pytest.raises(InputError, match="None of the features"):
        fitted(OnlineLDML(), TABLE[["noise"]], y).predict(query)


def test_a_boolean_category_is_the_same_in_a_frame_and_in_a_row():
    table = pd.DataFrame({"open": y == 0, "noise": X[:, 2]})
    learner = fitted(OnlineLDML(categorical=["open"]), table, y)
    assert learner.neighbors(table.to_dict("records")[7], k=1) == [(7, y[7], 0)]


@pytest.mark.parametrize("rank", ["auto", 3])
def test_a_level_goes_with_its_last_row_and_leaves_its_column_to_the_next(rank):
    learner = fitted(OnlineLDML(rank, categorical="auto"), TABLE, y)
    width = len(learner.metric.features)
    for name in ("Ada Byron", "Mary Shelley"):
        learner.learn_one({"grade": name, "noise": 0.0, "site": "n"}, 0, id=name)
        assert learner.row(name).features["grade"] == name
        assert name in json.dumps(learner.to_state()[0])
        learner.remove(name)
        assert name not in json.dumps(learner.to_state()[0])
        assert len(learner.metric.features) == width + 1
    assert list(KNNClassifier(reloaded(learner)).predict_many(TABLE)) == y.tolist()
    assert learner.learn_many(TABLE, y, ids=range(300)).repeated == 300

    learner.remove_many(learner.ids())
    assert learner.categories == {"grade": [], "site": []}
    twin = reloaded(learner)
    learner.learn_many(TABLE, y)
    for x, label in zip(TABLE.to_dict("records"), y, strict=True):
        twin.learn_one(x, label)
    assert saved(twin) == saved(learner)
    assert [stored.features for stored in learner.rows()] == TABLE.to_dict("records")
    assert list(KNNClassifier(learner).predict_many(TABLE)) == y.tolist()
