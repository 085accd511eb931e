"""All that knows an older snapshot or pickle, and the runner that brings one up to date."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from nearwise.errors import NewerFormatError, SnapshotError
from nearwise.snapshot import Arrays

Header = dict[str, Any]
State = tuple[Header, Arrays]
Step = Callable[[Header, Arrays], State]  # It returns a new state, and leaves the old one as it is.


class Format(NamedTuple):
    """One kind of stored state, and the steps from its first version to the present one.

    Attributes:
        name: What the state is of, for messages.
        key: The field of the header that holds the version. Without it, the version is 1.
        steps: The first takes version 1 to 2, the second 2 to 3, and so on.
    """

    name: str
    key: str
    steps: Sequence[Step]

    @property
    def version(self) -> int:
        """The version that is written today."""
        return len(self.steps) + 1

    def upgrade(self, header: Header, arrays: Arrays) -> State:
        """Return a state of any version in the present one.

        Raises:
            NewerFormatError: A later nearwise wrote it.
            SnapshotError: Its version is none that has ever been written.
        """
        version = header.get(self.key, 1)
        if type(version) is not int or version < 1:
            raise SnapshotError(f"This {self.name} is damaged: its version is {version!r:.60}.")
        if version > self.version:
            raise NewerFormatError(
                f"This {self.name} has format version {version}, and this nearwise reads up to "
                f"{self.version}. Upgrade nearwise to open it."
            )
        for step in self.steps[version - 1 :]:
            header, arrays = step(header, arrays)
        return header | {self.key: self.version}, arrays
