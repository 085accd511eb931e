"""A bounded store of raw rows, balanced over labels."""

from nearwise.memory.catalog import Memory, Neighbor, Row

__all__ = ["Memory", "Neighbor", "Row"]
