"""Columns in which a historian says whether a value can be trusted."""

import re
from itertools import pairwise

from nearwise_service.formats.columns import names
from nearwise_service.formats.columns.survey import Profile

OPC_GOOD = 192
OPC_UNCERTAIN = 64

_BAD = re.compile(r"bad|false|invalid|no$|error|fail|schlecht", re.IGNORECASE)
_OPC_WORD = re.compile(r"good|bad|uncertain", re.IGNORECASE)


def is_bad(quality: str, name: str, found: Profile) -> bool:
    """Zero is bad as a validity and in OPC DA, but good in OPC UA and in some historians."""
    if not (quality.isdecimal() and len(quality) < 20):
        return bool(_BAD.match(quality))
    if names.key(name) in names.VALIDITY:
        return int(quality) == 0
    return _has_opc_codes(found) and int(quality) < OPC_UNCERTAIN


def is_known(name: str, found: Profile) -> bool:
    return not found.is_numeric or names.key(name) in names.VALIDITY or _has_opc_codes(found)


def _has_opc_codes(found: Profile) -> bool:
    return found.whole and OPC_GOOD <= found.high < 256


def of_lines(profiles: dict[str, Profile]) -> str | None:
    """The column that rates each line, where a line holds one tag."""
    named = [name for name in profiles if names.key(name) in names.QUALITY]
    return max(named, key=lambda name: is_known(name, profiles[name]), default=None)


def of_columns(profiles: dict[str, Profile]) -> dict[str, str]:
    """Columns of values, each with the column to its right that rates it.

    One column named Quality alone is more likely about the product, so it does not count.
    """
    pairs = {
        value: name
        for (value, left), (name, found) in pairwise(profiles.items())
        if left.is_numeric and names.key(name).endswith(("quality", "status", "qualität"))
        if _has_opc_codes(found) or (found.words and all(map(_OPC_WORD.match, found.words)))
    }
    if len(pairs) > 1:
        return pairs
    return {value: name for value, name in pairs.items() if name.startswith(value)}
