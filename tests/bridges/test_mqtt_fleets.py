"""One bridge for many like units, each named by its topic."""

from nearwise_service.client import Client
from tests.bridges.conftest import KEY
from tests.bridges.test_mqtt import START
from tests.monitor.rig import biased, normal

ASSETS = ("p1", "Pump 2")


def messages(asset, rows, first):
    for second, row in enumerate(rows.round(3).tolist(), START + first):
        for tag, value in zip("abc", row, strict=True):
            yield f"plant/{asset}/{tag}", {"time": second, "value": value}


def test_each_asset_gets_its_own_rows_and_alarms_across_a_kill(mqtt, broker, service, monitor):
    bridge = mqtt("--tags", "plant/#", "--asset-level", 2)
    sent = {asset: normal(90, 3, seed) + 9 * seed for seed, asset in enumerate(ASSETS)}
    sent["Pump 2"][70:] = biased(20, 1, 5, tags=3) + 9

    def publish(first, stop):
        each = (messages(asset, rows[first:stop], first) for asset, rows in sent.items())
        broker.plant.publish([one for together in zip(*each, strict=True) for one in together])

    with Client(service.url, KEY) as client:
        fleet = client.fleet(monitor)

        def have(count):
            bridge.until(lambda: [m["seen"] for m in fleet.state()["members"]] == [count] * 2)

        publish(0, 70)
        have(70)
        assert fleet.set_baseline((START, START + 69))["failed"] == []
        publish(70, 80)
        bridge.kill()
        publish(80, 90)
        bridge.start()
        have(90)
        for asset, rows in sent.items():
            stored = [list(each["values"].values()) for each in fleet.member(asset).readings()]
            assert stored == rows.round(3).tolist()
    bridge.until(lambda: broker.plant.heard["alarms"])
    assert {alarm["asset"] for alarm in broker.plant.heard["alarms"]} == {"Pump 2"}
    assert f"nearwise/{monitor}/Pump 2/alarms" in broker.log()
    broker.plant.publish([("plant", 1)])
    bridge.says("no level 2 to name an asset")
    assert "feed one tag" not in bridge.stop()
