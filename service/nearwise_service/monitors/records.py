"""A monitor's history: its streams, and how their records are laid out.

Every record is a checksum, a format number and a payload. Most payloads are JSON. That of a reading
is `HEAD`, its values in the order of the monitor's tags, and the rest of its verdict, if there is
any, as compressed JSON. A verdict is stored without its alarm, which is found by its time.
"""

import math
import struct
import zlib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple, cast

import numpy as np
import orjson
from numpy.typing import NDArray

from nearwise import monitor as library
from nearwise.data.features import NamedMatrix
from nearwise.data.times import iso
from nearwise_service.errors import Damaged
from nearwise_service.monitors import views
from nearwise_service.schemas.monitors.answers import Verdict
from nearwise_service.schemas.monitors.times import Span
from nearwise_service.store import History, Record
from nearwise_service.store.history import as_record

READINGS = "readings"  # By time.
EVENTS = "events"  # A run of events, by the number of its last.
NOTICES = "notices"  # By their numbers.
TAGS = "tags"  # One record, so that readings can be shown without loading the monitor.
BASELINES = "baselines"  # The rows of each baseline, by its id.

READINGS_AT_ONCE = 4096
PLAIN_FORMAT = 1
READING_FORMAT = 2
CHECKSUM = struct.Struct("<I")
# The encoding and the count of the values; the state; the score, limit and severity, or NaN.
HEAD = struct.Struct("<BIB3d")
JUDGED = struct.Struct("<B3d")  # The part of that which a rescore changes.
# Where a reading's record has its format with its encoding and count, and where its values begin.
LAYOUT = slice(CHECKSUM.size, CHECKSUM.size + 6)
VALUES_AT = CHECKSUM.size + 1 + HEAD.size
STATES = (None, "no_baseline", "normal", "alarm", "no_data", "off", "drift")
NUMBERS = ("score", "limit", "severity")
# Each encoding is used only for a reading whose values it gives back exactly. A decimal is a word
# with up to eight digits in its high 28 bits, and in its low 4 how many come after the point.
FLOAT64, FLOAT32, DECIMAL = range(3)
DTYPES = (np.dtype("<f8"), np.dtype("<f4"), np.dtype("<i4"))
MOST_DIGITS = 2**27 - 1
MISSING = -(2**31)
WINDOW_BITS = 10  # Of the compression. A verdict is short, and a wide window is slow to set up.
POWERS = np.array([float(10**places) for places in range(16)])
# The rest of a verdict, with the values that need not be stored.
REST: dict[str, Any] = {
    "fault": None,
    "candidates": [],
    "tags": [],
    "missing": [],
    "frozen": [],
    "outside": [],
    "notice": None,
    "shelved": False,
    "estimates": {},
}

Floats = NDArray[np.float64]


class Reading(NamedTuple):
    """A stored reading. It has no values for tags that came later, and no verdict if late."""

    key: int
    values: Floats
    verdict: Verdict | None

    @classmethod
    def of(cls, record: Record) -> "Reading":
        (encoding, _, state, *numbers), encoded, rest = _parts(record)
        values = _decoded(np.frombuffer(encoded, DTYPES[encoding]), encoding)
        if not state:
            return cls(record.key, values, None)
        verdict = {"time": iso(record.key), "state": STATES[state], **REST}
        for name, number in zip(NUMBERS, numbers, strict=True):
            verdict[name] = None if math.isnan(number) else number
        if rest:
            verdict |= orjson.loads(zlib.decompress(rest))
        verdict["alarm"] = None
        return cls(record.key, values, cast(Verdict, verdict))


def reading_records(readings: Sequence[Reading]) -> list[Record]:
    width = max((len(reading.values) for reading in readings), default=0)
    values = padded([reading.values for reading in readings], width)
    records = []
    for (key, _, verdict), encoding, row in zip(readings, *_encoded(values), strict=True):
        payload = HEAD.pack(encoding, width, *_head_of(verdict)) + row
        if verdict is not None and any(map(verdict.get, REST)):
            payload += _rest_of(verdict)
        records.append(sealed(key, payload, READING_FORMAT))
    return records


def rejudged(records: Sequence[Record], verdicts: Sequence[library.Verdict]) -> list[Record]:
    """Records that have been checked, with other verdicts. Their values and estimates stay."""
    renewed = []
    for (key, data), verdict in zip(records, verdicts, strict=True):
        layout = data[LAYOUT]
        end = _values_end(layout)
        score = math.nan if verdict.score is None else verdict.score
        severity = math.nan if verdict.severity is None else verdict.severity
        judged = JUDGED.pack(STATES.index(verdict.state), score, verdict.limit, severity)
        content = layout + judged + data[VALUES_AT:end]
        # Tags, candidates and notices come only with a fault.
        flagged = verdict.fault is not None or verdict.missing or verdict.frozen or verdict.outside
        if flagged or len(data) > end:
            shown = views.shown_verdict(verdict, iso(key))
            shown["estimates"] = _estimates_in(data[end:])
            content += _rest_of(shown)
        renewed.append(as_record((key, CHECKSUM.pack(zlib.crc32(content)) + content)))
    return renewed


def severities_and_values(records: Sequence[Record], tags: int) -> tuple[Floats, Floats]:
    """Decode many readings at once. A tag that came later than a reading is missing from it."""
    stored = [data for _, data in records]
    checksums = np.array([zlib.crc32(data[4:]) for data in stored], CHECKSUM.format)
    if checksums.tobytes() != b"".join([data[:4] for data in stored]):
        for record in records:
            payload_of(record, READING_FORMAT)  # It says which is damaged.
    severities = np.empty(len(records))
    values = np.full((len(records), tags), np.nan)
    layouts = [data[LAYOUT] for data in stored]
    order = sorted(range(len(records)), key=layouts.__getitem__)
    for _, alike in groupby(order, layouts.__getitem__):
        rows = list(alike)
        (encoding, count, *_), encoded, _ = _parts(records[rows[0]])
        severity_and_values = slice(VALUES_AT - 8, VALUES_AT + len(encoded))
        joined = b"".join([stored[row][severity_and_values] for row in rows])
        fields = np.frombuffer(
            joined, [("severity", "<f8"), ("values", DTYPES[encoding], (count,))]
        )
        severities[rows] = fields["severity"]
        values[rows, :count] = _decoded(fields["values"][:, :tags], encoding)
    return severities, values


def table_of(tags: Sequence[str], records: Iterable[Record]) -> NamedMatrix:
    _, values = severities_and_values(list(records), len(tags))
    return NamedMatrix(tuple(tags), values)


def json_record(key: int, value: object) -> Record:
    return sealed(key, orjson.dumps(value))


def json_of(record: Record) -> Any:
    return orjson.loads(payload_of(record))


def stored_tags(history: History) -> list[str]:
    record = history.get(TAGS, 0)
    tags: list[str] = [] if record is None else json_of(record)
    return tags


def stored_span(history: History, span: Span) -> Span | None:
    """From the first reading in a span to the last."""
    first = history.first(READINGS, *span)
    last = history.last(READINGS, *span)
    return None if first is None or last is None else Span(first.key, last.key)


def padded(rows: Sequence[Floats], width: int) -> Floats:
    """Rows as one matrix, each cut to `width` or filled up with NaN."""
    if set(map(len, rows)) == {width}:
        return np.array(rows)
    values = np.full((len(rows), width), np.nan)
    for target, row in zip(values, rows, strict=True):
        target[: len(row)] = row[:width]
    return values


def _encoded(values: Floats) -> tuple[list[int], list[bytes]]:
    """Each row's encoding, a short one if that is exact, and its bytes."""
    missing = np.isnan(values)
    with np.errstate(all="ignore"):
        singles = values.astype(DTYPES[FLOAT32])
        places = POWERS[1:].searchsorted(MOST_DIGITS / np.abs(values))
    powers = POWERS[places]
    digits = np.rint(values * powers)
    fits = (digits / powers == values) & (np.abs(digits) <= MOST_DIGITS)
    words = np.where(fits, digits * 16 + places, MISSING).astype(DTYPES[DECIMAL])
    encodings = np.where((fits | missing).all(1), DECIMAL, ((singles == values) | missing).all(1))
    forms = (values.astype(DTYPES[FLOAT64], copy=False), singles, words)
    chosen: list[int] = encodings.tolist()
    return chosen, [forms[encoding][row].tobytes() for row, encoding in enumerate(chosen)]


def _decoded(values: NDArray[Any], encoding: int) -> Floats:
    if encoding == DECIMAL:
        decoded: Floats = (values >> 4) / POWERS.take(values & 15)
        decoded[values == MISSING] = np.nan
        return decoded
    return values.astype(float)


def _head_of(verdict: Verdict | None) -> tuple[int, float, float, float]:
    """A verdict's state and numbers, as `HEAD` holds them."""
    if verdict is None:
        return 0, math.nan, math.nan, math.nan
    return (
        STATES.index(verdict["state"]),
        math.nan if verdict["score"] is None else verdict["score"],
        math.nan if verdict["limit"] is None else verdict["limit"],
        math.nan if verdict["severity"] is None else verdict["severity"],
    )


@lru_cache
def _values_end(layout: bytes) -> int:
    _, encoding, count = struct.unpack("<BBI", layout)
    return VALUES_AT + int(count * DTYPES[encoding].itemsize)


def _rest_of(verdict: Verdict) -> bytes:
    rest = {name: value for name, value in verdict.items() if value and name in REST}
    return zlib.compress(orjson.dumps(rest), 1, WINDOW_BITS) if rest else b""


def _estimates_in(rest: bytes) -> dict[str, Any]:
    text = zlib.decompress(rest) if rest else b""
    return orjson.loads(text).get("estimates", {}) if b"estimates" in text else {}


def _parts(record: Record) -> tuple[tuple[Any, ...], bytes, bytes]:
    """A reading's `HEAD`, its encoded values, and the rest of its verdict."""
    payload = payload_of(record, READING_FORMAT)
    head = HEAD.unpack_from(payload)
    encoding, count = head[:2]
    end = HEAD.size + count * DTYPES[encoding].itemsize
    return head, payload[HEAD.size : end], payload[end:]


def sealed(key: int, payload: bytes, format: int = PLAIN_FORMAT) -> Record:
    content = bytes([format]) + payload
    return Record(key, CHECKSUM.pack(zlib.crc32(content)) + content)


def payload_of(record: Record, format: int = PLAIN_FORMAT) -> bytes:
    content = record.data[CHECKSUM.size :]
    if record.data[: CHECKSUM.size] != CHECKSUM.pack(zlib.crc32(content)):
        raise Damaged(
            "A record of the monitor's history is damaged. Restore the store from a backup, or "
            f"if it is a reading, delete that of {iso(record.key)}."
        )
    if content[0] != format:
        raise Damaged(
            "Another version of nearwise wrote this history. Upgrade nearwise, or see what the "
            "service logged when it started."
        )
    return content[1:]
