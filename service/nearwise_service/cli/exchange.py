"""`nearwise export` and `nearwise import`."""

import csv
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nearwise_service.cli import output
from nearwise_service.cli.options import DEFAULT_URL, AsJson, Key, Model, Url

if TYPE_CHECKING:
    from nearwise_service.client import Client

PAGE_ROWS = 1000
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
    from nearwise_service.client import Client, route

    suffix = file.suffix.lower()
    if suffix in OTHER_TABLES:
        raise typer.BadParameter(
            f"Rows go to .csv or .jsonl, a snapshot to a name like {model}.nearwise."
        )
    if file.exists() and not (force and file.is_file()):
        raise ValueError(f"{file} exists. Choose another name, or replace a file with --force.")
    path, rows = route("models", model), None
    with Client(url, key) as client, _atomically(file) as draft:
        if suffix in ROW_FORMATS:
            rows = _write_rows(client, path, draft, as_csv=suffix == ".csv")
        else:
            draft.write_bytes(client.request("GET", f"{path}/snapshot").content)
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
    from nearwise_service.client import Client, route

    if file.suffix.lower() in ROW_FORMATS | OTHER_TABLES:
        raise ValueError(
            f"This takes a snapshot. For rows, run: nearwise send {file} --model {model}"
        )
    path, content = route("models", model), file.read_bytes()
    with Client(url, key) as client:
        if not force and client.find(path):
            raise ValueError(
                f"The model '{model}' exists. Choose another name, or replace it with --force."
            )
        headers = {"Content-Type": "application/octet-stream"}
        client.request("PUT", f"{path}/snapshot", content=content, headers=headers)
        state = client.call("GET", path)
    output.report(
        {"model": model, "seen": state["seen"], "stored": state["stored"]},
        as_json,
        lambda _: output.say(
            f"Imported the model '{model}', with {state['stored']:,} stored rows."
        ),
    )


@contextmanager
def _atomically(file: Path) -> Iterator[Path]:
    """A draft beside the file, which takes its place only when it is complete."""
    if not file.parent.is_dir():
        raise ValueError(f"The folder {file.parent} does not exist.")
    draft = file.with_name(f".{file.name}.part")
    try:
        yield draft
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _write_rows(client: "Client", path: str, file: Path, *, as_csv: bool) -> int:
    from nearwise_service.formats.columns.text import guard

    state = client.call("GET", path)
    features, count = state["features"], 0
    # Excel takes a CSV file for UTF-8 only if it starts with a byte-order mark.
    with (
        file.open("w", encoding="utf-8-sig" if as_csv else "utf-8", newline="") as stream,
        output.progress("Writing rows", state["stored"]) as done,
    ):
        writer = csv.writer(stream)
        if as_csv:
            writer.writerow(["id", "label", *map(guard, features), "meta"])
        for count, row in enumerate(_stored_rows(client, path), 1):
            if not as_csv:
                kept = {name: row[name] for name in ("id", "label", "features", "meta")}
                stream.write(json.dumps(kept, ensure_ascii=False) + "\n")
            elif row["features"].keys() <= set(features):
                meta = "" if row["meta"] is None else json.dumps(row["meta"], ensure_ascii=False)
                values = map(row["features"].get, features)
                writer.writerow([guard(row["id"]), guard(row["label"] or ""), *values, guard(meta)])
            else:
                raise ValueError("The model gained a feature during the export. Run it again.")
            done(count)
    return count


def _stored_rows(client: "Client", path: str) -> Iterator[dict[str, Any]]:
    params = {"limit": PAGE_ROWS}
    while True:
        page = client.call("GET", f"{path}/observations", params=params)
        yield from page["observations"]
        if page["next"] is None:
            return
        params["after"] = page["next"]
