"""A monitor's history: its streams, and how their records are laid out.

Every record is a checksum, a format number and a payload. Most payloads are JSON, in format 1.

A reading is in format 2: `HEAD`, its values in the order of the monitor's tags, and the rest of its
verdict, if there is any, as compressed JSON. Format 1, which is still read, has the count of its
values, the values as float64, and the whole verdict as JSON.
"""

import math
import struct
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from nearwise.data.features import NamedMatrix
from nearwise.data.times import iso
from nearwise.monitor import Alarm, Band, Baseline, Candidate, Contribution, Verdict
from nearwise_service.errors import Damaged
from nearwise_service.monitors.times import Span
from nearwise_service.store import History, Record

READINGS = "readings"  # By time.
ALARMS = "alarms"  # By id.
EVENTS = "events"  # A run of events, by the number of its last.
TAGS = "tags"  # One record, so that readings can be shown without loading the monitor.
ALIASES = "aliases"  # By an id that some verdicts have for an alarm: the id that it has now.
BASELINES = "baselines"  # The rows of each baseline, by its id.

BLANK = "blank"  # The kind of an event that was erased.
READINGS_AT_ONCE = 4096
NEWEST_FORMAT = 2
COUNT = struct.Struct("<I")
# The encoding and the count of the values; the state; the score, limit and severity, or NaN.
HEAD = struct.Struct("<BIB3d")
STATES = (None, "no_baseline", "normal", "alarm", "no_data", "off", "drift")
NUMBERS = ("score", "limit", "severity")
# Each encoding is used only for a reading whose values it gives back exactly. A decimal is a word
# with up to eight digits in its high 28 bits, and in its low 4 how many come after the point.
FLOAT64, FLOAT32, DECIMAL = range(3)
DTYPES = (np.dtype("<f8"), np.dtype("<f4"), np.dtype("<i4"))
MOST_DIGITS, MISSING = 2**27 - 1, -(2**31)
POWERS = np.array([float(10**places) for places in range(16)])
QUIET_VERDICT: dict[str, Any] = {"severity": None, "fault": None, "candidates": [], "tags": []}
QUIET_VERDICT |= {"missing": [], "frozen": [], "alarm": None, "shelved": False}
REST = [name for name in QUIET_VERDICT if name not in NUMBERS]
# What the service knows of an alarm beside what the library does.
NEW_ALARM = {"follows": None, "acknowledged": False, "superseded": False, "shelved": False}
NEW_ALARM |= {"label": None, "normal": False, "label_id": None}

Json = dict[str, Any]
Floats = NDArray[np.float64]


class Reading(NamedTuple):
    """A stored reading. It has no values for tags that came later, and no verdict if late."""

    key: int
    values: Floats
    verdict: Json | None

    @classmethod
    def of(cls, record: Record) -> "Reading":
        (encoding, _, state, *numbers), values, rest = _parts(record)
        verdict = None
        if state:
            verdict = {"time": iso(record.key), "state": STATES[state]}
            for name, number in zip(NUMBERS, numbers, strict=True):
                verdict[name] = None if math.isnan(number) else number
            verdict = upgraded_verdict(
                verdict | (_inflated(rest) if isinstance(rest, bytes) else rest)
            )
        return cls(record.key, _decoded(values, encoding), verdict)


def reading_records(readings: Sequence[Reading]) -> list[Record]:
    width = max((len(reading.values) for reading in readings), default=0)
    values = padded([reading.values for reading in readings], width)
    records = []
    for (key, _, verdict), encoding, row in zip(readings, *_encoded(values), strict=True):
        verdict = verdict or {}
        payload = HEAD.pack(encoding, width, *_head_of(verdict)) + row
        if any(map(verdict.get, REST)):
            rest = {name: verdict[name] for name in REST if verdict.get(name)}
            payload += zlib.compress(orjson.dumps(rest), 1)
        records.append(sealed(key, payload, NEWEST_FORMAT))
    return records


def scores_and_values(records: Sequence[Record], tags: int) -> tuple[Floats, Floats]:
    """Decode many readings at once. A tag that came later than a reading is missing from it."""
    scores, values = [], np.full((len(records), tags), np.nan)
    alike = defaultdict[tuple[int, int], dict[int, bytes]](dict)
    for row, (head, encoded, _) in enumerate(map(_parts, records)):
        alike[head[:2]][row] = encoded
        scores.append(head[3])
    for (encoding, count), rows in alike.items():
        decoded = _decoded(b"".join(rows.values()), encoding).reshape(len(rows), count)
        values[list(rows), :count] = decoded[:, :tags]
    return np.array(scores), values


def table_of(tags: Sequence[str], records: Iterable[Record]) -> NamedMatrix:
    return NamedMatrix(tuple(tags), scores_and_values(list(records), len(tags))[1])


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
    first, last = history.first(READINGS, *span), history.last(READINGS, *span)
    return None if first is None or last is None else Span(first.key, last.key)


def verdict_json(time: str, verdict: Verdict) -> Json:
    """The verdict on the reading of a time. Its `alarm` and `shelved` are the caller's to fill."""
    _, state, score, limit, fault, tags, missing, frozen, *_ = verdict
    return {
        "time": time,
        "state": state,
        "score": score,
        "limit": limit,
        "severity": verdict.severity,
        "fault": fault,
        "candidates": _candidates(verdict.candidates) if verdict.candidates else [],
        "tags": [contribution_json(part, time) for part in tags] if tags else [],
        "missing": [*missing],
        "frozen": [*frozen],
        "alarm": None,
        "shelved": False,
    }


def alarm_json(alarm: Alarm) -> Json:
    """What the library knows of an alarm, but for its id."""
    return {
        "start": _moment(alarm.start),
        "end": _moment(alarm.end),
        "reason": alarm.reason,
        "severity": alarm.severity,
        "peak": alarm.peak,
        "peak_time": _moment(alarm.peak_time),
        "limit": alarm.limit,
        "fault": alarm.fault,
        "candidates": _candidates(alarm.candidates),
        "tags": [contribution_json(part, _moment(part.time)) for part in alarm.tags],
    }


def baseline_json(baseline: Baseline) -> Json:
    names = ("limit", "rows", "lags", "tags", "drifting", "constant", "ignored", "warnings")
    return {name: getattr(baseline, name) for name in names} | details_json(baseline, _moment)


def details_json(baseline: Baseline, when: Callable[[float], object]) -> Json:
    """Each tag's usual readings, overall and by mode, the least shift seen, and the excursions.

    `when` gives a time in the form in which it is to be shown.
    """
    return {
        "bands": _bands(baseline.bands),
        "sensitivity": dict(baseline.sensitivity),
        "modes": [{"rows": mode.rows, "bands": _bands(mode.bands)} for mode in baseline.modes],
        "excursions": [
            {"start": when(start), "end": when(end), "rows": rows, "tags": tags}
            for start, end, rows, tags in baseline.excursions
        ],
    }


def alarm_of(record: Record) -> Json:
    return upgraded_alarm(json_of(record))


def upgraded_alarm(alarm: Json) -> Json:
    """A stored alarm, with empty values for the fields that it was stored without."""
    added: Json = {"reason": None, "severity": None, "candidates": []}
    return _with_full_tags(NEW_ALARM | added | alarm) if "reason" not in alarm else alarm


def upgraded_verdict(verdict: Json) -> Json:
    """A stored verdict, with empty values for the fields that it was stored without."""
    return _with_full_tags(QUIET_VERDICT | verdict)


def _with_full_tags(shown: Json) -> Json:
    return shown | {"tags": [{"time": None, "usual": None} | part for part in shown["tags"]]}


def _moment(time: float | None) -> str | None:
    return None if time is None else iso(round(time * 1_000_000))


def _bands(bands: Mapping[Any, Band]) -> Json:
    return {tag: band._asdict() for tag, band in bands.items()}


def _candidates(candidates: Iterable[Candidate]) -> list[Json]:
    return [{"label": label, "share": share} for label, share in candidates]


def contribution_json(part: Contribution, time: str | int | None) -> Json:
    (tag, value, expected, share, *_), (middle, low, high) = part, part.usual
    return {
        "tag": tag,
        "value": value,
        "expected": expected,
        "share": share,
        "time": time,
        "usual": {"value": middle, "low": low, "high": high},
    }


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


def _decoded(data: bytes, encoding: int) -> Floats:
    values: NDArray[Any] = np.frombuffer(data, DTYPES[encoding])
    if encoding == DECIMAL:
        return np.where(values == MISSING, np.nan, (values >> 4) / POWERS[values & 15])
    return values.astype(float)


def _head_of(verdict: Json) -> tuple[int, float, float, float]:
    """A verdict's state and numbers, as `HEAD` holds them."""
    score, limit, severity = verdict.get("score"), verdict.get("limit"), verdict.get("severity")
    return (
        STATES.index(verdict.get("state")),
        math.nan if score is None else score,
        math.nan if limit is None else limit,
        math.nan if severity is None else severity,
    )


def _inflated(data: bytes) -> Any:
    return orjson.loads(zlib.decompress(data)) if data else {}


def _parts(record: Record) -> tuple[tuple[Any, ...], bytes, bytes | Json]:
    """A reading's `HEAD`, its encoded values, and the rest of its verdict."""
    payload = payload_of(record)
    if record.data[COUNT.size] == 1:
        (count,) = COUNT.unpack_from(payload)
        end = COUNT.size + count * DTYPES[FLOAT64].itemsize
        verdict = orjson.loads(payload[end:]) or {}
        return (FLOAT64, count, *_head_of(verdict)), payload[COUNT.size : end], verdict
    head = HEAD.unpack_from(payload)
    end = HEAD.size + head[1] * DTYPES[head[0]].itemsize
    return head, payload[HEAD.size : end], payload[end:]


def sealed(key: int, payload: bytes, format: int = 1) -> Record:
    content = bytes([format]) + payload
    return Record(key, COUNT.pack(zlib.crc32(content)) + content)


def payload_of(record: Record) -> bytes:
    content = record.data[COUNT.size :]
    if record.data[: COUNT.size] != COUNT.pack(zlib.crc32(content)):
        raise Damaged(
            "A record of the monitor's history is damaged. Restore the store from a backup, or "
            f"if it is a reading, delete that of {iso(record.key)}."
        )
    if content[0] > NEWEST_FORMAT:
        raise Damaged("A newer version of nearwise wrote this history. Upgrade nearwise.")
    return content[1:]
