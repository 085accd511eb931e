"""The store in one SQLite file."""

import sqlite3
import threading
import time
from pathlib import Path
from typing import Any

from nearwise_service.errors import Damaged, Unavailable
from nearwise_service.store.database import Database

BUSY_SECONDS = 10
HAS_TABLES = "SELECT 1 FROM sqlite_master WHERE name = 'nearwise_format'"


class SQLite(Database):
    """A file in WAL mode, synced at every commit. Processes on one machine can share it."""

    blob = "BLOB"
    begin_read = "BEGIN"
    begin_write = "BEGIN IMMEDIATE"
    lock_rows = ""
    driver_error = sqlite3.DatabaseError
    is_local = True

    def __init__(self, path: str) -> None:
        super().__init__()
        self._path = Path(path).expanduser().absolute()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        # SQLite makes a second writer sleep and poll; a lock wakes it at once.
        self._writers = threading.Lock()
        self._peeker: sqlite3.Connection | None = None

    def __str__(self) -> str:
        return str(self._path)

    def peek(self, sql: str, *parameters: object) -> list[Any] | None:
        try:
            if self._peeker is None:
                self._peeker = self._open(timeout=0)
            return self._peeker.execute(sql, parameters).fetchall()
        except sqlite3.DatabaseError:
            return None

    def close(self) -> None:
        if self._peeker is not None:
            self._peeker.close()
            self._peeker = None
        super().close()

    def _open(self, timeout: float) -> sqlite3.Connection:
        return sqlite3.connect(
            self._path, timeout=timeout, isolation_level=None, check_same_thread=False
        )

    def _connect(self) -> sqlite3.Connection:
        connection = self._open(BUSY_SECONDS)
        try:
            _use_write_ahead_log(connection)
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA fullfsync = ON")
            connection.execute("PRAGMA secure_delete = FAST")
            connection.execute(f"PRAGMA journal_size_limit = {64 << 20}")
            if not connection.execute(HAS_TABLES).fetchall():
                connection.execute(self.begin_write)
                if not connection.execute(HAS_TABLES).fetchall():
                    self._create_tables(connection)
                connection.execute("COMMIT")
            self._check_format(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _translate(self, error: Exception) -> Unavailable | Damaged:
        if isinstance(error, sqlite3.OperationalError):
            return Unavailable(f"SQLite cannot use the store: {error}.")
        return Damaged(f"SQLite cannot read the store: {error}. Restore it from a backup.")


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """Switch a new file to WAL mode. SQLite's busy timeout does not cover this one step."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
