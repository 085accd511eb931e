"""Numbers in the spellings of spreadsheets and historians."""

import re
from collections.abc import Sequence
from functools import cache
from math import nan
from typing import NamedTuple

import numpy as np

from nearwise.data.bounds import LARGEST
from nearwise_service.formats.table import Cell, Column, Floats

LONGEST = 400
# As programs and spreadsheets write them, in English, German, French, Spanish, Italian and Dutch.
BOOLEANS = dict.fromkeys(["true", "wahr", "vrai", "verdadero", "vero", "waar"], 1.0) | (
    dict.fromkeys(["false", "falsch", "faux", "falso", "onwaar"], 0.0)
)

_PLAIN_SIGNS = str.maketrans(
    "\u2212\u2013\uff0d\uff0b\uff0e\uff0c\u00a0\u202f\u2009\u2019", "---+.,   '"
)
_NUMBER = re.compile(
    r"""'?(?P<open>\()?(?P<sign>[+-])?\ ?(?P<currency>[$€£¥]?)\ ?(?P<late_sign>-)?
    (?P<digits>[.,]?\d(?:[\d.,]|[ '](?=\d))*)(?P<exponent>[eE][+-]?\d+)?(?P<last_sign>-)?
    (?P<unit>\ ?[%‰$€£¥]|\ ?°[CF]?|\ [^\W\d_][\w/°%·^]{0,7})?(?(open)\))""",
    re.VERBOSE,
)
_WITH_POINT = re.compile(
    r"(\d*|[1-9]\d{0,2}((,\d{3})+|([ ']\d{3})+)|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?"
)
_WITH_COMMA = re.compile(r"(\d*|[1-9]\d{0,2}((\.\d{3})+|([ ']\d{3})+))(,\d+)?")
_NOT_DIGITS = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}


class CellNumber(NamedTuple):
    """A cell's value if decimals follow a point, and if they follow a comma.

    The two differ only for text like 1,234. `mark` is the decimal mark that the cell proves.
    """

    point: float
    comma: float
    mark: str
    unit: str


def parse_number(text: str) -> CellNumber | None:
    match = _NUMBER.fullmatch(text.translate(_PLAIN_SIGNS)) if len(text) < LONGEST else None
    if not match:
        return None
    signs = [match[group] for group in ("open", "sign", "late_sign", "last_sign") if match[group]]
    digits = match["digits"]
    readings = {
        mark: float(digits.translate(_NOT_DIGITS[mark]) + (match["exponent"] or ""))
        for mark, pattern in ((".", _WITH_POINT), (",", _WITH_COMMA))
        if pattern.fullmatch(digits)
    }
    if not readings or len(signs) > 1:
        return None
    if match["exponent"] and len(readings) > 1:
        readings = {mark: readings[mark] for mark in readings if mark in digits} or readings
    sign = -1 if signs and signs != ["+"] else 1
    values = [sign * value for value in readings.values()]
    mark = next(iter(readings)) if len(readings) == 1 else ""
    return CellNumber(
        values[0], values[-1], mark, match["currency"] + (match["unit"] or "").strip()
    )


def written(cells: Column) -> str:
    """All the text of a column, to look for a character in it at C speed."""
    if isinstance(cells, np.ndarray):
        return ""
    try:
        return "\n".join(cells)  # type: ignore[arg-type]
    except TypeError:
        return "\n".join(cell for cell in cells if isinstance(cell, str))


def plain_numbers(cells: Column, mark: str) -> tuple[Floats, list[int]]:
    """Convert the cells that need no thought. Also gives the places of the other filled ones."""
    if isinstance(cells, np.ndarray):
        values = cells.astype(np.float64)
        rest = (np.abs(values) > LARGEST).nonzero()[0].tolist()
    else:
        values = _floats(_for_float(cells, mark))
        odd = np.flatnonzero(~(np.abs(values) <= LARGEST)).tolist()
        rest = [place for place in odd if cells[place] != ""]
    if rest:
        values[rest] = nan
    return values, rest


def _for_float(cells: Sequence[Cell], mark: str) -> Sequence[Cell]:
    """Hide from `float` what it would misread: 1_2, and 1.234 where the point groups digits."""
    text = written(cells)
    if mark == ",":
        return [
            ("" if "." in cell or "_" in cell else cell.replace(",", "."))
            if isinstance(cell, str)
            else cell
            for cell in cells
        ]
    if "_" in text:
        return ["" if isinstance(cell, str) and "_" in cell else cell for cell in cells]
    return cells


def _floats(cells: Sequence[Cell]) -> Floats:
    try:
        return np.fromiter(map(float, cells), np.float64, len(cells))
    except (ValueError, OverflowError):
        # Each failure is slow, and a column of labels repeats a few texts.
        convert = cache(_float) if len(set(cells[:100])) < 50 else _float
        return np.fromiter(map(convert, cells), np.float64, len(cells))


def _float(cell: Cell) -> float:
    try:
        return nan if cell == "" else float(cell)
    except (ValueError, OverflowError):
        return nan
