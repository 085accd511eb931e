"""A monitor's history: its streams, and how their records are laid out.

Every record is a checksum, a format number and a payload. A reading's payload is the count of its
values, the values as float64 in the order of the monitor's tags, and its verdict as JSON. The other
payloads are JSON.
"""

import struct
import zlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from nearwise._inputs.features import Block
from nearwise._inputs.times import iso
from nearwise.monitor import Alarm, Verdict
from nearwise_service.errors import Damaged
from nearwise_service.monitors.times import key_of
from nearwise_service.store import History, PendingHistory, Record

READINGS = "readings"  # By time.
ALARMS = "alarms"  # By id.
EVENTS = "events"  # A run of events, by the number of its last.
TAGS = "tags"  # One record, so that readings can be shown without loading the monitor.

FORMAT = b"\x01"
COUNT = struct.Struct("<I")
VALUE = np.dtype("<f8")

Json = dict[str, Any]
Floats = NDArray[np.float64]
AnyHistory = History | PendingHistory


class Reading(NamedTuple):
    """A stored reading. It has no values for tags that came later, and no verdict if late."""

    key: int
    values: Floats
    verdict: Json | None

    @classmethod
    def of(cls, record: Record) -> "Reading":
        payload = _open(record)
        values = _values(payload)
        return cls(record.key, values, orjson.loads(payload[COUNT.size + values.nbytes :]))

    def record(self) -> Record:
        values = self.values.astype(VALUE, copy=False).tobytes()
        payload = COUNT.pack(len(self.values)) + values + orjson.dumps(self.verdict)
        return Record(self.key, _seal(payload), self.verdict["score"] if self.verdict else None)


def table(tags: Sequence[str], rows: Sequence[Floats]) -> Block:
    """Readings' values under the monitor's tags. A tag that came later is missing from a row."""
    values = np.full((len(rows), len(tags)), np.nan)
    for target, row in zip(values, rows, strict=True):
        target[: len(row)] = row[: len(tags)]
    return Block(tuple(tags), values)


def table_of(tags: Sequence[str], records: Iterable[Record]) -> Block:
    return table(tags, [_values(_open(record)) for record in records])


def json_record(key: int, value: object) -> Record:
    return Record(key, _seal(orjson.dumps(value)))


def json_of(record: Record) -> Any:
    return orjson.loads(_open(record))


def stored_tags(history: AnyHistory) -> list[str]:
    record = history.get(TAGS, 0)
    tags: list[str] = [] if record is None else json_of(record)
    return tags


def verdict_json(key: int, verdict: Verdict) -> Json:
    return {
        "time": iso(key),
        "state": verdict.state,
        "score": verdict.score,
        "limit": verdict.limit,
        "fault": verdict.fault,
        "tags": _contributions(verdict.tags),
        "missing": list(verdict.missing),
        "frozen": list(verdict.frozen),
        "alarm": verdict.alarm and verdict.alarm.id,
    }


def alarm_json(alarm: Alarm, earlier: Json | None) -> Json:
    """An alarm as it stands, with what people have done to its `earlier` form."""
    return {
        "id": alarm.id,
        "start": iso(key_of(alarm.start)),
        "end": None if alarm.end is None else iso(key_of(alarm.end)),
        "peak": alarm.peak,
        "peak_time": iso(key_of(alarm.peak_time)),
        "limit": alarm.limit,
        "fault": alarm.fault,
        "tags": _contributions(alarm.tags),
        "acknowledged": earlier["acknowledged"] if earlier else False,
        "label": earlier["label"] if earlier else None,
    }


def _contributions(tags: Iterable[Any]) -> list[Json]:
    return [contribution._asdict() for contribution in tags]


def _values(payload: bytes) -> Floats:
    return np.frombuffer(payload, VALUE, COUNT.unpack_from(payload)[0], COUNT.size)


def _seal(payload: bytes) -> bytes:
    content = FORMAT + payload
    return COUNT.pack(zlib.crc32(content)) + content


def _open(record: Record) -> bytes:
    content = record.data[COUNT.size :]
    if record.data[: COUNT.size] != COUNT.pack(zlib.crc32(content)):
        raise Damaged(
            "A record of the monitor's history is damaged. Restore the store from a backup, or "
            f"if it is a reading, delete that of {iso(record.key)}."
        )
    if not content.startswith(FORMAT):
        raise Damaged("A newer version of nearwise wrote this history. Upgrade nearwise.")
    return content[len(FORMAT) :]
