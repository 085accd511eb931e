import numpy as np
import pytest

from nearwise import FaultLibrary, ProcessMonitor, snapshot
from nearwise.errors import InputError, UnknownIdError
from tests.core.streams import reloaded
from tests.monitor.rig import biased, eventful, fitted, named, normal

TAGS = 12


def fault(tag, by=2.0, seed=1):
    return biased(150, tag, by, TAGS, seed)


def noisy(tag, seed):
    return fault(tag, np.random.default_rng(seed).normal(size=150), seed)


@pytest.fixture
def taught():
    monitor = fitted(TAGS)
    monitor.add_episode(fault(1, seed=2), "high")
    monitor.add_episode(fault(1, -2, seed=3), "low")
    monitor.add_episode(fault(4, seed=4), "leak")
    monitor.add_episode(noisy(7, seed=5), "rattle")
    return monitor


def test_known_faults_are_named_and_others_are_unknown(taught):
    assert named(taught, fault(1)) == "high"
    assert named(taught, fault(1, -2)) == "low"
    assert named(taught, noisy(7, seed=6)) == "rattle"
    assert [named(taught, fault(tag)) for tag in (0, 2, 9)] == ["unknown"] * 3


@pytest.mark.parametrize("by", [1.3, 2, 4])
def test_a_weaker_or_stronger_case_keeps_its_name(taught, by):
    assert named(taught, fault(4, by)) == "leak"


def test_a_violent_fault_that_is_over_does_not_colour_the_next(taught):
    rows = np.vstack([fault(9, by=100), normal(25, TAGS, seed=6), fault(4)[:40]])
    assert taught.observe_many(rows)[-1].fault == "leak"


def test_a_late_label_is_known_the_next_time(taught):
    assert named(taught, fault(9)) == "unknown"
    taught.add_episode(fault(9), ("pump", 2))
    assert named(taught, fault(9, seed=7)) == taught.alarm.fault == ("pump", 2)


def test_a_long_episode_pushes_out_no_earlier_case_of_its_fault():
    monitor = fitted(TAGS, memory=512)
    monitor.add_episode(fault(1, seed=2), "leak")
    monitor.add_episode(fault(4, seed=3), "wear")
    monitor.add_episode(biased(3000, 7, tags=TAGS), "leak")
    assert [named(monitor, fault(tag, seed=6)) for tag in (1, 4, 7)] == ["leak", "wear", "leak"]


def test_an_episode_that_looks_normal_names_nothing():
    monitor = fitted(false_alarm_rate=0.001)
    monitor.add_episode(normal(1000)[:30], "ghost")
    assert named(monitor, biased(50, 1)) == "unknown"


def test_rows_under_the_limit_teach_too():
    monitor, faint = fitted(TAGS, false_alarm_rate=1e-6), fault(4, 0.15)
    assert not any(verdict.alarm for verdict in monitor.observe_many(faint))
    monitor.add_episode(faint, "leak")
    monitor.add_episode(fault(1), "bias")
    assert named(monitor, fault(4, 0.6, seed=2)) == "leak"


def test_candidates_are_ranked_even_for_an_unknown_fault(taught):
    both = fault(4) + 2 * np.eye(TAGS)[9]
    verdicts = taught.observe_many(np.vstack([normal(20, TAGS, seed=9), both]))
    assert all(bool(verdict.candidates) == (verdict.fault is not None) for verdict in verdicts)
    labels, shares = zip(*verdicts[-1].candidates, strict=True)
    assert (verdicts[-1].fault, labels[0], len(set(labels))) == ("unknown", "leak", 3)
    assert sorted(shares, reverse=True) == list(shares)
    assert 0.75 < sum(shares) <= 1
    assert taught.alarm.candidates[0].label == "leak"


def test_a_renamed_or_removed_label_leaves_the_open_alarm_too(taught):
    taught.observe_many(fault(4))
    taught.rename_episode(3, "seep")
    assert (taught.alarm.fault, taught.alarm.candidates[0].label) == ("seep", "seep")
    assert taught.observe_many(fault(4))[-1].fault == taught.episodes[3] == "seep"
    taught.remove_episode(3)
    assert taught.alarm.fault == "unknown"
    assert "seep" not in dict(taught.alarm.candidates)


@pytest.mark.parametrize("removed", [0, 1, 2])
def test_removing_an_episode_equals_never_having_added_it(removed):
    episodes = [(biased(80, tag, seed=10 + tag), f"bias {tag}") for tag in (1, 4, 5)]
    undone, never = fitted(memory=64), fitted(memory=64)
    ids = [undone.add_episode(*episode) for episode in episodes]
    undone.remove_episode(ids[removed])
    for episode in episodes[:removed] + episodes[removed + 1 :]:
        never.add_episode(*episode)
    assert undone.observe_many(*eventful()) == never.observe_many(*eventful())
    distances = [[m.distance for m in each.similar(biased(30, 1))] for each in (undone, never)]
    assert distances[0] == distances[1]
    with pytest.raises(UnknownIdError):
        undone.remove_episode(ids[removed])
    assert undone.add_episode(*episodes[0]) == 4


def test_episodes_are_learned_again_under_each_baseline():
    early, late = ProcessMonitor(), fitted()
    for monitor in (early, late):
        monitor.add_episode(biased(80, 1), "one")
        monitor.add_episode(biased(80, 4), "four")
    early.fit_baseline(normal(300, seed=9)[:, :4])
    early.fit_baseline(normal(1000))
    verdicts = early.observe_many(*eventful())
    assert verdicts == late.observe_many(*eventful())
    assert {"one", "four"} <= {verdict.fault for verdict in verdicts}


def test_changing_the_callers_array_changes_no_episode():
    monitor, rows = fitted(), biased(80, 1)
    monitor.add_episode(rows, "bias")
    rows[:] = 0
    monitor.configure(seed=1)
    assert named(monitor, biased(80, 1, seed=2)) == "bias"


def test_similar_episodes_come_nearest_first(taught):
    taught.add_episode(fault(4, seed=8), "seep")
    matches = taught.similar(fault(4)[:40], k=3)
    assert {match[:2] for match in matches[:2]} == {(3, "leak"), (5, "seep")}
    assert matches[0].distance <= matches[1].distance < matches[2].distance / 2
    with pytest.raises(InputError, match="Set one first"):
        ProcessMonitor().similar(fault(4))


def test_more_labels_than_the_library_has_rows():
    monitor = fitted(memory=16)
    for label in range(40):
        monitor.add_episode(biased(5, label % 6, by=5, seed=label), label)
    assert len(monitor.faults) <= 16
    assert named(reloaded(monitor), biased(5, 3, by=5, seed=39)) in monitor.faults


def test_a_sensor_that_was_dead_in_the_episode_may_be_alive_in_the_next():
    monitor, rows = fitted(TAGS), fault(4, seed=2)
    rows[:, 0] = np.nan
    monitor.add_episode(rows, "leak")
    assert named(reloaded(monitor), fault(4)) == "leak"


@pytest.mark.parametrize("theirs", [9, 10])
def test_what_a_copy_has_learned_is_taken_over_only_after_the_same_change(taught, theirs):
    other = taught.copy()
    other.add_episode(fault(theirs), "new")
    assert "new" in other.faults
    taught.add_episode(fault(9), "new")
    unlearned = taught.nbytes
    taught.take_faults(other.fault_library)
    assert (taught.nbytes > unlearned) == (theirs == 9)
    assert named(taught, fault(9, seed=7)) == "new"


def test_a_fault_carries_over_to_a_like_unit_with_its_own_baseline(taught):
    def other_unit(rows):
        """It has other scales and levels, and one more tag."""
        return np.c_[3 * rows + 100, np.random.default_rng(0).normal(size=len(rows))]

    monitor = ProcessMonitor()
    monitor.fit_baseline(other_unit(normal(1000, TAGS, seed=11)))
    assert named(monitor, other_unit(fault(4))) == "unknown"
    state = snapshot.pack(*taught.fault_library.to_state())
    ids = list(map(monitor.adopt, FaultLibrary.from_state(*snapshot.unpack(state)).signatures))
    monitor = reloaded(monitor)
    assert [named(monitor, other_unit(fault(tag))) for tag in (1, 4, 9)] == [
        "high",
        "leak",
        "unknown",
    ]
    monitor.rename_episode(ids[2], "seep")
    assert monitor.similar(other_unit(fault(4)))[0].label == "seep"
    assert monitor.signature(ids[2]).label == "seep"
    monitor.remove_episode(ids[2])
    assert named(monitor, other_unit(fault(4))) == "unknown"
    with pytest.raises(InputError, match="lack most"):
        fitted(40).adopt(taught.signature(1))
