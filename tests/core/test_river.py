"""River's conventions, and data frames."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import checks, compose, datasets, evaluate, linear_model, metrics, preprocessing

from nearwise import KNNClassifier, OnlineLDML
from nearwise.errors import InputError
from tests.core.streams import buried, fitted, row, saved

X, y = buried(200, 3)
FRAME = pd.DataFrame(X, columns=list("abc"), index=range(100, 300))


def test_learners_pass_rivers_checks(algorithm):
    checks.check_estimator(algorithm())


def test_the_classifier_passes_rivers_checks():
    checks.check_estimator(KNNClassifier())


def test_progressive_validation():
    def score(**options):
        model = preprocessing.MinMaxScaler() | KNNClassifier(OnlineLDML(**options))
        return evaluate.progressive_val_score(datasets.ImageSegments(), model, metrics.Accuracy())

    assert score().get() > score(step=0).get() > 0.85


@pytest.mark.parametrize("batched", [False, True])
def test_a_learner_inside_a_pipeline_gets_the_labels(batched):
    inside, alone = OnlineLDML(), OnlineLDML()
    alone.learn_many(FRAME, y == 1)
    pipeline = compose.Pipeline(inside, linear_model.LogisticRegression())
    if batched:
        pipeline.learn_many(FRAME, pd.Series(y == 1, FRAME.index))
    else:
        for x, label in zip(FRAME.to_dict("records"), y == 1, strict=True):
            pipeline.learn_one(x, label)
    assert saved(inside) == saved(alone)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_comes_back_as_its_own_kind(convert):
    frame = convert({name: FRAME[name].to_numpy() for name in "cab"})
    learner, plain = fitted(OnlineLDML(), frame, y), fitted(OnlineLDML(), X, y)
    vectors = learner.transform_many(frame)
    assert type(vectors) is type(frame)
    np.testing.assert_array_equal(np.asarray(vectors), plain.transform_many(X))
    assert np.asarray(KNNClassifier(learner).predict_many(frame)).tolist() == y.tolist()


def test_batches_agree_with_single_rows_and_keep_their_index():
    model = KNNClassifier()
    model.learn_many(FRAME[:150], y[:150])
    queries, shares = FRAME[150:].to_dict("records"), model.predict_proba_many(FRAME[150:])
    assert shares.index.equals(FRAME.index[150:])
    for query, expected in zip(queries, shares.to_dict("records"), strict=True):
        assert model.predict_proba_one(query) == expected
    assert model.learner.neighbors_many(FRAME[150:]) == list(map(model.learner.neighbors, queries))


def test_neighbours_vote_by_inverse_distance():
    model = KNNClassifier(n_neighbors=2)
    model.learn_many([[0], [4], [50]], ["near", "far", "out"])
    assert model.predict_proba_one({0: 1}) == pytest.approx({"near": 0.75, "far": 0.25, "out": 0})


def test_nullable_columns_and_masks_are_missing_values():
    learner = OnlineLDML()
    learner.learn_many(pd.DataFrame({0: [1, None], 1: [True, None]}).convert_dtypes(), [1, pd.NA])
    learner.learn_many(np.ma.array([[5, 6]], mask=[[0, 1]]))
    assert [(r.features, r.label) for r in learner.rows()] == [
        ({0: 1, 1: 1}, 1),
        ({}, None),
        ({0: 5}, None),
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (pd.DataFrame({"a": [1, 2], "b": [1.0, "Bad"]}), "Row 1: Feature 'b' is 'Bad'"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "named twice"),
        ([[1, 2], [3]], "rows of one length"),
        (np.ones(3), "2-D"),
    ],
)
def test_a_bad_batch_is_explained(rows, message):
    with pytest.raises(InputError, match=message):
        OnlineLDML().learn_many(rows)


def test_a_pickled_learner_goes_on_alike():
    learner = fitted(OnlineLDML(), X[:100], y[:100])
    twin = pickle.loads(pickle.dumps(learner))
    assert saved(fitted(twin, X, y)) == saved(fitted(learner, X, y))
    assert twin.neighbors(row(X[0])) == learner.neighbors(row(X[0]))
