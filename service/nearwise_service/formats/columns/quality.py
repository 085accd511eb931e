"""Columns in which a historian says whether a value can be trusted."""

import re
from itertools import pairwise

from nearwise_service.formats.columns import names
from nearwise_service.formats.columns.numbers import parse_number
from nearwise_service.formats.columns.survey import Profile
from nearwise_service.formats.columns.text import as_text
from nearwise_service.formats.table import Chunk, Column

# OPC DA's codes: a quality, a substatus, and in the last two bits whether a limit is reached.
OPC_GOOD = {*range(192, 196), *range(216, 220)}
OPC_UNCERTAIN = 64
OPC_CODES = {*range(36), *range(64, 72), *range(80, 92), *OPC_GOOD}
UA_BAD = 1 << 31  # The bit that marks a status code of OPC UA as bad.

_BAD = re.compile(r"bad|false|invalid|no$|error|fail|schlecht", re.IGNORECASE)
_FAILED = re.compile(r"\b(bad|failure|not connected|out of service)\b", re.IGNORECASE)
_GOOD = re.compile(r"good|gut|ok|true|valid|yes", re.IGNORECASE)
_OPC_WORD = re.compile(r"good|bad|uncertain", re.IGNORECASE)


def is_bad(quality: str, name: str, found: Profile) -> bool:
    """Zero is bad as a validity and in OPC DA, but good in OPC UA and in some historians."""
    if not (number := parse_number(quality)):
        return bool(_BAD.match(quality) or _FAILED.search(quality))
    if _is_validity(name, found):
        return number.point == 0
    return number.point < OPC_UNCERTAIN if found.high in OPC_GOOD else _is_ua_bad(number.point)


def is_known(name: str, found: Profile) -> bool:
    known = found.high in OPC_GOOD or _is_ua_bad(found.high)
    in_words = not found.is_numeric and (not found.words or any(map(_GOOD.match, found.words)))
    return known or in_words or _is_validity(name, found)


def _is_validity(name: str, found: Profile) -> bool:
    """A column named Good may also count good parts."""
    return names.key(name) in names.VALIDITY and (found.high <= 2 or "valid" in names.key(name))


def _is_ua_bad(code: float) -> bool:
    return UA_BAD <= code < 2 * UA_BAD


def of_lines(profiles: dict[str, Profile]) -> str | None:
    """The column that rates each line, where a line holds one tag."""
    named = [name for name in profiles if names.key(name) in names.QUALITY]
    return max(named, key=lambda name: is_known(name, profiles[name]), default=None)


def of_columns(profiles: dict[str, Profile], top: Chunk, timed: bool) -> dict[str, str]:
    """Columns of values, each with the column to its right that rates it.

    One column named Quality alone is more likely about the product, so it does not count.
    """
    pairs = {
        value: name
        for (value, left), (name, found) in pairwise(profiles.items())
        if left.is_numeric and names.key(name).endswith(("quality", "status", "qualität"))
        if _has_only_ratings(found, top.cells(name), timed)
    }
    if len(pairs) > 1:
        return pairs
    return {value: name for value, name in pairs.items() if name.startswith(value)}


def _has_only_ratings(found: Profile, cells: Column, timed: bool) -> bool:
    """'Air quality' is a measurement, unless it has only OPC's codes, or its words in a log."""
    if found.high in OPC_GOOD:
        numbers = filter(None, (parse_number(as_text(cell)) for cell in set(cells)))
        return all(number.point in OPC_CODES for number in numbers)
    return timed and bool(found.words) and all(map(_OPC_WORD.match, found.words))
