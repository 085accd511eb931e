"""`nearwise evaluate`."""

from typing import Annotated, Any, Literal

import typer

from nearwise_service.cli import output
from nearwise_service.cli.options import AsJson, TableFile, reads_file
from nearwise_service.file_options import ReadOptions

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
}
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
    k: Annotated[int, typer.Option("-k", min=1, max=1000, help="Neighbours that vote.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Test a learned metric against Euclidean distance.

    Learns from some rows of a labelled file and tests on the rest. Needs no server.
    """
    from nearwise._inputs.messages import quoted
    from nearwise_service.cli.inputs import opened, read_all

    with opened(file, options, timed=False) as reader:
        if not reader.layout.label:
            raise ValueError(
                "No column is named 'label'. Say which holds the labels, with --label NAME. "
                f"From the last, the columns are {quoted(*reversed(reader.columns))}."
            )
        table = read_all(reader)

    from nearwise_service.studies.evaluation import compare

    by_time = {"time": True, "random": False}.get(
        split, True if reader.layout.time_columns else None
    )
    with output.progress("Learning and testing") as done:
        result = compare(table, by_time=by_time, k=k, progress=done)
    counting = (each for each in table.findings if each.kind == "running_number")
    counters = [name for each in counting for name in each.fixes[0]["ignore"]]
    output.report(result | {"counters": counters}, as_json, _show)


def _show(result: dict[str, Any]) -> None:
    output.say(
        f"{result['rows']:,} rows, {result['features']:,} features, {len(result['labels']):,} "
        f"labels. Tested on {result['tested']:,} rows, {HELD_OUT[result['split']]}."
    )
    accuracy, evenly = result["accuracy"], result["mean_over_labels"]
    output.table(
        [f"Vote of {result['k']} neighbours", ">Accuracy", ">Mean over labels"],
        [(name, f"{accuracy[way]:.1%}", f"{evenly[way]:.1%}") for way, name in METHODS.items()],
    )
    gain = abs(accuracy["learned"] - accuracy["euclidean"])
    output.say(VERDICTS[result["verdict"]].format(gain=100 * gain, margin=100 * result["margin"]))
    if (
        taken := sum(result["importance"].get(name, 0) for name in result["counters"])
    ) > COUNTERS_SHARE:
        output.say(
            f"Do not trust this yet: {taken:.0%} of the metric lies in columns that rise with the "
            "rows. The note below names them."
        )
    if max(accuracy["learned"], accuracy["euclidean"]) <= accuracy["commonest"]:
        finds_rare = max(evenly["learned"], evenly["euclidean"]) > evenly["commonest"] + CLEAR_LEAD
        output.say(
            "Always naming the commonest label is right at least as often"
            + (", but finds no rarer label." if finds_rare else ": neither distance is much use.")
        )
    tested = [(label, row) for label, row in result["labels"].items() if row["tested"]]
    output.table(
        ["Label", ">Tested", ">Learned", ">Euclidean"],
        [
            (label, f"{row['tested']:,}", f"{row['learned']:.1%}", f"{row['euclidean']:.1%}")
            for label, row in tested[:SHOWN_LABELS]
        ],
    )
    shares = list(result["importance"].items())[:SHOWN_FEATURES]
    output.table(
        ["Features that matter", ">Share", ""],
        [
            (name, f"{share:.1%}", "#" * round(24 * share / (shares[0][1] or 1)))
            for name, share in shares
        ],
    )
    if len(tested) > SHOWN_LABELS or len(result["importance"]) > SHOWN_FEATURES:
        output.say("--json lists every label and feature.")
