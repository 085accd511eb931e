"""The library's verdicts, alarms and baselines, as the service's answers show them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nearwise import monitor as library
from nearwise.data.features import NamedMatrix
from nearwise_service.schemas.monitors.answers import (
    Band,
    Baseline,
    Candidate,
    Contribution,
    Excursion,
    FoundAlarm,
    Mode,
    StoredRange,
    Verdict,
)
from nearwise_service.schemas.monitors.times import iso_each, moment


class Judged(NamedTuple):
    """The verdict on a reading, without its alarm's id, and the alarms that it is news of.

    Those have closed, opened, got worse or changed their fault, and the closed ones come first.
    """

    key: int
    verdict: Verdict
    alarms: Sequence[FoundAlarm]


def judge(
    process: library.ProcessMonitor, keys: Sequence[int], rows: NamedMatrix, shelved: bool = False
) -> Iterator[Judged]:
    """Have the library judge readings, each only when it is asked for."""
    known = [(alarm, alarm.fault, alarm.notices) for alarm in process.open_alarms]
    verdicts = process.observe_each(rows, np.divide(keys, 1e6))
    for key, time, verdict in zip(keys, iso_each(keys), verdicts, strict=True):
        news: Sequence[FoundAlarm] = ()
        if known or verdict.alarm:
            present = [(alarm, alarm.fault, alarm.notices) for alarm in process.open_alarms]
            if present != known:
                closed = [alarm for alarm, _, _ in known if alarm.end is not None]
                changed = [each[0] for each in present if each not in known]
                news = list(map(found_alarm, closed + changed))
                known = present
        yield Judged(key, shown_verdict(verdict, time, shelved), news)


def found_alarm(alarm: library.Alarm) -> FoundAlarm:
    return {
        "kind": alarm.kind,
        "start": moment(alarm.start),
        "end": None if alarm.end is None else moment(alarm.end),
        "reason": alarm.reason,
        "notices": alarm.notices,
        "noticed": moment(alarm.start if alarm.noticed is None else alarm.noticed),
        "severity": alarm.severity,
        "peak": alarm.peak,
        "peak_time": moment(alarm.peak_time),
        "limit": alarm.limit,
        "fault": str(alarm.fault),
        "candidates": _candidates(alarm.candidates),
        "tags": [contribution(part, moment(part.time)) for part in alarm.tags],
    }


def baseline(
    fitted: library.Baseline, id: int | None, ranges: list[StoredRange], readings: int
) -> Baseline:
    return {
        "id": id,
        "ranges": ranges,
        "limit": fitted.limit,
        "readings": readings,
        "rows": fitted.rows,
        "lags": fitted.lags,
        "tags": _names(fitted.tags),
        "inputs": _names(fitted.inputs),
        "drifting": _names(fitted.drifting),
        "constant": _names(fitted.constant),
        "ignored": _names(fitted.ignored),
        "bands": _bands(fitted.bands),
        "sensitivity": {str(tag): shift for tag, shift in fitted.sensitivity.items()},
        "modes": [Mode(rows=mode.rows, bands=_bands(mode.bands)) for mode in fitted.modes],
        "excursions": [
            Excursion(start=moment(start), end=moment(end), rows=rows, tags=_names(tags))
            for start, end, rows, tags in fitted.excursions
        ],
        "warnings": list(fitted.warnings),
    }


def shown_verdict(verdict: library.Verdict, time: str, shelved: bool = False) -> Verdict:
    """Most readings are normal, so an empty field costs no call."""
    return {
        "time": time,
        "state": verdict.state,
        "score": verdict.score,
        "limit": verdict.limit,
        "severity": verdict.severity,
        "fault": None if verdict.fault is None else str(verdict.fault),
        "candidates": _candidates(verdict.candidates) if verdict.candidates else [],
        "tags": [contribution(part, time) for part in verdict.tags] if verdict.tags else [],
        "missing": _names(verdict.missing) if verdict.missing else [],
        "frozen": _names(verdict.frozen) if verdict.frozen else [],
        "outside": _names(verdict.outside) if verdict.outside else [],
        "notice": verdict.notice,
        "alarm": None,
        "shelved": shelved,
        "estimates": {},
    }


def contribution(part: library.Contribution, time: str) -> Contribution:
    return {
        "tag": str(part.tag),
        "value": part.value,
        "expected": part.expected,
        "share": part.share,
        "time": time,
        "usual": _band(part.usual),
    }


def _candidates(candidates: Iterable[library.Candidate]) -> list[Candidate]:
    return [{"label": str(each.label), "share": each.share} for each in candidates]


def _band(band: library.Band) -> Band:
    return {"value": band.value, "low": band.low, "high": band.high}


def _bands(bands: Mapping[Any, library.Band]) -> dict[str, Band]:
    return {tag: _band(band) for tag, band in bands.items()}


def _names(tags: Iterable[Any]) -> list[str]:
    return list(tags)
