"""Bounds on a file. Each packed format has a module that checks them before it is unpacked."""

from dataclasses import dataclass
from math import inf

from nearwise_service.formats.table import TooLargeError

SPARE_COLUMNS = 1000
MOST_COLUMNS = 100_000
MOST_CELLS = 2 * MOST_COLUMNS  # In one line, with the empty ones.


@dataclass(frozen=True)
class FileLimits:
    """Bounds on a file once it is decompressed."""

    bytes: float = inf
    rows: float = inf
    columns: float = MOST_COLUMNS

    def before_layout(self) -> "FileLimits":
        """Until roles are known, a line need not be a row, nor a column a feature."""
        return FileLimits(self.bytes, inf, min(self.columns, MOST_COLUMNS) + SPARE_COLUMNS)

    def check(self, *, size: int = 0, rows: int = 0, columns: int = 0) -> None:
        # A cell takes two bytes of CSV at least, so no denser format can unfold further than CSV.
        if max(size, 2 * rows * columns) > self.bytes:
            over = f"{self.bytes:,.0f} bytes once unpacked"
        elif rows > self.rows:
            over = f"{self.rows:,.0f} rows"
        elif columns > self.columns:
            raise TooLargeError(f"The file has over {self.columns:,.0f} columns. Leave some out.")
        else:
            return
        raise TooLargeError(
            f"The file holds more than {over}. Split it, or to store it use `nearwise send`."
        )
