"""The fields in which a sender says whether its values can be trusted.

Senders use words, Booleans, OPC DA's codes (192 is good, 0 is bad) and OPC UA's (0 is good).
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

DA_GOOD = range(192, 220)
DA_CODES = {192, 216, *range(0, 33, 4), 64, 68, 80, 84, 88}
UA_GOOD = range(1 << 10, 1 << 30)  # With a subcode or a flag; 0 is good too.
UA_SEVERITY_BITS, UA_UNUSED_BITS = 0xC0000000, 0x3E00F000
# The fields whose names settle what a small code means. `qc` is Siemens'.
OWN_GOOD = {"statuscode": {0}, "status": {0}, "qc": {2, 3}}
NAMES = {"quality", "qualitycode", "statuscode", "status", "q", "qc"}
STATUS_PARTS = ("code", "symbol", "name", "value")

_GOOD_WORD = re.compile(r"good|ok|true", re.IGNORECASE)
_RATING_WORD = re.compile(r"good|ok\b|bad|uncertain|invalid|stale|questionable", re.IGNORECASE)
_CODE = re.compile(r"^\d{1,10}$|(?:^|\()(0x[0-9a-f]{1,8})\)?$", re.IGNORECASE)
_SUFFIX = re.compile(r"(.+?)[_.]?quality", re.IGNORECASE)


@dataclass(frozen=True)
class Quality:
    """`good` lists all the good ratings, in place of the usual ones. `ignored` turns rating off."""

    good: Collection[str] = ()
    ignored: bool = False

    def take(self, item: dict[str, Any], *, of_one_value: bool) -> dict[str, str]:
        """Remove an object's ratings, and return the bad ones, by the field that each rates.

        The key "" stands for all its fields. Beside one value, every field with such a name is a
        rating. In a row of many, `quality` may be the product's and `q` a flow, so its value must
        look like a rating too.
        """
        bad = {}
        for field in [] if self.ignored else list(item):
            name, rated = field.lower().replace("_", ""), ""
            if (stem := _SUFFIX.fullmatch(field)) and stem[1] in item:
                name, rated = "quality", stem[1]
            if name not in NAMES:
                continue
            rating = _plain(item[field])
            if self._is_rating(name, rating, of_one_value):
                del item[field]
                if not self._is_good(name, rating):
                    bad[rated] = f"{field} is {rating!r:.60}"
        return bad

    def _is_rating(self, name: str, rating: Any, of_one_value: bool) -> bool:
        code = _code(rating)
        evident = _is_ua_fault(code) if code else bool(_RATING_WORD.match(str(rating)))
        if name == "status":  # Often a machine's own state.
            return of_one_value and (evident or code == 0)
        if of_one_value or evident or self.good:
            return True
        if name in ("q", "qc"):
            return False
        return isinstance(rating, bool) or code in ((0,) if name == "statuscode" else DA_CODES)

    def _is_good(self, name: str, rating: Any) -> bool:
        if self.good:
            return str(rating).lower() in map(str.lower, self.good)
        if (code := _code(rating)) is None:
            return name == "statuscode" if rating is None else bool(_GOOD_WORD.match(str(rating)))
        if code == 0 and "0x" in str(rating):  # Telegraf's "OK (0x0)".
            return True
        return code in DA_GOOD or code in UA_GOOD or code in OWN_GOOD.get(name, ())


def _is_ua_fault(code: int) -> bool:
    return bool(code & UA_SEVERITY_BITS) and not code & UA_UNUSED_BITS


def _plain(rating: Any) -> Any:
    """OPC UA's JSON has `{"Code": 2147483648, "Symbol": "Bad"}`, and leaves out a code of 0."""
    if not isinstance(rating, dict):
        return rating
    fields = {name.lower(): value for name, value in rating.items()}
    if not fields.keys() <= {*STATUS_PARTS, "description"}:
        return rating
    return next((fields[name] for name in STATUS_PARTS if name in fields), 0)


def _code(rating: Any) -> int | None:
    if type(rating) is int:
        return rating & 0xFFFFFFFF  # Some write OPC UA's codes with a sign.
    if type(rating) is float and rating.is_integer():
        return _code(int(rating))
    found = _CODE.search(rating) if isinstance(rating, str) else None
    return None if not found else int(found[1], 16) if found[1] else int(found[0])
