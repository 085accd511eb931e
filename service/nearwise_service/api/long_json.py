"""Decode long JSON a piece at a time. In one call, orjson would hold the GIL for a second."""

import re
import secrets
from contextlib import suppress
from itertools import islice
from typing import Any

import orjson

PIECE_BYTES = 1 << 20
SEAMS_TRIED = 32
OPENING = re.compile(rb'\A\s*\[|"rows"\s*:\s*\[')
SEAM = re.compile(rb"[\]}]\s*(,)\s*[\[{]")


def loads(body: bytes) -> Any:
    """What `orjson.loads` gives or raises. The array that is cut is the body, or its "rows"."""
    if len(body) <= 2 * PIECE_BYTES or not (opening := OPENING.search(body, 0, PIECE_BYTES)):
        return orjson.loads(body)
    items: list[Any] = []
    start = opening.end()
    while piece := _piece(body, start):
        items += piece[0]
        start = piece[1]
    # A marker stands for the pieces, and shows whether they came from where they seemed to.
    marker = secrets.token_hex(16)
    with suppress(orjson.JSONDecodeError):
        data = orjson.loads(b'%b"%b",%b' % (body[: opening.end()], marker.encode(), body[start:]))
        array = data.get("rows") if type(data) is dict else data
        if type(array) is list and array[:1] == [marker]:
            array[:1] = items
            return data
    return orjson.loads(body)


def _piece(body: bytes, start: int) -> tuple[list[Any], int] | None:
    """Some whole items from `start`, and where the next one begins."""
    for seam in islice(SEAM.finditer(body, start + PIECE_BYTES), SEAMS_TRIED):
        # Cut inside an item or a string, the piece is not valid JSON.
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(b"[%b]" % body[start : seam.start(1)]), seam.end(1)
    return None
