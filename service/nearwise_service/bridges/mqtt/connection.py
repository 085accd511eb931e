"""The connection to an MQTT broker. It runs in the caller's thread, and acknowledges on request."""

import socket
import ssl
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from nearwise_service.bridges.daemon import Misconfigured, address, describe, log

WINDOW = 20_000  # Messages that the broker may send ahead of their acknowledgements.
NEVER_EXPIRES = 0xFFFFFFFF
KEEPALIVE_SECONDS = 30
MOST_PACKETS = 2_000  # Read in one go.
MOST_IN_FLIGHT = 20  # Of the bridge's own messages.
LESSER = "If it lacks retained messages or QoS 1, give --no-retain or --output-qos 0"
HUNG_UP = f"it hung up. Check the port, mqtt:// or mqtts://, and --protocol. {LESSER}"
HUNG_UP_IN_TLS = (
    f"it hung up. Give a --certificate that it trusts, or try --protocol 3.1.1. {LESSER}"
)
# A broker of MQTT 5 says which feature it lacks, so the bridge does without.
FEATURES: dict[str, dict[str, Any]] = {
    "Retain not supported": {"retain": False},
    "QoS not supported": {"qos": 0},
}
ADVICE = {
    "Bad user name or password": "Check --username and the password.",
    "Not authorized": "Check --username, the password and the broker's access rules.",
    "Unsupported protocol version": "Try --protocol 3.1.1.",
    "Client identifier not valid": "Give another --client-id.",
}


class Unsupported(ConnectionError):
    """The broker lacks a feature. `settings` are those of `Broker` that do without it."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.settings = FEATURES[reason]


@dataclass(frozen=True)
class Broker:
    """Where a broker is, and how to log in."""

    host: str
    port: int
    client_id: str
    version5: bool = True
    tls: ssl.SSLContext | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    qos: int = 1  # These two are of what the bridge publishes, and of its will.
    retain: bool = True

    def __str__(self) -> str:
        return f"the broker at {self.host}:{self.port}"


def locate(
    url: str,
    ca: Path | None,
    certificate: Path | None,
    private_key: Path | None,
    key_password: str | None,
) -> tuple[str, int, ssl.SSLContext | None]:
    """A broker's host and port, and the TLS settings that check its certificate and its name."""
    parts = address(url, "--broker", "mqtt", "mqtts")
    if parts.scheme == "mqtt":
        if ca or certificate or private_key:
            raise ValueError("Certificates are for TLS. Start --broker with mqtts://.")
        return str(parts.hostname), parts.port or 1883, None
    if private_key and not certificate:
        raise ValueError("--private-key needs its --certificate.")
    try:
        tls = ssl.create_default_context(cafile=ca)
    except ssl.SSLError:
        raise ValueError(f"{ca} holds no certificate in PEM form, which --ca needs.") from None
    try:
        if certificate:
            tls.load_cert_chain(certificate, private_key, key_password or "")
    except ssl.SSLError:
        raise ValueError(
            "Cannot load --certificate and --private-key. They must be PEM files that belong "
            "together, with --private-key-password if the key is encrypted."
        ) from None
    return str(parts.hostname), parts.port or 8883, tls


class BrokerConnection:
    """One network connection, in a session that outlives it. Failures raise `ConnectionError`.

    Packet ids mean nothing on another connection, so everything that holds one ends with this.
    """

    def __init__(self, broker: Broker, will: tuple[str, bytes]) -> None:
        self.resumed = False
        self._broker = broker
        self._accepted = False
        self._failure: ConnectionError | None = None
        self._denied = False
        self._inbox: list[paho.MQTTMessage] = []
        self._outbox: deque[tuple[str, bytes, bool]] = deque()
        self._in_flight: set[int] = set()
        self._asked: set[int | None] = set()
        self._quota = MOST_IN_FLIGHT
        client = self._client = paho.Client(
            CallbackAPIVersion.VERSION2,
            broker.client_id,
            clean_session=None if broker.version5 else False,
            protocol=paho.MQTTv5 if broker.version5 else paho.MQTTv311,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.on_connect = self._on_connect
        client.on_disconnect = self._on_disconnect
        client.on_subscribe = self._on_subscribe
        client.on_publish = self._on_publish
        client.on_unsubscribe = lambda _client, _data, packet, *_: self._asked.discard(packet)
        client.on_message = lambda _client, _data, message: self._inbox.append(message)
        client.username_pw_set(broker.username, broker.password)
        client.will_set(*will, broker.qos, broker.retain)
        if broker.tls:
            client.tls_set_context(broker.tls)

    @property
    def unconfirmed(self) -> int:
        """How many of the published messages the broker has yet to acknowledge."""
        return len(self._outbox) + len(self._in_flight)

    def open(self, obsolete: list[str]) -> None:
        """Connect, and drop the session's filters that are no longer wanted."""
        options: dict[str, Any] = {}
        if self._broker.version5:
            session = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            session.SessionExpiryInterval = NEVER_EXPIRES
            session.ReceiveMaximum = WINDOW
            options = {"clean_start": False, "properties": session}
        self._connect(options)
        if isinstance(stream := self._client.socket(), socket.socket):
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._wait(lambda: self._accepted)
        if obsolete:
            self._client.unsubscribe(obsolete)

    def subscribe(self, filters: list[str]) -> None:
        """Subscribe, or do so again, which brings the retained messages."""
        self._client.subscribe([(pattern, 1) for pattern in filters])

    def round_trip(self, unused_filter: str) -> list[paho.MQTTMessage]:
        """The messages that the broker sends before it answers a request that changes nothing."""
        self._asked.add(self._client.unsubscribe(unused_filter)[1])
        self._wait(lambda: not self._asked)
        messages, self._inbox = self._inbox, []
        return messages

    def receive(self, seconds: float) -> list[paho.MQTTMessage]:
        """The messages at hand, after waiting up to `seconds` for a first packet."""
        for attempt in range(MOST_PACKETS):
            before = len(self._inbox), self.unconfirmed
            try:
                self._loop(0 if attempt else seconds)
            except ConnectionError:
                if not self._inbox:
                    raise
                break  # The next call raises it again.
            if (len(self._inbox), self.unconfirmed) == before:
                break
        messages, self._inbox = self._inbox, []
        return messages

    def acknowledge(self, packet: int) -> None:
        self._client.ack(packet, 1)

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> None:
        """Queue a message, which goes out during `receive`."""
        self._outbox.append((topic, payload, retain and self._broker.retain))

    def close(self, cleanly: bool) -> None:
        """Hang up. Unless that is done `cleanly`, the broker publishes the will."""
        if cleanly:
            self._client.disconnect()
        if stream := self._client.socket():
            stream.close()

    def _connect(self, options: dict[str, Any]) -> None:
        try:
            self._client.connect(self._broker.host, self._broker.port, KEEPALIVE_SECONDS, **options)
        except ssl.SSLCertVerificationError as error:
            raise Misconfigured(
                f"its certificate is not trusted ({error.verify_message}). Give the authority that "
                "signed it with --ca, and use the host name that it was made for."
            ) from None
        except (ssl.SSLError, ConnectionResetError) as error:
            if "ALERT" in str(error):
                raise Misconfigured(HUNG_UP_IN_TLS) from None
            raise ConnectionError(HUNG_UP) from None
        except OSError as error:
            raise ConnectionError(describe(error)) from None

    def _wait(self, answered: Callable[[], bool]) -> None:
        deadline = time.monotonic() + KEEPALIVE_SECONDS
        while not answered():
            self._loop(0.1)
            if time.monotonic() > deadline:
                raise ConnectionError("it does not answer. Check the port")

    def _loop(self, seconds: float) -> None:
        # paho ignores the broker's Receive Maximum, and a broker may hang up on those who do.
        while self._outbox and len(self._in_flight) < self._quota:
            topic, payload, retain = self._outbox.popleft()
            packet = self._client.publish(topic, payload, self._broker.qos, retain).mid
            if self._broker.qos:
                self._in_flight.add(packet)
        if self._failure is None and (code := self._client.loop(seconds)):
            self._failure = self._failure or ConnectionError(paho.error_string(code))
        if self._failure:
            raise self._failure

    def _on_connect(
        self, _client: Any, _data: Any, flags: paho.ConnectFlags, reason: ReasonCode, limits: Any
    ) -> None:
        self._quota = min(self._quota, getattr(limits, "ReceiveMaximum", self._quota))
        self._accepted = not reason.is_failure
        self.resumed = flags.session_present
        if str(reason) in FEATURES:
            self._failure = Unsupported(str(reason))
        elif reason.is_failure:
            advice = ADVICE.get(str(reason))
            kind = Misconfigured if advice else ConnectionError
            self._failure = kind(f"it answers '{reason}'. {advice or ''}".strip())

    def _on_disconnect(self, *_: Any) -> None:
        if self._failure:
            return
        if self._accepted:
            self._failure = ConnectionError(
                "the connection was lost. If that recurs, see that no other has this --client-id"
            )
        elif self._broker.tls:
            # In TLS 1.3, a client's certificate is turned down after the handshake.
            self._failure = Misconfigured(HUNG_UP_IN_TLS)
        else:
            self._failure = ConnectionError(HUNG_UP)

    def _on_subscribe(
        self, _client: Any, _data: Any, _packet: int, reasons: list[ReasonCode], _: Any
    ) -> None:
        if denied := [reason for reason in reasons if reason.is_failure]:
            self._failure = Misconfigured(f"it refuses a filter ({denied[0]}). Check its rules.")
            return
        log.info("Subscribed to %s.", self._broker)
        if any(reason.value == 0 for reason in reasons):
            log.warning("The broker grants only QoS 0, so it keeps nothing during an outage.")

    def _on_publish(
        self, _client: Any, _data: Any, packet: int, reason: ReasonCode, _: Any
    ) -> None:
        self._in_flight.discard(packet)
        if reason.is_failure and not self._denied:
            self._denied = True
            log.warning("The broker refuses what the bridge publishes (%s). See --output.", reason)
