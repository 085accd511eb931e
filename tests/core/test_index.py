"""Search among enough rows to fill many boxes, against brute force in NumPy."""

import numpy as np
import pytest

from nearwise import OnlineLDML
from nearwise.memory.index import GROUP, USED
from tests.core.streams import reloaded, row


def clusters(random, rows):
    centres = np.random.default_rng(0).normal(size=(40, 7))
    return centres[random.integers(40, size=rows)] + 0.1 * random.normal(size=(rows, 7))


def noise(random, rows):
    return random.normal(size=(rows, 21))


def repeats(random, rows):
    return random.integers(4, size=(rows, 3)).astype(float)


def outliers(random, rows):
    return random.normal(size=(rows, 5)) * np.where(random.random((rows, 1)) < 0.02, 500, 1)


def check(learner, queries, k, **filters):
    rows = learner.rows(labels=filters.get("labels"), where=filters.get("where"))
    stored = learner.transform_many(np.array([list(each.features.values()) for each in rows]))
    place = {each.id: i for i, each in enumerate(rows)}
    answers = learner.neighbors_many(queries, k, **filters)
    for query, found in zip(learner.transform_many(queries), answers, strict=True):
        distances = np.linalg.norm(stored - query, axis=1)
        expected = np.sort(distances[distances <= filters.get("radius", np.inf)])[:k]
        assert len({near.id for near in found}) == len(expected)
        np.testing.assert_allclose([near.distance for near in found], expected, atol=1e-7)
        np.testing.assert_allclose([distances[place[n.id]] for n in found], expected, atol=1e-7)


@pytest.mark.parametrize("rank", ["auto", 2])
@pytest.mark.parametrize("draw", [clusters, noise, repeats, outliers])
def test_search_is_exact_while_rows_come_and_go(draw, rank):
    random = np.random.default_rng(1)
    learner = OnlineLDML(memory=8000, rank=rank, triplets=1)
    for rows in (7000, 1500):
        X = draw(random, rows)
        learner.learn_many(X, X[:, 0] > 0.5, meta=[{"site": i % 300} for i in range(rows)])
        ids = random.choice(learner.ids(), 200, replace=False).tolist()
        learner.remove_many(ids[:100])
        learner.learn_many(draw(random, 100), [True] * 100, ids=ids[100:])
        queries = np.vstack([draw(random, 34), X[-2:], 1e4 * X[:1]])
        check(learner, queries, 5)
    check(learner, queries[:3], 100, labels=[True], radius=0.7)
    check(learner, queries, 16, where={"site": 7})
    check(learner, queries[:3], 40, where={"site": {"gt": 100}})
    check(learner, queries[:3], 40, where={"site": 7})


def test_the_oldest_of_many_equal_rows_come_first():
    X = repeats(np.random.default_rng(0), 5000)
    learner = OnlineLDML(memory=3000)
    learner.learn_many(X, X[:, 0])
    equal = [id for id in learner.ids() if (X[id] == X[0]).all()]
    assert [near.id for near in learner.neighbors(row(X[0]), 20)] == equal[:20]


def test_search_is_exact_when_no_place_is_left_to_spare():
    random = np.random.default_rng(0)
    learner = OnlineLDML(memory=300)
    learner.learn_many(clusters(random, 300), random.integers(2, size=300))
    learner.frozen = True
    learner.learn_many(clusters(random, 900), random.integers(2, size=900))
    index = learner._engine.index
    assert index.counts[USED] == len(index.slot_at)
    check(learner, clusters(random, 20), 5)


@pytest.mark.parametrize("frozen", [False, True])
def test_boxes_stay_small_as_a_stream_replaces_the_memory(frozen):
    random = np.random.default_rng(0)
    learner = OnlineLDML(memory=8 * GROUP, triplets=1)
    for _ in range(2):
        learner.learn_many(random.random((8 * GROUP, 2)), random.integers(2, size=8 * GROUP))
        learner.frozen = frozen
    engine = learner._engine
    boxes = engine.index.tile_boxes[:8, 0].astype(float)
    sides = (boxes[:, 32:] - boxes[:, :32]).reshape(-1, 2) / np.ptp(engine.embedding.points, 0)[:2]
    assert np.median(sides.prod(1)) < 2 / 128


@pytest.mark.parametrize("draw", [clusters, repeats])
@pytest.mark.parametrize("target", ["label", "number"])
def test_answers_do_not_depend_on_the_order_in_the_index(draw, target):
    random = np.random.default_rng(0)
    X = draw(random, 4100)
    y = X[:, 0] + random.normal(size=len(X))
    live = OnlineLDML(memory=3000, target=target)
    live.learn_many(X[:4000], y[:4000] if target == "number" else y[:4000] > 1)
    loaded = reloaded(live)
    assert not np.array_equal(live._engine.index.place_of, loaded._engine.index.place_of)
    assert live.neighbors_many(X[4000:], 20) == loaded.neighbors_many(X[4000:], 20)
    assert live.predict_many(X[4000:]) == loaded.predict_many(X[4000:])


def test_an_index_with_no_boxes_finds_nothing():
    """With NUMBA_BOUNDSCHECK=1, this also shows that none is opened."""
    assert OnlineLDML().predict({"a": 1.0}).neighbors == []
