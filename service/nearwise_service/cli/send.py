"""`nearwise send`."""

from typing import Annotated, Any

import typer

from nearwise_service.cli import output
from nearwise_service.cli.options import DEFAULT_URL, AsJson, Key, TableFile, Url, reads_file
from nearwise_service.file_options import ReadOptions


@reads_file
def send(
    file: TableFile,
    options: ReadOptions,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The model that learns the rows.")
    ] = None,
    monitor: Annotated[
        str | None, typer.Option(metavar="NAME", help="The monitor that takes the readings.")
    ] = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Stream a file of any size to a model or a monitor. Run it again if it is interrupted."""
    if bool(model) == bool(monitor):
        raise typer.BadParameter("Give either --model NAME or --monitor NAME.")

    from nearwise_service.cli.inputs import opened
    from nearwise_service.cli.transfer import Transfer
    from nearwise_service.client import Client

    with Client(url, key, retries=0) as client:
        transfer = Transfer(client, "models" if model else "monitors", model or monitor or "")
        with (
            opened(file, options, timed=not model) as reader,
            output.progress("Sending rows", None if reader.layout.tag else reader.lines) as done,
        ):
            try:
                result = transfer.run(reader, done)
            except KeyboardInterrupt:
                typer.echo(f"Interrupted. {transfer.standing}", err=True)
                raise
    output.report(
        {"model": model} | result if model else {"monitor": monitor} | result, as_json, _show
    )


def _show(result: dict[str, Any]) -> None:
    kind = "model" if "model" in result else "monitor"
    columns = f"{result['columns']:,} {'features' if kind == 'model' else 'tags'}"
    repeats = result["rows"] - result["new"]
    output.say(
        f"Sent {result['rows']:,} rows of {columns} to the {kind} '{result[kind]}'."
        + (f" Rows that it had already: {repeats:,}." if repeats else "")
    )
