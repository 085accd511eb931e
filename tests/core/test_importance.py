"""`importance()` says what tells the labels apart."""

import pickle

import numpy as np
import pandas as pd
import pytest

from nearwise import OnlineLDML
from tests.core.streams import fitted, reloaded

random = np.random.default_rng(0)
X = np.c_[random.normal(size=(2500, 4)), random.random((2500, 2)) < [0.5, 0.2]]
NOISE = random.normal(size=2500)


@pytest.mark.parametrize(
    ("y", "telling"),
    [
        pytest.param(X[:, 0] + NOISE > 0, [0], id="a number beside random flags"),
        pytest.param(X[:, 4] > 0, [4], id="a flag"),
        pytest.param(X[:, 0] * X[:, 1] > 0, [0, 1], id="two that matter only together"),
        pytest.param(np.sin(3 * X[:, 2]), [2], id="a curve"),
        pytest.param(X[:, 0] + X[:, 1] + NOISE / 2 > 3, [0, 1], id="a rare label"),
    ],
)
def test_the_telling_features_have_nearly_all(y, telling):
    learner = fitted(OnlineLDML(target="label" if y.dtype == bool else "number"), X, y)
    shares = learner.metric.importance()
    assert sum(shares[feature] for feature in telling) > 0.9
    assert min(shares[feature] for feature in telling) > 0.05


def test_a_linear_target_gives_the_shares_of_its_variance():
    parts = X[:, [0, 1, 4]] * [2, 1, 4]
    shares = fitted(OnlineLDML(target="number"), X, parts.sum(1) + NOISE).metric.importance()
    expected = parts.var(0) / parts.var(0).sum()
    np.testing.assert_allclose([shares[0], shares[1], shares[4]], expected, atol=0.04)


@pytest.mark.parametrize("coded", [0.1, 0.6])
def test_a_code_for_a_missing_value_counts_as_a_gap_does(coded):
    shares = []
    for code in (-999, np.nan):
        rows = X.copy()
        rows[np.random.default_rng(1).random(len(X)) < coded, 0] = code
        learner = fitted(OnlineLDML(target="number"), rows, 3 * X[:, 0] + X[:, 1])
        shares.append(learner.metric.importance()[0])
    assert shares[0] == pytest.approx(shares[1], abs=0.1)


def test_a_category_earns_nothing_by_having_many_levels():
    codes = np.random.default_rng(1).integers(40, size=len(X))
    table = pd.DataFrame(X[:, :2]).assign(shop=codes.astype(str), plan=(codes % 3).astype(str))
    noise = fitted(OnlineLDML(categorical="auto"), table, X[:, 0] + NOISE > 0)
    assert noise.metric.importance()["shop"] < 0.05
    deciding = OnlineLDML(categorical="auto", target="number")
    fitted(deciding, table.drop(columns="shop"), 10 * (codes % 3) + NOISE)
    assert deciding.metric.importance()["plan"] > 0.9


@pytest.mark.parametrize("levels", [200, 1500])
def test_a_category_loses_nothing_by_having_many_levels(levels):
    random = np.random.default_rng(1)
    shops, idle = random.integers(levels, size=(2, len(X)))
    table = pd.DataFrame({"size": X[:, 0], "shop": shops, "idle": idle})
    y = 2 * random.choice([-1, 1], levels)[shops] + X[:, 0] + NOISE / 2
    learner = OnlineLDML(target="number", categorical=["shop", "idle"], vote="distance")
    shares = fitted(learner, table, y).metric.importance()
    assert shares == pytest.approx({"shop": 0.8, "size": 0.2, "idle": 0}, abs=0.07)


def test_a_metric_keeps_its_answer_and_saves_no_row():
    learner = fitted(OnlineLDML(), X[:300], X[:300, 0] > 0)
    metric, twin = learner.metric, learner.copy()
    learner.remove_many(range(300))
    assert X[0, 0].tobytes() not in pickle.dumps(learner)
    for other in (reloaded(learner).metric, pickle.loads(pickle.dumps(metric)), twin.metric):
        assert other.importance() == metric.importance()
    assert metric.importance()[0] > 0.9
