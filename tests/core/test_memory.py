import weakref

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearwise import KNNClassifier, OnlineLDML
from nearwise.errors import UnknownIdError
from nearwise.memory.slots import OLDER
from tests.core.streams import buried, fitted, reloaded, saved


@given(st.lists(st.sampled_from([None, "a", "a", "a", "b", "c", "remove"]), max_size=120))
def test_the_oldest_row_leaves_unless_its_label_is_rare(events):
    learner, kept = OnlineLDML(memory=6), {}
    for id, label in enumerate(events):
        if label == "remove":
            if kept:
                learner.remove(gone := list(kept)[id % len(kept)])
                del kept[gone]
            continue
        rivals = [i for i in kept if (kept[i] is None) == (label is None)]
        sizes = {i: list(kept.values()).count(kept[i]) for i in rivals}
        learner.learn_one({"x": id}, label, id=id)
        if len(rivals) == 6:
            (gone,) = (i for i in kept if i not in learner)
            if 2 * sizes[rivals[0]] < max(sizes.values()):
                assert sizes[gone] == max(sizes.values())
            else:
                assert gone == rivals[0]
            del kept[gone]
        kept[id] = label
        assert [(r.id, r.label, r.features) for r in learner.rows()] == [
            (i, kept[i], {"x": i}) for i in kept
        ]


def test_a_rare_label_outlasts_a_flood():
    learner = fitted(OnlineLDML(memory=100), buried(5010)[0], ["fault"] * 10 + ["normal"] * 5000)
    assert learner.labels == {"fault": 10, "normal": 90}
    assert all(id in learner for id in range(4998, 5010))


def test_a_balanced_memory_keeps_each_labels_newest_rows():
    learner = fitted(OnlineLDML(memory=4, eviction="balance"), np.ones((9, 1)), list("aaabbbbbb"))
    assert learner.ids() == [2, 6, 7, 8]


def payments(rows, seed=0):
    """About 2% fraud, which the first two features make likelier."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 4))
    return X, random.random(rows) < 1 / (1 + np.exp(5.5 - 1.6 * X[:, 0] - 1.2 * X[:, 1]))


def test_the_rows_kept_stand_for_those_of_each_time():
    X, y = payments(20_000)
    memory = fitted(OnlineLDML(memory=2000), X, y)._engine.memory
    common = np.flatnonzero(memory.slots.label == memory.code_of[False])
    totals = np.bincount(memory.slots.serial[common] // 2000, memory.stands_for(common))
    np.testing.assert_allclose(totals, (~y).reshape(10, -1).sum(1), rtol=0.05)


@pytest.mark.parametrize(
    "clock", [lambda t: t // 2000 % 7, lambda t: np.sin(t / 2500), np.negative]
)
def test_a_feature_that_follows_time_does_not_make_a_rare_label_likely(clock):
    X, y = payments(19_000)
    X = np.c_[X, clock(np.arange(len(X)))]
    model = KNNClassifier(fitted(OnlineLDML(memory=2000), X[:18_000], y[:18_000]))
    assert model.predict_many(X[18_000:]).mean() < 0.05
    assert model.predict_many(np.c_[X[18_000:, :4], X[3000:4000, 4]]).mean() < 0.05


def test_the_default_memory_is_large_unless_rows_are_wide_and_costs_nothing_until_used():
    narrow = fitted(OnlineLDML(), *buried(50, 54))
    wide = fitted(OnlineLDML(), *buried(3, 768))
    assert narrow.capacity.labelled == 100_000 < narrow.capacity.waiting
    assert 8192 < wide.capacity.labelled < 100_000
    assert wide.max_nbytes(768) == pytest.approx(2 * 256e6, rel=0.02)
    assert narrow.nbytes < 300_000
    assert OnlineLDML(memory=50).capacity == (50, 50)


def test_rows_can_wait_for_longer_than_labelled_ones_stay():
    X, y = buried(500)
    learner = fitted(OnlineLDML(memory=50, waiting=500), X)
    assert learner.relabel_many(range(500), y) == []
    assert learner.labelled == 50


def test_an_id_that_has_left_does_not_fail_a_batch_of_labels():
    learner = fitted(OnlineLDML(memory=4), buried(6)[0])
    with pytest.warns(UserWarning, match="2 of 4 labels .* '0', '1'"):
        assert learner.relabel_many([0, 2, 1, 5], ["a", "b", "c", "d"]) == [0, 1]
    assert learner.labels == {"b": 1, "d": 1}


def test_labels_in_any_order_leave_each_labels_rows_in_order_of_arrival():
    X, y = buried(1500, 2)
    learner = fitted(OnlineLDML(), X)
    order = np.random.default_rng(0).permutation(1500)
    learner.relabel_many(order, y[order])
    slots = learner._engine.memory.slots
    for label in range(3):
        rows = np.flatnonzero(y == label)
        assert slots.links[rows[1:], OLDER].tolist() == rows[:-1].tolist()


def test_an_event_that_is_delivered_again_keeps_the_label_that_it_has_been_given():
    learner = OnlineLDML()
    learner.learn_many([[1], [2], [3]], ids=["a", "b", "c"])
    learner.relabel_many(["a", "b", "c"], ["fraud"] * 3)
    assert learner.learn_many([[1]], ids=["a"]).repeated == 1
    learner.learn_one({0: 2}, id="b", meta={"attempt": 2})
    learner.learn_one({0: 30}, id="c")
    assert [stored.label for stored in learner.rows()] == ["fraud", "fraud", None]


def test_a_row_with_no_values_is_stored_but_is_nobodys_neighbour():
    X, y = buried(40)
    X[[3, 7]] = np.nan
    learner = fitted(OnlineLDML(), X, y)
    learner.remove(3)
    for each in (learner, reloaded(learner)):
        assert each.row(7).features == {}
        assert {near.id for near in each.neighbors(0, k=40)} == set(range(40)) - {3, 7}
        assert 7 not in [near.id for near in each.predict(dict(enumerate(X[8:].mean(0)))).neighbors]


def test_a_new_row_is_found_before_the_next_publication():
    learner = fitted(OnlineLDML(), *buried(2000, 2))
    version = learner.metric.version
    learner.learn_one({0: 9, 1: 9}, id="new")
    assert learner.metric.version == version
    assert learner.neighbors({0: 9, 1: 9}, k=1) == [("new", None, 0)]


def test_a_late_label_makes_a_row_vote():
    learner = fitted(OnlineLDML(), *buried(50, 2))
    learner.learn_one({0: 9, 1: 9}, id="late")
    assert KNNClassifier(learner).predict_one({0: 9, 1: 9}) in (0, 1, 2)
    learner.relabel("late", "fault")
    assert KNNClassifier(learner).predict_one({0: 9, 1: 9}) == "fault"
    learner.relabel("late", None)
    assert "fault" not in learner.labels


def test_late_labels_teach_the_metric(algorithm):
    X, y = buried(600)
    learner = fitted(algorithm(), X)
    for id, label in enumerate(y):
        learner.relabel(id, label)
    assert set(list(learner.metric.importance())[:2]) == {0, 1}


def test_a_repeated_id_changes_nothing_or_replaces_the_row():
    learner = OnlineLDML()
    learner.learn_one({"x": 1, "y": None}, "a", id="r", meta={"by": "Ada"})
    before = saved(learner)
    learner.learn_one({"x": 1}, "a", id="r", meta={"by": "Ada"})
    assert saved(learner) == before
    learner.learn_many(pd.DataFrame({"x": [2, 3]}), ["b", "c"], ids=["r", "r"])
    assert [(r.id, r.label, r.features, r.meta) for r in learner.rows()] == [
        ("r", "c", {"x": 3}, None)
    ]


def test_meta_may_hold_numpy_numbers_and_come_in_any_order():
    learner = OnlineLDML()
    learner.learn_one({"x": 1}, id="r", meta={"a": np.int64(1), "b": np.arange(2)})
    learner.learn_one({"x": 1}, id="r", meta={"b": [0, 1], "a": 1})
    assert (learner.seen, learner.row("r").meta) == (1, {"a": 1, "b": [0, 1]})
    learner.learn_one({"x": 1}, id="r", meta={"b": [0, 1], "a": True})
    assert learner.seen == 2


def test_given_numbers_never_clash_with_automatic_ids():
    learner = OnlineLDML()
    learner.learn_many(np.ones((4, 1)), ids=[None, 7, None, "x"])
    learner.learn_one({0: 1})
    assert [r.id for r in learner.rows()] == [0, 7, 8, "x", 9]


def test_stored_rows_are_found_by_their_values():
    learner = fitted(OnlineLDML(), [[0, 1], [1, 0], [2, None], [2, 0], [0, 1]])
    assert learner.matching([[-0.0, 1], [2, None], [7, 7]]) == [0, 2, 4]


def test_rows_come_in_pages():
    learner = fitted(OnlineLDML(memory=20), *buried(50))
    first = learner.rows(limit=15)
    assert first + learner.rows(after=first[-1].serial) == learner.rows()


@pytest.mark.parametrize("call", ["row", "remove", "relabel"])
def test_an_id_that_has_left_says_so(call):
    learner = fitted(OnlineLDML(memory=4), np.ones((9, 1)), [1] * 9)
    with pytest.raises(UnknownIdError, match="raise `memory`"):
        getattr(learner, call)(0, *["a"] * (call == "relabel"))


def test_meta_counts_towards_the_size_while_it_is_stored():
    learner = fitted(OnlineLDML(memory=4), np.ones((4, 1)), [1] * 4)
    bare = learner.nbytes
    learner.learn_many(np.ones((9, 1)), [1] * 9, meta=["x" * 998] * 9)
    learner.remove(learner.rows()[1].id)
    assert learner.nbytes == bare + 3000


def test_arrays_are_freed_when_they_are_replaced_and_when_the_learner_goes():
    learner, arrays = OnlineLDML(), []
    for rows in (50, 500):
        learner.learn_many(np.arange(rows)[:, None], np.arange(rows) % 2)
        learner.neighbors({0: 1})
        arrays.append(weakref.ref(learner._engine.memory.slots.raw))
    assert [array() is None for array in arrays] == [True, False]
    learner.memory = 64
    assert arrays[1]() is None
    learner.neighbors({0: 1})
    last = weakref.ref(learner._engine.memory.slots.raw)
    del learner
    assert last() is None
