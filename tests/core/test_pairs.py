"""Learning from pairs, the probability of a match, and the score of constraints."""

import numpy as np
import pytest
from scipy.linalg import eigh

from nearwise import OnlineITML, OnlineLDML, snapshot
from nearwise.errors import InputError, SnapshotError
from nearwise.learners import scatter
from tests.core.streams import buried, fitted, reloaded, row, state

THINGS = 800


def twice(precise=4, vague=8, turned=False):
    """Each thing is recorded twice, as rows i and THINGS + i. Only some features agree closely."""
    random = np.random.default_rng(0)
    noise = np.repeat([0.05, 1.5], [precise, vague])
    true = random.normal(size=(THINGS, len(noise)))
    X = np.vstack([true + noise * random.normal(size=true.shape) for _ in range(2)])
    return X @ np.linalg.qr(random.normal(size=(len(noise),) * 2))[0] if turned else X


def judgements(count=200, wrong=0):
    for i in range(count):
        yield "similar", i, THINGS + i + (i < wrong)
        yield "dissimilar", i, THINGS + i + 7


def found(learner, X):
    """The share of the duplicates, of things in no pair, that are their row's nearest."""
    points = learner.transform_many(X)
    asked = np.arange(400, THINGS)
    squares = (points**2).sum(1) - 2 * points[asked] @ points.T
    squares[np.arange(len(asked)), asked] = np.inf
    return np.mean(squares.argmin(1) == asked + THINGS)


@pytest.mark.parametrize(
    ("X", "wrong"),
    [
        pytest.param(twice(), 0, id="plain"),
        pytest.param(twice(turned=True), 0, id="in no feature's own direction"),
        pytest.param(twice(), 20, id="a tenth of the pairs wrong"),
        pytest.param(twice(6, 194), 0, id="wide"),
    ],
)
def test_a_few_hundred_pairs_find_most_duplicates(X, wrong):
    learner = fitted(OnlineITML(), X)
    learner.learn_constraints(judgements(wrong=wrong))
    assert found(learner, X) > 0.85


def test_an_error_code_in_some_pairs_leaves_its_feature_its_weight():
    X = twice()
    spoilt = X.copy()
    spoilt[:THINGS][np.random.default_rng(1).random((THINGS, 12)) < 0.03] = -999
    learner = fitted(OnlineITML(), spoilt)
    learner.learn_constraints(judgements())
    assert found(learner, X) > 0.85


def test_pairs_of_rows_that_are_not_stored_teach_as_well_however_they_are_saved():
    X = twice()
    steady, restless = OnlineLDML(), OnlineLDML()
    for kind, a, b in judgements(100):
        for learner in (steady, restless):
            learner.learn_pair(row(X[a]), row(X[b]), kind == "similar")
        restless = reloaded(restless) if a % 30 == 0 else restless
    assert state(steady) == state(restless)
    assert found(steady, X) > 0.85


def test_many_pairs_give_the_inverse_scatters_difference():
    random = np.random.default_rng(0)
    near = random.normal(size=(20_000, 3)) @ [[0.1, 0.05, 0], [0, 0.3, 0.2], [0, 0, 0.6]]
    spread = np.diag([2.0, 3.0, 1.0])
    ratios, directions = scatter.contrast(near, np.ones(len(near)), spread, 0.0)
    np.testing.assert_allclose(ratios, eigh(spread, near.T @ near / len(near))[0], rtol=1e-2)
    expected = np.linalg.inv(near.T @ near / len(near)) - np.linalg.inv(spread)
    np.testing.assert_allclose(directions * (1 - 1 / ratios) @ directions.T, expected, rtol=1e-2)


def test_the_papers_steps_stay_reachable():
    X = twice()
    learner = fitted(OnlineITML(pairs="steps"), X)
    before = np.linalg.inv(learner.metric.matrix())
    learner.learn_constraints([("similar", 0, 5)])
    change = np.linalg.solve(before, np.linalg.inv(learner.metric.matrix()))
    stretches = np.sort(np.linalg.eigvals(change).real)
    np.testing.assert_allclose(stretches[:-1], stretches[0], rtol=1e-3)  # One projection.
    assert stretches[-1] > 1.01 * stretches[0]


def test_a_few_pairs_do_not_undo_what_many_labels_taught():
    matrices = []
    for pairs in ("scatter", "steps"):
        learner = fitted(OnlineLDML(pairs=pairs), *buried(3000))
        learner.learn_constraints([("similar", i, i + 1) for i in range(5)])
        matrices.append(learner.metric.matrix())
    assert np.linalg.norm(matrices[0] - matrices[1]) < 0.1 * np.linalg.norm(matrices[1])


def test_a_snapshots_pairs_are_checked():
    learner = fitted(OnlineLDML(), twice()[:50])
    learner.learn_pair(0, 1)
    header, arrays = learner.to_state()
    for spoilt in (arrays["similar"] + np.inf, arrays["similar"][:, 1:]):
        with pytest.raises(SnapshotError, match="similar"):
            snapshot.restore(header, arrays | {"similar": spoilt})


def test_the_probability_of_a_match_is_calibrated_on_new_pairs():
    X = twice(1, 5)
    learner = fitted(OnlineLDML(), X)
    with pytest.raises(InputError, match="No similar pair"):
        learner.match_probability(0, 1)
    learner.learn_constraints(judgements(300))
    chances = np.array(
        [
            [learner.match_probability(i, THINGS + i + step) for step in (0, 7)]
            for i in range(400, 790)
        ]
    )
    for part in (chances < 0.3, chances > 0.7):
        assert part[:, 0].sum() / part.sum() == pytest.approx(chances[part].mean(), abs=0.05)
        assert part.mean() > 0.3
    odds = [p / (1 - p) for p in (learner.match_probability(0, 1, prior) for prior in (0.5, 0.01))]
    assert odds[0] == pytest.approx(99 * odds[1])


@pytest.mark.parametrize("blank", [np.nan, -999])
def test_a_blank_is_neither_agreement_nor_disagreement(blank):
    whole = twice(4, 2)
    X = whole.copy()
    X[:, :5][np.random.default_rng(1).random((len(X), 5)) < 0.25] = blank
    learner = fitted(OnlineLDML(), X)
    learner.learn_constraints(judgements())
    chances = np.array(
        [[learner.match_probability(i, THINGS + i + j) for j in (0, 7)] for i in range(400, 600)]
    )
    assert chances[:, 0].mean() > 0.9 > 0.1 > chances[:, 1].mean()
    sparse = dict.fromkeys(range(5), blank)
    assert learner.match_probability(sparse | {5: 0.3}, sparse | {5: 0.5}) < 0.65
    assert learner.match_probability({4: 0.0}, {5: 0.0}, prior=0.01) == pytest.approx(0.01)
    for each in (learner, reloaded(learner)):
        each.learn_pair(700, THINGS + 700)
    assert each.match_probability(0, {0: 1.0}) == learner.match_probability(0, {0: 1.0})


@pytest.mark.parametrize("late", [False, True])
def test_a_feature_gains_no_weight_by_being_blank_in_most_pairs(late):
    X = twice(4, 2)
    rows = [row(x[: 6 if i % THINGS >= 180 else 5]) for i, x in enumerate(X)]
    learner = OnlineLDML() if late else fitted(OnlineLDML(), X)
    for i in range(200):
        learner.learn_pair(rows[i], rows[THINGS + i])
    learner.publish()
    weights = np.diag(learner.metric.matrix())
    assert weights[5] < 3 * weights[4] < weights[0] / 10


def test_a_word_that_only_one_text_has_is_a_difference():
    random = np.random.default_rng(0)
    texts = [dict.fromkeys(random.choice(40, 5, replace=False).tolist(), 1) for _ in range(200)]
    learner = OnlineLDML()
    for text in texts:
        learner.learn_one(text)
    for text in texts[:60]:
        learner.learn_pair(text, dict(list(text.items())[1:]))
    learner.publish()
    assert learner.match_probability(100, 100) > 0.9 > 0.1 > learner.match_probability(100, 101)


def test_the_score_is_that_of_pairs_not_learned():
    X = twice(1, 60)
    learner = fitted(OnlineLDML(), X)
    assert learner.constraint_score is None
    learner.learn_constraints(judgements(150))
    points = learner.transform_many(X)
    near, far = (
        np.linalg.norm(points[400:790] - points[THINGS + 400 + step :][:390], axis=1)
        for step in (0, 7)
    )
    score = learner.constraint_score
    assert score.learned == pytest.approx(np.mean(near[:, None] < far), abs=0.03)
    assert score.learned > score.euclidean + 0.03
    assert score.constraints == 150


def test_triplets_are_scored_before_they_are_learned():
    X, y = buried(300, 20)
    learner = fitted(OnlineLDML(), X)
    drawn = np.random.default_rng(0).integers(300, size=(3000, 3)).tolist()
    learner.learn_constraints(("triplet", a, b, c) for a, b, c in drawn if y[a] == y[b] != y[c])
    score = learner.constraint_score
    assert 1 > score.learned > score.euclidean + 0.05 > 0.6
    assert reloaded(learner).constraint_score == score
