"""Text cells: one spelling for each, and a guard that keeps them text in a spreadsheet."""

import re
from unicodedata import normalize

from nearwise.data.messages import quoted
from nearwise_service.formats.table import Cell, Notes

SPELLINGS_KEPT = 5000
INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\x00\x1a\u200b\ufeff\ud800-\udfff]")
ERROR_VALUE = re.compile(r"#(N/A|NV|[A-ZÄÖÜ/0_¡¿]+[!?])|#{3,}|Err:\d+")
_NO_VALUE = re.compile(
    r"n/?a|nan|null|none|\?|offline|unavailable|invalid|configure|pt created|scan off|"
    r"not connect(ed)?|out of serv(ice)?|(over|under) ?range|"
    r".*\b(bad|error|fail|failed|timeout|no data|no good|shutdown)\b.*",
    re.IGNORECASE,
)

# A spreadsheet shows such a number as it is written, so it needs no guard.
_HARMLESS = re.compile(r"0|-?[1-9]\d{0,10}")
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_CONVERTED = re.compile(
    rf"""[\s']*(?:
        [=+\-@\uff1d\uff0b\uff0d\uff20].*                  # a formula
      | [($€£.,]*\d(?:[\d\s.,:/%)+\-etz]|[ap]m?)*          # a number, a date or a time
      | (?:\d+[\s\-/.]*)?(?:{_MONTH})[a-z]*[\s\-/.,]*\d[\d\s\-/.,]* | \d+[\s\-/.]*(?:{_MONTH})[a-z]*
      | true | false | \#.+
    )""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


def as_text(cell: Cell) -> str:
    """The cell without padding or invisible marks, and with its accents composed."""
    if not isinstance(cell, str):
        return "" if cell != cell else str(cell).removesuffix(".0")
    if not (cell.isascii() and cell.isprintable()):
        cell = normalize("NFC", INVISIBLE.sub("", cell)).replace("\r\n", "\n")
    cell = cell.strip()
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell


def is_no_value(text: str) -> bool:
    """Whether it is what a spreadsheet or a historian writes in place of a value."""
    return bool(ERROR_VALUE.fullmatch(text) or _NO_VALUE.fullmatch(text[:80]))


class Spellings:
    """Reports labels or tags that differ only in case, width, spacing or a full stop."""

    def __init__(self, noun: str, notes: Notes) -> None:
        self._noun = noun
        self._notes = notes
        self._first: dict[str, str] = {}

    def check(self, text: str, line: int) -> None:
        key = " ".join(normalize("NFKC", text).casefold().rstrip(".").split())
        if len(self._first) < SPELLINGS_KEPT:
            self._first.setdefault(key, text)
        # Single letters often differ by case on purpose.
        if (first := self._first.get(key, text)) != text and len(key) > 1:
            self._notes.count(
                ("spelling", self._noun),
                f"Line {line}: {quoted(text)} counts as another {self._noun} than {quoted(first)}.",
            )


def guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run or convert."""
    return f"'{text}" if _CONVERTED.fullmatch(text) and not _HARMLESS.fullmatch(text) else text


def unguard(text: str) -> str:
    """Undo `guard`, so that an exported file reads back as it was."""
    return text[1:] if text.startswith("'") and guard(text[1:]) == text else text
