"""Keeps room on a SQLite file's disk, since even a deletion must be written before it frees any."""

import secrets
import shutil
from contextlib import suppress
from pathlib import Path

from nearwise_service.errors import Unavailable

RESERVE_BYTES = 8 << 20


class Reserve:
    """A file that holds space while the disk has plenty, and gives it up when it runs short."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._size = min(RESERVE_BYTES, shutil.disk_usage(path.parent).total // 8)

    def adjust(self) -> bool:
        """Hold the space or give it up, and say whether the disk is short of room."""
        held = self._held()
        is_short = self._free() + held < 2 * self._size
        if is_short:
            self._path.unlink(missing_ok=True)
        elif held < self._size:
            with suppress(OSError):  # Another program took the room first.
                self._path.write_bytes(secrets.token_bytes(self._size))  # Zeros would compress.
        return is_short

    def admit(self, nbytes: int, uses_reserve: bool) -> None:
        """Refuse a write that would leave no room to delete. SQLite writes each byte twice."""
        needed = 2 * nbytes + (0 if uses_reserve else 2 * self._size)
        room = self._free() + self._held()
        if room < needed:
            raise Unavailable(
                f"The store's disk is full: it has {room:,} bytes free, and a write needs "
                f"{needed:,}. Delete readings, a model or a monitor, or free other space."
            )

    def _free(self) -> int:
        return shutil.disk_usage(self._path.parent).free

    def _held(self) -> int:
        try:
            return self._path.stat().st_size
        except FileNotFoundError:
            return 0
