"""`nearwise backtest`."""

from pathlib import Path
from statistics import median
from typing import Annotated, Any

import typer

from nearwise_service.cli import output
from nearwise_service.cli.options import AsJson, TableFile, reads_file
from nearwise_service.file_options import ReadOptions

SHOWN_ALARMS = 40
SHOWN_TAGS = 3
LEAST_SHARE = 0.25  # Of the leading tag's.
BASES = {
    "labels": "labelled normal",
    "held out": "held out from the end of the normal stretch",
}
UNITS = {"days": 86_400, "hours": 3600, "minutes": 60}


@reads_file
def backtest(
    file: TableFile,
    options: ReadOptions,
    normal: Annotated[
        list[str],
        typer.Option(
            metavar="FROM..TO",
            help="When the process ran well: 2026-03-01..2026-03-07, or rows 1..500. "
            "Repeat it for several stretches.",
        ),
    ],
    false_alarm_rate: Annotated[
        float, typer.Option(help="The share of normal rows that may pass the limit.")
    ] = 0.01,
    treatment: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TAG=HOW",
            help="Score a tag by its level or by its difference. Repeat it for more.",
        ),
    ] = None,
    period: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Seconds between rows that have no times."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Where to write the plot. By default, NAME-backtest.html.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run a monitor over a file of history, and list its alarms.

    Also counts false alarms, and writes a plot. Needs no server.
    """
    import numpy as np

    from nearwise_service.cli.inputs import opened, read_all
    from nearwise_service.formats.columns import names
    from nearwise_service.studies.history import History
    from nearwise_service.studies.plot import write_plot
    from nearwise_service.studies.replay import replay, summarize

    if period is not None and not 1e-6 <= period <= 1e8:
        raise typer.BadParameter("Give a positive number of seconds.", param_hint="--period")
    if not all("=" in text for text in treatment or ()):
        raise typer.BadParameter("Write it like flow=difference.", param_hint="--treatment")
    plot = plot or Path(f"{file.name.split('.')[0].strip('-') or 'input'}-backtest.html")
    if plot.suffix.lower() not in (".html", ".htm"):
        raise typer.BadParameter(
            "The plot is a web page: end its name in .html.", param_hint="--plot"
        )
    if not plot.parent.is_dir():
        raise ValueError(f"The folder {plot.parent} does not exist.")
    with opened(file, options, timed=None) as reader:
        zone = reader.layout.time.zone if reader.layout.time else None
        history = History.of(read_all(reader), zone, period)
    treatments = {
        names.require("treatment", tag, history.tags): how
        for tag, _, how in (text.rpartition("=") for text in treatment or ())
    }
    settings = {"false_alarm_rate": false_alarm_rate, "treatments": treatments}
    baseline = np.zeros(len(history.times), bool)
    for stretch in normal:
        baseline[history.stretch(stretch)] = True
    if baseline.all():
        raise ValueError("The normal stretch covers the whole file, which leaves nothing to watch.")
    with output.progress("Watching rows", int((~baseline).sum())) as done:
        run = replay(history, baseline, ~baseline, settings, done)
        result = summarize(history, run, settings)
    write_plot(plot, file.name, history, run)
    output.report(result | {"plot": str(plot)}, as_json, _show)


def _show(result: dict[str, Any]) -> None:
    baseline, alarms = result["baseline"], result["alarms"]
    output.say(
        f"Baseline: {baseline['rows']:,} rows of {len(baseline['tags']):,} tags. "
        f"Watched: {result['scored']:,} rows."
    )
    if alarms:
        width = 5 if any(alarm["false"] is not None for alarm in alarms) else 4
        output.table(
            ["Start", ">Rows", ">Peak/limit", "Tags that moved", "Label"][:width],
            [_alarm_row(alarm, baseline["limit"])[:width] for alarm in alarms[:SHOWN_ALARMS]],
        )
    more = f" The first {SHOWN_ALARMS} are above; --json lists all." * (len(alarms) > SHOWN_ALARMS)
    output.say(f"Alarms: {len(alarms):,}{_weekly(result['alarms_per_week'])}.{more}")
    if false := result["false_alarms"]:
        output.say(
            f"False alarms: {false['count']:,}{_weekly(false['per_week'])}, "
            f"in {_length(false['rows'], false['seconds'])} {BASES[false['basis']]}."
        )
    if episodes := result["episodes"]:
        delays = [
            episode["delay_rows"] for episode in episodes if episode["delay_rows"] is not None
        ]
        delay = f", after a median of {median(delays):g} rows" if delays else ""
        output.say(f"Labelled faults caught: {len(delays):,} of {len(episodes):,}{delay}.")
    output.say(f"Plot: {result['plot']}")


def _alarm_row(alarm: dict[str, Any], limit: float) -> list[str]:
    start = alarm["start"]
    tags = [
        f"{part['tag']} {'high' if part['value'] > part['expected'] else 'low'}"
        for part in alarm["tags"][:SHOWN_TAGS]
        if part["share"] >= LEAST_SHARE * alarm["tags"][0]["share"]
    ]
    return [
        f"row {start}" if isinstance(start, int) else start[:19].replace("T", " "),
        f"{alarm['rows']:,}" + "+" * (alarm["end"] is None),
        f"{alarm['peak'] / limit:.1f}",
        ", ".join(tags),
        alarm["label"] or ("(false alarm)" if alarm["false"] else ""),
    ]


def _weekly(rate: float | None) -> str:
    return "" if rate is None else f" ({rate:,.1f} a week)"


def _length(rows: int, seconds: float | None) -> str:
    for unit, size in UNITS.items():
        if seconds and seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{rows:,} rows"
