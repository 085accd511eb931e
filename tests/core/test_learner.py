"""Constraints, settings and the published metric."""

import json

import numpy as np
import pytest
from river.datasets import ImageSegments
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from nearwise import OnlineLDML
from nearwise.errors import InputError
from tests.core.streams import buried, fitted, row, state

X, y = buried(400)
ORIGIN, EAST, NORTH = {"x": 0, "y": 0}, {"x": 1, "y": 0}, {"x": 0, "y": 1}


@pytest.mark.parametrize(
    "teach",
    [
        lambda learner: learner.learn_pair(ORIGIN, {"x": 9, "y": 0}),
        lambda learner: learner.learn_pair(ORIGIN, {"x": 0, "y": 0.5}, similar=False),
        lambda learner: learner.learn_triplet(ORIGIN, {"x": 3, "y": 0}, NORTH),
        lambda learner: learner.learn_quadruplet(NORTH, {"x": 3, "y": 1}, ORIGIN, NORTH),
    ],
)
def test_each_kind_of_constraint_moves_the_metric_its_way(algorithm, teach):
    learner = algorithm()
    for x, y in np.random.default_rng(0).normal(size=(100, 2)):
        learner.learn_one({"x": x, "y": y})
    for _ in range(600):
        teach(learner)
    learner.publish()
    assert learner.distance(ORIGIN, EAST) < 0.6 * learner.distance(ORIGIN, NORTH)


def test_triplets_alone_teach_a_metric(algorithm):
    learner = algorithm()
    for anchor, a, b in np.random.default_rng(0).normal(size=(1200, 3, 4)) * [1e-3, 1, 50, 1e6]:
        near, far = sorted([a, b], key=lambda other: abs(other[2] - anchor[2]))
        learner.learn_triplet(row(anchor), row(near), row(far))
    assert learner.metric.importance()[2] > 0.5
    assert learner.stored == 0


def test_a_broken_constraint_raises_its_anchors_weight(algorithm):
    learner = fitted(algorithm(triplets=0), [[0], [1], [9], [4]], list("abab"))
    learner.learn_triplet(0, 2, 1)
    assert learner.hardest(1)[0].id == 0
    assert [r.weight for r in learner.rows()] == [pytest.approx(np.e), 1, 1, 1]
    for _ in range(5):
        learner.learn_triplet(0, 2, 1)
    assert learner.row(0).weight == 8


def test_the_hardest_rows_lie_among_other_labels(algorithm):
    rows, labels = zip(*ImageSegments(), strict=True)
    table, labels = np.array([list(x.values()) for x in rows]), np.array(labels)
    learner = fitted(algorithm(), table, labels)
    vectors = learner.transform_many(table)
    nearest = KDTree(vectors).query(vectors, 11)[1][:, 1:]
    strangers = (labels[nearest] != labels[:, None]).mean(1)
    assert strangers.mean() < 0.1
    assert strangers[[hard.id for hard in learner.hardest(20)]].mean() > 0.7


def test_the_papers_setting_learns():
    paper = {"selection": "random", "triplets": 2, "weight_rate": 0, "scale": False}
    learner = fitted(OnlineLDML(margin=0, absolute_margin=1, step=0.01, **paper), X, y)
    assert set(list(learner.metric.importance())[:2]) == {0, 1}
    assert {r.weight for r in learner.rows()} == {1}


@pytest.mark.parametrize("rank", ["auto", 3])
@pytest.mark.parametrize("scale", [True, False])
def test_no_step_is_euclidean_distance(algorithm, rank, scale):
    rows = X * [1, 2, 3, 4, 5, 6]
    learner = fitted(algorithm(rank, step=0, scale=scale), rows, y)
    ratios = pdist(learner.transform_many(rows)) / pdist(rows / rows.std(0) if scale else rows)
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-3)


@pytest.mark.parametrize("options", [{}, {"rank": 3}, {"rank": 3, "residual_weight": 0}])
def test_every_view_of_the_metric_agrees(options):
    rows = X * [1, 10, 0.1, 1, 1, 1] + 5
    learner = fitted(OnlineLDML(**options), rows, y)
    metric, gap = learner.metric, rows[0] - rows[1]
    squared = learner.distance(row(rows[0]), row(rows[1])) ** 2
    assert gap @ metric.matrix() @ gap == pytest.approx(squared)
    shares = metric.explain(row(rows[0]), row(rows[1]))
    assert shares == pytest.approx(row(gap * (metric.matrix() @ gap) / squared))
    assert list(shares.values()) == sorted(shares.values(), reverse=True)
    weights = np.diag(metric.matrix()) * rows.var(0)
    bare = learner.copy()
    bare.relabel_many(bare.ids(), [None] * bare.stored)
    assert bare.metric.importance() == pytest.approx(row(weights / weights.sum()), abs=0.02)
    assert np.median(pdist(learner.transform_many(rows))) == pytest.approx(1, abs=0.1)

    recipe = json.loads(json.dumps(metric.to_dict()))
    z = (rows - recipe["mean"]) * recipe["gain"]
    vectors = z @ recipe["projection"]
    if recipe["basis"]:
        vectors = recipe["identity"] * z + vectors @ np.transpose(recipe["basis"])
    np.testing.assert_allclose(vectors, learner.transform_many(rows), atol=1e-12)


def test_a_published_metric_never_changes():
    learner = fitted(OnlineLDML(), X[:100], y[:100])
    metric, before = learner.metric, learner.metric.to_dict()
    fitted(learner, X[100:], y[100:])
    assert metric.to_dict() == before
    assert learner.metric.version > metric.version


def test_a_frozen_learner_stores_and_learns_unseen():
    learner = fitted(OnlineLDML(), X[:40])
    learner.frozen = True
    before = learner.metric.to_dict()
    fitted(learner, X[40:], y[40:])
    assert (learner.metric.to_dict(), learner.stored) == (before, 400)
    learner.frozen = False
    learner.publish()
    assert set(list(learner.metric.importance())[:2]) == {0, 1}


def test_features_come_and_go():
    learner = OnlineLDML()
    for x, label in [({"b": 1, "a": 0}, 0), ({"a": 2, "c": 5}, 1), ({"c": 7, "b": None}, 0)]:
        learner.learn_one(x, label)
    assert learner.features == ("a", "b", "c")
    assert learner.distance({"a": 1, "c": 6}, {"a": float("nan"), "unknown": 3}) == 0


@pytest.mark.parametrize(
    "bad",
    [
        {"rank": 0},
        {"rank": "full"},
        {"memory": 1.5},
        {"selection": "best"},
        {"step": 1},
        {"margin": float("nan")},
        {"triplets": True},
        {"scale": "yes"},
        {"seed": -1},
    ],
)
def test_a_bad_parameter_is_named(bad):
    with pytest.raises(InputError, match=f"`{next(iter(bad))}` must be"):
        OnlineLDML(**bad)


def test_only_some_parameters_can_change():
    learner = fitted(OnlineLDML(), X, y)
    learner.memory = 30
    assert learner.stored == 30
    with pytest.raises(InputError, match="`rank` cannot change"):
        learner.rank = 2


@pytest.mark.parametrize("rank", ["auto", 3])
def test_a_copy_goes_on_as_the_original_would_and_leaves_it_alone(rank):
    learner = OnlineLDML(rank, memory=100)
    learner.learn_many(X[:150], y[:150])
    before, twin = state(learner), learner.copy()
    twin.learn_many(X[150:], y[150:] + 1)
    assert state(learner) == before
    learner.learn_many(X[150:], y[150:] + 1)
    assert state(learner) == state(twin)


def test_a_batch_says_what_became_of_its_rows():
    learner = OnlineLDML(memory=4)
    assert learner.learn_many(X[:3], y[:3], ids=["a", "b", "c"]) == (3, 0, 0, 0)
    written = learner.learn_many(X[[0, 9, 3, 4, 5]], y[[0, 9, 3, 4, 5]], ids=list("abdef"))
    assert written._asdict() == {"new": 3, "repeated": 1, "replaced": 1, "pushed_out": 2}


@pytest.mark.parametrize("when", ["before", "after"])
def test_an_anchor_is_charged_the_loss_from_before_or_after_its_step(algorithm, when):
    learner = fitted(algorithm(triplets=0, weight_loss=when), [[0, 0], [1, 0], [0, 1]], [0, 0, 1])

    def loss():
        near, far = (learner.distance(row([0, 0]), row(end)) ** 2 for end in ([1, 0], [0, 1]))
        return (1.5 * near - far) / far

    losses = {"before": loss()}
    learner.learn_triplet(0, 1, 2)
    learner.publish()
    losses["after"] = loss()
    assert losses["after"] < 0.95 * losses["before"]
    assert np.log(learner.row(0).weight) == pytest.approx(losses[when], rel=0.02)


def test_the_ldml_paper_anchors_every_triplet_on_the_new_row():
    def charged(anchors):
        learner = fitted(OnlineLDML(anchors=anchors, margin=100), X[:99], y[:99])
        before = [stored.weight for stored in learner.rows()]
        learner.learn_one(row(X[99]), y[99])
        after = [stored.weight for stored in learner.rows()]
        return [i for i, weight in enumerate([*before, 1]) if after[i] != weight]

    assert charged("new") == [99]
    assert 99 not in charged("weighted")
