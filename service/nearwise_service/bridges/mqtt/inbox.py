"""Turn MQTT messages into spooled rows, each message once, and tell which are safe to acknowledge.

A message gets a serial number and a receipt. Both are committed with the rows that it joined, so
after a kill it is either unknown, and taken afresh, or known by its receipt, and not taken again.
"""

from hashlib import blake2b

from paho.mqtt.client import MQTTMessage

from nearwise_service.bridges.assembly import Assembler, Row, now
from nearwise_service.bridges.daemon import Counts
from nearwise_service.bridges.mqtt.topics import Topics
from nearwise_service.bridges.spool import Spool

# In messages: far more than a window, but too few for the 65,535 packet ids to come round.
RECEIPT_LIFE = 60_000


class Inbox:
    def __init__(self, topics: Topics, assembler: Assembler, spool: Spool, counts: Counts) -> None:
        self._topics, self._assembler, self._spool, self._counts = topics, assembler, spool, counts
        self.assembles = bool(assembler.period or topics.tags)
        self._next_serial: int = spool.recall("serial", 0)
        if state := spool.recall("assembly"):
            assembler.restore(state)

    def take(self, messages: list[MQTTMessage]) -> list[tuple[int, int]]:
        """Spool messages. Returns the packet id and serial of each that needs acknowledging."""
        if not messages:
            return []
        serials = [(message, self._take(message)) for message in messages]
        self._commit()
        return [(message.mid, serial) for message, serial in serials if message.qos]

    def expire(self, seconds: float) -> None:
        if rows := self._assembler.expire(seconds):
            self._spool.add(rows)
            self._commit()

    def unstored(self) -> int:
        """The lowest serial that is not yet safe: all the messages before it are dealt with."""
        serials = [self._next_serial, *self._assembler.serials, self._spool.lowest_serial()]
        return min(serial for serial in serials if serial is not None)

    def _commit(self) -> None:
        self._spool.note("serial", self._next_serial)
        self._spool.note("assembly", self._assembler.dump())
        self._spool.commit()

    def _take(self, message: MQTTMessage) -> int:
        serial = self._next_serial
        if message.qos:
            digest = blake2b(
                f"{message.topic}\0".encode() + message.payload, digest_size=16
            ).digest()
            since = serial - RECEIPT_LIFE
            known = self._spool.receipt(message.mid, digest, since) if message.dup else None
            if known is not None:
                self._counts["redelivered"] += 1
                return known
            self._spool.record_receipt(message.mid, digest, serial)
            self._next_serial += 1
        self._counts["received"] += 1
        if self._spool.full and not message.qos:
            self._counts.warn("dropped", "A QoS 0 message is lost: --max-pending is reached.")
        else:
            self._read(message, serial)
        return serial

    def _read(self, message: MQTTMessage, serial: int) -> None:
        try:
            samples = self._topics.read(message.topic, bytes(message.payload))
        except ValueError as error:
            # The payload stays out of the log: a wide filter may catch someone's secret.
            self._counts.warn(
                "unreadable", f"Cannot read a message on {message.topic!r:.200}: {error}."
            )
            return
        self._counts["ignored"] += not samples
        arrival, assembler = now(), self._assembler
        for time, values in samples:
            if time is None and message.retain:
                # It comes again at every subscription, and nothing tells how old it is.
                self._counts["retained"] += 1
                assembler.seed(values, arrival)
            elif self.assembles:
                self._spool.add(assembler.add(values, time, arrival, serial))
            else:
                time = assembler.stamp(arrival) if time is None else time
                self._spool.add([Row(time, values, serial)])
