"""The measures: splits, k-NN, test-then-train, significance and timing."""

import numpy as np
import pandas as pd
import pytest
from river import dummy
from sklearn.neighbors import KNeighborsClassifier

from benchmarks import timing
from benchmarks.peers.streaming import prequential_accuracy
from benchmarks.protocol import Dataset, accuracy, knn_accuracy, splits
from benchmarks.significance import rank
from benchmarks.suites.lwis import TABLE_II, mislabel


def numbered(rows):
    return Dataset(np.arange(rows, dtype=float)[:, None], np.arange(rows) % 3)


@pytest.mark.parametrize(("rows", "folds", "used"), [(150, 15, 150), (9000, 2, 6000)])
def test_no_test_row_is_trained_on(rows, folds, used):
    found = splits(numbered(rows))
    assert len(found) == folds
    for train, test in found:
        assert len(test.y) == used // 5
        assert len(np.union1d(train.X, test.X)) == len(train.y) + len(test.y) == used
        np.testing.assert_array_equal(train.X[:, 0] % 3, train.y)


def test_a_method_learns_from_the_training_rows_alone():
    folds, seen = splits(numbered(30)), []

    def spy(X, y, seed):
        seen.append((seed, X.tolist()))
        return lambda rows: rows % 3

    assert accuracy(spy, folds) == 100
    assert seen == [(seed, fold.train.X.tolist()) for seed, fold in enumerate(folds)]


def test_knn_agrees_with_scikit_learn():
    X = np.random.default_rng(0).normal(size=(400, 5))
    data = Dataset(X, (X[:, 0] > 0).astype(int))
    train, test = data.take(slice(100)), data.take(slice(100, None))
    expected = 100 * KNeighborsClassifier(3).fit(*train).score(*test)
    assert knn_accuracy(train, test) == pytest.approx(expected)


def test_a_tied_vote_goes_to_the_nearest_row():
    assert knn_accuracy(numbered(3), Dataset(np.array([[2.1], [0.9]]), np.array([2, 1]))) == 100


def test_a_stream_is_tested_before_it_is_learned():
    stream = Dataset(np.zeros((5, 1)), np.array([0, 0, 1, 1, 0]))
    assert prequential_accuracy(dummy.NoChangeClassifier(), stream) == 40


def test_mislabelling_spares_the_test_rows():
    clean = splits(numbered(5000))[0]
    noisy = mislabel(clean, seed=0)
    assert np.mean(noisy.train.y != clean.train.y) == pytest.approx(0.1, abs=0.015)
    assert noisy.test is clean.test


def test_friedman_on_the_lwis_papers_margins():
    ranking = rank(pd.DataFrame(TABLE_II).T)
    assert ranking.statistic == pytest.approx(5.595, abs=1e-3)
    assert "no two differ" in str(ranking)


def test_nemenyi_separates_only_ranks_that_are_far_enough_apart():
    ranking = rank(pd.DataFrame([[4, 3, 2, 1]] * 8, columns=list("abcd")))
    assert ranking.critical_difference == pytest.approx(2.569 * (20 / 48) ** 0.5, abs=1e-3)
    assert ranking.distinct_pairs() == [("a", "c"), ("a", "d"), ("b", "d")]


def test_a_race_takes_turns_and_keeps_the_best_lap_after_the_warm_up():
    laps, spent = iter([1, 1, 5, 7, 3, 9]), []

    def work():
        spent.append(next(laps))

    assert timing.race({"a": work, "b": work}, 2, clock=lambda: sum(spent)) == {"a": 3, "b": 7}


def test_a_method_that_breaks_down_gets_no_score():
    with pytest.raises(FloatingPointError, match="fold 0"):
        accuracy(lambda X, y, seed: lambda rows: rows * np.nan, splits(numbered(30)))
