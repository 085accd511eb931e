"""The store in one SQLite file."""

import logging
import sqlite3
import threading
import time
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any

from nearwise_service.errors import Damaged, Unavailable
from nearwise_service.store.database import PAUSE_SECONDS, Database

logger = logging.getLogger("nearwise")

BUSY_SECONDS = 10
CHECKPOINT_SECONDS = 0.1  # Writes wait while a checkpoint waits for readers.
INCREMENTAL = 2  # The value of `PRAGMA auto_vacuum` that lets a file shrink on request.
PAGES_A_STEP = 1_000
# With `secure_delete = FAST`, a freed page that is used again could keep some of a deleted row.
SESSION = f"""
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA secure_delete = ON;
PRAGMA journal_size_limit = {64 << 20};
"""
HAS_TABLES = "SELECT 1 FROM sqlite_master WHERE name = 'nearwise_format'"


class SQLite(Database):
    """A file in WAL mode, synced at every commit.

    Before SQLite 3.51.3, a checkpoint that overlaps another connection's commit can corrupt the
    file (sqlite.org/wal.html#walresetbug). Both therefore happen only under `_writers`, which
    protects one process: several may share a file only on a later SQLite.
    """

    blob = "BLOB"
    begin_read = "BEGIN"
    begin_write = "BEGIN IMMEDIATE"
    row_id = "rowid"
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

    def lock(self, key: int) -> AbstractContextManager[object]:
        return self.transaction(write=True)

    def prepare(self) -> None:
        if self.query("PRAGMA auto_vacuum") == [(INCREMENTAL,)]:
            return
        if self.query("SELECT 1 FROM nearwise_resources LIMIT 1"):
            logger.info("Rewriting the store, once, so that it can give disk space back.")
        with self._writers, self._connection() as connection:
            connection.execute(f"PRAGMA auto_vacuum = {INCREMENTAL}")
            connection.execute("VACUUM")

    def reclaim(self) -> bool:
        try:
            with closing(self._open(CHECKPOINT_SECONDS)) as connection:
                connection.executescript(SESSION)
                [(free,)] = connection.execute("PRAGMA freelist_count")
                for _ in range(0, free, PAGES_A_STEP):
                    with self._writers:
                        connection.executescript(f"PRAGMA incremental_vacuum({PAGES_A_STEP})")
                    time.sleep(PAUSE_SECONDS)
                with self._writers:
                    [(busy, _, _)] = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        except sqlite3.DatabaseError as error:
            raise self._translate(error) from None
        return not busy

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
            connection.executescript(SESSION)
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
        if type(error) is sqlite3.DatabaseError:  # Its subclasses are for other faults.
            return Damaged(f"SQLite cannot read the store: {error}. Restore it from a backup.")
        return Unavailable(f"SQLite cannot use the store: {error}.")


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
