"""A backtest as one HTML page, which opens offline."""

from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from plotly import graph_objects as go
from plotly.subplots import make_subplots

from nearwise_service.formats.table import Floats
from nearwise_service.studies.history import History
from nearwise_service.studies.replay import Mask, Replay, runs

POINTS = 3000
TRENDS = 4
MOST_BANDS = 300
LINE, NORMAL, ALARM = "#1f4e79", "#2e9e5b", "#d64541"
KEY = "Green: the normal stretch. Red: alarms. Dashed: the limit."
BAND = {"type": "rect", "opacity": 0.15, "line_width": 0, "layer": "below"}
GAP = {"type": "line", "line": {"dash": "dot", "color": "gray", "width": 1}}
MOST_GAPS = 20


def write_plot(path: Path, title: str, history: History, run: Replay) -> None:
    """The score against its limit, above the trends of the tags that alarms name most."""
    shares = dict.fromkeys(run.baseline.tags, 0.0)
    for alarm in run.alarms:
        for part in alarm.tags:
            shares[part.tag] = shares.get(part.tag, 0) + part.share
    tags = sorted(shares, key=shares.__getitem__, reverse=True)[:TRENDS]
    series = [("score", run.scores)]
    series += [(escape(tag), history.values[:, history.tags.index(tag)]) for tag in tags]
    figure = make_subplots(
        len(series),
        1,
        shared_xaxes=True,
        row_heights=[2] + [1] * len(tags),
        vertical_spacing=0.06,
        subplot_titles=[name for name, _ in series],
    )
    figure.update_annotations(x=0, xanchor="left", font_size=13)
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
    figure.update_layout(
        title=f"{escape(title)}<br><sub>{KEY}{' Dotted: a gap, left out.' * bool(gaps)}</sub>",
        shapes=[
            *_bands(history, run.normal, NORMAL),
            *_bands(history, run.alarmed, ALARM),
            *(_across(history, row, row) | GAP for row in gaps),
        ],
        margin={"t": 120},
        template="plotly_white",
        showlegend=False,
    )
    figure.add_hline(run.baseline.limit, row=1, line={"dash": "dash", "color": ALARM, "width": 1})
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


def _long_gaps(history: History) -> list[int]:
    """The rows before gaps that would squeeze the readings into a corner of the plot."""
    steps = np.diff(history.times)
    long = np.flatnonzero(steps > (history.period or 1) * max(10, len(steps) / 20))
    return sorted(long.tolist(), key=steps.__getitem__)[-MOST_GAPS:]


def _bands(history: History, mask: Mask, colour: str) -> list[dict[str, Any]]:
    return [
        _across(history, rows[0], rows[-1]) | BAND | {"fillcolor": colour}
        for rows in sorted(runs(mask), key=len)[-MOST_BANDS:]
    ]


def _across(history: History, first: int, last: int) -> dict[str, Any]:
    return {"x0": history.when(first), "x1": history.when(last), "yref": "paper", "y0": 0, "y1": 1}
