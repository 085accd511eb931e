"""The sizes in a Parquet file's page headers, by which pyarrow allocates before it checks."""

from collections.abc import Iterator
from typing import IO, Any

# Types in Thrift's compact protocol. Page headers use no others.
TRUE = 1
FALSE = 2
I32 = 5
I64 = 6
BINARY = 8
STRUCT = 12
# Fields of PageHeader, and of its DictionaryPageHeader, in parquet.thrift.
UNPACKED = 2
PACKED = 3
DICTIONARY = 7
ENTRIES = 1


def page_sizes(stream: IO[bytes], metadata: Any) -> Iterator[int]:
    """The unpacked size of each page."""
    length = stream.seek(0, 2)
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for column in map(group.column, range(group.num_columns)):
            if not column.num_values:
                continue
            start = min(filter(None, [column.dictionary_page_offset, column.data_page_offset]))
            stream.seek(start)
            while stream.tell() < start + column.total_compressed_size:
                header = _struct(stream)
                size = header[UNPACKED]
                entries = header.get(DICTIONARY, {}).get(ENTRIES, 0)
                if not (0 <= header[PACKED] <= length and 0 <= entries <= 8 * size):
                    raise ValueError("a page's sizes do not agree")
                stream.seek(header[PACKED], 1)
                yield size


def _struct(stream: IO[bytes]) -> dict[int, Any]:
    fields: dict[int, Any] = {}
    field = 0
    while head := stream.read(1)[0]:
        step, kind = divmod(head, 16)
        field = field + step if step else _signed(stream)
        if kind in (I32, I64):
            fields[field] = _signed(stream)
        elif kind == STRUCT:
            fields[field] = _struct(stream)
        elif kind == BINARY:
            stream.seek(_unsigned(stream), 1)
        elif kind not in (TRUE, FALSE):
            raise ValueError("a page's header cannot be read")
    return fields


def _unsigned(stream: IO[bytes]) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = stream.read(1)[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return number


def _signed(stream: IO[bytes]) -> int:
    number = _unsigned(stream)
    return (number >> 1) ^ -(number & 1)
