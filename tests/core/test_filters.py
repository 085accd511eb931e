"""Search and upkeep under filters, against plain Python over every stored row."""

import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearwise import OnlineLDML
from nearwise.errors import InputError, UnknownIdError
from nearwise.memory.filters import MOST_FIELDS, parse
from tests.core.streams import buried, reloaded, row, state

ORDERED = [-1, 0, 1, 1.0, 2.5, 2**53, 2**53 + 1, "", "1", "2026-01-02", "é"]
VALUES = [*ORDERED, None, True, False]
COMPARE = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}

values = st.sampled_from(VALUES)
operands = {"in": st.lists(values, max_size=4)} | dict.fromkeys(COMPARE, st.sampled_from(ORDERED))
one = st.one_of([st.fixed_dictionaries({name: operand}) for name, operand in operands.items()])
positive = values | one | st.builds(operator.or_, one, one)
conditions = positive | st.fixed_dictionaries({"not": positive})
filters = st.dictionaries(st.sampled_from(["a", "b", "absent"]), conditions, max_size=2)


def comparable(a, b):
    return type(a) is type(b) or {type(a), type(b)} == {int, float}


def holds(value, condition):
    if not isinstance(condition, dict):
        return comparable(value, condition) and value == condition

    def check(name, operand):
        if name == "not":
            return not holds(value, operand)
        if name == "in":
            return any(holds(value, each) for each in operand)
        return comparable(value, operand) and COMPARE[name](value, operand)

    return all(check(*item) for item in condition.items())


def passes(meta, where):
    fields = meta if isinstance(meta, dict) else {}
    return all(holds(fields.get(name), condition) for name, condition in where.items())


def draw_meta(random):
    a = [*VALUES, [1], {"x": 1}][random.integers(len(VALUES) + 2)]
    return [None, "text", {"a": a}, *[{"a": a, "b": random.normal()}] * 4][random.integers(7)]


@given(st.lists(filters, min_size=1, max_size=3), st.sampled_from([2, 6]), st.integers(0, 999))
def test_filtered_search_equals_brute_force_while_rows_change(wheres, rank, seed):
    random, learner = np.random.default_rng(seed), OnlineLDML(rank=rank, memory=40)
    for turn in range(6):
        X, y = buried(30, seed=seed + turn)
        ids = random.integers(100, size=30)
        learner.learn_many(X.round(), y, ids=ids, meta=[draw_meta(random) for _ in X])
        changed, *removed = random.choice(learner.ids(), 4, replace=False).tolist()
        learner.set_meta(changed, draw_meta(random))
        learner.remove_many(removed)
        learner = [learner, learner.copy(), learner, reloaded(learner)][random.integers(4)]

        query, labels = learner.row(changed).features, [None, [0, 2]][random.integers(2)]
        k, exclude = int(random.integers(1, 20)), random.integers(100, size=20)
        for where in wheres:
            rows = [r for r in learner.rows() if labels is None or r.label in labels]
            rows = [r for r in rows if passes(r.meta, where)]
            assert learner.rows(labels=labels, where=where) == rows
            assert learner.ids(labels, where) == [r.id for r in rows]
            every = [(r.id, r.label, learner.distance(query, r.features)) for r in rows]
            every = sorted((n for n in every if n[0] not in exclude), key=lambda n: n[2])
            for radius in (None, 0, *(n[2] for n in every[2:3])):
                near = [n for n in every if radius is None or n[2] <= radius][:k]
                options = {"where": where, "radius": radius, "exclude": exclude}
                assert learner.neighbors(changed, k, labels, **options) == near
                assert learner.neighbors_many([list(query.values())], k, labels, **options) == [
                    near
                ]


@pytest.mark.parametrize("size", [1e-4, 1, 100, 1e9])
def test_wide_rows_with_outliers_and_near_copies_are_searched_exactly(size):
    X, y = buried(400, width=150)
    X[::7, 100] += size
    X[200:300] = X[0] + size * X[200:300]
    learner = OnlineLDML(rank=8)
    learner.learn_many(X[:150], y[:150])
    learner.frozen = True  # Later rows lie far outside the scale.
    learner.learn_many(X[150:], y[150:])
    learner.remove_many(range(1, 400, 9))
    for query in map(row, [X[0], X[3], X[154], X[250] * 1.001, X[5] * size]):
        every = [(r.id, r.label, learner.distance(query, r.features)) for r in learner.rows()]
        assert learner.neighbors(query, 7) == sorted(every, key=lambda n: n[2])[:7]


@pytest.fixture
def shop():
    learner = OnlineLDML()
    learner.learn_many(*buried(200), meta=[{"site": i % 10} for i in range(200)])
    return learner


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("site", "must map names"),
        ({1: 2}, "must map names"),
        ({"site": [1, 2]}, "for 'site'.*use {\"in\""),
        ({"site": {}}, "empty"),
        ({"site": {"$lt": 1}}, "not one of in, not, lt"),
        ({"site": {"in": "north"}}, "takes a list"),
        ({"site": {"lt": None}}, "number or text"),
        ({"site": {"gt": float("nan")}}, "finite"),
        ({"site": {"not": {"not": 1}}}, "cannot hold another"),
        (dict.fromkeys(map(str, range(17))), "may name 16"),
    ],
)
def test_a_bad_filter_is_refused_with_rows_or_without(shop, where, cause):
    for ask in (parse, lambda where: shop.neighbors(0, where=where)):
        with pytest.raises(InputError, match=cause):
            ask(where)


@pytest.mark.parametrize(
    "options", [{"radius": -1}, {"radius": float("nan")}, {"radius": "1"}, {"exclude": "12"}]
)
def test_a_bad_radius_or_exclusion_is_refused(shop, options):
    with pytest.raises(InputError, match=next(iter(options))):
        shop.neighbors(0, **options)


def test_the_index_stays_small(shop):
    for field in range(MOST_FIELDS):
        shop.ids(where={str(field): 1})
    full = shop.nbytes
    shop.ids(where={"one more": 1})
    assert shop.nbytes == full
    for value in range(2000):
        shop.set_meta(0, {"one more": -value})
    assert shop.nbytes < full + 500 * 128
    assert shop.ids(where={"one more": {"lt": 0}}) == [0]


def test_a_copy_has_an_index_of_its_own(shop):
    before, twin = shop.ids(where={"site": 3}), shop.copy()
    twin.set_meta(3, {"site": -1})
    assert shop.ids(where={"site": 3}) == before == [3, *twin.ids(where={"site": 3})]


def test_new_meta_moves_and_teaches_nothing(shop):
    before, old = state(shop), shop.row(7)
    shop.set_meta(7, ["other"])
    assert shop.row(7) == old._replace(meta=["other"])
    shop.set_meta(7, old.meta)
    assert state(shop) == before


def test_removing_many_counts_the_rows_that_were_stored(shop):
    assert shop.remove_many([1, 1, 2, "unknown"]) == 2
    assert shop.ids() == [0, *range(3, 200)]


def test_many_constraints_teach_as_single_ones_with_one_publication(shop):
    twin, version, new = shop.copy(), shop.metric.version, row(np.ones(6))
    twin.frozen = True
    shop.learn_constraints(
        [
            ("similar", 0, 1),
            ("dissimilar", 2, new),
            ("triplet", 3, 4, 5),
            ["quadruplet", 6, 7, 8, 9],
        ]
        * 20
    )
    for _ in range(20):
        twin.learn_pair(0, 1)
        twin.learn_pair(2, new, similar=False)
        twin.learn_triplet(3, 4, 5)
        twin.learn_quadruplet(6, 7, 8, 9)
    twin.frozen = False
    twin.publish()
    assert shop.metric.version == version + 1
    np.testing.assert_allclose(shop.metric.matrix(), twin.metric.matrix())


def test_many_relabels_publish_once(shop):
    version = shop.metric.version
    shop.relabel_many(range(100), ["x", None] * 50)
    assert shop.metric.version == version + 1
    assert shop.ids(["x"]) == list(range(0, 100, 2))
    assert shop.ids([None]) == list(range(1, 100, 2))


def test_one_bad_entry_leaves_the_learner_as_it_was(shop):
    before, good = state(shop), ("similar", 0, 1)
    with pytest.raises(UnknownIdError, match="Constraint 1"):
        shop.learn_constraints([good, ("similar", 0, "unknown")])
    with pytest.raises(InputError, match=r"Constraint 1.*'triplet' and 3"):
        shop.learn_constraints([good, ("triplet", 0, 1)])
    with pytest.raises(InputError):
        shop.relabel_many([0, 1], ["x", ["x"]])
    with pytest.raises(InputError, match="2 rows but 1 labels"):
        shop.relabel_many([0, 1], ["x"])
    assert state(shop) == before
