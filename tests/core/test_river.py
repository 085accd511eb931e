"""River's conventions, and data frames."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import checks, compose, datasets, evaluate, linear_model, metrics, preprocessing
from scipy import sparse
from sklearn.metrics import accuracy_score

from nearwise import KNNClassifier, KNNRegressor, OnlineLDML
from nearwise.errors import InputError
from tests.core.streams import buried, fitted, row, saved

X, y = buried(200, 3)
FRAME = pd.DataFrame(X, columns=list("abc"), index=range(100, 300))


@pytest.mark.filterwarnings("ignore:The labels are")  # Some of the checks have a number target.
def test_learners_pass_rivers_checks(algorithm):
    checks.check_estimator(algorithm())


@pytest.mark.parametrize("kind", [KNNClassifier, KNNRegressor])
def test_the_estimators_pass_rivers_checks(kind):
    checks.check_estimator(kind())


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
    assert np.asarray(KNNClassifier(learner, 5).predict_many(frame)).tolist() == y.tolist()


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


@pytest.mark.parametrize("k", [1, 4, 30, 500])
def test_a_prediction_is_the_heaviest_label_among_the_labelled_neighbours(k):
    model = KNNClassifier(n_neighbors=k)
    model.learn_many(X[:20], [None] * 20)
    assert model.predict_one(row(X[0])) is None
    model.learn_many(X[20:150], np.arange(130) % 7)
    for query in map(row, X[150:]):
        votes = dict.fromkeys(range(7), 0.0)
        for _, label, distance in model.learner.neighbors(query, k, labels=range(7)):
            votes[label] += 1 / distance
        assert model.predict_one(query) == max(votes, key=votes.get)
        shares = {label: vote / sum(votes.values()) for label, vote in votes.items()}
        assert model.predict_proba_one(query) == pytest.approx(shares)


def test_rows_without_features_vote_alike_and_the_oldest_wins_a_tie():
    model = KNNClassifier()
    for label in "baab":
        model.learn_one({}, label)
    assert (model.predict_one({}), model.predict_proba_one({})) == ("b", {"a": 0.5, "b": 0.5})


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


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda learner: learner.learn_many(X, y[:, None]), "labels as one column"),
        (lambda learner: learner.learn_many(X, pd.DataFrame(y)), "labels as one column"),
        (lambda learner: learner.learn_pair(X[0], X[1]), "A row is a dict"),
        (lambda learner: learner.learn_pair(0, 1, similar=-1), "True or False"),
        (lambda learner: learner.neighbors(FRAME[:1]), "A row is a dict"),
        (lambda learner: learner.neighbors({0: 1}, labels=1), r"such as \[1\]"),
        (lambda learner: learner.neighbors({0: 1}, labels=[[1]]), "Each of `labels`"),
        (lambda learner: learner.rows(after="x"), "`after` must be"),
        (lambda learner: KNNClassifier(3), "`learner` must be"),
    ],
)
def test_a_mistaken_call_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call(fitted(OnlineLDML(), X, y))


def test_a_series_is_a_row():
    series, dicts = OnlineLDML(), OnlineLDML()
    for learner, rows in ((series, FRAME.iloc), (dicts, FRAME.to_dict("records"))):
        learner.learn_one(rows[0], 1)
        learner.learn_pair(rows[1], rows[2], similar=np.False_)
        learner.learn_triplet(rows[3], 0, rows[4])
    assert saved(series) == saved(dicts)


def test_a_query_ignores_columns_that_were_never_learned():
    learner, wider = fitted(OnlineLDML(), FRAME, y), FRAME.assign(note="text", odd=np.inf)
    assert learner.transform_many(wider).equals(learner.transform_many(FRAME))
    assert learner.neighbors_many(wider) == learner.neighbors_many(FRAME)
    assert KNNClassifier(learner, 5).predict_many(wider).tolist() == y.tolist()
    with pytest.raises(InputError, match="Row 0: Feature 'b'"):
        learner.transform_many(wider.assign(b="text"))


def test_one_hot_columns_in_any_form():
    hot = np.c_[X[:, 0], X[:, 1:] > 0]
    mixed = pd.DataFrame(hot).astype({1: bool, 2: bool})
    tables = hot, mixed, mixed.convert_dtypes(), sparse.csr_array(hot)
    assert len({saved(fitted(OnlineLDML(), table, y)) for table in tables}) == 1


def test_an_empty_list_is_an_empty_batch():
    learner = fitted(OnlineLDML(), X, y)
    learner.learn_many([], [])
    assert (learner.seen, learner.neighbors_many([])) == (200, [])


@pytest.mark.parametrize("labels", [y, y == 1, y.astype(str)])
def test_scikit_learn_can_score_the_predictions(labels):
    model = KNNClassifier(fitted(OnlineLDML(scale=np.True_), X, labels), 5)
    assert accuracy_score(labels, model.predict_many(X)) == 1


def test_the_classifiers_learner_can_be_mutated():
    model = KNNClassifier()
    model.mutate({"learner": {"step": 0}})
    model.learn_many(X, y)
    assert saved(fitted(model.learner, [])) == saved(fitted(OnlineLDML(step=0), X, y))


def test_threads_can_query_together():
    learner = fitted(OnlineLDML(), X, y)
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(learner.neighbors_many, [X] * 8)) == [learner.neighbors_many(X)] * 8


def test_a_pickled_learner_goes_on_alike():
    learner = fitted(OnlineLDML(), X[:100], y[:100])
    twin = pickle.loads(pickle.dumps(learner))
    assert saved(fitted(twin, X, y)) == saved(fitted(learner, X, y))
    assert twin.neighbors(row(X[0])) == learner.neighbors(row(X[0]))
