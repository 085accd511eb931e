"""Turn MQTT messages into spooled rows, each message once, and tell which are safe to acknowledge.

A message gets a serial number and a receipt. Both are committed with the rows that it joined, so
after a kill it is either unknown, and taken afresh, or known by its receipt, and not taken again.
"""

from collections import defaultdict
from collections.abc import Callable
from hashlib import blake2b
from typing import NamedTuple

from paho.mqtt.client import MQTTMessage

from nearwise.data.messages import quoted
from nearwise.data.times import iso
from nearwise_service.bridges.assembly import BACKLOG_TIMES, FAR_AHEAD, Assembler
from nearwise_service.bridges.daemon import Totals, log
from nearwise_service.bridges.mqtt.payloads import TagValues
from nearwise_service.bridges.mqtt.times import YEAR_2000
from nearwise_service.bridges.mqtt.topics import Topics
from nearwise_service.bridges.paces import Pace
from nearwise_service.bridges.spool import Spool, note_of
from nearwise_service.bridges.values import MOST_TAGS, SECOND, BridgeRow, now

# In messages: far more than a window, but too few for the 65,535 packet ids to come round.
RECEIPT_LIFE = 60_000
MOST_ASSETS = 1_000


class Publisher(NamedTuple):
    """A topic, and what a message on it calls its sender."""

    topic: str
    sender: str


class Inbox:
    """Each asset of a fleet has an assembler of its own. A monitor's is that of the asset ""."""

    def __init__(
        self, topics: Topics, new_assembler: Callable[[], Assembler], spool: Spool, counts: Totals
    ) -> None:
        self._topics = topics
        self._new_assembler = new_assembler
        self._spool = spool
        self._counts = counts
        self._assemblers = {asset: self._restored(asset) for asset in spool.recall("assets", [""])}
        self._changed: set[str] = set()  # The assets whose assemblers are yet to be committed.
        self.samples_by_period = bool(new_assembler().period)
        # Whether rows come in parts. Until that shows, each goes on at once.
        has_paces = any(each.paces.by_tag for each in self._assemblers.values())
        self.assembles = bool(self.samples_by_period or topics.tags or has_paces)
        self._next_serial: int = spool.recall("serial", 0)
        # When the last message came that had not waited at the broker, and when before this gap.
        self._heard: int | None = spool.recall("heard")
        self._gap_start = self._heard
        self._qos0_tags: set[str] = set(spool.recall("qos0", []))
        self._owners: dict[str, str] = spool.recall("owners", {})
        self._noted_owners = len(self._owners)
        self._sources = defaultdict[str, dict[str, Publisher]](dict)  # By asset, and then by tag.

    def note_gap(self) -> None:
        """Messages may have waited at the broker since the last was heard."""
        self._gap_start = self._heard

    def reconnected(self, session_kept: bool) -> None:
        """Let go of the held values whose changes the broker would not have kept."""
        self.note_gap()
        unsure = self._qos0_tags if session_kept else None
        if tags := sorted(
            {tag for each in self._assemblers.values() for tag in each.forget(unsure)}
        ):
            self._changed.update(self._assemblers)
            log.info(
                "These tags may have changed unseen, so they are missing until a retained or a new "
                "message comes: %s.",
                quoted(*tags),
            )
            self._commit()

    def take(self, messages: list[MQTTMessage], backlog: bool = False) -> list[tuple[int, int]]:
        """Spool messages. Returns the packet id and serial of each that needs acknowledging.

        A `backlog` has waited at the broker, so its time of arrival tells nothing.
        """
        if not messages:
            return []
        serials = [(message, self._take(message, backlog)) for message in messages]
        self._heard = self._heard if backlog else now()
        self._commit()
        return [(message.mid, serial) for message, serial in serials if message.qos]

    def expire(self, seconds: float, held_up: bool) -> None:
        for asset, assembler in self._assemblers.items():
            if rows := assembler.expire(seconds, held_up):
                self._add(asset, rows)
        if self._changed:
            self._commit()

    def unstored(self) -> int:
        """The lowest serial that is not yet safe: all the messages before it are dealt with."""
        held = (serial for each in self._assemblers.values() for serial in each.serials)
        serials = [self._next_serial, *held, self._spool.lowest_serial()]
        return min(serial for serial in serials if serial is not None)

    def _restored(self, asset: str) -> Assembler:
        assembler = self._new_assembler()
        paces = self._spool.recall(note_of("paces", asset), {})
        assembler.paces.by_tag = {tag: Pace(**pace) for tag, pace in paces.items()}
        if state := self._spool.recall(note_of("assembly", asset)):
            assembler.restore(state)
        return assembler

    def _add(self, asset: str, rows: list[BridgeRow]) -> None:
        self._changed.add(asset)
        self._spool.add(row._replace(asset=asset) for row in rows)

    def _commit(self) -> None:
        self._spool.note("serial", self._next_serial)
        if self._noted_owners < len(self._owners):
            self._spool.note("owners", self._owners)
            self._noted_owners = len(self._owners)
        while self._changed:
            asset = self._changed.pop()
            self._spool.note(note_of("assembly", asset), self._assemblers[asset].dump())
            if self.assembles:
                self._spool.note(note_of("paces", asset), self._assemblers[asset].paces.by_tag)
        if self.assembles:
            self._spool.note("heard", self._heard)
            self._spool.note("qos0", list(self._qos0_tags))
        self._spool.commit()

    def _take(self, message: MQTTMessage, backlog: bool) -> int:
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
            self._read(message, serial, backlog)
        return serial

    def _read(self, message: MQTTMessage, serial: int, backlog: bool) -> None:
        try:
            samples = self._topics.read(message.topic, bytes(message.payload), self._owners)
            asset = self._asset(message.topic) if samples else ""
        except ValueError as error:
            # The payload stays out of the log: a wide filter may catch someone's secret.
            self._counts.warn(
                "unreadable", f"Cannot read a message on {message.topic!r:.200}: {error}."
            )
            return
        self._counts["ignored"] += not samples
        arrival = now()
        if len({sample.time for sample in samples}) > BACKLOG_TIMES:
            self.assembles = True  # Another topic's share of these rows may follow.
        # Records may be listed tag by tag, and a tag's values must be taken in time order.
        for sample in sorted(samples, key=lambda sample: sample.partial and (sample.time or 0)):
            for tag, cause in sample.bad.items():
                self._counts.bad(tag, cause)
            if sample.values:
                self._note_source(message, sample, self._sources[asset])
                self._check_time(message, sample, arrival)
                self._add(asset, self._rows(asset, message, sample, arrival, serial, backlog))

    def _asset(self, topic: str) -> str:
        asset, _ = self._topics.split(topic)
        if asset not in self._assemblers:
            if len(self._assemblers) > MOST_ASSETS:
                raise ValueError(f"there are {MOST_ASSETS:,} assets already. Check --asset-level")
            self._assemblers[asset] = self._new_assembler()
            self._spool.note("assets", list(self._assemblers))
        return asset

    def _rows(
        self,
        asset: str,
        message: MQTTMessage,
        sample: TagValues,
        arrival: int,
        serial: int,
        backlog: bool,
    ) -> list[BridgeRow]:
        """The rows that a sample completes."""
        assembler = self._assemblers[asset]
        self.assembles |= sample.partial
        if sample.time is None and (message.retain or backlog):
            # Nothing tells how old it is, and a retained one comes again at each subscription.
            self._counts["retained" if message.retain else "undated"] += 1
            assembler.seed(sample.values, self._gap_start or arrival, arrival)
            return []
        if self.assembles:
            return assembler.add(sample.values, sample.time, arrival, serial, not message.retain)
        time = assembler.stamp(arrival) if sample.time is None else sample.time
        return [BridgeRow(time, sample.values, serial)]

    def _note_source(
        self, message: MQTTMessage, sample: TagValues, sources: dict[str, Publisher]
    ) -> None:
        """Keep track of where each tag comes from, and warn if two sources feed one."""
        if len(sources) > MOST_TAGS:
            sources.clear()
        source = Publisher(message.topic, sample.sender)
        is_second_source = next(iter(sources.values()), source) != source
        for tag in sample.values:
            first = sources.setdefault(tag, source)
            if first != source:
                self._counts["mixed"] += 1
                self._counts.warn_once(("mixed", tag), _mixed(tag, first, source))
            elif is_second_source and sample.time is not None:
                self.assembles = True  # Each has some of a row's tags.
        if message.qos:
            self._qos0_tags -= sample.values.keys()
        elif len(self._qos0_tags) < MOST_TAGS:
            self._qos0_tags |= sample.values.keys()

    def _check_time(self, message: MQTTMessage, sample: TagValues, arrival: int) -> None:
        if sample.time is None:
            return
        dated = f"A message on {message.topic!r:.200} is dated {iso(sample.time)}"
        if sample.time < YEAR_2000:
            advice = "If its sender's clock is not set, give --ignore-time."
            self._counts.warn_once(("unset", message.topic), f"{dated}. {advice}")
        elif sample.zoneless and not message.retain and abs(sample.time - arrival) > FAR_AHEAD:
            self._counts.warn_once(
                ("zone", message.topic),
                f"{dated}, {(sample.time - arrival) / SECOND / 3600:+.1f} hours from now, as a "
                "time without an offset is taken for UTC. If it is local, give --timezone or "
                "--ignore-time.",
            )


def _mixed(tag: str, first: Publisher, second: Publisher) -> str:
    if first.topic != second.topic:
        both = f"The topics {quoted(first.topic, second.topic)}"
        option = "--name-by topic"
    else:
        both = f"On {first.topic!r:.200}, two senders"
        option = "--name-by with the field that names them"
    return f"{both} feed one tag, {tag!r:.200}. If they measure different things, give {option}."
