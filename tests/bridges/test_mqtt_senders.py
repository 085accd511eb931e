"""Messages in the forms that real gateways and devices send, through Mosquitto."""

from datetime import UTC, datetime, timedelta

from tests.bridges.test_mqtt import START

MS = 1000 * START


def test_zigbee2mqtt_devices_are_told_apart_by_topic(mqtt, broker):
    def publish():
        for device, heat in [("freezer", -18), ("boiler", 70)] * 2:
            broker.plant.publish([(f"zigbee2mqtt/{device}", {"temperature": heat})])

    bridge = mqtt("--rows", "zigbee2mqtt/+")
    publish()
    bridge.until(lambda: broker.acknowledged(bridge.client_id) == 4)
    log = bridge.stop()
    assert log.count("'zigbee2mqtt/boiler' feed one tag, 'temperature'") == 1
    assert "give --name-by topic" in log

    bridge.flags += ["--name-by", "topic", "--strip", "zigbee2mqtt/", "--wait", 2]
    bridge.start().says("Subscribed")
    publish()
    assert bridge.values(6)[4:] == [{"freezer/temperature": -18, "boiler/temperature": 70}] * 2
    assert "feed one tag" not in bridge.stop()


def test_kepware_and_telegraf(mqtt, broker):
    def kepware(tag, value, good, second):
        return {"id": tag, "v": value, "q": good, "t": MS + 1000 * second}

    def telegraf(pump, second):
        fields = {"rpm": 10 * pump}
        return {
            "fields": fields,
            "name": "p",
            "tags": {"n": f"{pump}"},
            "timestamp": START + second,
        }

    values = [kepware("C.D.A", 1, True, 0), kepware("C.D.A", 2, True, 1)]
    values += [kepware("C.D.B", 3, True, 0), kepware("C.D.B", 0, False, 1)]
    bridge = mqtt("--rows", "gateway", "--wait", 2)
    broker.plant.publish(
        ("gateway", payload)
        for payload in [
            {"timestamp": MS + 1500, "values": values},
            [{"tagname": tag, "timestamp": MS + 2000, "value": 4} for tag in ("C.D.A", "C.D.B")],
            {"metrics": [telegraf(1, 3), telegraf(2, 3)]},
            b"p,n=1 rpm=11i %d\n" % ((START + 4) * 10**9),
            b"p,n=2 rpm=21i %d\n" % ((START + 4) * 10**9),
        ]
    )
    assert bridge.values(5) == [
        {"C.D.A": 1, "C.D.B": 3},
        {"C.D.A": 2},
        {"C.D.A": 4, "C.D.B": 4},
        {"p.1.rpm": 10, "p.2.rpm": 20},
        {"p.1.rpm": 11, "p.2.rpm": 21},
    ]
    assert [reading["time"][-3:] for reading in bridge.readings()] == [f"0{n}Z" for n in range(5)]
    bridge.until(lambda: broker.acknowledged(bridge.client_id) == 5)
    log = bridge.stop()
    assert "'C.D.B' is missing: its q is False." in log
    assert "Totals: bad 1, received 5, stored 5." in log


def test_values_of_bad_quality_are_missing_counted_and_logged(mqtt, broker):
    bridge = mqtt("--rows", "row", "--tags", "tag/+", "--strip", "tag/", "--period", 1, "--wait", 2)
    good = {"q": True, "qualityCode": 192, "statusCode": 0}
    bad = {"q": False, "qualityCode": 8, "statusCode": 0x808C0000}
    for second, ratings, word in [(0, good, "GOOD"), (1, bad, "BAD"), (2, bad, "BAD")]:
        timed = {"ts": START + second}
        broker.plant.publish(
            [(f"tag/{name}", timed | {"value": 5, name: code}) for name, code in ratings.items()]
            + [("row", timed | {"flow": 5, "quality": word}), ("row", timed | {"sound": 1})]
        )
    first = dict.fromkeys([*good, "flow"], 5)
    assert bridge.values(3) == [first | {"sound": 1}, {"sound": 1}, {"sound": 1}]
    log = bridge.stop()
    assert (log.count("is missing"), "Totals: bad 8," in log) == (4, True)


def test_tasmotas_local_time(mqtt, broker, bridge):
    def start(name, *flags):
        flags = "--broker", broker.url, "--rows", "tele/+/SENSOR", *flags
        return bridge("mqtt", *flags, monitor=f"{plain.monitor}-{name}").says("Subscribed")

    plain = mqtt("--rows", "tele/+/SENSOR")
    zoned, ignoring = start("zoned", "--timezone", "-05:00"), start("ignoring", "--ignore-time")
    now = datetime.now(UTC).replace(microsecond=0)
    local = f"{now - timedelta(hours=5):%Y-%m-%dT%H:%M:%S}"
    broker.plant.publish([("tele/plug/SENSOR", {"Time": local, "ENERGY": {"Power": 9}})])

    plain.says("-5.0 hours from now").says("give --timezone or --ignore-time")
    assert zoned.values(1) == ignoring.values(1) == [{"ENERGY.Power": 9}]
    assert datetime.fromisoformat(zoned.readings()[0]["time"]) == now
    assert now <= datetime.fromisoformat(ignoring.readings()[0]["time"]) <= datetime.now(UTC)
    assert "WARNING" not in zoned.stop() + ignoring.stop()
