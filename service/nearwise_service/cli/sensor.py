"""The part of `nearwise backtest` that tries a soft sensor."""

from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import typer

from nearwise_service.cli import output
from nearwise_service.cli.inputs import seekable
from nearwise_service.formats import FormatError, ReadOptions
from nearwise_service.formats.columns import names
from nearwise_service.formats.columns.pivot import parse_period
from nearwise_service.formats.lab import read_lab
from nearwise_service.studies import sensor as study
from nearwise_service.studies.history import FileHistory

LEAST_SHARE = 0.005
SHARED_OPTIONS = ("timezone", "dayfirst", "yearfirst", "decimal", "missing")


class LabFlags(NamedTuple):
    """Where the lab values are, and how they would have come."""

    column: str
    file: Path | None
    delay: str | None
    every: int | None

    def check(self, has_normal: bool) -> None:
        if has_normal == bool(self.column):
            raise typer.BadParameter("Give either --normal, for a monitor, or --sensor.")
        if has_normal and any(self):
            raise typer.BadParameter("--lab, --lab-delay and --lab-every go with --sensor.")


def try_sensor(
    history: FileHistory,
    options: ReadOptions,
    flags: LabFlags,
    running: Mapping[str, Any] | None,
    plot: Path,
    as_json: bool,
) -> None:
    delay = _seconds(flags.delay or "0", history)
    if flags.file is None:
        column = names.require("sensor", flags.column, history.tags)
        lab = study.Lab.of(history, column)
    else:
        column = names.lookup(flags.column, history.tags) or flags.column
        lab = _lab_file(flags.file, column, options, history)
    history = study.without(history, column)
    with output.progress("Estimating rows", len(history.times)) as done:
        trial, result = study.backtest(history, lab, delay, flags.every, running, done)
    study.write_plot(plot, column, history, lab, trial)
    unit = "rows" if history.period is None else "seconds"
    output.report({"sensor": column, **result, "unit": unit, "plot": str(plot)}, as_json, _show)


def _lab_file(file: Path, column: str, options: ReadOptions, history: FileHistory) -> study.Lab:
    """It has columns of its own, so only the options for its times and numbers carry over."""
    if history.zone is None:
        raise ValueError("With --lab, the readings need times.")
    own = ReadOptions(**{name: getattr(options, name) for name in SHARED_OPTIONS})
    with seekable(file) as stream:
        return study.Lab(*read_lab(stream, column, options=own))


def _seconds(text: str, history: FileHistory) -> float:
    if text.isdecimal():
        return int(text) * (history.period or 1)
    hint = "Write it as a number of rows, or like 90min or 4h if the rows have times."
    try:
        if history.period is not None:
            return parse_period(text) / 1e6
    except FormatError:
        pass
    raise typer.BadParameter(hint, param_hint="--lab-delay")


def _show(result: dict[str, Any]) -> None:
    def length(delay: float) -> str:
        if result["unit"] == "rows":
            return f"{delay:,.0f} rows"
        return f"{delay:.3g} s" if delay < 60 else str(timedelta(seconds=round(delay)))

    share = "Each" if result["every"] == 1 else f"One in {result['every']:,}"
    when = f"{length(result['delay'])} after its sample" if result["delay"] else "at once"
    output.say(
        f"Lab values of {result['sensor']}: {result['samples']:,}. {share} is learned {when}."
    )
    if not result["delay"]:
        output.say("If the lab takes time, give it with --lab-delay.")
    if result["doubted"]:
        output.say(f"Set aside as mistyped: {len(result['doubted']):,}. --json lists them.")
    output.table(
        ["Tag that matters", ">Share", ">Delay"],
        [
            (each["tag"], f"{each['share']:.0%}", length(each["delay"]))
            for each in result["tags"]
            if each["share"] >= LEAST_SHARE
        ],
    )
    output.say(
        f"On {result['judged']:,} lab values, each before the sensor saw it, its error is "
        f"{result['error']:.3g}. Holding the last lab value has {result['holding_error']:.3g}, "
        f"and averaging the last ones {result['averaging_error']:.3g}."
    )
    if not result["better"]:
        output.say("The estimates do little or no better than holding or averaging lab values.")
    if result["explained"] is not None:
        output.say(f"Variance explained: {result['explained']:.0%}.")
    output.say(f"Within two spreads: {result['covered']:.0%}.")
    output.say(f"Plot: {result['plot']}")
