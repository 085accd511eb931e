"""What members gain from each other: faults, a comparison, and common causes."""

import numpy as np
import pytest

from tests.monitor.client import MonitorClient, iso, span
from tests.monitor.rig import biased, normal
from tests.servers import wait_until


def fault(pumps, number, first, tag=1, **size):
    """A fault of 30 rows, and 30 calm ones. Gives its alarm."""
    rows = np.vstack([biased(30, tag, seed=first, **size), normal(30, seed=first + 1)])
    (member,) = pumps.send(f"p{number}", rows + 7 * number, first)["members"]
    return member["alarms"][-1]


def await_adopted(member, *labels):
    def adopted():
        return [each["label"] for each in member("GET")["adopted"]] == list(labels)

    wait_until(adopted, "the shared faults", 30)


def test_a_fault_taught_on_one_member_is_named_on_another_until_it_is_removed(pumps):
    teacher, pupil = pumps.member("p0"), pumps.member("p1")
    fault(pumps, 0, 300)
    teacher.label(300, 329, "leek")
    await_adopted(pupil, "leek")
    alarm = fault(pumps, 1, 300)
    assert (alarm["fault"], alarm["learned_on"]) == ("leek", [teacher.name])
    assert (fault(pumps, 1, 360, tag=4)["fault"], teacher("GET")["adopted"]) == ("unknown", [])
    teacher("PATCH", "/labels/1", {"label": "leak"})
    await_adopted(pupil, "leak")
    assert fault(pumps, 1, 420)["fault"] == "leak"
    teacher("DELETE", "/labels/1", status=204)
    await_adopted(pupil)
    assert fault(pumps, 1, 480)["fault"] == "unknown"


def test_a_monitor_that_joins_learns_and_one_that_leaves_takes_its_faults_along(pumps):
    fault(pumps, 0, 300)
    pumps.member("p0").label(300, 329, "leak")
    pumps.send("new", normal(1))
    await_adopted(pumps.member("new"), "leak")
    leaver = MonitorClient(pumps.http)
    pumps.member("new")("POST", "/rename", {"name": leaver.name})
    await_adopted(leaver)
    await_adopted(pumps.member("p1"), "leak")
    pumps.member("p0")("DELETE", status=204)
    await_adopted(pumps.member("p1"))


def test_peers_show_a_unit_that_was_weak_from_the_start(fleet):
    rng = np.random.default_rng(0)
    shared = normal(400)
    fleet("PUT", "", {"inputs": ["a"]}, 201)
    assert "3 members" in fleet("GET", "/peers", status=422)
    for number in range(6):
        rows = shared + rng.normal(0, 0.1, shared.shape)
        rows[:, 0] += 9 * (number == 1)  # An input.
        rows[:, 2] -= 1 * (number == 4)
        rows[100:110, 3] *= number != 2  # A brief trip.
        fleet.send(f"p{number}", rows[number:], number)
    weak, *others = fleet("GET", "/peers")["members"]
    (tag,) = weak["tags"]
    assert (weak["asset"], tag["tag"]) == ("p4", "c")
    assert (tag["offset"], tag["relative"]) == pytest.approx((-1, -0.02), rel=0.1)
    assert max(each["oddness"] for each in others) < weak["oddness"] / 5


def test_alarms_that_open_on_half_of_the_fleet_at_once_have_a_common_cause(pumps):
    fault(pumps, 3, 300)
    for number in range(3):
        fault(pumps, number, 400 + 2 * number, tag=4)
    (cause,) = pumps("GET", "/causes")["causes"]
    assert cause["alarms"] == {f"{pumps.name}.p{number}": [1] for number in range(3)}
    assert (cause["tags"], cause["unacknowledged"]) == ([{"tag": "e", "alarms": 3}], 3)
    assert iso(400) <= cause["start"] < cause["end"] <= iso(406)
    assert pumps("GET", "/causes", params=span(300, 350))["causes"] == []
    listed = [(each["monitor"][-2:], each["common_cause"]) for each in pumps.alarms()["alarms"]]
    assert listed == [*((f"p{number}", cause["start"]) for number in (2, 1, 0)), ("p3", None)]
    assert pumps.alarms(limit=1)["alarms"][0]["common_cause"] == cause["start"]


@pytest.mark.parametrize("own", [{"tag": 1}, {"tag": 4, "by": 30}], ids=["other tags", "far worse"])
def test_a_members_own_fault_is_no_part_of_a_common_cause(pumps, own):
    for number in range(3):
        fault(pumps, number, 400, tag=4)
    fault(pumps, 3, 400, **own)
    (cause,) = pumps("GET", "/causes")["causes"]
    assert sorted(cause["alarms"]) == [f"{pumps.name}.p{number}" for number in range(3)]
    alone = [each["monitor"] for each in pumps.alarms()["alarms"] if not each["common_cause"]]
    assert alone == [f"{pumps.name}.p3"]


def test_alarms_of_different_tags_have_no_common_cause(pumps):
    for number in range(4):
        fault(pumps, number, 400, tag=number)
    assert pumps("GET", "/causes")["causes"] == []


def test_a_cause_that_moves_two_tags_is_one_whichever_leads(pumps):
    for number in range(4):
        rows = normal(30, seed=5) + 7 * number
        rows[:, [1, 4]] += [2, 2] if number % 2 else [2.6, 2]
        pumps.send(f"p{number}", rows, 400)
    (cause,) = pumps("GET", "/causes")["causes"]
    assert [each["alarms"] for each in cause["tags"]] == [2, 2]


@pytest.mark.parametrize("order", ["start", "severity"])
def test_the_list_of_all_alarms_comes_in_pages(pumps, order):
    for first in (300, 360):
        for number in range(4):
            fault(pumps, number, first)
    pumps.member("p2")("POST", "/alarms/1/acknowledge")
    whole = pumps.alarms(order=order)["alarms"]
    ranks = [alarm[order] for alarm in whole]
    assert (len(whole), ranks) == (8, sorted(ranks, reverse=True))
    paged, query = [], {"order": order, "limit": 3}
    while query.get("before", True):
        page = pumps.alarms(**query)
        paged += page["alarms"]
        query["before"] = page["next"]
    assert paged == whole
    assert [each["monitor"][-2:] for each in pumps.alarms(acknowledged=True)["alarms"]] == ["p2"]
    everyones = pumps.http.get("/v1/alarms?limit=1000").json()["alarms"]
    assert all(alarm in everyones for alarm in whole)
    statuses = [pumps.http.get(f"/v1/alarms?{q}").status_code for q in ("fleet=none", "before=1")]
    assert statuses == [404, 422]


def test_a_member_adopts_a_fault_once_its_baseline_has_the_tags(pumps):
    late = pumps.member("late")
    late.send(normal(300), tags=list("uvwxyz"))
    late.set_baseline(0, 299)
    pumps.send("p0", biased(30, 1), 300)
    pumps.member("p0").label(300, 329, "leak")
    await_adopted(pumps.member("p3"), "leak")
    late.send(normal(300))
    late.set_baseline(300, 599)
    await_adopted(late, "leak")
