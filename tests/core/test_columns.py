"""Columns that are misnamed, missing, empty or no longer wanted."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river.feature_extraction import TFIDF, BagOfWords

from nearwise import KNNClassifier, OnlineLDML
from nearwise.errors import InputError
from tests.core.streams import accuracy, buried, fitted, reloaded, row, state

X, y = buried(200, 3)
TABLE = pd.DataFrame(X, columns=["amount", "age", "hour"])
CALLS = [
    lambda learner, rows: learner.learn_many(rows, y),
    lambda learner, rows: learner.neighbors_many(rows),
    lambda learner, rows: learner.transform_many(rows),
    lambda learner, rows: KNNClassifier(learner).predict_many(rows),
]


@pytest.mark.parametrize("call", CALLS)
def test_a_renamed_column_is_refused_but_a_missing_or_an_extra_one_is_not(call):
    learner = fitted(OnlineLDML(), TABLE, y)
    before = state(learner)
    renamed = TABLE.rename(columns={"amount": "Amount"})
    for frame in (renamed, pl.DataFrame(renamed.to_dict("list"))):
        with pytest.raises(InputError, match="lacks 'amount', and has 'Amount'"):
            call(learner, frame)
    assert state(learner) == before
    call(learner, TABLE.drop(columns="age"))
    call(learner, TABLE.assign(extra=1.0))


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("last", [X[:, 2], np.nan * X[:, 2]], ids=["full", "last column empty"])
def test_an_arrays_width_is_fixed_by_the_first(call, last):
    learner = reloaded(fitted(OnlineLDML(), np.c_[X[:, :2], last], y))
    for other in (X[:, :2], np.c_[X, X]):
        with pytest.raises(InputError, match="those learned had 3"):
            call(learner, other)
    call(learner, X)


def test_a_dict_may_gain_and_lose_keys_but_a_respelt_one_is_pointed_out():
    learner = fitted(OnlineLDML(), TABLE, y)
    learner.learn_one({"age": 1, "site": 2}, 0)
    for call in (learner.predict, learner.learn_one):
        with pytest.warns(UserWarning, match="lacks 'amount', and has 'Amount '"):
            call({"Amount ": 1, "age": 2})


def test_labels_whose_index_is_in_another_order_are_refused():
    labels = pd.Series(y)
    with pytest.raises(InputError, match="index of the labels is in another order"):
        OnlineLDML().learn_many(TABLE[::-1], labels)
    learner = fitted(OnlineLDML(), TABLE[100:], labels[100:].reset_index(drop=True))
    assert learner.row(0).label == y[100]


def test_a_query_with_no_values_is_refused_and_one_in_a_table_has_no_neighbours():
    learner = fitted(OnlineLDML(), TABLE, y)
    for query in ({}, {"amount": None, "unknown": 1}):
        for call in (learner.predict, learner.neighbors):
            with pytest.raises(InputError, match="no values"):
                call(query)
    with pytest.warns(UserWarning, match="no values"):
        found = learner.neighbors_many(TABLE.reindex([0, -1, 1]))
    assert list(map(len, found)) == [5, 0, 5]


@pytest.mark.parametrize("words", [BagOfWords, TFIDF])
def test_texts_get_through_with_only_new_words_and_an_absent_word_is_zero(words):
    random = np.random.default_rng(0)
    model = words() | KNNClassifier()
    right = []
    for i in range(300):
        label = ["spam", "ham"][random.integers(2)]
        common = [f"word{n}" for n in random.integers(30, size=4)]
        text = " ".join(common + [f"{label}{random.integers(3)}"] * random.integers(1, 4))
        assert model.predict_one(f"unheard{i} of{i}") in ("spam", "ham", None)
        right.append(model.predict_one(text) == label)
        model.learn_one(text, label)
    assert np.mean(right[100:]) > 0.95


@pytest.mark.parametrize("rank", ["auto", 3, 6])
def test_a_dropped_feature_leaves_the_rows_and_the_metric(rank):
    rows, labels = buried(900)
    learner = fitted(OnlineLDML(rank, basis="labels"), np.c_[rows, labels], labels)
    learner.drop_features([6])
    assert learner.features == learner.metric.features == tuple(range(6))
    assert learner.row(5).features == row(rows[5])
    assert set(list(learner.metric.importance())[:2]) == {0, 1}
    test = buried(500, seed=1)
    assert (
        accuracy(learner, *test)
        > accuracy(fitted(OnlineLDML(rank, basis="labels"), rows, labels), *test) - 0.03
    )
    assert state(fitted(reloaded(learner), *test)) == state(fitted(learner, *test))


def test_dropping_a_category_keeps_the_levels_of_the_others():
    table = TABLE.assign(a=[f"a{i}" for i in range(200)], b=[f"b{i % 90}" for i in range(200)])
    learner = fitted(OnlineLDML(categorical="auto"), table, y)
    learner.remove_many([0, 90, 180])
    for names in (["nothing"], table.columns):
        with pytest.raises(InputError):
            learner.drop_features(names)
    learner.drop_features(["a", "age"])
    kept = table.drop(columns=["a", "age"], index=[0, 90, 180])
    assert [stored.features for stored in reloaded(learner).rows()] == kept.to_dict("records")
    assert len(learner.categories["b"]) == 89


def test_later_rows_do_not_bring_a_dropped_feature_back():
    table = TABLE.assign(shop=[f"s{i % 90}" for i in range(200)])
    learner = fitted(OnlineLDML(categorical="auto"), table, y)
    learner.drop_features(["shop", "age"])
    learner, kept = reloaded(learner), learner.features
    first, second = table[:2].to_dict("records")
    learner.learn_many(table, y)
    learner.learn_one(first, y[0])
    learner.learn_pair(first, second)
    assert learner.features == kept
