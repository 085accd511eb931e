"""Soft sensors on a monitor, over HTTP."""

import shutil
import struct
import subprocess

import numpy as np
import pytest

from nearwise import SoftSensor
from nearwise_service.client import Client
from nearwise_service.monitors.sensors import estimates, learning
from nearwise_service.runtime import jobs, registry
from tests.monitor.client import MonitorClient, at, iso
from tests.pages import blocks
from tests.sensor.test_soft_sensor import LAB, X
from tests.servers import in_process, wait_until
from tests.service.test_erasure import files

TAGS = list(X.columns)
ROWS = X.to_numpy()
SAMPLED = range(16, 400, 8)
SAMPLES = "/sensors/purity/samples"


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jobs, "STALLED_SECONDS", 0.2)
        with in_process(tmp_path_factory.mktemp("store") / "nearwise.db") as client:
            yield client


def labs(rows):
    return [{"time": at(row), "value": LAB[row]} for row in rows]


def send(monitor, start, stop):
    return monitor.send(ROWS[start:stop], start, TAGS)["verdicts"]


def purity(verdicts):
    return [list(each["estimates"]["purity"].values()) for each in verdicts]


def caught_up(monitor):
    wait_until(lambda: not monitor("GET", "/sensors/purity")["learning"], "the sensor")
    return monitor("GET", "/sensors/purity")


def upload(monitor, text, status=200, **query):
    headers = {"Content-Type": "text/csv"}
    return monitor("POST", SAMPLES, status=status, content=text, headers=headers, params=query)


@pytest.fixture
def monitor(http):
    monitor = MonitorClient(http)
    send(monitor, 0, 400)
    return monitor


@pytest.fixture
def taught(monitor):
    monitor("POST", SAMPLES, labs(SAMPLED))
    return monitor


@pytest.fixture(scope="module")
def library():
    """The library's estimates for rows 400 to 419."""
    sensor = SoftSensor()
    sensor.observe_many(X[:400], at(np.arange(400)))
    sensor.learn_many(LAB[SAMPLED], at(np.array(SAMPLED)))
    return [each[:2] for each in sensor.observe_many(X[400:420], at(np.arange(400, 420)))]


def test_estimates_reach_verdicts_readings_events_and_gauges(taught, library):
    with taught.events() as events:
        verdicts = send(taught, 400, 401) + send(taught, 401, 420)
        assert next(events)[2] == verdicts[0]
    np.testing.assert_allclose(purity(verdicts), library, rtol=1e-6)
    gauges = taught.gauges()
    assert [gauges["estimate"], gauges["estimate_spread"]] == purity(verdicts)[-1]
    taught.set_baseline(0, 299)
    assert purity(taught.readings(start=iso(400))) == purity(verdicts)
    state = taught("GET", "/sensors/purity")
    assert (state["samples"], state["learned"], state["tags"][0]["tag"]) == (48, 48, "feed")
    assert state["better"]
    assert taught("GET", "/sensors") == {"sensors": [state]}


def test_workers_restarts_and_a_rename_change_no_estimate(database, library, monkeypatch):
    store = database.new_schema()
    monkeypatch.setattr(learning, "STEP_SECONDS", 0.02)
    with in_process(store) as http, in_process(store, snapshot_every=7) as second:
        first = MonitorClient(http)
        other = MonitorClient(second, first.name)
        send(first, 0, 400)
        other("POST", SAMPLES, labs(SAMPLED[:40]))
        first("POST", SAMPLES, labs(SAMPLED[40:]))
        verdicts = [send((first, other)[row % 2], row, row + 1)[0] for row in range(400, 410)]
        first("POST", "/rename", {"name": "column"})
    with in_process(store) as http:
        verdicts += send(MonitorClient(http, "column"), 410, 420)
    np.testing.assert_allclose(purity(verdicts), library, rtol=1e-6)


@pytest.mark.parametrize("backfilled", [False, True])
def test_lab_values_may_come_before_their_readings(http, library, backfilled):
    monitor = MonitorClient(http)
    monitor("PUT", "", {}, 201)
    assert monitor("POST", SAMPLES, labs(SAMPLED[::-1]))["sensor"]["waiting"] == 48
    if backfilled:
        send(monitor, 400, 401)
        assert "not used: 48" in caught_up(monitor)["warnings"][0]
    send(monitor, 0, 400)
    assert caught_up(monitor)["learned"] == 48
    np.testing.assert_allclose(purity(send(monitor, 400, 420)[1:]), library[1:], rtol=1e-6)


def test_a_mistyped_value_is_doubted_until_it_is_corrected_or_deleted(taught):
    answer = taught("POST", SAMPLES, [{"time": at(200), "value": 500}, *labs([208, 211])])
    assert [answer[count] for count in ("accepted", "corrected", "repeated")] == [1, 1, 1]
    assert iso(200) in answer["warnings"][0]
    (sample,) = taught("GET", SAMPLES, params={"start": at(200), "end": at(200)})["samples"]
    assert sample["use"] == "doubted"
    assert sample["estimate"]["value"] == pytest.approx(LAB[200], abs=5)
    assert taught("POST", SAMPLES, labs([200])[0])["warnings"] == []
    assert taught("DELETE", SAMPLES, params={"start": at(211)}) == {"deleted": 24}
    assert taught("GET", "/sensors/purity")["learned"] == 25


@pytest.mark.parametrize("deleted", [False, True])
def test_values_in_the_wrong_unit_can_be_taken_back(monitor, library, deleted):
    monitor("POST", SAMPLES, labs(SAMPLED[:36]))
    monitor("POST", SAMPLES, [{"time": at(row), "value": 1000 * LAB[row]} for row in SAMPLED[36:]])
    if deleted:
        monitor("DELETE", SAMPLES, params={"start": at(SAMPLED[36])})
    assert monitor("POST", SAMPLES, labs(SAMPLED[36:]))["sensor"]["better"]
    np.testing.assert_allclose(purity(send(monitor, 400, 420)), library, rtol=1e-6)


def test_estimates_pause_while_the_unit_is_off(taught):
    taught("PATCH", "", {"running": {"tag": "noise", "above": 0}})
    verdicts = send(taught, 400, 500)
    running = (ROWS[400:500, 2] > 0).tolist()
    assert [bool(each["estimates"]) for each in verdicts] == running
    off = 400 + running.index(False)
    assert taught("POST", SAMPLES, labs([off]))["sensor"]["learned"] == 48


def test_no_estimate_rests_on_a_later_lab_value(taught, monkeypatch):
    monkeypatch.setattr(jobs, "STALLED_SECONDS", 60)
    monkeypatch.setattr(learning, "_commit", lambda *_, **__: False)  # It has yet to catch up.
    taught("DELETE", "/readings", params={"start": at(380)})
    verdicts = send(taught, 380, 400)
    assert [bool(each["estimates"]) for each in verdicts] == [False] * 13 + [True] * 7


def test_a_large_upload_gets_estimates_for_its_newest_readings(taught, library, monkeypatch):
    monkeypatch.setattr(estimates, "ESTIMATED_VALUES", 5 * 23)
    answer = taught.send(ROWS[400:420], 400, TAGS)
    assert "newest 5 readings" in answer["warnings"][0]
    assert not answer["verdicts"][14]["estimates"]
    np.testing.assert_allclose(purity(answer["verdicts"][15:]), library[15:], rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("time,result\n{a},1.5\n{b},2.5\n", {}),
        ("Sampled;Result;Analyst\n{b};2,5;Kim\n{a};1,5;Lee\n", {}),
        ("time,ash,Purity\n{a},7,1.5\n{b},8,2.5\n{c},9,\n", {}),
        ("time,ash,grade\n{a},7,1.5\n{b},8,2.5\n", {"column": "grade"}),
        ("time,value\n{a},1.5\n{b},9\n{b},2.5\n", {}),
        ("time,tag,value\n{a},ash,7\n{a},purity,1.5\n{b},ash,8\n{b},purity,2.5\n", {}),
    ],
)
def test_a_labs_file(monitor, text, query):
    upload(monitor, text.format(a=iso(20), b=iso(30), c=iso(40)), **query)
    found = [(each["time"], each["value"]) for each in monitor("GET", SAMPLES)["samples"]]
    assert found == [(iso(30), 2.5), (iso(20), 1.5)]


def test_refusals(monitor):
    assert "`column`" in upload(monitor, f"time,ash,grade\n{iso(20)},7,1.5\n", 422)
    assert "no lab value" in monitor("POST", SAMPLES, [], 422)
    assert "value" in monitor("POST", SAMPLES, {"time": at(5), "value": "<0.1"}, 422)
    assert "no tag 'fed'" in monitor("PUT", "/sensors/purity", {"tags": ["fed"]}, 422)
    assert "no sensor" in monitor("GET", "/sensors/purity", status=404)
    monitor.send(np.ones((1, 300)), 400, [f"t{place}" for place in range(300)])
    assert "at most 256 tags" in monitor("POST", SAMPLES, labs(SAMPLED), 422)
    monitor("PUT", "/sensors/purity", {"tags": ["feed", "t299"]}, 201)
    assert monitor("POST", SAMPLES, labs(SAMPLED))["sensor"]["tags"][0]["tag"] == "feed"


def test_deleted_readings_leave_the_sensor_and_the_store(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "SWEEP_SECONDS", 0.05)
    monkeypatch.setattr(registry, "ERASE_SECONDS", 0)
    monkeypatch.setattr(jobs, "STALLED_SECONDS", 0.2)
    store = tmp_path / "nearwise.db"
    secret = struct.pack("<d", ROWS[384, 0])
    with in_process(store) as http:
        monitor = MonitorClient(http)
        send(monitor, 0, 400)
        monitor("POST", SAMPLES, labs(SAMPLED))
        send(monitor, 400, 401)
        assert secret in files(store)
        monitor("DELETE", "/readings", params={"start": at(384), "end": at(384)})
        assert caught_up(monitor)["learned"] == 48
        wait_until(lambda: secret not in files(store), "the erasure", 60)


def test_the_manuals_requests(tmp_path):
    if shutil.which("curl") is None:
        pytest.skip("curl is not installed")
    with in_process(tmp_path / "nearwise.db", demo=True) as http:
        monitor = MonitorClient(http, "simulated-plant")
        wait_until(lambda: http.get(monitor.url).is_success, "the plant")
        script = blocks("docs/sensors.md", "sh")[1].replace(":8000", f":{http.base_url.port}")
        subprocess.run(["sh", "-ec", script.replace("curl", "curl -sf --noproxy '*'")], check=True)
        state = monitor("GET", "/sensors/viscosity")
    assert state["samples"] > state["learned"] > 80


def test_the_client(monitor):
    with Client(str(monitor.http.base_url)) as client:
        remote = client.monitor(monitor.name)
        sensor = remote.sensor("purity")
        assert sensor.learn_many(LAB[SAMPLED], map(at, SAMPLED))["accepted"] == 48
        assert sensor.upload(f"time,lab\n{iso(3)},50\n".encode())["accepted"] == 1
        assert sensor.remove_samples(end=at(3)) == 1
        assert [each["value"] for each in sensor.samples()] == LAB[SAMPLED][::-1].tolist()
        assert [part["tag"] for part in sensor.create(["heat"])["tags"]] == ["heat"]
        (verdict,) = remote.observe(X.iloc[400].to_dict(), at(400))["verdicts"]
        assert verdict["estimates"] == {"purity": sensor.state()["estimate"]}
        sensor.delete()
        assert remote.state()["sensors"] == []
        assert "estimate" not in monitor.gauges()
