import json

import numpy as np
import pytest

from nearwise import KNNClassifier, OnlineLDML
from nearwise.prediction import scorecard
from nearwise.prediction.scorecard import Scorecard
from tests.core.streams import buried, labelled_late, payments, row, saved


@pytest.mark.parametrize("rank", ["auto", 3])
def test_a_young_stream_is_scored_on_every_row_of_its_newest_third(rank):
    X, y = buried(240)
    card, hits = Scorecard(), []
    OnlineLDML(rank, vote="distance").learn_many(X, y, scorecard=card)
    rivals = [KNNClassifier(OnlineLDML(rank, step=step, vote="distance")) for step in (None, 0)]
    for i, (x, label) in enumerate(zip(map(row, X), y, strict=True)):
        hits.append([*(rival.predict_one(x) == label for rival in rivals), y[i - 1] == label])
        for rival in rivals:
            rival.learn_one(x, label)
    assert list(card.accuracy.values()) == pytest.approx([*np.mean(hits[160:], 0), 80])


def test_scoring_changes_no_learner_and_does_not_depend_on_cuts():
    X, y = buried(3000)
    plain, whole, cut = OnlineLDML(), OnlineLDML(), OnlineLDML()
    plain.learn_many(X, y)
    card, resumed = Scorecard(), Scorecard()
    whole.learn_many(X, y, scorecard=card)
    for start in range(0, 3000, 77):
        cut.learn_many(X[start : start + 77], y[start : start + 77], scorecard=resumed)
        resumed = Scorecard.from_dict(json.loads(json.dumps(resumed.to_dict())))
    assert saved(plain) == saved(whole) == saved(cut)
    assert resumed.to_dict() == card.to_dict()


def test_long_runs_of_one_label_show_in_last_label():
    card = Scorecard()
    OnlineLDML().learn_many(buried(2000)[0], np.arange(2000) // 200 % 2, scorecard=card)
    assert card.accuracy["last_label"] > 0.95 > 0.7 > card.accuracy["learned"]


@pytest.mark.parametrize("unlabelled", [0, 1, 9])
def test_a_row_is_missed_when_no_labelled_row_is_left(unlabelled):
    learner, card = OnlineLDML(), Scorecard()
    learner.learn_many(np.ones((1 + unlabelled, 1)), ["a"] + [None] * unlabelled, scorecard=card)
    learner.remove(0)
    learner.learn_many([[2.0]], ["a"], scorecard=card)
    assert list(card.accuracy.values()) == [0, 0, 1, 1]


def test_the_scores_are_right_while_most_tests_wait_for_a_rare_labels_rows(monkeypatch):
    monkeypatch.setattr(scorecard, "MOST_WITHHELD", 100)
    X, y, chances = payments(5000)
    card = Scorecard()
    labelled_late(X, y, np.where(y, 2000, 50), card)
    assert card.rare[0].share == pytest.approx(y.mean(), rel=0.35)
    assert card.accuracy["learned"] == pytest.approx(np.mean((chances > 0.5) == y), abs=0.03)
    assert card.accuracy["last_label"] == pytest.approx(np.mean(y[1:] == y[:-1]), abs=0.03)
