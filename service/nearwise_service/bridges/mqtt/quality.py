"""Find the fields in which a sender rates its values. `signals.quality` says what ratings mean."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from nearwise_service.bridges.mqtt import pairing
from nearwise_service.bridges.mqtt.pairing import Rated
from nearwise_service.bridges.mqtt.shapes import Object, get, is_word, key_of
from nearwise_service.signals import quality as ratings

_SUFFIX = re.compile(r"(.+?)[_.]?(quality|status_?code|status|valid|qc)", re.IGNORECASE)
PLURALS = {"qualities": "quality", "statuses": "status", "statuscodes": "statuscode"}
OVERALL = ("overall", "all", "summary")


class Bad(NamedTuple):
    """Stands in a payload for a value that is rated bad."""

    value: Any
    cause: str


@dataclass(frozen=True)
class Quality:
    """`good` lists all the good ratings, in place of the usual ones. `ignored` turns rating off."""

    good: Collection[str] = ()
    ignored: bool = False

    def take(self, item: Object, *, of_one_value: bool) -> str | None:
        """Remove an object's ratings, and put a `Bad` for each value that has a bad one of its own.

        Returns the bad rating of the whole object, if any. Beside one value, every field with such
        a name is a rating. In a row of many, `quality` may be the product's and `q` a flow, so its
        value must look like a rating too.
        """
        if self.ignored:
            return None
        _lift_from_meta(item)
        whole = None
        for field in list(item):
            stem = _SUFFIX.fullmatch(field)
            own = stem[1] if stem and stem[1] in item else ""
            name = _rating_name(stem[2] if stem and own else field)
            if name not in ratings.FIELDS or item[field] == {}:
                continue
            rating = pairing.normalised(item[field], item)
            rated = pairing.at(item, own, rating) if own else pairing.paired(item, rating, field)
            if rated:
                self._take_paired(item, field, name, rated, of_one_value)
            else:
                whole = self._take_whole(item, field, name, rating, of_one_value) or whole
        return whole

    def split(self, element: Any) -> tuple[Any, str | None]:
        """Take the rating from `[time, value, "bad"]` or `[name, value, "bad"]`, and its cause."""
        if self.ignored or not (isinstance(element, list) and len(element) == 3):
            return element, None
        if not (is_word(element[2]) and ratings.is_good(element[2]) is not None):
            return element, None
        return element[:2], self._cause("quality", "quality", element[2], of_one_value=True)

    def _take_paired(
        self, item: Object, field: str, name: str, rated: list[Rated], of_one_value: bool
    ) -> None:
        """Ratings that match values. Measurements among them stay."""
        given = [each.rating for each in rated if each.rating is not None] or [None]
        if not (
            any(map(ratings.is_evident, given))
            or all(self._is_rating(name, each, of_one_value) for each in given)
        ):
            return
        taken = item.pop(field)
        for holder, key, rating in rated:
            if cause := self._cause(field, name, rating, of_one_value):
                _mark(holder, key, cause)
        if isinstance(taken, dict) and not pairing.is_status(taken):
            item[field] = {
                key: value
                for key, value in taken.items()
                if isinstance(value, int | float) and not self._is_rating(name, value, False)
            }

    def _take_whole(
        self, item: Object, field: str, name: str, rating: Any, of_one_value: bool
    ) -> str | None:
        """A rating that matches no value rates them all, unless it names one that is absent."""
        if not isinstance(rating, dict | list):
            if self._is_rating(name, rating, of_one_value):
                del item[field]
            return self._cause(field, name, rating, of_one_value)
        if name == "status":
            return None
        if isinstance(rating, list):
            given = [each for each in pairing.leaves(rating) if each is not None]
            if not (of_one_value or (given and all(map(ratings.is_evident, given)))):
                return None
            del item[field]
            causes = (self._cause(field, name, each, of_one_value) for each in given)
            return next(filter(None, causes), None)
        parts = {
            field if key_of(key) in OVERALL else key: part
            for key, part in rating.items()
            if not isinstance(part, dict | list)
        }
        if of_one_value:
            del item[field]
            parts.setdefault(field, next(filter(_is_evidently_bad, parts.values()), "good"))
        return self.take(parts, of_one_value=of_one_value)

    def _cause(self, field: str, name: str, rating: Any, of_one_value: bool) -> str | None:
        """What to log, if this is a rating and a bad one."""
        if self._is_rating(name, rating, of_one_value) and not self._is_good(name, rating):
            return f"{field} is {rating!r:.60}"
        return None

    def _is_rating(self, name: str, rating: Any, of_one_value: bool) -> bool:
        code = ratings.code_of(rating)
        evident = ratings.is_evident(rating)
        if name == "status":  # Often a machine's own state.
            is_word = isinstance(rating, str | bool) and ratings.is_good(rating, name) is not None
            return evident or (of_one_value and (code == 0 if code is not None else is_word))
        if name == "good" and not (of_one_value or evident):  # It may tell of the parts made.
            return False
        if name in ratings.VALIDITY_FIELDS | ratings.DOUBT_FIELDS and code is not None:
            return code <= 2
        if of_one_value or evident or self.good:
            return True
        if name in ("q", "qc"):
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


def unmarked(value: Any) -> tuple[Any, str | None]:
    """A value, and its own bad rating if it has one."""
    return (value.value, value.cause) if isinstance(value, Bad) else (value, None)


def _mark(holder: Any, key: str | int, cause: str) -> None:
    """An array stays one, since it may yet be read as a column."""
    value = holder[key]
    if isinstance(value, list) and isinstance(holder, dict):
        holder[key] = [each if isinstance(each, Bad) else Bad(each, cause) for each in value]
    elif not isinstance(value, Bad):
        holder[key] = Bad(value, cause)


def _rating_name(field: str) -> str:
    return PLURALS.get(key_of(field), key_of(field))


def _is_evidently_bad(rating: Any) -> bool:
    return ratings.is_evident(rating) and not ratings.is_good(rating)


def _lift_from_meta(item: Object) -> None:
    """Ratings by name may lie with the rest that describes a message, away from its values."""
    meta = get(item, ("meta", "metadata"))
    if not isinstance(meta, dict):
        return
    values = {name: value for name, value in item.items() if value is not meta}
    for field in sorted(meta.keys() - item.keys()):
        is_rating = _rating_name(field) in ratings.FIELDS and key_of(field) not in ("q", "status")
        if is_rating and pairing.paired(values, pairing.normalised(meta[field], values), field):
            item[field] = meta.pop(field)
