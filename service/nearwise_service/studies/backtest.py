"""How a monitor's alarms and names over history compare with what is known to have happened."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from nearwise.errors import InputError
from nearwise.monitor import Alarm
from nearwise_service.monitors import views
from nearwise_service.studies.history import FileHistory, LabelledFault, Mask
from nearwise_service.studies.replay import Replay, replay

Json = dict[str, Any]

WEEK = 7 * 86_400
# A label may start a little late, so an alarm may lead it by a tenth of its length, within these.
LEAST_LEAD, MOST_LEAD = 3, 30
GRACE = 3  # The delays may put the notice of a short fault so many rows after its end.
FEWEST_UNNOTICED = 10  # Rows of a fault before an alarm that may be for its recovery.


def backtest(
    history: FileHistory, normal: Mask, settings: Json, progress: Callable[[float], None]
) -> tuple[Replay, Json]:
    """Fit a monitor on the `normal` rows, observe the others, and give the figures."""
    sound, faulty = history.known_states(normal)
    episodes = history.episodes(faulty & ~normal)
    run = replay(history, normal, ~normal, settings, episodes, progress)
    spans = {id: _span(alarm, history) for id, alarm in run.alarms.items()}
    telling = [_notices_of(episode, run, spans, faulty) for episode in episodes]
    outcomes = [
        _outcome(episode, notices, history, run, spans)
        for episode, notices in zip(episodes, telling, strict=True)
    ]
    catching = {outcome["alarm"] for outcome in outcomes}
    alarms = [
        _describe(alarm, spans[id], history, sound, faulty, caught=id in catching)
        for id, alarm in run.alarms.items()
    ]
    warnings = [*history.warnings, *run.baseline.warnings, *run.warnings]
    if wrong := (faulty & normal).sum():
        warnings.append(f"The normal stretch holds {wrong:,} rows that are labelled as faults.")
    false_alarms: Json | None
    if (sound & run.scored).any():
        count = sum(alarm["false"] is True for alarm in alarms)
        notices = int(sound[list(set(run.notices).difference(*telling))].sum())
        false_alarms = _rate(history, run, count, notices, sound) | {"basis": "labels"}
    elif not (false_alarms := _held_out_rate(history, normal, settings)):
        warnings.append("The normal stretch is too short to hold some out and count false alarms.")
    if not history.period:
        warnings.append("The file has no times. For rates a week, set `period=SECONDS`.")
    overall = _rate(history, run, len(alarms), len(run.notices), run.observed)
    return run, {
        "rows": len(normal),
        "scored": int(run.scored.sum()),
        "unscored": dict(Counter(run.state[run.observed & ~run.scored])),
        "baseline": _baseline(history, run),
        "alarms": alarms,
        "alarms_per_week": overall["per_week"],
        "notices": overall["notices"],
        "notices_per_week": overall["notices_per_week"],
        "in_alarm": overall["in_alarm"],
        "false_alarms": false_alarms,
        "detected": _share(run.over, faulty & run.observed),
        "told": sum(outcome["outcome"] == "caught" for outcome in outcomes),
        "episodes": outcomes,
        "naming": _naming(episodes, run),
        "warnings": list(dict.fromkeys(warnings)),
    }


def _share(hits: Mask, among: Mask) -> float | None:
    return float(hits[among].mean()) if among.any() else None


def _span(alarm: Alarm, history: FileHistory) -> range:
    end = len(history.times) - 1 if alarm.end is None else history.row(alarm.end)
    return range(history.row(alarm.start), end + 1)


def _notices_of(
    episode: LabelledFault, run: Replay, spans: dict[int, range], faulty: Mask
) -> list[int]:
    """The rows of the notices that are a fault's own."""
    first, last = int(episode.rows[0]), int(episode.rows[-1])
    lead = min(max(len(episode.rows) // 10, LEAST_LEAD), MOST_LEAD)
    return [
        row
        for row in range(first - lead, last + GRACE + 1)
        if row in run.notices
        and spans[run.notices[row]].stop > first
        and (first <= row <= last or not faulty[row])
    ]


def _outcome(
    episode: LabelledFault,
    notices: list[int],
    history: FileHistory,
    run: Replay,
    spans: dict[int, range],
) -> Json:
    """Whether somebody was told of a fault, by a new alarm or by an open one that got worse."""
    first, last = int(episode.rows[0]), int(episode.rows[-1])
    outcome = "already in alarm" if "alarm" in run.state[episode.rows] else "missed"
    catch = delay = None
    for row in notices:
        id = run.notices[row]
        during = range(spans[id].start, min(spans[id].stop, last + 1))
        if not _is_recovery(run.alarms[id], during, first, history, run):
            outcome, catch, delay = "caught", id, max(row - first, 0)
            break
        outcome = "on recovery"
    return {
        "label": episode.label,
        "start": history.when(first),
        "end": history.when(last),
        "rows": len(episode.rows),
        "outcome": outcome,
        "alarm": catch,
        "delay_rows": delay,
        "detected": float(run.over[episode.rows].mean()),
    }


def _is_recovery(alarm: Alarm, rows: range, first: int, history: FileHistory, run: Replay) -> bool:
    """Whether the alarm's leading tag was out of its range, unnoticed, and is now coming back."""
    if not alarm.tags or rows.start - first < FEWEST_UNNOTICED:
        return False
    values = history.values[:, history.tags.index(alarm.tags[0].tag)]
    parts = [values[run.normal], values[(first + rows.start) // 2 : rows.start], values[rows]]
    usual, before, during = (part[~np.isnan(part)] for part in parts)
    if not (len(usual) and len(before) and len(during)):
        return False
    low, middle, high = np.quantile(usual, [0.01, 0.5, 0.99])
    was, ends = np.median(before), np.median(during[len(during) // 2 :])
    return not low <= was <= high and bool(abs(ends - middle) < abs(was - middle) / 2)


def _describe(
    alarm: Alarm, span: range, history: FileHistory, sound: Mask, faulty: Mask, *, caught: bool
) -> Json:
    """An alarm is false if it opened on a sound row, whatever came while it stayed open."""
    labels = Counter([] if history.labels is None else history.labels[span][faulty[span]])
    known = caught or sound[span.start] or faulty[span.start]
    return {
        "id": alarm.id,
        "kind": alarm.kind,
        "notices": alarm.notices,
        "start": history.when(span.start),
        "end": None if alarm.end is None else history.when(span[-1]),
        "rows": len(span),
        "peak": float(alarm.peak),
        "severity": float(alarm.severity),
        "tags": [
            {**views.contribution(part, ""), "time": history.when_at(part.time)}
            for part in alarm.tags
        ],
        "fault": alarm.fault,
        "candidates": [each._asdict() for each in alarm.candidates],
        "label": labels.most_common(1)[0][0] if labels else None,
        "false": bool(sound[span.start] and not caught) if known else None,
    }


def _rate(history: FileHistory, run: Replay, count: int, notices: int, among: Mask) -> Json:
    """Time is counted in scored rows, so that a gap or a stop is no time without alarms."""
    among = among & run.scored
    seconds = int(among.sum()) * history.period if history.period else None
    return {
        "count": count,
        "rows": int(among.sum()),
        "seconds": seconds,
        "per_week": count * WEEK / seconds if seconds else None,
        "notices": notices,
        "notices_per_week": notices * WEEK / seconds if seconds else None,
        "in_alarm": _share(run.alarmed, among),
        "over_limit": _share(run.over, among),
    }


def _held_out_rate(history: FileHistory, normal: Mask, settings: Json) -> Json | None:
    """Only the normal stretch is known to be sound: fit on two thirds, and observe the last."""
    late = normal & (np.cumsum(normal) > 2 * normal.sum() / 3)
    try:
        trial = replay(history, normal & ~late, late, settings)
    except InputError:
        return None
    rate = _rate(history, trial, len(trial.alarms), len(trial.notices), late)
    return rate | {"basis": "held out"} if rate["rows"] else None


def _naming(episodes: list[LabelledFault], run: Replay) -> Json | None:
    """Of the faulty rows over the limit, once anything was taught: how many got the right name."""
    if not run.taught:
        return None
    truth, repeats = np.full(len(run.normal), None), np.zeros(len(run.normal), bool)
    for label, rows in episodes:
        truth[rows] = label
        repeats[rows] = rows > run.taught.get(label, len(truth))
    detected = run.over & truth.astype(bool)
    detected[: min(run.taught.values()) + 1] = False
    repeats, firsts = detected & repeats, detected & ~repeats
    return {
        "repeated_rows": int(repeats.sum()),
        "named": _share(run.fault == truth, repeats),
        "first_candidate": _share(run.candidate == truth, repeats),
        "unknown": _share(run.fault == "unknown", repeats),
        "untaught_rows": int(firsts.sum()),
        "untaught_unknown": _share(run.fault == "unknown", firsts),
    }


def _baseline(history: FileHistory, run: Replay) -> Json:
    baseline = run.baseline
    when = history.when_at
    shown = views.baseline(baseline, None, [], baseline.rows)
    return {
        "rows": baseline.rows,
        "limit": float(baseline.limit),
        "tags": list(baseline.tags),
        "constant": list(baseline.constant),
        "bands": shown["bands"],
        "sensitivity": shown["sensitivity"],
        "modes": shown["modes"],
        "excursions": [
            each._asdict() | {"start": when(each.start), "end": when(each.end)}
            for each in baseline.excursions
        ],
    }
