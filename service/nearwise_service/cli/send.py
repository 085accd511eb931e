"""`nearwise send`."""

import hashlib
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any

import typer

from nearwise_service.cli import output
from nearwise_service.cli.options import DEFAULT_URL, AsJson, Key, TableFile, Url, reads_file
from nearwise_service.file_options import ReadOptions

if TYPE_CHECKING:
    from nearwise_service.client import Fleet

ABOUT_THE_READINGS = {413, 422}
COUNTS = {
    "new": "new",
    "accepted": "new",
    "repeated": "stored already",
    "replaced": "would replace a stored row",
    "merged": "would add tags to a stored reading",
    "late": "too late to be scored",
    "skipped": "skipped",
    "pushed_out": "would be pushed out of memory",
}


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
    fleet: Annotated[
        str | None, typer.Option(metavar="NAME", help="The fleet that takes each asset's readings.")
    ] = None,
    preview: Annotated[
        bool, typer.Option("--preview", help="Store nothing, and say what would happen.")
    ] = False,
    shuffle: Annotated[
        bool, typer.Option("--shuffle", help="For a model: learn the rows in a random order.")
    ] = False,
    id_prefix: Annotated[
        str | None, typer.Option(metavar="TEXT", help="For a model: put this before each id.")
    ] = None,
    skip_stored: Annotated[
        bool, typer.Option("--skip-stored", help="For a model: leave stored rows as they are.")
    ] = False,
    ignore_case: Annotated[
        bool, typer.Option("--ignore-case", help="For a model: match its features in any case.")
    ] = False,
    new_features: Annotated[
        bool, typer.Option("--new-features", help="For a model: take columns that differ from its.")
    ] = False,
    source: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For a model: keep this and the line in a row's meta."),
    ] = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Send a file of any size to a model, monitor or fleet. Run it again if it is interrupted."""
    if sum(map(bool, (model, monitor, fleet))) != 1:
        raise typer.BadParameter("Give either --model NAME or --monitor NAME, or --fleet NAME.")
    flags = {
        "shuffle": shuffle,
        "id_prefix": id_prefix,
        "skip_stored": skip_stored,
        "ignore_case": ignore_case,
        "new_features": new_features,
        "source": source,
    }
    given = {name: value for name, value in flags.items() if value}
    if given and not model:
        raise typer.BadParameter(f"--{next(iter(given)).replace('_', '-')} is for a model.")

    from nearwise_service.cli.inputs import content_of, opened, seekable
    from nearwise_service.cli.transfer import Transfer
    from nearwise_service.client import Client

    with Client(url, key) as client:
        if fleet:
            _send_to_fleet(client.fleet(fleet), file, options, preview=preview, as_json=as_json)
            return
        resource = client.model(model) if model else client.monitor(monitor or "")
        if preview:
            answer = resource.upload(content_of(file), preview=True, **vars(options), **given)
            output.report(dict(answer), as_json, _show_preview)
            return
        transfer = Transfer(resource, **given)
        known = transfer.known(options)
        with seekable(file) as stream:
            digest = _digest(stream, options)
            with (
                opened(stream, options, timed=not model, known=known) as reader,
                output.progress("Sending rows", reader.rows) as done,
            ):
                try:
                    result = transfer.run(reader, digest, done)
                except KeyboardInterrupt:
                    typer.echo(f"Interrupted. {transfer.standing}", err=True)
                    raise
    output.report({"model" if model else "monitor": resource.name} | result, as_json, _show)


def _send_to_fleet(
    fleet: "Fleet", file: Path, options: ReadOptions, *, preview: bool, as_json: bool
) -> None:
    from nearwise.data.messages import quoted
    from nearwise_service.cli.inputs import content_of, read_assets
    from nearwise_service.client import ServiceError

    refused = {}
    if preview:
        answer = fleet.upload(content_of(file), preview=True, **vars(options))
        new = {member["asset"]: member["accepted"] for member in answer["members"]}
        warnings = answer["warnings"]
    else:
        tables, warnings, _ = read_assets(file, options)
        new = {}
        with output.progress("Sending assets", len(tables)) as done:
            for count, (asset, table) in enumerate(tables.items(), 1):
                try:
                    taken = fleet.add(asset).observe_many(
                        table.values, table.times, columns=table.names, verdicts=False
                    )
                except ServiceError as error:
                    if error.status not in ABOUT_THE_READINGS:
                        raise
                    refused[asset] = error
                else:
                    new[asset] = taken["accepted"]
                    warnings += [f"{asset}: {warning}" for warning in taken["warnings"]]
                done(count)
    if refused:
        asset, reason = next(iter(refused.items()))
        raise ValueError(
            f"The readings of {quoted(*refused)} were not all taken. Those of the other "
            f"{len(new):,} are stored. For {asset!r}: {reason}"
        )

    def show(_: object) -> None:
        outcome = "Nothing was stored. There would be" if preview else "Stored"
        output.say(f"{outcome} {sum(new.values()):,} new readings of {len(new):,} assets.")

    output.report({"fleet": fleet.name, "new": new, "warnings": warnings}, as_json, show)


def _digest(stream: IO[bytes], options: ReadOptions) -> str:
    digest = hashlib.sha256(repr(options).encode())
    start = stream.tell()
    while piece := stream.read(1 << 20):
        digest.update(piece)
    stream.seek(start)
    return digest.hexdigest()


def _show(result: dict[str, Any]) -> None:
    kind = "model" if "model" in result else "monitor"
    columns = f"{result['columns']:,} {'features' if kind == 'model' else 'tags'}"
    text = f"Sent {result['rows']:,} rows of {columns} to the {kind} '{result[kind]}'."
    if repeats := result["rows"] - result["new"]:
        text += f" Rows that it had already: {repeats:,}."
    if result.get("replaced"):
        text += f" Rows that replaced another with their id: {result['replaced']:,}."
    if result.get("stored", result["rows"]) < result["rows"]:
        text += f" It stores {result['stored']:,}."
    output.say(text)


def _show_preview(result: dict[str, Any]) -> None:
    if "columns" in result:
        output.table(
            ["Column", "Role"], [(each["name"], each["role"]) for each in result["columns"]]
        )
    else:
        output.say(f"Tags: {', '.join(result['tags'])}. From {result['start']} to {result['end']}.")
    counts = [f"{result[name]:,} {words}" for name, words in COUNTS.items() if result.get(name)]
    output.say(f"Nothing was stored. Of {result['rows']:,} rows: {', '.join(counts)}.")
    for finding in result.get("findings", ()):
        output.say(output.with_flags(finding["message"]))
