"""Find the fields in which a sender rates its values. `signals.quality` says what ratings mean."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from nearwise_service.bridges.mqtt.shapes import key_of
from nearwise_service.signals import quality as ratings

STATUS_PARTS = ("code", "symbol", "name", "value")
_SUFFIX = re.compile(r"(.+?)[_.]?(quality|status_?code|status|valid|qc)", re.IGNORECASE)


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
            stem = _SUFFIX.fullmatch(field)
            rated = stem[1] if stem and stem[1] in item else ""
            name = key_of(stem[2] if stem and rated else field)
            if name not in ratings.FIELDS:
                continue
            rating = _plain(item[field])
            if self._is_rating(name, rating, of_one_value):
                del item[field]
                if not self._is_good(name, rating):
                    bad[rated] = f"{field} is {rating!r:.60}"
        return bad

    def _is_rating(self, name: str, rating: Any, of_one_value: bool) -> bool:
        code = ratings.code_of(rating)
        evident = not isinstance(rating, dict | list) and ratings.is_evident(rating)
        if name == "status":  # Often a machine's own state.
            is_word = isinstance(rating, str | bool) and ratings.is_good(rating, name) is not None
            return evident or (of_one_value and (code == 0 if code is not None else is_word))
        if name == "good" and not (of_one_value or evident):  # It may tell of the parts made.
            return False
        if name in ratings.VALIDITY_FIELDS | ratings.DOUBT_FIELDS and code is not None:
            return code <= 2
        if of_one_value or evident or self.good:
            return True
        if name in ("q", "qc") or isinstance(rating, dict | list):
            return False
        if code is None:
            return ratings.is_good(rating, name) is not None
        if name == "statuscode":
            return code == 0
        # A product's grade could be any small number, so the codes with a limit's bits are left.
        return code in ratings.DA_CODES and (code % 4 == 0 or code in ratings.DA_GOOD)

    def _is_good(self, name: str, rating: Any) -> bool:
        if self.good:
            return str(rating).lower() in map(str.lower, self.good)
        if rating is None:
            return name == "statuscode" or name in ratings.DOUBT_FIELDS
        return bool(ratings.is_good(rating, name))


def _plain(rating: Any) -> Any:
    """OPC UA's JSON has `{"Code": 2147483648, "Symbol": "Bad"}`, and leaves out a code of 0."""
    if not isinstance(rating, dict):
        return rating
    fields = {name.lower(): value for name, value in rating.items()}
    if not fields.keys() <= {*STATUS_PARTS, "description"}:
        return rating
    return next((fields[name] for name in STATUS_PARTS if name in fields), 0)
