"""`nearwise sample`."""

import csv
from pathlib import Path
from typing import Annotated

import typer

from nearwise_service.cli import output


def sample(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new folder to write to.")],
) -> None:
    """Write a simulated plant's export and lab file."""
    from nearwise_service.demo import export

    folder.mkdir()
    files = {"export.csv": list(export.readings()), "lab.csv": list(export.lab_values())}
    for name, rows in files.items():
        with (folder / name).open("w", newline="") as stream:
            writer = csv.DictWriter(stream, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        output.say(f"Wrote {len(rows):,} rows to {folder / name}.")
