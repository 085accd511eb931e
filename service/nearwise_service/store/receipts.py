"""The answers to writes that carried an idempotency key, kept for their retries.

A receipt's owner is the incarnation of a resource, so it follows a rename and goes with a
deletion. The receipt of a rename or a deletion itself belongs to the name that it made free.
"""

from collections.abc import Callable
from typing import NamedTuple

from nearwise_service.store.database import Connection, Database

PAGE = 100
OWNED = "FROM nearwise_receipts WHERE owner = ?"
PUT = """
INSERT INTO nearwise_receipts (owner, key, arrived, name, digest, answer, series)
VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (owner, key) DO UPDATE SET arrived = excluded.arrived
"""


class Receipt(NamedTuple):
    """An answer, and the request that had it.

    Attributes:
        name: The name to which the request was sent.
        digest: Of the request.
        answer: Compressed JSON.
        series: The file of which the request was a part, if its key stands for its rows.
    """

    name: str
    digest: str
    answer: bytes
    series: str | None = None


class Receipts:
    """The committed receipts of one owner."""

    def __init__(self, database: Database, owner: int) -> None:
        self.database = database
        self.owner = owner

    def get(self, key: str) -> Receipt | None:
        sql = f"SELECT name, digest, answer, series {OWNED} AND key = ?"
        rows = self.database.query(sql, self.owner, key)
        return Receipt._make(rows[0]) if rows else None

    def arrival(self, key: str) -> float | None:
        """When a receipt arrived, in epoch seconds."""
        rows = self.database.query(f"SELECT arrived {OWNED} AND key = ?", self.owner, key)
        return rows[0][0] if rows else None

    def redact(self, before: float, redact: Callable[[bytes], bytes]) -> None:
        """Rewrite, once and in short transactions, each answer that arrived by a time."""
        find = f"SELECT key, answer {OWNED} AND key > ? AND arrived <= ? AND NOT redacted"
        keep = "UPDATE nearwise_receipts SET answer = ?, redacted = TRUE"
        last = ""
        while page := self.database.query(
            f"{find} ORDER BY key LIMIT {PAGE}", self.owner, last, before
        ):
            rows = [(redact(answer), self.owner, key, before) for key, answer in page]
            with self.database.step() as connection:
                connection.executemany(f"{keep} WHERE owner = ? AND key = ? AND arrived <= ?", rows)
            last = page[-1][0]


class PendingReceipts(Receipts):
    """Collects the changes that commit with a log entry, and reads as if they had."""

    def __init__(self, database: Database, owner: int) -> None:
        super().__init__(database, owner)
        self.added: dict[str, Receipt] = {}
        self._cleared = False
        self._spared: set[str | None] = set()  # A series must be each of these, or it is dropped.

    def get(self, key: str) -> Receipt | None:
        if key in self.added or self._cleared:
            return self.added.get(key)
        receipt = super().get(key)
        return receipt if receipt and self._stands(receipt) else None

    def clear(self) -> None:
        self._cleared = True
        self.added.clear()

    def drop_series(self, but: str | None) -> None:
        self._spared.add(but)
        self.added = {key: each for key, each in self.added.items() if self._stands(each)}

    def write(self, connection: Connection, now: float) -> None:
        if self._cleared:
            connection.execute(f"DELETE {OWNED}", (self.owner,))
        for series in self._spared:
            sql = f"DELETE {OWNED} AND series IS NOT NULL AND series <> ?"
            connection.execute(sql, (self.owner, series or ""))
        for key, receipt in self.added.items():
            connection.execute(PUT, (self.owner, key, now, *receipt))

    def _stands(self, receipt: Receipt) -> bool:
        return receipt.series is None or self._spared <= {receipt.series}
