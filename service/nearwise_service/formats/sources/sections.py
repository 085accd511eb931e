"""The titles that stand between the rows of a file, as in 'Tag: FT-101', made into columns."""

import re
from collections import deque
from collections.abc import Iterable, Sequence

from nearwise_service.formats.columns import names
from nearwise_service.formats.table import Column

TITLE_LINES = 5
MOST_KEYS = 8

_STATEMENT = re.compile(r"\W*(?P<key>[^\W\d][\w ]{0,30}?)\s*[:=\t][\s:=]*(?P<value>[^\t]+)")


class Sections:
    """Follows the lines that hold no data, and gives each row the name and the title above it.

    A name is what lines like 'Device: P1' last said. A title is the text of any such lines.
    """

    def __init__(self, top: Iterable[Sequence[str]]) -> None:
        self._stated: dict[str, str] = {}
        self._title: deque[str] = deque(maxlen=TITLE_LINES)
        self._starts: deque[tuple[int, tuple[str, str]]] = deque()
        self._current = ("", "")
        self._is_titled: bool | None = None
        for cells in top:
            self.add_remark(cells)

    def add_remark(self, cells: Sequence[str]) -> None:
        text = "\t".join(filter(None, cells))[:200]
        self._title.append(text.replace("\t", " ").lstrip("# "))
        statement = _STATEMENT.match(text)
        if statement and names.names_series(statement["key"]) and len(self._stated) < MOST_KEYS:
            self._stated[names.key(statement["key"])] = statement["value"].strip("[]*=- ")

    def add_row(self, line: int) -> None:
        if self._is_titled is None:
            self._is_titled = bool(self._title)
        if self._title and self._is_titled:
            self._starts.append((line, (".".join(self._stated.values()), " ".join(self._title))))
            self._title.clear()

    def columns(self, lines: Sequence[int]) -> dict[str, Column]:
        """For the next rows. There are none unless the first row has a title."""
        if not self._is_titled:
            return {}
        cells = []
        for line in lines:
            while self._starts and self._starts[0][0] <= line:
                self._current = self._starts.popleft()[1]
            cells.append(self._current)
        return dict(zip(names.SECTIONS, zip(*cells, strict=True), strict=True))
