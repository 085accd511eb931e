"""`nearwise predict`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nearwise_service.cli import output
from nearwise_service.cli.options import DEFAULT_URL, AsJson, Key, Model, TableFile, Url, reads_file
from nearwise_service.file_options import ReadOptions


@reads_file
def predict(
    model: Model,
    file: TableFile,
    options: ReadOptions,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", help="Where to write. By default, standard output."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Give each row of a file a prediction, as CSV. Stores nothing."""
    from nearwise_service.cli.inputs import content_of
    from nearwise_service.client import Client
    from nearwise_service.formats import csv_as_written

    if out and out.suffix.lower() != ".csv":
        raise typer.BadParameter("The result is CSV: end its name in .csv.", param_hint="--out")
    if out:
        output.check_new(out, force)
    with Client(url, key) as client:
        answer = client.model(model).predict_file(content_of(file), **vars(options))
    table: list[Any] = [answer["columns"], *answer["rows"]]
    if out:
        output.write(out, ["\ufeff", csv_as_written(table)])

    def show(_: object) -> None:
        if out:
            output.say(f"Wrote {len(table) - 1:,} rows with predictions to {out}.")
        else:
            for row in table:
                output.say(csv_as_written([row]).removesuffix("\r\n"))

    output.report(dict(answer), as_json, show)
