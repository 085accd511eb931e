"""A bounded store of raw rows, balanced over labels."""

from nearwise.memory.catalog import Memory, Row

__all__ = ["Memory", "Row"]
