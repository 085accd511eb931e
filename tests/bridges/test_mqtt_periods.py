"""With a period, a row never gives an old value as current."""

import re
import time
from datetime import datetime
from itertools import count

import pytest

from tests.bridges.test_mqtt import WIDE

PERIOD = 0.2
TICKS = count()


def next_row(bridge, broker):
    """Publish another tag until a row has it, and return that row's other values."""
    first = next(TICKS)

    def row():
        broker.plant.publish([("tick", next(TICKS))])
        return next((row for row in bridge.values() if row.get("tick", -1) > first), None)

    return {tag: value for tag, value in bridge.until(row).items() if tag != "tick"}


@pytest.mark.parametrize("qos", [0, 1])
def test_what_changed_while_the_bridge_was_down(mqtt, broker, qos):
    def publish(valve, door):
        broker.plant.publish([("valve", valve)], qos, retain=True)
        broker.plant.publish([("door", door)], qos)

    bridge = mqtt("--tags", "+", "--period", PERIOD, "--hold", "inf", "--wait", 0.05)
    publish(valve=0, door=0)
    broker.plant.publish([("still", 7)], qos, retain=True)
    assert next_row(bridge, broker) == {"valve": 0, "door": 0, "still": 7}
    bridge.stop()
    publish(valve=100, door=1)
    bridge.start().says("Subscribed")
    # Nobody kept the door's message at QoS 0, so its state is not known.
    assert next_row(bridge, broker) == {"valve": 100, "still": 7} | ({"door": 1} if qos else {})


def test_a_small_in_flight_limit_holds_no_message_back(mqtt, broker):
    """Mosquitto's is 20 for MQTT 3.1.1. All 260 messages must be taken long before the row ends."""
    bridge = mqtt("--tags", "+", "--protocol", "3.1.1", "--period", 86_400)
    broker.plant.publish((tag, scan) for scan in range(5) for tag in WIDE)
    bridge.until(lambda: broker.acknowledged(bridge.client_id) == 260)


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_messages_that_waited_at_the_broker_are_not_current(mqtt, broker, protocol):
    bridge = mqtt("--tags", "+", "--protocol", protocol, "--period", PERIOD, "--hold", 1)
    next_row(bridge, broker)
    bridge.stop()
    broker.plant.publish(("old", number) for number in range(300))
    time.sleep(1 + PERIOD)  # The hold, from the end of the last row.
    bridge.start().says("Subscribed")
    assert next_row(bridge, broker) == {}
    assert not any("old" in row for row in bridge.values())
    assert re.search(r"undated 30\d", bridge.stop())  # With a tick or two.


def test_nor_are_those_that_a_full_state_file_held_up(mqtt, broker, service):
    """Each value is the time at which it was published."""
    flags = "--protocol", "3.1.1", "--period", 0.01, "--wait", 0.01, "--max-pending", 1
    bridge = mqtt("--tags", "+", *flags)
    with service.frozen():
        while broker.sent(bridge.client_id) < broker.acknowledged(bridge.client_id) + 20:
            broker.plant.publish([("clock", time.time())])
        broker.plant.publish(("clock", time.time()) for _ in range(100))
        time.sleep(0.1)
        thawed = time.time()
    bridge.says("Subscribed", times=2)
    next_row(bridge, broker)
    for reading in bridge.readings():
        if datetime.fromisoformat(reading["time"]).timestamp() > thawed + 0.1:
            assert "clock" not in reading["values"]
