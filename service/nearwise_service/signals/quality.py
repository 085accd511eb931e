"""The words and codes by which a source says whether a value can be trusted.

A *rating* is such a word or code, and a *field* is the name of the column or key that holds it, in
lower case and without punctuation. An uncertain value counts as bad.
"""

import re
from unicodedata import normalize

VALIDITY_FIELDS = frozenset({"validity", "valid", "isvalid", "good", "isgood"})
DOUBT_FIELDS = frozenset({"questionable", "isquestionable", "isbad"})
FIELDS = (
    VALIDITY_FIELDS
    | DOUBT_FIELDS
    | {
        *("quality", "qualitycode", "qualityflag", "qualitydetail", "opcquality", "tagquality"),
        *("dataquality", "qualität", "dataintegrity", "statuscode", "status", "q", "qc"),
    }
)

# OPC DA's codes are a quality, a substatus, and in the last two bits whether a limit is reached.
DA_GOOD = range(192, 220)
DA_CODES = {*range(36), *range(64, 72), *range(80, 92), *range(192, 196), *range(216, 220)}
IGNITION_FAULTS = {*range(256, 262), *range(300, 341, 10), *range(400, 531), *range(768, 780)}
OTHER_GOOD = {100, 128}  # Proficy Historian's percent, and WinCC's code.
UA_GOOD = range(1 << 10, 1 << 30)  # With a subcode or a flag.
UA_SEVERITY_BITS = 0xC0000000
UA_UNUSED_BITS = 0x3E00F000
# The fields whose names settle what a small code means. `qc` is Siemens'.
OWN_GOOD = {"statuscode": {0}, "status": {0}, "qc": {2, 3}} | {
    field: {1, 2} for field in VALIDITY_FIELDS
}

_GOOD = re.compile(r"(good|ok|okay|valid|gut|gültig|no (error|fault)s?)\b")
_BAD = re.compile(
    r"\b(bad|invalid|uncertain|questionable|doubtful|suspect|stale|unreliable|nok|schlecht|"
    r"ungültig|not (good|ok|valid|connected)|no (good|data|value)|out of serv\w*|comm\w* fail\w*|"
    r"scan off|off scan|not connect|pt created|intf shut|calc failed|i o timeout|last known)\b"
)
# These may also tell of a machine, or answer some other question.
_MAYBE_GOOD = re.compile(r"(true|yes|normal|g)$")
_MAYBE_BAD = re.compile(
    r"^(false|no)$|\b(error|fail\w*|fault\w*|down|disabled|offline|disconnected|null|missing|"
    r"time ?out|shutdown|configure|unavailable|(over|under) ?range)\b"
)
_WORD = re.compile(r"[A-ZÄÖÜ]+(?![a-zäöü])|[A-ZÄÖÜ]?[a-zäöü]+")
_DECIMAL = re.compile(r"(-?\d{1,10})(?:[.,]0*)?")
_HEXADECIMAL = re.compile(r"(?:^|\()(0x[0-9a-f]{1,8})\)?$", re.IGNORECASE)
_UA_ZERO = re.compile(r"0x(0|0{8})\)?$")


def is_good(rating: object, field: str = "quality") -> bool | None:
    """Whether a rating is good, or None for a word that is not known.

    Zero is bad in OPC DA and good in OPC UA, so the field's name decides.
    """
    if field in DOUBT_FIELDS:
        return not is_good(rating, "valid")
    code = code_of(rating)
    if code is not None:
        is_own = code in OWN_GOOD.get(field, ()) or bool(_UA_ZERO.search(str(rating)))
        return is_own or code in DA_GOOD or code in UA_GOOD or code in OTHER_GOOD
    words = _words(rating)
    if _GOOD.match(words) or _MAYBE_GOOD.match(words):
        return True
    if _BAD.search(words) or _MAYBE_BAD.search(words):
        return False
    return None


def is_evident(rating: object) -> bool:
    """Whether it can only be a rating: unlike 192, which may be measured, or a pump's 'Fault'."""
    code = code_of(rating)
    if code is not None:
        return is_ua_fault(code)
    words = _words(rating)
    return bool(_GOOD.match(words) or _BAD.search(words))


def is_ua_fault(code: int) -> bool:
    """Whether it is one of OPC UA's bad or uncertain status codes."""
    return bool(code & UA_SEVERITY_BITS) and not code & UA_UNUSED_BITS


def code_of(rating: object) -> int | None:
    """The code in 192, '192.0', '0xC0' or 'OK (0x0)'. Some write OPC UA's 32 bits with a sign."""
    text = str(rating)
    if decimal := _DECIMAL.fullmatch(text):
        return int(decimal[1]) & 0xFFFFFFFF
    hexadecimal = _HEXADECIMAL.search(text)
    return int(hexadecimal[1], 16) if hexadecimal else None


def _words(rating: object) -> str:
    """'BadNoData' gives 'bad no data', and '{down,stale}' gives 'down stale'."""
    return " ".join(_WORD.findall(normalize("NFKC", str(rating)[:200]))).lower()
