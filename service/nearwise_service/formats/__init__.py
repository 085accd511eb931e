"""Files as people save them, all read into one kind of table."""

from nearwise_service.file_options import ReadOptions
from nearwise_service.formats.export import csv_as_written
from nearwise_service.formats.limits import Limits
from nearwise_service.formats.reader import Reader, open_table, read_table
from nearwise_service.formats.table import Finding, FormatError, Table, TooLargeError

__all__ = [
    "Finding",
    "FormatError",
    "Limits",
    "ReadOptions",
    "Reader",
    "Table",
    "TooLargeError",
    "csv_as_written",
    "open_table",
    "read_table",
]
