"""A soft sensor run over history, learning each lab value only once it would have come."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from plotly import graph_objects as go

from nearwise.data.messages import quoted
from nearwise.errors import InputError
from nearwise.monitor import is_off, shortest_gap
from nearwise.sensor import MOST_TAGS, SensorErrors, SoftSensor
from nearwise_service.formats.reader import SPARSE
from nearwise_service.formats.table import Floats
from nearwise_service.studies.history import FileHistory, Mask
from nearwise_service.studies.plot import LINE, POINTS

WARM_UP = 20  # Lab values that are learned before any is judged.
MOST_LEARNED = 1500  # A column with more is thinned, and the rest of it only judges.


class Lab(NamedTuple):
    """Lab values, in time order."""

    times: Floats
    values: Floats
    warnings: list[str]

    @classmethod
    def of(cls, source: FileHistory, column: str) -> "Lab":
        """Those in a column among the readings."""
        values = source.values[:, source.tags.index(column)]
        rows = np.flatnonzero(~np.isnan(values))
        changes = rows[np.diff(values[rows], prepend=np.nan) != 0]
        if len(changes) >= len(rows) / 4:
            return cls(source.times[rows], values[rows], [])
        held = (
            f"The column {column!r} holds each value until the next, so only its changes count. If "
            "those come when the lab reports, give the samples' own times in a file, with --lab."
        )
        return cls(source.times[changes], values[changes], [held])


class RowEstimates(NamedTuple):
    """For each row: the estimate, its spread, and the last lab value that had come; or NaN."""

    values: Floats
    spreads: Floats
    held: Floats


def without(history: FileHistory, column: str) -> FileHistory:
    kept = [place for place, tag in enumerate(history.tags) if tag != column]
    if not 0 < len(kept) <= MOST_TAGS:
        raise ValueError(
            f"A soft sensor takes 1 to {MOST_TAGS} tags, and the file has {len(kept):,} beside "
            "the lab's. --ignore leaves some out."
        )
    tags = tuple(history.tags[place] for place in kept)
    sparse = f"{SPARSE}: {quoted(column)}."
    warnings = [each for each in history.warnings if not each.startswith(sparse)]
    return replace(history, tags=tags, values=history.values[:, kept], warnings=warnings)


def backtest(
    history: FileHistory,
    lab: Lab,
    delay: float,
    every: int | None,
    running: Mapping[str, Any] | None,
    progress: Callable[[float], None],
) -> tuple[RowEstimates, dict[str, Any]]:
    """Learn one lab value in `every`, each `delay` seconds after its sample, and judge on all."""
    off = np.zeros(len(history.times), bool)
    if running is not None:
        off = is_off(running, history.values[:, history.tags.index(running["tag"])])
    rows = history.times.searchsorted(lab.times, "right") - 1
    near = lab.times - history.times[rows] < shortest_gap(None, history.period or 1)
    usable: Mask = (rows >= 0) & near & ~off[rows]
    times = lab.times[usable]
    truth = lab.values[usable]
    rows = rows[usable]
    every = every or max(1, math.ceil(len(times) / MOST_LEARNED))
    if len(times[::every]) < 2 * WARM_UP:
        raise ValueError(
            f"It takes {2 * WARM_UP} lab values to try a sensor, and {len(times[::every]):,} would "
            f"be learned of {len(lab.times):,}. Each needs a reading of the running unit at its "
            "time: check that both have the same clock and zone."
        )

    sensor = SoftSensor(history.tags, history=min(max(len(off), 16), 10_000_000))
    trial, doubted = _run(sensor, history, Lab(times[::every], truth[::every], []), delay, progress)
    trial.values[off] = np.nan
    judged = history.times[rows] > times[::every][WARM_UP - 1] + delay
    judged &= ~np.isnan(trial.values[rows] + trial.held[rows]) & ~np.isin(times, list(doubted))
    if not judged.any():
        raise ValueError("No lab value is left to judge after that delay. Give a shorter one.")
    errors = (truth - trial.values[rows])[judged]
    merit = SensorErrors.of(truth[judged], trial.values[rows][judged], trial.held[rows][judged])
    variance = float(truth[judged].var())
    unused = f"Lab values without a reading of the running unit: {np.sum(~usable):,}."
    return trial, {
        "samples": len(times),
        "every": every,
        "delay": delay,
        "doubted": [history.when_at(min(time, history.times[-1])) for time in sorted(doubted)],
        "judged": len(errors),
        "error": merit.error,
        "holding_error": merit.holding_error,
        "averaging_error": merit.averaging_error,
        "better": merit.better,
        "explained": 1 - merit.error**2 / variance if variance else None,
        "covered": float(np.mean(np.abs(errors) <= 2 * trial.spreads[rows][judged])),
        "tags": [each._asdict() for each in sensor.influences()],
        "warnings": [*history.warnings, *lab.warnings, *[unused] * (not usable.all())],
    }


def _run(
    sensor: SoftSensor,
    history: FileHistory,
    lab: Lab,
    delay: float,
    progress: Callable[[float], None],
) -> tuple[RowEstimates, set[float]]:
    """Give the estimates, and the times of the lab values that were set aside as mistyped."""
    count = len(history.times)
    trial = RowEstimates(*np.full((3, count), np.nan))
    doubted: set[float] = set()
    held = math.nan
    start = 0
    for place, stop in enumerate([*history.times.searchsorted(lab.times + delay, "right"), count]):
        rows = np.arange(start, stop)
        start = stop
        found = sensor.observe_many(history.matrix(rows), history.times[rows])
        for row, estimate in zip(rows, found, strict=True):
            if estimate is not None:
                trial.values[row] = estimate.value
                trial.spreads[row] = estimate.spread
        trial.held[rows] = held
        progress(stop)
        if place < len(lab.times):
            with suppress(InputError):  # No tag has a value at its time.
                sensor.learn(lab.values[place], lab.times[place])
                doubted.difference_update(sample.time for sample in sensor.samples)
                doubted.update(sample.time for sample in sensor.doubted)
                held = held if lab.times[place] in doubted else lab.values[place]
    return trial, doubted


def write_plot(path: Path, title: str, history: FileHistory, lab: Lab, trial: RowEstimates) -> None:
    """The estimate and its band, with the lab values on it."""
    rows = np.arange(0, len(history.times), math.ceil(len(history.times) / POINTS))
    places = [history.when(row) for row in rows.tolist()]
    values = trial.values[rows]
    reach = 2 * trial.spreads[rows]
    edge = {"x": places, "mode": "lines", "line": {"width": 0.5, "color": "#9db8d2"}}
    inside = np.flatnonzero((lab.times >= history.times[0]) & (lab.times <= history.times[-1]))
    shown = inside[:: math.ceil(len(inside) / POINTS)]
    sampled = [history.when_at(time) for time in lab.times[shown]]
    dots = {"mode": "markers", "marker": {"size": 4, "color": "#222222"}}
    figure = go.Figure(
        [
            go.Scatter(y=(values + reach).tolist(), name="two spreads above", **edge),
            go.Scatter(y=(values - reach).tolist(), name="two spreads below", **edge),
            go.Scatter(x=places, y=values.tolist(), name="estimate", line={"color": LINE}),
            go.Scatter(x=sampled, y=lab.values[shown].tolist(), name="lab value", **dots),
        ]
    )
    figure.update_layout(title=escape(title), template="plotly_white")
    figure.update_xaxes(title_text=str(history.zone or "row"))
    figure.write_html(path, config={"displaylogo": False})
