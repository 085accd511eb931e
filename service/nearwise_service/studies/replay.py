"""A monitor run over history, and how its alarms compare with what is known to have happened."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearwise.errors import InputError
from nearwise.monitor import Alarm, ProcessMonitor
from nearwise_service.formats.table import Floats
from nearwise_service.studies.history import History

Rows: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Settings: TypeAlias = dict[str, Any]

WEEK = 7 * 86_400
BATCH = 2048


@dataclass
class Replay:
    """`scores` and `alarmed` have an entry for every row of the history."""

    baseline: Any
    normal: Mask
    scores: Floats
    alarmed: Mask
    alarms: list[Alarm]


def runs(mask: Mask) -> list[Rows]:
    """Each unbroken run of true entries."""
    rows = np.flatnonzero(mask)
    return np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1) if len(rows) else []


def replay(
    history: History,
    normal: Mask,
    scored: Mask,
    settings: Settings,
    progress: Callable[[float], None],
) -> Replay:
    monitor = ProcessMonitor(**settings)
    stretches = runs(normal)
    monitor.fit_baseline(
        [history.block(rows) for rows in stretches], [history.times[rows] for rows in stretches]
    )
    scores, alarmed = np.full(len(normal), np.nan), np.zeros(len(normal), bool)
    alarms: dict[int, Alarm] = {}
    rows = np.flatnonzero(scored)
    for start in range(0, len(rows), BATCH):
        part = rows[start : start + BATCH]
        verdicts = monitor.observe_many(history.block(part), history.times[part])
        scores[part] = [np.nan if verdict.score is None else verdict.score for verdict in verdicts]
        alarmed[part] = [verdict.state == "alarm" for verdict in verdicts]
        alarms |= {verdict.alarm.id: verdict.alarm for verdict in verdicts if verdict.alarm}
        progress(start + len(part))
    return Replay(monitor.baseline, normal, scores, alarmed, list(alarms.values()))


def summarize(history: History, run: Replay, settings: Settings) -> dict[str, Any]:
    scored = ~np.isnan(run.scores)
    sound, faulty = _known_states(history, run.normal)
    alarms = [_describe(alarm, history, sound, faulty) for alarm in run.alarms]
    warnings = [*history.warnings, *run.baseline.warnings]
    false_alarms: dict[str, Any] | None
    if (sound & scored).any():
        count = sum(alarm["false"] is True for alarm in alarms)
        false_alarms = _rate(history, count, int((sound & scored).sum()), "labels")
    elif not (false_alarms := _held_out_rate(history, run.normal, settings)):
        warnings.append("The normal stretch is too short to hold some out and count false alarms.")
    if not history.period:
        warnings.append("The file has no times. For rates a week, set `period=SECONDS`.")
    return {
        "rows": len(scored),
        "scored": int(scored.sum()),
        "baseline": {
            "rows": int(run.normal.sum()),
            "limit": float(run.baseline.limit),
            "tags": list(run.baseline.tags),
        },
        "alarms": alarms,
        "alarms_per_week": _rate(history, len(alarms), int(scored.sum()), "")["per_week"],
        "false_alarms": false_alarms,
        "episodes": _episodes(history, faulty & ~run.normal, run.alarmed),
        "warnings": warnings,
    }


def _known_states(history: History, normal: Mask) -> tuple[Mask, Mask]:
    """Rows known to be sound, and to be faulty. The normal stretch shows which label is which."""
    nothing = np.zeros(len(normal), bool)
    if history.labels is None or not any(history.labels):
        return nothing, nothing
    # If the normal stretch has no labels, then the file labels only its faults.
    ((usual, _),) = Counter(history.labels[normal]).most_common(1)
    sound = np.array([label == usual for label in history.labels])
    return sound, ~sound & history.labels.astype(bool)


def _describe(alarm: Alarm, history: History, sound: Mask, faulty: Mask) -> dict[str, Any]:
    start = history.row(alarm.start)
    end = len(sound) - 1 if alarm.end is None else history.row(alarm.end)
    span = slice(start, end + 1)
    labels = Counter([] if history.labels is None else history.labels[span][faulty[span]])
    return {
        "start": history.when(start),
        "end": None if alarm.end is None else history.when(end),
        "rows": end + 1 - start,
        "peak": float(alarm.peak),
        "tags": [part._asdict() for part in alarm.tags],
        "label": labels.most_common(1)[0][0] if labels else None,
        "false": False if labels else (True if sound[span].any() else None),
    }


def _rate(history: History, count: int, rows: int, basis: str) -> dict[str, Any]:
    """Time is counted in rows, so that a gap in the record is no time without alarms."""
    seconds = rows * history.period if history.period else None
    per_week = count * WEEK / seconds if seconds else None
    return {"count": count, "rows": rows, "seconds": seconds, "per_week": per_week, "basis": basis}


def _held_out_rate(history: History, normal: Mask, settings: Settings) -> dict[str, Any] | None:
    """Only the normal stretch is known to be sound: fit on two thirds, and watch the last."""
    late = normal & (np.cumsum(normal) > 2 * normal.sum() / 3)
    try:
        trial = replay(history, normal & ~late, late, settings, lambda done: None)
    except InputError:
        return None
    return _rate(history, len(trial.alarms), int(late.sum()), "held out")


def _episodes(history: History, faulty: Mask, alarmed: Mask) -> list[dict[str, Any]]:
    """Each labelled fault, and how many rows passed before an alarm was open."""
    if history.labels is None:
        return []
    episodes = []
    for stretch in runs(faulty):
        for label, group in groupby(stretch.tolist(), history.labels.__getitem__):
            rows = list(group)
            hits = np.flatnonzero(alarmed[rows])
            episodes.append(
                {
                    "label": label,
                    "start": history.when(rows[0]),
                    "end": history.when(rows[-1]),
                    "delay_rows": int(hits[0]) if len(hits) else None,
                }
            )
    return episodes
