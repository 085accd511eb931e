"""Gives a public class the name that users import it by."""

from typing import TypeVar

Class = TypeVar("Class", bound=type)


def exported(cls: Class) -> Class:
    """Have pickles name a class by its public package, so that its own module is free to move."""
    cls.__module__ = "nearwise.batch" if ".batch." in cls.__module__ else "nearwise"
    return cls
