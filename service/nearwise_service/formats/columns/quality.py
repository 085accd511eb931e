"""Columns in which a source says whether a value can be trusted."""

import re
from collections.abc import Collection
from itertools import pairwise

from nearwise_service.formats.columns import names
from nearwise_service.formats.columns.survey import Profile
from nearwise_service.signals import quality

_CODES = quality.DA_CODES | quality.IGNITION_FAULTS
_FIELD = "|".join(sorted({*quality.FIELDS, "flag"}, key=len, reverse=True))
_AFTER_VALUE = re.compile(rf"(?P<value>.*?)(?P<field>{_FIELD})")
_BEFORE_VALUE = re.compile(rf"(?P<field>{_FIELD})(?P<value>.*)")


class Ratings:
    """A column that may hold ratings. Its values tell whose codes they are."""

    def __init__(self, name: str, found: Profile) -> None:
        key = names.key(name)
        match = _AFTER_VALUE.fullmatch(key) or _BEFORE_VALUE.fullmatch(key)
        self.subject = match["value"] if match else None
        self._field = match["field"] if match else key
        coded = {level: quality.code_of(level) for level in found.levels}
        self._codes = {code for code in coded.values() if code is not None}
        self._words = {level for level, code in coded.items() if code is None}
        self._has_da_codes = any(code in quality.DA_GOOD for code in self._codes)
        self._has_ua_codes = any(map(quality.is_ua_fault, self._codes))
        # A column named Good may also count good parts.
        self._is_validity = self._field in quality.VALIDITY_FIELDS and self._codes <= {0, 1, 2}
        self._has_good_words = any(map(quality.is_good, self._words))

    @property
    def is_known(self) -> bool:
        """Whether its ratings can be read. A column of 0 and 1 could have either as good."""
        known_words = any(quality.is_good(word) is not None for word in self._words)
        return known_words or self._scheme is not None

    @property
    def is_evident(self) -> bool:
        """Whether it holds nothing but ratings. 'Air quality' and 'Pump status' hold more."""
        if self._codes or self._is_validity:
            return self._has_only_codes
        return bool(self._words) and all(map(quality.is_evident, self._words))

    @property
    def may_rate(self) -> bool:
        return self._has_only_codes if self._codes else self.is_known

    @property
    def _has_only_codes(self) -> bool:
        if self._has_ua_codes:
            return not any(code & quality.UA_UNUSED_BITS for code in self._codes)
        if self._has_da_codes:
            return self._codes <= _CODES
        return self._is_validity and self.is_known

    @property
    def _scheme(self) -> str | None:
        """The field by whose rule its codes are read."""
        if self._has_da_codes or self._codes - {0} == {quality.PERCENT_GOOD}:
            return "quality"
        if self._has_ua_codes:
            return "statuscode"
        return "validity" if self._is_validity and self._codes else None

    def is_bad(self, text: str) -> bool:
        if quality.code_of(text) is not None:
            return self._scheme is not None and not quality.is_good(text, self._scheme)
        good = quality.is_good(text)
        if good is None:
            # Beside 'Good', any other quality is less. A status may be 'High', of a true value.
            return bool(text) and self._has_good_words and self._field not in ("status", "flag")
        return not good


def of_columns(profiles: dict[str, Profile], timed: bool) -> dict[str, str]:
    """The columns that rate one other column, each with that column.

    A rating is for the column that it names, or else, if there are several, the one to its left.
    """
    numeric = {names.key(name): name for name, found in profiles.items() if found.is_numeric}
    named: dict[str, str] = {}
    beside: dict[str, str] = {}
    for left, name in pairwise(["", *profiles]):
        if not may_be_ratings(name) or not (timed or profiles[name].is_numeric):
            continue
        ratings = Ratings(name, profiles[name])
        if ratings.subject and ratings.subject in numeric and ratings.may_rate:
            is_left = ratings.subject == names.key(left)
            named[name] = left if is_left else numeric[ratings.subject]
            continue
        follows_value = left and profiles[left].is_numeric and not may_be_ratings(left)
        if follows_value and (ratings.is_evident or (ratings.may_rate and not ratings.subject)):
            beside[name] = left
    return named | beside if len(named) + len(beside) > 1 else named


def of_lines(profiles: dict[str, Profile], values: Collection[str]) -> list[str]:
    """The columns that rate all the values of their line.

    Beside several values, a status such as 'Fault' is more likely that of the machine.
    """
    rating = []
    for name in filter(names_a_quality, profiles):
        ratings = Ratings(name, profiles[name])
        is_plain = len(set(values) - {name}) == 1 or names.key(name) != "status"
        if ratings.is_evident or (is_plain and ratings.may_rate):
            rating.append(name)
    return rating


def names_a_quality(name: str) -> bool:
    return names.key(name) in quality.FIELDS


def may_be_ratings(name: str) -> bool:
    key = names.key(name)
    return bool(_AFTER_VALUE.fullmatch(key) or _BEFORE_VALUE.fullmatch(key))
