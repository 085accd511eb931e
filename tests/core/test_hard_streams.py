"""Streams that have broken other metric learners."""

import numpy as np
import pytest

from nearwise import KNNClassifier, OnlineLDML
from nearwise.errors import InputError
from tests.core.streams import accuracy, buried, fitted, reloaded, row, saved, state

X, y = buried(1500, 20)
TEST = buried(600, 20, seed=1)


def test_it_beats_euclidean_distance(algorithm):
    plain = accuracy(fitted(algorithm(step=0, vote="distance"), X, y), *TEST)
    assert accuracy(fitted(algorithm(vote="distance"), X, y), *TEST) > plain + 0.02


def test_the_same_point_under_two_labels(algorithm):
    learner = fitted(algorithm(), np.ones((50, 2)), ["a", "b"] * 25)
    assert learner.skipped > 0
    assert KNNClassifier(learner, 4).predict_proba_one({0: 1, 1: 1}) == {"a": 0.5, "b": 0.5}
    twice = fitted(algorithm(), np.vstack([X[:50], X]), [*(y[:50] + 1) % 3, *y])
    assert accuracy(twice, *TEST) > 0.8


def test_a_constant_column_that_later_moves(algorithm):
    learner = fitted(algorithm(), np.c_[X[:, :3], np.full(len(X), 7.0)], y)
    assert learner.metric.importance()[3] == 0
    later = np.random.default_rng(2).normal(size=(600, 4))
    later[:, 3] = 7 + 0.001 * np.sign(later[:, 3])
    labels = np.where(later[:, 3] > 7, "up", "down")
    fitted(learner, later[:400], labels[:400])
    assert accuracy(learner, later[400:], labels[400:]) > 0.95


def test_columns_that_add_nothing_cost_nothing_however_long_the_stream(algorithm):
    def padded(rows):
        return np.c_[rows, rows[:, 2] + rows[:, 3], np.zeros(len(rows))]

    rows, labels = buried(20_000, 20)
    lean = fitted(algorithm(memory=1000), rows, labels)
    full = fitted(algorithm(memory=1000), padded(rows), labels)
    assert accuracy(full, padded(TEST[0]), TEST[1]) > accuracy(lean, *TEST) - 0.03


def test_one_label_only_gives_euclidean_distance(algorithm):
    learner = fitted(algorithm(), X, ["normal"] * len(X))
    scaled = learner.metric.matrix() * np.outer(X.std(0), X.std(0))
    np.testing.assert_allclose(scaled / scaled[0, 0], np.eye(20), atol=1e-5)


def test_a_new_label_on_every_row():
    learner, sizes = OnlineLDML(memory=1024), []
    for start in range(0, 100_000, 1000):
        learner.learn_many(X[:1000, :3], [f"label {i}" for i in range(start, start + 1000)])
        sizes.append(len(learner._engine.memory.labels))
    assert (learner.seen, learner.stored, len(learner.labels)) == (100_000, 1024, 1024)
    assert max(sizes) <= 4 * 1024
    assert len(saved(learner)) < 128 * 1024


def test_an_empty_model(algorithm):
    learner = algorithm()
    learner.publish()
    assert learner.neighbors({"a": 1}) == learner.rows() == learner.hardest() == []
    assert learner.distance({"a": 1}, {"a": 2}) == 0
    assert learner.transform_one({"a": 1}) == {0: 0}
    assert KNNClassifier(learner).predict_one({"a": 1}) is None


def test_k_above_the_rows_stored(algorithm):
    assert len(fitted(algorithm(), X[:3], y[:3]).neighbors(row(X[0]), k=10**12)) == 3


@pytest.mark.parametrize("value", ["high", "1.5", b"1", [1], 1j, np.inf, 10**400])
def test_what_is_no_number_is_refused_when_learned(value):
    learner = fitted(OnlineLDML(), X[:20, :2], y[:20])
    with pytest.raises(InputError, match="Feature 1 is"):
        learner.learn_one({0: 1.0, 1: value}, 0)
    assert len(learner.neighbors({0: 1.0, 1: 1.0})) == 5


@pytest.mark.parametrize("rank", ["auto", 10])
@pytest.mark.parametrize("place", [0, 3, 700])
def test_one_value_of_1e29(algorithm, place, rank):
    junk = X.copy()
    junk[place, 0] = 1e29
    clean = accuracy(fitted(algorithm(rank), X, y), *TEST)
    assert accuracy(fitted(algorithm(rank), junk, y), *TEST) > clean - 0.05


@pytest.mark.parametrize("junk", [1e16, 1e20, 1e29, 1e150])
@pytest.mark.parametrize("rank", ["auto", 1])
def test_junk_that_sets_the_scale_still_reloads(junk, rank):
    values = np.array([0, 1, 2, 3, 5, 4, junk, -junk, 1])
    learner = fitted(OnlineLDML(rank), np.c_[values, values], list("ababababa"))
    assert state(reloaded(learner)) == state(learner)


@pytest.mark.parametrize(
    "past",
    [
        pytest.param(lambda values: values + 1e6, id="another level"),
        pytest.param(lambda values: values * 1e3, id="another unit"),
        pytest.param(
            lambda values: np.where(np.arange(len(values)) < 100, values, 1e29), id="junk"
        ),
    ],
)
def test_a_scale_from_rows_long_gone_is_forgotten(algorithm, past):
    rows, labels = buried(5000, 6)
    test = buried(600, 6, seed=1)
    clean = accuracy(fitted(algorithm(memory=500), rows, labels), *test)
    rows[:2000, 0] = past(rows[:2000, 0])
    whole, cut = fitted(algorithm(memory=500), rows, labels), algorithm(memory=500)
    assert accuracy(whole, *test) > clean - 0.04
    for start in range(0, 5000, 700):
        cut.learn_many(rows[start : start + 700], labels[start : start + 700])
        cut = reloaded(cut)
    cut.publish()
    assert state(cut) == state(whole)


def test_a_steady_stream_keeps_the_scale_of_all_its_rows():
    gain = fitted(OnlineLDML(memory=64), X, y).metric.to_dict()["gain"]
    np.testing.assert_allclose(gain, 1 / X.std(0))


def test_a_fifth_of_the_labels_wrong(algorithm):
    wrong = np.random.default_rng(3).random(len(y)) < 0.2
    noisy = np.where(wrong, (y + 1 + np.arange(len(y)) % 2) % 3, y)
    learner = fitted(algorithm(), X, noisy)
    # In a vote, so that the trend does not make up for the plain distance.
    learned, plain = (
        np.mean(KNNClassifier(each, 15).predict_many(TEST[0]) == TEST[1])
        for each in (learner, fitted(algorithm(step=0), X, noisy))
    )
    assert learned > plain + 0.05
    assert accuracy(learner, *TEST) > learned
    assert wrong[[hard.id for hard in learner.hardest(30)]].mean() > 0.75


def test_the_metric_follows_drift(algorithm):
    rows = X[:, :6] / X[:, :6].std(0)
    learner = fitted(algorithm(memory=500), rows, y)
    assert set(list(learner.metric.importance())[:2]) == {0, 1}
    for _ in range(3):
        fitted(learner, rows[:, ::-1], y)
    assert set(list(learner.metric.importance())[:2]) == {4, 5}
