"""Opens the file that a command reads."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from nearwise_service.cli.output import progress
from nearwise_service.formats import Reader, ReadOptions, Table, open_table
from nearwise_service.formats.table import quoted


@contextmanager
def opened(path: Path, options: ReadOptions, *, timed: bool | None) -> Iterator[Reader]:
    """The reader goes through a file twice, so a pipe is copied to a temporary file."""
    with ExitStack() as stack:
        stream = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
        if not stream.seekable():
            pipe, stream = stream, stack.enter_context(TemporaryFile())
            shutil.copyfileobj(pipe, stream)
        with progress("Checking lines") as done:
            reader = stack.enter_context(open_table(stream, options, timed=timed, progress=done))
        yield reader


def read_all(reader: Reader) -> Table:
    parts: list[Table] = []
    with progress("Reading rows", reader.lines) as done:
        for part in reader.tables():
            parts.append(part)
            done(sum(map(len, parts)))
    table = Table.join(parts, reader.warnings)
    if counters := _counters(table):
        table.warnings.append(
            f"These columns seem to count rows or runs: {quoted(*counters)}. Such a column can "
            f"give the answer away; to leave them out, set `ignore={','.join(counters[:8])}`."
        )
    return table


def _counters(table: Table) -> list[str]:
    """Columns that nearly always go up by one, or only ever hold still and go up by one."""
    if len(table) < 20:
        return []
    found = []
    for name, column in zip(table.names, table.values.T, strict=True):
        steps = np.diff(column)
        ups, stays = (steps == 1).sum(), (steps == 0).sum()
        if ups > 0.95 * len(steps) or (ups > 1 and ups + stays == len(steps)):
            found.append(name)
    return found
