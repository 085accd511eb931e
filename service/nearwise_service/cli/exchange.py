"""`nearwise export` and `nearwise import`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nearwise_service.cli import output
from nearwise_service.cli.options import DEFAULT_URL, AsJson, Key, Model, Url

if TYPE_CHECKING:
    from nearwise_service import client

ROW_FORMATS = {".csv", ".jsonl"}
OTHER_TABLES = {".tsv", ".txt", ".json", ".ndjson", ".xlsx", ".xls", ".parquet", ".arrow", ".gz"}


def export(
    model: Model,
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="A .csv or .jsonl file gets the stored rows; any other, the whole model.",
        ),
    ],
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Save a model as a snapshot, or its stored rows as a table."""
    from nearwise_service.client import Client

    suffix = file.suffix.lower()
    if suffix in OTHER_TABLES:
        raise typer.BadParameter(
            f"Rows go to .csv or .jsonl, a snapshot to a name like {model}.nearwise."
        )
    output.check_new(file, force)
    rows = None
    with Client(url, key) as client:
        if suffix in ROW_FORMATS:
            rows = _write_rows(client.model(model), file)
        else:
            client.model(model).save(file)
    what = "a snapshot" if rows is None else f"{rows:,} stored rows"
    output.report(
        {"model": model, "file": str(file), "rows": rows, "bytes": file.stat().st_size},
        as_json,
        lambda _: output.say(f"Wrote {what} of the model '{model}' to {file}."),
    )


def import_(
    model: Model,
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="A snapshot, from `nearwise export` or a learner's save()."
        ),
    ],
    force: Annotated[bool, typer.Option("--force", help="Replace the model if it exists.")] = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Load a snapshot into the service as a model."""
    from nearwise_service.client import Client

    if file.suffix.lower() in ROW_FORMATS | OTHER_TABLES:
        raise ValueError(
            f"This takes a snapshot. For rows, run: nearwise send {file} --model {model}"
        )
    with Client(url, key) as client:
        target = client.model(model)
        if not force and target.exists():
            raise ValueError(
                f"The model '{model}' exists. Choose another name, or replace it with --force."
            )
        target.restore(file)
        state = target.state()
    output.report(
        {"model": model, "seen": state["seen"], "stored": state["stored"]},
        as_json,
        lambda _: output.say(
            f"Imported the model '{model}', with {state['stored']:,} stored rows."
        ),
    )


def _write_rows(model: "client.Model", file: Path) -> int:
    from nearwise_service.formats.export import csv_lines, json_lines

    state: Any = model.state()
    target = state["config"].get("target", "label")
    count = 0
    with output.progress("Writing rows", state["stored"]) as done:

        def rows() -> Iterator[Any]:
            nonlocal count
            for row in model.rows():
                yield row
                done(count := count + 1)

        if file.suffix.lower() == ".csv":
            categories = state.get("categories", {})
            output.write(file, csv_lines(rows(), state["features"], categories, target))
        else:
            output.write(file, json_lines(rows(), target))
    return count
