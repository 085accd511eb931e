"""The store in a PostgreSQL database, which any number of workers can share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from nearwise_service.errors import Damaged, Unavailable
from nearwise_service.store.database import SETUP_LOCK, Cursor, Database, T
from nearwise_service.store.disk import RESERVE_BYTES
from nearwise_service.threads import repeating

# A database that vanishes without closing its sockets is noticed within about 15 seconds.
DEFAULTS: dict[str, Any] = {
    "application_name": "nearwise",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 5,
    "tcp_user_timeout": 15_000,
}
# A worker that freezes inside a transaction loses its locks after 10 seconds. An acknowledged
# write must be on disk, whatever the database's own default.
SESSION = """
SELECT set_config('idle_in_transaction_session_timeout', '10s', false),
       set_config('lock_timeout', '30s', false),
       CASE current_setting('synchronous_commit')
           WHEN 'off' THEN set_config('synchronous_commit', 'on', false) END
"""
# A worker that holds a lock outside a transaction loses it too if it falls silent. So a wait for
# one needs no limit: its holder is at work.
LOCK = """
SELECT set_config('lock_timeout', '0', true), set_config('idle_session_timeout', '10s', false),
       pg_advisory_lock(?)
"""
UNLOCK = "SELECT set_config('idle_session_timeout', '0', false), pg_advisory_unlock(?)"
HEARTBEAT_SECONDS = 2.0
VACUUM = """
VACUUM (SKIP_LOCKED) nearwise_log, nearwise_snapshots, nearwise_receipts, nearwise_history
"""
# Even a deletion must be written before it frees any room, so a table of blanks holds some back.
MAKE_RESERVE = "CREATE UNLOGGED TABLE IF NOT EXISTS nearwise_reserve (blanks CHAR(400))"
FILL_RESERVE = f"""
INSERT INTO nearwise_reserve
SELECT '' FROM generate_series(pg_relation_size('nearwise_reserve'), {RESERVE_BYTES} - 1, 450)
"""
HAS_TABLES = """
SELECT 1 FROM pg_tables
WHERE tablename = 'nearwise_format' AND schemaname = ANY (current_schemas(false))
"""
SIZE = """
SELECT sum(pg_total_relation_size(name::regclass))::bigint FROM unnest(ARRAY[
    'nearwise_resources', 'nearwise_log', 'nearwise_snapshots', 'nearwise_receipts',
    'nearwise_history']) AS name
"""


class _DiskFull(Unavailable):
    """A table could not grow."""


class _Connection:
    """Gives psycopg the placeholders of `sqlite3`."""

    def __init__(self, conninfo: str) -> None:
        self._raw = psycopg.connect(conninfo, autocommit=True)

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Cursor:
        # Only the text protocol takes several statements at once.
        return self._raw.execute(sql.replace("?", "%s"), parameters, binary=bool(parameters))

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> None:
        self._raw.cursor().executemany(sql.replace("?", "%s"), rows)

    def close(self) -> None:
        self._raw.close()


class PostgreSQL(Database):
    """A database named by a libpq URL. Neither `str` nor any error shows its password."""

    blob = "BYTEA"
    # A load idles here while it replays, which can take long, and it locks out no other worker.
    begin_read = (
        "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"
        " SET LOCAL idle_in_transaction_session_timeout = '1h'"
    )
    begin_write = "BEGIN ISOLATION LEVEL READ COMMITTED"
    row_id = "ctid"
    driver_error = psycopg.Error
    is_local = False

    def __init__(self, url: str) -> None:
        super().__init__()
        try:
            options: dict[str, Any] = conninfo_to_dict(url)
        except psycopg.Error:
            options = {}
        # With a bare @ or / in a password, libpq takes part of it for the host or the database,
        # and quotes that in its errors.
        misread = "@" in f"{options.get('host')}{options.get('port')}{options.get('dbname')}"
        if misread or (not options and url.partition("://")[2]):
            raise ValueError(
                "The store's URL is malformed. Write postgresql://user:password@host:port/database,"
                " with any @ / ? % or space in the password percent-encoded."
            )
        # Otherwise text would come from a SQL_ASCII database as bytes.
        self._conninfo = make_conninfo(**(DEFAULTS | options | {"client_encoding": "UTF8"}))
        self._shown = {key: options[key] for key in ("host", "port", "dbname") if key in options}

    def __str__(self) -> str:
        return f"PostgreSQL ({make_conninfo(**self._shown)})"

    @contextmanager
    def lock(self, key: int) -> Iterator[None]:
        """An advisory lock, on a connection of its own, with no transaction open."""

        def beat() -> None:
            with suppress(psycopg.Error):  # If the lock is lost, a commit may lose its race.
                connection.execute("SELECT 1")

        with self._connection() as connection:
            connection.execute(LOCK, (key,))
            self._thread.locked = key
            try:
                with repeating(beat, HEARTBEAT_SECONDS):
                    yield
            finally:
                self._thread.locked = None
                connection.execute(UNLOCK, (key,))

    def unlocked(self, key: int) -> tuple[str, tuple[int, ...]]:
        if getattr(self._thread, "locked", None) == key:
            return super().unlocked(key)
        return "pg_try_advisory_xact_lock(?)", (key,)

    def claim(self) -> None:
        self._fill_reserve()

    def deleting(self, work: Callable[[], T]) -> T:
        with suppress(_DiskFull):
            return work()
        with self._connection() as connection:
            connection.execute("TRUNCATE nearwise_reserve")
        return work()

    def reclaim(self) -> bool:
        self.deleting(self._vacuum)
        self._fill_reserve()
        return True

    def _vacuum(self) -> None:
        with self._connection() as connection:
            connection.execute(VACUUM)

    def _fill_reserve(self) -> None:
        with self._connection() as connection, suppress(psycopg.Error):
            connection.execute(MAKE_RESERVE)
            connection.execute(FILL_RESERVE)

    def size(self) -> int:
        return int(self.query(SIZE)[0][0])

    def now(self) -> float:
        return float(self.query("SELECT extract(epoch FROM clock_timestamp())")[0][0])

    def _connect(self) -> _Connection:
        connection = _Connection(self._conninfo)
        try:
            connection.execute(SESSION)
            if not connection.execute(HAS_TABLES).fetchall():
                self._set_up(connection)
            self._check_format(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _set_up(self, connection: _Connection) -> None:
        connection.execute(self.begin_write)
        connection.execute("SELECT pg_advisory_xact_lock(?)", (SETUP_LOCK,))
        if not connection.execute(HAS_TABLES).fetchall():
            self._create_tables(connection)
            for table in ("nearwise_log", "nearwise_snapshots"):
                # Floats hardly compress, and trying costs more than writing them.
                connection.execute(f"ALTER TABLE {table} ALTER data SET STORAGE EXTERNAL")
        connection.execute("COMMIT")

    def _translate(self, error: Exception) -> Unavailable | Damaged:
        cause = str(error).partition("\n")[0].rstrip(".")
        if isinstance(error, psycopg.errors.DataCorrupted | psycopg.errors.IndexCorrupted):
            return Damaged(f"PostgreSQL cannot read the store: {cause}. Restore it from a backup.")
        kind = _DiskFull if isinstance(error, psycopg.errors.DiskFull) else Unavailable
        return kind(f"PostgreSQL cannot be used: {cause}.")
