"""What holds for every learner, whatever its settings and its stream."""

import copy
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearwise.errors import InputError
from tests.core.streams import buried, fitted, reloaded, row, state

settings = st.fixed_dictionaries(
    {"seed": st.integers(0, 99)},
    optional={
        "rank": st.integers(1, 8),
        "memory": st.sampled_from([4, 16, 100]),
        "selection": st.just("random"),
        "weight_rate": st.sampled_from([0, 100]),
        "triplets": st.sampled_from([0, 1, 40]),
        "step": st.sampled_from([0, 0.9]),
        "margin": st.sampled_from([0, 100]),
        "absolute_margin": st.sampled_from([1, 1e150]),
        "scale": st.just(False),
        "residual_weight": st.sampled_from([0, 0.3, 1000]),
    },
)


@st.composite
def streams(draw):
    """Rows of very different scales, with gaps, repeats, junk and rows that have no label."""
    seed, width = draw(st.integers(0, 999)), draw(st.sampled_from([2, 5, 17, 40]))
    X, y = buried(draw(st.integers(1, 200)), width, seed)
    random = np.random.default_rng(seed)
    if draw(st.booleans()):
        X = X.round()
    X *= 10.0 ** random.integers(-6, 7, width)
    X[random.random(X.shape) < draw(st.sampled_from([0, 0.2]))] = np.nan
    X[random.random(X.shape) < draw(st.sampled_from([0, 0, 0.005]))] = 1e29
    X[0] = np.nan_to_num(X[0])
    return X, [None if random.random() < 0.1 else label for label in y.tolist()]


@given(settings, streams())
def test_the_metric_is_finite_and_positive_semidefinite(algorithm, settings, stream):
    matrix = fitted(algorithm(**settings), *stream).metric.matrix()
    assert np.isfinite(matrix).all()
    size = np.sqrt(np.diag(matrix))
    size[size == 0] = 1
    assert np.linalg.eigvalsh(matrix / np.outer(size, size)).min() > -1e-9


@given(settings, streams())
def test_distance_is_euclidean_after_the_transform(algorithm, settings, stream):
    X, y = stream
    learner = fitted(algorithm(**settings), X, y)
    vectors = learner.transform_many(X)
    for a, b in pairwise(range(min(len(X), 10))):
        rounding = 1e-7 * np.linalg.norm(vectors[[a, b]])
        distance = learner.distance(row(X[a]), row(X[b]))
        assert distance == pytest.approx(np.linalg.norm(vectors[a] - vectors[b]), abs=rounding)
        assert distance == learner.distance(row(X[b]), row(X[a]))
        assert learner.distance(row(X[a]), row(X[a])) == 0


@given(settings, streams(), st.integers(1, 30), st.sampled_from([None, [0, None], [2]]))
def test_neighbors_equal_brute_force(algorithm, settings, stream, k, labels):
    X, y = stream
    learner = algorithm(**settings)
    learner.learn_many(X, y)
    stored = [r for r in learner.rows() if r.features and (labels is None or r.label in labels)]
    for query in map(row, [X[0], X[-1] * 1.01, X[-1] * 1e4]):
        every = [(r.id, r.label, learner.distance(query, r.features)) for r in stored]
        assert learner.neighbors(query, k, labels) == sorted(every, key=lambda n: n[2])[:k]


@given(settings, streams(), st.lists(st.integers(0, 200), max_size=4))
def test_cuts_and_reloads_change_no_bit(algorithm, settings, stream, cuts):
    X, y = stream
    whole, single, cut = (algorithm(**settings) for _ in range(3))
    whole.learn_many(X, y)
    for values, label in zip(X, y, strict=True):
        single.learn_one(dict(reversed(row(values).items())), label)
    for start, stop in pairwise([0, *sorted(cuts), len(X)]):
        cut.learn_many(X[start:stop], y[start:stop])
        cut = reloaded(cut)
    assert state(single) == state(whole) == state(cut)


@given(settings, st.integers(0, 999))
def test_any_mix_of_calls_survives_reloads(algorithm, settings, seed):
    random = np.random.default_rng(seed)
    steady, restless = algorithm(**settings), algorithm(**settings)
    for turn in range(40):
        x, label = row(random.normal(size=2 + turn // 10)), [None, "a", "b"][random.integers(3)]
        calls = [("learn_one", x, label)] * 4 + [("publish",)]
        if steady.stored:
            id, other = random.choice([r.id for r in steady.rows()], 2).tolist()
            calls += [("remove", id), ("relabel", id, label), ("learn_triplet", id, x, other)]
            calls += [("learn_pair", x, id, turn % 2), ("mutate", {"frozen": turn % 3 == 0})]
            calls += [("mutate", {"memory": 4 + turn % 7})]
        name, *arguments = calls[random.integers(len(calls))]
        for learner in (steady, restless):
            getattr(learner, name)(*arguments)
        restless = reloaded(restless) if turn % 5 == 0 else restless
        assert restless.neighbors(x) == steady.neighbors(x)
    assert state(restless) == state(steady)


@given(st.integers(0, 999), st.sampled_from(["auto", 3]))
def test_units_do_not_matter(algorithm, seed, rank):
    """Powers of two round alike, so the models must be equal, not just close."""
    X, y = buried(150, seed=seed)
    other = X * 2.0 ** np.random.default_rng(seed).integers(-200, 200, X.shape[1])
    plain, scaled = fitted(algorithm(rank), X, y), fitted(algorithm(rank), other, y)
    np.testing.assert_array_equal(scaled.transform_many(other), plain.transform_many(X))


def test_offsets_and_any_units_matter_no_more_than_rounding(algorithm):
    X, y = buried(150)
    other = X * [1e-9, 3, 1e12, 0.1, 7, 1] + [1e-4, 1e6, -1e15, 273.15, 0, 1.7e9]
    plain, moved = fitted(algorithm(), X, y), fitted(algorithm(), other, y)
    np.testing.assert_allclose(moved.transform_many(other), plain.transform_many(X), atol=1e-3)


@given(settings, streams())
def test_queries_and_rejected_rows_change_nothing(algorithm, settings, stream):
    X, y = stream
    learner = algorithm(**settings)
    learner.learn_many(X, y)
    twin, x = copy.deepcopy(learner), row(X[0]) | {"never learned": 1}
    learner.neighbors(x), learner.distance(x, {}), learner.transform_one(x), learner.hardest()
    learner.metric.explain(x, {}), learner.neighbors_many(X[:1]), learner.transform_many(X)
    for rejected in (
        lambda: learner.learn_one(x | {"new": 1, 0: "text"}, "new label"),
        lambda: learner.learn_one(x, ["a list"]),
        lambda: learner.learn_one(x | {None: 1}, 1),
        lambda: learner.learn_one(x, 1, meta={1, 2}),
        lambda: learner.learn_many(np.vstack([X, X[0] + np.inf]), [*y, 1]),
        lambda: learner.learn_many(X, [*y, 1]),
        lambda: learner.learn_triplet(x, x, {0: "text"}),
        lambda: learner.mutate({"triplets": 2, "step": -1}),
    ):
        with pytest.raises(InputError):
            rejected()
    assert state(fitted(learner, X, y)) == state(fitted(twin, X, y))


@given(settings, streams())
def test_memory_is_bounded(algorithm, settings, stream):
    learner = fitted(algorithm(**settings), *stream)
    unlabelled = stream[1].count(None)
    labelled = len(stream[1]) - unlabelled
    assert sum(learner.labels.values()) == min(labelled, learner.capacity.labelled)
    assert learner.stored == min(labelled, learner.capacity.labelled) + min(
        unlabelled, learner.capacity.waiting
    )
    assert learner.nbytes <= learner.max_nbytes(len(learner.features))
