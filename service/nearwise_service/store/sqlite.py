"""The store in one SQLite file."""

import shutil
import sqlite3
import threading
import time
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path
from typing import Any

from nearwise_service.errors import Damaged, Unavailable
from nearwise_service.store.database import PAUSE_SECONDS, Connection, Database
from nearwise_service.store.disk import Reserve

BUSY_SECONDS = 10
CHECKPOINT_SECONDS = 0.1  # Writes wait while a checkpoint waits for readers.
PAGES_A_STEP = 200
SESSION = f"""
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA journal_size_limit = {64 << 20};
"""
HAS_TABLES = "SELECT 1 FROM sqlite_master WHERE name = 'nearwise_format'"


class SQLite(Database):
    """A file in WAL mode, synced at every commit.

    Before SQLite 3.51.3, a checkpoint that overlaps another connection's commit can corrupt the
    file (sqlite.org/wal.html#walresetbug). Both therefore happen only under `_writers`, and
    only one worker can `claim` a file.
    """

    blob = "BLOB"
    begin_read = "BEGIN"
    begin_write = "BEGIN IMMEDIATE"
    row_id = "rowid"
    driver_error = sqlite3.DatabaseError
    is_local = True

    def __init__(self, path: str) -> None:
        super().__init__()
        self._path = Path(path).expanduser().resolve()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        # SQLite makes a second writer sleep and poll; a lock wakes it at once.
        self._writers = threading.Lock()
        self._peeker: sqlite3.Connection | None = None
        self._claim: sqlite3.Connection | None = None
        self._reserve: Reserve | None = None

    def __str__(self) -> str:
        return str(self._path)

    def lock(self, key: int) -> AbstractContextManager[object]:
        return self.transaction(write=True)

    def claim(self) -> None:
        """Lock an empty file beside the store. The system unlocks it when the process ends."""
        if self._claim is None:
            try:
                self._claim = _locked(self._beside("lock"))
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise self._translate(error) from None
                raise Unavailable(
                    "Another worker is using this SQLite file, and two could corrupt it. Stop "
                    "that one, name another --store, or give both a PostgreSQL store."
                ) from None
        self._reserve = Reserve(self._beside("reserve"))
        self._reserve.adjust()

    def admit(self, nbytes: int, uses_reserve: bool) -> None:
        if self._reserve is not None:
            self._reserve.admit(nbytes, uses_reserve)

    def _before_write(self, connection: Connection) -> None:
        """Overwriting what is deleted takes as much room in the write-ahead log.

        On a full disk, freed pages are therefore left for `reclaim` to cut off.
        """
        is_short = self._reserve is not None and self._reserve.adjust()
        connection.execute(f"PRAGMA secure_delete = {'FAST' if is_short else 'ON'}").fetchall()
        if is_short:  # This lets the log start again from its beginning.
            connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def size(self) -> int:
        nbytes = self._path.stat().st_size
        with suppress(FileNotFoundError):
            nbytes += Path(f"{self._path}-wal").stat().st_size
        return nbytes

    def room(self) -> int:
        return shutil.disk_usage(self._path.parent).free

    def now(self) -> float:
        return time.time()

    def rewrite_to_shrink(self) -> None:
        """Rewrite the file so that `reclaim` can shrink it, which needs twice its size free."""
        with self._connection() as connection, self._writers:
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
            connection.execute("VACUUM")

    def reclaim(self) -> bool:
        try:
            with closing(self._open(CHECKPOINT_SECONDS)) as connection:
                connection.executescript(SESSION)
                [(free,)] = connection.execute("PRAGMA freelist_count")
                for _ in range(0, free, PAGES_A_STEP):
                    with self._writers:
                        self._before_write(connection)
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
        if self._claim is not None:
            self._claim.close()
            self._claim = None

    def _beside(self, what: str) -> Path:
        return self._path.with_name(f".{self._path.name}.{what}")

    def _open(self, timeout: float) -> sqlite3.Connection:
        return sqlite3.connect(
            self._path, timeout=timeout, isolation_level=None, check_same_thread=False
        )

    def _connect(self) -> sqlite3.Connection:
        connection = self._open(BUSY_SECONDS)
        try:
            if connection.execute("PRAGMA page_count").fetchall() == [(0,)]:
                connection.execute("PRAGMA auto_vacuum = INCREMENTAL")  # So the file can shrink.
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


def _locked(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
    try:
        connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except BaseException:
        connection.close()
        raise
    return connection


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
