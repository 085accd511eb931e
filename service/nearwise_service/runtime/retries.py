"""Idempotency keys: a request that is sent again gets its first answer, and counts once."""

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import orjson

from nearwise_service.errors import Conflict
from nearwise_service.runtime.resource import to_json
from nearwise_service.store import Receipt

RECEIPT_SECONDS = 7 * 86_400
REDACTED = "This request was carried out earlier. Its lists are empty, since data has been deleted."


class RequestKey(NamedTuple):
    """An idempotency key, and the request that carried it.

    Attributes:
        key: A digest of the key.
        digest: Gives one of the request as if it were sent to a name, since a retry may follow
            its resource to another.
        series: The file of which the request is a part, if the key stands for its rows. Such a
            key lapses once stored rows are deleted, or replaced by anything but that file.
    """

    key: str
    digest: Callable[[str], str]
    series: str | None = None

    def receipt(self, name: str, answer: object) -> Receipt:
        return Receipt(name, self.digest(name), _packed(answer), self.series)

    def answer(self, receipt: Receipt) -> Any:
        """What the first request with this key was told, if this is the same request."""
        if receipt.digest != self.digest(receipt.name):
            raise Conflict(
                "This Idempotency-Key was used for a different request. "
                "Send a new key with each request, and the same one only with its retries."
            )
        return _unpacked(receipt.answer)


def redact(data: bytes) -> bytes:
    """A stored answer with its counts, but not its lists, in which ids and readings stand."""
    answer = _emptied(_unpacked(data))
    if isinstance(answer, dict) and "warnings" in answer:
        answer["warnings"] = [REDACTED]
    return _packed(answer)


def _emptied(value: Any, is_field: bool = False) -> Any:
    if isinstance(value, dict):
        return {name: _emptied(field, is_field=True) for name, field in value.items()}
    if isinstance(value, list):
        return [] if is_field else [_emptied(part) for part in value]
    return value


def _packed(answer: object) -> bytes:
    return zlib.compress(to_json(answer), level=1)


def _unpacked(data: bytes) -> Any:
    return orjson.loads(zlib.decompress(data))
