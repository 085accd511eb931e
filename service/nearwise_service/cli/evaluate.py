"""`nearwise evaluate`."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from nearwise_service.cli import output
from nearwise_service.cli.options import AsJson, TableFile, reads_file
from nearwise_service.file_options import ReadOptions

if TYPE_CHECKING:
    from nearwise_service.formats import Table

FEW_LABELS = 20
SHOWN_FEATURES = 10
SHOWN_LABELS = 30
CLEAR_LEAD = 0.1
COUNTERS_SHARE = 0.1
HELD_OUT = {
    "random": "held out at random, a fifth at a time",
    "time": "held out from the end",
    "time by label": "held out from the end of each label's rows",
}
METHODS = {
    "learned": "Learned metric",
    "euclidean": "Euclidean, standardised",
    "commonest": "Always the commonest label",
    "mean": "Always the mean",
}
FIGURES = {
    "label": {
        "accuracy": ("Accuracy", ".1%"),
        "mean_over_labels": ("Mean over labels", ".1%"),
        "log_loss": ("Log loss", ".3f"),
    },
    "number": {
        "accuracy": ("Variance explained", ".1%"),
        "mean_error": ("Mean error", ",.5g"),
        "coverage": ("Within two spreads", ".1%"),
    },
}
_NUMERAL = re.compile(r"[-+]?[0-9.,]+([eE][-+]?[0-9]+)?")
VERDICTS = {
    "better": "The learned metric helps: it gains {gain:.1f} points, give or take {margin:.1f}.",
    "worse": "The learned metric hurts: it loses {gain:.1f} points, give or take {margin:.1f}.",
    "level": "No clear difference: the gap of {gain:.1f} points is within chance ({margin:.1f}).",
}


@reads_file
def evaluate(
    file: TableFile,
    options: ReadOptions,
    split: Annotated[
        Literal["auto", "time", "random"],
        typer.Option(help="How to hold rows out. auto: by time if rows have times or long runs."),
    ] = "auto",
    k: Annotated[
        int | None,
        typer.Option(
            "-k", min=1, max=1000, help="Have this many neighbours vote, in place of the local fit."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Test a learned metric against Euclidean distance.

    Learns from some rows of a labelled file and tests on the rest. Needs no server.
    """
    table = _read(file, options)

    from nearwise_service.studies.evaluation import compare

    timed = "time" in table.roles.values()
    by_time = {"time": True, "random": False}.get(split, timed or None)
    with output.progress("Learning and testing") as done:
        result = compare(table, by_time=by_time, k=k, progress=done)
    counting = (each for each in table.findings if each.kind == "running_number")
    counters = [name for each in counting for name in each.fixes[0]["ignore"]]
    output.report(result | {"counters": counters}, as_json, _show)


def _read(file: Path, options: ReadOptions) -> "Table":
    """Text of few values is read as categories, and labels that are measurements as numbers."""
    from nearwise.data.messages import quoted
    from nearwise_service.cli.inputs import opened, read_all, seekable

    known = ReadOptions(categorical=["auto"])
    with seekable(file) as stream:
        with opened(stream, options, known=known) as reader:
            if not reader.layout.label:
                raise ValueError(
                    "No column is named 'label'. Say which holds the labels, with --label NAME. "
                    f"From the last, the columns are {quoted(*reversed(reader.columns))}."
                )
            table = read_all(reader)
        kinds = {label for label in table.labels or () if isinstance(label, str)}
        numerals = [label for label in kinds if _NUMERAL.fullmatch(label)]
        if options.target or len(numerals) <= max(FEW_LABELS, 0.9 * len(kinds)):
            return table
        count = f"The labels are {len(numerals):,} different numbers"
        if all(label.lstrip("-").isdecimal() for label in numerals):
            table.warnings.append(f"{count}, taken for classes. If not, set `target=number`.")
            return table
        with opened(stream, replace(options, target="number"), known=known) as reader:
            table = read_all(reader)
    table.warnings.append(f"{count}, so a number is predicted. For classes, set `target=label`.")
    return table


def _show(result: dict[str, Any]) -> None:
    is_number = result["target"] == "number"
    accuracy = result["accuracy"]
    categories = len(result["categories"])
    output.say(
        f"{result['rows']:,} rows, {result['features']:,} features"
        + f" ({categories:,} of them categories)" * bool(categories)
        + (", and a number to predict." if is_number else f", {len(result['labels']):,} labels.")
        + f" Tested on {result['tested']:,} rows, {HELD_OUT[result['split']]}."
    )
    figures = FIGURES[result["target"]]
    output.table(
        [
            f"Vote of {result['k']} neighbours" if result["k"] else "Local fit",
            *(f">{heading}" for heading, _ in figures.values()),
        ],
        [
            (
                METHODS[way],
                *(format(result[name][way], form) for name, (_, form) in figures.items()),
            )
            for way in accuracy
        ],
    )
    gain = abs(accuracy["learned"] - accuracy["euclidean"])
    output.say(VERDICTS[result["verdict"]].format(gain=100 * gain, margin=100 * result["margin"]))
    if result["in_order"] is not None:
        output.say(
            f"If the rows are in time order, expect {result['in_order']:.1%} on later ones: "
            "shuffling flatters. The note below says why."
        )
    taken = sum(result["importance"].get(name, 0) for name in result["counters"])
    if taken > COUNTERS_SHARE:
        output.say(
            f"Do not trust this yet: {taken:.0%} of the metric lies in columns that rise with the "
            "rows. The note below names them."
        )
    if not is_number:
        _show_labels(result)
    elif max(accuracy["learned"], accuracy["euclidean"]) <= accuracy["mean"]:
        output.say("Always giving the mean does as well: neither distance is much use.")
    shares = list(result["importance"].items())[:SHOWN_FEATURES]
    output.table(
        ["Features that matter", ">Share", ""],
        [
            (name, f"{share:.1%}", "#" * round(24 * share / (shares[0][1] or 1)))
            for name, share in shares
        ],
    )
    if len(result["labels"]) > SHOWN_LABELS or len(result["importance"]) > SHOWN_FEATURES:
        output.say("--json lists every label and feature.")


def _show_labels(result: dict[str, Any]) -> None:
    accuracy = result["accuracy"]
    evenly = result["mean_over_labels"]
    if max(accuracy["learned"], accuracy["euclidean"]) <= accuracy["commonest"]:
        finds_rare = max(evenly["learned"], evenly["euclidean"]) > evenly["commonest"] + CLEAR_LEAD
        output.say(
            "Always naming the commonest label is right at least as often"
            + (", but finds no rarer label." if finds_rare else ": neither distance is much use.")
        )
    tested = [(label, row) for label, row in result["labels"].items() if row["tested"]]
    output.table(
        ["Label", ">Tested", ">Precision", ">Recall", ">Euclidean recall"],
        [
            (
                label,
                f"{row['tested']:,}",
                "never named" if row["precision"] is None else f"{row['precision']:.1%}",
                f"{row['learned']:.1%}",
                f"{row['euclidean']:.1%}",
            )
            for label, row in tested[:SHOWN_LABELS]
        ],
    )
