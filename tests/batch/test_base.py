"""What holds for both estimators, under every selector."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from nearwise.batch import ITML, LDML
from nearwise.batch.selectors import SELECTORS
from nearwise.errors import InputError

EVERY = [kind(selector=name, random_state=0) for kind in (ITML, LDML) for name in SELECTORS]


@pytest.fixture(params=EVERY, ids=repr)
def estimator(request):
    return clone(request.param)


@pytest.fixture(params=[ITML, LDML])
def kind(request):
    return request.param


def noisy(rows, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    X = rng.normal(size=(rows, 25))
    X[:, 0] += 3 * y
    return X, y


def knn_score(embed, train, test):
    return KNeighborsClassifier(3).fit(embed(train[0]), train[1]).score(embed(test[0]), test[1])


@pytest.mark.filterwarnings("ignore:Skipping check check_array_api_input")
def test_scikit_learn_accepts_it(estimator):
    estimator_checks.check_estimator(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_frames_keep_their_names(kind):
    estimator_checks.check_set_output_transform_pandas(kind.__name__, kind())
    estimator_checks.check_transformer_get_feature_names_out_pandas(kind.__name__, kind())


def test_columns_in_another_order_are_refused(kind, blobs):
    frame = pd.DataFrame(blobs[0], columns=list("abcd"))
    fitted = kind().fit(frame, blobs[1])
    with pytest.raises(ValueError, match="same order"):
        fitted.transform(frame[list("dcba")])
    with pytest.raises(ValueError, match="same order"):
        fitted.partial_fit(frame[list("dcba")], blobs[1])


def test_grid_search_finds_that_learning_helps():
    pipeline = make_pipeline(LDML(random_state=0), KNeighborsClassifier())
    search = GridSearchCV(pipeline, {"ldml__step": [0.0, 0.05]}, cv=3).fit(*noisy(300, 0))
    assert search.best_params_ == {"ldml__step": 0.05}


def test_grid_search_over_selectors(blobs):
    pipeline = make_pipeline(ITML(random_state=0), KNeighborsClassifier(3))
    search = GridSearchCV(pipeline, {"itml__selector": list(SELECTORS)}, cv=3, error_score="raise")
    assert search.fit(*blobs).cv_results_["mean_test_score"].min() > 0.7


def test_it_beats_its_starting_metric_among_noise(estimator):
    train, test = noisy(400, 0), noisy(1000, 1)
    plain = knn_score(lambda X: X / train[0].std(axis=0), train, test)
    assert knn_score(estimator.fit(*train).transform, train, test) > plain + 0.1


def test_matrix_and_transform_give_the_same_distances(estimator, blobs):
    X, y = blobs[0] * [1, 10, 0.1, 5], blobs[1]
    points, matrix = estimator.fit_transform(X, y), estimator.matrix()
    gaps = X[1:] - X[0]
    expected = np.einsum("ij,jk,ik->i", gaps, matrix, gaps)
    np.testing.assert_allclose(np.square(points[1:] - points[0]).sum(axis=1), expected)
    assert np.linalg.eigvalsh(matrix).min() > 0


def test_units_and_offsets_do_not_matter(estimator, blobs):
    X, y = blobs
    other_units = X * [1e-9, 1, 1e9, 3] + [0, 1e3, 0, -7]
    np.testing.assert_allclose(
        clone(estimator).fit_transform(other_units, y), estimator.fit_transform(X, y), atol=1e-6
    )


def test_without_scaling_it_starts_from_raw_distances(blobs):
    fitted = LDML(step=0, scale=False).fit(blobs[0] * [1, 10, 100, 1000], blobs[1])
    np.testing.assert_allclose(fitted.matrix(), np.eye(4))


def test_the_seed_decides_the_result(estimator, blobs):
    first = estimator.fit(*blobs).components_
    np.testing.assert_array_equal(estimator.fit(*blobs).components_, first)
    assert not np.array_equal(estimator.set_params(random_state=1).fit(*blobs).components_, first)


AWKWARD = {
    "one point under two labels": lambda X, y: (np.vstack([X, X]), np.r_[y, (y + 1) % 3]),
    "a constant column": lambda X, y: (np.c_[X, np.full(len(X), 0.1)], y),
    "a sum of two columns": lambda X, y: (np.c_[X, X[:, 0] + X[:, 1]], y),
    "identical rows": lambda X, y: (np.ones_like(X), y),
    "a label with one row": lambda X, y: (X, np.r_[9, y[1:]]),
    "a junk value": lambda X, y: (np.vstack([[1e29, 0, 0, 0], X[1:]]), y),
    "more columns than rows": lambda X, y: (X.T, np.array([0, 0, 1, 1])),
    "one column": lambda X, y: (X[:, :1], y),
    "three rows": lambda X, y: (X[:3], np.array(["a", "b", "a"])),
}


@pytest.mark.parametrize("case", AWKWARD)
@pytest.mark.parametrize("scale", [True, False])
def test_awkward_tables_give_a_finite_metric(estimator, blobs, case, scale):
    X, y = AWKWARD[case](*blobs)
    assert np.isfinite(estimator.set_params(scale=scale).fit_transform(X, y)).all()
    assert estimator.components_.any()


def test_partial_fit_builds_on_the_metric_so_far(kind):
    learner, (X, y) = kind(random_state=0), noisy(1200, 0)
    for rows in np.split(np.arange(len(y)), 30):
        learner.partial_fit(X[rows], y[rows])
    last_alone = kind(random_state=0).fit(X[rows], y[rows])

    def signal_share(fitted):
        return fitted.matrix()[0, 0] / np.trace(fitted.matrix())

    assert signal_share(learner) > 2 * signal_share(last_alone)
    np.testing.assert_allclose(learner.mean_, X[:40].mean(axis=0))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X, np.zeros_like(y)), "1 class"),
        (lambda X, y: (X[:3], [0, 1, 2]), "no two rows share a label"),
        (lambda X, y: (X, y + X[:, 0]), "continuous"),
        (lambda X, y: (X[:, :3], y), "3 features"),
        (lambda X, y: (np.vstack([X[:-1], [0, 0, -1e200, 0]]), y), "row 59, column 2"),
        (lambda X, y: (X * np.nan, y), "NaN"),
        (lambda X, y: (X, ["a", "b", None] * 20), "row 2 has no label"),
    ],
)
def test_a_refused_batch_changes_nothing(kind, blobs, spoil, message):
    learner, untouched = (kind(random_state=0).fit(*blobs) for _ in range(2))
    with pytest.raises(ValueError, match=message):
        learner.partial_fit(*spoil(*blobs))
    np.testing.assert_array_equal(
        learner.partial_fit(*blobs).components_, untouched.partial_fit(*blobs).components_
    )


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (ITML, "selector", "nearest"),
        (ITML, "weight_rule", None),
        (ITML, "triplets", 0),
        (ITML, "cycles", 2.5),
        (ITML, "slack", np.inf),
        (ITML, "bounds", (3, 1)),
        (ITML, "bounds", (0, 1)),
        (ITML, "bounds", 2),
        (ITML, "max_iter", 0),
        (ITML, "tol", np.nan),
        (ITML, "absolute_margin", -1),
        (LDML, "step", 1),
        (LDML, "margin", "wide"),
        (LDML, "weight_rate", -1),
        (LDML, "scale", "yes"),
    ],
)
def test_a_bad_parameter_is_named(kind, blobs, name, value):
    learner = kind(**{name: value})
    with pytest.raises(InputError, match=name):
        learner.fit(*blobs)
    with pytest.raises(NotFittedError):
        learner.matrix()


def test_a_missing_extra_gives_its_install_command():
    code = "import sys; sys.modules['sklearn'] = None; import nearwise.batch"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install scikit-learn" in result.stderr


def test_unscaled_rows_whose_squares_underflow_are_refused():
    X, y = load_wine(return_X_y=True)
    with pytest.raises(InputError, match="scale=True"):
        LDML(scale=False, random_state=0).fit(X * 1e-160, y)
