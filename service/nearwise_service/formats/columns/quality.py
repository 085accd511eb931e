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
UA_UNUSED = 0x3E00F000  # The bits that none of its codes sets.

_BAD = re.compile(r"bad|false|invalid|no$|error|fail|schlecht", re.IGNORECASE)
_FAILED = re.compile(r"\b(bad|failure|not connected|out of service)\b", re.IGNORECASE)
_HEXADECIMAL = re.compile(r"0x[0-9a-f]{1,8}", re.IGNORECASE)
_GOOD = re.compile(r"good|gut|ok|true|valid|yes", re.IGNORECASE)
_RATING = re.compile(r"(.*)(?:quality|status|qualität)")
_OPC_WORD = re.compile(r"good|bad|uncertain", re.IGNORECASE)


def is_bad(quality: str, name: str, found: Profile) -> bool:
    """Zero is bad as a validity and in OPC DA, but good in OPC UA and in some historians."""
    if (code := _code(quality)) is None:
        return bool(_BAD.match(quality) or _FAILED.search(quality))
    if _is_validity(name, found):
        return code == 0
    return code < OPC_UNCERTAIN if _highest(found) in OPC_GOOD else _is_ua_bad(code)


def is_known(name: str, found: Profile) -> bool:
    known = _highest(found) in OPC_GOOD or _is_ua_bad(_highest(found))
    in_words = not found.is_numeric and (not found.words or any(map(_GOOD.match, found.words)))
    return known or in_words or _is_validity(name, found)


def _code(text: str) -> float | None:
    """A code in decimal or hexadecimal. Some write OPC UA's 32 bits with a sign."""
    if _HEXADECIMAL.fullmatch(text):
        return int(text, 16)
    number = parse_number(text)
    if not number:
        return None
    return number.point + 2 * UA_BAD if number.point < -UA_BAD / 2 else number.point


def _highest(found: Profile) -> float:
    return max([found.high, *filter(None, map(_code, [*found.words, str(found.low)]))])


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
    """Columns of values, each with the column that rates it.

    A rating is for the column that it names, or else for the one to its left. One column named
    Quality alone is more likely about the product, so it does not count.
    """
    by_key = {names.key(name): name for name in profiles}
    pairs: dict[str, str] = {}
    for left, name in pairwise(["", *profiles]):
        if not (match := _RATING.fullmatch(names.key(name))):
            continue
        value = by_key.get(match[1], left) if match[1] not in ("", names.key(left)) else left
        is_numeric = value in profiles and profiles[value].is_numeric
        if is_numeric and _has_only_ratings(profiles[name], top.cells(name), timed):
            pairs.setdefault(value, name)
    if len(pairs) > 1:
        return pairs
    return {value: name for value, name in pairs.items() if name.lower().startswith(value.lower())}


def _has_only_ratings(found: Profile, cells: Column, timed: bool) -> bool:
    """'Air quality' is a measurement, unless it has only OPC's codes, or its words in a log."""
    codes = filter(None, (_code(as_text(cell)) for cell in set(cells)))
    if _highest(found) in OPC_GOOD:
        return OPC_CODES.issuperset(codes)
    if _is_ua_bad(_highest(found)):
        return not any(int(code) & UA_UNUSED for code in codes)
    return timed and bool(found.words) and all(map(_OPC_WORD.match, found.words))
