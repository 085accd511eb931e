"""The writes to one resource that share a commit."""

import secrets
import time
import zlib
from typing import Any, NamedTuple

import orjson

from nearwise_service.errors import Conflict
from nearwise_service.runtime.history import PendingHistory
from nearwise_service.runtime.resource import Command, Resource, encode_entry
from nearwise_service.store import Commit, History, Receipt

RECEIPT_SECONDS = 7 * 86_400


class RequestKey(NamedTuple):
    """An idempotency key, and a digest of the request that carried it."""

    key: str
    digest: str

    def receipt(self, answer: object) -> Receipt:
        return Receipt(self.digest, zlib.compress(to_json(answer), level=1))

    def answer(self, receipt: Receipt) -> Any:
        """What the first request with this key was told, if this is the same request."""
        if receipt.digest != self.digest:
            raise Conflict(
                "This Idempotency-Key was used for a different request. "
                "Send a new key with each request, and the same one only with its retries."
            )
        return orjson.loads(zlib.decompress(receipt.answer))


class Transaction:
    """Collects commands and history. None of it is stored until the whole group commits.

    `created` says whether the present write made the resource, and `now` is in epoch seconds.
    """

    def __init__(self, resource: Resource, history: History) -> None:
        self.resource = resource
        self.history = PendingHistory(history)
        self.receipts: dict[str, Receipt] = {}
        self.created = False
        self.now = time.time()
        self._commands: list[Command] = []

    def run(self, command: Command) -> Any:
        """Apply a command to the resource and log it. One that is refused must change nothing."""
        result = self.resource.apply(command)
        self.log(command)
        return result

    def log(self, command: Command) -> None:
        """Log the command that repeats a change which has been made already."""
        self._commands.append(command)

    @property
    def edits(self) -> int:
        return len(self._commands) + self.history.edits + len(self.receipts)

    def commit(self) -> Commit:
        summary = to_json(self.resource.summary())
        entry = encode_entry(self._commands)
        stamp = secrets.randbits(63)
        return Commit(stamp, entry, summary, self.history.changes, self.receipts, self.now)


def to_json(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)
