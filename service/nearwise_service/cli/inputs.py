"""Opens the file that a command reads."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from nearwise_service.cli.output import progress
from nearwise_service.formats import Reader, ReadOptions, Table, open_table


@contextmanager
def opened(
    path: Path, options: ReadOptions, *, timed: bool | None, **settings: Any
) -> Iterator[Reader]:
    """The reader goes through a file twice, so a pipe is copied to a temporary file."""
    with ExitStack() as stack:
        stream = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
        if not stream.seekable():
            pipe, stream = stream, stack.enter_context(TemporaryFile())
            shutil.copyfileobj(pipe, stream)
        with progress("Checking lines") as done:
            reader = stack.enter_context(
                open_table(stream, options, timed=timed, progress=done, **settings)
            )
        yield reader


def content_of(path: Path) -> bytes:
    return sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()


def read_all(reader: Reader) -> Table:
    """The whole table, with a warning of any column that only counts the rows."""
    with progress("Reading rows", reader.rows) as done:
        table = reader.read(done)
    table.warnings.extend(each.message for each in table.findings if each.kind == "running_number")
    return table
