"""Opening whatever a snapshot holds."""

from typing import Any

from nearwise import snapshot
from nearwise.errors import SnapshotError
from nearwise.learners import LEGO, OnlineITML, OnlineLDML
from nearwise.monitor import ProcessMonitor

KINDS: dict[str, Any] = {
    kind.__name__: kind for kind in (OnlineLDML, OnlineITML, LEGO, ProcessMonitor)
}


def load(path: snapshot.File) -> Any:
    """Return the learner or the monitor that `save` wrote to a path or a binary file.

    A snapshot holds only JSON and numbers, and they are checked, so it is safe to open one
    from elsewhere.
    """
    header, arrays = snapshot.unpack(snapshot.read(path))
    try:
        return KINDS[header["kind"]]._restore(header, arrays)
    except SnapshotError:
        raise
    except KeyError as error:
        raise SnapshotError(f"This snapshot is damaged: {error} is missing or unknown.") from error
    except (
        ArithmeticError,
        AttributeError,
        IndexError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise SnapshotError(f"This snapshot is damaged: {error}") from error
