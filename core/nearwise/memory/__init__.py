"""A bounded store of raw rows, in which a rare label outlasts a common one."""

from nearwise.memory.catalog import Capacity, Memory, Neighbor, Row

__all__ = ["Capacity", "Memory", "Neighbor", "Row"]
