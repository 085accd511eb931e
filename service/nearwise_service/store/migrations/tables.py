"""Changes to the tables. Each spells out its own SQL, since the present schema moves on."""

import logging
import zlib

from nearwise_service.errors import Unavailable
from nearwise_service.store import Address
from nearwise_service.store.database import Connection, Database
from nearwise_service.store.sqlite import SQLite

logger = logging.getLogger("nearwise")

# The renamed column also stops a worker of the older version, if one is still running.
TO_FORMAT_2 = """
ALTER TABLE nearwise_resources RENAME COLUMN snapshot TO snapshot_seq;
ALTER TABLE nearwise_resources ADD COLUMN format INTEGER NOT NULL DEFAULT 1;
CREATE TABLE nearwise_old_receipts AS SELECT * FROM nearwise_receipts;
DROP TABLE nearwise_receipts;
CREATE TABLE nearwise_receipts (
    owner BIGINT NOT NULL, key TEXT NOT NULL, arrived DOUBLE PRECISION NOT NULL,
    name TEXT NOT NULL, digest TEXT NOT NULL, answer {blob} NOT NULL, series TEXT,
    redacted BOOLEAN NOT NULL DEFAULT FALSE,
    PRIMARY KEY (owner, key));
CREATE INDEX nearwise_receipts_by_arrival ON nearwise_receipts (arrived);
CREATE INDEX nearwise_receipts_in_series ON nearwise_receipts (owner) WHERE series IS NOT NULL;
INSERT INTO nearwise_receipts (owner, key, arrived, name, digest, answer)
    SELECT incarnation, key, arrived, name, digest, answer
    FROM nearwise_old_receipts JOIN nearwise_resources USING (kind, name)
"""


def to_format_2(connection: Connection, blob: str) -> None:
    """Format 1 kept receipts by name. They go to the resource that has the name.

    Those of a rename or a deletion, which hold no answer, stay with the name.
    """
    for statement in TO_FORMAT_2.format(blob=blob).split(";"):
        connection.execute(statement)
    sql = "SELECT kind, name, key, arrived, digest FROM nearwise_old_receipts WHERE answer = ?"
    nothing = zlib.compress(b"null", level=1)
    for kind, name, key, arrived, digest in connection.execute(sql, (nothing,)).fetchall():
        connection.execute(
            "INSERT INTO nearwise_receipts (owner, key, arrived, name, digest, answer)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            (Address(kind, name).number, key, arrived, name, digest, nothing),
        )
    connection.execute("DROP TABLE nearwise_old_receipts")


def let_shrink(database: Database) -> None:
    """The first release's SQLite files cannot give space back. One that stays so works too."""
    if isinstance(database, SQLite) and database.query("PRAGMA auto_vacuum") == [(0,)]:
        logger.info("Rewriting the store, once, so that it can give disk space back.")
        try:
            database.rewrite_to_shrink()
        except Unavailable as error:
            logger.warning("The store is left as it is, until the next start. %s", error)
