"""Parquet and Arrow IPC."""

from collections.abc import Iterator
from itertools import accumulate
from typing import IO, Any

import numpy as np

from nearwise.data.messages import quoted
from nearwise_service.extras import needs_extra
from nearwise_service.formats.columns.names import distinct_names
from nearwise_service.formats.limits import FileLimits
from nearwise_service.formats.limits.arrow_limits import message_sizes
from nearwise_service.formats.limits.parquet_limits import page_sizes
from nearwise_service.formats.table import Chunk, Chunks, Column, Notes, chunk_rows, library_errors

with needs_extra("arrow", "Reading Parquet or Arrow"):
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

FILE_MAGIC = b"ARROW1\0\0"
_TEXTS = {
    kind().id for kind in (pa.string, pa.large_string, pa.string_view, pa.binary, pa.large_binary)
}


class Columnar:
    """Reads a batch at a time, and checks sizes before it unpacks."""

    separator = ","

    def __init__(self, stream: IO[bytes], limits: FileLimits, *, parquet: bool) -> None:
        self._stream = stream
        self._limits = limits
        self._parquet = parquet

    def chunks(self, notes: Notes) -> Chunks:
        rows = size = 0
        with library_errors("Parquet" if self._parquet else "Arrow"):
            for batch in self._parquet_batches() if self._parquet else self._ipc_batches():
                self._limits.check(rows=rows + len(batch), columns=batch.num_columns)
                batch.validate(full=True)
                names = distinct_names(batch.schema.names, notes if not rows else Notes())
                arrays = dict(zip(names, batch.columns, strict=True))
                if unread := [name for name in names if not _is_readable(arrays[name].type)]:
                    notes.say(f"Left out, as neither numbers, times nor text: {quoted(*unread)}.")
                arrays = {name: array for name, array in arrays.items() if name not in unread}
                size += sum(map(_text_size, arrays.values()))
                self._limits.check(size=size)
                step = chunk_rows(len(names))
                for start in range(0, len(batch), step):
                    lines = range(rows + start + 1, rows + min(start + step, len(batch)) + 1)
                    parts = {
                        name: _cells(array.slice(start, step)) for name, array in arrays.items()
                    }
                    yield Chunk(lines, parts)
                rows += len(batch)

    def _parquet_batches(self) -> Iterator[Any]:
        metadata = pq.read_metadata(self._stream)
        groups = [metadata.row_group(place) for place in range(metadata.num_row_groups)]
        self._limits.check(
            size=sum(group.total_byte_size for group in groups),
            rows=metadata.num_rows,
            columns=metadata.num_columns,
        )
        for size in accumulate(page_sizes(self._stream, metadata)):
            self._limits.check(size=size)
        # Text stays in its dictionary until its size is known, and lists are never unpacked.
        paths = [metadata.schema.column(place) for place in range(metadata.num_columns)]
        texts = [path.path for path in paths if path.physical_type == "BYTE_ARRAY"]
        file = pq.ParquetFile(
            self._stream,
            metadata=metadata,
            read_dictionary=texts,
            pre_buffer=False,
            buffer_size=1 << 16,
        )
        nested = [field for field in file.schema_arrow if pa.types.is_nested(field.type)]
        flat = [field.name for field in file.schema_arrow if field not in nested]
        for batch in file.iter_batches(
            chunk_rows(len(flat)), columns=flat if nested else None, use_threads=False
        ):
            for field in nested:
                batch = batch.append_column(field.name, pa.nulls(len(batch), pa.list_(pa.null())))
            yield batch

    def _ipc_batches(self) -> Iterator[Any]:
        self._stream.seek(0)
        is_file = self._stream.read(len(FILE_MAGIC)) == FILE_MAGIC
        for size in accumulate(message_sizes(self._stream, is_file=is_file)):
            self._limits.check(size=size)
        self._stream.seek(0)
        if is_file:
            file = pa.ipc.open_file(self._stream)
            yield from map(file.get_batch, range(file.num_record_batches))
        else:
            yield from pa.ipc.open_stream(self._stream)


def _is_readable(kind: Any) -> bool:
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    tests = (pa.types.is_primitive, pa.types.is_decimal, pa.types.is_null)
    return kind.id in _TEXTS or any(test(kind) for test in tests)


def _text_size(array: Any) -> int:
    """The bytes of a column's text once every repeat is spelled out."""
    if pa.types.is_dictionary(array.type):
        if array.type.value_type.id not in _TEXTS:
            return 0
        lengths = pc.binary_length(array.dictionary.cast(pa.large_binary())).take(array.indices)
        return int(pc.sum(lengths).as_py() or 0)
    if pa.types.is_string_view(array.type):
        views = memoryview(array.buffers()[1] or b"").cast("B").cast("i")
        return sum(map(abs, views[4 * array.offset : 4 * (array.offset + len(array)) : 4]))
    return int(array.nbytes) if array.type.id in _TEXTS else 0


def _cells(array: Any) -> Column:
    if pa.types.is_dictionary(array.type):
        values = array.dictionary
        values = values.cast(pa.large_string()) if values.type.id in _TEXTS else values
        array = values.take(array.indices)
    kind = array.type
    if pa.types.is_duration(kind):
        return array.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")  # type: ignore[no-any-return]
    if pa.types.is_decimal(kind):
        array = array.cast(pa.string()).cast(pa.float64())
    if pa.types.is_floating(array.type) or (pa.types.is_integer(kind) and not array.null_count):
        return array.to_numpy(zero_copy_only=False)  # type: ignore[no-any-return]
    if not pa.types.is_integer(kind):
        array = array.cast(pa.large_string())
    return ["" if cell is None else cell for cell in array.to_pylist()]
