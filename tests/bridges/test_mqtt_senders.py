"""Messages in the forms that real gateways and devices send, through Mosquitto."""

import random
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.bridges.test_mqtt import START
from tests.servers import frozen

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


def test_kepware(mqtt, broker):
    def record(tag, value, good, second):
        return {"id": tag, "v": value, "q": good, "t": MS + 1000 * second}

    values = [record("C.D.A", 1, True, 0), record("C.D.A", 2, True, 1)]
    values += [record("C.D.B", 3, True, 0), record("C.D.B", 0, False, 1)]
    listed = [{"tagname": tag, "timestamp": MS + 2000, "value": 4} for tag in ("C.D.A", "C.D.B")]
    bridge = mqtt("--rows", "gateway")
    broker.plant.publish([("gateway", {"timestamp": MS + 1500, "values": values})])
    broker.plant.publish([("gateway", listed)])
    assert bridge.values(3) == [{"C.D.A": 1, "C.D.B": 3}, {"C.D.A": 2}, {"C.D.A": 4, "C.D.B": 4}]
    assert [reading["time"][-3:] for reading in bridge.readings()] == [f"0{n}Z" for n in range(3)]
    bridge.until(lambda: broker.acknowledged(bridge.client_id) == 2)
    log = bridge.stop()
    assert "'C.D.B' is missing: its q is False." in log
    assert "Totals: bad 1, received 2, stored 3." in log


def test_a_gateway_that_lists_sensors_and_rates_them_apart(mqtt, broker):
    heat = {"type": "temp", "value": 21.5}
    humidity = {"type": "rh", "value": 40}
    messages = [
        {"time": START, "s": [heat, humidity]},
        {"time": START + 3600, "s": [humidity]},
        {"time": START + 7200, "s": [heat, humidity], "quality": ["good", "bad"]},
    ]
    bridge = mqtt("--rows", "gateway")
    broker.plant.publish([("gateway", message) for message in messages])
    assert bridge.values(3) == [
        {"s.temp.value": 21.5, "s.rh.value": 40},
        {"s.rh.value": 40},
        {"s.temp.value": 21.5},
    ]
    assert "'s.rh.value' is missing: its quality is 'bad'." in bridge.stop()


def line(name, value, milliseconds):
    return f"{name} x={value} {(MS + milliseconds) * 10**6}\n".encode()


def metric(name, value, milliseconds):
    return {"fields": {"x": value}, "name": name, "tags": {}, "timestamp": MS + milliseconds}


def test_a_second_series_never_feeds_the_first_ones_tag(mqtt, broker):
    bridge = mqtt("--rows", "telegraf")
    broker.plant.publish([("telegraf", [metric("a", 1, 0), metric("b", 2, 0)])])
    assert bridge.values(1) == [{"fields.x": 1, "b.x": 2}]
    bridge.stop()
    bridge.start().says("Subscribed")
    broker.plant.publish([("telegraf", [metric("b", 4, 1000), metric("a", 3, 1000)])])
    assert bridge.values(2)[1] == {"fields.x": 3, "b.x": 4}


@pytest.mark.parametrize(
    ("heard_before", "flags"), [(0, []), (3, ["--protocol", "3.1.1"]), (3, ["--period", 1])]
)
def test_telegrafs_backlog_is_scored_whole(mqtt, broker, service, monitor, heard_before, flags):
    """After an outage it sends one topic's times, and then the next's, which has the fault."""
    noise, path = random.Random(0), f"monitors/{monitor}"

    def flush(name, seconds):
        biases = [8 * (name == "b" and 200 <= second < 230) for second in seconds]
        lines = [
            line(name, noise.gauss(bias, 1), 1000 * second)
            for second, bias in zip(seconds, biases, strict=True)
        ]
        # One by one, they are more than the broker sends ahead of acknowledgements.
        payloads = lines if "3.1.1" in flags else [b"".join(lines)]
        broker.plant.publish((f"telegraf/{name}", payload) for payload in payloads)

    history = [
        {"time": START - n, "values": {"a.x": noise.gauss(0, 1), "b.x": noise.gauss(0, 1)}}
        for n in range(1, 1001)
    ]
    service.call("POST", f"{path}/readings", history)
    service.call("PUT", f"{path}/baseline", {"ranges": [{"start": START - 1000, "end": START}]})
    bridge = mqtt("--rows", "telegraf/+", *flags)
    if heard_before:
        with frozen(bridge.process.pid):  # So that it gets both within --wait.
            flush("a", range(heard_before))
            flush("b", range(heard_before))
        bridge.stored(1000 + heard_before)
    flush("a", range(heard_before, 300))
    time.sleep(1)  # Longer than --wait.
    flush("b", range(heard_before, 300))
    assert {len(row) for row in bridge.values(1300)} == {2}
    (alarm,) = service.call("GET", f"{path}/alarms")["alarms"]
    assert alarm["tags"][0]["tag"] == "b.x"
    assert "WARNING" not in bridge.stop()


@pytest.mark.parametrize(("form", "lag"), [(line, 7), (metric, 0)])
def test_telegrafs_message_for_each_node(mqtt, broker, form, lag):
    bridge = mqtt("--rows", "telegraf", *["--name-by", "series"] * (form is metric))
    rows = [{f"{name}.x": 10 * n + place for place, name in enumerate("abc")} for n in range(5)]
    broker.plant.publish(
        ("telegraf", form(tag[0], value, 1000 * second + lag * place))
        for second, row in enumerate(rows)
        for place, (tag, value) in enumerate(row.items())
    )
    assert bridge.values(5) == rows
    assert "WARNING" not in bridge.stop()


def test_topics_that_each_have_some_of_a_rows_tags(mqtt, broker):
    bridge = mqtt("--rows", "+")
    broker.plant.publish((tag, {"time": START + n, tag: n}) for n in range(4) for tag in "ab")
    bridge.stored(4)
    verdicts = broker.plant.heard["verdicts"]
    bridge.until(lambda: verdicts and verdicts[-1]["time"].endswith("03Z"))
    assert bridge.values() == [{"a": n, "b": n} for n in range(4)]
    assert "merged 1," in bridge.stop()  # The first had gone before the second topic was heard.


def test_opc_ua_pubsub_and_arrays(mqtt, broker):
    def data_set(writer, payload):
        header = {"DataSetWriterId": writer, "SequenceNumber": 9, "MetaDataVersion": {"Major": 1}}
        return header | {"Timestamp": "2026-01-01T00:00:00Z", "Payload": payload}

    old = {"SourceTimestamp": "2025-06-01T00:00:00Z"}
    first = {"Flow": {"Value": 1.5} | old, "Level": {"Value": 9, "StatusCode": {"Code": 2**31}}}
    second = {"Flow": {"Type": 11, "Body": 2.5}, "Zones": [3, 4], "Wave": [0] * 129}
    header = {"MessageId": "7", "MessageType": "ua-data", "PublisherId": "plc"}
    bridge = mqtt("--rows", "ua")
    broker.plant.publish([("ua", header | {"Messages": [data_set(1, first), data_set(2, second)]})])
    row = {"plc.1.Flow.Value": 1.5, "plc.2.Flow.Body": 2.5}
    row |= {"plc.2.Zones[0]": 3, "plc.2.Zones[1]": 4}
    assert bridge.values(1) == [row]
    assert bridge.readings()[0]["time"] == "2026-01-01T00:00:00Z"
    bridge.says("'plc.2.Wave' is missing: it is an array of more than 128 values.")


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
