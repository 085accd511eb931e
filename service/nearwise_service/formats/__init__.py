"""Files as people save them, all read into one kind of table."""

from nearwise_service.file_options import ReadOptions
from nearwise_service.formats.export import csv_as_written
from nearwise_service.formats.limits import FileLimits
from nearwise_service.formats.reader import Reader, open_table
from nearwise_service.formats.table import Finding, FormatError, Table, TooLargeError

__all__ = [
    "FileLimits",
    "Finding",
    "FormatError",
    "ReadOptions",
    "Reader",
    "Table",
    "TooLargeError",
    "csv_as_written",
    "open_table",
]
