import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearwise import KNNClassifier, OnlineLDML
from nearwise.errors import UnknownIdError
from tests.core.streams import buried, fitted, saved


@given(st.lists(st.sampled_from([None, "a", "a", "a", "b", "c", "remove"]), max_size=120))
def test_the_oldest_row_of_the_largest_label_leaves(events):
    learner, kept = OnlineLDML(memory=6), {}
    for id, label in enumerate(events):
        if label == "remove":
            if kept:
                learner.remove(gone := list(kept)[id % len(kept)])
                del kept[gone]
            continue
        rivals = [i for i in kept if (kept[i] is None) == (label is None)]
        if len(rivals) == 6:
            del kept[max(rivals, key=lambda i: list(kept.values()).count(kept[i]))]
        kept[id] = label
        learner.learn_one({"x": id}, label, id=id)
        assert [(r.id, r.label, r.features) for r in learner.rows()] == [
            (i, kept[i], {"x": i}) for i in kept
        ]


def test_a_rare_label_outlasts_a_flood():
    learner = fitted(OnlineLDML(memory=100), buried(5010)[0], ["fault"] * 10 + ["normal"] * 5000)
    assert learner.labels == {"fault": 10, "normal": 90}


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
    learner.learn_many([[2], [3]], ["b", "c"], ids=["r", "r"])
    assert [(r.id, r.label, r.features, r.meta) for r in learner.rows()] == [
        ("r", "c", {0: 3}, None)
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
