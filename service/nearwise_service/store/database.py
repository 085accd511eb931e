"""Connections and transactions, as far as they are the same on every database."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, ClassVar, Protocol

from nearwise_service.errors import Damaged, Unavailable

FORMAT = 1
PAUSE_SECONDS = 0.002  # Between the steps of a long removal, so that waiting writes go first.

SCHEMA = """
CREATE TABLE nearwise_format (version INTEGER NOT NULL);
CREATE TABLE nearwise_resources (
    kind TEXT NOT NULL, name TEXT NOT NULL,
    incarnation BIGINT NOT NULL, seq BIGINT NOT NULL, snapshot BIGINT NOT NULL,
    stamp BIGINT NOT NULL, summary {blob} NOT NULL,
    PRIMARY KEY (kind, name));
CREATE TABLE nearwise_log (
    incarnation BIGINT NOT NULL, seq BIGINT NOT NULL, stamp BIGINT NOT NULL, data {blob} NOT NULL,
    PRIMARY KEY (incarnation, seq));
CREATE TABLE nearwise_snapshots (
    incarnation BIGINT NOT NULL, seq BIGINT NOT NULL, part INTEGER NOT NULL, data {blob} NOT NULL,
    PRIMARY KEY (incarnation, seq, part));
CREATE TABLE nearwise_receipts (
    kind TEXT NOT NULL, name TEXT NOT NULL, key TEXT NOT NULL,
    arrived DOUBLE PRECISION NOT NULL, digest TEXT NOT NULL, answer {blob} NOT NULL,
    PRIMARY KEY (kind, name, key));
CREATE INDEX nearwise_receipts_by_arrival ON nearwise_receipts (arrived);
CREATE TABLE nearwise_history (
    incarnation BIGINT NOT NULL, stream TEXT NOT NULL, key BIGINT NOT NULL,
    arrived DOUBLE PRECISION NOT NULL, value DOUBLE PRECISION, data {blob} NOT NULL,
    PRIMARY KEY (incarnation, stream, key));
CREATE INDEX nearwise_history_by_arrival ON nearwise_history (incarnation, stream, arrived)
"""


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...
    def fetchall(self) -> list[Any]: ...


class Connection(Protocol):
    """A connection in autocommit mode, whose statements mark their parameters with `?`."""

    def execute(self, sql: str, parameters: Sequence[Any] = ..., /) -> Cursor: ...
    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> object: ...
    def close(self) -> None: ...


class Database(ABC):
    """A pool of connections. A thread inside `transaction` keeps one for all that it does.

    A failure of the database comes out as `Unavailable` or `Damaged`, never as a driver's error.
    """

    blob: ClassVar[str]
    begin_read: ClassVar[str]
    begin_write: ClassVar[str]
    row_id: ClassVar[str]
    driver_error: ClassVar[type[Exception]]
    is_local: ClassVar[bool]

    def __init__(self) -> None:
        self._idle: list[Connection] = []
        self._thread = threading.local()
        self._writers: AbstractContextManager[object] = nullcontext()

    @abstractmethod
    def _connect(self) -> Connection:
        """Open a connection to a database whose tables exist."""

    @abstractmethod
    def _translate(self, error: Exception) -> Unavailable | Damaged:
        """Say what a driver's error means."""

    @abstractmethod
    def lock(self, key: int) -> AbstractContextManager[object]:
        """Within the block, however long it takes, `unlocked(key)` holds for this thread alone."""

    def unlocked(self, key: int) -> tuple[str, tuple[int, ...]]:
        """A condition for a write, with its parameters: that no other thread has a `lock`."""
        return "TRUE", ()

    @abstractmethod
    def reclaim(self) -> bool:
        """Clear deleted rows out of the database's files. False means: try again later."""

    def prepare(self) -> None:  # noqa: B027
        """Do what is too slow to do once requests are being served."""

    def peek(self, sql: str, *parameters: object) -> list[Any] | None:
        """The rows, if they can be had in microseconds. For one thread only."""
        return None

    def query(self, sql: str, *parameters: object) -> list[Any]:
        """The rows of one statement."""
        # A connection that idled through a restart of the database fails once, harmlessly.
        if self._idle and self._held is None:
            with suppress(Unavailable), self._connection() as connection:
                return connection.execute(sql, parameters).fetchall()
        with self._connection() as connection:
            return connection.execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Connection]:
        """Commit the block's statements together. An inner transaction joins the outer one."""
        if self._held is not None:
            with self._connection() as connection:
                yield connection
            return
        with self._writers if write else nullcontext(), self._connection() as connection:
            connection.execute(self.begin_write if write else self.begin_read)
            self._thread.connection = connection
            try:
                yield connection
            except BaseException:
                with suppress(self.driver_error):
                    connection.execute("ROLLBACK")
                raise
            finally:
                self._thread.connection = None
            connection.execute("COMMIT")

    def close(self) -> None:
        """Close the idle connections. The pool opens new ones if it is used again."""
        self._close_idle()

    def _close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    @property
    def _held(self) -> Connection | None:
        return getattr(self._thread, "connection", None)

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        try:
            if (held := self._held) is not None:
                yield held
            else:
                yield from self._lend()
        except self.driver_error as error:
            raise self._translate(error) from None

    def _lend(self) -> Iterator[Connection]:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._connect()
        try:
            yield connection
        except (self.driver_error, Unavailable):
            # What broke this connection has probably broken the others.
            connection.close()
            self._close_idle()
            raise
        except BaseException:
            self._idle.append(connection)
            raise
        self._idle.append(connection)

    def _create_tables(self, connection: Connection) -> None:
        for statement in SCHEMA.format(blob=self.blob).split(";"):
            connection.execute(statement)
        connection.execute("INSERT INTO nearwise_format VALUES (?)", (FORMAT,))

    def _check_format(self, connection: Connection) -> None:
        [(version,)] = connection.execute("SELECT max(version) FROM nearwise_format").fetchall()
        if version != FORMAT:
            raise Damaged(
                f"The store has format {version}, and this nearwise reads format {FORMAT}. "
                "A newer version wrote it: upgrade nearwise, or name another store."
            )
