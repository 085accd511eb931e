"""`nearwise migrate`."""

import pickle
from pathlib import Path
from typing import Annotated

import typer

from nearwise_service.cli import output

ZIP_START = b"PK"


def migrate(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A pickle or a snapshot of an earlier version.")
    ],
) -> None:
    """Rewrite a pickle or a snapshot for this version.

    The original is kept as FILE.old. Opening a pickle runs the code that it names, so give only
    one that you trust.
    """
    from nearwise import snapshot
    from nearwise.migrations.pickles import open_pickle

    original = file.read_bytes()
    backup = file.with_name(f"{file.name}.old")
    if original.startswith(ZIP_START):
        rewritten = snapshot.pack(*snapshot.load(file).to_state())
    else:
        rewritten = pickle.dumps(open_pickle(original))
    if not backup.exists():
        snapshot.write(backup, original)
    elif backup.read_bytes() != original:  # They are equal after a run that was cut short.
        raise ValueError(f"{backup} exists, so {file} may be migrated already. If not, move it.")
    snapshot.write(file, rewritten)
    output.say(f"Rewrote {file}. The original is {backup}.")
