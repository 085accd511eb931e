"""The local fit, number targets, drift and disputed rows."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from nearwise import KNNClassifier, KNNRegressor, OnlineLDML, Scorecard
from nearwise.errors import InputError
from nearwise.prediction import nearby, tuning
from nearwise.prediction.blend import FIRST_RIDGE
from tests.core.streams import accuracy, buried, fitted, reloaded, row, state


def wavy(rows, seed=0, noise=0.3):
    """A number that two of five features decide."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 5))
    return X, 2 * np.sin(X[:, 0]) + X[:, 1] + noise * random.normal(size=rows)


def kriging(points, query, ridge):
    reach = cdist([query], points)[0]
    bandwidth = 1.5 * reach.mean()
    covariances = 1 + 1 / (1 + (cdist(points, points) / bandwidth) ** 2)
    towards = 1 + 1 / (1 + (reach / bandwidth) ** 2)
    weights = np.linalg.solve(covariances + ridge * np.eye(len(points)), towards)
    return weights + (1 - weights.sum()) / len(points)


@pytest.mark.parametrize("rank", ["auto", 2])
@pytest.mark.parametrize("far", [1, 300])
def test_the_local_fit_is_kriging_on_the_nearest_rows(rank, far):
    X, y = wavy(300)
    learner = fitted(OnlineLDML(rank, target="number", vote="distance"), X, y)
    learner.vote = "local"  # With no tests so far, it has the first ridge.
    for query in far * wavy(5, seed=1)[0]:
        answer = learner.predict(row(query))
        ids = [neighbor.id for neighbor in answer.neighbors]
        assert len(ids) == 46
        assert set(ids) >= {neighbor.id for neighbor in learner.neighbors(row(query), 44)}
        points = learner.transform_many(np.vstack([X[ids], query]))
        weights = kriging(points[:-1], points[-1], FIRST_RIDGE)
        np.testing.assert_allclose(answer.weights, weights, atol=2e-3)
        assert answer.value == pytest.approx(answer.weights @ y[ids])
        assert KNNRegressor(learner).predict_one(row(query)) == answer.value


def test_every_way_to_ask_for_a_label_agrees():
    learner, queries = fitted(OnlineLDML(), *buried(500)), buried(300, seed=1)[0]
    for k in (None, 3):
        model, answers = KNNClassifier(learner, k), learner.predict_many(queries, k)
        labels, table = [answer.label for answer in answers], model.predict_proba_many(queries)
        assert model.predict_many(queries).tolist() == labels
        assert [model.predict_one(row(query)) for query in queries] == labels
        assert np.array(list(learner.labels))[table.argmax(1)].tolist() == labels
        np.testing.assert_allclose(table.sum(1), 1)
        assert all(next(iter(answer.probabilities)) == answer.label for answer in answers)


def test_probabilities_are_calibrated():
    random = np.random.default_rng(0)
    X = random.normal(size=(5000, 2))
    chance = 1 / (1 + np.exp(-2 * X[:, 0]))
    learner = fitted(OnlineLDML(), X[:4000], random.random(4000) < chance[:4000])
    table = KNNClassifier(learner).predict_proba_many(X[4000:])
    given = table[:, list(learner.labels).index(True)]
    for low in (0, 0.25, 0.5, 0.75):
        band = (low <= given) & (given < low + 0.25)
        assert given[band].mean() == pytest.approx(chance[4000:][band].mean(), abs=0.1)


def test_all_equal_rows_count_and_so_do_those_that_have_left():
    labels = ["rare"] * 50 + ["common"] * 4950
    learner = fitted(OnlineLDML(memory=100), np.ones((5000, 2)), labels)
    assert learner.labels == {"rare": 33, "common": 67}
    for model in (learner, reloaded(learner)):
        assert model.predict({0: 1, 1: 1}).probabilities["rare"] < 0.05


def test_a_rare_label_is_still_predicted_after_a_flood():
    X = np.random.default_rng(0).normal(size=(20_000, 2))
    X[:5] = 6 + X[:5] / 10
    learner = fitted(OnlineLDML(memory=200), X, ["rare"] * 5 + ["common"] * 19_995)
    assert learner.predict({0: 6, 1: 6}).label == "rare"


def test_a_stored_row_can_be_left_out():
    X, y = buried(300)
    learner = fitted(OnlineLDML(), X, y)
    learner.learn_one(row(X[0]), "odd", id="odd", meta={"site": "north"})
    assert learner.predict("odd", where={"site": "north"}).label == "odd"
    answer = learner.predict("odd", exclude=["odd"])
    assert answer.label == y[0] == KNNClassifier(learner).predict_one(row(X[0]), exclude=["odd"])
    assert "odd" not in [neighbor.id for neighbor in answer.neighbors]


@pytest.mark.parametrize("unit", [1, 1e-9, 1e100])
def test_numbers_are_predicted_within_their_spread(unit):
    (X, y), (queries, truth) = wavy(2000), wavy(1000, seed=1)
    learner = fitted(OnlineLDML(target="number"), X, unit * y)
    values, spreads = KNNRegressor(learner).predict_many(queries, with_spread=True)
    errors = abs(values / unit - truth)
    assert np.sqrt(np.mean(errors**2)) < 0.4
    assert 0.9 < np.mean(errors <= 2 * spreads / unit) < 0.99
    assert set(list(learner.metric.importance())[:2]) == {0, 1}


def test_a_number_may_arrive_late():
    X, y = wavy(600)
    learner = fitted(OnlineLDML(target="number", memory=500), X[:400])
    assert learner.predict(0).value is None
    assert KNNRegressor(learner).predict_one(row(X[0]), with_spread=True) == (0, np.inf)
    learner.relabel_many(range(400), y[:400])
    learner.remove(3)
    assert [stored.label for stored in learner.rows()] == np.delete(y[:400], 3).tolist()
    assert (learner.labels, learner.labelled, learner.neighbors(7)[0].label) == ({}, 399, y[7])
    assert abs(KNNRegressor(learner).predict_many(X[400:]) - y[400:]).mean() < 0.45


def test_numbers_vote_by_inverse_distance():
    model = KNNRegressor(n_neighbors=2)
    model.learn_many([[0], [4], [50]], [10, 20, 99])
    assert model.predict_one({0: 1}) == pytest.approx(12.5)


def test_a_scorecard_of_numbers_gives_the_variance_explained():
    X, y = wavy(1500)
    card = Scorecard()
    OnlineLDML(target="number").learn_many(X, y, scorecard=card)
    found = Scorecard.from_dict(json.loads(json.dumps(card.to_dict()))).accuracy
    assert 1 > found["learned"] > found["euclidean"] > 0.8 > 0 > found["last_label"]
    assert np.mean(card.gains) == pytest.approx(found["learned"] - found["euclidean"])


def test_numbers_and_labels_are_not_mixed_up():
    with pytest.raises(InputError, match="Row 1: the target must be a finite number"):
        KNNRegressor().learn_many([[1], [2]], [1.5, "high"])
    with pytest.raises(InputError, match="target='number'"):
        KNNRegressor(OnlineLDML())
    with pytest.warns(UserWarning, match='target="number"'):
        OnlineLDML().learn_many(*wavy(500))


def swapped(rows):
    """Two labels that change places halfway."""
    X = np.random.default_rng(0).normal(size=(rows, 2))
    return X, (X[:, 0] > 0) ^ (np.arange(rows) >= 0.7 * rows)


def test_the_fit_follows_drift_while_the_search_keeps_every_row():
    X, y = swapped(5000)
    learner = fitted(OnlineLDML(), X[:4500], y[:4500])
    assert learner.horizon
    assert accuracy(learner, X[4500:], y[4500:]) > 0.93
    assert learner.neighbors(row(X[0]))[0].id == 0
    learner.drift = False
    assert learner.horizon is None
    assert accuracy(learner, X[4500:], y[4500:]) < 0.4


def test_a_horizon_serves_the_next_rows_but_not_a_part_of_the_table_that_it_lacks():
    random = np.random.default_rng(0)
    y = np.arange(4000) % 4
    places = (np.arange(4000) / 800 + y / 4) % 1  # Four squares chase each other round.
    X = np.c_[places, 0 * places] + random.uniform(0, 0.1, (4000, 2))
    X[:400] = np.c_[y / 4, 1 + 0 * y][:400] + random.uniform(0, 0.1, (400, 2))  # They stood here.
    learner = fitted(OnlineLDML(), X[40:3000], y[40:3000])
    right = []
    for start in range(3000, 4000, 4):
        right.append(accuracy(learner, X[start : start + 4], y[start : start + 4]))
        learner.learn_many(X[start : start + 4], y[start : start + 4])
    assert learner.horizon == 16
    assert np.mean(right) > 0.9
    assert accuracy(learner, X[:40], y[:40]) > 0.9


@pytest.mark.parametrize("order", ["random", "sorted", "bursts"])
def test_the_order_of_a_table_is_not_taken_for_drift(order):
    X, y = wavy(3000, noise=1)
    rows = {"random": np.arange(3000), "sorted": y.argsort(), "bursts": np.arange(3000) // 8}[order]
    assert fitted(OnlineLDML(), X[rows], y[rows] > 0).horizon is None
    if order != "bursts":
        assert fitted(OnlineLDML(target="number"), X[rows], y[rows]).horizon is None


@pytest.mark.parametrize("target", ["label", "number"])
@pytest.mark.parametrize("options", [{}, {"rank": 2, "basis": "labels"}])
def test_cuts_reloads_and_queries_change_no_bit(target, options):
    X, y = swapped(2000)
    table = pd.DataFrame(X).assign(kind=np.arange(2000) ** 2 % 1999 // 400)
    y = y + 2 * (X[:, 1] > 1) + (X[:, 1] / 10 if target == "number" else 0)
    options = options | {"target": target, "categorical": ["kind"], "memory": 600}
    whole, cut = OnlineLDML(**options), OnlineLDML(**options)
    whole.learn_many(table, y)
    for x, label in zip(table[:40].to_dict("records"), y, strict=False):
        cut.learn_one(x, label)
    for start in range(40, 2000, 280):
        cut.predict_many(table[:3])
        cut = reloaded(cut)
        cut.learn_many(table[start : start + 280], y[start : start + 280])
    assert state(cut) == state(whole)
    assert cut.predict_many(table[:20]) == whole.predict_many(table[:20])


def test_a_random_flag_gains_no_weight():
    random = np.random.default_rng(1)
    X = np.c_[random.normal(size=(6000, 3)), random.random(6000) < 0.2]
    shares = fitted(OnlineLDML(), X, X[:, 0] + random.normal(size=6000) > 0).metric.importance()
    assert shares[0] > 0.45 > 0.2 > shares[3]


def test_the_basis_of_wide_rows_follows_the_labels():
    X = np.random.default_rng(0).normal(size=(1800, 200))
    y = X[:, 0] + X[:, 1] > 0
    found = [
        accuracy(fitted(learner, X[:1500], y[:1500]), X[1500:], y[1500:])
        for learner in (OnlineLDML(basis=basis, vote="distance") for basis in ("auto", "variance"))
    ]
    assert found[0] > 0.9 > 0.8 > found[1]


def test_wrong_labels_that_arrived_late_are_the_hardest():
    X, y = buried(3000)
    X[:, :2] += 3 * (y[:, None] == [1, 2])
    late = range(2900, 3000, 10)
    given = y.copy()
    given[late] = (y[late] + 1) % 3
    found = {hard.id: hard for hard in fitted(OnlineLDML(), X, given).hardest(20)}
    assert [(found[id].disagreement, found[id].suggestion) for id in late] == [
        (1, y[id]) for id in late
    ]


def test_a_wrong_number_is_the_hardest():
    X, y = wavy(1000)
    (hard,) = fitted(OnlineLDML(target="number"), X, y + 8 * (np.arange(1000) == 990)).hardest(1)
    assert (hard.id, hard.suggestion) == (990, pytest.approx(y[990], abs=1))


@pytest.mark.parametrize("k", [None, 3])
@pytest.mark.parametrize("target", ["label", "number"])
def test_an_answer_is_the_same_without_its_rows(target, k):
    rows, labels = buried(200)
    learner = fitted(OnlineLDML(target=target), rows[:150], labels[:150])
    full = learner.predict_many(rows[150:], k)
    assert all(answer.neighbors for answer in full)
    bare = [answer._replace(neighbors=[], weights=[], trend=None) for answer in full]
    assert learner.predict_many(rows[150:], k, explain=False) == bare


def test_tuning_scans_no_more_for_each_row_when_the_memory_is_large(monkeypatch):
    find, scanned = nearby.find, {}

    def counted(engine, queries, *arguments):
        scanned[engine.settings.memory] += len(queries) * len(engine.memory)
        return find(engine, queries, *arguments)

    monkeypatch.setattr(nearby, "find", counted)
    monkeypatch.setattr(tuning, "SCANNED_ROWS", 2000)
    monkeypatch.setattr(tuning, "DRIFTING_WAIT", tuning.LONGEST_WAIT)
    for memory in (2000, 20_000):
        scanned[memory] = 0
        OnlineLDML(memory=memory).learn_many(*buried(20_000))
    assert 0 < scanned[20_000] < 1.3 * scanned[2000]


def test_answers_follow_every_change_as_those_of_a_reloaded_learner_do():
    X, y = buried(1500)
    learner = OnlineLDML()
    model = KNNClassifier(learner)
    queries = [row(values) for values in X[1400:1440]]
    changes = [
        lambda: learner.learn_many(X[:600], y[:600]),
        lambda: [learner.learn_one(query, "new") for query in queries[:20] * 3],
        lambda: learner.learn_one(row(np.full(6, np.nan)), "blank", id="blank"),
        lambda: learner.remove("blank"),
        lambda: learner.remove_many(range(600, 660)),
        lambda: learner.learn_one(row(X[600]) | {"extra": 1.0}, 0),
        lambda: learner.drop_features(["extra"]),
        lambda: learner.mutate({"frozen": True}),
        lambda: learner.learn_many(X[700:1400], (y[700:1400] + 1) % 3),
        lambda: learner.mutate({"vote": "distance"}),
    ]
    answers = []
    for change in changes:
        change()
        answers.append([model.predict_one(query) for query in queries])
        for twin in (KNNClassifier(reloaded(learner)), KNNClassifier(learner.copy())):
            assert answers[-1] == [twin.predict_one(query) for query in queries]
            assert model.predict_proba_one(queries[0]) == twin.predict_proba_one(queries[0])
    assert "new" in answers[1]
    assert "new" not in answers[4]
    assert answers[8] != answers[7]


def test_a_copy_answers_from_what_it_has_learned_since():
    X, y = buried(300)
    learner = fitted(OnlineLDML(), X, y)
    assert KNNClassifier(learner).predict_one(row(X[0])) == y[0]
    twin = learner.copy()
    twin.learn_many(X[:60] + 20, ["far"] * 60)
    assert KNNClassifier(twin).predict_one(row(X[0] + 20)) == "far"
    assert twin.predict(row(X[0] + 20)).label == "far"
    assert KNNClassifier(learner).predict_one(row(X[0] + 20)) != "far"
