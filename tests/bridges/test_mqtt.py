"""The MQTT bridge between Mosquitto and the service, when nothing fails."""

import json
import random
import time
from itertools import count

import pytest

from tests.servers import wait_until

START = 1_767_225_600  # 2026-01-01T00:00:00Z
WIDE = [f"t{number:02}" for number in range(52)]


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_json_rows_become_readings(mqtt, broker, protocol):
    bridge = mqtt("--rows", "plant/+/rows", "--rename", "FT101=flow", "--protocol", protocol)
    payloads = [
        {"time": "2026-01-01T01:00:00+01:00", "FT101": 1.5, "motor": {"on": True}, "lot": "A"},
        {"ts": (START + 1) * 1000, "values": {"FT101": 2.5}},
        [{"time": START + 2, "FT101": 3.5}, {"time": START + 3, "FT101": "4.5"}],
    ]
    broker.plant.publish(("plant/pump/rows", payload) for payload in payloads)
    values = bridge.values(4)
    assert [row["flow"] for row in values] == [1.5, 2.5, 3.5, 4.5]
    assert values[0] == {"flow": 1.5, "motor.on": 1}
    times = [reading["time"] for reading in bridge.readings()]
    assert times == [f"2026-01-01T00:00:0{second}Z" for second in range(4)]
    bridge.until(lambda: broker.acknowledged(bridge.client_id) == 3)
    assert "received 3, stored 4" in bridge.stop()


@pytest.mark.parametrize(
    ("flags", "timed"), [([], True), (["--protocol", "3.1.1", "--ack-early"], False)]
)
def test_one_tag_a_topic_makes_whole_rows(mqtt, broker, flags, timed):
    """The rows are wider than Mosquitto's window of 20 messages for MQTT 3.1.1."""
    bridge = mqtt("--tags", "plant/#", "--strip", "plant/", "--wait", 2, *flags)
    rows = [{tag: 100 * row + place for place, tag in enumerate(WIDE)} for row in range(5)]
    broker.plant.publish(
        (f"plant/{tag}", {"time": START + second, "value": value} if timed else value)
        for second, row in enumerate(rows)
        for tag, value in row.items()
    )
    assert bridge.values(5) == rows
    bridge.until(lambda: broker.acknowledged(bridge.client_id) == 5 * 52)
    assert "Totals: received 260, stored 5." in bridge.stop()


def test_a_window_that_cuts_rows_short_is_reported(mqtt, broker):
    bridge = mqtt("--tags", "+", "--protocol", "3.1.1", "--wait", 0.3)
    scans = count(1)

    def reported():
        scan = next(scans)
        broker.plant.publish((tag, scan) for tag in WIDE)
        bridge.until(lambda: broker.acknowledged(bridge.client_id) == scan * len(WIDE))
        return "The broker seems to send only 20 messages ahead" in bridge.log()

    bridge.until(reported)


def test_a_period_holds_each_tags_newest_value_for_a_while(mqtt, broker):
    bridge = mqtt("--tags", "+", "--period", 10, "--hold", 15, "--wait", 2)
    samples = [(1, "a", 1), (2, "b", 4), (3, "b", 5), (9, "a", 2), (14, "a", 3), (20, "b", 6)]
    samples.append((40, "a", 4))
    broker.plant.publish(
        (tag, {"ts": START + second, "value": value}) for second, tag, value in samples
    )
    assert bridge.values(3) == [{"a": 2, "b": 5}, {"a": 3, "b": 6}, {"a": 4}]
    assert [reading["time"][-3:] for reading in bridge.readings()] == ["10Z", "20Z", "40Z"]


def test_verdicts_and_alarms_are_published(mqtt, broker, service, monitor):
    noise = random.Random(0)

    def rows(seconds, bias=0):
        return [
            {"time": START + second, "values": {"a": noise.gauss(bias, 1), "b": noise.gauss(0, 1)}}
            for second in seconds
        ]

    service.call("POST", f"monitors/{monitor}/readings", rows(range(1000)))
    ranges = [{"start": START, "end": START + 999}]
    service.call("PUT", f"monitors/{monitor}/baseline", {"ranges": ranges})
    bridge, heard = mqtt("--rows", "#"), broker.plant.heard

    broker.plant.publish(("rows", row) for row in rows(range(1000, 1010), bias=30))
    opened = bridge.until(lambda: heard["alarms"])[0]
    assert (opened["end"], opened["fault"], opened["tags"][0]["tag"]) == (None, "unknown", "a")
    broker.plant.publish(("rows", row) for row in rows(range(1010, 1060)))
    bridge.until(lambda: len(heard["verdicts"]) == 60 and heard["alarms"][-1]["end"])

    assert heard["alarms"][1:] == service.call("GET", f"monitors/{monitor}/alarms")["alarms"]
    assert [(verdict["time"], verdict["score"]) for verdict in heard["verdicts"]] == [
        (reading["time"], reading["score"]) for reading in bridge.readings()[1000:]
    ]
    assert [heard["verdicts"][place]["state"] for place in (5, 59)] == ["alarm", "normal"]

    broker.plant.publish(("rows", row) for row in rows(range(1060, 1070), bias=30))
    bridge.until(lambda: len(heard["verdicts"]) == 70 and heard["alarms"][-1]["id"] == 2)
    assert "stored 70" in bridge.stop()  # The filter matches its own output, which it ignores.
    service.call("PUT", f"monitors/{monitor}/baseline", {"ranges": ranges})
    broker.plant.publish(("rows", row) for row in rows([1070]))
    bridge.start().until(lambda: heard["alarms"][-1]["id"] == 2 and heard["alarms"][-1]["end"])


def test_off_and_shelved_announce_no_alarm(mqtt, broker, service, monitor):
    noise, seconds, path = random.Random(0), count(), f"monitors/{monitor}"

    def rows(number, bias=0, fan=1):
        tags = ({"a": noise.gauss(bias, 1), "b": noise.gauss(0, 1)} for _ in range(number))
        return [{"time": START + next(seconds), "values": row | {"fan": fan}} for row in tags]

    def publish(number, **state):
        expected = len(heard["verdicts"]) + number
        broker.plant.publish(("rows", row) for row in rows(number, **state))
        bridge.until(lambda: len(heard["verdicts"]) == expected)
        return heard["verdicts"][-1]

    service.call("PUT", path, {"running": {"tag": "fan", "above": 0.5, "settle": 0}})
    service.call("POST", f"{path}/readings", rows(1000))
    service.call("PUT", f"{path}/baseline", {"ranges": [{"start": START, "end": START + 999}]})
    bridge, heard = mqtt("--rows", "rows"), broker.plant.heard

    assert publish(10, bias=30, fan=0)["state"] == "off"
    service.call("POST", f"{path}/shelve", {"until": time.time() + 3600})
    assert publish(10, bias=30)["shelved"]
    assert publish(60)["state"] == "normal"
    assert publish(10, bias=30)["alarm"] == 2
    service.call("DELETE", f"{path}/shelve")
    assert not publish(1, bias=30)["shelved"]
    publish(1, fan=0)
    bridge.until(lambda: heard["alarms"] and heard["alarms"][-1]["end"])
    assert [(alarm["id"], alarm["reason"]) for alarm in heard["alarms"]] == [(2, None), (2, "off")]


def test_an_alarm_that_a_rescore_deletes_is_closed_for_listeners(mqtt, broker, service, monitor):
    noise, path = random.Random(0), f"monitors/{monitor}"
    rows = [
        {"time": START + n, "values": {"a": noise.gauss(30 * (n > 999), 1)}} for n in range(1101)
    ]
    service.call("POST", f"{path}/readings", rows[:1000])
    service.call("PUT", f"{path}/baseline", {"ranges": [{"start": START, "end": START + 999}]})
    bridge, heard = mqtt("--rows", "rows"), broker.plant.heard
    broker.plant.publish([("rows", rows[1000:1100])])
    bridge.until(lambda: heard["alarms"] and broker.acknowledged(bridge.client_id))
    service.call("PATCH", path, {"open_after": 500})
    service.call("POST", f"{path}/rescore")
    wait_until(lambda: not service.call("GET", path)["rescoring"])
    broker.plant.publish([("rows", rows[1100])])
    bridge.until(lambda: heard["alarms"][-1]["end"])
    assert [(alarm["id"], alarm["reason"]) for alarm in heard["alarms"]] == [
        (1, None),
        (1, "rescore"),
    ]


def test_the_status_says_when_the_bridge_is_gone(mqtt, broker):
    bridge, statuses = mqtt("--rows", "rows"), broker.plant.heard["status"]
    bridge.until(lambda: statuses and statuses[-1]["online"])
    bridge.kill()
    wait_until(lambda: statuses[-1] == {"online": False})
    broker.plant.publish([("rows", {"a": 1})])
    bridge.start().until(lambda: broker.acknowledged(bridge.client_id))
    bridge.stop()
    last = {"online": False, "pending": 0, "counts": {"received": 1, "stored": 1}}
    wait_until(lambda: statuses[-1] == last)


def test_bad_messages_are_counted_logged_and_passed_over(mqtt, broker, tmp_path):
    bridge = mqtt("--rows", "rows")
    unreadable = [b"\xff\xfe", b'{"password": "s3cret", ', b"[1]", b"[" * 99_999, {"time": "noon"}]
    from_the_future = {"time": "2999-01-01T00:00:00Z", "a": -1}
    payloads = []
    for second, bad in enumerate([*unreadable, from_the_future]):
        payloads += [bad, {"time": START + second, "a": second}]
    broker.plant.publish(("rows", payload) for payload in payloads)
    assert bridge.values(6) == [{"a": second} for second in range(6)]
    bridge.until(lambda: broker.acknowledged(bridge.client_id) == 12)
    log = bridge.stop()
    assert log.count("Cannot read a message on 'rows'") == 5
    assert "Totals: received 12, refused 1, stored 6, unreadable 5." in log
    (refused,) = tmp_path.glob("*.refused.jsonl")
    assert json.loads(refused.read_text()) == {"time": "2999-01-01T00:00:00Z", "values": {"a": -1}}


def test_a_retained_message_is_no_new_reading_at_each_start(mqtt, broker):
    broker.plant.publish(
        [("old/timed", {"time": START, "a": 1}), ("old/bare", {"a": 2})], retain=True
    )
    bridge = mqtt("--rows", "old/+")
    bridge.values(1)
    bridge.stop()
    bridge.start().says("Subscribed")
    broker.plant.publish([("old/bare", {"a": 3})], qos=0)
    assert bridge.values(2) == [{"a": 1}, {"a": 3}]


def test_a_filter_that_is_no_longer_given_is_dropped(mqtt, broker):
    mqtt("--rows", "old").stop()
    bridge = mqtt("--rows", "new")
    broker.plant.publish([("old", {"a": 1}), ("new", {"a": 2})])
    assert bridge.values(1) == [{"a": 2}]
    assert broker.sent(bridge.client_id) == 1
