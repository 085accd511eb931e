"""Opens the file that a command reads."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from nearwise._inputs.messages import quoted
from nearwise_service.cli.output import progress
from nearwise_service.formats import Reader, ReadOptions, Table, open_table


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
    rows = 0
    with progress("Reading rows", None if reader.layout.tag else reader.lines) as done:
        for part in reader.tables():
            parts.append(part)
            done(rows := rows + len(part))
    table = Table.join(parts, reader.warnings)
    if counters := find_counters(table):
        table.warnings.append(
            f"These columns rise with the rows, as a clock or a counter does: {quoted(*counters)}. "
            "They tell when a row came, not what it is like, and can mislead the result. "
            f"To leave them out, set `ignore={','.join(counters[:8])}`."
        )
    return table


def find_counters(table: Table) -> list[str]:
    """Columns that hardly ever fall, or that count up by one and start again."""
    if len(table) < 20:
        return []
    found = []
    for name, column in zip(table.names, table.values.T, strict=True):
        steps = np.diff(column)
        rises, falls = (steps > 0).sum(), (steps < 0).sum()
        if (steps == 1).mean() > 0.95 or rises > max(1, 50 * falls):
            found.append(name)
    return found
