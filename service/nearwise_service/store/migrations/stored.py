"""A resource as an older version stored it, and how its new state takes that one's place."""

import logging
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from nearwise_service.errors import Damaged
from nearwise_service.runtime.replica import reading
from nearwise_service.runtime.resource import (
    SNAPSHOT,
    Command,
    Resource,
    decode_entry,
    encode_entry,
    to_json,
)
from nearwise_service.store import Address, Commit, Head, PendingHistory, Record, Store
from nearwise_service.store.database import FORMAT
from nearwise_service.store.history import PAGE
from nearwise_service.store.receipts import PendingReceipts

logger = logging.getLogger("nearwise")

RELEASED_ENTRY_FORMAT = 1


@dataclass(frozen=True)
class OldResource:
    """What an older version kept of a resource.

    Attributes:
        snapshot: Its state, if that was ever saved.
        commands: Its log from there on. Without a snapshot, the first is "create".
        history: Changes to this are committed together with the new state.
    """

    snapshot: bytes | None
    commands: Iterator[Command]
    history: PendingHistory

    def rewrite(self, stream: str, convert: Callable[[list[Record]], Iterable[Record]]) -> None:
        """Replace records of a long stream, and commit each page at once.

        `convert` gives the replacements for a page. After a kill, it meets some that it has made.
        """
        records = self.history.stored.scan(stream)
        while page := list(islice(records, PAGE)):
            changes = PendingHistory(self.history.stored)
            changes.put(stream, convert(page))
            if changes.edits:
                with changes.database.transaction(write=True) as connection:
                    changes.write(connection, time.time())


Upgrade = Callable[[OldResource], Resource]


def rebuild(store: Store, address: Address, upgrade: Upgrade) -> None:
    """Upgrade from the newest snapshot that leads to the head, or raise `Damaged`."""
    head = store.head(address)
    assert head is not None
    faults = []
    for seq in [*store.snapshots(head), 0]:
        history = PendingHistory(store.history(head.incarnation))
        try:
            with reading(f"What follows snapshot {seq}" if seq else "The log"):
                snapshot = store.snapshot(head, seq) if seq else None
                resource = upgrade(OldResource(snapshot, _commands(store, head, seq), history))
        except Damaged as fault:
            faults.append(fault)
        else:
            if faults:
                logger.warning("Recovered the %s from older data. %s", address, faults[0])
            _replace(store, address, head, resource, history)
            return
    raise faults[0]


def _commands(store: Store, head: Head, after: int) -> Iterator[Command]:
    for _, entry in store.entries(head, after):
        for command in decode_entry(entry, RELEASED_ENTRY_FORMAT):
            if command.op == SNAPSHOT:
                raise Damaged("only a later snapshot holds it.")
            yield command


def _replace(
    store: Store, address: Address, head: Head, resource: Resource, history: PendingHistory
) -> None:
    """Commit the state as both of the snapshots that the store keeps, so nothing older stays."""
    state = resource.dump()
    first = Commit(
        stamp=secrets.randbits(63),
        entry=encode_entry([Command(SNAPSHOT)]),
        summary=to_json(resource.summary()),
        history=history,
        receipts=PendingReceipts(store.database, head.incarnation),
        now=time.time(),
        snapshot=(state, 0),
    )
    second = first._replace(history=PendingHistory(history.stored), snapshot=(state, head.seq + 1))
    with store.database.transaction(write=True) as connection:
        store.commit(address, head, first)
        store.commit(address, first.after(head), second)
        sql = "UPDATE nearwise_resources SET format = ? WHERE incarnation = ?"
        connection.execute(sql, (FORMAT, head.incarnation))
    store.trim(head.incarnation)
