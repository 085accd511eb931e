"""Bounds the work that an xlsx file can cause, before any of it is held in memory."""

import re
import zipfile
from typing import IO
from xml.parsers import expat

from nearwise_service.formats.limits import FileLimits
from nearwise_service.formats.table import FormatError, TooLargeError

SHEET_ROWS = 1 << 20
HELD_ELEMENTS = 300_000

_NEVER_READ = re.compile(
    r"xl/(calcChain|comments|(charts|drawings|externalLinks|pivot\w+|threadedComments)/)"
)
# The depths of the elements that openpyxl lets go of once it has read them.
_RECORDS = {"si": 2, "row": 3}


def check_archive(stream: IO[bytes], limits: FileLimits) -> None:
    """`zipfile` never unpacks more than an entry declares, so those sizes bound the bytes."""
    with zipfile.ZipFile(stream) as archive:
        entries = archive.infolist()
        parts = [entry for entry in entries if entry.filename.endswith((".xml", ".rels"))]
        if not any(part.filename.startswith("xl/") for part in parts):
            raise FormatError(
                "This archive is no xlsx workbook. Unpack it, or save it as xlsx or CSV."
            )
        limits.check(size=sum(entry.file_size for entry in entries))
        for part in parts:
            if part.file_size > HELD_ELEMENTS and not _NEVER_READ.match(part.filename):
                with archive.open(part) as xml:
                    _ElementCounter().take(xml)


class _ElementCounter:
    """An element of four bytes takes a hundred once parsed, so elements are counted too."""

    def __init__(self) -> None:
        self._depth = self._held = self._before_record = self._records = 0

    def take(self, xml: IO[bytes]) -> None:
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.ParseFile(xml)

    def _start(self, name: str, attributes: object) -> None:
        self._depth += 1
        if self._is_record(name):
            self._before_record = self._held
            self._records += 1
        self._held += 1
        if self._held > HELD_ELEMENTS or self._records > 2 * SHEET_ROWS:
            raise TooLargeError(
                "The workbook has too many rows, texts, styles or cells in a row. "
                "Save the sheet as CSV."
            )

    def _end(self, name: str) -> None:
        if self._is_record(name):
            self._held = self._before_record
        self._depth -= 1

    def _is_record(self, name: str) -> bool:
        return self._depth <= 3 and _RECORDS.get(name.rpartition(":")[2]) == self._depth
