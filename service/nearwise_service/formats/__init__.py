"""Files as people save them, all read into one kind of table."""

from nearwise_service.file_options import ReadOptions
from nearwise_service.formats.limits import Limits
from nearwise_service.formats.reader import Reader, open_table, read_table
from nearwise_service.formats.table import FormatError, Table, TooLargeError

__all__ = [
    "FormatError",
    "Limits",
    "ReadOptions",
    "Reader",
    "Table",
    "TooLargeError",
    "open_table",
    "read_table",
]
