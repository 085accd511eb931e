"""Lets a pickle from version 0.1.0 find the classes whose modules have since moved."""

import sys
from types import ModuleType


def stand_in(name: str, **classes: type) -> None:
    """Make these classes importable from `nearwise.<name>`."""
    module = sys.modules[f"nearwise.{name}"] = ModuleType(f"nearwise.{name}")
    vars(module).update(classes)
