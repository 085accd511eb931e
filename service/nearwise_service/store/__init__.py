"""Where resources are kept: one set of SQL statements, on SQLite or PostgreSQL."""

from collections.abc import Callable
from functools import partial

from nearwise_service.extras import needs_extra
from nearwise_service.store.database import Database
from nearwise_service.store.history import History, PendingHistory, Record
from nearwise_service.store.log import Address, Commit, Head, LostRace, Store
from nearwise_service.store.receipts import PendingReceipts, Receipt
from nearwise_service.store.sqlite import SQLite

__all__ = [
    "Address",
    "Commit",
    "Head",
    "History",
    "LostRace",
    "PendingHistory",
    "PendingReceipts",
    "Receipt",
    "Record",
    "Store",
    "open_store",
]


def open_store(location: str, first: Callable[[Store], None] | None = None) -> Store:
    """The store at a `postgresql://` URL or in a SQLite file. It connects when first used.

    `first` runs then, before anything else does, and again at each use until it has succeeded.
    """
    store = Store(_database(location))
    store.database.first = first and partial(first, store)
    return store


def _database(location: str) -> Database:
    if location.startswith(("postgresql://", "postgres://")):
        with needs_extra("postgres", "A PostgreSQL store"):
            from nearwise_service.store.postgres import PostgreSQL
        return PostgreSQL(location)
    if "://" in location or "password=" in location:
        raise ValueError("The store must be the path of a SQLite file, or a postgresql:// URL.")
    return SQLite(location)
