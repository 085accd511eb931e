"""Nothing is lost and nothing is counted twice, whichever process dies.

Most rows here have no time, so the service alone could not tell one that came again.
"""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.bridges.test_mqtt import START, WIDE
from tests.pages import ROOT


def rows(numbers):
    return [("rows", {"n": number}) for number in numbers]


def assert_stored_once(bridge, broker, count):
    """One last row comes after anything that was sent again, so it shows the stream whole."""
    broker.plant.publish(rows([count]))
    bridge.stored(count + 1)
    bridge.until(lambda: {"n": count} in bridge.values(), "the last row")
    assert bridge.values() == [{"n": number} for number in range(count + 1)]


def test_killing_the_service_in_mid_stream_stops_the_acknowledgements(mqtt, broker, service):
    bridge = mqtt("--rows", "rows")
    with ThreadPoolExecutor(1) as plant:
        sending = plant.submit(broker.plant.publish, rows(range(600)))
        bridge.stored(1)
        service.kill()
        sending.result()
    broker.plant.publish([*rows(range(600, 649)), ("rows", b"the last")])
    log = bridge.says("Waiting for the service").says("Cannot read").stop()
    stored = re.search(r"stored (\d+)", log)
    acknowledged = int(stored[1]) if stored else 0
    assert acknowledged <= 600
    assert broker.sent(bridge.client_id) == 650
    assert broker.acknowledged(bridge.client_id) == acknowledged

    bridge.start().says("Waiting for the service")
    service.start()
    assert_stored_once(bridge, broker, 649)
    bridge.until(lambda: broker.acknowledged(bridge.client_id) == 651)
    assert f"redelivered {650 - acknowledged}," in bridge.stop()


def test_the_broker_alone_makes_good_a_lost_state_file(mqtt, broker, service, tmp_path):
    with service.frozen():
        bridge = mqtt("--rows", "rows")
        broker.plant.publish(rows(range(30)))
        bridge.stop()
    for path in tmp_path.glob("nearwise-mqtt-*"):
        path.unlink()
    assert_stored_once(bridge.start(), broker, 30)


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_killing_the_bridge_in_mid_stream(mqtt, broker, protocol):
    bridge = mqtt("--rows", "rows", "--protocol", protocol)
    with ThreadPoolExecutor(1) as plant:
        for first in range(0, 600, 200):
            sending = plant.submit(broker.plant.publish, rows(range(first, first + 200)))
            bridge.stored(first + 1)
            bridge.kill()
            bridge.start()
            sending.result()
    assert_stored_once(bridge, broker, 600)
    times = {reading["time"] for reading in bridge.readings()}
    bridge.until(lambda: {verdict["time"] for verdict in broker.plant.heard["verdicts"]} == times)


@pytest.mark.parametrize("timed", [True, False])
def test_killing_the_bridge_in_the_middle_of_a_row(mqtt, broker, timed):
    bridge = mqtt("--tags", "+", "--wait", 2)
    expected = [{tag: 100 * row + place for place, tag in enumerate(WIDE)} for row in range(6)]
    messages = [
        (tag, {"time": START + second, "value": value} if timed else value)
        for second, row in enumerate(expected)
        for tag, value in row.items()
    ]
    broker.plant.publish(messages[:130])
    bridge.kill()
    broker.plant.publish(messages[130:])
    assert bridge.start().values(6) == expected
    assert not any(word in bridge.stop() for word in ("merged", "late", "conflicts"))


def test_restarting_the_broker_with_messages_in_flight(mqtt, broker, service):
    bridge = mqtt("--rows", "rows")
    with service.frozen():
        broker.plant.publish(rows(range(100)))
        broker.stop()
        bridge.says("Waiting for the broker")
        broker.start()
        broker.plant.publish(rows(range(100, 200)))
    assert_stored_once(bridge, broker, 200)
    assert "forgotten" not in bridge.log()


def test_wide_rows_stay_whole_after_the_broker_restarts(mqtt, broker):
    bridge = mqtt("--tags", "+", "--wait", 2)
    bridge.stop()
    expected = [{tag: 100 * row + place for place, tag in enumerate(WIDE)} for row in range(6)]
    broker.plant.publish(message for row in expected for message in row.items())
    broker.stop()
    broker.start()
    assert bridge.start().values(6) == expected


def test_killing_a_broker_that_saved_nothing(mqtt, broker, service):
    """What had reached the bridge is stored, and the packet ids' fresh start confuses nothing."""
    bridge = mqtt("--rows", "rows")
    with service.frozen():
        broker.plant.publish([*rows(range(100)), ("rows", b"the last")])
        bridge.says("Cannot read")
        broker.kill()
        broker.start()
        bridge.says("The broker has forgotten").says("Subscribed", times=2)
        broker.plant.publish(rows(range(100, 200)))
    assert_stored_once(bridge, broker, 200)


def test_a_full_state_file_stops_early_acknowledgements(mqtt, broker, service):
    with service.frozen():
        bridge = mqtt("--rows", "rows", "--protocol", "3.1.1", "--ack-early", "--max-pending", 50)
        broker.plant.publish(rows(range(10)))
        bridge.until(lambda: broker.acknowledged(bridge.client_id) == 10)
        broker.plant.publish(rows(range(10, 300)))
        bridge.until(lambda: broker.sent(bridge.client_id) >= 50)
        bridge.stop()
        assert broker.acknowledged(bridge.client_id) < 50
    assert_stored_once(bridge.start(), broker, 300)


def test_a_state_file_of_the_first_release_goes_on(bridge, broker, tmp_path):
    """It was stopped with the service away, one row pending, one open, and the valve held."""
    shutil.copy(ROOT / "tests/fixtures/bridge.sqlite", tmp_path / "state")
    flags = "--broker", broker.url, "--tags", "+", "--period", 10, "--hold", 60, "--state", "state"
    running = bridge("mqtt", *flags, monitor="released")
    assert running.values(2) == [{"valve": 100, "flow": 1}, {"valve": 100, "flow": 2}]
