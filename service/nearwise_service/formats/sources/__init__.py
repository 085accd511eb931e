"""Recognises a file's format from its bytes: names and media types are too often wrong."""

import gzip
import re
from contextlib import ExitStack
from itertools import islice
from math import inf
from typing import IO, Protocol, cast

from nearwise_service.file_options import ReadOptions
from nearwise_service.formats.limits import FileLimits
from nearwise_service.formats.sources.decoding import READ_BYTES, detect_encoding, text_lines
from nearwise_service.formats.sources.delimited import Delimited
from nearwise_service.formats.sources.jsonlines import COMMENTS, JsonLines
from nearwise_service.formats.sources.workbook import Workbook
from nearwise_service.formats.table import Chunks, FormatError, Notes, TooLargeError, library_errors

SHORTEST_LINE = 16
SPARE_LINES = 100_000

_REFUSED = {
    b"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password. Save it as xlsx or CSV",
    b"%PDF-": "a PDF. Export the table as CSV or xlsx",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip",
    b"BZh91AY": "compressed with bzip2. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip",
    b"\x1f\x8b": "gzipped twice. Unpack it once",
}
_OBJECT = re.compile(r'(\[\s*)?\{\s*["}\']')
_MARKUP = re.compile(r"<(\?xml|!doctype|html|table)", re.IGNORECASE)


class FileSource(Protocol):
    """A file that can be read in chunks, as often as needed."""

    @property
    def separator(self) -> str:
        """What lies between cells, which hints at the decimal mark."""

    def chunks(self, notes: Notes) -> Chunks: ...


def open_source(
    stream: IO[bytes], options: ReadOptions, limits: FileLimits, notes: Notes, stack: ExitStack
) -> FileSource:
    if _head(stream).startswith(b"\x1f\x8b"):
        stream = _gunzip(stream, limits, stack)
    head = _head(stream)
    for magic, remedy in _REFUSED.items():
        if head.startswith(magic):
            raise FormatError(f"This file is {remedy}.")
    if head[257:262] == b"ustar":
        raise FormatError("This file is a tar archive. Unpack it.")
    if head.startswith(b"PK\x03\x04"):
        return Workbook(stream, options, limits, notes, stack)
    if head.startswith((b"PAR1\x15", b"ARROW1\0", b"\xff\xff\xff\xff")):
        from nearwise_service.formats.sources.arrow import Columnar

        return Columnar(stream, limits, parquet=head.startswith(b"PAR1"))
    _check_lines(stream, limits)
    encoding = detect_encoding(stream, options.encoding, notes)
    lines = [line.strip()[:20] for line in islice(text_lines(stream, encoding), 200)]
    if any(line.lower().startswith("@relation") for line in lines):
        raise FormatError("This file is ARFF, which is not read. Save the table as CSV.")
    start = "".join(line for line in lines if not line.startswith(COMMENTS))
    if _MARKUP.match(start):
        raise FormatError("This file is HTML or XML. Save the table as CSV or xlsx.")
    if _OBJECT.match(start):
        return JsonLines(stream, encoding, limits, array=start.startswith("["))
    return Delimited(stream, encoding, options, limits, notes)


def _head(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    head = stream.read(512)
    stream.seek(0)
    return head


def _check_lines(stream: IO[bytes], limits: FileLimits) -> None:
    """A line costs more to read than its bytes, and not even long form has such short ones."""
    if limits.bytes < inf:
        most = limits.bytes / SHORTEST_LINE + SPARE_LINES
        ends = 0
        while block := stream.read(READ_BYTES):
            ends += max(block.count(b"\n"), block.count(b"\r"))
            if ends > most:
                raise TooLargeError(
                    f"The file has more than {most:,.0f} lines. "
                    "Split it, or to store it use `nearwise send`."
                )


def _gunzip(stream: IO[bytes], limits: FileLimits, stack: ExitStack) -> IO[bytes]:
    """Unpack once and keep nothing, to find damage and excess before any row is used."""
    unpacked = stack.enter_context(gzip.GzipFile(fileobj=stream, mode="rb"))
    with library_errors("gzip"):
        while unpacked.read(READ_BYTES):
            limits.check(size=unpacked.tell())
    return cast(IO[bytes], unpacked)
