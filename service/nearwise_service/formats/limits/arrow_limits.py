"""The sizes of an Arrow file's batches, which pyarrow tells only after it has unpacked them."""

import struct
from collections.abc import Iterator
from typing import IO, Any


def message_sizes(stream: IO[bytes], *, is_file: bool) -> Iterator[int]:
    """The unpacked size of each dictionary and batch, in Arrow's file or stream format."""
    import pyarrow as pa

    if not is_file:
        stream.seek(0)
        yield from map(_unpacked_size, pa.ipc.MessageReader.open_stream(stream))
        return
    stream.seek(-10, 2)
    (length,) = struct.unpack("<i", stream.read(4))
    stream.seek(-10 - length, 2)
    footer = _Flat.root(stream.read(length))
    for offset, _, _ in [*footer.structs(2, "<qqq"), *footer.structs(3, "<qqq")]:
        stream.seek(offset)
        yield _unpacked_size(pa.ipc.read_message(pa.PythonFile(stream, "r")))


class _Flat:
    """A table in a FlatBuffer."""

    def __init__(self, data: bytes, start: int) -> None:
        self._data = data
        self._start = start

    @classmethod
    def root(cls, data: bytes) -> "_Flat":
        return cls(data, struct.unpack_from("<I", data)[0])

    def _number(self, code: str, at: int) -> int:
        return int(struct.unpack_from(code, self._data, at)[0])

    def follow(self, field: int) -> int:
        """Where a field's table or vector starts, or 0 if it is absent."""
        fields = self._start - self._number("<i", self._start)
        slot = 4 + 2 * field
        offset = self._number("<H", fields + slot) if slot < self._number("<H", fields) else 0
        return offset and self._start + offset + self._number("<I", self._start + offset)

    def table(self, field: int) -> "_Flat":
        return _Flat(self._data, self.follow(field))

    def structs(self, field: int, code: str) -> Iterator[tuple[int, ...]]:
        start = self.follow(field)
        size = start and self._number("<I", start) * struct.calcsize(code)
        return struct.iter_unpack(code, self._data[start + 4 : start + 4 + size])


def _unpacked_size(message: Any) -> int:
    """Each compressed buffer starts with its full length (Arrow's Message.fbs, BodyCompression)."""
    if message.type == "schema" or message.body is None:
        return 0
    batch = _Flat.root(message.metadata.to_pybytes()).table(2)
    if message.type == "dictionary":
        batch = batch.table(1)
    if not batch.follow(3):
        return int(message.body.size)
    buffers = [(offset, length) for offset, length in batch.structs(2, "<qq") if length]
    return sum(max(length, struct.unpack_from("<q", message.body, at)[0]) for at, length in buffers)
