"""A bridge's state file: the rows that the service has yet to store, and what a restart needs."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from nearwise.data.times import iso
from nearwise_service.bridges.values import BridgeRow

APPLICATION_ID = int.from_bytes(b"nwbr")
VERSION = 2
SCHEMA = f"""
    BEGIN;
    CREATE TABLE readings (id INTEGER PRIMARY KEY, serial INTEGER, time INTEGER, body BLOB);
    CREATE INDEX readings_by_serial ON readings (serial);
    CREATE TABLE receipts (packet INTEGER PRIMARY KEY, serial INTEGER, digest BLOB);
    CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB);
    PRAGMA application_id = {APPLICATION_ID};
    PRAGMA user_version = {VERSION};
    COMMIT;
"""
MOST_BATCH_BYTES = 1 << 20
MOST_REFUSED_BYTES = 32 << 20


class Pending(NamedTuple):
    """A row in the spool. `body` is the reading's JSON."""

    id: int
    time: int
    body: bytes


class Spool:
    """Changes last once `commit` returns, and a kill undoes all of those since."""

    def __init__(self, database: sqlite3.Connection, path: Path, capacity: int) -> None:
        self._database = database
        self._capacity = capacity
        self.refused_path = path.with_suffix(".refused.jsonl")
        self.pending: int = database.execute("SELECT count(*) FROM readings").fetchone()[0]

    @property
    def full(self) -> bool:
        return self.pending >= self._capacity

    def commit(self) -> None:
        self._database.commit()

    def add(self, rows: Iterable[BridgeRow]) -> None:
        for time, values, serial, asset in rows:
            reading = {"time": iso(time), "values": values}
            body = orjson.dumps(reading | {"asset": asset} if asset else reading)
            self._database.execute(
                "INSERT INTO readings VALUES (NULL, ?, ?, ?)", (serial, time, body)
            )
            self.pending += 1

    def oldest(self, limit: int) -> list[Pending]:
        batch = []
        size = 0
        query = "SELECT id, time, body FROM readings ORDER BY id LIMIT ?"
        with closing(self._database.execute(query, (limit,))) as found:
            for row in map(Pending._make, found):
                batch.append(row)
                size += len(row.body)
                if size >= MOST_BATCH_BYTES:
                    break
        return batch

    def remove_through(self, row: Pending) -> None:
        removed = self._database.execute("DELETE FROM readings WHERE id <= ?", (row.id,))
        self.pending -= removed.rowcount

    def set_aside(self, row: Pending) -> None:
        """Move the oldest row to the file of refused ones, which keeps one older generation."""
        path = self.refused_path
        if path.exists() and path.stat().st_size > MOST_REFUSED_BYTES:
            path.replace(path.with_suffix(".old.jsonl"))
        with path.open("ab") as file:
            file.write(row.body + b"\n")
        self.remove_through(row)

    def lowest_serial(self) -> int | None:
        """The number of the earliest message that has a part in a pending row."""
        (serial,) = self._database.execute("SELECT min(serial) FROM readings").fetchone()
        return None if serial is None else int(serial)

    def record_receipt(self, packet: int, digest: bytes, serial: int) -> None:
        self._database.execute("REPLACE INTO receipts VALUES (?, ?, ?)", (packet, serial, digest))

    def receipt(self, packet: int, digest: bytes, since: int) -> int | None:
        """The serial of the last message with this packet id, if it had the same content."""
        query = "SELECT serial FROM receipts WHERE packet = ? AND digest = ? AND serial >= ?"
        found = self._database.execute(query, (packet, digest, since)).fetchone()
        return found[0] if found else None

    def forget_receipts(self) -> None:
        self._database.execute("DELETE FROM receipts")

    def note(self, name: str, value: Any) -> None:
        self._database.execute("REPLACE INTO notes VALUES (?, ?)", (name, orjson.dumps(value)))

    def recall(self, name: str, default: Any = None) -> Any:
        found = self._database.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
        return orjson.loads(found[0]) if found else default


def note_of(name: str, asset: str) -> str:
    """The name of a note of which each asset of a fleet has its own."""
    return f"{name}: {asset}" if asset else name


@contextmanager
def open_spool(path: Path, owner: str, capacity: int) -> Iterator[Spool]:
    """Open or create a state file, and keep every other process out of it."""
    try:
        with closing(sqlite3.connect(path, timeout=2)) as database:
            _prepare(database, path)
            spool = Spool(database, path, capacity)
            found = spool.recall("owner", owner)
            if found != owner:
                raise ValueError(f"{path} belongs to `bridge {found}`. Give another --state.")
            spool.note("owner", owner)
            spool.commit()
            yield spool
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise OSError(f"Another bridge is using {path}. Stop it first.") from error
        raise OSError(
            f"Cannot use the state file {path}: {error}. Check its folder and the free space, "
            "or give another --state."
        ) from error


def _prepare(database: sqlite3.Connection, path: Path) -> None:
    database.execute("PRAGMA locking_mode = EXCLUSIVE")
    (application,) = database.execute("PRAGMA application_id").fetchone()
    (version,) = database.execute("PRAGMA user_version").fetchone()
    (tables,) = database.execute("SELECT count(*) FROM sqlite_master").fetchone()
    if tables and application != APPLICATION_ID:
        raise ValueError(f"{path} is not a bridge's state file. Give another --state.")
    if version > VERSION:
        raise ValueError(f"{path} was written by a newer nearwise. Upgrade this one.")
    database.execute("PRAGMA journal_mode = WAL")
    database.execute("PRAGMA synchronous = FULL")
    if not tables:
        database.executescript(SCHEMA)
    elif version < VERSION:
        # The migrations load the library's kernels, which a bridge otherwise does without.
        from nearwise_service.store.migrations.bridge_state import to_version_2

        to_version_2(database)
