"""The snapshot file: a zip archive of one JSON header and NumPy arrays. It holds no code."""

import io
import json
import math
import os
import uuid
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

import nearwise
from nearwise.errors import NewerFormatError, SnapshotError

VERSION = 3
HEADER = "header.json"
KINDS = ("OnlineLDML", "OnlineITML", "LEGO", "ProcessMonitor", "SoftSensor")

Arrays = dict[str, NDArray[Any]]
File = str | os.PathLike[str] | IO[bytes]


def load(path: File) -> Any:
    """Open a learner, a monitor or a soft sensor that `save` wrote.

    A snapshot holds only JSON and numbers, and they are checked, so it is safe to open one from
    elsewhere.

    Args:
        path: A path, or a file opened for reading bytes.

    Raises:
        SnapshotError: It is damaged, or is no snapshot.
        NewerFormatError: A later version of nearwise wrote it.
    """
    return restore(*unpack(read(path)))


def restore(header: dict[str, Any], arrays: Arrays) -> Any:
    """Return the learner or the monitor whose `to_state` gave these, or raise `SnapshotError`."""
    try:
        kinds = {kind: getattr(nearwise, kind) for kind in KINDS}  # They import this module.
        return kinds[header["kind"]].from_state(header, arrays)
    except SnapshotError:
        raise
    except KeyError as error:
        raise SnapshotError(f"This snapshot is damaged: {error} is missing or unknown.") from error
    except (
        ArithmeticError,
        AttributeError,
        IndexError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise SnapshotError(f"This snapshot is damaged: {error}") from error


def pack(header: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """Return a snapshot's bytes. The same content always gives the same bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        wrapped = {"format": "nearwise", "version": VERSION, "content": header}
        archive.writestr(zipfile.ZipInfo(HEADER), json.dumps(wrapped, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, np.asarray(array, order="C"), allow_pickle=False)
    return buffer.getvalue()


def unpack(data: bytes) -> tuple[dict[str, Any], Arrays]:
    """Return a snapshot's header and arrays, using memory in proportion to its size."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = archive.infolist()
            if any(member.compress_type != zipfile.ZIP_STORED for member in members):
                raise ValueError("it has compressed members")
            if sum(max(member.file_size, member.compress_size) for member in members) > len(data):
                raise ValueError("its members are larger than the file")
            header = _read_header(archive.read(HEADER))
            names = [member.filename for member in members if member.filename != HEADER]
            return header, {n.removesuffix(".npy"): _read_array(archive.read(n)) for n in names}
    except SnapshotError:
        raise
    except Exception as error:  # zipfile and NumPy raise a dozen kinds on damaged bytes.
        raise SnapshotError(f"This is not a nearwise snapshot, or is damaged: {error}") from error


def read(file: File) -> bytes:
    """Return the bytes at a path, or in an open binary file."""
    return Path(file).read_bytes() if isinstance(file, str | os.PathLike) else file.read()


def write(file: File, data: bytes) -> None:
    """Write to an open binary file, or replace a path so that a crash leaves the old file."""
    if not isinstance(file, str | os.PathLike):
        file.write(data)
        return
    path = Path(file)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with partial.open("wb") as out:
            out.write(data)
            out.flush()
            os.fsync(out.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _read_header(text: bytes) -> dict[str, Any]:
    wrapped = json.loads(text)
    if wrapped["format"] != "nearwise" or not isinstance(wrapped["content"], dict):
        raise ValueError("its header is foreign")
    if wrapped["version"] > VERSION:
        raise NewerFormatError(
            f"This snapshot has format version {wrapped['version']}, and this nearwise reads up "
            f"to {VERSION}. Upgrade nearwise to open it."
        )
    return wrapped["content"]


def _read_array(data: bytes) -> NDArray[Any]:
    """Parse a .npy member, without trusting the size that it claims."""
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if fortran or dtype.kind not in "biuf":
        raise ValueError("an array is not of plain numbers")
    if math.prod(shape) * dtype.itemsize != len(data) - stream.tell():
        raise ValueError("an array's size does not match its shape")
    array = np.frombuffer(data, dtype, offset=stream.tell()).reshape(shape)
    return array.astype(dtype.newbyteorder("="))
