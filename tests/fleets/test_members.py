"""Readings, settings and baselines that go to every member."""

import pytest

from tests.fleets.conftest import FleetClient
from tests.monitor.client import MonitorClient, at, iso, span
from tests.monitor.rig import biased, normal

WIDE = "time,Unit,flow,level\n{0},Pump 1,1,5\n{0},Pump/1,2,6\n{1},Pump 1,3,7\n{1},,9,9\n"
LONG = (
    "time,Unit,tag,value\n{0},Pump 1,flow,1\n{0},Pump/1,flow,2\n{0},Pump/1,level,6\n"
    "{0},Pump 1,level,5\n{1},Pump 1,flow,3\n{1},Pump 1,level,7\n{1},,flow,9\n"
)


def stored(fleet):
    return {
        member["asset"]: [
            each["values"] for each in MonitorClient(fleet.http, member["monitor"]).readings()
        ]
        for member in fleet("GET")["members"]
    }


@pytest.mark.parametrize("layout", [WIDE, LONG])
def test_one_file_makes_a_monitor_for_each_asset_whatever_its_name(fleet, layout):
    file = layout.format(iso(0), iso(1))
    assert "names the units, set `asset=Unit`" in fleet.upload(file, 422)
    preview = fleet.upload(file, asset="unit", preview=True)
    assert (preview["accepted"], preview["members"][0]["roles"]["Unit"]) == (3, "asset")
    fleet("GET", status=404)
    answer = fleet.upload(file, asset="unit")
    assert any("names no asset" in warning for warning in answer["warnings"])
    assert fleet.upload(file, asset="unit")["accepted"] == 0
    assert stored(fleet) == {
        "Pump 1": [{"flow": 1, "level": 5}, {"flow": 3, "level": 7}],
        "Pump/1": [{"flow": 2, "level": 6}],
    }


def test_each_asset_has_its_own_repeated_hour_and_held_values(fleet):
    clocks = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
    lines = [f"2026-10-25 {c},{unit},{n}" for n, c in enumerate(clocks) for unit in ("a", "b")]
    fleet.upload("\n".join(["time,asset,x", *lines]), timezone="Europe/Berlin", resample="15min")
    held = [{"x": row // 2} for row in range(11)]
    assert stored(fleet) == {"a": held, "b": held}


def test_a_monitor_refuses_a_fleets_file_and_says_where_it_goes(http):
    lines = [f"{iso(row)},pump {unit},{row},{unit}.5" for row in range(30) for unit in range(3)]
    csv = {"content": "\n".join(["time,unit,a,b", *lines]), "headers": {"Content-Type": "text/csv"}}
    monitor = MonitorClient(http)
    assert "to a fleet, with `asset=unit`" in monitor("POST", "/readings", None, 422, **csv)
    assert "is for a fleet" in monitor("POST", "/readings?asset=unit", None, 422, **csv)


def test_a_refusal_names_its_assets_and_a_retry_doubles_nothing(fleet):
    readings = [{"asset": asset, "values": {"x": 1}} for asset in ("a", "b", 7)]
    readings[1]["time"] = 4e9
    retry = {"headers": {"Idempotency-Key": "once"}}
    for _ in range(2):
        detail = fleet("POST", "/readings", readings, 422, **retry)
        assert "of 'b' were not taken. Those of the other 2 are stored" in detail
    assert stored(fleet) == {"a": [{"x": 1}], "7": [{"x": 1}]}
    assert "asset" in fleet("POST", "/readings", {"values": {"x": 1}}, 422)
    crowd = [{"asset": number, "values": {"x": 1}} for number in range(1001)]
    assert "1,001 assets" in fleet("POST", "/readings", crowd, 422)


def test_an_asset_whose_baseline_fails_is_named_and_the_others_go_on(fleet):
    fleet.send("short", normal(20))
    fleet.send("calm", normal(340))
    fleet.send("faulty", normal(300))
    fleet.send("faulty", biased(40, 1), 300)
    body = {"ranges": [span(0, 299)]}
    preview = fleet("PUT", "/baseline?preview=true", body)
    assert [each["baseline"]["history"]["count"] for each in preview["members"]] == [0, 1]
    (failed,) = fleet("PUT", "/baseline", body)["failed"]
    assert (failed["asset"], "needs at least" in failed["error"]) == ("short", True)
    members = fleet("GET")["members"]
    assert [(each["asset"], each["state"]) for each in members] == [
        ("faulty", "alarm"),
        ("short", "no_baseline"),
        ("calm", "normal"),
    ]
    assert [members[0]["alarm"]] == fleet.member("faulty").alarms()
    (brief,) = [f for f in fleet.http.get("/v1/fleets").json()["fleets"] if f["name"] == fleet.name]
    assert brief["states"] == {"alarm": 1, "no_baseline": 1, "normal": 1}
    assert [each["asset"] for each in fleet("POST", "/rescore", {}, 202)["failed"]] == ["short"]


def test_settings_reach_every_member_and_a_deletion_only_those(fleet):
    neighbour = MonitorClient(fleet.http, f"{fleet.name}x.a")
    neighbour.send(normal(1))
    assert fleet("PUT", "", {"lags": 1}, 201) == fleet("PUT", "", {"lags": 1})
    assert "'lags'" in fleet("PUT", "", {}, 409)
    fleet.send("a", normal(1))
    config = fleet("PATCH", "", {"inputs": ["a"]})["config"]
    fleet("POST", "/readings", {"asset": "b", "time": at(0), "values": {"a": 1}})
    assert (config["lags"], config["inputs"]) == (1, ["a"])
    assert [fleet.member(asset)("GET")["config"] for asset in "ab"] == [config, config]
    fleet("DELETE", status=204)
    for gone in (fleet, fleet.member("a"), fleet.member("b")):
        gone("GET", status=404)
    assert neighbour("GET")["seen"] == 1


def test_a_fleet_takes_over_no_monitor_by_chance(fleet):
    fleet.member("old").send(normal(1))
    assert "would become members" in fleet("PUT", "", {}, 409)
    assert "would become members" in fleet.send("new", normal(1), status=409)
    assert "no dot" in FleetClient(fleet.http, "a.b")("PUT", "", {}, 422)


def test_a_member_that_is_made_by_its_own_name_has_the_fleets_settings(fleet):
    config = fleet("PUT", "", {"inputs": ["a"], "retention_days": 7}, 201)["config"]
    fleet.member("sent").send(normal(1))
    assert fleet.member("sent")("GET")["config"] == config
    assert fleet.member("put")("PUT", "", {"lags": 1}, 201)["config"] == config | {"lags": 1}
