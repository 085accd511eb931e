"""The errors that nearwise raises. A call that raises one has changed nothing."""


class InputError(ValueError):
    """A row, a label or a parameter that cannot be used."""


class UnknownIdError(KeyError):
    """An id that names nothing stored."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put the sentence in quotes.


class SnapshotError(ValueError):
    """A snapshot that is damaged or foreign, or cannot be read for another reason."""


class NewerFormatError(SnapshotError):
    """A snapshot that may be sound, but that only a newer nearwise can read."""
