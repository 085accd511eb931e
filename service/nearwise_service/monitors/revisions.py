"""The verdicts of a rescore, stored so that few readings have to be written again.

Most verdicts are only a state and three numbers. Where those differ from a record's own, they are
kept in a block with their neighbours', and `revised` puts them in as the record is read. Each names
the checksum of the record that it revises, so it lapses if that is ever replaced. A verdict that
says more holds values, which must go when their reading does, so its record is written again.
"""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearwise import monitor as library
from nearwise.data.times import iso
from nearwise_service.monitors import views
from nearwise_service.monitors.records import (
    CHECKSUM,
    CODES,
    JUDGEMENT,
    NUMBERS,
    READINGS,
    REVISIONS,
    Reading,
    have_rests,
    heads_of,
    payload_of,
    sealed,
    with_judgement,
    with_verdict,
)
from nearwise_service.schemas.monitors.answers import Verdict
from nearwise_service.schemas.monitors.times import ALWAYS, Span
from nearwise_service.store import History, PendingHistory, Record

REVISION = np.dtype([("key", "<i8"), ("checksum", "<u4"), ("judgement", JUDGEMENT)])
REVISIONS_A_BLOCK = 256


class Rejudged(NamedTuple):
    """New verdicts on consecutive readings, ready to be stored.

    Attributes:
        judged: A `REVISION` for each reading.
        revises: Which of those have to be kept.
        records: The readings that are written again instead.
    """

    judged: NDArray[np.void]
    revises: NDArray[np.bool_]
    records: list[Record]


def rejudged(records: Sequence[Record], verdicts: Sequence[library.Verdict]) -> Rejudged:
    """Give other verdicts to records that have been checked. Their values and estimates stay."""
    heads = heads_of(records)
    judged = np.empty(len(records), REVISION)
    judged["key"] = [record.key for record in records]
    judged["checksum"] = heads["checksum"]
    new = judged["judgement"]
    new["state"] = [CODES[verdict.state] for verdict in verdicts]
    for name in NUMBERS:
        new[name] = list(map(attrgetter(name), verdicts))
    says_more = have_rests(records, heads)
    # Tags, candidates and notices come only with a fault.
    flagged = [
        row
        for row, verdict in enumerate(verdicts)
        if verdict.fault is not None or verdict.missing or verdict.frozen or verdict.outside
    ]
    says_more[flagged] = True
    written = []
    for row in np.flatnonzero(says_more).tolist():
        old = records[row]
        record = with_verdict(old, views.shown_verdict(verdicts[row], iso(old.key)))
        if record != old:
            written.append(record)
    as_bytes = f"V{JUDGEMENT.itemsize}"  # So that NaN equals itself.
    differs = new.view(as_bytes) != heads["judgement"].view(as_bytes)
    return Rejudged(judged, differs & ~says_more, written)


def replace(history: PendingHistory, span: Span, new: NDArray[np.void] | None = None) -> None:
    """Put some revisions, or none, in the place of those in a span."""
    first = history.first(REVISIONS, span.start)
    last = history.first(REVISIONS, span.end)
    before = _block(first)
    after = _block(last)
    parts = [before[before["key"] < span.start], new, after[after["key"] > span.end]]
    kept = np.concatenate([part for part in parts if part is not None])
    if first is not None:
        history.delete(REVISIONS, span.start, last and last.key)
    for start in range(0, len(kept), REVISIONS_A_BLOCK):
        block = kept[start : start + REVISIONS_A_BLOCK]
        history.put(REVISIONS, [sealed(block["key"].item(-1), block.tobytes())])


def revised(history: History, records: Iterable[Record]) -> Iterator[Record]:
    """Records of readings with their present verdicts. It is quickest for those in time order."""
    reach = None
    for record in records:
        if reach is None or not reach.start <= record.key <= reach.end:
            stored = history.first(REVISIONS, record.key)
            reach = Span(record.key, ALWAYS.end if stored is None else stored.key)
            block = _block(stored)
            keys = block["key"].copy()
        if stored is not None:
            revision = block[keys.searchsorted(record.key)].tobytes()
            if revision.startswith(_identity(record)):
                record = with_judgement(record, revision[-JUDGEMENT.itemsize :])
        yield record


def readings(history: History, records: Iterable[Record]) -> Iterator[Reading]:
    return map(Reading.of, revised(history, records))


def readings_at(history: History, keys: Iterable[int]) -> Iterator[Reading]:
    return readings(history, sorted(history.get_many(READINGS, keys).values()))


def last_verdict(history: History, end: int) -> Verdict | None:
    """That on the last reading up to a time, if there is one and it has any."""
    found = readings(history, history.scan(READINGS, end=end, reverse=True, size=1))
    return next((reading.verdict for reading in found), None)


def _identity(record: Record) -> bytes:
    """How a revision of this record begins."""
    return record.key.to_bytes(8, "little", signed=True) + record.data[: CHECKSUM.size]


def _block(record: Record | None) -> NDArray[np.void]:
    return np.frombuffer(b"" if record is None else payload_of(record), REVISION)
