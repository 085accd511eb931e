"""A monitor's history: its streams, and how their records are laid out.

Every record is a checksum, a format number and a payload. Most payloads are JSON. That of a reading
is `HEAD`, its values in the order of the monitor's tags, and the rest of its verdict, if there is
any, as compressed JSON. A verdict is stored without its alarm, which is found by its time.
Whatever reads a stored verdict passes the record through `revisions.revised` first.
"""

import math
import struct
import zlib
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, cast

import numpy as np
import orjson
from numpy.typing import NDArray

from nearwise.data.features import NamedMatrix
from nearwise.data.times import iso
from nearwise_service.errors import Damaged
from nearwise_service.schemas.monitors.answers import Verdict
from nearwise_service.schemas.monitors.times import Span
from nearwise_service.store import History, Record

READINGS = "readings"  # By time.
REVISIONS = "revisions"  # Blocks of later verdicts, by the time of the last.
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
JUDGEMENT = np.dtype([("state", "u1"), ("score", "<f8"), ("limit", "<f8"), ("severity", "<f8")])
# A reading's record as far as its values, for many at once.
HEADS = np.dtype(
    [
        ("checksum", "<u4"),
        ("format", "u1"),
        ("encoding", "u1"),
        ("count", "<u4"),
        ("judgement", JUDGEMENT),
    ]
)
STATES = (None, "no_baseline", "normal", "alarm", "no_data", "off", "drift")
CODES = {state: code for code, state in enumerate(STATES)}
NUMBERS = ("score", "limit", "severity")
# Each encoding is used only for a reading whose values it gives back exactly. A decimal is a word
# with up to eight digits in its high 28 bits, and in its low 4 how many come after the point.
FLOAT64, FLOAT32, DECIMAL = range(3)
DTYPES = (np.dtype("<f8"), np.dtype("<f4"), np.dtype("<i4"))
SIZES = np.array([dtype.itemsize for dtype in DTYPES])
MOST_DIGITS = 2**27 - 1
MISSING = -(2**31)
POWERS = np.array([float(10**places) for places in range(16)])
WORTH_COMPRESSING = 300  # Bytes of JSON. A shorter text would shrink by a fifth at most.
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


def with_verdict(record: Record, verdict: Verdict) -> Record:
    """A reading with another verdict. Its values and estimates stay."""
    (encoding, count, *_), encoded, rest = _parts(record)
    text = zlib.decompress(rest) if rest else b""
    if b"estimates" in text:
        verdict = verdict | {"estimates": orjson.loads(text).get("estimates", {})}
    payload = HEAD.pack(encoding, count, *_head_of(verdict)) + encoded + _rest_of(verdict)
    return sealed(record.key, payload, READING_FORMAT)


def with_judgement(record: Record, judgement: bytes) -> Record:
    """A reading with another state and other numbers, given as a `JUDGEMENT`."""
    payload = bytearray(payload_of(record, READING_FORMAT))
    payload[HEAD.size - len(judgement) : HEAD.size] = judgement
    return sealed(record.key, bytes(payload), READING_FORMAT)


def severities_and_values(records: Sequence[Record], tags: int) -> tuple[Floats, Floats]:
    """Decode many readings at once. A tag that came later than a reading is missing from it."""
    stored = [record.data for record in records]
    heads = _beginnings(stored, HEADS)
    contents = map(itemgetter(slice(CHECKSUM.size, None)), stored)
    is_whole = np.fromiter(map(zlib.crc32, contents), np.uint32) == heads["checksum"]
    for row in np.flatnonzero(~is_whole | (heads["format"] != READING_FORMAT)).tolist():
        payload_of(records[row], READING_FORMAT)  # It says what is wrong.
    layouts = len(DTYPES) * np.minimum(heads["count"], tags, dtype=int) + heads["encoding"]
    values = np.full((len(records), tags), np.nan)
    for layout in np.unique(layouts).tolist():
        count, encoding = divmod(layout, len(DTYPES))
        rows = np.flatnonzero(layouts == layout)
        fields = np.dtype([("head", HEADS), ("words", DTYPES[encoding], (count,))])
        words = _beginnings([stored[row] for row in rows.tolist()], fields)["words"]
        values[rows, :count] = _decoded(words, encoding)
    return heads["judgement"]["severity"].copy(), values


def heads_of(records: Sequence[Record]) -> NDArray[np.void]:
    return _beginnings([record.data for record in records], HEADS)


def have_rests(records: Sequence[Record], heads: NDArray[np.void]) -> NDArray[np.bool_]:
    """Which readings' verdicts say more than their `JUDGEMENT`."""
    ends = HEADS.itemsize + heads["count"] * SIZES[heads["encoding"]]
    longer: NDArray[np.bool_] = np.array([len(record.data) for record in records]) > ends
    return longer


def are_off(records: Sequence[Record]) -> NDArray[np.bool_]:
    off: NDArray[np.bool_] = heads_of(records)["judgement"]["state"] == CODES["off"]
    return off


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
        CODES[verdict["state"]],
        math.nan if verdict["score"] is None else verdict["score"],
        math.nan if verdict["limit"] is None else verdict["limit"],
        math.nan if verdict["severity"] is None else verdict["severity"],
    )


def _beginnings(stored: list[bytes], fields: np.dtype[np.void]) -> NDArray[np.void]:
    """The fields with which each of some records begins. NumPy cuts off what follows them."""
    return np.array(stored, f"S{fields.itemsize}").view(fields)


def _rest_of(verdict: Verdict) -> bytes:
    """It is short, and zlib's usual tables would take far longer to set up than to use."""
    rest = {name: value for name, value in verdict.items() if value and name in REST}
    if not rest:
        return b""
    text = orjson.dumps(rest)
    level = zlib.Z_BEST_SPEED if len(text) > WORTH_COMPRESSING else zlib.Z_NO_COMPRESSION
    compressor = zlib.compressobj(level, wbits=10, memLevel=4)
    return compressor.compress(text) + compressor.flush()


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
