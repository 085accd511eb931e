"""`nearwise backtest`."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from math import inf
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nearwise_service.cli import output
from nearwise_service.cli.options import AsJson, TableFile, reads_file, repeatable
from nearwise_service.file_options import ReadOptions

if TYPE_CHECKING:
    from nearwise_service.studies.history import FileHistory, Mask
    from nearwise_service.studies.replay import Replay

SHOWN_ALARMS = 40
SHOWN_TAGS = 3
SHOWN_SENSITIVITIES = 12
SHOWN_EXCURSIONS = 5
LEAST_SHARE = 0.25  # Of the leading tag's.
BASES = {
    "labels": "labelled normal",
    "held out": "held out from the end of the normal stretch",
}
UNITS = {"days": 86_400, "hours": 3600, "minutes": 60}
MISSES = {
    "missed": "raised no alarm",
    "already in alarm": "came unannounced while an older alarm was open",
    "on recovery": "raised an alarm only as the process recovered",
}
UNSCORED = {"off": "while the process was off", "no_data": "with most tags missing"}
_RUNNING = re.compile(r"(.+?)\s*([<>])\s*(-?[0-9]+(?:\.[0-9]*)?(?:e[-+]?[0-9]+)?)")


def _setting(meaning: str) -> Any:
    """A flag that leaves the monitor's own default in place unless it is given."""
    return typer.Option(help=meaning, show_default=False)


@reads_file
def backtest(
    file: TableFile,
    options: ReadOptions,
    normal: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FROM..TO",
            help="When the process ran well: 2026-03-01..2026-03-07, or rows 1..500. "
            "Repeat it for several stretches.",
        ),
    ] = None,
    false_alarm_rate: Annotated[
        float, typer.Option(help="The share of normal rows that may pass the limit.")
    ] = 0.01,
    treatment: Annotated[
        list[str] | None,
        repeatable("TAG=HOW", "Score a tag by its level or its difference, or ignore it."),
    ] = None,
    inputs: Annotated[
        list[str] | None,
        repeatable("TAG", "A tag such as load or weather, which explains others and never alarms."),
    ] = None,
    period: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="The time between rows. By default, the median."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Where to write the plot. By default, NAME-backtest.html.")
    ] = None,
    running: Annotated[
        str | None,
        typer.Option(metavar="CONDITION", help="When the process runs: 'fan>0.5' or 'stop<1'."),
    ] = None,
    settle: Annotated[int | None, _setting("Rows after a start that still count as off.")] = None,
    open_after: Annotated[int | None, _setting("Rows over the limit that open an alarm.")] = None,
    close_after: Annotated[int | None, _setting("Rows under the deadband that close it.")] = None,
    deadband: Annotated[float | None, _setting("How far under the limit, as a share.")] = None,
    smoothing: Annotated[float | None, _setting("The last score's weight in the next.")] = None,
    lags: Annotated[int | None, _setting("Earlier rows that are scored with each.")] = None,
    frozen_after: Annotated[int | None, _setting("Equal values that make a tag frozen.")] = None,
    memory: Annotated[int | None, _setting("The most rows kept for naming faults.")] = None,
    seed: Annotated[int | None, _setting("Seeds the learner that names faults.")] = None,
    sensor: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Try a soft sensor for this lab value, not a monitor."),
    ] = None,
    lab: Annotated[
        Path | None,
        typer.Option(
            exists=True, dir_okay=False, help="The lab's file, if FILE lacks that column."
        ),
    ] = None,
    lab_delay: Annotated[
        str | None, typer.Option(metavar="TIME", help="How long the lab takes: 4h, or rows.")
    ] = None,
    lab_every: Annotated[
        int | None, typer.Option(min=1, help="Learn one lab value in so many, and judge on all.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run a monitor over a file of history, and report its alarms.

    Says which faults it tells, how often it calls for nothing, and what it cannot see, and
    writes a plot. With --asset, it tries each unit of a fleet. Needs no server.
    """
    from nearwise_service.cli.inputs import opened, read_all, read_assets, seekable
    from nearwise_service.cli.sensor import LabFlags, try_sensor
    from nearwise_service.formats.columns import names
    from nearwise_service.studies import backtest as study
    from nearwise_service.studies.history import FileHistory
    from nearwise_service.studies.plot import write_plot

    labs = LabFlags(sensor or "", lab, lab_delay, lab_every)
    labs.check(has_normal=bool(normal))
    if sensor and options.asset:
        raise typer.BadParameter("A soft sensor is tried on one unit.", param_hint="--asset")
    if period is not None and not 1e-6 <= period <= 1e8:
        raise typer.BadParameter("Give a positive number of seconds.", param_hint="--period")
    if not all("=" in text for text in treatment or ()):
        raise typer.BadParameter("Write it like flow=difference.", param_hint="--treatment")
    condition = _RUNNING.fullmatch(running.strip()) if running else None
    if not condition and (running or settle is not None):
        raise typer.BadParameter("Write it like 'fan>0.5', in quotes.", param_hint="--running")
    plot = _plot_path(plot, file)
    if options.asset:
        tables, warnings, zone = read_assets(file, options)
        fleet = {asset: FileHistory.of(table, zone, period) for asset, table in tables.items()}
        tags = tuple(dict.fromkeys(tag for each in fleet.values() for tag in each.tags))
    else:
        with seekable(file) as stream, opened(stream, options, timed=None) as reader:
            zone = reader.layout.time.zone if reader.layout.time else None
            history = FileHistory.of(read_all(reader), zone, period)
        tags = history.tags
    treatments = {
        names.require("treatment", tag, tags): how
        for tag, _, how in (text.rpartition("=") for text in treatment or ())
    }
    flags: dict[str, Any] = {
        "false_alarm_rate": false_alarm_rate,
        "treatments": treatments,
        "inputs": [names.require("inputs", tag, tags) for tag in inputs or ()],
        "open_after": open_after,
        "close_after": close_after,
        "deadband": deadband,
        "smoothing": smoothing,
        "lags": lags,
        "frozen_after": frozen_after,
        "period": period,
        "memory": memory,
        "seed": seed,
    }
    if condition:
        tag, sign, threshold = condition.groups()
        flags["running"] = {
            "tag": names.require("running", tag, tags),
            "above" if sign == ">" else "below": float(threshold),
        } | ({} if settle is None else {"settle": settle})
    if sensor:
        try_sensor(history, options, labs, flags.get("running"), plot, as_json)
        return
    settings = {name: value for name, value in flags.items() if value is not None}
    if options.asset:
        result = _try_fleet(fleet, partial(_normal_rows, normal or []), settings, plot)
        result["warnings"] = warnings + result["warnings"]
        output.report(result, as_json, _show_fleet)
        return
    baseline = _normal_rows(normal or [], history)
    with output.progress("Watching rows", int((~baseline).sum())) as done:
        run, result = study.backtest(history, baseline, settings, done)
    write_plot(plot, file.name, history, run, result["episodes"])
    output.report(result | {"plot": str(plot)}, as_json, _show)


def _plot_path(plot: Path | None, file: Path) -> Path:
    plot = plot or Path(f"{file.name.split('.')[0].strip('-') or 'input'}-backtest.html")
    if plot.suffix.lower() not in (".html", ".htm"):
        raise typer.BadParameter(
            "The plot is a web page: end its name in .html.", param_hint="--plot"
        )
    if not plot.parent.is_dir():
        raise ValueError(f"The folder {plot.parent} does not exist.")
    return plot


def _normal_rows(stretches: list[str], history: "FileHistory") -> "Mask":
    import numpy as np

    normal = np.zeros(len(history.times), bool)
    for stretch in stretches:
        normal[history.stretch(stretch)] = True
    if normal.all():
        raise ValueError("The normal stretch covers the whole file, which leaves nothing to watch.")
    return normal


def _try_fleet(
    fleet: dict[str, "FileHistory"],
    normal: Callable[["FileHistory"], "Mask"],
    settings: dict[str, Any],
    plot: Path,
) -> dict[str, Any]:
    """Each asset's result, longest in alarm first. The first is plotted."""
    from nearwise_service.studies.backtest import backtest
    from nearwise_service.studies.plot import write_plot

    tried: list[tuple[dict[str, Any], Replay]] = []
    failed = {}
    with output.progress("Watching assets", len(fleet)) as done:
        for count, (asset, history) in enumerate(fleet.items(), 1):
            try:
                run, result = backtest(history, normal(history), settings, lambda _: None)
                tried.append(({"asset": asset} | result, run))
            except ValueError as error:
                failed[asset] = str(error)
            done(count)
    warnings = [f"{asset} was not tried. {reason}" for asset, reason in failed.items()]
    if not tried:
        raise ValueError(warnings[0] if warnings else "The file has no readings.")
    tried.sort(key=lambda pair: -(pair[0]["in_alarm"] or 0))
    worst, run = tried[0]
    write_plot(plot, worst["asset"], fleet[worst["asset"]], run, worst["episodes"])
    assets = [result for result, _ in tried]
    concerned: dict[str, list[str]] = {}
    for each in assets:
        for warning in each["warnings"]:
            concerned.setdefault(warning, []).append(each["asset"])
    for warning, names in concerned.items():
        warnings.append(f"{names[0] if len(names) == 1 else f'{len(names)} assets'}: {warning}")
    return {"assets": assets, "failed": failed, "plot": str(plot), "warnings": warnings}


def _show_fleet(result: dict[str, Any]) -> None:
    assets = result["assets"]
    output.table(
        ["Asset", ">In alarm", ">Notices", ">False, a week", ">Faults told", "Worst alarm"],
        map(_asset_row, assets),
    )
    if faults := sum(len(each["episodes"]) for each in assets):
        output.say(f"Faults told: {sum(each['told'] for each in assets):,} of {faults:,}.")
    output.say(f"Plot of {assets[0]['asset']}: {result['plot']}. --json has each asset's report.")


def _asset_row(result: dict[str, Any]) -> list[str]:
    weekly = (result["false_alarms"] or {}).get("notices_per_week")
    worst = max(result["alarms"], key=lambda alarm: alarm["severity"], default=None)
    return [
        result["asset"],
        f"{result['in_alarm'] or 0:.1%}",
        f"{result['notices']:,}",
        "" if weekly is None else f"{weekly:,.1f}",
        f"{result['told']} of {len(result['episodes'])}" * bool(result["episodes"]),
        f"{_time(worst['start'])}, {_moved(worst)}" if worst else "",
    ]


def _show(result: dict[str, Any]) -> None:
    _show_baseline(result["baseline"])
    unscored = [f"{rows:,} {UNSCORED[state]}" for state, rows in result["unscored"].items()]
    skipped = f" Not scored: {', and '.join(unscored)}." * bool(unscored)
    output.say(f"Watched: {result['scored']:,} rows.{skipped}")
    _show_alarms(result)
    if result["episodes"]:
        _show_naming(result)
        _show_told(result["episodes"])
    if false := result["false_alarms"]:
        output.say(f"False notices: {false['notices']:,}{_weekly(false['notices_per_week'])}.")
        output.say(
            f"Normal time in alarm: {false['in_alarm']:.1%} of "
            f"{_length(false['rows'], false['seconds'])} {BASES[false['basis']]}."
        )
    output.say(f"Plot: {result['plot']}")


def _show_baseline(baseline: dict[str, Any]) -> None:
    tags, modes = len(baseline["sensitivity"]), len(baseline["modes"])
    output.say(
        f"Baseline: {baseline['rows']:,} rows of {tags:,} tag{'s' * (tags > 1)}"
        + (f", in {modes} operating modes." if modes > 1 else ".")
    )
    for each in baseline["excursions"][:SHOWN_EXCURSIONS]:
        output.say(
            f"Left out of the limit as an excursion: {_time(each['start'])} to "
            f"{_time(each['end'])} ({', '.join(each['tags'][:SHOWN_TAGS])})."
        )
    if (more := len(baseline["excursions"]) - SHOWN_EXCURSIONS) > 0:
        output.say(f"--json lists {more:,} more excursions.")
    bands, shifts = baseline["bands"], baseline["sensitivity"]

    def blindness(tag: str) -> float:
        width = bands[tag]["high"] - bands[tag]["low"]
        return inf if shifts[tag] is None else shifts[tag] / width if width else 0

    shown = sorted(shifts, key=blindness, reverse=True)[:SHOWN_SENSITIVITIES]
    output.table(
        ["Tag, least sensitive first", ">Usual range", ">Least standing shift that alarms"],
        [
            (
                tag,
                f"{_figure(bands[tag]['low'], 4)} to {_figure(bands[tag]['high'], 4)}",
                "none" if shifts[tag] is None else _figure(shifts[tag], 2),
            )
            for tag in shown
        ],
    )
    if len(shifts) > len(shown):
        output.say(f"--json lists the other {len(shifts) - len(shown):,} tags.")


def _show_alarms(result: dict[str, Any]) -> None:
    alarms = result["alarms"]
    if alarms:
        worst = sorted(alarms, key=lambda alarm: -alarm["severity"])[:SHOWN_ALARMS]
        width = 5 if any(alarm["false"] is not None for alarm in alarms) else 4
        output.table(
            ["Start", ">Rows", ">Severity", "Tags that moved", "Label"][:width],
            [_alarm_row(alarm)[:width] for alarm in alarms if alarm in worst],
        )
    more = f" The {SHOWN_ALARMS} most severe are above; --json lists all."
    drifts = sum(alarm["kind"] == "drift" for alarm in alarms)
    output.say(
        f"Alarms: {len(alarms) - drifts:,}, open for {result['in_alarm'] or 0:.1%} of the time. "
        f"Drifts: {drifts:,}. Notices: {result['notices']:,}{_weekly(result['notices_per_week'])}."
        + more
        * (len(alarms) > SHOWN_ALARMS)
    )


def _show_told(episodes: list[dict[str, Any]]) -> None:
    delays = [episode["delay_rows"] for episode in episodes if episode["outcome"] == "caught"]
    delay = f", after a median of {median(delays):g} rows" if delays else ""
    outcomes = Counter(episode["outcome"] for episode in episodes)
    misses = [f"{outcomes[way]:,} {words}" for way, words in MISSES.items() if outcomes[way]]
    output.say(
        f"Faults told: {len(delays):,} of {len(episodes):,}{delay}."
        + f" Not told: {'; '.join(misses)}." * bool(misses)
    )


def _show_naming(result: dict[str, Any]) -> None:
    naming = result["naming"]
    output.say(f"Faulty rows detected: {result['detected']:.1%}.")
    if naming and naming["repeated_rows"]:
        output.say(
            f"Naming, with each fault taught once it ends: of {naming['repeated_rows']:,} detected "
            f"rows of a repeat, {naming['named']:.0%} are named right and {naming['unknown']:.0%} "
            f"are called unknown. The first candidate is right for {naming['first_candidate']:.0%}."
        )
    if naming and naming["untaught_rows"]:
        output.say(
            f"Of {naming['untaught_rows']:,} detected rows of a new fault, "
            f"{naming['untaught_unknown']:.0%} are called unknown, as they should be."
        )


def _moved(alarm: dict[str, Any]) -> str:
    tags = [
        f"{part['tag']} {'high' if part['value'] > part['expected'] else 'low'}"
        for part in alarm["tags"][:SHOWN_TAGS]
        if part["share"] >= LEAST_SHARE * alarm["tags"][0]["share"]
    ]
    return ("drift: " if alarm["kind"] == "drift" else "") + ", ".join(tags)


def _alarm_row(alarm: dict[str, Any]) -> list[str]:
    label = alarm["label"] or ""
    if alarm["false"]:
        label = f"(false alarm, then {label})" if label else "(false alarm)"
    return [
        _time(alarm["start"]),
        f"{alarm['rows']:,}" + "+" * (alarm["end"] is None),
        _figure(alarm["severity"], 2),
        _moved(alarm),
        label,
    ]


def _time(when: str | int) -> str:
    return f"row {when}" if isinstance(when, int) else when[:19].replace("T", " ")


def _figure(number: float, digits: int) -> str:
    return f"{number:,.0f}" if 10**digits <= abs(number) < 1e12 else f"{number:.{digits}g}"


def _weekly(rate: float | None) -> str:
    return "" if rate is None else f" ({rate:,.1f} a week)"


def _length(rows: int, seconds: float | None) -> str:
    for unit, size in UNITS.items():
        if seconds and seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{rows:,} rows"
