"""A backtest as one HTML page, which opens offline."""

from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from plotly import graph_objects as go
from plotly.subplots import make_subplots

from nearwise_service.formats.table import Floats
from nearwise_service.studies.history import FileHistory, Mask, runs
from nearwise_service.studies.replay import Replay

POINTS = 3000
TRENDS = 4
MOST_BANDS = 300
LINE, NORMAL, ALARM, OFF = "#1f4e79", "#2e9e5b", "#d64541", "#777777"
CAUGHT, MISSED = "#222222", "#f39c12"
KEY = "Green: the normal stretch. Red: alarms. Dashed: the limit, and each tag's usual range."
FAULTS_KEY = "<br>Bars on top: labelled faults, black if told and orange if not."
STRIP = {"type": "rect", "line_width": 1, "y0": 1.0, "y1": 1.012}
DASH = {"dash": "dash", "width": 1}
BAND = {"type": "rect", "opacity": 0.15, "line_width": 0, "layer": "below"}
GAP = {"type": "line", "line": {"dash": "dot", "color": "gray", "width": 1}}
MOST_GAPS = 20
LEAST_SEVERITY = 0.01  # The axis is logarithmic.


def write_plot(
    path: Path, title: str, history: FileHistory, run: Replay, episodes: list[Any]
) -> None:
    """The severity against its limit, above the trends of the tags that alarms name most."""
    shares = dict.fromkeys(run.baseline.tags, 0.0)
    for alarm in run.alarms.values():
        for part in alarm.tags:
            shares[part.tag] = shares.get(part.tag, 0) + part.share
    tags = list(map(str, sorted(shares, key=shares.__getitem__, reverse=True)[:TRENDS]))
    series = [("severity", np.maximum(run.severity, LEAST_SEVERITY))]
    series += [(escape(tag), history.values[:, history.tags.index(tag)]) for tag in tags]
    figure = make_subplots(
        len(series),
        1,
        shared_xaxes=True,
        row_heights=[2] + [1] * len(tags),
        vertical_spacing=0.06,
        subplot_titles=[name for name, _ in series],
    )
    figure.update_annotations(x=0, xanchor="left", font_size=13, yshift=6)
    gaps = _long_gaps(history)
    for place, (name, values) in enumerate(series, 1):
        rows = sorted({*_extremes(values), *gaps, *(row + 1 for row in gaps)})
        places = [history.when(row) for row in rows]
        line = {"width": 1, "color": LINE}
        figure.add_trace(
            go.Scatter(x=places, y=values[rows].tolist(), name=name, line=line, mode="lines"),
            place,
            1,
        )
    key = KEY + " Grey: off." * ("off" in run.state) + " Dotted: a gap, left out." * bool(gaps)
    figure.update_layout(
        title=f"{escape(title)}<br><sub>{key}{FAULTS_KEY * bool(episodes)}</sub>",
        shapes=[
            *_bands(history, run.normal, NORMAL),
            *_bands(history, run.alarmed, ALARM),
            *_bands(history, run.state == "off", OFF),
            *map(_bar, episodes[:MOST_BANDS]),
            *(_across(history, row, row) | GAP for row in gaps),
        ],
        title_y=0.96,
        margin={"t": 140},
        template="plotly_white",
        showlegend=False,
    )
    figure.update_yaxes(type="log", row=1)
    figure.add_hline(1, row=1, line=DASH | {"color": ALARM})
    for place, tag in enumerate(tags, 2):
        for end in run.baseline.bands[tag][1:]:
            figure.add_hline(end, row=place, line=DASH | {"color": NORMAL})
    breaks = [{"bounds": [history.when(row), history.when(row + 1)]} for row in gaps]
    figure.update_xaxes(rangebreaks=breaks)
    figure.update_xaxes(title_text=str(history.zone or "row"), row=len(series))
    figure.write_html(path, config={"displaylogo": False})


def _extremes(values: Floats) -> list[int]:
    """The lowest and highest row of each slice, so that thinning hides no spike."""
    rows: set[int] = set()
    for part in np.array_split(np.arange(len(values)), min(len(values), POINTS // 2)):
        own = values[part]
        rows.update(
            part[:1] if np.isnan(own).all() else part[[np.nanargmin(own), np.nanargmax(own)]]
        )
    return sorted(rows)


def _long_gaps(history: FileHistory) -> list[int]:
    """The rows before gaps that would squeeze the readings into a corner of the plot."""
    steps = np.diff(history.times)
    long = np.flatnonzero(steps > (history.period or 1) * max(10, len(steps) / 20))
    return sorted(long.tolist(), key=steps.__getitem__)[-MOST_GAPS:]


def _bands(history: FileHistory, mask: Mask, colour: str) -> list[dict[str, Any]]:
    return [
        _across(history, rows[0], rows[-1]) | BAND | {"fillcolor": colour}
        for rows in sorted(runs(mask), key=len)[-MOST_BANDS:]
    ]


def _bar(episode: dict[str, Any]) -> dict[str, Any]:
    colour = CAUGHT if episode["outcome"] == "caught" else MISSED
    ends = {"x0": episode["start"], "x1": episode["end"], "yref": "paper"}
    return STRIP | ends | {"fillcolor": colour, "line_color": colour}


def _across(history: FileHistory, first: int, last: int) -> dict[str, Any]:
    return {"x0": history.when(first), "x1": history.when(last), "yref": "paper", "y0": 0, "y1": 1}
