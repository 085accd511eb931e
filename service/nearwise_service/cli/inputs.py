"""Opens the file that a command reads."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile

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
    """The whole table, with a warning of any column that only counts the rows."""
    with progress("Reading rows", None if reader.layout.tag else reader.lines) as done:
        table = reader.read(done)
    table.warnings.extend(each.message for each in table.findings if each.kind == "running_number")
    return table
