"""Decode long JSON a piece at a time, so that no query waits long for the GIL."""

import re
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from nearwise.data.bounds import LARGEST

PIECE_BYTES = 8_192
OPENING_BYTES = 4 << 20
SEAMS_TRIED = 32
OPENING = re.compile(rb'\A\s*\[|"rows"\s*:\s*\[')
SEAM = re.compile(rb"[\]}]\s*(,)\s*[\[{]")
NUMERIC = b"0123456789+-.eE null,[]\t\r\n"


def loads(body: bytes) -> Any:
    """What `orjson.loads` gives or raises. The array that is cut is the body, or its "rows".

    Long "rows" that hold only numbers in range and nulls, equally many in each, come as a matrix.
    """
    if len(body) <= 2 * PIECE_BYTES or not (opening := OPENING.search(body, 0, OPENING_BYTES)):
        return orjson.loads(body)
    with suppress(ValueError, orjson.JSONEncodeError):
        if b"rows" in opening[0]:
            return _in_pieces(body, opening.end(), _as_matrix, _as_one_matrix)
    with suppress(ValueError, orjson.JSONEncodeError):
        return _in_pieces(body, opening.end(), lambda _, items: items, _as_one_list)
    return orjson.loads(body)


def _in_pieces(
    body: bytes,
    opened: int,
    convert: Callable[[bytes, list[Any]], Any],
    join: Callable[[list[Any]], Any],
) -> Any:
    """Decode a body whose array's items start at `opened`, or raise `ValueError`."""
    pieces, start = [], opened
    while piece := _piece(body, start):
        text, items, start = piece
        pieces.append(convert(text, items))
        time.sleep(0)  # A query needs the GIL ten times, and would wait for a switch at each.
    # A marker stands for the pieces, and shows whether they came from where they seemed to.
    marker = secrets.token_hex(16)
    data = orjson.loads(b'%b"%b",%b' % (body[:opened], marker.encode(), body[start:]))
    array = data.get("rows") if type(data) is dict else data
    if type(array) is not list or array[:1] != [marker]:
        raise ValueError("The array is not the body, nor its rows.")
    whole = join([*pieces, convert(orjson.dumps(array[1:]), array[1:])])
    return data | {"rows": whole} if type(data) is dict else whole


def _piece(body: bytes, start: int) -> tuple[bytes, list[Any], int] | None:
    """The text of some whole items from `start`, those items, and where the next one begins."""
    for seam in islice(SEAM.finditer(body, start + PIECE_BYTES), SEAMS_TRIED):
        text = b"[%b]" % body[start : seam.start(1)]
        # Cut inside an item or a string, the piece is not valid JSON.
        with suppress(orjson.JSONDecodeError):
            return text, orjson.loads(text), seam.end(1)
    return None


def _as_matrix(text: bytes, rows: list[Any]) -> NDArray[np.float64]:
    if not text.translate(None, NUMERIC):  # NumPy would take true and "1" for numbers.
        matrix = np.array(rows, np.float64)
        if matrix.ndim == 2:
            return matrix
    raise ValueError("These rows are not a matrix of numbers.")


def _as_one_matrix(pieces: list[NDArray[np.float64]]) -> NDArray[np.float64]:
    matrix = np.concatenate(pieces)
    if (matrix > LARGEST).any() or (matrix < -LARGEST).any():
        raise ValueError("A number is out of range.")
    return matrix


def _as_one_list(pieces: list[list[Any]]) -> list[Any]:
    return list(chain.from_iterable(pieces))
