"""The "rows" of a JSON table, read straight into a matrix.

A JSON parser makes an object of each number and holds the GIL meanwhile, which costs half as much
as learning the rows. This reads only valid rows, and leaves it to that parser to name a fault.
"""

import math
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from typing import Any

import numpy as np
import orjson
from numba.cpython.unsafe.numbers import leading_zeros

from nearwise._inputs.features import LARGEST
from nearwise._kernels.jit import inline_kernel, kernel
from nearwise._kernels.simd import Array

ARRAY = re.compile(rb"\s*\[")
ROWS = re.compile(rb'"rows"\s*:\s*(?=\[)')
NUMBER = re.compile(rb"[-+.\deE]+")
OPEN, CLOSE, COMMA, MINUS, PLUS, POINT, ZERO, SMALL_E, BIG_E = b"[],-+.0eE"
SPACES, NULL = tuple(b" \n\r\t"), tuple(b"null")
FAULT = -1  # In place of a position in the text.
UNSURE = math.inf  # In place of a value that is left to `float`.
MAX_EXPONENT = 200
FULL = np.uint64(10**18)  # From here, one more digit may not fit 64 bits.
OVERFLOW = np.uint64(10**19)

# Each power of ten is a fraction of 64 bits, rounded down, times a power of two.
_TENS = [Fraction(10) ** exponent for exponent in range(-MAX_EXPONENT, MAX_EXPONENT + 1)]
SCALES = np.array([2.0 ** math.frexp(ten)[1] for ten in _TENS])
FRACTIONS = np.array([ten * 2**64 // Fraction(SCALES[i]) for i, ten in enumerate(_TENS)], np.uint64)
HALVINGS = 0.5 ** np.arange(64)


def split_rows(body: bytes, decode: Callable[[bytes], Any]) -> tuple[dict[str, Any], Array] | None:
    """A JSON object's other fields, by `decode`, and its "rows" with NaN for null.

    None unless the rows are arrays of one length that hold only nulls and numbers in range.
    """
    if ARRAY.match(body) or not (found := ROWS.search(body)):
        return None
    # No step of the scan passes a closing brace, so with one ahead it stays inside the text.
    if body.rfind(b"}") < (start := found.end()):
        return None
    text = np.frombuffer(body, np.uint8)
    room = np.count_nonzero(text == COMMA) + 1
    values, unsure = np.empty(room), np.empty(room, np.int64)
    end, rows, width = _scan_rows(text, start, values, unsure)
    if end == FAULT:
        return None
    values = values[: rows * width]
    for place, at in zip(np.flatnonzero(values == UNSURE), unsure, strict=False):
        values[place] = float(next(NUMBER.finditer(body, int(at)))[0])
    # A marker stands for the rows, and shows whether they were where they seemed to be.
    marker, fields = secrets.token_hex(16), None
    with suppress(orjson.JSONDecodeError):
        fields = decode(b'%b"%b"%b' % (body[:start], marker.encode(), body[end:]))
    if type(fields) is not dict or fields.pop("rows", None) != marker:
        return None
    if (values > LARGEST).any() or (values < -LARGEST).any():
        return None
    return fields, values.reshape(rows, width)


@kernel
def _scan_rows(text: Array, at: int, values: Array, unsure: Array) -> tuple[int, int, int]:
    """Read `[[...], ...]`, and return its end and shape. `unsure` gets where such values start."""
    count = doubts = rows = width = 0
    while rows == 0 or text[at] == COMMA:
        at = _skip_spaces(text, at + 1)
        if text[at] != OPEN:
            return FAULT, 0, 0
        first = count
        while count == first or text[at] == COMMA:
            unsure[doubts] = at = _skip_spaces(text, at + 1)
            at, values[count] = _scan_value(text, at)
            if at == FAULT:
                return FAULT, 0, 0
            doubts += values[count] == UNSURE
            count += 1
            at = _skip_spaces(text, at)
        rows, width = rows + 1, width or count
        if text[at] != CLOSE or count != rows * width:
            return FAULT, 0, 0
        at = _skip_spaces(text, at + 1)
    return at + 1 if text[at] == CLOSE else FAULT, rows, width


@inline_kernel
def _scan_value(text: Array, at: int) -> tuple[int, float]:
    """Read null or a number, by JSON's grammar, and return its end and value."""
    if text[at] == NULL[0]:
        for offset, letter in enumerate(NULL):
            if text[at + offset] != letter:
                return FAULT, 0.0
        return at + len(NULL), math.nan
    negative = text[at] == MINUS
    start = at + negative
    at, digits = _scan_digits(text, start, np.uint64(0))
    if at == start or (text[start] == ZERO and at > start + 1):
        return FAULT, 0.0
    exponent = 0
    if text[at] == POINT:
        start = at + 1
        at, digits = _scan_digits(text, start, digits)
        exponent = start - at
    if at != start and (text[at] == SMALL_E or text[at] == BIG_E):
        sign = text[at + 1]
        start = at + 1 + (sign in (MINUS, PLUS))
        at, size = _scan_digits(text, start, np.uint64(0))
        exponent += (-1 if sign == MINUS else 1) * int(np.int64(min(size, FULL)))
    if at == start:
        return FAULT, 0.0
    if digits == OVERFLOW or abs(exponent) > MAX_EXPONENT:
        return at, UNSURE
    value = _round(digits, exponent)
    return at, -value if negative and value != UNSURE else value


@inline_kernel
def _scan_digits(text: Array, at: int, digits: Any) -> tuple[int, Any]:
    """Append digits to a whole number."""
    # An unsigned index spares the test for a negative one.
    while ZERO <= text[np.uint64(at)] <= ZERO + 9:
        digit = np.uint64(text[np.uint64(at)] - ZERO)
        digits = digits * np.uint64(10) + digit if digits < FULL else OVERFLOW
        at += 1
    return at, digits


@inline_kernel
def _round(digits: Any, exponent: int) -> float:
    """The float nearest digits * 10^exponent, unless that lies too near halfway between two."""
    if digits == 0:
        return 0.0
    shift, half, low = leading_zeros(digits), np.uint64(32), np.uint64(0xFFFF_FFFF)
    a, b = digits << shift, FRACTIONS[exponent + MAX_EXPONENT]
    # The upper half of a * b. With all that is rounded down, it is short by less than 4.
    top = (a >> half) * (b >> half) + ((a >> half) * (b & low) >> half)
    top += (a & low) * (b >> half) >> half
    if float(top) != float(top + np.uint64(4)):
        return UNSURE
    return float(float(top) * HALVINGS[shift] * SCALES[exponent + MAX_EXPONENT])


@inline_kernel
def _skip_spaces(text: Array, at: int) -> int:
    while text[at] <= SPACES[0] and text[at] in SPACES:
        at += 1
    return at
