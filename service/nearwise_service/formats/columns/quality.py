"""Columns in which a source says whether a value can be trusted."""

import re
from collections.abc import Collection
from itertools import pairwise

from nearwise_service.formats.columns import names
from nearwise_service.formats.columns.numbers import parse_number
from nearwise_service.formats.columns.survey import Profile
from nearwise_service.signals import quality

_CODES = quality.DA_CODES | quality.IGNITION_FAULTS
# Headings that can only be a source's ratings, as 'OPC Status' and 'QC Flag' are.
_EXPLICIT = re.compile(
    r"opc(ua|da)?(status|quality)(code)?|(data)?(qaqc|qa|qc|quality|data)flags?|qccode"
)
_FLAGS = ("flag", "flags")
_MAY_BE_STATES = ("status", *_FLAGS)  # These may tell of a machine, and not of its data.
_ANSWERS = ("true", "false", "yes", "no")
_OF_DATA = re.compile(r"(data|q[ac]|quality|signal|value|point|tag)(status|flag)")
_FIELD = "|".join([_EXPLICIT.pattern, *sorted(quality.FIELDS, key=len, reverse=True), "flags?"])
_AFTER_VALUE = re.compile(rf"(?P<value>.*?)(?P<field>{_FIELD})")
_BEFORE_VALUE = re.compile(rf"(?P<field>{_FIELD})(?P<value>.*)")


class Ratings:
    """A column that may hold ratings.

    Attributes:
        subject: The rest of its name, as in 'flow quality'. None unless it is named like ratings.
        may_rate: Whether it has a word for good, or nothing but one scheme's codes.
        is_evident: Whether it can be nothing else. 'Pump status' may be, if it holds 'Fault'.
        is_explicit: Whether its name leaves no doubt.
        unknown_codes: Those of a quality that varies and fits no scheme, as 0 and 1 do.
    """

    def __init__(self, name: str, found: Profile, good: Collection[str] | None = None) -> None:
        self.subject, self._field = _parts(name)
        self.is_explicit = bool(_EXPLICIT.fullmatch(self._field))
        levels = found.levels if self._field else set()
        codes = {code for code in map(quality.code_of, levels) if code is not None}
        words = [level for level in levels if quality.code_of(level) is None]
        if self._field.endswith(_FLAGS):  # One that is set may mean good or bad.
            words = [word for word in words if word.casefold() not in _ANSWERS]
        has_decimals = any(map(parse_number, words))
        self._has_good_words = any(map(quality.is_good, words))
        self._scheme, fits = _scheme(self._field, codes)
        has_known_words = any(quality.is_good(word) is not None for word in words)
        self.is_known = has_known_words or bool(self._scheme and codes)
        if codes or self._scheme:
            self.may_rate = self.is_evident = self.is_known and fits and not has_decimals
        else:
            evident = {quality.is_good(word) for word in words if quality.is_evident(word)}
            is_sure = self.is_explicit or len(evident) > 1 or all(map(quality.is_evident, words))
            self.is_evident = has_known_words and is_sure
            self.may_rate = self.is_evident or self._has_good_words
        self._good = set(map(_spelling, good or ()))
        if self.is_known and self._good.isdisjoint(map(_spelling, levels)):
            self._good = set()  # They are meant for another column.
        # 'Pump status' is more likely the pump's, and 'good' a count of parts.
        is_quality = self._field not in (("status", "good", "q") if self.subject else ("good",))
        is_unknown = is_quality and len(codes) > 1 and not (self.is_known or words)
        self.unknown_codes = sorted(codes) if is_unknown else []

    def is_bad(self, text: str) -> bool:
        if text and self._good:
            return _spelling(text) not in self._good
        if not text or (quality.code_of(text) is not None and not self._scheme):
            return False
        good = quality.is_good(text, self._scheme)
        if good is None:
            # Beside 'Good', any other quality is less. A status may be 'High', of a true value.
            return self._has_good_words and self._field not in _MAY_BE_STATES
        return not good


def _parts(name: str) -> tuple[str | None, str]:
    """What a heading rates, and its word for a rating, which may stand in brackets."""
    rest, bracketed = names.key(name), names.key(names.in_brackets(name))
    if re.fullmatch(_FIELD, bracketed) and not re.fullmatch(_FIELD, rest):
        return rest, bracketed
    match = _AFTER_VALUE.fullmatch(rest) or _BEFORE_VALUE.fullmatch(rest)
    return (match["value"], match["field"]) if match else (None, "")


def _spelling(rating: str) -> int | str:
    code = quality.code_of(rating)
    return rating.casefold() if code is None else code


def _scheme(field: str, codes: set[int]) -> tuple[str, bool]:
    """The field by whose rule these codes are read, if any, and whether they all fit it."""
    if field in quality.VALIDITY_FIELDS | quality.DOUBT_FIELDS and codes <= {0, 1, 2}:
        return field, True
    if any(code in quality.DA_GOOD for code in codes):
        return "quality", codes <= _CODES
    if any(map(quality.is_ua_fault, codes)):
        return "statuscode", not any(code & quality.UA_UNUSED_BITS for code in codes)
    if "quality" in field and codes & quality.OTHER_GOOD and codes <= _CODES | quality.OTHER_GOOD:
        return "quality", codes - quality.OTHER_GOOD <= {0}
    return "", False


def of_columns(profiles: dict[str, Profile], timed: bool) -> dict[str, str]:
    """The columns that rate one other column, each with that column.

    A rating is for the column that it names, or else, if there are several, the one to its left.
    """
    numeric = {
        names.key(name): name
        for name, found in profiles.items()
        if found.is_numeric and _parts(name)[0] != names.key(name)
    }
    named: dict[str, str] = {}
    beside: dict[str, str] = {}
    for left, name in pairwise(["", *profiles]):
        ratings = Ratings(name, profiles[name])
        may_rate = ratings.may_rate or (timed and ratings.unknown_codes in ([0, 1], [0, 1, 2]))
        if not (may_rate and (timed or profiles[name].is_numeric)):
            continue
        follows_value = left and profiles[left].is_numeric and left not in named
        if ratings.subject and ratings.subject in numeric:
            is_beside = follows_value and ratings.subject == names.key(left)
            named[name] = left if is_beside else numeric[ratings.subject]
        elif follows_value and left not in beside and (ratings.is_evident or not ratings.subject):
            beside[name] = left
    return named | beside if len(named) + len(beside) > 1 else named


def is_for_lines(name: str, found: Profile) -> bool:
    """Whether it is named for the quality of a line. `q` may be a flow."""
    key = names.key(name)
    if key in ("q", "qc") or (_OF_DATA.fullmatch(key) and not _EXPLICIT.fullmatch(key)):
        return Ratings(name, found).is_evident
    if key in _FLAGS:
        return Ratings(name, found).is_evident or found.levels == {"0", "1"}
    return key in quality.FIELDS or bool(_EXPLICIT.fullmatch(key))


def rates_line(name: str, found: Profile, *, of_one_value: bool) -> bool:
    """Beside several values, 'status' may be the machine's, and 'good' a count of parts."""
    key = names.key(name)
    ratings = Ratings(name, found)
    if key == "good" and found.numbers:
        return False
    if ratings.is_evident or (ratings.is_explicit and ratings.unknown_codes):
        return True
    return ratings.may_rate and (of_one_value or key not in _MAY_BE_STATES)
