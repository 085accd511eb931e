"""The MQTT bridge: messages in, readings to a monitor, verdicts and alarms back out."""

import threading
import time
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import orjson
from paho.mqtt.client import MQTTMessage

from nearwise_service.bridges.daemon import Backoff, Misconfigured, describe, log
from nearwise_service.bridges.mqtt.connection import Broker, BrokerConnection, Unsupported
from nearwise_service.bridges.mqtt.inbox import Inbox
from nearwise_service.bridges.mqtt.topics import Topics
from nearwise_service.bridges.sender import Delivery, Sender

BUSY_SECONDS = 0.005
IDLE_SECONDS = 0.05
STATUS_SECONDS = 10
STEADY_SECONDS = 2  # A connection that ends sooner does not reset the pause between attempts.
FROZEN_SECONDS = 5  # After a turn of the loop this long, the messages at hand are not fresh.
STALL_SECONDS = 0.2
STALLS_TO_WARN = 3
SMALLEST_WINDOW = 10
OFFLINE = orjson.dumps({"online": False})


class StallDetector:
    """Warns of a broker that holds back the rest of a row until its start is acknowledged.

    The sign is a silence that ends as soon as a certain number of messages are acknowledged.
    """

    def __init__(self) -> None:
        self._heard = self._released = 0.0
        self._size = 0
        self._stalls: Counter[int] = Counter()
        self._warned = False

    def acknowledged(self, count: int, now: float) -> None:
        if count >= SMALLEST_WINDOW and now - self._heard > STALL_SECONDS:
            self._released = now
            self._size = count

    def heard(self, now: float) -> None:
        size = self._size
        self._size = 0
        self._heard = now
        if not size or self._warned:
            return
        self._stalls[size] = self._stalls[size] + 1 if now - self._released < STALL_SECONDS else 0
        if self._stalls[size] == STALLS_TO_WARN:
            self._warned = True
            log.warning(
                "The broker seems to send only %d messages ahead of their acknowledgements, which "
                "cuts rows short. Raise its in-flight limit, or give --ack-early.",
                size,
            )


class Backlog:
    """Tells when the messages that waited at the broker have all come.

    While some wait, each round trip brings as many as the broker's in-flight limit allows. So the
    first that brings fewer than the one before is the last.
    """

    def __init__(self, remains: bool) -> None:
        self.remains = remains
        self._most = 1

    def count(self, messages: int) -> None:
        self.remains = messages >= self._most
        self._most = messages


class MqttBridge:
    """A row goes to the service, then its verdict to the broker, and only then is it acknowledged.

    A kill between any two of those steps repeats them from the first, which the service ignores.

    With a period, a message is acknowledged once it is in the state file. Its row cannot close
    before the period ends, and until then the broker would hold back all the newer values.
    """

    def __init__(
        self, broker: Broker, topics: Topics, inbox: Inbox, sender: Sender, ack_early: bool
    ) -> None:
        self._broker = broker
        self._topics = topics
        self._inbox = inbox
        self._sender = sender
        self._spool = sender.spool
        self._counts = sender.counts
        self._ack_early = ack_early or inbox.samples_by_period
        self._status_topic = f"{topics.output}/status"
        self._backoff = Backoff(str(broker))
        self._delivery: Delivery | None = None
        self._stalls = StallDetector()
        self._backlog = Backlog(remains=False)
        self._has_worked = False

    def run(self, stop: threading.Event) -> None:
        """Run until `stop` is set. Only a refusal at the very start ends it sooner."""
        while not stop.is_set():
            if self._backoff.due:
                self._run_connection(stop)
            else:
                self._delivery = self._delivery or self._sender.step()
                self._counts.report_if_due()
                time.sleep(IDLE_SECONDS)

    def _run_connection(self, stop: threading.Event) -> None:
        connection = BrokerConnection(self._broker, (self._status_topic, OFFLINE))
        try:
            self._open(connection)
            self._serve(connection, stop)
            self._go_offline(connection)
        except Unsupported as error:
            self._broker = replace(self._broker, **error.settings)
            self._backoff.failed(f"it answers '{error}', so the bridge will do without that.")
        except ConnectionError as error:
            if isinstance(error, Misconfigured) and not self._has_worked:
                raise Misconfigured(f"Cannot use {self._broker}: {describe(error)}") from None
            self._backoff.failed(describe(error))
        finally:
            connection.close(cleanly=stop.is_set() and not connection.unconfirmed)

    def _open(self, connection: BrokerConnection) -> None:
        filters = self._topics.filters
        earlier = self._spool.recall("filters", [])
        connection.open([pattern for pattern in earlier if pattern not in filters])
        if not connection.resumed:
            self._spool.forget_receipts()
            if earlier:
                log.warning(
                    "The broker has forgotten this bridge's session, and with it any messages "
                    "that it had not delivered. Turn on the broker's persistence."
                )
        self._inbox.reconnected(connection.resumed)
        self._spool.note("filters", filters)
        self._spool.commit()

    def _serve(self, connection: BrokerConnection, stop: threading.Event) -> None:
        unacknowledged: deque[tuple[int, int]] = deque()
        opened = before = next_status = time.monotonic()
        if self._delivery:
            self._announce(connection, self._delivery)
        self._backlog = Backlog(connection.resumed and self._inbox.samples_by_period)
        if not self._backlog.remains:
            connection.subscribe(self._topics.filters)
        while not stop.is_set():
            waiting = bool(self._spool.pending)
            busy = waiting and not self._sender.backoff.failing
            messages, waited = self._receive(connection, busy, before)
            unacknowledged += self._inbox.take(messages, waited)
            now = time.monotonic()
            if messages and self._inbox.assembles and not self._ack_early:
                self._stalls.heard(now)
            # Silence says that a row is whole only if the broker was free to send more. Nor does
            # it count for long that this process stood still.
            self._inbox.expire(min(now - before, 2 * IDLE_SECONDS), held_up=waiting or waited)
            before = now
            self._deliver(connection)
            self._stalls.acknowledged(self._acknowledge(connection, unacknowledged), now)
            if now > opened + STEADY_SECONDS:
                self._has_worked = True
                self._backoff.succeeded()
            if now >= next_status:
                next_status = now + STATUS_SECONDS
                self._publish_status(connection, online=True)
            self._counts.report_if_due()

    def _receive(
        self, connection: BrokerConnection, busy: bool, last_turn: float
    ) -> tuple[list[MQTTMessage], bool]:
        """The next messages, and whether they may have waited too long to pass for current."""
        if self._backlog.remains and not self._spool.full:
            messages = connection.round_trip(f"{self._topics.output}/unused")
            self._backlog.count(len(messages))
            if not self._backlog.remains:
                # Retained messages must come last, as they are newer than any that waited.
                connection.subscribe(self._topics.filters)
            return messages, True
        messages = connection.receive(BUSY_SECONDS if busy else IDLE_SECONDS)
        held_up = self._spool.full or time.monotonic() > last_turn + FROZEN_SECONDS
        if held_up and self._inbox.samples_by_period:
            self._backlog = Backlog(remains=True)
            self._inbox.note_gap()
        return messages, self._backlog.remains

    def _deliver(self, connection: BrokerConnection) -> None:
        if self._delivery and not connection.unconfirmed:
            self._sender.confirm(self._delivery)
            self._delivery = None
        if self._delivery is None and (delivery := self._sender.step()):
            self._delivery = delivery
            self._announce(connection, delivery)

    def _announce(self, connection: BrokerConnection, delivery: Delivery) -> None:
        def topic(message: Mapping[str, Any], kind: str) -> str:
            return "/".join(filter(None, [self._topics.output, message.get("asset"), kind]))

        for verdict in delivery.verdicts:
            connection.publish(topic(verdict, "verdicts"), orjson.dumps(verdict))
        for alarm in delivery.alarms:
            connection.publish(topic(alarm, "alarms"), orjson.dumps(alarm), retain=True)

    def _acknowledge(self, connection: BrokerConnection, messages: deque[tuple[int, int]]) -> int:
        """Acknowledge what is safe, in the order of arrival as MQTT requires, and count it."""
        if not messages:
            return 0
        before = len(messages)
        early = self._ack_early and not self._spool.full
        unstored = self._inbox.unstored()
        while messages and (early or messages[0][1] < unstored):
            connection.acknowledge(messages.popleft()[0])
        return before - len(messages)

    def _publish_status(self, connection: BrokerConnection, online: bool) -> None:
        status = {"online": online, "pending": self._spool.pending, "counts": +self._counts}
        connection.publish(self._status_topic, orjson.dumps(status), retain=True)

    def _go_offline(self, connection: BrokerConnection) -> None:
        self._publish_status(connection, online=False)
        deadline = time.monotonic() + STEADY_SECONDS
        while connection.unconfirmed and time.monotonic() < deadline:
            self._inbox.take(connection.receive(IDLE_SECONDS), self._backlog.remains)
