"""Where resources are kept: one set of SQL statements, on SQLite or PostgreSQL."""

from nearwise_service.extras import needs_extra
from nearwise_service.store.history import History, PendingHistory, Record
from nearwise_service.store.log import Address, Commit, Head, LostRace, Receipt, Store
from nearwise_service.store.sqlite import SQLite

__all__ = [
    "Address",
    "Commit",
    "Head",
    "History",
    "LostRace",
    "PendingHistory",
    "Receipt",
    "Record",
    "Store",
    "open_store",
]


def open_store(location: str) -> Store:
    """The store at a `postgresql://` URL or in a SQLite file. It connects when first used."""
    if location.startswith(("postgresql://", "postgres://")):
        with needs_extra("postgres", "A PostgreSQL store"):
            from nearwise_service.store.postgres import PostgreSQL
        return Store(PostgreSQL(location))
    if "://" in location or "password=" in location:
        raise ValueError("The store must be the path of a SQLite file, or a postgresql:// URL.")
    return Store(SQLite(location))
