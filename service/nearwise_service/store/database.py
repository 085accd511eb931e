"""Connections and transactions, as far as they are the same on every database."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, ClassVar, Protocol, TypeVar

from nearwise_service.errors import Damaged, Unavailable

FORMAT = 2
SETUP_LOCK = int.from_bytes(b"nearwise")
START_SECONDS = 2
PAUSE_SECONDS = 0.002  # Between the steps of a long removal, so that waiting writes go first.

SCHEMA = """
CREATE TABLE nearwise_format (version INTEGER NOT NULL);
CREATE TABLE nearwise_resources (
    kind TEXT NOT NULL, name TEXT NOT NULL,
    incarnation BIGINT NOT NULL, seq BIGINT NOT NULL, snapshot_seq BIGINT NOT NULL,
    stamp BIGINT NOT NULL, summary {blob} NOT NULL, format INTEGER NOT NULL,
    PRIMARY KEY (kind, name));
CREATE TABLE nearwise_log (
    incarnation BIGINT NOT NULL, seq BIGINT NOT NULL, stamp BIGINT NOT NULL, data {blob} NOT NULL,
    PRIMARY KEY (incarnation, seq));
CREATE TABLE nearwise_snapshots (
    incarnation BIGINT NOT NULL, seq BIGINT NOT NULL, part INTEGER NOT NULL, data {blob} NOT NULL,
    PRIMARY KEY (incarnation, seq, part));
CREATE TABLE nearwise_receipts (
    owner BIGINT NOT NULL, key TEXT NOT NULL, arrived DOUBLE PRECISION NOT NULL,
    name TEXT NOT NULL, digest TEXT NOT NULL, answer {blob} NOT NULL, series TEXT,
    redacted BOOLEAN NOT NULL DEFAULT FALSE,
    PRIMARY KEY (owner, key));
CREATE INDEX nearwise_receipts_by_arrival ON nearwise_receipts (arrived);
CREATE INDEX nearwise_receipts_in_series ON nearwise_receipts (owner) WHERE series IS NOT NULL;
CREATE TABLE nearwise_history (
    incarnation BIGINT NOT NULL, stream TEXT NOT NULL, key BIGINT NOT NULL,
    arrived DOUBLE PRECISION NOT NULL, value DOUBLE PRECISION, data {blob} NOT NULL,
    PRIMARY KEY (incarnation, stream, key));
CREATE INDEX nearwise_history_by_arrival ON nearwise_history (incarnation, stream, arrived)
"""
STORED_FORMAT = "SELECT max(version) FROM nearwise_format"

T = TypeVar("T")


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
        self.first: Callable[[], None] | None = None  # What must be done before any other use.
        self.stopping = False
        self._starting = threading.Lock()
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

    @abstractmethod
    def size(self) -> int:
        """The bytes that the store takes on disk."""

    @abstractmethod
    def now(self) -> float:
        """Epoch seconds, by a clock that every worker shares."""

    def room(self) -> int | None:
        """The bytes that are free on the store's disk, if that can be known."""
        return None

    def claim(self) -> None:  # noqa: B027
        """Become one of the store's workers, until `close`, or raise if it can have no more."""

    def admit(self, nbytes: int, uses_reserve: bool) -> None:  # noqa: B027
        """Raise `Unavailable` if the disk is known to have no room for a write."""

    def deleting(self, work: Callable[[], T]) -> T:
        """Do the writes of a deletion, for which a full disk has room in reserve."""
        return work()

    def _before_write(self, connection: Connection) -> None:  # noqa: B027
        """Prepare a connection, once it is its turn to write."""

    def format(self) -> int:
        return int(self.query(STORED_FORMAT)[0][0])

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
        with self._connection() as connection, self._writers if write else nullcontext():
            if write:
                self._before_write(connection)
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

    @contextmanager
    def step(self) -> Iterator[Connection]:
        """One of the short transactions of a long chore, which `stopping` interrupts."""
        if self.stopping:
            raise Unavailable("The service is stopping.")
        with self.transaction(write=True) as connection:
            yield connection
        time.sleep(PAUSE_SECONDS)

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
        if self.first is not None and not getattr(self._thread, "is_first", False):
            self._start()
        try:
            if (held := self._held) is not None:
                yield held
            else:
                yield from self._lend()
        except self.driver_error as error:
            raise self._translate(error) from None

    def _start(self) -> None:
        if not self._starting.acquire(timeout=START_SECONDS):
            raise Unavailable("The store is still being opened or upgraded.")
        self._thread.is_first = True
        try:
            if self.first is not None:
                self.first()
            self.first = None
        finally:
            self._thread.is_first = False
            self._starting.release()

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
        [(version,)] = connection.execute(STORED_FORMAT).fetchall()
        if version > FORMAT:
            raise Damaged(
                f"The store has format {version}, and this nearwise reads format {FORMAT}. "
                "A newer version wrote it: upgrade nearwise, or name another store."
            )
