"""From the bytes of a text file to its lines."""

import codecs
import io
import re
from collections.abc import Iterator
from functools import partial
from typing import IO

import chardet

from nearwise.data.messages import quoted
from nearwise_service.formats.table import FormatError, Notes, TooLargeError

READ_BYTES = 1 << 20
SAMPLE_BYTES = 1 << 22
LONGEST_LINE = 1 << 22

_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_DETECTED = [*_UNICODE, "cp1252", "cp1251", "cp932", "gb18030", "cp949"]
# Lines of plain ASCII say nothing of the encoding, and their digits would drown the few words.
_ASCII_LINES = re.compile(rb"(?<![^\r\n])[\x01-\x7f]{8}[\x00-\x7f]*(?![^\r\n])")
_NOT_FOR_FILES = {"idna", "punycode", "undefined", "unicode-escape", "raw-unicode-escape"}


def detect_encoding(stream: IO[bytes], given: str | None, notes: Notes) -> str:
    if given:
        try:
            io.TextIOWrapper(io.BytesIO(), given)
            if codecs.lookup(given).name in _NOT_FOR_FILES:
                raise LookupError
        except (LookupError, ValueError):
            raise FormatError(
                f"{quoted(given)} is not an encoding; try `encoding=cp1252`."
            ) from None
        return given
    stream.seek(0)
    sample = _ASCII_LINES.sub(b"", stream.read(SAMPLE_BYTES))
    encoding = chardet.detect(sample, include_encodings=_DETECTED, compat_names=False)["encoding"]
    if not encoding:
        raise FormatError(
            "This is not a table. The formats are CSV, TSV, JSON Lines, xlsx, Parquet and Arrow. "
            "If it is text, name its encoding, as in `encoding=utf-8`."
        )
    if not encoding.startswith("utf-8"):
        notes.say(f"The text is read as {encoding}. If names look wrong, set `encoding=NAME`.")
    return encoding


def text_lines(stream: IO[bytes], encoding: str, newline: str | None = None) -> Iterator[str]:
    """The lines from the start. By default, any line end is turned into a newline."""
    stream.seek(0)
    text = io.TextIOWrapper(stream, encoding, newline=newline)
    count = 0
    try:
        for count, line in enumerate(iter(partial(text.readline, LONGEST_LINE + 1), ""), 1):
            if len(line) > LONGEST_LINE:
                raise TooLargeError(f"Line {count} is longer than {LONGEST_LINE:,} characters.")
            yield line.replace("\ufeff", "")
    except UnicodeError as error:
        raise FormatError(
            f"The text after line {count} is not {encoding}. Save the file as UTF-8, "
            "or name its encoding, as in `encoding=cp1252`."
        ) from error
    finally:
        if not text.closed:
            text.detach()  # Or else it would close the stream.
