"""Opens the file that a command reads."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import tzinfo
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from nearwise_service.cli.output import progress
from nearwise_service.formats import Reader, ReadOptions, Table, open_table


@contextmanager
def seekable(path: Path) -> Iterator[IO[bytes]]:
    """The reader goes through a file twice, so a pipe is copied to a temporary file."""
    with ExitStack() as stack:
        stream = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
        if not stream.seekable():
            pipe, stream = stream, stack.enter_context(TemporaryFile())
            shutil.copyfileobj(pipe, stream)
        yield stream


@contextmanager
def opened(stream: IO[bytes], options: ReadOptions, **settings: Any) -> Iterator[Reader]:
    """Survey a file, with a progress bar. The settings are those of `open_table`."""
    with ExitStack() as stack:
        with progress("Checking lines") as done:
            reader = stack.enter_context(open_table(stream, options, progress=done, **settings))
        yield reader


def content_of(path: Path) -> bytes:
    return sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()


def read_all(reader: Reader) -> Table:
    """The whole table, with a warning of any column that only counts the rows."""
    with progress("Reading rows", reader.rows) as done:
        table = reader.read(done)
    table.warnings.extend(each.message for each in table.findings if each.kind == "running_number")
    return table


def read_assets(
    path: Path, options: ReadOptions
) -> tuple[dict[str, Table], list[str], tzinfo | None]:
    """A fleet's file as a table for each asset, with its warnings and its zone."""
    known = ReadOptions(asset="asset")
    with seekable(path) as stream, opened(stream, options, timed=True, known=known) as reader:
        tables = reader.by_asset()
        return tables, reader.warnings, reader.layout.time.zone if reader.layout.time else None
